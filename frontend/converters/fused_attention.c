// ONNX Runtime's own operators of transformers.
#include "frontend/converters/heads.h"

// Exporters spell out options at the value that turns them off.
static void require_off(const Conversion *node, const char *name) {
    if (int_attribute(node, name, 0) > 0)
        refuse(node, "%s is not supported", name);
}

// A scale of 0 stands for the usual one.
static const char *scale_text(Conversion *node, const Wire *query) {
    return real_attribute(node, "scale", 0) != 0 ? "#scale=1" : usual_scale(node, query);
}

// `bias` and `reach` may be NULL.
static void give_attended(Conversion *node, const Wire *const heads[3], const Wire *bias,
                          const char *reach) {
    const Wire *query = heads[0];
    const Wire *result = emit(node, "nn.attend(%s, %s, %s, %s, %s%s)", query->hole, heads[1]->hole,
                              heads[2]->hole, scale_text(node, query), bias ? bias->hole : "#0",
                              reach ? string_format(", %s", reach) : "");
    give_wire(node, join_heads(node, result, &(Wire){.rank = 3}));
}

static const Wire *plus(Conversion *node, const Wire *a, const Wire *b) {
    return a && b ? emit(node, "%s + %s", a->hole, b->hole) : a ? a : b;
}

// ---- Attention and MultiHeadAttention

// The mask has a flag for each key, or for each query and key. Or it has the number of keys in each
// sequence, which their first positions may follow.
static const Wire *padding_bias(Conversion *node, const Wire *mask, const Wire *key) {
    double fill = real_attribute(node, "mask_filter_value", -10000);
    if (!mask)
        return NULL;
    if (known_rank(node, mask) < 1 || mask->rank > 3)
        refuse(node, "a mask of rank %d is not supported", mask->rank);
    const Wire *is_seen =
        mask->rank > 1
            ? emit(node, "cast(%s, dtype=\"int64\") > 0i64", mask->hole)
            : emit(node,
                   "let $count = %s; let $keys = %s; let $ends = cast(%s, dtype=\"int64\");"
                   "assert(%s == $count || %s == 2i64 * $count,"
                   "       message=\"the mask needs one or two numbers for each sequence\");"
                   "let $starts = concatenate(($ends, $ends * 0i64))[$count:2i64 * $count];"
                   "$keys < expand_dims($ends[:$count], axis=1) &&"
                   "$keys >= expand_dims($starts, axis=1)",
                   size_hole(node, key, 0), positions_below(node, size_hole(node, key, 2)),
                   mask->hole, size_hole(node, mask, 0), size_hole(node, mask, 0));
    return emit(node, "expand_dims(where(%s, #0, %s), axis=1, num_newaxis=%d)", is_seen->hole,
                real_hole(node, key->dtype, fill), mask->rank == 3 ? 1 : 2);
}

// Appends the new keys and values to the past ones, which may be NULL, and attends.
static void attend_after(Conversion *node, const Wire *heads[3], const Wire *const past[2],
                         const Wire *mask, const Wire *bias) {
    for (int i = 0; i < 2 && past[0] && past[1]; i++)
        heads[1 + i] =
            emit(node, "concatenate((%s, %s), axis=2)", past[i]->hole, heads[1 + i]->hole);
    const char *reach = !int_attribute(node, "unidirectional", 0) ? NULL
                        : past[0]                                 ? size_hole(node, past[0], 2)
                                                                  : "0i64";
    give_attended(node, heads, plus(node, padding_bias(node, mask, heads[1]), bias), reach);
}

static void convert_projected_attention(Conversion *node) {
    enum { DATA, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    require_off(node, "do_rotary");
    require_off(node, "past_present_share_buffer");
    const Wire *all =
        times_matrix(node, with_rank(node, input(node, DATA), 3), input(node, WEIGHTS));
    Ints sizes = ints_attribute(node, "qkv_hidden_sizes");
    if (sizes.count && (sizes.count != 3 || (uint64_t)sizes.items[0] > INT32_MAX ||
                        sizes.items[1] != sizes.items[0]))
        refuse(node, "qkv_hidden_sizes needs three sizes, the first two of them equal");
    const Wire *const *parts =
        emit(node, "split(%s, indices_or_sections=%s, axis=2)",
             plus(node, all, optional_input(node, BIAS))->hole,
             sizes.count ? ints_text(INTS(sizes.items[0], 2 * sizes.items[0])) : "3")
            ->fields;
    const Wire *heads[3], *past[2] = {NULL, NULL};
    for (int i = 0; i < 3; i++)
        heads[i] = split_heads(node, parts[i], "num_heads");
    for (int i = 0; i < 2 && optional_input(node, PAST); i++)
        past[i] = emit(node, "%s[%d]", with_rank(node, input(node, PAST), 5)->hole, i);
    attend_after(node, heads, past, optional_input(node, MASK), optional_input(node, SCORE_BIAS));
    if (wants_output(node, 1))
        give(node, "stack((%s, %s), axis=0)", heads[1]->hole, heads[2]->hole);
}

// Keys and values that are split into heads already have had their bias.
static void convert_multi_head_attention(Conversion *node) {
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    const Wire *past[] = {optional_input(node, PAST_KEY), optional_input(node, PAST_VALUE)};
    require_whole_past(node, PAST_KEY);
    const Wire *query = with_rank(node, input(node, QUERY), 3), *heads[3];
    const char *width = size_hole(node, query, 2);
    const char *ranges[] = {string_format(":%s", width),
                            string_format("%s:2i64 * %s", width, width),
                            string_format("2i64 * %s:", width)};
    for (size_t i = 0; i < 3; i++) {
        const Wire *part = i ? input(node, i) : query;
        if (optional_input(node, BIAS) && known_rank(node, part) == 3)
            part = emit(node, "%s + $3[%s]", part->hole, ranges[i]);
        heads[i] = split_heads(node, part, "num_heads");
    }
    attend_after(node, heads, past, optional_input(node, MASK), optional_input(node, SCORE_BIAS));
    give_wire(node, heads[KEY]);
    give_wire(node, heads[VALUE]);
}

// ---- RotaryEmbedding

// `positions` is by batch and position.
static const Wire *rotate_at(Conversion *node, const Wire *data, const char *positions,
                             size_t cosines, int64_t width, const char *interleaved) {
    const char *cosine = emit(node, "$%zu[%s]", cosines, positions)->hole;
    const char *sine = emit(node, "$%zu[%s]", cosines + 1, positions)->hole;
    return rotate_features(node, data, cosine, sine, width, int_attribute(node, interleaved, 0));
}

// Twice the width of the tables of cosines.
static int64_t rotated_width(Conversion *node, size_t cosines) {
    int64_t pairs = with_rank(node, input(node, cosines), 2)->shape[1];
    if (pairs < 1 || pairs > INT32_MAX)
        refuse(node, "the width of cos_cache must be known before the model runs");
    return 2 * pairs;
}

static void convert_rotary_embedding(Conversion *node) {
    enum { DATA, POSITIONS, COSINES };
    require_off(node, "is_packed_batching");
    const Wire *data = input(node, DATA), *heads, *positions = input(node, POSITIONS);
    int64_t width = int_attribute(node, "rotary_embedding_dim", 0);
    if (int_attribute(node, "num_heads", 0) || known_rank(node, data) != 3)
        heads = split_heads(node, data, "num_heads");
    else
        heads =
            emit(node, "transpose(reshape($0, newshape=[0, 0, -4, -1, %lld]), axes=[0, 2, 1, 3])",
                 (long long)rotated_width(node, COSINES));
    if (known_rank(node, positions) < 2) // only the first one
        positions = emit(node, "expand_dims(%s + %s, axis=0)", number_of(node, positions),
                         positions_below(node, size_hole(node, heads, 2)));
    heads = rotate_at(node, heads, positions->hole, COSINES, width, "interleaved");
    give_wire(node, join_heads(node, heads, data));
}

// ---- GroupQueryAttention

enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_KEYS, TOTAL, COSINES, SCORE_BIAS = 10 };

static void take_groups(Conversion *node, const Wire *heads[3]) {
    const Wire *query = with_rank(node, input(node, QUERY), 3);
    if (optional_input(node, KEY)) {
        heads[QUERY] = split_heads(node, query, "num_heads");
        for (size_t i = KEY; i <= VALUE; i++)
            heads[i] = split_heads(node, with_rank(node, input(node, i), 3), "kv_num_heads");
        return;
    }
    int64_t own = required_int_attribute(node, "num_heads");
    int64_t shared = required_int_attribute(node, "kv_num_heads");
    if ((uint64_t)own > INT32_MAX || (uint64_t)shared > INT32_MAX)
        refuse(node, "the numbers of heads are out of range");
    const Wire *const *parts =
        emit(node,
             "split(transpose(reshape(%s, newshape=[0, 0, -4, %lld, -1]), axes=[0, 2, 1, 3]),"
             "indices_or_sections=%s, axis=1)",
             query->hole, (long long)own + 2LL * shared, ints_text(INTS(own, own + shared)))
            ->fields;
    memcpy(heads, parts, 3 * sizeof *heads);
}

// The cache with each sequence's new rows behind its `earlier` ones, and zeros behind those. A past
// that is longer than the total is a buffer of fixed size, and keeps that.
static const Wire *updated_cache(Conversion *node, const Wire *past, const Wire *fresh,
                                 const char *earlier, const char *places) {
    const char *count = size_hole(node, fresh, 2), *kept = past ? size_hole(node, past, 2) : "0i64";
    const Wire *all =
        past ? emit(node, "concatenate((%s, %s), axis=2)", past->hole, fresh->hole) : fresh;
    const char *behind = emit(node, "expand_dims(%s - %s, axis=1)", places, earlier)->hole;
    const Wire *rows = emit(node, "where(%s < 0i64, %s, %s + minimum(%s, %s - 1i64))", behind,
                            places, kept, behind, count);
    const char *shape =
        string_format("[%s, %s, %s, %s]", size_hole(node, fresh, 0), size_hole(node, fresh, 1),
                      size_hole(node, rows, 2), size_hole(node, fresh, 3));
    const Wire *cache =
        emit(node,
             "where(expand_dims(%s < %s, axis=3),"
             "gather(%s, dyn.broadcast_to(expand_dims(%s, axis=3), %s), axis=2), #0)",
             behind, count, all->hole, rows->hole, shape);
    return assume_shape(node, cache,
                        (int64_t[]){fresh->shape[0], fresh->shape[1], -1, fresh->shape[3]});
}

// A first prompt fills the cache from its start, however it is padded.
static const char *earlier_counts(Conversion *node, const Wire *query, const char *total) {
    const Wire *past = optional_input(node, PAST_KEY);
    return emit(
               node,
               "let $count = %s; let $totals = reshape(cast($5, dtype=\"int64\"), newshape=[-1, "
               "1]) + 1i64;"
               "let $earlier = where($count == %s, 0i64, $totals - $count);"
               "assert(all($earlier >= 0i64 && $earlier <= %s && $totals <= %s),"
               "       message=\"seqlens_k does not fit the past and the total length\"); $earlier",
               size_hole(node, query, 2), total, past ? size_hole(node, past, 2) : "0i64", total)
        ->hole;
}

static void convert_group_query_attention(Conversion *node) {
    require_off(node, "smooth_softmax");
    require_off(node, "qk_output");
    require_off(node, "sliding_window_cache");
    if (real_attribute(node, "softcap", 0) > 0 || !int_attribute(node, "causal", 1))
        refuse(node, "only causal attention without softcap is supported");
    const Wire *heads[3],
        *past[] = {optional_input(node, PAST_KEY), optional_input(node, PAST_VALUE)};
    require_whole_past(node, PAST_KEY);
    take_groups(node, heads);
    for (int i = 0; i < 2 && past[0]; i++)
        past[i] = with_rank(node, past[i], 4);
    const char *total = number_of(node, input(node, TOTAL));
    const char *earlier = earlier_counts(node, heads[QUERY], total);
    const char *positions =
        emit(node, "%s + %s", earlier, positions_below(node, size_hole(node, heads[QUERY], 2)))
            ->hole;
    for (int i = QUERY; i <= KEY && int_attribute(node, "do_rotary", 0); i++)
        heads[i] = rotate_at(node, heads[i], positions, COSINES, rotated_width(node, COSINES),
                             "rotary_interleaved");
    ignore_input(node, COSINES);
    ignore_input(node, COSINES + 1);
    const char *length =
        past[0] ? emit(node, "maximum(%s, %s)", total, size_hole(node, past[0], 2))->hole : total;
    const char *places = positions_below(node, length);
    const Wire *caches[2];
    for (int i = 0; i < 2; i++) {
        caches[i] = updated_cache(node, past[i], heads[KEY + i], earlier, places);
        heads[KEY + i] = subscript_axis(node, caches[i], 2, string_format(":%s", total));
    }
    int64_t window = int_attribute(node, "local_window_size", -1);
    const Wire *bias = emit(
        node,
        "let $distance = expand_dims(%s, axis=2) - %s;"
        "expand_dims(where($distance >= 0i64 && $distance < %s, #0, -#inf), axis=1)",
        positions, positions_below(node, total), number(node, window < 0 ? INT64_MAX : window));
    give_attended(node, heads, plus(node, bias, optional_input(node, SCORE_BIAS)),
                  string_format("max(%s, allow_empty=True)", earlier));
    give_wire(node, caches[0]);
    give_wire(node, caches[1]);
}

static const Converter rows[] = {
    {ORT "Attention", 2, .convert = convert_projected_attention, .inert = "rotary_embedding_dim",
     .rounds = "0"},
    {ORT "MultiHeadAttention", 3, .convert = convert_multi_head_attention, .rounds = "0"},
    {ORT "RotaryEmbedding", 4, .convert = convert_rotary_embedding, .inert = "scale",
     .rounds = "0"},
    {ORT "GroupQueryAttention", 1, .convert = convert_group_query_attention,
     .inert = "rotary_interleaved", .rounds = "0"},
};

CONVERTER_FAMILY(fused_attention, rows);
