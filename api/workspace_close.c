// What a parsed tree takes from the workspace, and what a type holds.
#include "api/workspace_parts.h"
#include "lang/free.h"

static void replace_variables(Expr **slot, void *replacements) {
    Expr *expr = *slot;
    const Bound *bound =
        expr->kind == EXPR_VARIABLE ? map_get_address(replacements, expr->variable) : NULL;
    if (bound)
        expr->variable = bound->variable;
    expr_each_child(expr, replace_variables, replacements);
}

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
        map_set_address(&replacements, variable, bound);
    }
    if (inputs.count)
        replace_variables(&expr, &replacements);
    return inputs;
}

static void add_unseen(Bounds *needed, Map *seen, Bounds more) {
    EACH(i, more) {
        if (!map_get_address(seen, more.items[i]))
            PUSH(*needed, more.items[i]);
        map_set_address(seen, more.items[i], more.items[i]);
    }
}

Bounds needed_variables(Bounds inputs) {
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

// ---- Mentions

typedef struct Search {
    Mentions mentions;
    Map seen;
} Search;

static void mention(Search *search, const char *name) {
    if (map_get(&search->seen, name))
        return;
    map_set(&search->seen, name, name);
    PUSH(search->mentions, name);
}

// A type that is resolved already is not looked up again.
static void search_type(Search *search, const Type *type) {
    if (!type)
        return;
    guard_stack(type->location);
    if (type->kind == TYPE_DATA && !type->data.declaration)
        mention(search, type->data.name);
    EACH(i, type->parts)
        search_type(search, type->parts.items[i]);
}

static void search_pattern(Search *search, const Pattern *pattern) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_CONSTRUCTOR)
        mention(search, pattern->name);
    EACH(i, pattern->fields)
        search_pattern(search, pattern->fields.items[i]);
}

static void search_expr(Expr **slot, void *search) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_GLOBAL)
        mention(search, string_format("@%s", expr->global.name));
    if (expr->kind == EXPR_NAME)
        mention(search, expr->name);
    if (expr->kind == EXPR_FUNCTION)
        search_type(search, expr->function.result);
    for (size_t i = 0; expr->kind == EXPR_MATCH && i < expr->match.arms.count; i++)
        search_pattern(search, expr->match.arms.items[i].pattern);
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        search_type(search, bound.items[i]->type);
    expr_each_child(expr, search_expr, search);
}

Mentions mentions_of(Expr *expr) {
    Search search = {0};
    search_expr(&expr, &search);
    return search.mentions;
}

// ---- Types

static bool holds(const Type *type, bool (*is_wanted)(const Type *part), Map *seen) {
    guard_stack(type->location);
    if (is_wanted(type))
        return true;
    EACH(i, type->parts)
        if (holds(type->parts.items[i], is_wanted, seen))
            return true;
    const DataType *declaration = type->kind == TYPE_DATA ? type->data.declaration : NULL;
    if (!declaration || map_get_address(seen, declaration))
        return false;
    map_set_address(seen, declaration, declaration);
    EACH(i, declaration->constructors) {
        Types fields = declaration->constructors.items[i]->fields;
        EACH(j, fields)
            if (holds(fields.items[j], is_wanted, seen))
                return true;
    }
    return false;
}

bool type_holds(const Type *type, bool (*is_wanted)(const Type *part)) {
    return holds(type, is_wanted, &(Map){0});
}

static bool is_function(const Type *type) { return type->kind == TYPE_FUNCTION; }
static bool is_reference(const Type *type) { return type->kind == TYPE_REF; }

bool type_holds_functions(const Type *type) { return type_holds(type, is_function); }
bool type_holds_references(const Type *type) { return type_holds(type, is_reference); }

const Type *without_parameters(const Type *type) {
    guard_stack(type->location);
    Type *copy = duplicate(type, sizeof *type);
    if (type->kind == TYPE_PARAMETER)
        copy->kind = TYPE_HOLE;
    if (type->kind == TYPE_TENSOR && type->tensor.rank > 0) {
        Dim *dims = duplicate(type->tensor.dims, type->tensor.rank * sizeof(Dim));
        for (int axis = 0; axis < type->tensor.rank; axis++)
            dims[axis].name = NULL;
        copy->tensor.dims = dims;
    }
    copy->parts = (Types){0};
    EACH(i, type->parts)
        PUSH(copy->parts, without_parameters(type->parts.items[i]));
    return copy;
}
