// A result is walked with a stack of its own, since a tree may be far deeper than C's stack.
#include "python/native/results.h"

PyObject *shape_from(const DLTensor *tensor) {
    PyObject *shape = PyTuple_New(tensor->ndim);
    for (int axis = 0; shape && axis < tensor->ndim; axis++) {
        PyObject *size = PyLong_FromLongLong(tensor->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size))
            Py_CLEAR(shape);
    }
    return shape;
}

PyObject *array_from(const DLTensor *tensor) {
    PyObject *shape = shape_from(tensor), *dtype = numpy_dtype(tensor->dtype);
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(imports.empty, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    Py_buffer buffer;
    if (!array || PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE)) {
        Py_XDECREF(array);
        return NULL;
    }
    if (buffer.len)
        memcpy(buffer.buf, (const char *)tensor->data + tensor->byte_offset, (size_t)buffer.len);
    PyBuffer_Release(&buffer);
    return array;
}

// A tuple, list or constructor whose parts are being converted.
typedef struct Level {
    baton_value *value;
    PyObject *parts; // a list of those that are done
    bool holds_option;
} Level;

typedef struct Walk {
    Level *levels;
    size_t depth, capacity;
    PyObject *result;
} Walk;

static bool is_made_by(const baton_value *value, const char *constructor, size_t count) {
    const char *name = baton_value_constructor(value);
    return name && !strcmp(name, constructor) && baton_value_count(value) == count;
}

// Takes over the object, which is NULL if making it has failed.
static bool finish(Walk *walk, PyObject *object) {
    if (!object || !walk->depth)
        return (walk->result = object);
    bool is_added = !PyList_Append(walk->levels[walk->depth - 1].parts, object);
    Py_DECREF(object);
    return is_added;
}

static PyObject *data_from(const Level *level) {
    if (is_made_by(level->value, "None", 0))
        return Py_NewRef(Py_None);
    // Without its Some, Some(None) could not be told from None.
    if (is_made_by(level->value, "Some", 1) && !level->holds_option)
        return PySequence_GetItem(level->parts, 0);
    PyObject *name = text_from(baton_value_constructor(level->value));
    PyObject *all =
        name && !PyList_Insert(level->parts, 0, name) ? PyList_AsTuple(level->parts) : NULL;
    PyObject *data = all ? PyObject_CallObject(imports.data, all) : NULL;
    Py_XDECREF(name);
    Py_XDECREF(all);
    return data;
}

static void drop_level(Walk *walk) {
    Level *level = &walk->levels[--walk->depth];
    baton_value_free(level->value);
    Py_XDECREF(level->parts);
}

static bool ascend(Walk *walk) {
    const Level *level = &walk->levels[walk->depth - 1];
    baton_kind kind = baton_value_kind(level->value);
    PyObject *object = kind == BATON_LIST    ? Py_NewRef(level->parts)
                       : kind == BATON_TUPLE ? PyList_AsTuple(level->parts)
                                             : data_from(level);
    drop_level(walk);
    return finish(walk, object);
}

static bool descend(Walk *walk, baton_value *value) {
    // A small result whose parts are shared can be a huge one in Python.
    Level *levels = walk->depth && PyErr_CheckSignals()
                        ? NULL
                        : with_room(walk->levels, walk->depth, &walk->capacity, sizeof *levels);
    if (!levels) {
        baton_value_free(value);
        return false;
    }
    walk->levels = levels;
    if (walk->depth && (is_made_by(value, "None", 0) || is_made_by(value, "Some", 1)))
        levels[walk->depth - 1].holds_option = true;
    levels[walk->depth++] = (Level){.value = value, .parts = PyList_New(0)};
    return levels[walk->depth - 1].parts;
}

// Takes over the value, and finishes a tensor or opens a level.
static bool start(Walk *walk, baton_value *value) {
    PyObject *object = NULL;
    switch (baton_value_kind(value)) {
    case BATON_TENSOR: object = array_from(baton_value_tensor(value)); break;
    case BATON_TUPLE:
    case BATON_LIST:
    case BATON_DATA: return descend(walk, value);
    case BATON_ANY:
    case BATON_OPAQUE:
        PyErr_SetString(imports.error,
                        "the result holds a function or a reference, which cannot leave a model");
    }
    baton_value_free(value);
    return finish(walk, object);
}

static bool step(Walk *walk) {
    const Level *level = &walk->levels[walk->depth - 1];
    size_t done = (size_t)PyList_Size(level->parts);
    if (done == baton_value_count(level->value))
        return ascend(walk);
    baton_error *error = NULL;
    baton_value *part = baton_value_part(level->value, done, &error);
    return part ? start(walk, part) : (bool)raise_error(error);
}

PyObject *result_from(baton_value *value) {
    Walk walk = {0};
    bool is_fine = start(&walk, value);
    while (is_fine && walk.depth)
        is_fine = step(&walk);
    while (walk.depth)
        drop_level(&walk);
    free(walk.levels);
    return walk.result;
}
