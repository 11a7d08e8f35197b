// Handles of models and of their functions.
#include "api/handles.h"
#include "base/report.h"

// ---- Making and freeing

typedef struct Making {
    void (*fill)(baton_model *model, const void *request);
    const void *request;
    baton_model *model;
} Making;

static void fill_model(void *context) {
    const Making *making = context;
    baton_model *model = making->model;
    making->fill(model, making->request);
    model->functions =
        allocate_array(model->loaded.program->parsed->definitions.count, sizeof *model->functions);
}

// A new handle that `fill` completes. It owns the resources that are added meanwhile.
static void *make_model(const void *request) {
    Making making = *(const Making *)request;
    baton_model *model = making.model = allocate_root(sizeof *model);
    model->users = 1;
    Error *error = protect_with_new_resources(&model->resources, fill_model, &making);
    if (!error)
        return model;
    baton_model_free(model);
    raise_error(error);
}

void baton_model_free(baton_model *model) {
    if (!model || --model->users != 0)
        return;
    free_handle(model, model->resources);
    if (!heap_enter(THIS_FRAME)) {
        memory_trim();
        heap_leave();
    }
}

// ---- Loading

typedef struct Loading {
    const char *name;
    const void *bytes;
    size_t size;
    const char *const *options;
} Loading;

static void load(baton_model *model, const void *request) {
    const Loading *loading = request;
    if (!loading->name || (loading->size && !loading->bytes))
        fail(NOWHERE, "the model's %s is NULL", loading->name ? "memory" : "name");
    LoadOptions options = {0};
    for (const char *const *option = loading->options; option && *option; option++)
        load_option(&options, *option);
    const char *name = string_copy(loading->name, strlen(loading->name));
    model->loaded = model_load(name, loading->bytes, loading->size, &options);
    model_settle(&model->loaded);
    Text warnings = {0};
    report_errors_as(&warnings, model->loaded.program->warnings, REPORT_TEXT);
    report_errors_as(&warnings, model->loaded.unused_arrays, REPORT_TEXT);
    model->warnings = text_string(&warnings);
}

baton_model *baton_load(const char *path, const char *const *options, baton_error **error) {
    return serve(make_model, &(Making){load, &(Loading){path, .options = options}, NULL}, NULL,
                 error);
}

baton_model *baton_load_memory(const char *name, const void *bytes, size_t size,
                               const char *const *options, baton_error **error) {
    Loading loading = {name, size ? bytes : "", size, options};
    return serve(make_model, &(Making){load, &loading, NULL}, NULL, error);
}

const char *baton_warnings(const baton_model *model) { return model->warnings; }

// ---- Binding

typedef struct Weights {
    const baton_model *original;
    const char *const *names;
    baton_value *const *values;
    size_t count;
} Weights;

static void inherit(baton_model *model, const baton_model *original) {
    resources_keep(model->resources, original->resources);
    model->loaded = original->loaded;
    model->borrows = original->borrows;
    model->warnings = original->warnings;
}

typedef struct Rebinding {
    Model *model;
    const Weight *weights;
    size_t count;
} Rebinding;

static void bind_loaded(void *context) {
    const Rebinding *self = context;
    *self->model = model_bind(self->model, self->weights, self->count);
}

static void bind(baton_model *model, const void *request) {
    const Weights *given = request;
    inherit(model, given->original);
    Weight *weights = NEW_ARRAY(Weight, given->count);
    for (size_t i = 0; i < given->count; i++) {
        const char *name = given->names[i];
        const baton_value *value = given->values[i];
        if (!name || !value)
            fail(NOWHERE, "the %s of weight %zu is NULL", name ? "value" : "name", i);
        resources_keep(model->resources, value->resources);
        model->borrows |= value->borrows;
        weights[i] = (Weight){string_copy(name, strlen(name)), value->value};
    }
    with_lock(LOCK_SHARED, bind_loaded, &(Rebinding){&model->loaded, weights, given->count});
}

baton_model *baton_bind(const baton_model *model, const char *const *names,
                        baton_value *const *values, size_t count, baton_error **error) {
    return serve(make_model, &(Making){bind, &(Weights){model, names, values, count}, NULL}, NULL,
                 error);
}

typedef struct Unbinding {
    const baton_function *function;
    baton_value **weights;
} Unbinding;

static void unbind(baton_model *model, const void *request) {
    const Unbinding *unbinding = request;
    const baton_function *function = unbinding->function;
    require_sound(function);
    inherit(model, function->model);
    Value weights;
    model->loaded = model_unbind(&model->loaded,
                                 (Export){function->entry, .weights = function->weights}, &weights);
    model->warnings = "";
    *unbinding->weights = value_handle(weights);
}

baton_model *baton_unbind(const baton_function *function, baton_value **weights,
                          baton_error **error) {
    return serve(make_model, &(Making){unbind, &(Unbinding){function, weights}, NULL}, NULL, error);
}

// ---- Outside backends

typedef struct Offloading {
    const baton_model *original;
    const baton_backend *backend;
} Offloading;

static void offload(baton_model *model, const void *request) {
    const Offloading *offloading = request;
    if (!offloading->backend)
        fail(NOWHERE, "the backend is NULL");
    inherit(model, offloading->original);
    model->loaded.options.accelerators =
        accelerators_with(model->loaded.options.accelerators, offloading->backend);
}

baton_model *baton_offload(const baton_model *model, const baton_backend *backend,
                           baton_error **error) {
    return serve(make_model, &(Making){offload, &(Offloading){model, backend}, NULL}, NULL, error);
}

// ---- Functions

static void bind_weights(void *context) {
    baton_function *function = context;
    Export bound = model_export(&function->model->loaded, function->entry);
    function->entry = bound.entry;
    function->weights = bound.weights;
}

typedef struct Search {
    baton_model *model;
    size_t index;
} Search;

static void make_function(void *context) {
    const Search *search = context;
    baton_model *model = search->model;
    if (model->functions[search->index])
        return;
    baton_function *function =
        NEW_WITH(baton_function, model,
                 .entry = model->loaded.program->checked->definitions.items[search->index]);
    function->defect = speculate(bind_weights, function);
    model->functions[search->index] = function;
}

static void *function_at(const void *request) {
    const Search *search = request;
    with_lock(LOCK_SHARED, make_function, (void *)search);
    return search->model->functions[search->index];
}

const baton_function *baton_function_at(const baton_model *model, size_t index) {
    if (index >= model->loaded.program->parsed->definitions.count)
        return NULL;
    const baton_function *known = model->functions[index];
    return known ? known : serve(function_at, &(Search){(baton_model *)model, index}, NULL, NULL);
}

static const baton_function *function_of(const baton_model *model, const Definition *checked) {
    size_t index = 0;
    while (model->loaded.program->checked->definitions.items[index] != checked)
        index++;
    const baton_function *function = model->functions[index];
    return function ? function : function_at(&(Search){(baton_model *)model, index});
}

void require_sound(const baton_function *function) {
    if (function->defect)
        raise_error(duplicate(function->defect, sizeof(Error)));
}

typedef struct Naming {
    const baton_model *model;
    const char *name;
} Naming;

static void *find_function(const void *request) {
    const Naming *naming = request;
    const baton_model *model = naming->model;
    const baton_function *function = function_of(
        model, program_entry(model->loaded.program, naming->name ? naming->name : "main"));
    require_sound(function);
    return (void *)function;
}

const baton_function *baton_find(const baton_model *model, const char *name, baton_error **error) {
    return serve(find_function, &(Naming){model, name}, NULL, error);
}

const char *baton_function_name(const baton_function *function) { return function->entry->name; }

size_t baton_parameter_count(const baton_function *function) {
    return parameters_of(function).count;
}

const char *baton_parameter_name(const baton_function *function, size_t index) {
    Variables parameters = parameters_of(function);
    return index < parameters.count ? parameter_name(parameters.items[index]) : NULL;
}
