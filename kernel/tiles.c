// The loops of a matrix product. A tile of the result stays in registers while the depth is walked:
// each step loads a few vectors of the right side and multiplies them by one element of each row.
//
// The error of a float sum grows with the number of terms that one accumulator takes. So a long sum
// is cut into runs of a few hundred terms: each starts from zero, and is then added to a total.
#include "base/arithmetic.h"
#include "kernel/formulas.h"
#include "kernel/tile.h"

enum { BATCH = AXIS_BATCH, ROW = AXIS_ROW, COLUMN = AXIS_COLUMN };
enum { CACHE_LINE_BYTES = 64 };

// This many independent multiply-adds keep a core's units busy.
enum { BUSY_ACCUMULATORS = 8 };

static Wire number(const Tile *tile, Slot slot) { return tile->writer->numbers[slot]; }
static Wire extent(const Tile *tile, int axis) {
    return number(tile, tile->writer->stage->extents[axis]);
}
static int panel_width(const Tile *tile) {
    return tile->tiling.panel_vectors * tile->writer->lanes;
}

static Wire *accumulator(Tile *tile, int chain, int row, int vector) {
    return &tile->accumulators[(chain * tile->rows + row) * tile->vectors + vector];
}

static Wire row_index(const Tile *tile, int row) {
    Wire index = build_offset(tile->builder, tile->row, row);
    if (!tile->clamps_rows || row == 0)
        return index;
    return build_lesser(tile->builder, index,
                        build_offset(tile->builder, tile->block_rows.end, -1));
}

// Points the writer at one vector of the tile's columns.
static void select_vector(const Tile *tile, int vector) {
    Builder *builder = tile->builder;
    Wire column = build_multiply_add(builder, tile->panel, build_index(builder, panel_width(tile)),
                                     build_index(builder, vector * tile->writer->lanes));
    tile->writer->index[COLUMN] = column;
    builder->active =
        tile->is_ragged ? build_subtract(builder, extent(tile, COLUMN), column) : NULL;
}

Wire tile_load_row(const Tile *tile, const Access *access, DType dtype, Wire index, int row) {
    const StageWriter *writer = tile->writer;
    Wire address =
        stage_address(writer, access, (Wire[]){writer->index[BATCH], row_index(tile, row), index});
    address = build_add(tile->builder, address, tile->left_shift);
    return build_load(tile->builder, dtype, 1, access->buffer, address, number(tile, 0));
}

Wire tile_load_columns(const Tile *tile, const Access *access, DType dtype, Wire index,
                       int vector) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    Wire panel = build_offset(builder, tile->panel, vector / tile->tiling.panel_vectors);
    Wire address = stage_address(writer, access, (Wire[]){writer->index[BATCH], panel, index});
    address = build_add(builder, address, tile->right_shift);
    address = build_offset(builder, address, vector % tile->tiling.panel_vectors * writer->lanes);
    builder->active = NULL;
    if (!tile->tiling.is_padded)
        select_vector(tile, vector);
    return build_load(builder, dtype, writer->lanes, access->buffer, address, number(tile, 1));
}

// A word of bfloat16s has two halves. NEON and AVX2 can convert float16s; SSE cannot.
static Wire load_right(const Tile *tile, Wire depth, int vector, int half) {
    Builder *builder = tile->builder;
    const Target *target = tile->writer->target;
    Wire bits = tile_load_columns(tile, &tile->writer->stage->right,
                                  right_dtype(tile->tiling, tile->dtype), depth, vector);
    if (!tile->tiling.codes)
        return bits;
    if (tile->tiling.codes == CODES_BFLOAT16) {
        bits = half ? bitwise(builder, SCALAR_AND, bits, -0x10000)
                    : bitwise(builder, SCALAR_SHIFT_LEFT, bits, 16);
        return build_bits(builder, bits, DTYPE_FLOAT32);
    }
    if (target->vector_bytes * target->vector_registers > 16 * 16)
        return build(builder, (Instruction){CODE_WIDEN, DTYPE_FLOAT32, bits->lanes, .a = bits});
    return build_cast(builder, build_bits(builder, bits, DTYPE_FLOAT16), DTYPE_FLOAT32);
}

static int line_elements(const Tile *tile) {
    return CACHE_LINE_BYTES / (int)dtype_size(right_dtype(tile->tiling, tile->dtype));
}

// Each tile of a panel prefetches another cache line of the next panel, at the same depth.
void tile_prefetch_panel(const Tile *tile, Wire depth) {
    if (!tile->prefetches)
        return;
    Builder *builder = tile->builder;
    const Access *right = &tile->writer->stage->right;
    int lines = (int)divide_up(panel_width(tile), line_elements(tile));
    Wire position = build_divide(builder, tile->row, build_index(builder, tile->rows));
    Wire line = build_primitive(builder, SCALAR_MOD, position, build_index(builder, lines));
    Wire index[] = {tile->writer->index[BATCH], build_offset(builder, tile->panel, 1), depth};
    Wire address = build_multiply_add(builder, line, build_index(builder, line_elements(tile)),
                                      stage_address(tile->writer, right, index));
    build_prefetch(builder, right_dtype(tile->tiling, tile->dtype), right->buffer, address);
}

static bool has_small_result(const Tile *tile) {
    enum { SMALL_BYTES = 64 << 10 };
    int64_t bytes = (int64_t)dtype_size(tile->dtype), count;
    for (int axis = BATCH; axis <= COLUMN; axis++) {
        if (!wire_is_known(extent(tile, axis), &count))
            return false;
        bytes *= count;
    }
    return bytes <= SMALL_BYTES;
}

// A large result is seldom in a cache, and stores that miss hold up the next tile. So the tile's
// part of it is fetched while the depth is walked.
static void prefetch_results(const Tile *tile) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    Wire column = build_multiply(builder, tile->panel, build_index(builder, panel_width(tile)));
    for (int i = 0; i < writer->stage->step_count; i++) {
        const Step *step = &writer->steps[i];
        if (!step->is_stored || step->access.strides[COLUMN] != 1)
            continue;
        int line = CACHE_LINE_BYTES / (int)dtype_size(step->dtype);
        BUILD_LOOP(builder, row, tile->row, build_offset(builder, tile->row, tile->rows), 1) {
            Wire address =
                stage_address(writer, &step->access, (Wire[]){writer->index[BATCH], row, column});
            for (int at = 0; at < tile->vectors * writer->lanes; at += line)
                build_prefetch(builder, step->dtype, step->access.buffer,
                               build_offset(builder, address, at));
        }
    }
}

static Wire block_count(const Tile *tile, Span all, Wire block) {
    Builder *builder = tile->builder;
    Wire length = build_subtract(builder, all.end, all.begin);
    return build_divide(builder, build_offset(builder, build_add(builder, length, block), -1),
                        block);
}

static Span block_at(const Tile *tile, Span all, Wire block, Wire index) {
    Wire begin = build_multiply_add(tile->builder, index, block, all.begin);
    return (Span){begin,
                  build_lesser(tile->builder, build_add(tile->builder, begin, block), all.end)};
}

// The current run's sum for vector `i` of the tile.
static Wire run_sum(const Tile *tile, int i) {
    int size = tile->rows * tile->vectors;
    Wire sum = build_read(tile->builder, tile->accumulators[i]);
    for (int chain = 1; chain < tile->chains; chain++)
        sum = build_add(tile->builder, sum,
                        build_read(tile->builder, tile->accumulators[chain * size + i]));
    return sum;
}

static Wire total_with_run(const Tile *tile, int i) {
    Wire total = build_read(tile->builder, tile->totals[i]);
    return build_add(tile->builder, total,
                     build_cast(tile->builder, run_sum(tile, i), total->dtype));
}

static void clear_accumulators(const Tile *tile) {
    Wire zero = build_constant(tile->builder, tile->dtype, (Element){0});
    for (int i = 0; i < tile->chains * tile->rows * tile->vectors; i++)
        build_write(tile->builder, tile->accumulators[i], zero);
}

// A loop of the sum, cut into `count` runs.
typedef struct Runs {
    Span all;
    Wire count;
    Wire length;    // NULL if this is not the loop that is cut
    bool is_nested; // in another loop of the sum
} Runs;

// `axis` is as in `Tiling.run_axis`. An iteration of the loop takes `terms` steps along it, and
// moves the counter on by `step`.
static Runs cut_into_runs(const Tile *tile, int axis, Span all, int terms, int step) {
    if (!tile->has_runs || axis != tile->tiling.run_axis)
        return (Runs){all, number(tile, 1), NULL, false};
    Builder *builder = tile->builder;
    Span run = {number(tile, 0), number(tile, tile->writer->stage->run_length)};
    Wire length = build_multiply(builder, block_count(tile, run, build_index(builder, terms)),
                                 build_index(builder, step));
    return (Runs){all, block_count(tile, all, length), length, .is_nested = axis > 0};
}

static Span begin_run(const Tile *tile, const Runs *runs, Wire run) {
    if (!runs->length)
        return runs->all;
    clear_accumulators(tile);
    return block_at(tile, runs->all, runs->length, run);
}

// The last run of the outermost loop stays in the accumulators, so a short sum pays for no total.
static void end_run(const Tile *tile, const Runs *runs, Wire run) {
    if (!runs->length)
        return;
    Builder *builder = tile->builder;
    Wire done = build_label(builder), next = build_offset(builder, run, 1);
    if (!runs->is_nested)
        build_jump_unless(builder, build_primitive(builder, SCALAR_LESS, next, runs->count), done);
    for (int i = 0; i < tile->rows * tile->vectors; i++)
        build_write(builder, tile->totals[i], total_with_run(tile, i));
    if (runs->is_nested)
        clear_accumulators(tile);
    build_jump(builder, done);
    build_place(builder, done);
}

static void write_terms(Tile *tile, Wire depth, int chain, int half) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    const Access *left = &writer->stage->left;
    Wire columns[ACCUMULATOR_LIMIT];
    for (int vector = 0; vector < tile->vectors; vector++)
        columns[vector] = load_right(tile, depth, vector, half);
    depth =
        build_multiply_add(builder, depth, build_index(builder, codes_per_word(tile->tiling.codes)),
                           build_index(builder, half));
    for (int row = 0; row < tile->rows; row++) {
        Wire factor = tile_load_row(tile, left, tile->dtype, depth, row);
        for (int vector = 0; vector < tile->vectors; vector++) {
            Wire sum = *accumulator(tile, chain, row, vector), old = build_read(builder, sum);
            build_write(builder, sum,
                        tile->tiling.dot
                            ? build_dot(builder, tile->tiling.dot, factor, columns[vector], old)
                            : build_multiply_add(builder, factor, columns[vector], old));
        }
    }
}

static void write_taps(Tile *tile, Wire depth, int chain, int axis) {
    const Stage *stage = tile->writer->stage;
    while (axis < NODE_TAP_AXES && !stage->taps[axis].count)
        axis++;
    if (axis == NODE_TAP_AXES) {
        for (int half = 0; half < codes_per_word(tile->tiling.codes); half++)
            write_terms(tile, depth, (chain + half) % tile->chains, half);
        return;
    }
    Builder *builder = tile->builder;
    Wire left = tile->left_shift, right = tile->right_shift;
    Span all = {number(tile, 0), number(tile, stage->taps[axis].count)};
    Runs runs = cut_into_runs(tile, 1 + axis, all, 1, 1);
    BUILD_LOOP(builder, run, all.begin, runs.count, 1) {
        Span taps = begin_run(tile, &runs, run);
        BUILD_LOOP(builder, tap, taps.begin, taps.end, 1) {
            tile->left_shift =
                build_multiply_add(builder, tap, number(tile, stage->taps[axis].left_stride), left);
            tile->right_shift = build_multiply_add(
                builder, tap, number(tile, stage->taps[axis].right_stride), right);
            write_taps(tile, depth, chain, axis + 1);
        }
        end_run(tile, &runs, run);
    }
}

static void write_depth_step(Tile *tile, Wire depth, int chain) {
    tile_prefetch_panel(tile, depth);
    tile->left_shift = tile->right_shift = number(tile, 0);
    write_taps(tile, depth, chain, 0);
}

static int choose_unrolling(const Tile *tile) {
    enum { WHOLE_LIMIT = 32, SMALL_TILE = 12 }; // multiply-adds
    enum { LONG_DEPTH = 128 };
    int64_t depth;
    int size = tile->rows * tile->vectors;
    if (tile->tiling.codes == CODES_BFLOAT16) // each word has two terms already
        return 1;
    if (!wire_is_known(number(tile, tile->writer->stage->depth_block), &depth))
        return tile->chains;
    if (depth * size <= WHOLE_LIMIT && !tile->tiling.is_blocked)
        return (int)depth;
    if (size <= SMALL_TILE)
        return tile->chains == 1 ? 2 : tile->chains;
    // It gains a large tile 2%, which is worth the time to compile only where most work is done.
    bool is_busiest = !tile->is_one_block && !tile->is_ragged && tile->rows == TILE_ROWS;
    return is_busiest && depth >= LONG_DEPTH ? 4 : 1;
}

// Reads 16 equal parts of the depth interleaved, and returns where they end. Some cores prefetch
// only a little way into each page, so one sequential stream leaves much bandwidth unused.
static Wire write_depth_streams(Tile *tile) {
    enum { STREAMS = 16 };
    Builder *builder = tile->builder;
    Wire zero = number(tile, 0), streams = build_index(builder, STREAMS);
    Wire part = build_divide(
        builder, build_subtract(builder, tile->block_depth.end, tile->block_depth.begin), streams);
    Span all = {tile->block_depth.begin, build_add(builder, tile->block_depth.begin, part)};
    Runs runs = cut_into_runs(tile, 0, all, STREAMS, 1);
    BUILD_LOOP(builder, run, zero, runs.count, 1) {
        Span span = begin_run(tile, &runs, run);
        BUILD_LOOP(builder, first, span.begin, span.end, 1)
            BUILD_LOOP(builder, stream, zero, streams, tile->chains)
                for (int chain = 0; chain < tile->chains; chain++) {
                    Wire which = build_offset(builder, stream, chain);
                    write_depth_step(tile, build_multiply_add(builder, which, part, first), chain);
                }
        end_run(tile, &runs, run);
    }
    return build_multiply_add(builder, part, streams, tile->block_depth.begin);
}

static void write_depth_loops(Tile *tile) {
    Builder *builder = tile->builder;
    if (tile->tiling.streams) {
        Wire rest = write_depth_streams(tile);
        BUILD_LOOP(builder, depth, rest, tile->block_depth.end, 1)
            write_depth_step(tile, depth, 0);
        return;
    }
    int steps = choose_unrolling(tile);
    Wire end = build_whole_steps(builder, tile->block_depth.begin, tile->block_depth.end, steps);
    Runs runs = cut_into_runs(tile, 0, (Span){tile->block_depth.begin, end}, steps, steps);
    BUILD_LOOP(builder, run, number(tile, 0), runs.count, 1) {
        Span span = begin_run(tile, &runs, run);
        BUILD_LOOP(builder, depth, span.begin, span.end, steps)
            for (int step = 0; step < steps; step++)
                write_depth_step(tile, build_offset(builder, depth, step), step % tile->chains);
        end_run(tile, &runs, run);
    }
    if (steps > 1)
        BUILD_LOOP(builder, depth, end, tile->block_depth.end, 1)
            write_depth_step(tile, depth, 0);
}

// What the earlier blocks of the depth have stored. In the first block no lane is loaded.
static Wire earlier_sum(const Tile *tile, int row, int vector) {
    StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    select_vector(tile, vector);
    writer->index[ROW] = row_index(tile, row);
    Wire lanes = builder->active ? builder->active : build_index(builder, writer->lanes);
    Wire is_first =
        build_primitive(builder, SCALAR_EQUAL, tile->block_depth.begin, number(tile, 0));
    builder->active = build_select(builder, is_first, number(tile, 0), lanes);
    return stage_load(writer, &writer->steps[0].access, tile->dtype);
}

static bool is_tallest(const Tile *tile) {
    return tile->tiling.rows == tallest_tile(tile->writer->target, tile->tiling);
}

static void write_sums(Tile *tile, Wire *sums) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    int size = tile->rows * tile->vectors;
    // Chains set the order of a sum, which must not depend on how threads divide the rows.
    int full_size = tile->tiling.rows * tile->vectors;
    tile->chains = full_size <= 2 ? 4 : 2 * full_size <= BUSY_ACCUMULATORS ? 2 : 1;
    Wire zero = build_constant(builder, tile->dtype, (Element){0});
    for (int i = 0; i < tile->chains * size; i++)
        tile->accumulators[i] = build_accumulator(builder, zero, writer->lanes);
    // A one-row product has no depth blocks, so it may have very many runs: total them in float64.
    Wire no_total = tile->tiling.rows == 1 ? build_cast(builder, zero, DTYPE_FLOAT64) : zero;
    for (int i = 0; tile->has_runs && i < size; i++)
        tile->totals[i] = build_spilled_accumulator(builder, no_total, writer->lanes);
    write_depth_loops(tile);
    // Clamped rows share their place, so all earlier sums are loaded before anything is stored.
    for (int i = 0; i < size; i++) {
        sums[i] = tile->has_runs ? build_cast(builder, total_with_run(tile, i), tile->dtype)
                                 : run_sum(tile, i);
        if (tile->tiling.is_blocked)
            sums[i] = build_add(builder, sums[i],
                                earlier_sum(tile, i / tile->vectors, i % tile->vectors));
    }
}

static void write_tile(Tile *tile) {
    StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    int size = tile->rows * tile->vectors;
    if (is_tallest(tile) && !has_small_result(tile))
        prefetch_results(tile);
    Wire sums[ACCUMULATOR_LIMIT];
    tile->left_shift = tile->right_shift = number(tile, 0);
    (scaling_count(tile->tiling) ? write_block_sums : write_sums)(tile, sums);
    for (int i = 0; i < size; i++) {
        writer->values[0] = sums[i];
        writer->index[ROW] = row_index(tile, i / tile->vectors);
        select_vector(tile, i % tile->vectors);
        stage_compute(writer);
    }
    builder->active = NULL;
}

static void write_row_loop(Tile *tile, Span span) {
    if (tile->is_one_block)
        span = stage_share_along(tile->writer, AXIS_ROW, span, tile->rows);
    BUILD_LOOP(tile->builder, row, span.begin, span.end, tile->rows) {
        tile->row = row;
        write_tile(tile);
    }
}

// A known number of rows is covered exactly, by tiles of two heights. A tile of few rows waits for
// its loads, so where one block has all the rows the heights differ by only one.
static void write_rows(Tile *tile) {
    Builder *builder = tile->builder;
    int64_t count = 0, tall = tile->tiling.rows;
    bool is_known = wire_is_known(extent(tile, ROW), &count);
    int64_t low = count % tall, in_tall = count - low;
    if (low && tile->is_one_block) {
        int64_t tiles = count / tall + 1;
        low = count / tiles;
        tall = low + 1;
        in_tall = count % tiles * tall;
    }
    Wire end = is_known ? build_lesser(builder, tile->block_rows.end, build_index(builder, in_tall))
                        : tile->block_rows.end;
    tile->clamps_rows = !is_known;
    tile->rows = (int)tall;
    write_row_loop(tile, (Span){tile->block_rows.begin, end});
    tile->rows = (int)low;
    if (low)
        write_row_loop(tile, (Span){end, tile->block_rows.end});
}

static void write_panel_loop(Tile *tile, Span span, int step) {
    Builder *builder = tile->builder;
    span = stage_share_along(tile->writer, AXIS_COLUMN, span, step);
    BUILD_LOOP(builder, panel, span.begin, span.end, step) {
        tile->panel = panel;
        if (tile->tiling.alternates && !tile->is_ragged) {
            Wire call_number = build_parameter(builder, PARAMETER_CALL_NUMBER);
            Wire parity = build_primitive(builder, SCALAR_AND, call_number, number(tile, 1));
            Wire sum = build_offset(builder, build_add(builder, span.begin, span.end), -step);
            tile->panel = build_select(builder, build_cast(builder, parity, DTYPE_BOOL),
                                       build_subtract(builder, sum, panel), panel);
        }
        write_rows(tile);
    }
}

// A tile with few rows spans several panels, to have enough accumulators.
static void write_panels(Tile *tile) {
    Builder *builder = tile->builder;
    int vectors = tile->tiling.panel_vectors, width = panel_width(tile);
    int panels = BUSY_ACCUMULATORS / (tile->tiling.rows * vectors);
    int fitting = tile->writer->target->vector_registers / REGISTERS_PER_PANEL_VECTOR / vectors;
    panels = (int)larger(larger(panels, tile->tiling.codes ? fitting : 1), 1);
    // The cache keeps more of the last tiles if they are narrow.
    if (tile->tiling.alternates && !(tile->tiling.dot && tile->tiling.codes == CODES_INT8))
        panels = (panels + 1) / 2;
    Wire columns = extent(tile, COLUMN), step = build_index(builder, width);
    Wire whole =
        build_whole_steps(builder, number(tile, 0), build_divide(builder, columns, step), panels);
    tile->vectors = panels * vectors;
    tile->is_ragged = false;
    write_panel_loop(tile, (Span){number(tile, 0), whole}, panels);

    int64_t count;
    if (wire_is_known(columns, &count)) {
        tile->vectors = (int)divide_up(count % (panels * width), tile->writer->lanes);
    } else {
        tile->vectors = vectors;
        panels = 1;
    }
    tile->is_ragged = true;
    Wire all = build_divide(builder, build_offset(builder, columns, width - 1), step);
    write_panel_loop(tile, (Span){whole, all}, panels);
}

static void write_blocks(Tile *tile) {
    const Stage *stage = tile->writer->stage;
    Wire zero = number(tile, 0), one = number(tile, 1);
    Wire depth_block = number(tile, stage->depth_block), row_block = number(tile, stage->row_block);
    Span depth = {zero, number(tile, stage->depth)}, own = {zero, extent(tile, ROW)};
    int64_t count, most;
    tile->is_one_block =
        wire_is_known(own.end, &count) && wire_is_known(row_block, &most) && count <= most;
    // A row's tile decides the order of its sums, so calls share rows only between tiles.
    if (!tile->is_one_block)
        own = stage_share_along(tile->writer, AXIS_ROW, own, tile->tiling.rows);
    Wire depth_blocks = tile->tiling.is_blocked ? block_count(tile, depth, depth_block) : one;
    Wire row_blocks = tile->tiling.rows > 1 ? block_count(tile, own, row_block) : one;
    BUILD_LOOP(tile->builder, i, zero, row_blocks, 1) {
        tile->block_rows = block_at(tile, own, row_block, i);
        BUILD_LOOP(tile->builder, k, zero, depth_blocks, 1) {
            tile->block_depth = block_at(tile, depth, depth_block, k);
            write_panels(tile);
        }
    }
}

// Up to the length of two runs, cutting a sum gains too little.
static bool needs_runs(const Tile *tile) {
    const Stage *stage = tile->writer->stage;
    int64_t depth, run;
    bool is_short = tile->tiling.run_axis == 0 &&
                    wire_is_known(number(tile, stage->depth_block), &depth) &&
                    wire_is_known(number(tile, stage->run_length), &run) && depth <= 2 * run;
    return dtype_is_float(tile->dtype) && !is_short;
}

void write_tiles(StageWriter *writer) {
    Tile tile = {writer, writer->builder, writer->stage->tiling, .dtype = writer->steps[0].dtype};
    writer->lanes = writer->target->vector_bytes / (int)dtype_size(tile.dtype);
    int64_t columns;
    bool is_one_panel =
        wire_is_known(extent(&tile, COLUMN), &columns) && columns <= panel_width(&tile);
    tile.prefetches = is_tallest(&tile) && !is_one_panel;
    tile.has_runs = needs_runs(&tile);
    Span batches =
        stage_share_along(writer, AXIS_BATCH, (Span){number(&tile, 0), extent(&tile, BATCH)}, 1);
    BUILD_LOOP(tile.builder, batch, batches.begin, batches.end, 1) {
        writer->index[BATCH] = batch;
        write_blocks(&tile);
    }
}
