// The operands of products of few bits, as the words that their tiles read.
#include "kernel/graph.h"

#include "base/arithmetic.h"

// With zeros behind the axis, up to a multiple of `unit`.
static Node *filled_up(Node *node, int axis, int64_t unit) {
    int64_t widths[2 * NODE_RANK_LIMIT] = {0};
    widths[2 * axis + 1] = divide_up(node->shape[axis], unit) * unit - node->shape[axis];
    if (!widths[2 * axis + 1])
        return node;
    node_require_plain(node);
    return node_pad(node, widths, node_literal(node->graph, node->dtype, (Element){0}));
}

// A view of scratch space whose last axis is adjacent in memory, and a multiple of 4.
static Node *as_words(Node *bytes) {
    Node *words = graph_view(bytes);
    int last = words->rank - 1;
    words->dtype = DTYPE_INT32;
    words->shape[last] /= 4;
    for (int axis = 0; axis < last; axis++)
        words->place.strides[axis] /= 4;
    words->graph->storages.items[words->place.storage].writer = NULL;
    return words;
}

// Neighbours on the last axis are words already, in a copy that is surely aligned.
Node *node_words(Node *bytes, int axis) {
    Node *whole = filled_up(bytes, axis, 4);
    if (axis == bytes->rank - 1)
        return as_words(whole == bytes ? graph_copy(bytes) : whole);
    Node *words = NULL;
    for (int k = 0; k < 4; k++) {
        Node *part = node_slice(whole, axis, k, whole->shape[axis] / 4, 4);
        part = node_cast(node_reinterpret(part, DTYPE_UINT8), DTYPE_INT32);
        part = k ? node_apply_real(SCALAR_SHIFT_LEFT, part, 8 * k) : part;
        words = k ? node_apply(SCALAR_OR, words, part) : part;
    }
    return words;
}

Node *node_weight_words(Node *bytes) {
    int last = bytes->rank - 1;
    if (!node_is_constant(bytes))
        return node_words(bytes, last);
    PanelLayout layout = {bytes->place.offset, 1, bytes->rank, .is_in_words = true};
    memcpy(layout.shape, bytes->shape, (size_t)bytes->rank * sizeof *layout.shape);
    memcpy(layout.strides, bytes->place.strides, (size_t)bytes->rank * sizeof *layout.strides);
    Node *words = graph_node(bytes->graph, NODE_VIEW, DTYPE_INT32, bytes->rank, bytes->shape);
    words->shape[last] = divide_up(bytes->shape[last], 4);
    words->place.storage = graph_packing(bytes, layout);
    int64_t stride = 1;
    for (int axis = bytes->rank; axis-- > 0; stride *= words->shape[axis])
        words->place.strides[axis] = stride;
    return words;
}

static bool is_narrow(const Node *bytes) {
    return node_is_constant(bytes) &&
           bytes->graph->storages.items[bytes->place.storage].constancy == CONSTANT_NARROW;
}

int node_dot_of(const Node *left, const Node *right) {
    int dot = DOT_BYTES | (left->dtype == DTYPE_INT8 ? DOT_SIGNED_LEFT : 0) |
              (right->dtype == DTYPE_INT8 ? DOT_SIGNED_RIGHT : 0);
    bool fits = left->dtype != right->dtype && (is_narrow(left) || is_narrow(right));
    return dot | (fits ? DOT_NARROW : 0);
}

// ---- Rounding a product's data

// Adding it to a small float leaves the nearest whole number in the low bits.
static const double ROUNDER = 0x1.8p23;

// The formulas are those of the reference operator, in ops/families/encoded.c.
static Node *rounded_rows(Node *rows, EncodedNodes weight, int64_t block, Node **scalings) {
    Encoding encoding = weight.encoding;
    int64_t blocks = rows->shape[2] / block, outer = weight.scales->shape[1];
    Node *data = node_reshape(rows, 4, (int64_t[]){rows->shape[1], outer, blocks / outer, block});
    Node *range, *middle = NULL;
    if (data_has_zeros(encoding)) {
        Node *high = node_reduce(SCALAR_MAXIMUM, data, 1U << 3);
        Node *low = node_reduce(SCALAR_MINIMUM, data, 1U << 3);
        high = node_apply_real(SCALAR_MAXIMUM, high, LEAST_DATA_RANGE);
        low = node_apply_real(SCALAR_MINIMUM, low, 0);
        range = node_apply(SCALAR_SUBTRACT, high, low);
        middle = node_apply_real(SCALAR_MULTIPLY, node_apply(SCALAR_ADD, high, low), 0.5);
    } else {
        range = node_reduce(SCALAR_MAXIMUM, node_apply(SCALAR_ABS, data, NULL), 1U << 3);
        range = node_apply_real(SCALAR_MAXIMUM, range, LEAST_DATA_RANGE);
    }
    Node *factors = node_apply(SCALAR_DIVIDE, node_real_like(range, data_steps(encoding)), range);
    Node *scales = node_apply_real(SCALAR_DIVIDE, range, data_steps(encoding));
    scales = node_apply(SCALAR_ADD, scales, node_apply(SCALAR_SUBTRACT, range, range));
    int64_t shape[] = {1, rows->shape[1], blocks};
    if (middle) {
        middle = node_apply_real(SCALAR_ADD, node_apply(SCALAR_MULTIPLY, middle, factors), ROUNDER);
        middle = node_apply_real(SCALAR_SUBTRACT, middle, ROUNDER);
        scalings[DATA_NEGATED_ZEROS] = node_reshape(graph_view(middle), 3, shape);
    }
    Node *shifted =
        node_apply_real(SCALAR_ADD, node_apply(SCALAR_MULTIPLY, data, factors), ROUNDER);
    Node *codes = middle ? node_apply(SCALAR_SUBTRACT, shifted, middle) : shifted;
    Node *bytes = graph_view(node_cast(node_reinterpret(codes, DTYPE_INT32), DTYPE_INT8));
    Node *negated = node_apply(SCALAR_SUBTRACT, node_real_like(shifted, ROUNDER), shifted);
    Node *sums = node_reduce(SCALAR_ADD, node_apply(SCALAR_MULTIPLY, negated, scales), 3U << 2);
    scalings[DATA_NEGATED_SUMS] = node_reshape(sums, 3, (int64_t[]){1, rows->shape[1], outer});
    scalings[DATA_SCALES] = node_reshape(graph_view(scales), 3, shape);
    return as_words(node_reshape(bytes, 3, rows->shape));
}

// By batch, panel and word or block.
static Node *as_panels(Node *part) {
    Node *view = graph_in_memory(node_compact(part));
    for (int axis = 2; axis > 0; axis--)
        view->place.strides[axis] = view->shape[axis - 1] > 1 ? view->place.strides[axis - 1] : 0;
    view->place.strides[0] = 0;
    return view;
}

Node *node_encoded_product(Node *data, EncodedNodes weight) {
    Encoding encoding = weight.encoding;
    int last = data->rank - 1;
    int64_t shape[NODE_RANK_LIMIT], words = weight.codes->shape[1];
    memcpy(shape, data->shape, sizeof shape);
    shape[last] = weight.count;
    int64_t rows[] = {1, node_size_of(data, (1U << last) - 1), data->shape[last]};
    int per_word = codes_per_word(encoding.codes);
    int64_t block = data_block(encoding, rows[2]);
    EncodedProduct product = {
        .left = filled_up(node_reshape(graph_in_memory(data), 3, rows), 2, words * per_word),
        .right = as_panels(weight.codes),
        .codes = encoding.codes,
        .words = words};
    if (codes_are_integers(encoding.codes)) {
        product.block_words = words / weight.scales->shape[1];
        product.data_block_words = block / per_word;
        product.scalings[WEIGHT_SCALES] = as_panels(weight.scales);
        product.scalings[WEIGHT_ZEROS] = as_panels(weight.zeros);
    }
    if (weight.sums)
        product.scalings[WEIGHT_SUMS] = as_panels(weight.sums);
    if (encoding.levels) {
        product.left = rounded_rows(product.left, weight, block, product.scalings);
        product.dot = DOT_BYTES | DOT_SIGNED_LEFT |
                      (2 * weight.largest_code * encoding.levels <= INT16_MAX ? DOT_NARROW : 0);
    } else if (product.left->place.strides[2] != 1) {
        product.left = graph_copy(product.left);
    }
    return graph_encoded_product(&product, data->rank, shape);
}
