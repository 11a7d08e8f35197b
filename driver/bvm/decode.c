#include "base/error.h"
#include "driver/bvm/bvm.h"
#include "driver/bvm/bvm.pb-c.h"
#include "runtime/encoding.h"
#include "runtime/list.h"

// Tuples share their parts, so a few bytes could describe one whose type no walk ever gets through.
enum { TUPLE_PART_LIMIT = 1 << 20 };

typedef struct Decoder {
    const char *file;
    size_t boundary;
    Values values;
    VECTOR(size_t) part_counts; // for each value, those of its nested tuples, spelt out
} Decoder;

static void require(bool holds, const char *fault) {
    if (!holds)
        fail(NOWHERE, "it is damaged: %s", fault);
}

// A later version may change all that follows its number, so that is looked at first.
static BvmHeader check_header(ByteRange file) {
    BvmHeader header;
    if (file.size < sizeof header.magic || memcmp(file.bytes, BVM_MAGIC, sizeof header.magic) != 0)
        fail(NOWHERE, "it is not a .bvm file; `baton compile` makes those");
    if (file.size < sizeof header)
        fail(NOWHERE, "it is truncated: it has only %zu bytes", file.size);
    memcpy(&header, file.bytes, sizeof header);
    if (header.version > BVM_VERSION)
        fail(NOWHERE,
             "it has version %u of the .bvm format, which is newer than this release's version %d; "
             "upgrade Baton, or compile the model again",
             header.version, BVM_VERSION);
    if (header.size != file.size)
        fail(NOWHERE, "it is %s: it has %zu bytes, but its header says %llu",
             header.size > file.size ? "truncated" : "damaged", file.size,
             (unsigned long long)header.size);
    size_t skipped = offsetof(BvmHeader, size);
    ByteRange checked = {(const char *)file.bytes + skipped, file.size - skipped};
    require(header.checksum == bvm_checksum(0, checked), "its checksum is wrong");
    require(header.version && header.boundary >= sizeof header && header.boundary <= header.size,
            "its header is wrong");
    return header;
}

static const char *string_of(ProtobufCBinaryData bytes) {
    require(!bytes.len || !memchr(bytes.data, 0, bytes.len), "a text holds a zero byte");
    require(bytes.len <= SOURCE_BYTE_LIMIT, "a text is too long");
    return bytes.len ? string_copy((const char *)bytes.data, bytes.len) : "";
}

static ByteRange span_of(const Decoder *self, const Bvm__Span *span, size_t alignment) {
    require(span && span->offset <= self->boundary && span->offset % alignment == 0 &&
                span->size <= self->boundary - span->offset,
            "some bytes are not where they can be");
    return (ByteRange){self->file + span->offset, span->size};
}

// ---- Values

static Value value_at(const Decoder *self, size_t index) {
    require(index < self->values.count, "a value is missing");
    return self->values.items[index];
}

static DType dtype_of(const Bvm__Value *message) {
    DType dtype;
    require(message->dtype && message->n_shape <= RANK_LIMIT, "a tensor's type is wrong");
    if (!dtype_find(message->dtype, &dtype))
        fail(NOWHERE, "it uses the element type %.40s, which this release does not have",
             message->dtype);
    return dtype;
}

static const Tensor *part_at(const Decoder *self, const Bvm__Value *message, size_t index) {
    if (index >= message->n_parts)
        return NULL;
    Value part = value_at(self, message->parts[index]);
    require(part.kind == VALUE_TENSOR && part.tensor->data, "a weight's part is no plain tensor");
    return part.tensor;
}

static Value decode_encoded(const Decoder *self, const Bvm__Value *message) {
    const Bvm__Encoding *written = message->encoding;
    DType dtype = dtype_of(message);
    const Tensor *like =
        tensor_over(OWNER_FILE, NULL, dtype, (int)message->n_shape, message->shape);
    require(written && like->rank && (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT16) &&
                written->depth > 0 && like->count % written->depth == 0,
            "an encoded weight's type is wrong");
    Codes codes = CODES_INT4;
    while (!string_equal(codes_name(codes), written->codes))
        if (codes++ == CODES_BFLOAT16)
            fail(NOWHERE, "it has weights in %.40s, which this release does not have",
                 written->codes);
    Encoded *encoded = NEW_WITH(Encoded, {codes, written->block, written->levels},
                                {like->count / written->depth, written->depth, written->stride},
                                part_at(self, message, 0), part_at(self, message, 1),
                                .zeros = part_at(self, message, 2));
    require(message->n_parts == (codes_are_integers(codes) ? 3 : 1) && encoded_is_valid(encoded),
            "the parts of an encoded weight do not fit");
    return value_tensor(tensor_from_encoded(encoded, like));
}

static Value decode_tensor(const Decoder *self, const Bvm__Value *message) {
    DType dtype = dtype_of(message);
    int rank = (int)message->n_shape;
    ByteRange elements = span_of(self, message->elements, dtype_size(dtype));
    require(elements.size == shape_count(dtype, rank, message->shape) * dtype_size(dtype),
            "a tensor has the wrong number of bytes");
    for (size_t i = 0; dtype == DTYPE_BOOL && i < elements.size; i++)
        require(((const uint8_t *)elements.bytes)[i] <= 1, "a bool is neither 0 nor 1");
    return value_tensor(
        tensor_as_constant(tensor_over(OWNER_FILE, elements.bytes, dtype, rank, message->shape)));
}

static Value decode_compound(const Decoder *self, const Bvm__Value *message) {
    size_t count = message->n_parts;
    Value *parts = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = value_at(self, message->parts[i]);
    if (string_equal(message->kind, "tuple"))
        return value_tuple(tuple_new(count, parts));
    if (string_equal(message->kind, "list"))
        return value_list(list_from_array(parts, (int64_t)count));
    require(string_equal(message->kind, "data"), "a value is of an unknown kind");
    return value_data(
        data_new(NEW_WITH(DataTag, string_of(message->constructor), .field_count = count), parts));
}

static void decode_value(Decoder *self, const Bvm__Value *message) {
    Value value = string_equal(message->kind, "tensor")    ? decode_tensor(self, message)
                  : string_equal(message->kind, "encoded") ? decode_encoded(self, message)
                                                           : decode_compound(self, message);
    size_t part_count = 0;
    for (size_t i = 0; value.kind == VALUE_TUPLE && i < message->n_parts; i++)
        part_count += 1 + self->part_counts.items[message->parts[i]];
    if (part_count > TUPLE_PART_LIMIT)
        fail(NOWHERE, "a tuple is past the limit of %d parts", TUPLE_PART_LIMIT);
    PUSH(self->values, value);
    PUSH(self->part_counts, part_count);
}

// ---- The index

static Transcript decode_text(const Decoder *self, const Bvm__Index *index) {
    Transcript text = {string_of(index->text), .length = index->text.len};
    for (size_t i = 0; i < index->n_constants; i++) {
        PUSH(text.constants, value_at(self, index->constants[i]));
        require(value_is_tensor(LAST(text.constants)), "a constant of the text is no tensor");
    }
    return text;
}

static SourceMap decode_source_map(const Bvm__Index *index) {
    SourceMap map = {0};
    for (size_t i = 0; i < index->n_sources; i++) {
        const Bvm__Source *source = index->sources[i];
        PUSH(map.sources, NEW_WITH(Source, string_of(source->name), string_of(source->text),
                                   source->text.len, .lines_before = source->lines_before));
    }
    map.mappings.items = (Mapping *)index->mappings;
    map.mappings.count = index->n_mappings / (sizeof(Mapping) / sizeof(uint32_t));
    for (size_t i = 0; i < index->n_renamings; i++) {
        const Bvm__Renaming *renaming = index->renamings[i];
        PUSH(map.renamings,
             (Renaming){renaming->offset, renaming->has_name ? string_of(renaming->name) : NULL});
    }
    return map;
}

static SavedEntry decode_entry(const Decoder *self, const Bvm__Entry *message) {
    SavedEntry entry = {.name = string_of(message->name)};
    for (size_t i = 0; i < message->n_weights; i++) {
        Value weight = message->weights[i] ? value_at(self, message->weights[i] - 1) : (Value){0};
        PUSH(entry.weights, message->weights[i] ? duplicate(&weight, sizeof weight) : NULL);
    }
    return entry;
}

static void *allocate_block(void *context, size_t bytes) {
    (void)context;
    return allocate(bytes);
}

static void leave_block(void *context, void *block) { (void)context, (void)block; }

Saved bvm_decode(ByteRange file) {
    BvmHeader header = check_header(file);
    if (header.version == 1)
        return (Saved){.version_1 = file};
    Decoder self = {file.bytes, .boundary = header.boundary};
    const Bvm__Index *index =
        bvm__index__unpack(&(ProtobufCAllocator){allocate_block, leave_block, NULL},
                           file.size - self.boundary, (const uint8_t *)self.file + self.boundary);
    require(index && index->n_entries, "its index cannot be read");
    for (size_t i = 0; i < index->n_values; i++)
        decode_value(&self, index->values[i]);
    Saved saved = {decode_text(&self, index), .source_map = decode_source_map(index)};
    if (index->version_1) {
        saved.version_1 = span_of(&self, index->version_1, TENSOR_ALIGNMENT);
        require(check_header(saved.version_1).version == 1,
                "the file inside has the wrong version");
    }
    for (size_t i = 0; i < index->n_entries; i++)
        PUSH(saved.entries, decode_entry(&self, index->entries[i]));
    for (size_t i = 0; i < index->n_backends; i++)
        PUSH(saved.backends, string_of(index->backends[i]));
    return saved;
}
