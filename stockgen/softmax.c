// The kernels of attention's online softmax; stock/kernels.h says what they do.
#include "kernel/math.h"
#include "stockgen/stockgen.h"

#include <math.h>

enum { SCORES, BIAS, STATES, SCALE };
enum { RESULT, SUMS };
enum { QUERIES = 1, KEYS };
enum { KEYS_AT_ONCE = 8 };

typedef struct Rows {
    Builder builder;
    int lanes;
    Wire zero, one, count, length, row;
    int bias_stride;
    Wire scale, largest;
    Wire keys[KEYS_AT_ONCE], sums[KEYS_AT_ONCE]; // where each starts, and its product with a query
} Rows;

static Rows *rows_new(const Level *level) {
    Rows *self = NEW_WITH(Rows, .lanes = level->target.vector_bytes / (int)sizeof(float));
    self->zero = build_index(&self->builder, 0);
    self->one = build_index(&self->builder, 1);
    self->count = build_parameter(&self->builder, PARAMETER_CALL_NUMBER);
    self->length = build_parameter(&self->builder, PARAMETER_PART);
    return self;
}

static Wire number_of(Rows *self, int buffer, int which) {
    return build(&self->builder, (Instruction){CODE_NUMBER, DTYPE_INT64, 1,
                                               .immediate = buffer * BLOCK_STRIDES + which});
}

static Wire in_row(Rows *self, int buffer, Wire index) {
    return build_multiply_add(&self->builder, self->row, number_of(self, buffer, ROW_STRIDE),
                              index);
}

static Wire load(Rows *self, int buffer, Wire index, Wire stride) {
    return build_load(&self->builder, DTYPE_FLOAT32, self->lanes, buffer,
                      in_row(self, buffer, index), stride);
}

static void store(Rows *self, int buffer, Wire index, Wire value) {
    build_store(&self->builder, value, self->lanes, buffer, in_row(self, buffer, index), self->one);
}

static Wire state_index(Rows *self, size_t offset) {
    Builder *builder = &self->builder;
    return build_multiply_add(builder, self->row,
                              build_index(builder, sizeof(SoftmaxState) / sizeof(float)),
                              build_index(builder, (int64_t)(offset / sizeof(float))));
}

#define LOAD_STATE(self, member)                                                                   \
    build_load(&(self)->builder, DTYPE_FLOAT32, 1, STATES,                                         \
               state_index(self, offsetof(SoftmaxState, member)), (self)->one)
#define STORE_STATE(self, member, value)                                                           \
    build_store(&(self)->builder, value, 1, STATES,                                                \
                state_index(self, offsetof(SoftmaxState, member)), (self)->one)

// Calls `body` for each whole vector below `end`, and then with the active lanes set for the rest.
// Returns where the last vector ends.
static Wire over_vectors(Rows *self, Wire end, void (*body)(Rows *self, Wire index)) {
    Builder *builder = &self->builder;
    Wire whole = build_whole_steps(builder, self->zero, end, self->lanes);
    BUILD_LOOP(builder, i, self->zero, whole, self->lanes)
        body(self, i);
    BUILD_LOOP(builder, i, whole, end, self->lanes) {
        builder->active = build_subtract(builder, end, i);
        body(self, i);
        builder->active = NULL;
    }
    return build_whole_steps(builder, self->zero, build_offset(builder, end, self->lanes - 1),
                             self->lanes);
}

// The scores have room for whole vectors. Lanes that are not active become -inf.
static void bias_scores(Rows *self, Wire index) {
    Builder *builder = &self->builder;
    Wire step = build_index(builder, self->bias_stride), active = builder->active;
    Wire bias = load(self, BIAS, build_multiply(builder, index, step), step);
    builder->active = NULL;
    Wire score =
        build_multiply_add(builder, load(self, SCORES, index, self->one), self->scale, bias);
    builder->active = active;
    score = build_masked(builder, score, build_like(builder, score, -INFINITY));
    builder->active = NULL;
    store(self, SCORES, index, score);
    // A NaN need not win here, as it spreads through the powers.
    Wire largest = build_read(builder, self->largest);
    build_write(builder, self->largest,
                build_select(builder, build_primitive(builder, SCALAR_GREATER, score, largest),
                             score, largest));
}

static Wire power_below(Builder *builder, Wire x, Wire top) {
    return build_operation(builder, SCALAR_EXP, build_subtract(builder, x, top), NULL);
}

static Kernel weigh_kernel(Rows *self, int bias_stride) {
    Builder *builder = &self->builder;
    self->bias_stride = bias_stride;
    self->scale = build_load(builder, DTYPE_FLOAT32, 1, SCALE, self->zero, self->one);
    Wire nothing = build_like(builder, self->scale, 0);
    BUILD_LOOP(builder, row, self->zero, self->count, 1) {
        self->row = row;
        Wire last_seen = build_add(builder, build_parameter(builder, PARAMETER_PARTS), row);
        Wire seen = build_lesser(builder, build_offset(builder, last_seen, 1), self->length);
        seen = build_operation(builder, SCALAR_MAXIMUM, seen, self->zero);
        Wire before = LOAD_STATE(self, largest);
        self->largest = build_accumulator(builder, before, self->lanes);
        Wire end = over_vectors(self, seen, bias_scores);
        Wire largest =
            build_fold_lanes(builder, SCALAR_MAXIMUM, build_read(builder, self->largest), 1);
        Wire is_hidden = build_primitive(builder, SCALAR_EQUAL, largest,
                                         build_like(builder, largest, -INFINITY));
        Wire top = build_select(builder, is_hidden, nothing, largest);
        Wire total = build_accumulator(builder, nothing, self->lanes);
        BUILD_LOOP(builder, i, self->zero, end, self->lanes) {
            Wire power = power_below(builder, load(self, SCORES, i, self->one), top);
            store(self, SCORES, i, power);
            build_write(builder, total, build_add(builder, build_read(builder, total), power));
        }
        BUILD_LOOP(builder, i, end, self->length, self->lanes)
            store(self, SCORES, i, nothing);
        Wire decay = power_below(builder, before, top);
        Wire added = build_fold_lanes(builder, SCALAR_ADD, build_read(builder, total), 1);
        STORE_STATE(self, largest, largest);
        STORE_STATE(self, decay, decay);
        Wire earlier = LOAD_STATE(self, total);
        STORE_STATE(self, total, build_multiply_add(builder, earlier, decay, added));
    }
    return builder->kernel;
}

static void blend_vector(Rows *self, Wire index) {
    Wire earlier = load(self, RESULT, index, self->one), added = load(self, SUMS, index, self->one);
    store(self, RESULT, index, build_multiply_add(&self->builder, earlier, self->scale, added));
}

static Kernel blend_kernel(Rows *self) {
    BUILD_LOOP(&self->builder, row, self->zero, self->count, 1) {
        self->row = row;
        self->scale = LOAD_STATE(self, decay);
        over_vectors(self, self->length, blend_vector);
    }
    return self->builder.kernel;
}

static void multiply_features(Rows *self, Wire index) {
    Builder *builder = &self->builder;
    Wire query = load(self, QUERIES, index, self->one);
    for (int i = 0; i < KEYS_AT_ONCE; i++) {
        Wire key = build_load(builder, DTYPE_FLOAT32, self->lanes, KEYS,
                              build_add(builder, self->keys[i], index), self->one);
        build_write(builder, self->sums[i],
                    build_multiply_add(builder, query, key, build_read(builder, self->sums[i])));
    }
}

// The last key stands in for those past it, whose scores have room and are not read.
static Kernel score_kernel(Rows *self) {
    Builder *builder = &self->builder;
    Wire nothing = build_constant(builder, DTYPE_FLOAT32, (Element){0});
    Wire last = build_offset(builder, self->length, -1);
    BUILD_LOOP(builder, key, self->zero, self->length, KEYS_AT_ONCE) {
        for (int i = 0; i < KEYS_AT_ONCE; i++)
            self->keys[i] =
                build_multiply(builder, build_lesser(builder, build_offset(builder, key, i), last),
                               number_of(self, KEYS, ROW_STRIDE));
        BUILD_LOOP(builder, row, self->zero, self->count, 1) {
            self->row = row;
            for (int i = 0; i < KEYS_AT_ONCE; i++)
                self->sums[i] = build_accumulator(builder, nothing, self->lanes);
            over_vectors(self, number_of(self, KEYS, LANE_STRIDE), multiply_features);
            for (int i = 0; i < KEYS_AT_ONCE; i++) {
                Wire sum = build_read(builder, self->sums[i]);
                build_store(builder, build_fold_lanes(builder, SCALAR_ADD, sum, 1), 1, SCORES,
                            in_row(self, SCORES, build_offset(builder, key, i)), self->one);
            }
        }
    }
    return builder->kernel;
}

void add_softmax_kernels(Level *level) {
    add_kernel(level, score_kernel(rows_new(level)), ".score");
    for (int stride = 0; stride < 2; stride++)
        add_kernel(level, weigh_kernel(rows_new(level), stride),
                   string_format(".weigh[%d]", stride));
    add_kernel(level, blend_kernel(rows_new(level)), ".blend");
}
