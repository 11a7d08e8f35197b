// The checker: from a parsed tree to a checked copy with its run-time shape checks (lang/ir.h).
//
// It fails with all the independent errors that it found, chained in the order of the text.
#pragma once

#include "typecheck/scope.h"

// Checks parsed definitions, which need not be in the scope, and whatever they mention. The result
// holds the roots in their order and then the rest. Warnings are chained in `*warnings`, if that is
// not NULL.
Module *check_definitions(Scope *scope, Definitions roots, Error **warnings);

// The same for a program in which the parser or the scope may have found errors. They are among
// those that it fails with.
Module *check_despite(Errors earlier, Scope *scope, Definitions roots, Error **warnings);

// The same, but it gives those errors, or else the warnings, and a tree to look at: where an error
// hides a type, that is a hole or NULL. It still fails on a program that passes a limit.
Module *check_leniently(Errors earlier, Scope *scope, Definitions roots, Error **problems);

// If not, its type may depend on its callers.
bool has_annotated_parameters(const Function *parsed);

typedef struct Verdict {
    const Type *type;          // with holes, if there is no checked copy
    const Definition *checked; // NULL if only its callers can decide its type
    Error *warnings;
} Verdict;

// Checks a definition without its callers, as the REPL does. With `should_keep` the scope caches
// it and what it mentions.
Verdict check_alone(Scope *scope, const Definition *root, bool should_keep);

// Checks a whole file in a scope of its own.
Module *check_module(const Module *parsed, Error **warnings);
