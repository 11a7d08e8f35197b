#include "base/error.h"
#include "base/map.h"
#include "driver/bvm/bvm.h"
#include "driver/bvm/bvm.pb-c.h"
#include "runtime/encoding.h"
#include "runtime/list.h"

#include <zlib.h>

typedef VECTOR(uint32_t) Indices;

typedef struct Encoder {
    BvmFile file;
    VECTOR(Bvm__Value *) values;
    Map indices;        // from a value's address to its index
    Map tensor_indices; // from a tensor's element type, shape and offset to its index
    Map stored;         // from a checksum to the Stored that have it
} Encoder;

uint32_t bvm_checksum(uint32_t checksum, ByteRange span) {
    return span.size ? (uint32_t)crc32_z(checksum, span.bytes, span.size) : checksum;
}

static ProtobufCBinaryData bytes_of(const char *string) {
    return (ProtobufCBinaryData){string ? strlen(string) : 0, (uint8_t *)string};
}

#define NEW_MESSAGE(Type, INIT) ((Type *)duplicate(&(Type)INIT, sizeof(Type)))

// ---- Elements

typedef struct Stored {
    ByteRange content;
    Bvm__Span *place;
    const struct Stored *next;
} Stored;

static void append(BvmFile *file, ByteRange piece) {
    PUSH(file->pieces, piece);
    file->size += piece.size;
}

// Equal bytes are stored once.
static Bvm__Span *store(Encoder *self, ByteRange content) {
    static const char zeros[TENSOR_ALIGNMENT];
    const char *key = string_format("%x", bvm_checksum(0, content));
    const Stored *first = map_get(&self->stored, key);
    for (const Stored *other = first; other; other = other->next)
        if (other->content.size == content.size &&
            (!content.size || !memcmp(other->content.bytes, content.bytes, content.size)))
            return other->place;
    size_t alignment = content.size < TENSOR_ALIGNMENT ? sizeof(Element) : TENSOR_ALIGNMENT;
    append(&self->file, (ByteRange){zeros, -self->file.size % alignment});
    Bvm__Span *place = NEW_MESSAGE(Bvm__Span, BVM__SPAN__INIT);
    place->offset = self->file.size;
    place->size = content.size;
    if (content.size)
        append(&self->file, content);
    map_set(&self->stored, key, NEW_WITH(Stored, content, place, first));
    return place;
}

// ---- Values

static const uint32_t *add_message(Encoder *self, Bvm__Value *message) {
    PUSH(self->values, message);
    return NEW_WITH(uint32_t, (uint32_t)self->values.count - 1);
}

static const uint32_t *add_tensor(Encoder *self, const Tensor *tensor);

static const uint32_t *add_encoded(Encoder *self, Bvm__Value *message, const Encoded *encoded) {
    const Tensor *parts[] = {encoded->codes, encoded->scales, encoded->zeros};
    message->kind = "encoded";
    message->parts = NEW_ARRAY(uint32_t, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts) && parts[i]; i++)
        message->parts[message->n_parts++] = *add_tensor(self, parts[i]);
    Bvm__Encoding *encoding = message->encoding = NEW_MESSAGE(Bvm__Encoding, BVM__ENCODING__INIT);
    encoding->codes = (char *)codes_name(encoded->encoding.codes);
    encoding->block = encoded->encoding.block;
    encoding->levels = encoded->encoding.levels;
    encoding->depth = encoded->lines.depth;
    encoding->stride = encoded->lines.stride;
    return add_message(self, message);
}

// Equal tensors become one, so that kernels pack them once.
static const uint32_t *add_tensor(Encoder *self, const Tensor *tensor) {
    Bvm__Value *message = NEW_MESSAGE(Bvm__Value, BVM__VALUE__INIT);
    message->kind = "tensor";
    message->dtype = (char *)dtype_name(tensor->dtype);
    message->n_shape = (size_t)tensor->rank;
    message->shape = (int64_t *)tensor->shape;
    if (tensor_encoded(tensor))
        return add_encoded(self, message, tensor_encoded(tensor));
    message->elements = store(self, (ByteRange){tensor->data, tensor_bytes(tensor)});
    const char *key = string_format("%s %s %p", message->dtype,
                                    shape_string(tensor->rank, tensor->shape), message->elements);
    if (!map_get(&self->tensor_indices, key))
        map_set(&self->tensor_indices, key, add_message(self, message));
    return map_get(&self->tensor_indices, key);
}

static const uint32_t *add_compound(Encoder *self, Value value, Indices parts) {
    if (value.kind == VALUE_CLOSURE || value.kind == VALUE_REF)
        fail(NOWHERE, "a compiled file cannot hold a function or a reference as a weight");
    Bvm__Value *message = NEW_MESSAGE(Bvm__Value, BVM__VALUE__INIT);
    message->kind = value.kind == VALUE_DATA ? "data" : value.kind == VALUE_LIST ? "list" : "tuple";
    message->n_parts = parts.count;
    message->parts = parts.items;
    message->has_constructor = value.kind == VALUE_DATA;
    if (message->has_constructor)
        message->constructor = bytes_of(value.data->tag->name);
    return add_message(self, message);
}

// NULL, which no map holds, for a scalar and for the empty list.
static const void *address_of(Value value) {
    return value.kind == VALUE_SCALAR ? NULL : value.tuple;
}

// A value that waits for its parts to be added.
typedef struct OpenValue {
    Value value;
    const Value *parts;
    size_t part_count;
    Indices added;
} OpenValue;

// Returns its index. Data may be a million deep, so this keeps a stack of its own.
static uint32_t add_value(Encoder *self, Value root) {
    VECTOR(OpenValue) stack = {0};
    PUSH(stack, (OpenValue){.parts = &root, .part_count = 1});
    while (!stack.items[0].added.count) {
        OpenValue top = LAST(stack);
        const uint32_t *index;
        if (top.added.count < top.part_count) {
            Value part = top.parts[top.added.count];
            index = map_get_address(&self->indices, address_of(part));
            if (!index) {
                size_t count = value_part_count(part);
                PUSH(stack,
                     (OpenValue){part, count ? value_parts(part) : NULL, .part_count = count});
                continue;
            }
        } else {
            index = value_is_tensor(top.value) ? add_tensor(self, value_to_tensor(top.value))
                                               : add_compound(self, top.value, top.added);
            if (address_of(top.value))
                map_set_address(&self->indices, address_of(top.value), index);
            stack.count--;
        }
        PUSH(LAST(stack).added, *index);
    }
    return stack.items[0].added.items[0];
}

// ---- The index

static void add_text(Encoder *self, Bvm__Index *index, Transcript text) {
    index->has_text = true;
    index->text = (ProtobufCBinaryData){text.length, (uint8_t *)text.text};
    index->constants = NEW_ARRAY(uint32_t, text.constants.count);
    EACH(i, text.constants)
        index->constants[index->n_constants++] = add_value(self, text.constants.items[i]);
}

static void add_source_map(Bvm__Index *index, const SourceMap *map) {
    index->sources = NEW_ARRAY(Bvm__Source *, map->sources.count);
    EACH(i, map->sources) {
        Bvm__Source *source = NEW_MESSAGE(Bvm__Source, BVM__SOURCE__INIT);
        source->name = bytes_of(map->sources.items[i]->name);
        source->text = bytes_of(map->sources.items[i]->text);
        source->lines_before = (uint32_t)map->sources.items[i]->lines_before;
        source->has_lines_before = source->lines_before != 0;
        index->sources[index->n_sources++] = source;
    }
    index->mappings = (uint32_t *)map->mappings.items;
    index->n_mappings = map->mappings.count * (sizeof(Mapping) / sizeof(uint32_t));
    index->renamings = NEW_ARRAY(Bvm__Renaming *, map->renamings.count);
    EACH(i, map->renamings) {
        Bvm__Renaming *renaming = NEW_MESSAGE(Bvm__Renaming, BVM__RENAMING__INIT);
        renaming->offset = map->renamings.items[i].offset;
        renaming->name = bytes_of(map->renamings.items[i].name);
        renaming->has_name = renaming->name.data != NULL;
        index->renamings[index->n_renamings++] = renaming;
    }
}

static Bvm__Entry *entry_message(Encoder *self, SavedEntry saved) {
    Bvm__Entry *entry = NEW_MESSAGE(Bvm__Entry, BVM__ENTRY__INIT);
    entry->name = bytes_of(saved.name);
    entry->n_weights = saved.weights.count;
    entry->weights = NEW_ARRAY(uint32_t, saved.weights.count);
    EACH(i, saved.weights)
        if (saved.weights.items[i])
            entry->weights[i] = 1 + add_value(self, *saved.weights.items[i]);
    return entry;
}

// Stores the elements of the tensors on the way.
static ByteRange encode_index(Encoder *self, const Saved *saved) {
    Bvm__Index index = BVM__INDEX__INIT;
    if (saved->version_1.size) {
        index.version_1 = store(self, saved->version_1);
    } else {
        add_text(self, &index, saved->text);
        add_source_map(&index, &saved->source_map);
    }
    index.entries = NEW_ARRAY(Bvm__Entry *, saved->entries.count);
    EACH(i, saved->entries)
        index.entries[index.n_entries++] = entry_message(self, saved->entries.items[i]);
    index.backends = NEW_ARRAY(ProtobufCBinaryData, saved->backends.count);
    EACH(i, saved->backends)
        index.backends[index.n_backends++] = bytes_of(saved->backends.items[i]);
    index.values = self->values.items;
    index.n_values = self->values.count;
    uint8_t *bytes = allocate_data(bvm__index__get_packed_size(&index));
    return (ByteRange){bytes, bvm__index__pack(&index, bytes)};
}

BvmFile bvm_encode(const Saved *saved) {
    Encoder self = {0};
    BvmHeader *header = NEW_WITH(BvmHeader, BVM_MAGIC, .version = BVM_VERSION);
    append(&self.file, (ByteRange){header, sizeof *header});
    ByteRange index = encode_index(&self, saved);
    header->boundary = self.file.size;
    append(&self.file, index);
    header->size = self.file.size;
    header->checksum =
        bvm_checksum(0, (ByteRange){&header->size, sizeof *header - offsetof(BvmHeader, size)});
    for (size_t i = 1; i < self.file.pieces.count; i++)
        header->checksum = bvm_checksum(header->checksum, self.file.pieces.items[i]);
    return self.file;
}
