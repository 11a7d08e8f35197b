// A variable is bound in exactly one place, so no scopes are needed: one that is used before the
// walk has met its binder is free.
#include "lang/free.h"

#include "base/map.h"

typedef struct Search {
    Map seen; // the variables that are bound or already found
    Variables found;
    Variables bound; // room for those of one expression
} Search;

static void search_expr(Expr **place, void *context) {
    Search *search = context;
    Expr *expr = *place;
    if (expr->kind == EXPR_VARIABLE && map_add_address(&search->seen, expr->variable))
        PUSH(search->found, expr->variable);
    search->bound.count = 0;
    expr_bound_variables(expr, &search->bound);
    EACH(i, search->bound)
        map_add_address(&search->seen, search->bound.items[i]);
    expr_each_child(expr, search_expr, search);
}

Variables free_variables(const Expr *expr) {
    Search search = {0};
    Expr *root = (Expr *)expr;
    search_expr(&root, &search);
    return search.found;
}
