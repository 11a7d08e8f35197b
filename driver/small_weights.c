// Which constants are weights shows only once calls are inlined and loops are batched. So the
// passes first run on a copy of the program with stand-ins, which learn how products read them.
#include "driver/small_weights.h"

#include "driver/marshal.h"
#include "lang/rewrite.h"
#include "passes/passes.h"
#include "passes/weights/encode.h"

#include <fnmatch.h>

// ---- Going through tensors

typedef struct Visitor {
    // Gives the tensor that takes its place. `name` is NULL where it has none.
    const Tensor *(*visit)(struct Visitor *self, const Tensor *tensor, const char *name);
    Map map;          // by tensor
    const char *name; // of the value at hand
} Visitor;

static Value visit_part(Rewriter *rewriter, Value part, const Type *type) {
    (void)type;
    Visitor *self = rewriter->context;
    if (part.kind != VALUE_TENSOR || part.tensor->count < LEAST_ENCODED_COUNT)
        return part;
    const char *name =
        self->name ? string_format("%s%s", self->name, rewriter_path(rewriter)) : NULL;
    return value_tensor(self->visit(self, part.tensor, name));
}

static Value visit_value(Visitor *self, Value value, const char *name) {
    self->name = name;
    return value.kind == VALUE_SCALAR
               ? value
               : value_rewrite(&(Rewriter){visit_part, self, NULL}, value, NULL);
}

static void visit_constant(Visitor *self, Expr *expr, const char *name) {
    if (expr->kind != EXPR_CONSTANT || expr->constant.kind == VALUE_SCALAR)
        return;
    Value value = visit_value(self, expr->constant, name);
    if (value.tensor != expr->constant.tensor) // other threads may be reading the tree
        expr->constant = value;
}

static void visit_definitions(Visitor *self, Definitions definitions) {
    Exprs nodes = definition_nodes(definitions);
    EACH(i, nodes) {
        Expr *node = nodes.items[i];
        for (size_t k = 0; node->kind == EXPR_BLOCK && k < node->block.bindings.count; k++)
            visit_constant(self, node->block.bindings.items[k].value,
                           node->block.bindings.items[k].variable->name);
        visit_constant(self, node, NULL);
    }
}

static const Tensor *replace(Visitor *self, const Tensor *tensor, const char *name) {
    (void)name;
    const Tensor *other = map_get_address(&self->map, tensor);
    return other ? other : tensor;
}

static Visitor replacer_of(SmallWeights weights) {
    Visitor replacer = {.visit = replace};
    EACH(i, weights)
        map_set_address(&replacer.map, weights.items[i].plain, weights.items[i].small);
    return replacer;
}

static const Tensor *note_name(Visitor *self, const Tensor *tensor, const char *name) {
    if (name && !map_get_address(&self->map, tensor))
        map_set_address(&self->map, tensor, name);
    return tensor;
}

// ---- Choosing

// Finds the tensors that may be encoded, and how products read each.
typedef struct WeightSearch {
    Visitor visitor; // first, so that it leads back here; its map has the stand-ins
    WeightOptions options;
    Visitor names;
    SmallWeights candidates; // with their stand-ins
} WeightSearch;

static bool name_fits(const char *pattern, const char *name) {
    const char *rest = string_after(name, pattern);
    return (rest && (!*rest || *rest == '/')) || fnmatch(pattern, name, 0) == 0;
}

static const Tensor *give_stand_in(Visitor *visitor, const Tensor *tensor, const char *name) {
    WeightSearch *self = (WeightSearch *)visitor;
    bool is_candidate = tensor->rank > 1 &&
                        !(tensor_encoded(tensor) && !tensor_encoded(tensor)->codes) &&
                        (tensor->dtype == DTYPE_FLOAT32 || tensor->dtype == DTYPE_FLOAT16);
    note_name(&self->names, tensor, name);
    name = map_get_address(&self->names.map, tensor);
    EACH(i, self->options.kept)
        is_candidate &= !name || !name_fits(self->options.kept.items[i], name);
    if (is_candidate && !map_get_address(&visitor->map, tensor)) {
        PUSH(self->candidates, (SmallWeight){name, tensor, stand_in_weight(tensor)});
        map_set_address(&visitor->map, tensor, LAST(self->candidates).small);
    }
    return is_candidate ? map_get_address(&visitor->map, tensor) : tensor;
}

static void search_entry(WeightSearch *self, const Definition *entry, bool takes_tables) {
    if (entry->is_optimised)
        return;
    Module *module = extract_program(entry);
    visit_definitions(&self->visitor, module->definitions);
    if (!module_has_encoded(module))
        return;
    for (size_t i = 0; pass_at(i) != pass_find("encode"); i++)
        pass_run(pass_at(i), module);
    survey_weights(module, takes_tables);
}

size_t weight_bytes(const Tensor *weight) {
    const Encoded *encoded = tensor_encoded(weight);
    return encoded ? encoded_bytes(encoded->encoding, encoded->lines) : tensor_bytes(weight);
}

// One that has such codes already keeps them, and only its products change. NULL if it stays.
static const Tensor *encode(SmallWeight weight, Encoding encoding, Lines lines) {
    const Encoded *old = tensor_encoded(weight.plain);
    if (old && old->encoding.codes == encoding.codes && codes_are_integers(encoding.codes)) {
        Encoded rounding = *old;
        rounding.sums = NULL;
        rounding.encoding.levels = encoding.levels;
        return old->encoding.levels || !encoded_is_valid(&rounding)
                   ? NULL
                   : tensor_from_encoded(duplicate(&rounding, sizeof rounding), weight.plain);
    }
    bool is_laid_out_anew =
        old && old->encoding.codes == encoding.codes && !lines_equal(old->lines, lines);
    if (!is_worth_encoding(encoding, lines) ||
        (old && !is_laid_out_anew && encoded_bytes(encoding, lines) >= weight_bytes(weight.plain)))
        return NULL;
    Element misfit = {0};
    const Tensor *small = tensor_encode(weight.plain, encoding, lines, &misfit.float32);
    if (small)
        return small;
    Text number = {0};
    element_print(&number, DTYPE_FLOAT32, misfit);
    Error *error = error_new(NOWHERE, "the weight `%s` cannot be stored as %s: it holds %s",
                             weight.name, codes_name(encoding.codes), text_string(&number));
    error_note(error, NOWHERE, "leave it as it is with --keep, or the option `keep`");
    raise_error(error);
}

// `only` is NULL, or has the tensors that may be chosen.
static SmallWeights chosen(const WeightSearch *self, const Map *only) {
    SmallWeights weights = {0};
    EACH(i, self->candidates) {
        SmallWeight weight = self->candidates.items[i];
        Lines lines = tensor_encoded(weight.small)->lines;
        if (!lines.count || (only && !map_get_address(only, weight.plain)))
            continue;
        if (!weight.name)
            weight.name = string_format("constant of shape %s",
                                        shape_string(weight.plain->rank, weight.plain->shape));
        weight.small = encode(weight, usual_encoding(self->options.codes), lines);
        if (weight.small)
            PUSH(weights, weight);
    }
    return weights;
}

typedef struct Entries {
    const Model *model;
    const Definition *definition;
    Exports exports;
} Entries;

static void add_defaults(void *context) {
    Entries *self = context;
    self->exports = model_default_exports(self->model);
}

static void add_if_bound(void *context) {
    Entries *self = context;
    Export export = model_export(self->model, self->definition);
    if (export.entry != self->definition)
        PUSH(self->exports, export);
}

// Those that would be saved, and any other that takes a weight.
static Exports entries_of(const Model *model) {
    Entries entries = {.model = model};
    speculate(add_defaults, &entries);
    Map defaults = {0};
    EACH(i, entries.exports)
        map_set(&defaults, entries.exports.items[i].entry->name, model);
    Definitions all = program_definitions(model->program);
    EACH(i, all)
        if (!map_get(&defaults, (entries.definition = all.items[i])->name))
            speculate(add_if_bound, &entries);
    return entries.exports;
}

SmallWeights model_small_weights(const Model *model, WeightOptions options, const Weight *bound,
                                 size_t count) {
    WeightSearch search = {{.visit = give_stand_in}, options, .names.visit = note_name};
    for (size_t i = 0; i < count; i++)
        visit_value(&search.names, bound[i].value, bound[i].name);
    Map only = map_copy(&search.names.map);
    Exports entries = entries_of(model);
    EACH(i, entries)
        search_entry(&search, entries.items[i].entry, true);
    return chosen(&search, bound ? &only : NULL);
}

void check_kept_names(const Model *model, WeightOptions options) {
    Visitor names = {.visit = note_name};
    Definitions definitions = program_definitions(model->program);
    if (options.kept.count)
        visit_definitions(&names, definitions);
    EACH(i, options.kept) {
        const char *pattern = options.kept.items[i];
        const char *start = string_copy(pattern, strcspn(pattern, "/"));
        Suggestion suggestion = {.written = pattern};
        bool fits = false;
        for (size_t slot = 0; slot < names.map.capacity; slot++) {
            const char *name = names.map.entries[slot].value;
            fits |= name && name_fits(pattern, name);
            if (name)
                suggestion_offer(&suggestion, name);
        }
        EACH(k, definitions) {
            Variables parameters = definitions.items[k]->function->function.parameters;
            EACH(j, parameters) {
                const char *name = parameter_name(parameters.items[j]);
                fits |= name_fits(pattern, name) || name_fits(start, name);
                suggestion_offer(&suggestion, name);
            }
        }
        if (!fits)
            fail(NOWHERE, "%s has no weight `%s` to keep%s", model->program->source->name, pattern,
                 suggestion_text(&suggestion, ""));
    }
}

// ---- Replacing

Value value_with_small_weights(Value value, SmallWeights weights) {
    Visitor replacer = replacer_of(weights);
    return visit_value(&replacer, value, NULL);
}

const Definition *entry_with_small_weights(const Definition *entry, SmallWeights weights) {
    Visitor replacer = replacer_of(weights);
    Module *module = extract_program(entry);
    visit_definitions(&replacer, module->definitions);
    return module->definitions.items[0];
}

void model_shrink(Model *model, SmallWeights weights) {
    Visitor replacer = replacer_of(weights);
    const Program *program = model->program, *base = program_base(program);
    visit_definitions(&replacer, base->parsed->definitions);
    visit_definitions(&replacer, base->checked->definitions);
    for (size_t i = 0; program->compiled && i < program->compiled->exports.count; i++) {
        Export export = program->compiled->exports.items[i];
        visit_definitions(&replacer,
                          (Definitions){&(Definition *){(Definition *)export.entry}, 1, 1});
        EACH(k, export.weights)
            if (export.weights.items[k])
                *(Value *)export.weights.items[k] =
                    visit_value(&replacer, *export.weights.items[k], NULL);
    }
    array_pool_replace(model->parameter_arrays, &replacer.map);
}

void shrink_products(Module *module, WeightOptions options) {
    WeightSearch search = {{.visit = give_stand_in}, options, .names.visit = note_name};
    search_entry(&search, module->definitions.items[0], false);
    Visitor replacer = replacer_of(chosen(&search, NULL));
    visit_definitions(&replacer, module->definitions);
}
