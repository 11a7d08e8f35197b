// The command that saves a program ready to run.
#include "cli/commands.h"
#include "cli/job.h"
#include "driver/save.h"
#include "inspect/rounding.h"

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
static Export add_example(const Options *options, const Model *model, Exports exports) {
    Export *export = &exports.items[0];
    EACH(i, exports)
        if (string_equal(exports.items[i].entry->name, "main"))
            export = &exports.items[i];
    export->arguments = load_arguments(options, model, export->entry);
    return *export;
}

static bool has_example(const Options *options) {
    return options->inputs.count || options->input_files.count;
}

// The report needs the plain weights too, so they are encoded only after loading.
static const Model *load_and_shrink(const Options *options, Text *out) {
    WeightOptions asked = options->load.run.weights;
    Options plain = *options;
    plain.load.run.weights.codes = CODES_NONE;
    Model *model = duplicate(load_model(&plain), sizeof *model);
    SmallWeights weights =
        asked.codes ? model_small_weights(model, asked, NULL, 0) : (SmallWeights){0};
    if (!weights.count) {
        if (asked.codes)
            warn_of_no_weights(options);
        return model;
    }
    report_saving(out, weights, asked.codes);
    if (has_example(options))
        report_rounding(out, add_example(options, model, chosen_exports(options, model)), weights,
                        model->options, job_stop());
    model_shrink(model, weights);
    return model;
}

void command_compile(const Options *options, Text *out) {
    const Model *model = load_and_shrink(options, out);
    Exports exports = chosen_exports(options, model);
    check_params(options, model, exports);
    if (file_kind(options->compiled_file) == FILE_SHARED_OBJECT && has_example(options))
        add_example(options, model, exports);
    model_save(model, options->compiled_file, exports,
               (SaveOptions){options->strips, .stop = job_stop()});
}
