// safetensors: eight bytes that give the length of a header, the header, and the elements, with no
// gaps. The header is JSON: {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
#include "runtime/encoding.h"
#include "runtime/files/array_formats.h"

#include "base/error.h"
#include "runtime/bools.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

#define METADATA_KEY "__metadata__"

enum { HEADER_BYTE_LIMIT = 100000000 }; // the format's own

typedef struct Entry {
    const char *name, *label;
    const char *refusal; // why no tensor holds it, or NULL
    DType dtype;
    bool is_bfloat16;
    int rank;
    int64_t shape[RANK_LIMIT];
    int64_t start, end;
} Entry;

typedef struct Reader {
    File file;
    json_t *header;
    VECTOR(Entry) entries;
} Reader;

// "BOOL", or as in "I8", "U16" and "F32".
static const char *dtype_code(DType dtype) {
    return dtype == DTYPE_BOOL
               ? "BOOL"
               : string_format("%c%zu", toupper(*dtype_name(dtype)), 8 * dtype_size(dtype));
}

static void decode_dtype(Entry *entry, const char *code) {
    entry->is_bfloat16 = string_equal(code, "BF16");
    for (int i = DTYPE_COUNT - 1; i >= 0; i--) {
        entry->dtype = (DType)i;
        if (string_equal(entry->is_bfloat16 ? "F32" : code, dtype_code(entry->dtype)))
            return;
    }
    entry->refusal = string_format(
        "%s has the dtype %s, but a tensor holds bool, integers or floats of 16 to 64 bits",
        entry->label, code);
}

static void decode_shape(Entry *entry, const json_t *shape) {
    if (!json_is_array(shape))
        fail(NOWHERE, "%s is damaged: its shape is not a list", entry->label);
    if (json_array_size(shape) > RANK_LIMIT)
        fail(NOWHERE, "%s: its rank is past the limit of %d", entry->label, RANK_LIMIT);
    entry->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < entry->rank; axis++) {
        const json_t *size = json_array_get(shape, axis);
        if (!json_is_integer(size))
            fail(NOWHERE, "%s is damaged: a size in its shape is not an integer", entry->label);
        entry->shape[axis] = json_integer_value(size);
    }
}

static Entry decode_entry(const char *path, const char *name, json_t *description) {
    Entry entry = {.name = string_copy(name, strlen(name)),
                   .label = string_format("`%s` in %s", name, path)};
    const char *code;
    json_t *shape;
    json_int_t start, end;
    json_error_t error;
    if (json_unpack_ex(description, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape",
                       &shape, "data_offsets", &start, &end) != 0)
        fail(NOWHERE, "%s is damaged: %s", entry.label, error.text);
    decode_dtype(&entry, code);
    decode_shape(&entry, shape);
    int64_t bytes = stored_count(entry.label, entry.dtype, entry.rank, entry.shape) *
                    (int64_t)(entry.is_bfloat16 ? sizeof(uint16_t) : dtype_size(entry.dtype));
    if (start < 0 || end < start || (!entry.refusal && end - start != bytes))
        fail(NOWHERE,
             "%s is damaged: %s of shape %s takes %lld bytes, but its offsets are %lld "
             "and %lld",
             entry.label, code, shape_string(entry.rank, entry.shape), (long long)bytes, start,
             end);
    entry.start = start;
    entry.end = end;
    return entry;
}

static void decode_entries(void *context) {
    Reader *reader = context;
    const char *name;
    json_t *description;
    json_object_foreach(reader->header, name, description) {
        if (!string_equal(name, METADATA_KEY))
            PUSH(reader->entries, decode_entry(reader->file.path, name, description));
    }
}

// Returns how many bytes follow the header.
static uint64_t read_header(Reader *reader) {
    File file = reader->file;
    uint64_t length;
    file_get(file, &length, sizeof length);
    uint64_t available = file_size(file) - sizeof length;
    if (length > available)
        fail(NOWHERE, "%s is cut short: its safetensors header takes %llu bytes, but %llu follow",
             file.path, (unsigned long long)length, (unsigned long long)available);
    if (length > HEADER_BYTE_LIMIT)
        fail(NOWHERE, "%s: a safetensors header of %llu bytes is past the limit of %d", file.path,
             (unsigned long long)length, HEADER_BYTE_LIMIT);
    char *text = allocate_data(length);
    file_get(file, text, length);
    json_error_t problem;
    reader->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
    if (!reader->header)
        fail(NOWHERE, "%s: the safetensors header is damaged at its byte %d: %s", file.path,
             problem.position, problem.text);
    Error *error = protect(decode_entries, reader);
    json_decref(reader->header);
    if (error)
        raise_error(error);
    return available - length;
}

static int compare_offsets(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->name, b->name);
}

// Puts the entries in the order of their data, which must fill the file exactly.
static void order_entries(Reader *reader, uint64_t data_bytes) {
    if (reader->entries.count)
        qsort(reader->entries.items, reader->entries.count, sizeof(Entry), compare_offsets);
    int64_t end = 0;
    EACH(i, reader->entries) {
        const Entry *entry = &reader->entries.items[i];
        if (entry->start != end)
            fail(NOWHERE,
                 "%s is damaged: it starts at byte %lld, but the data before it ends at %lld",
                 entry->label, (long long)entry->start, (long long)end);
        end = entry->end;
    }
    if ((uint64_t)end != data_bytes)
        fail(NOWHERE, "%s is %s: its tensors take %lld bytes, but %llu follow the header",
             reader->file.path, (uint64_t)end > data_bytes ? "cut short" : "damaged",
             (long long)end, (unsigned long long)data_bytes);
}

ArrayFile safetensors_read(File file) {
    Reader reader = {.file = file};
    order_entries(&reader, read_header(&reader));
    ArrayFile out = {0};
    EACH(i, reader.entries) {
        const Entry *entry = &reader.entries.items[i];
        if (entry->refusal) {
            PUSH(out.refused, (RefusedArray){entry->name, entry->refusal});
            file_seek(file, (uint64_t)(ftello(file.stream) + entry->end - entry->start));
            continue;
        }
        Tensor *tensor =
            tensor_new(entry->is_bfloat16 ? DTYPE_UINT16 : entry->dtype, entry->rank, entry->shape);
        file_get(file, tensor->data, (size_t)(entry->end - entry->start));
        normalise_bools(tensor);
        PUSH(out.arrays,
             (NamedArray){entry->name, entry->is_bfloat16 ? tensor_from_bfloat16(tensor) : tensor});
    }
    return out;
}

typedef struct Writer {
    File file;
    NamedArrays arrays; // wide elements first, so that each array is aligned without gaps
    json_t *header;
} Writer;

static void describe_array(const Writer *writer, NamedArray array, json_int_t start) {
    const Tensor *tensor = array.tensor;
    const char *code = dtype_code(tensor->dtype);
    if (string_equal(array.name, METADATA_KEY) || json_object_get(writer->header, array.name))
        fail(NOWHERE, "cannot write %s: the name `%s` is taken", writer->file.path, array.name);
    json_t *shape = json_array();
    int status = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        status |= json_array_append_new(shape, json_integer(tensor->shape[axis]));
    json_t *description =
        json_pack("{s:s, s:o, s:[II]}", "dtype", code, "shape", shape, "data_offsets", start,
                  start + (json_int_t)tensor_bytes(tensor));
    if (json_object_set_new(writer->header, array.name, description) != 0 || status != 0)
        fail(NOWHERE, "cannot write %s: `%s` does not go into JSON", writer->file.path, array.name);
}

static void write_header(void *context) {
    const Writer *writer = context;
    json_int_t start = 0;
    EACH(i, writer->arrays) {
        describe_array(writer, writer->arrays.items[i], start);
        start += (json_int_t)tensor_bytes(writer->arrays.items[i].tensor);
    }
    uint64_t length = json_dumpb(writer->header, NULL, 0, JSON_COMPACT);
    length += -length % sizeof length;
    if (length > HEADER_BYTE_LIMIT)
        fail(NOWHERE, "cannot write %s: a header of %llu bytes is past the format's limit of %d",
             writer->file.path, (unsigned long long)length, HEADER_BYTE_LIMIT);
    char *text = memset(allocate_data(length), ' ', length);
    if (json_dumpb(writer->header, text, length, JSON_COMPACT) == 0)
        fail_out_of_memory();
    file_put(writer->file, &length, sizeof length);
    file_put(writer->file, text, length);
}

void safetensors_write(File file, void *arrays) {
    const NamedArrays *given = arrays;
    Writer writer = {.file = file};
    for (size_t size = sizeof(Element); size > 0; size /= 2)
        EACH(i, *given)
            if (dtype_size(given->items[i].tensor->dtype) == size)
                PUSH(writer.arrays, given->items[i]);
    writer.header = json_object();
    Error *error = protect(write_header, &writer);
    json_decref(writer.header);
    if (error)
        raise_error(error);
    EACH(i, writer.arrays)
        file_put(file, writer.arrays.items[i].tensor->data,
                 tensor_bytes(writer.arrays.items[i].tensor));
}
