// Reading and writing a part of a tensor whose place is known only at run time: an element, a row
// or a window. Its shape must be known.
#include "native/loops/staged.h"

#include "kernel/math.h"
#include "ops/window.h"

// The elements that a step's subscripts pick. The axes that remain have constant strides.
typedef struct Place {
    Wire offset;
    int dropped; // how many leading axes have an index, if no other has a subscript; else 0
    int rank;
    int64_t shape[RANK_LIMIT], strides[RANK_LIMIT];
    const Affine *indices[RANK_LIMIT]; // for each of the data's axes, or NULL
} Place;

// The index that an operand has for one of the points.
static Wire index_at(Translator *self, const Staged *indices, int64_t first, Wire point) {
    if (indices->kind == STAGED_SCALAR)
        return indices->wire;
    Wire offset =
        build_offset(self->builder, build_add(self->builder, indices->wire, point), first);
    return part_at(self, in_memory(self, indices), offset, 0, NULL)->wire;
}

// The range of a slice. One with bounds that vary must keep its length, or the iteration is the
// VM's.
static Range slice_range(Translator *self, const Staged *data, int axis, const int *bounds,
                         Stageds operands, Wire *start) {
    Builder *builder = self->builder;
    Wire wires[3] = {0};
    int64_t known[3] = {0, 0, 1};
    bool is_constant = true;
    for (int i = 0; i < 3; i++) {
        wires[i] = bounds[i] ? as_index(self, scalar_wire(self, operands.items[bounds[i]])) : NULL;
        is_constant &= !wires[i] || wire_is_known(wires[i], &known[i]);
    }
    if (is_constant && known[2]) {
        fix_sizes(data, axis);
        Slice whole = whole_slice(known[2]);
        Range range = resolve_slice(
            NULL,
            (Slice){wires[0] ? known[0] : whole.begin, wires[1] ? known[1] : whole.end, known[2]},
            data->tensor.shape[axis]);
        *start = build_index(builder, range.start);
        return range;
    }
    if (wires[2] && known_integer(self, wires[2], "the step of this slice") != 1)
        give_up(self, "a slice with bounds that vary must have the step 1");
    if (!wires[1])
        fix_sizes(data, axis);
    Wire size = size_wire(self, data, axis), begin = wires[0] ? wires[0] : build_index(builder, 0),
         end = wires[1] ? wires[1] : size;
    int64_t length =
        known_integer(self, build_subtract(builder, end, begin), "the length of this slice");
    if (length <= 0)
        give_up(self, "the length of this slice is not the difference of its bounds");
    *start = clamped(builder, from_end(builder, begin, size), size);
    Wire stop = clamped(builder, from_end(builder, end, size), size);
    build_require(builder, build_primitive(builder, SCALAR_EQUAL, stop,
                                           build_offset(builder, *start, length)));
    return (Range){0, 1, length};
}

static Place locate(Translator *self, const Subscripts *subscripts, Stageds operands, Wire point) {
    Builder *builder = self->builder;
    const Staged *data = operands.items[0];
    int rank = data->tensor.rank, leading = 0;
    while (leading < subscripts->count && subscripts->axes[leading].index)
        leading++;
    Place place = {.offset = build_index(builder, 0),
                   .dropped = leading == subscripts->count ? leading : 0};
    if (!place.dropped)
        fix_sizes(data, leading + 1);
    int64_t stride = data->tensor.count;
    for (int axis = 0; axis < rank; axis++) {
        Subscript subscript = axis < subscripts->count ? subscripts->axes[axis] : (Subscript){0};
        Wire size = size_wire(self, data, axis), start = build_index(builder, 0);
        stride /= data->tensor.shape[axis];
        if (subscript.index) {
            Wire index = index_at(self, operands.items[subscript.index], subscript.first, point);
            start = checked_index(self, subscripts->range, index, size, &place.indices[axis]);
        } else {
            Range range = place.dropped
                              ? (Range){0, 1, data->tensor.shape[axis]}
                              : slice_range(self, data, axis, subscript.bounds, operands, &start);
            place.shape[place.rank] = range.count;
            place.strides[place.rank++] = range.step * stride;
        }
        place.offset = build_multiply_add(builder, place.offset, size, start);
    }
    place.offset = build_add(builder, place.offset, data->wire);
    return place;
}

// Whether the elements lie side by side, in their order.
static bool is_one_run(const int64_t *strides, const Place *place, int first_axis) {
    int64_t stride = 1;
    for (int axis = place->rank; axis-- > first_axis; stride *= place->shape[axis])
        if (place->shape[axis] > 1 && strides[axis] != stride)
            return false;
    return true;
}

// One side of a move, with a stride for each axis of the place.
typedef struct Side {
    Run run;
    const int64_t *strides;
} Side;

static void move_block(Translator *self, const Place *place, int axis, Side to, Side from,
                       ScalarOp merge) {
    bool is_run = is_one_run(to.strides, place, axis) && is_one_run(from.strides, place, axis);
    if (is_run || axis == place->rank - 1) {
        to.run.stride = is_run ? 1 : to.strides[axis];
        from.run.stride = is_run ? 1 : from.strides[axis];
        Count count = {shape_count(DTYPE_BOOL, place->rank - axis, place->shape + axis), NULL};
        move_run(self, to.run, from.run, count, merge);
        return;
    }
    Builder *builder = self->builder;
    BUILD_LOOP(builder, i, build_index(builder, 0), build_index(builder, place->shape[axis]), 1) {
        Side sides[] = {to, from};
        for (int k = 0; k < 2; k++)
            sides[k].run.offset = build_multiply_add(
                builder, i, build_index(builder, sides[k].strides[axis]), sides[k].run.offset);
        move_block(self, place, axis + 1, sides[0], sides[1], merge);
    }
}

// The strides of a dense tensor whose last `rank` sizes are broadcast to the place's.
static const int64_t *broadcast_strides(const Place *place, int rank, const int64_t *shape) {
    int64_t *strides = NEW_ARRAY(int64_t, RANK_LIMIT), stride = 1;
    for (int back = 1; back <= rank && back <= place->rank; stride *= shape[rank - back++])
        strides[place->rank - back] = shape[rank - back] == 1 ? 0 : stride;
    return strides;
}

static const Staged *read_place(Translator *self, const Subscripts *subscripts, Stageds operands) {
    const Staged *data = operands.items[0];
    Place place = locate(self, subscripts, operands, NULL);
    if (is_one_run(place.strides, &place, 0)) {
        Staged *view = part_at(self, data, place.offset, place.rank, place.shape);
        if (place.dropped && view->kind == STAGED_TENSOR) {
            view->outer = data->outer;
            view->first_axis = data->first_axis + place.dropped;
        }
        return view;
    }
    const Staged *copy = new_temporary(self, data->tensor.dtype, place.rank, place.shape);
    move_block(
        self, &place, 0, (Side){run_of(copy), broadcast_strides(&place, place.rank, place.shape)},
        (Side){{data->tensor.dtype, data->buffer, place.offset, 1}, place.strides}, SCALAR_NONE);
    return copy;
}

// Each point is checked just before it is written: a fault undoes the earlier ones.
static void write_place(Translator *self, const Subscripts *subscripts, Stageds operands) {
    Builder *builder = self->builder;
    const Staged *data = operands.items[0], *values = in_memory(self, LAST(operands));
    const Tensor *given = &values->tensor;
    size_t checked = self->checked.count;
    BUILD_LOOP(builder, point, build_index(builder, 0), build_index(builder, subscripts->points),
               1) {
        Place place = locate(self, subscripts, operands, point);
        fix_sizes(data, place.dropped ? place.dropped : data->tensor.rank);
        int shared_axes = given->rank < place.rank ? given->rank : place.rank;
        int64_t block =
            shape_count(given->dtype, shared_axes, given->shape + given->rank - shared_axes);
        bool fits = given->count == block ||
                    (subscripts->has_points && given->count == block * subscripts->points);
        for (int back = 1; back <= shared_axes; back++)
            fits &= given->shape[given->rank - back] == 1 ||
                    given->shape[given->rank - back] == place.shape[place.rank - back];
        if (!fits || (given->rank > place.rank && !subscripts->has_points))
            give_up(self, "these values do not fit the place that they are written to");
        Run from = run_of(values);
        if (given->count > block)
            from.offset =
                build_multiply_add(builder, point, build_index(builder, block), from.offset);
        Run to = {given->dtype, data->buffer, place.offset, 1};
        if (is_logged_by_strip(self, data, place.indices))
            move_elements(self, to, from, (Count){1, NULL}, subscripts->merge);
        else
            move_block(self, &place, 0, (Side){to, place.strides},
                       (Side){from, broadcast_strides(&place, given->rank, given->shape)},
                       subscripts->merge);
    }
    if (subscripts->points != 1) // those were checked inside the loop over the points
        self->checked.count = checked;
}

const Staged *translate_subscripts(Translator *self, const Expr *step, Stageds operands) {
    const Operator *row = step->op.row;
    if (!row->subscripts || operands.items[0]->kind != STAGED_TENSOR ||
        !operands.items[0]->tensor.count)
        return NULL;
    const Tensor **headers = operand_headers(self, operands);
    operator_infer(row, step->op.settings,
                   &(Inference){.operands = headers, .operand_count = operands.count});
    Subscripts subscripts = {.points = 1};
    if (!row->subscripts(step->op.settings, headers, &subscripts) ||
        (subscripts.has_points && !row->update))
        return NULL;
    if (!row->update)
        return read_place(self, &subscripts, operands);
    for (size_t i = 1; i < operands.count; i++) // their shapes have been judged
        fix_sizes(operands.items[i], 0);
    if (!has_trait(step, TRAIT_IN_PLACE))
        operands.items[0] = copied(self, operands.items[0]);
    write_place(self, &subscripts, operands);
    return operands.items[0];
}
