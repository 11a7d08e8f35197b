#include "frontend/converters/compose.h"

#include "frontend/importer.h"

const Wire *ints_operand(Conversion *node, size_t index, const char *attribute) {
    if (has_attribute(node, attribute))
        return emit(node, "%s", ints_hole(node, ints_attribute(node, attribute)));
    return optional_input(node, index);
}

int choice_attribute(const Conversion *node, const char *name, const char *const *choices) {
    const char *written = string_attribute(node, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (!*written || string_equal(written, choices[i]))
            return i;
    refuse(node, "%s=\"%s\" is not supported", name, written);
}

DType dtype_attribute(const Conversion *node, const char *name, DType fallback) {
    int64_t code = int_attribute(node, name, 0);
    return code ? dtype_from_onnx(node, code) : fallback;
}

const Wire *stashed(Conversion *node, const Wire *wire) {
    bool is_double = dtype_attribute(node, "stash_type", DTYPE_FLOAT32) == DTYPE_FLOAT64;
    return is_double && dtype_is_float(wire->dtype) ? cast_to(node, wire, DTYPE_FLOAT64) : wire;
}

Ints axes_from(int first, int rank) {
    Ints axes = {0};
    for (int axis = first; axis < rank; axis++)
        PUSH(axes, axis);
    return axes;
}

Ints axes_attribute(const Conversion *node, const Wire *wire) {
    Ints named = ints_attribute(node, "axes"), axes = {0};
    if (named.count > (size_t)known_rank(node, wire))
        refuse(node, "it names %zu axes of a tensor of rank %d", named.count, wire->rank);
    EACH(i, named)
        PUSH(axes, known_axis(node, wire, named.items[i]));
    return named.count ? axes : axes_from(0, wire->rank);
}

Ints distinct_axes(const Conversion *node, const Wire *wire, Ints axes) {
    if (wire->rank <= 0)
        return axes;
    bool is_named[RANK_LIMIT] = {0};
    Ints distinct = {0};
    EACH(i, axes) {
        int axis = known_axis(node, wire, axes.items[i]);
        if (!is_named[axis])
            PUSH(distinct, axes.items[i]);
        is_named[axis] = true;
    }
    return distinct;
}

int known_length(const Conversion *node, const Wire *vector) {
    if (vector->rank != 1 || vector->shape[0] < 0 || vector->shape[0] > RANK_LIMIT)
        refuse(node, "it needs a vector of a known length, for at most %d axes", RANK_LIMIT);
    return (int)vector->shape[0];
}

int leading_axis(const Conversion *node, const Wire *wire, int64_t axis) {
    return wire->rank < 0 && axis >= 0 ? axis_among(node, axis, RANK_LIMIT)
                                       : known_axis(node, wire, axis);
}

bool is_static(const Wire *wire) {
    for (int axis = 0; axis < wire->rank; axis++)
        if (wire->shape[axis] < 0)
            return false;
    return wire->rank >= 0;
}

bool is_empty_vector(const Wire *wire) { return wire->rank == 1 && wire->shape[0] == 0; }

const Wire *cast_to(Conversion *node, const Wire *wire, DType dtype) {
    return wire->dtype == dtype ? wire
                                : emit(node, "cast(%s, dtype=%s)", wire->hole, dtype_text(dtype));
}

const Wire *for_powers(Conversion *node, const Wire *wire) {
    return cast_to(node, wire, DTYPE_FLOAT64);
}

const Wire *as_scalar(Conversion *node, const Wire *wire) {
    return wire->rank == 0 ? wire : emit(node, "reshape(%s, newshape=[])", wire->hole);
}

const Wire *permute(Conversion *node, const Wire *wire, Ints order) {
    bool is_same = wire->rank == (int)order.count;
    EACH(i, order)
        is_same &= order.items[i] == (int64_t)i;
    return is_same ? wire : emit(node, "transpose(%s, axes=%s)", wire->hole, ints_text(order));
}

const Wire *move_axis(Conversion *node, const Wire *wire, int64_t from, int64_t to) {
    if (from == to)
        return wire;
    int source = known_axis(node, wire, from), target = known_axis(node, wire, to);
    Ints axes = {0};
    for (int axis = 0, other = 0; axis < wire->rank; axis++) {
        other += other == source;
        PUSH(axes, axis == target ? source : other++);
    }
    return permute(node, wire, axes);
}

const char *number_of(Conversion *node, const Wire *wire) {
    return cast_to(node, as_scalar(node, wire), DTYPE_INT64)->hole;
}

const char *number(Conversion *node, int64_t value) { return int_hole(node, DTYPE_INT64, value); }

const char *shape_hole(Conversion *node, const Wire *wire) {
    return emit(node, "shape_of(%s, dtype=\"int64\")", wire->hole)->hole;
}

const char *count_hole(Conversion *node, const Wire *wire, int first, int end) {
    if (end == first + 1)
        return size_hole(node, wire, first);
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        if (axis >= wire->rank || wire->shape[axis] < 0 ||
            __builtin_mul_overflow(count, wire->shape[axis], &count))
            return emit(node, "prod(%s[%d:%d])", shape_hole(node, wire), first, end)->hole;
    return number(node, count);
}

const Wire *flatten_at(Conversion *node, const Wire *wire, int axis) {
    if (axis == 1)
        return wire->rank == 2 ? wire : emit(node, "nn.batch_flatten(%s)", wire->hole);
    const char *rows = count_hole(node, wire, 0, axis);
    return reshape_to(node, wire, SIZES(rows, count_hole(node, wire, axis, wire->rank)));
}

const char *positions_below(Conversion *node, const char *count) {
    return emit(node, "arange(0i64, %s, 1i64, dtype=\"int64\")", count)->hole;
}

const char *along_axis(Conversion *node, const char *vector, int axis, int rank) {
    if (axis == rank - 1)
        return vector;
    return emit(node, "expand_dims(%s, axis=1, num_newaxis=%d)", vector, rank - 1 - axis)->hole;
}

const char *axis_marks(Conversion *node, const Wire *axes, int rank) {
    const char *places = cast_to(node, axes, DTYPE_INT64)->hole;
    return emit(node, "scatter_elements(zeros(shape=[%d], dtype=\"int64\"), %s, ones_like(%s))",
                rank, places, places)
        ->hole;
}

const Wire *subscript_axis(Conversion *node, const Wire *wire, int axis, const char *subscript) {
    Text whole = {0};
    for (int i = 0; i < axis; i++)
        text_add(&whole, ":, ");
    return emit(node, "%s[%s%s]", wire->hole, text_string(&whole), subscript);
}

const Wire *slice_axis(Conversion *node, const Wire *wire, int axis, int64_t begin, int64_t end) {
    return emit(node, "strided_slice(%s, begin=[%lld], end=[%lld], axes=[%d])", wire->hole,
                (long long)begin, (long long)end, axis);
}

const Wire *pad_end(Conversion *node, const Wire *wire, int axis, const char *width,
                    const char *value) {
    Text pairs = {0};
    Ints widths;
    bool is_constant = constant_ints(emit(node, "%s", width), &widths);
    if (is_constant && widths.items[0] == 0)
        return wire;
    for (int i = 0; i < known_rank(node, wire); i++) {
        text_add(&pairs, i ? ", " : "");
        if (is_constant)
            text_format(&pairs, "[0, %lld]", i == axis ? (long long)widths.items[0] : 0);
        else
            text_format(&pairs, "[0i64, %s]", i == axis ? width : "0i64");
    }
    if (is_constant)
        return emit(node, "nn.pad(%s, %s, pad_width=[%s])", wire->hole, value, text_string(&pairs));
    return emit(node, "dyn.nn.pad(%s, [%s], %s)", wire->hole, text_string(&pairs), value);
}

const Wire *reshape_to(Conversion *node, const Wire *wire, Strings sizes) {
    if (!sizes.count)
        return as_scalar(node, wire);
    return emit(node, "dyn.reshape(%s, [%s], allowzero=True)", wire->hole,
                strings_listed(sizes, SIZE_MAX));
}

const Wire *round_to_even(Conversion *node, const Wire *wire) {
    const char *half = real_hole(node, wire->dtype, 0.5);
    return emit(node,
                "let $x = %s; where(abs($x - trunc($x)) == %s, round($x * %s) / %s, round($x))",
                wire->hole, half, half, half);
}

// The optimiser does more with `nn.dense`, but folding the `transpose` copies the weights.
const Wire *times_matrix(Conversion *node, const Wire *left, const Wire *matrix) {
    bool avoids_copy =
        node->importer->file->is_large && matrix->constant && matrix->rank == 2 && left->rank >= 2;
    return emit(node, avoids_copy ? "nn.matmul(%s, %s)" : "nn.dense(%s, transpose(%s))", left->hole,
                matrix->hole);
}

const Wire *matrix_product(Conversion *node, const Wire *left, const Wire *right) {
    const char *a = left->hole, *b = right->hole;
    if (right->rank == 1)
        return emit(node, "squeeze(nn.dense(%s, expand_dims(%s, axis=0)), axis=[-1])", a, b);
    if (right->rank == 2)
        return times_matrix(node, left, right);
    if (left->rank == 1)
        return emit(node, "squeeze(nn.matmul(expand_dims(%s, axis=0), %s), axis=[-2])", a, b);
    return emit(node, "nn.matmul(%s, %s)", a, b);
}
