// Takes the weights out of a program's text, and puts them in.
#pragma once

#include "driver/exports.h"
#include "driver/program.h"
#include "runtime/files/array_file.h"

// A constant with no more elements may be a shape, whose value the checker needs.
enum { KEPT_ELEMENTS = RANK_LIMIT };

// The large constants, or all the tensors of floats but scalars.
typedef enum WhichWeights { WEIGHTS_TO_STORE, WEIGHTS_TO_TRAIN } WhichWeights;

// Turns those constants of a parsed definition into its last parameters, and gives their values
// under those names. The checked program stays as it was.
NamedArrays extract_weights(const Program *program, const char *entry, WhichWeights which);

bool export_has_weights(Export export);

// A program's text, in which the entries have their weights in place of those parameters. `name` is
// that of its file.
Transcript with_weights(Transcript transcript, Exports exports, const char *name);
