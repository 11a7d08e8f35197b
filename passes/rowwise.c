// Doing an operator to many rows at once.
#include "passes/rowwise.h"

#include "passes/effects.h"
#include "passes/operators.h"
#include "passes/precision.h"

static int rank_of(const Expr *expr) { return expr->type->tensor.rank; }

static bool only_stacks(const Expr *step, Expr *const *stacked, size_t operand) {
    EACH(i, step->operands)
        if ((stacked[i] != NULL) != (i == operand))
            return false;
    return true;
}

// The new axis must come first in the broadcast, which it does when each row has the result's rank.
static bool broadcasts_by_row(const Expr *step, Expr *const *stacked) {
    EACH(i, step->operands)
        if (stacked[i] && rank_of(step->operands.items[i]) != rank_of(step))
            return false;
    return true;
}

// The step's attributes, with `axis` counted from the end, where a new first axis does not move it.
static Attributes axis_from_end(const Expr *step, int64_t default_axis) {
    int64_t axis = integer_attribute(step, "axis", default_axis);
    Attributes attributes = {0};
    PUSH(attributes, attribute_integer("axis", axis < 0 ? axis : axis - rank_of(step)));
    EACH(i, step->op.attributes)
        if (!string_equal(step->op.attributes.items[i].name, "axis"))
            PUSH(attributes, step->op.attributes.items[i]);
    return attributes;
}

static Expr *reshape_rows(const Expr *step, Expr *rows) {
    if (!type_is_static(step->type) || !type_known_count(step->type))
        return NULL;
    int64_t shape[RANK_LIMIT] = {-1};
    for (int axis = 0; axis < rank_of(step); axis++)
        shape[1 + axis] = step->type->tensor.dims[axis].size;
    return operator_step("reshape", step->location, OPERANDS(rows),
                         ATTRIBUTES(attribute_integers("newshape", 1 + rank_of(step), shape)));
}

// NULL if the operator does not treat rows one by one.
static const Attributes *attributes_for_rows(const Expr *step, Expr *const *stacked) {
    const Attributes *same = &step->op.attributes;
    if (step->op.row->scalar != SCALAR_NONE || is_operator(step, "cast") ||
        is_operator(step, "nn.relu"))
        return broadcasts_by_row(step, stacked) ? same : NULL;
    if (is_operator(step, "take"))
        return only_stacks(step, stacked, 1) && integer_attribute(step, "axis", -1) == 0 &&
                       !integer_attribute(step, "batch_dims", 0)
                   ? same
                   : NULL;
    if (!only_stacks(step, stacked, 0))
        return NULL;
    if (is_operator(step, "nn.dense"))
        return rank_of(step->operands.items[1]) == 2 ? same : NULL;
    if (!is_operator(step, "nn.bias_add") && !is_operator(step, "nn.layer_norm"))
        return NULL;
    Attributes moved = axis_from_end(step, is_operator(step, "nn.bias_add") ? 1 : -1);
    return duplicate(&moved, sizeof moved);
}

static const char *const RESHAPES[] = {"reshape", "expand_dims", "squeeze", NULL};

Expr *step_on_all_rows(const Expr *step, Expr *const *stacked) {
    if (step->kind != EXPR_OPERATOR || step->type->kind != TYPE_TENSOR ||
        rank_of(step) == RANK_UNKNOWN || rank_of(step) >= RANK_LIMIT || may_fault(step))
        return NULL;
    if (is_any_operator(step, RESHAPES))
        return reshape_rows(step, stacked[0]);
    const Attributes *attributes = attributes_for_rows(step, stacked);
    if (!attributes)
        return NULL;
    Exprs operands = {0};
    EACH(i, step->operands)
        PUSH(operands, stacked[i] ? stacked[i] : step->operands.items[i]);
    return operator_step(step->op.row->name, step->location, operands, *attributes);
}
