// `--weights`: chooses the weights that products read, and puts encoded ones in their place.
#pragma once

#include "driver/model.h"
#include "runtime/encoding.h"

typedef struct SmallWeight {
    const char *name; // that of a parameter, with the path into its value, or of a `let`
    const Tensor *plain, *small;
} SmallWeight;

typedef VECTOR(SmallWeight) SmallWeights;

// Those of the model's entries, as `options` asks. With `bound`, only those inside these weights.
// Fails if one cannot be encoded.
SmallWeights model_small_weights(const Model *model, WeightOptions options, const Weight *bound,
                                 size_t count);

// Fails if a name to keep is that of no weight and no parameter.
void check_kept_names(const Model *model, WeightOptions options);

// Replaces them in a model that has just been loaded, which so lets go of the plain ones.
void model_shrink(Model *model, SmallWeights weights);

Value value_with_small_weights(Value value, SmallWeights weights);

// A copy of the entry, and of what it calls, with these in place.
const Definition *entry_with_small_weights(const Definition *entry, SmallWeights weights);

// For the REPL, whose tables are more likely data than embeddings: encodes the weights of the
// products in a module of `extract_program`.
void shrink_products(Module *module, WeightOptions options);

// What a weight takes in memory and in a file.
size_t weight_bytes(const Tensor *weight);
