// The vectoriser's loops that end at different times for different items. The batch goes round
// until all have ended. An item that has ended keeps its variables, and so takes the same way out
// again: it computes nothing that it has not computed before, and cannot fault.
//
//     loop (%x = %x0) { if (%x > 1f) { continue(%x / 2f) } else { exp(%x) } }
//  =>
//     let %last = loop (%x = %x0) {
//       let %next = if (%x > 1f) { (%x / 2f, True) } else { (%x, False) };
//       if (any(%next.1)) { continue(%next.0) } else { %x }
//     };
//     exp(%last)
#include "base/error.h"
#include "passes/batch/vectorise_parts.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

static Expr *with_flag(Exprs values, bool goes_on, Location location) {
    Exprs fields = {0};
    PUSH_ALL(fields, values);
    PUSH(fields, expr_constant(value_bool(goes_on), location));
    return tuple_step(fields, location);
}

// Makes a copy of the body give the variables' next values, and whether it continues.
static void give_next(Expr **body, Exprs variables, const Type *type) {
    guard_stack((*body)->location);
    Expr **last = (*body)->kind == EXPR_BLOCK ? &(*body)->block.result : body;
    if (!continues_of(*body).count)
        *body = with_flag(variables, false, (*body)->location);
    else if ((*last)->kind == EXPR_CONTINUE)
        *last = with_flag((*last)->operands, true, (*last)->location);
    Slots arms = arms_of(body_result(*body));
    EACH(i, arms)
        give_next(arms.items[i], variables, type);
    (*body)->type = body_result(*body)->type = type;
}

// The body without the arms that only continue; NULL if a match would lose one.
static Expr *only_exits(Expr *body) {
    guard_stack(body->location);
    Expr *last = body_result(body);
    Slots arms = arms_of(last), ending = {0};
    EACH(i, arms) {
        if (continues_of(*arms.items[i]).count == tails_of(arms.items[i]).count)
            continue;
        PUSH(ending, arms.items[i]);
        if (!(*arms.items[i] = only_exits(*arms.items[i])))
            return NULL;
    }
    if (ending.count == arms.count)
        return last->kind == EXPR_CONTINUE ? NULL : body;
    if (last->kind != EXPR_IF || !ending.count)
        return NULL;
    Bindings bindings = {0}, outer = body_bindings(body), inner = body_bindings(*ending.items[0]);
    PUSH_ALL(bindings, outer);
    PUSH_ALL(bindings, inner);
    return expr_block(bindings, body_result(*ending.items[0]));
}

static bool pass_stacked(Vectoriser *self, const Batched *value, Expr *step) {
    Expr *atom = stacked_atom(self, value);
    if (atom)
        PUSH(step->operands, atom_at(atom, step));
    return atom;
}

// Gives the tuple of the variables' last values.
static Expr *run_until_all_end(Vectoriser *self, const Expr *old) {
    Location location = old->location;
    Expr *loop = expr_new(EXPR_LOOP, location, NULL),
         *resume = expr_new(EXPR_CONTINUE, location, NULL);
    Exprs variables = {0}, stacked = {0};
    EACH(i, old->loop.variables) {
        Variable *variable = old->loop.variables.items[i];
        if (!pass_stacked(self, batched_of(self, old->operands.items[i]), loop) ||
            !stacked_type(self, variable->type))
            return NULL;
        PUSH(loop->loop.variables,
             variable_new(variable->name, location, stacked_type(self, variable->type)));
        PUSH(variables, expr_variable(variable, location));
        PUSH(stacked, expr_variable(LAST(loop->loop.variables), location));
        map_set_address(&self->values, variable,
                        batched_stacked(self, variable->type, LAST(stacked)));
    }
    Expr *body = copy_expr(&(Copier){0}, old->loop.body), *ended = tuple_step(stacked, location);
    give_next(&body, variables, with_flag(variables, false, location)->type);

    Bindings steps = {0}, *outer = self->maker.out;
    self->maker.out = &steps;
    const Batched *next = vectorise_body(self, body);
    for (size_t i = 0; next && i <= variables.count; i++)
        next = pass_stacked(self, batched_field(self, next, i), resume) ? next : NULL;
    Expr *goes_on = next ? make_any(self->maker, POP(resume->operands)) : NULL;
    self->maker.out = outer;
    if (!goes_on)
        return NULL;
    loop->loop.body = expr_block(
        steps, expr_with(EXPR_IF, location, NULL, 3, (Expr *[]){goes_on, resume, ended}));
    set_result_type(loop, ended->type);
    return bind_value(self->maker.out, loop);
}

const Batched *vectorise_diverging(Vectoriser *self, const Expr *old) {
    Expr *exit = only_exits(copy_expr(&(Copier){0}, old->loop.body));
    Expr *last = exit ? run_until_all_end(self, old) : NULL;
    if (!last)
        return NULL;
    EACH(i, old->loop.variables) {
        const Variable *variable = old->loop.variables.items[i];
        map_set_address(&self->values, variable,
                        batched_stacked(self, variable->type,
                                        bind_value(self->maker.out, field_step(last, i))));
    }
    return vectorise_body(self, exit);
}
