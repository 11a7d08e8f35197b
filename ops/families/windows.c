// An internal operator that makes a convolution a plain product: im2col.
#include "ops/encoded.h"
#include "ops/sliding.h"

typedef struct Windows {
    Sliding sliding;
    Integers taps;
} Windows;

static const AttributeSpec specs[] = {WINDOW_SPECS, AUTO_PAD_SPEC, SPEC_REQUIRED(Windows, taps)};

static Slides measure(const Call *call, Shape *data) {
    Slides slides = {.rank = spatial_rank(call)};
    *data = operand_of_rank(call, 0, FIRST_SPATIAL + slides.rank, "the data");
    for (int i = 0; i < slides.rank; i++) {
        int64_t taps = spatial_entry(call, ((const Windows *)call->settings)->taps, i, 1, "taps");
        slides.along[i] =
            count_positions(call, read_slide(call, i, data->sizes[FIRST_SPATIAL + i], taps));
    }
    return slides;
}

static void rule_windows(Call *call) {
    Shape data;
    Slides slides = measure(call, &data);
    Shape shape = shape_vector(data.sizes[0]);
    int64_t depth = data.sizes[1];
    for (int i = 0; i < slides.rank; i++) {
        shape_push(call, &shape, slides.along[i].count);
        depth = size_multiply(call, depth, slides.along[i].taps);
    }
    shape_push(call, &shape, depth);
    give(call, operand_dtype(call, 0), shape);
}

// Where a tap of a position lies in its channel, or -1 in the padding.
static int64_t element_read(const Slides *slides, int64_t position, int64_t tap) {
    int64_t element = 0, stride = 1;
    for (const Slide *slide = slides->along + slides->rank; slide-- > slides->along;) {
        int64_t at = position % slide->count * slide->stride + tap % slide->taps * slide->dilation -
                     slide->before;
        if (at < 0 || at >= slide->size)
            return -1;
        element += at * stride;
        stride *= slide->size;
        position /= slide->count;
        tap /= slide->taps;
    }
    return element;
}

static void compute_windows(const Call *call, Tensor *result) {
    Shape shape;
    Slides slides = measure(call, &shape);
    const Tensor *data = call->operands[0];
    int64_t channels = shape.sizes[1], depth = result->shape[result->rank - 1];
    int64_t taps = depth / channels, positions = result->count / depth / shape.sizes[0];
    int64_t plane = data->count / shape.sizes[0] / channels;
    for (int64_t i = 0; i < result->count; i++) {
        int64_t row = i / depth, element = element_read(&slides, row % positions, i % taps);
        int64_t channel = row / positions * channels + i % depth / taps;
        set_element(result, i,
                    element < 0 ? (Element){0} : tensor_element(data, channel * plane + element));
    }
}

static Node *lower_rows_of_windows(const Call *call) {
    Shape shape;
    Slides slides = measure(call, &shape);
    Node *data = call->nodes[0];
    Node *zero = node_literal(data->graph, data->dtype, (Element){0});
    return windows_by_position(lower_windows(data, &slides, zero));
}

// clang-format off
#define WINDOWS_ROW(rank)                                                                          \
    {.name = "windows_" #rank "d", .help = "windows_" #rank "d(data): each window as a row",       \
     ARGUMENTS(1), ATTRIBUTES(Windows, specs), .traits = TRAIT_TOTAL, .compile_cost = 3,           \
     .rule = rule_windows, .compute = compute_windows, .lower = lower_rows_of_windows,              \
     .derive = derive_moved}
// clang-format on

static const Operator rows[] = {WINDOWS_ROW(1), WINDOWS_ROW(2), WINDOWS_ROW(3)};

const Family windows_family = {rows, COUNT_OF(rows)};

Expr *make_windows(Maker maker, const Expr *convolution, const Tensor *weight) {
    int rank = weight->rank - FIRST_SPATIAL;
    Attributes attributes = {0};
    PUSH(attributes, attribute_integers("taps", rank, weight->shape + FIRST_SPATIAL));
    EACH(i, convolution->op.attributes)
        if (operator_attribute(rows, convolution->op.attributes.items[i].name))
            PUSH(attributes, convolution->op.attributes.items[i]);
    return make_operator(maker, rows[rank - 1].name, OPERANDS(convolution->operands.items[0]),
                         attributes);
}
