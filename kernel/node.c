// Views, element-wise work and reductions. Matrix products are in kernel/product.c.
#include "kernel/graph.h"

#include "base/error.h"
#include "runtime/tensor.h"

#include <math.h>

static Node *node_like(const Node *like, NodeKind kind, DType dtype) {
    return graph_node(like->graph, kind, dtype, like->rank, like->shape);
}

Node *node_literal(Graph *graph, DType dtype, Element element) {
    Node *node = graph_node(graph, NODE_LITERAL, dtype, 0, NULL);
    node->literal = element;
    return node;
}

Node *node_real_like(const Node *like, double value) {
    Node *node = node_like(like, NODE_LITERAL, like->dtype);
    node->literal = element_from_double(like->dtype, value);
    return node;
}

Node *node_size_like(const Node *like, Size size) {
    Node *node = node_like(like, NODE_POSITION, DTYPE_INT64);
    node->place.offset = size;
    return node_cast(node, like->dtype);
}

Node *node_positions(const Node *like, DType dtype, unsigned axes) {
    Node *node = node_like(like, NODE_POSITION, dtype);
    int64_t stride = 1;
    for (int axis = like->rank; axis-- > 0;) {
        if (axes >> axis & 1) {
            if (node_size_of(like, axes & -(2U << axis)) != stride)
                node_require_plain(like);
            node->place.strides[axis] = stride;
            stride *= node_bound(like, axis);
        }
    }
    if (stride > element_from_double(dtype, (double)INT64_MAX).integer)
        fail(NOWHERE, "a position does not fit in %s", dtype_name(dtype));
    return node;
}

// A view of the same memory in another shape, with all strides zero.
static Node *blank_view(const Node *view, int rank, const int64_t *shape) {
    Node *result = graph_node(view->graph, view->kind, view->dtype, rank, shape);
    result->literal = view->literal;
    result->place.storage = view->place.storage;
    result->place.offset = view->place.offset;
    return result;
}

static Node *as_view(Node *node) { return node_is_computed(node) ? graph_view(node) : node; }

Node *node_broadcast(Node *node, int rank, const int64_t *shape) {
    if (node_has_shape(node, rank, shape))
        return node;
    const Node *view = as_view(node);
    Node *result = blank_view(view, rank, shape);
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] == 1)
            continue;
        result->place.strides[axis + rank - view->rank] = view->place.strides[axis];
        graph_equate(node->graph, view->shape[axis], shape[axis + rank - view->rank]);
    }
    return result;
}

// Finds the strides of `result`. False if it merges axes of `view` that are not contiguous.
static bool restride(const Node *view, Node *result) {
    int from = view->rank;
    int64_t stride = 1, left = 1; // how many steps of `stride` remain in the axes taken so far
    for (int axis = result->rank; axis-- > 0;) {
        while (left % node_bound(result, axis) != 0) {
            if (view->shape[--from] == 1)
                continue;
            if (left == 1)
                stride = view->place.strides[from];
            else if (view->place.strides[from] != stride * left)
                return false;
            left *= node_bound(view, from);
        }
        result->place.strides[axis] = stride;
        stride *= node_bound(result, axis);
        left /= node_bound(result, axis);
    }
    return true;
}

// The next symbolic size from `*axis` on, or 1. `*elements` are those of the plain sizes before it.
static Size next_symbol(const Node *node, int *axis, int64_t *elements) {
    for (*elements = 1; *axis < node->rank && node->shape[*axis] > 0; ++*axis)
        *elements *= node->shape[*axis];
    return *axis < node->rank ? node->shape[(*axis)++] : 1;
}

// A symbolic axis is not full up to its bound, so no reshape can split it or merge it with another.
static void require_symbols_stay(const Node *view, const Node *result) {
    for (int from = 0, to = 0; from < view->rank || to < result->rank;) {
        int64_t before, after;
        if (next_symbol(view, &from, &before) != next_symbol(result, &to, &after) ||
            before != after) {
            node_require_plain(view);
            node_require_plain(result);
        }
    }
}

Node *node_reshape(Node *node, int rank, const int64_t *shape) {
    if (node_has_shape(node, rank, shape))
        return node;
    Node *view = as_view(node), *result = blank_view(view, rank, shape);
    require_symbols_stay(view, result);
    return restride(view, result) ? result : node_reshape(graph_rearrange(view), rank, shape);
}

Node *node_compact(Node *node) {
    Node *view = graph_in_memory(node);
    return node_is_row_major(view) ? view : graph_copy(view);
}

Node *node_along(Node *vector, int axis, int rank) {
    int64_t shape[NODE_RANK_LIMIT] = {vector->shape[0]};
    for (int i = 1; i < rank - axis; i++)
        shape[i] = 1;
    return node_reshape(vector, rank - axis, shape);
}

Node *node_transpose(Node *node, const int *axes) {
    Node *result = graph_view(node);
    for (int axis = 0; axis < node->rank; axis++) {
        result->shape[axis] = node->shape[axes[axis]];
        result->place.strides[axis] = node->place.strides[axes[axis]];
    }
    return result;
}

Node *node_slice(Node *node, int axis, int64_t start, int64_t count, int64_t step) {
    if (count == node->shape[axis] && step == 1)
        return node;
    if (count <= 0)
        fail(NOWHERE, "kernels have no empty tensors");
    Node *result = graph_view(node);
    result->shape[axis] = count;
    result->place.offset += start * result->place.strides[axis];
    result->place.strides[axis] *= count > 1 ? step : 1;
    return result;
}

Node *node_as_strided_squeezed(Node *node, int count, const ViewAxis *dims) {
    const Node *view = as_view(node);
    Node *result = blank_view(view, 0, NULL);
    for (const ViewAxis *dim = dims; dim < dims + count; dim++) {
        result->place.offset += dim->start * view->place.strides[dim->axis];
        if (dim->count == 1)
            continue;
        if (result->rank == NODE_RANK_LIMIT || dim->count <= 0)
            fail(NOWHERE, "kernels have no such view");
        result->shape[result->rank] = dim->count;
        result->place.strides[result->rank++] = dim->step * view->place.strides[dim->axis];
    }
    return result;
}

Node *node_as_strided(Node *node, int rank, const ViewAxis *dims) {
    int64_t shape[NODE_RANK_LIMIT] = {0};
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = dims[axis].count;
    shape_count(node->dtype, rank, shape); // for its limit
    return node_reshape(node_as_strided_squeezed(node, rank, dims), rank, shape);
}

// An unscheduled node over the operands that are not NULL, broadcast to one shape.
static Node *combine(NodeKind kind, DType dtype, Node *a, Node *b, Node *c) {
    Node *operands[] = {a, b, c};
    int64_t sizes[NODE_RANK_LIMIT]; // ending where the array ends
    int rank = 0;
    for (int i = 0; i < NODE_OPERAND_LIMIT && operands[i]; i++) {
        for (int back = 1; back <= operands[i]->rank; back++) {
            int64_t *size = &sizes[NODE_RANK_LIMIT - back];
            int64_t own = operands[i]->shape[operands[i]->rank - back];
            if (back > rank || *size == 1 || own > 1)
                *size = own;
        }
        rank = operands[i]->rank > rank ? operands[i]->rank : rank;
    }
    Node *node = graph_node(a->graph, kind, dtype, rank, sizes + NODE_RANK_LIMIT - rank);
    for (int i = 0; i < NODE_OPERAND_LIMIT && operands[i]; i++)
        node->operands[i] = node_broadcast(operands[i], rank, node->shape);
    return node;
}

Node *node_apply(ScalarOp op, Node *a, Node *b) {
    DType dtype = scalar_traits(op)->gives_bool ? DTYPE_BOOL : a->dtype;
    Node *node = combine(NODE_APPLY, dtype, a, b, NULL);
    node->op = op;
    return graph_schedule(node, 0);
}

Node *node_cast(Node *node, DType dtype) {
    if (node->dtype == dtype)
        return node;
    return graph_schedule(combine(NODE_CAST, dtype, node, NULL, NULL), 0);
}

Node *node_apply_real(ScalarOp op, Node *a, double b) {
    return node_apply(op, a, node_real_like(a, b));
}

Node *node_reinterpret(Node *node, DType dtype) {
    return graph_schedule(combine(NODE_BITS, dtype, node, NULL, NULL), 0);
}

Node *node_select(Node *condition, Node *yes, Node *no) {
    return graph_schedule(combine(NODE_SELECT, yes->dtype, condition, yes, no), 0);
}

Node *node_require(Node *condition, Node *node) {
    return graph_schedule(combine(NODE_REQUIRE, node->dtype, condition, node, NULL), 0);
}

bool node_is_constant(const Node *node) {
    return node->kind == NODE_VIEW && node->graph->storages.items[node->place.storage].constancy;
}

void node_require_finite(Node *node) {
    if (!dtype_is_float(node->dtype))
        return;
    Node *is_finite;
    if (node_is_constant(node)) {
        is_finite = graph_node(node->graph, NODE_VIEW, DTYPE_BOOL, 0, NULL);
        is_finite->place.storage = graph_packing(node, FINITENESS);
    } else {
        Node *size = node_apply(SCALAR_ABS, node, NULL);
        is_finite = node_apply(SCALAR_LESS, size, node_real_like(node, INFINITY));
    }
    node_require(is_finite, is_finite);
}

Node *node_gather(Node *node, Node *indices, int axis) {
    Node *base = graph_in_memory(node);
    Node *stride = node_size_like(indices, base->place.strides[axis]);
    Node *offsets = node_apply(SCALAR_MULTIPLY, indices, stride);
    base->shape[axis] = 1;
    base->place.strides[axis] = 0;
    return graph_schedule(combine(NODE_LOOKUP, node->dtype, base, offsets, NULL), 0);
}

Node *node_take(Node *node, Node *indices, int axis) {
    const Node *source = graph_in_memory(node);
    Node *stride = node_size_like(indices, source->place.strides[axis]);
    const Node *offsets = graph_view(node_apply(SCALAR_MULTIPLY, indices, stride));

    int rank = source->rank - 1 + offsets->rank, after = axis + offsets->rank;
    int64_t shape[2 * NODE_RANK_LIMIT];
    for (int i = 0; i < rank; i++)
        shape[i] = i < axis    ? source->shape[i]
                   : i < after ? offsets->shape[i - axis]
                               : source->shape[i - offsets->rank + 1];
    Node *base = blank_view(source, rank, shape), *shift = blank_view(offsets, rank, shape);
    for (int i = 0; i < rank; i++) {
        if (i >= axis && i < after)
            shift->place.strides[i] = offsets->place.strides[i - axis];
        else
            base->place.strides[i] = source->place.strides[i < axis ? i : i - offsets->rank + 1];
    }
    return graph_schedule(combine(NODE_LOOKUP, node->dtype, base, shift, NULL), 0);
}

Node *node_take_each(Node *node, Node *const *indices) {
    Node *base = graph_view(graph_in_memory(node)), *offset = NULL;
    for (int axis = 0; axis < base->rank; axis++) {
        if (!indices[axis])
            continue;
        Node *term = node_apply(SCALAR_MULTIPLY, indices[axis],
                                node_size_like(indices[axis], base->place.strides[axis]));
        offset = offset ? node_apply(SCALAR_ADD, offset, term) : term;
        base->shape[axis] = 1;
    }
    return graph_schedule(combine(NODE_LOOKUP, node->dtype, base, graph_view(offset), NULL), 0);
}

// Makes the scheduled `writer` store into `whole`, which the stages before it may not read.
static void write_into(Node *writer, const Node *whole) {
    Storage *storage = &whole->graph->storages.items[whole->place.storage];
    writer->place = whole->place;
    if (storage->first == NO_STAGE || writer->stage < storage->first)
        storage->first = writer->stage;
    if (writer->stage > storage->written)
        storage->written = storage->read = writer->stage;
}

static void copy_into(Node *piece, const Node *whole, int64_t offset) {
    Node *copy = graph_schedule(combine(NODE_CAST, whole->dtype, piece, NULL, NULL), 0);
    write_into(copy, whole);
    copy->place.offset = offset;
}

Node *node_concatenate(Node *const *pieces, size_t count, int axis) {
    Node *whole = node_like(pieces[0], NODE_VIEW, pieces[0]->dtype);
    for (size_t i = 1; i < count; i++)
        whole->shape[axis] += pieces[i]->shape[axis];
    graph_store(whole);
    int64_t start = 0;
    for (size_t i = 0; i < count; start += pieces[i++]->shape[axis])
        copy_into(pieces[i], whole, start * whole->place.strides[axis]);
    return whole;
}

// Vectors run along a row. Rows of one element are put one by one, which must not slow other work.
bool node_scatter_fuses(const Node *node, int axes, const Node *updates) {
    int64_t length = 1;
    for (int axis = axes; axis < node->rank; axis++)
        length *= node->shape[axis];
    return length > 1 && graph_may_scatter(node, updates);
}

Node *node_scatter(Node *node, int axes, Node *rows, Node *updates, ScalarOp op) {
    bool fuses = node_scatter_fuses(node, axes, updates);
    Node *copy = combine(NODE_CAST, node->dtype, node, NULL, NULL);
    Node *result =
        graph_view(fuses ? graph_schedule_before(copy, updates->stage) : graph_schedule(copy, 0));
    Node *offsets =
        node_apply(SCALAR_MULTIPLY, rows, node_size_like(rows, result->place.strides[axes - 1]));
    Node *scatter = combine(NODE_SCATTER, node->dtype, updates, offsets, NULL);
    scatter->op = op;
    scatter->place.storage = result->place.storage;
    for (int back = 1; back <= node->rank - axes; back++)
        scatter->place.strides[scatter->rank - back] = result->place.strides[node->rank - back];
    graph_schedule_scatter(scatter, fuses && offsets->stage == updates->stage);
    return result;
}

// Fills the borders of each axis in turn, then copies `node` into the middle. No element is written
// twice, so the stages may come in any order.
Node *node_pad(Node *node, const int64_t *widths, Node *fill) {
    int64_t shape[NODE_RANK_LIMIT] = {0}, offset = 0;
    for (int axis = 0; axis < node->rank; axis++)
        shape[axis] = widths[2 * axis] + node->shape[axis] + widths[2 * axis + 1];
    if (node_has_shape(node, node->rank, shape))
        return node;
    shape_count(node->dtype, node->rank, shape); // for its limit
    Node *whole = graph_node(node->graph, NODE_VIEW, node->dtype, node->rank, shape);
    graph_store(whole);
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t stride = whole->place.strides[axis], before = widths[2 * axis];
        for (int side = 0; side < 2; side++) {
            shape[axis] = widths[2 * axis + side];
            if (shape[axis])
                copy_into(node_broadcast(fill, node->rank, shape), whole,
                          offset + side * (before + node->shape[axis]) * stride);
        }
        shape[axis] = node->shape[axis];
        offset += before * stride;
    }
    copy_into(node, whole, offset);
    return whole;
}

// Whether a float32 sum would add so many elements to one accumulator that it drifts. Along the
// last axis there are many accumulators.
static bool is_long_sum(const Node *node, const Node *result) {
    enum { ADDITIONS = 1024, ACCUMULATORS = 32 };
    int last = node->rank - 1;
    while (node->shape[last] == 1)
        last--;
    return node->dtype == DTYPE_FLOAT32 &&
           node_count(node) / node_count(result) >
               ADDITIONS * (result->shape[last] == 1 ? ACCUMULATORS : 1);
}

// Those of `axes` that have more than one element.
static unsigned long_axes(const Node *node, unsigned axes) {
    for (int axis = 0; axis < NODE_RANK_LIMIT; axis++)
        if (axis >= node->rank || node->shape[axis] == 1)
            axes &= ~(1U << axis);
    return axes;
}

static Node *reduced_view(const Node *node, DType dtype, unsigned reduced) {
    Node *result = node_like(node, NODE_VIEW, dtype);
    for (int axis = 0; axis < node->rank; axis++)
        if (reduced >> axis & 1)
            result->shape[axis] = 1;
    return result;
}

static Node *fold_into(Node *result, ScalarOp op, Node *node, Node *positions, unsigned reduced) {
    for (int axis = 0; axis < node->rank && op != SCALAR_ADD && op != SCALAR_MULTIPLY; axis++)
        if (reduced >> axis & 1 && node->shape[axis] < 0) // nothing has no extreme
            PUSH(node->graph->conditions, (Condition){node->shape[axis], SCALAR_GREATER, 0});
    graph_store(result);
    Node *fold = combine(NODE_REDUCE, result->dtype, node, positions, NULL);
    fold->op = op;
    write_into(graph_schedule(fold, reduced), result);
    for (int axis = 0; axis < node->rank; axis++)
        if (reduced >> axis & 1)
            fold->place.strides[axis] = 0;
    return result;
}

Node *node_reduce(ScalarOp op, Node *node, unsigned axes) {
    unsigned reduced = long_axes(node, axes);
    if (!reduced) // a sum starts from 0, so that of a lone -0 is 0
        return op == SCALAR_ADD && axes && dtype_is_float(node->dtype)
                   ? node_apply_real(op, node, 0)
                   : node;
    Node *result = reduced_view(node, node->dtype, reduced);
    if (op == SCALAR_ADD && is_long_sum(node, result))
        return node_cast(node_reduce(op, node_cast(node, DTYPE_FLOAT64), axes), node->dtype);
    return fold_into(result, op, node, NULL, reduced);
}

// Finds the extreme, and then the first or last position that has it.
static Node *locate_in_two_passes(ScalarOp beats, Node *node, Node *positions, unsigned reduced) {
    bool wants_largest = beats == SCALAR_GREATER || beats == SCALAR_GREATER_EQUAL;
    bool wants_last = beats == SCALAR_GREATER_EQUAL || beats == SCALAR_LESS_EQUAL;
    Node *extreme = node_reduce(wants_largest ? SCALAR_MAXIMUM : SCALAR_MINIMUM, node, reduced);
    Node *ties = node_apply(SCALAR_EQUAL, node, extreme);
    if (dtype_is_float(node->dtype))
        ties = node_apply(SCALAR_OR, ties, node_apply(SCALAR_IS_NAN, node, NULL));
    Node *candidates =
        node_select(ties, positions, node_real_like(positions, wants_last ? 0 : INT32_MAX));
    return node_reduce(wants_last ? SCALAR_MAXIMUM : SCALAR_MINIMUM, candidates, reduced);
}

Node *node_locate(ScalarOp beats, Node *node, unsigned axes) {
    unsigned reduced = long_axes(node, axes);
    Node *positions = node_positions(node, DTYPE_INT32, reduced);
    if (!reduced)
        return positions;
    if (node->graph->is_for_stock)
        return locate_in_two_passes(
            beats, node->dtype == DTYPE_FLOAT16 ? node_cast(node, DTYPE_FLOAT32) : node, positions,
            reduced);
    return fold_into(reduced_view(node, DTYPE_INT32, reduced), beats, node, positions, reduced);
}
