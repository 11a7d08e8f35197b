#include "passes/tree/tails.h"

#include "base/error.h"
#include "passes/tree/normalise.h"

Slots arms_of(Expr *step) {
    Slots arms = {0};
    if (step->kind == EXPR_IF) {
        PUSH(arms, &step->operands.items[1]);
        PUSH(arms, &step->operands.items[2]);
    } else if (step->kind == EXPR_MATCH) {
        EACH(i, step->match.arms)
            PUSH(arms, &step->match.arms.items[i].body);
    }
    return arms;
}

Exprs add_arm(Expr *match, const Constructor *constructor) {
    Location location = match->location;
    Pattern *pattern = NEW_WITH(Pattern, PATTERN_CONSTRUCTOR, location,
                                .name = constructor->tag.name, .constructor = constructor);
    Exprs fields = {0};
    EACH(i, constructor->fields) {
        Variable *field = variable_new(
            NULL, location, type_of_field(match->operands.items[0]->type, constructor, i));
        PUSH(pattern->fields, NEW_WITH(Pattern, PATTERN_VARIABLE, location, .variable = field));
        PUSH(fields, expr_variable(field, location));
    }
    PUSH(match->match.arms, (Arm){pattern, NULL});
    return fields;
}

static void add_tails(Expr **slot, Slots *tails) {
    guard_stack((*slot)->location);
    while ((*slot)->kind == EXPR_BLOCK)
        slot = &(*slot)->block.result;
    if ((*slot)->kind != EXPR_IF && (*slot)->kind != EXPR_MATCH)
        PUSH(*tails, slot);
    Slots arms = arms_of(*slot);
    EACH(i, arms)
        add_tails(arms.items[i], tails);
}

Slots tails_of(Expr **body) {
    Slots tails = {0};
    add_tails(body, &tails);
    return tails;
}

Exprs continues_of(Expr *body) {
    Slots tails = tails_of(&body);
    Exprs continues = {0};
    EACH(i, tails)
        if ((*tails.items[i])->kind == EXPR_CONTINUE)
            PUSH(continues, *tails.items[i]);
    return continues;
}

Expr **working_arm(Expr *step) {
    Slots arms = arms_of(step);
    Expr **working = NULL;
    EACH(i, arms) {
        if (!continues_of(*arms.items[i]).count)
            continue;
        if (working)
            return NULL;
        working = arms.items[i];
    }
    return working;
}

void set_result_type(Expr *expr, const Type *type) {
    guard_stack(expr->location);
    for (; expr->kind == EXPR_BLOCK; expr = expr->block.result)
        expr->type = type;
    if (!is_atom(expr))
        expr->type = type;
    if (expr->kind == EXPR_LOOP)
        set_result_type(expr->loop.body, type);
    Slots arms = arms_of(expr);
    EACH(i, arms)
        set_result_type(*arms.items[i], type);
}
