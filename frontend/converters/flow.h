// What If, Loop, Scan and the sequence operators share: joining the types of values that meet, and
// writing a loop.
#pragma once

#include "frontend/converters/compose.h"
#include "frontend/importer.h"

// The narrowest type that both values have: (2, 3) and (2, 4) give (2, ?). Refuses the node if
// there is none.
Wire join_outlines(const Conversion *node, const Wire *a, const Wire *b);

// The same value, with the type of an outline that covers it.
const Wire *widen(Conversion *node, const Wire *wire, const Wire *outline);

// The one element of a tensor.
const Wire *sole_element(Conversion *node, const Wire *wire, DType dtype);

// What an optional holds, with a fault if that is nothing. Any other value as it is.
const Wire *content_of(Conversion *node, const Wire *wire);

// One iteration of a loop. Its writer replaces `condition` and `states` by those of the next
// iteration.
typedef struct Iteration {
    const Wire *index;     // an int64 scalar
    const Wire *condition; // a bool scalar, or NULL
    Wires states;
    Wires outputs; // tensors, which the loop collects
} Iteration;

typedef struct Loop {
    const Wire *count;     // an int64 scalar, or NULL
    const Wire *condition; // for the first iteration, or NULL
    Wires states;
    // Called again whenever the states turn out to need wider types.
    void (*write_iteration)(Conversion *node, Iteration *iteration, const void *context);
    const void *context;
    bool stacks;      // each output, along a new first axis
    Ints is_reversed; // for each output, whether its stack has the latest first; none if empty
    // Optional: the body, whose last outputs declare shapes for the stacks of no iterations.
    const Onnx__Graph *body;
} Loop;

// Writes a tail-recursive function and its call. Gives the last states, and then for each output
// its stack, or else a sequence with the latest first.
Wires write_loop(Conversion *node, Loop loop);

// Reverses a sequence that `write_loop` gave, so that the first iteration's item comes first.
const Wire *in_order(Conversion *node, const Wire *sequence);
