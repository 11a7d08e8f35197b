// The tree behind a List: a persistent AVL tree whose leaves are short arrays of values. NULL is
// the empty rope. The caller keeps lengths within LIST_LENGTH_LIMIT, so heights stay under 46.
#pragma once

#include "runtime/list.h"

// Copying a wider leaf on every write costs more than the level of branches that it saves.
enum { LEAF_WIDTH = 8 };

typedef struct Rope {
    int32_t length;             // never 0
    int32_t height;             // 0 for a leaf; those of two siblings differ by one at most
    _Atomic(const void *) mark; // of the last visitor that saw all of it
} Rope;

static inline int64_t rope_length(const Rope *rope) { return rope ? rope->length : 0; }

// Items that lie side by side in a leaf.
typedef struct Run {
    const Value *items;
    int32_t count;
} Run;

// O(log n). `rope_run` gives the item at `index` and those behind it in its leaf.
Run rope_run(const Rope *rope, int64_t index);
const Rope *rope_set(const Rope *rope, int64_t index, Value item);
const Rope *rope_join(const Rope *front, const Rope *back);
const Rope *rope_drop(const Rope *rope, int64_t count);
const Rope *rope_repeat(Value item, int64_t count);

// O(n).
const Rope *rope_from_array(const Value *items, int64_t count);

// These leave out the first `skipped` items.
void rope_copy(const Rope *rope, int64_t skipped, Value *out);
void rope_visit_unmarked(const Rope *rope, int64_t skipped, const ListVisitor *visitor);

// Marks are a cache on objects that are otherwise immutable, and threads may race to set them.
bool mark_is_settled(const _Atomic(const void *) *mark, const ListVisitor *visitor);
void mark_set(const _Atomic(const void *) *mark, const ListVisitor *visitor);
