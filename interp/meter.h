// Counts and times the kernels and operators of a run, for a profile. Both executors feed it.
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "lang/ir.h"

#define RUNNER_REFERENCE "reference"
#define RUNNER_STOCK "stock"
#define RUNNER_LLVM "LLVM"
#define RUNNER_BLAS "BLAS"

// The shapes that one operand has had. A rank that has varied is RANK_UNKNOWN.
typedef struct ShapeRange {
    bool is_tensor;
    DType dtype;
    int rank;
    int64_t *least, *most;
} ShapeRange;

// A row of the profile: the calls at one place in the code by one runner, such as RUNNER_LLVM.
typedef struct Gauge {
    const char *runner;
    const char *name;  // of an operator, or of a kind of kernel
    const Expr *code;  // all that a kernel does; NULL for an operator
    Location location; // the user's, where there is one
    size_t calls;
    double seconds;
    VECTOR(ShapeRange) shapes;
    struct Gauge *next; // for the same place
} Gauge;

typedef struct TimeSpan {
    const Gauge *gauge;
    double start, seconds;
} TimeSpan;

// Later spans are counted, but not kept.
enum { SPAN_LIMIT = 100000 };

// All zeros has measured nothing.
typedef struct Meter {
    Map places;
    VECTOR(Gauge *) gauges;
    VECTOR(TimeSpan) spans;
    size_t span_count;
} Meter;

// `place` is any address that identifies the code. The caller fills in a new gauge's name.
Gauge *meter_gauge(Meter *meter, const void *place, const char *runner);

// Adds one call, between two readings of `clock_seconds`.
void meter_add(Meter *meter, Gauge *gauge, double start, double end, const Value *operands,
               size_t count);

// Forgets the figures, and keeps the memory.
void meter_reset(Meter *meter);
