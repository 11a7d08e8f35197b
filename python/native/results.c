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

// ---- Large results, which become arrays without a copy

enum { LARGE_BYTES = 256 << 10, MOST_ADOPTED = 64 };

// The `base` of such an array.
typedef struct Elements {
    PyObject header;
    baton_value *value;
} Elements;

typedef struct Extent {
    char *start, *end;
} Extent;

static Extent extent_of(const DLTensor *tensor) {
    int64_t bytes = tensor->dtype.bits / 8;
    for (int axis = 0; axis < tensor->ndim; axis++)
        bytes *= tensor->shape[axis];
    char *start = (char *)tensor->data + tensor->byte_offset;
    return (Extent){start, start + bytes};
}

static int lend_elements(PyObject *self, Py_buffer *view, int flags) {
    Extent extent = extent_of(baton_value_tensor(((Elements *)self)->value));
    return PyBuffer_FillInfo(view, self, extent.start, extent.end - extent.start, false, flags);
}

static void free_elements(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    baton_value_free(((Elements *)self)->value);
    PyObject_Free(self);
    Py_DECREF(type);
}

PyObject *elements_type_new(void) {
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, lend_elements}, {Py_tp_dealloc, free_elements}, {0, NULL}};
    static PyType_Spec spec = {"baton._native.Elements", sizeof(Elements), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return PyType_FromSpec(&spec);
}

// Takes over the value.
static PyObject *array_over(baton_value *value) {
    Elements *elements = PyObject_New(Elements, (PyTypeObject *)imports.elements_type);
    if (!elements) {
        baton_value_free(value);
        return NULL;
    }
    elements->value = value;
    const DLTensor *tensor = baton_value_tensor(value);
    PyObject *shape = shape_from(tensor), *dtype = numpy_dtype(tensor->dtype);
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(imports.ndarray, shape, dtype, elements, NULL) : NULL;
    Py_XDECREF(shape);
    Py_DECREF(elements);
    return array;
}

// ---- Whole results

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
    Extent adopted[MOST_ADOPTED]; // the elements that arrays have taken over
    size_t adopted_count;
} Walk;

// Says whether an array may take over the tensor's elements: no two arrays may share any.
static bool adopt(Walk *walk, const baton_value *value) {
    Extent own = extent_of(baton_value_tensor(value));
    if (own.end - own.start < LARGE_BYTES || !baton_value_is_writable(value) ||
        walk->adopted_count == MOST_ADOPTED)
        return false;
    for (const Extent *other = walk->adopted; other < walk->adopted + walk->adopted_count; other++)
        if (own.start < other->end && other->start < own.end)
            return false;
    walk->adopted[walk->adopted_count++] = own;
    return true;
}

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
    case BATON_TENSOR:
        if (adopt(walk, value))
            return finish(walk, array_over(value));
        object = array_from(baton_value_tensor(value));
        break;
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
    Walk walk; // not zeroed as a whole, since `adopted` is large and most results are small
    walk.levels = NULL;
    walk.result = NULL;
    walk.depth = walk.capacity = walk.adopted_count = 0;
    bool is_fine = start(&walk, value);
    while (is_fine && walk.depth)
        is_fine = step(&walk);
    while (walk.depth)
        drop_level(&walk);
    free(walk.levels);
    return walk.result;
}
