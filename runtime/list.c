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
    // it is first needed; the first to be stored stays.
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

typedef struct RopeSlice {
    List list;
    const Value *run; // the first `run_count` items, so that a walk searches once per leaf
} RopeSlice;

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
    RopeSlice *slice = NEW(RopeSlice);
    slice->list.length = length;
    slice->list.run_count = (uint8_t)run.count;
    atomic_init(&slice->list.rope, rope);
    slice->run = run.items;
    return &slice->list;
}

static const List *list_of_rope(const Rope *rope) {
    return rope ? slice_new(rope, rope->length, rope_run(rope, 0, LEAF_WIDTH)) : NULL;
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
        return *((const RopeSlice *)list)->run;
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
    Run run = list->run_count > 1 ? (Run){((const RopeSlice *)list)->run + 1, list->run_count - 1}
                                  : rope_run(rope, offset_in(rope, list) + 1, LEAF_WIDTH);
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
        memo_fill(&list->rope, rope);
    return rope;
}

Value list_get(const List *list, int64_t index) {
    const List *part = list;
    for (int walked = 0; walked < LONGEST_WALK; walked++, part = as_cell(part)->tail) {
        if (walked == index)
            return list_head(part);
        const Rope *rope = known_rope(part);
        if (rope)
            return *rope_run(rope, offset_in(rope, list) + index, 1).items;
    }
    return *rope_run(exact_rope(list), index, 1).items;
}

const List *list_set(const List *list, int64_t index, Value item) {
    return list_of_rope(rope_set(exact_rope(list), index, item));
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

const List *list_from_rows(Rows rows) {
    checked_length(rows.count);
    if (rows_drop_variants(&rows))
        return list_of_rope(rope_from_rows(rows));
    Value *items = NEW_ARRAY(Value, rows.count);
    rows_load(rows, items);
    return list_from_array(items, rows.count);
}

const List *list_take(const List *list, int64_t count) {
    return list_of_rope(rope_take(exact_rope(list), count));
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
                     rope_run(rope, offset_in(rope, list) + count, LEAF_WIDTH));
}

static void each_chunk(const List *list, int64_t count,
                       void (*visit)(ListChunk chunk, void *context), void *context) {
    for (; count && !known_rope(list); list = as_cell(list)->tail, count--)
        visit((ListChunk){(Value[]){list_head(list)}, {.count = 1}}, context);
    if (count)
        rope_each_chunk(known_rope(list), offset_in(known_rope(list), list), count, visit, context);
}

static void copy_chunk(ListChunk chunk, void *context) {
    Value **next = context;
    if (chunk.items)
        memcpy(*next, chunk.items, chunk.rows.count * sizeof(Value));
    else
        rows_load(chunk.rows, *next);
    *next += chunk.rows.count;
}

Value *list_to_array(const List *list) {
    Value *items = NEW_ARRAY(Value, list_length(list)), *next = items;
    each_chunk(list, list_length(list), copy_chunk, &next);
    return items;
}

// Values that follow each other are gathered in one array.
typedef struct Gathering {
    ListChunks chunks;
    Values items;
} Gathering;

static void gather_chunk(ListChunk chunk, void *context) {
    Gathering *gathering = context;
    if (!chunk.items || !gathering->items.count)
        PUSH(gathering->chunks, chunk);
    if (!chunk.items) {
        gathering->items = (Values){0};
        return;
    }
    for (int64_t i = 0; i < chunk.rows.count; i++)
        PUSH(gathering->items, chunk.items[i]);
    LAST(gathering->chunks) =
        (ListChunk){gathering->items.items, {.count = (int64_t)gathering->items.count}};
}

ListChunks list_chunks(const List *list, int64_t count) {
    Gathering gathering = {0};
    each_chunk(list, count, gather_chunk, &gathering);
    return gathering.chunks;
}

static const Rope *rope_of_chunk(ListChunk chunk) {
    return chunk.items ? rope_from_array(chunk.items, chunk.rows.count)
                       : rope_from_rows(chunk.rows);
}

const List *list_from_chunks(ListChunks chunks) {
    const Rope *rope = NULL;
    EACH(i, chunks)
        rope = rope_join(rope, rope_of_chunk(chunks.items[i]));
    return list_of_rope(rope);
}

const List *list_reverse(const List *list) {
    ListChunks chunks = list_chunks(list, list_length(list));
    const Rope *rope = NULL;
    EACH(i, chunks) {
        ListChunk chunk = chunks.items[i];
        Value *items = (Value *)chunk.items; // a copy, and ours
        for (int64_t low = 0, high = chunk.rows.count - 1; items && low < high; low++, high--) {
            Value item = items[low];
            items[low] = items[high];
            items[high] = item;
        }
        rope = rope_join(rope_of_chunk((ListChunk){items, rows_reversed(chunk.rows)}), rope);
    }
    return list_of_rope(rope);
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
        memo_store(&as_cell(list)->mark, visitor->mark);
}

size_t value_part_count(Value value) {
    return value.kind == VALUE_LIST ? (size_t)list_length(value.list) : value_field_count(value);
}

const Value *value_parts(Value value) {
    return value.kind == VALUE_LIST ? list_to_array(value.list) : value_fields(value);
}
