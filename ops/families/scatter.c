// Operators that give a copy of a tensor with updates at tensors of indices. The updates are made
// in their order, so of several at one place the last one stays.
#include "ops/elements.h"

typedef enum Merging { MERGE_UPDATE, MERGE_ADD, MERGE_MULTIPLY, MERGE_MIN, MERGE_MAX } Merging;

#define SPEC_MERGING(Settings, field)                                                              \
    SPEC_CHOICE(Settings, field, "update", "add", "mul", "min", "max")

enum { DATA, INDICES, UPDATES };

static void require_scatter_types(const Call *call) {
    require_class(call, INDICES, ON_INTEGERS, "the indices");
    require_same_dtype(call, DATA, UPDATES);
}

static void merge_element(Merging merging, Tensor *result, int64_t place, Element update) {
    static const ScalarOp ops[] = {
        [MERGE_ADD] = SCALAR_ADD,
        [MERGE_MULTIPLY] = SCALAR_MULTIPLY,
        [MERGE_MIN] = SCALAR_MINIMUM,
        [MERGE_MAX] = SCALAR_MAXIMUM,
    };
    if (merging != MERGE_UPDATE)
        update = scalar_apply(ops[merging], result->dtype, tensor_element(result, place), update);
    set_element(result, place, update);
}

static void require_updates(const Call *call, Shape wanted) {
    Shape updates = operand_of_rank(call, UPDATES, wanted.rank, "the updates");
    if (shapes_differ(updates, wanted))
        reject(call, "the updates have shape %s, but the indices pick %s", shape_text(updates),
               shape_text(wanted));
}

// ---- scatter_elements

typedef struct ScatterElements {
    int64_t axis;
    Merging reduction;
} ScatterElements;

static const AttributeSpec scatter_elements_specs[] = {
    SPEC_INTEGER(ScatterElements, axis, 0),
    SPEC_MERGING(ScatterElements, reduction),
};

static void rule_scatter_elements(Call *call) {
    const ScatterElements *scatter = call->settings;
    require_scatter_types(call);
    Shape data = operand_shape(call, DATA);
    if (has_rank(data)) {
        Shape indices = operand_of_rank(call, INDICES, data.rank, "the indices");
        require_updates(call, indices);
        require_within_data(call, data, indices, scatter->axis);
    }
    rule_same_type(call);
}

static void compute_scatter_elements(const Call *call, Tensor *result) {
    const ScatterElements *scatter = call->settings;
    const Tensor *indices = call->operands[INDICES];
    compute_same_elements(call, result);
    int axis = resolve_axis(call, scatter->axis, result->rank);
    Lanes lanes = lanes_along(result, axis);
    Layout starts = layout_of(result, result->rank);
    starts.strides[axis] = 0;
    Walk walk;
    walk_over(&walk, indices->rank, indices->shape, 1, &starts);
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++, done++) {
            int64_t index = resolve_index(call, integer_at(indices, done), axis, lanes.size);
            merge_element(scatter->reduction, result,
                          walk_offset(&walk, 0, i) + index * lanes.inner,
                          tensor_element(call->operands[UPDATES], done));
        }
    } while (walk_next(&walk));
}

// ---- scatter_nd

typedef struct ScatterND {
    Merging mode;
} ScatterND;

static const AttributeSpec scatter_nd_specs[] = {SPEC_MERGING(ScatterND, mode)};

static void rule_scatter_nd(Call *call) {
    require_scatter_types(call);
    Shape data = operand_shape(call, DATA), indices = operand_shape(call, INDICES);
    if (indices.rank == 0)
        reject(call, "the indices are a scalar, but need an axis of coordinates");
    if (has_rank(data) && has_rank(indices) && is_known(indices.sizes[0])) {
        if (indices.sizes[0] > data.rank)
            reject(call, "indices of shape %s do not fit data of shape %s", shape_text(indices),
                   shape_text(data));
        Shape picked = {0};
        shape_extend(call, &picked, &indices, 1, indices.rank);
        shape_extend(call, &picked, &data, (int)indices.sizes[0], data.rank);
        require_updates(call, picked);
    }
    rule_same_type(call);
}

static void compute_scatter_nd(const Call *call, Tensor *result) {
    Merging mode = ((const ScatterND *)call->settings)->mode;
    const Tensor *indices = call->operands[INDICES], *updates = call->operands[UPDATES];
    compute_same_elements(call, result);
    int64_t points = lanes_along(indices, 0).inner;
    for (int64_t point = 0; point < points; point++) {
        int64_t row = 0, run = updates->count / points;
        for (int axis = 0; axis < indices->shape[0]; axis++) {
            int64_t index = integer_at(indices, axis * points + point), size = result->shape[axis];
            row = row * size + resolve_index(call, index, axis, size);
        }
        if (mode == MERGE_UPDATE) {
            copy_run(result, row * run, updates, point * run, run);
            continue;
        }
        for (int64_t i = 0; i < run; i++)
            merge_element(mode, result, row * run + i, tensor_element(updates, point * run + i));
    }
}

static const Operator rows[] = {
    {
        .name = "scatter_elements",
        .help =
            "scatter_elements(data, indices, updates): the data with updates where gather picks",
        ARGUMENTS(3),
        ATTRIBUTES(ScatterElements, scatter_elements_specs),
        .rule = rule_scatter_elements,
        .compute = compute_scatter_elements,
    },
    {
        .name = "scatter_nd",
        .help = "scatter_nd(data, indices, updates): the data with updates where gather_nd picks",
        ARGUMENTS(3),
        ATTRIBUTES(ScatterND, scatter_nd_specs),
        .rule = rule_scatter_nd,
        .compute = compute_scatter_nd,
    },
};

const Family scatter_family = {rows, COUNT_OF(rows)};
