// Tables: many values of one structure, stored as an array for each of their tensors. Native loops
// read and write them, and a list can hold their rows without making a value of each. Their
// columns are allocated by the run that fills them, and never borrowed from a host.
#pragma once

#include "runtime/value.h"

typedef enum ValueLayoutKind {
    LAYOUT_TENSOR,   // or a scalar: a *leaf*
    LAYOUT_COMPOUND, // a tuple, or data made by one constructor
    // Data made by any of several constructors. The first field is a leaf for the constructor's
    // index, and the others are a compound for each. Only a loop's own tables have these.
    LAYOUT_VARIANT,
    LAYOUT_LIST, // of as many items as it has fields. No table has these, or the next
    LAYOUT_ANY,
} ValueLayoutKind;

// The structure of a value, down to the shapes of its tensors.
typedef struct ValueLayout {
    ValueLayoutKind kind;
    Tensor tensor;      // without data; `derived` is set if it must be a constant
    unsigned free_axes; // bits: where its size may differ from that of `tensor`
    bool has_value;     // whether it must be the scalar `value`
    Element value;
    const DataTag *tag; // NULL for a tuple
    VECTOR(struct ValueLayout *) fields;
} ValueLayout;

typedef VECTOR(ValueLayout *) ValueLayouts;

// How many leaves a layout may have.
enum { LAYOUT_PART_LIMIT = 64 };

// Whether it has only leaves, compounds and variants, as that of a table must.
bool layout_is_plain(const ValueLayout *layout);
bool layout_fits(const ValueLayout *layout, Value value);
bool layout_equal(const ValueLayout *a, const ValueLayout *b);

// Appends the leaves, from left to right.
void layout_leaves(ValueLayout *layout, ValueLayouts *leaves);

// Stores the addresses of the leaves of a value that fits, and returns their end.
const Value **value_leaves(const ValueLayout *layout, const Value *value, const Value **leaves);

// `columns` has one array for each leaf.
void table_store(const ValueLayout *layout, void *const *columns, int64_t row, Value value);

// Rows of a table, from `first` on in steps of 1 or -1.
typedef struct Rows {
    const ValueLayout *layout;
    void *const *columns;
    int64_t first, count, step;
} Rows;

static inline Rows rows_part(Rows rows, int64_t skipped, int64_t count) {
    return (Rows){rows.layout, rows.columns, rows.first + skipped * rows.step, count, rows.step};
}

static inline Rows rows_reversed(Rows rows) {
    return (Rows){rows.layout, rows.columns, rows.first + (rows.count - 1) * rows.step, rows.count,
                  -rows.step};
}

// Makes their values, whose tensors share the table's memory.
void rows_load(Rows rows, Value *values);

// If the same constructors have made all of them, describes them without variants. Else false.
bool rows_drop_variants(Rows *rows);

// Copies what they hold in one column, whose rows have `bytes` each.
void rows_copy_column(Rows rows, size_t column, size_t bytes, char *to);
