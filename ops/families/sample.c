// Reading images at fractional places, and adding windows back into images. The axes of an image
// are batch, channel, and one to three of space.
#include "ops/elements.h"

#include <math.h>

enum { SPACE_LIMIT = 3 };

// ---- nn.grid_sample

typedef struct Sampling {
    enum { LINEAR, NEAREST, CUBIC } method;
    enum { ZEROS, BORDER, REFLECTION } padding_mode;
    bool align_corners, rounds_first;
} Sampling;

static const AttributeSpec sampling_specs[] = {
    SPEC_CHOICE(Sampling, method, "linear", "nearest", "cubic"),
    SPEC_CHOICE(Sampling, padding_mode, "zeros", "border", "reflection"),
    SPEC_FLAG(Sampling, align_corners, false),
    SPEC_FLAG(Sampling, rounds_first, false),
};

static void rule_grid_sample(Call *call) {
    require_class(call, 0, ON_FLOATS, "the data");
    require_class(call, 1, ON_FLOATS, "the grid");
    int rank = has_rank(operand_shape(call, 0)) ? call->operands[0]->rank : call->operands[1]->rank;
    if (rank == RANK_UNKNOWN) {
        give(call, operand_dtype(call, 0), UNKNOWN_SHAPE);
        return;
    }
    if (rank < 3 || rank > 2 + SPACE_LIMIT)
        reject(call, "the data and the grid need a rank from 3 to 5, not %d", rank);
    Shape data = operand_of_rank(call, 0, rank, "the data");
    Shape grid = operand_of_rank(call, 1, rank, "the grid");
    if (sizes_differ(data.sizes[0], grid.sizes[0]) || sizes_differ(grid.sizes[rank - 1], rank - 2))
        reject(call, "data of shape %s needs a grid with its batch and %d coordinates, not %s",
               shape_text(data), rank - 2, shape_text(grid));
    for (int axis = 2; axis < rank; axis++)
        if (data.sizes[axis] == 0)
            reject(call, "data of shape %s has nothing to sample", shape_text(data));
    Shape result = {2, {size_merge(data.sizes[0], grid.sizes[0]), data.sizes[1]}};
    shape_extend(call, &result, &grid, 1, rank - 1);
    give(call, operand_dtype(call, 0), result);
}

// An element of the data, and its share in one of the result.
typedef struct Tap {
    int64_t offset;
    double weight;
} Tap;

enum { AXIS_TAPS = 4, POINT_TAPS = AXIS_TAPS * AXIS_TAPS * AXIS_TAPS };

// Brings a place onto an axis of that size, unless the padding is zeros.
static double padded(const Sampling *sampling, double place, double size) {
    if (sampling->padding_mode == ZEROS || (place >= 0 && place <= size - 1))
        return place;
    if (sampling->padding_mode == REFLECTION && size > 1) {
        double margin = sampling->align_corners ? 0 : 0.5, span = size - 1 + 2 * margin;
        place = span - fabs(fmod(fabs(place + margin), 2 * span) - span) - margin;
    }
    return place > size - 1 ? size - 1 : place > 0 ? place : 0;
}

// Keys' cubic kernel with a slope of -0.75.
static double cubic_weight(double d) {
    return d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : -0.75 * (((d - 5) * d + 8) * d - 4);
}

// Returns how many taps a place has along one axis. Those in a padding of zeros are left out.
static int axis_taps(const Sampling *sampling, double place, double size, Tap *taps) {
    if (isnan(place)) {
        taps[0] = (Tap){0, place};
        return 1;
    }
    if (sampling->method != CUBIC)
        place = padded(sampling, place, size);
    int width = sampling->method == NEAREST ? 1 : sampling->method == LINEAR ? 2 : AXIS_TAPS;
    double first = width == 1 ? rint(place) : floor(place) - (width == AXIS_TAPS);
    int count = 0;
    for (int i = 0; i < width; i++) {
        double distance = fabs(first + i - place);
        double at = width == AXIS_TAPS ? padded(sampling, first + i, size) : first + i;
        if (at >= 0 && at < size)
            taps[count++] = (Tap){(int64_t)at, width == 1   ? 1
                                               : width == 2 ? 1 - distance
                                                            : cubic_weight(distance)};
    }
    return count;
}

// The grid has the coordinate of the last axis first, and -1 and 1 at the ends of each.
static int point_taps(const Call *call, int64_t point, Tap *taps) {
    const Sampling *sampling = call->settings;
    const Tensor *data = call->operands[0], *grid = call->operands[1];
    int axes = data->rank - 2, count = 1;
    taps[0] = (Tap){0, 1};
    for (int axis = 0; axis < axes; axis++) {
        int64_t size = data->shape[2 + axis];
        double share = (real_at(grid, (point + 1) * axes - 1 - axis) + 1) / 2;
        double place =
            sampling->align_corners ? share * (double)(size - 1) : share * (double)size - 0.5;
        // A tie between two neighbours is one in the grid's precision.
        if (sampling->method == NEAREST && grid->dtype != DTYPE_FLOAT64)
            place = (float)place;
        if (sampling->method == NEAREST && sampling->rounds_first)
            place = rint(place);
        Tap along[AXIS_TAPS];
        int width = axis_taps(sampling, place, (double)size, along);
        for (int i = count - 1; i >= 0; i--) {
            Tap outer = taps[i];
            for (int k = 0; k < width; k++)
                taps[i * width + k] =
                    (Tap){outer.offset * size + along[k].offset, outer.weight * along[k].weight};
        }
        count *= width;
    }
    return count;
}

static void compute_grid_sample(const Call *call, Tensor *result) {
    const Tensor *data = call->operands[0];
    int64_t channels = data->shape[1], pixels = lanes_along(data, 1).inner;
    int64_t points = lanes_along(result, 1).inner;
    for (int64_t image = 0; image < data->shape[0]; image++) {
        for (int64_t point = 0; point < points; point++) {
            Tap taps[POINT_TAPS];
            int count = point_taps(call, image * points + point, taps);
            for (int64_t plane = image * channels; plane < (image + 1) * channels; plane++) {
                double sum = 0;
                for (int i = 0; i < count; i++)
                    sum += taps[i].weight * real_at(data, plane * pixels + taps[i].offset);
                set_real(result, plane * points + point, sum);
            }
        }
    }
}

// ---- nn.col2im

typedef struct Folding {
    Integers strides, dilation, padding;
} Folding;

static const AttributeSpec folding_specs[] = {
    SPEC_OPTIONAL(Folding, strides),
    SPEC_OPTIONAL(Folding, dilation),
    SPEC_OPTIONAL(Folding, padding),
};

// One spatial axis. Without data, the sizes and the count may be unknown.
typedef struct FoldedAxis {
    int64_t size, window, stride, dilation, before, windows;
} FoldedAxis;

static int64_t entry_of(const Call *call, Integers list, size_t count, int at, int64_t least) {
    if (list.is_given && list.count != count)
        reject(call, "strides and dilation need an entry for each spatial axis, and padding two");
    int64_t entry = list.is_given ? list.items[at] : least;
    if (entry < least || entry > INT32_MAX)
        reject(call, "a stride, a dilation or a padding of %lld is out of range", (long long)entry);
    return entry;
}

static FoldedAxis folded_axis(const Call *call, Shape image, Shape window, int at) {
    const Folding *folding = call->settings;
    size_t count = (size_t)image.rank;
    FoldedAxis axis = {image.sizes[at],
                       window.sizes[at],
                       entry_of(call, folding->strides, count, at, 1),
                       entry_of(call, folding->dilation, count, at, 1),
                       entry_of(call, folding->padding, 2 * count, at, 0),
                       SIZE_UNKNOWN};
    int64_t after = entry_of(call, folding->padding, 2 * count, image.rank + at, 0);
    if (axis.window == 0)
        reject(call, "a window cannot be empty");
    if (is_known(axis.size) && is_known(axis.window)) {
        int64_t room = size_add(call, axis.size, axis.before + after) - 1 -
                       size_multiply(call, axis.window - 1, axis.dilation);
        axis.windows = room < 0 ? 0 : room / axis.stride + 1;
    }
    return axis;
}

static void rule_col2im(Call *call) {
    require_class(call, 0, ON_NUMBERS, "the data");
    Shape data = operand_of_rank(call, 0, 3, "the data");
    Shape image = operand_as_shape(call, 1), window = operand_as_shape(call, 2);
    if (!has_rank(image) || !has_rank(window)) {
        give(call, operand_dtype(call, 0), UNKNOWN_SHAPE);
        return;
    }
    if (image.rank != window.rank || image.rank == 0)
        reject(call, "the image %s and the window %s need the same axes, and at least one",
               shape_text(image), shape_text(window));
    Shape windows = image;
    for (int axis = 0; axis < image.rank; axis++)
        windows.sizes[axis] = folded_axis(call, image, window, axis).windows;
    int64_t taps = element_count(call, window);
    if (sizes_differ(data.sizes[2], element_count(call, windows)))
        reject(call, "the image has %s windows, but the data has %lld", shape_text(windows),
               (long long)data.sizes[2]);
    bool are_known = is_known(data.sizes[1]) && taps > 0;
    if (are_known && data.sizes[1] % taps)
        reject(call, "the data's %lld rows are no multiple of a window's %lld elements",
               (long long)data.sizes[1], (long long)taps);
    Shape result = {2, {data.sizes[0], are_known ? data.sizes[1] / taps : SIZE_UNKNOWN}};
    shape_extend(call, &result, &image, 0, image.rank);
    give(call, operand_dtype(call, 0), result);
}

// Adds the same element of every window to the image, unless that is in the padding.
static void add_tap(const Call *call, const FoldedAxis *axes, int64_t tap, Tensor *result) {
    const Tensor *data = call->operands[0];
    int64_t planes = result->shape[0] * result->shape[1], taps = data->shape[1] / result->shape[1];
    int64_t sizes[RANK_LIMIT] = {planes};
    Layout layouts[] = {{0, {result->count / planes}},
                        {tap * data->shape[2], {taps * data->shape[2]}}};
    int64_t pixels = 1, windows = 1;
    for (int at = result->rank - 2; at > 0; at--) {
        FoldedAxis axis = axes[at - 1];
        int64_t start = tap % axis.window * axis.dilation - axis.before;
        int64_t first = start < 0 ? (axis.stride - 1 - start) / axis.stride : 0;
        int64_t end = (axis.size - start + axis.stride - 1) / axis.stride;
        sizes[at] = (end < axis.windows ? end : axis.windows) - first;
        if (sizes[at] <= 0)
            return;
        layouts[0].offset += (start + first * axis.stride) * pixels;
        layouts[0].strides[at] = sizes[at] > 1 ? axis.stride * pixels : 0;
        layouts[1].offset += first * windows;
        layouts[1].strides[at] = windows;
        tap /= axis.window;
        pixels *= axis.size;
        windows *= axis.windows;
    }
    Walk walk;
    walk_over(&walk, result->rank - 1, sizes, COUNT_OF(layouts), layouts);
    do
        merge_run(SCALAR_ADD, result, walk.offsets[0], data, walk.offsets[1], &walk.run);
    while (walk_next(&walk));
}

static void compute_col2im(const Call *call, Tensor *result) {
    Shape image = operand_as_shape(call, 1), window = operand_as_shape(call, 2);
    FoldedAxis axes[RANK_LIMIT];
    for (int axis = 0; axis < result->rank - 2; axis++)
        axes[axis] = folded_axis(call, image, window, axis);
    fill_elements(result, element_from_integer(result->dtype, 0));
    const Tensor *data = call->operands[0];
    for (int64_t tap = 0; data->count && tap < data->shape[1] / result->shape[1]; tap++)
        add_tap(call, axes, tap, result);
}

// `padded`, for the tensor of that name.
static void pad_places(Derivation *self, const char *name) {
    const Sampling *sampling = self->use->op.settings;
    if (sampling->padding_mode == REFLECTION)
        derive(self,
               "let %%margin = %s; let %%span = maximum(%%size - 1f + 2f * %%margin, 1f);"
               "let %s = %%span - abs(mod(abs(%s + %%margin), 2f * %%span) - %%span) - %%margin;",
               sampling->align_corners ? "0f" : "0.5f", name, name);
    if (sampling->padding_mode != ZEROS)
        derive(self, "let %s = maximum(minimum(%s, %%size - 1f), 0f);", name, name);
}

// Binds %at and %weights to the taps along one axis, by image, point and tap.
static void compose_taps(Derivation *self, int axis, int axes) {
    static const char *const WEIGHTS[] = {
        [LINEAR] = "where(%offsets > 0f, %place - %first, 1f - (%place - %first))",
        [NEAREST] = "ones_like(%at)",
        [CUBIC] = ("where(%far <= 1f, (1.25f * %far - 2.25f) * %far * %far + 1f,"
                   " -0.75f * (((%far - 5f) * %far + 8f) * %far - 4f))")};
    const Sampling *sampling = self->use->op.settings;
    derive(self,
           "let %%size = cast_like(shape_of(%%a)[%d], %%a);"
           "let %%share = (%%grid[:, :, %d, None] + 1f) / 2f; let %%place = %s;",
           2 + axis, axes - 1 - axis,
           sampling->align_corners ? "%share * (%size - 1f)" : "%share * %size - 0.5f");
    const char *to_even = "let %place = where(abs(%place - trunc(%place)) == 0.5f,"
                          " 2f * round(0.5f * %place), round(%place));";
    if (sampling->method == NEAREST && sampling->rounds_first)
        derive(self, "%s", to_even);
    if (sampling->method != CUBIC)
        pad_places(self, "%place");
    if (sampling->method == NEAREST)
        derive(self, "%s", to_even);
    derive(self,
           "let %%offsets = cast_like(%s, %%a); let %%first = floor(%%place);"
           "let %%at = %%first + %%offsets; let %%far = abs(%%at - %%place); let %%weights = %s;",
           (const char *[]){
               [LINEAR] = "[0, 1]", [NEAREST] = "[0]", [CUBIC] = "[-1, 0, 1, 2]"}[sampling->method],
           WEIGHTS[sampling->method]);
    if (sampling->method == CUBIC)
        pad_places(self, "%at");
    derive(self, "let %%weights = where(logical_and(%%at >= 0f, %%at < %%size), %%weights, 0f);"
                 "let %%at = cast(maximum(minimum(%%at, %%size - 1f), 0f), dtype=\"int64\");");
}

static Expr *compose_grid_sample(Derivation *self) {
    int axes = derivation_call(self)->operands[0]->rank - 2;
    derive(self, "let %%grid = cast_like(%%b, %%a); let %%planes = %%a;");
    for (int axis = 1; axis < axes; axis++)
        derive(self, "let %%grid = reshape(%%grid, newshape=[0, -3, -2]);"
                     "let %%planes = reshape(%%planes, newshape=[0, 0, -3, -2]);");
    for (int axis = 0; axis < axes; axis++) {
        compose_taps(self, axis, axes);
        if (axis)
            derive(self,
                   "let %%row = %%pixels[..., None] * shape_of(%%a, dtype=\"int64\")[%d];"
                   "let %%at = reshape(%%row + %%at[:, :, None], newshape=[0, 0, -3]);"
                   "let %%weights = reshape(%%shares[..., None] * %%weights[:, :, None],"
                   " newshape=[0, 0, -3]);",
                   2 + axis);
        derive(self, "let %%pixels = %%at; let %%shares = %%weights;");
    }
    return derive(self, "let %%read = take(%%planes, %%pixels, axis=2, batch_dims=1);"
                        "reshape_like(sum(%%read * %%shares[:, None], axis=[3]), %%b,"
                        " lhs_begin=2, rhs_begin=1, rhs_end=-1)");
}

static Expr *derive_col2im(Derivation *self) {
    const Folding *folding = self->use->op.settings;
    Shape window = operand_as_shape(derivation_call(self), 2);
    if (!has_rank(window) || window.rank > SPACE_LIMIT ||
        !is_known(element_count(derivation_call(self), window)))
        refuse_derivative(self, "its window must be a constant, of up to 3 axes");
    derive(self, "let %%rows = windows_%dd(%%d, taps=%s, strides=%s, dilation=%s, padding=%s);",
           window.rank, integers_text(window.rank, window.sizes),
           integers_text((int)folding->strides.count, folding->strides.items),
           integers_text((int)folding->dilation.count, folding->dilation.items),
           integers_text((int)folding->padding.count, folding->padding.items));
    for (int axis = 1; axis < window.rank; axis++)
        derive(self, "let %%rows = reshape(%%rows, newshape=[0, -3, -2]);");
    return derive(self, "transpose(%%rows, axes=[0, 2, 1])");
}

static const Operator rows[] = {
    {
        .name = "nn.grid_sample",
        .help = "nn.grid_sample(data, grid): the images, read at each point of the grid",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Sampling, sampling_specs),
        .rule = rule_grid_sample,
        .compute = compute_grid_sample,
        .compose = compose_grid_sample,
    },
    {
        .name = "nn.col2im",
        .help = "nn.col2im(data, image_shape, window_shape): images that are the sums of "
                "overlapping windows",
        ARGUMENTS(3),
        ATTRIBUTES(Folding, folding_specs),
        .rule = rule_col2im,
        .compute = compute_col2im,
        .derive = derive_col2im,
    },
};

const Family sample_family = {rows, COUNT_OF(rows)};
