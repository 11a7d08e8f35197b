#include "ops/traits.h"

#include "base/error.h"
#include "ops/contents.h"

#include <math.h>

bool is_operator(const Expr *expr, const char *name) {
    return expr && expr->kind == EXPR_OPERATOR && string_equal(expr->op.row->name, name);
}

bool picks_along_axis(const Expr *expr, Pick *pick) {
    return has_trait(expr, TRAIT_SELECTION) && expr->op.row->picks &&
           expr->op.row->picks(expr, pick);
}

bool picks_row(const Expr *expr, Pick *pick) {
    return picks_along_axis(expr, pick) && pick->axis == 0 &&
           type_is_scalar(expr->operands.items[1]->type) &&
           expr->operands.items[1]->type->tensor.dtype != DTYPE_UINT64;
}

OptionalInteger operator_axis(const Expr *use) {
    const AttributeSpec *spec = operator_attribute(use->op.row, "axis");
    const void *setting = (const char *)use->op.settings + spec->offset;
    return spec->kind == SETTING_INTEGER ? (OptionalInteger){true, *(const int64_t *)setting}
                                         : *(const OptionalInteger *)setting;
}

Faults operator_faults(const Expr *use) {
    if (use->op.row->faults)
        return use->op.row->faults(use);
    return has_trait(use, TRAIT_TOTAL) ? FAULTS_BY_RULE : FAULTS_ON_VALUES;
}

static double elements_in(const Type *type) {
    if (type->kind != TYPE_TUPLE)
        return type_is_static(type) ? (double)type_known_count(type) : INFINITY;
    double sum = 0;
    EACH(i, type->parts)
        sum += type->parts.items[i]->kind == TYPE_TENSOR ? elements_in(type->parts.items[i])
                                                         : INFINITY;
    return sum;
}

double operator_cost(const Expr *use) {
    double read = 0, made = elements_in(use->type);
    for (size_t i = 0; i < use->operands.count && !has_trait(use, TRAIT_SHAPE_ONLY); i++)
        read += elements_in(use->operands.items[i]->type);
    bool has_terms = use->op.row->terms && isfinite(read + made) && operator_result_type(use);
    return read + made * (has_terms ? use->op.row->terms(use) : 1);
}

// ---- Trying the shape rule

// Gives numbers to the `?` sizes for one run of a shape rule: `next`, which then moves by `stride`.
// Equal symbolic sizes get one number.
typedef struct Filler {
    int64_t next, stride;
    VECTOR(Size) filled;
} Filler;

static int64_t fill(Filler *filler, Size size) {
    size_t i = 0;
    while (i < filler->filled.count && (size == SIZE_UNKNOWN || filler->filled.items[i] != size))
        i++;
    if (i == filler->filled.count && filler->stride)
        PUSH(filler->filled, size);
    return filler->next + (int64_t)i * filler->stride;
}

// Without a filler, the sizes stay as they are.
static const Tensor *describe(const Type *type, Filler *filler) {
    if (type->kind != TYPE_TENSOR)
        return NULL;
    int rank = type->tensor.rank;
    int64_t *shape = allocate_data((rank > 0 ? rank : 1) * sizeof *shape);
    for (int axis = 0; axis < rank; axis++) {
        Size size = type->tensor.dims[axis].size;
        shape[axis] = size < 0 && filler ? fill(filler, size) : size;
    }
    return NEW_WITH(Tensor, .dtype = type->tensor.dtype, .rank = rank, .shape = shape);
}

static Inference describe_atoms(Exprs atoms, Filler *filler) {
    const Tensor **operands = NEW_ARRAY(const Tensor *, 2 * atoms.count + 1);
    const Tensor **contents = operands + atoms.count;
    EACH(i, atoms) {
        const Expr *atom = atoms.items[i];
        operands[i] = atom->kind == EXPR_CONSTANT ? value_to_tensor(atom->constant)
                                                  : describe(atom->type, filler);
        contents[i] = atom->kind == EXPR_VARIABLE && !filler ? atom->variable->contents : NULL;
    }
    return (Inference){.operands = operands, .contents = contents, .operand_count = atoms.count};
}

const Tensor *operator_contents(const Expr *use, Exprs atoms) {
    if (use->type->kind != TYPE_TENSOR || use->type->tensor.rank > 1 ||
        !dtype_is_integer(use->type->tensor.dtype))
        return NULL;
    Inference inference = describe_atoms(atoms, NULL);
    return infer_contents(use->op.row, use->op.settings, &inference, describe(use->type, NULL));
}

typedef struct Trial {
    const Expr *use;
    Inference inference;
} Trial;

static void run_rule(void *context) {
    Trial *trial = context;
    operator_infer(trial->use->op.row, trial->use->op.settings, &trial->inference);
}

static bool try_rule(Trial *trial, Filler *filler) {
    const Expr *use = trial->use;
    if (use->op.row->style == OPERANDS_TUPLE) {
        Types fields = use->operands.items[0]->type->parts;
        const Tensor **operands = NEW_ARRAY(const Tensor *, fields.count);
        EACH(i, fields)
            operands[i] = describe(fields.items[i], filler);
        trial->inference = (Inference){.operands = operands, .operand_count = fields.count};
    } else if (use->op.row->style == OPERANDS_TENSORS) {
        trial->inference = describe_atoms(use->operands, filler);
    } else {
        return false;
    }
    for (size_t i = 0; i < trial->inference.operand_count; i++)
        if (!trial->inference.operands[i])
            return false;
    return !speculate(run_rule, trial);
}

const Type *operator_result_type(const Expr *use) {
    Trial trial = {.use = use};
    if (!try_rule(&trial, NULL))
        return NULL;
    Types results = {0};
    for (size_t i = 0; i < trial.inference.result_count; i++) {
        const Tensor *result = &trial.inference.results[i];
        PUSH(results, type_tensor(result->dtype, result->rank, result->shape));
    }
    return trial.inference.gives_tuple || !results.count ? type_tuple(results) : results.items[0];
}

bool operator_subscripts(const Expr *use, Subscripts *subscripts) {
    if (!use->op.row->subscripts || use->operands.items[0]->type->tensor.rank <= 0 ||
        !operator_result_type(use))
        return false;
    const Tensor **operands = NEW_ARRAY(const Tensor *, use->operands.count);
    EACH(i, use->operands) {
        const Type *type = use->operands.items[i]->type;
        Tensor *operand = (Tensor *)(operands[i] = describe(type, NULL));
        if (i > 0 && !type_is_static(type))
            return false;
        operand->count = i > 0 ? type_known_count(type) : 0;
    }
    return use->op.row->subscripts(use->op.settings, operands, subscripts);
}

static bool has_ranks(const Type *type) {
    if (type->kind == TYPE_TENSOR)
        return type->tensor.rank != RANK_UNKNOWN;
    EACH(i, type->parts)
        if (!has_ranks(type->parts.items[i]))
            return false;
    return true;
}

// Shape rules only require that sizes be large enough, divisible, or equal. So three trials stand
// for all sizes: all 0, all 1, and all different (37, 43, 49...).
bool operator_accepts_any_sizes(const Expr *use) {
    Filler fillers[] = {{.next = 0}, {.next = 1}, {.next = 37, .stride = 6}};
    if (use->op.row->style == OPERANDS_VALUES || use->op.row->style == OPERANDS_LIST)
        return true;
    Trial trial = {.use = use};
    for (size_t i = 0; i < COUNT_OF(fillers); i++)
        if (!try_rule(&trial, &fillers[i]))
            return false;
    EACH(i, use->operands)
        if (!has_ranks(use->operands.items[i]->type))
            return false;
    return true;
}

bool operator_sizes_need_elements(const Expr *use) {
    Filler fillers[] = {{.next = 1}, {.next = 2}, {.next = 60}};
    Trial trial = {.use = use};
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        if (!try_rule(&trial, &fillers[i]))
            continue;
        for (size_t field = 0; field < trial.inference.result_count; field++) {
            const Tensor *result = &trial.inference.results[field];
            bool is_known = result->rank != RANK_UNKNOWN;
            for (int axis = 0; axis < result->rank; axis++)
                is_known &= result->shape[axis] >= 0;
            if (!is_known)
                return true;
        }
    }
    return false;
}
