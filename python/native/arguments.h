// Python's values to the library's, guided by the types of the parameters.
#pragma once

#include "python/native/bridge.h"

// Starts as zeros, but for `is_copied`.
typedef struct Arguments {
    bool is_copied; // the values own their elements
    baton_value **values;
    size_t count, capacity;
    PyObject *lenders; // otherwise, a list that keeps alive the arrays whose elements they borrow
} Arguments;

bool arguments_add(Arguments *arguments, const char *name, const baton_type *type, PyObject *given);

// `given` is a tuple with an item for each parameter.
bool arguments_for(Arguments *arguments, const baton_function *function, PyObject *given);

void arguments_free(Arguments *arguments);
