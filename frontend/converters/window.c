// Convolutions and pools.
#include "frontend/converters/quantise.h"

enum { FIRST_SPATIAL = 2, SPATIAL_LIMIT = 3 };

typedef enum AutoPad { PAD_NOT_SET, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

// The attributes of a window that slides over `rank` axes. `pads` has their starts, then their
// ends.
typedef struct Window {
    int rank;
    Ints strides, dilations, pads;
    AutoPad auto_pad;
} Window;

static Ints entries(const Conversion *node, const char *name, int count, int64_t fallback) {
    Ints given = ints_attribute(node, name), values = {0};
    if (given.count && given.count != (size_t)count)
        refuse(node, "%s has %zu entries, not %d", name, given.count, count);
    for (int i = 0; i < count; i++) {
        int64_t value = given.count ? given.items[i] : fallback;
        if (value < 0 || value > INT32_MAX)
            refuse(node, "%s has %lld, which is out of range", name, (long long)value);
        PUSH(values, value);
    }
    return values;
}

static Window read_window(const Conversion *node, int64_t rank) {
    if (rank < 1 || rank > SPATIAL_LIMIT)
        refuse(node, "the window must have 1 to %d spatial axes, not %lld", SPATIAL_LIMIT,
               (long long)rank);
    Window window = {.rank = (int)rank};
    window.strides = entries(node, "strides", window.rank, 1);
    window.dilations = entries(node, "dilations", window.rank, 1);
    window.pads = entries(node, "pads", 2 * window.rank, 0);
    window.auto_pad =
        choice_attribute(node, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
    if (window.auto_pad != PAD_NOT_SET)
        memset(window.pads.items, 0, window.pads.count * sizeof(int64_t));
    return window;
}

// ", name=[...]", or nothing if that is the default.
static const char *unless_all(const char *name, Ints values, int64_t usual) {
    EACH(i, values)
        if (values.items[i] != usual)
            return string_format(", %s=%s", name, ints_text(values));
    return "";
}

static const char *window_text(Window window) {
    return string_format("%s%s%s%s", unless_all("strides", window.strides, 1),
                         unless_all("padding", window.pads, 0),
                         unless_all("dilation", window.dilations, 1),
                         window.auto_pad == PAD_SAME_UPPER   ? ", auto_pad=\"same_upper\""
                         : window.auto_pad == PAD_SAME_LOWER ? ", auto_pad=\"same_lower\""
                                                             : "");
}

// ---- Convolutions

static Window convolution_window(const Conversion *node) {
    const Wire *ranked = input(node, input(node, 1)->rank >= 0 ? 1 : 0);
    return read_window(node, known_rank(node, ranked) - FIRST_SPATIAL);
}

// The size of the weight's window on an axis; negative if it is unknown.
static int64_t known_taps(const Conversion *node, Window window, int axis) {
    const Wire *weight = input(node, 1);
    int64_t taps = weight->rank >= 0 ? weight->shape[FIRST_SPATIAL + axis] : -1;
    return ints_attribute(node, "kernel_shape").count
               ? entries(node, "kernel_shape", window.rank, 1).items[axis]
               : taps;
}

static const char *convolution_text(const Conversion *node, Window window) {
    int64_t groups = int_attribute(node, "group", 1);
    return string_format(
        "%s%s%s", window_text(window),
        groups == 1 ? "" : string_format(", groups=%lld", (long long)groups),
        unless_all("kernel_size", entries(node, "kernel_shape", window.rank, 0), 0));
}

static void give_biased(Conversion *node, const Wire *sums) {
    give_wire(node, optional_input(node, 2) ? emit(node, "nn.bias_add(%s, $2)", sums->hole) : sums);
}

static void convert_conv(Conversion *node) {
    Window window = convolution_window(node);
    const Wire *sums = dequantised_product(node, "ConvInteger", input(node, 0), input(node, 1), 0,
                                           1 + window.rank);
    give_biased(node, sums ? sums
                           : emit(node, "nn.conv%dd($0, %s%s)", window.rank,
                                  as_encoded(node, input(node, 1), 1, true)->hole,
                                  convolution_text(node, window)));
}

// How much longer than asked for an axis of a transposed convolution comes out, before any
// output_padding.
static int64_t excess(const Conversion *node, Window window, int axis) {
    const Wire *data = input(node, 0);
    int64_t taps = known_taps(node, window, axis), stride = window.strides.items[axis];
    if (taps < 0 || taps > INT32_MAX)
        refuse(node, "its padding follows from the size of the window, which is not known");
    int64_t overhang = (taps - 1) * window.dilations.items[axis] + 1 - stride;
    Ints shape = ints_attribute(node, "output_shape");
    if (!shape.count)
        return overhang;
    // It may start with the sizes of the batch and the channels.
    int first = shape.count == FIRST_SPATIAL + (size_t)window.rank ? FIRST_SPATIAL : 0;
    shape = entries(node, "output_shape", first + window.rank, 0);
    int64_t size =
        data->rank == FIRST_SPATIAL + window.rank ? data->shape[FIRST_SPATIAL + axis] : -1;
    if (size < 0 || size > INT32_MAX)
        refuse(node, "output_shape needs the spatial sizes of the input, which are not known");
    return size * stride + overhang - shape.items[first + axis];
}

static void convert_conv_transpose(Conversion *node) {
    Window window = convolution_window(node);
    Ints extra = entries(node, "output_padding", window.rank, 0);
    bool chooses_pads =
        ints_attribute(node, "output_shape").count || window.auto_pad >= PAD_SAME_UPPER;
    for (int axis = 0; chooses_pads && axis < window.rank; axis++) {
        int64_t total = excess(node, window, axis) + extra.items[axis];
        if (total < 0) {
            extra.items[axis] -= total;
            total = 0;
        }
        window.pads.items[axis] = window.auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
        window.pads.items[window.rank + axis] = total - window.pads.items[axis];
    }
    window.auto_pad = PAD_NOT_SET;
    give_biased(node, emit(node, "nn.conv%dd_transpose($0, $1%s%s)", window.rank,
                           convolution_text(node, window), unless_all("output_padding", extra, 0)));
}

// A zero point, which may have an element for each filter, along that axis from the end.
static const char *along_filters(Conversion *node, const Wire *zero, int from_end) {
    return along_axis(node, emit(node, "reshape(%s, newshape=[-1])", zero->hole)->hole, 0,
                      from_end);
}

static const char *centred(Conversion *node, Factor factor, int rank) {
    const char *wide = cast_to(node, factor.codes, DTYPE_INT32)->hole;
    return factor.zero ? emit(node, "%s - %s", wide, along_filters(node, factor.zero, rank))->hole
                       : wide;
}

// With its zero point, which leaves the window no padding of its own.
static const Wire *padded_codes(Conversion *node, Factor data, Window window) {
    if (!data.zero || !*unless_all("", window.pads, 0))
        return data.codes;
    Text widths = {0};
    for (int axis = 0; axis < window.rank; axis++)
        text_format(
            &widths, ", %s",
            ints_text(INTS(window.pads.items[axis], window.pads.items[window.rank + axis])));
    memset(window.pads.items, 0, window.pads.count * sizeof(int64_t));
    return emit(node, "nn.pad(%s, %s, pad_width=[[0, 0], [0, 0]%s])", data.codes->hole,
                cast_to(node, as_scalar(node, data.zero), data.codes->dtype)->hole,
                text_string(&widths));
}

// Kernels read such filters where they lie: with their channels last, and zeros to fill four.
static const Tensor *channels_last(const Tensor *filters, int64_t channels) {
    int64_t *shape = duplicate(filters->shape, (size_t)filters->rank * sizeof *shape);
    memmove(shape + 1, shape + 2, (size_t)(filters->rank - 2) * sizeof *shape);
    shape[filters->rank - 1] = channels;
    Tensor *moved = tensor_new(filters->dtype, filters->rank, shape);
    memset(moved->data, 0, tensor_bytes(moved));
    int64_t taps = lines_from(filters, FIRST_SPATIAL).depth;
    const uint8_t *next = filters->data;
    for (int64_t output = 0; output < shape[0]; output++)
        for (int64_t channel = 0; channel < filters->shape[1]; channel++)
            for (int64_t tap = 0; tap < taps; tap++)
                ((uint8_t *)moved->data)[(output * taps + tap) * channels + channel] = *next++;
    return moved;
}

static const Wire *convolved_codes(Conversion *node, const Wire *data, Window window) {
    const Wire *weight = input(node, 1);
    const char *layout = "";
    int64_t inputs = weight->shape[1], missing = -inputs & 3;
    if (weight->constant && int_attribute(node, "group", 1) == 1 && inputs > 1) {
        weight = named_like(
            node, constant_wire(node, channels_last(weight->constant, inputs + missing)), weight);
        layout = string_format(", kernel_layout=\"O%sI\"", &"DHW"[SPATIAL_LIMIT - window.rank]);
        if (missing)
            data = emit(node, "nn.pad(%s, %s, pad_width=[[0, 0], [0, %lld]%.*s])", data->hole,
                        int_hole(node, data->dtype, 0), (long long)missing, 8 * window.rank,
                        ", [0, 0], [0, 0], [0, 0]");
    }
    return emit(node, "nn.conv%dd(%s, %s%s%s, out_dtype=\"int32\")", window.rank, data->hole,
                weight->hole, convolution_text(node, window), layout);
}

// The algebra is that of frontend/converters/integer.c.
static void convert_conv_integer(Conversion *node) {
    Window window = convolution_window(node);
    Factor data = bytes_at(node, 0, 2), weight = bytes_at(node, 1, 3);
    int rank = FIRST_SPATIAL + window.rank;
    if (!is_static(weight.codes) || window.auto_pad >= PAD_SAME_UPPER ||
        (weight.zero && int_attribute(node, "group", 1) != 1)) {
        const char *left = centred(node, data, 1), *right = centred(node, weight, rank);
        give(node, "nn.conv%dd(%s, %s%s)", window.rank, left, right,
             convolution_text(node, window));
        return;
    }
    data = unlike(node, data, weight.codes);
    const Wire *codes = with_rank(node, padded_codes(node, data, window), rank);
    const char *text = convolution_text(node, window);
    const Wire *sums = convolved_codes(node, codes, window);
    if (data.zero) {
        const char *totals = along_filters(node, code_sums(node, weight.codes, 1, rank), rank - 1);
        if (weight.zero)
            totals = emit(node, "%s - cast(%s, dtype=\"int32\") * %s", totals,
                          count_hole(node, weight.codes, 1, rank),
                          along_filters(node, weight.zero, rank - 1))
                         ->hole;
        sums = emit(node, "%s - %s * %s", sums->hole, as_scalar(node, data.zero)->hole, totals);
    }
    if (weight.zero) {
        Ints shape = {duplicate(weight.codes->shape, (size_t)rank * sizeof(int64_t)), (size_t)rank};
        shape.items[0] = shape.items[1] = 1;
        sums = emit(node, "%s - nn.conv%dd(%s, ones(shape=%s, dtype=\"int32\")%s) * %s", sums->hole,
                    window.rank, code_sums(node, codes, 1, 2)->hole, ints_text(shape), text,
                    along_filters(node, weight.zero, rank - 1));
    }
    give_wire(node, sums);
}

// ---- Pools

static const Wire *pool(Conversion *node, const char *kind, const Wire *data, const char *more) {
    Ints sizes = ints_attribute(node, "kernel_shape");
    Window window = read_window(node, (int64_t)sizes.count);
    return emit(node, "nn.%s_pool%dd(%s, pool_size=%s%s%s%s)", kind, window.rank, data->hole,
                ints_text(sizes), window_text(window),
                int_attribute(node, "ceil_mode", 0) ? ", ceil_mode=True" : "", more);
}

// The same elements' positions if the spatial axes were stored in reverse order.
static const Wire *in_column_order(Conversion *node, const Wire *positions) {
    const Wire *rest = positions, *within = emit(node, "0i64");
    for (int axis = positions->rank; axis-- > FIRST_SPATIAL;) {
        const char *size = size_hole(node, input(node, 0), axis);
        within = emit(node, "%s * %s + mod(%s, %s)", within->hole, size, rest->hole, size);
        rest = emit(node, "%s / %s", rest->hole, size);
    }
    return emit(node, "%s * %s + %s", rest->hole,
                count_hole(node, input(node, 0), FIRST_SPATIAL, positions->rank), within->hole);
}

static void convert_max_pool(Conversion *node) {
    give_wire(node, pool(node, "max", input(node, 0), ""));
    if (!wants_output(node, 1))
        return;
    const Wire *positions = pool(node, "argmax", input(node, 0), "");
    give_wire(node, int_attribute(node, "storage_order", 0) ? in_column_order(node, positions)
                                                            : positions);
}

static void convert_average_pool(Conversion *node) {
    give_wire(node,
              pool(node, "avg", input(node, 0),
                   int_attribute(node, "count_include_pad", 0) ? ", count_include_pad=True" : ""));
}

static const char *spatial_axes(const Conversion *node) {
    Ints axes = axes_from(FIRST_SPATIAL, known_rank(node, input(node, 0)));
    if (!axes.count)
        refuse(node, "the input has no spatial axes");
    return ints_text(axes);
}

static void convert_global_pool(Conversion *node) {
    give(node, "%s($0, axis=%s, keepdims=True)", node->row->template, spatial_axes(node));
}

static double norm_order(const Conversion *node) {
    int64_t order = int_attribute(node, "p", 2);
    if (order < 1)
        refuse(node, "p is %lld, which is not positive", (long long)order);
    return (double)order;
}

static const Wire *lp_powers(Conversion *node) {
    return emit(node, "power(abs(%s), %s)", for_powers(node, input(node, 0))->hole,
                real_hole(node, DTYPE_FLOAT64, norm_order(node)));
}

static void give_lp_root(Conversion *node, const Wire *sums) {
    give(node, "cast(power(%s, %s), dtype=$T)", sums->hole,
         real_hole(node, DTYPE_FLOAT64, 1 / norm_order(node)));
}

static void convert_global_lp_pool(Conversion *node) {
    give_lp_root(node, emit(node, "sum(%s, axis=%s, keepdims=True)", lp_powers(node)->hole,
                            spatial_axes(node)));
}

// Each sum is a mean times the size of the window. With ceil_mode the last window may reach past
// the padding, so the padding is made wide enough for it, and any window too many is cut off.
static void convert_lp_pool(Conversion *node) {
    Ints sizes = ints_attribute(node, "kernel_shape");
    Window window = read_window(node, (int64_t)sizes.count);
    bool overhangs = int_attribute(node, "ceil_mode", 0) && window.auto_pad < PAD_SAME_UPPER;
    double count = 1;
    for (int axis = 0; axis < window.rank; axis++) {
        count *= (double)sizes.items[axis];
        if (overhangs)
            window.pads.items[window.rank + axis] += window.strides.items[axis] - 1;
    }
    const Wire *means =
        emit(node, "nn.avg_pool%dd(%s, pool_size=%s%s, count_include_pad=True)", window.rank,
             lp_powers(node)->hole, ints_text(sizes), window_text(window));
    if (overhangs)
        means = emit(node, "slice_like(%s, %s)", means->hole,
                     pool(node, "max", input(node, 0), "")->hole);
    give_lp_root(node, emit(node, "%s * %s", means->hole, real_hole(node, DTYPE_FLOAT64, count)));
}

static const Converter rows[] = {
    {"Conv", 2, .convert = convert_conv, .rounds = "0"},
    {"ConvTranspose", 2, .convert = convert_conv_transpose, .rounds = "0"},
    {"ConvInteger", 2, .convert = convert_conv_integer},
    {"MaxPool", 1, .convert = convert_max_pool, .inert = "storage_order"},
    {"AveragePool", 1, .convert = convert_average_pool, .rounds = "0"},
    {"LpPool", 1, .convert = convert_lp_pool},
    {"GlobalMaxPool", 1, .convert = convert_global_pool, .template = "max"},
    {"GlobalAveragePool", 1, .convert = convert_global_pool, .template = "mean", .rounds = "0"},
    {"GlobalLpPool", 1, .convert = convert_global_lp_pool},
};

CONVERTER_FAMILY(window, rows);
