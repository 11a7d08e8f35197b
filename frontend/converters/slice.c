// Operators that cut ranges out of axes, or widen them.
#include "frontend/converters/compose.h"

// ---- Slice

// `axes` is NULL for the first ones, and `steps` for steps of 1.
typedef struct Bounds {
    const Wire *starts, *ends, *axes, *steps;
} Bounds;

// An attribute cannot spell the lowest integer, and its neighbour is clamped to the same place.
static const char *bounds_text(Ints bounds) {
    Ints spelt = {0};
    EACH(i, bounds)
        PUSH(spelt, bounds.items[i] == INT64_MIN ? INT64_MIN + 1 : bounds.items[i]);
    return ints_text(spelt);
}

static bool slice_by_constants(Conversion *node, Bounds bounds) {
    Ints starts, ends, axes = {0}, steps = {0};
    if (!constant_ints(bounds.starts, &starts) || !constant_ints(bounds.ends, &ends) ||
        (bounds.axes && !constant_ints(bounds.axes, &axes)) ||
        (bounds.steps && !constant_ints(bounds.steps, &steps)))
        return false;
    bool has_strides = false;
    EACH(i, steps)
        has_strides |= steps.items[i] != 1;
    give(node, "strided_slice($0, begin=%s, end=%s%s%s)", bounds_text(starts), bounds_text(ends),
         has_strides ? string_format(", strides=%s", bounds_text(steps)) : "",
         bounds.axes ? string_format(", axes=%s", ints_text(axes)) : "");
    return true;
}

static void slice_known_axes(Conversion *node, Bounds bounds, Ints axes) {
    const Wire *data = input(node, 0);
    EACH(i, axes) {
        const char *step = bounds.steps ? string_format(":%s[%zu]", bounds.steps->hole, i) : "";
        const char *slice =
            string_format("%s[%zu]:%s[%zu]%s", bounds.starts->hole, i, bounds.ends->hole, i, step);
        data = subscript_axis(node, data, leading_axis(node, data, axes.items[i]), slice);
    }
    give_wire(node, data);
}

// A vector with an entry for every axis: `values` at `axes`, and `rest` at the others.
static const char *for_every_axis(Conversion *node, const Wire *axes, const Wire *values,
                                  int64_t rest) {
    const char *others =
        emit(node, "full(%s, shape=[%d])", number(node, rest), known_rank(node, input(node, 0)))
            ->hole;
    if (!values)
        return others;
    const char *given = cast_to(node, values, DTYPE_INT64)->hole;
    return emit(node, "scatter_elements(%s, %s, %s)", others, axes->hole, given)->hole;
}

static bool is_constant_from(const Wire *wire, int64_t least) {
    Ints values = {0};
    bool holds = constant_ints(wire, &values);
    EACH(i, values)
        holds &= values.items[i] >= least;
    return holds;
}

// Backward steps differ from numpy's in two ways. A start before the first element is the first
// element. And exporters write the highest int32 or int64 for an open end, whichever the direction.
static Bounds for_backward_steps(Conversion *node, Bounds bounds) {
    bounds.ends = emit(node,
                       "let $ends = %s;"
                       "where(%s < 0i64 && ($ends == %s || $ends == %s), %s, $ends)",
                       cast_to(node, bounds.ends, DTYPE_INT64)->hole,
                       cast_to(node, bounds.steps, DTYPE_INT64)->hole, number(node, INT32_MAX),
                       number(node, INT64_MAX), number(node, -INT64_MAX));
    if (is_constant_from(bounds.starts, -1))
        return bounds;
    const char *axes =
        bounds.axes ? bounds.axes->hole : positions_below(node, size_hole(node, bounds.starts, 0));
    const char *sizes = emit(node, "%s[%s]", shape_hole(node, input(node, 0)), axes)->hole;
    bounds.starts =
        emit(node, "maximum(%s, -%s)", cast_to(node, bounds.starts, DTYPE_INT64)->hole, sizes);
    return bounds;
}

static void convert_slice(Conversion *node) {
    Bounds bounds = {.starts = ints_operand(node, 1, "starts")};
    bounds.ends = ints_operand(node, 2, "ends");
    bounds.axes = ints_operand(node, 3, "axes");
    bounds.steps = optional_input(node, 4);
    if (!bounds.starts || !bounds.ends)
        refuse(node, "it needs starts and ends");
    if (bounds.axes && is_empty_vector(bounds.axes))
        bounds.axes = NULL;
    if (bounds.steps && is_empty_vector(bounds.steps))
        bounds.steps = NULL;
    if (bounds.steps && !is_constant_from(bounds.steps, 0))
        bounds = for_backward_steps(node, bounds);
    if (slice_by_constants(node, bounds))
        return;
    Ints axes = axes_from(0, bounds.axes ? 0 : known_length(node, bounds.starts));
    if (!bounds.axes || constant_ints(bounds.axes, &axes)) {
        slice_known_axes(node, bounds, axes);
        return;
    }
    const char *starts = for_every_axis(node, bounds.axes, bounds.starts, 0);
    const char *ends = for_every_axis(node, bounds.axes, bounds.ends, INT64_MAX);
    give(node, "dyn.strided_slice($0, %s, %s, %s)", starts, ends,
         for_every_axis(node, bounds.axes, bounds.steps, 1));
}

// ---- Split

static void split_by_constants(Conversion *node, Ints sizes, int64_t axis) {
    const Wire *data = input(node, 0);
    Ints cuts = {0};
    int64_t total = 0;
    EACH(i, sizes) {
        if (i)
            PUSH(cuts, total);
        if (sizes.items[i] < 0 || __builtin_add_overflow(total, sizes.items[i], &total))
            refuse(node, "a piece cannot have size %lld", (long long)sizes.items[i]);
    }
    int64_t size = data->rank < 0 ? -1 : data->shape[known_axis(node, data, axis)];
    if (sizes.count != node->output_count)
        refuse(node, "it has %zu sizes for %zu outputs", sizes.count, node->output_count);
    if (size >= 0 && size != total)
        refuse(node, "the pieces add up to %lld, but the axis has size %lld", (long long)total,
               (long long)size);
    give(node, "split($0, indices_or_sections=%s, axis=%lld)", ints_text(cuts), (long long)axis);
}

// The last pieces take what is left, which may be less.
static const Wire *even_sizes(Conversion *node, int64_t axis) {
    const char *size =
        string_format("%s[%s]", shape_hole(node, input(node, 0)), number(node, axis));
    const char *count = number(node, (int64_t)node->output_count);
    return emit(node,
                "let $size = %s; let $piece = ($size + %s - 1i64) / %s;"
                "maximum(minimum($size - %s * $piece, $piece), 0i64)",
                size, count, count, positions_below(node, count));
}

static void convert_split(Conversion *node) {
    const Wire *data = input(node, 0), *sizes = ints_operand(node, 1, "split");
    int64_t axis = int_attribute(node, "axis", 0);
    int64_t count = int_attribute(node, "num_outputs", (int64_t)node->output_count);
    if (count != (int64_t)node->output_count)
        refuse(node, "num_outputs is %lld, but it has %zu", (long long)count, node->output_count);
    if (sizes && is_empty_vector(sizes))
        sizes = NULL;
    if (!sizes && !has_attribute(node, "num_outputs")) {
        give(node, "split($0, indices_or_sections=%zu, axis=%lld)", node->output_count,
             (long long)axis);
        return;
    }
    sizes = sizes ? sizes : even_sizes(node, axis);
    Ints values;
    if (constant_ints(sizes, &values)) {
        split_by_constants(node, values, axis);
        return;
    }
    const char *ends = emit(node, "cumsum(%s)", sizes->hole)->hole, *start = "0i64";
    for (size_t i = 0; i < node->output_count; i++) {
        const char *end = emit(node, "%s[%zu]", ends, i)->hole;
        give_wire(node, subscript_axis(node, data, leading_axis(node, data, axis),
                                       string_format("(%s):(%s)", start, end)));
        start = end;
    }
}

// ---- Pad

// A row for each axis, with its widths before and after.
static const Wire *pad_widths(Conversion *node) {
    const Wire *pads = ints_operand(node, 1, "pads"), *axes = optional_input(node, 3);
    if (!pads)
        refuse(node, "it needs pads");
    const Wire *widths = emit(node, "transpose(reshape(%s, newshape=[2, -1]))", pads->hole);
    if (!axes)
        return widths;
    return emit(node,
                "scatter_nd(zeros(shape=[%d, 2], dtype=\"int64\"), expand_dims(%s, axis=0), %s)",
                known_rank(node, input(node, 0)), axes->hole, widths->hole);
}

static const Wire *pad_by(Conversion *node, const Wire *data, const Wire *widths, const char *value,
                          const char *mode) {
    Ints values;
    if (!constant_ints(widths, &values))
        return emit(node, "dyn.nn.pad(%s, %s, %s%s)", data->hole, widths->hole, value, mode);
    Text pairs = {0};
    bool is_same = true;
    for (size_t i = 0; i + 1 < values.count; i += 2) {
        text_format(&pairs, "%s%s", i ? ", " : "",
                    ints_text(INTS(values.items[i], values.items[i + 1])));
        is_same &= values.items[i] == 0 && values.items[i + 1] == 0;
    }
    if (is_same)
        return data;
    return emit(node, "nn.pad(%s, %s, pad_width=[%s]%s)", data->hole, value, text_string(&pairs),
                mode);
}

static void convert_pad(Conversion *node) {
    const char *const *modes = CHOICES("constant", "edge", "reflect", "wrap");
    int mode = choice_attribute(node, "mode", modes);
    const Wire *data = input(node, 0), *widths = pad_widths(node), *given = optional_input(node, 2);
    const char *value = given ? as_scalar(node, given)->hole
                              : real_hole(node, data->dtype, real_attribute(node, "value", 0));
    if (mode == 0) {
        give_wire(node, pad_by(node, data, widths, value, ""));
        return;
    }
    // Negative widths crop first, so that a reflected or wrapped border repeats only what is left.
    data = pad_by(node, data, emit(node, "minimum(%s, 0i64)", widths->hole), value, "");
    give_wire(node, pad_by(node, data, emit(node, "maximum(%s, 0i64)", widths->hole), value,
                           string_format(", pad_mode=\"%s\"", modes[mode])));
}

// An odd difference cuts or adds one more at the end.
static void convert_center_crop_pad(Conversion *node) {
    const Wire *data = input(node, 0);
    const char *axes = ints_hole(node, axes_attribute(node, data));
    const Wire *widths =
        emit(node,
             "let $sizes = %s;"
             "let $growth = scatter_elements($sizes, %s, cast($1, dtype=\"int64\")) - $sizes;"
             "stack(($growth / 2i64, $growth - $growth / 2i64), axis=1)",
             shape_hole(node, data), axes);
    give_wire(node, pad_by(node, data, widths, "#0", ""));
}

static const Converter rows[] = {
    {"Slice", 1, .convert = convert_slice},
    {"Split", 1, .convert = convert_split},
    {"Pad", 1, .convert = convert_pad},
    {"CenterCropPad", 2, .convert = convert_center_crop_pad},
};

CONVERTER_FAMILY(slice, rows);
