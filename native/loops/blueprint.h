// A whole loop or recursion as one kernel, with what its caller must know to run it.
//
// The kernel is pure, and takes only iterations that continue. Whatever else would happen (the loop
// ends, an operator faults, a stop is asked for) it returns with the variables as they were when
// that iteration began, and the VM takes that iteration. So results, faults and their lines need no
// second implementation.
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
    FIXED_BUFFERS
};

typedef struct Progress {
    int64_t iterations; // or calls
    int64_t is_paused;  // it returned for lack of room in a table, or of items to read
    int64_t depth_left; // for calls
} Progress;

// A table (runtime/table.h) whose columns are consecutive buffers.
typedef struct Table {
    ValueLayout *layout;
    ValueLayouts leaves;
    int first_buffer;
} Table;

static inline size_t table_row_bytes(const Table *table) {
    size_t bytes = 0;
    EACH(i, table->leaves)
        bytes += tensor_bytes(&table->leaves.items[i]->tensor);
    return bytes;
}

// What the loop does with one of its variables. The kernel never sees a list or a tensor that
// grows: it reads items from a table, or writes them to one, and its caller does the rest in bulk.
typedef enum Role {
    ROLE_KEPT,      // passes it on as it is
    ROLE_STATE,     // replaces it by a value of the same layout
    ROLE_WALKED,    // takes items off the front of the list
    ROLE_PREPENDED, // Cons(item, list)
    ROLE_APPENDED,  // @concat(list, Cons(item, Nil))
    ROLE_UPDATED,   // @update(list, index, item); a row holds the pair of index and item
    ROLE_GROWN,     // concatenate((tensor, rows))
} Role;

// The buffer of a variable that has a table of items. Its number is the rows of that table.
typedef struct Cursor {
    int64_t rows_used;
    int64_t list_length;
} Cursor;

typedef struct Carried {
    Role role;
    ValueLayout *layout; // that the variable's value must fit
    Table table;         // one row of state, or the items
    int cursor_buffer;
    int uses; // the places in an iteration that take a row of the table
} Carried;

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
    int64_t work_bytes, scratch_bytes;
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
