// Picks the format of an array file.
#include "runtime/files/array_file.h"

#include "base/error.h"
#include "runtime/encoding.h"
#include "runtime/files/array_formats.h"

static void count_elements(void *context) {
    Tensor *header = context;
    header->count = shape_count(header->dtype, header->rank, header->shape);
}

int64_t stored_count(const char *label, DType dtype, int rank, const int64_t *shape) {
    Tensor header = {.dtype = dtype, .rank = rank, .shape = shape};
    const Error *error = speculate(count_elements, &header);
    if (error)
        fail(NOWHERE, "%s: %s", label, error->message);
    return header.count;
}

static void get_from_file(void *file, void *bytes, size_t length) {
    file_get(*(File *)file, bytes, length);
}

static const char *describe_other(const char *start, uint64_t size) {
    if (size == 0)
        return "it is empty";
    if (string_after(start, "version https://git-lfs"))
        return "it is a Git LFS pointer; fetch its content with `git lfs pull`";
    if (string_after(start, "\x1f\x8b"))
        return "it is compressed with gzip; unpack it first";
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
        return "it is a Python pickle; save the arrays with numpy.savez";
    return "its first bytes match none of them";
}

static void read_any(File file, void *context) {
    ArrayFile *out = context;
    uint64_t size = file_size(file);
    char start[32] = {0};
    file_get(file, start, size < sizeof start ? size : sizeof start - 1);
    file_seek(file, 0);
    if (string_after(start, NPY_MAGIC))
        npy_read((NpyInput){file.path, size, get_from_file, &file}, "", out);
    else if (start[7] == 0 && start[8] == '{') // the length of a header, then JSON
        *out = safetensors_read(file);
    else if (string_after(start, "PK\3\4") || string_after(start, "PK\5\6"))
        *out = npz_read(file);
    else if (start[strspn(start, "\xef\xbb\xbf \t\r\n")] == '{') // perhaps behind a byte order mark
        *out = shards_read(file);
    else
        fail(NOWHERE, "%s is not a .npy, .npz or safetensors file: %s", file.path,
             describe_other(start, size));
}

ArrayFile weight_file_open(const char *path) {
    ArrayFile file = {0};
    file_read_with(path, read_any, &file);
    return file;
}

static NamedArrays decoded(NamedArrays arrays) {
    NamedArrays plain = {0};
    EACH(i, arrays)
        PUSH(plain, (NamedArray){arrays.items[i].name, tensor_decode(arrays.items[i].tensor)});
    return plain;
}

ArrayFile array_file_open(const char *path) {
    ArrayFile file = weight_file_open(path);
    file.arrays = decoded(file.arrays);
    return file;
}

ArrayFile array_file_from(File file) {
    ArrayFile read = {0};
    read_any(file, &read);
    read.arrays = decoded(read.arrays);
    return read;
}

NamedArrays array_file_read(const char *path) {
    ArrayFile file = array_file_open(path);
    if (file.refused.count)
        fail(NOWHERE, "%s", file.refused.items[0].reason);
    return file.arrays;
}

static void npy_write(File file, void *context) {
    const NamedArrays *arrays = context;
    if (arrays->count != 1)
        fail(NOWHERE, "cannot write %s: a .npy file holds one array, not %zu; use .npz", file.path,
             arrays->count);
    const Tensor *tensor = arrays->items[0].tensor;
    Text header = npy_header(tensor);
    file_put(file, header.bytes, header.length);
    file_put(file, tensor->data, tensor_bytes(tensor));
}

void array_file_write(const char *path, NamedArrays arrays) {
    arrays = decoded(arrays);
    if (path_has_ending(path, ".npz"))
        file_write_with(path, npz_write, &arrays);
    else if (path_has_ending(path, ".npy"))
        file_write_with(path, npy_write, &arrays);
    else if (path_has_ending(path, ".safetensors"))
        file_write_with(path, safetensors_write, &arrays);
    else
        fail(NOWHERE, "cannot write %s: the name must end in .npz, .npy or .safetensors", path);
}
