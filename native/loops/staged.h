// Values while a region is being translated: their structure is known, and their elements are
// instructions or memory of the kernel.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "kernel/builder.h"
#include "native/loops/blueprint.h"

typedef enum StagedKind {
    STAGED_SCALAR,
    STAGED_TENSOR,
    STAGED_COMPOUND,
    STAGED_ITEMS,    // a list whose items are all here
    STAGED_SEQUENCE, // one of the loop's variables that is a list or grows, after some of its
                     // iterations
    STAGED_OPAQUE,
} StagedKind;

typedef struct Staged {
    StagedKind kind;
    Tensor tensor; // of a scalar or tensor, without data
    // A scalar's value, a tensor's offset in its buffer, or how many rows of its table a sequence
    // has used. In a *home*, where a value is assigned again and again, the first and last are
    // accumulators.
    Wire wire;
    int buffer;
    ValueLayout
        *outer; // of a whole tensor from outside the region, whose rows are a run-time number
    const DataTag *tag;
    VECTOR(const struct Staged *) fields;
    size_t variable; // of a sequence
    int edition;     // of a sequence: the edit that made it
} Staged;

typedef VECTOR(const Staged *) Stageds;

typedef struct Translator {
    Jit *jit;
    const Region *region;
    const Value *values; // of the loop's variables
    Blueprint *blueprint;
    Builder *builder;
    Map staged;                   // by Variable
    Map constant_buffers;         // by Tensor
    Location location;            // of the step at hand
    Wire iterations;              // the accumulator that counts a loop's iterations
    Wire pause;                   // the label that asks for more rows
    Stageds homes;                // of the region's variables
    bool *is_growing;             // for each of them
    int *editions, edition_count; // the latest of each sequence, on the path at hand
    int nesting;                  // of inner loops
    bool needs_other_values, needs_restart;
} Translator;

// Gives up on the region, at the step at hand.
_Noreturn void give_up(const Translator *self, const char *format, ...) PRINTF_LIKE(2);

// staged.c

int new_buffer(Translator *self);
Table new_table(Translator *self, ValueLayout *layout);
const Staged *staged_scalar(Wire wire);

// Gives up unless the value is a scalar, whatever its type says.
Wire scalar_wire(Translator *self, const Staged *value);
const Staged *staged_constant(Translator *self, Value value);

// A tensor in the work buffer, even of rank 0.
Staged *new_temporary(Translator *self, DType dtype, int rank, const int64_t *shape);

// Loads it if it has rank 0.
const Staged *read_tensor(Translator *self, const Staged *tensor);

// A scalar or tensor as one in memory, with all its sizes fixed.
const Staged *in_memory(Translator *self, const Staged *value);

// The layout of a value that can go in a table.
ValueLayout *layout_of_staged(Translator *self, const Staged *value);
const Staged *read_row(Translator *self, const Table *table, Wire row);
void write_row(Translator *self, const Table *table, Wire row, const Staged *value);

// Writes only the scalars of a value to the first row.
void save_scalars(Translator *self, const Table *table, const Staged *value);

// A value from outside the region.
const Staged *read_outer(Translator *self, const Table *table);

// A home for values like this one. Its tensors are new temporaries, or else those of `value`.
const Staged *new_home(Translator *self, const Staged *value, bool shares_memory);
const Staged *read_home(Translator *self, const Staged *home);

// Assigns all at once. `names` says what each is in a message, and may be NULL.
void assign_homes(Translator *self, Stageds homes, Stageds values, const Variable *const *names);

Wire load_integer(Translator *self, int buffer, size_t offset);
void store_integer(Translator *self, int buffer, size_t offset, Wire integer);
Wire rows_of_buffer(Translator *self, int buffer);

// steps.c

const Staged *translate_fused(Translator *self, const Function *function, Stageds arguments);
const Staged *translate_operator(Translator *self, const Expr *step, Stageds operands);
void translate_check(Translator *self, const Expr *check, const Staged *value);

// sequences.c

const Staged *new_sequence(Translator *self, size_t variable);
const Staged *translate_cons(Translator *self, const Staged *item, const Staged *list);

// NULL if the step does nothing to a sequence.
const Staged *translate_sequence_operator(Translator *self, const Expr *step, Stageds operands);

// The first item and the rest of a list that is taken not to be empty.
Stageds take_item(Translator *self, const Staged *list);
