// What the optimiser offers to those who encode weights.
#pragma once

#include "lang/ir.h"
#include "runtime/encoding.h"

// The value with every encoded tensor in it decoded.
Value value_decoded(Value value);

// Whether the value is or holds an encoded tensor.
bool holds_encoded(Value value);

// Whether a constant of the module does; and whether one is inside a tuple, list or data value,
// as the layers of a model are.
bool module_has_encoded(const Module *module);
bool module_has_layers(const Module *module);

// A stand-in for a weight: an encoded tensor without codes.
const Tensor *stand_in_weight(const Tensor *weight);

// Takes a module with stand-ins, as the `encode` pass would meet it. Those that a product reads,
// or with `takes_tables` a pick, get the `lines` of their Encoded set as that needs them.
void survey_weights(Module *module, bool takes_tables);
