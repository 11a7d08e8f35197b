// The vectoriser: turns steps on one item into steps on a batch of items, by the operators'
// batching rules (ops/batching.h).
//
//     %y = nn.dense(%x, %w);                %ys = nn.dense(%xs, %w);
//     if (%c) { tanh(%y) } else { %y }  =>  where(expand_dims(%cs, axis=1), tanh(%ys), %ys)
//
// Its clients say what the items are: a loop's iterations (passes/batch/lookahead.c), the nodes of
// a tree (passes/batch/trees.c), or the rows of a `vmap` (passes/batch/vmap.c). The items are no
// longer done one after another, so no step may have an effect, and the client decides about those
// that may fault.
#pragma once

#include "base/map.h"
#include "ops/batching.h"

// The items that some code is for: all of them, or those of `parent` that take a branch.
typedef struct Batch {
    Expr *count; // an int32 scalar
    const struct Batch *parent;
    Expr *members; // their indices in the parent
} Batch;

// What a variable holds for all items.
typedef struct Batched {
    enum {
        BATCHED_UNIFORM, // `atom` is the value of every item
        BATCHED_STACKED, // `atom` is the stacked value of the items of `batch`
        BATCHED_TUPLE,   // `fields`
        BATCHED_OPAQUE,  // it is not known, so no step that uses it can be vectorised
    } kind;
    const Type *type; // for one item
    Expr *atom;
    const Batch *batch; // the current one, or one around it
    VECTOR(const struct Batched *) fields;
    bool follows_product;
} Batched;

typedef struct Vectoriser Vectoriser;
struct Vectoriser {
    Maker maker;
    const Batch *batch;
    Map values; // from a Variable to its Batched; any other variable is uniform
    // The steps that it may still look at. Nested code may be gone through several times.
    size_t fuel;

    // Gives the step to vectorise in place of one that may fault, or NULL to give up.
    const Expr *(*admit_fault)(Vectoriser *self, const Expr *step, bool is_uniform);
    // Optional: returns true if it has dealt with the step itself.
    bool (*intercept)(Vectoriser *self, const Expr *step, const Batched **result);
    // Optional: a data type that is batched as one int64, which only `intercept` interprets.
    const DataType *indexed_type;
    // The items are the rows of a `vmap`, whose faults need no order. It then also takes
    // assertions, and loops that end at different times. No step runs for a batch that is empty.
    bool is_independent;

    // What it has met so far:
    bool shares_a_factor; // a product of which one side is uniform, so that batching pays
    bool has_unknown_size;
    bool repeats_work; // an operator that goes item by item, or a branch that picks its items out
    int64_t widest;    // the most elements in one item's tensor, counting only known sizes
};

// Types share parts, so one may be far larger than the program.
enum { TYPE_PART_LIMIT = 64 };

// NULL if values of the type cannot be stacked.
const Type *stacked_type(const Vectoriser *self, const Type *type);

const Batched *batched_uniform(Expr *atom);
const Batched *batched_opaque(void);
Batched *batched_stacked(Vectoriser *self, const Type *type, Expr *atom);

const Batched *batched_of(const Vectoriser *self, const Expr *atom);
const Batched *batched_field(Vectoriser *self, const Batched *tuple, size_t index);

// An atom for the values of the current batch's items, stacked; or NULL.
Expr *stacked_atom(Vectoriser *self, const Batched *value);

// The items of the current batch for which the stacked `mask` holds.
const Batch *batch_under_mask(Vectoriser *self, Expr *mask);

// These return NULL for code that cannot be vectorised, and may then have made steps in vain.
const Batched *vectorise_step(Vectoriser *self, const Expr *step);
const Batched *vectorise_body(Vectoriser *self, const Expr *body);
