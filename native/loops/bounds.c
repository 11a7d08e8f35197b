// Bounds checks, and hoisting them out of an innermost counted loop.
//
// Such a loop is translated twice. The first copy checks each index, and notes those that are the
// counter plus an invariant. The second copy runs a *strip* of iterations in which all of those are
// in range, without checks or polls. What an inner loop overwrites along a row goes to the undo
// log at once, before the strip. The first copy takes the iterations that are in no strip.
#include "native/loops/staged.h"

#include "kernel/math.h"

enum {
    STRIP_ITERATIONS = 512,
    COPIED_INSTRUCTIONS = 800, // a longer body gains too little
    AFFINE_LIMIT = 32,
};

// No size is near this, so sums of numbers below it do not overflow.
#define HUGE_INDEX ((int64_t)1 << 40)

// ---- One index

Wire as_index(Translator *self, Wire integer) {
    if (integer->dtype == DTYPE_UINT64)
        give_up(self, "an index of type uint64 has no lowering");
    return build_cast(self->builder, integer, DTYPE_INT64);
}

Wire from_end(Builder *builder, Wire index, Wire size) {
    Wire is_negative = build_primitive(builder, SCALAR_LESS, index, build_index(builder, 0));
    return build_select(builder, is_negative, build_add(builder, index, size), index);
}

Wire clamped(Builder *builder, Wire index, Wire highest) {
    return build_operation(builder, SCALAR_MAXIMUM, build_lesser(builder, index, highest),
                           build_index(builder, 0));
}

Wire is_below(Builder *builder, Wire index, Wire size) {
    return build_primitive(builder, SCALAR_LESS, build_cast(builder, index, DTYPE_UINT64),
                           build_cast(builder, size, DTYPE_UINT64));
}

// An index is nearly always in range as it is. That costs one branch, which the CPU predicts. One
// that does not vary is put in range without a branch, so that this work can leave the loop.
static Wire index_in_range(Builder *builder, PickRange range, Wire index, Wire size, bool varies) {
    Wire is_plain = is_below(builder, index, size), result = NULL, rare_case = NULL;
    if (range == PICK_EXACT) {
        build_require(builder, is_plain);
        return index;
    }
    if (varies) {
        result = build_accumulator(builder, index, 1);
        rare_case = build_rare_case(builder, build_operation(builder, SCALAR_NOT, is_plain, NULL));
    }
    index = range == PICK_CLIPPED   ? clamped(builder, index, build_offset(builder, size, -1))
            : range == PICK_WRAPPED ? build_operation(builder, SCALAR_FLOOR_MOD, index, size)
                                    : from_end(builder, index, size);
    build_require(builder, is_below(builder, index, size));
    if (!result)
        return index;
    build_write(builder, result, index);
    build_end_case(builder, rare_case);
    return build_read(builder, result);
}

static bool is_same_number(Wire a, Wire b) {
    return a == b || (a->code == b->code && (a->code == CODE_CONSTANT || a->code == CODE_NUMBER) &&
                      a->immediate == b->immediate);
}

static bool is_invariant(const Translator *self, Wire wire) {
    return wire->position < self->loop_start || wire->code == CODE_CONSTANT ||
           wire->code == CODE_NUMBER;
}

// The same value, in code that does not come after the loop's body.
static Wire rebuilt(Translator *self, Wire invariant) {
    return invariant->position < self->loop_start ? invariant : build(self->builder, *invariant);
}

// ---- Indices that follow the counter

// `sign * counter + rest`, for an axis of that size.
struct Affine {
    int sign;
    Sum rest;
    DType dtype;
    Wire size;
    bool counts_from_end;
    Wire base; // in a strip: `rest` as an int64
};

// Elements that a step overwrites, one in each iteration.
struct RowWrite {
    const Staged *data;
    const Affine *indices[RANK_LIMIT];
};

static bool is_same_affine(const Affine *a, const Affine *b) {
    bool is_same = a->sign == b->sign && a->rest.constant == b->rest.constant &&
                   a->rest.count == b->rest.count && a->dtype == b->dtype &&
                   a->counts_from_end == b->counts_from_end && is_same_number(a->size, b->size);
    for (int term = 0; is_same && term < a->rest.count; term++)
        is_same = a->rest.wires[term] == b->rest.wires[term] &&
                  a->rest.factors[term] == b->rest.factors[term];
    return is_same;
}

// NULL unless the strip covers this index, or may yet come to.
static const Affine *affine_of(Translator *self, PickRange range, Wire index, Wire size) {
    Strip *strip = self->strip;
    Sum sum = {.stops_at_casts = true};
    if (!strip || (index->dtype != DTYPE_INT32 && index->dtype != DTYPE_INT64) ||
        range == PICK_WRAPPED || !is_invariant(self, size) || !add_wire(&sum, index, 1, 0))
        return NULL;
    Affine affine = {0,
                     {.constant = sum.constant},
                     index->dtype,
                     size,
                     .counts_from_end = range == PICK_FROM_END};
    for (int term = 0; term < sum.count; term++) {
        int64_t factor = (int64_t)sum.factors[term];
        if (sum.wires[term] == strip->counter && factor >= -1 && factor <= 1) {
            affine.sign = (int)factor;
        } else if (is_invariant(self, sum.wires[term])) {
            affine.rest.wires[affine.rest.count] = sum.wires[term];
            affine.rest.factors[affine.rest.count++] = sum.factors[term];
        } else {
            return NULL;
        }
    }
    EACH(i, strip->indices)
        if (is_same_affine(strip->indices.items[i], &affine))
            return strip->indices.items[i];
    if (strip->wide_counter || strip->indices.count == AFFINE_LIMIT)
        return NULL;
    PUSH(strip->indices, duplicate(&affine, sizeof affine));
    return LAST(strip->indices);
}

static Wire index_at_count(Builder *builder, const Affine *affine, Wire counter) {
    return build_multiply_add(builder, counter, build_index(builder, affine->sign), affine->base);
}

Wire checked_index(Translator *self, PickRange range, Wire index, Wire size,
                   const Affine **affine) {
    *affine = affine_of(self, range, index, size);
    if (*affine && self->strip->wide_counter)
        return index_at_count(self->builder, *affine, self->strip->wide_counter);
    EACH(i, self->checked) {
        CheckedIndex known = self->checked.items[i];
        if (known.index == index && known.range == range && is_same_number(known.size, size))
            return known.result;
    }
    bool varies =
        index->code != CODE_CONSTANT && (!is_invariant(self, index) || range == PICK_WRAPPED);
    Wire result = index_in_range(self->builder, range, as_index(self, index), size, varies);
    PUSH(self->checked, (CheckedIndex){index, size, result, range});
    return result;
}

bool is_logged_by_strip(Translator *self, const Staged *data, const Affine *const *indices) {
    Strip *strip = self->strip;
    RowWrite write = {data, {0}};
    for (int axis = 0; axis < data->tensor.rank; axis++) {
        if (!indices[axis] || (indices[axis]->sign && axis + 1 < data->tensor.rank))
            return false;
        write.indices[axis] = indices[axis];
    }
    if (!strip || strip->is_committed || !is_invariant(self, data->wire) ||
        !needs_log(self, data->buffer))
        return false;
    EACH(i, strip->writes)
        if (memcmp(strip->writes.items[i], &write, sizeof write) == 0)
            return strip->wide_counter;
    if (!strip->wide_counter)
        PUSH(strip->writes, duplicate(&write, sizeof write));
    return false;
}

// ---- Strips

// A body with loops or calls gains little, and might take too long to go without polls.
bool strip_pays(const Translator *self) {
    Kernel kernel = self->builder->kernel;
    bool pays = false;
    EACH(i, self->strip->indices)
        pays |= self->strip->indices.items[i]->sign != 0;
    pays &= kernel.instructions.count - self->loop_start <= COPIED_INSTRUCTIONS;
    for (size_t i = self->strip->counter->position; pays && i < kernel.instructions.count; i++) {
        Code code = kernel.instructions.items[i]->code;
        pays = code != CODE_LOOP && code != CODE_CALL && code != CODE_POLL;
    }
    return pays;
}

static Wire is_moderate(Builder *builder, Wire number) {
    return is_below(builder, build_offset(builder, number, HUGE_INDEX),
                    build_index(builder, 2 * HUGE_INDEX));
}

static Wire zero_unless(Builder *builder, Wire condition, Wire count) {
    return build_select(builder, condition, count, build_index(builder, 0));
}

// For how many of `count` iterations from `first` on the index stays in range.
static Wire count_in_range(Translator *self, Affine *affine, Wire first, Wire count) {
    Builder *builder = self->builder;
    Wire base = build_constant(builder, affine->dtype,
                               element_from_integer(affine->dtype, (int64_t)affine->rest.constant));
    for (int term = 0; term < affine->rest.count; term++) {
        Element factor = element_from_integer(affine->dtype, (int64_t)affine->rest.factors[term]);
        base = build_multiply_add(builder, rebuilt(self, affine->rest.wires[term]),
                                  build_constant(builder, affine->dtype, factor), base);
    }
    Wire size = rebuilt(self, affine->size);
    affine->base = as_index(self, base);
    if (!affine->sign && affine->counts_from_end)
        affine->base = from_end(builder, affine->base, size);
    if (affine->sign && affine->dtype == DTYPE_INT32) // past this, the index would wrap
        size = build_lesser(builder, size, build_index(builder, INT32_MAX));
    Wire index = index_at_count(builder, affine, first);
    if (affine->sign)
        count = build_lesser(builder, count,
                             affine->sign == self->strip->direction
                                 ? build_subtract(builder, size, index)
                                 : build_offset(builder, index, 1));
    return zero_unless(builder, is_below(builder, index, size), count);
}

static void log_row(Translator *self, const RowWrite *write, Wire first, Wire count) {
    Builder *builder = self->builder;
    const Staged *data = write->data;
    int step = write->indices[data->tensor.rank - 1]->sign * self->strip->direction;
    Wire offset = build_index(builder, 0);
    for (int axis = 0; axis < data->tensor.rank; axis++)
        offset = build_multiply_add(builder, offset, rebuilt(self, write->indices[axis]->size),
                                    index_at_count(builder, write->indices[axis], first));
    offset = build_add(builder, offset, rebuilt(self, data->wire));
    if (step < 0)
        offset = build_subtract(builder, build_offset(builder, offset, 1), count);
    log_run(self, (Run){data->tensor.dtype, data->buffer, offset, 1},
            step ? (Count){STRIP_ITERATIONS, count} : (Count){1, NULL});
}

Wire begin_strip(Translator *self, Wire most, Wire otherwise) {
    Builder *builder = self->builder;
    Strip *strip = self->strip;
    Wire first = as_index(self, strip->counter), bound = as_index(self, strip->bound);
    Wire direction = build_index(builder, strip->direction);
    Wire count = build_multiply_add(builder, build_subtract(builder, bound, first), direction,
                                    build_index(builder, strip->is_inclusive));
    count = build_lesser(builder, count, build_index(builder, STRIP_ITERATIONS));
    count = most ? build_lesser(builder, count, most) : count;
    if (strip->counter->dtype == DTYPE_INT64)
        count = zero_unless(builder, is_moderate(builder, first),
                            zero_unless(builder, is_moderate(builder, bound), count));
    EACH(i, strip->indices)
        count = count_in_range(self, strip->indices.items[i], first, count);
    build_jump_unless(builder,
                      build_primitive(builder, SCALAR_GREATER, count, build_index(builder, 0)),
                      otherwise);
    EACH(i, strip->writes)
        log_row(self, strip->writes.items[i], first, count);
    strip->end = build_multiply_add(builder, count, direction, first);
    strip->position = build_accumulator(builder, first, 1);
    strip->head = build(builder, (Instruction){CODE_LABEL, DTYPE_BOOL, 1, .immediate = LABEL_SIMD});
    build_jump(builder, strip->head);
    build_place(builder, strip->head);
    strip->wide_counter = build_read(builder, strip->position);
    return strip->counter = build_cast(builder, strip->wide_counter, strip->counter->dtype);
}

void continue_strip(Translator *self) {
    Builder *builder = self->builder;
    const Strip *strip = self->strip;
    Wire next = build_offset(builder, strip->wide_counter, strip->direction);
    build_write(builder, strip->position, next);
    build_jump_unless(builder, build_primitive(builder, SCALAR_EQUAL, next, strip->end),
                      strip->head);
}
