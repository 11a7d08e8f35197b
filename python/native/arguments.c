// A value is walked with a stack of its own, since a tree may be far deeper than C's stack.
#include "python/native/arguments.h"

// Only a list that holds itself is likely to reach this.
enum { DEPTH_LIMIT = 2000000 };
enum { RANK_LIMIT = 64, ALIGNMENT = 64, LEVELS_NAMED = 8 };

// A tuple, list or constructor whose parts are being converted.
typedef struct Level {
    baton_kind kind;
    PyObject *constructor; // its name
    PyObject *parts;       // a tuple
    size_t next;
    const baton_type *const *types; // of the parts; of a list, one for all; NULL if any will do
    bool is_implied;                // a Some that Python does not write
} Level;

// Finished values wait in `arguments`, until the level that they are parts of ends.
typedef struct Walk {
    Arguments *arguments;
    const char *name;
    Level *levels;
    size_t depth, capacity;
} Walk;

static const baton_type ANY_TYPE = {.kind = BATON_ANY, .text = "a value"};

// As Python would spell the part that is being converted: state[0].fields[1].
static PyObject *path_of(const Walk *walk) {
    size_t first = walk->depth > LEVELS_NAMED ? walk->depth - LEVELS_NAMED : 0;
    PyObject *path = PyUnicode_FromFormat("%s%s", walk->name, first ? "..." : "");
    for (size_t i = first; path && i < walk->depth; i++) {
        const Level *level = &walk->levels[i];
        if (level->is_implied)
            continue;
        PyObject *longer = PyUnicode_FromFormat(
            "%U%s[%zu]", path, level->kind == BATON_DATA ? ".fields" : "", level->next - 1);
        Py_DECREF(path);
        path = longer;
    }
    return path;
}

// Takes over `fact`, which says what was given. `cure` may be NULL.
static bool refuse(const Walk *walk, const baton_type *type, PyObject *fact, PyObject *cure) {
    PyObject *path = fact ? path_of(walk) : NULL;
    if (path)
        PyErr_Format(imports.argument_error, "`%U` %U, but must be %s%s%V", path, fact, type->text,
                     cure ? "; " : "", cure, "");
    Py_XDECREF(path);
    Py_XDECREF(fact);
    return false;
}

static bool refuse_class(const Walk *walk, const baton_type *type, PyObject *given,
                         const char *advice) {
    PyObject *class = PyType_GetName(Py_TYPE(given)), *cure = PyUnicode_FromString(advice);
    if (class && cure)
        refuse(walk, type, PyUnicode_FromFormat("is of type %U", class), cure);
    Py_XDECREF(class);
    Py_XDECREF(cure);
    return false;
}

// Turns the Misfit that has been raised into an error that names the parameter.
static bool refuse_misfit(const Walk *walk, const baton_type *type) {
    if (!PyErr_ExceptionMatches(imports.misfit))
        return false;
    PyObject *class, *misfit, *trace, *fact, *cure = NULL;
    PyErr_Fetch(&class, &misfit, &trace);
    PyErr_NormalizeException(&class, &misfit, &trace);
    PyObject *said = PyObject_GetAttrString(misfit, "args");
    if (said && PyArg_ParseTuple(said, "U|U", &fact, &cure))
        refuse(walk, type, Py_NewRef(fact), cure);
    Py_XDECREF(said);
    Py_XDECREF(class);
    Py_XDECREF(misfit);
    Py_XDECREF(trace);
    return false;
}

// Takes over the value; if that is NULL, it raises the error.
static bool finish(Arguments *arguments, baton_value *value, baton_error *error) {
    if (!value)
        return raise_error(error);
    baton_value **values =
        with_room(arguments->values, arguments->count, &arguments->capacity, sizeof(baton_value *));
    if (!values) {
        baton_value_free(value);
        return false;
    }
    arguments->values = values;
    values[arguments->count++] = value;
    return true;
}

// ---- Tensors

typedef struct View {
    Py_buffer buffer;
    DLTensor tensor;
    int64_t shape[RANK_LIMIT], strides[RANK_LIMIT];
} View;

// DLPack's code for a format of the `struct` module in the machine's byte order, or -1.
static int code_of_format(const char *format) {
    format += *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (!format[0] || format[1])
        return -1;
    return strchr("fde", *format)     ? kDLFloat
           : strchr("ilqbh", *format) ? kDLInt
           : strchr("ILQBH", *format) ? kDLUInt
           : *format == '?'           ? BATON_DL_BOOL
                                      : -1;
}

// False, without an exception, unless the library can read the array as it is, as that type.
static bool view_open(View *view, PyObject *array, const baton_type *type) {
    Py_buffer *buffer = &view->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO)) {
        PyErr_Clear();
        return false;
    }
    int code = code_of_format(buffer->format);
    DLDataType dtype = {(uint8_t)code, (uint8_t)(8 * buffer->itemsize), 1};
    bool fits = code >= 0 && buffer->ndim <= RANK_LIMIT &&
                (type->kind == BATON_ANY ||
                 (dtype.code == type->dtype.code && dtype.bits == type->dtype.bits));
    for (int axis = 0; fits && axis < buffer->ndim; axis++) {
        view->shape[axis] = buffer->shape[axis];
        view->strides[axis] = buffer->strides[axis] / buffer->itemsize;
        fits = buffer->strides[axis] % buffer->itemsize == 0;
    }
    view->tensor =
        (DLTensor){buffer->buf, {kDLCPU, 0}, buffer->ndim, dtype, view->shape, view->strides, 0};
    if (!fits)
        PyBuffer_Release(buffer);
    return fits;
}

typedef struct Copy {
    DLManagedTensor managed;
    int64_t shape[RANK_LIMIT];
} Copy;

static void delete_copy(DLManagedTensor *managed) {
    free(managed->dl_tensor.data);
    free(managed);
}

static bool add_copy(Arguments *arguments, View *view) {
    Copy *copy = malloc(sizeof *copy);
    void *data = aligned_alloc(ALIGNMENT, ((size_t)view->buffer.len / ALIGNMENT + 1) * ALIGNMENT);
    if (!copy || !data || PyBuffer_ToContiguous(data, &view->buffer, view->buffer.len, 'C')) {
        free(copy);
        free(data);
        return PyErr_NoMemory();
    }
    memcpy(copy->shape, view->shape, view->tensor.ndim * sizeof *view->shape);
    copy->managed = (DLManagedTensor){
        {data, view->tensor.device, view->tensor.ndim, view->tensor.dtype, copy->shape, NULL, 0},
        .deleter = delete_copy};
    baton_error *error = NULL;
    baton_value *value = baton_from_dlpack(&copy->managed, &error);
    return finish(arguments, value, error);
}

static bool add_borrowed(Arguments *arguments, const View *view) {
    if (!arguments->lenders && !(arguments->lenders = PyList_New(0)))
        return false;
    if (PyList_Append(arguments->lenders, view->buffer.obj))
        return false;
    baton_error *error = NULL;
    baton_value *value = baton_tensor(&view->tensor, &error);
    return finish(arguments, value, error);
}

static bool add_tensor(const Walk *walk, const baton_type *type, PyObject *given) {
    View view;
    if ((PyObject *)Py_TYPE(given) != imports.ndarray || !view_open(&view, given, type)) {
        PyObject *dtype = type->kind == BATON_ANY ? Py_None : numpy_dtype(type->dtype);
        PyObject *array = PyObject_CallFunctionObjArgs(imports.as_array, given, dtype, NULL);
        if (!array)
            return refuse_misfit(walk, type);
        bool is_open = view_open(&view, array, type);
        Py_DECREF(array);
        if (!is_open)
            return refuse_class(walk, type, given, "its elements cannot be read");
    }
    Arguments *arguments = walk->arguments;
    bool is_added =
        arguments->is_copied ? add_copy(arguments, &view) : add_borrowed(arguments, &view);
    PyBuffer_Release(&view.buffer);
    return is_added;
}

// ---- Values with parts

static void level_free(Level *level) {
    Py_XDECREF(level->constructor);
    Py_XDECREF(level->parts);
}

// Takes over the level's objects, which are NULL if making them has failed.
static bool descend(Walk *walk, Level level) {
    Level *levels = NULL;
    if (walk->depth == DEPTH_LIMIT)
        PyErr_Format(imports.argument_error, "`%s` holds itself, or is more than %d levels deep",
                     walk->name, DEPTH_LIMIT);
    else if (level.parts && (level.kind != BATON_DATA || level.constructor) &&
             !PyErr_CheckSignals())
        levels = with_room(walk->levels, walk->depth, &walk->capacity, sizeof *levels);
    if (!levels) {
        level_free(&level);
        return false;
    }
    walk->levels = levels;
    levels[walk->depth++] = level;
    return true;
}

// Makes one value of the innermost level's parts.
static bool ascend(Walk *walk) {
    Level level = walk->levels[--walk->depth];
    Arguments *arguments = walk->arguments;
    arguments->count -= level.next;
    baton_value **parts = level.next ? arguments->values + arguments->count : NULL;
    baton_error *error = NULL;
    baton_value *value = level.kind == BATON_TUPLE ? baton_tuple(parts, level.next, &error)
                         : level.kind == BATON_LIST
                             ? baton_list(parts, level.next, &error)
                             : baton_data(PyUnicode_AsUTF8AndSize(level.constructor, NULL), parts,
                                          level.next, &error);
    for (size_t i = 0; i < level.next; i++)
        baton_value_free(parts[i]);
    level_free(&level);
    return finish(arguments, value, error);
}

static bool start_sequence(Walk *walk, baton_kind kind, const baton_type *type, PyObject *given) {
    if (!PyTuple_Check(given) && !PyList_Check(given))
        return refuse_class(walk, type, given, kind == BATON_LIST ? "pass a list" : "pass a tuple");
    PyObject *parts = PySequence_Tuple(given);
    Py_ssize_t count = parts ? PyTuple_Size(parts) : 0;
    if (parts && type->kind == BATON_TUPLE && (size_t)count != type->count) {
        Py_DECREF(parts);
        return refuse(walk, type, PyUnicode_FromFormat("has length %zd", count), NULL);
    }
    const baton_type *const *types = type->kind == BATON_ANY ? NULL : type->parts;
    return descend(walk, (Level){kind, .parts = parts, .types = types});
}

static const baton_constructor *find_constructor(const baton_constructor *all, const char *name) {
    for (; all->name; all++)
        if (!strcmp(all->name, name))
            return all;
    return NULL;
}

// A level for a `Data`. Anything else is None, or the content of a Some.
static Level level_of_data(PyObject *given) {
    Level level = {BATON_DATA, .is_implied = !PyObject_TypeCheck(given, (void *)imports.data)};
    if (level.is_implied) {
        level.constructor = PyUnicode_FromString(given == Py_None ? "None" : "Some");
        level.parts = PyTuple_Pack(given != Py_None, given);
    } else if ((level.constructor = PyObject_GetAttrString(given, "constructor"))) {
        level.parts = PyObject_GetAttrString(given, "fields");
    }
    return level;
}

// Gives the level the types of its constructor's fields.
static bool type_fields(const Walk *walk, Level *level, const baton_type *type, PyObject *given) {
    const char *name;
    if (!level->constructor || !level->parts || !PyArg_Parse(level->constructor, "s", &name))
        return false;
    Py_ssize_t count = PyTuple_Size(level->parts);
    if (count < 0 || type->kind == BATON_ANY)
        return count >= 0;
    baton_error *error = NULL;
    const baton_constructor *all = baton_constructors(type, &error);
    if (!all)
        return raise_error(error);
    const baton_constructor *found = find_constructor(all, name);
    if (level->is_implied && (!found || found->count != (size_t)count))
        return refuse_class(walk, type, given, "pass a baton.Data(constructor, *fields)");
    if (!found)
        return refuse(walk, type, PyUnicode_FromFormat("has the constructor `%s`", name), NULL);
    if (found->count != (size_t)count)
        return refuse(walk, type,
                      PyUnicode_FromFormat("gives `%s` %zd field%s in place of %zu", name, count,
                                           count == 1 ? "" : "s", found->count),
                      NULL);
    level->types = found->fields;
    return true;
}

static bool start_data(Walk *walk, const baton_type *type, PyObject *given) {
    Level level = level_of_data(given);
    if (type_fields(walk, &level, type, given))
        return descend(walk, level);
    level_free(&level);
    return false;
}

// The kind that a Python value gets when its parameter is generic.
static baton_kind natural_kind(PyObject *given) {
    if (given == Py_None || PyObject_TypeCheck(given, (void *)imports.data))
        return BATON_DATA;
    return PyTuple_Check(given) ? BATON_TUPLE : PyList_Check(given) ? BATON_LIST : BATON_TENSOR;
}

// Finishes a tensor, or opens a level.
static bool start(Walk *walk, const baton_type *type, PyObject *given) {
    baton_kind kind = type->kind == BATON_ANY ? natural_kind(given) : type->kind;
    switch (kind) {
    case BATON_TENSOR: return add_tensor(walk, type, given);
    case BATON_TUPLE:
    case BATON_LIST: return start_sequence(walk, kind, type, given);
    case BATON_DATA: return start_data(walk, type, given);
    case BATON_ANY:
    case BATON_OPAQUE: break;
    }
    return refuse_class(walk, type, given, "no function or reference can be passed in");
}

static bool step(Walk *walk) {
    Level *level = &walk->levels[walk->depth - 1];
    if (level->next == (size_t)PyTuple_Size(level->parts))
        return ascend(walk);
    size_t index = level->next++;
    const baton_type *type =
        level->types ? level->types[level->kind == BATON_LIST ? 0 : index] : &ANY_TYPE;
    return start(walk, type, PyTuple_GetItem(level->parts, (Py_ssize_t)index));
}

bool arguments_add(Arguments *arguments, const char *name, const baton_type *type,
                   PyObject *given) {
    Walk walk = {.arguments = arguments, .name = name};
    bool is_fine = start(&walk, type, given);
    while (is_fine && walk.depth)
        is_fine = step(&walk);
    while (walk.depth)
        level_free(&walk.levels[--walk.depth]);
    free(walk.levels);
    return is_fine;
}

bool arguments_for(Arguments *arguments, const baton_function *function, PyObject *given) {
    size_t count = baton_parameter_count(function);
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(given, (Py_ssize_t)i);
        if (!item || !arguments_add(arguments, baton_parameter_name(function, i),
                                    baton_parameter_type(function, i), item))
            return false;
    }
    return true;
}

void arguments_free(Arguments *arguments) {
    for (size_t i = 0; i < arguments->count; i++)
        baton_value_free(arguments->values[i]);
    free(arguments->values);
    Py_XDECREF(arguments->lenders);
}
