#include "kernel/attention.h"

#include "base/arithmetic.h"
#include "kernel/graph.h"

#include <math.h>

static Node *reshape3(Node *node, Size batches, Size rows, Size columns) {
    return node_reshape(node, 3, (int64_t[]){batches, rows, columns});
}

static Node *hide_past_reach(Node *scores, Node *reach) {
    Node *keys = node_positions(scores, DTYPE_INT32, 1U << FEATURE_AXIS);
    Node *queries = node_positions(scores, DTYPE_INT32, 1U << POSITION_AXIS);
    Node *distances = node_apply(SCALAR_SUBTRACT, keys, queries);
    reach = node_apply_real(SCALAR_MAXIMUM, node_apply_real(SCALAR_MINIMUM, reach, INT32_MAX),
                            INT32_MIN);
    Node *is_seen = node_apply(SCALAR_LESS_EQUAL, distances, node_cast(reach, DTYPE_INT32));
    return node_select(is_seen, scores, node_real_like(scores, -INFINITY));
}

// `x` where it is not `avoided`.
static Node *replace(Node *x, double avoided, double replacement) {
    Node *is_avoided = node_apply_real(SCALAR_EQUAL, x, avoided);
    return node_select(is_avoided, node_real_like(x, replacement), x);
}

// A group's queries are further rows, so keys and values are read where they lie.
static Node *by_products(Attention a) {
    const int64_t *shape = a.query->shape;
    Size heads = node_size_of(a.query, (1U << GROUP_AXIS) - 1), keys = a.key->shape[POSITION_AXIS];
    Size rows = node_size_of(a.query, 1U << GROUP_AXIS | 1U << POSITION_AXIS);
    Size width = a.value->shape[FEATURE_AXIS];
    Node *queries = reshape3(a.query, heads, rows, shape[FEATURE_AXIS]);
    Node *scores = node_product(queries, reshape3(a.key, heads, keys, a.key->shape[FEATURE_AXIS]));
    scores = node_reshape(scores, ATTENTION_RANK,
                          (int64_t[]){shape[0], shape[1], shape[2], shape[3], keys});
    scores = node_apply(SCALAR_ADD, node_apply(SCALAR_MULTIPLY, scores, a.scale), a.bias);
    if (a.reach)
        scores = hide_past_reach(scores, a.reach);
    Node *largest = replace(node_reduce(SCALAR_MAXIMUM, scores, 1U << FEATURE_AXIS), -INFINITY, 0);
    Node *powers = node_apply(SCALAR_EXP, node_apply(SCALAR_SUBTRACT, scores, largest), NULL);
    Node *totals = replace(node_reduce(SCALAR_ADD, powers, 1U << FEATURE_AXIS), 0, 1);
    Node *values = node_transpose(reshape3(a.value, heads, a.value->shape[POSITION_AXIS], width),
                                  (int[]){0, 2, 1});
    Node *sums = node_product(reshape3(powers, heads, rows, keys), values);
    return node_apply(SCALAR_DIVIDE, sums, reshape3(totals, heads, rows, 1));
}

// By batch, head, panel, feature, and key within the panel.
static Node *key_panels(Node *key) {
    const Target *target = &key->graph->target;
    int64_t width = target->vector_bytes / (int64_t)sizeof(float) *
                    (target->vector_registers / REGISTERS_PER_PANEL_VECTOR);
    int64_t panels = divide_up(key->shape[POSITION_AXIS], width), widths[2 * ATTENTION_RANK] = {0};
    widths[2 * POSITION_AXIS + 1] = panels * width - key->shape[POSITION_AXIS];
    key = node_pad(key, widths, node_literal(key->graph, key->dtype, (Element){0}));
    key = node_reshape(
        key, ATTENTION_RANK,
        (int64_t[]){key->shape[0], key->shape[1], panels, width, key->shape[FEATURE_AXIS]});
    return graph_copy(node_transpose(key, (int[]){0, 1, 2, 4, 3}));
}

// A view in memory whose last axis has a stride of 1, or of 0 if that is allowed.
static Node *with_adjacent_elements(Node *node, bool may_repeat) {
    node = graph_in_memory(node);
    int64_t stride = node->place.strides[node->rank - 1];
    return stride == 1 || (may_repeat && node->shape[node->rank - 1] == 1) ? node
                                                                           : graph_copy(node);
}

static Node *as_a_stage(Attention a) {
    Graph *graph = a.query->graph;
    int64_t shape[ATTENTION_RANK];
    memcpy(shape, a.query->shape, sizeof shape);
    shape[FEATURE_AXIS] = a.key->shape[POSITION_AXIS];
    bool is_one = shape[POSITION_AXIS] == 1;
    if (a.reach && !is_one) // the stage skips hidden values, though 0 times infinity is NaN
        node_require_finite(a.value);
    Node *reach = a.reach ? a.reach : node_literal(graph, DTYPE_INT64, (Element){INT64_MAX});
    Node *rest = graph_node(graph, NODE_ATTENTION, DTYPE_FLOAT32, 0, NULL);
    rest->operands[0] = node_broadcast(with_adjacent_elements(a.bias, true), ATTENTION_RANK, shape);
    rest->operands[1] = graph_in_memory(a.scale);
    rest->operands[2] = graph_in_memory(reach);
    shape[FEATURE_AXIS] = a.value->shape[FEATURE_AXIS];
    Node *result = graph_node(graph, NODE_ATTENTION, DTYPE_FLOAT32, ATTENTION_RANK, shape);
    result->operands[0] = with_adjacent_elements(a.query, false);
    result->operands[1] = is_one ? with_adjacent_elements(a.key, false) : key_panels(a.key);
    result->operands[2] = with_adjacent_elements(a.value, false);
    graph_schedule_apart(result, rest);
    return graph_view(result);
}

// Its sizes must be plain, since the product of a symbolic one would overflow.
static bool is_large(Attention a) {
    enum { FEWEST_QUERIES = 24, FEWEST_SCORES = 1 << 15, LONG_CACHE_BYTES = 64 << 10 };
    int64_t queries = a.query->shape[POSITION_AXIS], keys = a.key->shape[POSITION_AXIS];
    if (queries > 1)
        return queries >= FEWEST_QUERIES && queries * keys >= FEWEST_SCORES;
    return a.query->shape[GROUP_AXIS] <= FEWEST_QUERIES &&
           node_count(a.key) * (int64_t)sizeof(float) >= LONG_CACHE_BYTES;
}

Node *node_attention(Attention a) {
    enum { MOST_KEY_FEATURES = 512 };
    bool has_kernel = a.query->graph->has_stock && a.query->dtype == DTYPE_FLOAT32 &&
                      a.query->shape[FEATURE_AXIS] <= MOST_KEY_FEATURES &&
                      a.value->shape[FEATURE_AXIS] <= ATTENTION_FEATURE_LIMIT &&
                      !node_is_symbolic(a.query) && !node_is_symbolic(a.key) &&
                      !node_is_symbolic(a.value) && !node_is_symbolic(a.bias);
    return has_kernel && is_large(a) ? as_a_stage(a) : by_products(a);
}
