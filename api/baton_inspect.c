// What a host can read of a whole model: its text and its operators.
#include "api/handles.h"
#include "inspect/operators.h"
#include "lang/print/printer.h"

static void *print_text(const void *request) {
    Text text = {0};
    const Program *program = ((const baton_model *)request)->loaded.program;
    print_module(&text,
                 (program_has_text(program) ? program_original : program_base)(program)->parsed);
    return copy_for_host(text_string(&text), text.length);
}

char *baton_text(const baton_model *model, baton_error **error) {
    return serve(print_text, model, NULL, error);
}

static void *list_operators(const void *request) {
    const baton_model *model = request;
    OperatorUses uses = operator_uses(model ? model->loaded.program : NULL);
    baton_operator *rows = NEW_ARRAY(baton_operator, uses.count + 1);
    EACH(i, uses)
        rows[i] = (baton_operator){uses.items[i].name, uses.items[i].count};
    return copy_for_host(rows, (uses.count + 1) * sizeof *rows);
}

baton_operator *baton_operators(const baton_model *model, baton_error **error) {
    return serve(list_operators, model, NULL, error);
}
