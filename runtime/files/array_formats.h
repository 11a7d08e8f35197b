// The formats behind runtime/files/array_file.h, and what they share.
#pragma once

#include "runtime/files/array_file.h"
#include "runtime/files/file.h"

#define NPY_MAGIC "\x93NUMPY"

// The bytes of one .npy: a file of its own, or an entry of an archive.
typedef struct NpyInput {
    const char *label; // what messages call it
    uint64_t size;
    void (*get)(void *source, void *bytes, size_t length); // fills `bytes` or fails
    void *source;
} NpyInput;

// Adds the array to `out`. Returns false if it is refused, and so was not read to its end.
bool npy_read(NpyInput input, const char *name, ArrayFile *out);

// All that comes before the elements.
Text npy_header(const Tensor *tensor);

// These read from the start of the file.
ArrayFile npz_read(File file);
ArrayFile safetensors_read(File file);
ArrayFile shards_read(File file);

// `arrays` points to NamedArrays; these are for `file_write_with`.
void npz_write(File file, void *arrays);
void safetensors_write(File file, void *arrays);

// `shape_count`, failing with `label` in front.
int64_t stored_count(const char *label, DType dtype, int rank, const int64_t *shape);
