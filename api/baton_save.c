// Models as files.
#include "api/handles.h"
#include "driver/compiled.h"
#include "driver/shared_object.h"
#include "driver/weights.h"
#include "lang/print/printer.h"
#include "runtime/files/file_kind.h"

typedef struct Saving {
    const baton_model *model;
    const baton_entry *entries;
    size_t count;
    const char *path, *target;
    size_t *size;
    unsigned flags;
} Saving;

// A definition that nobody asked for may mean something else by a weight's name, and stays unbound.
Entries default_entries(const baton_model *model) {
    Exports defaults = default_exports(model->program);
    Entries entries = {0};
    EACH(i, defaults) {
        const baton_function *function = function_of(model, defaults.items[i].entry);
        if (defaults.count == 1 || string_equal(function->entry->name, "main"))
            require_sound(function);
        PUSH(entries, (baton_entry){function, NULL});
    }
    return entries;
}

static Entries chosen_entries(const Saving *saving) {
    Entries entries = {0};
    Map chosen = {0};
    for (size_t i = 0; i < saving->count; i++) {
        const baton_function *function = saving->entries[i].function;
        if (!function || function->model != saving->model)
            fail(NOWHERE, "entry %zu is no function of this model", i);
        if (map_get_address(&chosen, function))
            fail(NOWHERE, "%s is among the entries twice", name_string('@', function->entry->name));
        map_set_address(&chosen, function, function);
        require_sound(function);
        PUSH(entries, saving->entries[i]);
    }
    return saving->count ? entries : default_entries(saving->model);
}

static Exports exports_of(Entries entries) {
    Exports exports = {0};
    EACH(i, entries) {
        baton_entry entry = entries.items[i];
        size_t count = parameters_of(entry.function).count;
        Value *arguments = entry.arguments ? NEW_ARRAY(Value, count) : NULL;
        if (arguments)
            take_arguments(entry.function, entry.arguments, count, arguments);
        PUSH(exports, (Export){entry.function->entry, arguments, entry.function->weights});
    }
    return exports;
}

static Contents contents_of(const baton_model *model, Entries entries, unsigned flags) {
    const Program *program = model->program;
    Contents contents = {exports_of(entries), .accelerators = model->options.accelerators};
    if (flags & ~(unsigned)BATON_STRIP)
        fail(NOWHERE, "%#x holds a flag that this release does not have", flags);
    if (!(flags & BATON_STRIP) && program_has_text(program))
        contents.transcript = with_weights(program, contents.exports);
    return contents;
}

static void save_text(const baton_model *model, const char *path, Entries entries) {
    Text text = {0};
    print_module(&text, transcript_parse(with_weights(model->program, exports_of(entries)), path));
    file_write(path, text.bytes, text.length);
}

static void write_bytecode(File file, void *contents) { compiled_write(file, contents); }

// A compiled file may replace the one that it was made from if it holds all that that one did.
static bool keeps_everything(const Program *program, Entries entries, unsigned flags) {
    if (!program->compiled)
        return false;
    if (program_has_text(program))
        return !(flags & BATON_STRIP);
    EACH(i, entries)
        EACH(k, entries.items[i].function->weights)
            if (entries.items[i].function->weights.items[k])
                return false;
    return entries.count == program->parsed->definitions.count;
}

void save_entries(const baton_model *model, const char *path, Entries entries, const char *target,
                  unsigned flags, Stop *stop) {
    FileKind kind = file_kind(path);
    if (kind != FILE_RELAY && kind != FILE_BVM && kind != FILE_SHARED_OBJECT)
        fail(NOWHERE, "cannot write '%s': the name must end in .relay, .bvm or .so", path);
    bool is_lossless = keeps_everything(model->program, entries, flags);
    require_replaceable((OutputFile){path, kind, .inputs = is_lossless ? NULL : &model->files});
    if (kind == FILE_RELAY) {
        save_text(model, path, entries);
        return;
    }
    Contents contents = contents_of(model, entries, flags);
    RunOptions options = model->options;
    options.target = target ? target : options.target;
    if (kind == FILE_BVM)
        file_write_with(path, write_bytecode, &contents);
    else
        shared_object_write(path, &contents, options, stop);
}

static void *save(const void *request) {
    const Saving *saving = request;
    save_entries(saving->model, saving->path ? saving->path : "", chosen_entries(saving),
                 saving->target, saving->flags, &(Stop){NULL});
    return (void *)request;
}

bool baton_save(const baton_model *model, const char *path, const baton_entry *entries,
                size_t count, const char *target, unsigned flags, baton_error **error) {
    return serve(save, &(Saving){model, entries, count, path, target, NULL, flags},
                 model->resources, error);
}

static void *serialise(const void *request) {
    const Saving *saving = request;
    Contents contents = contents_of(saving->model, chosen_entries(saving), saving->flags);
    const char *bytes = compiled_bytes(&contents, saving->size);
    return hand_over(bytes, *saving->size);
}

void *baton_serialise(const baton_model *model, const baton_entry *entries, size_t count,
                      unsigned flags, size_t *size, baton_error **error) {
    return serve(serialise, &(Saving){model, entries, count, .size = size, .flags = flags}, NULL,
                 error);
}
