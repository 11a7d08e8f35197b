// Models: loading them, binding their weights, and finding their functions.
#include "api/handles.h"
#include "base/report.h"
#include "driver/crossing.h"
#include "lang/print/printer.h"

// ---- Making and freeing

typedef struct Making {
    baton_model *model;
    const void *request;
    void (*fill)(baton_model *model, const void *request);
} Making;

static void fill_model(void *context) {
    const Making *making = context;
    baton_model *model = making->model;
    making->fill(model, making->request);
    size_t count = model->program ? model->program->parsed->definitions.count : 1;
    model->functions = allocate_array(count, sizeof *model->functions);
}

static void fill_noting_reads(void *context) {
    Error *error = protect_noting_reads(&((Making *)context)->model->files, fill_model, context);
    if (error)
        raise_error(error);
}

static void make_with_resources(void *context) {
    Making *making = context;
    making->model->resources = resources_new();
    Error *error = protect_with_resources(making->model->resources, fill_noting_reads, making);
    if (error)
        raise_error(error);
}

// A new model that `fill` completes, and that gets what is held meanwhile.
static baton_model *model_handle(void (*fill)(baton_model *model, const void *request),
                                 const void *request) {
    baton_model *model = allocate_root(sizeof *model);
    model->users = 1;
    Error *error = protect(make_with_resources, &(Making){model, request, fill});
    if (!error)
        return model;
    baton_model_free(model);
    raise_error(error);
}

void baton_model_free(baton_model *model) {
    if (model && --model->users == 0)
        free_handle(model, model->resources);
}

static void take_options(baton_model *model, const void *options) {
    model->options = *(const RunOptions *)options;
}

const baton_function *lone_function(const Definition *entry, RunOptions options) {
    baton_function *function = NEW_WITH(baton_function, .entry = entry);
    function->model = model_handle(take_options, &options);
    function->model->functions[0] = function;
    return function;
}

// ---- Loading

typedef struct Loading {
    const char *name;
    const void *bytes;
    size_t size;
    bool is_in_memory;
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
    model->options = load_backends(&options);
    model->program = loading->is_in_memory ? program_from_bytes(name, loading->bytes, loading->size)
                                           : program_read(name);
    model->parameter_arrays = array_pool_read(options.parameter_files, true);
    Text warnings = {0};
    report_errors_as(&warnings, model->program->warnings, REPORT_TEXT);
    Definitions own = model->program->checked->definitions;
    own.count = model->program->parsed->definitions.count;
    report_errors_as(&warnings, array_pool_check_use(model->parameter_arrays, own, name),
                     REPORT_TEXT);
    model->warnings = text_string(&warnings);
}

static void *load_model(const void *request) { return model_handle(load, request); }

baton_model *baton_load(const char *path, const char *const *options, baton_error **error) {
    return serve(load_model, &(Loading){path, .options = options}, NULL, error);
}

baton_model *baton_load_memory(const char *name, const void *bytes, size_t size,
                               const char *const *options, baton_error **error) {
    return serve(load_model, &(Loading){name, size ? bytes : "", size, true, options}, NULL, error);
}

const char *baton_warnings(const baton_model *model) { return model->warnings; }

// ---- Binding

typedef struct Weights {
    const baton_model *original;
    const char *const *names;
    baton_value *const *values;
    size_t count;
} Weights;

typedef struct Trial {
    Value weight;
    const Variable *parameter;
} Trial;

static void try_weight(void *context) {
    const Trial *trial = context;
    value_conform(trial->weight, trial->parameter, &(NamedSizes){0});
}

// Each weight must fit somewhere. Another function may mean something else by the same name.
static void check_weights(const baton_model *model, const Weights *weights) {
    Map fitting = {0}, errors = {0};
    EACH(i, model->program->parsed->definitions) {
        Variables parameters =
            model->program->checked->definitions.items[i]->function->function.parameters;
        EACH(k, parameters) {
            const char *name = parameter_name(parameters.items[k]);
            const Value *weight = map_get(&model->weights, name);
            Error *error =
                weight ? speculate(try_weight, &(Trial){*weight, parameters.items[k]}) : NULL;
            map_set(error ? &errors : &fitting, name, error ? (void *)error : name);
        }
    }
    for (size_t i = 0; i < weights->count; i++) {
        const char *name = weights->names[i];
        if (map_get(&fitting, name))
            continue;
        if (map_get(&errors, name))
            raise_error(map_get(&errors, name));
        Suggestion suggestion = {.written = name};
        for (size_t slot = 0; slot < fitting.capacity; slot++)
            if (fitting.entries[slot].key)
                suggestion_offer(&suggestion, fitting.entries[slot].key);
        fail(NOWHERE, "no function of %s has the parameter %s%s", model->program->source->name,
             name_string('%', name), suggestion_text(&suggestion, "%"));
    }
}

static void model_inherit(baton_model *model, const baton_model *original) {
    resources_keep(model->resources, original->resources);
    model->borrows = original->borrows;
    model->program = original->program;
    model->files = original->files;
    model->options = original->options;
    model->parameter_arrays = original->parameter_arrays;
    model->warnings = original->warnings;
    model->weights = original->weights;
    model->weights.entries =
        duplicate(original->weights.entries, original->weights.capacity * sizeof(MapEntry));
}

static void bind(baton_model *model, const void *request) {
    const Weights *weights = request;
    model_inherit(model, weights->original);
    for (size_t i = 0; i < weights->count; i++) {
        const char *name = weights->names[i];
        const baton_value *value = weights->values[i];
        if (!name || !value)
            fail(NOWHERE, "the %s of weight %zu is NULL", name ? "value" : "name", i);
        resources_keep(model->resources, value->resources);
        model->borrows |= value->borrows;
        Value constant = value_as_constant(value->value);
        map_set(&model->weights, string_copy(name, strlen(name)),
                duplicate(&constant, sizeof constant));
    }
    check_weights(model, weights);
}

static void *bind_model(const void *request) { return model_handle(bind, request); }

baton_model *baton_bind(const baton_model *model, const char *const *names,
                        baton_value *const *values, size_t count, baton_error **error) {
    return serve(bind_model, &(Weights){model, names, values, count}, NULL, error);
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
    model_inherit(model, offloading->original);
    model->options.accelerators =
        accelerators_with(model->options.accelerators, offloading->backend);
}

static void *offload_model(const void *request) { return model_handle(offload, request); }

baton_model *baton_offload(const baton_model *model, const baton_backend *backend,
                           baton_error **error) {
    return serve(offload_model, &(Offloading){model, backend}, NULL, error);
}

// ---- Functions

static void bind_weights(void *context) {
    baton_function *function = context;
    const baton_model *model = function->model;
    Variables parameters = parameters_of(function);
    const Value **weights = NEW_ARRAY(const Value *, parameters.count);
    NamedSizes sizes = {0};
    array_pool_reserve(model->parameter_arrays, parameters);
    EACH(i, parameters) {
        const Value *bound = map_get(&model->weights, parameter_name(parameters.items[i]));
        Value value;
        if (bound)
            value = value_conform(*bound, parameters.items[i], &sizes);
        if (bound || array_pool_take(model->parameter_arrays, parameters.items[i], &value))
            weights[i] = duplicate(&value, sizeof value);
    }
    function->entry = bind_parameters(function->entry, weights);
    function->weights = (WeightList){weights, parameters.count, parameters.count};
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
    baton_function *function = NEW_WITH(
        baton_function, model, .entry = model->program->checked->definitions.items[search->index]);
    function->defect = speculate(bind_weights, function);
    model->functions[search->index] = function;
}

static void *function_at(const void *request) {
    const Search *search = request;
    with_global_lock(make_function, (void *)search);
    return search->model->functions[search->index];
}

const baton_function *baton_function_at(const baton_model *model, size_t index) {
    if (index >= model->program->parsed->definitions.count)
        return NULL;
    const baton_function *known = model->functions[index];
    return known ? known : serve(function_at, &(Search){(baton_model *)model, index}, NULL, NULL);
}

const baton_function *function_of(const baton_model *model, const Definition *checked) {
    size_t index = 0;
    while (model->program->checked->definitions.items[index] != checked)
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
    const baton_function *function =
        function_of(model, program_entry(model->program, naming->name ? naming->name : "main"));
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
