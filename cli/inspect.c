// The commands that look at a program without calling it: check, print and ops.
#include "api/dot.h"
#include "api/listing.h"
#include "api/unknowns.h"
#include "api/weights.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "lang/printer.h"
#include "ops/operator.h"

#include <stdlib.h>

void command_check(const Options *options, Text *out) {
    const Program *program = load_program(options);
    Map makers = options->wants_unknowns ? unknown_makers(program->checked) : (Map){0};
    EACH(i, program->parsed->definitions) {
        const Definition *definition = program->checked->definitions.items[i];
        text_format(out, "%s: %s\n", name_string('@', definition->name),
                    type_string(definition->function->type));
        if (options->wants_unknowns)
            list_unknowns(out, definition, &makers);
    }
}

static const Module *optimised(const Options *options, const Program *program) {
    return optimise(load_entry(options, program), options->after);
}

static void print_parsed(const Options *options, const Program *program, Text *out) {
    if (options->weights_file)
        array_file_write(options->weights_file, extract_weights(program, options->entry));
    print_module(out, program->parsed);
}

static void print_text(const Options *options, const Program *program, Text *out) {
    bool has_types = options->view == VIEW_TYPES;
    if (options->after)
        (has_types ? print_module_with_types : print_module)(out, optimised(options, program));
    else if (options->parameter_files.count)
        fail(NOWHERE, "--params takes effect in the optimiser, so give --after or --bytecode too");
    else if (has_types)
        print_annotated(out, program->parsed, program->checked);
    else
        print_parsed(options, program, out);
}

static void print_kernels(const Options *options, const Program *program, Text *out) {
    const Definition *entry = load_entry(options, program);
    const Value *arguments = options->inputs.count || options->input_files.count ||
                                     !entry->function->function.parameters.count
                                 ? load_arguments(options, program, entry)
                                 : NULL;
    list_kernels(out, entry, arguments, options->run, job_stop(), options->view == VIEW_ASSEMBLY);
}

void command_print(const Options *options, Text *out) {
    const Program *program = load_program(options);
    switch (options->view) {
    case VIEW_TEXT:
    case VIEW_TYPES: print_text(options, program, out); break;
    case VIEW_BYTECODE: list_bytecode(out, load_entry(options, program), options->after); break;
    case VIEW_LLVM:
    case VIEW_ASSEMBLY: print_kernels(options, program, out); break;
    case VIEW_DOT: draw_module(out, optimised(options, program)); break;
    }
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
