// Recognising a loop that counts up to a bound by ones.
#include "passes/counted.h"

#include "passes/copy.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/tails.h"

static const Expr *step_behind(const Map *steps, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE ? map_get_address(steps, atom->variable) : NULL;
}

static bool is_integer(const Expr *atom, int64_t wanted) {
    int64_t integer;
    return is_integer_constant(atom, &integer) && integer == wanted;
}

// The `shape_of` that the atom is an element of, or NULL.
static const Expr *shape_behind(const Map *steps, const Expr *atom) {
    const Expr *step = step_behind(steps, atom);
    if (!(is_operator(step, "take") || is_operator(step, "index")) || step->operands.count != 2)
        return NULL;
    const Expr *shape = step_behind(steps, step->operands.items[0]);
    return is_operator(shape, "shape_of") ? shape : NULL;
}

static bool starts_below_bound(const Map *steps, const CountedLoop *counted) {
    int64_t first, bound;
    if (!is_integer_constant(counted->loop->operands.items[counted->counter], &first))
        return false;
    if (is_integer_constant(counted->bound, &bound))
        return first <= bound;
    return first <= 0 && shape_behind(steps, counted->bound);
}

static bool adds_one(const Expr *step, const Variable *counter) {
    if (!is_operator(step, "add"))
        return false;
    Expr *const *operands = step->operands.items;
    return (referent(operands[0]) == counter && is_integer(operands[1], 1)) ||
           (referent(operands[1]) == counter && is_integer(operands[0], 1));
}

static bool always_steps(const Map *steps, const CountedLoop *counted) {
    const Variable *counter = counted->loop->loop.variables.items[counted->counter];
    Slots tails = tails_of(counted->work);
    EACH(i, tails) {
        const Expr *tail = *tails.items[i];
        if (tail->kind != EXPR_CONTINUE ||
            !adds_one(step_behind(steps, tail->operands.items[counted->counter]), counter))
            return false;
    }
    return true;
}

static bool find_variable(const Expr *loop, const Expr *atom, size_t *index) {
    EACH(i, loop->loop.variables) {
        if (loop->loop.variables.items[i] == referent(atom)) {
            *index = i;
            return true;
        }
    }
    return false;
}

static bool is_counter_type(const Type *type) {
    return type_is_scalar(type) &&
           (type->tensor.dtype == DTYPE_INT32 || type->tensor.dtype == DTYPE_INT64);
}

typedef struct Comparison {
    ScalarOp op;
    size_t counter_side, work_arm;
} Comparison;

static const Comparison COMPARISONS[] = {
    {SCALAR_LESS, 0, 0},       {SCALAR_GREATER, 1, 0},   {SCALAR_GREATER_EQUAL, 0, 1},
    {SCALAR_LESS_EQUAL, 1, 1}, {SCALAR_NOT_EQUAL, 0, 0}, {SCALAR_NOT_EQUAL, 1, 0},
    {SCALAR_EQUAL, 0, 1},      {SCALAR_EQUAL, 1, 1},
};

static bool counts_with(const Map *steps, Expr *loop, const Expr *test, Comparison comparison,
                        CountedLoop *counted) {
    if (test->op.row->scalar != comparison.op)
        return false;
    Slots arms = arms_of(body_result(loop->loop.body));
    const Expr *counter = test->operands.items[comparison.counter_side];
    *counted = (CountedLoop){.loop = loop,
                             .bound = test->operands.items[1 - comparison.counter_side],
                             .work = arms.items[comparison.work_arm]};
    if (!find_variable(loop, counter, &counted->counter) ||
        find_variable(loop, counted->bound, &(size_t){0}) || !is_counter_type(counter->type) ||
        !is_counter_type(counted->bound->type))
        return false;
    bool needs_to_meet = comparison.op == SCALAR_EQUAL || comparison.op == SCALAR_NOT_EQUAL;
    return (!needs_to_meet || starts_below_bound(steps, counted)) &&
           !continues_of(*arms.items[1 - comparison.work_arm]).count &&
           always_steps(steps, counted);
}

bool recognise_counted(const Map *steps, Expr *loop, CountedLoop *counted) {
    Bindings header = body_bindings(loop->loop.body);
    const Expr *branch = body_result(loop->loop.body);
    if (header.count != 1 || header.items[0].value->kind != EXPR_OPERATOR ||
        branch->kind != EXPR_IF || referent(branch->operands.items[0]) != header.items[0].variable)
        return false;
    for (size_t i = 0; i < COUNT_OF(COMPARISONS); i++)
        if (counts_with(steps, loop, header.items[0].value, COMPARISONS[i], counted))
            return true;
    return false;
}

bool counts_within(const Map *steps, const CountedLoop *counted, const Expr *tensor) {
    int64_t first, bound;
    if (!is_integer_constant(counted->loop->operands.items[counted->counter], &first) || first < 0)
        return false;
    if (is_integer_constant(counted->bound, &bound))
        return bound <= tensor->type->tensor.dims[0].size;
    const Expr *shape = shape_behind(steps, counted->bound);
    return shape && referent(tensor) && referent(shape->operands.items[0]) == referent(tensor) &&
           is_integer(step_behind(steps, counted->bound)->operands.items[1], 0);
}
