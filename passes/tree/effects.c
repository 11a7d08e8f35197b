#include "passes/tree/effects.h"

#include "ops/traits.h"

static void find_effect(Expr **child, void *context) {
    bool *is_found = context;
    *is_found = *is_found || must_run(*child);
}

// Whether a step of this kind only reads or makes a value, and cannot fail to.
static bool is_harmless(ExprKind kind) {
    switch (kind) {
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_FUNCTION:
    case EXPR_REF_NEW:
    case EXPR_REF_READ: return true;
    default: return false;
    }
}

bool must_run(const Expr *expr) {
    if (expr->kind == EXPR_OPERATOR)
        return has_trait(expr, TRAIT_EFFECT);
    if (expr->kind != EXPR_BLOCK && expr->kind != EXPR_IF && expr->kind != EXPR_MATCH)
        return !is_harmless(expr->kind);
    bool is_found = expr->kind == EXPR_MATCH && expr->match.is_partial;
    expr_each_child((Expr *)expr, find_effect, &is_found);
    return is_found;
}

bool is_repeatable(const Expr *step) {
    if (step->kind == EXPR_OPERATOR)
        return !has_trait(step, TRAIT_EFFECT | TRAIT_IN_PLACE);
    if (step->kind == EXPR_CHECK)
        return step->operands.items[0]->kind == EXPR_VARIABLE;
    return step->kind == EXPR_FIELD || step->kind == EXPR_TUPLE || step->kind == EXPR_CONSTRUCT;
}

bool may_fault(const Expr *step) {
    if (step->kind == EXPR_OPERATOR)
        return operator_faults(step) != FAULTS_BY_RULE || !operator_accepts_any_sizes(step);
    return !is_harmless(step->kind) && step->kind != EXPR_REF_WRITE;
}
