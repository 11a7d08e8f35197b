// Working out operators at compile time: on constants and on known shapes.
#include "passes/simplify/fold.h"

#include "base/error.h"
#include "ops/contents.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/weights/encode.h"

enum {
    SMALL_COUNT = 1 << 14,    // of elements: a tensor that is cheap to make and to keep
    TINY_COUNT = 64,          // an operand that only steers: indices, a shape, a factor
    FREE_BYTES = 1 << 23,     // what one pass may make from small constants
    BYTES_PER_WEIGHT_BYTE = 4 // and from large ones
};

Folder folder_new(bool folds_weights) {
    return (Folder){.folds_weights = folds_weights, .bytes_left = FREE_BYTES};
}

typedef struct Application {
    const Expr *step;
    const Value *arguments;
    Value result;
} Application;

static void apply(void *context) {
    Application *self = context;
    const Expr *step = self->step;
    self->result =
        operator_apply(step->op.row, step->op.settings, self->arguments, step->operands.count);
}

static bool try_apply(const Expr *step, const Value *arguments, Value *result) {
    Application application = {.step = step, .arguments = arguments};
    if (protect(apply, &application))
        return false;
    *result = application.result;
    return true;
}

static Expr *constant_from(Folder *folder, Value value, Location location) {
    if (value.kind == VALUE_TUPLE) {
        Expr *tuple = expr_new(EXPR_TUPLE, location, type_of_value(value));
        for (size_t i = 0; i < value.tuple->count; i++)
            PUSH(tuple->operands, constant_from(folder, value.tuple->fields[i], location));
        return tuple;
    }
    if (value.kind == VALUE_TENSOR) {
        value.tensor = tensor_as_constant(value.tensor);
        map_set_address(&folder->credited, value.tensor, value.tensor);
    }
    return expr_constant(value, location);
}

// The elements in a tensor or a tuple of tensors; negative if that is not known.
static int64_t element_count(const Type *type) {
    if (type->kind != TYPE_TUPLE)
        return type_is_static(type) ? type_known_count(type) : -1;
    int64_t sum = 0;
    EACH(i, type->parts) {
        if (!type_is_static(type->parts.items[i]))
            return -1;
        sum += type_known_count(type->parts.items[i]);
    }
    return sum;
}

static Expr *fold_with(Folder *folder, const Expr *step, const Value *arguments, int64_t limit) {
    int64_t count = element_count(step->type);
    if (count < 0 || count > limit)
        return NULL;
    const Type *tensor = step->type->parts.count ? step->type->parts.items[0] : step->type;
    int64_t bytes = count > TINY_COUNT ? count * (int64_t)dtype_size(tensor->tensor.dtype) : 0;
    Value result;
    if (bytes > folder->bytes_left || !try_apply(step, arguments, &result))
        return NULL;
    folder->bytes_left -= bytes;
    return constant_from(folder, result, step->location);
}

// Folding may make a few times the bytes of the weights that the program came with.
static void credit(Folder *folder, const Expr *atom) {
    if (atom->constant.kind == VALUE_TENSOR &&
        map_add_address(&folder->credited, atom->constant.tensor))
        folder->bytes_left += BYTES_PER_WEIGHT_BYTE * (int64_t)tensor_bytes(atom->constant.tensor);
}

// Large operands are folded only where the work is in proportion to their size, which rules out a
// product of two of them, and a pool, whose window may be as large as its data.
static Expr *fold_constants(Folder *folder, const Expr *step, const Expr *holder) {
    bool takes_tuple = holder != step;
    Values values = {0};
    int64_t count = 0;
    EACH(i, holder->operands) {
        const Expr *atom = holder->operands.items[i];
        if (atom->kind != EXPR_CONSTANT || holds_encoded(atom->constant))
            return NULL;
        PUSH(values, atom->constant);
        count += type_known_count(atom->type);
    }
    if (count > SMALL_COUNT) {
        if (!folder->folds_weights || operator_cost(step) > 2.0 * TINY_COUNT * (double)count)
            return NULL;
        EACH(i, holder->operands)
            credit(folder, holder->operands.items[i]);
    }
    Value tuple = takes_tuple ? value_tuple(tuple_new(values.count, values.items)) : value_unit();
    return fold_with(folder, step, takes_tuple ? &tuple : values.items,
                     count > SMALL_COUNT ? count : SMALL_COUNT);
}

static Expr *fold_known_shape(Folder *folder, const Expr *step) {
    const Type *type = step->operands.items[0]->type;
    if (!type_is_static(type))
        return NULL;
    Element unread = {0};
    Tensor hollow = {.dtype = type->tensor.dtype,
                     .rank = type->tensor.rank,
                     .count = type_known_count(type),
                     .shape = type_shape(type),
                     .data = &unread};
    Value argument = value_tensor(&hollow);
    return hollow.count < TENSOR_BYTE_LIMIT ? fold_with(folder, step, &argument, SMALL_COUNT)
                                            : NULL;
}

Expr *fold_operator(Folder *folder, const Expr *step) {
    const Operator *row = step->op.row;
    if (has_trait(step, TRAIT_EFFECT) ||
        (row->style != OPERANDS_TENSORS && row->style != OPERANDS_TUPLE))
        return NULL;
    bool takes_tuple = row->style == OPERANDS_TUPLE;
    const Expr *holder = takes_tuple ? step_of(&folder->steps, step->operands.items[0]) : step;
    if (!holder || (takes_tuple && holder->kind != EXPR_TUPLE))
        return NULL;
    Expr *folded = has_trait(step, TRAIT_SHAPE_ONLY) ? fold_known_shape(folder, step)
                                                     : fold_constants(folder, step, holder);
    const Tensor *contents = folded ? NULL : operator_contents(step, holder->operands);
    if (!contents)
        return folded;
    map_set_address(&folder->contents, step, contents);
    const Tensor *constant = contents_as_constant(contents, step->type->tensor.dtype);
    return constant ? constant_from(folder, value_tensor(constant), step->location) : NULL;
}
