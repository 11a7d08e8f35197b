// A program from its text to its checked tree.
#pragma once

#include "driver/exports.h"
#include "migration/version1.h"

typedef struct Program {
    const Source *source;
    Scope *scope;
    const Module *parsed;  // with what it imports, and without what it repeats of the prelude
    const Module *checked; // the definitions of `parsed` come first, in their order
    const Error *warnings;
    // NULL unless it comes from a compiled file. Then both modules above are just its entries.
    const struct Compiled *compiled;
} Program;

typedef struct Compiled {
    const Program *base;       // all that the file holds, with no weights bound
    Exports exports;           // the entries, each with the weights that it has of its `base`
    Names backends;            // for which it was compiled
    const Version1 *version_1; // NULL unless `base` is the optimised trees of such a file
} Compiled;

Program *program_load(const Source *source);

// Checks a parsed module that has a definition and imports nothing.
Program *program_of_module(const Module *module);

// Of a file of Relay text, unless the name ends in .onnx, .bvm or .so.
Program *program_read(const char *path);

// The same of such a file's contents, which are copied.
Program *program_from_bytes(const char *name, const void *bytes, size_t size);

static inline const Program *program_base(const Program *program) {
    return program->compiled ? program->compiled->base : program;
}

// Its own checked definitions, without the prelude's.
static inline Definitions program_definitions(const Program *program) {
    size_t count = program->parsed->definitions.count;
    return (Definitions){program->checked->definitions.items, count, count};
}

static inline const Version1 *program_version_1(const Program *program) {
    return program->compiled ? program->compiled->version_1 : NULL;
}

// Only a stripped file of version 1 has none.
static inline bool program_has_text(const Program *program) {
    return !program_version_1(program) || program_version_1(program)->transcript.text;
}

// Its text, with the weights that it was compiled with. Fails if it has none.
Transcript program_transcript(const Program *program);

// What a compiled program was made from. Any other is its own. Fails likewise.
const Program *program_original(const Program *program);

// A copy of its own, in which the weights that it was compiled with are parameters. Fails likewise.
const Program *program_unbound(const Program *program);

// Whether the name is that of an .onnx, .bvm or .so file, and the parsed tree of such a file.
bool is_model_file_name(const char *path);
Module *model_file_parse(const char *path);

// The checked definition of that name, with or without its `@`. Fails if there is none.
const Definition *program_entry(const Program *program, const char *name);

// Evaluates an expression in the program's scope, as an argument for a checked parameter.
Value program_argument(const Program *program, const Variable *parameter, const Source *expression);
