// The command that saves a program ready to run.
#include "cli/commands.h"
#include "cli/job.h"
#include "driver/save.h"

static Exports chosen_exports(const Options *options, const Model *model) {
    Exports exports = {0};
    Map chosen = {0};
    EACH(i, options->entries) {
        const Definition *entry = program_entry(model->program, options->entries.items[i]);
        if (map_add_address(&chosen, entry))
            PUSH(exports, model_export(model, entry));
    }
    return exports.count ? exports : model_default_exports(model);
}

// The example is a call of @main, or else of the first entry.
static void add_example(const Options *options, const Model *model, Exports exports) {
    Export *export = &exports.items[0];
    EACH(i, exports)
        if (string_equal(exports.items[i].entry->name, "main"))
            export = &exports.items[i];
    export->arguments = load_arguments(options, model, export->entry);
}

void command_compile(const Options *options, Text *out) {
    (void)out;
    const Model *model = load_model(options);
    Exports exports = chosen_exports(options, model);
    check_params(options, model, exports);
    if (file_kind(options->compiled_file) == FILE_SHARED_OBJECT &&
        (options->inputs.count || options->input_files.count))
        add_example(options, model, exports);
    model_save(model, options->compiled_file, exports,
               (SaveOptions){options->strips, .stop = job_stop()});
}
