#include "cli/backends.h"

static bool has_name(Names names, const char *name) {
    EACH(i, names)
        if (string_equal(names.items[i], name))
            return true;
    return false;
}

// A damaged file may name thousands, and nobody would read that many warnings.
enum { MOST_BACKENDS_NAMED = 16 };

void warn_of_backends(const Options *options, const Model *model) {
    Accelerators given = model->options.accelerators;
    const Compiled *compiled = model->program->compiled;
    if (model->options.executor == EXECUTOR_INTERP || options->checks_nan ||
        options->traces_calls) {
        if (given.count)
            print_warning(options, "the interpreter runs this, and it uses no backend");
        return;
    }
    if (!compiled)
        return;
    Names wanted = compiled->backends;
    for (size_t i = 0; i < wanted.count && i < MOST_BACKENDS_NAMED; i++)
        if (!accelerator_find(given, wanted.items[i]) && options->command->flags & FLAGS_EXECUTOR)
            print_warning(options,
                          string_format("%s was compiled for the backend %s; without --backend, "
                                        "Baton does all the work itself",
                                        options->file, wanted.items[i]));
    EACH(i, given)
        if (compiled->version_1 && !has_name(wanted, given.items[i]->backend.name))
            print_warning(
                options,
                string_format("%s has no partitions for the backend %s; baton compile makes "
                              "them when it is given the source and --backend",
                              options->file, given.items[i]->backend.name));
}
