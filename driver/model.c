#include "driver/model.h"

#include "driver/marshal.h"
#include "driver/small_weights.h"
#include "driver/types.h"
#include "driver/weights.h"
#include "lang/print/printer.h"
#include "lang/rewrite.h"
#include "lang/settle.h"
#include "passes/weights/encode.h"
#include "runtime/files/file_kind.h"

// ---- Loading

typedef struct Loading {
    const char *name;
    const void *bytes;
    size_t size;
    const LoadOptions *options;
    Model model;
} Loading;

static void read_files(void *context) {
    Loading *loading = context;
    Model *model = &loading->model;
    model->options = load_backends(loading->options);
    model->program = loading->bytes
                         ? program_from_bytes(loading->name, loading->bytes, loading->size)
                         : program_read(loading->name);
    model->parameter_arrays = array_pool_read(loading->options->parameter_files, true);
}

Model model_load(const char *name, const void *bytes, size_t size, const LoadOptions *options) {
    Loading loading = {name, bytes, size, .options = options};
    Model *model = &loading.model;
    with_reads_noted(&model->files, read_files, &loading);
    model->unused_arrays =
        array_pool_check_use(model->parameter_arrays, program_definitions(model->program), name);
    WeightOptions asked = model->options.weights;
    check_kept_names(model, asked);
    if (asked.codes) {
        SmallWeights weights = model_small_weights(model, asked, NULL, 0);
        model->small_weight_count = weights.count;
        model_shrink(model, weights);
    }
    return *model;
}

void model_settle(const Model *model) {
    const Program *program = program_base(model->program);
    Definitions trees = {0};
    PUSH_ALL(trees, program->parsed->definitions);
    PUSH_ALL(trees, program->checked->definitions);
    settle_definitions(trees);
    memory_trim(); // loading may have replaced the weights by smaller or rearranged ones
}

// ---- Weights

typedef struct Trial {
    Value weight;
    const Variable *parameter;
} Trial;

static void try_weight(void *context) {
    const Trial *trial = context;
    value_conform(trial->weight, trial->parameter, &(NamedSizes){0});
}

// Each weight must fit somewhere. Another function may mean something else by the same name.
static void check_weights(const Model *model, const Weight *weights, size_t count) {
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
    for (size_t i = 0; i < count; i++) {
        const char *name = weights[i].name;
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

Model model_bind(const Model *model, const Weight *weights, size_t count) {
    Model bound = *model;
    bound.weights = map_copy(&model->weights);
    Weight *constants = duplicate(weights, count * sizeof *weights);
    for (size_t i = 0; i < count; i++) {
        constants[i].value = value_as_constant(weights[i].value);
        map_set(&bound.weights, weights[i].name, &constants[i].value);
    }
    check_weights(&bound, weights, count);
    if (!count || !model->options.weights.codes)
        return bound;
    SmallWeights small = model_small_weights(&bound, model->options.weights, constants, count);
    for (size_t i = 0; i < count; i++)
        constants[i].value = value_with_small_weights(constants[i].value, small);
    return bound;
}

static void note_weights(Map *named, Variables parameters, WeightList weights) {
    EACH(i, weights)
        if (weights.items[i])
            map_set(named, parameter_name(parameters.items[i]), weights.items[i]);
}

static Value copy_part(Rewriter *rewriter, Value part, const Type *type) {
    (void)rewriter, (void)type;
    return part.kind == VALUE_TENSOR ? value_tensor(tensor_copy(part.tensor)) : part;
}

Model model_unbind(const Model *model, Export export, Value *weights) {
    const Program *program = model->program, *bare = program_unbound(program);
    const char *name = export.entry->name;
    Map named = {0};
    note_weights(&named, program_entry(program, name)->function->function.parameters,
                 export.weights);
    Variables parameters = module_find(bare->parsed, name)->function->function.parameters;
    for (size_t i = 0; program->compiled && i < program->compiled->exports.count; i++)
        if (string_equal(program->compiled->exports.items[i].entry->name, name))
            note_weights(&named, parameters, program->compiled->exports.items[i].weights);
    if (!named.count && file_kind(export.entry->location.source->name) == FILE_ONNX) {
        NamedArrays constants = extract_weights(bare, name, WEIGHTS_TO_TRAIN);
        EACH(i, constants) {
            Value value = value_tensor(constants.items[i].tensor);
            map_set(&named, constants.items[i].name, duplicate(&value, sizeof value));
        }
        bare =
            program_of_module(transcript_parse(transcript_of(bare->parsed), program->source->name));
        parameters = module_find(bare->parsed, name)->function->function.parameters;
    }
    Tuple *values = tuple_new(parameters.count, NULL);
    EACH(i, parameters) {
        const Value *weight = map_get(&named, parameter_name(parameters.items[i]));
        values->fields[i] = weight ? value_decoded(*weight) : value_unit();
    }
    *weights = value_rewrite(&(Rewriter){.visit = copy_part}, value_tuple(values), NULL);
    Model unbound = {bare, model->options, .parameter_arrays = array_pool_read((Strings){0}, true)};
    unbound.options.weights = (WeightOptions){0};
    return unbound;
}

// ---- Entries

Export model_export(const Model *model, const Definition *checked) {
    Variables parameters = checked->function->function.parameters;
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
        // The kernels of a .so are for the program as the optimiser makes it without these weights.
        if (weights[i] && checked->catalogue && !checked->is_optimised)
            checked = optimised_entry(checked, model->options.accelerators);
    }
    return (Export){bind_parameters(checked, weights),
                    .weights = {weights, parameters.count, parameters.count}};
}

static bool can_be_called(const Definition *definition) {
    Variables parameters = definition->function->function.parameters;
    EACH(i, parameters)
        if (type_holds_functions(parameters.items[i]->type))
            return false;
    return location_is_users(definition->location);
}

typedef struct Exporting {
    const Model *model;
    Export *export;
} Exporting;

static void bind_export(void *context) {
    const Exporting *exporting = context;
    *exporting->export = model_export(exporting->model, exporting->export->entry);
}

Exports model_default_exports(const Model *model) {
    const Program *program = model->program;
    Definitions all = program->checked->definitions;
    Map mentioned = {0}; // by another definition
    for (size_t i = 0; i < all.count && !program->compiled; i++) {
        Exprs nodes = expr_nodes(all.items[i]->function);
        EACH(k, nodes)
            if (nodes.items[k]->kind == EXPR_GLOBAL &&
                nodes.items[k]->global.definition != all.items[i])
                map_add_address(&mentioned, nodes.items[k]->global.definition);
    }
    Exports exports = {0};
    EACH(i, program->parsed->definitions) {
        const Definition *definition = all.items[i];
        if (program->compiled || string_equal(definition->name, "main") ||
            (!map_get_address(&mentioned, definition) && can_be_called(definition)))
            PUSH(exports, (Export){.entry = definition});
    }
    if (!exports.count)
        fail(NOWHERE, "%s has no @main, so name the definitions to save with --entry",
             program->source->name);
    // A definition that nobody asked for may mean something else by a weight's name. It then stays
    // unbound.
    EACH(i, exports) {
        Exporting exporting = {model, &exports.items[i]};
        Error *error = speculate(bind_export, &exporting);
        if (error && (exports.count == 1 || string_equal(exports.items[i].entry->name, "main")))
            raise_error(error);
    }
    return exports;
}
