// The kernels that work on a block: maps, copies, lookups, scatters and folds.
#include "kernel/math.h"
#include "stockgen/stockgen.h"

typedef struct Block Block;

// Emits the work on `lanes` elements from the block's `row` and `index` on.
typedef void (*Body)(Block *block, int lanes);

struct Block {
    Builder builder;
    int vector_bytes;
    DType dtype, result_dtype;
    ScalarOp op;
    const float *exponent;
    int operand_stride; // between lanes; of a fold's second operand, or NO_FACTOR
    Wire zero, one, rows, length, row, index;
};

enum { NO_FACTOR = -1 };

static Block *block_new(const Level *level, DType dtype, ScalarOp op) {
    Block *block = NEW_WITH(Block, .vector_bytes = level->target.vector_bytes, .dtype = dtype,
                            .result_dtype = dtype, .op = op);
    block->row = block->index = block->zero = build_index(&block->builder, 0);
    block->one = build_index(&block->builder, 1);
    block->rows = build_parameter(&block->builder, PARAMETER_CALL_NUMBER);
    block->length = build_parameter(&block->builder, PARAMETER_PART);
    return block;
}

static Wire stride(Block *block, int buffer, int which) {
    return build(&block->builder, (Instruction){CODE_NUMBER, DTYPE_INT64, 1,
                                                .immediate = buffer * BLOCK_STRIDES + which});
}

// `lane_stride` is NULL unless it is known.
static Wire address(Block *block, int buffer, Wire lane_stride) {
    Builder *builder = &block->builder;
    Wire row_start = build_multiply(builder, block->row, stride(block, buffer, ROW_STRIDE));
    return build_multiply_add(builder, block->index,
                              lane_stride ? lane_stride : stride(block, buffer, LANE_STRIDE),
                              row_start);
}

static Wire load(Block *block, int buffer, DType dtype, int lanes, Wire lane_stride) {
    return build_load(&block->builder, dtype, lanes, buffer, address(block, buffer, lane_stride),
                      lane_stride ? lane_stride : block->one);
}

static void store(Block *block, Wire value, int lanes, Wire lane_stride) {
    build_store(&block->builder, value, lanes, 0, address(block, 0, lane_stride), block->one);
}

static int lanes_of(const Block *block) {
    size_t widest = sizeof(float);
    widest = dtype_size(block->dtype) > widest ? dtype_size(block->dtype) : widest;
    widest = dtype_size(block->result_dtype) > widest ? dtype_size(block->result_dtype) : widest;
    return block->vector_bytes / (int)widest;
}

// The last vector overlaps the one before it. Fewer elements than a vector go one by one.
static void over_elements(Block *block, Wire count, Body body) {
    Builder *builder = &block->builder;
    int lanes = lanes_of(block);
    Wire last = build_offset(builder, count, -lanes);
    Wire is_short = build_primitive(builder, SCALAR_LESS, last, block->zero);
    BUILD_LOOP(builder, i, block->zero, build_select(builder, is_short, block->zero, count),
               lanes) {
        block->index = build_lesser(builder, i, last);
        body(block, lanes);
    }
    BUILD_LOOP(builder, i, block->zero, build_select(builder, is_short, count, block->zero), 1) {
        block->index = i;
        body(block, 1);
    }
}

// ---- Maps

static Wire map_operand(Block *block, int buffer, DType dtype, int lanes) {
    Builder *builder = &block->builder;
    Wire mask = build_subtract(builder, block->zero, stride(block, buffer, LANE_STRIDE));
    return build_load(builder, dtype, lanes, buffer,
                      build_primitive(builder, SCALAR_AND, block->index, mask), block->one);
}

static void apply_body(Block *block, int lanes) {
    Builder *builder = &block->builder;
    Wire a = map_operand(block, 1, block->dtype, lanes), b = NULL;
    if (scalar_traits(block->op)->arity == 2)
        b = block->exponent ? build_like(builder, a, *block->exponent)
                            : map_operand(block, 2, block->dtype, lanes);
    store(block, build_operation(builder, block->op, a, b), lanes, block->one);
}

static void cast_body(Block *block, int lanes) {
    Wire value = map_operand(block, 1, block->dtype, lanes);
    store(block, build_cast(&block->builder, value, block->result_dtype), lanes, block->one);
}

static void select_body(Block *block, int lanes) {
    Wire condition = map_operand(block, 1, DTYPE_BOOL, lanes);
    Wire yes = map_operand(block, 2, block->dtype, lanes);
    Wire no = map_operand(block, 3, block->dtype, lanes);
    store(block, build_select(&block->builder, condition, yes, no), lanes, block->one);
}

static Kernel map_kernel(Block *block, Body body) {
    over_elements(block, build_multiply(&block->builder, block->rows, block->length), body);
    return block->builder.kernel;
}

static bool takes(ScalarOp op, DType dtype) {
    return scalar_traits(op)->classes >> dtype_class(dtype) & 1;
}

static void add_maps(Level *level, DType dtype) {
    for (ScalarOp op = SCALAR_NONE; (int)op < SCALAR_OP_COUNT && dtype != DTYPE_FLOAT16; op++)
        if (takes(op, dtype))
            add_kernel(level, map_kernel(block_new(level, dtype, op), apply_body),
                       string_format(".apply[%d][%d]", op, dtype));
    for (int i = 0; i < STOCK_EXPONENT_COUNT && dtype == DTYPE_FLOAT32; i++) {
        Block *block = block_new(level, dtype, SCALAR_POWER);
        block->exponent = duplicate(&STOCK_EXPONENTS[i], sizeof(float));
        add_kernel(level, map_kernel(block, apply_body), string_format(".float32_power[%d]", i));
    }
    for (DType to = 0; (int)to < DTYPE_COUNT; to++) {
        Block *block = block_new(level, dtype, SCALAR_NONE);
        block->result_dtype = to;
        if (to != dtype)
            add_kernel(level, map_kernel(block, cast_body),
                       string_format(".cast[%d][%d]", dtype, to));
    }
}

// ---- Moves

static Kernel by_vectors(Block *block, Body body) {
    BUILD_LOOP(&block->builder, row, block->zero, block->rows, 1) {
        block->row = row;
        over_elements(block, block->length, body);
    }
    return block->builder.kernel;
}

static Kernel by_elements(Block *block, bool by_columns, Body body) {
    Builder *builder = &block->builder;
    BUILD_LOOP(builder, outer, block->zero, by_columns ? block->length : block->rows, 1)
        BUILD_LOOP(builder, inner, block->zero, by_columns ? block->rows : block->length, 1) {
            block->row = by_columns ? inner : outer;
            block->index = by_columns ? outer : inner;
            body(block, 1);
        }
    return builder->kernel;
}

static void copy_vector(Block *block, int lanes) {
    Wire step = build_index(&block->builder, block->operand_stride);
    store(block, load(block, 1, block->dtype, lanes, step), lanes, block->one);
}

static void copy_element(Block *block, int lanes) {
    store(block, load(block, 1, block->dtype, lanes, NULL), lanes, NULL);
}

static Kernel copy_kernel(Block *block, CopyKind kind) {
    block->operand_stride = (int)kind;
    if (kind <= COPY_EVERY_OTHER)
        return by_vectors(block, copy_vector);
    if (kind != COPY_TO_UNIFORM)
        return by_elements(block, kind == COPY_BY_COLUMNS, copy_element);
    store(block, load(block, 1, block->dtype, 1, block->zero),
          block->vector_bytes / (int)dtype_size(block->dtype), block->one);
    return block->builder.kernel;
}

// The address in `buffer`, moved by the last operand.
static Wire shifted(Block *block, int buffer, Wire lane_stride, Wire shift_stride) {
    Wire shift = load(block, 2, DTYPE_INT64, 1, shift_stride);
    return build_add(&block->builder, address(block, buffer, lane_stride), shift);
}

static void look_up_element(Block *block, int lanes) {
    Wire from = shifted(block, 1, NULL, NULL);
    store(block, build_load(&block->builder, block->dtype, lanes, 1, from, block->one), lanes,
          block->one);
}

static void look_up_vector(Block *block, int lanes) {
    Wire from = shifted(block, 1, block->one, block->zero);
    store(block, build_load(&block->builder, block->dtype, lanes, 1, from, block->one), lanes,
          block->one);
}

static void scatter_element(Block *block, int lanes) {
    Builder *builder = &block->builder;
    Wire value = load(block, 1, block->dtype, lanes, NULL), to = shifted(block, 0, NULL, NULL);
    if (block->op)
        value = build_operation(builder, block->op,
                                build_load(builder, block->dtype, lanes, 0, to, block->one), value);
    build_store(builder, value, lanes, 0, to, block->one);
}

static void add_moves(Level *level, DType dtype) {
    int size = size_class(dtype);
    for (CopyKind kind = 0; kind < COPY_KINDS; kind++)
        add_kernel(level, copy_kernel(block_new(level, dtype, SCALAR_NONE), kind),
                   string_format(".copy[%d][%d]", kind, size));
    add_kernel(level, map_kernel(block_new(level, dtype, SCALAR_NONE), select_body),
               string_format(".select[%d]", size));
    add_kernel(level, by_elements(block_new(level, dtype, SCALAR_NONE), false, look_up_element),
               string_format(".lookup[%d]", size));
    add_kernel(level, by_vectors(block_new(level, dtype, SCALAR_NONE), look_up_vector),
               string_format(".lookup_rows[%d]", size));
}

// ---- Folds

static void accumulate(Block *block, Wire accumulator) {
    Builder *builder = &block->builder;
    int lanes = accumulator->lanes;
    Wire term = load(block, 1, block->dtype, lanes, block->one);
    Wire sum = build_read(builder, accumulator);
    if (block->operand_stride == NO_FACTOR) {
        build_write(builder, accumulator, build_operation(builder, block->op, term, sum));
        return;
    }
    Wire factor = load(block, 2, block->dtype, lanes, build_index(builder, block->operand_stride));
    build_write(builder, accumulator, build_multiply_add(builder, term, factor, sum));
}

// A row is taken in ever narrower vectors. The widest are several registers, which hide latency.
static int widest_fold(const Block *block) {
    return lanes_of(block) * (block->dtype == DTYPE_FLOAT32 ? 4 : 1);
}

static int narrower_fold(const Block *block, int lanes) {
    return lanes > lanes_of(block)                      ? lanes_of(block)
           : lanes > 4 && block->dtype == DTYPE_FLOAT32 ? 4
                                                        : lanes > 1;
}

// An accumulator that starts from the result, or from the identity.
static Wire resume(Block *block, Wire starts, int lanes) {
    Builder *builder = &block->builder;
    Wire earlier = load(block, 0, block->dtype, lanes, block->one);
    Wire identity = build_identity(builder, block->op, block->dtype);
    return build_accumulator(builder, build_select(builder, starts, identity, earlier), lanes);
}

static void fold_along(Block *block, Wire is_first) {
    Builder *builder = &block->builder;
    Wire is_shared =
        build_primitive(builder, SCALAR_EQUAL, stride(block, 0, ROW_STRIDE), block->zero);
    BUILD_LOOP(builder, row, block->zero, block->rows, 1) {
        block->row = row;
        block->index = block->zero;
        Wire is_top = build_primitive(builder, SCALAR_EQUAL, row, block->zero);
        Wire is_new = build_select(builder, is_shared, is_top, build_like(builder, is_top, true));
        Wire total = resume(block, build_primitive(builder, SCALAR_AND, is_first, is_new), 1);
        Wire done = block->zero;
        for (int lanes = widest_fold(block); lanes; lanes = narrower_fold(block, lanes)) {
            Wire end = build_whole_steps(builder, done, block->length, lanes);
            Wire skip = build_label(builder);
            build_jump_unless(builder, build_primitive(builder, SCALAR_LESS, done, end), skip);
            Wire part =
                build_accumulator(builder, build_identity(builder, block->op, block->dtype), lanes);
            BUILD_LOOP(builder, i, done, end, lanes) {
                block->index = i;
                accumulate(block, part);
            }
            Wire folded = build_fold_lanes(builder, block->op, build_read(builder, part), 1);
            build_write(builder, total,
                        build_operation(builder, block->op, folded, build_read(builder, total)));
            build_jump(builder, skip);
            build_place(builder, skip);
            done = end;
        }
        block->index = block->zero;
        store(block, build_read(builder, total), 1, block->one);
    }
}

static void fold_across(Block *block, Wire is_first) {
    Builder *builder = &block->builder;
    Wire done = block->zero;
    for (int lanes = widest_fold(block); lanes; lanes = narrower_fold(block, lanes)) {
        Wire end = build_whole_steps(builder, done, block->length, lanes);
        BUILD_LOOP(builder, i, done, end, lanes) {
            block->index = i;
            block->row = block->zero;
            Wire total = resume(block, is_first, lanes);
            BUILD_LOOP(builder, row, block->zero, block->rows, 1) {
                block->row = row;
                accumulate(block, total);
            }
            block->row = block->zero;
            store(block, build_read(builder, total), lanes, block->one);
        }
        done = end;
    }
}

static Kernel fold_kernel(Block *block, FoldKind kind, int factor_stride) {
    Builder *builder = &block->builder;
    block->operand_stride = factor_stride;
    Wire is_first = build_cast(builder, build_parameter(builder, PARAMETER_PARTS), DTYPE_BOOL);
    (kind == FOLD_ALONG ? fold_along : fold_across)(block, is_first);
    return builder->kernel;
}

static void add_merges(Level *level, DType dtype) {
    static const ScalarOp ops[] = {SCALAR_NONE, SCALAR_ADD, SCALAR_MULTIPLY, SCALAR_MAXIMUM,
                                   SCALAR_MINIMUM};
    for (const ScalarOp *op = ops; op < ops + COUNT_OF(ops); op++) {
        add_kernel(level, by_elements(block_new(level, dtype, *op), false, scatter_element),
                   string_format(".scatter[%d][%d]", *op, dtype));
        for (FoldKind kind = 0; kind < FOLD_KINDS && *op && dtype != DTYPE_FLOAT16; kind++)
            add_kernel(level, fold_kernel(block_new(level, dtype, *op), kind, NO_FACTOR),
                       string_format(".fold[%d][%d][%d]", kind, *op, dtype));
    }
    for (FoldKind kind = 0; kind < FOLD_KINDS; kind++)
        for (int step = 0; step < 2 && (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64); step++)
            add_kernel(level, fold_kernel(block_new(level, dtype, SCALAR_ADD), kind, step),
                       string_format(".dot[%d][%d][%d]", kind, step, dtype));
}

void add_block_kernels(Level *level) {
    for (DType dtype = 0; (int)dtype < DTYPE_COUNT; dtype++) {
        add_maps(level, dtype);
        add_merges(level, dtype);
        if (dtype_class(dtype) == CLASS_SIGNED)
            add_moves(level, dtype);
    }
}
