#include "driver/weights.h"

#include "driver/mentions.h"
#include "driver/spelling.h"
#include "lang/print/naming.h"
#include "lang/print/printer.h"

typedef struct Extraction {
    Function *function;
    Naming names;
    Map parameters; // Tensor -> Variable
    NamedArrays arrays;
    WhichWeights which;
} Extraction;

static bool is_weight(const Extraction *self, const Expr *expr) {
    if (expr->kind != EXPR_CONSTANT || expr->constant.kind != VALUE_TENSOR)
        return false;
    const Tensor *tensor = expr->constant.tensor;
    return self->which == WEIGHTS_TO_STORE ? tensor->count > KEPT_ELEMENTS
                                           : dtype_is_float(tensor->dtype) && tensor->count;
}

// An annotation that says less than the weight's shape has to stay.
static bool can_be_parameter(const Extraction *self, Binding binding) {
    const Type *written = binding.variable->type;
    return is_weight(self, binding.value) &&
           (!written || type_equal(written, type_of_value(binding.value->constant)));
}

static void add_parameter(Extraction *self, Variable *variable, Value value) {
    variable->name =
        naming_name(&self->names, variable, variable->name ? variable->name : "weight");
    variable->type = type_of_value(value);
    PUSH(self->function->parameters, variable);
    PUSH(self->arrays, (NamedArray){variable->name, value.tensor});
    map_set_address(&self->parameters, value.tensor, variable);
}

static void extract(Expr **slot, void *context) {
    Extraction *self = context;
    Expr *expr = *slot;
    if (is_weight(self, expr)) {
        if (!map_get_address(&self->parameters, expr->constant.tensor))
            add_parameter(self, variable_new(NULL, expr->location, NULL), expr->constant);
        *slot = expr_new(EXPR_VARIABLE, expr->location, NULL);
        (*slot)->variable = map_get_address(&self->parameters, expr->constant.tensor);
        return;
    }
    if (expr->kind == EXPR_BLOCK) {
        Bindings kept = {0};
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            if (can_be_parameter(self, binding))
                add_parameter(self, binding.variable, binding.value->constant);
            else
                PUSH(kept, binding);
        }
        expr->block.bindings = kept;
    }
    expr_each_child(expr, extract, context);
}

NamedArrays extract_weights(const Program *program, const char *entry, WhichWeights which) {
    const Definition *parsed = module_find(program->parsed, program_entry(program, entry)->name);
    Exprs uses = uses_of_global(program->parsed->definitions, parsed->name);
    if (uses.count)
        fail(uses.items[0]->location, "%s is used here, so its parameters cannot change",
             name_string('@', parsed->name));
    Extraction self = {.function = &parsed->function->function, .which = which};
    EACH(i, self.function->parameters)
        naming_name(&self.names, self.function->parameters.items[i],
                    self.function->parameters.items[i]->name);
    extract(&self.function->body, &self);
    return self.arrays;
}

// ---- Putting them in

bool export_has_weights(Export export) {
    EACH(i, export.weights)
        if (export.weights.items[i])
            return true;
    return false;
}

// Gives the definition another name, and its own to a new one that calls it. That one takes its
// types from the entry, in which the weights have decided their type parameters.
static Definition *put_in_front(Module *module, Definition *definition, Export export, Exprs uses) {
    Location place = definition->location;
    Definition *front = NEW_WITH(Definition, definition->name, place,
                                 .function = expr_new(EXPR_FUNCTION, place, NULL));
    const char *name = string_format("%s_unbound", definition->name);
    while (module_find(module, name))
        name = string_format("%s_", name);
    PUSH(uses, expr_new(EXPR_GLOBAL, place, NULL));
    EACH(i, uses)
        uses.items[i]->global.name = name;
    definition->name = name;
    PUSH(module->definitions, front);

    const Function *bound = &export.entry->function->function;
    Variable *const *open = bound->parameters.items;
    Function *function = &front->function->function;
    function->generics = bound->generics;
    function->body = expr_with(EXPR_CALL, place, NULL, 1, &LAST(uses));
    EACH(i, export.weights) {
        PUSH(function->parameters,
             variable_new(definition->function->function.parameters.items[i]->name, place,
                          export.weights.items[i] ? NULL : (*open++)->type));
        PUSH(function->body->operands, expr_variable(LAST(function->parameters), place));
    }
    return front;
}

static void put_weights(Module *module, Export export) {
    Definition *definition = module_find(module, export.entry->name);
    if (!definition || definition->function->function.parameters.count != export.weights.count)
        fail(NOWHERE, "the text of %s is damaged: it does not match the compiled code",
             name_string('@', export.entry->name));
    Exprs uses = uses_of_global(module->definitions, definition->name);
    if (uses.count || export.entry->function->function.generics.count)
        definition = put_in_front(module, definition, export, uses);
    Function *function = &definition->function->function;
    Variables parameters = function->parameters;
    function->parameters = (Variables){0};
    Speller speller = {.place = definition->location};
    EACH(i, parameters) {
        if (!export.weights.items[i]) {
            PUSH(function->parameters, parameters.items[i]);
            continue;
        }
        Expr *weight = spell_value(&speller, *export.weights.items[i]);
        PUSH(speller.bindings, (Binding){parameters.items[i], weight});
    }
    function->body = expr_block(speller.bindings, function->body);
}

Transcript with_weights(Transcript transcript, Exports exports, const char *name) {
    Module *module = NULL;
    EACH(i, exports) {
        if (!export_has_weights(exports.items[i]))
            continue;
        module = module ? module : transcript_parse(transcript, name);
        put_weights(module, exports.items[i]);
    }
    return module ? transcript_of(module) : transcript;
}
