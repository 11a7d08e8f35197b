#include "ops/stacking.h"

#include "base/error.h"

void require_items_fit(bool fits) {
    if (!fits)
        fail(NOWHERE, "the compiled code looks for items that this list does not have");
}

Value chunk_item(ListChunk chunk, int64_t index) {
    if (chunk.items)
        return chunk.items[index];
    Value item;
    rows_load(rows_part(chunk.rows, index, 1), &item);
    return item;
}

Value item_part(Value item, Integers path, DType dtype) {
    EACH(i, path) {
        require_items_fit((uint64_t)path.items[i] < value_field_count(item));
        item = value_fields(item)[path.items[i]];
    }
    Tensor scalar;
    require_items_fit(value_is_tensor(item) && value_peek_tensor(&item, &scalar)->dtype == dtype);
    return item;
}

// A table has a column for each leaf, from left to right.
static size_t column_at(const ValueLayout *layout, Integers path) {
    ValueLayouts before = {0};
    EACH(i, path) {
        for (int64_t field = 0; field < path.items[i]; field++)
            layout_leaves(layout->fields.items[field], &before);
        layout = layout->fields.items[path.items[i]];
    }
    return before.count;
}

// Sets the rows of `stack` from `done` on.
static void copy_parts(Tensor *stack, int64_t done, ListChunk chunk, Integers path) {
    Tensor scalar;
    for (int64_t i = 0; chunk.items && i < chunk.rows.count; i++) {
        Value part = item_part(chunk.items[i], path, stack->dtype);
        tensor_set_row(stack, done + i, value_peek_tensor(&part, &scalar));
    }
    if (chunk.items)
        return;
    Value part = item_part(chunk_item(chunk, 0), path, stack->dtype);
    const Tensor *row = value_peek_tensor(&part, &scalar);
    require_items_fit(row->count * stack->shape[0] == stack->count);
    rows_copy_column(chunk.rows, column_at(chunk.rows.layout, path), tensor_bytes(row),
                     (char *)stack->data + done * tensor_bytes(row));
}

Tensor *stack_parts(ListChunks chunks, Integers path, DType dtype) {
    int64_t count = 0, done = 0;
    EACH(i, chunks)
        count += chunks.items[i].rows.count;
    Value first = item_part(chunk_item(chunks.items[0], 0), path, dtype);
    Tensor scalar;
    Tensor *stack = tensor_for_rows(value_peek_tensor(&first, &scalar), count);
    EACH(i, chunks) {
        copy_parts(stack, done, chunks.items[i], path);
        done += chunks.items[i].rows.count;
    }
    return stack;
}
