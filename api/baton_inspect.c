// What a host can read of a whole model: its text and its operators.
#include "api/handles.h"
#include "lang/print/printer.h"
#include "ops/operator.h"

#include <stdlib.h>

static void *print_text(const void *request) {
    Text text = {0};
    const Program *program = ((const baton_model *)request)->program;
    print_module(&text,
                 program_has_text(program) ? program_original(program)->parsed : program->compiled);
    return hand_over(text_string(&text), text.length);
}

char *baton_text(const baton_model *model, baton_error **error) {
    return serve(print_text, model, NULL, error);
}

typedef VECTOR(baton_operator) Uses;

static void count_operators(Expr **expr, void *context) {
    Uses *uses = context;
    if ((*expr)->kind == EXPR_OPERATOR) {
        size_t i = 0;
        while (i < uses->count && uses->items[i].name != (*expr)->op.row->name)
            i++;
        if (i == uses->count)
            PUSH(*uses, (baton_operator){(*expr)->op.row->name, 0});
        uses->items[i].uses++;
    }
    expr_each_child(*expr, count_operators, uses);
}

static int compare_uses(const void *left, const void *right) {
    const baton_operator *a = left, *b = right;
    return a->uses != b->uses ? (a->uses < b->uses) - (a->uses > b->uses)
                              : strcmp(a->name, b->name);
}

static void *list_operators(const void *request) {
    const baton_model *model = request;
    Uses uses = {0};
    for (size_t i = 0; !model && i < operator_count(); i++)
        PUSH(uses, (baton_operator){operator_at(i)->name, 0});
    const Module *compiled = model ? model->program->compiled : NULL;
    for (size_t i = 0; compiled && i < compiled->definitions.count; i++)
        count_operators(&compiled->definitions.items[i]->function, &uses);
    for (size_t i = 0; model && !compiled && i < model->program->parsed->definitions.count; i++)
        count_operators(&model->program->checked->definitions.items[i]->function, &uses);
    PUSH(uses, (baton_operator){0});
    qsort(uses.items, uses.count - 1, sizeof *uses.items, compare_uses);
    return hand_over(uses.items, uses.count * sizeof *uses.items);
}

baton_operator *baton_operators(const baton_model *model, baton_error **error) {
    return serve(list_operators, model, NULL, error);
}
