// Opens .bvm files of version 1, which release 0.1.0 wrote. docs/internals/compiled-version-1.md
// specifies them. Nothing writes that version, and nothing outside this folder knows its records.
//
// Such a file holds each entry as an optimised tree, and if it is stripped nothing else. So the
// trees are what runs: read.c reads them, operators.c rewrites the operators that have changed
// since, and verify.c proves what the checker proves of any other program.
#pragma once

#include "lang/text/transcript.h"
#include "typecheck/scope.h"

typedef struct Version1 {
    const void *bytes; // of the whole file
    size_t size;
    Scope *scope;          // which knows the data types
    Definitions entries;   // each `is_optimised`
    Module *module;        // the program's own types, the entries, and then all that they call
    Names backends;        // for which the trees have partitions
    Transcript transcript; // the program before the passes, not yet looked at; none if stripped
} Version1;

// Takes a file whose header and checksum are right, aligned to TENSOR_ALIGNMENT. Whatever its other
// bytes are, this fails or gives entries that are safe to run. Their constants point into `bytes`.
const Version1 *version1_load(const void *bytes, size_t size);
