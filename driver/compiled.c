#include "driver/compiled.h"

#include "migration/image.h"
#include "passes/passes.h"

static Pieces pieces_of(const Contents *contents) {
    Modules modules = {0};
    EACH(i, contents->exports) {
        const Module *optimised =
            optimise_for(contents->accelerators, contents->exports.items[i].entry, NULL);
        // The last passes may have left definitions that nothing calls.
        PUSH(modules, extract_program(optimised->definitions.items[0]));
    }
    return image_of(modules, contents->transcript);
}

void compiled_write(File file, const Contents *contents) {
    Pieces pieces = pieces_of(contents);
    EACH(i, pieces)
        file_put(file, pieces.items[i].bytes, pieces.items[i].size);
}

const char *compiled_bytes(const Contents *contents, size_t *size) {
    Pieces pieces = pieces_of(contents);
    *size = 0;
    EACH(i, pieces)
        *size += pieces.items[i].size;
    char *bytes = allocate_aligned(*size), *next = bytes;
    EACH(i, pieces)
        next = mempcpy(next, pieces.items[i].bytes, pieces.items[i].size);
    return bytes;
}

static Program *program_of(const char *name, Loaded loaded) {
    Module *entries = NEW(Module), *whole = NEW(Module);
    EACH(i, loaded.types)
        PUSH(entries->types, loaded.types.items[i]);
    whole->types = entries->types;
    EACH(i, loaded.modules) {
        PUSH(entries->definitions, loaded.modules.items[i]->definitions.items[0]);
        PUSH(whole->definitions, LAST(entries->definitions));
    }
    EACH(i, loaded.modules)
        for (size_t k = 1; k < loaded.modules.items[i]->definitions.count; k++)
            PUSH(whole->definitions, loaded.modules.items[i]->definitions.items[k]);
    return NEW_WITH(Program, source_new(name, "", 0), loaded.scope, entries, entries,
                    .compiled = whole, .transcript = loaded.transcript);
}

Program *compiled_load(const char *name, const void *bytes, size_t size) {
    if ((uintptr_t)bytes % TENSOR_ALIGNMENT)
        UNREACHABLE();
    return program_of(name, image_load(name, bytes, size));
}
