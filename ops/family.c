#include "ops/family.h"

#include "base/format.h"
#include "ops/elements.h"

void reject(const Call *call, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    fail(NOWHERE, "%s: %s", call->row->name, text_string(&message));
}

void give(Call *call, DType dtype, Shape shape) { PUSH(call->outcomes, (Outcome){dtype, shape}); }

void rule_same_type(Call *call) { give(call, operand_dtype(call, 0), operand_shape(call, 0)); }

void rule_same_numbers(Call *call) {
    require_class(call, 0, ON_NUMBERS, "the data");
    rule_same_type(call);
}

Node *lower_same_elements(const Call *call) { return call->nodes[0]; }

Node *lower_in_range(Node *indices, int64_t size) {
    Node *is_above = node_apply(SCALAR_GREATER_EQUAL, indices, node_real_like(indices, 0));
    Node *is_inside = node_apply(SCALAR_AND, is_above,
                                 node_apply(SCALAR_LESS, indices, node_size_like(indices, size)));
    return node_require(is_inside, indices);
}

Node *lower_index_into(Node *indices, int64_t size) {
    Node *wide = node_cast(indices, DTYPE_INT64);
    Node *from_end = node_apply(SCALAR_ADD, wide, node_size_like(wide, size));
    Node *is_negative = node_apply(SCALAR_LESS, wide, node_real_like(wide, 0));
    return lower_in_range(node_select(is_negative, from_end, wide), size);
}

Node *lower_row_numbers(Node *rows, Node *indices, int64_t size) {
    indices = lower_index_into(indices, size);
    if (!rows)
        return indices;
    rows = node_apply(SCALAR_MULTIPLY, rows, node_size_like(rows, size));
    return node_apply(SCALAR_ADD, rows, indices);
}

Node *lower_rows_written(Node *data, int axes, Node *const *coordinates, Node *updates,
                         ScalarOp merge) {
    int64_t shape[NODE_RANK_LIMIT];
    for (int axis = 0; axis < updates->rank; axis++)
        shape[axis] = axis < updates->rank - (data->rank - axes) ? updates->shape[axis] : 1;
    bool fuses = node_scatter_fuses(data, axes, updates);
    Node *rows = NULL;
    for (int axis = 0; axis < axes; axis++) {
        Node *indices = node_reshape(coordinates[axis], updates->rank, shape);
        if (fuses)
            indices = node_broadcast(indices, updates->rank, updates->shape);
        rows = lower_row_numbers(rows, indices, data->shape[axis]);
    }
    return node_scatter(data, axes, rows, updates, merge);
}

bool gives_floats(const Expr *use) { return dtype_is_float(use->type->tensor.dtype); }

// Kernels index by int64, which a uint64 does not fit.
bool is_native_index(const Type *indices) { return indices->tensor.dtype != DTYPE_UINT64; }

Shape operand_shape(const Call *call, size_t index) {
    const Tensor *operand = call->operands[index];
    Shape shape;
    shape.rank = operand->rank;
    for (int axis = 0; axis < operand->rank; axis++)
        shape.sizes[axis] = operand->shape[axis];
    return shape;
}

Shape unknown_sizes(int rank) {
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.sizes[axis] = SIZE_UNKNOWN;
    return shape;
}

Shape operand_of_rank(const Call *call, size_t index, int rank, const char *role) {
    Shape shape = operand_shape(call, index);
    if (!has_rank(shape))
        return unknown_sizes(rank);
    if (shape.rank != rank)
        reject(call, "%s must have rank %d, but has shape %s", role, rank, shape_text(shape));
    return shape;
}

Shape data_with_axes(const Call *call, size_t count, const char *attribute) {
    Shape shape = operand_shape(call, 0);
    if (count > RANK_LIMIT || (has_rank(shape) && count != (size_t)shape.rank))
        reject(call, "%s is for rank %zu, but the data has shape %s", attribute, count,
               shape_text(shape));
    return operand_of_rank(call, 0, (int)count, "the data");
}

static const char *classes_name(unsigned classes) {
    return classes == ON_BOOL       ? "bools"
           : classes == ON_INTEGERS ? "integers"
           : classes == ON_FLOATS   ? "floats"
           : classes == ON_NUMBERS  ? "numbers"
                                    : "bools or integers";
}

void require_class(const Call *call, size_t index, unsigned classes, const char *role) {
    DType dtype = operand_dtype(call, index);
    if (!(classes >> dtype_class(dtype) & 1))
        reject(call, "%s must hold %s, not %s", role, classes_name(classes), dtype_name(dtype));
}

void require_same_dtype(const Call *call, size_t first, size_t second) {
    DType a = operand_dtype(call, first), b = operand_dtype(call, second);
    if (a != b)
        reject(call, "the element types %s and %s differ", dtype_name(a), dtype_name(b));
}

void require_single(const Call *call, size_t index, const char *role) {
    const Tensor *operand = call->operands[index];
    for (int axis = 0; axis < operand->rank; axis++)
        if (sizes_differ(operand->shape[axis], 1))
            reject(call, "%s must be a scalar, but has shape %s", role,
                   shape_string(operand->rank, operand->shape));
}

bool operand_integers(const Call *call, size_t index, const char *role, Shape *numbers) {
    require_class(call, index, ON_INTEGERS, role);
    return operand_counts(call, index, role, numbers);
}

bool operand_counts(const Call *call, size_t index, const char *role, Shape *numbers) {
    require_class(call, index, ON_NUMBERS, role);
    const Tensor *operand = call->operands[index];
    int64_t length = operand_of_rank(call, index, 1, role).sizes[0];
    if (length > RANK_LIMIT)
        reject(call, "%s has %lld entries, past the limit of %d on a rank", role, (long long)length,
               RANK_LIMIT);
    *numbers = unknown_sizes(is_known(length) ? (int)length : RANK_UNKNOWN);
    for (int i = 0; operand->data && i < numbers->rank; i++)
        numbers->sizes[i] = dtype_is_float(operand->dtype)
                                ? converted_at(operand, i, DTYPE_INT64).integer
                                : integer_at(operand, i);
    return operand->data || length == 0;
}

// In int32, `n + 1` may have wrapped, but then to a size so negative that the operator faults.
Size operand_element(const Call *call, size_t index, int64_t at) {
    const Tensor *contents = call->contents ? call->contents[index] : NULL;
    Size size = contents ? contents_at(contents, at) : SIZE_OPAQUE;
    return size_terms(size).factor == 1 ? size : size_if_exact(size, operand_dtype(call, index));
}

Shape operand_as_shape(const Call *call, size_t index) {
    Shape shape;
    if (operand_integers(call, index, "the shape", &shape))
        return shape_from(call, shape.rank, shape.sizes);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = size_in_shape(operand_element(call, index, axis));
    return shape;
}

_Noreturn static void reject_overflow(const Call *call) {
    reject(call, "a size is past the limit of a 64-bit integer");
}

int64_t size_add(const Call *call, int64_t a, int64_t b) {
    if (!is_known(a) || !is_known(b))
        return size_least(a) < 0 || size_least(b) < 0 ? SIZE_UNKNOWN
                                                      : size_in_shape(size_sum(a, 1, b));
    if (__builtin_add_overflow(a, b, &a))
        reject_overflow(call);
    return a;
}

int64_t size_multiply(const Call *call, int64_t a, int64_t b) {
    if (a == 0 || b == 0)
        return 0;
    if (!is_known(a) || !is_known(b))
        return size_least(a) < 0 || size_least(b) < 0 ? SIZE_UNKNOWN
                                                      : size_in_shape(size_times(a, b));
    if (__builtin_mul_overflow(a, b, &a))
        reject_overflow(call);
    return a;
}

int64_t size_product(const Call *call, const Shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product = size_multiply(call, product, shape->sizes[axis]);
    return product;
}

int64_t element_count(const Call *call, Shape shape) {
    return has_rank(shape) ? size_product(call, &shape, 0, shape.rank) : SIZE_UNKNOWN;
}

void shape_push(const Call *call, Shape *shape, int64_t size) {
    if (shape->rank == RANK_LIMIT)
        reject(call, "the result's rank is past the limit of %d", RANK_LIMIT);
    shape->sizes[shape->rank++] = size;
}

void shape_extend(const Call *call, Shape *shape, const Shape *from, int first, int end) {
    for (int axis = first; axis < end; axis++)
        shape_push(call, shape, from->sizes[axis]);
}

void shape_insert(const Call *call, Shape *shape, int axis, int64_t size) {
    shape_push(call, shape, size);
    memmove(&shape->sizes[axis + 1], &shape->sizes[axis], (shape->rank - 1 - axis) * sizeof size);
    shape->sizes[axis] = size;
}

Shape shape_from(const Call *call, size_t count, const int64_t *sizes) {
    Shape shape = {0};
    for (size_t i = 0; i < count; i++) {
        if (sizes[i] < 0)
            reject(call, "a tensor cannot have the negative size %lld", (long long)sizes[i]);
        shape_push(call, &shape, sizes[i]);
    }
    return shape;
}

Shape shape_broadcast(const Call *call, Shape a, Shape b) {
    if (!has_rank(a) || !has_rank(b))
        return UNKNOWN_SHAPE;
    Shape result = a.rank >= b.rank ? a : b;
    for (int back = 1; back <= a.rank && back <= b.rank; back++) {
        int64_t left = a.sizes[a.rank - back], right = b.sizes[b.rank - back];
        int64_t *size = &result.sizes[result.rank - back];
        if (left == right || left == 1 || right == 1)
            *size = left == 1 ? right : left;
        else if (sizes_differ(left, right))
            reject(call, "the shapes %s and %s do not broadcast: %lld is not %lld", shape_text(a),
                   shape_text(b), (long long)left, (long long)right);
        else // of two unknown sizes, either may be the 1
            *size = is_known(left) ? left : is_known(right) ? right : SIZE_UNKNOWN;
    }
    return result;
}

bool shapes_differ(Shape a, Shape b) {
    if (!has_rank(a) || !has_rank(b))
        return false;
    bool differs = a.rank != b.rank;
    for (int axis = 0; !differs && axis < a.rank; axis++)
        differs = sizes_differ(a.sizes[axis], b.sizes[axis]);
    return differs;
}

void require_within_data(const Call *call, Shape data, Shape indices, int64_t indexed) {
    int skipped = resolve_axis(call, indexed, data.rank);
    for (int axis = 0; axis < data.rank; axis++)
        if (axis != skipped && is_known(data.sizes[axis]) && indices.sizes[axis] > data.sizes[axis])
            reject(call, "on axis %d the indices have size %lld but the data only %lld", axis,
                   (long long)indices.sizes[axis], (long long)data.sizes[axis]);
}

void require_broadcast_to(const Call *call, Shape from, Shape to) {
    if (!has_rank(to))
        return;
    bool fits = from.rank <= to.rank;
    for (int back = 1; fits && back <= from.rank; back++) {
        int64_t size = from.sizes[from.rank - back];
        fits = size == 1 || !sizes_differ(size, to.sizes[to.rank - back]);
    }
    if (!fits)
        reject(call, "shape %s does not broadcast to %s", shape_text(from), shape_text(to));
}

const char *shape_text(Shape shape) {
    return has_rank(shape) ? shape_string(shape.rank, shape.sizes) : "?";
}

int resolve_axis(const Call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        reject(call, "axis %lld is out of range for rank %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned resolve_axes(const Call *call, Integers axes, int rank) {
    unsigned chosen = 0;
    EACH(i, axes) {
        int axis = resolve_axis(call, axes.items[i], rank);
        if (chosen >> axis & 1)
            reject(call, "axis %d is named twice", axis);
        chosen |= 1U << axis;
    }
    return chosen;
}
