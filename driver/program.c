#include "driver/program.h"

#include "driver/callable.h"
#include "driver/compiled.h"
#include "driver/imports.h"
#include "driver/shared_object.h"
#include "driver/types.h"
#include "driver/weights.h"
#include "frontend/onnx.h"
#include "interp/interp.h"
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "runtime/files/file_kind.h"
#include "typecheck/typecheck.h"

typedef struct Loading {
    Program *program;
    const Joined *joined;
    Errors errors;
    Error *warnings;
} Loading;

static void check_program(void *context) {
    Loading *loading = context;
    Program *program = loading->program;
    program->parsed = declare_joined(program->scope, loading->joined, &loading->errors);
    program->checked = check_despite(loading->errors, program->scope, program->parsed->definitions,
                                     &loading->warnings);
}

Program *program_load(const Source *source) {
    Loading loading = {.program = NEW_WITH(Program, .source = source, .scope = scope_new())};
    ParsedFile file = parse_file(source, &loading.errors);
    loading.joined = join_imports(source, &file, NULL, &loading.errors);
    Error *error = protect(check_program, &loading);
    explain_imports(loading.joined, error ? error : loading.warnings);
    if (error)
        raise_error(error);
    loading.program->warnings = loading.warnings;
    return loading.program;
}

Program *program_of_module(const Module *module) {
    Scope *scope = scope_new();
    const Source *source = module->definitions.items[0]->location.source;
    const Module *parsed = scope_declare(scope, module);
    return NEW_WITH(Program, source, scope, parsed,
                    check_definitions(scope, parsed->definitions, NULL), .warnings = NULL);
}

Program *program_read(const char *path) {
    if (file_kind(path) == FILE_BVM) {
        size_t size;
        const char *bytes = file_read(path, &size);
        return compiled_load(path, bytes, size);
    }
    if (file_kind(path) == FILE_SHARED_OBJECT)
        return shared_object_read(path);
    if (file_kind(path) && file_kind(path) != FILE_ONNX && file_kind(path) != FILE_RELAY)
        fail(NOWHERE, "%s is %s, not a program", path, file_kind_description(file_kind(path)));
    return file_kind(path) == FILE_ONNX ? program_of_module(onnx_import_module(path))
                                        : program_load(source_read(path));
}

// Aligned as a tensor's data is, and with a zero behind it.
static const char *copy_bytes(const void *bytes, size_t size) {
    char *copy = allocate_aligned(size + 1);
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = 0;
    return copy;
}

Program *program_from_bytes(const char *name, const void *bytes, size_t size) {
    if (file_kind(name) == FILE_SHARED_OBJECT)
        fail(NOWHERE, "cannot load %s from memory: a .so must be a file", name);
    const char *copy = copy_bytes(bytes, size);
    name = string_format("%s", name);
    if (file_kind(name) == FILE_BVM)
        return compiled_load(name, copy, size);
    return file_kind(name) == FILE_ONNX ? program_of_module(onnx_import_bytes(name, copy, size))
                                        : program_load(source_new(name, copy, size));
}

static Transcript unbound_transcript(const Program *program) {
    if (!program_has_text(program))
        fail(NOWHERE, "%s is stripped, so it does not hold its text; use its source",
             program->source->name);
    return program_version_1(program) ? program_version_1(program)->transcript
                                      : transcript_of(program_base(program)->parsed);
}

Transcript program_transcript(const Program *program) {
    Transcript transcript = unbound_transcript(program);
    return program->compiled
               ? with_weights(transcript, program->compiled->exports, program->source->name)
               : transcript;
}

const Program *program_unbound(const Program *program) {
    return program_of_module(transcript_parse(unbound_transcript(program), program->source->name));
}

static Module *parse_compiled(const Program *program) {
    Module *module = transcript_parse(program_transcript(program), program->source->name);
    if (!module->definitions.count)
        fail(NOWHERE, "%s is damaged: its text defines nothing", program->source->name);
    return module;
}

const Program *program_original(const Program *program) {
    return program->compiled ? program_of_module(parse_compiled(program)) : program;
}

bool is_model_file_name(const char *path) {
    return file_kind(path) == FILE_ONNX || file_kind(path) == FILE_BVM ||
           file_kind(path) == FILE_SHARED_OBJECT;
}

Module *model_file_parse(const char *path) {
    return file_kind(path) == FILE_ONNX ? onnx_import_module(path)
                                        : parse_compiled(program_read(path));
}

_Noreturn static void fail_without_entry(const Program *program, const char *name,
                                         const Suggestion *suggestion) {
    enum { MOST_NAMES_LISTED = 8 };
    Error *error = error_new(NOWHERE, "%s has no entry %s%s", program->source->name,
                             name_string('@', name), suggestion_text(suggestion, "@"));
    Definitions entries = program->parsed->definitions;
    Text names = {0};
    for (size_t i = 0; i < entries.count && i < MOST_NAMES_LISTED; i++)
        text_format(&names, "%s%s", i ? ", " : "", name_string('@', entries.items[i]->name));
    error_note(error, NOWHERE, "it holds %s%s; for another, compile the source with --entry %s",
               text_string(&names), entries.count > MOST_NAMES_LISTED ? " and more" : "", name);
    raise_error(error);
}

const Definition *program_entry(const Program *program, const char *name) {
    name += *name == '@';
    const Definition *entry = module_find(program->checked, name);
    if (entry)
        return entry;
    Suggestion suggestion = {.written = name};
    EACH(i, program->parsed->definitions)
        suggestion_offer(&suggestion, program->parsed->definitions.items[i]->name);
    if (program->compiled)
        fail_without_entry(program, name, &suggestion);
    fail(NOWHERE, "%s does not define %s%s", program->source->name, name_string('@', name),
         suggestion_text(&suggestion, "@"));
}

Value program_argument(const Program *program, const Variable *parameter,
                       const Source *expression) {
    const Module *parsed = parse_module(expression);
    Function *function =
        parsed->definitions.count == 1 ? &parsed->definitions.items[0]->function->function : NULL;
    if (!function || parsed->types.count || function->parameters.count)
        fail((Location){.source = expression},
             "an argument must be an expression without free variables");
    if (type_holds_functions(parameter->type))
        fail(parameter->location,
             "%s holds a function, which cannot be passed from outside the program",
             name_string('%', parameter->name));
    Location place = function->body->location;
    Variable *argument = variable_new(parameter->name, place, without_parameters(parameter->type));
    Bindings bindings = {0};
    PUSH(bindings, (Binding){argument, function->body});
    function->body = expr_block(bindings, expr_variable(argument, place));
    const Module *checked = check_definitions(program->scope, parsed->definitions, NULL);
    return interpret(interpretable(checked->definitions.items[0]), NULL, &(Stop){NULL});
}
