// What the files of the `grad` pass share. passes/grad/grad.c says how the pass works.
#pragma once

#include "base/error.h"
#include "ops/derivative.h"
#include "passes/grad/activity.h"
#include "passes/tree/copy.h"

// A loop or a call, in the form that also gives its tape.
typedef struct Taped {
    Expr *step; // gives (the value, the tape)
    Variable *tape;
    const Expr *backward; // of a loop: a function literal, which is copied at each use
    Variables invariants; // of a loop: the active variables that it takes from outside
} Taped;

typedef struct Change {
    const Variable *variable;
    const Leaves *before;
} Change;

// The calls of itself that a backward function has yet to undo. They pass for the cotangent of the
// variable `calls`, and so come out of branches and loops as any other does.
typedef struct Worklist {
    const struct Variant *variant;
    Variables parameters;
    Variable *calls;
} Worklist;

typedef struct Reverser {
    Module *module;
    Maker maker; // of the backward steps
    Activity activity;
    Map steps;      // from a forward Variable to its step
    Map cotangents; // from a forward Variable to its Leaves, so far
    VECTOR(Change) trail;
    Map taped;    // by the Variable that the step is bound to
    Map choices;  // from a match to the Variable that tells which arm it took
    Map fields;   // from a saved Variable to the first one in its field of a record
    Map variants; // from a Definition to its differentiated copies
    VECTOR(struct Helper *) helpers;
    const DataType *list;     // of tapes
    const Worklist *worklist; // of the function at hand, or NULL
} Reverser;

// Makes steps go to `out` from now on, and returns where they went.
static inline Bindings *redirect(Reverser *self, Bindings *out) {
    Bindings *before = self->maker.out;
    self->maker.out = out;
    return before;
}

// ---- build.c: steps on tuples, data and lists. Atoms are copied.

Expr *emit_step(Reverser *self, ExprKind kind, const Type *type, Exprs operands);
Expr *emit_tuple(Reverser *self, Exprs atoms);
Expr *emit_field(Reverser *self, const Expr *tuple, size_t index);
Exprs emit_fields(Reverser *self, const Expr *tuple);
Expr *emit_on_values(Reverser *self, const char *name, const Type *type, Exprs operands);
Expr *emit_construct(Reverser *self, const Type *type, const Constructor *constructor,
                     Exprs fields);

// The fields of data that is known to have that constructor.
Exprs emit_destructure(Reverser *self, const Expr *data, const Constructor *constructor);

const Type *pair_type(const Type *first, const Type *second);
const Type *list_type(Reverser *self, const Type *item);
Expr *emit_nil(Reverser *self, const Type *list);
Expr *emit_cons(Reverser *self, Expr *head, Expr *tail);
Exprs emit_uncons(Reverser *self, const Expr *list);

// The items of a list of tensors, stacked or end to end.
Expr *emit_joined(Reverser *self, Expr *list, bool stacks);

// A loop down a list. Between `begin` and `end`, steps go into its body.
typedef struct ListWalk {
    Expr *loop, *item, *rest;
    Exprs carried;
    Bindings body, *outer;
} ListWalk;

ListWalk *walk_begin(Reverser *self, Expr *list);

// Adds a variable, whose first value is made before the loop. NULL stands for a new one.
Expr *walk_carry(ListWalk *walk, Expr *first, Variable *variable);

// Takes the next value of each variable, and gives the last.
Exprs walk_end(Reverser *self, ListWalk *walk, Exprs next);

// Appends a copy of the literal's body, and gives its result.
Expr *emit_inlined(Reverser *self, const Expr *literal, Exprs arguments);

// Drops the steps that `roots` do not need.
void prune(Bindings *bindings, Exprs roots);

// ---- cotangent.c. A cotangent has the type of its value, which is called its *primal*.

const Leaves *cotangent_from(Reverser *self, Expr *atom);

// The same for one that the program has given, whose shapes are checked against the primal's.
const Leaves *checked_cotangent(Reverser *self, Expr *given, Expr *primal);

const Leaves *cotangent_sum(Reverser *self, const Leaves *a, const Leaves *b);

// The cotangent as one value. Zeros take their shapes and constructors from the primal.
Expr *cotangent_atom(Reverser *self, const Leaves *cotangent, Expr *primal);

// Appends an atom for each of the leaves `which`. The second is the way back, and takes those
// atoms.
void flatten(Reverser *self, const Leaves *cotangent, const Leaves *which, Expr *primal,
             Exprs *atoms);
const Leaves *unflatten(const Leaves *which, Expr ***cursor);

// Appends a new variable for each of the leaves `which` of a value of that type.
void add_leaf_variables(const Leaves *which, const Type *type, Location location, Exprs *atoms);

const Leaves *cotangent_of(const Reverser *self, const Expr *atom);
void set_cotangent(Reverser *self, const Variable *variable, const Leaves *cotangent);

// Adds to the cotangent of an atom, as far as that is active.
void accumulate(Reverser *self, const Expr *atom, const Leaves *cotangent);

// ---- reverse.c

// The tails of a body that the backward code is for, and the cotangents that come in there.
typedef struct Seeds {
    const Leaves *result;
    // Those of a loop's variables. If not NULL, only the continues count; else the other tails.
    const Leaves **next;
} Seeds;

// Makes the backward steps of a body that `prepared` gave, or of a part of one.
void reverse_body(Reverser *self, Expr *body, Seeds seeds);

// A copy of the literal whose body ends in an atom, as does each arm but for a branch or a
// continue.
Expr *prepared(Reverser *self, const Expr *literal, Copier *copier);

// Makes the steps of such a body, and then its backward steps.
void pull_back(Reverser *self, Expr *body, const Leaves *seed);

// ---- lists.c

// Returns false if the operator is not one on lists.
bool reverse_list_operator(Reverser *self, const Expr *step, Expr *result, const Leaves *cotangent);

// ---- loops.c, calls.c

void reverse_loop(Reverser *self, Binding binding, const Leaves *cotangent);
void reverse_call(Reverser *self, Binding binding, const Leaves *cotangent);

// ---- tape.c. A *frame* is a function's body, or an iteration of a loop.

// The set of the variables that a frame binds. `own` are its parameters or the loop's variables.
Map frame_variables(const Reverser *self, Expr *body, Variables own);

// Those of them that the backward code uses.
Variables needed_variables(const Map *frame, const Expr *backward);

// The fewest bytes from which cheap steps can compute those again, given those that are `known`. It
// is in cut.c.
Variables cheapest_cut(const Reverser *self, const Map *frame, const Map *known, Variables needed);

// Decides which of a frame's saved variables share a field. It comes before any use of its record.
void share_fields(Reverser *self, Expr *body, Variables saved);

typedef struct Recorder Recorder;

// Makes the last step of a path through the frame, in place of `tail`.
typedef Expr *Finish(Recorder *recorder, Reverser *self, Expr *tail, void *context);

// The frame, with its loops and calls taped, and with the `saved` variables brought out to its
// tails.
Expr *record_body(Reverser *self, Expr *body, Variables own, Variables saved, const Type *type,
                  Finish *finish, void *context);

// In a Finish: a tuple of the variables. Those that this path has not bound get placeholders.
Expr *emit_record(Recorder *recorder, Variables variables);
const Type *record_type(Reverser *self, Variables variables);

// Makes the steps of `backward`, which take the frame's variables from `known` or such a tuple, or
// compute them again. It ends in a tuple, whose fields this gives.
Exprs emit_restored(Reverser *self, const Map *frame, Map known, Variables saved, Expr *record,
                    Expr *backward);

// ---- outer.c, defer.c

// A sum over the rows of two matrices, which together are smaller than it.
bool is_outer_product(const Expr *step);

// The steps that `roots` need, with the outer products that branches add to a sum after the branch.
Bindings lift_outer_products(Reverser *self, Bindings steps, Exprs roots);

// `walk_end`, but products that only add to a sum are done after the loop, for all its iterations.
Exprs walk_end_deferring(Reverser *reverser, ListWalk *walk, Exprs next);
