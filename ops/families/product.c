// Matrix products. Elements are converted to the result's type, and floats summed as float64.
#include "ops/dot.h"
#include "ops/encoded.h"

typedef struct Product {
    OptionalInteger units;
    OptionalDType out_dtype;
    bool transpose_a, transpose_b;
} Product;

static const AttributeSpec dense_specs[] = {
    SPEC_OPTIONAL(Product, units),
    SPEC_OPTIONAL(Product, out_dtype),
};
static const AttributeSpec matmul_specs[] = {
    SPEC_OPTIONAL(Product, units),
    SPEC_OPTIONAL(Product, out_dtype),
    SPEC_FLAG(Product, transpose_a, false),
    SPEC_FLAG(Product, transpose_b, false),
};
static const AttributeSpec batch_matmul_specs[] = {
    SPEC_OPTIONAL(Product, out_dtype),
    SPEC_FLAG(Product, transpose_a, false),
    SPEC_FLAG(Product, transpose_b, false),
};

static DType result_dtype(const Call *call) {
    return product_dtype(call, ((const Product *)call->settings)->out_dtype);
}

static Element dot(Line a, Line b, int64_t depth, DType dtype) {
    return element_convert(dot_wide(a, b, depth, dtype), accumulator_dtype(dtype), dtype);
}

static Node *lower_operand(const Call *call, size_t index) {
    Node *node = call->nodes[index];
    return multiplies_bytes(call) ? node : node_cast(node, call->outcomes.items[0].dtype);
}

static Node *lower_product(const Call *call, Node *left, Node *right) {
    return multiplies_bytes(call) ? node_byte_product(left, right) : node_product(left, right);
}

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
    DType dtype = result_dtype(call);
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
    Node *data = lower_operand(call, 0);
    return lower_product(call, data, lower_operand(call, 1));
}

// ---- nn.matmul, nn.batch_matmul

// The axis that is summed over, and the other of the last two, which goes into the result. A vector
// has only the first.
static int depth_axis(const Call *call, size_t operand, int rank) {
    const Product *product = call->settings;
    if (rank == 1)
        return 0;
    return rank - ((operand == 0 ? !product->transpose_a : product->transpose_b) ? 1 : 2);
}

static int kept_axis(const Call *call, size_t operand, int rank) {
    return 2 * rank - 3 - depth_axis(call, operand, rank);
}

// A vector is a matrix of one row on the left, and of one column on the right.
static Shape as_matrices(const Call *call, size_t operand) {
    Shape shape = operand_shape(call, operand);
    if (shape.rank == 1)
        shape_insert(call, &shape, kept_axis(call, operand, 2), 1);
    return shape;
}

// The result's shape, in which a vector's row or column still has its axis.
static Shape multiplied(const Call *call, Shape a, Shape b) {
    if (a.rank == 0 || b.rank == 0)
        reject(call, "an operand is a scalar; its product is spelt a * b");
    if (!has_rank(a) || !has_rank(b))
        return UNKNOWN_SHAPE;
    int64_t a_depth = a.sizes[depth_axis(call, 0, a.rank)],
            b_depth = b.sizes[depth_axis(call, 1, b.rank)];
    if (sizes_differ(a_depth, b_depth))
        reject(call, "the shapes %s and %s do not multiply: %lld is not %lld",
               shape_text(operand_shape(call, 0)), shape_text(operand_shape(call, 1)),
               (long long)a_depth, (long long)b_depth);
    int64_t height = a.sizes[kept_axis(call, 0, a.rank)],
            width = b.sizes[kept_axis(call, 1, b.rank)];
    a.rank -= 2;
    b.rank -= 2;
    Shape shape = shape_broadcast(call, a, b);
    shape_push(call, &shape, height);
    shape_push(call, &shape, dense_units(call, width));
    return shape;
}

static void rule_matmul(Call *call) {
    DType dtype = result_dtype(call);
    Shape shape = multiplied(call, as_matrices(call, 0), as_matrices(call, 1));
    if (has_rank(shape)) {
        if (call->operands[0]->rank == 1)
            shape.sizes[shape.rank - 2] = shape.sizes[shape.rank - 1];
        shape.rank -= (call->operands[0]->rank == 1) + (call->operands[1]->rank == 1);
    }
    give(call, dtype, shape);
}

static void rule_batch_matmul(Call *call) {
    DType dtype = result_dtype(call);
    Shape a = operand_of_rank(call, 0, 3, "the first operand");
    Shape b = operand_of_rank(call, 1, 3, "the second operand");
    if (sizes_differ(a.sizes[0], b.sizes[0]) && a.sizes[0] != 1 && b.sizes[0] != 1)
        reject(call, "the batch sizes %lld and %lld differ", (long long)a.sizes[0],
               (long long)b.sizes[0]);
    give(call, dtype, multiplied(call, a, b));
}

static void compute_matmul(const Call *call, Tensor *result) {
    const Tensor *a = call->operands[0], *b = call->operands[1];
    Shape a_shape = as_matrices(call, 0), b_shape = as_matrices(call, 1);
    Shape shape = multiplied(call, a_shape, b_shape);
    int rank = shape.rank;
    if (rank < 2)
        UNREACHABLE();
    Layout left =
        layout_of(&(Tensor){.rank = a_shape.rank, .count = a->count, .shape = a_shape.sizes}, rank);
    Layout right =
        layout_of(&(Tensor){.rank = b_shape.rank, .count = b->count, .shape = b_shape.sizes}, rank);
    int64_t depth = a->shape[depth_axis(call, 0, a->rank)];
    int64_t a_step = left.strides[depth_axis(call, 0, rank)],
            b_step = right.strides[depth_axis(call, 1, rank)];
    left.strides[rank - 2] = left.strides[kept_axis(call, 0, rank)];
    right.strides[rank - 1] = right.strides[kept_axis(call, 1, rank)];
    left.strides[rank - 1] = right.strides[rank - 2] = 0;
    Walk walk;
    walk_over(&walk, rank, shape.sizes, 2, (Layout[]){left, right});
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++)
            set_element(result, done++,
                        dot((Line){a, walk_offset(&walk, 0, i), a_step},
                            (Line){b, walk_offset(&walk, 1, i), b_step}, depth, result->dtype));
    } while (walk_next(&walk));
}

// With the depth last.
static Node *lower_lines(const Call *call, size_t index) {
    Node *node = lower_operand(call, index);
    if (node->rank == 1)
        return node_reshape(node, 2, (int64_t[]){1, node->shape[0]});
    int axes[NODE_RANK_LIMIT] = {0};
    for (int axis = 0; axis < node->rank - 2; axis++)
        axes[axis] = axis;
    axes[node->rank - 2] = kept_axis(call, index, node->rank);
    axes[node->rank - 1] = depth_axis(call, index, node->rank);
    return node_transpose(node, axes);
}

// By batch, row or column, and depth.
static Node *lower_batch(const Call *call, Node *lines) {
    Shape shape = multiplied(call, as_matrices(call, 0), as_matrices(call, 1));
    int64_t count = lines->shape[lines->rank - 2], depth = lines->shape[lines->rank - 1];
    shape.sizes[shape.rank - 2] = count;
    shape.sizes[shape.rank - 1] = depth;
    lines = node_broadcast(lines, shape.rank, shape.sizes);
    Size batches = node_size_of(lines, (1U << (lines->rank - 2)) - 1);
    return node_reshape(lines, 3, (int64_t[]){batches, count, depth});
}

static Node *lower_matmul(const Call *call) {
    Node *left = lower_lines(call, 0), *right = lower_lines(call, 1);
    // The tiles are made for weights on the right.
    if (call->nodes[1]->rank == 1 && left->rank == 2 && !node_is_constant(right))
        return lower_product(call, right, left);
    if (right->rank == 2)
        return lower_product(call, left, right);
    left = lower_batch(call, left);
    return lower_product(call, left, lower_batch(call, right));
}

// ---- What passes ask

// `nn.dense` is `nn.matmul` with `transpose_b`.
static const char *prepare_dense(void *settings) {
    ((Product *)settings)->transpose_b = true;
    return NULL;
}

static int summed_axis(const Expr *use, size_t operand) {
    return depth_axis(&(Call){.settings = use->op.settings}, operand,
                      use_operand_type(use, operand)->tensor.rank);
}

static double product_terms(const Expr *use) {
    return (double)use_operand_type(use, 0)->tensor.dims[summed_axis(use, 0)].size;
}

static Expr *product_as_dense(AsDense *dense) {
    const Expr *use = dense->use;
    Maker maker = dense->maker;
    const Tensor *weight = dense->weight;
    Lines lines = lines_along(weight, summed_axis(use, dense->side));
    Expr *data = use->operands.items[1 - dense->side];
    int rank = data->type->tensor.rank;
    if (lines_from(weight, weight->rank - 2).count > 1 || (rank == 1 && weight->rank > 2))
        return dense->multiply(dense, NULL, lines);
    Expr *product = dense->multiply(
        dense, make_moved_axis(maker, data, summed_axis(use, 1 - dense->side), rank - 1), lines);
    if (dense->side == 0 && rank > 1)
        product = make_moved_axis(maker, product, rank - 1, rank - 2);
    return weight->rank > 2 && weight->rank > rank
               ? make_new_axes(maker, product, 0, weight->rank - rank)
               : product;
}

// A side of a product. Each item of a stacked one has the rank of an item's result.
typedef struct Factor {
    Expr *matrices;
    bool is_depth_last;
} Factor;

// The result has the rows or columns of `a` first, then those of `b`.
static Expr *make_product(const Batching *batching, Factor a, Factor b) {
    const Type *result = batching->use->type;
    return make_operator(batching->maker, "nn.matmul", OPERANDS(a.matrices, b.matrices),
                         WITH(attribute_integer("transpose_a", !a.is_depth_last),
                              attribute_integer("transpose_b", b.is_depth_last),
                              attribute_string("out_dtype", dtype_name(result->tensor.dtype))));
}

// The items become further rows, so that each matrix of the uniform side is read once for all.
static Expr *multiply_by_uniform(const Batching *batching, Factor stacked, Factor uniform,
                                 int rank) {
    Maker maker = batching->maker;
    if (!stacked.is_depth_last)
        stacked = (Factor){make_moved_axis(maker, stacked.matrices, rank - 1, rank), true};
    int64_t rows = stacked.matrices->type->tensor.dims[rank - 1].size;
    if (uniform.matrices->type->tensor.rank == 2 || rows <= 0)
        return make_product(batching, stacked, uniform);
    int64_t merge[RANK_LIMIT] = {0}, split[RANK_LIMIT + 2] = {0};
    merge[rank - 2] = CODE_MERGE;
    memcpy(&split[rank - 2], (int64_t[]){CODE_SPLIT, CODE_INFER, rows}, 3 * sizeof *split);
    stacked.matrices =
        make_reshaped(maker, make_moved_axis(maker, stacked.matrices, 0, rank - 2), rank, merge);
    Expr *product = make_reshaped(maker, make_product(batching, stacked, uniform), rank + 2, split);
    return make_moved_axis(maker, product, rank - 2, 0);
}

static Expr *batch_product(Batching *batching) {
    Maker maker = batching->maker;
    const Product *product = batching->use->op.settings;
    const bool *is_stacked = batching->is_stacked;
    if (!is_stacked[1] && item_rank(batching, 1) <= 2 && !product->transpose_a)
        return batch_apply(batching, NO_ATTRIBUTES);
    bool is_vector[] = {item_rank(batching, 0) == 1, item_rank(batching, 1) == 1};
    int rank = batching->use->type->tensor.rank + is_vector[0] + is_vector[1];
    Factor sides[] = {{batching->operands.items[0], is_vector[0] || !product->transpose_a},
                      {batching->operands.items[1], is_vector[1] || product->transpose_b}};
    if (is_vector[1] && !is_stacked[0] && item_rank(batching, 0) == 2)
        return make_product(batching, sides[1], sides[0]);
    for (size_t i = 0; i < 2; i++)
        sides[i].matrices = make_new_axes(maker, sides[i].matrices, is_stacked[i],
                                          (is_stacked[i] ? rank : 2) - item_rank(batching, i));
    Expr *result;
    if (is_stacked[0] && is_stacked[1])
        result = make_product(batching, sides[0], sides[1]);
    else if (is_stacked[0])
        result = multiply_by_uniform(batching, sides[0], sides[1], rank);
    else // the transpose of the product with the sides swapped
        result = make_moved_axis(maker, multiply_by_uniform(batching, sides[1], sides[0], rank),
                                 rank - 1, rank);
    result = is_vector[1] ? make_without_axis(maker, result, rank) : result;
    return is_vector[0] ? make_without_axis(maker, result, rank - 1) : result;
}

// `matrices` with all axes but the last as one.
static Expr *as_rows(Derivation *self, Expr *matrices) {
    int rank = matrices->type->tensor.rank;
    derivation_name(self, "m", matrices);
    if (rank == RANK_UNKNOWN)
        return derive(self, "dyn.reshape(%%m, [-1, shape_of(%%m)[-1]])");
    for (; rank > 2; rank--)
        matrices = make_reshaped(self->maker, matrices, 2, (int64_t[]){CODE_MERGE, CODE_KEEP_REST});
    return make_new_axes(self->maker, matrices, 0, 2 - rank);
}

static Expr *multiply(const Derivation *self, Expr *a, bool transposes_a, Expr *b,
                      bool transposes_b) {
    Expr *product = make_operator(self->maker, "nn.matmul", OPERANDS(a, b),
                                  WITH(attribute_integer("transpose_a", transposes_a),
                                       attribute_integer("transpose_b", transposes_b)));
    if (!product)
        refuse_derivative(self, "the shapes of its operands do not fit");
    return product;
}

// For rows of data times one matrix, whose cotangent is then one product over all those rows.
static Expr *derive_layer(Derivation *self, Expr *cotangent, size_t data, bool is_depth_last) {
    Expr *const *operands = self->operands.items;
    if (self->operand == data)
        return multiply(self, cotangent, false, operands[1 - data], !is_depth_last);
    Expr *inputs = as_rows(self, operands[data]), *outputs = as_rows(self, cotangent);
    return is_depth_last ? multiply(self, outputs, true, inputs, false)
                         : multiply(self, inputs, true, outputs, false);
}

static Expr *derive_product(Derivation *self) {
    const Product *product = self->use->op.settings;
    Maker maker = self->maker;
    Expr *a = self->operands.items[0], *b = self->operands.items[1];
    Expr *d = derive(self, "cast_like(%%d, %%x)");
    bool is_vector[] = {a->type->tensor.rank == 1, b->type->tensor.rank == 1};
    if (b->type->tensor.rank == 2 && (is_vector[0] || !product->transpose_a))
        return derive_layer(self, d, 0, product->transpose_b);
    if (a->type->tensor.rank == 2 && is_vector[1])
        return derive_layer(self, d, 1, !product->transpose_a);
    derivation_call(self);
    bool is_a_turned = product->transpose_a && !is_vector[0];
    bool is_b_turned = product->transpose_b && !is_vector[1];
    a = make_new_axes(maker, a, 0, is_vector[0]);
    b = make_new_axes(maker, b, 1, is_vector[1]);
    d = make_new_axes(maker, make_new_axes(maker, d, -1, is_vector[1]), -2, is_vector[0]);
    Expr *whole = self->operand ? (is_b_turned ? multiply(self, d, true, a, is_a_turned)
                                               : multiply(self, a, !is_a_turned, d, false))
                                : (is_a_turned ? multiply(self, b, is_b_turned, d, true)
                                               : multiply(self, d, false, b, !is_b_turned));
    return make_reshaped_like(maker, make_collapsed_like(maker, whole, self->operand ? b : a),
                              self->operands.items[self->operand]);
}

// clang-format off
#define PRODUCT_ROW(name_, kind, gives, ...)                                                       \
    {.name = name_, .help = name_ gives, ARGUMENTS(2), .traits = TRAIT_TOTAL | TRAIT_PRODUCT |     \
     TRAIT_SYMBOLIC | TRAIT_ACCUMULATES, ATTRIBUTES(Product, kind##_specs),                        \
     .rule = rule_##kind, .can_lower = gives_numbers,                                              \
     .compile_cost = 12, .batch = batch_product, .terms = product_terms, .derive = derive_product, \
     .summed_axis = summed_axis, .as_dense = product_as_dense, __VA_ARGS__}
// clang-format on

static const Operator rows[] = {
    PRODUCT_ROW("nn.dense", dense,
                "(data, weight): (..., k) times the transpose of (n, k), giving (..., n)",
                .prepare = prepare_dense, .compute = compute_dense, .lower = lower_dense),
    PRODUCT_ROW("nn.batch_matmul", batch_matmul,
                "(a, b): (batch, m, k) times (batch, k, n), giving (batch, m, n)",
                .compute = compute_matmul, .lower = lower_matmul),
    PRODUCT_ROW("nn.matmul", matmul,
                "(a, b): (..., m, k) times (..., k, n), or vectors; the leading axes broadcast",
                .compute = compute_matmul, .lower = lower_matmul),
};

const Family product_family = {rows, COUNT_OF(rows)};
