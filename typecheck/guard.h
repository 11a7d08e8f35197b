// Run-time shape checks, for the places where a `?` flows into a known size.
//
// A guard on a tensor, tuple, list or data value looks at the value and hands it on. A guard on a
// function hands on a copy of the closure that carries it, to be applied at each call.
#pragma once

#include "lang/type.h"

typedef struct Guard Guard;

// Guards without repeats. NULL is the empty set.
typedef struct GuardSet GuardSet;

// What turns a value of type `from` into one of the consistent type `to`; NULL when that needs no
// check. A failure is reported at `blame`, and says that `subject` has the wrong shape.
const Guard *guard_new(const Type *from, const Type *to, Location blame, const char *subject);

// What `guard_new` was given.
typedef struct GuardTerms {
    const Type *from, *to;
    Location blame;
    const char *subject;
} GuardTerms;

GuardTerms guard_terms(const Guard *guard);

// Fails, or returns the value to use from here on.
Value guard_apply(const Guard *guard, Value value);

// Sets never grow past the number of different checks in the program. That is what lets a frame
// collect the checks on its result, so that a checked tail call is still a tail call.
const GuardSet *guard_set_add(const GuardSet *set, const Guard *guard);
Value guard_set_apply(const GuardSet *set, Value value);

// For calling a closure whose `guards` is not NULL: checks the arguments in place, and returns
// `on_result` with the checks that the call's result must pass.
const GuardSet *guard_call(const GuardSet *guards, Value *arguments, const GuardSet *on_result);
