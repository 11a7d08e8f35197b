#include "ops/batching.h"

#include "base/arithmetic.h"

const Type *stacked_tensor_type(const Type *item) {
    if (item->tensor.rank == RANK_UNKNOWN || item->tensor.rank >= RANK_LIMIT)
        return NULL;
    int64_t shape[RANK_LIMIT] = {SIZE_UNKNOWN};
    for (int axis = 0; axis < item->tensor.rank; axis++)
        shape[1 + axis] =
            larger(item->tensor.dims[axis].size, SIZE_UNKNOWN); // a symbol is one item's
    return type_tensor(item->tensor.dtype, 1 + item->tensor.rank, shape);
}

bool is_only_stacked(const Batching *batching, size_t operand) {
    EACH(i, batching->operands)
        if (batching->is_stacked[i] != (i == operand))
            return false;
    return true;
}

int item_rank(const Batching *batching, size_t operand) {
    return batching->operands.items[operand]->type->tensor.rank - batching->is_stacked[operand];
}

Expr *stack_operand(Batching *batching, size_t operand, int rank) {
    Expr **atom = &batching->operands.items[operand];
    int added = rank - item_rank(batching, operand);
    if (!batching->is_stacked[operand])
        *atom = make_stacked(batching->maker, *atom, batching->count);
    return *atom = make_new_axes(batching->maker, *atom, 1, added);
}

Expr *batch_apply(const Batching *batching, Attributes changes) {
    return make_like(batching->maker, batching->use, batching->operands, changes);
}

// An axis that is counted from the end is not moved by a new first one.
static int64_t shifted(int64_t axis) { return axis < 0 ? axis : axis + 1; }

Attribute shifted_axes(const char *name, Integers axes) {
    Attribute attribute = attribute_integers(name, (int)axes.count, axes.items);
    EACH(i, axes)
        attribute.value.list.items[i].integer = shifted(axes.items[i]);
    return attribute;
}

// Broadcasting lines up the last axes, so each item is first given the result's rank.
static Expr *batch_elementwise(Batching *batching) {
    const Type *result = batching->use->type;
    int rank = (result->parts.count ? result->parts.items[0] : result)->tensor.rank;
    Expr **operands = batching->operands.items;
    EACH(i, batching->operands)
        if (batching->is_stacked[i])
            operands[i] =
                make_new_axes(batching->maker, operands[i], 1, rank - item_rank(batching, i));
    return batch_apply(batching, NO_ATTRIBUTES);
}

static Expr *apply_along_axis(const Batching *batching) {
    OptionalInteger axis = operator_axis(batching->use);
    return axis.is_given
               ? batch_apply(batching, WITH(attribute_integer("axis", shifted(axis.value))))
               : NULL;
}

Expr *batch_along_axis(Batching *batching) {
    EACH(i, batching->operands)
        stack_operand(batching, i, 0);
    return apply_along_axis(batching);
}

Expr *batch_data_along_axis(Batching *batching) {
    return is_only_stacked(batching, 0) ? apply_along_axis(batching) : NULL;
}

Expr *batch_reshape(Batching *batching) {
    const Type *item = batching->use->type;
    if (!batching->is_stacked[0] || !type_is_static(item) || !type_known_count(item) ||
        operator_faults(batching->use) != FAULTS_BY_RULE)
        return NULL;
    int64_t shape[RANK_LIMIT] = {-1};
    for (int axis = 0; axis < item->tensor.rank; axis++)
        shape[1 + axis] = item->tensor.dims[axis].size;
    return make_reshaped(batching->maker, batching->operands.items[0], 1 + item->tensor.rank,
                         shape);
}

// Rules may rely on known ranks, and on settings that the shape rule accepts for those ranks.
static bool has_fitting_operands(const Batching *batching) {
    OperandStyle style = batching->use->op.row->style;
    if (style == OPERANDS_LIST || style == OPERANDS_VALUES)
        return true;
    EACH(i, batching->operands)
        if (batching->operands.items[i]->type->tensor.rank == RANK_UNKNOWN)
            return false;
    return operator_result_type(batching->use);
}

Expr *batch_operator(Batching *batching) {
    const Operator *row = batching->use->op.row;
    Expr *(*rule)(Batching *) = row->batch                        ? row->batch
                                : row->traits & TRAIT_ELEMENTWISE ? batch_elementwise
                                : row->traits & TRAIT_RESHAPE     ? batch_reshape
                                                                  : NULL;
    Expr *result = rule && has_fitting_operands(batching) ? rule(batching) : NULL;
    if (!result || type_equal(result->type, batching->use->type))
        return result;
    // The item's type may know more sizes than the shape rules have found.
    Binding last = LAST(*batching->maker.out);
    result->type = last.variable->type = last.value->type = batching->type;
    return result;
}

// Every index is clipped to the one row that there is.
Expr *make_stacked(Maker maker, Expr *uniform, Expr *count) {
    Expr *row = make_new_axes(maker, uniform, 0, 1);
    return make_rows_at(maker, row, make_range(maker, count));
}

Expr *make_members(Maker maker, Expr *mask) {
    Expr *column = make_operator(maker, "argwhere", OPERANDS(mask), NO_ATTRIBUTES);
    return make_reshaped(maker, column, 1, &(int64_t){CODE_INFER});
}

Expr *make_member_places(Maker maker, Expr *mask) {
    return make_operator(maker, "cumsum", OPERANDS(mask),
                         WITH(attribute_dtype(DTYPE_INT32), attribute_integer("exclusive", 1)));
}
