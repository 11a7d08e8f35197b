// Closes a parsed tree over the variables that it takes from the workspace.
#include "lang/free.h"
#include "repl/workspace/parts.h"

Bounds capture_variables(Workspace *workspace, Expr *expr, const Variable *self,
                         const Map *unnamed) {
    Variables free = free_variables(expr);
    Bounds inputs = {0};
    Map replacements = {0};
    EACH(i, free) {
        const Variable *variable = free.items[i];
        if (variable == self)
            continue;
        Bound *bound = variable->name
                           ? map_get(&workspace->members[MEMBER_VARIABLE], variable->name)
                           : map_get_address(unnamed, variable);
        if (!bound)
            UNREACHABLE();
        PUSH(inputs, bound);
        map_set_address(&replacements, variable, bound->variable);
    }
    Exprs nodes = inputs.count ? expr_nodes(expr) : (Exprs){0};
    EACH(i, nodes) {
        Expr *use = nodes.items[i];
        if (use->kind == EXPR_VARIABLE && map_get_address(&replacements, use->variable))
            use->variable = map_get_address(&replacements, use->variable);
    }
    return inputs;
}

static void add_unseen(Bounds *needed, Map *seen, Bounds more) {
    EACH(i, more)
        if (map_add_address(seen, more.items[i]))
            PUSH(*needed, more.items[i]);
}

// The variables that must be bound for these inputs, each once and in the order of entering. An
// input that is a function has no value, so the variables that it uses are needed too.
static Bounds needed_variables(Bounds inputs) {
    Bounds needed = {0};
    Map seen = {0};
    add_unseen(&needed, &seen, inputs);
    EACH(i, needed)
        if (!needed.items[i]->member.value)
            add_unseen(&needed, &seen, needed.items[i]->inputs);
    sort_by_serial(needed.items, needed.count);
    return needed;
}

Definition *with_bindings(const Definition *definition, Bindings bindings) {
    Expr *function = duplicate(definition->function, sizeof *function);
    function->function.body = expr_block(bindings, function->function.body);
    return NEW_WITH(Definition, definition->name, definition->location, .function = function);
}

Definition *close_definition(const Definition *definition, Bounds inputs) {
    Bounds needed = needed_variables(inputs);
    Bindings bindings = {0};
    EACH(i, needed) {
        const Bound *bound = needed.items[i];
        Expr *value = bound->recipe;
        if (bound->member.value) {
            value = expr_constant(*bound->member.value, bound->variable->location);
            if (!value_is_tensor(value->constant))
                value->type = bound->variable->type;
        }
        PUSH(bindings, (Binding){bound->variable, value});
    }
    return with_bindings(definition, bindings);
}

Definition *definition_without_parameters(const char *name, Location location, Expr *body) {
    Expr *function = expr_new(EXPR_FUNCTION, location, NULL);
    function->function.body = body;
    return NEW_WITH(Definition, name, location, .function = function);
}
