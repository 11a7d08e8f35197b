// Recognising a loop that counts by ones to a bound, and the indices that follow its counter.
#include "passes/batch/counted.h"

#include "ops/contents.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// How deep a sum may be, and how large its constants. Nothing here can then overflow.
enum { SUM_DEPTH_LIMIT = 4, TERM_LIMIT = 1 << 26 };

// The Size that a scalar atom is known to hold, or SIZE_OPAQUE.
static Size size_held(const CountedLoop *self, const Expr *atom) {
    int64_t constant;
    if (is_integer_constant(atom, &constant))
        return constant > -TERM_LIMIT && constant < TERM_LIMIT ? constant : SIZE_OPAQUE;
    const Tensor *contents = atom->kind == EXPR_VARIABLE ? atom->variable->contents : NULL;
    if (!contents)
        return SIZE_OPAQUE;
    // What comes straight out of a `shape_of` has not wrapped.
    const Expr *step = step_of(self->steps, atom);
    bool is_measured = has_trait(step, TRAIT_SELECTION) &&
                       has_trait(step_of(self->steps, step->operands.items[0]), TRAIT_MEASURE);
    return size_if_exact(contents_at(contents, 0),
                         is_measured ? DTYPE_INT64 : atom->type->tensor.dtype);
}

// Adds `factor * atom` to `sum`. Returns false if the result is not Linear.
static bool add_atom(const CountedLoop *self, Linear *sum, int64_t factor, Expr *atom, int depth) {
    if (!type_is_scalar(atom->type))
        return false;
    if (referent(atom) == self->loop->loop.variables.items[self->counter]) {
        sum->per_iteration += factor;
        return true;
    }
    Size size = size_held(self, atom);
    if (size != SIZE_OPAQUE) {
        sum->offset = size_sum(sum->offset, factor, size);
        return sum->offset != SIZE_OPAQUE;
    }
    const Expr *step = step_of(self->steps, atom);
    bool subtracts = scalar_op_of(step) == SCALAR_SUBTRACT;
    return depth < SUM_DEPTH_LIMIT && (subtracts || scalar_op_of(step) == SCALAR_ADD) &&
           add_atom(self, sum, factor, step->operands.items[0], depth + 1) &&
           add_atom(self, sum, subtracts ? -factor : factor, step->operands.items[1], depth + 1);
}

static Expr *first_count(const CountedLoop *self) {
    return self->loop->operands.items[self->counter];
}

static bool meets_bound(const CountedLoop *self) {
    Linear distance = {0};
    return add_atom(self, &distance, self->direction, self->bound, 0) &&
           add_atom(self, &distance, -self->direction, first_count(self), 0) &&
           size_least(distance.offset) >= 0;
}

bool find_loop_variable(const Expr *loop, const Expr *atom, size_t *index) {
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

int64_t step_per_iteration(const Map *steps, Expr *loop, size_t index) {
    if (!is_counter_type(loop->loop.variables.items[index]->type))
        return 0;
    CountedLoop counted = {.steps = steps, .loop = loop, .counter = index};
    Exprs continues = continues_of(loop->loop.body);
    int64_t step = 0;
    EACH(i, continues) {
        Linear next = {0};
        if (!add_atom(&counted, &next, 1, continues.items[i]->operands.items[index], 0) ||
            next.per_iteration != 1 || !size_is_plain(next.offset) || (i && next.offset != step))
            return 0;
        step = next.offset;
    }
    return step;
}

// Sets of the ways that the counter may stand to the bound.
enum { BELOW = 1, AT = 2, ABOVE = 4, ANYWHERE = 7 };

// Where the comparison holds, if the counter is its operand `side`.
static unsigned where_true(ScalarOp op, size_t side) {
    unsigned less = side ? ABOVE : BELOW, greater = side ? BELOW : ABOVE, where = 0;
    if (op == SCALAR_LESS || op == SCALAR_LESS_EQUAL || op == SCALAR_NOT_EQUAL)
        where |= less;
    if (op == SCALAR_GREATER || op == SCALAR_GREATER_EQUAL || op == SCALAR_NOT_EQUAL)
        where |= greater;
    if (op == SCALAR_EQUAL || op == SCALAR_LESS_EQUAL || op == SCALAR_GREATER_EQUAL)
        where |= AT;
    return where;
}

// `working` is where the counter stands on the iterations that work.
static bool find_direction(CountedLoop *self, unsigned working) {
    int64_t step = step_per_iteration(self->steps, self->loop, self->counter);
    if (step != 1 && step != -1)
        return false;
    unsigned before = step > 0 ? BELOW : ABOVE, beyond = step > 0 ? ABOVE : BELOW;
    self->direction = (int)step;
    self->is_inclusive = working & AT;
    self->is_met = !(working & beyond) || meets_bound(self);
    return working & before;
}

static bool is_bound_in(const Expr *body, const Expr *atom) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings)
        if (bindings.items[i].variable == referent(atom))
            return true;
    return false;
}

// Whether the loop works only while a comparison of a counter holds, given that it works only when
// the atom `condition` is `truth`.
static bool find_comparison(CountedLoop *self, const Expr *condition, bool truth, int depth) {
    const Expr *test = step_of(self->steps, condition), *loop = self->loop;
    if (!test || test->kind != EXPR_OPERATOR || depth > SUM_DEPTH_LIMIT)
        return false;
    Expr *const *operands = test->operands.items;
    if (scalar_op_of(test) == SCALAR_NOT)
        return find_comparison(self, operands[0], !truth, depth + 1);
    if (scalar_op_of(test) == (truth ? SCALAR_AND : SCALAR_OR)) {
        self->may_leave = true;
        return find_comparison(self, operands[0], truth, depth + 1) ||
               find_comparison(self, operands[1], truth, depth + 1);
    }
    if (!where_true(test->op.row->scalar, 0))
        return false;
    size_t side = !find_loop_variable(loop, operands[0], &self->counter);
    self->bound = operands[1 - side];
    unsigned holds = where_true(test->op.row->scalar, side);
    return find_loop_variable(loop, operands[side], &self->counter) &&
           !find_loop_variable(loop, self->bound, &(size_t){0}) &&
           !is_bound_in(loop->loop.body, self->bound) && is_counter_type(self->bound->type) &&
           find_direction(self, truth ? holds : holds ^ ANYWHERE);
}

bool recognise_counted(const Map *steps, Expr *loop, CountedLoop *counted) {
    Expr *branch = body_result(loop->loop.body);
    *counted = (CountedLoop){.steps = steps, .loop = loop, .work = working_arm(branch)};
    if (branch->kind != EXPR_IF || !counted->work)
        return false;
    counted->may_leave = continues_of(*counted->work).count < tails_of(counted->work).count;
    bool works_if_true = counted->work == &branch->operands.items[1];
    return find_comparison(counted, branch->operands.items[0], works_if_true, 0);
}

// Whether the index keeps within the rows at one end of its range: that of the first iteration, or
// that of the last.
static bool ends_within(const CountedLoop *self, Linear index, bool is_first, const Expr *tensor) {
    Expr *count = is_first ? first_count(self) : self->bound;
    int shift = is_first || self->is_inclusive ? 0 : -self->direction;
    Linear row = {.offset = size_sum(index.offset, index.per_iteration, shift)};
    Size rows = tensor->type->tensor.dims[0].size;
    if (rows == SIZE_UNKNOWN || !add_atom(self, &row, index.per_iteration, count, 0))
        return false;
    bool is_lowest = (index.per_iteration * self->direction > 0) == is_first;
    return is_lowest ? size_least(row.offset) >= 0 : size_least(size_sum(rows, -1, row.offset)) > 0;
}

bool walks_rows(const CountedLoop *counted, Expr *index, const Expr *tensor, Linear *linear) {
    *linear = (Linear){0};
    return counted->is_met && add_atom(counted, linear, 1, index, 0) &&
           (linear->per_iteration == 1 || linear->per_iteration == -1) &&
           ends_within(counted, *linear, true, tensor) &&
           ends_within(counted, *linear, false, tensor);
}
