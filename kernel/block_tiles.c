// The sums of a tile whose right side has integer codes (runtime/encoding.h). The depth is walked
// by the blocks of the weights, and within those by the blocks of the data. Each block's sum starts
// from zero, and is then scaled and added to that of the next level.
//
// If the data is rounded too, the codes of both are multiplied as they are, and the zero point of
// each is made up for by the sum of the other. Otherwise each is turned into a float.
#include "kernel/formulas.h"
#include "kernel/tile.h"

// The words of bytes that one iteration takes. They divide every block.
enum { UNROLLED_WORDS = 4 };

typedef struct Blocks {
    Tile *tile;
    Builder *builder;
    const Stage *stage;
    int size;              // of the tile, in vectors
    Wire block, own_block; // that of the weights, and that of the data
} Blocks;

static Wire load_codes(const Blocks *self, Wire word, int vector) {
    return tile_load_columns(self->tile, &self->stage->right, DTYPE_INT32, word, vector);
}

static Wire block_of(const Blocks *self, Scaling which) {
    return which >= DATA_SCALES ? self->own_block : self->block;
}

static Wire load_of_columns(const Blocks *self, Scaling which, int vector) {
    return tile_load_columns(self->tile, &self->stage->scalings[which], DTYPE_FLOAT32,
                             block_of(self, which), vector);
}

static Wire load_of_row(const Blocks *self, Scaling which, int row) {
    return tile_load_row(self->tile, &self->stage->scalings[which], DTYPE_FLOAT32,
                         block_of(self, which), row);
}

// Adds the products of each row's element at `index` with the columns. `sums` are values.
static void add_terms(const Blocks *self, Wire index, const Wire *columns, Wire *sums, int dot) {
    const Tile *tile = self->tile;
    for (int row = 0; row < tile->rows; row++) {
        Wire factor = tile_load_row(tile, &self->stage->left, columns[0]->dtype, index, row);
        for (int vector = 0; vector < tile->vectors; vector++, sums++)
            *sums = dot ? build_dot(self->builder, dot, factor, columns[vector], *sums)
                        : build_multiply_add(self->builder, factor, columns[vector], *sums);
    }
}

// A word of nibbles is two of bytes.
static void add_bytes(const Blocks *self, Wire word, Wire *sums, int dot) {
    enum { LOW_NIBBLES = 0x0f0f0f0f };
    Builder *builder = self->builder;
    int halves = codes_per_word(self->tile->tiling.codes) / 4;
    for (int half = 0; half < halves; half++) {
        Wire columns[ACCUMULATOR_LIMIT] = {load_codes(self, word, 0)};
        for (int vector = 1; vector < self->tile->vectors; vector++)
            columns[vector] = load_codes(self, word, vector);
        for (int vector = 0; halves > 1 && vector < self->tile->vectors; vector++) {
            Wire codes = columns[vector];
            codes = half ? bitwise(builder, SCALAR_SHIFT_RIGHT, codes, 4) : codes;
            columns[vector] = bitwise(builder, SCALAR_AND, codes, LOW_NIBBLES);
        }
        Wire index = build_offset(builder, times(builder, word, halves), half);
        add_terms(self, index, columns, sums, dot);
    }
}

static Wire decode(const Blocks *self, Wire word, int k, int vector) {
    Builder *builder = self->builder;
    Wire code =
        bitwise(builder, SCALAR_SHIFT_RIGHT, load_codes(self, word, vector), k % 4 * 8 + (k & 4));
    code = bitwise(builder, SCALAR_AND, code, self->tile->tiling.codes == CODES_INT4 ? 15 : 255);
    code = build_cast(builder, code, DTYPE_FLOAT32);
    return build_subtract(builder, code, load_of_columns(self, WEIGHT_ZEROS, vector));
}

static void add_floats(const Blocks *self, Wire word, Wire *sums) {
    int per_word = codes_per_word(self->tile->tiling.codes);
    Wire first = times(self->builder, word, per_word);
    for (int k = 0; k < per_word; k++) {
        Wire columns[ACCUMULATOR_LIMIT] = {decode(self, word, k, 0)};
        for (int vector = 1; vector < self->tile->vectors; vector++)
            columns[vector] = decode(self, word, k, vector);
        add_terms(self, build_offset(self->builder, first, k), columns, sums, 0);
    }
}

// Over the words of one block of the data.
static void write_sums(const Blocks *self, Span words, Wire *sums) {
    Builder *builder = self->builder;
    Tile *tile = self->tile;
    int dot = tile->tiling.dot;
    bool is_short = dot && tile->tiling.codes == CODES_INT4; // one iteration, which fits 16 bits
    int step = dot ? UNROLLED_WORDS : 1;
    Wire zero = build_constant(builder, dot ? DTYPE_INT32 : DTYPE_FLOAT32, (Element){0});
    for (int i = 0; i < self->size; i++)
        sums[i] = build_splat(builder, zero, tile->writer->lanes);
    if (is_short) {
        for (int word = 0; word < step; word++) {
            tile_prefetch_panel(tile, build_offset(builder, words.begin, word));
            add_bytes(self, build_offset(builder, words.begin, word), sums, dot | DOT_PARTIAL);
        }
        for (int i = 0; i < self->size; i++)
            sums[i] = build_dot_total(builder, sums[i]);
        return;
    }
    for (int i = 0; i < self->size; i++)
        tile->accumulators[i] = build_accumulator(builder, sums[i], tile->writer->lanes);
    BUILD_LOOP(builder, first, words.begin, words.end, step) {
        for (int i = 0; i < self->size; i++)
            sums[i] = build_read(builder, tile->accumulators[i]);
        for (int word = 0; word < step; word++) {
            tile_prefetch_panel(tile, build_offset(builder, first, word));
            if (dot)
                add_bytes(self, build_offset(builder, first, word), sums, dot);
            else
                add_floats(self, build_offset(builder, first, word), sums);
        }
        for (int i = 0; i < self->size; i++)
            build_write(builder, tile->accumulators[i], sums[i]);
    }
    for (int i = 0; i < self->size; i++)
        sums[i] = build_read(builder, tile->accumulators[i]);
}

// Over one block of the weights, which has `count` of the data's.
static void write_parts(Blocks *self, Wire count, Wire *sums) {
    Builder *builder = self->builder;
    const Tile *tile = self->tile;
    const Wire *numbers = tile->writer->numbers;
    Wire length = numbers[self->stage->depth_block], parts[ACCUMULATOR_LIMIT];
    Wire zero = build_constant(builder, DTYPE_FLOAT32, (Element){0});
    int64_t known;
    bool is_single = wire_is_known(count, &known) && known == 1;
    for (int i = 0; !is_single && i < self->size; i++)
        parts[i] = build_spilled_accumulator(builder, zero, tile->writer->lanes);
    BUILD_LOOP(builder, part, numbers[0], count, 1) {
        self->own_block = build_multiply_add(builder, self->block, count, part);
        Wire begin = build_multiply(builder, self->own_block, length), scale = NULL,
             own_zero = NULL;
        write_sums(self, (Span){begin, build_add(builder, begin, length)}, sums);
        for (int i = 0; i < self->size; i++) {
            if (i % tile->vectors == 0)
                scale = tile->tiling.dot ? load_of_row(self, DATA_SCALES, i / tile->vectors)
                                         : build_like(builder, zero, 1);
            sums[i] = build_cast(builder, sums[i], DTYPE_FLOAT32);
            if (scaling_count(tile->tiling) > WEIGHT_SUMS) {
                if (i % tile->vectors == 0)
                    own_zero = load_of_row(self, DATA_NEGATED_ZEROS, i / tile->vectors);
                Wire codes = load_of_columns(self, WEIGHT_SUMS, i % tile->vectors);
                sums[i] = build_multiply_add(builder, own_zero, codes, sums[i]);
            }
            if (is_single)
                sums[i] = build_multiply(builder, sums[i], scale);
            else
                build_write(
                    builder, parts[i],
                    build_multiply_add(builder, sums[i], scale, build_read(builder, parts[i])));
        }
    }
    for (int i = 0; !is_single && i < self->size; i++)
        sums[i] = build_read(builder, parts[i]);
}

static Wire made_up_for_zeros(const Blocks *self, Wire sum, int i) {
    const Tile *tile = self->tile;
    if (!tile->tiling.dot)
        return sum;
    Wire zero = load_of_columns(self, WEIGHT_ZEROS, i % tile->vectors);
    return build_multiply_add(self->builder, zero,
                              load_of_row(self, DATA_NEGATED_SUMS, i / tile->vectors), sum);
}

void write_block_sums(Tile *tile, Wire *sums) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    Blocks self = {tile, builder, writer->stage, .size = tile->rows * tile->vectors};
    const Wire *numbers = writer->numbers;
    Wire length = numbers[self.stage->run_length];
    Wire count = build_divide(builder, numbers[self.stage->depth], length);
    Wire in_each = build_divide(builder, length, numbers[self.stage->depth_block]);
    Wire zero = build_constant(builder, DTYPE_FLOAT32, (Element){0});
    int64_t known;
    bool is_single = wire_is_known(count, &known) && known == 1;
    for (int i = 0; !is_single && i < self.size; i++)
        tile->totals[i] = build_spilled_accumulator(builder, zero, writer->lanes);
    BUILD_LOOP(builder, block, numbers[0], count, 1) {
        self.block = block;
        write_parts(&self, in_each, sums);
        for (int i = 0; i < self.size; i++) {
            Wire sum = made_up_for_zeros(&self, sums[i], i);
            Wire scale = load_of_columns(&self, WEIGHT_SCALES, i % tile->vectors);
            if (is_single)
                sums[i] = build_multiply(builder, sum, scale);
            else
                build_write(
                    builder, tile->totals[i],
                    build_multiply_add(builder, sum, scale, build_read(builder, tile->totals[i])));
        }
    }
    for (int i = 0; !is_single && i < self.size; i++)
        sums[i] = build_read(builder, tile->totals[i]);
}
