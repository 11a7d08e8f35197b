// Copies expressions and states their constraints. Calls, functions and matches have their own
// files.
#include "typecheck/checker.h"

#include "base/format.h"
#include "lang/print/printer.h"

// How many flows and copies of types each expression adds to the solver's budget.
enum { BUDGET_PER_EXPRESSION = 200 };

Typed typed(Checker *checker, Expr *expr, Term *term) {
    PUSH(checker->pending_types, (PendingType){&expr->type, term, expr->location});
    return (Typed){expr, term};
}

Site *site_new(const Checker *checker, Location location, const char *subject) {
    const Unit *unit = checker->unit;
    location.context = checker->context;
    return NEW_WITH(Site, .location = unit->template_name ? unit->mention : location,
                    .inside = unit->template_name, .subject = subject,
                    .is_carried = checker->is_carrying);
}

Typed stand_in_at(Location location) {
    return (Typed){expr_new(EXPR_TUPLE, location, NULL), term_unknown()};
}

Typed refuse(Checker *checker, Location location, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    PUSH(checker->solver.errors,
         site_error(site_new(checker, location, NULL), "%s", text_string(&message)));
    return stand_in_at(location);
}

Typed excuse(Checker *checker, Location location) {
    if (!checker->solver.errors.count)
        UNREACHABLE();
    PUSH(checker->solver.errors, checker->solver.errors.items[0]); // it is still reported once
    return stand_in_at(location);
}

static const Expr *result_of(const Expr *expr) {
    while (expr->kind == EXPR_BLOCK)
        expr = expr->block.result;
    return expr;
}

void expect(Checker *checker, Typed value, Term *wanted, const char *subject) {
    Site *site = site_new(checker, result_of(value.expr)->location, subject);
    site->value = result_of(value.expr);
    site->from = value.term;
    site->to = wanted;
    solver_flow(&checker->solver, site);
    solver_run(&checker->solver);
    PUSH(checker->coercions, (Coercion){value.expr, site});
}

typedef struct Resolution {
    Scope *scope;
    const Type *type;
} Resolution;

static void resolve(void *context) {
    Resolution *resolution = context;
    resolution->type = scope_resolve_type(resolution->scope, resolution->type);
}

Term *annotation_term(Checker *checker, const Type *written) {
    if (!written)
        return term_unknown();
    Resolution resolution = {checker->scope, written};
    Error *error = speculate(resolve, &resolution);
    if (!error)
        return term_from_type(&checker->solver, resolution.type);
    PUSH(checker->solver.errors, error);
    return term_unknown();
}

Local *bind_variable(Checker *checker, const Variable *parsed, Term *term) {
    Local *local = NEW_WITH(Local, .variable = variable_new(parsed->name, parsed->location, NULL),
                            .term = term);
    PUSH(checker->pending_types, (PendingType){&local->variable->type, term, parsed->location});
    map_set_address(&checker->unit->locals, parsed, local);
    return local;
}

Term *require_kind(Checker *checker, Term *term, const Term *model) {
    if (term_is_unknown(term))
        term_become_like(&checker->solver, term, model);
    solver_run(&checker->solver);
    return term->head.kind == model->head.kind ? term : NULL;
}

static Typed infer_constant(Checker *checker, const Expr *parsed) {
    Expr *expr = expr_constant(parsed->constant, parsed->location);
    if (!value_is_tensor(parsed->constant)) // from a workspace, which knows its type
        return typed(checker, expr, term_from_type(&checker->solver, parsed->type));
    Term *term = term_from_type(&checker->solver, expr->type);
    for (int axis = 0; axis < term->shape->rank; axis++)
        term->shape->dims[axis].origin = parsed->location;
    return (Typed){expr, term};
}

static Typed infer_variable(Checker *checker, const Expr *parsed) {
    const Local *local = map_get_address(&checker->unit->locals, parsed->variable);
    if (!local)
        return refuse(checker, parsed->location, "this variable is not in scope here");
    Term *term = local->is_provisional
                     ? local->term
                     : term_instantiate(&checker->solver, local->term, parsed->location);
    return typed(checker, expr_variable(local->variable, parsed->location), term);
}

static const char *variable_subject(const Variable *variable) {
    return variable->name ? name_string('%', variable->name) : "this value";
}

// The variable is bound first, as the function may call itself.
static Binding infer_function_binding(Checker *checker, Binding parsed) {
    const char *name = variable_subject(parsed.variable);
    const Function *function = &parsed.value->function;
    Term *signature = function_signature(checker, function);
    Term *declared =
        parsed.variable->type ? annotation_term(checker, parsed.variable->type) : signature;
    Local *local = bind_variable(checker, parsed.variable, declared);
    local->is_provisional = declared == signature && !is_fully_annotated(function);
    Expr *value = infer_function_body(checker, parsed.value, signature, name);
    local->is_provisional = false;
    if (declared != signature)
        expect(checker,
               (Typed){value, term_instantiate(&checker->solver, signature, value->location)},
               declared, name);
    return (Binding){local->variable, value};
}

static Binding infer_binding(Checker *checker, Binding parsed) {
    if (parsed.value->kind == EXPR_FUNCTION)
        return infer_function_binding(checker, parsed);
    Typed value = infer(checker, parsed.value);
    Term *term = value.term;
    if (parsed.variable->type) {
        term = annotation_term(checker, parsed.variable->type);
        expect(checker, value, term, variable_subject(parsed.variable));
    }
    return (Binding){bind_variable(checker, parsed.variable, term)->variable, value.expr};
}

static Typed infer_block(Checker *checker, const Expr *parsed) {
    Expr *expr = expr_new(EXPR_BLOCK, parsed->location, NULL);
    EACH(i, parsed->block.bindings)
        PUSH(expr->block.bindings, infer_binding(checker, parsed->block.bindings.items[i]));
    Typed result = infer(checker, parsed->block.result);
    expr->block.result = result.expr;
    return typed(checker, expr, result.term);
}

static Typed infer_function(Checker *checker, const Expr *parsed) {
    Term *signature = function_signature(checker, &parsed->function);
    Expr *expr = infer_function_body(checker, parsed, signature, "this function");
    return (Typed){expr, term_instantiate(&checker->solver, signature, parsed->location)};
}

static Term *reference_to(Term *content) {
    Terms parts = {0};
    PUSH(parts, content);
    return term_compound(TYPE_REF, parts);
}

static Term *content_of(Checker *checker, Typed reference) {
    Term *model = reference_to(term_unknown());
    if (require_kind(checker, reference.term, model))
        return reference.term->parts.items[0];
    expect(checker, reference, model, "this");
    return model->parts.items[0];
}

// The kinds whose operands are all simply inferred from left to right.
static Typed infer_from_operands(Checker *checker, const Expr *parsed) {
    Expr *expr = expr_new(parsed->kind, parsed->location, NULL);
    Typed *operands = NEW_ARRAY(Typed, parsed->operands.count);
    Terms terms = {0};
    EACH(i, parsed->operands) {
        operands[i] = infer(checker, parsed->operands.items[i]);
        PUSH(expr->operands, operands[i].expr);
        PUSH(terms, operands[i].term);
    }
    Term *term = term_unknown();
    if (parsed->kind == EXPR_TUPLE) {
        term = term_compound(TYPE_TUPLE, terms);
    } else if (parsed->kind == EXPR_FIELD) {
        expr->field = parsed->field;
        Site *site = site_new(checker, parsed->location, "this field");
        Relation *relation = relate_field(&checker->solver, site, expr, operands[0].term);
        PUSH(checker->unit->outermost->relations, relation);
        term = relation->result;
    } else if (parsed->kind == EXPR_IF) {
        expect(checker, operands[0],
               term_tensor(DTYPE_BOOL, shape_fixed(&checker->solver, 0, NULL)), "the condition");
        expect(checker, operands[1], term, "this arm");
        expect(checker, operands[2], term, "this arm");
    } else if (parsed->kind == EXPR_REF_NEW) {
        expect(checker, operands[0], term, "the reference's content");
        term = reference_to(term);
    } else if (parsed->kind == EXPR_REF_READ) {
        term = content_of(checker, operands[0]);
    } else {
        expect(checker, operands[1], content_of(checker, operands[0]), "the value written");
        term = term_compound(TYPE_TUPLE, (Terms){0});
    }
    return typed(checker, expr, term);
}

// Where the condition is a template's parameter that was given a literal, only one arm is copied.
static Typed infer_if(Checker *checker, const Expr *parsed) {
    const Expr *condition = parsed->operands.items[0];
    const Tensor *flag = condition->kind == EXPR_VARIABLE ? constant_of(checker, condition) : NULL;
    if (!flag || flag->rank || flag->dtype != DTYPE_BOOL)
        return infer_from_operands(checker, parsed);
    return infer(checker, parsed->operands.items[tensor_element(flag, 0).integer ? 1 : 2]);
}

static Typed infer_by_kind(Checker *checker, const Expr *parsed) {
    switch (parsed->kind) {
    case EXPR_CONSTANT: return infer_constant(checker, parsed);
    case EXPR_VARIABLE: return infer_variable(checker, parsed);
    case EXPR_GLOBAL: return infer_global(checker, parsed, (Exprs){0});
    case EXPR_NAME: return infer_name(checker, parsed);
    case EXPR_CALL: return infer_call(checker, parsed);
    case EXPR_FUNCTION: return infer_function(checker, parsed);
    case EXPR_BLOCK: return infer_block(checker, parsed);
    case EXPR_MATCH: return infer_match(checker, parsed);
    case EXPR_IF: return infer_if(checker, parsed);
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: return infer_from_operands(checker, parsed);
    case EXPR_OPERATOR:
    case EXPR_CONSTRUCT:
    case EXPR_CHECK:
    case EXPR_LOOP:
    case EXPR_CONTINUE: break; // only in checked trees
    }
    UNREACHABLE();
}

Typed infer(Checker *checker, const Expr *parsed) {
    guard_stack(parsed->location);
    checker->solver.budget += BUDGET_PER_EXPRESSION;
    Typed copy = infer_by_kind(checker, parsed);
    copy.expr->location.context = checker->context;
    return copy;
}
