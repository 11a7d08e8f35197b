// Working out operators at compile time.
#pragma once

#include "base/map.h"
#include "lang/ir.h"

typedef struct Folder {
    Map steps;          // from a Variable to the step that it is bound to
    bool folds_weights; // whether operands may be large
    int64_t bytes_left; // for the constants that folding makes
    Map credited;       // the constants that add no more to `bytes_left`
    Map contents;       // from a step that was not folded to what is known of its elements
} Folder;

Folder folder_new(bool folds_weights);

// An atom or a tuple of constants that is equal to the operator step, or NULL. A step that faults
// is left for the run.
Expr *fold_operator(Folder *folder, const Expr *step);
