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

static const ScalarOp MERGES[] = {
    [MERGE_UPDATE] = SCALAR_NONE, [MERGE_ADD] = SCALAR_ADD,     [MERGE_MULTIPLY] = SCALAR_MULTIPLY,
    [MERGE_MIN] = SCALAR_MINIMUM, [MERGE_MAX] = SCALAR_MAXIMUM,
};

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

// `merge_run` of one element, without a call in the common cases.
static inline void merge_element(ScalarOp merge, Tensor *to, int64_t to_offset, const Tensor *from,
                                 int64_t offset) {
    if (merge == SCALAR_ADD && to->dtype == DTYPE_FLOAT32)
        ((float *)to->data)[to_offset] += ((const float *)from->data)[offset];
    else if (merge == SCALAR_NONE && has_words(to))
        copy_word(to, to_offset, from, offset);
    else
        merge_run(merge, to, to_offset, from, offset, &(WalkAxis){.size = 1});
}

static void update_scatter_elements(const Call *call, Tensor *result) {
    const ScatterElements *scatter = call->settings;
    const Tensor *indices = call->operands[INDICES];
    int axis = resolve_axis(call, scatter->axis, result->rank);
    Lanes lanes = lanes_along(result, axis);
    Layout starts = layout_of(result, result->rank);
    starts.strides[axis] = 0;
    Walk walk;
    walk_over(&walk, indices->rank, indices->shape, 1, &starts);
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++, done++) {
            int64_t index = indices->dtype == DTYPE_INT64 ? ((const int64_t *)indices->data)[done]
                                                          : integer_at(indices, done);
            if (index < 0 || index >= lanes.size)
                index = resolve_index(call, index, axis, lanes.size);
            merge_element(MERGES[scatter->reduction], result,
                          walk_offset(&walk, 0, i) + index * lanes.inner, call->operands[UPDATES],
                          done);
        }
    } while (walk_next(&walk));
}

// On a vector it is a write at points.
static bool subscripts_scatter_elements(const void *settings, const Tensor *const *operands,
                                        Subscripts *subscripts) {
    *subscripts = (Subscripts){
        1,    {{.index = INDICES}},     PICK_FROM_END,
        true, operands[INDICES]->count, MERGES[((const ScatterElements *)settings)->reduction]};
    return operands[DATA]->rank == 1;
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

static void update_scatter_nd(const Call *call, Tensor *result) {
    Merging mode = ((const ScatterND *)call->settings)->mode;
    const Tensor *indices = call->operands[INDICES], *updates = call->operands[UPDATES];
    int64_t points = lanes_along(indices, 0).inner;
    for (int64_t point = 0; point < points; point++) {
        int64_t row = 0, run = updates->count / points;
        for (int axis = 0; axis < indices->shape[0]; axis++) {
            int64_t index = integer_at(indices, axis * points + point), size = result->shape[axis];
            row = row * size + resolve_index(call, index, axis, size);
        }
        merge_run(MERGES[mode], result, row * run, updates, point * run,
                  &(WalkAxis){run, .strides = {1, 1}});
    }
}

static Node *lower_scatter_nd(const Call *call) {
    Node *indices = call->nodes[INDICES], *coordinates[NODE_RANK_LIMIT];
    int axes = (int)indices->shape[0];
    for (int axis = 0; axis < axes; axis++)
        coordinates[axis] = node_slice(indices, 0, axis, 1, 1);
    return lower_rows_written(call->nodes[DATA], axes, coordinates, call->nodes[UPDATES],
                              MERGES[((const ScatterND *)call->settings)->mode]);
}

// A write at one point gains nothing from a kernel.
static bool can_lower_scatter_nd(const Expr *use) {
    const Type *indices = use_operand_type(use, INDICES);
    return indices->tensor.rank > 1 && is_native_index(indices);
}

static bool subscripts_scatter_nd(const void *settings, const Tensor *const *operands,
                                  Subscripts *subscripts) {
    const Tensor *indices = operands[INDICES];
    *subscripts = (Subscripts){(int)indices->shape[0], .range = PICK_FROM_END, .has_points = true,
                               .points = lanes_along(indices, 0).inner,
                               .merge = MERGES[((const ScatterND *)settings)->mode]};
    for (int axis = 0; axis < subscripts->count; axis++)
        subscripts->axes[axis] = (Subscript){INDICES, .first = axis * subscripts->points};
    return subscripts->count;
}

// `reader` is the operator that reads the places that the use writes, `axis` its attribute if any,
// and `adding` the attribute that makes the use add.
static Expr *derive_scatter(Derivation *self, Merging merging, const char *reader, const char *axis,
                            const char *adding) {
    if (merging == MERGE_MIN || merging == MERGE_MAX) { // the winners of a place share it
        derive(self,
               "let %%kept = cast_like(%%a == %%y, %%a);"
               "let %%won = cast_like(%%c == %s(%%y, %%b%s), %%a);"
               "let %%share = %%d / self(%%kept, %%b, %%won, %s);",
               reader, axis, adding);
        return self->operand == DATA ? derive(self, "%%kept * %%share")
                                     : derive(self, "%%won * %s(%%share, %%b%s)", reader, axis);
    }
    if (self->operand == DATA)
        return derive(self, "%s",
                      merging == MERGE_ADD        ? "%d"
                      : merging == MERGE_MULTIPLY ? "self(%d, %b, %c)"
                                                  : "self(%d, %b, zeros_like(%c))");
    if (merging == MERGE_MULTIPLY) // the product of the others, without dividing by zero
        return derive(self,
                      "let %%is_zero = cast_like(%%c == 0f, %%a); let %%safe = %%c + %%is_zero;"
                      "let %%zeros = %s(self(zeros_like(%%a), %%b, %%is_zero, %s), %%b%s);"
                      "where(%%zeros == %%is_zero, %s(%%d * self(%%a, %%b, %%safe), %%b%s), 0f)"
                      " / %%safe",
                      reader, adding, axis, reader, axis);
    const Type *indices = self->operands.items[INDICES]->type;
    bool is_one_point = type_is_static(indices) &&
                        type_known_count(indices) == (*axis ? 1 : indices->tensor.dims[0].size);
    return merging == MERGE_ADD || is_one_point ? derive(self, "%s(%%d, %%b%s)", reader, axis)
                                                : derive_moved(self);
}

static Expr *derive_scatter_elements(Derivation *self) {
    const ScatterElements *scatter = self->use->op.settings;
    return derive_scatter(self, scatter->reduction, "gather",
                          string_format(", axis=%lld", (long long)scatter->axis),
                          "reduction=\"add\"");
}

static Expr *derive_scatter_nd(Derivation *self) {
    return derive_scatter(self, ((const ScatterND *)self->use->op.settings)->mode, "gather_nd", "",
                          "mode=\"add\"");
}

static const Operator rows[] = {
    {
        .name = "scatter_elements",
        .help =
            "scatter_elements(data, indices, updates): the data with updates where gather picks",
        ARGUMENTS(3),
        ATTRIBUTES(ScatterElements, scatter_elements_specs),
        .rule = rule_scatter_elements,
        .compute = compute_updated,
        .update = update_scatter_elements,
        .subscripts = subscripts_scatter_elements,
        .derive = derive_scatter_elements,
    },
    {
        .name = "scatter_nd",
        .help = "scatter_nd(data, indices, updates): the data with updates where gather_nd picks",
        ARGUMENTS(3),
        ATTRIBUTES(ScatterND, scatter_nd_specs),
        .rule = rule_scatter_nd,
        .compute = compute_updated,
        .update = update_scatter_nd,
        .lower = lower_scatter_nd,
        .can_lower = can_lower_scatter_nd,
        .subscripts = subscripts_scatter_nd,
        .derive = derive_scatter_nd,
    },
};

const Family scatter_family = {rows, COUNT_OF(rows)};
