#include "ops/stacking.h"

#include "base/error.h"

void require_items_fit(bool fits) {
    if (!fits)
        fail(NOWHERE, "the compiled code looks for items that this list does not have");
}

Value stretch_item(Stretch stretch, int64_t index) {
    if (stretch.items)
        return stretch.items[index];
    Value item;
    rows_load(rows_part(stretch.rows, index, 1), &item);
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
static size_t column_at(const Form *form, Integers path) {
    Forms before = {0};
    EACH(i, path) {
        for (int64_t field = 0; field < path.items[i]; field++)
            form_leaves(form->fields.items[field], &before);
        form = form->fields.items[path.items[i]];
    }
    return before.count;
}

// Sets the rows of `stack` from `done` on.
static void copy_parts(Tensor *stack, int64_t done, Stretch stretch, Integers path) {
    Tensor scalar;
    for (int64_t i = 0; stretch.items && i < stretch.rows.count; i++) {
        Value part = item_part(stretch.items[i], path, stack->dtype);
        tensor_set_row(stack, done + i, value_peek_tensor(&part, &scalar));
    }
    if (stretch.items)
        return;
    Value part = item_part(stretch_item(stretch, 0), path, stack->dtype);
    const Tensor *row = value_peek_tensor(&part, &scalar);
    require_items_fit(row->count * stack->shape[0] == stack->count);
    rows_copy_column(stretch.rows, column_at(stretch.rows.form, path), tensor_bytes(row),
                     (char *)stack->data + done * tensor_bytes(row));
}

Tensor *stack_parts(Stretches stretches, Integers path, DType dtype) {
    int64_t count = 0, done = 0;
    EACH(i, stretches)
        count += stretches.items[i].rows.count;
    Value first = item_part(stretch_item(stretches.items[0], 0), path, dtype);
    Tensor scalar;
    Tensor *stack = tensor_for_rows(value_peek_tensor(&first, &scalar), count);
    EACH(i, stretches) {
        copy_parts(stack, done, stretches.items[i], path);
        done += stretches.items[i].rows.count;
    }
    return stack;
}
