// The tree behind a List: a persistent AVL tree whose leaves are short arrays of values, or any
// number of rows of a table. NULL is the empty rope. The caller keeps lengths within
// LIST_LENGTH_LIMIT, so heights stay under 46.
#pragma once

#include "runtime/list.h"

// Copying a wider leaf on every write costs more than the level of branches that it saves.
enum { LEAF_WIDTH = 8 };

typedef struct Rope {
    int32_t length;             // never 0
    int16_t height;             // 0 for a leaf; those of two siblings differ by one at most
    bool has_rows;              // a leaf that is rows of a table
    _Atomic(const void *) mark; // of the last visitor that saw all of it
} Rope;

static inline int64_t rope_length(const Rope *rope) { return rope ? rope->length : 0; }

// Items that lie side by side in a leaf.
typedef struct Run {
    const Value *items;
    int32_t count;
} Run;

// O(log n). `rope_run` gives the item at `index`, and up to `most` in all from its leaf.
Run rope_run(const Rope *rope, int64_t index, int32_t most);
const Rope *rope_set(const Rope *rope, int64_t index, Value item);
const Rope *rope_join(const Rope *front, const Rope *back);
const Rope *rope_drop(const Rope *rope, int64_t count);
const Rope *rope_take(const Rope *rope, int64_t count);
const Rope *rope_from_rows(Rows rows);
const Rope *rope_repeat(Value item, int64_t count);

// O(n).
const Rope *rope_from_array(const Value *items, int64_t count);

// These leave out the first `skipped` items.
void rope_each_chunk(const Rope *rope, int64_t skipped, int64_t count,
                     void (*visit)(ListChunk chunk, void *context), void *context);
void rope_visit_unmarked(const Rope *rope, int64_t skipped, const ListVisitor *visitor);

// Marks are a cache on objects that are otherwise immutable, and threads may race to set them.
bool mark_is_settled(const _Atomic(const void *) *mark, const ListVisitor *visitor);
