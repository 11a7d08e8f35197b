// Streams and groups of them. The library takes a frame as bare elements, so its types and ranks
// are checked here.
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
    baton_stream *stream; // one of these two is NULL
    baton_group *group;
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
    baton_group_free(self->group);
    for (size_t i = 0; i < self->count; i++)
        Py_XDECREF(self->inputs[i].shape);
    Py_DECREF(self->function);
    free(self);
}

// Takes over the stream or the group; without either, it raises the error. The result has no inputs
// yet.
static PyObject *wrap(baton_stream *stream, baton_group *group, baton_error *error,
                      PyObject *function, size_t room) {
    if (!stream && !group)
        return raise_error(error);
    Stream *self = calloc(1, sizeof *self + room * sizeof(Input));
    PyObject *capsule =
        self ? PyCapsule_New(self, STREAM_CAPSULE, release_stream) : PyErr_NoMemory();
    if (!self || !capsule) {
        baton_stream_free(stream);
        baton_group_free(group);
        free(self);
        return NULL;
    }
    self->stream = stream;
    self->group = group;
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
    Py_ssize_t reserve, size; // of a group, or 0
    long long capacity;
    baton_feed *feeds;
    if (!PyArg_ParseTuple(args, "O&OO!Lnn", function_of, &function, &given, &PyTuple_Type, &pairs,
                          &capacity, &reserve, &size) ||
        !(feeds = feeds_of(pairs)))
        return NULL;
    Arguments first = {.is_copied = true};
    if (arguments_for(&first, function, given)) {
        size_t feed_count = (size_t)PyTuple_Size(pairs);
        baton_error *error = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        baton_stream *stream =
            size ? NULL
                 : baton_stream_new_growing(function, first.values, first.count, feeds, feed_count,
                                            capacity, (size_t)reserve, &error);
        baton_group *group =
            size ? baton_group_new(function, first.values, first.count, feeds, feed_count,
                                   (size_t)size, (size_t)reserve, &error)
                 : NULL;
        PyEval_RestoreThread(thread);
        capsule = wrap(stream, group, error, PyTuple_GetItem(args, 0), first.count);
    }
    if (capsule && !note_inputs(PyCapsule_GetPointer(capsule, STREAM_CAPSULE), &first, feeds))
        Py_CLEAR(capsule);
    arguments_free(&first);
    free(feeds);
    return capsule;
}

// The members of a group that take part in a push.
typedef struct Members {
    size_t *numbers, count;
} Members;

// A stream's frame may be shorter than its first. A group's has a whole row for each member.
static bool fits(const DLTensor *tensor, PyObject *first, const Members *members) {
    int added = members != NULL;
    bool is_fit = tensor->ndim == PyTuple_Size(first) + added &&
                  (!members || (size_t)tensor->shape[0] == members->count);
    for (int axis = added; is_fit && axis < tensor->ndim; axis++) {
        int64_t size = PyLong_AsLongLong(PyTuple_GetItem(first, axis - added));
        is_fit = members ? tensor->shape[axis] == size : tensor->shape[axis] <= size;
    }
    return is_fit;
}

// Ellipsis stands for the value that the stream was made with.
static bool read_input(const Stream *self, const Input *input, PyObject *given, Arguments *frame,
                       const Members *members, const void **elements, const int64_t **sizes) {
    if (!given || given == Py_Ellipsis)
        return given;
    const char *name = baton_parameter_name(function_in(self), input->parameter);
    if (!arguments_add(frame, name, &input->type, given))
        return false;
    const DLTensor *tensor = baton_value_tensor(frame->values[frame->count - 1]);
    *elements = (const char *)tensor->data + tensor->byte_offset;
    *sizes = tensor->shape;
    if (fits(tensor, input->shape, members))
        return true;
    PyObject *shape = shape_from(tensor);
    if (shape && members)
        PyErr_Format(imports.argument_error,
                     "`%s` has shape %R, but needs a row of shape %R for each of the %zu members",
                     name, shape, input->shape, members->count);
    else if (shape)
        PyErr_Format(imports.argument_error, "`%s` has shape %R, but the stream was made for %R",
                     name, shape, input->shape);
    Py_XDECREF(shape);
    return false;
}

// A state that grows, or is no tensor, stays inside.
static PyObject *output_from(const Stream *self, const DLTensor *fields, size_t index) {
    bool is_shown =
        fields[index].dtype.bits && (self->group || !baton_stream_grows(self->stream, index));
    return is_shown ? array_from(&fields[index]) : Py_NewRef(Py_None);
}

static PyObject *push(Stream *self, const Members *members, const void *const *elements,
                      const int64_t *const *shapes) {
    baton_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const DLTensor *fields =
        members ? baton_group_push(self->group, members->numbers, members->count, elements, &error)
                : baton_stream_push_shorter(self->stream, elements, shapes, &error);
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

static PyObject *push_frame(Stream *self, const Members *members, PyObject *given) {
    const void **elements = calloc(2 * self->count + 1, sizeof *elements);
    if (!elements)
        return PyErr_NoMemory();
    const int64_t **shapes = (const int64_t **)(elements + self->count);
    self->is_busy = true;
    Arguments frame = {0};
    bool is_read = true;
    for (size_t i = 0; is_read && i < self->count; i++)
        is_read = read_input(self, &self->inputs[i], PyTuple_GetItem(given, (Py_ssize_t)i), &frame,
                             members, &elements[i], &shapes[i]);
    PyObject *result = is_read ? push(self, members, elements, shapes) : NULL;
    arguments_free(&frame);
    free(elements);
    self->is_busy = false;
    return result;
}

static PyObject *stream_push(PyObject *Py_UNUSED(module), PyObject *args) {
    Stream *self;
    PyObject *given;
    return PyArg_ParseTuple(args, "O&O", idle_stream_of, &self, &given)
               ? push_frame(self, NULL, given)
               : NULL;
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
    PyObject *result = wrap(stream, NULL, error, self->function, self->count);
    Stream *clone = result ? PyCapsule_GetPointer(result, STREAM_CAPSULE) : NULL;
    for (; clone && clone->count < self->count; clone->count++) {
        clone->inputs[clone->count] = self->inputs[clone->count];
        Py_INCREF(self->inputs[clone->count].shape);
    }
    return result;
}

// ---- Groups

static PyObject *refuse_member(Py_ssize_t member) {
    return PyErr_Format(imports.argument_error, "the group has no member %zd", member);
}

static PyObject *group_push(PyObject *Py_UNUSED(module), PyObject *args) {
    Stream *self;
    PyObject *numbers, *given;
    if (!PyArg_ParseTuple(args, "O&O!O", idle_stream_of, &self, &PyTuple_Type, &numbers, &given))
        return NULL;
    size_t count = (size_t)PyTuple_Size(numbers);
    Members members = {calloc(count + 1, sizeof(size_t)), 0};
    if (!members.numbers)
        return PyErr_NoMemory();
    while (members.count < count && !PyErr_Occurred()) {
        Py_ssize_t number = PyLong_AsSsize_t(PyTuple_GetItem(numbers, (Py_ssize_t)members.count));
        if (number < 0 && !PyErr_Occurred())
            refuse_member(number);
        members.numbers[members.count++] = (size_t)number;
    }
    PyObject *result = PyErr_Occurred() ? NULL : push_frame(self, &members, given);
    free(members.numbers);
    return result;
}

static PyObject *group_join(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Stream *self;
    size_t member;
    if (!idle_stream_of(capsule, &self))
        return NULL;
    return baton_group_join(self->group, &member)
               ? PyLong_FromSize_t(member)
               : PyErr_Format(imports.error, "the group is full");
}

static PyObject *change_member(PyObject *args, bool (*change)(baton_group *group, size_t member)) {
    Stream *self;
    Py_ssize_t member;
    if (!PyArg_ParseTuple(args, "O&n", idle_stream_of, &self, &member))
        return NULL;
    return change(self->group, (size_t)member) ? Py_NewRef(Py_None) : refuse_member(member);
}

static PyObject *group_leave(PyObject *Py_UNUSED(module), PyObject *args) {
    return change_member(args, baton_group_leave);
}
static PyObject *group_reset(PyObject *Py_UNUSED(module), PyObject *args) {
    return change_member(args, baton_group_reset);
}

PyMethodDef stream_methods[] = {
    {"group_push", group_push, METH_VARARGS, NULL},
    {"group_join", group_join, METH_O, NULL},
    {"group_leave", group_leave, METH_VARARGS, NULL},
    {"group_reset", group_reset, METH_VARARGS, NULL},
    {"stream_new", stream_new, METH_VARARGS, NULL},
    {"stream_push", stream_push, METH_VARARGS, NULL},
    {"stream_reset", stream_reset, METH_O, NULL},
    {"stream_clone", stream_clone, METH_O, NULL},
    {0},
};
