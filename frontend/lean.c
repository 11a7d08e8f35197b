#include "frontend/lean.h"

#include <string.h>

// Field numbers in frontend/onnx.proto: Model.graph, Graph.initializer and Tensor.raw_data.
static const uint64_t WAY_TO_WEIGHTS[] = {7, 5, 9};
enum { IN_GRAPH = 1, IN_TENSOR = 2 };

// A length is always written this wide, so that it can be filled in afterwards.
enum { LENGTH_BYTES = 5 };

typedef struct Reader {
    uint8_t *at, *end;
} Reader;

typedef struct Field {
    uint64_t number;
    uint8_t *tag_end;
    Reader content; // all zeros unless the field is prefixed with its length
} Field;

static bool read_varint(Reader *reader, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        *value |= (uint64_t)(*reader->at & 0x7f) << shift;
        if (*reader->at++ < 0x80)
            return true;
    }
    return false;
}

static bool skip(Reader *reader, uint64_t bytes) {
    if (bytes > (uint64_t)(reader->end - reader->at))
        return false;
    reader->at += bytes;
    return true;
}

static bool read_field(Reader *reader, Field *field) {
    uint64_t tag, value;
    if (!read_varint(reader, &tag) || tag >> 3 == 0)
        return false;
    *field = (Field){.number = tag >> 3, .tag_end = reader->at};
    uint64_t type = tag & 7;
    if (type == PROTOBUF_C_WIRE_TYPE_32BIT || type == PROTOBUF_C_WIRE_TYPE_64BIT)
        return skip(reader, type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8);
    if (!read_varint(reader, &value))
        return false;
    if (type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !skip(reader, value))
        return type == PROTOBUF_C_WIRE_TYPE_VARINT;
    field->content = (Reader){reader->at - value, reader->at};
    return true;
}

// Without room for the bytes, these two only count them.
static void put(ProtobufCBinaryData *out, const uint8_t *start, const uint8_t *end) {
    if (out->data)
        memcpy(out->data + out->len, start, (size_t)(end - start));
    out->len += (size_t)(end - start);
}

static void fill_length(const ProtobufCBinaryData *out, size_t start) {
    size_t length = out->len - start - LENGTH_BYTES;
    for (size_t i = 0; out->data && i < LENGTH_BYTES; i++, length >>= 7)
        out->data[start + i] = (uint8_t)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static bool copy_message(LeanModel *lean, Reader reader, int depth) {
    while (reader.at < reader.end) {
        const uint8_t *start = reader.at;
        Field field;
        if (!read_field(&reader, &field))
            return false;
        if (field.number != WAY_TO_WEIGHTS[depth] || !field.content.at) {
            put(&lean->bytes, start, reader.at);
        } else if (depth == IN_TENSOR) {
            LAST(lean->weights) = (ProtobufCBinaryData){
                .len = (size_t)(field.content.end - field.content.at), .data = field.content.at};
        } else {
            if (depth == IN_GRAPH)
                PUSH(lean->weights, (ProtobufCBinaryData){0});
            put(&lean->bytes, start, field.tag_end);
            size_t length_start = lean->bytes.len;
            lean->bytes.len += LENGTH_BYTES;
            if (!copy_message(lean, field.content, depth + 1))
                return false;
            fill_length(&lean->bytes, length_start);
        }
    }
    return true;
}

LeanModel lean_model(ProtobufCBinaryData whole) {
    Reader reader = {whole.data, whole.data + whole.len};
    LeanModel counted = {0};
    if (!copy_message(&counted, reader, 0) || counted.bytes.len > whole.len / 2)
        return (LeanModel){.bytes = whole};
    LeanModel lean = {.bytes.data = allocate_data(counted.bytes.len + 1)};
    copy_message(&lean, reader, 0);
    return lean;
}
