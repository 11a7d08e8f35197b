#include "frontend/file/lean.h"

#include "base/error.h"
#include "runtime/tensor.h"

// Field numbers in frontend/onnx.proto: Model.graph, Graph.initializer and Tensor.raw_data.
static const uint64_t WAY_TO_WEIGHTS[] = {7, 5, 9};
enum { IN_GRAPH = 1, IN_TENSOR = 2 };

// A length is always written this wide, so that it can be filled in afterwards.
enum { LENGTH_BYTES = 5 };

// The file is read twice: first to find the size of the lean message, and then to fill it.
typedef struct Reader {
    File file;
    uint64_t at;
    LeanModel *lean; // whose bytes have no data during the first pass
    size_t room;     // for those bytes
} Reader;

// Counts so many bytes of the lean message, and gives their place: NULL during the first pass.
static uint8_t *extend(Reader *reader, uint64_t length) {
    ProtobufCBinaryData *out = &reader->lean->bytes;
    if (out->data && length > reader->room - out->len)
        fail(NOWHERE, "%s changed while it was being read", reader->file.path);
    out->len += length;
    return out->data ? out->data + out->len - length : NULL;
}

// Reads the next bytes into `to`, or passes over them if that is NULL.
static void take(Reader *reader, uint8_t *to, uint64_t length) {
    uint8_t skipped[256]; // a seek costs a system call
    reader->at += length;
    if (to || length <= sizeof skipped)
        file_get(reader->file, to ? to : skipped, length);
    else
        file_seek(reader->file, reader->at);
}

// What comes before a field's content: its tag, and then its length or its varint value.
typedef struct Head {
    uint8_t bytes[20];
    size_t size, tag_size;
    uint64_t number, content_size;
    bool has_length;
} Head;

static bool read_varint(Reader *reader, uint64_t end, Head *head, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && reader->at < end; shift += 7) {
        uint8_t *byte = &head->bytes[head->size++];
        take(reader, byte, 1);
        *value |= (uint64_t)(*byte & 0x7f) << shift;
        if (*byte < 0x80)
            return true;
    }
    return false;
}

static bool read_head(Reader *reader, uint64_t end, Head *head) {
    uint64_t tag, value;
    if (!read_varint(reader, end, head, &tag) || tag >> 3 == 0)
        return false;
    head->number = tag >> 3;
    head->tag_size = head->size;
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return read_varint(reader, end, head, &value);
    case PROTOBUF_C_WIRE_TYPE_32BIT: head->content_size = 4; break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: head->content_size = 8; break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        head->has_length = true;
        if (!read_varint(reader, end, head, &head->content_size))
            return false;
        break;
    default: return false;
    }
    return head->content_size <= end - reader->at;
}

static void copy_head(Reader *reader, const Head *head, size_t size) {
    uint8_t *to = extend(reader, size);
    if (to)
        memcpy(to, head->bytes, size);
}

static void read_weight(Reader *reader, uint64_t size) {
    uint8_t *data = reader->lean->bytes.data ? allocate_aligned(size) : NULL;
    take(reader, data, size);
    LAST(reader->lean->weights) = (ProtobufCBinaryData){.len = size, .data = data};
}

static bool copy_message(Reader *reader, uint64_t end, int depth) {
    LeanModel *lean = reader->lean;
    while (reader->at < end) {
        Head head = {0};
        if (!read_head(reader, end, &head))
            return false;
        if (head.number != WAY_TO_WEIGHTS[depth] || !head.has_length) {
            copy_head(reader, &head, head.size);
            take(reader, extend(reader, head.content_size), head.content_size);
        } else if (depth == IN_TENSOR) {
            read_weight(reader, head.content_size);
        } else {
            if (depth == IN_GRAPH)
                PUSH(lean->weights, (ProtobufCBinaryData){0});
            copy_head(reader, &head, head.tag_size);
            uint8_t *length_bytes = extend(reader, LENGTH_BYTES);
            size_t start = lean->bytes.len;
            if (!copy_message(reader, reader->at + head.content_size, depth + 1))
                return false;
            size_t length = lean->bytes.len - start;
            for (size_t i = 0; length_bytes && i < LENGTH_BYTES; i++, length >>= 7)
                length_bytes[i] = (uint8_t)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
        }
    }
    return true;
}

bool lean_model_read(File file, LeanModel *lean) {
    uint64_t size = file_size(file);
    LeanModel counted = {0};
    if (!copy_message(&(Reader){file, .lean = &counted}, size, 0))
        return false;
    file_seek(file, 0);
    *lean = (LeanModel){.bytes.data = allocate_data(counted.bytes.len + 1)};
    return copy_message(&(Reader){file, 0, lean, counted.bytes.len}, size, 0);
}
