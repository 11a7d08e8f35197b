// Streams. The library takes a frame as bare elements, so its types and ranks are checked here.
#include "python/native/arguments.h"
#include "python/native/results.h"

#define STREAM_CAPSULE "baton.stream"

// A parameter that is not fed.
typedef struct Input {
    size_t parameter;
    baton_type type; // with the element type of the first frame
    PyObject *shape;
} Input;

typedef struct Stream {
    baton_stream *stream;
    PyObject *function; // its capsule
    bool is_busy;       // a thread is using it, perhaps without the GIL
    size_t count;
    Input inputs[];
} Stream;

static const baton_function *function_in(const Stream *self) {
    return PyCapsule_GetPointer(self->function, FUNCTION_CAPSULE);
}

static void release_stream(PyObject *capsule) {
    Stream *self = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    baton_stream_free(self->stream);
    for (size_t i = 0; i < self->count; i++)
        Py_XDECREF(self->inputs[i].shape);
    Py_DECREF(self->function);
    free(self);
}

// Takes over the stream; if that is NULL, it raises the error. The result has no inputs yet.
static PyObject *wrap(baton_stream *stream, baton_error *error, PyObject *function, size_t room) {
    if (!stream)
        return raise_error(error);
    Stream *self = calloc(1, sizeof *self + room * sizeof(Input));
    PyObject *capsule =
        self ? PyCapsule_New(self, STREAM_CAPSULE, release_stream) : PyErr_NoMemory();
    if (!self || !capsule) {
        baton_stream_free(stream);
        free(self);
        return NULL;
    }
    self->stream = stream;
    self->function = Py_NewRef(function);
    return capsule;
}

static int idle_stream_of(PyObject *capsule, void *found) {
    Stream *self = *(Stream **)found = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (self && self->is_busy)
        PyErr_SetString(imports.error, "the stream is in use; give each thread a clone of its own");
    return self && !self->is_busy;
}

// From a tuple of pairs, in which the names stay. The vector is the caller's to free.
static baton_feed *feeds_of(PyObject *pairs) {
    baton_feed *feeds = calloc((size_t)PyTuple_Size(pairs) + 1, sizeof *feeds);
    if (!feeds)
        return (baton_feed *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        Py_ssize_t output;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "ns", &output, &feeds[i].input)) {
            free(feeds);
            return NULL;
        }
        feeds[i].output = (size_t)output;
    }
    return feeds;
}

static bool is_fed(const baton_feed *feed, const char *name) {
    while (feed->input && strcmp(feed->input, name) != 0)
        feed++;
    return feed->input;
}

static bool note_inputs(Stream *self, const Arguments *first, const baton_feed *feeds) {
    const baton_function *function = function_in(self);
    for (size_t i = 0; i < first->count; i++) {
        if (is_fed(feeds, baton_parameter_name(function, i)))
            continue;
        const DLTensor *tensor = baton_value_tensor(first->values[i]);
        const char *text = baton_parameter_type(function, i)->text;
        Input *input = &self->inputs[self->count++];
        *input = (Input){i, {BATON_TENSOR, text, .dtype = tensor->dtype}, shape_from(tensor)};
        if (!input->shape)
            return false;
    }
    return true;
}

static PyObject *stream_new(PyObject *Py_UNUSED(module), PyObject *args) {
    const baton_function *function;
    PyObject *given, *pairs, *capsule = NULL;
    Py_ssize_t reserve;
    long long capacity;
    baton_feed *feeds;
    if (!PyArg_ParseTuple(args, "O&OO!Ln", function_of, &function, &given, &PyTuple_Type, &pairs,
                          &capacity, &reserve) ||
        !(feeds = feeds_of(pairs)))
        return NULL;
    Arguments first = {.is_copied = true};
    if (arguments_for(&first, function, given)) {
        size_t feed_count = (size_t)PyTuple_Size(pairs);
        baton_error *error = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        baton_stream *stream =
            baton_stream_new_growing(function, first.values, first.count, feeds, feed_count,
                                     capacity, (size_t)reserve, &error);
        PyEval_RestoreThread(thread);
        capsule = wrap(stream, error, PyTuple_GetItem(args, 0), first.count);
    }
    if (capsule && !note_inputs(PyCapsule_GetPointer(capsule, STREAM_CAPSULE), &first, feeds))
        Py_CLEAR(capsule);
    arguments_free(&first);
    free(feeds);
    return capsule;
}

static bool is_within(const DLTensor *tensor, PyObject *largest) {
    bool fits = tensor->ndim == PyTuple_Size(largest);
    for (int axis = 0; fits && axis < tensor->ndim; axis++)
        fits = tensor->shape[axis] <= PyLong_AsLongLong(PyTuple_GetItem(largest, axis));
    return fits;
}

// Ellipsis stands for the value that the stream was made with.
static bool read_input(const Stream *self, const Input *input, PyObject *given, Arguments *frame,
                       const void **elements, const int64_t **sizes) {
    if (!given || given == Py_Ellipsis)
        return given;
    const char *name = baton_parameter_name(function_in(self), input->parameter);
    if (!arguments_add(frame, name, &input->type, given))
        return false;
    const DLTensor *tensor = baton_value_tensor(frame->values[frame->count - 1]);
    *elements = (const char *)tensor->data + tensor->byte_offset;
    *sizes = tensor->shape;
    if (is_within(tensor, input->shape))
        return true;
    PyObject *shape = shape_from(tensor);
    if (shape)
        PyErr_Format(imports.argument_error, "`%s` has shape %R, but the stream was made for %R",
                     name, shape, input->shape);
    Py_XDECREF(shape);
    return false;
}

// A state that grows, or is no tensor, stays inside.
static PyObject *output_from(const Stream *self, const DLTensor *fields, size_t index) {
    bool is_shown = fields[index].dtype.bits && !baton_stream_grows(self->stream, index);
    return is_shown ? array_from(&fields[index]) : Py_NewRef(Py_None);
}

static PyObject *push(Stream *self, const void *const *elements, const int64_t *const *shapes) {
    baton_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const DLTensor *fields = baton_stream_push_shorter(self->stream, elements, shapes, &error);
    PyEval_RestoreThread(thread);
    if (!fields)
        return raise_error(error);
    const baton_type *type = baton_result_type(function_in(self));
    if (type->kind != BATON_TUPLE)
        return output_from(self, fields, 0);
    PyObject *result = PyTuple_New((Py_ssize_t)type->count);
    for (size_t i = 0; result && i < type->count; i++) {
        PyObject *array = output_from(self, fields, i);
        if (!array || PyTuple_SetItem(result, (Py_ssize_t)i, array))
            Py_CLEAR(result);
    }
    return result;
}

static PyObject *stream_push(PyObject *Py_UNUSED(module), PyObject *args) {
    Stream *self;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O&O", idle_stream_of, &self, &given))
        return NULL;
    const void **elements = calloc(2 * self->count + 1, sizeof *elements);
    if (!elements)
        return PyErr_NoMemory();
    const int64_t **shapes = (const int64_t **)(elements + self->count);
    self->is_busy = true;
    Arguments frame = {0};
    bool is_read = true;
    for (size_t i = 0; is_read && i < self->count; i++)
        is_read = read_input(self, &self->inputs[i], PyTuple_GetItem(given, (Py_ssize_t)i), &frame,
                             &elements[i], &shapes[i]);
    PyObject *result = is_read ? push(self, elements, shapes) : NULL;
    arguments_free(&frame);
    free(elements);
    self->is_busy = false;
    return result;
}

static PyObject *stream_reset(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Stream *self;
    if (!idle_stream_of(capsule, &self))
        return NULL;
    baton_stream_reset(self->stream);
    Py_RETURN_NONE;
}

static PyObject *stream_clone(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Stream *self;
    if (!idle_stream_of(capsule, &self))
        return NULL;
    baton_error *error = NULL;
    self->is_busy = true;
    PyThreadState *thread = PyEval_SaveThread();
    baton_stream *stream = baton_stream_clone(self->stream, &error);
    PyEval_RestoreThread(thread);
    self->is_busy = false;
    PyObject *result = wrap(stream, error, self->function, self->count);
    Stream *clone = result ? PyCapsule_GetPointer(result, STREAM_CAPSULE) : NULL;
    for (; clone && clone->count < self->count; clone->count++) {
        clone->inputs[clone->count] = self->inputs[clone->count];
        Py_INCREF(self->inputs[clone->count].shape);
    }
    return result;
}

PyMethodDef stream_methods[] = {
    {"stream_new", stream_new, METH_VARARGS, NULL},
    {"stream_push", stream_push, METH_VARARGS, NULL},
    {"stream_reset", stream_reset, METH_O, NULL},
    {"stream_clone", stream_clone, METH_O, NULL},
    {0},
};
