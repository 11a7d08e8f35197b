// A whole loop or recursion as one kernel, with what its caller must know to run it.
//
// The kernel takes only iterations that continue. Whatever else would happen (the loop ends, an
// operator faults, a branch has no translation, a stop is asked for) it returns, the variables are
// as they were when that iteration began, and the VM takes that iteration. So results, faults and
// their lines need no second implementation. What an iteration has already overwritten comes back
// from an *undo log*.
#pragma once

#include "kernel/kernel.h"
#include "kernel/pack.h"
#include "lang/ir.h"
#include "native/jit/jit.h"
#include "native/loops/value_layout.h"

// The kernel's first buffers. Its numbers go with its buffers: each is how many rows that one has.
enum {
    BUFFER_STOP,     // Stop.reason
    BUFFER_PROGRESS, // a Progress
    BUFFER_WORK,     // values within an iteration
    BUFFER_SCRATCH,  // for its fused groups
    BUFFER_LOG,      // the undo log, of int64 words
    BUFFER_RUNTIME,  // for CODE_CALL
    FIXED_BUFFERS
};

typedef struct Progress {
    int64_t iterations; // or calls
    int64_t is_paused;  // it returned for lack of room in a table, or of items to read
    int64_t depth_left; // for calls
    int64_t log_length; // the words that the current iteration has put in the undo log
} Progress;

// A place in the code that overwrites a run of elements of the loop's state. Each time, it first
// appends them to the undo log, and then one word: the run's offset times LOGGED_RUN_LIMIT, plus
// the place's number.
typedef struct LoggedRun {
    int buffer;
    int64_t element_bytes, count, stride;
    bool has_count; // it varies up to `count`, and is logged in the word before that one
} LoggedRun;

enum { LOGGED_RUN_LIMIT = 1 << 12 };

static inline int64_t logged_words(LoggedRun run) {
    return (run.count * run.element_bytes + 7) / 8 + 1 + run.has_count;
}

// How the runtime makes a value of a tensor in one of the kernel's buffers.
typedef enum Sharing {
    SHARING_VIEW, // the buffer is a tensor's own memory, which lasts
    SHARING_LOAN, // the value is not kept past the call
    SHARING_COPY,
} Sharing;

enum { NO_CELLS = -1 };

// An operand or a result of a call of the runtime.
typedef struct Passed {
    enum { PASSED_TENSOR, PASSED_BOX, PASSED_COMPOUND, PASSED_VARIANT, PASSED_LIST } kind;
    int box;
    const DataTag *tag;
    VECTOR(const struct Passed *) fields; // a variant's are as in a LAYOUT_VARIANT
    // Of a tensor or a scalar:
    Tensor header;
    Sharing sharing;
    int buffer;
    int64_t offset;
    // Unless it is NO_CELLS: where in the work buffer, as int64s, the kernel has put the offset and
    // then the sizes of the varying axes.
    int64_t cells;
    unsigned varying_axes;
    bool is_padded; // its strides are those of `header`, whatever its sizes
} Passed;

// What the runtime does for the kernel: see native/loops/calls.c.
typedef struct RuntimeCall {
    enum {
        CALL_COMPUTE,  // an operator's kernel, into the tensors of the result
        CALL_EVALUATE, // any step
        CALL_MOVE,     // from each operand to that field of the result
        CALL_MATCH,    // the top of a pattern
    } kind;
    const Expr *step;
    const Pattern *pattern;
    VECTOR(const Passed *) operands;
    const Passed *result;
} RuntimeCall;

// A size of a tensor from outside that the kernel takes as its number `number`.
typedef struct OuterSize {
    int number, buffer, axis;
} OuterSize;

// A table (runtime/table.h) whose columns are consecutive buffers.
typedef struct Table {
    ValueLayout *layout;
    ValueLayouts leaves;
    int first_buffer;
    int first_box; // of a value from outside: its LAYOUT_ANY parts are in consecutive boxes
} Table;

static inline size_t table_row_bytes(const Table *table) {
    size_t bytes = 0;
    EACH(i, table->leaves)
        bytes += tensor_bytes(&table->leaves.items[i]->tensor);
    return bytes;
}

// What the loop does with one of its variables. The kernel never sees a list: it reads items from a
// table, or writes them to one, and its caller does the rest in bulk.
typedef enum Role {
    ROLE_KEPT,      // passes it on as it is
    ROLE_STATE,     // replaces it by a value of the same layout
    ROLE_WALKED,    // takes items off the front of the list
    ROLE_PREPENDED, // Cons(item, list)
    ROLE_STACK,     // both of those; the table starts with the list's first items, the top last
    ROLE_APPENDED,  // @concat(list, Cons(item, Nil))
    ROLE_UPDATED,   // @update(list, index, item); a row holds the pair of index and item
    ROLE_GROWN,     // concatenate((tensor, rows)); the table is the tensor, with room behind it
    ROLE_BOXED,     // leaves it to the runtime
} Role;

// The buffer of a variable that has a table of items. Its number is the rows of that table.
typedef struct Cursor {
    int64_t rows_used;
    int64_t list_length; // of a stack: of the part that is not in the table
} Cursor;

typedef struct Carried {
    Role role;
    ValueLayout *layout; // that the variable's value must fit
    Table table;         // one row of state, or the items
    bool is_owned;       // of state: the table is the value's own memory
    // Of state whose table has two rows: a buffer with the offset of the one that holds it; else 0.
    int offset_buffer;
    int cursor_buffer;
    int64_t uses; // how many rows of the table an iteration may take
    int box;
} Carried;

// A reference among the variables from outside, whose content is in a table while the kernel runs.
typedef struct HeldReference {
    size_t variable;
    Table table;
} HeldReference;

typedef struct ConstantBox {
    int box;
    Value value;
} ConstantBox;

typedef struct ConstantBuffer {
    int buffer;
    const Tensor *tensor;
} ConstantBuffer;

typedef struct PackedBuffer {
    int buffer, source;
    PanelLayout layout;
} PackedBuffer;

typedef struct Blueprint {
    Kernel kernel; // whoever has compiled it may drop it
    size_t instruction_count;
    int buffer_count;
    VECTOR(Carried) carried; // of a recursion: its parameters, then its result
    VECTOR(Table) free;      // the buffers are the values' own memory
    VECTOR(ConstantBuffer) constants;
    VECTOR(PackedBuffer) packed;
    VECTOR(OuterSize) sizes;
    VECTOR(LoggedRun) logged;
    VECTOR(RuntimeCall) calls;
    VECTOR(HeldReference) references;
    VECTOR(ConstantBox) constant_boxes;
    int box_count;
    bool makes_values; // in its calls, which may then run other kernels
    bool has_effects;  // it calls functions, or uses references
    int64_t work_bytes, scratch_bytes;
    int64_t local_bytes;    // on the stack
    const Error *side_exit; // why a branch is left to the VM, or NULL
} Blueprint;

// The code to translate: a loop, or a function that calls itself.
typedef struct Region {
    const Expr *expr;
    const void *self; // the Variable or Definition that names the function
    Variables free;
} Region;

// Specialises the region on the layouts of these values. Fails, at the line and with the reason, if
// it has no lowering. Returns NULL if these values do not show enough, but others may.
Blueprint *translate_region(Jit *jit, const Region *region, const Value *variables,
                            const Value *free);
