// Emits a kernel's instructions. A scalar operand of a vector instruction is splatted, and index
// arithmetic on constants is folded, so one generator serves constant and run-time sizes.
#pragma once

#include "kernel/kernel.h"

typedef const Instruction *Wire;

typedef struct Unrolled {
    int64_t end, step;
} Unrolled;

typedef struct Builder {
    Kernel kernel;
    Wire active;  // how many lanes of a vector are in use; NULL for all
    bool unrolls; // whether a loop of known length leaves a copy of its body for each step
    VECTOR(Unrolled) unrolled; // the loops that are open in that way
} Builder;

Wire build(Builder *builder, Instruction instruction);

Wire build_constant(Builder *builder, DType dtype, Element element);
Wire build_index(Builder *builder, int64_t index);

Wire build_parameter(Builder *builder, KernelParameter parameter);

// A scalar of the type of `like`.
Wire build_like(Builder *builder, Wire like, double value);

// Whether `wire` is a constant integer, which is then put in `*value`.
bool wire_is_known(Wire wire, int64_t *value);

Wire build_splat(Builder *builder, Wire value, int lanes);

// `b` is NULL for an operation on one operand. The primitives are + - * / MOD, the comparisons,
// AND, OR, XOR, shifts by less than the width, and on floats NEGATE, ABS, SQRT and the roundings;
// kernel/math.h has the rest.
Wire build_primitive(Builder *builder, ScalarOp op, Wire a, Wire b);
Wire build_library(Builder *builder, const char *function, Wire a, Wire b);
Wire build_multiply_add(Builder *builder, Wire a, Wire b, Wire c);
Wire build_dot(Builder *builder, int dot, Wire a, Wire b, Wire c);
Wire build_dot_total(Builder *builder, Wire partial);
Wire build_select(Builder *builder, Wire condition, Wire yes, Wire no);
Wire build_cast(Builder *builder, Wire value, DType dtype);
Wire build_bits(Builder *builder, Wire value, DType dtype);

static inline Wire build_add(Builder *builder, Wire a, Wire b) {
    return build_primitive(builder, SCALAR_ADD, a, b);
}
static inline Wire build_subtract(Builder *builder, Wire a, Wire b) {
    return build_primitive(builder, SCALAR_SUBTRACT, a, b);
}
static inline Wire build_multiply(Builder *builder, Wire a, Wire b) {
    return build_primitive(builder, SCALAR_MULTIPLY, a, b);
}
static inline Wire build_divide(Builder *builder, Wire a, Wire b) {
    return build_primitive(builder, SCALAR_DIVIDE, a, b);
}
static inline Wire build_offset(Builder *builder, Wire index, int64_t offset) {
    return build_add(builder, index, build_index(builder, offset));
}

// `a` if it is less than `b`, else `b`.
Wire build_lesser(Builder *builder, Wire a, Wire b);

// The last index up to `end` that is a whole number of steps from `begin`.
Wire build_whole_steps(Builder *builder, Wire begin, Wire end, int64_t step);

// `first`, then that plus `stride`, and so on. A scalar if the stride is known to be 0.
Wire build_ramp(Builder *builder, Wire first, Wire stride, int lanes);

// `value` in the active lanes, and `fill` in the others.
Wire build_masked(Builder *builder, Wire value, Wire fill);

// The active lanes lie `stride` elements apart. The same element in all of them loads as a scalar.
Wire build_load(Builder *builder, DType dtype, int lanes, int buffer, Wire index, Wire stride);
void build_store(Builder *builder, Wire value, int lanes, int buffer, Wire index, Wire stride);

void build_prefetch(Builder *builder, DType dtype, int buffer, Wire index);

// A fault unless `condition` holds in the active lanes.
void build_require(Builder *builder, Wire condition);

Wire build_accumulator(Builder *builder, Wire first, int lanes);
// An accumulator in memory, which leaves the registers to those of an inner loop.
Wire build_spilled_accumulator(Builder *builder, Wire first, int lanes);
Wire build_read(Builder *builder, Wire accumulator);
void build_write(Builder *builder, Wire accumulator, Wire value);

Wire build_label(Builder *builder);
void build_place(Builder *builder, Wire label);
void build_jump(Builder *builder, Wire label);

// Whether `condition` holds in some lane, active or not.
Wire build_any(Builder *builder, Wire condition);

// What is emitted between these two runs only if that is so, which should be rare.
Wire build_rare_case(Builder *builder, Wire condition);
void build_end_case(Builder *builder, Wire rare_case);

void build_jump_unless(Builder *builder, Wire condition, Wire label);

// Gives the counter, or NULL if the loop is known never to run: then emit no body and no
// `build_end`. For a loop that is known to run once, only the body is emitted.
Wire build_loop(Builder *builder, Wire begin, Wire end, int64_t step);

// Gives the next counter of an unrolled loop, whose body must then be built again; else NULL.
Wire build_end(Builder *builder, Wire counter);

// BUILD_LOOP(builder, i, begin, end, step) { instructions that use i }
#define BUILD_LOOP(builder, counter, begin, end, step)                                             \
    for (Wire counter = build_loop(builder, begin, end, step); counter;                            \
         counter = build_end(builder, counter))
