// The top of the grammar: a file, its data types and its definitions.
#include "lang/parse/parsing.h"
#include "lang/text/constants_file.h"

Parser parser_start(const Source *source, size_t offset) {
    lex_validate(source);
    return (Parser){.source = source, .token = lex_token(source, offset)};
}

static void give_constants(Values constants, ConstantUses uses) {
    EACH(i, uses) {
        ConstantUse use = uses.items[i];
        if (use.index >= constants.count)
            fail(use.expr->location, "there is no constant %zu", use.index);
        *use.expr = *expr_constant(constants.items[use.index], use.expr->location);
    }
}

void parser_finish(Parser *parser) {
    if (parser->constants_file.text && parser->token.kind == TOKEN_METADATA)
        fail(parser->token.location, "the constants are in %s, so there can be no #[metadata]",
             parser->constants_file.text);
    if (parser->constants)
        give_constants(*parser->constants, parser->constant_uses);
    else if (parser->constants_file.text)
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
//           | "type" NAME type parameters "=" type [";"]
//           | "extern" "type" NAME type parameters
static void parse_data_type(Parser *parser, Declared *declared) {
    bool is_extern = parser_accept(parser, "extern");
    parser_expect(parser, "type");
    Token name = parser_expect_kind(parser, TOKEN_NAME, "the name of the type");
    if (is_built_in_type(name.text))
        fail(name.location, "%s is a built-in type, so it cannot be declared", name.text);
    require_unique(&declared->types, "type ", name.text, name.location);
    DataType *type =
        NEW_WITH(DataType, .name = name.text, .location = name.location, .is_extern = is_extern);
    type->parameters = parse_type_parameters(parser);
    if (!is_extern && parser_accept(parser, "=")) {
        type->alias = parse_annotation(parser);
        parser_accept(parser, ";");
    } else if (!is_extern) {
        parser_expect(parser, "{");
        while (parser_next_item(parser, type->constructors.count, "}"))
            PUSH(type->constructors, parse_constructor(parser, declared, type));
    }
    forget_type_parameters(parser, type->parameters);
    EACH(i, type->parameters)
        if (type->parameters.items[i]->is_dimension)
            fail(type->parameters.items[i]->location,
                 "%s is used as a size, but %s parameters are types; write ? there",
                 type->parameters.items[i]->name, type->alias ? "an alias's" : "a data type's");
    PUSH(declared->module->types, type);
}

void finish_definition(Parser *parser) {
    placement_finish(&parser->placement);
    parser->definition_number++;
    parser->names.unknown = (Map){0};
}

static void add_definition(Declared *declared, const char *name, Location location,
                           Expr *function) {
    require_unique(&declared->definitions, "definition of @", name, location);
    PUSH(declared->module->definitions, NEW_WITH(Definition, name, location, .function = function));
}

// definition = "def" GLOBAL function
static void parse_definition(Parser *parser, Declared *declared) {
    parser_take(parser);
    Token name = parser_expect_kind(parser, TOKEN_GLOBAL, "a name such as @main");
    parser->open_definition = NEW_WITH(Definition, name.text, name.location, .function = NULL);
    Expr *function = parse_function(parser, name.location);
    parser->open_definition = NULL;
    finish_definition(parser);
    add_definition(declared, name.text, name.location, function);
}

// From the `//` lines right above a token, if it starts its line.
static Location with_comment(Location token) {
    const char *text = token.source->text;
    for (uint32_t line = token.offset; line && text[line - 1] == '\n'; token.offset = line) {
        do
            line--;
        while (line && text[line - 1] != '\n');
        if (!string_after(text + line, "//"))
            break;
    }
    return token;
}

// declaration = data type | definition
void parse_declaration(Parser *parser, Declared *declared, Map *texts) {
    Location start = with_comment(parser->token.location);
    const void *key;
    if (parser_at(parser, "def")) {
        parse_definition(parser, declared);
        key = LAST(declared->module->definitions);
    } else {
        parse_data_type(parser, declared);
        key = LAST(declared->module->types);
    }
    Location text = parser_span(parser, start);
    map_set_address(texts, key, duplicate(&text, sizeof text));
}

// A bare `fn` is @main itself, and any other sequence is its body. Free variables are parameters.
void parse_bare_expression(Parser *parser, Declared *declared) {
    Location location = parser->token.location;
    Variables *free_variables = parser->free_variables = NEW(Variables);
    Expr *body = parse_sequence(parser, SCOPE_FUNCTION), *function = body;
    if (parser->is_lenient && !parser_at_end(parser) && !token_starts_declaration(&parser->token) &&
        !parser_at(parser, "#"))
        parser_fail_expected(parser, "';' or the end of the text");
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

typedef struct Reading {
    Parser parser;
    Declared declared;
    ParsedFile parsed;
} Reading;

static void read_first_token(void *context) {
    Parser *parser = &((Reading *)context)->parser;
    parser->token = lex_token(parser->source, 0);
}

static void read_part(void *context) {
    ParsedFile *parsed = &((Reading *)context)->parsed;
    Parser *parser = &((Reading *)context)->parser;
    Declared *declared = &((Reading *)context)->declared;
    if (parser_at(parser, "#"))
        parse_directive(parser);
    else if (parser_at(parser, "import"))
        PUSH(parsed->imports, parse_import(parser));
    else if (token_starts_declaration(&parser->token))
        parse_declaration(parser, declared, &parsed->texts);
    else if (declared->has_bare_expression)
        parser_fail_expected(parser, "';' or the end of the text");
    else if (map_get(&declared->definitions, "main"))
        parser_fail_expected(parser, "'def' or 'type'");
    else
        parse_bare_expression(parser, declared);
}

static void read_constants(void *parser) { parser_finish(parser); }

// file = {directive} {import | declaration | sequence} ["#[metadata]" JSON]; one sequence at most
static ParsedFile read_file(const Source *source, const Values *constants, Errors *errors) {
    lex_validate(source);
    Reading file = {.parser = {.source = source, .constants = constants, .is_lenient = true},
                    .declared.module = NEW(Module)};
    Parser *parser = &file.parser;
    parser->globals = &file.declared.definitions;
    Error *error = speculate(read_first_token, &file);
    for (size_t start = 0;; error = speculate(read_part, &file)) {
        if (error && !error->location.source) // a fault of Baton's own
            raise_error(error);
        if (error)
            parser_recover(parser, &file.declared, start, error);
        if (parser_at_end(parser))
            break;
        start = parser->token.location.offset;
    }
    error = speculate(read_constants, parser);
    if (error) {
        PUSH(parser->errors, error);
        raise_error(chain_errors(parser->errors));
    }
    PUSH_ALL(*errors, parser->errors);
    file.parsed.module = file.declared.module;
    return file.parsed;
}

ParsedFile parse_file(const Source *source, Errors *errors) {
    return read_file(source, NULL, errors);
}

Module *parse_module(const Source *source) { return parse_module_with(source, NULL); }

Module *parse_module_with(const Source *source, const Values *constants) {
    Errors errors = {0};
    ParsedFile file = read_file(source, constants, &errors);
    if (file.imports.count)
        fail(file.imports.items[0].location, "only a program or an entry of the REPL can import");
    if (errors.count)
        raise_error(chain_errors(errors));
    return file.module;
}

const Type *parse_type(const Source *source) {
    Parser parser = parser_start(source, 0);
    const Type *type = parse_annotation(&parser);
    parser_expect_kind(&parser, TOKEN_END, "the end of the type");
    return type;
}
