// Operators that report shapes, make tensors from them, or rearrange a whole tensor.
#include "frontend/converters/compose.h"

static void convert_shape(Conversion *node) {
    const Wire *shape = emit(node, "shape_of($0, dtype=\"int64\")");
    if (has_attribute(node, "start") || has_attribute(node, "end"))
        shape = slice_axis(node, shape, 0, int_attribute(node, "start", 0),
                           int_attribute(node, "end", INT64_MAX));
    give_wire(node, shape);
}

static void convert_constant_of_shape(Conversion *node) {
    const Tensor *given = tensor_attribute(node, "value");
    const char *value = given ? as_scalar(node, constant_wire(node, given))->hole : "0f";
    Ints shape;
    if (constant_ints(input(node, 0), &shape))
        give(node, "full(%s, shape=%s)", value, ints_text(shape));
    else
        give(node, "dyn.full(%s, $0)", value);
}

static void convert_range(Conversion *node) {
    const Wire *bounds[3];
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        bounds[i] = stashed(node, input(node, i));
    give(node, "cast(arange(%s, %s, %s, dtype=%s), dtype=$T)", bounds[0]->hole, bounds[1]->hole,
         bounds[2]->hole, dtype_text(bounds[0]->dtype));
}

static void convert_reshape(Conversion *node) {
    give(node, "dyn.reshape($0, $1%s)",
         int_attribute(node, "allowzero", 0) ? ", allowzero=True" : "");
}

static void convert_flatten(Conversion *node) {
    const Wire *data = input(node, 0);
    int64_t axis = int_attribute(node, "axis", 1);
    bool is_fine = axis == 1 || axis == known_rank(node, data);
    give_wire(node, flatten_at(node, data, is_fine ? (int)axis : known_axis(node, data, axis)));
}

static void convert_squeeze(Conversion *node) {
    const Wire *data = input(node, 0), *axes = ints_operand(node, 1, "axes");
    Ints values = {0};
    if (axes && !is_empty_vector(axes) && !constant_ints(axes, &values)) {
        int rank = known_rank(node, data);
        give(node, "dyn.reshape($0, %s[argsort(%s)[:%d]], allowzero=True)", shape_hole(node, data),
             axis_marks(node, axes, rank), rank - known_length(node, axes));
    } else if (values.count) {
        give(node, "squeeze($0, axis=%s)", ints_text(distinct_axes(node, data, values)));
    } else {
        give(node, "squeeze($0)");
    }
}

// If the axes are all negative, or none is, they can be inserted without knowing the rank.
static void insert_axes(Conversion *node, Ints axes) {
    const Wire *data = input(node, 0);
    size_t negatives = 0;
    EACH(i, axes)
        negatives += axes.items[i] < 0;
    bool is_from_end = data->rank < 0 && negatives == axes.count;
    bool needs_rank = data->rank >= 0 || (negatives && !is_from_end);
    int rank = needs_rank ? known_rank(node, data) + (int)axes.count : RANK_LIMIT;
    if (rank > RANK_LIMIT)
        refuse(node, "rank %d is past the limit of %d", rank, RANK_LIMIT);
    bool is_new[RANK_LIMIT] = {0};
    EACH(i, axes) {
        int axis = axis_among(node, axes.items[i], rank);
        if (is_new[axis])
            refuse(node, "axis %lld is named twice", (long long)axes.items[i]);
        is_new[axis] = true;
    }
    for (int i = 0; i < rank; i++)
        if (is_new[is_from_end ? rank - 1 - i : i])
            data = emit(node, "expand_dims(%s, axis=%d)", data->hole, is_from_end ? -1 - i : i);
    give_wire(node, data);
}

static void convert_unsqueeze(Conversion *node) {
    const Wire *data = input(node, 0), *axes = ints_operand(node, 1, "axes");
    Ints values;
    if (constant_ints(axes, &values)) {
        insert_axes(node, values);
        return;
    }
    axes = emit(node, "reshape($1, newshape=[-1])");
    int count = known_length(node, axes), rank = known_rank(node, data) + count;
    // The data's sizes go to the axes that are not new, in order, and a 1 to each new one.
    give(node,
         "let $sizes = concatenate((%s, ones(shape=[%d], dtype=\"int64\")));"
         "dyn.reshape($0, scatter_elements($sizes, argsort(%s), $sizes), allowzero=True)",
         shape_hole(node, data), count, axis_marks(node, axes, rank));
}

static void convert_transpose(Conversion *node) {
    if (has_attribute(node, "perm"))
        give_wire(node, permute(node, input(node, 0), ints_attribute(node, "perm")));
    else
        give(node, "transpose($0)");
}

// As in PyTorch, an empty vector goes with tensors of any rank.
static void convert_concat(Conversion *node) {
    int64_t axis = required_int_attribute(node, "axis");
    Wires pieces = {0};
    EACH(i, node->inputs)
        if (!is_empty_vector(input(node, i)))
            PUSH(pieces, input(node, i));
    if (pieces.count > 1)
        give(node, "concatenate(%s, axis=%lld)", tuple_text(pieces), (long long)axis);
    else
        give_wire(node, pieces.count ? pieces.items[0] : input(node, 0));
}

// The shape and the data broadcast to each other, as two operands do.
static void convert_expand(Conversion *node) {
    const Wire *data = input(node, 0);
    Ints sizes;
    if (!constant_ints(input(node, 1), &sizes)) {
        give(node, "$0 * dyn.ones($1, dtype=$T)");
        return;
    }
    const Wire *expanded = emit(node, "$0 * ones(shape=%s, dtype=$T)", ints_text(sizes));
    if (!is_static(data)) {
        give_wire(node, expanded);
        return;
    }
    Ints shape = {0};
    bool is_same = expanded->rank == data->rank;
    for (int axis = 0; axis < expanded->rank; axis++) {
        PUSH(shape, expanded->shape[axis]);
        is_same = is_same && expanded->shape[axis] == data->shape[axis];
    }
    give_wire(node, is_same ? data : emit(node, "broadcast_to($0, shape=%s)", ints_text(shape)));
}

static void convert_tile(Conversion *node) {
    Ints repeats;
    if (constant_ints(input(node, 1), &repeats))
        give(node, "tile($0, reps=%s)", ints_text(repeats));
    else
        give(node, "dyn.tile($0, $1)");
}

// How far each element of the last two axes lies above the diagonal.
static const char *diagonal_offsets(Conversion *node) {
    const char *shape = shape_hole(node, input(node, 0));
    const char *rows = positions_below(node, emit(node, "%s[-2]", shape)->hole);
    const char *columns = positions_below(node, emit(node, "%s[-1]", shape)->hole);
    return emit(node, "%s - expand_dims(%s, axis=1)", columns, rows)->hole;
}

static void convert_eye_like(Conversion *node) {
    const char *offsets = diagonal_offsets(node);
    give(node, "cast(%s == %s, dtype=%s)", offsets, number(node, int_attribute(node, "k", 0)),
         dtype_text(dtype_attribute(node, "dtype", input(node, 0)->dtype)));
}

static void convert_trilu(Conversion *node) {
    const Wire *k = optional_input(node, 1);
    const char *offsets = diagonal_offsets(node);
    give(node, "where(%s %s %s, $0, #0)", offsets,
         int_attribute(node, "upper", 1) ? ">=" : "<=", k ? number_of(node, k) : "0i64");
}

static int block_size(const Conversion *node) {
    int64_t size = required_int_attribute(node, "blocksize");
    if (size < 1 || size > INT16_MAX)
        refuse(node, "blocksize %lld is not between 1 and %d", (long long)size, INT16_MAX);
    if (known_rank(node, input(node, 0)) != 4)
        refuse(node, "the data must have rank 4");
    return (int)size;
}

static void convert_depth_to_space(Conversion *node) {
    int size = block_size(node);
    bool is_channel_first = choice_attribute(node, "mode", CHOICES("DCR", "CRD"));
    const Wire *blocks;
    if (is_channel_first)
        blocks = emit(node,
                      "transpose(reshape(reshape($0, newshape=[0, -4, -1, %d, -2]),"
                      "newshape=[0, 0, -4, %d, -1, -2]), axes=[0, 1, 4, 2, 5, 3])",
                      size * size, size);
    else
        blocks = emit(node,
                      "transpose(reshape(reshape($0, newshape=[0, -4, %d, -1, -2]),"
                      "newshape=[0, -4, %d, -1, -2]), axes=[0, 3, 4, 1, 5, 2])",
                      size * size, size);
    give(node, "reshape(%s, newshape=[0, 0, -3, -3])", blocks->hole);
}

static void convert_space_to_depth(Conversion *node) {
    int size = block_size(node);
    bool is_channel_first = choice_attribute(node, "mode", CHOICES("DCR", "CRD"));
    give(node,
         "let $blocks = reshape($0, newshape=[0, 0, -4, -1, %d, -4, -1, %d]);"
         "let $moved = transpose($blocks, axes=[0, %s, 2, 4]);"
         "reshape(reshape($moved, newshape=[0, -3, -2]), newshape=[0, -3, -2])",
         size, size, is_channel_first ? "1, 3, 5" : "3, 5, 1");
}

static const Converter rows[] = {
    {"Shape", 1, .convert = convert_shape},
    {"Size", 1, .template = "ndarray_size($0, dtype=\"int64\")"},
    {"ConstantOfShape", 1, .convert = convert_constant_of_shape},
    {"Range", 3, .convert = convert_range, .rounds = "0"},
    {"EyeLike", 1, .convert = convert_eye_like},
    {"Trilu", 1, .convert = convert_trilu},
    {"Reshape", 2, .convert = convert_reshape},
    {"Flatten", 1, .convert = convert_flatten},
    {"Squeeze", 1, .convert = convert_squeeze},
    {"Unsqueeze", 1, .convert = convert_unsqueeze},
    {"Transpose", 1, .convert = convert_transpose},
    {"Concat", 1, .convert = convert_concat},
    {"Expand", 2, .convert = convert_expand},
    {"Tile", 2, .convert = convert_tile},
    {"DepthToSpace", 1, .convert = convert_depth_to_space},
    {"SpaceToDepth", 1, .convert = convert_space_to_depth},
};

CONVERTER_FAMILY(shape, rows);
