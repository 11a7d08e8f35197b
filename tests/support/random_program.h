// Seeded random programs, for comparing passes and executors with the interpreter.
//
// A program is well typed and ends quickly. It may fault, in any number of places. By its seed it
// is a run of operators, a recurrence around such a run, a nest of the language's constructs,
// loops that write to tables, or layers with weights of few bits.
#pragma once

#include "passes/passes.h"
#include "runtime/encoding.h"

typedef struct Parameter {
    const char *name, *type; // as the text has them
    Tensor header;           // the element type and the real shape
    bool is_weight;          // it is to be bound as a constant
    bool is_sequence;        // its first size differs from call to call
    int least_rows;          // of a sequence
    bool has_edges;          // in its data
    int magnitude;           // if it is not 0, its bytes span this much, with many at the ends
    Encoding encoding;       // of a weight
    int depth_axis;          // of an encoded one; -1 for all but the first
} Parameter;

typedef VECTOR(Parameter) Parameters;

typedef struct RandomProgram {
    uint64_t seed;
    const char *text;
    Parameters parameters; // of @main
    int call_count;        // how many calls are worth making
    bool is_elastic;       // later calls change sizes that its types leave open
} RandomProgram;

RandomProgram random_program(uint64_t seed);

// For each parameter of @main, its weight or NULL.
const Value **random_weights(const RandomProgram *program);

// The checked @main, with its weights bound.
const Definition *random_entry(const RandomProgram *program);

// The same with its weights decoded, as the interpreter takes them.
const Definition *random_plain_entry(const RandomProgram *program);

// Whether its products round their data, which that entry's do not.
bool rounds_its_data(const RandomProgram *program);

// Mostly none; else an outside backend that takes operators at random.
Accelerators random_backends(const RandomProgram *program);

// Those of one call of that entry.
const Value *random_arguments(const RandomProgram *program, int call);

// The program's text, and below it its weights and arguments.
const char *program_listing(const RandomProgram *program);
