#include "lang/settle.h"

#include "base/error.h"
#include "base/settled.h"

static void add_type(Settling *settling, const Type *type) {
    guard_stack(NOWHERE);
    if (!settling_add(settling, type))
        return;
    settling_add(settling, type->parts.items);
    if (type->kind == TYPE_TENSOR)
        settling_add(settling, type->tensor.dims);
    EACH(i, type->parts)
        add_type(settling, type->parts.items[i]);
}

static void add_node(Settling *settling, const Expr *expr) {
    settling_add(settling, expr);
    settling_add(settling, expr->operands.items);
    add_type(settling, expr->type);
    if (expr->kind == EXPR_VARIABLE && settling_add(settling, expr->variable))
        add_type(settling, expr->variable->type);
    else if (expr->kind == EXPR_BLOCK)
        settling_add(settling, expr->block.bindings.items);
    else if (expr->kind == EXPR_OPERATOR)
        settling_add(settling, expr->op.attributes.items);
    else if (expr->kind == EXPR_CALL)
        settling_add(settling, expr->attributes.items);
}

void settle_definitions(Definitions definitions) {
    enum { FEWEST_NODES = 500 };
    Exprs nodes = definition_nodes(definitions);
    if (nodes.count < FEWEST_NODES)
        return;
    Settling settling = {0};
    EACH(i, nodes)
        add_node(&settling, nodes.items[i]);
    settle(&settling);
}
