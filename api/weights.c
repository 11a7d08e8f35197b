#include "api/weights.h"

#include "api/spelling.h"
#include "lang/naming.h"
#include "lang/printer.h"

// A constant with no more elements may be a shape, whose value the checker needs.
enum { KEPT_ELEMENTS = RANK_LIMIT };

typedef struct Extraction {
    Function *function;
    Naming names;
    Map parameters; // Tensor -> Variable
    NamedArrays arrays;
} Extraction;

static bool is_weight(const Expr *expr) {
    return expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_TENSOR &&
           expr->constant.tensor->count > KEPT_ELEMENTS;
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
    if (is_weight(expr)) {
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
            if (is_weight(binding.value) && !binding.variable->type)
                add_parameter(self, binding.variable, binding.value->constant);
            else
                PUSH(kept, binding);
        }
        expr->block.bindings = kept;
    }
    expr_each_child(expr, extract, context);
}

static void refuse_mention(Expr **slot, void *name) {
    if ((*slot)->kind == EXPR_GLOBAL && string_equal((*slot)->global.name, name))
        fail((*slot)->location, "%s is used here, so its parameters cannot change",
             name_string('@', name));
    expr_each_child(*slot, refuse_mention, name);
}

static void refuse_mentions(const Program *program, const Definition *parsed) {
    EACH(i, program->parsed->definitions)
        refuse_mention(&program->parsed->definitions.items[i]->function, (void *)parsed->name);
}

NamedArrays extract_weights(const Program *program, const char *entry) {
    const Definition *parsed = module_find(program->parsed, program_entry(program, entry)->name);
    refuse_mentions(program, parsed);
    Extraction self = {.function = &parsed->function->function};
    EACH(i, self.function->parameters)
        naming_name(&self.names, self.function->parameters.items[i],
                    self.function->parameters.items[i]->name);
    extract(&self.function->body, &self);
    return self.arrays;
}

Definition *with_weights(const Program *program, size_t index, const Value *const *weights) {
    Definition *copy = duplicate(program->parsed->definitions.items[index], sizeof *copy);
    copy->function = duplicate(copy->function, sizeof(Expr));
    Function *function = &copy->function->function;
    Variables parameters = function->parameters;
    function->parameters = (Variables){0};
    Speller speller = {.place = copy->location};
    EACH(i, parameters)
        if (weights[i])
            PUSH(speller.bindings,
                 (Binding){parameters.items[i], spell_value(&speller, *weights[i])});
        else
            PUSH(function->parameters, parameters.items[i]);
    if (speller.bindings.count)
        refuse_mentions(program, copy);
    function->body = expr_block(speller.bindings, function->body);
    return copy;
}
