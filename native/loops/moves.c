// Copying elements, and assigning values to the homes of variables.
#include "native/loops/staged.h"

#include "kernel/math.h"

// ---- Runs

// Those from `begin` up to `end`, which are a whole number of vectors or less than one.
static void move_vectors(Builder *builder, Run to, Run from, Wire begin, Wire end, int lanes,
                         ScalarOp merge) {
    Wire to_stride = build_index(builder, to.stride),
         from_stride = build_index(builder, from.stride), one = build_index(builder, 1);
    BUILD_LOOP(builder, i, begin, end, lanes) {
        Wire at = build_multiply_add(builder, i, to_stride, to.offset);
        Wire source = build_multiply_add(builder, i, from_stride, from.offset);
        Wire elements = build_load(builder, to.dtype, lanes, from.buffer, source,
                                   lanes > 1 ? from_stride : one);
        if (merge)
            elements = build_operation(
                builder, merge, build_load(builder, to.dtype, lanes, to.buffer, at, one), elements);
        build_store(builder, elements, lanes, to.buffer, at, one);
    }
}

void move_elements(Translator *self, Run to, Run from, Count count, ScalarOp merge) {
    Builder *builder = self->builder;
    bool is_adjacent = to.stride == 1 && (from.stride == 0 || from.stride == 1);
    int lanes = is_adjacent ? self->jit->graph.target.vector_bytes / (int)dtype_size(to.dtype) : 1;
    while (lanes > 1 && lanes / 2 >= count.most)
        lanes /= 2;
    Wire zero = build_index(builder, 0);
    Wire end = count.wire ? count.wire : build_index(builder, count.most);
    Wire whole = lanes > 1 ? build_whole_steps(builder, zero, end, lanes) : end;
    bool unrolled = builder->unrolls;
    builder->unrolls = count.most * (int64_t)dtype_size(to.dtype) <= LOCAL_TENSOR_BYTES;
    move_vectors(builder, to, from, zero, whole, lanes, merge);
    // A store under a mask that varies is slower than single elements.
    builder->active = count.wire ? NULL : build_subtract(builder, end, whole);
    if (lanes > 1)
        move_vectors(builder, to, from, whole, end, count.wire ? 1 : lanes, merge);
    builder->active = NULL;
    builder->unrolls = unrolled;
}

void move_run(Translator *self, Run to, Run from, Count count, ScalarOp merge) {
    if (!count.most)
        return;
    if (needs_log(self, to.buffer))
        log_run(self, to, count);
    move_elements(self, to, from, count, merge);
}

// A small tensor is copied row by row, as it was stored: a load that spans two stores stalls.
void copy_tensor(Translator *self, const Staged *to, const Staged *from) {
    enum { MOST_ROWS_APART = 8 };
    Builder *builder = self->builder;
    const Tensor *tensor = &from->tensor;
    if (from->kind == STAGED_SCALAR) {
        if (needs_log(self, to->buffer))
            log_run(self, run_of(to), (Count){1, NULL});
        build_store(builder, from->wire, 1, to->buffer, to->wire, build_index(builder, 1));
        return;
    }
    fix_sizes(from, 0);
    fix_sizes(to, 0);
    int64_t width = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    if (!width || tensor->count > MOST_ROWS_APART * width ||
        tensor_bytes(tensor) > LOCAL_TENSOR_BYTES)
        width = tensor->count;
    for (int64_t start = 0; start < tensor->count; start += width) {
        Run runs[] = {run_of(to), run_of(from)};
        for (int i = 0; i < 2; i++)
            runs[i].offset = build_offset(builder, runs[i].offset, start);
        move_run(self, runs[0], runs[1], (Count){width, NULL}, SCALAR_NONE);
    }
}

const Staged *copied(Translator *self, const Staged *value) {
    const Staged *copy =
        new_temporary(self, value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    copy_tensor(self, copy, value);
    return copy;
}

// ---- Homes

const Staged *new_home(Translator *self, const Staged *value, bool shares_memory) {
    if (value->kind == STAGED_REFERENCE || (value->kind == STAGED_TENSOR && shares_memory))
        return value;
    if (value->kind == STAGED_BOXED || value->kind == STAGED_BOUNDED)
        return new_box(self);
    if (value->kind == STAGED_TENSOR)
        return new_temporary(self, value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    Staged *home = NEW_WITH(Staged, .kind = value->kind, .tensor = value->tensor, .tag = value->tag,
                            .variable = value->variable, .collection = value->collection,
                            .is_reversed = value->is_reversed);
    if (value->wire)
        home->wire = build_accumulator(self->builder, build_like(self->builder, value->wire, 0), 1);
    EACH(i, value->fields)
        PUSH(home->fields, new_home(self, value->fields.items[i], shares_memory));
    return home;
}

const Staged *read_home(Translator *self, const Staged *home) {
    if (home->kind == STAGED_BOXED || home->kind == STAGED_REFERENCE ||
        home->kind == STAGED_TENSOR || (home->wire && home->wire->code != CODE_ACCUMULATOR))
        return home;
    Staged *value = duplicate(home, sizeof *home);
    value->fields = (__typeof__(value->fields)){0};
    if (home->wire)
        value->wire = build_read(self->builder, home->wire);
    if (home->kind == STAGED_SEQUENCE || home->kind == STAGED_COLLECTED)
        return new_version(self, value);
    EACH(i, home->fields)
        PUSH(value->fields, read_home(self, home->fields.items[i]));
    return value;
}

const Staged *snapshot(Translator *self, const Staged *value) {
    const Staged *home = new_home(self, value, false);
    assign_home(self, home, value);
    return read_home(self, home);
}

typedef struct Move {
    const Staged *to, *from;
} Move;

typedef VECTOR(Move) Moves;

static void plan_moves(Translator *self, const Staged *to, const Staged *from, const Variable *name,
                       Moves *moves);

static void plan_variant_moves(Translator *self, const Staged *to, const Staged *from,
                               const Variable *name, Moves *moves) {
    const Staged *index =
        from->tag ? staged_scalar(build_constant(self->builder, DTYPE_INT32,
                                                 (Element){.integer = (int64_t)from->tag->index}))
                  : from->fields.items[0];
    plan_moves(self, to->fields.items[0], index, name, moves);
    for (size_t i = 1; i < (from->tag ? 2 : from->fields.count); i++) {
        const Staged *fields = from->tag ? from : from->fields.items[i];
        if (!alternative_of(to, fields->tag))
            give_up(self, "%s is not built the same way every time", variable_name(name));
        plan_moves(self, alternative_of(to, fields->tag), fields, name, moves);
    }
}

static void plan_moves(Translator *self, const Staged *to, const Staged *from, const Variable *name,
                       Moves *moves) {
    if (to == from)
        return;
    if (to->kind == STAGED_BOXED) {
        if (name && name->is_owned)
            give_up(self, "%s is written in place, and kernels cannot hold it",
                    variable_name(name));
        PUSH(*moves, (Move){to, from});
        return;
    }
    if (to->kind == STAGED_COLLECTED && from->kind == STAGED_ITEMS && !from->fields.count) {
        PUSH(*moves, (Move){to, staged_scalar(build_index(self->builder, 0))});
        return;
    }
    if (to->kind == STAGED_VARIANT && (from->kind == STAGED_VARIANT || from->tag)) {
        plan_variant_moves(self, to, from, name, moves);
        return;
    }
    if (is_leaf(to) && is_leaf(from) && !tensor_alike(&to->tensor, &from->tensor))
        give_up(self, "%s has shape %s at one time and %s at another", variable_name(name),
                shape_string(to->tensor.rank, to->tensor.shape),
                shape_string(from->tensor.rank, from->tensor.shape));
    if ((to->kind != from->kind && !(is_leaf(to) && is_leaf(from))) ||
        to->kind == STAGED_REFERENCE || to->tag != from->tag ||
        to->fields.count != from->fields.count || to->variable != from->variable ||
        to->is_reversed != from->is_reversed)
        give_up(self, "%s is not built the same way every time", variable_name(name));
    if (from->kind == STAGED_COLLECTED ||
        (from->kind == STAGED_SEQUENCE && !from->lowest_write && self->nesting && from->edition))
        require_intact(self, from);
    if (to->wire)
        PUSH(*moves, (Move){to, from});
    EACH(i, to->fields)
        plan_moves(self, to->fields.items[i], from->fields.items[i], name, moves);
}

// Temporaries lie apart, and a row of a tensor starts at a place that only the run knows.
static bool may_overlap(const Staged *home, const Staged *value) {
    int64_t start, offset;
    if (home->kind != STAGED_TENSOR || value->kind != STAGED_TENSOR ||
        home->buffer != value->buffer)
        return false;
    if (!wire_is_known(home->wire, &start) || !wire_is_known(value->wire, &offset))
        return true;
    start *= (int64_t)dtype_size(home->tensor.dtype);
    offset *= (int64_t)dtype_size(value->tensor.dtype);
    return offset < start + (int64_t)tensor_bytes(&home->tensor) &&
           start < offset + (int64_t)tensor_bytes(&value->tensor);
}

void assign_homes(Translator *self, Stageds homes, Stageds values, const Variable *const *names) {
    Moves moves = {0};
    const void *culprit = self->culprit;
    EACH(i, homes) {
        if (names && self->is_committing)
            self->culprit = names[i];
        plan_moves(self, homes.items[i], values.items[i], names ? names[i] : NULL, &moves);
    }
    self->culprit = culprit;
    // These come first, since the runtime may fail.
    Stageds boxes = {0}, boxed = {0};
    EACH(i, moves) {
        if (moves.items[i].to->kind == STAGED_BOXED) {
            PUSH(boxes, moves.items[i].to);
            PUSH(boxed, moves.items[i].from);
        }
    }
    if (boxes.count)
        move_to_boxes(self, boxes, boxed);
    EACH(i, moves)
        for (size_t earlier = 0; earlier <= i; earlier++) {
            const Staged *home = moves.items[earlier].to, *value = moves.items[i].from;
            // A home that is a view of a larger tensor may be given another view of that.
            if (may_overlap(home, value) &&
                (earlier < i || home->buffer != BUFFER_WORK || home->is_view)) {
                moves.items[i].from = copied(self, value);
                break;
            }
        }
    EACH(i, moves) {
        Move move = moves.items[i];
        if (move.to->kind == STAGED_TENSOR)
            copy_tensor(self, move.to, move.from);
        else if (move.to->kind != STAGED_BOXED)
            build_write(self->builder, move.to->wire, move.from->wire);
    }
}

void assign_home(Translator *self, const Staged *home, const Staged *value) {
    assign_homes(self, (Stageds){&home, 1, 1}, (Stageds){&value, 1, 1}, NULL);
}
