// Matrix products. Elements are converted to the result's type, and floats summed as float64.
#include "ops/elements.h"
#include "runtime/limits.h"

typedef struct Product {
    OptionalInteger units;
    OptionalDType out_dtype;
    bool transpose_a, transpose_b;
} Product;

static const AttributeSpec dense_specs[] = {
    SPEC_OPTIONAL(Product, units),
    SPEC_OPTIONAL(Product, out_dtype),
};
static const AttributeSpec batch_matmul_specs[] = {
    SPEC_OPTIONAL(Product, out_dtype),
    SPEC_FLAG(Product, transpose_a, false),
    SPEC_FLAG(Product, transpose_b, false),
};

// The operands' element types may differ only where the result's is stated.
static DType product_dtype(const Call *call) {
    const Product *product = call->settings;
    if (!product->out_dtype.is_given)
        require_same_dtype(call, 0, 1);
    require_class(call, 0, ON_NUMBERS, "the operands");
    require_class(call, 1, ON_NUMBERS, "the operands");
    return dtype_or(product->out_dtype, operand_dtype(call, 0));
}

// A row or a column of a matrix.
typedef struct Line {
    const Tensor *tensor;
    int64_t start, step;
} Line;

// Several partial sums, so that each addition need not wait for the one before.
static double dot_float32(const float *a, const float *b, int64_t depth) {
    enum { PARTS = 8 };
    double parts[PARTS] = {0}, total = 0;
    int64_t k = 0;
    for (; k + PARTS <= depth; k += PARTS)
#pragma GCC unroll 8
        for (int part = 0; part < PARTS; part++)
            parts[part] += (double)a[k + part] * b[k + part];
    for (; k < depth; k++)
        total += (double)a[k] * b[k];
    for (int part = 0; part < PARTS; part++)
        total += parts[part];
    return total;
}

static Element dot(Line a, Line b, int64_t depth, DType dtype) {
    stop_poll_running();
    if (dtype == DTYPE_FLOAT32 && a.tensor->dtype == dtype && b.tensor->dtype == dtype) {
        const float *left = a.tensor->data, *right = b.tensor->data;
        if (a.step == 1 && b.step == 1)
            return element_from_double(dtype, dot_float32(left + a.start, right + b.start, depth));
        double total = 0;
        for (int64_t k = 0; k < depth; k++)
            total += (double)left[a.start + k * a.step] * right[b.start + k * b.step];
        return element_from_double(dtype, total);
    }
    DType wide = accumulator_dtype(dtype);
    Element total = {0};
    for (int64_t k = 0; k < depth; k++) {
        Element left = converted_at(a.tensor, a.start + k * a.step, dtype);
        Element right = converted_at(b.tensor, b.start + k * b.step, dtype);
        Element term = scalar_apply(SCALAR_MULTIPLY, wide, element_convert(left, dtype, wide),
                                    element_convert(right, dtype, wide));
        total = scalar_apply(SCALAR_ADD, wide, total, term);
    }
    return element_convert(total, wide, dtype);
}

static Node *lower_operand(const Call *call, size_t index) {
    return node_cast(call->nodes[index], call->outcomes.items[0].dtype);
}

static bool gives_numbers(const Expr *use) { return use->type->tensor.dtype != DTYPE_BOOL; }

// ---- nn.dense

static int64_t dense_units(const Call *call, int64_t rows) {
    OptionalInteger units = ((const Product *)call->settings)->units;
    if (!units.is_given)
        return rows;
    if (units.value < 0)
        reject(call, "units is %lld, which is negative", (long long)units.value);
    if (sizes_differ(units.value, rows))
        reject(call, "units is %lld but the weight has %lld row%s", (long long)units.value,
               (long long)rows, plural(rows));
    return units.value;
}

static void rule_dense(Call *call) {
    DType dtype = product_dtype(call);
    Shape shape = operand_shape(call, 0), weight = operand_of_rank(call, 1, 2, "the weight");
    int64_t units = dense_units(call, weight.sizes[0]);
    if (shape.rank == 0)
        reject(call, "the data is a scalar, but needs an axis of features");
    if (has_rank(shape)) {
        int64_t *features = &shape.sizes[shape.rank - 1];
        if (sizes_differ(*features, weight.sizes[1]))
            reject(call, "the data has %lld feature%s but the weight expects %lld",
                   (long long)*features, plural(*features), (long long)weight.sizes[1]);
        *features = units;
    }
    give(call, dtype, shape);
}

static void compute_dense(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0], *weight = call->operands[1];
    int64_t units = weight->shape[0], depth = weight->shape[1];
    for (int64_t row = 0; row < result->count / units; row++)
        for (int64_t unit = 0; unit < units; unit++)
            set_element(result, row * units + unit,
                        dot((Line){data, row * depth, 1}, (Line){weight, unit * depth, 1}, depth,
                            result->dtype));
}

static Node *lower_dense(const Call *call) {
    Node *data = lower_operand(call, 0), *weight = lower_operand(call, 1);
    return node_product(data, weight);
}

// ---- nn.batch_matmul

// The axis that is summed over. The other of axes 1 and 2 goes into the result.
static int depth_axis(const Call *call, size_t operand) {
    const Product *product = call->settings;
    return (operand == 0 ? !product->transpose_a : product->transpose_b) ? 2 : 1;
}

static void rule_batch_matmul(Call *call) {
    DType dtype = product_dtype(call);
    Shape a = operand_of_rank(call, 0, 3, "the first operand");
    Shape b = operand_of_rank(call, 1, 3, "the second operand");
    int a_depth = depth_axis(call, 0), b_depth = depth_axis(call, 1);
    if (sizes_differ(a.sizes[a_depth], b.sizes[b_depth]))
        reject(call, "the shapes %s and %s do not multiply: %lld is not %lld", shape_text(a),
               shape_text(b), (long long)a.sizes[a_depth], (long long)b.sizes[b_depth]);
    if (sizes_differ(a.sizes[0], b.sizes[0]) && a.sizes[0] != 1 && b.sizes[0] != 1)
        reject(call, "the batch sizes %lld and %lld differ", (long long)a.sizes[0],
               (long long)b.sizes[0]);
    Shape shape = shape_broadcast(call, shape_vector(a.sizes[0]), shape_vector(b.sizes[0]));
    shape_push(call, &shape, a.sizes[3 - a_depth]);
    shape_push(call, &shape, b.sizes[3 - b_depth]);
    give(call, dtype, shape);
}

static void compute_batch_matmul(const Call *call, Tensor *result) {
    const Tensor *a = call->operands[0], *b = call->operands[1];
    int a_depth = depth_axis(call, 0), b_depth = depth_axis(call, 1);
    Layout left = layout_of(a, 3), right = layout_of(b, 3);
    int64_t done = 0;
    for (int64_t batch = 0; batch < result->shape[0]; batch++) {
        for (int64_t i = 0; i < result->shape[1]; i++) {
            Line row = {a, batch * left.strides[0] + i * left.strides[3 - a_depth],
                        left.strides[a_depth]};
            for (int64_t j = 0; j < result->shape[2]; j++) {
                Line column = {b, batch * right.strides[0] + j * right.strides[3 - b_depth],
                               right.strides[b_depth]};
                set_element(result, done++, dot(row, column, a->shape[a_depth], result->dtype));
            }
        }
    }
}

// By batch, row or column, and depth.
static Node *lower_matrices(const Call *call, size_t index) {
    int depth = depth_axis(call, index);
    Node *node = node_transpose(lower_operand(call, index), (int[]){0, 3 - depth, depth});
    int64_t batches = call->outcomes.items[0].shape.sizes[0];
    return node_broadcast(node, 3, (int64_t[]){batches, node->shape[1], node->shape[2]});
}

static Node *lower_batch_matmul(const Call *call) {
    Node *left = lower_matrices(call, 0);
    return node_product(left, lower_matrices(call, 1));
}

static const Operator rows[] = {
    {
        .name = "nn.dense",
        .help = "nn.dense(data, weight): (..., k) times the transpose of (n, k), giving (..., n)",
        ARGUMENTS(2),
        ATTRIBUTES(Product, dense_specs),
        .rule = rule_dense,
        .compute = compute_dense,
        .lower = lower_dense,
        .form_weight = 12,
        .can_lower = gives_numbers,
    },
    {
        .name = "nn.batch_matmul",
        .help = "nn.batch_matmul(a, b): (batch, m, k) times (batch, k, n), giving (batch, m, n)",
        ARGUMENTS(2),
        ATTRIBUTES(Product, batch_matmul_specs),
        .rule = rule_batch_matmul,
        .compute = compute_batch_matmul,
        .lower = lower_batch_matmul,
        .form_weight = 12,
        .can_lower = gives_numbers,
    },
};

const Family product_family = {rows, COUNT_OF(rows)};
