// The sums of a tile whose right side has integer codes (runtime/encoding.h). The depth is walked
// block by block. Each block's sum starts from zero, and is then scaled and added to a total.
//
// If the data is rounded too, the codes are multiplied as they are, and their zero point is made up
// for by the sum of the data. Otherwise each is turned into a float.
#include "kernel/tile.h"

// The words that one iteration takes. They divide every block.
enum { BYTE_WORDS = 4, FLOAT_WORDS = 1 };

typedef struct Blocks {
    Tile *tile;
    Builder *builder;
    const Stage *stage;
    int size;              // of the tile, in vectors
    Wire block, own_block; // that of the weights, and that of the data
} Blocks;

static Wire with(Builder *builder, ScalarOp op, Wire bits, int operand) {
    return build_primitive(builder, op, bits, build_like(builder, bits, operand));
}

static Wire load_codes(const Blocks *self, Wire word, int vector) {
    return tile_load_columns(self->tile, &self->stage->right, DTYPE_INT32, word, vector);
}

static Wire load_of_columns(const Blocks *self, Scaling which, int vector) {
    return tile_load_columns(self->tile, &self->stage->scalings[which], DTYPE_FLOAT32, self->block,
                             vector);
}

static Wire load_of_row(const Blocks *self, Scaling which, int row) {
    return tile_load_row(self->tile, &self->stage->scalings[which], DTYPE_FLOAT32, self->own_block,
                         row);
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
            codes = half ? with(builder, SCALAR_SHIFT_RIGHT, codes, 4) : codes;
            columns[vector] = with(builder, SCALAR_AND, codes, LOW_NIBBLES);
        }
        Wire index = build_offset(builder, with(builder, SCALAR_MULTIPLY, word, halves), half);
        add_terms(self, index, columns, sums, dot);
    }
}

static Wire decode(const Blocks *self, Wire word, int k, int vector) {
    Builder *builder = self->builder;
    Wire code =
        with(builder, SCALAR_SHIFT_RIGHT, load_codes(self, word, vector), k % 4 * 8 + (k & 4));
    code = with(builder, SCALAR_AND, code, self->tile->tiling.codes == CODES_INT4 ? 15 : 255);
    code = build_cast(builder, code, DTYPE_FLOAT32);
    return build_subtract(builder, code, load_of_columns(self, WEIGHT_ZEROS, vector));
}

static void add_floats(const Blocks *self, Wire word, Wire *sums) {
    int per_word = codes_per_word(self->tile->tiling.codes);
    Wire first = with(self->builder, SCALAR_MULTIPLY, word, per_word);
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
    int dot = tile->tiling.dot, step = dot ? BYTE_WORDS : FLOAT_WORDS;
    bool is_short = dot && tile->tiling.codes == CODES_INT4; // one iteration, which fits 16 bits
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

static void add_to_totals(const Blocks *self, const Wire *sums) {
    Builder *builder = self->builder;
    const Tile *tile = self->tile;
    for (int i = 0; i < self->size; i++) {
        int row = i / tile->vectors, vector = i % tile->vectors;
        Wire sum = sums[i], scale = load_of_columns(self, WEIGHT_SCALES, vector);
        if (tile->tiling.dot) {
            Wire zero = load_of_columns(self, WEIGHT_ZEROS, vector);
            Wire negated_sum = load_of_row(self, DATA_NEGATED_SUMS, row);
            sum = build_cast(builder, sum, DTYPE_FLOAT32);
            sum = build_multiply_add(builder, zero, negated_sum, sum);
            scale = build_multiply(builder, scale, load_of_row(self, DATA_SCALES, row));
        }
        Wire total = build_read(builder, tile->totals[i]);
        build_write(builder, tile->totals[i], build_multiply_add(builder, sum, scale, total));
    }
}

void write_block_sums(Tile *tile, Wire *sums) {
    const StageWriter *writer = tile->writer;
    Builder *builder = tile->builder;
    Blocks self = {tile, builder, writer->stage, .size = tile->rows * tile->vectors};
    Wire zero = build_constant(builder, DTYPE_FLOAT32, (Element){0});
    for (int i = 0; i < self.size; i++)
        tile->totals[i] = build_spilled_accumulator(builder, zero, writer->lanes);
    const Wire *numbers = writer->numbers;
    Wire length = numbers[self.stage->run_length], own_length = numbers[self.stage->depth_block];
    Wire blocks = build_divide(builder, numbers[self.stage->depth], length);
    Wire in_each = build_divide(builder, length, own_length);
    BUILD_LOOP(builder, block, numbers[0], blocks, 1) {
        BUILD_LOOP(builder, part, numbers[0], in_each, 1) {
            self.block = block;
            self.own_block = build_multiply_add(builder, block, in_each, part);
            Wire begin = build_multiply(builder, self.own_block, own_length);
            write_sums(&self, (Span){begin, build_add(builder, begin, own_length)}, sums);
            add_to_totals(&self, sums);
        }
    }
    for (int i = 0; i < self.size; i++)
        sums[i] = build_read(builder, tile->totals[i]);
}
