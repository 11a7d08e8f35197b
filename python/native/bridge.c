// The module `baton._native`, whose functions _native.pyi lists, and what its parts share.
#include "python/native/bridge.h"

#include "python/native/results.h"
#include "python/native/signals.h"

Imports imports;

static bool import(const char *from, const char *name, PyObject **found) {
    PyObject *module = PyImport_ImportModule(from);
    *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *found;
}

static bool import_dtypes(void) {
    static const struct {
        int code;
        const char *names[DTYPE_WIDTHS];
    } rows[] = {
        {kDLInt, {"int8", "int16", "int32", "int64"}},
        {kDLUInt, {"uint8", "uint16", "uint32", "uint64"}},
        {kDLFloat, {NULL, "float16", "float32", "float64"}},
        {BATON_DL_BOOL, {"bool"}},
    };
    PyObject *dtype;
    bool is_fine = import("numpy", "dtype", &dtype);
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        for (size_t width = 0; is_fine && width < DTYPE_WIDTHS; width++) {
            PyObject **slot = &imports.dtypes[rows[row].code][width];
            if (rows[row].names[width])
                is_fine = (*slot = PyObject_CallFunction(dtype, "s", rows[row].names[width]));
        }
    }
    Py_XDECREF(dtype);
    return is_fine;
}

static bool import_all(void) {
    return import("numpy", "ndarray", &imports.ndarray) &&
           import("numpy", "empty", &imports.empty) && import_dtypes() &&
           (imports.elements_type = elements_type_new()) &&
           import("baton._values", "Data", &imports.data) &&
           import("baton._values", "as_array", &imports.as_array) &&
           import("baton._values", "Misfit", &imports.misfit) &&
           import("baton._errors", "Error", &imports.error) &&
           import("baton._errors", "ArgumentError", &imports.argument_error) &&
           import("baton._errors", "Timeout", &imports.timeout) &&
           import("baton._errors", "OutOfMemory", &imports.out_of_memory);
}

PyObject *text_from(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace")
                : Py_NewRef(Py_None);
}

PyObject *text_or_error(char *text, baton_error *error) {
    PyObject *result = text ? text_from(text) : raise_error(error);
    baton_free(text);
    return result;
}

static PyObject *exception_class(baton_cause cause) {
    switch (cause) {
    case BATON_FAULT:
    case BATON_CANCELLED: break;
    case BATON_TIMED_OUT: return imports.timeout;
    case BATON_OUT_OF_MEMORY: return imports.out_of_memory;
    }
    return imports.error;
}

static PyObject *position_from(size_t position) {
    return position ? PyLong_FromSize_t(position) : Py_NewRef(Py_None);
}

void *raise_error(baton_error *error) {
    PyObject *class = exception_class(error->cause);
    PyObject *file = error->file ? PyUnicode_DecodeFSDefault(error->file) : Py_NewRef(Py_None);
    PyObject *exception = PyObject_CallFunction(
        class, "NNNNN", text_from(error->message), file, position_from(error->line),
        position_from(error->column), text_from(error->report));
    if (exception)
        PyErr_SetObject(class, exception);
    Py_XDECREF(exception);
    baton_error_free(error);
    return NULL;
}

void *with_room(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    void *moved = realloc(items, (2 * count + 4) * item_size);
    if (!moved)
        return PyErr_NoMemory();
    *capacity = 2 * count + 4;
    return moved;
}

int model_of(PyObject *capsule, void *model) {
    return (*(baton_model **)model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE)) != NULL;
}

int function_of(PyObject *capsule, void *function) {
    return (*(baton_function **)function = PyCapsule_GetPointer(capsule, FUNCTION_CAPSULE)) != NULL;
}

// Nothing can be raised from here, so a Ctrl-C that arrives meanwhile is left for the call's end.
static void write_to_stderr(void *Py_UNUSED(context), const char *line) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *file = Py_XNewRef(PySys_GetObject("stderr")), *text = text_from(line);
    if (file && text && PyFile_WriteObject(text, file, Py_PRINT_RAW) &&
        PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
    Py_XDECREF(text);
    Py_XDECREF(file);
    PyGILState_Release(state);
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "baton._native", .m_size = -1,
                                     .m_methods = model_methods};
    PyObject *module = import_all() && signals_prepare() ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, call_methods) ||
                   PyModule_AddFunctions(module, saving_methods) ||
                   PyModule_AddFunctions(module, stream_methods) ||
                   PyModule_AddStringConstant(module, "version", baton_version())))
        Py_CLEAR(module);
    if (module)
        baton_on_print(write_to_stderr, NULL);
    return module;
}
