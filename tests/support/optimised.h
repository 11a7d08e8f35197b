// Optimising Relay text in tests, and looking at what comes of it.
#pragma once

#include "tests/support/programs.h"

// `pass` is the last that runs. The module has been verified.
Module *optimised(const Definition *entry, const char *pass);
Module *module_after(const char *pass, const char *text);

// Optimises @main with a large constant in the place of its first parameter.
Module *with_weight(const char *text, Value weight);

// Returns what the program gives both before and after the passes.
Outcome assert_unchanged(const char *text, const Value *arguments);

Expr *main_body(const Module *module);

// The expressions of a kind, inner ones first. `name` is that of an operator, or NULL for any.
Exprs find_all(Expr *expr, ExprKind kind, const char *name);
Expr *first_of(Expr *expr, ExprKind kind, const char *name);
size_t count_kind(Expr *expr, ExprKind kind);
size_t count_operator(Expr *expr, const char *name);

// The first innermost loop of @main.
Expr *inner_loop(const Module *module);

// A float32 tensor of that shape, with small elements that differ.
Value floats(int rank, const int64_t *shape);
#define FLOATS(...) floats(COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
