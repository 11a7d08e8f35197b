// Going on after a syntax error: the rest of the declaration is skipped, and what it would have
// declared is noted, so that its uses cause no further errors.
#include "lang/parse/parsing.h"

typedef struct Scan {
    const Source *source;
    size_t offset;
    Token token;
    bool has_skipped; // something that is no token
} Scan;

static void lex_next(void *context) {
    Scan *scan = context;
    scan->token = lex_token(scan->source, scan->offset);
}

// The next token, past whatever is none.
static Token scan_next(Scan *scan) {
    for (const Error *error; (error = speculate(lex_next, scan)); scan->has_skipped = true)
        scan->offset = error->is_incomplete ? scan->source->length
                                            : error->location.offset + error->location.length;
    scan->offset = scan->token.location.offset + scan->token.location.length;
    return scan->token;
}

// SIZE_MAX unless it is the first token of its line.
static size_t indentation(Token token) {
    const char *text = token.location.source->text;
    size_t start = token.location.offset;
    while (start && (text[start - 1] == ' ' || text[start - 1] == '\t'))
        start--;
    return !start || strchr("\r\n", text[start - 1]) ? token.location.offset - start : SIZE_MAX;
}

static bool is_one_of(const Token *token, const char *symbols) {
    return token->kind == TOKEN_SYMBOL && !token->text[1] && strchr(symbols, *token->text);
}

// A keyword starts the next declaration if no brace is open. The error may be a brace that is never
// closed, so it also does if it starts a line that is indented no further than the faulty one.
static Token skip_declaration(Scan *scan, Module *module) {
    Token first = scan_next(scan), previous = first;
    if (scan->has_skipped && token_starts_declaration(&first))
        return first;
    bool is_type = token_is(&first, "type") || token_is(&first, "extern");
    size_t margin = indentation(first) == SIZE_MAX ? 0 : indentation(first);
    int64_t braces = 0, brackets = 0;
    for (;; previous = scan->token) {
        Token token = scan_next(scan);
        bool is_keyword = token_starts_declaration(&token) && !token_is(&previous, "extern");
        if (token.kind == TOKEN_END || token.kind == TOKEN_METADATA ||
            (is_keyword && ((braces <= 0 && brackets <= 0) || indentation(token) <= margin)))
            return token;
        if (token_is(&previous, "def"))
            PUSH(module->lost_globals, token.text);
        else if (is_type && token.kind == TOKEN_NAME && !token_is(&previous, "(") &&
                 !token_is(&previous, "["))
            PUSH(module->lost_types, token.text);
        braces += token_is(&token, "{") - token_is(&token, "}");
        brackets = token_is(&token, "}")
                       ? 0
                       : brackets + is_one_of(&token, "([") - is_one_of(&token, ")]");
    }
}

// Callers can still be checked against a definition's heading.
static void keep_heading(Parser *parser, Declared *declared) {
    Definition *definition = parser->open_definition;
    if (!definition || !definition->function || map_get(&declared->definitions, definition->name))
        return;
    definition->function->function.body = name_new(FAULTY_NAME, definition->location);
    map_set(&declared->definitions, definition->name, &definition->location);
    PUSH(declared->module->definitions, definition);
}

void parser_recover(Parser *parser, Declared *declared, size_t start, Error *error) {
    // On the error's line and behind it, the text may have been read as something that it is not.
    while (parser->errors.count && LAST(parser->errors)->location.offset >= start &&
           location_line(LAST(parser->errors)->location) >= location_line(error->location))
        parser->errors.count--;
    PUSH(parser->errors, error);
    keep_heading(parser, declared);

    forget_variables(parser, 0);
    parser->names.open_nodes.count = 0;
    parser->names.copying = NULL;
    parser->names.unknown = (Map){0};
    parser->free_variables = NULL;
    parser->open_definition = NULL;
    parser->depth = parser->deepest = 0;
    parser->type_names = (TypeNames){0};
    parser->placement = (Placement){0};
    parser->definition_number++;
    parser->token =
        skip_declaration(&(Scan){.source = parser->source, .offset = start}, declared->module);
    parser->previous = NOWHERE;
}
