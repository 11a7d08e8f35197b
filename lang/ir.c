#include "lang/ir.h"

#include "base/error.h"

Expr *expr_new(ExprKind kind, Location location, const Type *type) {
    Expr *expr = NEW(Expr);
    expr->kind = kind;
    expr->location = location;
    expr->type = type;
    return expr;
}

Expr *expr_with(ExprKind kind, Location location, const Type *type, size_t count,
                Expr *const *operands) {
    Expr *expr = expr_new(kind, location, type);
    expr->operands = (Exprs){duplicate(operands, count * sizeof *operands), count, count};
    return expr;
}

Expr *expr_variable(Variable *variable, Location location) {
    Expr *expr = expr_new(EXPR_VARIABLE, location, variable->type);
    expr->variable = variable;
    return expr;
}

Expr *expr_global(Definition *definition, const Type *type, Location location) {
    Expr *expr = expr_new(EXPR_GLOBAL, location, type);
    expr->global.name = definition->name;
    expr->global.definition = definition;
    return expr;
}

const Type *type_of_function(const Function *function) {
    Types parameters = {0};
    EACH(i, function->parameters)
        PUSH(parameters, function->parameters.items[i]->type);
    Type *type = duplicate(type_function(parameters, function->result), sizeof *type);
    type->generics = function->generics;
    return type;
}

Expr *expr_constant(Value value, Location location) {
    Expr *expr = expr_new(EXPR_CONSTANT, location, type_of_value(value));
    expr->constant = value;
    return expr;
}

Expr *expr_block(Bindings bindings, Expr *result) {
    if (!bindings.count)
        return result;
    Expr *expr = expr_new(EXPR_BLOCK, result->location, result->type);
    expr->block.bindings = bindings;
    expr->block.result = result;
    return expr;
}

Variable *variable_new(const char *name, Location location, const Type *type) {
    return NEW_WITH(Variable, .name = name, .location = location, .type = type);
}

void expr_each_child(Expr *expr, void (*visit)(Expr **child, void *context), void *context) {
    guard_stack(expr->location);
    EACH(i, expr->operands)
        visit(&expr->operands.items[i], context);
    if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings)
            visit(&expr->block.bindings.items[i].value, context);
        visit(&expr->block.result, context);
    } else if (expr->kind == EXPR_MATCH) {
        EACH(i, expr->match.arms)
            visit(&expr->match.arms.items[i].body, context);
    } else if (expr->kind == EXPR_FUNCTION) {
        visit(&expr->function.body, context);
    } else if (expr->kind == EXPR_LOOP) {
        visit(&expr->loop.body, context);
    }
}

static void add_nodes(Expr **slot, void *nodes) {
    PUSH(*(Exprs *)nodes, *slot);
    expr_each_child(*slot, add_nodes, nodes);
}

Exprs expr_nodes(const Expr *expr) {
    Exprs nodes = {0};
    add_nodes((Expr **)&expr, &nodes);
    return nodes;
}

Exprs definition_nodes(Definitions definitions) {
    Exprs nodes = {0};
    EACH(i, definitions)
        add_nodes(&definitions.items[i]->function, &nodes);
    return nodes;
}

void pattern_variables(const Pattern *pattern, Variables *variables) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        PUSH(*variables, pattern->variable);
    EACH(i, pattern->fields)
        pattern_variables(pattern->fields.items[i], variables);
}

void expr_bound_variables(const Expr *expr, Variables *variables) {
    if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings)
            PUSH(*variables, expr->block.bindings.items[i].variable);
    } else if (expr->kind == EXPR_MATCH) {
        EACH(i, expr->match.arms)
            pattern_variables(expr->match.arms.items[i].pattern, variables);
    } else if (expr->kind == EXPR_FUNCTION) {
        PUSH_ALL(*variables, expr->function.parameters);
    } else if (expr->kind == EXPR_LOOP) {
        PUSH_ALL(*variables, expr->loop.variables);
    }
}

Definition *module_find(const Module *module, const char *name) {
    for (size_t i = module->definitions.count; i-- > 0;) {
        Definition *definition = module->definitions.items[i];
        if (location_is_users(definition->location) && string_equal(definition->name, name))
            return definition;
    }
    return NULL;
}
