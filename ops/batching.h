// Batching rules: how an operator is applied to many items at once.
//
// The values that a tensor has for all items of a batch are *stacked* along a new first axis. An
// operand that is the same for all items is *uniform*, and stays as it is. A list of the same
// length in all items is stacked item by item: it is a list of stacked values.
//
// A row's `batch` makes the steps that give the stacked result, or returns NULL if it cannot. They
// fault only if the operator would for some item. A batch may be empty.
#pragma once

#include "ops/make.h"

struct Batching {
    Maker maker;
    const Expr *use; // the step for one item
    Exprs operands;  // the fields, if the operator takes a tuple
    const bool *is_stacked;
    Expr *count;      // of the items: an int32 scalar
    const Type *type; // of the stacked result
};

// Applies the row's rule, or else the one that its traits imply. Some operand is stacked. The
// result is uniform if it has the type of `use`, as a list's length does.
Expr *batch_operator(Batching *batching);

// The type of a tensor's stacked values; NULL if its rank is unknown or at the limit.
const Type *stacked_tensor_type(const Type *item);

// ---- Rules that several operators share

// For an operator with the setting `axis`. The first stacks the operands that are uniform; the
// second is for operators whose other operands go with that axis alone, as a bias does.
Expr *batch_along_axis(Batching *batching);
Expr *batch_data_along_axis(Batching *batching);

// For an operator that gives the same elements in another shape, which must be known.
Expr *batch_reshape(Batching *batching);

// ---- For writing a rule

bool is_only_stacked(const Batching *batching, size_t operand);

// The rank that the operand has in one item.
int item_rank(const Batching *batching, size_t operand);

// Stacks the operand if it is uniform, and gives each item at least that rank by new first axes.
Expr *stack_operand(Batching *batching, size_t operand, int rank);

// The same operator on the operands as they now are, with some attributes changed.
Expr *batch_apply(const Batching *batching, Attributes changes);

// The attribute `name`, for the axes of the stacked tensor that are an item's `axes`.
Attribute shifted_axes(const char *name, Integers axes);

// ---- Masks. A mask is a stacked bool scalar, which says for each item whether it takes a branch.

// A uniform tensor, once for each of `count` items.
Expr *make_stacked(Maker maker, Expr *uniform, Expr *count);

// The indices of the items for which the mask holds.
Expr *make_members(Maker maker, Expr *mask);

// For each item, how many before it are members: so a member's place among the members.
Expr *make_member_places(Maker maker, Expr *mask);
