// One table serves a whole module, since a variable is bound in one place. A closure's routine is
// compiled after the one that makes it, and binds the variables that it captures anew.
#include "vm/locals.h"

Local *local_of(Locals *locals, const Variable *variable) {
    Local *local = map_get_address(&locals->by_variable, variable);
    if (!local) {
        local = NEW(Local);
        map_set_address(&locals->by_variable, variable, local);
    }
    return local;
}

void bind_local(Locals *locals, const Variable *variable, Operand operand) {
    Local *local = local_of(locals, variable);
    local->operand = operand;
    local->is_spread = false;
}

static void count_in_child(Expr **child, void *locals) { count_uses(locals, *child); }

void count_uses(Locals *locals, Expr *expr) {
    if (expr->kind == EXPR_VARIABLE)
        local_of(locals, expr->variable)->use_count++;
    expr_each_child(expr, count_in_child, locals);
}
