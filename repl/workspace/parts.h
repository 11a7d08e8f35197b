// What the files of the workspace share. Other modules include repl/workspace/workspace.h.
//
// The checker never sees a free variable: a function that uses the workspace's variables is first
// *closed*, by a `let` for each at the top of its body. Every change goes through the journal.
#pragma once

#include "driver/mentions.h"
#include "driver/types.h"
#include "repl/workspace/workspace.h"

typedef VECTOR(struct Bound *) Bounds;

// A variable. One that is bound to a `fn` or a function's name has no value: its recipe is checked
// and compiled with each use, so it stays generic and runs on any executor.
typedef struct Bound {
    Member member;      // first, so that a member leads back here
    Variable *variable; // what the trees of later entries use

    // The expression that made it, for :save. It is dropped when the name is bound again, so that
    // the values that it used can be collected.
    Expr *recipe;
    Bounds inputs;              // the recipe's free variables
    Mentions mentions;          // of the closed recipe
    bool has_used_state;        // the evaluation reached an earlier reference or closure
    bool hides_references;      // its value has a closure that may have captured one
    const struct Defined *user; // the latest definition that holds the value
} Bound;

typedef struct Defined {
    Member member; // first, so that a member leads back here
    Definition *written, *closed;
    Bounds inputs;
    Mentions mentions;
} Defined;

typedef struct Watch {
    const char *function, *variable, *target;
    const struct Watch *next;
} Watch;

// A type whose name has gone to another. Values and types that hold it keep it.
typedef struct Retired {
    const DataType *type;
    const struct Retired *next;
} Retired;

struct Workspace {
    Scope *scope;
    Journal journal;
    RunOptions options;
    Stop *stop;
    size_t serial;
    Map members[MEMBER_VARIABLE + 1]; // name -> Member, Defined or Bound
    Map users;                        // mention -> a list of the definitions that have it
    Map changes;                      // mention -> the serial at which its meaning last changed
    const Retired *retired;
    const Watch *watches;
    bool hides_references;          // some Bound has had that flag
    const Executable *closure_code; // of all evaluations that may have left a closure behind
    Codegen *kernels;               // that evaluations share
    Resources *kernel_resources;
};

// repl/workspace/workspace.c

Member member_new(Workspace *workspace, MemberKind kind, const char *name);
void member_add(Workspace *workspace, const Member *member);
bool member_is_current(const Workspace *workspace, const Member *member);

// Sorts pointers to Members, or to what starts with one.
void sort_by_serial(void *members, size_t count);

// Adds a variable without a recipe.
void bind_typed_value(Workspace *workspace, const char *name, Value value, const Type *type,
                      Reply *reply);

// A place from which the workspace's own names are seen, as well as the prelude's.
Location users_place(void);

// repl/workspace/close.c

// Makes the free variables of `expr` the workspace's own, and returns those. `self` stays as it is;
// `unnamed` maps the variables without a name to their Bounds.
Bounds capture_variables(Workspace *workspace, Expr *expr, const Variable *self,
                         const Map *unnamed);

// A copy of the definition with `bindings` at the top of its body.
Definition *with_bindings(const Definition *definition, Bindings bindings);
Definition *close_definition(const Definition *definition, Bounds inputs);
Definition *definition_without_parameters(const char *name, Location location, Expr *body);

// repl/workspace/declare.c

void declare_all(Workspace *workspace, const Module *parsed, const Map *texts, Reply *reply);

// Whether any of the names has changed its meaning since `serial`.
bool has_changed_since(const Workspace *workspace, Mentions mentions, size_t serial);
bool type_holds_retired(const Type *type);
bool data_type_holds_retired(const DataType *type);

// Whether each of its constructors is still what its name means.
bool has_own_constructors(Workspace *workspace, const DataType *type);

// Adds a note on each retired type that the messages name.
void explain_retired_types(const Workspace *workspace, Error *errors);

// repl/workspace/run.c

// A thunk is checked and closed, and has no parameters. `bound` learns what state it has touched.
Value run_thunk(Workspace *workspace, const Definition *thunk, Bound *bound, Reply *reply);
Code code_of_thunk(const Definition *thunk);

// repl/workspace/watch.c

typedef VECTOR(struct Probe) Probes;

// Puts the watches that apply into a private copy of a checked program, and ends them.
Probes place_probes(Workspace *workspace, Module *program);

// Binds what they have collected, once the program has run.
void read_probes(Workspace *workspace, Probes probes, Reply *reply);
