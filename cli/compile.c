// The command that saves a program ready to run.
#include "api/compiled.h"
#include "api/shared_object.h"
#include "cli/commands.h"
#include "cli/job.h"

static Exports chosen_exports(const Options *options, const Program *program) {
    if (!options->entries.count)
        return default_exports(program);
    Exports exports = {0};
    Map chosen = {0};
    EACH(i, options->entries) {
        const Definition *entry = program_entry(program, options->entries.items[i]);
        if (!map_get_address(&chosen, entry))
            PUSH(exports, (Export){entry, NULL});
        map_set_address(&chosen, entry, entry);
    }
    return exports;
}

typedef struct Binder {
    const baton_model *model;
    Export *export;
} Binder;

static void bind_weights(void *context) {
    const Binder *binder = context;
    binder->export->entry = function_named(binder->model, binder->export->entry->name)->entry;
}

static void write_compiled(File file, void *exports) { compiled_write(file, *(Exports *)exports); }

// The example is a call of @main, or else of the first entry.
static void add_example(const Options *options, const baton_model *model, Exports exports) {
    Export *export = &exports.items[0];
    EACH(i, exports)
        if (string_equal(exports.items[i].entry->name, "main"))
            export = &exports.items[i];
    export->arguments = load_arguments(options, function_named(model, export->entry->name));
}

void command_compile(const Options *options, Text *out) {
    (void)out;
    start_limits(options);
    const baton_model *model = load_model(options);
    Exports exports = chosen_exports(options, model->program);
    EACH(i, exports) {
        Error *misfit = protect(bind_weights, &(Binder){model, &exports.items[i]});
        // A definition that nobody asked for may mean something else by a weight's name.
        if (misfit && (options->entries.count || exports.count == 1 ||
                       string_equal(exports.items[i].entry->name, "main")))
            raise_error(misfit);
    }
    warn_of_unused(options, model->parameter_arrays, exports.items[0].entry, "--params");
    if (!is_shared_object_name(options->compiled_file)) {
        cancel_timeout();
        file_write_with(options->compiled_file, write_compiled, &exports);
        return;
    }
    if (options->inputs.count || options->input_files.count)
        add_example(options, model, exports);
    shared_object_write(options->compiled_file, exports, model->options, &job_control()->stop);
}
