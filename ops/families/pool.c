// Pools: the largest element or the mean of each window, over one to three spatial axes.
#include "ops/sliding.h"

#include <math.h>

typedef struct Pool {
    Sliding sliding;
    Integers pool_size, output_size;
    const char *layout, *out_layout;
    bool count_include_pad;
    bool is_adaptive; // windows are chosen to give `output_size`
} Pool;

#define LAYOUT_SPECS(axes) SPEC_STRING(Pool, layout, "NC" axes), SPEC_STRING(Pool, out_layout, "")
#define POOL_SPECS(axes)                                                                           \
    SPEC_REQUIRED(Pool, pool_size), WINDOW_SPECS, LAYOUT_SPECS(axes),                              \
        SPEC_FLAG(Sliding, ceil_mode, false), AUTO_PAD_SPEC
#define DEFINE_SPECS(rank, axes)                                                                   \
    static const AttributeSpec max_##rank##_specs[] = {POOL_SPECS(axes)};                          \
    static const AttributeSpec avg_##rank##_specs[] = {POOL_SPECS(axes),                           \
                                                       SPEC_FLAG(Pool, count_include_pad, false)}; \
    static const AttributeSpec adaptive_##rank##_specs[] = {SPEC_OPTIONAL(Pool, output_size),      \
                                                            LAYOUT_SPECS(axes)}

DEFINE_SPECS(1, "W");
DEFINE_SPECS(2, "HW");
DEFINE_SPECS(3, "DHW");

static const char *prepare_adaptive(void *settings) {
    ((Pool *)settings)->is_adaptive = true;
    return NULL;
}

// ---- Shape rules

typedef struct Pooling {
    int64_t batches, channels;
    Slides slides;
    Order data, result;
} Pooling;

static Slide slide_along(const Call *call, int axis, int64_t size) {
    const Pool *pool = call->settings;
    if (!pool->is_adaptive) {
        int64_t taps = spatial_entry(call, pool->pool_size, axis, 1, "pool_size");
        return count_positions(call, read_slide(call, axis, size, taps));
    }
    if (!pool->output_size.count)
        return (Slide){.size = size, .count = size};
    if (size == 0)
        reject(call, "shape %s has an empty spatial axis", shape_text(operand_shape(call, 0)));
    return (Slide){.size = size,
                   .count = spatial_entry(call, pool->output_size, axis, 1, "output_size")};
}

static Pooling measure(const Call *call) {
    const Pool *pool = call->settings;
    Pooling pooling = {.slides.rank = spatial_rank(call),
                       .data = read_layout(call, pool->layout, "NC")};
    pooling.result = *pool->out_layout ? read_layout(call, pool->out_layout, "NC") : pooling.data;
    Shape data = ordered_shape(call, 0, pooling.data, "the data");
    pooling.batches = data.sizes[0];
    pooling.channels = data.sizes[1];
    for (int axis = 0; axis < pooling.slides.rank; axis++)
        pooling.slides.along[axis] = slide_along(call, axis, data.sizes[FIRST_SPATIAL + axis]);
    return pooling;
}

static void give_pooled(Call *call, DType dtype) {
    require_class(call, 0, ON_NUMBERS, "the data");
    Pooling pooling = measure(call);
    Shape shape = {FIRST_SPATIAL, {pooling.batches, pooling.channels}};
    for (int axis = 0; axis < pooling.slides.rank; axis++)
        shape_push(call, &shape, pooling.slides.along[axis].count);
    give_ordered(call, dtype, shape, pooling.result);
}

static void rule_pool(Call *call) { give_pooled(call, operand_dtype(call, 0)); }
static void rule_argmax_pool(Call *call) { give_pooled(call, DTYPE_INT64); }

// ---- Reference kernels

// Where the equal part `part` of an axis starts, rounded down or up. No product can overflow.
static int64_t part_bound(const Slide *slide, int64_t part, bool rounds_up) {
    int64_t rest = slide->size % slide->count * part + (rounds_up ? slide->count - 1 : 0);
    return slide->size / slide->count * part + rest / slide->count;
}

static Reach reach_adaptive(const Slide *slide, int64_t position) {
    int64_t start = part_bound(slide, position, false);
    return (Reach){part_bound(slide, position + 1, true) - start, 0, 0, start, 1};
}

// The same windows, over data that includes its padding.
static Slide with_padding(Slide slide) {
    slide.size += slide.before + slide.after;
    slide.before = slide.after = 0;
    return slide;
}

typedef struct Patch {
    const Tensor *data;
    Walk walk;
    int64_t divisor; // of a mean
} Patch;

static void open_patch(Patch *patch, const Call *call, const Slides *slides, const Layout *data,
                       const Spot *spot) {
    const Pool *pool = call->settings;
    patch->data = call->operands[0];
    patch->divisor = 1;
    walk_start(&patch->walk);
    for (int axis = 0; axis < slides->rank; axis++) {
        Slide slide = slides->along[axis], padded = with_padding(slide);
        int64_t at = spot->along[axis];
        Reach reach = pool->is_adaptive ? reach_adaptive(&slide, at) : reach_inside(&slide, at);
        walk_reach(&patch->walk, reach, data->strides[FIRST_SPATIAL + axis], 0);
        patch->divisor =
            size_multiply(call, patch->divisor,
                          pool->count_include_pad ? reach_inside(&padded, at).count : reach.count);
    }
}

static void pool_patches(const Call *call, Tensor *result, Element (*reduce)(Patch *patch)) {
    Pooling pooling = measure(call);
    Layout from = ordered_layout(call->operands[0], pooling.data),
           to = ordered_layout(result, pooling.result);
    Spot spot = {0};
    do {
        Patch patch;
        open_patch(&patch, call, &pooling.slides, &from, &spot);
        int64_t start = patch.walk.offsets[0], offset = spot_offset(&spot, &pooling.slides, &to);
        for (int64_t batch = 0; batch < pooling.batches; batch++) {
            for (int64_t channel = 0; channel < pooling.channels; channel++) {
                patch.walk.offsets[0] = start + batch * from.strides[0] + channel * from.strides[1];
                set_element(result, offset + batch * to.strides[0] + channel * to.strides[1],
                            reduce(&patch));
            }
        }
    } while (next_spot(&spot, &pooling.slides));
}

// The first of the largest elements, where a NaN is the largest; or -1 if there is only padding.
static Element position_of_largest(Patch *patch) {
    Walk *walk = &patch->walk;
    int64_t best = -1;
    uint64_t best_key = 0;
    do {
        for (int64_t i = 0; i < walk->run.size; i++) {
            uint64_t key = order_key(patch->data, walk_offset(walk, 0, i));
            if (best < 0 || key > best_key) {
                best = walk_offset(walk, 0, i);
                best_key = key;
            }
        }
    } while (walk_next(walk));
    return (Element){.integer = best};
}

static Element lowest(DType dtype) { return element_from_double(dtype, -INFINITY); }

static Element largest_of(Patch *patch) {
    int64_t best = position_of_largest(patch).integer;
    return best < 0 ? lowest(patch->data->dtype) : tensor_element(patch->data, best);
}

// A window that holds only padding has the mean 0.
static Element mean_of(Patch *patch) {
    DType dtype = patch->data->dtype, wide = accumulator_dtype(dtype);
    Walk *walk = &patch->walk;
    Element total = {0}, divisor = element_from_integer(wide, patch->divisor ? patch->divisor : 1);
    do {
        for (int64_t i = 0; i < walk->run.size; i++) {
            int64_t at = walk_offset(walk, 0, i);
            if (wide == DTYPE_FLOAT64)
                total.float64 += real_at(patch->data, at);
            else
                total = scalar_apply(SCALAR_ADD, wide, total, converted_at(patch->data, at, wide));
        }
    } while (walk_next(walk));
    return element_convert(scalar_apply(SCALAR_DIVIDE, wide, total, divisor), wide, dtype);
}

static void compute_max(const Call *call, Tensor *result) {
    pool_patches(call, result, largest_of);
}
static void compute_avg(const Call *call, Tensor *result) { pool_patches(call, result, mean_of); }
static void compute_argmax(const Call *call, Tensor *result) {
    pool_patches(call, result, position_of_largest);
}

// ---- Lowerings

static Node *fold_windows(ScalarOp op, Node *data, const Slides *slides, Element fill) {
    Node *windows = lower_windows(data, slides, node_literal(data->graph, data->dtype, fill));
    return lower_positions(node_reduce(op, windows, tap_axes(slides)), data->shape[0], slides);
}

static Node *lower_max(const Call *call) {
    Pooling pooling = measure(call);
    Node *data = ordered_node(call->nodes[0], pooling.data);
    return lower_ordered(fold_windows(SCALAR_MAXIMUM, data, &pooling.slides, lowest(data->dtype)),
                         pooling.result);
}

// The same pool, over ones.
static Node *lower_divisors(const Call *call, Slides slides) {
    DType dtype = operand_dtype(call, 0);
    int64_t shape[NODE_RANK_LIMIT] = {1, 1};
    for (int axis = 0; axis < slides.rank; axis++) {
        if (((const Pool *)call->settings)->count_include_pad)
            slides.along[axis] = with_padding(slides.along[axis]);
        shape[FIRST_SPATIAL + axis] = slides.along[axis].size;
    }
    Node *one = node_literal(call->graph, dtype, element_from_integer(dtype, 1));
    Node *ones = node_broadcast(one, FIRST_SPATIAL + slides.rank, shape);
    return node_apply(SCALAR_MAXIMUM, fold_windows(SCALAR_ADD, ones, &slides, (Element){0}), one);
}

static Node *lower_avg(const Call *call) {
    Pooling pooling = measure(call);
    Node *data = ordered_node(call->nodes[0], pooling.data);
    Node *sums = fold_windows(SCALAR_ADD, data, &pooling.slides, (Element){0});
    return lower_ordered(node_apply(SCALAR_DIVIDE, sums, lower_divisors(call, pooling.slides)),
                         pooling.result);
}

// Where the parts are equal, each spatial axis splits in two: which part, and where in it.
static Node *lower_adaptive(const Call *call, ScalarOp op) {
    Pooling pooling = measure(call);
    Node *data = ordered_node(call->nodes[0], pooling.data);
    int64_t shape[NODE_RANK_LIMIT] = {pooling.batches, pooling.channels};
    int rank = FIRST_SPATIAL;
    unsigned within = 0;
    for (int axis = 0; axis < pooling.slides.rank; axis++) {
        Slide slide = pooling.slides.along[axis];
        shape[rank++] = slide.count;
        within |= 1U << rank;
        shape[rank++] = slide.size / slide.count;
    }
    Node *folded = node_reduce(op, node_reshape(data, rank, shape), within);
    if (op == SCALAR_ADD)
        folded = node_apply(SCALAR_DIVIDE, folded,
                            node_size_like(folded, node_count(data) / node_count(folded)));
    return lower_ordered(lower_positions(folded, pooling.batches, &pooling.slides), pooling.result);
}

static Node *lower_adaptive_max(const Call *call) { return lower_adaptive(call, SCALAR_MAXIMUM); }
static Node *lower_adaptive_avg(const Call *call) { return lower_adaptive(call, SCALAR_ADD); }

static bool has_equal_parts(const Expr *use) {
    const Pool *pool = use->op.settings;
    const Call call = {.row = use->op.row, .settings = pool};
    const Type *data = use_operand_type(use, 0);
    Order order = read_layout(&call, pool->layout, "NC");
    for (int axis = 0; pool->output_size.count && axis < spatial_rank(&call); axis++) {
        int64_t parts = spatial_entry(&call, pool->output_size, axis, 1, "output_size");
        int64_t size = data->tensor.rank == order.rank
                           ? data->tensor.dims[order.axes[FIRST_SPATIAL + axis]].size
                           : SIZE_UNKNOWN;
        if (parts > 1 && (!is_known(size) || size % parts))
            return false;
    }
    return true;
}

static bool averages_equal_parts(const Expr *use) {
    return gives_floats(use) && has_equal_parts(use);
}

// ---- What passes ask

static Expr *batch_pool(Batching *batching) {
    const Pool *pool = batching->use->op.settings;
    return batch_windows(batching, pool->layout, pool->out_layout);
}

// Adaptive windows hardly overlap, and have no `pool_size`.
static double pool_terms(const Expr *use) {
    Integers sizes = ((const Pool *)use->op.settings)->pool_size;
    double terms = 1;
    for (int axis = 0; sizes.count && axis < use->type->tensor.rank - FIRST_SPATIAL; axis++)
        terms *= (double)sizes.items[sizes.count > 1 ? axis : 0];
    return terms;
}

// The attributes of a pool along just that axis.
static const char *attributes_along(const Call *call, Slide slide) {
    const Pool *pool = call->settings;
    if (pool->is_adaptive)
        return string_format("output_size=[%lld]", (long long)slide.count);
    bool is_padded = pool->sliding.auto_pad == PAD_AS_GIVEN;
    return string_format(
        "pool_size=[%lld], strides=[%lld], dilation=[%lld], padding=[%lld, %lld], ceil_mode=%s, "
        "auto_pad=\"%s\"",
        (long long)slide.taps, (long long)slide.stride, (long long)slide.dilation,
        is_padded * (long long)slide.before, is_padded * (long long)slide.after,
        pool->sliding.ceil_mode ? "True" : "False",
        operator_attribute(call->row, "auto_pad")->choices[pool->sliding.auto_pad]);
}

// Pools %a along its last axis. Pools of the positions tell where each window starts and ends.
static void compose_last_axis(Derivation *self, const Call *call, Slide slide) {
    const Pool *pool = call->settings;
    const char *kind = pool->is_adaptive ? "nn.adaptive_" : "nn.";
    const char *window = attributes_along(call, slide);
    long long dilation = pool->is_adaptive ? 1 : slide.dilation;
    derive(self,
           "let %%size = shape_of(%%a, dtype=\"int64\")[-1];"
           "let %%places = arange(0, %%size, 1, dtype=\"int64\")[None, None];"
           "let %%last = maximum(%smax_pool1d(%%places, %s)[0, 0, :, None], -1i64);"
           "let %%first = -maximum(%smax_pool1d(-%%places, %s)[0, 0, :, None], -%%size);"
           "let %%taps = maximum(floor_divide(%%last - %%first, %lldi64) + 1i64, 1i64);"
           "let %%at = %%first + %lldi64 * arange(0, maximum(max(%%taps, allow_empty=True), 1i64), "
           "1, dtype=\"int64\");",
           kind, window, kind, window, dilation, dilation);
    if (slide.size <= 0) // an empty axis has nothing to pick, though it may have windows
        derive(
            self,
            "let %%a = concatenate((%%a, sum(%%a[..., :0], axis=[-1], keepdims=True)), axis=-1);");
    derive(self, "let %%read = take(%%a, %%at, axis=-1);");
    if (call->row->compute == compute_max)
        derive(self, "let %%a = max(where(%%at <= %%last, %%read, -inff), axis=[-1]);");
    else
        derive(self,
               "let %%ones = cast_like(ones_like(%%places), %%a);"
               "let %%share = %savg_pool1d(%%ones, %s%s)[0, 0, :, None] / cast_like(%%taps, %%a);"
               "let %%a = sum(%%read * where(%%at <= %%last, %%share, 0f), axis=[-1]);",
               kind, window, pool->count_include_pad ? ", count_include_pad=True" : "");
}

// A window is a box, so it is pooled along one axis after another.
static Expr *compose_pool(Derivation *self) {
    const Call *call = derivation_call(self);
    const Pool *pool = call->settings;
    Pooling pooling = measure(call);
    int last = pooling.data.rank - 1;
    Expr *data = make_ordered(self->maker, self->operands.items[0], pooling.data);
    for (int axis = 0; axis < pooling.slides.rank; axis++) {
        derivation_name(self, "a", make_moved_axis(self->maker, data, FIRST_SPATIAL, last));
        if (!pool->is_adaptive || pool->output_size.count)
            compose_last_axis(self, call, pooling.slides.along[axis]);
        data = derive(self, "%%a");
    }
    return make_unordered(self->maker, data, pooling.result);
}

// clang-format off
#define POOL_ROW(name_, specs, kind, gives, ...)                                                   \
    {.name = name_, .help = name_ "(data): " gives, ARGUMENTS(1), ATTRIBUTES(Pool, specs),         \
     .traits = TRAIT_TOTAL | TRAIT_ACCUMULATES, .compute = compute_##kind, \
     .terms = pool_terms, __VA_ARGS__}
#define POOL_ROWS(rank)                                                                            \
    POOL_ROW("nn.max_pool" #rank "d", max_##rank##_specs, max,                                     \
             "the largest element of each window",                                                 \
             .rule = rule_pool, .lower = lower_max, .compile_cost = 4, .batch = batch_pool,        \
             .compose = compose_pool),                                                             \
    POOL_ROW("nn.avg_pool" #rank "d", avg_##rank##_specs, avg, "the mean of each window",          \
             .rule = rule_pool, .lower = lower_avg, .can_lower = gives_floats, .compile_cost = 8,  \
             .batch = batch_pool, .compose = compose_pool),                                        \
    POOL_ROW("nn.argmax_pool" #rank "d", max_##rank##_specs, argmax,                               \
             "where each window's largest element is in the flattened data, as int64",             \
             .rule = rule_argmax_pool),                                                            \
    POOL_ROW("nn.adaptive_max_pool" #rank "d", adaptive_##rank##_specs, max,                       \
             "the largest element of each of output_size parts",                                   \
             .rule = rule_pool, .prepare = prepare_adaptive, .batch = batch_pool,                  \
             .lower = lower_adaptive_max, .can_lower = has_equal_parts, .compose = compose_pool),  \
    POOL_ROW("nn.adaptive_avg_pool" #rank "d", adaptive_##rank##_specs, avg,                       \
             "the mean of each of output_size parts",                                              \
             .rule = rule_pool, .prepare = prepare_adaptive, .batch = batch_pool,                  \
             .lower = lower_adaptive_avg, .can_lower = averages_equal_parts,                       \
             .compose = compose_pool)
// clang-format on

static const Operator rows[] = {POOL_ROWS(1), POOL_ROWS(2), POOL_ROWS(3)};

const Family pool_family = {rows, COUNT_OF(rows)};
