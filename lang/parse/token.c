// The parser's steps over tokens, and the limit on nesting.
#include "lang/parse/hints.h"
#include "lang/parse/parsing.h"

// A message quotes no more of a token than this.
enum { QUOTED_BYTE_LIMIT = 40 };

Token token_after(Token token) {
    return lex_token(token.location.source, token.location.offset + token.location.length);
}

Token parser_take(Parser *parser) {
    Token token = parser->token;
    parser->previous = token.location;
    parser->token = token_after(token);
    return token;
}

bool parser_accept(Parser *parser, const char *symbol) {
    if (!parser_at(parser, symbol))
        return false;
    parser_take(parser);
    return true;
}

void parser_expect(Parser *parser, const char *symbol) {
    if (!parser_accept(parser, symbol))
        parser_fail_expected(parser, string_format("'%s'", symbol));
}

Token parser_expect_kind(Parser *parser, TokenKind kind, const char *description) {
    if (parser->token.kind != kind)
        parser_fail_expected(parser, description);
    return parser_take(parser);
}

static const char *describe(const Token *token) {
    if (token->kind == TOKEN_END)
        return "the end of the text";
    const char *text = token->location.source->text + token->location.offset;
    size_t length = 0;
    while (length < token->location.length && length < QUOTED_BYTE_LIMIT)
        length += utf8_character_length(text + length);
    return string_format("'%.*s%s'", (int)length, text,
                         length < token->location.length ? "..." : "");
}

void parser_fail_expected(const Parser *parser, const char *description) {
    // A semicolon is missed where it belongs, which is often the line before.
    Location location =
        string_equal(description, "';'") ? parser->previous : parser->token.location;
    Error *error =
        error_new(location, "expected %s but found %s%s", description, describe(&parser->token),
                  syntax_hint(parser->previous, parser->token, description));
    error->is_incomplete = parser->token.kind == TOKEN_END;
    raise_error(error);
}

bool parser_at_assignment(const Parser *parser, TokenKind kind) {
    if (parser->token.kind != kind)
        return false;
    Token next = token_after(parser->token);
    return token_is(&next, "=");
}

bool parser_next_item(Parser *parser, size_t count, const char *closer) {
    if (count && !parser_accept(parser, ",") && !parser_at(parser, closer))
        parser_fail_expected(parser, string_format("',' or '%s'", closer));
    return !parser_accept(parser, closer);
}

Location parser_span(const Parser *parser, Location start) {
    return location_span(start, parser->previous);
}

void parser_deepen(Parser *parser) {
    if (++parser->deepest > NESTING_LIMIT)
        fail(parser->token.location,
             "this is nested deeper than the limit of %d levels; name a part of it with let",
             NESTING_LIMIT);
}

void parser_enter(Parser *parser) {
    guard_stack(parser->token.location);
    if (++parser->depth > parser->deepest)
        parser_deepen(parser);
}

void parser_leave(Parser *parser) { parser->depth--; }

void require_unique(Map *seen, const char *what, const char *name, Location location) {
    const Location *first = map_get(seen, name);
    if (first) {
        Error *error = error_new(location, "the %s%s appears twice", what, name);
        error_note(error, *first, "the first one is here");
        raise_error(error);
    }
    map_set(seen, name, duplicate(&location, sizeof location));
}
