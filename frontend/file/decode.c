#include "frontend/file/decode.h"

#include "base/error.h"
#include "frontend/file/lean.h"
#include "frontend/file/location.h"
#include "runtime/bools.h"
#include "runtime/encoding.h"
#include "runtime/files/file.h"

#include <stdlib.h>

// Protocol buffers cannot describe more.
#define MODEL_BYTE_LIMIT ((uint64_t)INT32_MAX)

enum { ALIGNED_FROM_BYTES = 1024, LOCATION_EXTERNAL = 1 };

enum { LARGE_FILE_BYTES = 16 << 20 };

typedef ProtobufCBinaryData Bytes;

typedef struct Decoding {
    ModelFile *file;
    Bytes bytes;
} Decoding;

// The decoder allocates for each message that it enters, which makes this the place to bound its
// recursion.
static void *allocate_block(void *context, size_t bytes) {
    Decoding *decoding = context;
    guard_stack(NOWHERE);
    size_t slack = bytes < ALIGNED_FROM_BYTES ? 0 : TENSOR_ALIGNMENT - 1;
    char *block = allocate_data(bytes + slack + 1);
    PUSH(decoding->file->blocks, block);
    return block + (-(uintptr_t)block & slack);
}

static void leave_block(void *context, void *block) { (void)context, (void)block; }

static void unpack(void *context) {
    Decoding *decoding = context;
    ProtobufCAllocator allocator = {allocate_block, leave_block, decoding};
    decoding->file->model =
        onnx__model__unpack(&allocator, decoding->bytes.len, decoding->bytes.data);
}

_Noreturn static void fail_as_no_model(const char *path, Bytes start) {
    static const char pointer[] = "version https://git-lfs.";
    if (start.len >= sizeof pointer && !memcmp(start.data, pointer, sizeof pointer - 1))
        fail(NOWHERE, "%s is a Git LFS pointer; 'git lfs pull' fetches the model", path);
    fail(NOWHERE, "%s is not an ONNX model, or is truncated or damaged", path);
}

static void decode(ModelFile *file, Bytes bytes) {
    Error *error = speculate(unpack, &(Decoding){file, bytes});
    if (error)
        fail(NOWHERE, "cannot decode %s: %s", file->path, error->message);
    if (!file->model || !file->model->graph)
        fail_as_no_model(file->path, bytes);
}

static void require_model_size(const char *path, uint64_t size) {
    if (!size)
        fail(NOWHERE, "%s is empty", path);
    if (size > MODEL_BYTE_LIMIT)
        fail(NOWHERE, "%s is past the limit of 2 GiB for an ONNX file", path);
}

static void read_model(File file, void *context) {
    ModelFile *model = context;
    uint64_t size = file_size(file);
    require_model_size(file.path, size);
    model->is_large = size >= LARGE_FILE_BYTES;
    LeanModel lean;
    if (!lean_model_read(file, &lean)) {
        uint8_t start[32];
        file_seek(file, 0);
        fail_as_no_model(file.path, (Bytes){fread(start, 1, sizeof start, file.stream), start});
    }
    decode(model, lean.bytes);
    PUSH(model->blocks, lean.weights.items);
    const Onnx__Graph *graph = model->model->graph;
    for (size_t i = 0; i < lean.weights.count && i < graph->n_initializer; i++) {
        graph->initializer[i]->raw_data = lean.weights.items[i];
        graph->initializer[i]->has_raw_data = lean.weights.items[i].data != NULL;
    }
}

ModelFile *decode_model(const char *path) {
    ModelFile *file = NEW_WITH(ModelFile, .path = path);
    file_read_with(path, read_model, file);
    return file;
}

ModelFile *decode_model_bytes(const char *name, const char *bytes, size_t size) {
    ModelFile *file = NEW_WITH(ModelFile, .path = name, .is_large = size >= LARGE_FILE_BYTES);
    require_model_size(name, size);
    decode(file, (Bytes){.len = size, .data = (uint8_t *)bytes});
    return file;
}

DType decode_dtype(int64_t code) {
    static const char *const names[] = {
        "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
        "int32",          "int64",      "string",         "bool",       "float16",   "float64",
        "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
        "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
        "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};
    DType dtype;
    if (code < 0 || code >= (int64_t)COUNT_OF(names))
        fail(NOWHERE, "element type %lld is not supported", (long long)code);
    if (!dtype_find(names[code], &dtype))
        fail(NOWHERE, "element type %s is not supported", names[code]);
    return dtype;
}

static void require_amount(const Onnx__Tensor *proto, uint64_t found, uint64_t needed,
                           const char *unit) {
    if (found != needed)
        fail(NOWHERE, "tensor '%s' of shape %s needs %llu %s, but has %llu", proto->name,
             shape_string((int)proto->n_dims, proto->dims), (unsigned long long)needed, unit,
             (unsigned long long)found);
}

static const char *external_entry(const Onnx__Tensor *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (string_equal(proto->external_data[i]->key, key))
            return proto->external_data[i]->value;
    return NULL;
}

static uint64_t external_number(const Onnx__Tensor *proto, const char *key, uint64_t fallback) {
    const char *text = external_entry(proto, key);
    if (!text)
        return fallback;
    if (!*text || text[strspn(text, "0123456789")])
        fail(NOWHERE, "the %s of tensor '%s' is '%s', which is no number", key, proto->name, text);
    return strtoull(text, NULL, 10);
}

static const char *external_path(const ModelFile *file, const Onnx__Tensor *proto) {
    const char *location = external_entry(proto, "location");
    if (!location)
        fail(NOWHERE, "tensor '%s' has external data but no location", proto->name);
    return external_data_path(file->path, location, proto->name);
}

typedef struct External {
    ModelFile *model;
    const Onnx__Tensor *proto;
    uint64_t bytes;
    void *elements;
} External;

static void read_external(File file, void *context) {
    External *external = context;
    const Onnx__Tensor *proto = external->proto;
    uint64_t size = file_size(file);
    external->model->is_large |= size >= LARGE_FILE_BYTES;
    uint64_t offset = external_number(proto, "offset", 0);
    require_amount(proto, external_number(proto, "length", external->bytes), external->bytes,
                   "bytes");
    if (offset > size || external->bytes > size - offset)
        fail(NOWHERE, "%s ends before the data of tensor '%s' does", file.path, proto->name);
    file_seek(file, offset);
    external->elements = allocate_aligned(external->bytes);
    file_get(file, external->elements, external->bytes);
}

// Narrow elements are each stored in a wider number, a float16 as its bits.
static void *listed_elements(const Onnx__Tensor *proto, DType dtype, size_t count) {
    size_t found = proto->n_int32_data, width = sizeof(int32_t), size = dtype_size(dtype);
    void *items = proto->int32_data;
    if (dtype == DTYPE_FLOAT32)
        found = proto->n_float_data, items = proto->float_data;
    else if (dtype == DTYPE_FLOAT64)
        found = proto->n_double_data, items = proto->double_data, width = size;
    else if (dtype == DTYPE_INT64)
        found = proto->n_int64_data, items = proto->int64_data, width = size;
    else if (dtype == DTYPE_UINT32 || dtype == DTYPE_UINT64)
        found = proto->n_uint64_data, items = proto->uint64_data, width = sizeof(uint64_t);
    require_amount(proto, found, count, "elements");
    if (width == size)
        return items;
    char *narrow = allocate_data(count * size + 1);
    for (size_t i = 0; i < count; i++)
        memcpy(narrow + i * size, (char *)items + i * width, size);
    return narrow;
}

static void *find_elements(ModelFile *file, const Onnx__Tensor *proto, DType dtype, size_t count) {
    size_t bytes = count * dtype_size(dtype);
    if (proto->data_location == LOCATION_EXTERNAL) {
        External external = {file, proto, .bytes = bytes};
        file_read_with(external_path(file, proto), read_external, &external);
        return external.elements;
    }
    if (!proto->has_raw_data)
        return listed_elements(proto, dtype, count);
    require_amount(proto, proto->raw_data.len, bytes, "bytes");
    return proto->raw_data.data;
}

static const Tensor *decode_as(ModelFile *file, const Onnx__Tensor *proto, DType dtype) {
    int rank = (int)proto->n_dims;
    size_t count = shape_count(dtype, rank, proto->dims);
    void *elements = find_elements(file, proto, dtype, count);
    if (!count || !elements)
        return tensor_as_constant(tensor_new(dtype, rank, proto->dims));
    Tensor *tensor = tensor_over(OWNER_FILE, elements, dtype, rank, proto->dims);
    normalise_bools(tensor);
    return tensor_as_constant(tensor);
}

const Tensor *decode_tensor(ModelFile *file, const Onnx__Tensor *proto) {
    return decode_as(file, proto, decode_dtype(proto->data_type));
}

enum { TYPE_BFLOAT16 = 16, TYPE_UINT4 = 21, TYPE_INT4 = 22 };

bool has_4_bits(const Onnx__Tensor *proto) {
    return proto->data_type == TYPE_UINT4 || proto->data_type == TYPE_INT4;
}

// Two share a byte, the first in its low bits.
static const Tensor *decode_4_bits(ModelFile *file, const Onnx__Tensor *proto) {
    bool is_signed = proto->data_type == TYPE_INT4;
    int rank = (int)proto->n_dims, sign = is_signed ? 8 : 0;
    size_t count = shape_count(DTYPE_UINT8, rank, proto->dims);
    const uint8_t *pairs = find_elements(file, proto, DTYPE_UINT8, (count + 1) / 2);
    Tensor *tensor = tensor_new(is_signed ? DTYPE_INT8 : DTYPE_UINT8, rank, proto->dims);
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)(((pairs[i / 2] >> i % 2 * 4 & 15) ^ sign) - sign);
    return tensor_as_constant(tensor);
}

const Tensor *decode_initializer(ModelFile *file, const Onnx__Tensor *proto) {
    if (proto->data_type == TYPE_BFLOAT16)
        return tensor_as_constant(tensor_from_bfloat16(decode_as(file, proto, DTYPE_UINT16)));
    return (has_4_bits(proto) ? decode_4_bits : decode_tensor)(file, proto);
}
