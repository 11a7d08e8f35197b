// A model as a file: Relay text, a .bvm or a .so.
#pragma once

#include "driver/model.h"

typedef struct SaveOptions {
    bool strips;        // keeps only what a run needs in a .bvm or .so (driver/strip.h)
    const char *target; // of a .so; NULL for the model's own
    Stop *stop;         // for the example calls of a .so
} SaveOptions;

// The ending of `path` picks the format. The file appears whole or not at all, and replaces none
// that the model was loaded from, unless it holds all that that one did.
void model_save(const Model *model, const char *path, Exports exports, SaveOptions options);

// The bytes of a .bvm file.
const char *model_serialise(const Model *model, Exports exports, bool strips, size_t *size);
