// What is typed at a prompt: declarations, bindings and expressions, in any order.
#pragma once

#include "base/map.h"
#include "lang/ir.h"
#include "lang/parse/import.h"

// The name that an expression on its own is bound to.
#define RESULT_NAME "it"

// A run of declarations, which may mention each other, or one binding. A `let` with a tuple on its
// left is several bindings, of which the first has no name.
typedef struct Item {
    Module *declarations; // NULL for a binding
    Binding binding;
    bool is_expression; // it stands on its own, and is bound to RESULT_NAME
    bool is_closed;     // a `;` follows it
} Item;

typedef struct Entry {
    const Source *source;
    Imports imports; // which come before the items, wherever they are written
    VECTOR(Item) items;
    Map texts; // Definition or DataType -> the Location of all its text, from the comment above it
} Entry;

// The variables that are bound before the entry: any map whose keys are their names. A use of one,
// or of a named one that an earlier item binds, is a free variable of that name in the tree.
//
// Reads from `start` bytes into the source. An error has `is_incomplete` if more lines may cure it.
Entry parse_entry(const Source *source, size_t start, const Map *bound);
