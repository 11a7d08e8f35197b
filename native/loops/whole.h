// Where the VM hands a hot loop, or a hot recursion on scalars, to native code as a whole.
//
// The code is specialised on the shapes that it meets, so a `?` is a constant there; only the
// number of rows of a tensor that is read row by row stays open. A site keeps a few
// specialisations.
#pragma once

#include "base/journal.h"
#include "lang/ir.h"
#include "native/jit/fused.h"
#include "runtime/limits.h"

// What became of a site, for the profile.
typedef struct WholeReport {
    const Expr *expr;      // an EXPR_LOOP or EXPR_FUNCTION
    int64_t vm_iterations; // or calls
    int64_t native_iterations, entries;
    const Error *obstacle; // the line and reason that kept it in the VM, or NULL
} WholeReport;

typedef struct WholeSite {
    int64_t countdown; // of the VM's iterations until native code is worth a try
    int64_t period;    // what it started from
    WholeReport report;
    struct Specialiser *specialiser;
} WholeSite;

// The VM, for the steps of a kernel that only it can take.
typedef struct Callbacks {
    Stop *stop;
    // It is running such a step. A kernel with effects is then left alone, which bounds the C stack
    // and leaves one journal to undo.
    bool is_nested;
    // The `code` of a closure of this EXPR_FUNCTION.
    const void *(*code_of)(struct Callbacks *self, const Expr *function);
    FusedSite *(*site_of)(struct Callbacks *self, const Function *fused);
    // The call may have to be undone. So it saves each reference before it writes to it, and fails
    // where it would print.
    Value (*call)(struct Callbacks *self, const Closure *closure, const Value *arguments,
                  Journal *journal);
} Callbacks;

// Fails if the journal is full.
void save_reference(Journal *journal, Value *reference);

// `free` are the variables from outside that the code reads.
WholeSite *whole_loop_new(Jit *jit, const Expr *loop, Variables free);

// Whether it calls itself, and takes and gives only scalars. `self` is the Variable or Definition
// that names it, or NULL.
bool whole_takes_function(const Expr *function, const void *self);

// The function is one that `whole_takes_function`.
WholeSite *whole_function_new(Jit *jit, const Expr *function, const void *self, Variables free);

// Counts an iteration or a call.
static inline bool whole_is_due(WholeSite *site) { return --site->countdown < 0; }

// At the start of an iteration: takes all the iterations that it can, and updates `variables`. The
// VM goes on from there, and is the one to leave the loop or to meet a fault.
void whole_run_loop(WholeSite *site, Value *variables, const Value *free, Callbacks *vm);

// Returns false if the VM must make the call.
bool whole_call(WholeSite *site, const Value *arguments, const Value *free, Stop *stop,
                Value *result);

// Its code (native/loops/blueprint.h), unless that has been translated already or is too large to
// be.
const struct Region *whole_unmet_region(const WholeSite *site);

WholeReport whole_report(const WholeSite *site);

// Appends the LLVM IR or the assembly of each specialisation.
void whole_listing(Text *out, const WholeSite *site, bool wants_assembly);
