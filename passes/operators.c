// Reading and making the steps that apply operators.
#include "passes/operators.h"

#include "base/error.h"

bool is_operator(const Expr *expr, const char *name) {
    return expr && expr->kind == EXPR_OPERATOR && string_equal(expr->op.row->name, name);
}

bool is_any_operator(const Expr *expr, const char *const *names) {
    for (; *names; names++)
        if (is_operator(expr, *names))
            return true;
    return false;
}

const AttributeValue *attribute_of(const Expr *step, const char *name) {
    EACH(i, step->op.attributes) {
        const Attribute *attribute = &step->op.attributes.items[i];
        AttributeKind kind = attribute->value.kind;
        if (string_equal(attribute->name, name))
            return kind == ATTRIBUTE_NONE || kind == ATTRIBUTE_OPAQUE ? NULL : &attribute->value;
    }
    return NULL;
}

int64_t integer_attribute(const Expr *step, const char *name, int64_t otherwise) {
    const AttributeValue *value = attribute_of(step, name);
    return value && value->kind == ATTRIBUTE_INTEGER ? value->integer : otherwise;
}

bool is_integer_constant(const Expr *atom, int64_t *integer) {
    if (atom->kind != EXPR_CONSTANT || atom->constant.kind != VALUE_SCALAR ||
        !dtype_is_integer(atom->constant.dtype))
        return false;
    *integer = atom->constant.scalar.integer;
    return true;
}

Expr *integer_constant(DType dtype, int64_t integer, Location location) {
    return expr_constant(value_scalar(dtype, element_from_integer(dtype, integer)), location);
}

// What stands for the `?` sizes in one run of a shape rule: `next`, which then moves by `stride`.
typedef struct Filler {
    int64_t next, stride;
} Filler;

static const Tensor *describe(const Type *type, Filler *filler) {
    if (type->kind != TYPE_TENSOR)
        return NULL;
    int rank = type->tensor.rank;
    int64_t *shape = allocate_data((rank > 0 ? rank : 1) * sizeof *shape);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = type->tensor.dims[axis].size;
        if (shape[axis] < 0) {
            shape[axis] = filler->next;
            filler->next += filler->stride;
        }
    }
    return NEW_WITH(Tensor, .dtype = type->tensor.dtype, .rank = rank, .shape = shape);
}

typedef struct Trial {
    const Expr *step;
    Inference inference;
} Trial;

static void run_rule(void *context) {
    Trial *trial = context;
    operator_infer(trial->step->op.row, trial->step->op.settings, &trial->inference);
}

static bool try_rule(Trial *trial, Filler filler) {
    const Expr *step = trial->step;
    VECTOR(const Tensor *) operands = {0};
    if (step->op.row->style == OPERANDS_TUPLE) {
        Types fields = step->operands.items[0]->type->parts;
        EACH(i, fields)
            PUSH(operands, describe(fields.items[i], &filler));
    } else if (step->op.row->style == OPERANDS_TENSORS) {
        EACH(i, step->operands) {
            const Expr *atom = step->operands.items[i];
            PUSH(operands, atom->kind == EXPR_CONSTANT ? value_to_tensor(atom->constant)
                                                       : describe(atom->type, &filler));
        }
    } else {
        return false;
    }
    EACH(i, operands)
        if (!operands.items[i])
            return false;
    trial->inference = (Inference){.operands = operands.items, .operand_count = operands.count};
    return !speculate(run_rule, trial);
}

const Type *operator_result_type(const Expr *step) {
    Trial trial = {.step = step};
    if (!try_rule(&trial, (Filler){SIZE_UNKNOWN, 0}))
        return NULL;
    Types results = {0};
    for (size_t i = 0; i < trial.inference.result_count; i++) {
        const Tensor *result = &trial.inference.results[i];
        PUSH(results, type_tensor(result->dtype, result->rank, result->shape));
    }
    return trial.inference.gives_tuple || !results.count ? type_tuple(results) : results.items[0];
}

static bool has_ranks(const Type *type) {
    if (type->kind == TYPE_TENSOR)
        return type->tensor.rank != RANK_UNKNOWN;
    EACH(i, type->parts)
        if (!has_ranks(type->parts.items[i]))
            return false;
    return true;
}

// A rule asks that sizes be above some bound, divisible, or equal. So one that accepts zeros, ones
// and sizes that all differ accepts them all.
bool operator_accepts_any_sizes(const Expr *step) {
    static const Filler FILLERS[] = {{0, 0}, {1, 0}, {37, 6}};
    Trial trial = {.step = step};
    for (size_t i = 0; i < COUNT_OF(FILLERS); i++)
        if (!try_rule(&trial, FILLERS[i]))
            return false;
    EACH(i, step->operands)
        if (!has_ranks(step->operands.items[i]->type))
            return false;
    return true;
}

bool operator_sizes_need_elements(const Expr *step) {
    static const Filler FILLERS[] = {{1, 0}, {2, 0}, {60, 0}};
    Trial trial = {.step = step};
    for (size_t i = 0; i < COUNT_OF(FILLERS); i++) {
        if (!try_rule(&trial, FILLERS[i]))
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

Attribute attribute_integer(const char *name, int64_t integer) {
    return (Attribute){.name = name, .value = {.kind = ATTRIBUTE_INTEGER, .integer = integer}};
}

Attribute attribute_integers(const char *name, int count, const int64_t *integers) {
    Attribute attribute = {.name = name, .value = {.kind = ATTRIBUTE_LIST, .list = {0}}};
    for (int i = 0; i < count; i++)
        PUSH(attribute.value.list, attribute_integer(name, integers[i]).value);
    return attribute;
}

Attribute attribute_string(const char *name, const char *string) {
    return (Attribute){.name = name, .value = {.kind = ATTRIBUTE_STRING, .string = string}};
}

Expr *operator_step(const char *name, Location location, Exprs operands, Attributes attributes) {
    Expr *step = expr_new(EXPR_OPERATOR, location, NULL);
    EACH(i, operands)
        PUSH(step->operands, duplicate(operands.items[i], sizeof(Expr)));
    EACH(i, attributes)
        PUSH(step->op.attributes, attributes.items[i]);
    step->op.name = name;
    step->op.row = operator_find_any(name);
    if (!step->op.row)
        UNREACHABLE();
    step->op.settings = operator_bind(step->op.row, step->op.attributes, location);
    step->type = operator_result_type(step);
    return step;
}

Expr *typed_step(const char *name, const Type *type, Location location, Exprs operands,
                 Attributes attributes) {
    Expr *step = operator_step(name, location, operands, attributes);
    step->type = type;
    return step;
}
