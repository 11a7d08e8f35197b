// Makes a program with gradients first-order, so that `grad` knows the code behind every call.
//
// Each local function becomes a global one, whose first parameters are what it captured. Where it
// is used as a value, a *stub* calls that. Generic functions are copied for the types of their
// calls.
//
//     let %scale = fn (%x) { %x * %k };          def @scale(%k, %x) { %x * %k }
//     (%scale(1f), %scale)                 =>    (@scale(%k, 1f), fn (%x) { @scale(%k, %x) })
//
// If a gradient would still meet the call of an unknown function, passes/grad/closures.c goes on.
#include "base/error.h"
#include "lang/free.h"
#include "passes/grad/closures.h"
#include "passes/grad/marks.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"

// ---- Lambda lifting

typedef struct Lifted {
    Definition *definition;
    Variables captured;
} Lifted;

typedef struct Lifter {
    Module *module;
    Map lifted;              // by Variable
    TypeParameters generics; // of the functions around
} Lifter;

static void lift_within(Expr **slot, void *context);

static const Lifted *lifted_of(const Lifter *self, const Expr *atom) {
    if (atom->kind == EXPR_GLOBAL)
        return NEW_WITH(Lifted, atom->global.definition, .captured = {0});
    return entry_for(&self->lifted, atom);
}

static Variables captured_by(const Lifter *self, const Expr *literal, const Variable *name) {
    Variables free = free_variables(literal), captured = {0};
    Map seen = {0};
    EACH(i, free) {
        const Lifted *other = map_get_address(&self->lifted, free.items[i]);
        Variables more = other ? other->captured : (Variables){&free.items[i], 1, 1};
        EACH(j, more)
            if (more.items[j] != name && map_add_address(&seen, more.items[j]))
                PUSH(captured, more.items[j]);
    }
    return captured;
}

static void lift(Lifter *self, Expr *literal, Variable *name) {
    Function *function = &literal->function;
    Lifted *lifted = NEW_WITH(
        Lifted, NEW_WITH(Definition, name->name ? name->name : "fn", .location = literal->location),
        captured_by(self, literal, name));
    map_set_address(&self->lifted, name, lifted);
    TypeParameters outer = self->generics;
    self->generics = (TypeParameters){0};
    PUSH_ALL(self->generics, outer);
    PUSH_ALL(self->generics, function->generics);
    lift_within(&function->body, self);
    Variables parameters = {0};
    PUSH_ALL(parameters, lifted->captured);
    PUSH_ALL(parameters, function->parameters);
    function->parameters = parameters;
    function->generics = self->generics;
    literal->type = type_of_function(function);
    self->generics = outer;
    lifted->definition->function = copy_expr(&(Copier){0}, literal);
    PUSH(self->module->definitions, lifted->definition);
}

static void call_directly(Expr *call, const Lifted *lifted) {
    const Expr *callee = call->operands.items[0];
    bool is_known = is_instantiated(call);
    Exprs operands = {0};
    Types types = {0};
    PUSH(operands, NULL);
    EACH(i, lifted->captured) {
        PUSH(operands, expr_variable(lifted->captured.items[i], call->location));
        PUSH(types, LAST(operands)->type);
    }
    for (size_t i = 1; i < call->operands.count; i++) {
        PUSH(operands, call->operands.items[i]);
        PUSH(types, is_known ? callee->type->parts.items[i - 1] : LAST(operands)->type);
    }
    operands.items[0] = expr_global(
        lifted->definition,
        type_function(types, is_known ? function_type_result(callee->type) : call->type),
        callee->location);
    call->operands = operands;
}

static Expr *stub_for(const Lifter *self, Expr *atom) {
    Expr *stub = expr_new(EXPR_FUNCTION, atom->location, atom->type);
    Function *function = &stub->function;
    function->generics = atom->type->generics;
    function->result = function_type_result(atom->type);
    function->body = expr_with(EXPR_CALL, atom->location, function->result, 1, &atom);
    for (size_t i = 0; i < function_type_arity(atom->type); i++) {
        PUSH(function->parameters, variable_new(NULL, atom->location, atom->type->parts.items[i]));
        PUSH(function->body->operands, expr_variable(LAST(function->parameters), atom->location));
    }
    if (lifted_of(self, atom))
        call_directly(function->body, lifted_of(self, atom));
    return stub;
}

static void lift_within(Expr **slot, void *context) {
    Lifter *self = context;
    Expr *expr = *slot;
    guard_stack(expr->location);
    if (expr->kind == EXPR_FUNCTION) {
        Variable *name = variable_new(NULL, expr->location, expr->type);
        Expr *atom = expr_variable(name, expr->location);
        lift(self, expr, name);
        *slot = stub_for(self, atom);
    } else if (lifted_of(self, expr)) {
        *slot = stub_for(self, expr);
    } else if (expr->kind == EXPR_BLOCK) {
        Bindings kept = {0};
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            if (binding.value->kind == EXPR_FUNCTION) {
                lift(self, binding.value, binding.variable);
                continue;
            }
            lift_within(&binding.value, self);
            PUSH(kept, binding);
        }
        lift_within(&expr->block.result, self);
        *slot = expr_block(kept, expr->block.result);
    } else if (expr->kind == EXPR_CALL && lifted_of(self, expr->operands.items[0])) {
        for (size_t i = 1; i < expr->operands.count; i++)
            lift_within(&expr->operands.items[i], self);
        call_directly(expr, lifted_of(self, expr->operands.items[0]));
    } else {
        expr_each_child(expr, lift_within, self);
        Expr **function = marked_function(expr);
        if (function && (*function)->kind != EXPR_FUNCTION)
            *function = stub_for(self, *function);
    }
}

// ---- Monomorphising

// How many copies of one function may lead to each other. More come only from a function that calls
// itself at ever larger types.
enum { INSTANCE_DEPTH_LIMIT = 8 };

typedef struct Instance {
    const Definition *general;
    const Type *arguments; // a tuple of what its generics stand for
    Definition *definition;
    const struct Instance *caller, *next;
} Instance;

typedef struct Copies {
    VECTOR(const Instance *) all;
    Map by_general; // to the latest
    const Instance *current;
} Copies;

static const Instance *instance_for(Copies *self, const Expr *call) {
    const Definition *general = call->operands.items[0]->global.definition;
    const Function *function = &general->function->function;
    Copier copier = {0};
    copier_instantiate(&copier, function, call);
    Types arguments = {0};
    EACH(i, function->generics)
        if (map_get_address(&copier.generics, function->generics.items[i]))
            PUSH(arguments, map_get_address(&copier.generics, function->generics.items[i]));
    const Instance *latest = map_get_address(&self->by_general, general);
    for (const Instance *known = latest; known; known = known->next)
        if (type_equal(known->arguments, type_tuple(arguments)))
            return known;
    int depth = 0;
    for (const Instance *caller = self->current; caller; caller = caller->caller)
        if (caller->general == general && ++depth == INSTANCE_DEPTH_LIMIT)
            fail(call->location, "a program with gradients cannot have a function that calls "
                                 "itself at ever larger types");
    Definition *definition = duplicate(general, sizeof *general);
    definition->function = copy_expr(&copier, general->function);
    definition->function->function.generics = (TypeParameters){0};
    definition->function->type = type_of_function(&definition->function->function);
    PUSH(self->all,
         NEW_WITH(Instance, general, type_tuple(arguments), definition, self->current, latest));
    map_set_address(&self->by_general, general, LAST(self->all));
    return LAST(self->all);
}

static void monomorphise(Module *module) {
    Copies self = {0};
    Definition *entry = module->definitions.items[0];
    Expr *function = copy_expr(&(Copier){0}, entry->function); // it may be called, and so copied
    module->definitions = (Definitions){0};
    PUSH(self.all, NEW_WITH(Instance, .definition = NEW_WITH(Definition, .function = function)));
    EACH(i, self.all) {
        self.current = self.all.items[i];
        PUSH(module->definitions, i ? self.current->definition : entry);
        Exprs nodes = expr_nodes(self.current->definition->function);
        EACH(j, nodes) {
            Expr *call = nodes.items[j];
            if (call->kind == EXPR_CALL && call->operands.items[0]->kind == EXPR_GLOBAL)
                call->operands.items[0]->global.definition = instance_for(&self, call)->definition;
        }
    }
    entry->function = function;
}

bool lift_functions(Module *module) {
    Lifter lifter = {.module = module};
    for (size_t i = 0, count = module->definitions.count; i < count; i++) {
        Function *function = &module->definitions.items[i]->function->function;
        lifter.generics = function->generics;
        lift_within(&function->body, &lifter);
    }
    monomorphise(module);
    replace_closures(module);
    return true;
}
