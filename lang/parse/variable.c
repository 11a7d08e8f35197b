// Variables and graph nodes: binding their names, and finding what a use means.
//
// TVM prints a node once and may use it anywhere later. While the variables that it needs are in
// scope, lang/parse/placement.h moves it up to cover the new use. Otherwise (the use is in another
// definition, or behind a `%x-malformed-ir` that binds such a variable anew) the node is copied, by
// reading its text again. A log of what each name meant the first time keeps that reading faithful.
#include "base/report.h"
#include "lang/parse/parsing.h"
#include "lang/print/printer.h"

// A use looks up each prefix of its name, so their number and length must be bounded.
enum { NAME_BYTE_LIMIT = 1024 };

// Copies may come to this many times the size of the text, and this many bytes more.
enum { COPY_FACTOR_LIMIT = 16, COPY_BYTE_ALLOWANCE = 1 << 20 };

// What TVM takes for one variable or node, however often it is bound or copied.
typedef struct Identity {
    const Variable *first;
    struct Symbol *current; // a variable's binding in scope, if any; a node's latest copy
    bool is_node;
    Location text;                     // a node's, from its name to its semicolon
    size_t first_mention, end_mention; // the part of the log for that text
} Identity;

// One binding of a name, and its scope.
typedef struct Symbol {
    Variable *variable;
    Identity *identity;
    size_t height;           // of the stack below it
    struct Symbol *hidden;   // what the name meant before
    struct Symbol *replaced; // what stood for the identity before
    bool is_forgotten;
    bool is_free;  // in scope in all of the bare expression, and so on no stack
    bool is_outer; // also free, and in scope in all of an entry
    // The rest is a node's.
    Scope *scope;
    size_t definition_number;
    const struct Symbol *floor; // the innermost outer variable that it needs, also through nodes
} Symbol;

typedef struct Binder {
    Variable variable; // first, so that a variable leads back here
    Identity *identity;
    bool is_used;
} Binder;

// One binding or use of a name in the text.
typedef struct Mention {
    Identity *identity; // NULL if the name is unknown
    uint32_t length;    // of the part of the token that was the name
} Mention;

typedef struct Copying {
    size_t next_mention;
    Location use;
    const char *name;
} Copying;

static Mention replay_mention(Names *names) {
    return names->mentions.items[names->copying->next_mention++];
}

static Identity *bound_identity(Names *names, Token token, const Variable *variable) {
    if (names->copying)
        return replay_mention(names).identity;
    Identity *identity = token.is_rebinding ? map_get(&names->latest, token.text) : NULL;
    if (!identity || identity->is_node)
        identity = NEW_WITH(Identity, .first = variable);
    PUSH(names->mentions, (Mention){identity, token.location.length});
    return identity;
}

static Binder *parse_bound_name(Parser *parser, bool is_node) {
    Token token = parser_expect_kind(parser, TOKEN_LOCAL, "a variable such as %x");
    token.is_rebinding &= !is_node; // a variable never turns into a node
    if (strlen(token.text) > NAME_BYTE_LIMIT)
        fail(token.location, "this name is longer than the limit of %d bytes", NAME_BYTE_LIMIT);
    Binder *binder = NEW_WITH(Binder, .variable = {.name = token.text, .location = token.location});
    binder->identity = bound_identity(&parser->names, token, &binder->variable);
    return binder;
}

// binder = LOCAL ["{" attribute,* "}"] [":" type]
Variable *parse_binder(Parser *parser) {
    Binder *binder = parse_bound_name(parser, false);
    if (parser_accept(parser, "{"))
        for (size_t count = 0; parser_next_item(parser, count, "}"); count++)
            skip_attribute(parser);
    binder->variable.type =
        parser_accept(parser, ":") ? parse_annotation(parser) : binder->identity->first->type;
    return &binder->variable;
}

static Symbol *symbol_new(const Names *names, Variable *variable) {
    return NEW_WITH(Symbol, .variable = variable, .identity = ((Binder *)variable)->identity,
                    .height = names->stack.count);
}

// A copied node's names are resolved through the log, so they shadow nothing.
static void declare(Names *names, Symbol *symbol) {
    const char *name = symbol->variable->name;
    symbol->replaced = symbol->identity->current;
    symbol->identity->current = symbol;
    symbol->hidden = map_get(&names->visible, name);
    PUSH(names->stack, symbol);
    if (!names->copying) {
        map_set(&names->visible, name, symbol);
        map_set(&names->latest, name, symbol->identity);
    }
}

void declare_variable(Parser *parser, Variable *variable) {
    declare(&parser->names, symbol_new(&parser->names, variable));
}

void forget_variables(Parser *parser, size_t height) {
    Names *names = &parser->names;
    while (names->stack.count > height) {
        Symbol *symbol = POP(names->stack);
        symbol->is_forgotten = true;
        map_set(&names->visible, symbol->variable->name, symbol->hidden);
        if (!symbol->identity->is_node)
            symbol->identity->current = symbol->replaced;
    }
}

bool variable_is_used(const Variable *variable) { return ((const Binder *)variable)->is_used; }

// free variable = "free_var" binder ";"
void parse_free_variable(Parser *parser) {
    Location keyword = parser_take(parser).location;
    if (!parser->free_variables)
        fail(keyword, "free_var belongs in a bare expression; in a definition, add a parameter");
    Variable *variable = parse_binder(parser);
    parser_expect(parser, ";");
    Names *names = &parser->names;
    if (names->copying)
        return;
    Symbol *symbol = symbol_new(names, variable);
    symbol->is_free = true;
    symbol->identity->current = symbol;
    map_set(&names->free, variable->name, symbol);
    map_set(&names->latest, variable->name, symbol->identity);
    PUSH(*parser->free_variables, variable);
}

void bind_outer_variable(Parser *parser, const char *name) {
    Binder *binder = NEW_WITH(Binder, .variable.name = name);
    binder->identity = NEW_WITH(Identity, .first = &binder->variable);
    Symbol *symbol = binder->identity->current = symbol_new(&parser->names, &binder->variable);
    symbol->is_free = symbol->is_outer = true;
    map_set(&parser->names.outer, name, symbol);
}

// graph node = LOCAL "=" expression ";"
void parse_graph_node(Parser *parser) {
    Names *names = &parser->names;
    Placement *placement = &parser->placement;
    size_t first_mention = names->mentions.count;
    Variable *variable = &parse_bound_name(parser, true)->variable;
    parser_expect(parser, "=");

    Symbol *symbol = symbol_new(names, variable);
    symbol->identity->is_node = true;
    symbol->definition_number = parser->definition_number;
    symbol->scope = placement_open(placement, SCOPE_NODE, placement_time(placement));
    PUSH(names->open_nodes, symbol);
    Expr *value = placement_close(placement, parse_expression(parser));
    names->open_nodes.count--;
    parser_expect(parser, ";");

    if (!names->copying) {
        symbol->identity->text = parser_span(parser, variable->location);
        symbol->identity->first_mention = first_mention;
        symbol->identity->end_mention = names->mentions.count;
    }
    placement_bind(placement, (Binding){variable, value}, symbol->scope);
    declare(names, symbol);
}

static bool needs_copy(const Parser *parser, const Identity *identity) {
    const Symbol *symbol = identity->current;
    return identity->is_node && (symbol->definition_number != parser->definition_number ||
                                 (symbol->floor && symbol->floor->is_forgotten));
}

static void read_again(Parser *parser, const Identity *node, Copying copying) {
    Names *names = &parser->names;
    names->copied_bytes += node->text.length;
    if (names->copied_bytes > COPY_FACTOR_LIMIT * parser->source->length + COPY_BYTE_ALLOWANCE)
        fail(copying.use, "copying shared graph nodes passes the limit of %d times the text's size",
             COPY_FACTOR_LIMIT);
    Token token = parser->token;
    Location previous = parser->previous;
    Copying *outer = names->copying;
    size_t height = names->stack.count;
    copying.next_mention = node->first_mention;
    names->copying = duplicate(&copying, sizeof copying);
    parser->token = lex_token(parser->source, node->text.offset);
    parse_graph_node(parser);
    forget_variables(parser, height);
    names->copying = outer;
    parser->token = token;
    parser->previous = previous;
}

// Copies the earlier nodes that it needs first, with a stack of its own, since chains are long.
static void copy_node(Parser *parser, const Identity *wanted, Location use) {
    typedef struct Visit {
        const Identity *node;
        size_t mention;
    } Visit;
    const Names *names = &parser->names;
    Copying copying =
        names->copying ? *names->copying : (Copying){.use = use, .name = wanted->first->name};
    VECTOR(Visit) path = {0};
    PUSH(path, (Visit){wanted, wanted->first_mention});
    while (path.count) {
        Visit *visit = &LAST(path);
        if (visit->mention == visit->node->end_mention) {
            read_again(parser, POP(path).node, copying);
            continue;
        }
        const Identity *needed = names->mentions.items[visit->mention++].identity;
        if (needed && needs_copy(parser, needed) &&
            needed->end_mention <= visit->node->first_mention)
            PUSH(path, (Visit){needed, needed->first_mention});
    }
}

static Identity *look_up_outer(Parser *parser, const char *name) {
    const Names *names = &parser->names;
    if (names->bound_before && !map_get(&names->outer, name) && map_get(names->bound_before, name))
        bind_outer_variable(parser, name);
    const Symbol *symbol = map_get(&names->outer, name);
    return symbol ? symbol->identity : NULL;
}

static Identity *look_up(Parser *parser, const char *name) {
    const Names *names = &parser->names;
    const Symbol *symbol = map_get(&names->visible, name);
    if (!symbol && parser->free_variables)
        symbol = map_get(&names->free, name);
    if (symbol)
        return symbol->identity;
    Identity *latest = map_get(&names->latest, name);
    bool is_node = latest && latest->is_node;
    if (is_node && latest->current->definition_number == parser->definition_number)
        return latest;
    Identity *outer = look_up_outer(parser, name);
    // Only TVM shares a node between definitions, and it numbers them.
    return !outer && is_node && !name[strspn(name, "0123456789")] ? latest : outer;
}

static void offer_keys(Suggestion *suggestion, const Map *map) {
    for (size_t i = 0; map && i < map->capacity; i++)
        if (map->entries[i].value)
            suggestion_offer(suggestion, map->entries[i].key);
}

static const char *suggest_variable(const Parser *parser, Token token) {
    const Names *names = &parser->names;
    Suggestion suggestion = {.written = token.text};
    EACH(i, names->stack)
        suggestion_offer(&suggestion, names->stack.items[i]->variable->name);
    if (parser->free_variables)
        EACH(i, *parser->free_variables)
            suggestion_offer(&suggestion, parser->free_variables->items[i]->name);
    offer_keys(&suggestion, names->bound_before);
    offer_keys(&suggestion, &names->outer);
    if ((parser->globals && map_get(parser->globals, token.text)) ||
        (parser->open_definition && string_equal(parser->open_definition->name, token.text)))
        return suggestion_text(&(Suggestion){.best = token.text}, "@");
    return suggestion_text(&suggestion, "%");
}

static void report_unknown(Parser *parser, Token token) {
    Names *names = &parser->names;
    if (map_get(&names->unknown, token.text))
        return;
    map_set(&names->unknown, token.text, token.text);
    // A search reads every name, so it is made only for the errors that will be shown.
    Error *error =
        error_new(token.location, "unknown variable %s%s", name_string('%', token.text),
                  parser->errors.count < REPORT_LIMIT ? suggest_variable(parser, token) : "");
    const Identity *earlier = map_get(&names->latest, token.text);
    if (earlier)
        error_note(error, earlier->first->location, "the one bound here is no longer in scope");
    if (!parser->is_lenient)
        raise_error(error);
    PUSH(parser->errors, error);
}

// The longest prefix of the next token's name that is bound.
static Mention resolve(Parser *parser) {
    Token token = parser->token;
    Mention mention = {look_up(parser, token.text), token.location.length};
    if (!mention.identity && !token.is_quoted) {
        size_t length = strnlen(token.text, NAME_BYTE_LIMIT + 1);
        while (!mention.identity && --length > 0)
            if (!is_word_character(token.text[length]))
                mention = (Mention){look_up(parser, string_copy(token.text, length)), 1 + length};
    }
    if (!mention.identity) {
        report_unknown(parser, token);
        mention.length = token.location.length;
    }
    PUSH(parser->names.mentions, mention);
    return mention;
}

// Notes that the open graph nodes use `variable`, so that none is moved out of its scope.
static void raise_floors(Names *names, const Symbol *variable) {
    for (size_t i = names->open_nodes.count; variable && i-- > 0;) {
        Symbol *node = names->open_nodes.items[i];
        if (variable->height >= node->height)
            return;
        if (!node->floor || node->floor->height < variable->height)
            node->floor = variable;
    }
}

// variable = LOCAL
Expr *parse_variable(Parser *parser) {
    Names *names = &parser->names;
    Mention mention = names->copying ? replay_mention(names) : resolve(parser);
    parser->token.location.length = mention.length;
    Location location = parser_take(parser).location;
    if (!mention.identity)
        return name_new(FAULTY_NAME, location);
    if (needs_copy(parser, mention.identity))
        copy_node(parser, mention.identity, location);

    const Symbol *symbol = mention.identity->current;
    if (!symbol || (symbol->is_free && !symbol->is_outer && !parser->free_variables)) {
        if (!names->copying)
            UNREACHABLE();
        fail(names->copying->use, "%s cannot be used here: it needs %s, which is not in scope",
             name_string('%', names->copying->name),
             name_string('%', mention.identity->first->name));
    }
    if (symbol->scope)
        placement_use(&parser->placement, symbol->scope);
    if (!symbol->is_free)
        raise_floors(names, symbol->scope ? symbol->floor : symbol);
    ((Binder *)symbol->variable)->is_used = true;
    Expr *expr = expr_new(EXPR_VARIABLE, location, NULL);
    expr->variable = symbol->variable;
    return expr;
}
