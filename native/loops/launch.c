#include "native/loops/serve.h"

#include "base/arithmetic.h"
#include "ops/stacking.h"

bool blueprint_fits(const Blueprint *blueprint, const Value *variables, size_t count,
                    const Value *free) {
    for (size_t i = 0; i < count; i++)
        if (!layout_fits(blueprint->carried.items[i].layout, variables[i]))
            return false;
    EACH(i, blueprint->free)
        if (!layout_fits(blueprint->free.items[i].layout, free[i]))
            return false;
    EACH(i, blueprint->references) {
        const HeldReference *held = &blueprint->references.items[i];
        if (!layout_fits(held->table.layout, *free[held->variable].ref))
            return false;
        for (const HeldReference *other = blueprint->references.items; other < held; other++)
            if (free[other->variable].ref == free[held->variable].ref)
                return false;
    }
    return true;
}

// ---- Buffers

// Room for all places' runs twice over, and for thousands of single elements. An iteration that
// writes more is long enough to be left to the VM.
static int64_t log_capacity(const Blueprint *blueprint) {
    int64_t words = blueprint->logged.count ? 1 << 15 : 0;
    EACH(i, blueprint->logged)
        words += 2 * logged_words(blueprint->logged.items[i]);
    return words;
}

static int64_t log_bytes(const Blueprint *blueprint) {
    return (log_capacity(blueprint) * (int64_t)sizeof(int64_t) + TENSOR_ALIGNMENT - 1) &
           -TENSOR_ALIGNMENT;
}

int64_t blueprint_space(const Blueprint *blueprint) {
    return log_bytes(blueprint) + blueprint->work_bytes + blueprint->scratch_bytes + 1;
}

// Returns the next box.
static Value *fill_boxes(const ValueLayout *layout, Value value, Value *box) {
    if (layout->kind == LAYOUT_ANY)
        *box++ = value;
    EACH(i, layout->fields)
        box = fill_boxes(layout->fields.items[i], value_parts(value)[i], box);
    return box;
}

// `variables` are a loop's, or NULL.
static void bind_outside(Invocation *invocation, const Value *variables) {
    const Launch *launch = invocation->launch;
    const Blueprint *blueprint = launch->blueprint;
    const Tensor **tensors = invocation->tensors;
    for (size_t i = 0; variables && i < blueprint->carried.count; i++) {
        const Carried *carried = &blueprint->carried.items[i];
        int buffer = carried->table.first_buffer;
        if (carried->is_owned)
            invocation->buffers[buffer] = (tensors[buffer] = variables[i].tensor)->data;
        if (carried->role == ROLE_BOXED)
            invocation->boxes[carried->box] = variables[i];
    }
    EACH(i, blueprint->free) {
        const Table *table = &blueprint->free.items[i];
        const Value *leaves[LAYOUT_PART_LIMIT];
        value_leaves(table->layout, &launch->free[i], leaves);
        EACH(k, table->leaves) {
            size_t buffer = table->first_buffer + k;
            tensors[buffer] = leaves[k]->kind == VALUE_TENSOR ? leaves[k]->tensor : NULL;
            invocation->buffers[buffer] =
                tensors[buffer] ? tensors[buffer]->data : (void *)&leaves[k]->scalar;
        }
        if (blueprint->makes_values)
            fill_boxes(table->layout, launch->free[i], invocation->boxes + table->first_box);
    }
    EACH(i, blueprint->constant_boxes)
        invocation->boxes[blueprint->constant_boxes.items[i].box] =
            blueprint->constant_boxes.items[i].value;
    EACH(i, blueprint->sizes) {
        OuterSize size = blueprint->sizes.items[i];
        invocation->rows[size.number] = tensors[size.buffer]->shape[size.axis];
    }
    EACH(i, blueprint->constants) {
        ConstantBuffer constant = blueprint->constants.items[i];
        tensors[constant.buffer] = constant.tensor;
        invocation->buffers[constant.buffer] = constant.tensor->data;
    }
    EACH(i, blueprint->packed) {
        const PackedBuffer *packed = &blueprint->packed.items[i];
        invocation->buffers[packed->buffer] =
            packed_weights(tensors[packed->source], &packed->layout);
    }
    char *space =
        launch->space ? launch->space : jit_scratch(launch->jit, blueprint_space(blueprint));
    invocation->rows[BUFFER_LOG] = log_capacity(blueprint);
    invocation->buffers[BUFFER_LOG] = space;
    invocation->buffers[BUFFER_RUNTIME] = invocation;
    space += log_bytes(blueprint);
    invocation->buffers[BUFFER_STOP] = (void *)&launch->vm->stop->reason;
    invocation->buffers[BUFFER_PROGRESS] = &invocation->progress;
    invocation->buffers[BUFFER_WORK] = space;
    invocation->buffers[BUFFER_SCRATCH] = space + blueprint->work_bytes;
}

static void call_kernel(void *context) {
    Invocation *invocation = context;
    invocation->status = invocation->launch->entry(invocation->buffers, invocation->rows, 0, 0, 1);
}

static void *const *columns_of(const Invocation *invocation, const Table *table) {
    return invocation->buffers + table->first_buffer;
}

static void allocate_table(Invocation *invocation, const Table *table, int64_t rows) {
    EACH(i, table->leaves) {
        const Tensor *leaf = &table->leaves.items[i]->tensor;
        invocation->buffers[table->first_buffer + i] =
            tensor_new(leaf->dtype, 2, (int64_t[]){rows, leaf->count})->data;
    }
}

static void copy_rows(Invocation *invocation, const Table *table, int64_t first, Rows rows) {
    EACH(i, table->leaves) {
        size_t bytes = tensor_bytes(&table->leaves.items[i]->tensor);
        rows_copy_column(rows, i, bytes, (char *)columns_of(invocation, table)[i] + first * bytes);
    }
}

// Puts the list's first items in the table, as far as they have its layout. Returns how many. Items
// that are rows of such a table already are read where they are.
static int64_t fill_table(Invocation *invocation, const Table *table, const List *list,
                          int64_t most) {
    most = smaller(most, list_length(list));
    ListChunks chunks = list_chunks(list, most);
    Rows lead = chunks.count ? chunks.items[0].rows : (Rows){0};
    if (lead.step > 0 && layout_equal(lead.layout, table->layout)) {
        EACH(i, table->leaves)
            invocation->buffers[table->first_buffer + i] =
                (char *)lead.columns[i] +
                lead.first * tensor_bytes(&table->leaves.items[i]->tensor);
        return lead.count;
    }
    int64_t filled = 0;
    allocate_table(invocation, table, most);
    EACH(i, chunks) {
        ListChunk chunk = chunks.items[i];
        bool is_alike = !chunk.items && layout_equal(chunk.rows.layout, table->layout);
        if (is_alike)
            copy_rows(invocation, table, filled, chunk.rows);
        for (int64_t k = 0; !is_alike && k < chunk.rows.count; k++) {
            Value item = chunk_item(chunk, k);
            if (!layout_fits(table->layout, item))
                return filled + k;
            table_store(table->layout, columns_of(invocation, table), filled + k, item);
        }
        filled += chunk.rows.count;
    }
    return filled;
}

// A row for each iteration that is expected, and some to spare: fewer if they are large, but enough
// for one iteration. The iteration that finds a table full is taken again, so the limit leaves room
// for several.
static int64_t rows_for_iterations(const Carried *carried, int64_t iterations) {
    enum { SEVERAL = 16, SPARE_BYTES = 32 << 10, MOST_BYTES = 4 << 20 };
    int64_t bytes = (int64_t)(table_row_bytes(&carried->table) + sizeof(Value));
    int64_t spare = smaller(SPARE_BYTES / bytes, SEVERAL);
    int64_t most = MOST_BYTES / bytes + SEVERAL;
    if (carried->role == ROLE_GROWN)
        iterations = smaller(iterations, most) * carried->uses;
    return smaller(iterations, most) + larger(spare, carried->uses);
}

// Puts up to `room` of the list's first items in a table that has that many rows to spare.
static void fill_stack(Invocation *invocation, const Table *table, const List *list, int64_t room,
                       Cursor *cursor) {
    int64_t most = smaller(room, cursor->list_length), count = 0;
    const Value *items = list_to_array(list_take(list, most));
    while (count < most && layout_fits(table->layout, items[count]))
        count++;
    allocate_table(invocation, table, count + room);
    for (int64_t i = 0; i < count; i++)
        table_store(table->layout, columns_of(invocation, table), count - 1 - i, items[i]);
    *cursor = (Cursor){count, cursor->list_length - count};
}

// Claims room for that many rows behind the tensor's.
static void open_tensor(Invocation *invocation, const Table *table, const Tensor *tensor,
                        int64_t room) {
    int64_t shape[RANK_LIMIT];
    memcpy(shape, tensor->shape, tensor->rank * sizeof *shape);
    shape[0] += room;
    tensor = invocation->tensors[table->first_buffer] = tensor_append(tensor, tensor->rank, shape);
    invocation->buffers[table->first_buffer] = tensor->data;
}

static void open_table(Invocation *invocation, const Carried *carried, Value value, Cursor *cursor,
                       int64_t iterations) {
    *cursor = value.kind == VALUE_LIST ? (Cursor){.list_length = list_length(value.list)}
                                       : (Cursor){.rows_used = value.tensor->shape[0]};
    int64_t rows = rows_for_iterations(carried, iterations);
    if (carried->role == ROLE_WALKED)
        rows = fill_table(invocation, &carried->table, value.list, rows);
    else if (carried->role == ROLE_STACK)
        fill_stack(invocation, &carried->table, value.list, rows, cursor);
    else if (carried->role == ROLE_GROWN)
        open_tensor(invocation, &carried->table, value.tensor, rows);
    else
        allocate_table(invocation, &carried->table, rows);
    invocation->buffers[carried->cursor_buffer] = cursor;
    invocation->rows[carried->cursor_buffer] = cursor->rows_used + rows;
}

// The rows are pairs of index and item. A run of neighbouring indices is written at once.
static const List *with_updates(const List *list, Rows updates) {
    const int32_t *indices = updates.columns[0];
    Rows items = {updates.layout->fields.items[1], updates.columns + 1, 0, updates.count, 1};
    for (int64_t first = 0, end; first < items.count; first = end) {
        int64_t step = first + 1 < items.count && indices[first + 1] < indices[first] ? -1 : 1;
        for (end = first + 1; end < items.count && indices[end] == indices[end - 1] + step;)
            end++;
        Rows run = rows_part(items, first, end - first);
        int64_t lowest = indices[step > 0 ? first : end - 1];
        if (run.count == 1) {
            Value item;
            rows_load(run, &item);
            list = list_set(list, lowest, item);
        } else {
            const List *written = list_from_rows(step > 0 ? run : rows_reversed(run));
            list = list_concat(list_concat(list_take(list, lowest), written),
                               list_drop(list, lowest + run.count));
        }
    }
    return list;
}

// Rows keep their whole table alive, so those that leave most of it empty move to one that fits.
static void trim_table(Invocation *invocation, const Carried *carried, Rows *rows) {
    enum { NEGLIGIBLE_BYTES = 1 << 10 };
    const Table *table = &carried->table;
    int64_t unused = invocation->rows[carried->cursor_buffer] - rows->count;
    if (unused <= rows->count || unused * table_row_bytes(table) <= NEGLIGIBLE_BYTES)
        return;
    allocate_table(invocation, table, rows->count);
    copy_rows(invocation, table, 0, *rows);
    rows->columns = duplicate(columns_of(invocation, table), table->leaves.count * sizeof(void *));
}

// The variable's value, once the kernel has used `count` rows of its table.
static Value close_table(Invocation *invocation, const Carried *carried, Value value,
                         int64_t count) {
    const Table *table = &carried->table;
    if (carried->role == ROLE_GROWN)
        return value_tensor(tensor_shorten(invocation->tensors[table->first_buffer], count));
    Rows rows = {table->layout, columns_of(invocation, table), 0, count, 1};
    if (carried->role != ROLE_STATE)
        rows.columns = duplicate(rows.columns, table->leaves.count * sizeof(void *));
    if (count && carried->cursor_buffer && carried->role != ROLE_WALKED)
        trim_table(invocation, carried, &rows);
    switch (count ? carried->role : ROLE_KEPT) {
    case ROLE_KEPT:
    case ROLE_GROWN:
    case ROLE_BOXED: break;
    case ROLE_STATE:
        rows.first =
            carried->offset_buffer && *(int64_t *)invocation->buffers[carried->offset_buffer];
        rows_load(rows_part(rows, 0, 1), &value);
        break;
    case ROLE_WALKED: return value_list(list_drop(value.list, count));
    case ROLE_STACK:
    case ROLE_PREPENDED:
        return value_list(list_concat(list_from_rows(rows_reversed(rows)), value.list));
    case ROLE_APPENDED: return value_list(list_concat(value.list, list_from_rows(rows)));
    case ROLE_UPDATED: return value_list(with_updates(value.list, rows));
    }
    return value;
}

static void store_state(Invocation *invocation, const Carried *carried, Value value,
                        Cursor *cursor) {
    *cursor = (Cursor){0};
    if (carried->offset_buffer)
        invocation->buffers[carried->offset_buffer] = cursor;
    allocate_table(invocation, &carried->table, carried->offset_buffer ? 2 : 1);
    table_store(carried->table.layout, columns_of(invocation, &carried->table), 0, value);
}

// After a pause in the first iteration: whether that may be for lack of room, and there is now
// more.
static bool make_more_room(const Blueprint *blueprint, const Value *variables, Forecast *forecast) {
    enum { FEWEST_ROWS = 64, MOST_ROWS = 1 << 16 };
    bool has_room = false;
    int64_t more = larger(4 * forecast->rows_each, FEWEST_ROWS);
    EACH(i, blueprint->carried) {
        const Carried *carried = &blueprint->carried.items[i];
        if ((carried->role == ROLE_WALKED || carried->role == ROLE_STACK) && !variables[i].list)
            return false;
        has_room |=
            carried->cursor_buffer && carried->role != ROLE_WALKED &&
            rows_for_iterations(carried, more) > rows_for_iterations(carried, forecast->rows_each);
    }
    if (!has_room || more > MOST_ROWS)
        return false;
    forecast->rows_each = more;
    return true;
}

int64_t launch_loop(const Launch *launch, Value *variables, Forecast *forecast) {
    const Blueprint *blueprint = launch->blueprint;
    const Carried *carried = blueprint->carried.items;
    void *buffers[blueprint->buffer_count];
    int64_t numbers[blueprint->buffer_count], iterations = 0;
    Cursor cursors[blueprint->carried.count + 1];
    const Tensor *tensors[blueprint->buffer_count];
    Value boxes[blueprint->box_count + 1];
    Invocation invocation = {serve_call, launch, buffers, numbers, tensors, .boxes = boxes};
    bind_outside(&invocation, variables);
    EACH(i, blueprint->references) {
        const HeldReference *held = &blueprint->references.items[i];
        allocate_table(&invocation, &held->table, 1);
        table_store(held->table.layout, columns_of(&invocation, &held->table), 0,
                    *launch->free[held->variable].ref);
    }
    EACH(i, blueprint->carried)
        if (carried[i].role == ROLE_STATE && !carried[i].is_owned)
            store_state(&invocation, &carried[i], variables[i], &cursors[i]);
    do {
        int64_t expected = larger(iterations, forecast->iterations);
        if (forecast->rows_each)
            expected = larger(expected, 1) * forecast->rows_each;
        EACH(i, blueprint->carried)
            if (carried[i].cursor_buffer)
                open_table(&invocation, &carried[i], variables[i], &cursors[i], expected);
        invocation.progress = (Progress){0};
        memory_aside(call_kernel, &invocation);
        undo_writes(&invocation);
        iterations += invocation.progress.iterations;
        EACH(i, blueprint->carried) {
            if (!carried[i].cursor_buffer)
                continue;
            if (carried[i].role == ROLE_STACK)
                variables[i].list = list_drop(variables[i].list, list_length(variables[i].list) -
                                                                     cursors[i].list_length);
            variables[i] =
                close_table(&invocation, &carried[i], variables[i], cursors[i].rows_used);
        }
    } while (invocation.progress.is_paused &&
             (invocation.progress.iterations || make_more_room(blueprint, variables, forecast)));
    forecast->iterations = iterations;
    EACH(i, blueprint->carried) {
        if (carried[i].role == ROLE_STATE && !carried[i].is_owned)
            variables[i] = close_table(&invocation, &carried[i], variables[i], iterations);
        if (carried[i].role == ROLE_BOXED)
            variables[i] = boxes[carried[i].box];
    }
    for (size_t i = 0; iterations && i < blueprint->references.count; i++) {
        const HeldReference *held = &blueprint->references.items[i];
        rows_load((Rows){held->table.layout, columns_of(&invocation, &held->table), 0, 1, 1},
                  launch->free[held->variable].ref);
    }
    return iterations;
}

int64_t launch_call(const Launch *launch, const Value *arguments, Value *result) {
    // No call's frame is larger than a word for each instruction, and the registers that it saves.
    enum { SAVED_BYTES = 256 };
    const Blueprint *blueprint = launch->blueprint;
    void *buffers[blueprint->buffer_count];
    int64_t numbers[blueprint->buffer_count];
    Element cells[blueprint->buffer_count];
    size_t frame_bytes = SAVED_BYTES + (size_t)blueprint->local_bytes +
                         blueprint->instruction_count * sizeof(int64_t);
    const Tensor *tensors[blueprint->buffer_count];
    Value boxes[blueprint->box_count + 1];
    Invocation invocation = {serve_call,
                             launch,
                             buffers,
                             numbers,
                             tensors,
                             boxes,
                             .progress.depth_left = (int64_t)(stack_room() / frame_bytes)};
    for (int i = 0; i < blueprint->buffer_count; i++)
        buffers[i] = &cells[i];
    bind_outside(&invocation, NULL);
    for (size_t i = 0; i + 1 < blueprint->carried.count; i++) {
        const Table *table = &blueprint->carried.items[i].table;
        table_store(table->layout, columns_of(&invocation, table), 0, arguments[i]);
    }
    memory_aside(call_kernel, &invocation);
    if (invocation.status != KERNEL_DONE)
        return 0;
    *result = close_table(&invocation, &LAST(blueprint->carried), value_unit(), 1);
    return invocation.progress.iterations;
}
