// Relay text, and its metadata section.
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "tests/fuzz/fuzz.h"
#include "typecheck/typecheck.h"

#include <resolv.h>

typedef struct Reading {
    Input input;
    Program program;
} Reading;

static const Source *source_of(Input input) {
    return source_new(string_format("%s/main.relay", input.folder),
                      string_copy(input.bytes, input.size), input.size);
}

// Imports are parsed but not followed, since they may name any file.
static void read_and_check(void *context) {
    Reading *reading = context;
    Program *program = &reading->program;
    program->source = source_of(reading->input);
    Errors errors = {0};
    const Module *module = parse_file(program->source, &errors).module;
    program->scope = scope_new();
    program->parsed = scope_declare_leniently(program->scope, module, &errors);
    Error *warnings = NULL;
    program->checked =
        check_despite(errors, program->scope, program->parsed->definitions, &warnings);
}

void attempt_relay(Input input) {
    Reading reading = {.input = input};
    if (!is_accepted(read_and_check, &reading))
        return;
    require_reading_back(reading.program.parsed);
    print_annotated(&(Text){0}, reading.program.parsed, reading.program.checked);
    try_running(&reading.program);
}

static void parse_only(void *context) {
    Reading *reading = context;
    reading->program.parsed = parse_module(source_of(reading->input));
}

// The input is the section's JSON. If a zero byte and an array's bytes follow, their base64 takes
// the place of the first `$`, so that mutations need not get through that encoding.
void attempt_metadata(Input input) {
    Text text = {0};
    text_add(&text, "(meta[relay.Constant][0], meta[relay.Constant][1])\n#[metadata]");
    const char *json = string_copy(input.bytes, input.size), *place = strchr(json, '$');
    size_t length = strlen(json);
    if (place && length < input.size) {
        size_t capacity = 2 * input.size + 4;
        char *encoded = allocate_data(capacity);
        b64_ntop((uint8_t *)input.bytes + length + 1, input.size - length - 1, encoded, capacity);
        json = string_format("%.*s%s%s", (int)(place - json), json, encoded, place + 1);
    }
    text_add(&text, json);
    Reading reading = {.input = {text.bytes, text.length, input.folder}};
    if (is_accepted(parse_only, &reading))
        require_reading_back(reading.program.parsed);
}
