// Functions and global definitions.
//
// A definition is checked when it is first mentioned, unless its annotations say all that a caller
// needs. What its body leaves entirely open in its type becomes a type parameter. If instead an
// operator in it still waits for a type, it stays unfinished, and its callers decide.
#include "typecheck/checker.h"

#include "lang/print/printer.h"
#include "typecheck/advice.h"
#include "typecheck/typecheck.h"

enum { SHALLOW_DEPTH = 8 };

typedef struct Global {
    const Definition *parsed;
    Definition *checked;
    Term *signature;
    bool is_started;
    bool is_finished; // its type has no unknown structure left
} Global;

static bool is_complete(const Type *written) {
    if (!written || written->kind == TYPE_HOLE)
        return false;
    EACH(i, written->parts)
        if (!is_complete(written->parts.items[i]))
            return false;
    return true;
}

bool has_annotated_parameters(const Function *parsed) {
    EACH(i, parsed->parameters)
        if (!is_complete(parsed->parameters.items[i]->type))
            return false;
    return true;
}

bool is_fully_annotated(const Function *parsed) {
    return has_annotated_parameters(parsed) && is_complete(parsed->result);
}

Term *function_signature(Checker *checker, const Function *parsed) {
    Terms parts = {0};
    EACH(i, parsed->parameters) {
        PUSH(parts, annotation_term(checker, parsed->parameters.items[i]->type));
        LAST(parts)->is_lenient = true; // callers may well pass different sizes
    }
    PUSH(parts, annotation_term(checker, parsed->result));
    Term *signature = term_compound(TYPE_FUNCTION, parts);
    signature->head.generics = parsed->generics;
    return signature;
}

Expr *infer_function_body(Checker *checker, const Expr *parsed, Term *signature, const char *name) {
    Expr *expr = expr_new(EXPR_FUNCTION, parsed->location, NULL);
    Function *function = &expr->function;
    function->generics = parsed->function.generics;
    EACH(i, parsed->function.parameters) {
        const Variable *parameter = parsed->function.parameters.items[i];
        Local *local = bind_variable(checker, parameter, signature->parts.items[i]);
        const Tensor *literal = parsed == checker->unit->template_function
                                    ? map_get(&checker->unit->literals, parameter->name)
                                    : NULL;
        // A literal of the wrong type is reported as an argument, and not again inside.
        if (literal &&
            (!parameter->type || type_equal(parameter->type, type_of_value(value_tensor(literal)))))
            local->constant = literal;
        PUSH(function->parameters, local->variable);
    }
    const Context *outer = checker->context;
    checker->context =
        NEW_WITH(Context, .function = string_format("%s", strchr("@%", *name) ? name : "fn"));
    if (location_is_users(parsed->location))
        function->name = checker->context->function;
    Unit *unit = checker->unit;
    unit->enclosing = NEW_WITH(Enclosing, &parsed->function, unit->enclosing);
    Typed body = infer(checker, parsed->function.body);
    unit->enclosing = unit->enclosing->outer;
    function->body = body.expr;
    expect(checker, body, LAST(signature->parts), string_format("the result of %s", name));
    checker->context = outer;
    PUSH(checker->pending_types,
         (PendingType){&function->result, LAST(signature->parts), parsed->location});
    if (function->generics.count)
        PUSH(checker->sized_functions, (SizedFunction){function, name});
    return typed(checker, expr, signature).expr;
}

static void find_unknowns(Solver *solver, Term *term, Terms *unknowns, Location location) {
    solver_spend(solver, location);
    if (term_is_unknown(term))
        PUSH(*unknowns, term);
    EACH(i, term->parts)
        find_unknowns(solver, term->parts.items[i], unknowns, location);
}

// A, B, ..., Z, T26, T27, ..., without those that the definition has written.
static const char *unused_name(TypeParameters written, size_t *next) {
    for (;;) {
        size_t number = (*next)++;
        const char *name =
            number < 26 ? string_format("%c", (int)('A' + number)) : string_format("T%zu", number);
        bool is_free = true;
        EACH(i, written)
            is_free &= !string_equal(written.items[i]->name, name);
        if (is_free)
            return name;
    }
}

static bool can_generalise(const Checker *checker) {
    const Unit *unit = checker->unit;
    EACH(i, unit->relations)
        if (!unit->relations.items[i]->has_result)
            return false;
    return !unit->uses_unfinished;
}

static void finish(Checker *checker, Global *global) {
    Terms unknowns = {0};
    find_unknowns(&checker->solver, global->signature, &unknowns, global->parsed->location);
    global->is_finished = !unknowns.count || can_generalise(checker);
    if (!global->is_finished)
        return;
    // After an error, new type parameters print as `_`: the program may not have meant them.
    bool has_failed = checker->solver.errors.count || checker->solver.mismatches.count;
    TypeParameters written = global->signature->head.generics, generics = {0};
    size_t next_name = 0;
    PUSH_ALL(generics, written);
    EACH(i, unknowns) {
        if (!term_is_unknown(unknowns.items[i]))
            continue; // an earlier one has flowed into it
        PUSH(generics,
             NEW_WITH(TypeParameter, .name = has_failed ? "_" : unused_name(written, &next_name),
                      .location = global->parsed->location));
        Term model = {.head = {.kind = TYPE_PARAMETER, .parameter = LAST(generics)}};
        term_become_like(&checker->solver, unknowns.items[i], &model);
        solver_run(&checker->solver);
    }
    global->signature->head.generics = global->checked->function->function.generics = generics;
}

static Global *global_new(Checker *checker, const Definition *parsed) {
    Definition *checked = NEW_WITH(Definition, .name = parsed->name, .location = parsed->location);
    PUSH(checker->module->definitions, checked);
    return NEW_WITH(Global, .parsed = parsed, .checked = checked,
                    .signature = function_signature(checker, &parsed->function->function),
                    .is_finished = is_fully_annotated(&parsed->function->function));
}

static void check_body(Checker *checker, Global *global, Unit *unit) {
    Unit *outer = checker->unit;
    checker->unit = unit;
    unit->depth = outer ? outer->depth + 1 : 0;
    global->is_started = true;
    global->checked->function =
        infer_function_body(checker, global->parsed->function, global->signature,
                            name_string('@', global->parsed->name));
    if (!unit->template_name && !global->is_finished)
        finish(checker, global);
    checker->unit = outer;
}

static void start(Checker *checker, Global *global) {
    if (global->is_started)
        return;
    Unit *unit = NEW_WITH(Unit, .global = global);
    unit->outermost = unit;
    check_body(checker, global, unit);
}

static Global *global_of(Checker *checker, const Definition *parsed) {
    Global *global = map_get_address(&checker->globals, parsed);
    if (global)
        return global;
    Definition *kept = scope_kept(checker->scope, parsed);
    if (kept) {
        global =
            NEW_WITH(Global, parsed, kept, term_from_type(&checker->solver, kept->function->type),
                     .is_started = true, .is_finished = true);
    } else {
        global = global_new(checker, parsed);
        PUSH(checker->unchecked, global);
    }
    map_set_address(&checker->globals, parsed, global);
    return global;
}

static Global *copy_template(Checker *checker, const Definition *parsed, Location mention,
                             Exprs arguments) {
    const Unit *outer = checker->unit;
    Unit unit = {.template_name = outer->template_name ? outer->template_name : parsed->name,
                 .mention = outer->template_name ? outer->mention : mention,
                 .template_function = parsed->function,
                 .outermost = outer->outermost};
    Variables parameters = parsed->function->function.parameters;
    for (size_t i = 0; i < arguments.count && i < parameters.count; i++) {
        const Tensor *literal = constant_of(checker, arguments.items[i]);
        if (literal)
            map_set(&unit.literals, parameters.items[i]->name, literal);
    }
    Global *global = global_new(checker, parsed);
    check_body(checker, global, duplicate(&unit, sizeof unit));
    return global;
}

static bool is_too_deep(const Checker *checker, const Definition *parsed) {
    return checker->is_shallow && checker->unit->depth >= SHALLOW_DEPTH &&
           !has_annotated_parameters(&parsed->function->function) &&
           !map_get_address(&checker->globals, parsed) && !scope_kept(checker->scope, parsed);
}

Typed infer_global(Checker *checker, const Expr *parsed, Exprs arguments) {
    const Definition *definition =
        scope_definition(checker->scope, parsed->global.name, parsed->location);
    const char *name = parsed->global.name;
    if (!definition && scope_has_lost(checker->scope, PRELUDE_FUNCTION, name))
        return excuse(checker, parsed->location);
    if (!definition)
        return refuse(checker, parsed->location, "unknown function %s%s", name_string('@', name),
                      advise_on_name(checker, "@", name, parsed->location));
    Global *global;
    if (!location_is_users(definition->location) &&
        !has_annotated_parameters(&definition->function->function)) {
        global = copy_template(checker, definition, parsed->location, arguments);
    } else if (is_too_deep(checker, definition)) {
        checker->has_skipped = checker->unit->outermost->uses_unfinished = true;
        return stand_in_at(parsed->location);
    } else {
        global = global_of(checker, definition);
        if (!global->is_finished)
            start(checker, global);
        if (!global->is_finished && global != checker->unit->outermost->global)
            checker->unit->outermost->uses_unfinished = true;
    }
    Expr *expr = expr_new(EXPR_GLOBAL, parsed->location, NULL);
    expr->global.name = definition->name;
    expr->global.definition = global->checked;
    bool is_provisional = !global->is_finished && !global->checked->function;
    return typed(checker, expr,
                 is_provisional
                     ? global->signature
                     : term_instantiate(&checker->solver, global->signature, parsed->location));
}

void infer_definitions(Checker *checker, Definitions roots) {
    EACH(i, roots)
        global_of(checker, roots.items[i]);
    EACH(i, checker->unchecked)
        start(checker, checker->unchecked.items[i]);
}

Term *unfinished_signature(Checker *checker, const Definition *parsed) {
    const Global *global = global_of(checker, parsed);
    return global->is_finished ? NULL : global->signature;
}

// The sizes of a parameter that has no annotation follow the callers, and only the root has none.
void keep_finished(Checker *checker, const Definition *root) {
    EACH(i, checker->unchecked) {
        const Global *global = checker->unchecked.items[i];
        if (global->is_finished && (global->parsed == root ||
                                    has_annotated_parameters(&global->parsed->function->function)))
            scope_keep(checker->scope, global->parsed, global->checked);
    }
}
