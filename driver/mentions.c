#include "driver/mentions.h"

#include "base/error.h"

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

Exprs uses_of_global(Definitions definitions, const char *name) {
    Exprs nodes = definition_nodes(definitions), uses = {0};
    EACH(i, nodes)
        if (nodes.items[i]->kind == EXPR_GLOBAL && string_equal(nodes.items[i]->global.name, name))
            PUSH(uses, nodes.items[i]);
    return uses;
}

void follow_mentions(Definitions *used, Map *unused) {
    EACH(i, *used) {
        Mentions mentions = mentions_of(used->items[i]->function);
        EACH(k, mentions) {
            const char *name = string_after(mentions.items[k], "@");
            if (!name || !map_get(unused, name))
                continue;
            PUSH(*used, map_get(unused, name));
            map_set(unused, name, NULL);
        }
    }
}
