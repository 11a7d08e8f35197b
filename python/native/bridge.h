// What all parts of the extension share: Python's stable ABI, the Python objects that they use,
// and the library's errors as exceptions.
//
// As everywhere in CPython, a function that returns NULL or false has set an exception.
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include "api/baton.h"

#include <Python.h>
#include <stdlib.h>
#include <string.h>

enum { DTYPE_CODES = BATON_DL_BOOL + 1, DTYPE_WIDTHS = 4 };

// Set once, when the module is imported.
typedef struct Imports {
    PyObject *ndarray, *empty, *elements_type;
    PyObject *dtypes[DTYPE_CODES][DTYPE_WIDTHS]; // numpy's, by DLPack's code and log2 of the bytes
    PyObject *data, *as_array, *misfit;
    PyObject *error, *argument_error, *timeout, *out_of_memory;
} Imports;

extern Imports imports;

// Borrowed.
static inline PyObject *numpy_dtype(DLDataType dtype) {
    return imports.dtypes[dtype.code][__builtin_ctz(dtype.bits / 8)];
}

// Frees the error, and returns NULL.
void *raise_error(baton_error *error);

// The library's texts are UTF-8, except for what they quote. NULL gives None.
PyObject *text_from(const char *text);

// Frees the text. If that is NULL, it raises the error.
PyObject *text_or_error(char *text, baton_error *error);

// Makes room for one more item in a vector from `malloc`. Returns its new address.
void *with_room(void *items, size_t count, size_t *capacity, size_t item_size);

// The names of the capsules. A function's context is its model's capsule, which it keeps alive.
#define MODEL_CAPSULE "baton.model"
#define FUNCTION_CAPSULE "baton.function"

// Converters for "O&".
int model_of(PyObject *capsule, void *model);
int function_of(PyObject *capsule, void *function);

extern PyMethodDef model_methods[], call_methods[], saving_methods[], stream_methods[];
