// What evaluating an expression may do besides giving a value.
#include "passes/effects.h"

#include "lang/text/notation.h"
#include "passes/operators.h"

static void find_effect(Expr **child, void *context) {
    bool *is_found = context;
    *is_found = *is_found || must_run(*child);
}

bool must_run(const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CALL:
    case EXPR_LOOP:
    case EXPR_CONTINUE:
    case EXPR_REF_WRITE:
    case EXPR_CHECK: return true;
    case EXPR_OPERATOR: return expr->op.row->has_effect;
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_FUNCTION:
    case EXPR_REF_NEW:
    case EXPR_REF_READ: return false;
    case EXPR_BLOCK:
    case EXPR_IF:
    case EXPR_MATCH: break;
    }
    bool is_found = expr->kind == EXPR_MATCH && expr->match.is_partial;
    expr_each_child((Expr *)expr, find_effect, &is_found);
    return is_found;
}

bool is_repeatable(const Expr *step) {
    if (step->kind == EXPR_OPERATOR)
        return !step->op.row->has_effect;
    if (step->kind == EXPR_CHECK)
        return step->operands.items[0]->kind == EXPR_VARIABLE;
    return step->kind == EXPR_FIELD || step->kind == EXPR_TUPLE || step->kind == EXPR_CONSTRUCT;
}

// The operators that have no fault but those of their shape rule. Any other may have one.
// clang-format off
static const char *const FAULT_ONLY_ON_SHAPES[] = {
    "argmax", "argmin", "cast", "clip", "concatenate", "copy", "expand_dims", "max", "mean", "min",
    "ndarray_size", "nn.batch_flatten", "nn.bias_add", "nn.dense", "nn.layer_norm", "nn.leaky_relu",
    "nn.log_softmax", "nn.relu", "nn.softmax", "ones", "ones_like", "prod", "reshape", "shape_of",
    "split", "squeeze", "stack", "strided_slice", "sum", "transpose", "variance", "where", "zeros",
    "zeros_like", "nn.batch_matmul", "nn.matmul", "nn.pad", "nn.prelu", "reverse", "nn.conv1d",
    "nn.conv2d", "nn.conv3d", "nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose",
    NULL};
// clang-format on

static bool takes_any_index(const Expr *take) {
    const AttributeValue *mode = attribute_of(take, "mode");
    return !mode || string_equal(mode->string, "clip") || string_equal(mode->string, "wrap");
}

static bool may_be_empty(const Type *tensor) {
    for (int axis = 0; axis < tensor->tensor.rank; axis++)
        if (tensor->tensor.dims[axis].size <= 0)
            return true;
    return false;
}

// The shape rule sees such subscripts, and so finds those that are out of range.
static bool has_constant_subscripts(const Expr *index) {
    for (size_t i = 1; i < index->operands.count; i++)
        if (!is_integer_constant(index->operands.items[i], &(int64_t){0}))
            return false;
    return true;
}

static bool scalar_operator_may_fault(const Expr *step) {
    const Expr *last = LAST(step->operands);
    int64_t divisor;
    return scalar_may_fail(step->op.row->scalar, last->type->tensor.dtype) &&
           !(is_integer_constant(last, &divisor) && divisor != 0);
}

bool faults_only_on_shapes(const Expr *step) {
    if (step->op.row->scalar != SCALAR_NONE)
        return !scalar_operator_may_fault(step);
    if (is_operator(step, "take"))
        return takes_any_index(step);
    if (is_operator(step, INDEX_OPERATOR))
        return has_constant_subscripts(step);
    return is_any_operator(step, FAULT_ONLY_ON_SHAPES);
}

// To clip or wrap its indices, `take` needs an axis that is not empty.
static bool operator_may_fault(const Expr *step) {
    return !faults_only_on_shapes(step) ||
           (is_operator(step, "take") && may_be_empty(step->operands.items[0]->type)) ||
           !operator_accepts_any_sizes(step);
}

bool may_fault(const Expr *step) {
    switch (step->kind) {
    case EXPR_OPERATOR: return operator_may_fault(step);
    case EXPR_CALL:
    case EXPR_BLOCK:
    case EXPR_IF:
    case EXPR_MATCH:
    case EXPR_CHECK:
    case EXPR_LOOP:
    case EXPR_CONTINUE: return true;
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_FUNCTION:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: break;
    }
    return false;
}
