// Calls of functions, operators and constructors, and the last two as values.
#include "typecheck/checker.h"

#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "ops/make.h"
#include "typecheck/advice.h"

// A call's arguments, copied.
typedef struct Arguments {
    size_t count;
    Typed *items;
    Exprs parsed;
    const char *subject; // what messages call each of them, in place of "argument 1 of @f"
    bool are_functions_last;
    SizeSums sizes; // as in a Relation
} Arguments;

static Arguments infer_arguments(Checker *checker, Exprs parsed) {
    Arguments arguments = {parsed.count, NEW_ARRAY(Typed, parsed.count), .parsed = parsed};
    EACH(i, parsed)
        arguments.items[i] = infer(checker, parsed.items[i]);
    return arguments;
}

static void add_operands(Expr *call, Arguments arguments) {
    EACH(i, arguments)
        PUSH(call->operands, arguments.items[i].expr);
}

static Typed reject_count(Checker *checker, Location location, const char *callee, size_t least,
                          size_t most, size_t given) {
    size_t wanted = given < least ? least : most;
    return refuse(checker, location, "%s takes %s%zu argument%s, but is given %zu", callee,
                  least == most   ? ""
                  : given < least ? "at least "
                                  : "at most ",
                  wanted, plural(wanted), given);
}

// `parts` are those of a function's term: the parameters, then the result.
static Typed apply(Checker *checker, Expr *call, const char *callee, Terms parts,
                   Arguments arguments) {
    size_t arity = parts.count - 1;
    if (arguments.count != arity)
        return reject_count(checker, call->location, callee, arity, arity, arguments.count);
    add_operands(call, arguments);
    bool *is_late = NEW_ARRAY(bool, arity);
    EACH(i, arguments)
        is_late[i] = arguments.are_functions_last && parts.items[i]->head.kind == TYPE_FUNCTION;
    for (int round = 0; round < 2; round++)
        EACH(i, arguments)
            if (is_late[i] == round)
                expect(checker, arguments.items[i], parts.items[i],
                       arguments.subject ? arguments.subject
                                         : string_format("argument %zu of %s", i + 1, callee));
    return typed(checker, call, LAST(parts));
}

Term *field_term(Checker *checker, const Constructor *constructor, size_t field, Terms arguments) {
    Term *declared = term_from_type(&checker->solver, constructor->fields.items[field]);
    return term_substitute(&checker->solver, declared, constructor->owner->parameters, arguments);
}

static Typed infer_construct(Checker *checker, const Constructor *constructor, Location location,
                             Arguments arguments) {
    Terms instance = unknown_terms(constructor->owner->parameters.count), parts = {0};
    EACH(i, constructor->fields)
        PUSH(parts, field_term(checker, constructor, i, instance));
    PUSH(parts, term_data(constructor->owner, instance));
    Expr *expr = expr_new(EXPR_CONSTRUCT, location, NULL);
    expr->constructor = constructor;
    return apply(checker, expr, constructor->tag.name, parts, arguments);
}

static void bind_attributes(void *context) {
    Expr *call = context;
    call->op.settings = operator_bind(call->op.row, call->op.attributes, call->location);
}

const Tensor *constant_of(const Checker *checker, const Expr *parsed) {
    if (parsed->kind == EXPR_CONSTANT && value_is_tensor(parsed->constant))
        return value_to_tensor(parsed->constant);
    const Local *local = parsed->kind == EXPR_VARIABLE
                             ? map_get_address(&checker->unit->locals, parsed->variable)
                             : NULL;
    return local ? local->constant : NULL;
}

// In a template, `axis="%axes"` stands for the literal that its call gives that parameter. Returns
// the name of a parameter that has no such literal, or NULL.
static const char *fill_attributes(const Unit *unit, Attributes *attributes) {
    attributes->items = duplicate(attributes->items, attributes->count * sizeof(Attribute));
    for (Attribute *at = attributes->items; at < attributes->items + attributes->count; at++) {
        if (at->value.kind != ATTRIBUTE_STRING || *at->value.string != '%')
            continue;
        const Tensor *literal = map_get(&unit->literals, at->value.string + 1);
        if (!literal || literal->rank > 1 || dtype_class(literal->dtype) != CLASS_SIGNED)
            return at->value.string;
        int64_t *items = NEW_ARRAY(int64_t, literal->count + 1);
        for (int64_t i = 0; i < literal->count; i++)
            items[i] = element_to_integer(literal->dtype, tensor_element(literal, i));
        at->value = literal->rank ? attribute_integers(at->name, (int)literal->count, items).value
                                  : attribute_integer(at->name, items[0]).value;
    }
    return NULL;
}

static Typed infer_operator(Checker *checker, const Operator *row, const Expr *parsed,
                            Arguments arguments) {
    Expr *call = expr_new(EXPR_OPERATOR, parsed->location, NULL);
    call->op.name = row->name;
    call->op.row = row;
    call->op.attributes = parsed->attributes;
    const char *unfilled = checker->unit->template_name && parsed->attributes.count
                               ? fill_attributes(checker->unit, &call->op.attributes)
                               : NULL;
    if (unfilled)
        return refuse(checker, parsed->location, "%s must be written out, as in 1 or [1, 2]",
                      unfilled);
    if (row->traits & TRAIT_PRELUDE_ONLY && location_is_users(parsed->location))
        return refuse(checker, parsed->location, "%s is for the prelude alone", row->name);
    bool has_wrong_count = arguments.count < (size_t)row->least_arguments ||
                           arguments.count > (size_t)row->most_arguments;
    Error *error = has_wrong_count ? NULL : speculate(bind_attributes, call);
    if (has_wrong_count || error) {
        Typed refused = error
                            ? refuse(checker, error->location, "%s", error->message)
                            : reject_count(checker, call->location, row->name, row->least_arguments,
                                           row->most_arguments, arguments.count);
        advise_on_usage(LAST(checker->solver.errors), row);
        return refused;
    }
    if (row->definition)
        return infer_transform(checker, row, arguments.items[0], call->location);
    if (row->style == OPERANDS_VALUES) {
        Source source = {"<prelude>", row->signature, strlen(row->signature), .is_prelude = true};
        Term *signature = annotation_term(checker, parse_type(duplicate(&source, sizeof source)));
        return apply(checker, call, row->name,
                     term_instantiate(&checker->solver, signature, call->location)->parts,
                     arguments);
    }
    if (row->style == OPERANDS_LIST)
        PUSH(checker->list_operators, call);
    add_operands(call, arguments);
    Terms terms = {0};
    const Tensor **constants = NEW_ARRAY(const Tensor *, arguments.count);
    EACH(i, arguments) {
        PUSH(terms, arguments.items[i].term);
        constants[i] = constant_of(checker, arguments.parsed.items[i]);
    }
    Site *site = site_new(checker, call->location, string_format("the result of %s", row->name));
    Relation *relation =
        relate_operator(&checker->solver, site, call, terms, constants, arguments.sizes);
    PUSH(checker->unit->outermost->relations, relation);
    return typed(checker, call, relation->result);
}

static Exprs arguments_of(const Expr *call) {
    return (Exprs){call->operands.items + 1, call->operands.count - 1, call->operands.count - 1};
}

static Typed infer_operator_call(Checker *checker, const Operator *row, const Expr *parsed) {
    SizeSums sizes = {0};
    const Expr *dynamic = with_sizes_as_operand(checker, row, parsed, &sizes);
    if (!dynamic)
        return infer_operator(checker, row, parsed, infer_arguments(checker, arguments_of(parsed)));
    Arguments arguments = infer_arguments(checker, arguments_of(dynamic));
    arguments.sizes = sizes;
    return infer_operator(checker, operator_find(dynamic->operands.items[0]->name), dynamic,
                          arguments);
}

static Typed reject_name(Checker *checker, const Expr *name) {
    if (string_equal(name->name, FAULTY_NAME) || map_get(&checker->misnamed, name->name) ||
        scope_has_lost(checker->scope, PRELUDE_CONSTRUCTOR, name->name))
        return excuse(checker, name->location);
    return refuse(checker, name->location, "unknown operator or constructor %s%s", name->name,
                  advise_on_name(checker, "", name->name, name->location));
}

// `fn (%a, %b) { name(%a, %b) }`
static Expr *as_function(const Expr *name, size_t arity) {
    Expr *function = expr_new(EXPR_FUNCTION, name->location, NULL);
    Expr *call = expr_with(EXPR_CALL, name->location, NULL, 1, (Expr *[]){(Expr *)name});
    for (size_t i = 0; i < arity; i++) {
        PUSH(function->function.parameters, variable_new(NULL, name->location, NULL));
        PUSH(call->operands, expr_variable(LAST(function->function.parameters), name->location));
    }
    function->function.body = call;
    return function;
}

Typed infer_name(Checker *checker, const Expr *parsed) {
    const Constructor *constructor =
        scope_constructor(checker->scope, parsed->name, parsed->location);
    if (constructor && !constructor->fields.count)
        return infer_construct(checker, constructor, parsed->location, (Arguments){0});
    const Operator *row = operator_find(parsed->name);
    if (!constructor && !row) {
        const Expr *size = size_named(checker, parsed);
        return size ? infer(checker, size) : reject_name(checker, parsed);
    }
    return infer(checker, as_function(parsed, constructor ? constructor->fields.count
                                                          : (size_t)row->least_arguments));
}

static const char *callee_subject(const Expr *callee) {
    if (callee->kind == EXPR_GLOBAL)
        return name_string('@', callee->global.name);
    if (callee->kind == EXPR_VARIABLE && callee->variable->name)
        return name_string('%', callee->variable->name);
    return "the function";
}

// The local function of a template that the call enters or repeats as a loop, or NULL. Its own call
// of itself comes first in the text.
static const Local *template_loop(const Checker *checker, const Expr *callee) {
    Local *local = checker->unit->template_name && callee->kind == EXPR_VARIABLE
                       ? map_get_address(&checker->unit->locals, callee->variable)
                       : NULL;
    if (local && local->is_provisional)
        local->is_loop = true;
    return local && local->is_loop ? local : NULL;
}

static Typed infer_function_call(Checker *checker, const Expr *parsed, Exprs parsed_arguments) {
    const Expr *written = parsed->operands.items[0];
    Typed callee = written->kind == EXPR_GLOBAL ? infer_global(checker, written, parsed_arguments)
                                                : infer(checker, written);
    Arguments arguments = infer_arguments(checker, parsed_arguments);
    Term *model = term_compound(TYPE_FUNCTION, unknown_terms(arguments.count + 1));
    if (!require_kind(checker, callee.term, model)) {
        if (callee.term->shape && callee.term->shape->rank)
            return refuse(checker, parsed->location,
                          "%s is a tensor, so it cannot be called; it is indexed as in %%x[0]",
                          written->kind == EXPR_VARIABLE ? callee_subject(written) : "this");
        expect(checker, callee, model, "what is called here");
        return (Typed){callee.expr, term_unknown()};
    }
    Expr *call = expr_with(EXPR_CALL, parsed->location, NULL, 1, &callee.expr);
    Term *signature = term_instantiate(&checker->solver, callee.term, call->location);
    if (callee.expr->kind == EXPR_GLOBAL && location_is_users(call->location) &&
        !location_is_users(callee.expr->global.definition->location)) {
        signature = term_placed_at(&checker->solver, signature, call->location);
        // What a template passes to a function is then known, so a function that does not fit is
        // reported as that argument, and not somewhere inside.
        const Expr *function = callee.expr->global.definition->function;
        arguments.are_functions_last = function && !function->function.generics.count;
    }
    const Local *loop = template_loop(checker, written);
    checker->is_carrying = loop && loop->is_provisional;
    if (loop)
        arguments.subject = checker->is_carrying ? "the next state" : "the first state";
    Typed result = apply(checker, call, callee_subject(written), signature->parts, arguments);
    checker->is_carrying = false;
    return result;
}

Typed infer_call(Checker *checker, const Expr *parsed) {
    const Expr *callee = parsed->operands.items[0];
    Exprs arguments = arguments_of(parsed);
    if (is_leaf_walk(callee))
        return infer_leaf_walk(checker, parsed);
    const Operator *row = callee->kind != EXPR_NAME             ? NULL
                          : location_is_users(callee->location) ? operator_find(callee->name)
                                                                : operator_find_any(callee->name);
    const Constructor *constructor =
        callee->kind != EXPR_NAME ? NULL
        : row ? scope_own_constructor(checker->scope, callee->name, callee->location)
              : scope_constructor(checker->scope, callee->name, callee->location);
    if (row && !constructor)
        return infer_operator_call(checker, row, parsed);
    if (callee->kind == EXPR_NAME && !constructor) {
        infer_arguments(checker, arguments);
        return reject_name(checker, callee);
    }
    if (parsed->attributes.count)
        return refuse(checker, parsed->attributes.items[0].location,
                      "only an operator takes attributes, such as %s",
                      parsed->attributes.items[0].name);
    if (constructor)
        return infer_construct(checker, constructor, parsed->location,
                               infer_arguments(checker, arguments));
    return infer_function_call(checker, parsed, arguments);
}
