// Files of named arrays: .npy, .npz and safetensors. Errors name the file.
#pragma once

#include "runtime/tensor.h"

typedef struct NamedArray {
    const char *name;
    const Tensor *tensor; // may have rank 0
} NamedArray;

typedef VECTOR(NamedArray) NamedArrays;

// The file's content decides its format. The one array of a .npy has the empty name.
NamedArrays array_file_read(const char *path);

// The path's ending decides the format. The file appears whole or not at all.
void array_file_write(const char *path, NamedArrays arrays);

// Whether the path has one of the three endings.
bool is_array_file_name(const char *path);
