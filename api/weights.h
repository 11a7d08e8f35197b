// Takes the weights out of a program's text, and puts them in.
#pragma once

#include "api/program.h"
#include "runtime/array_file.h"

// Turns the large constants of a parsed definition into its last parameters, and gives their values
// under those names. The checked program stays as it was.
NamedArrays extract_weights(const Program *program, const char *entry);

// A copy of the parsed definition at `index` in which parameter i is bound to `weights[i]`, unless
// that is NULL.
Definition *with_weights(const Program *program, size_t index, const Value *const *weights);
