// A model: a checked program, its weights, and the options that it runs with. The command line and
// baton.h both load one, take an entry from it, and then call (driver/callable.h) or save that.
#pragma once

#include "driver/exports.h"
#include "driver/options.h"
#include "driver/program.h"
#include "runtime/files/file.h"

typedef struct Model {
    const Program *program;
    RunOptions options;
    FilesRead files;             // all that it was loaded from
    ArrayPool *parameter_arrays; // the weights from files
    const Error *unused_arrays;  // a warning of those that no definition takes, or NULL
    Map weights;                 // name -> Value: those from `model_bind`, which come first
    size_t small_weight_count;   // that were encoded when it was loaded
} Model;

// Loads the file `name`. Unless `bytes` is NULL, they stand for its contents and are copied.
Model model_load(const char *name, const void *bytes, size_t size, const LoadOptions *options);

// For a model that will run: its trees must not change from now on (base/settled.h).
void model_settle(const Model *model);

typedef struct Weight {
    const char *name;
    Value value;
} Weight;

// A copy of the model with more weights. Fails unless each fits a parameter of its name.
Model model_bind(const Model *model, const Weight *weights, size_t count);

// A model without weights, in which the export's entry has a parameter for each that it had bound;
// one from an ONNX file, for each of its constant tensors of floats. `*weights` becomes a tuple
// with a field for each of its parameters: a copy of the weight, or else ().
Model model_unbind(const Model *model, Export export, Value *weights);

// These two, and `model_bind`, mark `parameter_arrays` as they read it, so only one thread at a
// time may be in them.

// A checked definition with constants in place of the parameters that have weights. Fails if a
// weight does not fit.
Export model_export(const Model *model, const Definition *checked);

// What is saved unless the user chooses: @main, and each definition of the file that no other
// mentions and that can be called from outside. Fails if that is nothing.
Exports model_default_exports(const Model *model);
