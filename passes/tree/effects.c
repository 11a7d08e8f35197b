#include "passes/tree/effects.h"

#include "ops/traits.h"

static void find_effect(Expr **child, void *context) {
    bool *is_found = context;
    *is_found = *is_found || must_run(*child);
}

bool must_run(const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CALL:
    case EXPR_LOOP:
    case EXPR_CONTINUE:
    case EXPR_REF_WRITE:
    case EXPR_CHECK: return true;
    case EXPR_OPERATOR: return has_trait(expr, TRAIT_EFFECT);
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_FUNCTION:
    case EXPR_REF_NEW:
    case EXPR_REF_READ: return false;
    case EXPR_BLOCK:
    case EXPR_IF:
    case EXPR_MATCH: break;
    }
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
    switch (step->kind) {
    case EXPR_OPERATOR:
        return operator_faults(step) != FAULTS_BY_RULE || !operator_accepts_any_sizes(step);
    case EXPR_CALL:
    case EXPR_BLOCK:
    case EXPR_IF:
    case EXPR_MATCH:
    case EXPR_CHECK:
    case EXPR_LOOP:
    case EXPR_CONTINUE: return true;
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_FUNCTION:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: break;
    }
    return false;
}
