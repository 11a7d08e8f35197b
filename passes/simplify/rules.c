// The table of rewrite rules. No other file of the optimiser or the back end names an operator on
// tensors; tools/check-operator-names sees to that.
#include "passes/simplify/rules.h"

#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"

// A smaller matrix is multiplied faster by the element-wise loops that it can be fused with.
enum { LEAST_MATRIX = 1024 };

typedef struct Rewrite {
    const Map *steps;
    const Expr *step;
    Expr *const *operands;
    const Expr *inner; // the step that gives the first operand, or NULL
    Maker maker;
} Rewrite;

static const void *setting(const Expr *step, const char *name) {
    return (const char *)step->op.settings + operator_attribute(step->op.row, name)->offset;
}

// The operand's axis that becomes the result's `axis`.
static int64_t source_axis(const Expr *transpose, int rank, int64_t axis) {
    const Integers *axes = setting(transpose, "axes");
    return !axes->count ? rank - 1 - axis : (axes->items[axis] + rank) % rank;
}

// Whether `outer`, after `inner` if that is not NULL, leaves every axis in its place.
static bool transposes_cancel(const Expr *outer, const Expr *inner) {
    int rank = (inner ? inner : outer)->operands.items[0]->type->tensor.rank;
    if (rank == RANK_UNKNOWN || !operator_result_type(outer) ||
        (inner && !operator_result_type(inner)))
        return false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t source = source_axis(outer, rank, axis);
        if ((inner ? source_axis(inner, rank, source) : source) != axis)
            return false;
    }
    return true;
}

static Expr *cancel_transposes(const Rewrite *self) {
    if (is_operator(self->inner, "transpose") && transposes_cancel(self->step, self->inner))
        return self->inner->operands.items[0];
    return transposes_cancel(self->step, NULL) ? self->operands[0] : NULL;
}

static Expr *drop_zero(const Rewrite *self) {
    int64_t term;
    return is_integer_constant(self->operands[1], &term) && term == 0 ? self->operands[0] : NULL;
}

static Expr *drop_same_type(const Rewrite *self) {
    const Type *result = operator_result_type(self->step);
    const Type *operand = self->operands[0]->type;
    bool is_same = result && result->tensor.dtype == operand->tensor.dtype;
    if (is_same && has_trait(self->step, TRAIT_CAST))
        return self->operands[0];
    is_same = is_same && result->tensor.rank >= 0 && result->tensor.rank == operand->tensor.rank;
    for (int axis = 0; is_same && axis < result->tensor.rank; axis++) {
        Size size = result->tensor.dims[axis].size;
        is_same = size != SIZE_UNKNOWN && size == operand->tensor.dims[axis].size;
    }
    return is_same ? self->operands[0] : NULL;
}

// Without its second operand, the step folds.
static Expr *spell_as_cast(const Rewrite *self) {
    if (self->operands[0]->kind != EXPR_CONSTANT)
        return NULL;
    return make_cast(self->maker, self->operands[0], self->step->type->tensor.dtype);
}

// The size of an axis that is counted from the end, as broadcasting sees it.
static int64_t size_from_end(const Expr *atom, int back) {
    int axis = atom->type->tensor.rank - back;
    return axis < 0 ? 1 : atom->type->tensor.dims[axis].size;
}

// `sum(%w * %x, axis=-1)` is a matrix times vectors if %x repeats along the other axis of %w.
static Expr *spell_as_product(const Rewrite *self) {
    const Expr *terms = self->inner;
    const Integers *axes = setting(self->step, "axis");
    DType dtype = self->step->type->tensor.dtype;
    if (!is_operator(terms, "multiply") || !type_is_static(terms->type) || may_fault(terms) ||
        may_fault(self->step) || (dtype != DTYPE_FLOAT32 && dtype != DTYPE_FLOAT64) ||
        axes->count != 1 || *(const bool *)setting(self->step, "exclude"))
        return NULL;
    int back =
        (int)(axes->items[0] < 0 ? -axes->items[0] : terms->type->tensor.rank - axes->items[0]);
    for (size_t side = 0; side < 2 && back <= 2; side++) {
        Expr *matrix = terms->operands.items[side], *vectors = terms->operands.items[1 - side];
        int64_t depth = size_from_end(matrix, back), width = size_from_end(matrix, 3 - back);
        // A matrix that is computed here would have to reach memory first.
        if (matrix->type->tensor.rank != 2 || step_of(self->steps, matrix) || depth < 2 ||
            width < 2 || depth * width < LEAST_MATRIX || !type_is_static(vectors->type) ||
            !type_known_count(vectors->type) || size_from_end(vectors, back) != depth ||
            size_from_end(vectors, 3 - back) != 1)
            continue;
        Expr *rows = make_reshaped(self->maker, vectors, 2, (int64_t[]){CODE_INFER, depth});
        Expr *product = make_operator(self->maker, "nn.matmul", OPERANDS(rows, matrix),
                                      WITH(attribute_integer("transpose_b", back == 1)));
        return make_reshaped(self->maker, product, self->step->type->tensor.rank,
                             type_shape(self->step->type));
    }
    return NULL;
}

// A weight for each direction of a layer is stacked only to be picked again.
static Expr *pick_from_stack(const Rewrite *self) {
    int64_t row;
    if (!is_operator(self->inner, "stack") || operator_axis(self->inner).value != 0 ||
        may_fault(self->inner) || !picks_row(self->step, &(Pick){0}) ||
        !is_integer_constant(self->operands[1], &row))
        return NULL;
    const Expr *parts = step_of(self->steps, self->inner->operands.items[0]);
    bool is_there = parts && parts->kind == EXPR_TUPLE && (uint64_t)row < parts->operands.count;
    return is_there ? parts->operands.items[row] : NULL;
}

// What an unrolled loop has collected.
static Expr *stack_known_items(const Rewrite *self) {
    if (!is_operator(self->inner, "list.rev"))
        return NULL;
    Exprs reversed = {0}, items = {0};
    const Expr *cell = step_of(self->steps, self->inner->operands.items[0]);
    for (; cell && cell->kind == EXPR_CONSTRUCT && cell->operands.count;
         cell = step_of(self->steps, cell->operands.items[1]))
        PUSH(reversed, cell->operands.items[0]);
    if (!cell || !reversed.count ||
        !(cell->kind == EXPR_CONSTRUCT && type_is_static(cell->type->parts.items[0])))
        return NULL;
    while (reversed.count)
        PUSH(items, POP(reversed));
    return make_operator(self->maker, "stack", items, NO_ATTRIBUTES);
}

static const struct {
    const char *name;
    Expr *(*apply)(const Rewrite *self);
} RULES[] = {
    {"transpose", cancel_transposes},  // transpose(transpose(x)) => x
    {"add", drop_zero},                // x + 0 => x, for integers
    {"subtract", drop_zero},           // x - 0 => x
    {"cast", drop_same_type},          // cast(x) => x, if that has the result's type
    {"reshape", drop_same_type},       // and likewise these
    {"reshape_like", drop_same_type},  //
    {"squeeze", drop_same_type},       //
    {"broadcast_to", drop_same_type},  //
    {"cast_like", spell_as_cast},      // cast_like(1, x) => cast(1, dtype="float32")
    {"index", pick_from_stack},        // stack((a, b))[1] => b
    {"list.stack", stack_known_items}, // list.stack(list.rev(Cons(a, Nil))) => stack((a,))
    {"sum", spell_as_product},         // sum(w * x, axis=-1) => nn.matmul(x, w, transpose_b=True)
};

// Whether a vector of integers goes up or down by equal steps.
static bool is_progression(const Tensor *vector, int64_t *first, int64_t *step) {
    *first = tensor_element(vector, 0).integer;
    *step = (int64_t)((uint64_t)tensor_element(vector, vector->count > 1).integer - *first);
    for (int64_t i = 2; i < vector->count; i++)
        if ((uint64_t)tensor_element(vector, i).integer != *first + (uint64_t)i * *step)
            return false;
    return true;
}

Expr *unreversed(const Map *steps, const Expr *tensor) {
    const Expr *step = step_of(steps, tensor);
    int64_t stride;
    bool reverses =
        is_operator(step, "reverse")
            ? operator_axis(step).value == 0
            : is_operator(step, "index") &&
                  string_equal(*(const char *const *)setting(step, "subscripts"), "::_") &&
                  is_integer_constant(step->operands.items[1], &stride) && stride == -1;
    return reverses && !may_fault(step) ? step->operands.items[0] : NULL;
}

Expr *element_of(const Map *steps, const Expr *vector, Expr *index, Bindings *out) {
    Maker maker = {out, index->location};
    DType dtype = vector->type->tensor.dtype;
    const Expr *made = step_of(steps, vector);
    int64_t at, first, step;
    if (vector->type->tensor.rank != 1 || !dtype_is_integer(dtype))
        return NULL;
    if (is_operator(made, "stack") && is_integer_constant(index, &at)) {
        const Expr *tuple = step_of(steps, made->operands.items[0]);
        bool is_known = tuple && tuple->kind == EXPR_TUPLE && (size_t)at < tuple->operands.count;
        return is_known && type_is_scalar(tuple->operands.items[at]->type)
                   ? tuple->operands.items[at]
                   : NULL;
    }
    bool is_range = vector->kind == EXPR_CONSTANT
                        ? vector->constant.tensor->count &&
                              is_progression(vector->constant.tensor, &first, &step)
                        : is_operator(made, "arange") &&
                              is_integer_constant(made->operands.items[0], &first) &&
                              dtype_is_integer(made->operands.items[1]->type->tensor.dtype) &&
                              is_integer_constant(made->operands.items[2], &step);
    if (!is_range)
        return NULL;
    Expr *distance = make_cast(maker, index, dtype);
    if (step != 1)
        distance = make_with_integer(maker, SCALAR_MULTIPLY, distance, step);
    return make_with_integer(maker, SCALAR_ADD, distance, first);
}

Expr *expand_operator(const Map *steps, const Expr *step, Bindings *out) {
    if (!step->op.row->expand || !operator_result_type(step))
        return NULL;
    Exprs atoms = step->operands;
    if (step->op.row->style == OPERANDS_TUPLE) {
        const Expr *tuple = atoms.items[0], *known = step_of(steps, tuple);
        atoms = (Exprs){0};
        EACH(i, tuple->type->parts)
            PUSH(atoms, known && known->kind == EXPR_TUPLE ? known->operands.items[i]
                                                           : bind_value(out, field_step(tuple, i)));
    }
    Expr *atom = step->op.row->expand(&(Maker){out, step->location}, step, atoms);
    return atom ? atom_at(atom, step) : NULL;
}

Expr *rewrite_operator(const Map *steps, const Expr *step, Bindings *out) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        if (!is_operator(step, RULES[i].name))
            continue;
        Expr *const *operands = step->operands.items;
        Expr *atom = RULES[i].apply(
            &(Rewrite){steps, step, operands, step_of(steps, operands[0]), {out, step->location}});
        if (atom)
            return atom_at(atom, step);
    }
    return NULL;
}
