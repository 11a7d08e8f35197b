// Reading and making the steps that apply operators.
#pragma once

#include "ops/operator.h"

bool is_operator(const Expr *expr, const char *name);

// Whether it applies one of `names`, which ends in NULL.
bool is_any_operator(const Expr *expr, const char *const *names);

// NULL if the attribute is absent or None.
const AttributeValue *attribute_of(const Expr *step, const char *name);
int64_t integer_attribute(const Expr *step, const char *name, int64_t otherwise);

// Whether the atom is an integer scalar constant, which is then stored.
bool is_integer_constant(const Expr *atom, int64_t *integer);
Expr *integer_constant(DType dtype, int64_t integer, Location location);

// The type that the operator's shape rule gives for the step's operands; NULL if the rule rejects
// them, or if they are not tensors or a tuple of tensors.
const Type *operator_result_type(const Expr *step);

// Whether the shape rule accepts whatever sizes the operands' `?` turn out to be.
bool operator_accepts_any_sizes(const Expr *step);

// Whether the sizes of its results are evidently not known before the elements of an operand are.
bool operator_sizes_need_elements(const Expr *step);

Attribute attribute_integer(const char *name, int64_t integer);
Attribute attribute_integers(const char *name, int count, const int64_t *integers);
Attribute attribute_string(const char *name, const char *string);

// A step on copies of the atoms `operands`. It has no type if the shape rule rejects them.
Expr *operator_step(const char *name, Location location, Exprs operands, Attributes attributes);

// The same for an operator that has no shape rule, whose result has that type.
Expr *typed_step(const char *name, const Type *type, Location location, Exprs operands,
                 Attributes attributes);

#define VECTOR_OF(Vector, Item, ...)                                                               \
    ((Vector){(Item[]){__VA_ARGS__}, sizeof((Item[]){__VA_ARGS__}) / sizeof(Item), 0})
#define OPERANDS(...) VECTOR_OF(Exprs, Expr *, __VA_ARGS__)
#define ATTRIBUTES(...) VECTOR_OF(Attributes, Attribute, __VA_ARGS__)
#define NO_ATTRIBUTES ((Attributes){0})
