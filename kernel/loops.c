// The loops of a stage of element-wise work and reductions. Kept axes are the outer loops and
// reduced axes the inner ones, so accumulators stay in registers. Vectors run along the last axis.
#include "base/arithmetic.h"
#include "base/error.h"
#include "kernel/math.h"
#include "kernel/stage.h"

// One accumulator is a dependency chain that stalls the core, so a short reduction gets several.
enum { CHAINS = 4, SHORT_BODY_STEPS = 8, WIDENED_BODY_STEPS = 12 };

typedef struct Loops {
    StageWriter *writer;
    int order[NODE_RANK_LIMIT], kept_count;
    bool folds_lanes;
    int chains, chain;
    Wire *accumulators; // CHAINS for each step
    Wire *leaders;      // likewise: the extreme so far, of a step that locates one
    Wire sums[2];       // of the float32 and float64 elements among which steps locate one
    bool minds_nans;
} Loops;

// Whether it finds the position of an extreme: see `node_locate`.
static bool locates(const Step *step) {
    return step->kind == NODE_REDUCE && scalar_traits(step->op)->gives_bool;
}

static ScalarOp extreme_of(const Step *locator) {
    bool wants_largest = locator->op == SCALAR_GREATER || locator->op == SCALAR_GREATER_EQUAL;
    return wants_largest ? SCALAR_MAXIMUM : SCALAR_MINIMUM;
}

static bool wants_last(const Step *locator) {
    return locator->op == SCALAR_GREATER_EQUAL || locator->op == SCALAR_LESS_EQUAL;
}

// The step that locates the extreme which `step` folds, and so has its value too; or NO_STEP.
static int locator_for(const StageWriter *writer, const Step *step) {
    for (int i = 0; i < writer->stage->step_count; i++) {
        const Step *other = &writer->steps[i];
        if (locates(other) && extreme_of(other) == step->op &&
            other->operands[0] == step->operands[0])
            return i;
    }
    return NO_STEP;
}

static Wire or_nan(Builder *builder, Wire condition, Wire value) {
    if (!dtype_is_float(value->dtype))
        return condition;
    return build_primitive(builder, SCALAR_OR, condition,
                           build_operation(builder, SCALAR_IS_NAN, value, NULL));
}

// Lanes that are not active keep their `old` value, if they are folded with the others.
static Wire in_active_lanes(const Loops *loops, Wire next, Wire old) {
    Builder *builder = loops->writer->builder;
    next = build_splat(builder, next, loops->writer->lanes);
    return loops->folds_lanes ? build_masked(builder, next, old) : next;
}

// Where `wins` holds, the step's element and its position replace those in the two accumulators.
static void take_lead(const Loops *loops, const Step *step, const Wire *accumulators, Wire wins) {
    const StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    for (int i = 0; i < 2; i++) {
        Wire old = build_read(builder, accumulators[i]);
        Wire next = build_select(builder, wins, writer->values[step->operands[i]], old);
        build_write(builder, accumulators[i], in_active_lanes(loops, next, old));
    }
}

// A comparison is false for a NaN, which must win. To spare all other elements that work, they are
// only added up here, and the loops run again, minding NaNs, if that sum is one.
static void follow_leader(const Loops *loops, const Step *step, Wire leader, Wire position) {
    Builder *builder = loops->writer->builder;
    Wire value = loops->writer->values[step->operands[0]], best = build_read(builder, leader);
    Wire wins = build_primitive(builder, step->op, value, best);
    if (loops->minds_nans) {
        Wire nan_wins = or_nan(builder, build_like(builder, wins, false), value);
        if (!wants_last(step))
            nan_wins = build_primitive(builder, SCALAR_AND, nan_wins,
                                       build_primitive(builder, SCALAR_EQUAL, best, best));
        wins = build_primitive(builder, SCALAR_OR, wins, nan_wins);
    } else if (dtype_is_float(value->dtype)) {
        Wire sum = loops->sums[value->dtype == DTYPE_FLOAT64];
        if (!sum)
            UNREACHABLE();
        Wire terms = build_fold_lanes(builder, SCALAR_ADD, value, sum->lanes);
        build_write(builder, sum, build_add(builder, build_read(builder, sum), terms));
    }
    take_lead(loops, step, (Wire[]){leader, position}, wins);
}

// Whether the accumulator evidently still has its first value.
static bool is_untouched(const Builder *builder, Wire accumulator) {
    for (size_t i = accumulator->position; i < builder->kernel.instructions.count; i++) {
        Wire later = builder->kernel.instructions.items[i];
        if (later->code == CODE_LOOP || (later->code == CODE_WRITE && later->a == accumulator))
            return false;
    }
    return true;
}

static Wire accumulate(const Loops *loops, const Step *step, Wire accumulator) {
    const StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    Wire sum = build_read(builder, accumulator);
    if (step->op != SCALAR_ADD && is_untouched(builder, accumulator)) // 0 + -0 is not -0
        return in_active_lanes(loops, writer->values[step->operands[0]], sum);
    const Step *source = &writer->steps[step->operands[0]];
    bool is_dot = step->op == SCALAR_ADD && source->kind == NODE_APPLY &&
                  source->op == SCALAR_MULTIPLY && dtype_is_float(step->dtype);
    Wire next = is_dot ? build_multiply_add(builder, writer->values[source->operands[0]],
                                            writer->values[source->operands[1]], sum)
                       : build_operation(builder, step->op, writer->values[step->operands[0]], sum);
    return in_active_lanes(loops, next, sum);
}

static void write_body(Loops *loops) {
    StageWriter *writer = loops->writer;
    stage_compute(writer);
    for (int i = 0; i < writer->stage->step_count; i++) {
        const Step *step = &writer->steps[i];
        int slot = i * CHAINS + loops->chain;
        Wire accumulator = loops->accumulators[slot];
        if (locates(step))
            follow_leader(loops, step, loops->leaders[slot], accumulator);
        else if (step->kind == NODE_REDUCE && locator_for(writer, step) == NO_STEP)
            build_write(writer->builder, accumulator, accumulate(loops, step, accumulator));
    }
}

// Folds a value for each chain, which it overwrites, and then the lanes if they are reduced.
static Wire fold_chains(const Loops *loops, ScalarOp op, Wire *values) {
    Builder *builder = loops->writer->builder;
    for (int half = loops->chains / 2; half > 0; half /= 2)
        for (int chain = 0; chain < half; chain++)
            values[chain] = build_operation(builder, op, values[chain], values[chain + half]);
    if (!values[0])
        UNREACHABLE();
    return loops->folds_lanes ? build_fold_lanes(builder, op, values[0], 1) : values[0];
}

static Wire total_of(const Loops *loops, ScalarOp op, const Wire *accumulators) {
    Wire values[CHAINS] = {0};
    for (int chain = 0; chain < loops->chains; chain++)
        values[chain] = build_read(loops->writer->builder, accumulators[chain]);
    return fold_chains(loops, op, values);
}

// Of the lanes and chains whose leader is the extreme, the first or last position.
static Wire final_position(const Loops *loops, const Step *step, const Wire *leaders,
                           const Wire *positions) {
    Builder *builder = loops->writer->builder;
    if (!loops->folds_lanes)
        return build_read(builder, positions[0]);
    ScalarOp op = wants_last(step) ? SCALAR_MAXIMUM : SCALAR_MINIMUM;
    Wire extreme = total_of(loops, extreme_of(step), leaders), candidates[CHAINS] = {0};
    Wire loser = build_identity(builder, op, step->dtype);
    for (int chain = 0; chain < loops->chains; chain++) {
        Wire leader = build_read(builder, leaders[chain]);
        Wire ties =
            or_nan(builder, build_primitive(builder, SCALAR_EQUAL, leader, extreme), leader);
        candidates[chain] =
            build_select(builder, ties, build_read(builder, positions[chain]), loser);
    }
    return fold_chains(loops, op, candidates);
}

static void store_reduction(const Loops *loops, int index) {
    StageWriter writer = *loops->writer;
    const Step *step = &writer.steps[index];
    int locator = locator_for(&writer, step);
    const Wire *own = &loops->accumulators[index * CHAINS];
    Wire result = locates(step) ? final_position(loops, step, &loops->leaders[index * CHAINS], own)
                  : locator == NO_STEP
                      ? total_of(loops, step->op, own)
                      : total_of(loops, step->op, &loops->leaders[locator * CHAINS]);
    if (loops->folds_lanes)
        writer.lanes = 1;
    stage_store(&writer, &step->access, result);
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

// A position starts as 0, which is right if every element is the identity.
static void start_reduction(Loops *loops, const Step *step, int slot) {
    const StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    Wire first = build_identity(builder, locates(step) ? SCALAR_ADD : step->op, step->dtype);
    loops->accumulators[slot] = build_accumulator(builder, first, writer->lanes);
    if (locates(step)) {
        first = build_identity(builder, extreme_of(step), writer->steps[step->operands[0]].dtype);
        loops->leaders[slot] = build_accumulator(builder, first, writer->lanes);
    }
}

static void write_reductions(Loops *loops, int depth) {
    const Step *steps = loops->writer->steps;
    int count = loops->writer->stage->step_count;
    for (int i = 0; i < count; i++)
        for (int chain = 0; steps[i].kind == NODE_REDUCE && chain < loops->chains; chain++)
            start_reduction(loops, &steps[i], i * CHAINS + chain);
    write_loop(loops, depth);
    for (int i = 0; i < count; i++)
        if (steps[i].kind == NODE_REDUCE)
            store_reduction(loops, i);
}

static void write_reductions_of_any_elements(Loops *loops, int depth) {
    const StageWriter *writer = loops->writer;
    Builder *builder = writer->builder;
    loops->sums[0] = loops->sums[1] = NULL;
    for (const Step *step = writer->steps; step < writer->steps + writer->stage->step_count;
         step++) {
        DType dtype = locates(step) ? writer->steps[step->operands[0]].dtype : DTYPE_BOOL;
        int lanes = writer->target->vector_bytes / (int)dtype_size(dtype);
        if (dtype_is_float(dtype))
            loops->sums[dtype == DTYPE_FLOAT64] =
                build_accumulator(builder, build_identity(builder, SCALAR_ADD, dtype),
                                  lanes < writer->lanes ? lanes : writer->lanes);
    }
    write_reductions(loops, depth);
    for (size_t i = 0; i < COUNT_OF(loops->sums); i++) {
        if (!loops->sums[i])
            continue;
        Wire sum = build_read(builder, loops->sums[i]);
        Wire rare_case =
            build_rare_case(builder, build_operation(builder, SCALAR_IS_NAN, sum, NULL));
        loops->minds_nans = true;
        write_reductions(loops, depth);
        loops->minds_nans = false;
        build_end_case(builder, rare_case);
    }
}

static void write_from(Loops *loops, int depth) {
    if (depth == loops->writer->stage->rank)
        write_body(loops);
    else if (depth == loops->kept_count)
        write_reductions_of_any_elements(loops, depth);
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
                   .accumulators = NEW_ARRAY(Wire, (size_t)stage->step_count * CHAINS),
                   .leaders = NEW_ARRAY(Wire, (size_t)stage->step_count * CHAINS)};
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
    if ((!stage->reduced || loops.folds_lanes) && stage->step_count > SHORT_BODY_STEPS &&
        extent != INT64_MAX && extent >= 2 * writer->lanes)
        writer->lanes *= 2;
    // A reduction across the vectors gets its several accumulators by taking wider ones.
    if (stage->reduced && !loops.folds_lanes && stage->step_count <= WIDENED_BODY_STEPS &&
        extent != INT64_MAX) {
        int64_t registers = divide_up(extent, writer->lanes);
        writer->lanes *= registers >= CHAINS ? CHAINS : registers >= 2 ? 2 : 1;
    }
    if (loops.folds_lanes && stage->step_count <= SHORT_BODY_STEPS &&
        extent >= 2 * CHAINS * writer->lanes)
        loops.chains = CHAINS;
    const Step *last = &writer->steps[stage->step_count - 1];
    if (is_scattering_copy(writer) ||
        (last->kind == NODE_SCATTER && !last->access.strides[stage->rank - 1]))
        writer->lanes = 1;
    Span once = {writer->numbers[0], writer->numbers[1]};
    if (!loops.kept_count) // one call does it all
        once = stage_share(writer, once, 1);
    BUILD_LOOP(writer->builder, i, once.begin, once.end, 1)
        write_from(&loops, 0);
}
