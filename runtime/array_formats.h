// The formats behind runtime/array_file.h, and what they share.
#pragma once

#include "runtime/array_file.h"
#include "runtime/file.h"

#define NPY_MAGIC "\x93NUMPY"

// The bytes of one .npy: a file of its own, or an entry of an archive.
typedef struct NpyInput {
    const char *label; // what messages call it
    uint64_t size;
    void (*get)(void *source, void *bytes, size_t length); // fills `bytes` or fails
    void *source;
} NpyInput;

const Tensor *npy_read(NpyInput input);

// All that comes before the elements.
Text npy_header(const Tensor *tensor);

// These read from the start of the file.
NamedArrays npz_read(File file);
NamedArrays safetensors_read(File file);

// `arrays` points to NamedArrays; these are for `file_write_with`.
void npz_write(File file, void *arrays);
void safetensors_write(File file, void *arrays);

// `shape_count`, failing with `label` in front.
int64_t stored_count(const char *label, DType dtype, int rank, const int64_t *shape);
