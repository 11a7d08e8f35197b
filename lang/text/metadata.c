// Reads and writes the metadata section. Its `nodes` refer to each other by index: the root is a
// Map from a table's name to an Array of entries, and a relay.Constant's `data` indexes
// `b64ndarrays`.
#include "lang/text/metadata.h"

#include "base/error.h"
#include "runtime/bools.h"
#include "runtime/encoding.h"

#include <jansson.h>
#include <limits.h>
#include <resolv.h>
#include <stdlib.h>

#define CONSTANT_KEY "relay.Constant"
#define ARRAY_MAGIC UINT64_C(0xdd5e40f096b4a13f)

// A serialised array is this, then the sizes, the number of bytes of data, and the data.
typedef struct ArrayHeader {
    uint64_t magic, reserved;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
} ArrayHeader;

enum { CODE_SIGNED = 0, CODE_UNSIGNED = 1, CODE_FLOAT = 2, DEVICE_CPU = 1 };

// To TVM a bool is an unsigned integer of one bit, stored in a byte.
static ArrayHeader header_for(DType dtype, int rank) {
    return (ArrayHeader){.magic = ARRAY_MAGIC,
                         .device_type = DEVICE_CPU,
                         .rank = rank,
                         .code = dtype_is_float(dtype)                ? CODE_FLOAT
                                 : dtype_class(dtype) == CLASS_SIGNED ? CODE_SIGNED
                                                                      : CODE_UNSIGNED,
                         .bits = dtype == DTYPE_BOOL ? 1 : (uint8_t)(8 * dtype_size(dtype)),
                         .lanes = 1};
}

static DType header_dtype(const ArrayHeader *header) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        ArrayHeader known = header_for((DType)i, 0);
        if (known.code == header->code && known.bits == header->bits && header->lanes == 1)
            return (DType)i;
    }
    fail(NOWHERE, "its element type (code %d, %d bits, %d lanes) is not one of Baton's",
         header->code, header->bits, header->lanes);
}

typedef struct Bytes {
    const uint8_t *next;
    size_t left;
} Bytes;

static void take_bytes(Bytes *bytes, void *into, size_t count) {
    if (count > bytes->left)
        fail(NOWHERE, "its array is cut short");
    memcpy(into, bytes->next, count);
    bytes->next += count;
    bytes->left -= count;
}

static Value decode_array(Bytes bytes) {
    ArrayHeader header;
    take_bytes(&bytes, &header, sizeof header);
    if (header.magic != ARRAY_MAGIC)
        fail(NOWHERE, "its data is not a TVM array");
    if (header.rank < 0 || header.rank > RANK_LIMIT)
        fail(NOWHERE, "its rank %d is outside the limit of 0 to %d", header.rank, RANK_LIMIT);
    DType dtype = header_dtype(&header);
    int64_t shape[RANK_LIMIT], stated;
    take_bytes(&bytes, shape, (size_t)header.rank * sizeof *shape);
    take_bytes(&bytes, &stated, sizeof stated);
    size_t needed = (size_t)shape_count(dtype, header.rank, shape) * dtype_size(dtype);
    if (needed != (size_t)stated || needed != bytes.left)
        fail(NOWHERE, "a %s array of shape %s needs %zu bytes, but it states %lld and has %zu",
             dtype_name(dtype), shape_string(header.rank, shape), needed, (long long)stated,
             bytes.left);
    Tensor *tensor = tensor_new(dtype, header.rank, shape);
    take_bytes(&bytes, tensor->data, needed);
    normalise_bools(tensor);
    return value_tensor(tensor_as_constant(tensor));
}

static Bytes decode_base64(const json_t *string) {
    size_t capacity = json_string_length(string) / 4 * 3 + 4;
    uint8_t *bytes = allocate_data(capacity);
    int length = b64_pton(json_string_value(string), bytes, capacity);
    if (length < 0)
        fail(NOWHERE, "its data is not valid base64");
    return (Bytes){bytes, (size_t)length};
}

typedef struct Reading {
    json_t *document;
    ConstantUses uses;
    const ConstantUse *current;
} Reading;

// TVM writes an index as a number in arrays, and as a string in attributes. What is neither is an
// index that no array has.
static size_t index_of(const json_t *index) {
    if (json_is_integer(index))
        return (size_t)json_integer_value(index);
    const char *digits = json_string_value(index);
    if (!digits || !*digits || digits[strspn(digits, "0123456789")])
        return SIZE_MAX;
    return strtoull(digits, NULL, 10);
}

static const json_t *node_at(const json_t *document, const json_t *index, const char *type_key) {
    const json_t *node = json_array_get(json_object_get(document, "nodes"), index_of(index));
    const char *found = json_string_value(json_object_get(node, "type_key"));
    if (!found || !string_equal(found, type_key))
        fail(NOWHERE, "the section lacks the %s node that leads to it", type_key);
    return node;
}

static const json_t *constant_table(const json_t *document) {
    const json_t *root = node_at(document, json_object_get(document, "root"), "Map");
    const json_t *keys = json_object_get(root, "keys"), *tables = json_object_get(root, "data");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (key && string_equal(key, CONSTANT_KEY))
            return json_object_get(node_at(document, json_array_get(tables, i), "Array"), "data");
    }
    return NULL;
}

static void read_constants(void *context) {
    Reading *reading = context;
    const json_t *table = constant_table(reading->document);
    const json_t *arrays = json_object_get(reading->document, "b64ndarrays");
    const Value **decoded = NEW_ARRAY(const Value *, json_array_size(arrays));
    EACH(i, reading->uses) {
        const ConstantUse *use = reading->current = &reading->uses.items[i];
        size_t count = json_array_size(table);
        if (use->index >= count)
            fail(NOWHERE, "the section holds %zu constant%s", count, plural(count));
        const json_t *node =
            node_at(reading->document, json_array_get(table, use->index), CONSTANT_KEY);
        size_t array = index_of(json_object_get(json_object_get(node, "attrs"), "data"));
        if (!json_is_string(json_array_get(arrays, array)))
            fail(NOWHERE, "its data is not among the section's b64ndarrays");
        if (!decoded[array]) {
            Value value = decode_array(decode_base64(json_array_get(arrays, array)));
            decoded[array] = duplicate(&value, sizeof value);
        }
        *use->expr = *expr_constant(*decoded[array], use->expr->location);
    }
}

static json_t *load_document(Location heading) {
    const Source *source = heading.source;
    size_t start = heading.offset + heading.length;
    json_error_t problem;
    json_t *document = json_loadb(source->text + start, source->length - start, 0, &problem);
    if (document)
        return document;
    Location location = {source, (uint32_t)(start + problem.position - (problem.position > 0)), 1,
                         NULL};
    Error *error = error_new(location, "the metadata is not valid JSON: %s", problem.text);
    error->is_incomplete = json_error_code(&problem) == json_error_premature_end_of_input;
    raise_error(error);
}

void metadata_read(Location heading, ConstantUses uses) {
    if (!heading.source) {
        if (uses.count)
            fail(uses.items[0].expr->location,
                 "this constant's value is missing: the file has no #[metadata] section; TVM "
                 "prints one with astext(show_meta_data=True)");
        return;
    }
    Reading reading = {load_document(heading), uses, uses.items};
    Error *error = uses.count ? protect(read_constants, &reading) : NULL;
    json_decref(reading.document);
    if (error && is_out_of_memory(error))
        raise_error(error);
    if (error)
        fail(reading.current->expr->location, "cannot read constant %zu from the metadata: %s",
             reading.current->index, error->message);
}

static const char *encode_array(Value value) {
    Tensor storage;
    const Tensor *tensor = tensor_decode(value_peek_tensor(&value, &storage));
    ArrayHeader header = header_for(tensor->dtype, tensor->rank);
    int64_t data_bytes = (int64_t)tensor_bytes(tensor);
    if (data_bytes > INT_MAX / 2)
        fail(NOWHERE, "a constant of %lld bytes is past the limit of 1 GiB for printing",
             (long long)data_bytes);
    Text bytes = {0};
    text_add_bytes(&bytes, &header, sizeof header);
    text_add_bytes(&bytes, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    text_add_bytes(&bytes, &data_bytes, sizeof data_bytes);
    text_add_bytes(&bytes, tensor->data, (size_t)data_bytes);
    size_t capacity = bytes.length / 3 * 4 + 5;
    char *encoded = allocate_data(capacity);
    b64_ntop((const uint8_t *)bytes.bytes, bytes.length, encoded, capacity);
    return encoded;
}

// The text has a fixed form, and nothing in it needs escaping.
void metadata_write(Text *out, Values constants) {
    enum { FIRST_CONSTANT_NODE = 3 };
    text_add(out, "#[metadata]\n{\n  \"root\": 1,\n  \"nodes\": [\n    {\"type_key\": \"\"},\n"
                  "    {\"type_key\": \"Map\", \"keys\": [\"" CONSTANT_KEY "\"], \"data\": [2]},\n"
                  "    {\"type_key\": \"Array\", \"data\": [");
    EACH(i, constants)
        text_format(out, "%s%zu", i ? ", " : "", FIRST_CONSTANT_NODE + i);
    text_add(out, "]}");
    EACH(i, constants)
        text_format(out,
                    ",\n    {\"type_key\": \"" CONSTANT_KEY "\", \"attrs\": {\"_checked_type_\": "
                    "\"0\", \"data\": \"%zu\", \"span\": \"0\", \"virtual_device_\": \"0\"}}",
                    i);
    text_add(out, "\n  ],\n  \"b64ndarrays\": [");
    EACH(i, constants) {
        text_add(out, i ? ",\n    \"" : "\n    \"");
        text_add(out, encode_array(constants.items[i]));
        text_add(out, "\"");
    }
    text_add(out, "\n  ],\n  \"attrs\": {\"tvm_version\": \"0.14.0\"}\n}\n");
}
