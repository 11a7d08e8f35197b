// What kernel/loops.c and kernel/tiles.c share: emitting a stage's work on one vector of elements.
#pragma once

#include "kernel/builder.h"
#include "kernel/plan.h"

typedef struct StageWriter {
    Builder *builder;
    const Target *target;
    const Wire *numbers; // by slot
    const Stage *stage;
    const Step *steps;
    int lanes;                   // which run along the last axis
    Wire index[NODE_RANK_LIMIT]; // of the first lane
    Wire *values;                // of each step there
    Wire shared_axis;            // of a product; NULL unless several calls share the stage
} StageWriter;

// The bounds of a loop.
typedef struct Span {
    Wire begin, end;
} Span;

// The iterations of a loop that this call runs: all of them, unless threads share the stage.
Span stage_share(const StageWriter *writer, Span span, int64_t step);

// The same for a loop of a product, which is shared along one axis only.
Span stage_share_along(const StageWriter *writer, ProductAxis axis, Span span, int64_t step);

// The element that `access` reaches at `index`, which has an entry for each axis of the stage.
Wire stage_address(const StageWriter *writer, const Access *access, const Wire *index);

// Load and store at the writer's index.
Wire stage_load(const StageWriter *writer, const Access *access, DType dtype);
void stage_store(const StageWriter *writer, const Access *access, Wire value);

// Computes and stores all steps but reductions at the writer's index. The caller sets a product's.
void stage_compute(StageWriter *writer);

void write_loops(StageWriter *writer);
void write_tiles(StageWriter *writer);
