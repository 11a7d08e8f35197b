#include "cli/backends.h"

static bool has_name(Names names, const char *name) {
    EACH(i, names)
        if (string_equal(names.items[i], name))
            return true;
    return false;
}

// A damaged file may name thousands, and nobody would read that many warnings.
enum { MOST_BACKENDS_NAMED = 16 };

static void find_backends(Expr **slot, void *context) {
    Names *names = context;
    const char *name = (*slot)->kind == EXPR_FUNCTION ? (*slot)->function.backend : NULL;
    if (name && names->count < MOST_BACKENDS_NAMED && !has_name(*names, name))
        PUSH(*names, name);
    expr_each_child(*slot, find_backends, names);
}

Names backends_in(const Module *module) {
    Names names = {0};
    EACH(i, module->definitions)
        find_backends(&module->definitions.items[i]->function, &names);
    return names;
}

void warn_of_backends(const Options *options, const Model *model) {
    Accelerators given = model->options.accelerators;
    const Module *compiled = model->program->compiled;
    if (model->options.executor == EXECUTOR_INTERP || options->checks_nan ||
        options->traces_calls) {
        if (given.count)
            print_warning(options, "the interpreter runs this, and it uses no backend");
        return;
    }
    if (!compiled)
        return;
    Names wanted = backends_in(compiled);
    EACH(i, wanted)
        if (!accelerator_find(given, wanted.items[i]) && options->command->flags & FLAGS_EXECUTOR)
            print_warning(options,
                          string_format("%s has partitions for the backend %s; without --backend, "
                                        "Baton runs them itself",
                                        options->file, wanted.items[i]));
    EACH(i, given)
        if (!has_name(wanted, given.items[i]->backend.name))
            print_warning(
                options,
                string_format("%s has no partitions for the backend %s; baton compile makes "
                              "them when it is given the source and --backend",
                              options->file, given.items[i]->backend.name));
}
