// Expressions: operators by precedence, calls, fields, indexing and the simple forms.
#include "lang/parse/parsing.h"
#include "lang/text/notation.h"

#include <errno.h>
#include <stdlib.h>

Expr *name_new(const char *name, Location location) {
    Expr *expr = expr_new(EXPR_NAME, location, NULL);
    expr->name = name;
    return expr;
}

static Expr *operator_call(const char *name, Location location, Expr *first_argument) {
    return expr_with(EXPR_CALL, location, NULL, 2,
                     (Expr *[]){name_new(name, location), first_argument});
}

static void parse_items(Parser *parser, Exprs *items, const char *closer) {
    while (parser_next_item(parser, items->count, closer))
        PUSH(*items, parse_expression(parser));
}

// parentheses = "(" sequence ")" | "(" expression,* ")"
static Expr *parse_parentheses(Parser *parser) {
    Location start = parser_take(parser).location;
    Expr *tuple = expr_new(EXPR_TUPLE, start, NULL);
    if (!parser_at(parser, ")")) {
        Expr *first = parse_sequence(parser, SCOPE_GROUP);
        if (parser_accept(parser, ")"))
            return first;
        if (parser_at(parser, "}") || token_starts_declaration(&parser->token))
            fail(start, "this '(' is not closed");
        PUSH(tuple->operands, first);
    }
    parse_items(parser, &tuple->operands, ")");
    tuple->location = parser_span(parser, start);
    return tuple;
}

// tensor = "[" expression,* "]"
static Expr *parse_tensor(Parser *parser) {
    Location start = parser_take(parser).location;
    Exprs items = {0};
    parse_items(parser, &items, "]");
    Location location = parser_span(parser, start);
    Expr *literal = tensor_literal(items, location);
    if (literal)
        return literal;
    return operator_call("stack", location,
                         expr_with(EXPR_TUPLE, location, NULL, items.count, items.items));
}

// reference = ("ref" | "ref_read" | "ref_write") "(" expression,* ")"
static Expr *parse_reference(Parser *parser, ExprKind kind, size_t count) {
    Token keyword = parser_take(parser);
    Expr *expr = expr_new(kind, keyword.location, NULL);
    parser_expect(parser, "(");
    parse_items(parser, &expr->operands, ")");
    expr->location = parser_span(parser, keyword.location);
    if (expr->operands.count != count)
        fail(expr->location, "%s takes %zu argument%s but is given %zu", keyword.text, count,
             plural(count), expr->operands.count);
    if (kind != EXPR_REF_NEW)
        placement_effect(&parser->placement);
    return expr;
}

static bool is_own_type_parameter(const Parser *parser, const char *constructor_name,
                                  const char *name) {
    const Constructor *constructor = map_get(&parser->constructors, constructor_name);
    if (!constructor)
        return false;
    EACH(i, constructor->owner->parameters)
        if (string_equal(constructor->owner->parameters.items[i]->name, name))
            return true;
    return false;
}

// Whether the brackets behind a name hold types. It looks as far as the first token that only a
// type, or only an expression, can have.
static bool at_field_types(const Parser *parser, const char *constructor) {
    enum { LOOKAHEAD_LIMIT = 32 };
    Token token = parser->token;
    size_t depth = 0;
    for (int seen = 0; seen < LOOKAHEAD_LIMIT && (depth || token_is(&token, "(")); seen++) {
        bool may_be_type = token.kind == TOKEN_NAME || token_is(&token, "(") ||
                           token_is(&token, ")") || token_is(&token, ",") ||
                           token_is(&token, "fn") || token_is(&token, "ref");
        if (!may_be_type)
            return false;
        Token next = token_after(token);
        if (token.kind == TOKEN_NAME) {
            if (token_is(&next, "(") || token_is(&next, "="))
                return false;
            bool names_type = is_built_in_type(token.text) ||
                              is_own_type_parameter(parser, constructor, token.text);
            if (token_is(&next, "[") || (names_type && !map_get(&parser->constructors, token.text)))
                return true;
        }
        depth += token_is(&token, "(");
        depth -= token_is(&token, ")");
        if (!depth)
            return false;
        token = next;
    }
    return false;
}

// name = NAME ["(" type,* ")"]
// TVM prints a constructor that is passed as a function with the types of its fields.
static Expr *parse_name(Parser *parser) {
    Token name = parser_take(parser);
    if (at_field_types(parser, name.text)) {
        TypeNames outer = parser->type_names; // the fields' type parameters are their own
        parser->type_names = (TypeNames){0};
        parser_take(parser);
        parse_types_until(parser, ")");
        parser->type_names = outer;
    }
    return name_new(name.text, name.location);
}

static Expr *parse_global(Parser *parser) {
    Token name = parser_take(parser);
    Expr *expr = expr_new(EXPR_GLOBAL, name.location, NULL);
    expr->global.name = name.text;
    return expr;
}

// primary = variable | GLOBAL | name | literal | meta reference | parentheses | tensor | reference
//         | "fn" function | if | match | body | let bindings
static Expr *parse_primary(Parser *parser) {
    if (parser->token.kind == TOKEN_LOCAL)
        return parse_variable(parser);
    if (parser->token.kind == TOKEN_GLOBAL)
        return parse_global(parser);
    if (parser->token.kind == TOKEN_NAME)
        return parse_name(parser);
    if (parser_at_literal(parser))
        return parse_literal(parser);
    if (parser_at(parser, "meta"))
        return parse_meta_constant(parser);
    if (parser_at(parser, "("))
        return parse_parentheses(parser);
    if (parser_at(parser, "["))
        return parse_tensor(parser);
    if (parser_at(parser, "ref"))
        return parse_reference(parser, EXPR_REF_NEW, 1);
    if (parser_at(parser, "ref_read"))
        return parse_reference(parser, EXPR_REF_READ, 1);
    if (parser_at(parser, "ref_write"))
        return parse_reference(parser, EXPR_REF_WRITE, 2);
    if (parser_accept(parser, "fn"))
        return parse_function(parser, parser->previous);
    if (parser_at(parser, "if"))
        return parse_if(parser);
    if (parser_at(parser, "match"))
        return parse_match(parser);
    if (parser_at(parser, "{"))
        return parse_braces(parser);
    if (parser_at(parser, "let"))
        return parse_let_expression(parser);
    parser_fail_expected(parser, "an expression");
}

// call = postfix "(" expression,* attribute,* ")"
static Expr *parse_call(Parser *parser, Expr *callee) {
    Expr *call = expr_with(EXPR_CALL, callee->location, NULL, 1, &callee);
    Map seen = {0};
    parser_take(parser);
    for (size_t count = 0; parser_next_item(parser, count, ")"); count++) {
        if (parser_at_assignment(parser, TOKEN_NAME)) {
            Attribute attribute = parse_attribute(parser);
            require_unique(&seen, "attribute ", attribute.name, attribute.location);
            PUSH(call->attributes, attribute);
        } else if (call->attributes.count) {
            parser_fail_expected(parser, "another attribute (arguments come before attributes)");
        } else {
            PUSH(call->operands, parse_expression(parser));
        }
    }
    call->location = parser_span(parser, callee->location);
    if (callee->kind != EXPR_NAME)
        placement_effect(&parser->placement);
    return call;
}

// field = postfix FIELD
static Expr *parse_field(Parser *parser, Expr *tuple) {
    Token number = parser_take(parser);
    Expr *expr = expr_with(EXPR_FIELD, parser_span(parser, tuple->location), NULL, 1, &tuple);
    errno = 0;
    expr->field = strtoull(number.text, NULL, 10);
    if (errno)
        fail(number.location, "no tuple has a field %s", number.text);
    return expr;
}

// subscript = "None" | "..." | expression | [expression] ":" [expression] [":" [expression]]
static void parse_subscript(Parser *parser, Exprs *bounds, Text *spelling) {
    if (parser_at(parser, "...") ||
        (parser->token.kind == TOKEN_NAME && string_equal(parser->token.text, "None"))) {
        text_add(spelling, parser_take(parser).text);
        return;
    }
    for (int colons = 0;; colons++) {
        bool is_left_out = parser_at(parser, ":") ||
                           (colons && (parser_at(parser, ",") || parser_at(parser, "]")));
        if (!is_left_out) {
            PUSH(*bounds, parse_expression(parser));
            text_add(spelling, "_");
        }
        if (colons == 2 || !parser_accept(parser, ":"))
            return;
        text_add(spelling, ":");
    }
}

// index = postfix "[" subscript,* "]"
static Expr *parse_index(Parser *parser, const char *name, Expr *tensor) {
    Location start = parser_take(parser).location;
    Expr *call = operator_call(name, start, tensor);
    if (parser_at(parser, "]"))
        parser_fail_expected(parser, "an index or a slice");
    Text spelling = {0};
    for (size_t count = 0; parser_next_item(parser, count, "]"); count++) {
        text_add(&spelling, count ? "," : "");
        parse_subscript(parser, &call->operands, &spelling);
    }
    call->location = parser_span(parser, start);
    AttributeValue value = {.kind = ATTRIBUTE_STRING, .string = text_string(&spelling)};
    PUSH(call->attributes, (Attribute){INDEX_ATTRIBUTE, call->location, value});
    return call;
}

// postfix = primary | call | field | index
static Expr *parse_postfix(Parser *parser) {
    Expr *expr = parse_primary(parser);
    for (;;) {
        bool is_call = parser_at(parser, "("), is_index = parser_at(parser, "[");
        if (!is_call && !is_index && parser->token.kind != TOKEN_FIELD)
            return expr;
        Location previous = parser->previous;
        size_t end = previous.offset + previous.length;
        if (memchr(parser->source->text + end, '\n', parser->token.location.offset - end))
            parser->before_loose_bracket = previous;
        parser_deepen(parser);
        expr = is_call    ? parse_call(parser, expr)
               : is_index ? parse_index(parser, INDEX_OPERATOR, expr)
                          : parse_field(parser, expr);
    }
}

static const Notation *notation_at(const Parser *parser, bool is_prefix) {
    for (size_t i = 0; i < COUNT_OF(NOTATIONS); i++)
        if ((NOTATIONS[i].precedence == PRECEDENCE_PREFIX) == is_prefix &&
            parser_at(parser, NOTATIONS[i].symbol))
            return &NOTATIONS[i];
    return NULL;
}

static Expr *parse_operators(Parser *parser, Precedence above);

// prefix = ("-" | "!") prefix | postfix
static Expr *parse_prefix(Parser *parser) {
    const Notation *notation = notation_at(parser, true);
    if (!notation || parser_at_literal(parser))
        return parse_postfix(parser);
    Location location = parser_take(parser).location;
    return operator_call(notation->name, location, parse_operators(parser, PRECEDENCE_PREFIX));
}

// expression = prefix {infix prefix}, with the operators that bind tighter than `above`
static Expr *parse_operators(Parser *parser, Precedence above) {
    // A chain deepens this expression's own tree, and not those of its neighbours.
    int neighbours = parser->deepest;
    parser->deepest = parser->depth;
    parser_enter(parser);
    Expr *expr = parse_prefix(parser);
    const Notation *notation;
    while ((notation = notation_at(parser, false)) && notation->precedence > above) {
        parser_deepen(parser);
        expr = operator_call(notation->name, parser_take(parser).location, expr);
        PUSH(expr->operands, parse_operators(parser, notation->precedence));
    }
    parser_leave(parser);
    if (parser->deepest < neighbours)
        parser->deepest = neighbours;
    return expr;
}

// write = "with" "[" subscript,* "]" ("=" | "+" "=") expression
static Expr *parse_write(Parser *parser, Expr *tensor) {
    parser_take(parser);
    parser_deepen(parser);
    if (!parser_at(parser, "["))
        parser_fail_expected(parser, "subscripts, as in `%a with [0] = 1f`");
    Expr *call = parse_index(parser, WITH_OPERATOR, tensor);
    if (parser_accept(parser, "+"))
        PUSH(call->attributes,
             (Attribute){"mode", call->location, {.kind = ATTRIBUTE_STRING, .string = "add"}});
    parser_expect(parser, "=");
    PUSH(call->operands, parse_operators(parser, PRECEDENCE_LOWEST));
    return call;
}

// Writes bind loosest, and join from the left: `%a with [0] = %x with [1] = %y` changes both.
Expr *parse_expression(Parser *parser) {
    Expr *expr = parse_operators(parser, PRECEDENCE_LOWEST);
    while (parser->token.kind == TOKEN_NAME && string_equal(parser->token.text, WITH_OPERATOR))
        expr = parse_write(parser, expr);
    bool is_index = expr->kind == EXPR_CALL && expr->operands.items[0]->kind == EXPR_NAME &&
                    string_equal(expr->operands.items[0]->name, INDEX_OPERATOR);
    if (is_index && parser_at(parser, "="))
        fail(parser->token.location, "a tensor never changes; for one that differs in some "
                                     "elements, write `%%a with [%%i] = %%v`");
    return expr;
}
