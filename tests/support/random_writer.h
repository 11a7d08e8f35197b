// What the parts of the generator of random programs share.
#pragma once

#include "ops/operator.h"
#include "tests/support/random.h"
#include "tests/support/random_program.h"

// A tensor that the text can name. A size that depends on the data is negative.
typedef struct Named {
    const char *name;
    Tensor header;
} Named;

typedef VECTOR(Named) Pool;

typedef struct Writer {
    uint64_t state;
    Text out;
    Parameters parameters; // of @main. The first is %n, an int32 from 0 to 5
    bool is_sealed;        // no more parameters may be added
    bool has_edges;        // in its data
    bool is_large;         // its tensors
    int vagueness;         // of ten sizes in a type, how many are not written
    int risks;             // how many more steps may be ones that can fault
    size_t name_count;
} Writer;

static inline const char *new_name(Writer *self) {
    return string_format("%%v%zu", self->name_count++);
}

// Whether the next step should be one that can fault.
static inline bool takes_risk(Writer *self) {
    bool is_taken = self->risks && random_one_in(&self->state, 2);
    self->risks -= is_taken;
    return is_taken;
}

// ---- random_graph.c: bindings that apply operators to a pool of tensors, and add their results

// A type for it, with `?` for some sizes or for the rank.
const char *vague_type(Writer *self, const Tensor *header);
const char *literal_of(const Tensor *tensor);
const char *random_literal(Writer *self, const Tensor *header);

// Gives @main another parameter.
Named add_parameter(Writer *self, Parameter parameter);

// The operator's first operand comes from the pool's last tensor, as a rule.
void write_step(Writer *self, Pool *pool, const Operator *row);
void write_steps(Writer *self, Pool *pool, int64_t count);

// The last tensor that has elements and a shape that is known here; or else the first.
Named last_solid(const Pool *pool);

// An expression of that shape and element type, made of the tensor's elements.
const char *fitted(Named tensor, const Tensor *header);

// These write the body of @main, and return the declarations that it needs.
const char *write_graph(Writer *self, uint64_t number); // random_graph.c
const char *write_recurrence(Writer *self);             // random_recurrence.c
const char *write_tables(Writer *writer);               // random_writes.c
const char *write_layers(Writer *self);                 // random_layers.c
const char *write_control(Writer *writer);              // random_control.c
