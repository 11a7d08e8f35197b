// The checker: from a parsed tree to a checked copy with its run-time shape checks (lang/ir.h).
//
// It fails with all the independent errors that it found, chained in the order of the text.
#pragma once

#include "typecheck/scope.h"

// Checks parsed definitions, which need not be in the scope, and whatever they mention. The result
// holds the roots in their order and then the rest. Warnings are chained in `*warnings`, if that is
// not NULL.
Module *check_definitions(Scope *scope, Definitions roots, Error **warnings);

// Checks a whole file in a scope of its own.
Module *check_module(const Module *parsed, Error **warnings);
