// Each tensor of the state has two buffers, and a new value goes to the one that is not in use: the
// result of a push may be a view of the old value. A tensor that grows has room behind it, which
// `concatenate` claims (runtime/tensor.h). It then stays where it is, and only its shape changes.
#include "driver/state.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "lang/print/printer.h"
#include "runtime/list.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { STILL_FIRST = -1 };

// One tensor of a parameter.
typedef struct Slot {
    const Variable *parameter;
    int64_t field; // that feeds it, or NOT_FED
    const Tensor *first;
    int64_t growth[RANK_LIMIT]; // by axis, in one frame; 0 if the size is fixed
    bool grows;

    size_t room; // the bytes of each buffer
    char *data[2];
    Buffer buffer;
    int side; // the buffer that has the state
    int64_t shape[RANK_LIMIT];
    bool was_copied; // in the last push
    Value next;
} Slot;

struct State {
    Variables parameters;
    const Value *first;
    int64_t capacity;
    VECTOR(Slot) slots; // by parameter, and within one in the order of its parts
};

#define EACH_SLOT(slot, state)                                                                     \
    for (Slot *slot = (state)->slots.items; (slot) < (state)->slots.items + (state)->slots.count;  \
         (slot)++)

// ---- Making one

// Returns the value without its tensors.
static Value add_slots(State *state, const Variable *parameter, int64_t field, Value value) {
    guard_stack(parameter->location);
    if (value_is_tensor(value)) {
        PUSH(state->slots,
             (Slot){parameter, field, tensor_copy(value_to_tensor(value)), .side = STILL_FIRST});
        return value_bool(false);
    }
    if (field == NOT_FED || (value.kind != VALUE_TUPLE && value.kind != VALUE_LIST))
        fail(parameter->location, "%s, but %s is %s",
             field == NOT_FED ? "a stream takes only tensors"
                              : "a stream's state is tensors, and tuples and lists of them",
             name_string('%', parameter->name), type_string(parameter->type));
    size_t count = value_part_count(value);
    const Value *parts = count ? value_parts(value) : NULL;
    Tuple *outline = tuple_new(count, NULL);
    for (size_t i = 0; i < count; i++)
        outline->fields[i] = add_slots(state, parameter, field, parts[i]);
    // A list's outline is a tuple inside a reference.
    return value.kind == VALUE_LIST ? value_new_ref(value_tuple(outline)) : value_tuple(outline);
}

State *state_new(Variables parameters, const Value *first, const int64_t *feeds, int64_t capacity) {
    Value *outlines = NEW_ARRAY(Value, parameters.count);
    State *state = NEW_WITH(State, parameters, outlines, .capacity = capacity);
    EACH(i, parameters)
        outlines[i] = add_slots(state, parameters.items[i], feeds[i], first[i]);
    return state;
}

State *state_like(const State *state) {
    State *copy = duplicate(state, sizeof *state);
    copy->slots.items = duplicate(state->slots.items, state->slots.count * sizeof(Slot));
    state_reset(copy);
    return copy;
}

static const Tuple *parts_of(Value outline) {
    return outline.kind == VALUE_REF ? outline.ref->tuple : outline.tuple;
}

// Sets the `next` of the slots from `slot` on, and returns their end.
static Slot *match_slots(Slot *slot, const Variable *parameter, Value outline, Value value) {
    bool is_tensor = value_is_tensor(outline);
    ValueKind kind = outline.kind == VALUE_REF ? VALUE_LIST : VALUE_TUPLE;
    if (is_tensor ? !value_is_tensor(value)
                  : value.kind != kind || value_part_count(value) != parts_of(outline)->count)
        fail(parameter->location, "the output that feeds %s has other parts than its first state",
             name_string('%', parameter->name));
    if (is_tensor) {
        slot->next = value;
        return slot + 1;
    }
    size_t count = parts_of(outline)->count;
    const Value *parts = count ? value_parts(value) : NULL;
    for (size_t i = 0; i < count; i++)
        slot = match_slots(slot, parameter, parts_of(outline)->fields[i], parts[i]);
    return slot;
}

static void match_fields(State *state, const Value *fields) {
    Slot *slot = state->slots.items, *end = slot + state->slots.count;
    EACH(i, state->parameters) {
        const Variable *parameter = state->parameters.items[i];
        if (slot < end && slot->parameter == parameter)
            slot = slot->field == NOT_FED
                       ? slot + 1
                       : match_slots(slot, parameter, state->first[i], fields[slot->field]);
    }
}

// An axis that starts empty may be one that only some frames add to.
void state_find_growth(State *state, const Value *fields) {
    match_fields(state, fields);
    EACH_SLOT(slot, state) {
        const Tensor *next = slot->field == NOT_FED ? NULL : value_to_tensor(slot->next);
        for (int axis = 0; next && next->rank == slot->first->rank && axis < next->rank; axis++) {
            int64_t size = slot->first->shape[axis];
            if (size && next->shape[axis] == size)
                continue;
            slot->growth[axis] = larger(next->shape[axis] - size, 1);
            slot->grows = true;
            if (larger(size, next->shape[axis]) > state->capacity)
                fail(slot->parameter->location,
                     "one frame brings %s to shape %s, which is past the capacity of %lld",
                     name_string('%', slot->parameter->name), shape_string(next->rank, next->shape),
                     (long long)state->capacity);
        }
        slot->next = value_bool(false);
    }
}

bool state_grows_by(const State *state, size_t field) {
    bool grows = false;
    EACH_SLOT(slot, state)
        grows |= slot->grows && slot->field == (int64_t)field;
    return grows;
}

static size_t in_whole(size_t bytes, size_t unit) { return (bytes / unit + 1) * unit; }

// A large state is read in full by every push, which huge pages make quicker.
static char *allocate_untouched(Resources *resources, size_t bytes) {
    enum { HUGE_PAGE_BYTES = 2 << 20 };
    size_t unit = bytes < 4 * HUGE_PAGE_BYTES ? TENSOR_ALIGNMENT : HUGE_PAGE_BYTES;
    char *start = aligned_alloc(unit, in_whole(bytes, unit));
    if (!start)
        fail_out_of_memory();
    resources_add(resources, free, start);
    if (unit == HUGE_PAGE_BYTES)
        madvise(start, in_whole(bytes, unit), MADV_HUGEPAGE);
    return start;
}

char *allocate_off_heap(Resources *resources, size_t bytes) {
    char *start = allocate_untouched(resources, bytes);
    explicit_bzero(start, bytes);
    return start;
}

// There is room for the frame that passes the capacity, so that it gets as far as that message.
void state_reserve(State *state, Resources *resources) {
    size_t bytes = 0;
    EACH_SLOT(slot, state) {
        const Tensor *first = slot->first;
        int64_t shape[RANK_LIMIT];
        for (int axis = 0; axis < first->rank; axis++)
            shape[axis] =
                slot->growth[axis] ? state->capacity + slot->growth[axis] : first->shape[axis];
        slot->room =
            (size_t)shape_count(first->dtype, first->rank, shape) * dtype_size(first->dtype);
        bytes += in_whole(slot->room, TENSOR_ALIGNMENT);
    }
    char *first = allocate_off_heap(resources, bytes),
         *second = allocate_untouched(resources, bytes);
    EACH_SLOT(slot, state) {
        slot->data[0] = first;
        slot->data[1] = second;
        if (slot->field != NOT_FED && !slot->grows)
            explicit_bzero(second, slot->room);
        first += in_whole(slot->room, TENSOR_ALIGNMENT);
        second += in_whole(slot->room, TENSOR_ALIGNMENT);
    }
}

// ---- Pushes

static const Tensor *state_of(Slot *slot) {
    const Tensor *first = slot->first;
    if (slot->side == STILL_FIRST)
        return first;
    char *data = slot->data[slot->side];
    Tensor *tensor = tensor_over(OWNER_STREAM, data, first->dtype, first->rank, slot->shape);
    if (slot->grows) {
        slot->buffer = (Buffer){OWNER_STREAM, data + tensor_bytes(tensor), data + slot->room};
        tensor->buffer = &slot->buffer;
    }
    return tensor;
}

static Value assembled(Slot **slot, Value outline) {
    if (value_is_tensor(outline))
        return value_tensor(state_of((*slot)++));
    Tuple *parts = tuple_new(parts_of(outline)->count, NULL);
    for (size_t i = 0; i < parts->count; i++)
        parts->fields[i] = assembled(slot, parts_of(outline)->fields[i]);
    return outline.kind == VALUE_TUPLE
               ? value_tuple(parts)
               : value_list(list_from_array(parts->fields, (int64_t)parts->count));
}

static const Tensor *frame_of(const Slot *slot, const void *elements, const int64_t *shape) {
    const Tensor *first = slot->first;
    if (!elements && !shape)
        return first;
    shape = shape ? shape : first->shape;
    for (int axis = 0; axis < first->rank; axis++)
        if (shape[axis] < 0 || shape[axis] > first->shape[axis])
            fail(slot->parameter->location, "%s has shape %s, but the stream was made for up to %s",
                 name_string('%', slot->parameter->name), shape_string(first->rank, shape),
                 shape_string(first->rank, first->shape));
    const Tensor *frame =
        tensor_over(OWNER_STREAM, slot->data[0], first->dtype, first->rank, shape);
    const Type *type = slot->parameter->type;
    if (frame->count != first->count && type->kind == TYPE_TENSOR &&
        !type_admits_shape(type, frame))
        fail(slot->parameter->location, "%s has shape %s, but its type is %s",
             name_string('%', slot->parameter->name), shape_string(first->rank, shape),
             type_string(type));
    if (frame->count)
        memcpy(frame->data, elements ? elements : first->data, tensor_bytes(frame));
    return frame;
}

void state_arguments(State *state, const void *const *inputs, const int64_t *const *shapes,
                     Value *arguments) {
    Slot *slot = state->slots.items;
    EACH(i, state->parameters) {
        if (value_is_tensor(state->first[i]) && slot->field == NOT_FED) {
            const void *elements = inputs ? *inputs++ : NULL;
            arguments[i] = value_tensor(frame_of(slot++, elements, shapes ? *shapes++ : NULL));
        } else {
            arguments[i] = assembled(&slot, state->first[i]);
        }
    }
}

static void require_fit(const State *state, const Slot *slot, const Tensor *next) {
    const Tensor *first = slot->first;
    bool is_alike = next->dtype == first->dtype && next->rank == first->rank, fits = true;
    for (int axis = 0; is_alike && axis < first->rank; axis++) {
        is_alike = slot->growth[axis] || next->shape[axis] == first->shape[axis];
        fits &= !slot->growth[axis] || next->shape[axis] <= state->capacity;
    }
    const Variable *parameter = slot->parameter;
    if (is_alike && slot->grows && parameter->type->kind == TYPE_TENSOR)
        is_alike = type_admits_shape(parameter->type, next);
    if (!is_alike)
        fail(parameter->location,
             "output %lld is %s of shape %s, so it cannot feed %s, which is %s of shape %s%s",
             (long long)slot->field, dtype_name(next->dtype), shape_string(next->rank, next->shape),
             name_string('%', parameter->name), dtype_name(first->dtype),
             shape_string(first->rank, first->shape),
             state->capacity ? "" : "; only a stream with a capacity may grow");
    if (!fits)
        fail(parameter->location, "%s would grow to shape %s, which is past the capacity of %lld",
             name_string('%', parameter->name), shape_string(next->rank, next->shape),
             (long long)state->capacity);
}

static void put(Slot *slot, const Tensor *next) {
    slot->was_copied = slot->side == STILL_FIRST || next->data != slot->data[slot->side];
    if (slot->was_copied) {
        slot->side = slot->side == 0;
        if (next->count)
            memcpy(slot->data[slot->side], next->data, tensor_bytes(next));
    }
    for (int axis = 0; axis < next->rank; axis++)
        slot->shape[axis] = next->shape[axis];
}

void state_advance(State *state, const Value *fields) {
    Tensor storage;
    match_fields(state, fields);
    EACH_SLOT(slot, state)
        if (slot->field != NOT_FED)
            require_fit(state, slot, value_peek_tensor(&slot->next, &storage));
    EACH_SLOT(slot, state)
        if (slot->field != NOT_FED)
            put(slot, value_peek_tensor(&slot->next, &storage));
}

void state_reset(State *state) {
    EACH_SLOT(slot, state)
        slot->side = STILL_FIRST;
}

void state_copy(State *state, const State *original) {
    EACH(i, state->slots) {
        Slot from = original->slots.items[i];
        if (from.field != NOT_FED)
            put(&state->slots.items[i], state_of(&from));
    }
}

// ---- Warming up

const int64_t *const *state_shorter_frame(const State *state, int64_t most) {
    VECTOR(const int64_t *) shapes = {0};
    EACH_SLOT(slot, state) {
        const Type *type = slot->parameter->type;
        if (slot->field != NOT_FED)
            continue;
        int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
        for (int axis = 0; axis < slot->first->rank; axis++) {
            bool is_open = type->kind != TYPE_TENSOR || type->tensor.rank == RANK_UNKNOWN ||
                           type->tensor.dims[axis].size < 0;
            shape[axis] = smaller(slot->first->shape[axis], is_open ? most : INT64_MAX);
        }
        PUSH(shapes, shape);
    }
    return shapes.items;
}

void state_fill(State *state) {
    EACH_SLOT(slot, state) {
        if (!slot->grows)
            continue;
        slot->side = 0;
        memset(slot->data[0], 0, slot->room);
        for (int axis = 0; axis < slot->first->rank; axis++)
            slot->shape[axis] = slot->growth[axis] ? state->capacity - slot->growth[axis]
                                                   : slot->first->shape[axis];
    }
}

size_t state_prepare_copies(State *state) {
    size_t bytes = 0;
    EACH_SLOT(slot, state) {
        if (slot->grows && slot->was_copied) {
            explicit_bzero(slot->data[1], slot->room);
            bytes += slot->room;
        }
    }
    return bytes;
}
