// The command that saves a program ready to run.
#include "cli/commands.h"
#include "cli/job.h"
#include "driver/shared_object.h"
#include "runtime/files/file_kind.h"

static Entries chosen_entries(const Options *options, const baton_model *model) {
    Entries entries = {0};
    Map chosen = {0};
    EACH(i, options->entries) {
        const baton_function *function =
            require(baton_find(model, options->entries.items[i], job_error()));
        if (!map_get_address(&chosen, function))
            PUSH(entries, (baton_entry){function, NULL});
        map_set_address(&chosen, function, function);
    }
    return entries.count ? entries : default_entries(model);
}

// The example is a call of @main, or else of the first entry.
static void add_example(const Options *options, Entries entries) {
    baton_entry *entry = &entries.items[0];
    EACH(i, entries)
        if (string_equal(baton_function_name(entries.items[i].function), "main"))
            entry = &entries.items[i];
    entry->arguments = argument_handles(entry->function, load_arguments(options, entry->function));
}

void command_compile(const Options *options, Text *out) {
    (void)out;
    const baton_model *model = load_model(options);
    Entries entries = chosen_entries(options, model);
    check_params(options, model, entries);
    if (file_kind(options->compiled_file) == FILE_SHARED_OBJECT &&
        (options->inputs.count || options->input_files.count))
        add_example(options, entries);
    save_entries(model, options->compiled_file, entries, NULL, options->strips ? BATON_STRIP : 0,
                 &job_control()->stop);
}
