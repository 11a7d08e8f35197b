// What the parser's own files share: its state, its steps over tokens, and the grammar rules that
// are used across files. Other modules include lang/parse/parser.h.
//
// In the rules above the functions, `[x]` is optional, `{x}` repeats, and `x,*` is a list with
// commas between its items and perhaps one at its end.
#pragma once

#include "base/map.h"
#include "lang/parse/lexer.h"
#include "lang/parse/parser.h"
#include "lang/parse/placement.h"
#include "lang/text/metadata.h"

// The variables and graph nodes that have names; lang/parse/variable.c.
typedef struct Names {
    VECTOR(struct Symbol *) stack; // what is in scope, innermost last
    Map visible;                   // name -> the innermost Symbol on that stack
    Map free;                      // name -> Symbol of a `free_var`
    Map latest;                    // name -> the Identity last bound to it, in scope or not
    const Map *bound_before;       // the names that were bound before an entry; NULL in a file
    Map unknown;                   // the names that have been reported in this definition
    Map outer; // name -> Symbol of one of those, or of one that the entry binds at its top
    VECTOR(struct Symbol *) open_nodes;
    VECTOR(struct Mention) mentions;
    struct Copying *copying; // set while a node's text is being read again
    size_t copied_bytes;
} Names;

// The type parameters in scope; lang/parse/type.c.
typedef struct TypeNames {
    Map visible;       // name -> TypeParameter
    Map hidden;        // TypeParameter -> the one of the same name that it hides
    Map used_as_types; // TypeParameter -> itself
} TypeNames;

typedef struct Parser {
    const Source *source;
    Token token;       // the next one to take
    Location previous; // of the last one taken
    int depth;         // of nesting, at the token
    int deepest;       // the depth that the tree of the current expression reaches
    size_t definition_number;
    Variables *free_variables; // NULL outside a bare expression
    Map constructors;          // name -> Constructor, of the types read so far
    ConstantUses constant_uses;
    const Values *constants; // that come with the text, or NULL
    Token constants_file;    // its text is NULL without a #[constants]
    const Map *globals;      // the names of the definitions read so far, or NULL
    bool is_lenient;         // it goes on after an error
    Errors errors;           // those that it has gone on after
    // The definition being read. It gets its function once the heading is read.
    Definition *open_definition;
    // The token before the last `(` or `[` that applied to the line above.
    Location before_loose_bracket;
    Names names;
    TypeNames type_names;
    Placement placement;
} Parser;

// lang/parse/parser.c

// The module being read, and the names that it has declared.
typedef struct Declared {
    Module *module;
    Map types, constructors, definitions;
    bool has_bare_expression;
} Declared;

Parser parser_start(const Source *source, size_t offset);

// Gives the constants their values, at the end of the text.
void parser_finish(Parser *parser);
void parse_directive(Parser *parser);

// A data type or a definition. `texts` is as in a ParsedFile.
void parse_declaration(Parser *parser, Declared *declared, Map *texts);
void parse_bare_expression(Parser *parser, Declared *declared);

// Ends a definition, or any other part of the text that graph nodes do not move out of.
void finish_definition(Parser *parser);

// lang/parse/import.c

Import parse_import(Parser *parser);

// lang/parse/recover.c

// Notes the error of the declaration at the offset `start`, and moves on to the next.
void parser_recover(Parser *parser, Declared *declared, size_t start, Error *error);

// lang/parse/token.c

static inline bool token_is(const Token *token, const char *symbol) {
    return token->kind == TOKEN_SYMBOL && *token->text == *symbol &&
           string_equal(token->text, symbol);
}

static inline bool parser_at(const Parser *parser, const char *symbol) {
    return token_is(&parser->token, symbol);
}

static inline bool token_starts_declaration(const Token *token) {
    return token_is(token, "def") || token_is(token, "type") || token_is(token, "extern") ||
           token_is(token, "import");
}

static inline bool parser_at_end(const Parser *parser) {
    return parser->token.kind == TOKEN_END || parser->token.kind == TOKEN_METADATA;
}

Token token_after(Token token);
Token parser_take(Parser *parser);
bool parser_accept(Parser *parser, const char *symbol);
void parser_expect(Parser *parser, const char *symbol);
Token parser_expect_kind(Parser *parser, TokenKind kind, const char *description);
_Noreturn void parser_fail_expected(const Parser *parser, const char *description);

// Whether the next two tokens are one of `kind` and `=`.
bool parser_at_assignment(const Parser *parser, TokenKind kind);

// Steps through a list that has `count` items so far: takes the comma and returns true before each
// item, and takes `closer` and returns false at the end.
bool parser_next_item(Parser *parser, size_t count, const char *closer);

// From `start` to the end of the last token taken.
Location parser_span(const Parser *parser, Location start);

// Every rule that can contain itself runs between these two.
void parser_enter(Parser *parser);
void parser_leave(Parser *parser);

// Puts one more level on top of the current expression, as each link of `a + b + c` does.
void parser_deepen(Parser *parser);

// Adds `name` to `seen`, and fails if it was there. `what` is such as "parameter %".
void require_unique(Map *seen, const char *what, const char *name, Location location);

// lang/parse/variable.c

// The variable is not in scope until it is declared.
Variable *parse_binder(Parser *parser);
void declare_variable(Parser *parser, Variable *variable);

// Takes out of scope what was declared since `names.stack.count` was `height`.
void forget_variables(Parser *parser, size_t height);

// Lets every later part of an entry use the name, as a free variable.
void bind_outer_variable(Parser *parser, const char *name);
bool variable_is_used(const Variable *variable);
Expr *parse_variable(Parser *parser);
void parse_free_variable(Parser *parser);
void parse_graph_node(Parser *parser);

// lang/parse/type.c

const Type *parse_annotation(Parser *parser);
Types parse_types_until(Parser *parser, const char *closer);
bool is_built_in_type(const char *name);

// A number, a named dimension, or a sum of their multiples.
Dim parse_size(Parser *parser);

// The parameters are in scope until they are forgotten.
TypeParameters parse_type_parameters(Parser *parser);
void forget_type_parameters(Parser *parser, TypeParameters parameters);

// lang/parse/attribute.c

typedef struct MetaReference {
    Location location;
    const char *table;
    size_t index;
} MetaReference;

MetaReference parse_meta_reference(Parser *parser);
int64_t parse_natural(Parser *parser, const char *description);
Attribute parse_attribute(Parser *parser);
void skip_attribute(Parser *parser);

// lang/parse/pattern.c

// Declares nothing; `declare_pattern` does.
Pattern *parse_pattern(Parser *parser);
void declare_pattern(Parser *parser, const Pattern *pattern);

// lang/parse/block.c

// Each of these is a scope of its own.
Expr *parse_sequence(Parser *parser, ScopeKind kind);
Expr *parse_braces(Parser *parser);
Expr *parse_let_expression(Parser *parser);

// Reads `pattern = expression` and binds it in the current scope, but declares nothing.
Pattern *parse_assignment(Parser *parser);

// What follows `fn` or `def @name`.
Expr *parse_function(Parser *parser, Location location);
Expr *parse_if(Parser *parser);
Expr *parse_match(Parser *parser);

// lang/parse/constant.c

bool parser_at_literal(const Parser *parser);
Expr *parse_literal(Parser *parser);
Expr *parse_meta_constant(Parser *parser);

// The constant whose rows are `items`, or NULL unless they are all literals.
Expr *tensor_literal(Exprs items, Location location);

// lang/parse/expression.c

Expr *parse_expression(Parser *parser);
Expr *name_new(const char *name, Location location);
