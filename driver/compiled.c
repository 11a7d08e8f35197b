#include "driver/compiled.h"

#include "driver/callable.h"
#include "driver/marshal.h"
#include "driver/strip.h"
#include "lang/print/printer.h"

static WeightList no_weights(const Definition *entry) {
    size_t count = entry->function->function.parameters.count;
    return (WeightList){NEW_ARRAY(const Value *, count), count, count};
}

// ---- Loading

static Export bind_entry(Map *definitions, SavedEntry saved) {
    const Definition *entry = map_get(definitions, saved.name);
    if (!entry || entry->function->function.parameters.count != saved.weights.count)
        fail(NOWHERE, "it is damaged: its entry %s does not match its program",
             name_string('@', saved.name));
    map_set(definitions, saved.name, NULL); // it cannot be an entry twice
    WeightList weights = {0};
    EACH(i, saved.weights) {
        Value *weight = saved.weights.items[i] ? NEW(Value) : NULL;
        if (weight)
            *weight =
                value_conform(*saved.weights.items[i],
                              entry->function->function.parameters.items[i], &(NamedSizes){0});
        PUSH(weights, weight);
    }
    // A copy, since a .so adds its kernels to it.
    return (Export){duplicate(bind_parameters(entry, weights.items), sizeof *entry),
                    .weights = weights};
}

static Program *program_of(const char *name, Saved saved) {
    const Source *source = source_new(name, "", 0);
    Compiled *compiled = NEW_WITH(Compiled, .backends = saved.backends);
    Definitions callable;
    if (saved.version_1.size) {
        const Version1 *old = version1_load(saved.version_1.bytes, saved.version_1.size);
        compiled->version_1 = old;
        compiled->base = NEW_WITH(Program, source, old->scope, old->module, .checked = old->module);
        compiled->backends = old->backends;
        callable = old->entries;
        if (!saved.entries.count) // the old file stands by itself, and offers all that it has
            EACH(i, callable)
                PUSH(saved.entries,
                     (SavedEntry){callable.items[i]->name, no_weights(callable.items[i])});
    } else {
        const Module *module = source_map_parse(&saved.source_map, saved.text, name);
        if (!module->definitions.count)
            fail(NOWHERE, "it is damaged: its text defines nothing");
        compiled->base = program_of_module(module);
        callable = program_definitions(compiled->base);
    }
    Map definitions = {0};
    EACH(i, callable)
        map_set(&definitions, callable.items[i]->name, callable.items[i]);
    Module *entries = NEW_WITH(Module, .types = compiled->base->parsed->types);
    EACH(i, saved.entries) {
        PUSH(compiled->exports, bind_entry(&definitions, saved.entries.items[i]));
        PUSH(entries->definitions, (Definition *)LAST(compiled->exports).entry);
    }
    return NEW_WITH(Program, source, compiled->base->scope, entries, entries, .compiled = compiled);
}

typedef struct Loading {
    const char *name;
    ByteRange file;
    Program *program;
} Loading;

static void load(void *context) {
    Loading *loading = context;
    loading->program = program_of(loading->name, bvm_decode(loading->file));
}

Program *compiled_load(const char *name, const void *bytes, size_t size) {
    if ((uintptr_t)bytes % TENSOR_ALIGNMENT)
        UNREACHABLE();
    Loading loading = {name, {bytes, size}, NULL};
    const Error *error = speculate(load, &loading);
    if (error)
        fail(error->location, "cannot load %s: %s", name, error->message);
    return loading.program;
}

// ---- Saving

// A compiled program is saved as its base is, with its own weights and those bound since.
static WeightList weights_of_base(const Program *program, Export export) {
    if (!export.weights.count)
        export.weights = no_weights(export.entry);
    for (size_t i = 0; program->compiled && i < program->compiled->exports.count; i++) {
        Export own = program->compiled->exports.items[i];
        if (!string_equal(own.entry->name, export.entry->name))
            continue;
        WeightList all = {0};
        const Value **later = export.weights.items;
        EACH(k, own.weights)
            PUSH(all, own.weights.items[k] ? own.weights.items[k] : *later++);
        return all;
    }
    return export.weights;
}

static Saved saved_of(const Contents *contents) {
    const Program *program = contents->program;
    const Version1 *old = program_version_1(program);
    Saved saved = {0};
    if (old) {
        saved.version_1 = (ByteRange){old->bytes, old->size};
    } else {
        saved.text = transcript_of(program_base(program)->parsed);
        saved.source_map = source_map_of(program_base(program)->parsed, saved.text);
    }
    EACH(i, contents->exports)
        PUSH(saved.entries, (SavedEntry){contents->exports.items[i].entry->name,
                                         weights_of_base(program, contents->exports.items[i])});
    EACH(i, contents->accelerators)
        PUSH(saved.backends, contents->accelerators.items[i]->backend.name);
    if (program->compiled && !saved.backends.count)
        saved.backends = program->compiled->backends;
    return saved;
}

typedef struct Stripping {
    const Saved *whole;
    BvmFile file;
} Stripping;

// An unannotated parameter takes its type from the callers, and a folded constant may show more of
// its shape than its expression did. So the stripped program counts only if no entry's type
// changes.
static void try_stripping(void *context) {
    Stripping *self = context;
    Saved saved = stripped(self->whole);
    Definitions before = program_of("", *self->whole)->checked->definitions,
                after = program_of("", saved)->checked->definitions;
    EACH(i, before)
        if (!string_equal(type_string(before.items[i]->function->type),
                          type_string(after.items[i]->function->type)))
            return;
    // Beyond a little padding, it grows only where a weight is also needed in its old form.
    BvmFile file = bvm_encode(&saved);
    if (file.size <= self->file.size + self->file.size / 100)
        self->file = file;
}

static BvmFile file_of(const Contents *contents) {
    Saved whole = saved_of(contents);
    Stripping stripping = {&whole, bvm_encode(&whole)};
    if (contents->is_stripped && !whole.version_1.size)
        speculate(try_stripping, &stripping);
    return stripping.file;
}

void compiled_write(File file, const Contents *contents) {
    BvmFile encoded = file_of(contents);
    EACH(i, encoded.pieces)
        file_put(file, encoded.pieces.items[i].bytes, encoded.pieces.items[i].size);
}

const char *compiled_bytes(const Contents *contents, size_t *size) {
    BvmFile encoded = file_of(contents);
    char *bytes = allocate_aligned(*size = encoded.size), *next = bytes;
    EACH(i, encoded.pieces)
        next = mempcpy(next, encoded.pieces.items[i].bytes, encoded.pieces.items[i].size);
    return bytes;
}
