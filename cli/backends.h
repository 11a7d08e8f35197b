// What the command line has to say about `--backend`.
#pragma once

#include "cli/job.h"

// Warns where backends will run less than the user may think: on the interpreter, and where those
// that are given are not those that a compiled program was made for.
void warn_of_backends(const Options *options, const Model *model);
