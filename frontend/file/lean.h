// Reads a model's file with the raw data of its graph's initializers set apart. The decoder copies
// all that it is given, so this is how each weight comes to be in memory only once.
#pragma once

#include "base/memory.h"
#include "runtime/files/file.h"

#include <protobuf-c/protobuf-c.h>

typedef struct LeanModel {
    ProtobufCBinaryData bytes;           // the model's message, without those weights
    VECTOR(ProtobufCBinaryData) weights; // for each initializer; `data` is NULL if it has none
} LeanModel;

// Returns false if the file is no well-formed message.
bool lean_model_read(File file, LeanModel *lean);
