// Operators that read or write by tensors of indices, and those that find such indices.
#include "frontend/converters/quantise.h"

static void convert_gather(Conversion *node) {
    const Wire *data = input(node, 0);
    int axis = leading_axis(node, data, int_attribute(node, "axis", 0));
    give_wire(node,
              subscript_axis(node, axis ? data : as_encoded(node, data, 1, true), axis, "$1"));
}

static void convert_gather_elements(Conversion *node) {
    give(node, "gather($0, $1, axis=%lld)", (long long)int_attribute(node, "axis", 0));
}

// Relay has the coordinates of a point on the first axis, and ONNX on the last.
static const char *coordinates(Conversion *node) {
    const Wire *indices = input(node, 1);
    return move_axis(node, indices, -1, 0)->hole;
}

static void convert_gather_nd(Conversion *node) {
    give(node, "gather_nd($0, %s, batch_dims=%lld)", coordinates(node),
         (long long)int_attribute(node, "batch_dims", 0));
}

// ---- Scatters

// The result of a scatter with one of Relay's reductions.
typedef const Wire *Scatter(Conversion *node, const char *data, const char *updates,
                            const char *reduction);

static const char *reduction_of(const Conversion *node) {
    const char *const *names = CHOICES("none", "add", "mul", "min", "max", "mean");
    int choice = choice_attribute(node, "reduction", names);
    return choice ? names[choice] : "update";
}

// `part` is a template of `$x`, which is applied to the data and to the updates.
static const char *scattered_sum(Conversion *node, Scatter *scatter, DType dtype,
                                 const char *part) {
    const char *parts[2];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] =
            emit(node, "let $x = %s; %s", cast_to(node, input(node, 2 * i), dtype)->hole, part)
                ->hole;
    return scatter(node, parts[0], parts[1], "add")->hole;
}

// The data's element counts as one of the terms. Integers are added in halves of 32 bits, so that
// no sum overflows, and their mean is rounded down.
static const Wire *scattered_mean(Conversion *node, Scatter *scatter) {
    DType dtype = input(node, 0)->dtype;
    DType wide = dtype_is_float(dtype)   ? DTYPE_FLOAT64
                 : dtype == DTYPE_UINT64 ? DTYPE_UINT64
                                         : DTYPE_INT64;
    const char *counts = scattered_sum(node, scatter, wide, "ones_like($x)");
    if (wide == DTYPE_FLOAT64)
        return emit(node, "%s / %s", scattered_sum(node, scatter, wide, "$x"), counts);
    const char *unit = int_hole(node, wide, INT64_C(1) << 32);
    const char *high =
        scattered_sum(node, scatter, wide, string_format("floor_divide($x, %s)", unit));
    const char *low = scattered_sum(node, scatter, wide, string_format("floor_mod($x, %s)", unit));
    return emit(
        node,
        "let $high = %s; let $count = %s; let $unit = %s;"
        "floor_divide($high, $count) * $unit + (floor_mod($high, $count) * $unit + %s) / $count",
        high, counts, unit, low);
}

static void give_scattered(Conversion *node, Scatter *scatter) {
    const char *reduction = reduction_of(node);
    if (string_equal(reduction, "add") || string_equal(reduction, "mul"))
        compute_in_float32(node, "0");
    const Wire *result = string_equal(reduction, "mean") ? scattered_mean(node, scatter)
                                                         : scatter(node, "$0", "$2", reduction);
    give_wire(node, cast_to(node, result, input(node, 0)->dtype));
}

static const Wire *scatter_elements(Conversion *node, const char *data, const char *updates,
                                    const char *reduction) {
    return emit(node, "scatter_elements(%s, $1, %s, axis=%lld, reduction=\"%s\")", data, updates,
                (long long)int_attribute(node, "axis", 0), reduction);
}

static void convert_scatter_elements(Conversion *node) { give_scattered(node, scatter_elements); }

static const Wire *scatter_points(Conversion *node, const char *data, const char *updates,
                                  const char *reduction) {
    return emit(node, "scatter_nd(%s, %s, %s, mode=\"%s\")", data, coordinates(node), updates,
                reduction);
}

// A range on each axis.
typedef struct Box {
    int64_t starts[RANK_LIMIT], sizes[RANK_LIMIT];
} Box;

// Whether the constant indices count through a box in row-major order, which is how exporters
// write an assignment to a slice.
static bool find_box(const Wire *data, const Wire *indices, Box *box) {
    Ints points;
    if (!is_static(data) || indices->rank < 1 || !constant_ints(indices, &points) || !points.count)
        return false;
    int64_t depth = indices->shape[indices->rank - 1], count = (int64_t)points.count / depth;
    if (depth > data->rank)
        return false;
    int64_t run = 1;
    for (int axis = data->rank - 1; axis >= 0; axis--) {
        box->starts[axis] = 0;
        box->sizes[axis] = data->shape[axis];
        if (axis >= depth)
            continue;
        int64_t first = points.items[axis], last = points.items[(count - 1) * depth + axis];
        if (first < 0 || last < first || last >= data->shape[axis] || last - first >= count / run)
            return false;
        box->starts[axis] = first;
        box->sizes[axis] = last - first + 1;
        for (int64_t point = 0; point < count; point++)
            if (points.items[point * depth + axis] != first + point / run % box->sizes[axis])
                return false;
        run *= box->sizes[axis];
    }
    return run == count;
}

// Slices and concatenations fuse with their neighbours, which a scatter cannot.
static const Wire *replace_box(Conversion *node, const Wire *data, const Box *box, int axis) {
    if (axis == data->rank) {
        Strings sizes = {0};
        for (int i = 0; i < data->rank; i++)
            PUSH(sizes, number(node, box->sizes[i]));
        return reshape_to(node, input(node, 2), sizes);
    }
    int64_t start = box->starts[axis], end = start + box->sizes[axis], size = data->shape[axis];
    if (box->sizes[axis] == size)
        return replace_box(node, data, box, axis + 1);
    Wires pieces = {0};
    if (start > 0)
        PUSH(pieces, slice_axis(node, data, axis, 0, start));
    PUSH(pieces, replace_box(node, slice_axis(node, data, axis, start, end), box, axis + 1));
    if (end < size)
        PUSH(pieces, slice_axis(node, data, axis, end, size));
    return emit(node, "concatenate(%s, axis=%d)", tuple_text(pieces), axis);
}

static void convert_scatter_nd(Conversion *node) {
    Box box = {0};
    if (string_equal(reduction_of(node), "update") &&
        find_box(input(node, 0), input(node, 1), &box))
        give_wire(node, replace_box(node, input(node, 0), &box, 0));
    else
        give_scattered(node, scatter_points);
}

static void convert_tensor_scatter(Conversion *node) {
    const Wire *cache = input(node, 0), *starts = optional_input(node, 2);
    int axis = known_axis(node, cache, int_attribute(node, "axis", -2));
    const char *steps = positions_below(node, size_hole(node, input(node, 1), axis));
    const char *places = along_axis(node, steps, axis, cache->rank);
    if (starts)
        places =
            emit(node, "%s + %s", places, along_axis(node, starts->hole, 0, cache->rank))->hole;
    if (choice_attribute(node, "mode", CHOICES("linear", "circular")))
        places = emit(node, "floor_mod(%s, %s)", places, size_hole(node, cache, axis))->hole;
    give(node, "scatter_elements($0, broadcast_to_like(%s, $1), $1, axis=%d)", places, axis);
}

// ---- Finding indices

// Without the attribute `axis`, the data is flattened.
static const Wire *data_on_axis(Conversion *node, int *axis) {
    if (!has_attribute(node, "axis")) {
        *axis = 0;
        return emit(node, "reshape($0, newshape=[-1])");
    }
    *axis = known_axis(node, input(node, 0), int_attribute(node, "axis", 0));
    return input(node, 0);
}

static void convert_compress(Conversion *node) {
    int axis;
    const Wire *data = data_on_axis(node, &axis);
    give_wire(node, subscript_axis(node, data, axis, "argwhere($1)[:, 0]"));
}

static void convert_unique(Conversion *node) {
    int axis;
    const Wire *data = data_on_axis(node, &axis);
    const Wire *found = emit(node, "unique_rows(%s)", move_axis(node, data, axis, 0)->hole);
    const Wire *firsts = found->fields[0], *groups = found->fields[1], *counts = found->fields[2];
    if (!int_attribute(node, "sorted", 1)) {
        const char *order = emit(node, "argsort(%s)", firsts->hole)->hole;
        firsts = emit(node, "%s[%s]", firsts->hole, order);
        groups = emit(node, "argsort(%s, dtype=\"int64\")[%s]", order, groups->hole);
        counts = emit(node, "%s[%s]", counts->hole, order);
    }
    give_wire(node, subscript_axis(node, data, axis, firsts->hole));
    give_wire(node, firsts);
    give_wire(node, groups);
    give_wire(node, counts);
}

// Relay's `topk` gives all elements for k = 0, so if k may be 0 the result is sliced to k.
static void convert_top_k(Conversion *node) {
    int64_t axis = int_attribute(node, "axis", -1);
    const char *attributes =
        string_format("axis=%lld, is_ascend=%s, dtype=\"int64\"", (long long)axis,
                      flag_text(!int_attribute(node, "largest", 1)));
    const Wire *k = node->opset < 10
                        ? emit(node, "%s", number(node, required_int_attribute(node, "k")))
                        : as_scalar(node, input(node, 1));
    Ints values;
    if (constant_ints(k, &values) && values.items[0] > 0) {
        give(node, "topk($0, k=%lld, %s)", (long long)values.items[0], attributes);
        return;
    }
    const Wire *top = emit(node, "dyn.topk($0, %s, %s)", k->hole, attributes);
    for (size_t i = 0; i < top->field_count; i++)
        give_wire(node,
                  subscript_axis(node, top->fields[i], leading_axis(node, input(node, 0), axis),
                                 string_format(":(%s)", k->hole)));
}

static void convert_one_hot(Conversion *node) {
    const Wire *indices = cast_to(node, input(node, 0), DTYPE_INT64);
    const char *depth = number_of(node, input(node, 1));
    int rank = known_rank(node, indices) + 1;
    int axis = axis_among(node, int_attribute(node, "axis", -1), rank);
    if (node->opset >= 11)
        indices = emit(node, "let $i = %s; where($i < 0i64, $i + %s, $i)", indices->hole, depth);
    give(node, "where(expand_dims(%s, axis=%d) == %s, $2[1], $2[0])", indices->hole, axis,
         along_axis(node, positions_below(node, depth), axis, rank));
}

static void convert_reverse_sequence(Conversion *node) {
    give(node, "reverse_sequence($0, $1, seq_axis=%lld, batch_axis=%lld)",
         (long long)int_attribute(node, "time_axis", 0),
         (long long)int_attribute(node, "batch_axis", 1));
}

static const Converter rows[] = {
    {"Gather", 2, .convert = convert_gather},
    {"GatherElements", 2, .convert = convert_gather_elements},
    {"GatherND", 2, .convert = convert_gather_nd},
    {"Scatter", 3, .convert = convert_scatter_elements},
    {"ScatterElements", 3, .convert = convert_scatter_elements},
    {"ScatterND", 3, .convert = convert_scatter_nd},
    {"TensorScatter", 2, .convert = convert_tensor_scatter},
    {"Compress", 2, .convert = convert_compress},
    {"NonZero", 1, .template = "cast(transpose(argwhere($0)), dtype=\"int64\")"},
    {"Unique", 1, .convert = convert_unique},
    {"TopK", 1, .convert = convert_top_k, .inert = "sorted"},
    {"OneHot", 3, .convert = convert_one_hot},
    {"ReverseSequence", 2, .convert = convert_reverse_sequence},
};

CONVERTER_FAMILY(index, rows);
