// The patterns of `match` and `let`.
#include "lang/parse/parsing.h"

// tuple pattern = "(" pattern,* ")", where one pattern without a comma is just that pattern
static Pattern *parse_tuple_pattern(Parser *parser) {
    Pattern *pattern = NEW_WITH(Pattern, .kind = PATTERN_TUPLE);
    while (parser_next_item(parser, pattern->fields.count, ")")) {
        Pattern *field = parse_pattern(parser);
        if (!pattern->fields.count && parser_accept(parser, ")"))
            return field;
        PUSH(pattern->fields, field);
    }
    return pattern;
}

// constructor pattern = NAME ["(" pattern,* ")"]
static Pattern *parse_constructor_pattern(Parser *parser) {
    Token name = parser_expect_kind(parser, TOKEN_NAME,
                                    "a pattern (a constructor, a variable, a tuple or _)");
    Pattern *pattern = NEW_WITH(Pattern, .kind = PATTERN_CONSTRUCTOR, .name = name.text);
    if (parser_accept(parser, "("))
        while (parser_next_item(parser, pattern->fields.count, ")"))
            PUSH(pattern->fields, parse_pattern(parser));
    return pattern;
}

// pattern = "_" | binder | tuple pattern | constructor pattern
Pattern *parse_pattern(Parser *parser) {
    parser_enter(parser);
    Location start = parser->token.location;
    Pattern *pattern;
    if (parser_accept(parser, "_"))
        pattern = NEW_WITH(Pattern, .kind = PATTERN_WILDCARD);
    else if (parser->token.kind == TOKEN_LOCAL)
        pattern = NEW_WITH(Pattern, .kind = PATTERN_VARIABLE, .variable = parse_binder(parser));
    else if (parser_accept(parser, "("))
        pattern = parse_tuple_pattern(parser);
    else
        pattern = parse_constructor_pattern(parser);
    pattern->location = parser_span(parser, start);
    parser_leave(parser);
    return pattern;
}

void declare_pattern(Parser *parser, const Pattern *pattern) {
    Variables variables = {0};
    Map seen = {0};
    pattern_variables(pattern, &variables);
    EACH(i, variables) {
        Variable *variable = variables.items[i];
        if (variables.count > 1)
            require_unique(&seen, "pattern's variable %", variable->name, variable->location);
        declare_variable(parser, variable);
    }
}
