// A plan: a kernel's stages (loop nests), with all extents, strides and offsets in `numbers`.
//
// Planning is quick, and is done for each new set of shapes. Plans that differ only in their
// numbers can share one kernel, which takes the numbers that differ as arguments.
#pragma once

#include "kernel/graph.h"

// An index into the plan's numbers. The values 0 and 1 are always slots 0 and 1, so the structure
// shows broadcasts and unit strides, and they are never left to run time.
typedef int32_t Slot;

// A Strided, by the axes of a stage. `buffer` counts through the kernel's buffers: the arguments,
// the results, the scratch space, then the packed weights.
typedef struct Access {
    int32_t buffer;
    Slot offset, strides[NODE_RANK_LIMIT];
} Access;

enum { NO_STEP = -1 };

// What a node does for one element. Steps and stages have no padding, and compare as bytes.
typedef struct Step {
    Element literal;
    NodeKind kind;
    DType dtype;
    ScalarOp op;
    int32_t operands[NODE_OPERAND_LIMIT]; // earlier steps of the stage, or NO_STEP
    int32_t is_stored;
    int32_t is_shifted; // a NODE_VIEW that is read only by the NODE_LOOKUP that follows
    Access access;      // what a view reads, or where a stored step goes
} Step;

typedef struct Stage {
    int32_t rank; // at least 1; a product's axes are batch, row and column
    Slot extents[NODE_RANK_LIMIT];
    uint32_t reduced;
    int32_t first_step, step_count;
    // If the first step is a NODE_PRODUCT:
    Access left, right, scalings[SCALINGS];
    Slot depth, depth_block, row_block, run_length;
    struct {
        Slot count, left_stride, right_stride;
    } taps[NODE_TAP_AXES];
    Tiling tiling;
    int32_t attends; // see kernel/attention.h
} Stage;

// Whether generated code leaves it to others.
static inline bool stage_is_foreign(const Stage *stage) {
    return stage->tiling.uses_blas || stage->attends;
}

// A number that only the run knows. The plan has its bound.
typedef struct SymbolicNumber {
    Slot slot;
    Size size;
} SymbolicNumber;

// All zeros is an empty plan.
typedef struct Plan {
    VECTOR(Stage) stages;
    VECTOR(Step) steps;
    VECTOR(int64_t) numbers;
    VECTOR(SymbolicNumber) symbolic; // only for `generate_inline_kernel`, like `conditions`
    Conditions conditions;
    Packings packings;
    int64_t scratch_bytes; // the space is aligned to TENSOR_ALIGNMENT
    double work;           // about how many nanoseconds the reference kernels would take
} Plan;

static inline bool stage_is_product(const Plan *plan, const Stage *stage) {
    return plan->steps.items[stage->first_step].kind == NODE_PRODUCT;
}

// Plans a graph whose results have been named, reusing the memory of `plan`.
void plan_graph(Plan *plan, Graph *graph);

// How many terms each element of a product stage sums.
double plan_terms(const Plan *plan, const Stage *stage);

bool plan_is_symbolic(const Plan *plan, Slot slot);

Plan *plan_copy(const Plan *plan);

// Whether the two differ in nothing but their numbers.
bool plan_same_structure(const Plan *a, const Plan *b);
