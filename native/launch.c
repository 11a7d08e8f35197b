#include "native/launch.h"

#include "runtime/list.h"

// A loop's tables start with at least the first, and double up to the second.
enum { FEWEST_ROWS = 16, MOST_TABLE_BYTES = 4 << 20 };

// What each value that is made from a row takes, beside its elements.
enum { BYTES_PER_ITEM = 64 };

bool blueprint_fits(const Blueprint *blueprint, const Value *variables, size_t count,
                    const Value *free) {
    for (size_t i = 0; i < count; i++)
        if (!form_fits(blueprint->carried.items[i].form, variables[i]))
            return false;
    EACH(i, blueprint->free)
        if (!form_fits(blueprint->free.items[i].form, free[i]))
            return false;
    return true;
}

// The kernel's arguments. They are on the stack, which keeps what they point to alive.
typedef struct Frame {
    void **buffers;
    int64_t *rows;
    Progress progress;
} Frame;

static void bind_outside(const Launch *launch, Frame *frame) {
    const Blueprint *blueprint = launch->blueprint;
    const Tensor *tensors[blueprint->buffer_count];
    EACH(i, blueprint->free) {
        const Table *table = &blueprint->free.items[i];
        const Value *leaves[FORM_PART_LIMIT];
        value_leaves(table->form, &launch->free[i], leaves);
        EACH(k, table->leaves) {
            size_t buffer = table->first_buffer + k;
            tensors[buffer] = leaves[k]->kind == VALUE_TENSOR ? leaves[k]->tensor : NULL;
            frame->buffers[buffer] =
                tensors[buffer] ? tensors[buffer]->data : (void *)&leaves[k]->scalar;
            frame->rows[buffer] = tensors[buffer] ? tensors[buffer]->shape[0] : 0;
        }
    }
    EACH(i, blueprint->constants) {
        ConstantBuffer constant = blueprint->constants.items[i];
        tensors[constant.buffer] = constant.tensor;
        frame->buffers[constant.buffer] = constant.tensor->data;
    }
    EACH(i, blueprint->packed) {
        const PackedBuffer *packed = &blueprint->packed.items[i];
        frame->buffers[packed->buffer] = packed_weights(tensors[packed->source], &packed->layout);
    }
    char *space = jit_scratch(launch->jit, blueprint->work_bytes + blueprint->scratch_bytes + 1);
    frame->buffers[BUFFER_STOP] = (void *)&launch->stop->reason;
    frame->buffers[BUFFER_PROGRESS] = &frame->progress;
    frame->buffers[BUFFER_WORK] = space;
    frame->buffers[BUFFER_SCRATCH] = space + blueprint->work_bytes;
}

static void *const *columns_of(const Frame *frame, const Table *table) {
    return frame->buffers + table->first_buffer;
}

static void allocate_table(Frame *frame, const Table *table, int64_t rows) {
    EACH(i, table->leaves) {
        const Tensor *leaf = &table->leaves.items[i]->tensor;
        frame->buffers[table->first_buffer + i] =
            tensor_new(leaf->dtype, 2, (int64_t[]){rows, leaf->count})->data;
    }
}

// Puts the list's first items in the table, as far as they have its form. Returns how many.
static int64_t fill_table(Frame *frame, const Table *table, const List *list, int64_t rows) {
    rows = rows < list_length(list) ? rows : list_length(list);
    const Value *items = list_first_items(list, rows);
    allocate_table(frame, table, rows);
    for (int64_t row = 0; row < rows; row++) {
        if (!form_fits(table->form, items[row]))
            return row;
        table_store(table->form, columns_of(frame, table), row, items[row]);
    }
    return rows;
}

static void open_table(Frame *frame, const Carried *carried, Value value, Cursor *cursor,
                       int64_t rows) {
    *cursor = (Cursor){.list_length = value.kind == VALUE_LIST ? list_length(value.list) : 0};
    int64_t most = MOST_TABLE_BYTES / (int64_t)(table_row_bytes(&carried->table) + BYTES_PER_ITEM) +
                   FEWEST_ROWS;
    rows = rows < most ? rows : most;
    if (carried->role == ROLE_WALKED)
        rows = fill_table(frame, &carried->table, value.list, rows);
    else
        allocate_table(frame, &carried->table, rows);
    frame->buffers[carried->cursor_buffer] = cursor;
    frame->rows[carried->cursor_buffer] = rows;
}

static const List *with_updates(const List *list, const Table *table, void *const *columns,
                                int64_t count) {
    enum { ITEMS_PER_WRITE = 32 }; // how many can be copied in the time of one write
    const int32_t *indices = columns[0];
    Value *updates = NEW_ARRAY(Value, count);
    table_load(table->form->fields.items[1], columns + 1, count, updates);
    if (count * ITEMS_PER_WRITE < list_length(list)) {
        for (int64_t i = 0; i < count; i++)
            list = list_set(list, indices[i], updates[i]);
        return list;
    }
    Value *items = list_to_array(list);
    for (int64_t i = 0; i < count; i++)
        items[indices[i]] = updates[i];
    return list_from_array(items, list_length(list));
}

static const Tensor *with_rows(const Tensor *tensor, const Table *table, const void *rows,
                               int64_t count) {
    int64_t shape[RANK_LIMIT];
    memcpy(shape, tensor->shape, tensor->rank * sizeof *shape);
    shape[0] += count * table->form->tensor.shape[0];
    Tensor *longer = tensor_append(tensor, tensor->rank, shape);
    memcpy((char *)longer->data + tensor_bytes(tensor), rows,
           tensor_bytes(longer) - tensor_bytes(tensor));
    return longer;
}

static const List *with_items(const List *list, const Table *table, void *const *columns,
                              int64_t count, bool is_in_front) {
    Value *items = NEW_ARRAY(Value, count);
    table_load(table->form, columns, count, items);
    if (!is_in_front)
        return list_concat(list, list_from_array(items, count));
    values_reverse(items, count);
    return list_concat(list_from_array(items, count), list);
}

// The variable's value, once the kernel has used `count` rows of its table.
static Value close_table(const Frame *frame, const Carried *carried, Value value, int64_t count) {
    const Table *table = &carried->table;
    void *const *columns = columns_of(frame, table);
    switch (count ? carried->role : ROLE_KEPT) {
    case ROLE_KEPT: break;
    case ROLE_STATE: table_load(table->form, columns, 1, &value); break;
    case ROLE_WALKED: return value_list(list_drop(value.list, count));
    case ROLE_PREPENDED: return value_list(with_items(value.list, table, columns, count, true));
    case ROLE_APPENDED: return value_list(with_items(value.list, table, columns, count, false));
    case ROLE_UPDATED: return value_list(with_updates(value.list, table, columns, count));
    case ROLE_GROWN: return value_tensor(with_rows(value.tensor, table, columns[0], count));
    }
    return value;
}

static void store_state(Frame *frame, const Carried *carried, Value value) {
    allocate_table(frame, &carried->table, 1);
    table_store(carried->table.form, columns_of(frame, &carried->table), 0, value);
}

int64_t launch_loop(const Launch *launch, Value *variables, int64_t expected_turns) {
    const Blueprint *blueprint = launch->blueprint;
    const Carried *carried = blueprint->carried.items;
    void *buffers[blueprint->buffer_count];
    int64_t numbers[blueprint->buffer_count], turns = 0;
    Cursor cursors[blueprint->carried.count + 1];
    Frame frame = {buffers, numbers, {0}};
    bind_outside(launch, &frame);
    EACH(i, blueprint->carried)
        if (carried[i].role == ROLE_STATE)
            store_state(&frame, &carried[i], variables[i]);
    do {
        int64_t rows = FEWEST_ROWS + (turns > expected_turns ? turns : expected_turns);
        EACH(i, blueprint->carried)
            if (carried[i].cursor_buffer)
                open_table(&frame, &carried[i], variables[i], &cursors[i], rows);
        frame.progress = (Progress){0};
        launch->entry(buffers, numbers, 0, 0, 1);
        turns += frame.progress.turns;
        EACH(i, blueprint->carried)
            if (carried[i].cursor_buffer)
                variables[i] = close_table(&frame, &carried[i], variables[i], cursors[i].rows_used);
    } while (frame.progress.is_paused && frame.progress.turns);
    EACH(i, blueprint->carried)
        if (carried[i].role == ROLE_STATE)
            variables[i] = close_table(&frame, &carried[i], variables[i], turns);
    return turns;
}

int64_t launch_call(const Launch *launch, const Value *arguments, Value *result) {
    // No call's frame is larger than a word for each instruction, and the registers that it saves.
    enum { SAVED_BYTES = 256 };
    const Blueprint *blueprint = launch->blueprint;
    void *buffers[blueprint->buffer_count];
    int64_t numbers[blueprint->buffer_count];
    Element cells[blueprint->buffer_count];
    size_t frame_bytes = SAVED_BYTES + blueprint->kernel.instructions.count * sizeof(int64_t);
    Frame frame = {buffers, numbers, {.depth_left = (int64_t)(stack_room() / frame_bytes)}};
    for (int i = 0; i < blueprint->buffer_count; i++)
        buffers[i] = &cells[i];
    bind_outside(launch, &frame);
    for (size_t i = 0; i + 1 < blueprint->carried.count; i++) {
        const Table *table = &blueprint->carried.items[i].table;
        table_store(table->form, columns_of(&frame, table), 0, arguments[i]);
    }
    if (launch->entry(buffers, numbers, 0, 0, 1) != KERNEL_DONE)
        return 0;
    *result = close_table(&frame, &LAST(blueprint->carried), value_unit(), 1);
    return frame.progress.turns;
}
