// Puts a module into A-normal form (passes/tree/normalise.h), keeping the order of evaluation.
//
//     tanh(add(%x, (let %y = exp(%x); %y)))          let %y = exp(%x);
//                                             =>     let %0 = add(%x, %y);
//                                                    tanh(%0)
#include "passes/tree/normalise.h"

#include "base/error.h"
#include "base/map.h"
#include "passes/transforms.h"

// The checks that wait for a function's result, innermost first.
typedef struct Pending {
    const Expr *check;
    const struct Pending *outer;
} Pending;

typedef struct Place {
    bool is_tail; // of the function
    const Pending *checks;
} Place;

static const Place INSIDE = {.is_tail = false};

// Here and below, `tuples` has the variables that are bound to an EXPR_TUPLE.
static Expr *to_step(Map *tuples, Expr *expr, Place place, Bindings *out);

Bindings body_bindings(const Expr *body) {
    return body->kind == EXPR_BLOCK ? body->block.bindings : (Bindings){0};
}

static Expr *to_body(Map *tuples, Expr *expr, Place place) {
    Bindings bindings = {0};
    Expr *result = to_step(tuples, expr, place, &bindings);
    return expr_block(bindings, result);
}

static Expr *name_step(Map *tuples, Expr *step, Bindings *out) {
    if (is_atom(step))
        return step;
    Expr *atom = bind_value(out, step);
    if (step->kind == EXPR_TUPLE)
        map_set_address(tuples, atom->variable, step);
    return atom;
}

static Expr *spell_out_tuple(Map *tuples, Expr *atom, Bindings *out) {
    if (entry_for(tuples, atom))
        return atom;
    Expr *tuple = expr_new(EXPR_TUPLE, atom->location, atom->type);
    EACH(i, atom->type->parts)
        PUSH(tuple->operands, bind_value(out, field_step(atom, i)));
    return name_step(tuples, tuple, out);
}

static void name_operands(Map *tuples, Expr *expr, Bindings *out) {
    size_t count = expr->kind == EXPR_IF ? 1 : expr->operands.count;
    for (size_t i = 0; i < count; i++) {
        Expr **operand = &expr->operands.items[i];
        *operand = name_step(tuples, to_step(tuples, *operand, INSIDE, out), out);
        if (expr->kind == EXPR_OPERATOR && expr->op.row->style == OPERANDS_TUPLE)
            *operand = spell_out_tuple(tuples, *operand, out);
    }
}

static void flatten_bindings(Map *tuples, Bindings bindings, Bindings *out) {
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        binding.value = to_step(tuples, binding.value, INSIDE, out);
        if (binding.value->kind == EXPR_TUPLE)
            map_set_address(tuples, binding.variable, binding.value);
        PUSH(*out, binding);
    }
}

// A call stays inside its checks, so that it is still a tail call.
static Expr *apply_checks(Map *tuples, Expr *step, const Pending *checks, Bindings *out) {
    bool is_call = step->kind == EXPR_CALL;
    for (; checks; checks = checks->outer) {
        const Expr *check = checks->check;
        Expr *operand = is_call ? step : name_step(tuples, step, out);
        step = expr_with(EXPR_CHECK, check->location, check->type, 1, &operand);
        step->guard = check->guard;
    }
    return step;
}

// Normalises the bodies of an `if`, a match or a loop. The pending checks move into them.
static void enter_branches(Map *tuples, Expr *expr, Place place) {
    if (expr->kind == EXPR_IF) {
        for (size_t i = 1; i < expr->operands.count; i++)
            expr->operands.items[i] = to_body(tuples, expr->operands.items[i], place);
    } else if (expr->kind == EXPR_MATCH) {
        EACH(i, expr->match.arms)
            expr->match.arms.items[i].body = to_body(tuples, expr->match.arms.items[i].body, place);
    } else {
        expr->loop.body = to_body(tuples, expr->loop.body, place);
    }
    for (const Pending *pending = place.checks; pending; pending = pending->outer)
        expr->type = pending->check->type;
}

static Expr *to_step(Map *tuples, Expr *expr, Place place, Bindings *out) {
    guard_stack(expr->location);
    if (expr->kind == EXPR_BLOCK) {
        flatten_bindings(tuples, expr->block.bindings, out);
        return to_step(tuples, expr->block.result, place, out);
    }
    if (expr->kind == EXPR_CHECK && place.is_tail) {
        Pending pending = {expr, place.checks};
        return to_step(tuples, expr->operands.items[0], (Place){true, &pending}, out);
    }
    name_operands(tuples, expr, out);
    if (expr->kind == EXPR_IF || expr->kind == EXPR_MATCH || expr->kind == EXPR_LOOP) {
        enter_branches(tuples, expr, place);
        return expr;
    }
    if (expr->kind == EXPR_FUNCTION)
        expr->function.body = to_body(tuples, expr->function.body, (Place){.is_tail = true});
    return expr->kind == EXPR_CONTINUE ? expr : apply_checks(tuples, expr, place.checks, out);
}

void normalise_function(Expr *literal) { to_body(&(Map){0}, literal, INSIDE); }

bool normalise_module(Module *module) {
    EACH(i, module->definitions)
        normalise_function(module->definitions.items[i]->function);
    return true;
}

void note_bindings(Map *steps, Bindings bindings) {
    EACH(i, bindings)
        map_set_address(steps, bindings.items[i].variable, bindings.items[i].value);
}

static void note_within(Expr **slot, void *steps) {
    note_bindings(steps, body_bindings(*slot));
    expr_each_child(*slot, note_within, steps);
}

void note_steps(Map *steps, const Expr *expr) { note_within((Expr **)&expr, steps); }

const Map *steps_within(const Expr *expr) {
    Map *steps = NEW(Map);
    note_steps(steps, expr);
    return steps;
}
