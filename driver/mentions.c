#include "driver/mentions.h"

#include "base/error.h"
#include "base/map.h"

typedef struct Search {
    Mentions mentions;
    Map seen;
} Search;

static void mention(Search *search, const char *name) {
    if (map_add(&search->seen, name))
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

typedef struct Uses {
    const char *name;
    Exprs found;
} Uses;

static void find_uses(Expr **slot, void *context) {
    Uses *uses = context;
    if ((*slot)->kind == EXPR_GLOBAL && string_equal((*slot)->global.name, uses->name))
        PUSH(uses->found, *slot);
    expr_each_child(*slot, find_uses, uses);
}

Exprs uses_of_global(Definitions definitions, const char *name) {
    Uses uses = {.name = name};
    EACH(i, definitions)
        find_uses(&definitions.items[i]->function, &uses);
    return uses.found;
}
