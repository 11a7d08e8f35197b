// Cuts a stage into blocks, and turns its steps into the calls for one block.
#include "stock/blocks.h"

#include "base/arithmetic.h"
#include "base/error.h"

// Where a step's elements are, for the current block. Strides count elements.
typedef struct Held {
    DType dtype;
    int32_t cursor, offset; // until temporaries are placed, the offset of one is its number
    int64_t row_stride, lane_stride;
} Held;

typedef struct StepState {
    bool is_held, is_mappable;
    Held held, mappable;
} StepState;

typedef struct Uniform {
    char bytes[UNIFORM_BYTES];
} Uniform;

typedef struct Writer {
    const StockKernels *kernels;
    const int64_t *numbers;
    const Stage *stage;
    const Step *steps;
    int row_axis, lane_axis; // the first may be NO_AXIS
    // The rest is for one size of block.
    Blocks blocks;
    int loop_axes[NODE_RANK_LIMIT];
    StepState *states;
    VECTOR(Cursor) cursors;
    VECTOR(BlockCall) calls;
    VECTOR(Uniform) literals;
    int temporary_count;
    size_t widest; // element of a temporary that holds a whole block
} Writer;

enum { NO_AXIS = -1 };

static int64_t extent_of(const Writer *writer, int axis) {
    return axis == NO_AXIS ? 1 : writer->numbers[writer->stage->extents[axis]];
}

static int64_t stride_of(const Writer *writer, const Access *access, int axis) {
    return axis == NO_AXIS ? 0 : writer->numbers[access->strides[axis]];
}

static bool is_reduced(const Writer *writer, int axis) {
    return writer->stage->reduced >> axis & 1;
}

static int64_t block_step(const Writer *writer, int axis) {
    return axis == writer->lane_axis  ? writer->blocks.length.size
           : axis == writer->row_axis ? writer->blocks.rows.size
                                      : 1;
}

// ---- Where values are

static Held in_memory(Writer *writer, const Step *step) {
    const Access *access = &step->access;
    bool is_position = step->kind == NODE_POSITION;
    int64_t size = is_position ? 1 : (int64_t)dtype_size(step->dtype);
    Cursor cursor = {is_position ? NO_BUFFER : access->buffer,
                     .offset = writer->numbers[access->offset] * size};
    for (int loop = 0; loop < writer->blocks.loop_count; loop++) {
        int axis = writer->loop_axes[loop];
        cursor.strides[loop] = stride_of(writer, access, axis) * block_step(writer, axis) * size;
    }
    PUSH(writer->cursors, cursor);
    return (Held){step->dtype, FIRST_CURSOR + (int32_t)writer->cursors.count - 1, 0,
                  stride_of(writer, access, writer->row_axis),
                  extent_of(writer, writer->lane_axis) == 1
                      ? 1
                      : stride_of(writer, access, writer->lane_axis)};
}

static Held new_temporary(Writer *writer, DType dtype) {
    writer->widest = (size_t)larger((int64_t)writer->widest, (int64_t)dtype_size(dtype));
    return (Held){dtype, CURSOR_OF_TEMPORARIES, writer->temporary_count++,
                  writer->blocks.length.size, 1};
}

static Held new_literal(Writer *writer, DType dtype, Element element) {
    Uniform uniform;
    memcpy(uniform.bytes, &element, sizeof element);
    for (size_t done = dtype_size(dtype); done < UNIFORM_BYTES; done *= 2)
        memcpy(uniform.bytes + done, uniform.bytes, done);
    PUSH(writer->literals, uniform);
    return (Held){dtype, CURSOR_OF_LITERALS, (int32_t)(writer->literals.count - 1) * UNIFORM_BYTES,
                  0, 0};
}

static Element literal_of(const Writer *writer, Held literal) {
    return element_load(literal.dtype, (const char *)writer->literals.items + literal.offset, 0);
}

// Whether the block is one run of elements.
static bool is_dense(const Writer *writer, Held held) {
    const Blocks *blocks = &writer->blocks;
    return held.lane_stride == 1 &&
           (blocks->rows.size == 1 || (held.row_stride == blocks->length.size &&
                                       blocks->length.size == blocks->length.last_size));
}

static bool is_uniform(const Writer *writer, Held held) {
    return held.lane_stride == 0 && (writer->blocks.rows.size == 1 || held.row_stride == 0);
}

// ---- Calls

static void add_call(Writer *writer, KernelEntry entry, int count, const Held *buffers) {
    if (!entry)
        fail(NOWHERE, "there is no stock kernel for this step");
    BlockCall call = {.entry = entry};
    for (int i = 0; i < BLOCK_BUFFERS; i++) {
        Held held = i < count ? buffers[i] : (Held){.cursor = CURSOR_OF_LITERALS};
        call.buffers[i].cursor = held.cursor;
        call.buffers[i].offset = held.offset;
        call.strides[i * BLOCK_STRIDES + ROW_STRIDE] = held.row_stride;
        call.strides[i * BLOCK_STRIDES + LANE_STRIDE] = held.lane_stride;
    }
    PUSH(writer->calls, call);
}

static Held add_copy(Writer *writer, Held to, Held from) {
    int64_t length = writer->blocks.length.size;
    bool has_short_rows = length * (int64_t)larger(sizeof(float), (int64_t)dtype_size(to.dtype)) <
                          writer->kernels->vector_bytes;
    CopyKind kind = has_short_rows && writer->blocks.rows.size > length ? COPY_BY_COLUMNS
                    : to.lane_stride == 1 && (uint64_t)from.lane_stride <= COPY_EVERY_OTHER
                        ? (CopyKind)from.lane_stride
                        : COPY_BY_ROWS;
    add_call(writer, writer->kernels->copy[kind][size_class(to.dtype)], 2, (Held[]){to, from});
    return to;
}

static Held with_adjacent_lanes(Writer *writer, Held held) {
    return held.lane_stride == 1 ? held : add_copy(writer, new_temporary(writer, held.dtype), held);
}

static Held held_value(Writer *writer, int index);

// The step's value as a map takes it: dense or uniform.
static Held mappable_value(Writer *writer, int index) {
    StepState *state = &writer->states[index];
    if (state->is_mappable)
        return state->mappable;
    Held held = state->mappable = held_value(writer, index);
    state->is_mappable = true;
    if (is_uniform(writer, held) && held.cursor >= FIRST_CURSOR) {
        state->mappable =
            (Held){held.dtype, CURSOR_OF_TEMPORARIES, writer->temporary_count++, 0, 0};
        add_call(writer, writer->kernels->copy[COPY_TO_UNIFORM][size_class(held.dtype)], 2,
                 (Held[]){state->mappable, held});
    } else if (!is_uniform(writer, held) && !is_dense(writer, held)) {
        state->mappable = add_copy(writer, new_temporary(writer, held.dtype), held);
    }
    return state->mappable;
}

// Where a kernel writes the step's value: straight to its place in memory, if that is dense.
static Held destination(Writer *writer, const Step *step, const Held *place) {
    return place && is_dense(writer, *place) ? *place : new_temporary(writer, step->dtype);
}

static Held add_cast(Writer *writer, Held to, Held from) {
    add_call(writer, writer->kernels->cast[from.dtype][to.dtype], 2, (Held[]){to, from});
    return to;
}

static Held widened(Writer *writer, Held held) {
    if (held.dtype != DTYPE_FLOAT16)
        return held;
    if (held.cursor == CURSOR_OF_LITERALS)
        return new_literal(writer, DTYPE_FLOAT32,
                           element_convert(literal_of(writer, held), held.dtype, DTYPE_FLOAT32));
    return add_cast(writer, new_temporary(writer, DTYPE_FLOAT32), held);
}

static KernelEntry kernel_of_operation(const Writer *writer, ScalarOp op, Held a, Held b) {
    if (op == SCALAR_POWER && b.dtype == DTYPE_FLOAT32 && b.cursor == CURSOR_OF_LITERALS)
        for (int i = 0; i < STOCK_EXPONENT_COUNT; i++)
            if (literal_of(writer, b).float32 == STOCK_EXPONENTS[i])
                return writer->kernels->float32_power[i];
    return writer->kernels->apply[op][a.dtype];
}

static Held add_operation(Writer *writer, const Step *step, const Held *place) {
    Held a = widened(writer, mappable_value(writer, step->operands[0]));
    Held b = step->operands[1] == NO_STEP
                 ? a
                 : widened(writer, mappable_value(writer, step->operands[1]));
    bool is_half = step->dtype == DTYPE_FLOAT16;
    Held result = is_half ? new_temporary(writer, DTYPE_FLOAT32) : destination(writer, step, place);
    add_call(writer, kernel_of_operation(writer, step->op, a, b), 3, (Held[]){result, a, b});
    return is_half ? add_cast(writer, destination(writer, step, place), result) : result;
}

static Held add_conversion(Writer *writer, const Step *step, const Held *place) {
    Held from = held_value(writer, step->operands[0]);
    if (step->kind == NODE_BITS || from.dtype == step->dtype) {
        from.dtype = step->dtype;
        return from;
    }
    if (from.cursor == CURSOR_OF_LITERALS)
        return new_literal(writer, step->dtype,
                           element_convert(literal_of(writer, from), from.dtype, step->dtype));
    from = mappable_value(writer, step->operands[0]);
    return add_cast(writer, destination(writer, step, place), from);
}

static Held add_select(Writer *writer, const Step *step, const Held *place) {
    Held buffers[BLOCK_BUFFERS];
    for (int i = 0; i < NODE_OPERAND_LIMIT; i++)
        buffers[1 + i] = mappable_value(writer, step->operands[i]);
    buffers[0] = destination(writer, step, place);
    add_call(writer, writer->kernels->select[size_class(step->dtype)], BLOCK_BUFFERS, buffers);
    return buffers[0];
}

static Held add_positions(Writer *writer, const Step *step) {
    bool moves = false;
    for (int axis = 0; axis < writer->stage->rank; axis++)
        moves |= step->access.strides[axis] != 0;
    if (!moves)
        return new_literal(writer, step->dtype,
                           element_from_integer(step->dtype, writer->numbers[step->access.offset]));
    bool is_narrow = step->dtype == DTYPE_INT32;
    Held positions = new_temporary(writer, is_narrow ? DTYPE_INT32 : DTYPE_INT64);
    add_call(writer, is_narrow ? positions_int32 : positions_int64, 2,
             (Held[]){positions, in_memory(writer, step)});
    return positions.dtype == step->dtype
               ? positions
               : add_cast(writer, new_temporary(writer, step->dtype), positions);
}

static Held add_lookup(Writer *writer, const Step *step, const Held *place) {
    Held base = held_value(writer, step->operands[0]);
    Held shifts = held_value(writer, step->operands[1]), result = destination(writer, step, place);
    bool takes_rows = base.lane_stride == 1 && shifts.lane_stride == 0;
    const KernelEntry *kernels =
        takes_rows ? writer->kernels->lookup_rows : writer->kernels->lookup;
    add_call(writer, kernels[size_class(step->dtype)], 3, (Held[]){result, base, shifts});
    return result;
}

static void add_scatter(Writer *writer, const Step *step) {
    Held updates = held_value(writer, step->operands[0]);
    Held shifts = held_value(writer, step->operands[1]);
    add_call(writer,
             step->op <= SCALAR_MINIMUM ? writer->kernels->scatter[step->op][step->dtype] : NULL, 3,
             (Held[]){in_memory(writer, step), updates, shifts});
}

// A sum of such products has a kernel that multiplies too, so they are computed only on demand.
static bool is_float_product(const Step *step) {
    return step->kind == NODE_APPLY && step->op == SCALAR_MULTIPLY &&
           (step->dtype == DTYPE_FLOAT32 || step->dtype == DTYPE_FLOAT64);
}

static void add_fold(Writer *writer, const Step *step) {
    FoldKind kind = is_reduced(writer, writer->lane_axis) ? FOLD_ALONG : FOLD_ACROSS;
    const Step *source = &writer->steps[step->operands[0]];
    Held result = in_memory(writer, step);
    if (step->op != SCALAR_ADD || !is_float_product(source)) {
        Held terms = with_adjacent_lanes(writer, held_value(writer, step->operands[0]));
        add_call(writer,
                 step->op <= SCALAR_MINIMUM ? writer->kernels->fold[kind][step->op][step->dtype]
                                            : NULL,
                 2, (Held[]){result, terms});
        return;
    }
    Held a = held_value(writer, source->operands[0]), b = held_value(writer, source->operands[1]);
    Held first = with_adjacent_lanes(writer, a.lane_stride ? a : b), second = a.lane_stride ? b : a;
    if (second.lane_stride)
        second = with_adjacent_lanes(writer, second);
    add_call(writer, writer->kernels->dot[kind][second.lane_stride][step->dtype], 3,
             (Held[]){result, first, second});
}

// `place` is NULL unless the step is stored.
static Held add_step(Writer *writer, const Step *step, const Held *place) {
    switch (step->kind) {
    case NODE_LITERAL: return new_literal(writer, step->dtype, step->literal);
    case NODE_POSITION: return add_positions(writer, step);
    case NODE_VIEW: return in_memory(writer, step);
    case NODE_APPLY: return add_operation(writer, step, place);
    case NODE_CAST:
    case NODE_BITS: return add_conversion(writer, step, place);
    case NODE_SELECT: return add_select(writer, step, place);
    case NODE_LOOKUP: return add_lookup(writer, step, place);
    case NODE_REQUIRE: {
        Held condition = mappable_value(writer, step->operands[0]);
        add_call(writer, require_block, 2, (Held[]){condition, condition});
        return held_value(writer, step->operands[1]);
    }
    case NODE_SCATTER: add_scatter(writer, step); return (Held){0};
    case NODE_REDUCE: add_fold(writer, step); return (Held){0};
    case NODE_ATTENTION:
    case NODE_PRODUCT: break;
    }
    UNREACHABLE();
}

static Held held_value(Writer *writer, int index) {
    const Step *step = &writer->steps[index];
    StepState *state = &writer->states[index];
    if (state->is_held)
        return state->held;
    guard_stack(NOWHERE);
    bool is_stored = step->is_stored && step->kind != NODE_REDUCE && step->kind != NODE_SCATTER;
    Held place = is_stored ? in_memory(writer, step) : (Held){0};
    state->held = add_step(writer, step, is_stored ? &place : NULL);
    state->is_held = true;
    if (is_stored && state->held.cursor != place.cursor)
        add_copy(writer, place, state->held);
    return state->held;
}

// ---- Blocks

static BlockSide side_of(int64_t extent, int64_t size) {
    return (BlockSide){size, extent - (divide_up(extent, size) - 1) * size, 0};
}

static void add_loops(Writer *writer, bool wants_reduced) {
    Blocks *blocks = &writer->blocks;
    for (int axis = 0; axis < writer->stage->rank; axis++) {
        int64_t trips = divide_up(extent_of(writer, axis), block_step(writer, axis));
        if (trips == 1 || is_reduced(writer, axis) != wants_reduced)
            continue;
        if (axis == writer->lane_axis || axis == writer->row_axis)
            (axis == writer->lane_axis ? &blocks->length : &blocks->rows)->loop =
                blocks->loop_count;
        writer->loop_axes[blocks->loop_count] = axis;
        blocks->trips[blocks->loop_count++] = trips;
    }
}

// Lets temporaries share memory, in slots of one size. Returns how many bytes those take.
static int64_t place_temporaries(Writer *writer) {
    int64_t block_bytes =
        writer->blocks.rows.size * writer->blocks.length.size * (int64_t)writer->widest;
    int64_t slot_bytes = larger(divide_up(block_bytes, UNIFORM_BYTES), 1) * UNIFORM_BYTES;
    int count = writer->temporary_count, slot_count = 0, free_count = 0;
    int *slots = allocate_data(2 * (size_t)count * sizeof(int)), *free_slots = slots + count;
    memset(slots, -1, (size_t)count * sizeof(int));
    // From the last call back, a temporary takes a slot where it is last read.
    for (size_t i = writer->calls.count; i-- > 0;) {
        BlockCall *call = &writer->calls.items[i];
        for (int j = 0; j < BLOCK_BUFFERS; j++) {
            if (call->buffers[j].cursor != CURSOR_OF_TEMPORARIES)
                continue;
            int *slot = &slots[call->buffers[j].offset];
            if (*slot < 0)
                *slot = free_count ? free_slots[--free_count] : slot_count++;
            call->buffers[j].offset = (int32_t)smaller(*slot * slot_bytes, INT32_MAX);
        }
        if (call->buffers[0].cursor == CURSOR_OF_TEMPORARIES && call->entry != require_block)
            free_slots[free_count++] = (int)(call->buffers[0].offset / slot_bytes);
    }
    return slot_count * slot_bytes;
}

// Returns how many bytes its temporaries take.
static int64_t write_calls(Writer *writer, int64_t rows, int64_t length) {
    writer->blocks = (Blocks){.trips = {1},
                              .rows = side_of(extent_of(writer, writer->row_axis), rows),
                              .length = side_of(extent_of(writer, writer->lane_axis), length)};
    add_loops(writer, false);
    writer->blocks.kept_count = writer->blocks.loop_count;
    add_loops(writer, true);
    writer->cursors.count = writer->calls.count = writer->literals.count = writer->widest = 0;
    writer->temporary_count = 0;
    memset(writer->states, 0, (size_t)writer->stage->step_count * sizeof *writer->states);
    for (int i = 0; i < writer->stage->step_count; i++)
        if (writer->steps[i].is_stored || !is_float_product(&writer->steps[i]))
            held_value(writer, i);
    return place_temporaries(writer);
}

// An axis along which some step has adjacent elements, while those of a row lie far apart.
static int transposed_axis(const Writer *writer) {
    for (const Step *step = writer->steps; step < writer->steps + writer->stage->step_count; step++)
        for (int axis = 0; step->kind != NODE_POSITION && axis < writer->lane_axis; axis++)
            if (step->access.strides[axis] == 1 &&
                stride_of(writer, &step->access, writer->lane_axis) > COPY_EVERY_OTHER)
                return axis;
    return NO_AXIS;
}

static int choose_row_axis(const Writer *writer) {
    enum { FEW_ELEMENTS = 128 };
    const Stage *stage = writer->stage;
    int axis = writer->lane_axis - 1;
    if (writer->steps[stage->step_count - 1].kind == NODE_SCATTER) // it keeps its order
        return axis;
    if (stage->reduced && !is_reduced(writer, writer->lane_axis))
        return 31 - __builtin_clz(stage->reduced);
    if (!stage->reduced && transposed_axis(writer) != NO_AXIS)
        return transposed_axis(writer);
    if (extent_of(writer, axis) * extent_of(writer, writer->lane_axis) < FEW_ELEMENTS)
        for (int other = axis; other-- > 0;)
            axis = extent_of(writer, other) > extent_of(writer, axis) ? other : axis;
    return axis;
}

// A stage that needs no temporary for a block takes large ones. Any other has whole rows, or a part
// of one, so that its temporaries are dense.
static void choose_blocks(Writer *writer) {
    enum { LARGE_BLOCK = 1 << 14, LONGEST_ROW = 4096, TRANSPOSED_ROW = 32, LONG_ROW = 128 };
    int64_t extent = extent_of(writer, writer->lane_axis),
            rows = extent_of(writer, writer->row_axis);
    bool is_transposed = writer->row_axis != NO_AXIS && writer->row_axis == transposed_axis(writer);
    bool keeps_order = writer->steps[writer->stage->step_count - 1].kind == NODE_SCATTER;
    int64_t length =
        keeps_order ? extent : smaller(extent, is_transposed ? TRANSPOSED_ROW : LONGEST_ROW);
    int64_t bytes = write_calls(writer, smaller(rows, divide_up(LARGE_BLOCK, length)), length);
    bool is_one_block = writer->blocks.rows.size == rows && length == extent;
    if (bytes <= TEMPORARY_BYTES / 2 &&
        (!writer->widest || (is_one_block && (length < LONG_ROW || rows == 1))))
        return;
    for (int64_t elements = TEMPORARY_BYTES / 32; elements > 0; elements /= 2) {
        length = smaller(extent, elements);
        int64_t fitting = length < extent || length >= LONG_ROW ? 1 : elements / length;
        if (write_calls(writer, smaller(rows, fitting), length) <=
            TEMPORARY_BYTES / (elements > LONG_ROW ? 2 : 1))
            return;
    }
    fail(NOWHERE, "this stage holds too many values at once");
}

static const void *append(char **end, const void *items, size_t bytes) {
    char *start = *end;
    *end += bytes;
    return bytes ? memcpy(start, items, bytes) : start;
}

StockStage stock_loops(const StockKernels *kernels, const Plan *plan, const Stage *stage) {
    Writer writer = {kernels,
                     plan->numbers.items,
                     stage,
                     &plan->steps.items[stage->first_step],
                     .lane_axis = stage->rank - 1,
                     .states = allocate_data((size_t)stage->step_count * sizeof(StepState))};
    writer.row_axis = choose_row_axis(&writer);
    choose_blocks(&writer);

    size_t call_bytes = writer.calls.count * sizeof(BlockCall);
    size_t cursor_bytes = writer.cursors.count * sizeof(Cursor);
    size_t literal_bytes = writer.literals.count * sizeof(Uniform);
    size_t bytes = sizeof(Blocks) + call_bytes + cursor_bytes + literal_bytes;
    Blocks *blocks = allocate_data(bytes);
    char *end = (char *)(blocks + 1);
    *blocks = writer.blocks;
    blocks->loop_count = (int)larger(blocks->loop_count, 1);
    blocks->call_count = (int)writer.calls.count;
    blocks->cursor_count = (int)writer.cursors.count;
    blocks->calls = append(&end, writer.calls.items, call_bytes);
    blocks->cursors = append(&end, writer.cursors.items, cursor_bytes);
    blocks->literals = append(&end, writer.literals.items, literal_bytes);
    return (StockStage){run_blocks, (const int64_t *)blocks, bytes};
}
