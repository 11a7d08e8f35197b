// What a group of streams runs: their function, mapped over the rows of stacked arguments.
#pragma once

#include "driver/state.h"
#include "typecheck/scope.h"

// One tensor of an argument.
typedef struct Part {
    const Tensor *first; // what the group was made with
    int64_t output;      // of the mapped function, which has its next value; or NOT_FED
} Part;

typedef struct Mapped {
    // Takes each part, stacked, at the shapes of `first`. It gives a tuple of stacked tensors: one
    // for each field of the original's result, and then those inside the fields that are no
    // tensors.
    const Definition *entry;
    VECTOR(Part) parts;
    size_t field_count;
    const bool *is_tensor; // of each field; for another the tuple has a placeholder
} Mapped;

// `first` and `feeds` are as `state_new` has them. The scope is that of the entry, and is
// changed.
Mapped map_over_members(Scope *scope, const Definition *entry, const Value *first,
                        const int64_t *feeds);
