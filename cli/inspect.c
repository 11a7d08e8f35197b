// The commands that look at a program without calling it: check, print, ops and lsp.
#include "cli/commands.h"
#include "cli/job.h"
#include "driver/weights.h"
#include "inspect/dot.h"
#include "inspect/listing.h"
#include "inspect/operators.h"
#include "inspect/unknowns.h"
#include "lang/print/printer.h"
#include "lsp/server.h"
#include "ops/operator.h"
#include "runtime/files/file_kind.h"

void command_check(const Options *options, Text *out) {
    const Program *program = load_model(options)->program;
    Map makers =
        options->wants_unknowns ? unknown_makers(program_base(program)->checked) : (Map){0};
    EACH(i, program->parsed->definitions) {
        const Definition *definition = program->checked->definitions.items[i];
        text_format(out, "%s: %s\n", name_string('@', definition->name),
                    type_string(definition->function->type));
        if (options->wants_unknowns)
            list_unknowns(out, definition, &makers);
    }
}

static const Module *optimised(const Options *options, const Model *model, const Pass *last) {
    return optimise_for(model->options.accelerators, load_entry(options, model), last);
}

static void print_listing(const Options *options, const Module *checked, Text *out) {
    (options->view == VIEW_TYPES ? print_module_with_types : print_module)(out, checked);
}

// Weights may be replaced by new values of themselves, as after training again. Any other array of
// the old file is one that some text still needs.
static const char *other_weights(const char *path, const void *context) {
    const NamedArrays *weights = context;
    Map fresh = {0};
    EACH(i, *weights)
        map_set(&fresh, weights->items[i].name, weights->items[i].tensor);
    NamedArrays old = array_file_read(path);
    EACH(i, old) {
        const Tensor *tensor = map_get(&fresh, old.items[i].name);
        if (!tensor || !tensor_alike(tensor, old.items[i].tensor))
            return string_format("other weights, such as `%s`", old.items[i].name);
    }
    return NULL;
}

static void save_weights(const Options *options, NamedArrays weights) {
    const char *path = options->weights_file;
    if (!weights.count)
        fail(NOWHERE,
             "--save-params has nothing to save: %s has no constant of more than %d elements",
             name_string('@', options->entry + (*options->entry == '@')), KEPT_ELEMENTS);
    require_replaceable(
        (OutputFile){path, FILE_ARRAYS, job_inputs(), NULL, other_weights, &weights});
    array_file_write(path, weights);
}

static void print_source(const Options *options, const Program *program, Text *out) {
    const Program *original = program_original(program);
    if (options->view == VIEW_TYPES) {
        print_annotated(out, original->parsed, original->checked);
        return;
    }
    if (options->weights_file)
        save_weights(options, extract_weights(original, options->entry, WEIGHTS_TO_STORE));
    print_module(out, original->parsed);
}

static void print_text(const Options *options, const Model *model, Text *out) {
    const Program *program = model->program;
    const Pass *last = options->after || !model->options.accelerators.count
                           ? options->after
                           : pass_find("partition");
    if (last) {
        print_listing(options, optimised(options, model, last), out);
    } else if (options->load.parameter_files.count) {
        fail(NOWHERE, "--params takes effect in the optimiser, so give --after or --bytecode too");
    } else if (program_has_text(program) || options->weights_file) {
        print_source(options, program, out);
    } else {
        text_add(out, "// The file is stripped, so this is its optimised program, which does not "
                      "read back.\n");
        print_listing(options, program_base(program)->checked, out);
    }
}

static void print_kernels(const Options *options, const Model *model, Text *out) {
    const Definition *entry = load_entry(options, model);
    bool is_called = options->inputs.count || options->input_files.count ||
                     !entry->function->function.parameters.count;
    list_kernels(out, entry, is_called ? load_arguments(options, model, entry) : NULL,
                 model->options, job_stop(), options->view == VIEW_ASSEMBLY);
}

void command_print(const Options *options, Text *out) {
    const Model *model = load_model(options);
    const Pass *last = pass_at(pass_count() - 1);
    if (options->after && options->after != last && load_entry(options, model)->is_optimised)
        fail(
            NOWHERE,
            "%s has been through all the passes, so --after can only be %s; for %s, use its source",
            options->file, last->name, options->after->name);
    require_output(options->output, FILE_RELAY);
    switch (options->view) {
    case VIEW_TEXT:
    case VIEW_TYPES: print_text(options, model, out); break;
    case VIEW_BYTECODE:
        list_bytecode(out, load_entry(options, model), model->options, options->after);
        break;
    case VIEW_LLVM:
    case VIEW_ASSEMBLY: print_kernels(options, model, out); break;
    case VIEW_DOT: draw_module(out, optimised(options, model, options->after)); break;
    }
    if (options->output) {
        file_write(options->output, text_string(out), out->length);
        *out = (Text){0};
    }
}

void command_ops(const Options *options, Text *out) {
    OperatorUses uses = operator_uses(options->file ? load_model(options)->program : NULL);
    EACH(i, uses) {
        if (options->file)
            text_format(out, "%6zu %s", uses.items[i].count, uses.items[i].name);
        else
            operator_describe(out, operator_find(uses.items[i].name));
        text_add(out, "\n");
    }
}

void command_lsp(const Options *options, Text *out) {
    (void)options, (void)out;
    if (!serve_language())
        end_program(EXIT_FAULT);
}
