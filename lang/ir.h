// The one tree that parser, checker, passes, executors and printer share.
//
// The parser makes a tree of names, without types. The checker leaves that tree alone and makes a
// checked copy, in which every expression and variable has a type, every name is resolved, and no
// EXPR_NAME is left. An expression has one parent: sharing is spelt with variables. A run of
// bindings is one flat block, so depth follows the nesting of the text and not its length.
#pragma once

#include "lang/type.h"

typedef struct Expr Expr;
typedef VECTOR(Expr *) Exprs;

// Bound in exactly one place. Its address is its identity; names may repeat.
typedef struct Variable {
    const char *name; // without the `%`; NULL if the user gave it none
    Location location;
    const Type *type;       // before checking, the annotation or NULL
    const Tensor *contents; // what `simplify` found of its elements (ops/contents.h), or NULL
    bool is_owned; // of a loop: nothing else shows its tensor, which may be written in place
} Variable;

typedef VECTOR(Variable *) Variables;

typedef enum AttributeKind {
    ATTRIBUTE_NONE,
    ATTRIBUTE_BOOL,
    ATTRIBUTE_INTEGER,
    ATTRIBUTE_REAL,
    ATTRIBUTE_STRING,
    ATTRIBUTE_LIST,
    ATTRIBUTE_SIZE,   // a named dimension or a sum; the checker makes an operand of it
    ATTRIBUTE_OPAQUE, // a meta[...] reference that means nothing to Baton; it prints as None
} AttributeKind;

// The right side of `axis=[0, 1]`, as written.
typedef struct AttributeValue {
    AttributeKind kind;
    union {
        int64_t integer; // also a bool
        double real;
        const char *string;
        const TypeParameter *size;
        VECTOR(struct AttributeValue) list;
    };
} AttributeValue;

typedef struct Attribute {
    const char *name;
    Location location;
    AttributeValue value;
} Attribute;

typedef VECTOR(Attribute) Attributes;

typedef enum PatternKind {
    PATTERN_WILDCARD,
    PATTERN_VARIABLE,
    PATTERN_CONSTRUCTOR,
    PATTERN_TUPLE
} PatternKind;

typedef struct Pattern {
    PatternKind kind;
    Location location;
    Variable *variable;              // PATTERN_VARIABLE
    const char *name;                // PATTERN_CONSTRUCTOR
    const Constructor *constructor;  // the same, once checked
    VECTOR(struct Pattern *) fields; // PATTERN_CONSTRUCTOR and PATTERN_TUPLE
} Pattern;

typedef struct Arm {
    Pattern *pattern;
    Expr *body;
} Arm;

// `let`, a graph node `%3 = ...`, or a statement `expr;`, whose variable has no name. The variable
// is in scope in its own value only when that is an EXPR_FUNCTION.
typedef struct Binding {
    Variable *variable;
    Expr *value;
} Binding;

typedef VECTOR(Binding) Bindings;

enum { REUSED_RESULT_LIMIT = 64 };

typedef struct Function {
    TypeParameters generics;
    Variables parameters;
    const Type *result; // before checking, the annotation or NULL
    Expr *body;
    const char *name; // once checked, "@f", "%step" or "fn"; NULL for one of the prelude's
    bool is_fused;    // made by the fusion pass: closed, only operators, and called where it stands
    uint64_t reused_results; // of a fused one, as bits: those that are dead before its next call
    const void **result_buffers; // for each of those, an id; results that share one share memory
    // Not NULL for a partition: a fused function that the outside backend of this name is asked to
    // run. Its body is the fallback, and may also hold tensor constants and plain fused calls.
    const char *backend;
} Function;

typedef enum ExprKind {
    EXPR_CONSTANT,
    EXPR_VARIABLE,
    EXPR_GLOBAL,
    EXPR_NAME,      // a constructor or an operator, before checking
    EXPR_CALL,      // operands: the callee, then the arguments
    EXPR_OPERATOR,  // operands: the arguments
    EXPR_CONSTRUCT, // operands: the fields
    EXPR_TUPLE,     // operands: the fields
    EXPR_FIELD,     // operands: the tuple
    EXPR_FUNCTION,
    EXPR_BLOCK,
    EXPR_IF,        // operands: the condition, then the two arms
    EXPR_MATCH,     // operands: the subject
    EXPR_REF_NEW,   // operands: the content
    EXPR_REF_READ,  // operands: the reference
    EXPR_REF_WRITE, // operands: the reference, the content
    EXPR_CHECK,     // operands: the value, which is also the result. Made by the checker
    EXPR_LOOP,      // operands: the variables' first values. Made by a pass
    EXPR_CONTINUE,  // operands: their next values. Only in tail position of the innermost loop's
                    // body
} ExprKind;

// The EXPR_NAME that stands for text with an error, which has been reported.
#define FAULTY_NAME ""

struct Expr {
    ExprKind kind;
    Location location;
    const Type *type; // NULL before checking
    Exprs operands;   // evaluated from left to right
    union {
        Value constant; // in a text, a scalar or a tensor
        Variable *variable;
        struct {
            const char *name;              // without the `@`
            struct Definition *definition; // NULL before checking
        } global;
        const char *name;
        Attributes attributes; // of an EXPR_CALL, before checking
        struct {
            const char *name;
            Attributes attributes;
            const struct Operator *row; // ops/operator.h
            const void *settings;       // the attributes as `operator_bind` decoded them
            // Of a write that has to copy its operand: what still reads that, if anything does.
            const Location *reader;
        } op;
        const Constructor *constructor;
        size_t field;
        Function function;
        struct {
            Bindings bindings;
            Expr *result;
        } block;
        struct {
            VECTOR(Arm) arms;
            bool is_partial; // `match?`
        } match;
        const struct Guard *guard; // typecheck/guard.h
        struct {
            Variables variables;
            Expr *body;
        } loop;
    };
};

typedef struct Definition {
    const char *name; // without the `@`. In a checked module the prelude's names may repeat
    Location location;
    Expr *function;    // an EXPR_FUNCTION with no free variables
    bool is_optimised; // it has been through all the passes, which therefore leave it alone
    const struct Catalogue *catalogue; // the kernels that came with an entry of a .so, or NULL
} Definition;

typedef VECTOR(Definition *) Definitions;

typedef struct Module {
    VECTOR(DataType *) types;
    Definitions definitions;
    // The names in the declarations that did not parse: globals, and types or constructors.
    VECTOR(const char *) lost_globals, lost_types;
    const struct Accelerators *accelerators; // that the passes may hand work to, or NULL
    // For the passes: the symbols given out so far, and whether the program mentioned its entry.
    int64_t symbol_count;
    bool is_recursive;
    const Type *closure; // the data that stands for functions (passes/grad/closures.h), or NULL
} Module;

// Whether the expression is a call of a function that the fusion pass made.
static inline bool is_fused_call(const Expr *expr) {
    return expr->kind == EXPR_CALL && expr->operands.items[0]->kind == EXPR_FUNCTION &&
           expr->operands.items[0]->function.is_fused;
}

Expr *expr_new(ExprKind kind, Location location, const Type *type);

// The same, with `count` operands.
Expr *expr_with(ExprKind kind, Location location, const Type *type, size_t count,
                Expr *const *operands);
Expr *expr_variable(Variable *variable, Location location);
Expr *expr_global(Definition *definition, const Type *type, Location location);

// From its generics, parameters and result.
const Type *type_of_function(const Function *function);

// Has the type of its value, where `type_of_value` knows that.
Expr *expr_constant(Value value, Location location);

// Just `result` when there are no bindings.
Expr *expr_block(Bindings bindings, Expr *result);
Variable *variable_new(const char *name, Location location, const Type *type);

// Calls `visit` with the address of each child, in the order of evaluation: the operands, then a
// block's values and result, the arms of a match, or the body of a function or loop.
void expr_each_child(Expr *expr, void (*visit)(Expr **child, void *context), void *context);

// All the expressions in a tree, or in these definitions: each before its children.
Exprs expr_nodes(const Expr *expr);
Exprs definition_nodes(Definitions definitions);

// Appends the variables that `expr` itself binds: parameters, bindings, or those of its patterns.
void expr_bound_variables(const Expr *expr, Variables *variables);
void pattern_variables(const Pattern *pattern, Variables *variables);

// The last definition of that name that is not the prelude's, or NULL.
Definition *module_find(const Module *module, const char *name);
