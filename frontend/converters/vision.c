// Sampling and folding images, and choosing among a detector's boxes.
#include "frontend/converters/compose.h"

// Opset 20 renamed the modes.
static void convert_grid_sample(Conversion *node) {
    const char *const *methods = CHOICES("linear", "nearest", "cubic");
    const char *const *paddings = CHOICES("zeros", "border", "reflection");
    const char *const *older = CHOICES("bilinear", "nearest", "bicubic");
    int method = choice_attribute(node, "mode", node->opset < 20 ? older : methods);
    const Wire *data = input(node, 0);
    give(node,
         "cast(nn.grid_sample(%s, $1, method=\"%s\", padding_mode=\"%s\", align_corners=%s,"
         "rounds_first=True),"
         "dtype=$T)",
         (dtype_is_float(data->dtype) ? data : cast_to(node, data, DTYPE_FLOAT64))->hole,
         methods[method], paddings[choice_attribute(node, "padding_mode", paddings)],
         flag_text(int_attribute(node, "align_corners", 0)));
}

static const char *optional_list(const Conversion *node, const char *name) {
    Ints values = ints_attribute(node, name);
    return values.count ? ints_text(values) : "None";
}

static void convert_col2im(Conversion *node) {
    give(node, "nn.col2im($0, $1, $2, strides=%s, dilation=%s, padding=%s)",
         optional_list(node, "strides"), optional_list(node, "dilations"),
         optional_list(node, "pads"));
}

static const char *scalar_or(Conversion *node, size_t index, const char *fallback) {
    const Wire *given = optional_input(node, index);
    return given && !is_empty_vector(given) ? given->hole : fallback;
}

// Gives the batch, the class and the box of each choice.
static void convert_suppression(Conversion *node) {
    give(node,
         "let $chosen = nn.suppress_boxes($0, $1, %s, %s, %s, centred=%s);"
         "let $at = cast(argwhere($chosen >= 0i64), dtype=\"int64\");"
         "let $boxes = gather_nd($chosen, transpose($at));"
         "concatenate(($at[:, :2], expand_dims($boxes, axis=1)), axis=1)",
         scalar_or(node, 2, "0i64"), scalar_or(node, 3, "#0"), scalar_or(node, 4, "#-inf"),
         flag_text(int_attribute(node, "center_point_box", 0)));
}

static const Converter rows[] = {
    {"GridSample", 2, .convert = convert_grid_sample},
    {"Col2Im", 3, .convert = convert_col2im, .rounds = "0"},
    {"NonMaxSuppression", 2, .convert = convert_suppression},
};

CONVERTER_FAMILY(vision, rows);
