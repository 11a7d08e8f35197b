// Models as files.
#include "api/handles.h"
#include "driver/save.h"
#include "lang/print/printer.h"

typedef struct Saving {
    const baton_model *model;
    const baton_entry *entries;
    size_t count;
    const char *path, *target;
    size_t *size;
    unsigned flags;
} Saving;

static bool strips(const Saving *saving) {
    if (saving->flags & ~(unsigned)BATON_STRIP)
        fail(NOWHERE, "%#x holds a flag that this release does not have", saving->flags);
    return saving->flags & BATON_STRIP;
}

typedef struct Defaults {
    const Model *model;
    Exports exports;
} Defaults;

static void find_defaults(void *context) {
    Defaults *defaults = context;
    defaults->exports = model_default_exports(defaults->model);
}

static Exports exports_of(const Saving *saving) {
    if (!saving->count) {
        Defaults defaults = {.model = &saving->model->loaded};
        with_lock(LOCK_SHARED, find_defaults, &defaults);
        return defaults.exports;
    }
    Exports exports = {0};
    Map chosen = {0};
    for (size_t i = 0; i < saving->count; i++) {
        baton_entry entry = saving->entries[i];
        const baton_function *function = entry.function;
        if (!function || function->model != saving->model)
            fail(NOWHERE, "entry %zu is no function of this model", i);
        if (!map_add_address(&chosen, function))
            fail(NOWHERE, "%s is among the entries twice", name_string('@', function->entry->name));
        require_sound(function);
        size_t count = parameters_of(function).count;
        Value *arguments = entry.arguments ? NEW_ARRAY(Value, count) : NULL;
        if (arguments)
            take_arguments(function, entry.arguments, count, arguments);
        PUSH(exports, (Export){function->entry, arguments, function->weights});
    }
    return exports;
}

static void *save(const void *request) {
    const Saving *saving = request;
    model_save(&saving->model->loaded, saving->path ? saving->path : "", exports_of(saving),
               (SaveOptions){strips(saving), saving->target, &(Stop){NULL}});
    return (void *)request;
}

bool baton_save(const baton_model *model, const char *path, const baton_entry *entries,
                size_t count, const char *target, unsigned flags, baton_error **error) {
    return serve(save, &(Saving){model, entries, count, path, target, NULL, flags},
                 model->resources, error);
}

static void *serialise(const void *request) {
    const Saving *saving = request;
    const char *bytes =
        model_serialise(&saving->model->loaded, exports_of(saving), strips(saving), saving->size);
    return copy_for_host(bytes, *saving->size);
}

void *baton_serialise(const baton_model *model, const baton_entry *entries, size_t count,
                      unsigned flags, size_t *size, baton_error **error) {
    return serve(serialise, &(Saving){model, entries, count, .size = size, .flags = flags}, NULL,
                 error);
}
