// Reads imported files, each once, and keeps their names apart.
#include "driver/imports.h"

#include "driver/mentions.h"
#include "driver/program.h"
#include "lang/print/printer.h"
#include "prelude/prelude.h"
#include "runtime/files/file_kind.h"
#include "typecheck/repeats.h"
#include "typecheck/typecheck.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

// Of the imports that lead to a file, a message shows no more than this.
enum { MOST_IMPORTS_NOTED = 8 };

typedef struct Unit {
    const Source *source;
    const Import *import; // the first that reached it; NULL for the importer
    Module *module;       // without its @main, if it is imported
    Definition *main;
    Map main_names;
    VECTOR(struct Unit *) imported;
    bool is_open; // its imports are being followed
} Unit;

typedef struct Declaration {
    Location location;
    const Unit *unit;
} Declaration;

typedef struct Joiner {
    Joined *joined;
    Map by_identity;
    VECTOR(Unit *) units;
    Map declared[PRELUDE_CONSTRUCTOR + 1]; // name -> Declaration
    const Map *unsaved;
    Errors *errors;
    bool has_failed; // checking would only report the consequences
} Joiner;

static void add_failure(Joiner *joiner, Error *error) {
    for (; error; error = error->next)
        PUSH(*joiner->errors, error);
    joiner->has_failed = true;
}

// ---- Names

static const char *described(PreludeKind kind, const char *name) {
    return kind == PRELUDE_FUNCTION
               ? string_format("definition of %s", name_string('@', name))
               : string_format("%s %s", kind == PRELUDE_TYPE ? "type" : "constructor", name);
}

static bool declare(Joiner *joiner, PreludeKind kind, const char *name, Declaration declaration) {
    const Declaration *first = map_get(&joiner->declared[kind], name);
    if (!first) {
        map_set(&joiner->declared[kind], name, duplicate(&declaration, sizeof declaration));
        return true;
    }
    Error *error = error_new(declaration.location, "the %s appears twice", described(kind, name));
    error_note(error, first->location, "the first one is here");
    add_failure(joiner, error);
    return false;
}

static void add_type(Joiner *joiner, const Unit *unit, DataType *type) {
    if (!declare(joiner, PRELUDE_TYPE, type->name, (Declaration){type->location, unit}))
        return;
    EACH(i, type->constructors) {
        const Constructor *constructor = type->constructors.items[i];
        declare(joiner, PRELUDE_CONSTRUCTOR, constructor->tag.name,
                (Declaration){constructor->location, unit});
    }
    PUSH(joiner->joined->module.types, type);
}

static void add_declarations(Joiner *joiner, const Unit *unit) {
    EACH(i, unit->module->types)
        add_type(joiner, unit, unit->module->types.items[i]);
    EACH(i, unit->module->definitions) {
        Definition *definition = unit->module->definitions.items[i];
        declare(joiner, PRELUDE_FUNCTION, definition->name,
                (Declaration){definition->location, unit});
        PUSH(joiner->joined->module.definitions, definition);
    }
}

static bool reaches(const Unit *from, const Unit *to) {
    VECTOR(const Unit *) reached = {0};
    Map seen = {0};
    PUSH(reached, from);
    EACH(i, reached) {
        if (reached.items[i] == to)
            return true;
        EACH(j, reached.items[i]->imported)
            if (map_add_address(&seen, reached.items[i]->imported.items[j]))
                PUSH(reached, reached.items[i]->imported.items[j]);
    }
    return false;
}

// In a file, a name such as @map means the prelude's, unless that file or one that it imports
// declares its own.
static void protect_prelude_name(Joiner *joiner, const Unit *unit, const Definition *user,
                                 PreludeKind kind, const char *name) {
    const Declaration *hider = map_get(&joiner->declared[kind], name);
    if (!hider || hider->unit == unit || !prelude_find(kind, name) || reaches(unit, hider->unit))
        return;
    Error *error = error_new(hider->location,
                             "this %s hides the prelude's, which %s uses; give it another name",
                             described(kind, name), unit->source->name);
    error_note(error, user->location, "it is used in this definition");
    add_failure(joiner, error);
}

static void protect_prelude_names(Joiner *joiner, const Unit *unit, const Definition *user) {
    Mentions mentions = mentions_of(user->function);
    EACH(i, mentions) {
        const char *name = mentions.items[i];
        if (*name == '@') {
            protect_prelude_name(joiner, unit, user, PRELUDE_FUNCTION, name + 1);
        } else {
            protect_prelude_name(joiner, unit, user, PRELUDE_TYPE, name);
            protect_prelude_name(joiner, unit, user, PRELUDE_CONSTRUCTOR, name);
        }
    }
}

// ---- An imported file's @main

static void rename_main(Definitions users, const char *name) {
    Exprs uses = uses_of_global(users, "main");
    if (uses.count && !name)
        fail(uses.items[0]->location,
             "an import leaves @main out, unless `as @name` gives it a name");
    EACH(i, uses)
        uses.items[i]->global.name = name;
}

static void take_main(Unit *unit) {
    Definitions others = {0};
    EACH(i, unit->module->definitions) {
        Definition *definition = unit->module->definitions.items[i];
        if (string_equal(definition->name, "main"))
            unit->main = definition;
        else
            PUSH(others, definition);
    }
    unit->module->definitions = others;
    rename_main(others, unit->import->name);
}

static void name_main(Joiner *joiner, Unit *unit, const Import *import) {
    if (!unit->main)
        fail(import->name_location, "%s has no @main for %s to name", unit->source->name,
             name_string('@', import->name));
    if (map_get(&unit->main_names, import->name))
        return;
    if (!unit->main_names.count)
        rename_main((Definitions){&unit->main, 1, 1}, import->name);
    map_set(&unit->main_names, import->name, import);
    declare(joiner, PRELUDE_FUNCTION, import->name, (Declaration){import->name_location, unit});
    PUSH(
        joiner->joined->module.definitions,
        NEW_WITH(Definition, import->name, unit->main->location, .function = unit->main->function));
}

// ---- Files

// The same for every path to a file. NULL if there is no such file.
static const char *identity_of(const char *path, struct stat *status) {
    return stat(path, status)
               ? NULL
               : string_format("%jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

static void follow_imports(Joiner *joiner, Unit *unit, const ParsedFile *file);

static Unit *read_unit(Joiner *joiner, const Import *import, const char *path,
                       const char *identity) {
    guard_stack(import->location);
    Unit *unit = NEW_WITH(Unit, .import = import);
    ParsedFile file = {0};
    if (is_model_file_name(path)) {
        file.module = model_file_parse(path);
        unit->source = file.module->definitions.items[0]->location.source;
    } else {
        char resolved[PATH_MAX];
        if (joiner->unsaved && realpath(path, resolved))
            unit->source = map_get(joiner->unsaved, resolved);
        if (!unit->source)
            unit->source = source_read(path);
    }
    map_set(&joiner->by_identity, identity, unit);
    map_set_address(&joiner->joined->imports, unit->source, import);
    if (!file.module)
        file = parse_file(unit->source, joiner->errors);
    follow_imports(joiner, unit, &file);
    take_main(unit);
    add_declarations(joiner, unit);
    return unit;
}

typedef struct Step {
    Joiner *joiner;
    Unit *importer;
    const Import *import;
} Step;

static void follow_import(void *context) {
    const Step *step = context;
    const Import *import = step->import;
    const char *path = import_path(import);
    struct stat status;
    const char *identity = identity_of(path, &status);
    if (!identity)
        fail_to_read(path);
    if (!S_ISREG(status.st_mode))
        fail(NOWHERE, "cannot import %s: it is not a regular file", path);
    if (!import->name && file_kind(path) == FILE_ONNX)
        fail(NOWHERE, "a model needs a name, as in import \"%s\" as @model;", import->path);
    Unit *unit = map_get(&step->joiner->by_identity, identity);
    if (unit && unit->is_open)
        fail(NOWHERE, "this import makes a cycle: %s imports itself%s", unit->source->name,
             unit == step->importer ? ""
                                    : string_format(" through %s", step->importer->source->name));
    if (!unit)
        unit = read_unit(step->joiner, import, path, identity);
    PUSH(step->importer->imported, unit);
    if (import->name && unit->module)
        name_main(step->joiner, unit, import);
}

static void follow_imports(Joiner *joiner, Unit *unit, const ParsedFile *file) {
    Joined *joined = joiner->joined;
    unit->module = without_prelude_repeats(file->module);
    PUSH(joiner->units, unit);
    PUSH_ALL(joined->module.lost_globals, file->module->lost_globals);
    PUSH_ALL(joined->module.lost_types, file->module->lost_types);
    for (size_t i = 0; i < file->texts.capacity; i++)
        if (file->texts.entries[i].value)
            map_set_address(&joined->texts, file->texts.entries[i].key,
                            file->texts.entries[i].value);
    unit->is_open = true;
    EACH(i, file->imports) {
        const Import *import = &file->imports.items[i];
        Error *error = speculate(follow_import, &(Step){joiner, unit, import});
        if (!error)
            continue;
        if (error->location.source && error->location.source != import->location.source)
            map_set_address(&joined->imports, error->location.source, import);
        if (!error->location.source)
            error->location = import->location;
        add_failure(joiner, error);
    }
    unit->is_open = false;
}

Joined *join_imports(const Source *importer, const ParsedFile *file, const Map *unsaved,
                     Errors *errors) {
    if (!file->imports.count)
        return NEW_WITH(Joined, *file->module, .texts = file->texts);
    Joiner joiner = {.joined = NEW(Joined), .unsaved = unsaved, .errors = errors};
    Unit *root = NEW_WITH(Unit, .source = importer);
    const char *identity = importer ? identity_of(importer->name, &(struct stat){0}) : NULL;
    if (identity)
        map_set(&joiner.by_identity, identity, root);
    follow_imports(&joiner, root, file);
    add_declarations(&joiner, root);
    EACH(i, joiner.units) {
        const Unit *unit = joiner.units.items[i];
        EACH(j, unit->module->definitions)
            protect_prelude_names(&joiner, unit, unit->module->definitions.items[j]);
        if (unit->main_names.count)
            protect_prelude_names(&joiner, unit, unit->main);
    }
    if (!joiner.has_failed)
        return joiner.joined;
    Error *chain = chain_errors(*errors);
    explain_imports(joiner.joined, chain);
    raise_error(chain);
}

static void note_imports(const Joined *joined, Error *error, const Source *source, Map *noted) {
    while (source && noted->count < MOST_IMPORTS_NOTED && !map_get_address(noted, source)) {
        const Import *import = map_get_address(&joined->imports, source);
        if (!import)
            return;
        map_set_address(noted, source, import);
        error_note(error, import->location, "%s is imported here", source->name);
        source = import->location.source;
    }
}

void explain_imports(const Joined *joined, Error *errors) {
    for (Error *error = errors; error; error = error->next) {
        Map noted = {0};
        size_t own_notes = error->notes.count;
        note_imports(joined, error, error->location.source, &noted);
        for (size_t i = 0; i < own_notes; i++)
            note_imports(joined, error, error->notes.items[i].location.source, &noted);
    }
}

static Definitions without_unused_imports(const Joined *joined, Definitions definitions) {
    Map unused = {0};
    Definitions used = {0};
    EACH(i, definitions) {
        Definition *definition = definitions.items[i];
        if (map_get_address(&joined->imports, definition->location.source) &&
            !has_annotated_parameters(&definition->function->function))
            map_set(&unused, definition->name, definition);
        else
            PUSH(used, definition);
    }
    if (!unused.count)
        return definitions;
    follow_mentions(&used, &unused);
    Definitions kept = {0};
    EACH(i, definitions)
        if (!map_get(&unused, definitions.items[i]->name))
            PUSH(kept, definitions.items[i]);
    return kept;
}

Module *declare_joined(Scope *scope, const Joined *joined, Errors *errors) {
    Module *parsed = scope_declare_leniently(scope, &joined->module, errors);
    parsed->definitions = without_unused_imports(joined, parsed->definitions);
    return parsed;
}
