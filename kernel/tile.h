// What kernel/tiles.c and kernel/block_tiles.c share: a tile while its code is written.
#pragma once

#include "kernel/stage.h"

enum { ACCUMULATOR_LIMIT = 32 };

typedef struct Tile {
    StageWriter *writer;
    Builder *builder;
    Tiling tiling;
    DType dtype;
    Span block_rows, block_depth; // the cache block
    Wire row, panel;              // where the tile starts
    Wire left_shift, right_shift; // of the tap
    int rows, vectors;
    bool clamps_rows;  // rows past the end repeat the last one
    bool is_ragged;    // it may reach past the last column
    bool is_one_block; // of a known number of rows
    bool prefetches;   // each panel is read by several tiles, which fetch the next one
    int chains;        // sets of accumulators, which take turns along the depth
    bool has_runs;     // its sums may be too long for one run
    Wire accumulators[ACCUMULATOR_LIMIT];
    Wire totals[ACCUMULATOR_LIMIT]; // of the runs that have ended
} Tile;

// The scalar of one of the tile's rows, where `access` is by batch, row and `index`.
Wire tile_load_row(const Tile *tile, const Access *access, DType dtype, Wire index, int row);

// One of its vectors of columns, where `access` is by batch, panel and `index`.
Wire tile_load_columns(const Tile *tile, const Access *access, DType dtype, Wire index, int vector);

// Prefetches a part of the next panel at this depth, if the tile does that.
void tile_prefetch_panel(const Tile *tile, Wire depth);

// The sums of a tile whose right side has integer codes, by row and vector.
void write_block_sums(Tile *tile, Wire *sums);
