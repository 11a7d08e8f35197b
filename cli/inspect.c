// The commands that look at a program without calling it: check, print and ops.
#include "base/map.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "lang/printer.h"
#include "ops/operator.h"

#include <stdlib.h>

void command_check(const Options *options, Text *out) {
    const Program *program = load_program(options);
    EACH(i, program->parsed->definitions) {
        const Definition *definition = program->checked->definitions.items[i];
        text_format(out, "%s: %s\n", name_string('@', definition->name),
                    type_string(definition->function->type));
    }
}

void command_print(const Options *options, Text *out) {
    const Program *program = load_program(options);
    if (options->wants_bytecode)
        vm_disassemble(out, vm_compile(optimise(load_entry(options, program), options->after),
                                       jit_new(JIT_NEVER, NULL, 1)));
    else if (options->after)
        print_module(out, optimise(load_entry(options, program), options->after));
    else if (options->parameter_files.count)
        fail(NOWHERE, "--params takes effect in the optimiser, so give --after or --bytecode too");
    else
        print_module(out, program->parsed);
}

typedef struct Use {
    const Operator *row;
    size_t count;
} Use;

typedef VECTOR(Use) Uses;

static void count_operators(Expr **expr, void *context) {
    Uses *uses = context;
    if ((*expr)->kind == EXPR_OPERATOR) {
        size_t i = 0;
        while (i < uses->count && uses->items[i].row != (*expr)->op.row)
            i++;
        if (i == uses->count)
            PUSH(*uses, (Use){(*expr)->op.row, 0});
        uses->items[i].count++;
    }
    expr_each_child(*expr, count_operators, uses);
}

static int compare_uses(const void *left, const void *right) {
    const Use *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->row->name, b->row->name);
}

void command_ops(const Options *options, Text *out) {
    Uses uses = {0};
    if (options->file) {
        const Program *program = load_program(options);
        EACH(i, program->parsed->definitions)
            count_operators(&program->checked->definitions.items[i]->function, &uses);
    } else {
        for (size_t i = 0; i < operator_count(); i++)
            PUSH(uses, (Use){operator_at(i), 0});
    }
    if (uses.count)
        qsort(uses.items, uses.count, sizeof(Use), compare_uses);
    EACH(i, uses) {
        if (options->file)
            text_format(out, "%6zu %s", uses.items[i].count, uses.items[i].row->name);
        else
            operator_describe(out, uses.items[i].row);
        text_add(out, "\n");
    }
}
