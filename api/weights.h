// Takes the weights out of a program's text.
#pragma once

#include "api/program.h"
#include "runtime/array_file.h"

// Turns the large constants of a parsed definition into its last parameters, and gives their values
// under those names. The checked program stays as it was.
NamedArrays extract_weights(const Program *program, const char *entry);
