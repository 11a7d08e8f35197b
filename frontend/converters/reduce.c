// Reductions, running totals, and the softmax with its relatives.
#include "frontend/converters/compose.h"

// ---- The Reduce operators

typedef enum Reducer {
    REDUCE_PLAIN, // the row's template names Relay's operator
    REDUCE_EXTREME,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
} Reducer;

// The node, as a reduction over axes that are known.
typedef struct Reduction {
    const Wire *data;
    Ints axes; // none is all
    bool keepdims;
    const char *shape; // what the result is reshaped to, or NULL
} Reduction;

// Axes that are known only at run time are moved to the end, and merged into a matrix's columns.
static Reduction over_run_time_axes(Conversion *node, const Wire *axes, bool keepdims) {
    const Wire *data = input(node, 0);
    int rank = known_rank(node, data);
    const char *marks = axis_marks(node, axes, rank), *sizes = shape_hole(node, data);
    if ((axes->rank != 1 || axes->shape[0] < 0) && !int_attribute(node, "noop_with_empty_axes", 0))
        marks = emit(node, "maximum(%s, 1i64 - max(%s))", marks, marks)->hole;
    const char *order = emit(node, "argsort(%s)", marks)->hole;
    const char *kept = emit(node, "where(%s, 1i64, %s)", marks, sizes)->hole;
    const char *rows = emit(node, "prod(%s)", kept)->hole;
    const char *columns = emit(node, "prod(where(%s, %s, 1i64))", marks, sizes)->hole;
    Reduction reduction = {
        .data = reshape_to(node, emit(node, "dyn.transpose($0, %s)", order), SIZES(rows, columns)),
        .shape = kept};
    PUSH(reduction.axes, 1);
    if (!keepdims)
        reduction.shape =
            emit(node, "%s[%s[:%d]]", sizes, order, rank - known_length(node, axes))->hole;
    return reduction;
}

static Reduction plan_reduction(Conversion *node) {
    const Wire *axes = ints_operand(node, 1, "axes");
    Reduction reduction = {.data = input(node, 0), .keepdims = int_attribute(node, "keepdims", 1)};
    bool has_axes = axes && !is_empty_vector(axes);
    bool empty_is_none = int_attribute(node, "noop_with_empty_axes", 0);
    if (has_axes && !constant_ints(axes, &reduction.axes))
        return over_run_time_axes(node, axes, reduction.keepdims);
    reduction.axes = distinct_axes(node, reduction.data, reduction.axes);
    if (!has_axes && empty_is_none) {
        reduction = (Reduction){.data = emit(node, "expand_dims($0, axis=0)")};
        PUSH(reduction.axes, 0);
    }
    return reduction;
}

static const char *reduce_with(Conversion *node, const char *name, const char *data, Ints axes,
                               bool keepdims, bool allows_empty) {
    return emit(node, "%s(%s%s%s%s)", name, data,
                axes.count ? string_format(", axis=%s", ints_text(axes)) : "",
                keepdims ? ", keepdims=True" : "", allows_empty ? ", allow_empty=True" : "")
        ->hole;
}

// ONNX has a result for no elements, which Relay's `max` and `min` must be asked for.
static bool may_be_empty(const Wire *data) {
    for (int axis = 0; axis < data->rank; axis++)
        if (data->shape[axis] <= 0)
            return true;
    return data->rank < 0;
}

static const char *total(Conversion *node, const Reduction *reduction, const char *terms) {
    return reduce_with(node, "sum", terms, reduction->axes, reduction->keepdims, false);
}

static const char *reduced(Conversion *node, const Reduction *reduction) {
    const char *data = reduction->data->hole, *squares = string_format("%s * %s", data, data);
    Reducer reducer = (Reducer)node->row->variant;
    switch (reducer) {
    case REDUCE_PLAIN:
    case REDUCE_LOG_SUM_EXP:
    case REDUCE_EXTREME: break;
    case REDUCE_L1: return total(node, reduction, string_format("abs(%s)", data));
    case REDUCE_L2: return string_format("sqrt(%s)", total(node, reduction, squares));
    case REDUCE_SUM_SQUARE: return total(node, reduction, squares);
    case REDUCE_LOG_SUM: return string_format("log(%s)", total(node, reduction, data));
    }
    return reduce_with(node, node->row->template, data, reduction->axes, reduction->keepdims,
                       reducer == REDUCE_EXTREME && may_be_empty(reduction->data));
}

static void convert_reduce(Conversion *node) {
    Reduction reduction = plan_reduction(node);
    DType dtype = reduction.data->dtype;
    int reducer = node->row->variant;
    if (reducer == REDUCE_L2)
        reduction.data = for_powers(node, reduction.data);
    else if (!dtype_is_float(dtype) && (reducer == REDUCE_LOG_SUM || reducer == REDUCE_LOG_SUM_EXP))
        reduction.data = cast_to(node, reduction.data, DTYPE_FLOAT64);
    const Wire *result = emit(node, "%s", reduced(node, &reduction));
    if (reduction.shape)
        result = emit(node, "dyn.reshape(%s, %s, allowzero=True)", result->hole, reduction.shape);
    give_wire(node, cast_to(node, result, dtype));
}

// ---- Along one axis. The row's template names Relay's operator.

static void convert_position(Conversion *node) {
    give(node, "cast(%s($0, axis=[%lld], keepdims=%s, select_last_index=%s), dtype=\"int64\")",
         node->row->template, (long long)int_attribute(node, "axis", 0),
         flag_text(int_attribute(node, "keepdims", 1)),
         flag_text(int_attribute(node, "select_last_index", 0)));
}

static const Wire *running_total(Conversion *node, const Wire *data, int64_t axis) {
    bool is_reversed = int_attribute(node, "reverse", 0);
    if (is_reversed)
        data = emit(node, "reverse(%s, axis=%lld)", data->hole, (long long)axis);
    data = emit(node, "%s(%s, axis=%lld, exclusive=%s)", node->row->template, data->hole,
                (long long)axis, flag_text(int_attribute(node, "exclusive", 0)));
    return is_reversed ? emit(node, "reverse(%s, axis=%lld)", data->hole, (long long)axis) : data;
}

static void convert_running_total(Conversion *node) {
    const Wire *data = input(node, 0), *axis = as_scalar(node, input(node, 1));
    Ints values;
    if (constant_ints(axis, &values)) {
        give_wire(node, running_total(node, data, values.items[0]));
        return;
    }
    const Wire *lanes =
        emit(node,
             "let $sizes = %s; let $a = %s;"
             "dyn.reshape($0, [prod($sizes[:($a)]), $sizes[$a], prod($sizes[($a):][1:])],"
             "allowzero=True)",
             shape_hole(node, data), axis->hole);
    give(node, "reshape_like(%s, $0)", running_total(node, lanes, 1)->hole);
}

static const Wire *hardmax(Conversion *node, const Wire *data, int axis) {
    const char *places = positions_below(node, size_hole(node, data, axis));
    return emit(node,
                "cast(cast(argmax(%s, axis=[%d], keepdims=True), dtype=\"int64\") == %s, dtype=$T)",
                data->hole, axis, along_axis(node, places, axis, data->rank));
}

// Before opset 13 these act on all the axes from `axis` on, as on one.
static void convert_softmax(Conversion *node) {
    const Wire *data = input(node, 0);
    int64_t axis = int_attribute(node, "axis", node->opset < 13 ? 1 : -1);
    bool is_merged =
        node->opset < 13 && axis != -1 && known_axis(node, data, axis) < data->rank - 1;
    if (is_merged) {
        data = flatten_at(node, data, known_axis(node, data, axis));
        axis = 1;
    }
    data = node->row->template
               ? emit(node, "%s(%s, axis=%lld)", node->row->template, data->hole, (long long)axis)
               : hardmax(node, data, known_axis(node, data, axis));
    give_wire(node, is_merged ? emit(node, "reshape_like(%s, $0)", data->hole) : data);
}

static const Converter rows[] = {
    {"ReduceSum", 1, .convert = convert_reduce, .template = "sum", .rounds = "0"},
    {"ReduceProd", 1, .convert = convert_reduce, .template = "prod", .rounds = "0"},
    {"ReduceMean", 1, .convert = convert_reduce, .template = "mean", .rounds = "0"},
    {"ReduceMax", 1, .convert = convert_reduce, .template = "max", .variant = REDUCE_EXTREME},
    {"ReduceMin", 1, .convert = convert_reduce, .template = "min", .variant = REDUCE_EXTREME},
    {"ReduceL1", 1, .convert = convert_reduce, .variant = REDUCE_L1, .rounds = "0"},
    {"ReduceL2", 1, .convert = convert_reduce, .variant = REDUCE_L2},
    {"ReduceSumSquare", 1, .convert = convert_reduce, .variant = REDUCE_SUM_SQUARE, .rounds = "0"},
    {"ReduceLogSum", 1, .convert = convert_reduce, .variant = REDUCE_LOG_SUM, .rounds = "0"},
    {"ReduceLogSumExp", 1, .convert = convert_reduce, .template = "logsumexp",
     .variant = REDUCE_LOG_SUM_EXP, .rounds = "0"},
    {"ArgMax", 1, .convert = convert_position, .template = "argmax"},
    {"ArgMin", 1, .convert = convert_position, .template = "argmin"},
    {"CumSum", 2, .convert = convert_running_total, .template = "cumsum", .rounds = "0"},
    {"CumProd", 2, .convert = convert_running_total, .template = "cumprod", .rounds = "0"},
    {"Softmax", 1, .convert = convert_softmax, .template = "nn.softmax", .rounds = "0"},
    {"LogSoftmax", 1, .convert = convert_softmax, .template = "nn.log_softmax", .rounds = "0"},
    {"Hardmax", 1, .convert = convert_softmax},
};

CONVERTER_FAMILY(reduce, rows);
