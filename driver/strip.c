// Works on the parsed tree, since that is what a file holds. With %w bound to a weight:
//
//     def @main(%x, %w) {                     def @main(%x) {
//       let %t = transpose(%w);         =>      nn.dense(%x, meta[relay.Constant][0])
//       nn.dense(%x, %t)                      }
//     }
//
// It follows `let`s and no calls. What it leaves, the optimiser folds when the file is loaded.
#include "driver/strip.h"

#include "driver/mentions.h"
#include "driver/weights.h"
#include "ops/make.h"
#include "passes/simplify/fold.h"

typedef struct Stripper {
    Folder folder;
    Map constructors; // the program's own by name, which hide operators
    Map values; // from an Expr or a Variable to the constant, or tuple of those, that it equals
    // The values that are weights or are made from one. Only these replace their expressions: the
    // result of `zeros` is smaller as an expression.
    Map weights;
} Stripper;

static bool is_weight(const Stripper *self, const Expr *value) {
    return map_get_address(&self->weights, value);
}

static Expr *marked(Stripper *self, Expr *value, bool is_from_weight) {
    if (!value || !is_from_weight)
        return value;
    map_set_address(&self->weights, value, value);
    EACH(i, value->operands)
        map_set_address(&self->weights, value->operands.items[i], value);
    return value;
}

static Expr *constant_of(Stripper *self, Value value, Location location) {
    return marked(self, expr_constant(value, location),
                  value.kind == VALUE_TENSOR && value.tensor->count > KEPT_ELEMENTS);
}

static Expr *tuple_of(Exprs fields, Location location) {
    Types types = {0};
    EACH(i, fields) {
        if (fields.items[i]->kind != EXPR_CONSTANT)
            return NULL;
        PUSH(types, fields.items[i]->type);
    }
    return expr_with(EXPR_TUPLE, location, type_tuple(types), fields.count, fields.items);
}

static Expr *result_of_call(Stripper *self, const Expr *call, Exprs arguments) {
    const char *name = call->operands.items[0]->name;
    const Operator *row = map_get(&self->constructors, name) ? NULL : operator_find(name);
    if (!row || (row->style != OPERANDS_TENSORS && row->style != OPERANDS_TUPLE))
        return NULL;
    if (row->style == OPERANDS_TUPLE) { // the folder expects it behind a variable
        Variable *tuple = variable_new(NULL, call->location, arguments.items[0]->type);
        map_set_address(&self->folder.steps, tuple, arguments.items[0]);
        arguments.items[0] = expr_variable(tuple, call->location);
    }
    Expr *step = operator_step(name, NULL, call->location, arguments, call->attributes);
    return step->type ? fold_operator(&self->folder, step) : NULL;
}

// NULL unless it is known. Those of its operands have been looked for.
static Expr *value_of(Stripper *self, const Expr *expr) {
    if (expr->kind == EXPR_CONSTANT)
        return constant_of(self, expr->constant, expr->location);
    if (expr->kind == EXPR_VARIABLE)
        return map_get_address(&self->values, expr->variable);
    bool is_call = expr->kind == EXPR_CALL && expr->operands.items[0]->kind == EXPR_NAME;
    if (!is_call && expr->kind != EXPR_TUPLE && expr->kind != EXPR_FIELD)
        return NULL;
    Exprs operands = {0};
    bool has_weight = false;
    for (size_t i = is_call; i < expr->operands.count; i++) {
        PUSH(operands, map_get_address(&self->values, expr->operands.items[i]));
        if (!LAST(operands))
            return NULL;
        has_weight |= is_weight(self, LAST(operands));
    }
    Expr *value = is_call                    ? result_of_call(self, expr, operands)
                  : expr->kind == EXPR_TUPLE ? tuple_of(operands, expr->location)
                                             : operands.items[0]->operands.items[expr->field];
    return marked(self, value, has_weight);
}

// Whether the annotation says all that the type does, or leaves it to the checker.
static bool hides_nothing(const Type *annotation, const Type *type) {
    if (!annotation || annotation->kind == TYPE_HOLE)
        return true;
    if (annotation->kind != TYPE_TUPLE)
        return type_equal(annotation, type);
    EACH(i, annotation->parts)
        if (!hides_nothing(annotation->parts.items[i], type->parts.items[i]))
            return false;
    return true;
}

// Returns whether the variable's uses will all be replaced.
static bool bind(Stripper *self, const Variable *variable, const Expr *value) {
    if (!value || !hides_nothing(variable->type, value->type))
        return false;
    map_set_address(&self->values, variable, value);
    return is_weight(self, value);
}

static void fold(Expr **slot, void *context) {
    Stripper *self = context;
    Expr *expr = *slot;
    if (expr->kind == EXPR_BLOCK) {
        guard_stack(expr->location);
        Bindings kept = {0};
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            fold(&binding.value, self);
            if (!bind(self, binding.variable, map_get_address(&self->values, binding.value)))
                PUSH(kept, binding);
        }
        fold(&expr->block.result, self);
        *slot = expr_block(kept, expr->block.result);
        return;
    }
    expr_each_child(expr, fold, self);
    const Expr *value = value_of(self, expr);
    if (!value)
        return;
    map_set_address(&self->values, expr, value);
    if (is_weight(self, value)) {
        Location location = expr->location;
        *expr = *value;
        expr->location = location;
    }
}

// Returns the weights of the parameters that the definition keeps.
static WeightList bind_weights(Stripper *self, Function *function, WeightList weights) {
    Variables parameters = function->parameters;
    function->parameters = (Variables){0};
    WeightList kept = {0};
    EACH(i, parameters) {
        const Value *weight = weights.items[i];
        if (weight && value_is_tensor(*weight) &&
            bind(self, parameters.items[i],
                 constant_of(self, *weight, parameters.items[i]->location)))
            continue;
        PUSH(function->parameters, parameters.items[i]);
        PUSH(kept, weight);
    }
    return kept;
}

static Definitions used_definitions(const Module *module, const Saved *saved) {
    Map unused = {0};
    EACH(i, module->definitions)
        map_set(&unused, module->definitions.items[i]->name, module->definitions.items[i]);
    Definitions used = {0};
    EACH(i, saved->entries) {
        PUSH(used, map_get(&unused, saved->entries.items[i].name));
        map_set(&unused, LAST(used)->name, NULL);
    }
    follow_mentions(&used, &unused);
    return used;
}

Saved stripped(const Saved *whole) {
    Module *module = source_map_parse(&whole->source_map, whole->text, "<printed program>");
    module->definitions = used_definitions(module, whole);
    Stripper self = {.folder = folder_new(true)};
    EACH(i, module->types)
        EACH(k, module->types.items[i]->constructors)
            map_set(&self.constructors, module->types.items[i]->constructors.items[k]->tag.name,
                    module);
    Saved saved = {.backends = whole->backends};
    EACH(i, whole->entries) {
        SavedEntry entry = whole->entries.items[i];
        // Its callers in the program pass other values.
        if (!uses_of_global(module->definitions, entry.name).count)
            entry.weights = bind_weights(
                &self, &module_find(module, entry.name)->function->function, entry.weights);
        PUSH(saved.entries, entry);
    }
    EACH(i, module->definitions)
        fold(&module->definitions.items[i]->function, &self);
    saved.text = transcript_of(module);
    saved.source_map = source_map_of(module, saved.text);
    return saved;
}
