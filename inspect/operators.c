#include "inspect/operators.h"

#include "ops/operator.h"

#include <stdlib.h>

static void count_use(OperatorUses *uses, const char *name) {
    size_t i = 0;
    while (i < uses->count && uses->items[i].name != name)
        i++;
    if (i == uses->count)
        PUSH(*uses, (OperatorUse){name, 0});
    uses->items[i].count++;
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
        Exprs nodes = definition_nodes(program_definitions(program_base(program)));
        EACH(i, nodes)
            if (nodes.items[i]->kind == EXPR_OPERATOR && operator_find(nodes.items[i]->op.name))
                count_use(&uses, nodes.items[i]->op.row->name);
    }
    if (uses.count)
        qsort(uses.items, uses.count, sizeof *uses.items, compare_uses);
    return uses;
}
