// Finding, describing, calling and profiling a function.
#include "python/native/arguments.h"
#include "python/native/job.h"
#include "python/native/results.h"

static void release_function(PyObject *capsule) {
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *args) {
    baton_model *model;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", model_of, &model, &name))
        return NULL;
    baton_error *error = NULL;
    const baton_function *function = baton_find(model, name, &error);
    if (!function)
        return raise_error(error);
    PyObject *capsule = PyCapsule_New((void *)function, FUNCTION_CAPSULE, release_function);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(PyTuple_GetItem(args, 0)));
    return capsule;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const baton_function *function;
    if (!function_of(capsule, &function))
        return NULL;
    size_t count = baton_parameter_count(function);
    PyObject *parameters = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; parameters && i < count; i++) {
        PyObject *pair = Py_BuildValue("NN", text_from(baton_parameter_name(function, i)),
                                       text_from(baton_parameter_type(function, i)->text));
        if (!pair || PyList_SetItem(parameters, (Py_ssize_t)i, pair))
            Py_CLEAR(parameters);
    }
    if (!parameters)
        return NULL;
    return Py_BuildValue("NN", parameters, text_from(baton_result_type(function)->text));
}

typedef struct Call {
    Job job;
    const baton_function *function;
    Arguments arguments;
    int format;
} Call;

// `args` holds the function, its arguments, both limits, and for a profile the format.
static void *run_call(Call *call, PyObject *args) {
    PyObject *given;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "O&Odn|i", function_of, &call->function, &given, &call->job.seconds,
                          &bytes, &call->format))
        return NULL;
    call->job.bytes = (size_t)bytes;
    bool is_ready = arguments_for(&call->arguments, call->function, given);
    void *result = is_ready ? run_job(&call->job) : NULL;
    arguments_free(&call->arguments);
    return result;
}

static void *make_call(const Job *job, baton_control *control, baton_error **error) {
    const Call *call = (const Call *)job;
    return baton_call(call->function, call->arguments.values, call->arguments.count, control,
                      error);
}

static void discard_value(void *value) { baton_value_free(value); }

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *args) {
    baton_value *result = run_call(&(Call){.job = {make_call, discard_value, 0, 0}}, args);
    return result ? result_from(result) : NULL;
}

static void *make_profile(const Job *job, baton_control *control, baton_error **error) {
    const Call *call = (const Call *)job;
    return baton_profile(call->function, call->arguments.values, call->arguments.count, control,
                         (baton_format)call->format, error);
}

static PyObject *profile(PyObject *Py_UNUSED(module), PyObject *args) {
    char *text = run_call(&(Call){.job = {make_profile, baton_free, 0, 0}}, args);
    return text ? text_or_error(text, NULL) : NULL;
}

PyMethodDef call_methods[] = {
    {"find", find, METH_VARARGS, NULL},
    {"describe", describe, METH_O, NULL},
    {"call", call, METH_VARARGS, NULL},
    {"profile", profile, METH_VARARGS, NULL},
    {0},
};
