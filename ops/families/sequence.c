// Operators that reverse or overwrite a part of a tensor: an axis, the ends of a batch of sequences
// with lengths of their own, or a band of diagonals. And the check that sequences are equally long.
#include "base/arithmetic.h"
#include "ops/elements.h"

#include <math.h>

// ---- reverse

typedef struct Reverse {
    int64_t axis;
} Reverse;

static const AttributeSpec reverse_specs[] = {SPEC_REQUIRED(Reverse, axis)};

static int reversed_axis(const Call *call) {
    return resolve_axis(call, ((const Reverse *)call->settings)->axis, call->operands[0]->rank);
}

static void rule_reverse(Call *call) {
    if (call->operands[0]->rank != RANK_UNKNOWN)
        reversed_axis(call);
    rule_same_type(call);
}

static void compute_reverse(const Call *call, Tensor *result) {
    int axis = reversed_axis(call);
    Layout layout = layout_of(result, result->rank);
    layout.offset = (result->shape[axis] - 1) * layout.strides[axis];
    layout.strides[axis] = -layout.strides[axis];
    copy_layout(result, call->operands[0], layout);
}

static Node *lower_reverse(const Call *call) {
    int axis = reversed_axis(call);
    int64_t size = call->nodes[0]->shape[axis];
    return node_slice(call->nodes[0], axis, size - 1, size, -1);
}

// ---- reverse_sequence, sequence_mask

typedef struct Sequences {
    int64_t seq_axis, batch_axis;
} Sequences;

typedef struct SequenceMask {
    double mask_value;
    int64_t axis;
} SequenceMask;

static const AttributeSpec reverse_sequence_specs[] = {
    SPEC_INTEGER(Sequences, seq_axis, 1),
    SPEC_INTEGER(Sequences, batch_axis, 0),
};
static const AttributeSpec sequence_mask_specs[] = {
    SPEC_REAL(SequenceMask, mask_value, 0),
    SPEC_INTEGER(SequenceMask, axis, 0),
};

static void give_sequences(Call *call, Sequences axes) {
    require_class(call, 1, ON_NUMBERS, "the lengths");
    Shape shape = operand_shape(call, 0);
    int64_t count = operand_of_rank(call, 1, 1, "the lengths").sizes[0];
    if (has_rank(shape)) {
        int batch = resolve_axis(call, axes.batch_axis, shape.rank);
        if (batch == resolve_axis(call, axes.seq_axis, shape.rank))
            reject(call, "axis %d cannot be both the batch and the sequence", batch);
        if (sizes_differ(shape.sizes[batch], count))
            reject(call, "the batch has size %lld but the lengths have %lld",
                   (long long)shape.sizes[batch], (long long)count);
        shape.sizes[batch] = size_merge(shape.sizes[batch], count);
    }
    give(call, operand_dtype(call, 0), shape);
}

// How many elements of the lane that starts at `start` lie below its sequence's length.
static int64_t valid_count(const Call *call, Lanes batch, int64_t start, int64_t size) {
    double length = real_at(call->operands[1], start / batch.inner % batch.size);
    return length >= (double)size ? size : length > 0 ? (int64_t)ceil(length) : 0;
}

// The positions along the sequences, and `valid_count` for each of the batch. Both are int64, and
// broadcast to the data.
typedef struct Extents {
    Node *positions, *counts;
} Extents;

static Extents lower_extents(const Call *call, Sequences axes) {
    Node *data = call->nodes[0];
    int along = resolve_axis(call, axes.seq_axis, data->rank);
    Node *lengths = node_apply(SCALAR_CEIL, call->nodes[1], NULL);
    if (lengths->dtype == DTYPE_UINT64)
        lengths = node_apply(SCALAR_MINIMUM, lengths, node_size_like(lengths, data->shape[along]));
    Node *counts = node_cast(lengths, DTYPE_INT64);
    counts = node_apply(SCALAR_MINIMUM, counts, node_size_like(counts, data->shape[along]));
    counts = node_along(counts, resolve_axis(call, axes.batch_axis, data->rank), data->rank);
    for (int axis = 0; axis < data->rank; axis++)
        if (axis != along)
            data = node_slice(data, axis, 0, 1, 1);
    return (Extents){node_positions(data, DTYPE_INT64, 1U << along), counts};
}

static void rule_reverse_sequence(Call *call) {
    give_sequences(call, *(const Sequences *)call->settings);
}

static void compute_reverse_sequence(const Call *call, Tensor *result) {
    const Sequences *axes = call->settings;
    Lanes lanes = lanes_along(result, resolve_axis(call, axes->seq_axis, result->rank));
    Lanes batch = lanes_along(result, resolve_axis(call, axes->batch_axis, result->rank));
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t start = lane_start(lanes, lane),
                count = valid_count(call, batch, start, lanes.size);
        for (int64_t i = 0; i < lanes.size; i++)
            copy_run(result, start + i * lanes.inner, call->operands[0],
                     start + (i < count ? count - 1 - i : i) * lanes.inner, 1);
    }
}

static Node *lower_reverse_sequence(const Call *call) {
    const Sequences *axes = call->settings;
    Extents extents = lower_extents(call, *axes);
    Node *is_valid = node_apply(SCALAR_LESS, extents.positions, extents.counts);
    Node *left = node_apply(SCALAR_SUBTRACT, extents.counts, extents.positions);
    Node *sources =
        node_select(is_valid, node_apply_real(SCALAR_SUBTRACT, left, 1), extents.positions);
    return node_gather(call->nodes[0], sources, resolve_axis(call, axes->seq_axis, sources->rank));
}

static void rule_sequence_mask(Call *call) {
    int64_t axis = ((const SequenceMask *)call->settings)->axis;
    if (axis != 0 && axis != 1)
        reject(call, "axis must be 0 or 1, not %lld", (long long)axis);
    give_sequences(call, (Sequences){axis, 1 - axis});
}

static void compute_sequence_mask(const Call *call, Tensor *result) {
    const SequenceMask *mask = call->settings;
    Lanes lanes = lanes_along(result, (int)mask->axis), batch = lanes_along(result, !mask->axis);
    compute_same_elements(call, result);
    for (int64_t lane = 0; lane < lane_count(lanes); lane++) {
        int64_t start = lane_start(lanes, lane);
        for (int64_t i = valid_count(call, batch, start, lanes.size); i < lanes.size; i++)
            set_real(result, start + i * lanes.inner, mask->mask_value);
    }
}

static Node *lower_sequence_mask(const Call *call) {
    const SequenceMask *mask = call->settings;
    Extents extents = lower_extents(call, (Sequences){mask->axis, 1 - mask->axis});
    Node *is_valid = node_apply(SCALAR_LESS, extents.positions, extents.counts);
    return node_select(is_valid, call->nodes[0], node_real_like(call->nodes[0], mask->mask_value));
}

// ---- matrix_set_diag

typedef struct Band {
    int64_t k1, k2;
    bool super_diag_right_align, sub_diag_right_align;
} Band;

static const AttributeSpec band_specs[] = {
    SPEC_INTEGER(Band, k1, 0),
    SPEC_INTEGER(Band, k2, 0),
    SPEC_FLAG(Band, super_diag_right_align, true),
    SPEC_FLAG(Band, sub_diag_right_align, false),
};

// The length of the longest diagonal from `low` to `high`.
static int64_t band_length(int64_t rows, int64_t columns, int64_t low, int64_t high) {
    return smaller(rows + smaller(high, 0), columns + smaller(-low, 0));
}

static void rule_set_diagonals(Call *call) {
    const Band *band = call->settings;
    require_same_dtype(call, 0, 1);
    if (band->k1 > band->k2 || band->k1 < -TENSOR_BYTE_LIMIT || band->k2 > TENSOR_BYTE_LIMIT)
        reject(call, "there are no diagonals from %lld to %lld", (long long)band->k1,
               (long long)band->k2);
    rule_same_type(call);
    Shape shape = operand_shape(call, 0), wanted = {0};
    if (!has_rank(shape))
        return;
    if (shape.rank < 2)
        reject(call, "shape %s holds no matrices", shape_text(shape));
    int64_t rows = shape.sizes[shape.rank - 2], columns = shape.sizes[shape.rank - 1];
    if ((is_known(rows) && band->k1 < 0 && -band->k1 >= rows) ||
        (is_known(columns) && band->k2 > 0 && band->k2 >= columns))
        reject(call, "the diagonals from %lld to %lld do not all lie in shape %s",
               (long long)band->k1, (long long)band->k2, shape_text(shape));
    shape_extend(call, &wanted, &shape, 0, shape.rank - 2);
    if (band->k1 != band->k2)
        shape_push(call, &wanted, band->k2 - band->k1 + 1);
    shape_push(call, &wanted,
               is_known(rows) && is_known(columns) ? band_length(rows, columns, band->k1, band->k2)
                                                   : SIZE_UNKNOWN);
    Shape given = operand_of_rank(call, 1, wanted.rank, "the diagonals");
    if (shapes_differ(given, wanted))
        reject(call, "the diagonals must have shape %s, not %s", shape_text(wanted),
               shape_text(given));
}

static void compute_set_diagonals(const Call *call, Tensor *result) {
    const Band *band = call->settings;
    int64_t rows = result->shape[result->rank - 2], columns = result->shape[result->rank - 1];
    int64_t longest = band_length(rows, columns, band->k1, band->k2), from = 0;
    compute_same_elements(call, result);
    for (int64_t matrix = 0; matrix < result->count; matrix += rows * columns) {
        for (int64_t k = band->k2; k >= band->k1; k--, from += longest) {
            int64_t length = band_length(rows, columns, k, k);
            bool is_right = k >= 0 ? band->super_diag_right_align : band->sub_diag_right_align;
            for (int64_t i = 0; i < length; i++)
                copy_run(result, matrix + (k >= 0 ? k : -k * columns) + i * (columns + 1),
                         call->operands[1], from + (is_right ? longest - length : 0) + i, 1);
        }
    }
}

// ---- assert_same_length

// Users meet it through @scan, so the message names no operator.
static void rule_same_length(Call *call) {
    int64_t lengths[2];
    for (size_t i = 0; i < 2; i++) {
        const Tensor *sequence = call->operands[i];
        if (sequence->rank == 0)
            reject(call, "a scalar has no length");
        lengths[i] = sequence->rank == RANK_UNKNOWN ? SIZE_UNKNOWN : sequence->shape[0];
    }
    if (sizes_differ(lengths[0], lengths[1]))
        fail(NOWHERE, "one sequence has %lld step%s but another has %lld", (long long)lengths[0],
             plural(lengths[0]), (long long)lengths[1]);
    give(call, DTYPE_BOOL, (Shape){0});
}

static void compute_same_length(const Call *call, Tensor *result) {
    (void)call;
    set_element(result, 0, (Element){.integer = true});
}

static Expr *batch_same_length(Batching *batching) {
    EACH(i, batching->operands)
        if (batching->is_stacked[i])
            batching->operands.items[i] =
                make_moved_axis(batching->maker, batching->operands.items[i], 1, 0);
    return batch_apply(batching, NO_ATTRIBUTES);
}

static const Operator rows[] = {
    {
        .name = "reverse",
        .help = "reverse(data): the elements along an axis, last first",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(Reverse, reverse_specs),
        .rule = rule_reverse,
        .compute = compute_reverse,
        .lower = lower_reverse,
        .batch = batch_data_along_axis,
        .derivative = "self(%d)",
    },
    {
        .name = "reverse_sequence",
        .help =
            "reverse_sequence(data, lengths): reverses each sequence of a batch up to its length",
        ARGUMENTS(2),
        ATTRIBUTES(Sequences, reverse_sequence_specs),
        .rule = rule_reverse_sequence,
        .compute = compute_reverse_sequence,
        .lower = lower_reverse_sequence,
        .derivative = "(self(%d, %b), ())",
    },
    {
        .name = "sequence_mask",
        .help = "sequence_mask(data, lengths): mask_value past the length of each sequence",
        ARGUMENTS(2),
        ATTRIBUTES(SequenceMask, sequence_mask_specs),
        .rule = rule_sequence_mask,
        .compute = compute_sequence_mask,
        .lower = lower_sequence_mask,
        .derivative = "(self(%d, %b, mask_value=0), ())",
    },
    {
        .name = "matrix_set_diag",
        .help = "matrix_set_diag(data, diagonals): replaces the diagonals from k2 down to k1",
        ARGUMENTS(2),
        ATTRIBUTES(Band, band_specs),
        .rule = rule_set_diagonals,
        .compute = compute_set_diagonals,
        .derive = derive_moved,
    },
    {
        .name = "assert_same_length",
        .help = "assert_same_length(a, b): True, or stops if their first axes differ in size",
        ARGUMENTS(2),
        .traits = TRAIT_EFFECT,
        .rule = rule_same_length,
        .compute = compute_same_length,
        .batch = batch_same_length,
    },
};

const Family sequence_family = {rows, COUNT_OF(rows)};
