// The loop IR: a list of instructions on scalars and vectors, with counted loops. Every choice of
// fusion, width and tile has been made, so a code generator translates it one for one.
//
// A kernel allocates nothing and holds no address. Its buffers and run-time numbers are arguments.
#pragma once

#include "kernel/scalar.h"

// Operands are named a, b and c. Those of one instruction have its number of lanes, except where
// the line says otherwise. An index counts elements and is an int64.
//
// `active` is NULL or a scalar int64: lanes from there on touch no memory, and load as zero.
typedef enum Code {
    CODE_CONSTANT,    // the scalar `constant`
    CODE_NUMBER,      // the scalar numbers[immediate]
    CODE_PARAMETER,   // the KernelParameter `immediate`
    CODE_LANE,        // each lane's own number
    CODE_SPLAT,       // the scalar a in every lane
    CODE_HALF,        // half of a's lanes: the upper if `immediate` is 1, else the lower
    CODE_ALTERNATE,   // the even lanes of a, then the odd lanes of b
    CODE_PRIMITIVE,   // `op` of a and b, where `op` is primitive; no integer division may trap
    CODE_LIBRARY,     // the C library's `function` of a, or of a and b, in each lane
    CODE_LOOKUP,      // the item of `table` at the index a, which is in range, in each lane
    CODE_FMA,         // the floats a * b + c, rounded once or twice
    CODE_DOT,         // the int32s c, plus the products of each one's 4 bytes in a and b: see Dot
    CODE_DOT_TOTAL,   // the int32s that the partial sums a stand for
    CODE_WIDEN,       // the float32s for the float16s a, in the CPU's own instruction
    CODE_SELECT,      // b where a holds, else c
    CODE_CAST,        // a, as `element_convert` converts it; neither type is float16
    CODE_BITS,        // the bits of a, as another type of the same size
    CODE_ANY,         // the scalar that says whether a holds in some lane
    CODE_LOAD,        // buffers[immediate] from the scalar index a on, or at each lane's index
    CODE_STORE,       // puts b where such a load would read
    CODE_PREFETCH,    // hints that buffers[immediate] at index a, valid or not, is soon read
    CODE_ACCUMULATOR, // a variable that starts as a; it is kept in memory if `immediate` is 1
    CODE_READ,        // what the accumulator a holds
    CODE_WRITE,       // puts b in the accumulator a
    CODE_LOOP,        // counts from a while below b, by `immediate`, over what precedes its END
    CODE_END,         // closes the loop a, whose b and `immediate` it repeats
    CODE_REQUIRE,     // returns KERNEL_FAULT unless a holds in every lane

    // Whole loops and recursions have control flow of their own. What follows a jump is a PLACE.
    CODE_LABEL,       // something to jump to; `immediate` is a LabelKind
    CODE_PLACE,       // the label a is here
    CODE_JUMP,        // goes to the label a
    CODE_JUMP_UNLESS, // goes to the label b unless the scalar a holds (rarely, if `immediate`)
    CODE_POLL,    // returns KERNEL_FAULT if another thread has set the word at buffers[immediate]
    CODE_RECURSE, // runs this kernel again with the same arguments, and passes a fault on
    // Calls the function at the start of buffers[immediate], with that buffer and the scalar a. It
    // passes a fault on.
    CODE_CALL,
    // Declares the buffer `immediate`, which is -1, -2 and so on, with the constant a as its bytes.
    // Only this kernel sees it, so its elements may live in registers.
    CODE_LOCAL,
    CODE_CATCH, // the instructions from here on go to the label a in place of returning
                // KERNEL_FAULT
} Code;

// The bits of a CODE_DOT's `immediate`.
typedef enum Dot {
    DOT_BYTES = 1, // always set
    DOT_SIGNED_LEFT = 2,
    DOT_SIGNED_RIGHT = 4,
    DOT_NARROW = 8, // just one side is signed, and any two products add up to an int16
    // So do all that reach one CODE_DOT_TOTAL by pairs, which alone can read the sum. It starts as
    // 0.
    DOT_PARTIAL = 16,
} Dot;

typedef enum LabelKind {
    LABEL_PLAIN,
    LABEL_RARE, // it ends a rare case, which starts where the label is made
    // It heads a loop that ends in a CODE_JUMP_UNLESS, and that the code generator may vectorise as
    // far as that changes no result.
    LABEL_SIMD,
} LabelKind;

// Constants that are part of a kernel.
typedef struct Lookup {
    int count;
    double *items;
} Lookup;

// An instruction is also its result, which is usable up to the end of the enclosing loop.
typedef struct Instruction {
    Code code;
    DType dtype;
    int lanes;       // a power of two; 1 for a scalar
    size_t position; // in the kernel
    const struct Instruction *a, *b, *c, *active;
    union {
        Element constant;
        int64_t immediate;
        ScalarOp op;
        const char *function;
        const Lookup *table;
    };
} Instruction;

typedef struct Kernel {
    VECTOR(const Instruction *) instructions;
} Kernel;

typedef enum KernelStatus { KERNEL_DONE, KERNEL_FAULT } KernelStatus;

// `call_number` counts the calls. Odd ones may read weights backwards, to find them in the cache.
// When threads share a stage, this call is `part` of `parts`; a whole plan's kernel ignores both.
typedef KernelStatus (*KernelEntry)(void *const *buffers, const int64_t *numbers,
                                    int64_t call_number, int64_t part, int64_t parts);

typedef enum KernelParameter {
    PARAMETER_BUFFERS,
    PARAMETER_NUMBERS,
    PARAMETER_CALL_NUMBER,
    PARAMETER_PART,
    PARAMETER_PARTS,
} KernelParameter;
