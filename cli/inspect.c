// The commands that look at a program without calling it: check, print and ops.
#include "api/dot.h"
#include "api/listing.h"
#include "api/unknowns.h"
#include "api/weights.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "lang/printer.h"
#include "ops/operator.h"

void command_check(const Options *options, Text *out) {
    const Program *program = load_model(options)->program;
    Map makers = options->wants_unknowns ? unknown_makers(program->checked) : (Map){0};
    EACH(i, program->parsed->definitions) {
        const Definition *definition = program->checked->definitions.items[i];
        text_format(out, "%s: %s\n", name_string('@', definition->name),
                    type_string(definition->function->type));
        if (options->wants_unknowns)
            list_unknowns(out, definition, &makers);
    }
}

static const Module *optimised(const Options *options, const baton_model *model, const Pass *last) {
    return optimise_for(model->options.accelerators, load_function(options, model)->entry, last);
}

static void print_parsed(const Options *options, const Program *program, Text *out) {
    if (options->weights_file)
        array_file_write(options->weights_file, extract_weights(program, options->entry));
    print_module(out, program->parsed);
}

static void print_compiled(const Module *module, bool has_types, Text *out) {
    text_add(out,
             "// An optimised program, for reading. To get text that runs, print its source.\n");
    (has_types ? print_module_with_types : print_module)(out, module);
}

static void print_text(const Options *options, const baton_model *model, Text *out) {
    const Program *program = model->program;
    bool has_types = options->view == VIEW_TYPES;
    const Pass *last = options->after || !model->options.accelerators.count
                           ? options->after
                           : pass_find("partition");
    if (last)
        (has_types ? print_module_with_types : print_module)(out, optimised(options, model, last));
    else if (options->load.parameter_files.count)
        fail(NOWHERE, "--params takes effect in the optimiser, so give --after or --bytecode too");
    else if (program->compiled)
        print_compiled(program->compiled, has_types, out);
    else if (has_types)
        print_annotated(out, program->parsed, program->checked);
    else
        print_parsed(options, program, out);
}

static void print_kernels(const Options *options, const baton_model *model, Text *out) {
    const baton_function *function = load_function(options, model);
    const Value *arguments =
        options->inputs.count || options->input_files.count || !baton_parameter_count(function)
            ? load_arguments(options, function)
            : NULL;
    list_kernels(out, function->entry, arguments, model->options, &job_control()->stop,
                 options->view == VIEW_ASSEMBLY);
}

void command_print(const Options *options, Text *out) {
    const baton_model *model = load_model(options);
    if (model->program->compiled && (options->after || options->weights_file))
        fail(NOWHERE, "%s has been through all the passes, so %s needs its source", options->file,
             options->after ? "--after" : "--save-params");
    switch (options->view) {
    case VIEW_TEXT:
    case VIEW_TYPES: print_text(options, model, out); break;
    case VIEW_BYTECODE:
        list_bytecode(out, load_function(options, model)->entry, model->options, options->after);
        break;
    case VIEW_LLVM:
    case VIEW_ASSEMBLY: print_kernels(options, model, out); break;
    case VIEW_DOT: draw_module(out, optimised(options, model, options->after)); break;
    }
}

void command_ops(const Options *options, Text *out) {
    const baton_model *model = options->file ? load_model(options) : NULL;
    for (baton_operator *row = require(baton_operators(model, job_error())); row->name; row++) {
        if (model)
            text_format(out, "%6zu %s", row->uses, row->name);
        else
            operator_describe(out, operator_find(row->name));
        text_add(out, "\n");
    }
}
