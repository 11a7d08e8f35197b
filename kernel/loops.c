// The loops of a stage of element-wise work and reductions. Kept axes are the outer loops and
// reduced axes the inner ones, so accumulators stay in registers. Vectors run along the last axis.
#include "kernel/math.h"
#include "kernel/stage.h"

#include <math.h>

// One accumulator is a dependency chain that stalls the core, so a short reduction gets several.
enum { CHAINS = 4, SHORT_BODY_STEPS = 8 };

typedef struct Loops {
    StageWriter *writer;
    int order[NODE_RANK_LIMIT], kept_count;
    bool folds_lanes;
    int chains, chain;
    Wire *accumulators; // CHAINS for each step
} Loops;

// The reduction's identity element: 0 for a sum, -inf for a maximum.
static Wire identity(Builder *builder, const Step *step) {
    double value = step->op == SCALAR_MAXIMUM   ? -INFINITY
                   : step->op == SCALAR_MINIMUM ? INFINITY
                                                : step->op == SCALAR_MULTIPLY;
    if (step->dtype == DTYPE_BOOL)
        value = value > 0;
    return build_constant(builder, step->dtype, element_from_double(step->dtype, value));
}

static Wire accumulate(const Loops *loops, const Step *step, Wire sum) {
    const StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    const Step *source = &writer->steps[step->operands[0]];
    bool is_dot = step->op == SCALAR_ADD && source->kind == NODE_APPLY &&
                  source->op == SCALAR_MULTIPLY && dtype_is_float(step->dtype);
    Wire next = is_dot ? build_multiply_add(builder, writer->values[source->operands[0]],
                                            writer->values[source->operands[1]], sum)
                       : build_operation(builder, step->op, writer->values[step->operands[0]], sum);
    next = build_splat(builder, next, writer->lanes);
    return loops->folds_lanes ? build_masked(builder, next, sum) : next;
}

static void write_body(Loops *loops) {
    StageWriter *writer = loops->writer;
    stage_compute(writer);
    for (int i = 0; i < writer->stage->step_count; i++) {
        if (writer->steps[i].kind != NODE_REDUCE)
            continue;
        Wire accumulator = loops->accumulators[i * CHAINS + loops->chain];
        Wire sum = accumulate(loops, &writer->steps[i], build_read(writer->builder, accumulator));
        build_write(writer->builder, accumulator, sum);
    }
}

static Wire fold_lanes(Builder *builder, ScalarOp op, Wire value) {
    while (value->lanes > 1) {
        Instruction half = {CODE_HALF, value->dtype, value->lanes / 2, .a = value};
        Wire lower = build(builder, half);
        half.immediate = 1;
        value = build_operation(builder, op, lower, build(builder, half));
    }
    return value;
}

static void store_reduction(const Loops *loops, const Step *step, const Wire *accumulators) {
    StageWriter writer = *loops->writer;
    Builder *builder = writer.builder;
    Wire sums[CHAINS] = {build_read(builder, accumulators[0])};
    for (int chain = 1; chain < loops->chains; chain++)
        sums[chain] = build_read(builder, accumulators[chain]);
    for (int half = loops->chains / 2; half > 0; half /= 2)
        for (int chain = 0; chain < half; chain++)
            sums[chain] = build_operation(builder, step->op, sums[chain], sums[chain + half]);
    if (loops->folds_lanes) {
        sums[0] = fold_lanes(builder, step->op, sums[0]);
        writer.lanes = 1;
    }
    stage_store(&writer, &step->access, sums[0]);
}

static void write_from(Loops *loops, int depth);

// Threads split the outermost loop, unless it is a reduction.
static Span span_at(const Loops *loops, int depth, Wire begin, Wire end, int64_t step) {
    Span span = {begin, end};
    return depth == 0 && loops->kept_count ? stage_share(loops->writer, span, step) : span;
}

static void write_vector_loops(Loops *loops, int depth, Wire extent) {
    StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    Wire *index = &writer->index[loops->order[depth]], done = writer->numbers[0];
    for (int chains = loops->chains; chains > 0; chains /= CHAINS) {
        Wire end = build_whole_steps(builder, done, extent, chains * writer->lanes);
        Span span = span_at(loops, depth, done, end, chains * writer->lanes);
        BUILD_LOOP(builder, i, span.begin, span.end, chains * writer->lanes) {
            for (int chain = 0; chain < chains; chain++) {
                loops->chain = chain;
                *index = build_offset(builder, i, chain * writer->lanes);
                write_from(loops, depth + 1);
            }
        }
        done = end;
    }
    Span tail = span_at(loops, depth, done, extent, writer->lanes);
    BUILD_LOOP(builder, i, tail.begin, tail.end, writer->lanes) {
        *index = done;
        builder->active = build_subtract(builder, extent, done);
        int lanes = writer->lanes;
        int64_t rest;
        while (!loops->folds_lanes && wire_is_known(builder->active, &rest) &&
               writer->lanes / 2 >= rest)
            writer->lanes /= 2;
        write_from(loops, depth + 1);
        writer->lanes = lanes;
        builder->active = NULL;
    }
}

static void write_loop(Loops *loops, int depth) {
    StageWriter *writer = loops->writer;
    int axis = loops->order[depth];
    Wire extent = writer->numbers[writer->stage->extents[axis]];
    if (axis == writer->stage->rank - 1) {
        write_vector_loops(loops, depth, extent);
        return;
    }
    Span span = span_at(loops, depth, writer->numbers[0], extent, 1);
    BUILD_LOOP(writer->builder, i, span.begin, span.end, 1) {
        writer->index[axis] = i;
        write_from(loops, depth + 1);
    }
}

static void write_reductions(Loops *loops, int depth) {
    StageWriter *writer = loops->writer;
    const Step *steps = writer->steps;
    for (int i = 0; i < writer->stage->step_count; i++)
        for (int chain = 0; steps[i].kind == NODE_REDUCE && chain < loops->chains; chain++)
            loops->accumulators[i * CHAINS + chain] = build_accumulator(
                writer->builder, identity(writer->builder, &steps[i]), writer->lanes);
    write_loop(loops, depth);
    for (int i = 0; i < writer->stage->step_count; i++)
        if (steps[i].kind == NODE_REDUCE)
            store_reduction(loops, &steps[i], &loops->accumulators[i * CHAINS]);
}

static void write_from(Loops *loops, int depth) {
    if (depth == loops->writer->stage->rank)
        write_body(loops);
    else if (depth == loops->kept_count)
        write_reductions(loops, depth);
    else
        write_loop(loops, depth);
}

// The vector width: a register of the widest type that is accessed along the last axis, halved
// while it is at least twice a known `extent`.
static int choose_lanes(const StageWriter *writer, int64_t extent) {
    int last = writer->stage->rank - 1;
    size_t widest = sizeof(float);
    for (int i = 0; i < writer->stage->step_count; i++) {
        const Step *step = &writer->steps[i];
        if (step->access.strides[last] && dtype_size(step->dtype) > widest)
            widest = dtype_size(step->dtype);
    }
    int lanes = writer->target->vector_bytes / (int)widest;
    while (lanes / 2 >= extent)
        lanes /= 2;
    return lanes;
}

// Whether it only copies or fills, with a stride. Scalar stores do that faster than a scatter.
static bool is_scattering_copy(const StageWriter *writer) {
    const Stage *stage = writer->stage;
    bool scatters = false;
    for (const Step *step = writer->steps; step < writer->steps + stage->step_count; step++) {
        if (step->kind != NODE_LITERAL && step->kind != NODE_VIEW && step->kind != NODE_CAST)
            return false;
        scatters |= step->is_stored && step->access.strides[stage->rank - 1] > 1;
    }
    return scatters;
}

void write_loops(StageWriter *writer) {
    const Stage *stage = writer->stage;
    Loops loops = {writer, .folds_lanes = stage->reduced >> (stage->rank - 1), .chains = 1,
                   .accumulators = NEW_ARRAY(Wire, (size_t)stage->step_count * CHAINS)};
    for (int axis = 0; axis < stage->rank; axis++)
        if (!(stage->reduced >> axis & 1))
            loops.order[loops.kept_count++] = axis;
    for (int axis = 0, depth = loops.kept_count; axis < stage->rank; axis++)
        if (stage->reduced >> axis & 1)
            loops.order[depth++] = axis;

    int64_t extent;
    if (!wire_is_known(writer->numbers[stage->extents[stage->rank - 1]], &extent))
        extent = INT64_MAX;
    writer->lanes = choose_lanes(writer, extent);
    // A long body is bound by latency. Vectors of two registers give the core independent work.
    if (!stage->reduced && stage->step_count > SHORT_BODY_STEPS && extent != INT64_MAX &&
        extent >= 2 * writer->lanes)
        writer->lanes *= 2;
    // A reduction across the vectors gets its several accumulators by taking wider ones.
    if (stage->reduced && !loops.folds_lanes && stage->step_count <= SHORT_BODY_STEPS &&
        extent != INT64_MAX) {
        int64_t registers = (extent + writer->lanes - 1) / writer->lanes;
        writer->lanes *= registers >= CHAINS ? CHAINS : registers >= 2 ? 2 : 1;
    }
    if (loops.folds_lanes && stage->step_count <= SHORT_BODY_STEPS &&
        extent >= 2 * CHAINS * writer->lanes)
        loops.chains = CHAINS;
    if (is_scattering_copy(writer))
        writer->lanes = 1;
    Span once = {writer->numbers[0], writer->numbers[1]};
    if (!loops.kept_count) // one call does it all
        once = stage_share(writer, once, 1);
    BUILD_LOOP(writer->builder, i, once.begin, once.end, 1)
        write_from(&loops, 0);
}
