// Convolutions and their transposes, over one to three spatial axes. As in a matrix product,
// elements are converted to the result's type, and floats summed as float64.
#include "ops/families/convolve.h"

#include "base/arithmetic.h"
#include "ops/dot.h"
#include "ops/encoded.h"

typedef struct Convolve {
    Sliding sliding;
    Integers kernel_size, output_padding;
    int64_t groups;
    OptionalInteger channels;
    const char *data_layout, *kernel_layout, *out_layout;
    OptionalDType out_dtype;
    bool is_transposed;
} Convolve;

#define CONVOLVE_SPECS(data, kernel)                                                               \
    WINDOW_SPECS, SPEC_INTEGER(Convolve, groups, 1), SPEC_OPTIONAL(Convolve, channels),            \
        SPEC_OPTIONAL(Convolve, kernel_size), SPEC_STRING(Convolve, data_layout, data),            \
        SPEC_STRING(Convolve, kernel_layout, kernel), SPEC_STRING(Convolve, out_layout, ""),       \
        SPEC_OPTIONAL(Convolve, out_dtype)
#define PLAIN_SPECS(axes)                                                                          \
    { CONVOLVE_SPECS("NC" axes, "OI" axes), AUTO_PAD_SPEC }
#define TRANSPOSED_SPECS(axes)                                                                     \
    { CONVOLVE_SPECS("NC" axes, "IO" axes), SPEC_OPTIONAL(Convolve, output_padding) }

static const AttributeSpec plain_1_specs[] = PLAIN_SPECS("W");
static const AttributeSpec plain_2_specs[] = PLAIN_SPECS("HW");
static const AttributeSpec plain_3_specs[] = PLAIN_SPECS("DHW");
static const AttributeSpec transposed_1_specs[] = TRANSPOSED_SPECS("W");
static const AttributeSpec transposed_2_specs[] = TRANSPOSED_SPECS("HW");
static const AttributeSpec transposed_3_specs[] = TRANSPOSED_SPECS("DHW");

static const char *prepare_plain(void *settings) {
    const Convolve *convolve = settings;
    if (convolve->groups < 1)
        return "groups must be at least 1";
    return convolve->channels.value < 0 ? "channels cannot be negative" : NULL;
}

static const char *prepare_transposed(void *settings) {
    ((Convolve *)settings)->is_transposed = true;
    return prepare_plain(settings);
}

// ---- The shape rule

static void count_channels(const Call *call, Convolution *convolution, int64_t given,
                           Shape weight) {
    const Convolve *convolve = call->settings;
    int64_t all = weight.sizes[0], grouped = size_multiply(call, weight.sizes[1], convolve->groups);
    int64_t inputs = convolve->is_transposed ? all : grouped;
    int64_t outputs = convolve->is_transposed ? grouped : all;
    if (sizes_differ(given, inputs))
        reject(call, "the data has %lld channel%s but the weight expects %lld", (long long)given,
               plural(given), (long long)inputs);
    if (is_known(all) && all % convolve->groups)
        reject(call, "%lld channels do not divide into %lld groups", (long long)all,
               (long long)convolve->groups);
    if (convolve->channels.is_given && sizes_differ(convolve->channels.value, outputs))
        reject(call, "channels is %lld but the weight gives %lld",
               (long long)convolve->channels.value, (long long)outputs);
    convolution->inputs = inputs;
    convolution->outputs = convolve->channels.is_given ? convolve->channels.value : outputs;
}

static int64_t count_taps(const Call *call, int axis, int64_t taps) {
    Integers stated = ((const Convolve *)call->settings)->kernel_size;
    if (!stated.count)
        return taps;
    int64_t size = spatial_entry(call, stated, axis, 1, "kernel_size");
    if (sizes_differ(size, taps))
        reject(call, "kernel_size has %lld where the weight has %lld", (long long)size,
               (long long)taps);
    return size;
}

static Slide count_transposed(const Call *call, int axis, Slide slide) {
    const Convolve *convolve = call->settings;
    int64_t extra = spatial_entry(call, convolve->output_padding, axis, 0, "output_padding");
    int64_t span = slide_span(call, slide), padding = slide.before + slide.after;
    slide.count = SIZE_UNKNOWN;
    if (!is_known(slide.size) || !is_known(span))
        return slide;
    int64_t strides = size_multiply(call, slide.size, slide.stride);
    int64_t whole = size_add(call, strides, size_add(call, span, extra)) - slide.stride;
    if (whole < padding)
        reject(call, "it cannot crop %lld from size %lld", (long long)padding, (long long)whole);
    slide.count = whole - padding;
    return slide;
}

static Convolution measure(const Call *call) {
    const Convolve *convolve = call->settings;
    Convolution convolution = {.is_transposed = convolve->is_transposed,
                               .groups = convolve->groups,
                               .slides.rank = spatial_rank(call)};
    convolution.data = read_layout(call, convolve->data_layout, "NC");
    convolution.weight =
        read_layout(call, convolve->kernel_layout, convolve->is_transposed ? "IO" : "OI");
    convolution.result =
        *convolve->out_layout ? read_layout(call, convolve->out_layout, "NC") : convolution.data;
    Shape data = ordered_shape(call, 0, convolution.data, "the data");
    Shape weight = ordered_shape(call, 1, convolution.weight, "the weight");
    convolution.batches = data.sizes[0];
    count_channels(call, &convolution, data.sizes[1], weight);
    for (int i = 0, axis = FIRST_SPATIAL; i < convolution.slides.rank; i++, axis++) {
        Slide slide =
            read_slide(call, i, data.sizes[axis], count_taps(call, i, weight.sizes[axis]));
        convolution.slides.along[i] = convolve->is_transposed ? count_transposed(call, i, slide)
                                                              : count_positions(call, slide);
    }
    return convolution;
}

static void rule_convolve(Call *call) {
    DType dtype = product_dtype(call, ((const Convolve *)call->settings)->out_dtype);
    Convolution convolution = measure(call);
    Shape shape = {FIRST_SPATIAL, {convolution.batches, convolution.outputs}};
    for (int axis = 0; axis < convolution.slides.rank; axis++)
        shape_push(call, &shape, convolution.slides.along[axis].count);
    give_ordered(call, dtype, shape, convolution.result);
}

// ---- The reference kernel

// The taps that add to one position. They are evenly spaced, so the first two tell all.
static Reach reach_transposed(const Slide *slide, int64_t position) {
    int64_t place = position + slide->before, past = place - (slide->size - 1) * slide->stride;
    int64_t first = past > 0 ? divide_up(past, slide->dilation) : 0;
    int64_t last = smaller(place / slide->dilation, slide->taps - 1);
    while (first <= last && (place - first * slide->dilation) % slide->stride)
        first++;
    if (first > last)
        return (Reach){0};
    int64_t step = 1;
    while (step <= last - first && step * slide->dilation % slide->stride)
        step++;
    return (Reach){(last - first) / step + 1, first, step,
                   (place - first * slide->dilation) / slide->stride,
                   -step * slide->dilation / slide->stride};
}

// Lines are summed in batches, so that a long float64 sum does not drift.
static Element sum_terms(Walk *walk, const Tensor *data, const Tensor *weight, DType dtype) {
    enum { BATCH_LINES = 128 };
    DType wide = accumulator_dtype(dtype);
    Element total = {0};
    for (bool has_more = true; has_more;) {
        Element sum = {0};
        for (int line = 0; has_more && line < BATCH_LINES; line++, has_more = walk_next(walk)) {
            Line left = {data, walk->offsets[0], walk->run.strides[0]};
            Line right = {weight, walk->offsets[1], walk->run.strides[1]};
            sum = scalar_apply(SCALAR_ADD, wide, sum, dot_wide(left, right, walk->run.size, dtype));
        }
        total = scalar_apply(SCALAR_ADD, wide, total, sum);
    }
    return element_convert(total, wide, dtype);
}

typedef struct Convolving {
    Convolution sizes;
    Layout data, weight, result;
} Convolving;

// Over the taps of a position, and then a group's input channels.
static void walk_terms(Walk *walk, const Convolving *work, const Spot *spot) {
    const Convolution *sizes = &work->sizes;
    walk_start(walk);
    for (int i = 0, axis = FIRST_SPATIAL; i < sizes->slides.rank; i++, axis++) {
        Reach reach = (sizes->is_transposed ? reach_transposed : reach_inside)(
            &sizes->slides.along[i], spot->along[i]);
        walk_reach(walk, reach, work->data.strides[axis], work->weight.strides[axis]);
    }
    walk_add(walk, (WalkAxis){.size = sizes->inputs / sizes->groups,
                              .strides = {work->data.strides[1],
                                          work->weight.strides[!sizes->is_transposed]}});
}

static void convolve_at(const Call *call, const Convolving *work, const Spot *spot,
                        Tensor *result) {
    const Convolution *sizes = &work->sizes;
    const int64_t *data = work->data.strides, *weight = work->weight.strides;
    int64_t inputs = sizes->inputs / sizes->groups, outputs = sizes->outputs / sizes->groups;
    int64_t offset = spot_offset(spot, &sizes->slides, &work->result);
    Walk walk;
    walk_terms(&walk, work, spot);
    int64_t element = walk.offsets[0], tap = walk.offsets[1];
    for (int64_t batch = 0; batch < sizes->batches; batch++) {
        for (int64_t output = 0; output < sizes->outputs; output++) {
            int64_t input = output / outputs * inputs;
            walk.offsets[0] = element + batch * data[0] + input * data[1];
            walk.offsets[1] =
                tap + (sizes->is_transposed ? input * weight[0] + output % outputs * weight[1]
                                            : output * weight[0]);
            set_element(result,
                        offset + batch * work->result.strides[0] + output * work->result.strides[1],
                        sum_terms(&walk, call->operands[0], call->operands[1], result->dtype));
        }
    }
}

static void compute_convolve(const Call *call, Tensor *result) {
    if (!call->operands[0]->count) {
        fill_elements(result, (Element){0});
        return;
    }
    Convolving work = {.sizes = measure(call)};
    work.data = ordered_layout(call->operands[0], work.sizes.data);
    work.weight = ordered_layout(call->operands[1], work.sizes.weight);
    work.result = ordered_layout(result, work.sizes.result);
    Spot spot = {0};
    do
        convolve_at(call, &work, &spot, result);
    while (next_spot(&spot, &work.sizes.slides));
}

static Node *lower_convolve(const Call *call) {
    Convolution convolution = measure(call);
    DType dtype = call->outcomes.items[0].dtype;
    if (multiplies_bytes(call) && convolves_words(&convolution))
        return lower_byte_convolution(&convolution, call->nodes[0], call->nodes[1]);
    Node *data = node_cast(call->nodes[0], dtype);
    return lower_convolution(&convolution, data, node_cast(call->nodes[1], dtype));
}

// ---- What passes ask

static Expr *batch_convolve(Batching *batching) {
    const Convolve *convolve = batching->use->op.settings;
    return batch_windows(batching, convolve->data_layout, convolve->out_layout);
}

static int axis_of(const char *layout, char letter) {
    return (int)(strchr(layout, letter) - layout);
}

static int summed_channels(const Expr *use, size_t operand) {
    const Convolve *convolve = use->op.settings;
    if (convolve->groups != 1)
        return -1;
    return operand ? axis_of(convolve->kernel_layout, 'I') : axis_of(convolve->data_layout, 'C');
}

static double convolve_terms(const Expr *use) {
    const Type *weight = use_operand_type(use, 1);
    int axis = axis_of(((const Convolve *)use->op.settings)->kernel_layout, 'O');
    return (double)type_known_count(weight) / (double)larger(weight->tensor.dims[axis].size, 1);
}

static bool is_standard(const char *layout, const char *leading) {
    return string_after(layout, leading) && string_ends_with("DHW", layout + strlen(leading));
}

// With few output channels, copying the windows would cost more than the smaller weight saves.
static Expr *convolve_as_dense(AsDense *dense) {
    enum { LEAST_OUTPUTS = 64 };
    const Convolve *convolve = dense->use->op.settings;
    Lines lines = lines_from(dense->weight, 1);
    if (dense->side == 0)
        return NULL;
    if (convolve->is_transposed || convolve->groups > 1 || lines.count < LEAST_OUTPUTS ||
        *convolve->out_layout || !is_standard(convolve->data_layout, "NC") ||
        !is_standard(convolve->kernel_layout, "OI"))
        return dense->multiply(dense, NULL, lines);
    Expr *product =
        dense->multiply(dense, make_windows(dense->maker, dense->use, dense->weight), lines);
    return make_moved_axis(dense->maker, product, dense->weight->rank - 1, 1);
}

static Expr *derive_convolve(Derivation *self) {
    Convolution convolution = measure(derivation_call(self));
    return derive_convolution(self, &convolution);
}

// clang-format off
#define CONVOLVE_ROW(name_, kind, rank, gives)                                                     \
    {.name = name_, .help = name_ "(data, weight): " gives, ARGUMENTS(2),                          \
     ATTRIBUTES(Convolve, kind##_##rank##_specs), .prepare = prepare_##kind,                       \
     .rule = rule_convolve, .compute = compute_convolve, .lower = lower_convolve,                  \
     .can_lower = gives_numbers, .compile_cost = 15, .batch = batch_convolve,                      \
     .traits = TRAIT_TOTAL | TRAIT_PRODUCT | TRAIT_ACCUMULATES,                                    \
     .terms = convolve_terms, .summed_axis = summed_channels, .as_dense = convolve_as_dense,       \
     .derive = derive_convolve}
// clang-format on

static const Operator rows[] = {
    CONVOLVE_ROW("nn.conv1d", plain, 1, "weighted sums over a window that slides along one axis"),
    CONVOLVE_ROW("nn.conv2d", plain, 2, "weighted sums over a window that slides along two axes"),
    CONVOLVE_ROW("nn.conv3d", plain, 3, "weighted sums over a window that slides along three axes"),
    CONVOLVE_ROW("nn.conv1d_transpose", transposed, 1,
                 "each element adds a weighted window to the result"),
    CONVOLVE_ROW("nn.conv2d_transpose", transposed, 2, "the transpose of nn.conv2d"),
    CONVOLVE_ROW("nn.conv3d_transpose", transposed, 3, "the transpose of nn.conv3d"),
};

const Family convolve_family = {rows, COUNT_OF(rows)};
