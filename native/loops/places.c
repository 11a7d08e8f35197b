// Reading and writing a part of a tensor whose place is known only at run time: an element, a row
// or a slice. A slice whose length varies too is a STAGED_BOUNDED.
#include "native/loops/staged.h"

#include "base/arithmetic.h"
#include "kernel/math.h"
#include "ops/window.h"

// The elements that a step's subscripts pick. The axes that remain have constant strides.
typedef struct Place {
    Wire offset;
    int dropped; // how many leading axes have an index, if no other has a subscript; else 0
    int rank;
    int64_t shape[RANK_LIMIT], strides[RANK_LIMIT];
    Wire lengths[RANK_LIMIT]; // as in a Staged
    bool is_bounded;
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

// ---- Slices

// `count` elements from `start` on. If there is a `length`, `count` is its bound.
typedef struct Cut {
    Wire start, length;
    int64_t step, count;
} Cut;

// `bounds` are the begin and the end, each NULL if it is left out.
static Cut varying_cut(Builder *builder, const Wire *bounds, int64_t step, Wire size) {
    Wire ends[2], zero = build_index(builder, 0);
    for (int i = 0; i < 2; i++) { // as `clamp_bound` does, but one higher if it goes backwards
        Wire bound = bounds[i] ? from_end(builder, bounds[i], size) : NULL;
        if (bound && step < 0)
            bound = build_offset(builder, build_lesser(builder, bound, size), 1);
        ends[i] = bound ? clamped(builder, bound, size) : i == (step > 0) ? size : zero;
    }
    int64_t stride = step > 0 ? step : -step;
    Wire length = build_operation(builder, SCALAR_MAXIMUM,
                                  build_subtract(builder, ends[step > 0], ends[step < 0]), zero);
    if (stride > 1)
        length = build_divide(builder, build_offset(builder, length, stride - 1),
                              build_index(builder, stride));
    return (Cut){build_offset(builder, ends[0], step > 0 ? 0 : -1), length, step, 0};
}

// The same for the step 1. Its bounds are nearly always in order and in range as they are.
static Cut forward_cut(Builder *builder, Wire begin, Wire end, Wire size) {
    Wire start = build_accumulator(builder, begin, 1);
    Wire length = build_accumulator(builder, build_subtract(builder, end, begin), 1);
    Wire is_unusual = build_primitive(builder, SCALAR_OR, is_below(builder, size, end),
                                      is_below(builder, end, begin));
    Wire rare_case = build_rare_case(builder, is_unusual);
    Cut cut = varying_cut(builder, (Wire[]){begin, end}, 1, size);
    build_write(builder, start, cut.start);
    build_write(builder, length, cut.length);
    build_end_case(builder, rare_case);
    cut.start = build_read(builder, start);
    cut.length = build_read(builder, length);
    return cut;
}

static Cut slice_of(Translator *self, const Staged *data, int axis, const int *bounds,
                    Stageds operands) {
    Builder *builder = self->builder;
    Wire wires[3] = {0};
    int64_t known[3] = {0, 0, 1};
    bool is_known = !varying_size(data, axis);
    for (int i = 0; i < 3; i++) {
        wires[i] = bounds[i] ? as_index(self, scalar_wire(self, operands.items[bounds[i]])) : NULL;
        is_known &= !wires[i] || can_be_known(self, wires[i]);
    }
    for (int i = is_known ? 0 : 2; i < 3; i++)
        if (wires[i] && !wire_is_known(wires[i], &known[i]))
            known[i] = known_integer(self, wires[i], "the step of this slice");
    if (!known[2] || known[2] > INT32_MAX || known[2] < -INT32_MAX)
        give_up(self, "this step of a slice has no lowering");
    if (is_known) {
        fix_sizes(data, axis);
        Slice whole = whole_slice(known[2]);
        Range range = resolve_slice(
            NULL,
            (Slice){wires[0] ? known[0] : whole.begin, wires[1] ? known[1] : whole.end, known[2]},
            data->tensor.shape[axis]);
        return (Cut){build_index(builder, range.start), NULL, range.step, range.count};
    }
    Wire size = size_wire(self, data, axis), begin = wires[0] ? wires[0] : build_index(builder, 0);
    Wire distance = wires[1] && known[2] == 1 ? build_subtract(builder, wires[1], begin) : NULL;
    int64_t count = distance && can_be_known(self, distance)
                        ? known_integer(self, distance, "the length of this slice")
                        : 0;
    Cut cut = known[2] != 1          ? varying_cut(builder, wires, known[2], size)
              : wires[0] || wires[1] ? forward_cut(builder, begin, wires[1] ? wires[1] : size, size)
                                     : (Cut){begin, size, 1, 0};
    if (count > 0) { // a window must keep its length, or the iteration is the VM's
        build_require(builder, build_primitive(builder, SCALAR_EQUAL, cut.length,
                                               build_index(builder, count)));
        return (Cut){cut.start, NULL, 1, count};
    }
    cut.count = size->code == CODE_NUMBER
                    ? BOUNDED_ELEMENTS
                    : larger(2, divide_up(data->tensor.shape[axis], larger(cut.step, -cut.step)));
    return cut;
}

// ---- Places

static Place locate(Translator *self, const Subscripts *subscripts, Stageds operands, Wire point) {
    Builder *builder = self->builder;
    const Staged *data = operands.items[0];
    int rank = data->tensor.rank, leading = 0;
    while (leading < subscripts->count && subscripts->axes[leading].index)
        leading++;
    Place place = {.offset = build_index(builder, 0),
                   .dropped = leading == subscripts->count && !data->lengths ? leading : 0};
    if (!place.dropped)
        fix_sizes(data, leading + 1);
    int64_t stride = data->tensor.count;
    for (int axis = 0; axis < rank; axis++) {
        Subscript subscript = axis < subscripts->count ? subscripts->axes[axis] : (Subscript){0};
        Wire size = size_wire(self, data, axis), start;
        stride /= data->tensor.shape[axis];
        if (subscript.index) {
            Wire index = index_at(self, operands.items[subscript.index], subscript.first, point);
            start = checked_index(self, subscripts->range, index, size, &place.indices[axis]);
        } else {
            Cut cut = place.dropped
                          ? (Cut){build_index(builder, 0), NULL, 1, data->tensor.shape[axis]}
                          : slice_of(self, data, axis, subscript.bounds, operands);
            start = cut.start;
            place.is_bounded |= cut.length != NULL;
            place.lengths[place.rank] = cut.length;
            place.shape[place.rank] = cut.count;
            place.strides[place.rank++] = cut.step * stride;
        }
        if (data->lengths)
            size = build_index(builder, data->tensor.shape[axis]);
        place.offset = build_multiply_add(builder, place.offset, size, start);
    }
    place.offset = build_add(builder, place.offset, data->wire);
    if (place.lengths[0])
        place.shape[0] = bound_of_rows(place.shape[0], place.rank, place.shape);
    return place;
}

// Whether the elements from that axis on lie side by side, in their order.
static bool is_one_run(const int64_t *strides, const Place *place, int first_axis) {
    int64_t stride = 1;
    for (int axis = place->rank; axis-- > first_axis; stride *= place->shape[axis])
        if (place->shape[axis] > 1 &&
            (strides[axis] != stride || (place->lengths[axis] && axis > first_axis)))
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
    Builder *builder = self->builder;
    bool is_run = is_one_run(to.strides, place, axis) && is_one_run(from.strides, place, axis);
    Wire length = axis < place->rank ? place->lengths[axis] : NULL;
    if (is_run || axis == place->rank - 1) {
        to.run.stride = is_run ? 1 : to.strides[axis];
        from.run.stride = is_run ? 1 : from.strides[axis];
        Count count = {shape_count(DTYPE_BOOL, place->rank - axis, place->shape + axis), NULL};
        if (length)
            count.wire = build_multiply(builder, length,
                                        build_index(builder, count.most / place->shape[axis]));
        move_run(self, to.run, from.run, count, merge);
        return;
    }
    BUILD_LOOP(builder, i, build_index(builder, 0),
               length ? length : build_index(builder, place->shape[axis]), 1) {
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

// Whether the place is a bounded tensor as it lies, with the bounds that it stores in `bounds`.
static bool is_laid_out(const Place *place, int64_t *bounds) {
    int64_t stride = 1;
    for (int axis = place->rank; axis-- > 0; stride *= bounds[axis]) {
        bounds[axis] = place->shape[axis];
        if (bounds[axis] != 1 && place->strides[axis] != stride)
            return false;
        if (place->lengths[axis] && axis > 0 && place->strides[axis - 1] / stride > bounds[axis])
            bounds[axis] = place->strides[axis - 1] / stride;
    }
    return true;
}

static const Staged *read_place(Translator *self, const Subscripts *subscripts, Stageds operands) {
    const Staged *data = operands.items[0];
    DType dtype = data->tensor.dtype;
    Place place = locate(self, subscripts, operands, NULL);
    int64_t bounds[RANK_LIMIT];
    if (place.is_bounded && is_laid_out(&place, bounds))
        return with_lengths(tensor_at(data->buffer, place.offset, dtype, place.rank, bounds),
                            place.lengths);
    if (!place.is_bounded && is_one_run(place.strides, &place, 0)) {
        Staged *view = part_at(self, data, place.offset, place.rank, place.shape);
        if (place.dropped && view->kind == STAGED_TENSOR) {
            view->outer = data->outer;
            view->first_axis = data->first_axis + place.dropped;
        }
        return view;
    }
    const Staged *copy =
        with_lengths(new_temporary(self, dtype, place.rank, place.shape), place.lengths);
    require_within_bounds(self, copy);
    move_block(self, &place, 0,
               (Side){run_of(copy), broadcast_strides(&place, place.rank, place.shape)},
               (Side){{dtype, data->buffer, place.offset, 1}, place.strides}, SCALAR_NONE);
    return copy;
}

// Whether the values' last axes broadcast to the place. The kernel checks the sizes that vary.
static bool fits_place(Translator *self, const Place *place, const Staged *values) {
    const Tensor *given = &values->tensor;
    for (int back = 1; back <= given->rank && back <= place->rank; back++) {
        int own = given->rank - back, axis = place->rank - back;
        Wire wanted = place->lengths[axis];
        if (given->shape[own] == 1)
            continue;
        if (!wanted && !varying_size(values, own) && given->shape[own] != place->shape[axis])
            return false;
        wanted = wanted ? wanted : build_index(self->builder, place->shape[axis]);
        build_require(self->builder, build_primitive(self->builder, SCALAR_EQUAL, wanted,
                                                     size_wire(self, values, own)));
    }
    return true;
}

// Each point is checked just before it is written: a fault undoes the earlier ones.
static void write_place(Translator *self, const Subscripts *subscripts, Stageds operands) {
    Builder *builder = self->builder;
    const Staged *data = operands.items[0], *values = LAST(operands);
    values = values->lengths ? values : in_memory(self, values);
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
        if (!fits || (given->rank > place.rank && !subscripts->has_points) ||
            !fits_place(self, &place, values))
            give_up(self, "these values do not fit the place that they are written to");
        Run from = run_of(values), to = {given->dtype, data->buffer, place.offset, 1};
        if (given->count > block)
            from.offset =
                build_multiply_add(builder, point, build_index(builder, block), from.offset);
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
    const Staged *data = operands.count ? operands.items[0] : NULL;
    if (!row->subscripts || !data || !data->tensor.count ||
        (data->kind != STAGED_TENSOR && (data->kind != STAGED_BOUNDED || row->update)))
        return NULL;
    for (size_t i = 1; i + (row->update != NULL) < operands.count; i++)
        if (operands.items[i]->lengths)
            return NULL;
    const Tensor **headers = operand_headers(self, operands);
    operator_infer(row, step->op.settings,
                   &(Inference){.operands = headers, .operand_count = operands.count});
    Subscripts subscripts = {.points = 1};
    if (!row->subscripts(step->op.settings, headers, &subscripts) ||
        (subscripts.has_points && (!row->update || LAST(operands)->lengths)))
        return NULL;
    if (!row->update)
        return read_place(self, &subscripts, operands);
    for (size_t i = 1; i < operands.count; i++) // their shapes have been judged
        fix_sizes(operands.items[i], 0);
    if (!has_trait(step, TRAIT_IN_PLACE))
        operands.items[0] = copied(self, data);
    write_place(self, &subscripts, operands);
    return operands.items[0];
}
