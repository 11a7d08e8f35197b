#include "native/loops/launch.h"

#include "base/error.h"
#include "ops/operator.h"
#include "ops/stacking.h"

bool blueprint_fits(const Blueprint *blueprint, const Value *variables, size_t count,
                    const Value *free) {
    for (size_t i = 0; i < count; i++)
        if (!layout_fits(blueprint->carried.items[i].layout, variables[i]))
            return false;
    EACH(i, blueprint->free)
        if (!layout_fits(blueprint->free.items[i].layout, free[i]))
            return false;
    return true;
}

// The kernel's arguments. They are on the stack, which keeps what they point to alive.
typedef struct Frame {
    KernelStatus (*runtime)(struct Frame *frame, int64_t call); // first, for CODE_CALL
    const Blueprint *blueprint;
    void **buffers;
    int64_t *rows;
    Progress progress;
    KernelEntry entry;
    KernelStatus status;
} Frame;

// ---- What the kernel leaves to the runtime

typedef struct Calling {
    const Frame *frame;
    const RuntimeCall *call;
    const Error *error;
} Calling;

static void apply_operator(void *context) {
    const Calling *calling = context;
    const RuntimeCall *call = calling->call;
    const int64_t *offsets = (const int64_t *)calling->frame->buffers[BUFFER_WORK] + call->offsets;
    Tensor tensors[call->tensors.count];
    const Tensor *operands[call->tensors.count];
    EACH(i, call->tensors) {
        tensors[i] = call->tensors.items[i].header;
        tensors[i].data = (char *)calling->frame->buffers[call->tensors.items[i].buffer] +
                          offsets[i] * (int64_t)dtype_size(tensors[i].dtype);
        tensors[i].derived = NULL;
        operands[i] = &tensors[i];
    }
    operator_compute(call->step->op.row, call->step->op.settings, operands, call->operand_count,
                     tensors + call->operand_count);
}

static void try_operator(void *context) {
    ((Calling *)context)->error = protect(apply_operator, context);
}

static KernelStatus serve_call(Frame *frame, int64_t call) {
    Calling calling = {frame, &frame->blueprint->calls.items[call], NULL};
    memory_reenter(try_operator, &calling);
    return calling.error ? KERNEL_FAULT : KERNEL_DONE;
}

// Room for all places' runs twice over, and for thousands of single elements. An iteration that
// writes more is long enough to be left to the VM.
static int64_t log_capacity(const Blueprint *blueprint) {
    int64_t words = blueprint->logged.count ? 1 << 15 : 0;
    EACH(i, blueprint->logged)
        words += 2 * logged_words(blueprint->logged.items[i]);
    return words;
}

// Restores what the abandoned iteration has overwritten, the latest first.
static void undo_writes(const Frame *frame) {
    const int64_t *log = frame->buffers[BUFFER_LOG];
    for (int64_t end = frame->progress.log_length; end > 0;) {
        int64_t label = log[end - 1];
        LoggedRun run = frame->blueprint->logged.items[label % LOGGED_RUN_LIMIT];
        run.count = run.has_count ? log[end - 2] : run.count;
        end -= logged_words(run);
        char *first =
            (char *)frame->buffers[run.buffer] + label / LOGGED_RUN_LIMIT * run.element_bytes;
        for (int64_t i = 0; i < run.count; i++)
            memcpy(first + i * run.stride * run.element_bytes,
                   (const char *)(log + end) + i * run.element_bytes, (size_t)run.element_bytes);
    }
}

// ---- Buffers

// `variables` are a loop's, or NULL.
static void bind_outside(const Launch *launch, Frame *frame, const Value *variables) {
    const Blueprint *blueprint = launch->blueprint;
    const Tensor *tensors[blueprint->buffer_count];
    for (size_t i = 0; variables && i < blueprint->carried.count; i++) {
        int buffer = blueprint->carried.items[i].table.first_buffer;
        if (blueprint->carried.items[i].is_owned)
            frame->buffers[buffer] = (tensors[buffer] = variables[i].tensor)->data;
    }
    EACH(i, blueprint->free) {
        const Table *table = &blueprint->free.items[i];
        const Value *leaves[LAYOUT_PART_LIMIT];
        value_leaves(table->layout, &launch->free[i], leaves);
        EACH(k, table->leaves) {
            size_t buffer = table->first_buffer + k;
            tensors[buffer] = leaves[k]->kind == VALUE_TENSOR ? leaves[k]->tensor : NULL;
            frame->buffers[buffer] =
                tensors[buffer] ? tensors[buffer]->data : (void *)&leaves[k]->scalar;
        }
    }
    EACH(i, blueprint->sizes) {
        OuterSize size = blueprint->sizes.items[i];
        frame->rows[size.number] = tensors[size.buffer]->shape[size.axis];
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
    frame->rows[BUFFER_LOG] = log_capacity(blueprint);
    int64_t log_bytes =
        (frame->rows[BUFFER_LOG] * (int64_t)sizeof(int64_t) + TENSOR_ALIGNMENT - 1) &
        -TENSOR_ALIGNMENT;
    char *space =
        jit_scratch(launch->jit, log_bytes + blueprint->work_bytes + blueprint->scratch_bytes + 1);
    frame->buffers[BUFFER_LOG] = space;
    frame->buffers[BUFFER_RUNTIME] = frame;
    space += log_bytes;
    frame->buffers[BUFFER_STOP] = (void *)&launch->stop->reason;
    frame->buffers[BUFFER_PROGRESS] = &frame->progress;
    frame->buffers[BUFFER_WORK] = space;
    frame->buffers[BUFFER_SCRATCH] = space + blueprint->work_bytes;
}

static void call_kernel(void *context) {
    Frame *frame = context;
    frame->status = frame->entry(frame->buffers, frame->rows, 0, 0, 1);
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

static void copy_rows(Frame *frame, const Table *table, int64_t first, Rows rows) {
    EACH(i, table->leaves) {
        size_t bytes = tensor_bytes(&table->leaves.items[i]->tensor);
        rows_copy_column(rows, i, bytes, (char *)columns_of(frame, table)[i] + first * bytes);
    }
}

// Puts the list's first items in the table, as far as they have its layout. Returns how many. Items
// that are rows of such a table already are read where they are.
static int64_t fill_table(Frame *frame, const Table *table, const List *list, int64_t most) {
    ListChunks chunks = list_chunks(list, most < list_length(list) ? most : list_length(list));
    Rows lead = chunks.count ? chunks.items[0].rows : (Rows){0};
    if (lead.step > 0 && layout_equal(lead.layout, table->layout)) {
        EACH(i, table->leaves)
            frame->buffers[table->first_buffer + i] =
                (char *)lead.columns[i] +
                lead.first * tensor_bytes(&table->leaves.items[i]->tensor);
        return lead.count;
    }
    int64_t filled = 0;
    allocate_table(frame, table, most < list_length(list) ? most : list_length(list));
    EACH(i, chunks) {
        ListChunk chunk = chunks.items[i];
        bool is_alike = !chunk.items && layout_equal(chunk.rows.layout, table->layout);
        if (is_alike)
            copy_rows(frame, table, filled, chunk.rows);
        for (int64_t k = 0; !is_alike && k < chunk.rows.count; k++) {
            Value item = chunk_item(chunk, k);
            if (!layout_fits(table->layout, item))
                return filled + k;
            table_store(table->layout, columns_of(frame, table), filled + k, item);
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
    int64_t spare = SPARE_BYTES / bytes < SEVERAL ? SPARE_BYTES / bytes : SEVERAL;
    int64_t most = MOST_BYTES / bytes + SEVERAL;
    return (iterations < most ? iterations : most) +
           (spare > carried->uses ? spare : carried->uses);
}

// Puts up to `room` of the list's first items in a table that has that many rows to spare.
static void fill_stack(Frame *frame, const Table *table, const List *list, int64_t room,
                       Cursor *cursor) {
    int64_t most = room < cursor->list_length ? room : cursor->list_length, count = 0;
    const Value *items = list_to_array(list_take(list, most));
    while (count < most && layout_fits(table->layout, items[count]))
        count++;
    allocate_table(frame, table, count + room);
    for (int64_t i = 0; i < count; i++)
        table_store(table->layout, columns_of(frame, table), count - 1 - i, items[i]);
    *cursor = (Cursor){count, cursor->list_length - count};
}

static void open_table(Frame *frame, const Carried *carried, Value value, Cursor *cursor,
                       int64_t iterations) {
    *cursor = (Cursor){.list_length = value.kind == VALUE_LIST ? list_length(value.list) : 0};
    int64_t rows = rows_for_iterations(carried, iterations);
    if (carried->role == ROLE_WALKED)
        rows = fill_table(frame, &carried->table, value.list, rows);
    else if (carried->role == ROLE_STACK)
        fill_stack(frame, &carried->table, value.list, rows, cursor);
    else
        allocate_table(frame, &carried->table, rows);
    frame->buffers[carried->cursor_buffer] = cursor;
    frame->rows[carried->cursor_buffer] = cursor->rows_used + rows;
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

static const Tensor *with_rows(const Tensor *tensor, Rows rows) {
    int64_t shape[RANK_LIMIT];
    memcpy(shape, tensor->shape, tensor->rank * sizeof *shape);
    shape[0] += rows.count * rows.layout->tensor.shape[0];
    if (!tensor->count)
        return tensor_over(memory_owner(), rows.columns[0], tensor->dtype, tensor->rank, shape);
    Tensor *longer = tensor_append(tensor, tensor->rank, shape);
    rows_copy_column(rows, 0, tensor_bytes(&rows.layout->tensor),
                     (char *)longer->data + tensor_bytes(tensor));
    return longer;
}

// Rows keep their whole table alive, so those that leave most of it empty move to one that fits.
static void trim_table(Frame *frame, const Carried *carried, Rows *rows) {
    enum { NEGLIGIBLE_BYTES = 1 << 10 };
    const Table *table = &carried->table;
    int64_t unused = frame->rows[carried->cursor_buffer] - rows->count;
    if (unused <= rows->count || unused * table_row_bytes(table) <= NEGLIGIBLE_BYTES)
        return;
    allocate_table(frame, table, rows->count);
    copy_rows(frame, table, 0, *rows);
    rows->columns = duplicate(columns_of(frame, table), table->leaves.count * sizeof(void *));
}

// The variable's value, once the kernel has used `count` rows of its table.
static Value close_table(Frame *frame, const Carried *carried, Value value, int64_t count) {
    const Table *table = &carried->table;
    Rows rows = {table->layout, columns_of(frame, table), 0, count, 1};
    if (carried->role != ROLE_STATE)
        rows.columns = duplicate(rows.columns, table->leaves.count * sizeof(void *));
    if (count && carried->cursor_buffer && carried->role != ROLE_WALKED)
        trim_table(frame, carried, &rows);
    switch (count ? carried->role : ROLE_KEPT) {
    case ROLE_KEPT: break;
    case ROLE_STATE:
        rows.first = carried->offset_buffer && *(int64_t *)frame->buffers[carried->offset_buffer];
        rows_load(rows_part(rows, 0, 1), &value);
        break;
    case ROLE_WALKED: return value_list(list_drop(value.list, count));
    case ROLE_STACK:
    case ROLE_PREPENDED:
        return value_list(list_concat(list_from_rows(rows_reversed(rows)), value.list));
    case ROLE_APPENDED: return value_list(list_concat(value.list, list_from_rows(rows)));
    case ROLE_UPDATED: return value_list(with_updates(value.list, rows));
    case ROLE_GROWN: return value_tensor(with_rows(value.tensor, rows));
    }
    return value;
}

static void store_state(Frame *frame, const Carried *carried, Value value, Cursor *cursor) {
    *cursor = (Cursor){0};
    if (carried->offset_buffer)
        frame->buffers[carried->offset_buffer] = cursor;
    allocate_table(frame, &carried->table, carried->offset_buffer ? 2 : 1);
    table_store(carried->table.layout, columns_of(frame, &carried->table), 0, value);
}

int64_t launch_loop(const Launch *launch, Value *variables, int64_t expected_iterations) {
    const Blueprint *blueprint = launch->blueprint;
    const Carried *carried = blueprint->carried.items;
    void *buffers[blueprint->buffer_count];
    int64_t numbers[blueprint->buffer_count], iterations = 0;
    Cursor cursors[blueprint->carried.count + 1];
    Frame frame = {serve_call, blueprint, buffers, numbers, .entry = launch->entry};
    bind_outside(launch, &frame, variables);
    EACH(i, blueprint->carried)
        if (carried[i].role == ROLE_STATE && !carried[i].is_owned)
            store_state(&frame, &carried[i], variables[i], &cursors[i]);
    do {
        expected_iterations = iterations > expected_iterations ? iterations : expected_iterations;
        EACH(i, blueprint->carried)
            if (carried[i].cursor_buffer)
                open_table(&frame, &carried[i], variables[i], &cursors[i], expected_iterations);
        frame.progress = (Progress){0};
        memory_aside(call_kernel, &frame);
        undo_writes(&frame);
        iterations += frame.progress.iterations;
        EACH(i, blueprint->carried) {
            if (!carried[i].cursor_buffer)
                continue;
            if (carried[i].role == ROLE_STACK)
                variables[i].list = list_drop(variables[i].list, list_length(variables[i].list) -
                                                                     cursors[i].list_length);
            variables[i] = close_table(&frame, &carried[i], variables[i], cursors[i].rows_used);
        }
    } while (frame.progress.is_paused && frame.progress.iterations);
    EACH(i, blueprint->carried)
        if (carried[i].role == ROLE_STATE && !carried[i].is_owned)
            variables[i] = close_table(&frame, &carried[i], variables[i], iterations);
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
    Frame frame = {serve_call,
                   blueprint,
                   buffers,
                   numbers,
                   {.depth_left = (int64_t)(stack_room() / frame_bytes)},
                   .entry = launch->entry};
    for (int i = 0; i < blueprint->buffer_count; i++)
        buffers[i] = &cells[i];
    bind_outside(launch, &frame, NULL);
    for (size_t i = 0; i + 1 < blueprint->carried.count; i++) {
        const Table *table = &blueprint->carried.items[i].table;
        table_store(table->layout, columns_of(&frame, table), 0, arguments[i]);
    }
    memory_aside(call_kernel, &frame);
    if (frame.status != KERNEL_DONE)
        return 0;
    *result = close_table(&frame, &LAST(blueprint->carried), value_unit(), 1);
    return frame.progress.iterations;
}
