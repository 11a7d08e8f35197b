// The standard operators of transformers.
#include "frontend/converters/heads.h"

// Back to the rank of input 0.
static void give_heads(Conversion *node, const Wire *wire) {
    give_wire(node, join_heads(node, wire, input(node, 0)));
}

// ---- Attention

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

static const Wire *after_past(Conversion *node, size_t index, size_t past_index) {
    const Wire *present = split_heads(node, input(node, index), "kv_num_heads");
    const Wire *past = optional_input(node, past_index);
    return past ? emit(node, "concatenate((%s, %s), axis=2)", past->hole, present->hole) : present;
}

// A head of the keys or values serves a run of the query's heads.
static const char *for_each_head(Conversion *node, const Wire *shared, const Wire *query) {
    if (shared->shape[1] == 1 || (shared->shape[1] == query->shape[1] && query->shape[1] != -1))
        return shared->hole;
    return emit(node, "@nn.repeat_heads(%s, %s)", shared->hole, query->hole)->hole;
}

// What is added to the scores: -inf for each key that a query does not see. NULL adds nothing.
static const Wire *hide_unless(Conversion *node, const Wire *bias, const char *condition) {
    return emit(node, "where(%s, %s, -#inf)", condition, bias ? bias->hole : "#0");
}

// A mask that is too short hides the remaining keys.
static const Wire *mask_bias(Conversion *node, const char *key_count) {
    const Wire *mask = input(node, MASK);
    mask = mask->dtype == DTYPE_BOOL ? hide_unless(node, NULL, mask->hole)
                                     : cast_to(node, mask, input(node, QUERY)->dtype);
    int last = known_axis(node, mask, -1);
    const char *missing = string_format("%s - %s", key_count, size_hole(node, mask, last));
    return pad_end(node, mask, last, emit(node, "maximum(%s, 0i64)", missing)->hole, "-#inf");
}

// The place of the first query among the keys. The queries come after the past keys, or else are
// the last of the keys that are not padding.
static const char *first_query(Conversion *node, const Wire *query) {
    const Wire *past = optional_input(node, PAST_KEY), *counts = optional_input(node, KEY_COUNTS);
    if (past)
        return size_hole(node, past, 2);
    return counts ? string_format("(%s - %s)", along_axis(node, counts->hole, 0, 4),
                                  size_hole(node, query, 2))
                  : "0i64";
}

// How far each key lies before each query.
static const char *key_distances(Conversion *node, const Wire *query, const char *keys) {
    const char *queries = positions_below(node, size_hole(node, query, 2));
    return emit(node, "expand_dims(%s, axis=1) + %s - %s", queries, first_query(node, query), keys)
        ->hole;
}

// Negative if that side is open.
static int64_t window_size(const Conversion *node, const char *name) {
    int64_t size = int_attribute(node, name, -1);
    if (size < -1)
        refuse(node, "%s is %lld, but must be -1 or more", name, (long long)size);
    return size;
}

static int64_t right_window(const Conversion *node) {
    int64_t size = window_size(node, "right_window_size");
    return int_attribute(node, "is_causal", 0) ? 0 : size;
}

// `right` is the window on that side, as far as the bias must keep to it.
static const Wire *attention_bias(Conversion *node, const Wire *query, const Wire *key,
                                  int64_t right) {
    const char *key_count = size_hole(node, key, 2), *keys = positions_below(node, key_count);
    const Wire *bias = optional_input(node, MASK) ? mask_bias(node, key_count) : NULL;
    int64_t left = window_size(node, "left_window_size");
    const char *distances = left >= 0 || right >= 0 ? key_distances(node, query, keys) : NULL;
    if (left >= 0)
        bias = hide_unless(node, bias, string_format("%s <= %s", distances, number(node, left)));
    if (right >= 0)
        bias = hide_unless(node, bias, string_format("%s >= %s", distances, number(node, -right)));
    const Wire *counts = optional_input(node, KEY_COUNTS);
    if (counts)
        bias = hide_unless(node, bias,
                           string_format("%s < %s", keys, along_axis(node, counts->hole, 0, 4)));
    return bias;
}

// The text of the weights for some scores, in the precision that the node asks for.
static const char *softmax_text(Conversion *node, const char *scores, const Wire *bias) {
    DType precision = dtype_attribute(node, "softmax_precision", input(node, QUERY)->dtype);
    scores = string_format("cast(%s, dtype=%s)", scores, dtype_text(precision));
    if (!bias)
        return string_format("cast(nn.softmax(%s), dtype=$T)", scores);
    return string_format("cast(@nn.masked_softmax(%s, %s), dtype=$T)", scores,
                         cast_to(node, bias, precision)->hole);
}

// The operator's one kernel. A right window that is the same for the whole batch needs no bias.
static const Wire *attend_plainly(Conversion *node, const Wire *query, const Wire *key,
                                  const Wire *value, const char *scale) {
    int64_t right = right_window(node);
    bool has_reach = right >= 0 && right <= INT32_MAX && !optional_input(node, KEY_COUNTS);
    const Wire *bias = attention_bias(node, query, key, has_reach ? -1 : right);
    const char *reach =
        has_reach ? string_format(", %s + %s", first_query(node, query), number(node, right)) : "";
    return emit(node, "nn.attend(%s, %s, %s, %s, %s%s)", query->hole, key->hole,
                cast_to(node, value, query->dtype)->hole, scale, bias ? bias->hole : "#0", reach);
}

static void convert_attention(Conversion *node) {
    require_whole_past(node, PAST_KEY);
    const Wire *query = split_heads(node, input(node, QUERY), "q_num_heads");
    const Wire *key = after_past(node, KEY, PAST_KEY), *value = after_past(node, VALUE, PAST_VALUE);
    const char *scale = has_attribute(node, "scale") ? "#scale=1" : usual_scale(node, query);
    bool is_capped = real_attribute(node, "softcap", 0) > 0;
    const char *capped = is_capped ? "tanh($scores / #softcap=0) * #softcap=0" : "$scores";
    int64_t shape[] = {query->shape[0], query->shape[1], query->shape[2], value->shape[3]};
    int64_t mode = int_attribute(node, "qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
        refuse(node, "qk_matmul_output_mode=%lld is not supported", (long long)mode);
    if (!is_capped && !wants_output(node, 3) &&
        dtype_attribute(node, "softmax_precision", query->dtype) == query->dtype) {
        give_heads(node, assume_shape(node, attend_plainly(node, query, key, value, scale), shape));
        give_wire(node, key);
        give_wire(node, value);
        return;
    }
    const Wire *bias = attention_bias(node, query, key, right_window(node));
    const Wire *const *results =
        emit(node, "@nn.attention(%s, %s, %s, %s, fn ($scores) { %s })", query->hole,
             for_each_head(node, key, query),
             for_each_head(node, cast_to(node, value, query->dtype), query), scale,
             softmax_text(node, capped, bias))
            ->fields;
    give_heads(node, assume_shape(node, results[0], shape));
    give_wire(node, key);
    give_wire(node, value);
    // The mode counts the steps from the scores to the weights.
    const char *stages[] = {"$scores", capped,
                            bias ? string_format("%s + %s", capped, bias->hole) : capped,
                            results[1]->hole};
    give(node, "let $scores = %s; %s", results[2]->hole, stages[mode]);
}

// ---- RotaryEmbedding

static void convert_rotary_embedding(Conversion *node) {
    const Wire *data = split_heads(node, input(node, 0), "num_heads");
    bool looks_up = optional_input(node, 3);
    give_heads(node,
               rotate_features(node, data, looks_up ? "$1[$3]" : "$1", looks_up ? "$2[$3]" : "$2",
                               int_attribute(node, "rotary_embedding_dim", 0),
                               int_attribute(node, "interleaved", 0)));
}

static const Converter rows[] = {
    {"Attention", 3, .convert = convert_attention, .inert = "q_num_heads kv_num_heads",
     .rounds = "0120"},
    {"RotaryEmbedding", 3, .convert = convert_rotary_embedding, .inert = "num_heads",
     .rounds = "0"},
};

CONVERTER_FAMILY(attention, rows);
