// ONNX keeps a product's weights as (k, n), and `nn.dense` takes them as (n, k). The optimiser
// would fold the `transpose` between the two, but then both copies stay in memory. So a large
// matrix that is used no other way is transposed where it lies.
//
//     let %w = <(k, n)>; nn.dense(%x, transpose(%w))  =>  let %w.T = <(n, k)>; nn.dense(%x, %w.T)
#include "frontend/importer.h"

#include <stdlib.h>

enum { LEAST_BYTES = 1 << 16, BLOCK = 32 };

typedef struct Constant {
    Expr *expr;
    Variable *variable; // that it is bound to, or NULL
    VECTOR(Expr **) transposes;
    bool has_other_use;
} Constant;

typedef struct Search {
    VECTOR(Constant *) constants;
    Map by_variable;
} Search;

static bool is_tensor_constant(const Expr *expr) {
    return expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_TENSOR;
}

static Constant *constant_named(const Search *search, const Expr *expr) {
    return expr->kind == EXPR_VARIABLE ? map_get_address(&search->by_variable, expr->variable)
                                       : NULL;
}

static bool is_plain_transpose(const Expr *expr) {
    return expr->kind == EXPR_CALL && expr->operands.count == 2 && !expr->attributes.count &&
           expr->operands.items[0]->kind == EXPR_NAME &&
           string_equal(expr->operands.items[0]->name, "transpose");
}

static void find_uses(Expr **slot, void *context) {
    Search *search = context;
    Expr *expr = *slot;
    bool is_transpose = is_plain_transpose(expr);
    Constant *used = constant_named(search, is_transpose ? expr->operands.items[1] : expr);
    if (used && is_transpose) {
        PUSH(used->transposes, slot);
    } else if (used) {
        used->has_other_use = true;
    } else if (is_tensor_constant(expr)) {
        PUSH(search->constants, NEW_WITH(Constant, .expr = expr));
    } else if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings) {
            Binding *binding = &expr->block.bindings.items[i];
            if (!is_tensor_constant(binding->value) || binding->variable->type) {
                find_uses(&binding->value, search);
                continue;
            }
            Constant *bound = NEW_WITH(Constant, binding->value, binding->variable);
            PUSH(search->constants, bound);
            map_set_address(&search->by_variable, binding->variable, bound);
        }
        find_uses(&expr->block.result, search);
    } else {
        expr_each_child(expr, find_uses, search);
    }
}

static uintptr_t start_of(const Constant *constant) {
    return (uintptr_t)constant->expr->constant.tensor->data;
}

static int compare_starts(const void *left, const void *right) {
    uintptr_t a = start_of(*(Constant *const *)left), b = start_of(*(Constant *const *)right);
    return (a > b) - (a < b);
}

static void transpose_floats(const float *from, float *to, int64_t rows, int64_t columns) {
    for (int64_t first = 0; first < rows; first += BLOCK)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = first; row < first + BLOCK && row < rows; row++)
                to[column * rows + row] = from[row * columns + column];
}

static void transpose_in_place(const Constant *constant, void *scratch) {
    const Tensor *matrix = constant->expr->constant.tensor;
    int64_t shape[] = {matrix->shape[1], matrix->shape[0]};
    transpose_floats(memcpy(scratch, matrix->data, tensor_bytes(matrix)), matrix->data, shape[1],
                     shape[0]);
    *constant->expr =
        *expr_constant(value_tensor(tensor_as_constant(tensor_view(matrix, 0, 2, shape))),
                       constant->expr->location);
    if (constant->variable->name)
        constant->variable->name = string_format("%s.T", constant->variable->name);
    EACH(i, constant->transposes)
        *constant->transposes.items[i] = (*constant->transposes.items[i])->operands.items[1];
}

// Constants may share memory, and those that do are left alone.
void transpose_weights(Expr *function) {
    Search search = {0};
    find_uses(&function, &search);
    if (search.constants.count)
        qsort(search.constants.items, search.constants.count, sizeof(Constant *), compare_starts);
    VECTOR(const Constant *) chosen = {0};
    uintptr_t covered = 0;
    size_t largest = 0;
    EACH(i, search.constants) {
        const Constant *constant = search.constants.items[i];
        const Tensor *tensor = constant->expr->constant.tensor;
        size_t bytes = tensor_bytes(tensor);
        uintptr_t end = start_of(constant) + bytes;
        bool is_alone =
            covered <= start_of(constant) &&
            (i + 1 == search.constants.count || end <= start_of(search.constants.items[i + 1]));
        covered = end > covered ? end : covered;
        if (is_alone && constant->transposes.count && !constant->has_other_use &&
            tensor->rank == 2 && tensor->dtype == DTYPE_FLOAT32 && bytes >= LEAST_BYTES) {
            PUSH(chosen, constant);
            largest = bytes > largest ? bytes : largest;
        }
    }
    void *scratch = allocate_data(largest + 1);
    EACH(i, chosen)
        transpose_in_place(chosen.items[i], scratch);
}
