// Attributes, such as `axis=[0, 1]`, and references into the metadata section.
#include "lang/parse/parsing.h"
#include "lang/text/literal.h"

int64_t parse_natural(Parser *parser, const char *description) {
    if (parser->token.kind != TOKEN_NUMBER)
        parser_fail_expected(parser, description);
    AttributeValue number = literal_attribute(parser->token, false);
    if (number.kind != ATTRIBUTE_INTEGER)
        parser_fail_expected(parser, description);
    parser_take(parser);
    return number.integer;
}

// meta reference = "meta" "[" NAME "]" "[" NUMBER "]"
MetaReference parse_meta_reference(Parser *parser) {
    Location start = parser_take(parser).location;
    parser_expect(parser, "[");
    const char *table =
        parser_expect_kind(parser, TOKEN_NAME, "a name such as relay.Constant").text;
    parser_expect(parser, "]");
    parser_expect(parser, "[");
    size_t index = (size_t)parse_natural(parser, "an index such as 0");
    parser_expect(parser, "]");
    return (MetaReference){parser_span(parser, start), table, index};
}

static AttributeValue parse_attribute_value(Parser *parser);

static AttributeValue parse_attribute_list(Parser *parser, const char *closer) {
    AttributeValue value = {.kind = ATTRIBUTE_LIST};
    parser_enter(parser);
    while (parser_next_item(parser, value.list.count, closer))
        PUSH(value.list, parse_attribute_value(parser));
    parser_leave(parser);
    return value;
}

static bool at_sum(const Parser *parser) {
    if (parser->token.kind != TOKEN_NUMBER)
        return parser->token.kind == TOKEN_NAME &&
               map_get(&parser->type_names.visible, parser->token.text);
    Token next = token_after(parser->token);
    return token_is(&next, "*") || token_is(&next, "+") || token_is(&next, "-");
}

// value = "None" | "True" | "False" | ["-"] NUMBER | STRING | element type | meta reference
//       | sum | "[" value,* "]" | "(" value,* ")"
static AttributeValue parse_attribute_value(Parser *parser) {
    Token token = parser->token;
    DType dtype;
    if (parser_accept(parser, "["))
        return parse_attribute_list(parser, "]");
    if (parser_accept(parser, "("))
        return parse_attribute_list(parser, ")");
    if (parser_accept(parser, "True") || parser_accept(parser, "False"))
        return (AttributeValue){.kind = ATTRIBUTE_BOOL, .integer = token_is(&token, "True")};
    if (token.kind == TOKEN_STRING || (token.kind == TOKEN_NAME && dtype_find(token.text, &dtype)))
        return (AttributeValue){.kind = ATTRIBUTE_STRING, .string = parser_take(parser).text};
    if (token.kind == TOKEN_NAME && string_equal(token.text, "None")) {
        parser_take(parser);
        return (AttributeValue){.kind = ATTRIBUTE_NONE};
    }
    if (parser_at(parser, "meta")) {
        parse_meta_reference(parser);
        return (AttributeValue){.kind = ATTRIBUTE_OPAQUE};
    }
    if (at_sum(parser)) {
        Dim dim = parse_size(parser);
        return dim.name ? (AttributeValue){.kind = ATTRIBUTE_SIZE, .size = dim.name}
                        : (AttributeValue){.kind = ATTRIBUTE_INTEGER, .integer = dim.size};
    }
    bool is_negative = parser_accept(parser, "-");
    Token number = parser_expect_kind(
        parser, TOKEN_NUMBER, "an attribute's value (a number, string, list, True, False or None)");
    return literal_attribute(number, is_negative);
}

// attribute = NAME "=" value
Attribute parse_attribute(Parser *parser) {
    Token name = parser_take(parser);
    parser_expect(parser, "=");
    AttributeValue value = parse_attribute_value(parser);
    return (Attribute){name.text, parser_span(parser, name.location), value};
}

// The attributes of functions and variables speak of TVM's devices and passes. Their values may be
// any text with balanced brackets.
void skip_attribute(Parser *parser) {
    parser_expect_kind(parser, TOKEN_NAME, "an attribute");
    parser_expect(parser, "=");
    for (size_t depth = 0;; parser_take(parser)) {
        bool closes = parser_at(parser, ")") || parser_at(parser, "]") || parser_at(parser, "}");
        if (!depth && (closes || parser_at(parser, ",")))
            return;
        if (parser->token.kind == TOKEN_END || parser->token.kind == TOKEN_METADATA)
            parser_fail_expected(parser, "the end of the attribute");
        depth += parser_at(parser, "(") || parser_at(parser, "[") || parser_at(parser, "{");
        depth -= closes;
    }
}
