// Running totals along an axis. Floats are accumulated as float64, and each is rounded once.
#include "base/arithmetic.h"
#include "ops/elements.h"

typedef struct Running {
    OptionalInteger axis;
    OptionalDType dtype;
    bool exclusive;
} Running;

static const AttributeSpec running_specs[] = {
    SPEC_OPTIONAL(Running, axis),
    SPEC_OPTIONAL(Running, dtype),
    SPEC_FLAG(Running, exclusive, false),
};

static void rule_running(Call *call) {
    const Running *running = call->settings;
    Shape shape = operand_shape(call, 0);
    if (!running->axis.is_given)
        shape = shape_vector(element_count(call, shape));
    if (has_rank(shape))
        resolve_axis(call, running->axis.value, shape.rank);
    give(call, dtype_or(running->dtype, operand_dtype(call, 0)), shape);
}

// Lanes that lie side by side advance together, this many at most, so that memory is read in order.
enum { COLUMNS = 256 };

// Some of those: `size` rows of `columns` elements each, from `start` on and `stride` apart.
typedef struct Strip {
    int64_t start, size, stride, columns;
    bool multiplies, is_exclusive;
} Strip;

// A function for one element type, which keeps totals as `Wide`. A lone total stays in a register.
#define DEFINE_RUN(name, Item, Wide)                                                               \
    static inline Wide name##_step(void *out, const void *in, int64_t at, Wide total,              \
                                   Strip strip) {                                                  \
        Wide item = (Wide)((const Item *)in)[at];                                                  \
        Wide next = strip.multiplies ? total * item : total + item;                                \
        ((Item *)out)[at] = (Item)(strip.is_exclusive ? total : next);                             \
        return next;                                                                               \
    }                                                                                              \
    static void name(void *out, const void *in, Strip strip) {                                     \
        Wide totals[COLUMNS], total = strip.multiplies;                                            \
        for (int64_t i = 0; i < strip.columns; i++)                                                \
            totals[i] = total;                                                                     \
        int64_t at = strip.start, end = at + strip.size * strip.stride;                            \
        if (strip.columns == 1)                                                                    \
            for (; at < end; at += strip.stride)                                                   \
                total = name##_step(out, in, at, total, strip);                                    \
        for (; at < end; at += strip.stride)                                                       \
            for (int64_t i = 0; i < strip.columns; i++)                                            \
                totals[i] = name##_step(out, in, at + i, totals[i], strip);                        \
    }

DEFINE_RUN(run_single_float32, float, double)
DEFINE_RUN(run_float64, double, double)
DEFINE_RUN(run_int32, uint32_t, uint32_t)
DEFINE_RUN(run_int64, uint64_t, uint64_t)

typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef double Doubles __attribute__((vector_size(32)));

// Inclusive sums take four columns at a time.
static void run_float32(void *out, const void *in, Strip strip) {
    int64_t vectors = strip.multiplies || strip.is_exclusive ? 0 : strip.columns / 4;
    Doubles totals[COLUMNS / 4];
    memset(totals, 0, (size_t)vectors * sizeof *totals);
    for (int64_t row = 0, at = strip.start; vectors && row < strip.size;
         row++, at += strip.stride) {
        const Floats *items = (const Floats *)((const float *)in + at);
        Floats *sums = (Floats *)((float *)out + at);
        for (int64_t i = 0; i < vectors; i++)
            sums[i] = __builtin_convertvector(
                totals[i] += __builtin_convertvector(items[i], Doubles), Floats);
    }
    strip.start += 4 * vectors;
    strip.columns -= 4 * vectors;
    if (strip.columns)
        run_single_float32(out, in, strip);
}

static void (*const TYPED_RUNS[DTYPE_COUNT])(void *out, const void *in, Strip strip) = {
    [DTYPE_FLOAT32] = run_float32,
    [DTYPE_FLOAT64] = run_float64,
    [DTYPE_INT32] = run_int32,
    [DTYPE_INT64] = run_int64,
};

// For any other type, in place.
static void run_elements(Tensor *result, Strip strip) {
    DType dtype = result->dtype, wide = accumulator_dtype(dtype);
    ScalarOp op = strip.multiplies ? SCALAR_MULTIPLY : SCALAR_ADD;
    for (int64_t column = 0; column < strip.columns; column++) {
        Element total = element_from_integer(wide, strip.multiplies);
        for (int64_t i = 0, at = strip.start + column; i < strip.size; i++, at += strip.stride) {
            Element next = scalar_apply(op, wide, total, converted_at(result, at, wide));
            set_element(result, at,
                        element_convert(strip.is_exclusive ? total : next, wide, dtype));
            total = next;
        }
    }
}

static void run_along(const Call *call, Tensor *result, bool multiplies) {
    const Running *running = call->settings;
    const Tensor *data = call->operands[0];
    DType dtype = result->dtype;
    if (data->dtype != dtype || !TYPED_RUNS[dtype]) {
        for (int64_t i = 0; i < result->count; i++)
            set_element(result, i, converted_at(data, i, dtype));
        data = result;
    }
    Lanes lanes = lanes_along(result, resolve_axis(call, running->axis.value, result->rank));
    for (int64_t start = 0; start < result->count; start += lanes.size * lanes.inner) {
        for (int64_t column = 0; column < lanes.inner; column += COLUMNS) {
            Strip strip = {start + column, lanes.size,
                           lanes.inner,    smaller(lanes.inner - column, COLUMNS),
                           multiplies,     running->exclusive};
            if (TYPED_RUNS[dtype])
                TYPED_RUNS[dtype](result->data, data->data, strip);
            else
                run_elements(result, strip);
        }
    }
}

static void compute_cumsum(const Call *call, Tensor *result) { run_along(call, result, false); }
static void compute_cumprod(const Call *call, Tensor *result) { run_along(call, result, true); }

// Binds %a flat if there is no axis, and returns the axis.
static long long running_axis(Derivation *self) {
    OptionalInteger axis = ((const Running *)self->use->op.settings)->axis;
    if (!axis.is_given)
        derive(self, "let %%a = reshape(%%a, newshape=[-1]);");
    return axis.is_given ? axis.value : 0;
}

// The running sums of `terms` from the far end.
static const char *sums_behind(const Derivation *self, const char *terms, long long axis) {
    return string_format(
        "reverse(cumsum(reverse(%s, axis=%lld), axis=%lld, exclusive=%s), axis=%lld)", terms, axis,
        axis, ((const Running *)self->use->op.settings)->exclusive ? "True" : "False", axis);
}

static Expr *derive_cumsum(Derivation *self) {
    return derive(self, "reshape_like(%s, %%x)", sums_behind(self, "%d", running_axis(self)));
}

// A lane's first zero cannot be divided out, so the products are taken again without it.
static Expr *derive_cumprod(Derivation *self) {
    long long axis = running_axis(self);
    return derive(
        self,
        "let %%a = cast_like(%%a, %%y); let %%is_zero = cast_like(%%a == zeros_like(%%a), %%y);"
        "let %%is_first = %%is_zero * cast_like(cumsum(%%is_zero, axis=%lld) == %%is_zero, %%y);"
        "let %%without = self(%%a + %%is_first, axis=%lld);"
        "reshape_like(where(%%is_first, %s, %s / (%%a + %%is_zero)), %%x)",
        axis, axis, sums_behind(self, "%d * %without", axis), sums_behind(self, "%d * %y", axis));
}

static const Operator rows[] = {
    {
        .name = "cumsum",
        .help = "cumsum(data): running sums along an axis, or else of the flattened data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Running, running_specs),
        .rule = rule_running,
        .compute = compute_cumsum,
        .batch = batch_data_along_axis,
        .derive = derive_cumsum,
    },
    {
        .name = "cumprod",
        .help = "cumprod(data): running products along an axis, or else of the flattened data",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Running, running_specs),
        .rule = rule_running,
        .compute = compute_cumprod,
        .batch = batch_data_along_axis,
        .derive = derive_cumprod,
    },
};

const Family running_family = {rows, COUNT_OF(rows)};
