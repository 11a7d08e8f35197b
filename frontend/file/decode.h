// From the bytes of a model's files to messages and tensors. Errors have no place.
#pragma once

#include "base/map.h"
#include "frontend/onnx.pb-c.h"
#include "runtime/tensor.h"

// The messages point to each other unseen by the collector, so `blocks` keeps them alive.
typedef struct ModelFile {
    const char *path;
    const Onnx__Model *model;
    VECTOR(void *) blocks;
    bool is_large; // one of its files is, so that a second copy of its weights is worth avoiding
} ModelFile;

ModelFile *decode_model(const char *path);

// The model may point into `bytes`, which must be on the collected heap or outlive it.
ModelFile *decode_model_bytes(const char *name, const char *bytes, size_t size);

// Shares the message's bytes where it can. External data is read only from the places in
// frontend/file/location.h.
const Tensor *decode_tensor(ModelFile *file, const Onnx__Tensor *proto);

// The same for a weight, which may also be bfloat16, as an encoded float32, or have 4 bits for each
// element, as bytes.
const Tensor *decode_initializer(ModelFile *file, const Onnx__Tensor *proto);
bool has_4_bits(const Onnx__Tensor *proto);

DType decode_dtype(int64_t code);
