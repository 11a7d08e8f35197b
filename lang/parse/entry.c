// The top of the grammar at a prompt. Unlike a file, an entry may bind variables at its top.
#include "lang/parse/entry.h"
#include "lang/parse/parsing.h"

typedef struct Reading {
    Parser parser;
    Entry entry;
    Declared declared; // its module is NULL unless the last item is a run of declarations
} Reading;

// Whether the declaration ahead has a name that the run has declared.
static bool declares_again(const Reading *reading) {
    Token name = token_after(reading->parser.token);
    if (token_is(&name, "type"))
        name = token_after(name);
    const Declared *declared = &reading->declared;
    return (name.kind == TOKEN_GLOBAL && map_get(&declared->definitions, name.text)) ||
           (name.kind == TOKEN_NAME && map_get(&declared->types, name.text));
}

static void open_run(Reading *reading, bool is_new) {
    if (is_new || !reading->declared.module) {
        reading->declared = (Declared){.module = NEW(Module)};
        PUSH(reading->entry.items, (Item){.declarations = reading->declared.module});
    }
}

static void read_declaration(Reading *reading) {
    open_run(reading, declares_again(reading));
    parse_declaration(&reading->parser, &reading->declared, &reading->entry.texts);
    parser_accept(&reading->parser, ";");
}

// statement = (["let"] pattern "=" expression | expression) [";"]
static void read_statement(Reading *reading) {
    Parser *parser = &reading->parser;
    Location start = parser->token.location;
    bool is_let = parser_accept(parser, "let") || parser_at_assignment(parser, TOKEN_LOCAL);
    placement_open(&parser->placement, SCOPE_FUNCTION, placement_time(&parser->placement));
    if (is_let)
        parse_assignment(parser);
    else
        placement_bind(&parser->placement,
                       (Binding){variable_new(RESULT_NAME, start, NULL), parse_expression(parser)},
                       NULL);
    const Expr *block = placement_close(&parser->placement, expr_new(EXPR_TUPLE, start, NULL));
    finish_definition(parser);
    bool is_closed = parser_accept(parser, ";");
    if (!is_closed && !parser_at_end(parser) && !token_starts_declaration(&parser->token))
        parser_fail_expected(parser, "';' or the end of the entry");

    reading->declared.module = NULL;
    EACH(i, block->block.bindings) {
        Binding binding = block->block.bindings.items[i];
        PUSH(reading->entry.items, (Item){NULL, binding, !is_let, is_closed});
        if (binding.variable->name)
            bind_outer_variable(parser, binding.variable->name);
    }
}

// entry = {directive | import | declaration | statement | bare expression} ["#[metadata]" JSON],
// where a bare expression starts with "free_var" and is @main
Entry parse_entry(const Source *source, size_t start, const Map *bound) {
    Reading reading = {.parser = parser_start(source, start), .entry.source = source};
    Parser *parser = &reading.parser;
    parser->names.bound_before = bound;
    while (!parser_at_end(parser)) {
        if (parser_at(parser, "#")) {
            parse_directive(parser);
        } else if (parser_at(parser, "import")) {
            PUSH(reading.entry.imports, parse_import(parser));
        } else if (token_starts_declaration(&parser->token)) {
            read_declaration(&reading);
        } else if (parser_at(parser, "free_var")) {
            open_run(&reading, false);
            parse_bare_expression(parser, &reading.declared);
        } else {
            read_statement(&reading);
        }
    }
    parser_finish(parser);
    return reading.entry;
}
