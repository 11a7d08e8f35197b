// A program that grows one entry at a time: the core of the REPL, without a terminal.
//
// Variables are bound for good: a definition keeps the value that a variable had when the
// definition was entered. Functions and types are found by name, so redefining one checks again
// whatever mentions it. An entry costs what it mentions, and not what the workspace holds.
#pragma once

#include "driver/callable.h"
#include "lang/parse/entry.h"
#include "typecheck/scope.h"

typedef struct Workspace Workspace;

Workspace *workspace_new(RunOptions options, Stop *stop);

// These may be changed between entries.
RunOptions *workspace_options(Workspace *workspace);

// Runs `body`. If that fails, it undoes every change to the workspace but writes to references, and
// returns the error. All the functions below are called inside it. It does not nest.
Error *workspace_attempt(Workspace *workspace, void (*body)(void *context), void *context);

typedef enum MemberKind { MEMBER_TYPE, MEMBER_DEFINITION, MEMBER_VARIABLE } MemberKind;

// What a workspace holds under a name.
typedef struct Member {
    MemberKind kind;
    const char *name;   // without a sigil
    size_t serial;      // counts up, in the order of entering
    Location text;      // of a type or definition, where that is known
    const Type *type;   // of a definition or variable
    bool is_open;       // its type has holes, which each use fills
    bool is_broken;     // a definition that has not checked since something in it was redefined
    const Value *value; // NULL but for a variable that is not bound to a function's text or name
} Member;

typedef VECTOR(const Member *) Members;

// NULL for an unknown name.
const Member *workspace_member(const Workspace *workspace, MemberKind kind, const char *name);

// What a name means here, be it the user's or the prelude's. NULL for an unknown one.
const DataType *workspace_data_type(Workspace *workspace, const char *name);
const Constructor *workspace_constructor(Workspace *workspace, const char *name);

// In the order of entering.
Members workspace_members(const Workspace *workspace);

typedef struct Answer {
    const Member *member; // without a name for a result that is not bound, such as ()
    bool is_closed;       // as in its Item
} Answer;

// An expression that is ready to be called.
typedef struct Evaluation {
    Callable *callable;
    const Value *arguments;
    Stop *stop;
    double compile_seconds;
    bool is_repeatable; // no reference or watch would show a second call
} Evaluation;

// What an entry did. All zeros is the reply before it.
typedef struct Reply {
    VECTOR(Answer) answers;
    VECTOR(const Error *) warnings; // each is a chain
    VECTOR(const char *) remarks;

    // Optional: makes the call in the workspace's place, in order to measure it.
    Value (*call)(const Evaluation *evaluation, void *context);
    void *context;
} Reply;

// Changes nothing. The entry serves for one call of one of the functions below.
Entry workspace_parse(const Workspace *workspace, const Source *source, size_t start);

void workspace_enter(Workspace *workspace, Entry entry, Reply *reply);

// Binds a scalar, a tensor, or tuples of those.
void workspace_bind(Workspace *workspace, const char *name, Value value, Reply *reply);

// These take an entry that is one expression, and do not bind it.
const Member *workspace_type_of(Workspace *workspace, Entry expression);
Value workspace_evaluate(Workspace *workspace, Entry expression, Reply *reply);

typedef struct Code {
    const Definition *entry; // checked
    const Value *arguments;  // NULL if the expression only names it
} Code;

// The definition that the expression names, or else a call that evaluates it on the VM.
Code workspace_code_of(Workspace *workspace, Entry expression);

// Has the next evaluation that reaches `function` collect each value of its `variable`, and bind
// them to `target`: stacked if they are tensors of one shape, and otherwise as a list.
void workspace_watch(Workspace *workspace, const char *function, const char *variable,
                     const char *target);

// Writes a program of the types, the definitions, and a @main that makes the bindings and gives the
// latest. The reply says how to run it, and warns of what it cannot hold.
void workspace_save(Workspace *workspace, const char *path, Reply *reply);
