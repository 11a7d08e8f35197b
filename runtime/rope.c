#include "runtime/rope.h"

#include "base/arithmetic.h"
#include "runtime/limits.h"

#include <stdatomic.h>

typedef struct Leaf {
    Rope rope;
    Value items[];
} Leaf;

typedef struct Strip {
    Rope rope;
    Rows rows;
} Strip;

typedef struct Branch {
    Rope rope;
    const Rope *left, *right;
} Branch;

static const Value *items_of(const Rope *leaf) { return ((const Leaf *)leaf)->items; }
static Rows rows_of(const Rope *strip) { return ((const Strip *)strip)->rows; }
static const Rope *left_of(const Rope *branch) { return ((const Branch *)branch)->left; }
static const Rope *right_of(const Rope *branch) { return ((const Branch *)branch)->right; }

// A leaf of `length` items, of which the first `count` are set.
static Leaf *leaf_new(int64_t length, const Value *items, int64_t count) {
    Leaf *leaf = allocate(sizeof(Leaf) + (size_t)length * sizeof(Value));
    leaf->rope.length = (int32_t)length;
    for (int64_t i = 0; i < count; i++)
        leaf->items[i] = items[i];
    return leaf;
}

static const Rope *branch_new(const Rope *left, const Rope *right) {
    Branch *branch = NEW(Branch);
    branch->rope.length = left->length + right->length;
    branch->rope.height =
        (int16_t)(1 + (left->height > right->height ? left->height : right->height));
    branch->left = left;
    branch->right = right;
    return &branch->rope;
}

// A branch over two ropes whose heights differ by two at most.
static const Rope *balance(const Rope *left, const Rope *right) {
    if (left->height > right->height + 1) {
        const Rope *outer = left_of(left), *inner = right_of(left);
        if (outer->height >= inner->height)
            return branch_new(outer, branch_new(inner, right));
        return branch_new(branch_new(outer, left_of(inner)), branch_new(right_of(inner), right));
    }
    if (right->height > left->height + 1) {
        const Rope *inner = left_of(right), *outer = right_of(right);
        if (outer->height >= inner->height)
            return branch_new(branch_new(left, inner), outer);
        return branch_new(branch_new(left, left_of(inner)), branch_new(right_of(inner), outer));
    }
    return branch_new(left, right);
}

// Whether a join descends into `large`. A leaf always does, so single items fill up the last leaf.
static bool sinks_into(const Rope *small, const Rope *large) {
    return large->height > small->height + (small->height > 0);
}

const Rope *rope_join(const Rope *front, const Rope *back) {
    if (!front || !back)
        return front ? front : back;
    if (sinks_into(back, front))
        return balance(left_of(front), rope_join(right_of(front), back));
    if (sinks_into(front, back))
        return balance(rope_join(front, left_of(back)), right_of(back));
    if (front->height > 0 || front->length + back->length > LEAF_WIDTH)
        return branch_new(front, back);
    Leaf *merged = leaf_new(front->length + back->length, items_of(front), front->length);
    memcpy(merged->items + front->length, items_of(back), (size_t)back->length * sizeof(Value));
    return &merged->rope;
}

// A few rows become an ordinary leaf, so a leaf of rows is always too long to be merged.
const Rope *rope_from_rows(Rows rows) {
    if (rows.count > LEAF_WIDTH)
        return &NEW_WITH(Strip, {.length = (int32_t)rows.count, .has_rows = true}, rows)->rope;
    if (rows.count == 0)
        return NULL;
    Leaf *leaf = leaf_new(rows.count, NULL, 0);
    rows_load(rows, leaf->items);
    return &leaf->rope;
}

static const Rope *leaf_part(const Rope *leaf, int64_t skipped, int64_t count) {
    return leaf->has_rows ? rope_from_rows(rows_part(rows_of(leaf), skipped, count))
                          : rope_from_array(items_of(leaf) + skipped, count);
}

Run rope_run(const Rope *rope, int64_t index, int32_t most) {
    while (rope->height > 0) {
        const Rope *left = left_of(rope);
        if (index < left->length) {
            rope = left;
        } else {
            index -= left->length;
            rope = right_of(rope);
        }
    }
    int32_t count = rope->length - index < most ? rope->length - (int32_t)index : most;
    return (Run){rope->has_rows ? items_of(leaf_part(rope, index, count)) : items_of(rope) + index,
                 count};
}

const Rope *rope_set(const Rope *rope, int64_t index, Value item) {
    if (rope->has_rows)
        return rope_join(rope_join(leaf_part(rope, 0, index), rope_from_array(&item, 1)),
                         leaf_part(rope, index + 1, rope->length - index - 1));
    if (rope->height == 0) {
        Leaf *leaf = leaf_new(rope->length, items_of(rope), rope->length);
        leaf->items[index] = item;
        return &leaf->rope;
    }
    const Rope *left = left_of(rope), *right = right_of(rope);
    if (index < left->length)
        left = rope_set(left, index, item);
    else
        right = rope_set(right, index - left->length, item);
    bool is_balanced = left->height <= right->height + 1 && right->height <= left->height + 1;
    return is_balanced ? branch_new(left, right) : rope_join(left, right);
}

const Rope *rope_drop(const Rope *rope, int64_t count) {
    if (count == 0)
        return rope;
    if (rope->height == 0)
        return leaf_part(rope, count, rope->length - count);
    const Rope *left = left_of(rope);
    if (count >= left->length)
        return rope_drop(right_of(rope), count - left->length);
    return rope_join(rope_drop(left, count), right_of(rope));
}

const Rope *rope_take(const Rope *rope, int64_t count) {
    if (count == rope_length(rope))
        return rope;
    if (rope->height == 0)
        return leaf_part(rope, 0, count);
    const Rope *left = left_of(rope);
    if (count <= left->length)
        return rope_take(left, count);
    return rope_join(left, rope_take(right_of(rope), count - left->length));
}

// Both halves are the same rope.
const Rope *rope_repeat(Value item, int64_t count) {
    if (count <= LEAF_WIDTH) {
        Value items[LEAF_WIDTH];
        for (int i = 0; i < LEAF_WIDTH; i++)
            items[i] = item;
        return rope_from_array(items, count);
    }
    const Rope *half = rope_repeat(item, count / 2);
    return rope_join(branch_new(half, half), rope_from_array(&item, count % 2));
}

const Rope *rope_from_array(const Value *items, int64_t count) {
    if (count <= 0)
        return NULL;
    if (count <= LEAF_WIDTH)
        return &leaf_new(count, items, count)->rope;
    int64_t leaves = divide_up(count, LEAF_WIDTH), split = leaves / 2 * LEAF_WIDTH;
    return rope_join(rope_from_array(items, split), rope_from_array(items + split, count - split));
}

// A rope that shares its halves is far longer than its memory, so a walk must be able to stop.
enum { HEIGHT_TO_POLL = 4 };

void rope_each_chunk(const Rope *rope, int64_t skipped, int64_t count,
                     void (*visit)(ListChunk chunk, void *context), void *context) {
    if (count <= 0)
        return;
    if (rope->height == 0) {
        visit(rope->has_rows ? (ListChunk){.rows = rows_part(rows_of(rope), skipped, count)}
                             : (ListChunk){items_of(rope) + skipped, {.count = count}},
              context);
        return;
    }
    if (rope->height >= HEIGHT_TO_POLL)
        stop_poll_running();
    int64_t in_left = larger(0, left_of(rope)->length - skipped),
            from_left = smaller(count, in_left);
    rope_each_chunk(left_of(rope), skipped, from_left, visit, context);
    rope_each_chunk(right_of(rope), larger(0, skipped - left_of(rope)->length), count - from_left,
                    visit, context);
}

bool mark_is_settled(const _Atomic(const void *) *mark, const ListVisitor *visitor) {
    const void *old = atomic_load_explicit((_Atomic(const void *) *)mark, memory_order_acquire);
    return old && visitor->is_settled(old, visitor->mark);
}

void rope_visit_unmarked(const Rope *rope, int64_t skipped, const ListVisitor *visitor) {
    if (skipped >= rope_length(rope) || mark_is_settled(&rope->mark, visitor))
        return;
    if (rope->has_rows) {
        Value first;
        rows_load(rows_part(rows_of(rope), skipped, 1), &first);
        visitor->visit(first, visitor->context);
    } else if (rope->height == 0) {
        for (int64_t i = skipped; i < rope->length; i++)
            visitor->visit(items_of(rope)[i], visitor->context);
    } else {
        const Rope *left = left_of(rope);
        rope_visit_unmarked(left, skipped, visitor);
        rope_visit_unmarked(right_of(rope), larger(0, skipped - left->length), visitor);
    }
    if (skipped == 0)
        memo_store(&rope->mark, visitor->mark);
}
