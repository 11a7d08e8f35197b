// Making typed steps, for passes and batching rules.
//
// Each `make_` function binds a step to a new variable and returns a use of that variable. It
// returns NULL if the shape rule rejects the operands or if one of them is NULL, so that a chain of
// calls needs one test, at its end. Operands are atoms, and are copied.
#pragma once

#include "ops/traits.h"

// Appends a binding of `value` to a new variable, and returns a use of that.
Expr *bind_value(Bindings *bindings, Expr *value);

// The step `tuple.index`, and the tuple of `atoms`.
Expr *field_step(const Expr *tuple, size_t index);
Expr *tuple_step(Exprs atoms, Location location);

// Whether the atom is an integer scalar constant, which is then stored.
bool is_integer_constant(const Expr *atom, int64_t *integer);
Expr *integer_constant(DType dtype, int64_t integer, Location location);

#define LISTED(Vector, Item, ...)                                                                  \
    ((Vector){(Item[]){__VA_ARGS__}, sizeof((Item[]){__VA_ARGS__}) / sizeof(Item), 0})
#define OPERANDS(...) LISTED(Exprs, Expr *, __VA_ARGS__)
#define WITH(...) LISTED(Attributes, Attribute, __VA_ARGS__)
#define NO_ATTRIBUTES ((Attributes){0})

Attribute attribute_integer(const char *name, int64_t integer);
Attribute attribute_integers(const char *name, int count, const int64_t *integers);
Attribute attribute_string(const char *name, const char *string);
Attribute attribute_dtype(DType dtype);

// A step that is not bound. Its type is `type`, or if that is NULL what the shape rule gives.
Expr *operator_step(const char *name, const Type *type, Location location, Exprs operands,
                    Attributes attributes);

// Where new steps go, and which place in the source they blame.
typedef struct Maker {
    Bindings *out;
    Location location;
} Maker;

// An operator that takes a tuple is given its fields.
Expr *make_operator(Maker maker, const char *name, Exprs operands, Attributes attributes);

// The operator of `use` on other operands. `changes` replace the attributes of the same names.
Expr *make_like(Maker maker, const Expr *use, Exprs operands, Attributes changes);

// The element-wise operator that applies `op`. `b` is NULL if that has one operand.
Expr *make_scalar(Maker maker, ScalarOp op, Expr *a, Expr *b);

// The same, with a constant of the type of `a`.
Expr *make_with_integer(Maker maker, ScalarOp op, Expr *a, int64_t b);

Expr *make_cast(Maker maker, Expr *data, DType dtype);
Expr *make_where(Maker maker, Expr *condition, Expr *yes, Expr *no);
Expr *make_least_element(Maker maker, Expr *data);
Expr *make_any(Maker maker, Expr *flags);
Expr *make_stack(Maker maker, Exprs rows);

// The size of one axis, and the number of elements, as int64 scalars.
Expr *make_size(Maker maker, Expr *tensor, int axis);
Expr *make_element_count(Maker maker, Expr *tensor);

// The int32 vector from 0 up to the scalar `count`.
Expr *make_range(Maker maker, Expr *count);

// Picks along an axis, with indices that wrap.
Expr *make_wrapping_pick(Maker maker, Expr *data, Expr *indices, int axis);

// Picks from the first axis, with indices that are in range.
Expr *make_rows_at(Maker maker, Expr *data, Expr *indices);

// `data[begin:end]`, and the same with constant bounds on any axis.
Expr *make_rows_between(Maker maker, Expr *data, Expr *begin, Expr *end);
Expr *make_slice(Maker maker, Expr *data, int axis, int64_t begin, int64_t end);

// Inserts `count` axes of size 1 before `axis`.
Expr *make_new_axes(Maker maker, Expr *data, int axis, int count);
Expr *make_without_axis(Maker maker, Expr *data, int axis); // which has size 1
Expr *make_moved_axis(Maker maker, Expr *data, int from, int to);

// What `reshape` takes besides sizes; its help explains them.
enum { CODE_KEEP = 0, CODE_INFER = -1, CODE_KEEP_REST = -2, CODE_MERGE = -3, CODE_SPLIT = -4 };

Expr *make_reshaped(Maker maker, Expr *data, int count, const int64_t *sizes);

// Zeros of a tensor type, in which `?` counts as 0.
Expr *make_zeros(Maker maker, const Type *type);

// The rows of `first`, then those of `second`.
Expr *make_appended(Maker maker, Expr *first, Expr *second);
