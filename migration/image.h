// Optimised programs as the bytes of a .bvm file, and back. docs/compiled.md specifies them.
#pragma once

#include "lang/text/transcript.h"
#include "typecheck/scope.h"

// The first definition of each is an entry.
typedef VECTOR(Module *) Modules;

// A file's contents in pieces, of which the large ones are the constants' own memory.
typedef struct Piece {
    const void *bytes;
    size_t size;
} Piece;

typedef VECTOR(Piece) Pieces;

// Fails unless the modules pass the verifier, so what it gives can be loaded.
Pieces image_of(Modules modules, Transcript transcript);

typedef struct Loaded {
    Modules modules;       // each entry has its `executable`
    Scope *scope;          // which knows the data types
    DataTypes types;       // the program's own
    Transcript transcript; // whose text has not been looked at
} Loaded;

// Whatever the bytes are, this fails or gives modules that are safe to run. Their constants point
// into `bytes`, which are aligned to TENSOR_ALIGNMENT.
Loaded image_load(const char *name, const char *bytes, size_t size);
