// A list is a run of cons cells in front of a slice, which is the end of a rope. Cells make `Cons`
// and `match` cheap, and the rope makes indexing, writing and joining cheap.
#include "runtime/list.h"

#include "base/error.h"
#include "runtime/rope.h"

#include <stdatomic.h>

struct List {
    int32_t length; // never 0
    bool is_cell;
    uint8_t head_kind, head_dtype; // of a cell; they fit in what would be padding
    uint8_t run_count;             // of a slice
    // A rope whose last `length` items are this list. A slice always has one. A cell gets one when
    // it is first needed; threads that race to store it store equally good ropes.
    _Atomic(const Rope *) rope;
};

typedef struct Cell {
    List list;
    union {
        Element scalar;
        const void *object;
    } head;
    const List *tail;
    _Atomic(const void *) mark; // of the last visitor that saw this cell and all behind it
} Cell;

typedef struct Slice {
    List list;
    const Value *run; // the first `run_count` items, so that a walk searches once per leaf
} Slice;

// Indexing walks this many cells before it gives them a rope.
enum { LONGEST_WALK = LEAF_WIDTH };

static const Cell *as_cell(const List *list) { return (const Cell *)list; }

static const Rope *known_rope(const List *list) {
    return atomic_load_explicit(&((List *)list)->rope, memory_order_acquire);
}

// How many of the rope's items come before the list.
static int64_t offset_in(const Rope *rope, const List *list) {
    return rope_length(rope) - list_length(list);
}

static int32_t checked_length(int64_t length) {
    if (length > LIST_LENGTH_LIMIT)
        fail(NOWHERE, "a list of %lld items is past the limit of %d", (long long)length,
             LIST_LENGTH_LIMIT);
    return (int32_t)length;
}

static const List *slice_new(const Rope *rope, int32_t length, Run run) {
    Slice *slice = NEW(Slice);
    slice->list.length = length;
    slice->list.run_count = (uint8_t)run.count;
    atomic_init(&slice->list.rope, rope);
    slice->run = run.items;
    return &slice->list;
}

static const List *list_of_rope(const Rope *rope) {
    return rope ? slice_new(rope, rope->length, rope_run(rope, 0)) : NULL;
}

int64_t list_length(const List *list) { return list ? list->length : 0; }

const List *list_cons(Value head, const List *tail) {
    Cell *cell = NEW(Cell);
    cell->list.length = checked_length(list_length(tail) + 1);
    cell->list.is_cell = true;
    cell->list.head_kind = (uint8_t)head.kind;
    cell->list.head_dtype = (uint8_t)head.dtype;
    cell->head.scalar = head.scalar;
    cell->tail = tail;
    return &cell->list;
}

Value list_head(const List *list) {
    if (!list->is_cell)
        return *((const Slice *)list)->run;
    return (Value){.kind = (ValueKind)list->head_kind,
                   .dtype = (DType)list->head_dtype,
                   .scalar = as_cell(list)->head.scalar};
}

const List *list_tail(const List *list) {
    if (list->is_cell)
        return as_cell(list)->tail;
    if (list->length == 1)
        return NULL;
    const Rope *rope = known_rope(list);
    Run run = list->run_count > 1 ? (Run){((const Slice *)list)->run + 1, list->run_count - 1}
                                  : rope_run(rope, offset_in(rope, list) + 1);
    return slice_new(rope, list->length - 1, run);
}

// The first part of the list that has a rope, or NULL.
static const List *skip_bare_cells(const List *list) {
    while (list && !known_rope(list))
        list = as_cell(list)->tail;
    return list;
}

static void copy_cells(const List *list, const List *end, Value *out) {
    for (; list != end; list = as_cell(list)->tail)
        *out++ = list_head(list);
}

// A rope of exactly the list's items. Every cell that it had to walk remembers the result, so each
// cell is walked once, whichever of the lists that share it is asked next.
static const Rope *exact_rope(const List *list) {
    const List *rest = skip_bare_cells(list);
    const Rope *rope = rest ? known_rope(rest) : NULL;
    rope = rope_drop(rope, offset_in(rope, rest));
    if (list == rest)
        return rope;
    int64_t count = list_length(list) - list_length(rest);
    Value few[2 * LONGEST_WALK];
    Value *items = count <= (int64_t)COUNT_OF(few) ? few : NEW_ARRAY(Value, count);
    copy_cells(list, rest, items);
    rope = rope_join(rope_from_array(items, count), rope);
    for (; list != rest; list = as_cell(list)->tail)
        atomic_store_explicit(&((List *)list)->rope, rope, memory_order_release);
    return rope;
}

Value list_get(const List *list, int64_t index) {
    const List *part = list;
    for (int walked = 0; walked < LONGEST_WALK; walked++, part = as_cell(part)->tail) {
        if (walked == index)
            return list_head(part);
        const Rope *rope = known_rope(part);
        if (rope)
            return *rope_run(rope, offset_in(rope, list) + index).items;
    }
    return *rope_run(exact_rope(list), index).items;
}

const List *list_set(const List *list, int64_t index, Value item) {
    return list_of_rope(rope_set(exact_rope(list), index, item));
}

static void copy_items(const List *list, Value *out) {
    const List *rest = skip_bare_cells(list);
    copy_cells(list, rest, out);
    if (rest) {
        const Rope *rope = known_rope(rest);
        rope_copy(rope, offset_in(rope, rest), out + (list->length - rest->length));
    }
}

const List *list_concat(const List *front, const List *back) {
    if (!front || !back)
        return front ? front : back;
    checked_length((int64_t)front->length + back->length);
    if (front->length > 1)
        return list_of_rope(rope_join(exact_rope(front), exact_rope(back)));
    return list_cons(list_head(front), back);
}

const List *list_repeat(Value item, int64_t count) {
    return list_of_rope(rope_repeat(item, checked_length(count < 0 ? 0 : count)));
}

const List *list_from_array(const Value *items, int64_t count) {
    return list_of_rope(rope_from_array(items, checked_length(count)));
}

Value *list_to_array(const List *list) {
    Value *items = NEW_ARRAY(Value, list_length(list));
    copy_items(list, items);
    return items;
}

Value *list_first_items(const List *list, int64_t count) {
    if (count == list_length(list))
        return list_to_array(list);
    Value *items = NEW_ARRAY(Value, count);
    int64_t copied = 0;
    for (; copied < count && !known_rope(list); list = as_cell(list)->tail)
        items[copied++] = list_head(list);
    for (int64_t first = copied; copied < count;) {
        Run run = rope_run(known_rope(list), offset_in(known_rope(list), list) + copied - first);
        for (int32_t i = 0; i < run.count && copied < count; i++)
            items[copied++] = run.items[i];
    }
    return items;
}

const List *list_drop(const List *list, int64_t count) {
    if (count == list_length(list))
        return NULL;
    for (; count && !known_rope(list); count--)
        list = as_cell(list)->tail;
    if (!count)
        return list;
    const Rope *rope = known_rope(list);
    return slice_new(rope, (int32_t)(list->length - count),
                     rope_run(rope, offset_in(rope, list) + count));
}

void values_reverse(Value *values, int64_t count) {
    for (int64_t low = 0, high = count - 1; low < high; low++, high--) {
        Value value = values[low];
        values[low] = values[high];
        values[high] = value;
    }
}

const List *list_reverse(const List *list) {
    Value *items = list_to_array(list);
    values_reverse(items, list_length(list));
    return list_from_array(items, list_length(list));
}

void list_visit_unmarked(const List *list, const ListVisitor *visitor) {
    const List *rest = list;
    for (; rest && rest->is_cell && !mark_is_settled(&as_cell(rest)->mark, visitor);
         rest = as_cell(rest)->tail)
        visitor->visit(list_head(rest), visitor->context);
    if (rest && !rest->is_cell) {
        const Rope *rope = known_rope(rest);
        rope_visit_unmarked(rope, offset_in(rope, rest), visitor);
    }
    for (; list != rest; list = as_cell(list)->tail)
        mark_set(&as_cell(list)->mark, visitor);
}
