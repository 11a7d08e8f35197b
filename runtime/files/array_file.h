// Files of named arrays: .npy, .npz and safetensors. Errors name the file.
#pragma once

#include "runtime/files/file.h"
#include "runtime/tensor.h"

typedef struct NamedArray {
    const char *name;
    const Tensor *tensor; // may have rank 0
} NamedArray;

typedef VECTOR(NamedArray) NamedArrays;

// An array that no tensor can hold, such as one of strings. Only using it is an error.
typedef struct RefusedArray {
    const char *name, *reason;
} RefusedArray;

typedef struct ArrayFile {
    NamedArrays arrays;
    VECTOR(RefusedArray) refused;
} ArrayFile;

// The file's content decides its format, which may also be the JSON index of safetensors shards.
// The one array of a .npy has the empty name.
ArrayFile array_file_open(const char *path);

// The same of a file that is open, and can seek.
ArrayFile array_file_from(File file);

// The same, but large bfloat16 arrays stay encoded (runtime/encoding.h).
ArrayFile weight_file_open(const char *path);

// As `array_file_open`, for a user of all the arrays: it fails on one that is refused.
NamedArrays array_file_read(const char *path);

// The path's ending decides the format. The file appears whole or not at all.
void array_file_write(const char *path, NamedArrays arrays);
