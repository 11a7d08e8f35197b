// The library's values to Python's.
#pragma once

#include "python/native/bridge.h"

// A new numpy array with a copy of the dense elements. The tensor may be a constant of the model,
// or stand in a result twice, so only a copy is safe to write to.
PyObject *array_from(const DLTensor *tensor);

PyObject *shape_from(const DLTensor *tensor);

// Takes over the value.
PyObject *result_from(baton_value *value);

// The type of the objects that hold the elements of large results.
PyObject *elements_type_new(void);
