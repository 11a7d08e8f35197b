// Scaled dot-product attention.
#include "kernel/attention.h"

#include "ops/elements.h"
#include "runtime/limits.h"

#include <math.h>

enum { QUERY, KEY, VALUE, SCALE, BIAS, REACH };

static void match_sizes(const Call *call, int64_t *size, int64_t other, const char *what) {
    if (sizes_differ(*size, other))
        reject(call, "%s: %lld is not %lld", what, (long long)*size, (long long)other);
    *size = size_merge(*size, other);
}

static void rule_attend(Call *call) {
    require_class(call, QUERY, ON_FLOATS, "the query");
    for (size_t i = KEY; i <= BIAS; i++)
        require_same_dtype(call, QUERY, i);
    operand_of_rank(call, SCALE, 0, "the scale");
    if (call->operand_count > REACH) {
        require_class(call, REACH, 1 << CLASS_SIGNED, "the reach");
        operand_of_rank(call, REACH, 0, "the reach");
    }
    Shape query = operand_shape(call, QUERY);
    if (has_rank(query) && query.rank < 2)
        reject(call, "the query has rank %d, but needs axes of positions and features", query.rank);
    if (!has_rank(query)) {
        give(call, operand_dtype(call, QUERY), query);
        return;
    }
    int rank = query.rank;
    Shape key = operand_of_rank(call, KEY, rank, "the key");
    Shape value = operand_of_rank(call, VALUE, rank, "the value");
    for (int axis = 0; axis < rank - 1; axis++)
        match_sizes(call, &key.sizes[axis], value.sizes[axis],
                    "the key and the value differ in size");
    for (int axis = 0; axis < rank - 3; axis++)
        match_sizes(call, &query.sizes[axis], key.sizes[axis],
                    "the query and the key differ in batch");
    match_sizes(call, &query.sizes[rank - 1], key.sizes[rank - 1],
                "the query and the key differ in features");
    int64_t heads = rank > 2 ? query.sizes[rank - 3] : 1,
            shared = rank > 2 ? key.sizes[rank - 3] : 1;
    if (is_known(heads) && is_known(shared) && (shared ? heads % shared : heads))
        reject(call, "the query's %lld heads are no multiple of the key's %lld", (long long)heads,
               (long long)shared);
    query.sizes[rank - 1] = key.sizes[rank - 2];
    require_broadcast_to(call, operand_shape(call, BIAS), query);
    query.sizes[rank - 1] = value.sizes[rank - 1];
    give(call, operand_dtype(call, QUERY), query);
}

static double score_at(const Call *call, int64_t query_row, int64_t key_row) {
    const Tensor *query = call->operands[QUERY], *key = call->operands[KEY];
    int64_t depth = query->shape[query->rank - 1];
    double sum = 0;
    for (int64_t i = 0; i < depth; i++)
        sum += real_at(query, query_row * depth + i) * real_at(key, key_row * depth + i);
    return sum * real_at(call->operands[SCALE], 0);
}

// Turns scores into their powers below the largest, and returns the sum of those; 1 in place of 0.
static double raise_scores(double *scores, int64_t count) {
    double largest = -INFINITY, total = 0;
    for (int64_t j = 0; j < count; j++)
        largest = fmax(largest, scores[j]);
    for (int64_t j = 0; j < count; j++)
        total += scores[j] = exp(scores[j] - (largest == -INFINITY ? 0 : largest));
    return total == 0 ? 1 : total;
}

static void compute_attend(const Call *call, Tensor *result) {
    const Tensor *key = call->operands[KEY], *value = call->operands[VALUE];
    int rank = result->rank;
    int64_t queries = result->shape[rank - 2], keys = key->shape[rank - 2];
    int64_t width = result->shape[rank - 1];
    int64_t group = rank > 2 ? result->shape[rank - 3] / key->shape[rank - 3] : 1;
    int64_t reach = call->operand_count > REACH ? integer_at(call->operands[REACH], 0) : INT64_MAX;
    Layout bias = layout_of(call->operands[BIAS], rank);
    Room room;
    double *scores = room_for(&room, (size_t)keys * sizeof *scores);
    for (int64_t row = 0; row < result->count / width; row++) {
        stop_poll_running();
        int64_t first_key = row / queries / group * keys, first_bias = 0;
        for (int64_t axis = rank - 2, rest = row; axis >= 0; rest /= result->shape[axis--])
            first_bias += rest % result->shape[axis] * bias.strides[axis];
        for (int64_t j = 0; j < keys; j++)
            scores[j] =
                j - row % queries > reach
                    ? -INFINITY
                    : score_at(call, row, first_key + j) +
                          real_at(call->operands[BIAS], first_bias + j * bias.strides[rank - 1]);
        double total = raise_scores(scores, keys);
        for (int64_t i = 0; i < width; i++) {
            double sum = 0;
            for (int64_t j = 0; j < keys; j++)
                sum += scores[j] * real_at(value, (first_key + j) * width + i);
            set_real(result, row * width + i, sum / total);
        }
    }
}

// Gives a node the axes of kernel/attention.h. It has `heads` of its own or a single one, and the
// query's batch axes or none that are longer than 1.
static Node *by_groups(Node *node, Size heads) {
    int rank = node->rank;
    Size own = rank > 2 ? node->shape[rank - 3] : 1;
    if (!size_is_plain(own) || !size_is_plain(heads))
        node_require_plain(node);
    heads = own == 1 ? 1 : heads;
    int64_t shape[] = {rank > 3 ? node_size_of(node, (1U << (rank - 3)) - 1) : 1, heads,
                       own / heads, rank > 1 ? node->shape[rank - 2] : 1,
                       rank ? node->shape[rank - 1] : 1};
    return node_reshape(node, ATTENTION_RANK, shape);
}

static Node *lower_attend(const Call *call) {
    Node *query = call->nodes[QUERY], *key = call->nodes[KEY], *bias = call->nodes[BIAS];
    int rank = query->rank;
    if (bias->rank > 3 && node_size_of(bias, (1U << (bias->rank - 3)) - 1) != 1) {
        int64_t shape[NODE_RANK_LIMIT];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] =
                axis < rank - 3 ? query->shape[axis] : bias->shape[axis - rank + bias->rank];
        bias = node_broadcast(bias, rank, shape);
    }
    Size heads = rank > 2 ? key->shape[rank - 3] : 1;
    Attention attention = {.scale = call->nodes[SCALE]};
    attention.query = by_groups(query, heads);
    attention.key = by_groups(key, heads);
    attention.value = by_groups(call->nodes[VALUE], heads);
    attention.bias = by_groups(bias, heads);
    if (call->operand_count > REACH)
        attention.reach = node_cast(call->nodes[REACH], DTYPE_INT64);
    return node_attention(attention);
}

static double attend_terms(const Expr *use) {
    const Type *key = use_operand_type(use, KEY);
    return 2 * (double)key->tensor.dims[key->tensor.rank - 2].size;
}

static Expr *compose_attend(Derivation *self) {
    const Call *call = derivation_call(self);
    int rank = call->operands[QUERY]->rank;
    derivation_name(self, "scale", self->operands.items[SCALE]);
    derivation_name(self, "bias", self->operands.items[BIAS]);
    if (rank > 2 &&
        (!is_known(call->operands[KEY]->shape[rank - 3]) ||
         call->operands[KEY]->shape[rank - 3] != call->operands[QUERY]->shape[rank - 3]))
        derive(self,
               "let %%heads = shape_of(%%a)[-3];"
               "let %%shared = arange(0, %%heads, 1, dtype=\"int32\") * shape_of(%%b)[-3]"
               " / maximum(%%heads, 1);"
               "let %%b = take(%%b, %%shared, axis=-3); let %%c = take(%%c, %%shared, axis=-3);");
    derive(self, "let %%scores = nn.matmul(%%a, %%b, transpose_b=True) * %%scale + %%bias;");
    if (self->operands.count > REACH) {
        derivation_name(self, "reach", self->operands.items[REACH]);
        derive(
            self,
            "let %%queries = arange(0, shape_of(%%a)[-2], 1, dtype=\"int64\");"
            "let %%ahead = arange(0, shape_of(%%b)[-2], 1, dtype=\"int64\") - %%queries[:, None];"
            "let %%scores = where(%%ahead > cast_like(%%reach, %%ahead), -inff, %%scores);");
    }
    return derive(
        self, "let %%is_blind = all(%%scores == -inff, axis=[-1], keepdims=True);"
              "nn.matmul(where(%%is_blind, 0f, nn.softmax(where(%%is_blind, 0f, %%scores))), %%c)");
}

static const Operator rows[] = {{
    .name = "nn.attend",
    .help = "nn.attend(query, key, value, scale, bias[, reach]): softmax(query key' * scale + "
            "bias) value",
    .least_arguments = REACH,
    .most_arguments = REACH + 1,
    .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC | TRAIT_ACCUMULATES,
    .rule = rule_attend,
    .compute = compute_attend,
    .lower = lower_attend,
    .compile_cost = 32,
    .terms = attend_terms,
    .compose = compose_attend,
}};

const Family attention_family = {rows, COUNT_OF(rows)};
