// Gives a call its own copy of a recursive function, without the parameters that the function
// passes on unchanged and that the call fills with weights or known functions.
//
//     def @depth(%t, %w) { ... @depth(%left, %w) ... nn.dense(%x, %w) ... }
//     def @main(%t) { @depth(%t, meta[relay.Constant][0]) }
//  =>
//     def @main(%t) {
//       let %depth = fn (%t) { ... %depth(%left) ... nn.dense(%x, meta[relay.Constant][0]) ... };
//       %depth(%t)
//     }
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/recursion.h"
#include "passes/tree/uses.h"

// The pass may copy this many nodes, and as many as the module has.
enum { FREE_GROWTH = 4000 };

typedef struct Callee {
    const Expr *function;
    const char *name;
    bool is_active; // the call is in its own body
    size_t size;    // 0 until it is examined
    bool *is_fixed; // by parameter; NULL if the function cannot be specialised
} Callee;

typedef struct Specialiser {
    Map callees; // by Variable or Definition
    size_t budget;
    bool has_changed;
} Specialiser;

static Callee *callee_of(const Specialiser *self, const Expr *atom) {
    return referent(atom) ? map_get_address(&self->callees, referent(atom)) : NULL;
}

static void examine(Callee *callee, const void *name) {
    const Function *function = &callee->function->function;
    callee->size = expr_size(callee->function);
    callee->is_fixed = NULL;
    Recursion recursion = recursion_of(function, name);
    if (!recursion.is_regular || !recursion.calls.count)
        return;
    callee->is_fixed = NEW_ARRAY(bool, function->parameters.count);
    EACH(i, function->parameters)
        callee->is_fixed[i] = passes_on(function, recursion.calls, i);
}

static bool is_known(const Specialiser *self, const Expr *atom) {
    return atom->kind == EXPR_CONSTANT || callee_of(self, atom);
}

static void drop_arguments(Expr *call, const bool *is_dropped, const Type *type) {
    size_t kept = 1;
    for (size_t i = 1; i < call->operands.count; i++)
        if (!is_dropped[i - 1])
            call->operands.items[kept++] = call->operands.items[i];
    call->operands.count = kept;
    call->operands.items[0]->type = type;
}

// Returns a block that binds the copy and calls it.
static Expr *specialise_call(const Callee *callee, Expr *call, const bool *is_dropped) {
    const Function *original = &callee->function->function;
    Copier copier = {0};
    copier_instantiate(&copier, original, call);
    Expr *copy = expr_new(EXPR_FUNCTION, callee->function->location, NULL);
    Types parameter_types = {0};
    EACH(i, original->parameters) {
        const Variable *parameter = original->parameters.items[i];
        if (is_dropped[i]) {
            map_set_address(&copier.atoms, parameter, call->operands.items[1 + i]);
        } else {
            PUSH(copy->function.parameters, copy_variable(&copier, parameter));
            PUSH(parameter_types, LAST(copy->function.parameters)->type);
        }
    }
    copy->function.result = copy_type(&copier, original->result);
    copy->type = type_function(parameter_types, copy->function.result);
    Variable *variable = variable_new(callee->name, copy->location, copy->type);
    Expr *use = expr_variable(variable, call->operands.items[0]->location);
    map_set_address(&copier.atoms, referent(call->operands.items[0]), use);
    copy->function.body = copy_expr(&copier, original->body);

    Exprs calls = recursion_of(&copy->function, variable).calls;
    call->operands.items[0] = use;
    PUSH(calls, call);
    EACH(i, calls)
        drop_arguments(calls.items[i], is_dropped, copy->type);
    Bindings bindings = {0};
    PUSH(bindings, (Binding){variable, copy});
    return expr_block(bindings, call);
}

static void visit_call(Specialiser *self, Expr **slot) {
    Expr *call = *slot;
    Callee *callee = callee_of(self, call->operands.items[0]);
    if (!callee || callee->is_active || !is_instantiated(call))
        return;
    if (!callee->size)
        examine(callee, referent(call->operands.items[0]));
    if (!callee->is_fixed || callee->size > self->budget)
        return;
    bool *is_dropped = NEW_ARRAY(bool, call->operands.count), is_worthwhile = false;
    for (size_t i = 1; i < call->operands.count; i++) {
        is_dropped[i - 1] = callee->is_fixed[i - 1] && is_known(self, call->operands.items[i]);
        is_worthwhile |= is_dropped[i - 1];
    }
    if (!is_worthwhile)
        return;
    self->budget -= callee->size;
    self->has_changed = true;
    *slot = specialise_call(callee, call, is_dropped);
}

static void visit(Expr **slot, void *context);

static void visit_callee(Specialiser *self, Callee *callee) {
    callee->is_active = true;
    expr_each_child((Expr *)callee->function, visit, self);
    callee->is_active = false;
    callee->size = 0;
}

static void visit(Expr **slot, void *context) {
    Specialiser *self = context;
    Expr *expr = *slot;
    if (expr->kind == EXPR_CALL) {
        visit_call(self, slot);
    } else if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings) {
            Binding *binding = &expr->block.bindings.items[i];
            if (binding->value->kind == EXPR_FUNCTION) {
                Callee *callee = NEW_WITH(Callee, binding->value, .name = binding->variable->name);
                map_set_address(&self->callees, binding->variable, callee);
                visit_callee(self, callee);
            } else {
                visit(&binding->value, self);
            }
        }
        visit(&expr->block.result, self);
    } else {
        expr_each_child(expr, visit, self);
    }
}

bool specialise_calls(Module *module) {
    Specialiser self = {.budget = FREE_GROWTH + module_size(module)};
    EACH(i, module->definitions) {
        const Definition *definition = module->definitions.items[i];
        map_set_address(&self.callees, definition,
                        NEW_WITH(Callee, definition->function, .name = definition->name));
    }
    EACH(i, module->definitions)
        visit_callee(&self, map_get_address(&self.callees, module->definitions.items[i]));
    return self.has_changed;
}
