// Saving a model to a file, or as bytes.
#include "python/native/arguments.h"

typedef struct Entries {
    baton_entry *items;
    Arguments *examples;
    size_t count;
} Entries;

// From a tuple of pairs: a function, and its arguments or None.
static bool entries_read(Entries *entries, PyObject *pairs) {
    size_t count = (size_t)PyTuple_Size(pairs);
    entries->items = calloc(count + 1, sizeof *entries->items);
    entries->examples = calloc(count + 1, sizeof *entries->examples);
    if (!entries->items || !entries->examples)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        baton_entry *entry = &entries->items[i];
        Arguments *example = &entries->examples[entries->count++];
        PyObject *given;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, (Py_ssize_t)i), "O&O", function_of,
                              &entry->function, &given) ||
            (given != Py_None && !arguments_for(example, entry->function, given)))
            return false;
        entry->arguments = example->values;
    }
    return true;
}

static void entries_free(Entries *entries) {
    for (size_t i = 0; i < entries->count; i++)
        arguments_free(&entries->examples[i]);
    free(entries->examples);
    free(entries->items);
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *args) {
    baton_model *model;
    const char *path, *target;
    PyObject *pairs, *result = NULL;
    Entries entries = {0};
    int strips;
    if (PyArg_ParseTuple(args, "O&yO!zp", model_of, &model, &path, &PyTuple_Type, &pairs, &target,
                         &strips) &&
        entries_read(&entries, pairs)) {
        baton_error *error = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        bool is_saved = baton_save(model, path, entries.items, entries.count, target,
                                   strips ? BATON_STRIP : 0, &error);
        PyEval_RestoreThread(thread);
        result = is_saved ? Py_NewRef(Py_None) : raise_error(error);
    }
    entries_free(&entries);
    return result;
}

static PyObject *serialise(PyObject *Py_UNUSED(module), PyObject *args) {
    baton_model *model;
    PyObject *pairs, *result = NULL;
    Entries entries = {0};
    if (PyArg_ParseTuple(args, "O&O!", model_of, &model, &PyTuple_Type, &pairs) &&
        entries_read(&entries, pairs)) {
        baton_error *error = NULL;
        size_t size = 0;
        PyThreadState *thread = PyEval_SaveThread();
        char *bytes =
            baton_serialise(model, entries.items, entries.count, BATON_STRIP, &size, &error);
        PyEval_RestoreThread(thread);
        result = bytes ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : raise_error(error);
        baton_free(bytes);
    }
    entries_free(&entries);
    return result;
}

PyMethodDef saving_methods[] = {
    {"save", save, METH_VARARGS, NULL},
    {"serialise", serialise, METH_VARARGS, NULL},
    {0},
};
