// Loading, binding and describing a model. What may take long runs without the GIL.
#include "python/native/arguments.h"
#include "python/native/results.h"

static void release_model(PyObject *capsule) {
    baton_model_free(PyCapsule_GetPointer(capsule, MODEL_CAPSULE));
}

static PyObject *model_or_error(baton_model *model, baton_error *error) {
    if (!model)
        return raise_error(error);
    PyObject *capsule = PyCapsule_New(model, MODEL_CAPSULE, release_model);
    if (!capsule)
        baton_model_free(model);
    return capsule;
}

// The texts in a tuple of bytes, and then NULL. The vector is the caller's to free.
static const char **texts_of(PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **texts = calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &texts[i])) {
            free(texts);
            return NULL;
        }
    }
    return texts;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path, *bytes, **options;
    Py_ssize_t size;
    PyObject *flags;
    if (!PyArg_ParseTuple(args, "yz#O!", &path, &bytes, &size, &PyTuple_Type, &flags) ||
        !(options = texts_of(flags)))
        return NULL;
    baton_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    baton_model *model = bytes ? baton_load_memory(path, bytes, (size_t)size, options, &error)
                               : baton_load(path, options, &error);
    PyEval_RestoreThread(thread);
    free(options);
    return model_or_error(model, error);
}

// A dictionary from the name of each parameter to a capsule of its type in the first function that
// has it.
static PyObject *parameter_types(const baton_model *model) {
    PyObject *types = PyDict_New();
    const baton_function *function;
    for (size_t i = 0; types && (function = baton_function_at(model, i)); i++) {
        for (size_t k = 0; types && k < baton_parameter_count(function); k++) {
            const char *name = baton_parameter_name(function, k);
            bool is_main = !strcmp(baton_function_name(function), "main");
            if (!is_main && PyDict_GetItemString(types, name))
                continue;
            PyObject *type = PyCapsule_New((void *)baton_parameter_type(function, k), NULL, NULL);
            if (!type || PyDict_SetItemString(types, name, type))
                Py_CLEAR(types);
            Py_XDECREF(type);
        }
    }
    return types;
}

static bool add_weights(Arguments *weights, const baton_model *model, const char *const *names,
                        PyObject *values) {
    PyObject *types = parameter_types(model);
    bool is_fine = types;
    for (Py_ssize_t i = 0; is_fine && names[i]; i++) {
        PyObject *type = PyDict_GetItemString(types, names[i]);
        PyObject *value = PyTuple_GetItem(values, i);
        if (!type)
            PyErr_Format(imports.argument_error, "no function has a parameter `%s`", names[i]);
        is_fine = type && value &&
                  arguments_add(weights, names[i], PyCapsule_GetPointer(type, NULL), value);
    }
    Py_XDECREF(types);
    return is_fine;
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *args) {
    baton_model *model;
    PyObject *keys, *values, *result = NULL;
    const char **names;
    if (!PyArg_ParseTuple(args, "O&O!O", model_of, &model, &PyTuple_Type, &keys, &values) ||
        !(names = texts_of(keys)))
        return NULL;
    Arguments weights = {.is_copied = true};
    if (add_weights(&weights, model, names, values)) {
        baton_error *error = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        baton_model *bound = baton_bind(model, names, weights.values, weights.count, &error);
        PyEval_RestoreThread(thread);
        result = model_or_error(bound, error);
    }
    arguments_free(&weights);
    free(names);
    return result;
}

static PyObject *unbind(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const baton_function *function;
    if (!function_of(capsule, &function))
        return NULL;
    baton_error *error = NULL;
    baton_value *weights = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    baton_model *model = baton_unbind(function, &weights, &error);
    PyEval_RestoreThread(thread);
    if (!model)
        return raise_error(error);
    PyObject *handle = model_or_error(model, NULL);
    return Py_BuildValue("NN", handle, result_from(weights));
}

static PyObject *functions(PyObject *Py_UNUSED(module), PyObject *capsule) {
    baton_model *model;
    if (!model_of(capsule, &model))
        return NULL;
    Py_ssize_t count = 0;
    while (baton_function_at(model, (size_t)count))
        count++;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = text_from(baton_function_name(baton_function_at(model, (size_t)i)));
        if (!name || PyTuple_SetItem(names, i, name))
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *text(PyObject *Py_UNUSED(module), PyObject *capsule) {
    baton_model *model;
    if (!model_of(capsule, &model))
        return NULL;
    baton_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *printed = baton_text(model, &error);
    PyEval_RestoreThread(thread);
    return text_or_error(printed, error);
}

static PyObject *warnings(PyObject *Py_UNUSED(module), PyObject *capsule) {
    baton_model *model;
    return model_of(capsule, &model) ? text_from(baton_warnings(model)) : NULL;
}

static PyObject *operators(PyObject *Py_UNUSED(module), PyObject *capsule) {
    baton_model *model;
    if (!model_of(capsule, &model))
        return NULL;
    baton_error *error = NULL;
    baton_operator *rows = baton_operators(model, &error);
    if (!rows)
        return raise_error(error);
    PyObject *counts = PyDict_New();
    for (const baton_operator *row = rows; counts && row->name; row++) {
        PyObject *uses = PyLong_FromSize_t(row->uses);
        if (!uses || PyDict_SetItemString(counts, row->name, uses))
            Py_CLEAR(counts);
        Py_XDECREF(uses);
    }
    baton_free(rows);
    return counts;
}

PyMethodDef model_methods[] = {
    {"load", load, METH_VARARGS, NULL},     {"bind", bind, METH_VARARGS, NULL},
    {"unbind", unbind, METH_O, NULL},       {"functions", functions, METH_O, NULL},
    {"text", text, METH_O, NULL},           {"warnings", warnings, METH_O, NULL},
    {"operators", operators, METH_O, NULL}, {0},
};
