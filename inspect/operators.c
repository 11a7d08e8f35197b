#include "inspect/operators.h"

#include "ops/operator.h"

#include <stdlib.h>

static void count_operators(Expr **expr, void *context) {
    OperatorUses *uses = context;
    if ((*expr)->kind == EXPR_OPERATOR) {
        size_t i = 0;
        while (i < uses->count && uses->items[i].name != (*expr)->op.row->name)
            i++;
        if (i == uses->count)
            PUSH(*uses, (OperatorUse){(*expr)->op.row->name, 0});
        uses->items[i].count++;
    }
    expr_each_child(*expr, count_operators, uses);
}

static int compare_uses(const void *left, const void *right) {
    const OperatorUse *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->name, b->name);
}

OperatorUses operator_uses(const Program *program) {
    OperatorUses uses = {0};
    if (!program) {
        for (size_t i = 0; i < operator_count(); i++)
            PUSH(uses, (OperatorUse){operator_at(i)->name, 0});
    } else {
        const Program *base = program_base(program);
        EACH(i, base->parsed->definitions)
            count_operators(&base->checked->definitions.items[i]->function, &uses);
    }
    if (uses.count)
        qsort(uses.items, uses.count, sizeof *uses.items, compare_uses);
    return uses;
}
