// What the parts of the checker share. It copies the tree while it states the constraints
// (infer*.c), solves them (solver.h), writes the types into the copy, and inserts checks
// (coerce.c).
#pragma once

#include "base/map.h"
#include "typecheck/scope.h"
#include "typecheck/solver.h"

// An expression of the copy, with its type so far.
typedef struct Typed {
    Expr *expr;
    Term *term;
} Typed;

typedef struct Local {
    Variable *variable;
    Term *term;
    const Tensor *constant; // its value, when a literal was passed to a template
    bool is_loop;           // a function in a template that calls itself
    bool is_provisional;    // a generic function whose body has yet to complete its type
} Local;

// The functions around an expression, from the innermost out.
typedef struct Enclosing {
    const Function *parsed;
    const struct Enclosing *outer;
} Enclosing;

// The definition being copied.
//
// A prelude function that leaves a parameter's type open is a *template*: it is copied afresh for
// each mention, and so serves tensors of any rank and element type.
typedef struct Unit {
    const struct Global *global;
    Map locals; // parsed Variable -> Local
    const Enclosing *enclosing;
    const char *template_name;
    const Expr *template_function; // as parsed
    Location mention;              // of the template
    Map literals; // the name of a template's parameter -> the constant that its call passes
    struct Unit *outermost; // the user's definition that it is part of
    VECTOR(Relation *) relations;
    size_t depth;         // how many definitions are being checked around it
    bool uses_unfinished; // it mentions a definition whose type is not complete
} Unit;

// A place where a value may need a run-time check.
typedef struct Coercion {
    Expr *expr;
    const Site *site;
} Coercion;

typedef struct PendingType {
    const Type **slot;
    Term *term;
    Location location;
} PendingType;

// A function that names dimensions.
typedef struct SizedFunction {
    Function *function;
    const char *name;
} SizedFunction;

typedef struct Checker {
    Solver solver;
    Scope *scope;
    Module *module;
    Unit *unit;
    bool is_carrying;       // the flows that are being stated are `Site.is_carried`
    const Context *context; // of the function whose body is being copied
    Map globals;            // parsed Definition -> Global
    VECTOR(struct Global *) unchecked;
    VECTOR(PendingType) pending_types;
    VECTOR(Coercion) coercions;
    VECTOR(SizedFunction) sized_functions;
    Map misnamed; // the variables of patterns that lack their `%`
    size_t advised_names;
    Exprs matches, list_operators;
    // A shallow check skips unannotated definitions that are many calls away from the root. That is
    // enough to find that the root's type depends on its callers, and is quick for a long chain.
    bool is_shallow, has_skipped;
} Checker;

// Where in the program the checker is. A task that expands code goes back to where it was stated,
// since the solver may be running for any other part.
typedef struct Whereabouts {
    Unit *unit;
    const Context *context;
    bool is_carrying;
} Whereabouts;

// Returns where it was.
static inline Whereabouts checker_move(Checker *checker, Whereabouts to) {
    Whereabouts from = {checker->unit, checker->context, checker->is_carrying};
    checker->unit = to.unit;
    checker->context = to.context;
    checker->is_carrying = to.is_carrying;
    return from;
}

// infer.c

Typed infer(Checker *checker, const Expr *parsed);

// Gives `expr` its type once that is solved.
Typed typed(Checker *checker, Expr *expr, Term *term);
Site *site_new(const Checker *checker, Location location, const char *subject);

// An expression of unknown type, which fits every use.
Typed stand_in_at(Location location);

// Records an error and returns a stand-in, which causes no further ones.
Typed refuse(Checker *checker, Location location, const char *format, ...) PRINTF_LIKE(3);

// Returns a stand-in without a new error, where the cause has been reported already.
Typed excuse(Checker *checker, Location location);

// States that `value` is used where a `wanted` is expected.
void expect(Checker *checker, Typed value, Term *wanted, const char *subject);

// A written type, or an unknown for NULL.
Term *annotation_term(Checker *checker, const Type *written);
Local *bind_variable(Checker *checker, const Variable *parsed, Term *term);

// The term, which is first made a `model` if it is unknown. NULL if it is of another kind.
Term *require_kind(Checker *checker, Term *term, const Term *model);

// infer_function.c

Term *function_signature(Checker *checker, const Function *parsed);
bool is_fully_annotated(const Function *parsed);
Expr *infer_function_body(Checker *checker, const Expr *parsed, Term *signature, const char *name);

// `arguments` are those of the call that it is the callee of, if any.
Typed infer_global(Checker *checker, const Expr *parsed, Exprs arguments);
void infer_definitions(Checker *checker, Definitions roots);

// The partial type of a definition that only its callers can complete; NULL for any other.
Term *unfinished_signature(Checker *checker, const Definition *parsed);

// Caches in the scope the checked definitions whose types do not depend on their callers.
void keep_finished(Checker *checker, const Definition *root);

// infer_call.c

Typed infer_call(Checker *checker, const Expr *parsed);

// The value of a literal, or of a template's parameter that was given one; else NULL.
const Tensor *constant_of(const Checker *checker, const Expr *parsed);
Typed infer_name(Checker *checker, const Expr *parsed);

// A constructor's field in a data type with these arguments.
Term *field_term(Checker *checker, const Constructor *constructor, size_t field, Terms arguments);

// leaves.c

bool is_leaf_walk(const Expr *callee);
Typed infer_leaf_walk(Checker *checker, const Expr *parsed);

// transforms.c

Typed infer_transform(Checker *checker, const Operator *row, Typed operand, Location location);

// size_values.c

// A parsed expression for the named dimension that an EXPR_NAME spells, or NULL.
const Expr *size_named(Checker *checker, const Expr *name);

// If the call has named dimensions in an attribute that may have them: the parsed call of the dyn.
// operator, whose last operand holds `sizes`. Else NULL.
const Expr *with_sizes_as_operand(Checker *checker, const Operator *row, const Expr *call,
                                  SizeSums *sizes);

// infer_match.c

Typed infer_match(Checker *checker, const Expr *parsed);

// coerce.c

void insert_checks(Checker *checker);
