// The top of the grammar: a file, its data types and its definitions.
#include "lang/constants_file.h"
#include "lang/parsing.h"

Parser parser_start(const Source *source, size_t offset) {
    lex_validate(source);
    return (Parser){.source = source, .token = lex_token(source, offset)};
}

void parser_finish(Parser *parser) {
    if (parser->constants_file.text && parser->token.kind == TOKEN_METADATA)
        fail(parser->token.location, "the constants are in %s, so there can be no #[metadata]",
             parser->constants_file.text);
    if (parser->constants_file.text)
        constants_file_read(parser->constants_file.text, parser->constants_file.location,
                            parser->constant_uses);
    else
        metadata_read(parser->token.kind == TOKEN_METADATA ? parser->token.location : NOWHERE,
                      parser->constant_uses);
}

// directive = "#" "[" ("version" | "constants") "=" STRING "]"
void parse_directive(Parser *parser) {
    Location start = parser_take(parser).location;
    const char *key = parser_accept(parser, "[") ? parser_take(parser).text : "";
    bool is_version = string_equal(key, "version");
    if (!is_version && !string_equal(key, "constants"))
        fail(start, "'#' starts only #[version = \"" RELAY_VERSION "\"], #[constants = \"FILE\"] "
                    "and #[metadata]; a comment starts with //");
    parser_expect(parser, "=");
    Token value = parser_expect_kind(
        parser, TOKEN_STRING, is_version ? "\"" RELAY_VERSION "\"" : "a file name in quotes");
    if (!is_version && parser->constants_file.text)
        fail(value.location, "the constants are in %s already", parser->constants_file.text);
    if (!is_version)
        parser->constants_file = value;
    else if (!string_equal(value.text, RELAY_VERSION))
        fail(value.location, "this is Relay text of version %s, but Baton reads " RELAY_VERSION,
             value.text);
    parser_expect(parser, "]");
}

// constructor = NAME ["(" type,* ")"]
static Constructor *parse_constructor(Parser *parser, Declared *declared, const DataType *owner) {
    Token name = parser_expect_kind(parser, TOKEN_NAME, "a constructor such as Leaf(int32)");
    require_unique(&declared->constructors, "constructor ", name.text, name.location);
    Constructor *constructor = NEW_WITH(Constructor, .location = name.location, .owner = owner);
    if (parser_accept(parser, "("))
        constructor->fields = parse_types_until(parser, ")");
    constructor->tag = (DataTag){name.text, owner->constructors.count, constructor->fields.count};
    map_set(&parser->constructors, name.text, constructor);
    return constructor;
}

// data type = "type" NAME type parameters "{" constructor,* "}"
//           | "extern" "type" NAME type parameters
void parse_data_type(Parser *parser, Declared *declared) {
    bool is_extern = parser_accept(parser, "extern");
    parser_expect(parser, "type");
    Token name = parser_expect_kind(parser, TOKEN_NAME, "the name of the type");
    if (is_built_in_type(name.text))
        fail(name.location, "%s is a built-in type, so it cannot be declared", name.text);
    require_unique(&declared->types, "type ", name.text, name.location);
    DataType *type =
        NEW_WITH(DataType, .name = name.text, .location = name.location, .is_extern = is_extern);
    type->parameters = parse_type_parameters(parser);
    if (!is_extern) {
        parser_expect(parser, "{");
        while (parser_next_item(parser, type->constructors.count, "}"))
            PUSH(type->constructors, parse_constructor(parser, declared, type));
    }
    forget_type_parameters(parser, type->parameters);
    EACH(i, type->parameters)
        if (type->parameters.items[i]->is_dimension)
            fail(type->parameters.items[i]->location,
                 "%s is used as a size, but a data type's parameters are types; write ? there",
                 type->parameters.items[i]->name);
    PUSH(declared->module->types, type);
}

void finish_definition(Parser *parser) {
    placement_finish(&parser->placement);
    parser->definition_number++;
}

static void add_definition(Declared *declared, const char *name, Location location,
                           Expr *function) {
    require_unique(&declared->definitions, "definition of @", name, location);
    PUSH(declared->module->definitions, NEW_WITH(Definition, name, location, function));
}

// definition = "def" GLOBAL function
void parse_definition(Parser *parser, Declared *declared) {
    parser_take(parser);
    Token name = parser_expect_kind(parser, TOKEN_GLOBAL, "a name such as @main");
    Expr *function = parse_function(parser, name.location);
    finish_definition(parser);
    add_definition(declared, name.text, name.location, function);
}

// A bare `fn` is @main itself, and any other sequence is its body. Free variables are parameters.
void parse_bare_expression(Parser *parser, Declared *declared) {
    Location location = parser->token.location;
    Variables *free_variables = parser->free_variables = NEW(Variables);
    Expr *body = parse_sequence(parser, SCOPE_FUNCTION), *function = body;
    parser->free_variables = NULL;
    finish_definition(parser);
    if (body->kind != EXPR_FUNCTION) {
        function = expr_new(EXPR_FUNCTION, location, NULL);
        function->function.body = body;
    }
    Variables *parameters = &function->function.parameters;
    EACH(i, *free_variables)
        PUSH(*parameters, free_variables->items[i]);
    Map seen = {0};
    EACH(i, *parameters)
        require_unique(&seen, "parameter %", parameters->items[i]->name,
                       parameters->items[i]->location);
    add_definition(declared, "main", location, function);
    declared->has_bare_expression = true;
}

// file = {directive} {data type | definition | sequence} ["#[metadata]" JSON], with one sequence at
// most
Module *parse_module(const Source *source) {
    Parser parser = parser_start(source, 0);
    Declared declared = {.module = NEW(Module)};
    while (parser.token.kind != TOKEN_END && parser.token.kind != TOKEN_METADATA) {
        if (parser_at(&parser, "#"))
            parse_directive(&parser);
        else if (parser_at(&parser, "def"))
            parse_definition(&parser, &declared);
        else if (parser_at(&parser, "type") || parser_at(&parser, "extern"))
            parse_data_type(&parser, &declared);
        else if (declared.has_bare_expression)
            parser_fail_expected(&parser, "';' or the end of the text");
        else if (map_get(&declared.definitions, "main"))
            parser_fail_expected(&parser, "'def' or 'type'");
        else
            parse_bare_expression(&parser, &declared);
    }
    parser_finish(&parser);
    return declared.module;
}

const Type *parse_type(const Source *source) {
    Parser parser = parser_start(source, 0);
    const Type *type = parse_annotation(&parser);
    parser_expect_kind(&parser, TOKEN_END, "the end of the type");
    return type;
}
