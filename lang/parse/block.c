// What opens a scope: runs of bindings, functions, `if` and `match`.
#include "lang/parse/parsing.h"

// Returns what `close_scope` needs.
static size_t open_scope(Parser *parser, ScopeKind kind, size_t entry) {
    placement_open(&parser->placement, kind, entry);
    return parser->names.stack.count;
}

static Expr *close_scope(Parser *parser, size_t height, Expr *result) {
    forget_variables(parser, height);
    return placement_close(&parser->placement, result);
}

static size_t now(const Parser *parser) { return placement_time(&parser->placement); }

static void add_binding(Parser *parser, Variable *variable, Expr *value) {
    placement_bind(&parser->placement, (Binding){variable, value}, NULL);
}

// `let (%a, %b) = e` becomes `let %t: (_, _) = e; let %a = %t.0; let %b = %t.1`. The annotation
// makes a tuple of another length a type error.
static void bind_pattern(Parser *parser, const Pattern *pattern, Expr *value) {
    guard_stack(pattern->location);
    switch (pattern->kind) {
    case PATTERN_VARIABLE: add_binding(parser, pattern->variable, value); return;
    case PATTERN_WILDCARD:
        add_binding(parser, variable_new(NULL, pattern->location, NULL), value);
        return;
    case PATTERN_CONSTRUCTOR:
        if (!pattern->fields.count && *pattern->name >= 'a')
            fail(pattern->location, "a variable's name starts with %%; did you mean %%%s?",
                 pattern->name);
        fail(pattern->location,
             "let binds a variable such as %%x, or a tuple; for a constructor "
             "such as %s, use match",
             pattern->name);
    case PATTERN_TUPLE: break;
    }
    Type *type = NEW_WITH(Type, .kind = TYPE_TUPLE, .location = pattern->location);
    Variable *tuple = variable_new(NULL, pattern->location, type);
    add_binding(parser, tuple, value);
    EACH(i, pattern->fields) {
        const Pattern *part = pattern->fields.items[i];
        PUSH(type->parts, NEW_WITH(Type, .kind = TYPE_HOLE, .location = part->location));
        if (part->kind == PATTERN_WILDCARD)
            continue;
        Expr *use = expr_new(EXPR_VARIABLE, part->location, NULL);
        use->variable = tuple;
        Expr *field = expr_with(EXPR_FIELD, part->location, NULL, 1, &use);
        field->field = i;
        bind_pattern(parser, part, field);
    }
}

// A function may call itself by the variable that it is bound to.
static Expr *parse_recursive_value(Parser *parser, Variable *variable) {
    size_t height = parser->names.stack.count;
    declare_variable(parser, variable);
    Expr *value = parse_expression(parser);
    forget_variables(parser, height);
    if (value->kind != EXPR_FUNCTION && variable_is_used(variable))
        fail(variable->location, "%%%s is used in its own value, which only a plain fn may do",
             variable->name);
    return value;
}

// assignment = pattern "=" expression
Pattern *parse_assignment(Parser *parser) {
    Pattern *pattern = parse_pattern(parser);
    parser_expect(parser, "=");
    Expr *value = pattern->kind == PATTERN_VARIABLE && parser_at(parser, "fn")
                      ? parse_recursive_value(parser, pattern->variable)
                      : parse_expression(parser);
    bind_pattern(parser, pattern, value);
    return pattern;
}

// let = "let" assignment ";"
static void parse_let(Parser *parser) {
    parser_take(parser);
    size_t start = parser->token.location.offset;
    Pattern *pattern = parse_assignment(parser);
    if (!parser_at(parser, ";") && parser->token.kind != TOKEN_END &&
        parser->before_loose_bracket.offset > start)
        fail(parser->before_loose_bracket,
             "expected ';', without which the bracket on the next line applies to this");
    parser_expect(parser, ";");
    declare_pattern(parser, pattern);
}

// bindings = {let | graph node | free variable} expression
static Expr *parse_bindings(Parser *parser) {
    for (;;) {
        if (parser_at(parser, "let"))
            parse_let(parser);
        else if (parser_at(parser, "free_var"))
            parse_free_variable(parser);
        else if (parser_at_assignment(parser, TOKEN_LOCAL))
            parse_graph_node(parser);
        else
            return parse_expression(parser);
    }
}

// sequence = bindings {";" bindings}
static Expr *parse_statements(Parser *parser) {
    Expr *last = parse_bindings(parser);
    while (parser_accept(parser, ";")) {
        if (parser_at(parser, "}"))
            fail(parser->previous, "a block ends with its value, which has no ';' behind it");
        add_binding(parser, variable_new(NULL, last->location, NULL), last);
        last = parse_bindings(parser);
    }
    return last;
}

Expr *parse_sequence(Parser *parser, ScopeKind kind) {
    size_t height = open_scope(parser, kind, now(parser));
    return close_scope(parser, height, parse_statements(parser));
}

// TVM prints a `let` that is another's value without brackets, so the next `;` ends it.
Expr *parse_let_expression(Parser *parser) {
    size_t height = open_scope(parser, SCOPE_GROUP, now(parser));
    return close_scope(parser, height, parse_bindings(parser));
}

// body = "{" sequence "}"
static Expr *parse_body(Parser *parser) {
    parser_expect(parser, "{");
    Expr *result = parse_statements(parser);
    if (!parser_accept(parser, "}"))
        parser_fail_expected(parser, "';' or '}'");
    return result;
}

Expr *parse_braces(Parser *parser) {
    size_t height = open_scope(parser, SCOPE_GROUP, now(parser));
    return close_scope(parser, height, parse_body(parser));
}

// parameters = "(" (binder | attribute),* ")"
static Variables parse_parameters(Parser *parser) {
    Variables parameters = {0};
    Map seen = {0};
    parser_expect(parser, "(");
    for (size_t count = 0; parser_next_item(parser, count, ")"); count++) {
        if (parser_at_assignment(parser, TOKEN_NAME)) {
            skip_attribute(parser);
            continue;
        }
        Variable *parameter = parse_binder(parser);
        require_unique(&seen, "parameter %", parameter->name, parameter->location);
        declare_variable(parser, parameter);
        PUSH(parameters, parameter);
    }
    return parameters;
}

// function = type parameters parameters ["->" type] body
Expr *parse_function(Parser *parser, Location location) {
    Expr *expr = expr_new(EXPR_FUNCTION, location, NULL);
    Function *function = &expr->function;
    size_t height = open_scope(parser, SCOPE_FUNCTION, now(parser));
    function->generics = parse_type_parameters(parser);
    function->parameters = parse_parameters(parser);
    if (parser_accept(parser, "->"))
        function->result = parse_annotation(parser);
    if (parser->open_definition && !parser->open_definition->function && parser_at(parser, "{"))
        parser->open_definition->function = expr;
    function->body = close_scope(parser, height, parse_body(parser));
    forget_type_parameters(parser, function->generics);
    return expr;
}

// if = "if" expression body "else" (body | if)
Expr *parse_if(Parser *parser) {
    Expr *expr = expr_new(EXPR_IF, parser_take(parser).location, NULL);
    PUSH(expr->operands, parse_expression(parser));
    size_t entry = now(parser), height = open_scope(parser, SCOPE_ARM, entry);
    PUSH(expr->operands, close_scope(parser, height, parse_body(parser)));
    parser_expect(parser, "else");
    open_scope(parser, SCOPE_ARM, entry);
    Expr *otherwise;
    if (parser_at(parser, "if")) {
        parser_enter(parser);
        otherwise = parse_if(parser);
        parser_leave(parser);
    } else {
        otherwise = parse_body(parser);
    }
    PUSH(expr->operands, close_scope(parser, height, otherwise));
    return expr;
}

// arm = pattern "=>" (body [","] | bindings ","), where the last arm needs no comma
static Arm parse_arm(Parser *parser, size_t entry) {
    size_t height = open_scope(parser, SCOPE_ARM, entry);
    Pattern *pattern = parse_pattern(parser);
    declare_pattern(parser, pattern);
    parser_expect(parser, "=>");
    bool has_braces = parser_at(parser, "{");
    Expr *body = has_braces ? parse_body(parser) : parse_bindings(parser);
    if (!parser_accept(parser, ",") && !has_braces && !parser_at(parser, "}"))
        parser_fail_expected(parser, "',' or '}'");
    return (Arm){pattern, close_scope(parser, height, body)};
}

// match = "match" ["?"] expression "{" {arm} "}"
Expr *parse_match(Parser *parser) {
    Expr *expr = expr_new(EXPR_MATCH, parser_take(parser).location, NULL);
    expr->match.is_partial = parser_accept(parser, "?");
    PUSH(expr->operands, parse_expression(parser));
    size_t entry = now(parser);
    parser_expect(parser, "{");
    while (!parser_accept(parser, "}"))
        PUSH(expr->match.arms, parse_arm(parser, entry));
    return expr;
}
