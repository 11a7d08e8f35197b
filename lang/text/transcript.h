// A program as text, with its constants beside it as values. A compiled file keeps one.
#pragma once

#include "lang/ir.h"

// All zeros stands for none.
typedef struct Transcript {
    const char *text; // in which meta[relay.Constant][i] is `constants.items[i]`
    size_t length;
    Values constants; // scalars and tensors
} Transcript;

Transcript transcript_of(const Module *parsed);

// A new parsed tree, whose places lie in a source of that name.
Module *transcript_parse(Transcript transcript, const char *name);
