// The structure of a value, down to the shapes of its tensors: what native code is specialised on.
#pragma once

#include "lang/type.h"

typedef enum FormKind {
    FORM_TENSOR,   // or a scalar: a *leaf*
    FORM_COMPOUND, // a tuple, or data made by one constructor
    FORM_EMPTY_LIST,
    FORM_ANY, // native code does not look inside
} FormKind;

typedef struct Form {
    FormKind kind;
    Tensor tensor;      // without data; `derived` is set if it must be a constant
    bool has_any_rows;  // its first size may differ from that of `tensor`
    const DataTag *tag; // NULL for a tuple
    VECTOR(struct Form *) fields;
} Form;

typedef VECTOR(Form *) Forms;

// How many parts a form may have. What lies beyond them is FORM_ANY.
enum { FORM_PART_LIMIT = 64 };

Form *form_of(Value value, bool keeps_constants);

// FORM_ANY unless it is a scalar, or tuples of scalars.
Form *form_of_type(const Type *type);

// Whether it has only leaves and compounds.
bool form_is_plain(const Form *form);
bool form_fits(const Form *form, Value value);

// Appends the leaves, from left to right.
void form_leaves(Form *form, Forms *leaves);

// Stores the addresses of the leaves of a value that fits, and returns their end.
const Value **value_leaves(const Form *form, const Value *value, const Value **leaves);

// A table has one array for each leaf of a plain form, and a value in each row.

void table_store(const Form *form, void *const *columns, int64_t row, Value value);

// Makes the values in `count` rows. Their tensors share the table's memory.
void table_load(const Form *form, void *const *columns, int64_t count, Value *values);
