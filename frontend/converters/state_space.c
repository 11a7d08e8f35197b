// The layers of linear recurrent models, which take a state and give the next.
#include "frontend/converters/compose.h"

// ---- LinearAttention

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

// From (batch, time, heads * width) to (time, batch, heads, width), in float32.
static const Wire *by_heads(Conversion *node, size_t index, int64_t heads) {
    const Wire *wire = cast_to(node, with_rank(node, input(node, index), 3), DTYPE_FLOAT32);
    const char *width = emit(node, "%s / %s", size_hole(node, wire, 2), number(node, heads))->hole;
    Strings sizes =
        SIZES(size_hole(node, wire, 0), size_hole(node, wire, 1), number(node, heads), width);
    return move_axis(node, reshape_to(node, wire, sizes), 1, 0);
}

static const Wire *repeated_heads(Conversion *node, const Wire *wire, int64_t times) {
    return times == 1
               ? wire
               : emit(node, "repeat(%s, repeats=%lld, axis=2)", wire->hole, (long long)times);
}

typedef struct Heads {
    int64_t queries, keys, states;
} Heads;

static Heads heads_of(const Conversion *node) {
    int64_t values = int_attribute(node, "v_num_heads", 0);
    Heads heads = {required_int_attribute(node, "q_num_heads"),
                   required_int_attribute(node, "kv_num_heads"), values};
    if (heads.keys < 1 || heads.queries < 1 || heads.queries % heads.keys)
        refuse(node, "q_num_heads must be a positive multiple of kv_num_heads");
    if (values < 0 || (values && (heads.queries != heads.keys || values % heads.keys)))
        refuse(node,
               "v_num_heads must be a multiple of kv_num_heads, which q_num_heads then equals");
    heads.states = values ? values : heads.keys;
    return heads;
}

// The state is a matrix for each batch and head, with a row for each element of a key.
static void convert_linear_attention(Conversion *node) {
    enum { GATED_DELTA, LINEAR, GATED, DELTA };
    int rule =
        choice_attribute(node, "update_rule", CHOICES("gated_delta", "linear", "gated", "delta"));
    Heads heads = heads_of(node);
    const Wire *key =
        repeated_heads(node, by_heads(node, KEY, heads.keys), heads.states / heads.keys);
    const Wire *value = by_heads(node, VALUE, heads.states);
    const Wire *query = by_heads(node, QUERY, heads.queries);
    if (heads.states > heads.queries)
        query = repeated_heads(node, query, heads.states / heads.queries);
    const char *batch = size_hole(node, key, 1), *steps = size_hole(node, key, 0);
    const char *count = number(node, heads.states), *rows = size_hole(node, key, 3);
    const char *columns = size_hole(node, value, 3);
    int64_t readers = heads.queries > heads.states ? heads.queries / heads.states : 1;
    query = reshape_to(node, query, SIZES(steps, batch, count, number(node, readers), rows));

    const Wire *past = optional_input(node, PAST_STATE);
    int64_t shape[] = {key->shape[1], heads.states, key->shape[3], value->shape[3]};
    const Wire *first = past ? cast_to(node, with_shape(node, past, 4, shape), DTYPE_FLOAT32)
                             : emit(node, "dyn.zeros([%s, %s, %s, %s], dtype=\"float32\")", batch,
                                    count, rows, columns);
    Wires inputs = {0};
    PUSH(inputs, query);
    PUSH(inputs, emit(node, "expand_dims(%s, axis=4)", key->hole));
    PUSH(inputs, emit(node, "expand_dims(%s, axis=3)", value->hole));
    const char *decayed = "$state", *update = "$x.2";
    if (rule == GATED || rule == GATED_DELTA) {
        PUSH(inputs,
             emit(node, "expand_dims(exp(%s), axis=4)", by_heads(node, DECAY, heads.states)->hole));
        decayed = "$state * $x.3";
    }
    if (rule == DELTA || rule == GATED_DELTA) {
        PUSH(inputs,
             emit(node, "reshape(%s, newshape=[0, 0, -1, 1, 1])", by_heads(node, BETA, 1)->hole));
        update = string_format("$x.%zu * ($x.2 - sum($kept * $x.1, axis=[2], keepdims=True))",
                               inputs.count - 1);
    }
    const Wire *scan = emit(
        node,
        "@scan(fn ($state, $x) { let $kept = %s; let $next = $kept + $x.1 * (%s);"
        "($next, (nn.matmul($x.0, $next), %s)) }, %s, %s)",
        decayed, update, wants_output(node, 2) ? "$next" : "0", first->hole, tuple_text(inputs));
    const Wire *const *stacks = scan->fields[1]->fields;

    double scale = real_attribute(node, "scale", 0);
    const char *factor = scale ? real_hole(node, DTYPE_FLOAT32, scale)
                               : emit(node, "rsqrt(cast(%s, dtype=\"float32\"))", rows)->hole;
    const char *width = emit(node, "%s * %s", number(node, heads.states * readers), columns)->hole;
    const Wire *output =
        move_axis(node, reshape_to(node, stacks[0], SIZES(steps, batch, width)), 0, 1);
    give(node, "cast(%s * %s, dtype=$T)", output->hole, factor);
    DType state_type = (past ? past : input(node, QUERY))->dtype;
    give_wire(node, cast_to(node, scan->fields[0], state_type));
    if (wants_output(node, 2)) {
        const Wire *states = reshape_to(node, stacks[1], SIZES(steps, batch, count, rows, columns));
        give_wire(node, cast_to(node, move_axis(node, states, 0, 1), state_type));
    }
}

// ---- CausalConvWithState

static void convert_causal_conv(Conversion *node) {
    const Wire *data = with_rank(node, input(node, 0), 3),
               *weight = with_rank(node, input(node, 1), 3);
    int64_t dilation = int_attribute(node, "dilation", 1), channels = weight->shape[0];
    if (dilation < 1 || dilation > INT32_MAX || weight->shape[2] == 0)
        refuse(node, "the dilation and the kernel's size must be at least 1");
    const char *history =
        emit(node, "(%s - 1i64) * %s", size_hole(node, weight, 2), number(node, dilation))->hole;
    const Wire *past = optional_input(node, 3);
    if (past)
        past = reshape_to(node, past,
                          SIZES(size_hole(node, past, 0), size_hole(node, past, 1), history));
    else
        past = emit(node, "dyn.zeros([%s, %s, %s], dtype=$T)", size_hole(node, data, 0),
                    size_hole(node, data, 1), history);
    const Wire *all = emit(node, "concatenate((%s, %s), axis=2)", past->hole, data->hole);
    const char *length = size_hole(node, data, 2);
    // A convolution needs a known number of groups, and data that is as long as its window.
    const Wire *sums =
        channels > 0 && data->shape[2] > 0
            ? emit(node, "nn.conv1d(%s, %s, dilation=[%lld], groups=%lld)", all->hole, weight->hole,
                   (long long)dilation, (long long)channels)
            : emit(node,
                   "sum(take(%s, expand_dims(%s * %s, axis=1) + %s, axis=2, mode=\"fast\") *"
                   "transpose(%s, axes=[0, 2, 1]), axis=[2])",
                   all->hole, positions_below(node, size_hole(node, weight, 2)),
                   number(node, dilation), positions_below(node, length), weight->hole);
    if (optional_input(node, 2))
        sums = emit(node, "%s + expand_dims($2, axis=1)", sums->hole);
    if (choice_attribute(node, "activation", CHOICES("none", "silu", "swish")))
        sums = emit(node, "%s * sigmoid(%s)", sums->hole, sums->hole);
    give_wire(node, sums);
    give_wire(node, subscript_axis(node, all, 2, string_format("(%s):", length)));
}

// ---- LogCumSumExp

static void convert_log_cum_sum_exp(Conversion *node) {
    const Wire *data = input(node, 0);
    int axis = known_axis(node, data, int_attribute(node, "axis", 0));
    const Wire *rows = move_axis(node, data, axis, 0);
    const Wire *sums =
        emit(node,
             "let $rows = %s;"
             "reshape_like(@scan(fn ($total, $x) {"
             "let $next = logsumexp(stack(($total, $x)), axis=[0]); ($next, $next) },"
             "full_like(sum($rows[:1], axis=[0]), #-inf), $rows).1, $rows)",
             rows->hole);
    give_wire(node, move_axis(node, with_rank(node, sums, data->rank), 0, axis));
}

static const Converter rows[] = {
    {"LinearAttention", 3, .convert = convert_linear_attention, .inert = "chunk_size"},
    {"CausalConvWithState", 2, .convert = convert_causal_conv, .rounds = "0"},
    {"LogCumSumExp", 1, .convert = convert_log_cum_sum_exp, .rounds = "0"},
};

CONVERTER_FAMILY(state_space, rows);
