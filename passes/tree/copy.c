#include "passes/tree/copy.h"

#include "base/error.h"

const void *referent(const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE)
        return expr->variable;
    return expr->kind == EXPR_GLOBAL ? expr->global.definition : NULL;
}

static bool is_generic(const Type *type) {
    return type->kind == TYPE_FUNCTION && type->generics.count;
}

Expr *atom_at(const Expr *atom, const Expr *use) {
    Expr *copy = duplicate(atom, sizeof *atom);
    copy->location = use->location;
    if (!atom->type || is_generic(atom->type))
        copy->type = use->type;
    return copy;
}

const Type *copy_type(Copier *copier, const Type *type) {
    if (!type || !copier->generics.count || type->kind == TYPE_TENSOR)
        return type;
    const Type *known = type->kind == TYPE_PARAMETER
                            ? map_get_address(&copier->generics, type->parameter)
                            : map_get_address(&copier->types, type);
    if (known)
        return known;
    guard_stack(type->location);
    Type *copy = duplicate(type, sizeof *type);
    copy->parts = (Types){0};
    bool is_changed = false;
    EACH(i, type->parts) {
        PUSH(copy->parts, copy_type(copier, type->parts.items[i]));
        is_changed |= LAST(copy->parts) != type->parts.items[i];
    }
    map_set_address(&copier->types, type, is_changed ? copy : type);
    return is_changed ? copy : type;
}

// Finds what each of `wanted` stands for in `instance`.
static void match_generics(Copier *copier, Map *wanted, const Type *general, const Type *instance) {
    guard_stack(general->location);
    if (general->kind == TYPE_PARAMETER) {
        if (map_get_address(wanted, general->parameter))
            map_set_address(&copier->generics, general->parameter, instance);
        map_set_address(wanted, general->parameter, NULL);
    } else if (general->kind == instance->kind && general->parts.count == instance->parts.count &&
               map_add_address(wanted, general)) { // types share parts, so each is entered once
        EACH(i, general->parts)
            match_generics(copier, wanted, general->parts.items[i], instance->parts.items[i]);
    }
}

bool is_instantiated(const Expr *call) { return !is_generic(call->operands.items[0]->type); }

void copier_instantiate(Copier *copier, const Function *function, const Expr *call) {
    const Type *instance = call->operands.items[0]->type;
    if (!function->generics.count)
        return;
    Map wanted = {0};
    EACH(i, function->generics)
        map_set_address(&wanted, function->generics.items[i], function->generics.items[i]);
    EACH(i, function->parameters)
        match_generics(copier, &wanted, function->parameters.items[i]->type,
                       instance->parts.items[i]);
    match_generics(copier, &wanted, function->result, function_type_result(instance));
}

Variable *copy_variable(Copier *copier, const Variable *variable) {
    Variable *copy =
        variable_new(variable->name, variable->location, copy_type(copier, variable->type));
    map_set_address(&copier->atoms, variable, expr_variable(copy, copy->location));
    return copy;
}

static Variables copy_variables(Copier *copier, Variables variables) {
    Variables copies = {0};
    EACH(i, variables)
        PUSH(copies, copy_variable(copier, variables.items[i]));
    return copies;
}

Pattern *copy_pattern(Copier *copier, const Pattern *pattern) {
    guard_stack(pattern->location);
    Pattern *copy = duplicate(pattern, sizeof *pattern);
    if (pattern->kind == PATTERN_VARIABLE)
        copy->variable = copy_variable(copier, pattern->variable);
    copy->fields = (__typeof__(copy->fields)){0};
    EACH(i, pattern->fields)
        PUSH(copy->fields, copy_pattern(copier, pattern->fields.items[i]));
    return copy;
}

// A function's faults are blamed on whoever calls it, and not on where it is made.
static void copy_function(Copier *copier, Function *function) {
    Location blame = copier->blame;
    copier->blame = NOWHERE;
    function->parameters = copy_variables(copier, function->parameters);
    function->result = copy_type(copier, function->result);
    function->body = copy_expr(copier, function->body);
    copier->blame = blame;
}

static void copy_block(Copier *copier, const Expr *block, Expr *copy) {
    copy->block.bindings = (Bindings){0};
    EACH(i, block->block.bindings) {
        Binding binding = block->block.bindings.items[i];
        Variable *variable = copy_variable(copier, binding.variable);
        PUSH(copy->block.bindings, (Binding){variable, copy_expr(copier, binding.value)});
    }
    copy->block.result = copy_expr(copier, block->block.result);
}

static void copy_arms(Copier *copier, const Expr *match, Expr *copy) {
    copy->match.arms = (__typeof__(copy->match.arms)){0};
    EACH(i, match->match.arms) {
        Arm arm = match->match.arms.items[i];
        Pattern *pattern = copy_pattern(copier, arm.pattern);
        PUSH(copy->match.arms, (Arm){pattern, copy_expr(copier, arm.body)});
    }
}

static Location inlined_location(Copier *copier, Location location) {
    if (!location_is_users(location))
        return copier->blame;
    const Context *original = location.context;
    if (!original)
        return location;
    guard_stack(location);
    location.context = map_get_address(&copier->contexts, original);
    if (!location.context) {
        location.context =
            NEW_WITH(Context, original->function, inlined_location(copier, original->inlined_at));
        map_set_address(&copier->contexts, original, location.context);
    }
    return location;
}

Expr *copy_expr(Copier *copier, const Expr *expr) {
    guard_stack(expr->location);
    Expr *copy = duplicate(expr, sizeof *expr);
    copy->type = copy_type(copier, expr->type);
    if (location_is_users(copier->blame))
        copy->location = inlined_location(copier, expr->location);
    if (referent(expr)) {
        const Expr *atom = map_get_address(&copier->atoms, referent(expr));
        return atom ? atom_at(atom, copy) : copy;
    }
    copy->operands = operands_copy(expr);
    EACH(i, expr->operands)
        copy->operands.items[i] = copy_expr(copier, expr->operands.items[i]);
    if (expr->kind == EXPR_FUNCTION) {
        copy_function(copier, &copy->function);
    } else if (expr->kind == EXPR_BLOCK) {
        copy_block(copier, expr, copy);
    } else if (expr->kind == EXPR_MATCH) {
        copy_arms(copier, expr, copy);
    } else if (expr->kind == EXPR_LOOP) {
        copy->loop.variables = copy_variables(copier, expr->loop.variables);
        copy->loop.body = copy_expr(copier, expr->loop.body);
    }
    return copy;
}
