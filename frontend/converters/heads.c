#include "frontend/converters/heads.h"

const Wire *split_heads(Conversion *node, const Wire *wire, const char *attribute) {
    if (known_rank(node, wire) == 4)
        return wire;
    if (wire->rank != 3)
        refuse(node, "an input has rank %d, not 3 or 4", wire->rank);
    return emit(node, "transpose(reshape(%s, newshape=[0, 0, -4, %lld, -1]), axes=[0, 2, 1, 3])",
                wire->hole, (long long)required_int_attribute(node, attribute));
}

const Wire *join_heads(Conversion *node, const Wire *wire, const Wire *like) {
    if (like->rank == 4)
        return wire;
    return emit(node, "reshape(transpose(%s, axes=[0, 2, 1, 3]), newshape=[0, 0, -3])", wire->hole);
}

const char *usual_scale(Conversion *node, const Wire *query) {
    return string_format("rsqrt(cast(%s, dtype=$T))", size_hole(node, query, 3));
}

void require_whole_past(const Conversion *node, size_t index) {
    if (!optional_input(node, index) != !optional_input(node, index + 1))
        refuse(node, "past_key and past_value must be given together");
}

const Wire *rotate_features(Conversion *node, const Wire *data, const char *cosine,
                            const char *sine, int64_t width, bool is_interleaved) {
    const Wire *pairs = width ? slice_axis(node, data, 3, 0, width) : data;
    int axis = is_interleaved ? 4 : 3;
    pairs = emit(node, "reshape(%s, newshape=[0, 0, 0, -4, %s])", pairs->hole,
                 is_interleaved ? "-1, 2" : "2, -1");
    const char *real = subscript_axis(node, pairs, axis, "0")->hole;
    const char *imaginary = subscript_axis(node, pairs, axis, "1")->hole;
    const Wire *rotated =
        emit(node,
             "let $x = %s; let $y = %s;"
             "let $cos = expand_dims(%s, axis=1); let $sin = expand_dims(%s, axis=1);"
             "reshape(stack(($cos * $x - $sin * $y, $sin * $x + $cos * $y), axis=%d),"
             "newshape=[0, 0, 0, -3])",
             real, imaginary, cosine, sine, axis);
    if (!width || width == data->shape[3])
        return rotated;
    return emit(node, "concatenate((%s, %s), axis=3)", rotated->hole,
                slice_axis(node, data, 3, width, INT64_MAX)->hole);
}
