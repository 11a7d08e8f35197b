// A model's bytes without the raw data of its graph's initializers. The decoder copies all that it
// is given, so this is how the weights of a large file stay where they lie.
#pragma once

#include "base/memory.h"

#include <protobuf-c/protobuf-c.h>

typedef struct LeanModel {
    ProtobufCBinaryData bytes;
    VECTOR(ProtobufCBinaryData) weights; // for each initializer; `data` is NULL if it has none
} LeanModel;

// If the bytes are malformed, or the weights are not most of them, it gives them as they are.
LeanModel lean_model(ProtobufCBinaryData whole);
