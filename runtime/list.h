// The prelude's List: a persistent sequence. NULL is the empty list. No operation changes a list
// that exists, and none takes stack in proportion to a length.
#pragma once

#include "runtime/table.h"

typedef struct List List;

// Lengths are int32 in the language. Making a longer list fails.
#define LIST_LENGTH_LIMIT INT32_MAX

// O(1).
int64_t list_length(const List *list);
const List *list_cons(Value head, const List *tail);

// Of a list that is not empty. O(1) behind `list_cons`, and O(log n) at worst.
Value list_head(const List *list);
const List *list_tail(const List *list);

// O(log n), amortised over the conses that built the list, however often one version is used.
// An index must be in range.
Value list_get(const List *list, int64_t index);
const List *list_set(const List *list, int64_t index, Value item);
const List *list_concat(const List *front, const List *back);
const List *list_repeat(Value item, int64_t count);
const List *list_take(const List *list, int64_t count);
const List *list_drop(const List *list, int64_t count);

// O(n).
const List *list_from_array(const Value *items, int64_t count);
Value *list_to_array(const List *list);
const List *list_reverse(const List *list);

// The table must not change from now on. A list keeps only rows that are all alike, so that one
// stands for all. Without variants that is O(1).
const List *list_from_rows(Rows rows);

// Items that follow each other in a list: `rows.count` values, or the rows if `items` is NULL. Work
// that goes by chunks, as `list_reverse` does, takes no time for each row of a table.
typedef struct ListChunk {
    const Value *items;
    Rows rows;
} ListChunk;

typedef VECTOR(ListChunk) ListChunks;

// Of the first `count` items.
ListChunks list_chunks(const List *list, int64_t count);
const List *list_from_chunks(ListChunks chunks);

// Calls `visit` on the items, skipping each part of the list whose mark satisfies `is_settled`, and
// then marks the visited parts with `mark`. A list that is checked after every small change is thus
// not walked again. One row of a table stands for all, as they have the same shapes. `visit` may
// fail, which leaves no mark on a part that was not wholly visited.
typedef struct ListVisitor {
    const void *mark;
    bool (*is_settled)(const void *old_mark, const void *mark); // never asked about a NULL mark
    void (*visit)(Value item, void *context);
    void *context;
} ListVisitor;

void list_visit_unmarked(const List *list, const ListVisitor *visitor);

// The fields of a tuple or a data value, or the items of a list.
size_t value_part_count(Value value);
const Value *value_parts(Value value);
