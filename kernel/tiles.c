// The loops of a matrix product. A tile of the result stays in registers while the depth is walked:
// each step loads a few vectors of the right side and multiplies them by one element of each row.
#include "kernel/stage.h"

enum { BATCH = AXIS_BATCH, ROW = AXIS_ROW, COLUMN = AXIS_COLUMN };
enum { CACHE_LINE_BYTES = 64 };

// This many independent multiply-adds keep a core's units busy.
enum { BUSY_ACCUMULATORS = 8, ACCUMULATOR_LIMIT = 32 };

typedef struct Tile {
    StageWriter *writer;
    Builder *builder;
    Tiling tiling;
    DType dtype;
    Wire row_begin, row_end, depth_begin, depth_end; // the cache block
    Wire row, panel;                                 // where the tile starts
    Wire left_shift, right_shift;                    // of the tap
    int rows, vectors;
    bool clamps_rows;  // rows past the end repeat the last one
    bool is_ragged;    // it may reach past the last column
    bool is_one_block; // of a known number of rows
    bool prefetches;   // each panel is read by several tiles, which fetch the next one
    int chains;        // sets of accumulators, which take turns along the depth
    Wire accumulators[ACCUMULATOR_LIMIT];
} Tile;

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
    return build_lesser(tile->builder, index, build_offset(tile->builder, tile->row_end, -1));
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

static Wire load_right(const Tile *tile, Wire depth, int vector) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    const Access *right = &writer->stage->right;
    Wire panel = build_offset(builder, tile->panel, vector / tile->tiling.panel_vectors);
    Wire address = stage_address(writer, right, (Wire[]){writer->index[BATCH], panel, depth});
    address = build_add(builder, address, tile->right_shift);
    address = build_offset(builder, address, vector % tile->tiling.panel_vectors * writer->lanes);
    builder->active = NULL;
    if (!tile->tiling.is_padded)
        select_vector(tile, vector);
    return build_load(builder, tile->dtype, writer->lanes, right->buffer, address, number(tile, 1));
}

static int line_elements(const Tile *tile) {
    return CACHE_LINE_BYTES / (int)dtype_size(tile->dtype);
}

// The tiles of a panel take turns at the cache lines of one step along the depth.
static void prefetch_next_panel(const Tile *tile, Wire depth) {
    Builder *builder = tile->builder;
    const Access *right = &tile->writer->stage->right;
    int lines = (panel_width(tile) + line_elements(tile) - 1) / line_elements(tile);
    Wire turn = build_divide(builder, tile->row, build_index(builder, tile->rows));
    Wire line = build_primitive(builder, SCALAR_MOD, turn, build_index(builder, lines));
    Wire index[] = {tile->writer->index[BATCH], build_offset(builder, tile->panel, 1), depth};
    Wire address = build_multiply_add(builder, line, build_index(builder, line_elements(tile)),
                                      stage_address(tile->writer, right, index));
    build_prefetch(builder, tile->dtype, right->buffer, address);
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

static void write_terms(Tile *tile, Wire depth, int chain) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    const Access *left = &writer->stage->left;
    Wire columns[ACCUMULATOR_LIMIT];
    for (int vector = 0; vector < tile->vectors; vector++)
        columns[vector] = load_right(tile, depth, vector);
    for (int row = 0; row < tile->rows; row++) {
        Wire index[] = {writer->index[BATCH], row_index(tile, row), depth};
        Wire address = build_add(builder, stage_address(writer, left, index), tile->left_shift);
        Wire factor = build_load(builder, tile->dtype, 1, left->buffer, address, number(tile, 0));
        for (int vector = 0; vector < tile->vectors; vector++) {
            Wire sum = *accumulator(tile, chain, row, vector);
            build_write(
                builder, sum,
                build_multiply_add(builder, factor, columns[vector], build_read(builder, sum)));
        }
    }
}

static void write_taps(Tile *tile, Wire depth, int chain, int axis) {
    const Stage *stage = tile->writer->stage;
    while (axis < NODE_TAP_AXES && !stage->taps[axis].count)
        axis++;
    if (axis == NODE_TAP_AXES) {
        write_terms(tile, depth, chain);
        return;
    }
    Builder *builder = tile->builder;
    Wire left = tile->left_shift, right = tile->right_shift;
    BUILD_LOOP(builder, tap, number(tile, 0), number(tile, stage->taps[axis].count), 1) {
        tile->left_shift =
            build_multiply_add(builder, tap, number(tile, stage->taps[axis].left_stride), left);
        tile->right_shift =
            build_multiply_add(builder, tap, number(tile, stage->taps[axis].right_stride), right);
        write_taps(tile, depth, chain, axis + 1);
    }
}

static void write_depth_step(Tile *tile, Wire depth, int chain) {
    if (tile->prefetches)
        prefetch_next_panel(tile, depth);
    tile->left_shift = tile->right_shift = number(tile, 0);
    write_taps(tile, depth, chain, 0);
}

static int choose_unrolling(const Tile *tile) {
    enum { WHOLE_LIMIT = 32, SMALL_TILE = 12 }; // multiply-adds
    enum { LONG_DEPTH = 128 };
    int64_t depth;
    int size = tile->rows * tile->vectors;
    if (!wire_is_known(build_subtract(tile->builder, tile->depth_end, tile->depth_begin), &depth))
        return tile->chains;
    if (depth * size <= WHOLE_LIMIT)
        return (int)depth;
    if (size <= SMALL_TILE)
        return tile->chains == 1 ? 2 : tile->chains;
    // It gains a large tile 2%, which is worth the time to compile only where most work is done.
    bool is_busiest = !tile->is_one_block && !tile->is_ragged && tile->rows == TILE_ROWS;
    return is_busiest && depth >= LONG_DEPTH ? 4 : 1;
}

// Walks equal parts of the depth side by side, and returns where they end. Some cores fetch only
// so far ahead in each page, so one stream leaves much of their bandwidth unused.
static Wire write_depth_streams(Tile *tile) {
    enum { STREAMS = 16 };
    Builder *builder = tile->builder;
    Wire zero = number(tile, 0), streams = build_index(builder, STREAMS);
    Wire part =
        build_divide(builder, build_subtract(builder, tile->depth_end, tile->depth_begin), streams);
    BUILD_LOOP(builder, first, tile->depth_begin, build_add(builder, tile->depth_begin, part), 1)
        BUILD_LOOP(builder, stream, zero, streams, tile->chains)
            for (int chain = 0; chain < tile->chains; chain++)
                write_depth_step(
                    tile,
                    build_multiply_add(builder, build_offset(builder, stream, chain), part, first),
                    chain);
    return build_multiply_add(builder, part, streams, tile->depth_begin);
}

static void write_depth_loops(Tile *tile) {
    Builder *builder = tile->builder;
    if (tile->tiling.streams) {
        Wire rest = write_depth_streams(tile);
        BUILD_LOOP(builder, depth, rest, tile->depth_end, 1)
            write_depth_step(tile, depth, 0);
        return;
    }
    int steps = choose_unrolling(tile);
    Wire end = build_whole_steps(builder, tile->depth_begin, tile->depth_end, steps);
    BUILD_LOOP(builder, depth, tile->depth_begin, end, steps)
        for (int step = 0; step < steps; step++)
            write_depth_step(tile, build_offset(builder, depth, step), step % tile->chains);
    if (steps > 1)
        BUILD_LOOP(builder, depth, end, tile->depth_end, 1)
            write_depth_step(tile, depth, 0);
}

// What the earlier blocks of the depth have stored. In the first block no lane is loaded.
static Wire earlier_sum(const Tile *tile, int row, int vector) {
    StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    select_vector(tile, vector);
    writer->index[ROW] = row_index(tile, row);
    Wire lanes = builder->active ? builder->active : build_index(builder, writer->lanes);
    Wire is_first = build_primitive(builder, SCALAR_EQUAL, tile->depth_begin, number(tile, 0));
    builder->active = build_select(builder, is_first, number(tile, 0), lanes);
    return stage_load(writer, &writer->steps[0].access, tile->dtype);
}

static void write_tile(Tile *tile) {
    StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    int size = tile->rows * tile->vectors;
    // Chains set the order of a sum, which must not depend on how threads divide the rows.
    int full_size = tile->tiling.rows * tile->vectors;
    tile->chains = full_size <= 2 ? 4 : 2 * full_size <= BUSY_ACCUMULATORS ? 2 : 1;
    Wire zero = build_constant(builder, tile->dtype, (Element){0});
    for (int i = 0; i < tile->chains * size; i++) {
        Wire first = tile->tiling.is_blocked && i < size
                         ? earlier_sum(tile, i / tile->vectors, i % tile->vectors)
                         : zero;
        tile->accumulators[i] = build_accumulator(builder, first, writer->lanes);
    }
    if (tile->tiling.rows == TILE_ROWS && !has_small_result(tile))
        prefetch_results(tile);
    write_depth_loops(tile);
    for (int i = 0; i < size; i++) {
        Wire sum = build_read(builder, tile->accumulators[i]);
        for (int chain = 1; chain < tile->chains; chain++)
            sum =
                build_add(builder, sum, build_read(builder, tile->accumulators[chain * size + i]));
        writer->values[0] = sum;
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
    Wire end = is_known ? build_lesser(builder, tile->row_end, build_index(builder, in_tall))
                        : tile->row_end;
    tile->clamps_rows = !is_known;
    tile->rows = (int)tall;
    write_row_loop(tile, (Span){tile->row_begin, end});
    tile->rows = (int)low;
    if (low)
        write_row_loop(tile, (Span){end, tile->row_end});
}

static void write_panel_loop(Tile *tile, Span span, int step) {
    Builder *builder = tile->builder;
    span = stage_share_along(tile->writer, AXIS_COLUMN, span, step);
    BUILD_LOOP(builder, panel, span.begin, span.end, step) {
        tile->panel = panel;
        if (tile->tiling.alternates && !tile->is_ragged) {
            Wire turn = build_parameter(builder, PARAMETER_TURN);
            Wire parity = build_primitive(builder, SCALAR_AND, turn, number(tile, 1));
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
    panels = panels > 1 ? panels : 1;
    if (tile->tiling.alternates) // the cache keeps more of the last tiles if they are narrow
        panels = (panels + 1) / 2;
    Wire columns = extent(tile, COLUMN), step = build_index(builder, width);
    Wire whole =
        build_whole_steps(builder, number(tile, 0), build_divide(builder, columns, step), panels);
    tile->vectors = panels * vectors;
    tile->is_ragged = false;
    write_panel_loop(tile, (Span){number(tile, 0), whole}, panels);

    int64_t count;
    if (wire_is_known(columns, &count)) {
        tile->vectors =
            (int)((count % (panels * width) + tile->writer->lanes - 1) / tile->writer->lanes);
    } else {
        tile->vectors = vectors;
        panels = 1;
    }
    tile->is_ragged = true;
    Wire all = build_divide(builder, build_offset(builder, columns, width - 1), step);
    write_panel_loop(tile, (Span){whole, all}, panels);
}

static Wire block_count(const Tile *tile, Wire length, Wire block) {
    Builder *builder = tile->builder;
    return build_divide(builder, build_offset(builder, build_add(builder, length, block), -1),
                        block);
}

static void set_block(const Tile *tile, Wire index, Wire block, Span all, Wire *begin, Wire *end) {
    *begin = build_multiply_add(tile->builder, index, block, all.begin);
    *end = build_lesser(tile->builder, build_add(tile->builder, *begin, block), all.end);
}

static void write_blocks(Tile *tile) {
    const Stage *stage = tile->writer->stage;
    Wire zero = number(tile, 0), one = number(tile, 1);
    Wire depth = number(tile, stage->depth), depth_block = number(tile, stage->depth_block);
    Wire row_block = number(tile, stage->row_block);
    Span own = {zero, extent(tile, ROW)};
    int64_t count, most;
    tile->is_one_block =
        wire_is_known(own.end, &count) && wire_is_known(row_block, &most) && count <= most;
    // A row's tile decides the order of its sums, so calls share rows only between tiles.
    if (!tile->is_one_block)
        own = stage_share_along(tile->writer, AXIS_ROW, own, tile->tiling.rows);
    Wire rows = build_subtract(tile->builder, own.end, own.begin);
    Wire depth_blocks = tile->tiling.is_blocked ? block_count(tile, depth, depth_block) : one;
    Wire row_blocks = tile->tiling.rows > 1 ? block_count(tile, rows, row_block) : one;
    BUILD_LOOP(tile->builder, i, zero, row_blocks, 1) {
        set_block(tile, i, row_block, own, &tile->row_begin, &tile->row_end);
        BUILD_LOOP(tile->builder, k, zero, depth_blocks, 1) {
            set_block(tile, k, depth_block, (Span){zero, depth}, &tile->depth_begin,
                      &tile->depth_end);
            write_panels(tile);
        }
    }
}

void write_tiles(StageWriter *writer) {
    Tile tile = {writer, writer->builder, writer->stage->tiling, .dtype = writer->steps[0].dtype};
    writer->lanes = writer->target->vector_bytes / (int)dtype_size(tile.dtype);
    int64_t columns;
    bool is_one_panel =
        wire_is_known(extent(&tile, COLUMN), &columns) && columns <= panel_width(&tile);
    tile.prefetches = tile.tiling.rows == TILE_ROWS && !is_one_panel;
    Span batches =
        stage_share_along(writer, AXIS_BATCH, (Span){number(&tile, 0), extent(&tile, BATCH)}, 1);
    BUILD_LOOP(tile.builder, batch, batches.begin, batches.end, 1) {
        writer->index[BATCH] = batch;
        write_blocks(&tile);
    }
}
