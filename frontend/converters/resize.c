// Resize and Upsample, one axis after the other. Coordinates are float64.
#include "frontend/converters/compose.h"

typedef enum Method { NEAREST, LINEAR, CUBIC } Method;

// How a place in the result maps to one in the data.
typedef enum Mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP,
} Mapping;

// What happens to one axis. The holes are float64 scalars.
typedef struct Stretch {
    int axis;
    size_t entry, entry_count; // in the scales, the sizes and each half of the region
    const char *from, *to;     // its sizes
    const Wire *scale;
    bool is_to_size; // the scale is `to` / `from`, and not a float32 of the model's
} Stretch;

// Upsample, and Resize at first, have one mapping and take the scales as input 1.
static bool is_early(const Conversion *node) { return node->opset < 11; }

static Mapping mapping(const Conversion *node) {
    if (is_early(node))
        return ASYMMETRIC;
    return (Mapping)choice_attribute(node, "coordinate_transformation_mode",
                                     CHOICES("half_pixel", "half_pixel_symmetric",
                                             "pytorch_half_pixel", "align_corners", "asymmetric",
                                             "tf_half_pixel_for_nn", "tf_crop_and_resize"));
}

static const char *as_real(Conversion *node, const char *text) {
    return emit(node, "cast(%s, dtype=\"float64\")", text)->hole;
}

// Divides coordinates by the scale. An error in the last digit would make `nearest` pick the wrong
// element, so with sizes it multiplies first. A scale such as 0.2 was rounded to float32, and
// rounding the quotient too makes 1 / 0.2 exactly 5. A multiple of 1/256, such as 1.5, is exact.
static const char *unscaled(Conversion *node, const Stretch *stretch, const char *places) {
    if (stretch->is_to_size)
        return emit(node, "%s * %s / %s", places, stretch->from, stretch->to)->hole;
    return emit(node,
                "let $scale = %s; let $quotient = %s / $scale;"
                "where(floor($scale * 256f64) == $scale * 256f64, $quotient,"
                "      cast(cast($quotient, dtype=\"float32\"), dtype=\"float64\"))",
                stretch->scale->hole, places)
        ->hole;
}

// The region is given in float32, so a place that it puts on the data's edge is rounded onto it.
static const char *cropped_places(Conversion *node, const Stretch *stretch, const char *places) {
    const char *region = as_real(node, "$1");
    return emit(node,
                "let $start = %s[%zu]; let $end = %s[%zu]; let $to = %s; let $last = %s - 1f64;"
                "let $share = $start + where($to > 1f64, %s / ($to - 1f64), 0.5f64) * ($end - "
                "$start);"
                "where(abs($share - round($share)) < 1e-7f64, round($share), $share) * $last",
                region, stretch->entry, region, stretch->entry_count + stretch->entry, stretch->to,
                stretch->from, places)
        ->hole;
}

static const char *source_places(Conversion *node, const Stretch *stretch) {
    const char *from = stretch->from, *to = stretch->to;
    const char *places = emit(node, "arange(0f64, %s, 1f64, dtype=\"float64\")", to)->hole;
    const char *centres = unscaled(node, stretch, string_format("(%s + 0.5f64)", places));
    switch (mapping(node)) {
    case HALF_PIXEL: return emit(node, "%s - 0.5f64", centres)->hole;
    case HALF_PIXEL_SYMMETRIC: // which measures from the middle of both
        centres = unscaled(node, stretch, string_format("(%s + 0.5f64 - %s / 2f64)", places, to));
        return emit(node, "%s / 2f64 + %s - 0.5f64", from, centres)->hole;
    case PYTORCH_HALF_PIXEL:
        return emit(node, "where(%s > 1f64, %s - 0.5f64, 0f64)", to, centres)->hole;
    case ALIGN_CORNERS:
        return emit(node, "%s * (%s - 1f64) / maximum(%s - 1f64, 1f64)", places, from, to)->hole;
    case ASYMMETRIC: return unscaled(node, stretch, places);
    case TF_HALF_PIXEL: return centres;
    case CROP: return cropped_places(node, stretch, places);
    }
    UNREACHABLE();
}

// A place outside the data reads its edge.
static const Wire *nearest(Conversion *node, const Wire *data, const Stretch *stretch,
                           const char *places) {
    static const char *const roundings[] = {"ceil($x - 0.5f64 - $slack)",
                                            "floor($x + 0.5f64 + $slack)", "floor($x)", "ceil($x)"};
    int mode = choice_attribute(
        node, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    // The slack keeps a tie a tie, though a scale such as 0.3 was rounded.
    return emit(node,
                "let $x = %s; let $scale = %s; let $slack = %s;"
                "take(%s, cast(%s, dtype=\"int64\"), axis=%d)",
                places, stretch->scale->hole, stretch->is_to_size ? "0f64" : "1e-6f64", data->hole,
                is_early(node) ? "where($scale < 1f64, ceil($x), floor($x))" : roundings[mode],
                stretch->axis);
}

static const Wire *interpolate(Conversion *node, const Wire *data, const Stretch *stretch,
                               const char *places, Method method) {
    if (!dtype_is_float(data->dtype))
        refuse(node, "interpolating between integers is not supported");
    const char *slope =
        real_hole(node, DTYPE_FLOAT64, real_attribute(node, "cubic_coeff_a", -0.75));
    const char *zoom = int_attribute(node, "antialias", 0)
                           ? emit(node, "minimum(%s, 1f64)", stretch->scale->hole)->hole
                           : "1f64";
    const Wire *result = emit(node, "@nn.interpolate(%s, %d, %s, %s, %s, %s)", data->hole,
                              stretch->axis, along_axis(node, places, stretch->axis, data->rank),
                              method == CUBIC ? string_format("Some(%s)", slope) : "None", zoom,
                              flag_text(int_attribute(node, "exclude_outside", 0)));
    int64_t *shape = duplicate(data->shape, data->rank * sizeof *shape);
    shape[stretch->axis] = result->shape[stretch->axis];
    return assume_shape(node, result, shape);
}

static const Wire *stretch_axis(Conversion *node, const Wire *data, const Stretch *stretch) {
    Method method = (Method)choice_attribute(node, "mode", CHOICES("nearest", "linear", "cubic"));
    Reals scale;
    if (mapping(node) < TF_HALF_PIXEL && constant_reals(stretch->scale, &scale) &&
        scale.items[0] == 1)
        return data;
    const char *places = source_places(node, stretch);
    data = method == NEAREST ? nearest(node, data, stretch, places)
                             : interpolate(node, data, stretch, places, method);
    if (mapping(node) != CROP)
        return data;
    const Wire *inside = emit(node, "%s >= 0f64 && %s <= %s - 1f64", places, places, stretch->from);
    return emit(node, "where(%s, %s, #extrapolation_value=0)",
                along_axis(node, inside->hole, stretch->axis, data->rank), data->hole);
}

// The product is rounded to float32, as the scale was, so that 10 times 0.7 is 7.
static void stretch_by_scale(Conversion *node, Stretch *stretch) {
    Reals scales = reals_attribute(node, "scales");
    if (has_attribute(node, "scales") && scales.count != stretch->entry_count)
        refuse(node, "it has %zu scales for %zu axes", scales.count, stretch->entry_count);
    const char *scale = scales.count
                            ? real_hole(node, DTYPE_FLOAT32, scales.items[stretch->entry])
                            : string_format("$%d[%zu]", is_early(node) ? 1 : 2, stretch->entry);
    stretch->scale = emit(node, "%s", as_real(node, scale));
    stretch->to = as_real(node, string_format("floor(cast(%s * %s, dtype=\"float32\"))",
                                              stretch->from, stretch->scale->hole));
}

static void stretch_to_size(Conversion *node, Stretch *stretch) {
    stretch->to = as_real(node, string_format("$3[%zu]", stretch->entry));
    stretch->scale = emit(node, "%s / %s", stretch->to, stretch->from);
    stretch->is_to_size = true;
}

// Gives all axes the least or the greatest of their scales.
static void keep_aspect_ratio(Conversion *node, Stretch *stretches, size_t count) {
    int policy = choice_attribute(node, "keep_aspect_ratio_policy",
                                  CHOICES("stretch", "not_larger", "not_smaller"));
    if (policy == 0 || count == 0)
        return;
    const Wire *scale = stretches[0].scale;
    for (size_t i = 1; i < count; i++)
        scale = emit(node, "%s(%s, %s)", policy == 1 ? "minimum" : "maximum", scale->hole,
                     stretches[i].scale->hole);
    for (Stretch *stretch = stretches; stretch < stretches + count; stretch++) {
        stretch->scale = scale;
        stretch->is_to_size = false;
        stretch->to = emit(node, "round(%s * %s)", stretch->from, scale->hole)->hole;
    }
}

static void convert_resize(Conversion *node) {
    const Wire *data = input(node, 0), *sizes = optional_input(node, 3);
    bool has_sizes = sizes && !is_empty_vector(sizes);
    if (!is_early(node))
        ignore_input(node, 1); // the region, which only tf_crop_and_resize reads
    const Wire *scales = has_sizes ? optional_input(node, 2) : NULL;
    if (scales && scales->rank == 1 && scales->shape[0] > 0)
        refuse(node, "it has both scales and sizes");
    Ints axes = axes_attribute(node, data);
    Stretch *stretches = NEW_ARRAY(Stretch, axes.count);
    EACH(i, axes) {
        stretches[i] = (Stretch){.axis = (int)axes.items[i], .entry = i, .entry_count = axes.count};
        stretches[i].from = as_real(node, size_hole(node, data, stretches[i].axis));
        (has_sizes ? stretch_to_size : stretch_by_scale)(node, &stretches[i]);
    }
    if (has_sizes)
        keep_aspect_ratio(node, stretches, axes.count);
    EACH(i, axes)
        data = stretch_axis(node, data, &stretches[i]);
    give_wire(node, data);
}

static const Converter rows[] = {
    {"Resize", 1, .convert = convert_resize,
     .inert = "antialias cubic_coeff_a exclude_outside extrapolation_value "
              "keep_aspect_ratio_policy nearest_mode",
     .rounds = "0"},
    {"Upsample", 1, .convert = convert_resize, .rounds = "0"},
};

CONVERTER_FAMILY(resize, rows);
