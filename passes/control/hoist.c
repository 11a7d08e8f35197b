// Moves what is the same on every iteration out of a loop. What is costly or may fault moves only
// if the first iteration would reach it, which a copy of the loop's test finds out.
//
//     loop (%i = 0, %s = %x) {                   if (0 < %n) {
//       if (%i < %n) {                             let %c = %a + %b;
//         continue(%i + 1, %s * (%a + %b))   =>    loop (%i = 0, %s = %x) {
//       } else { %s }                                if (%i < %n) { continue(%i + 1, %s * %c) }
//     }                                              else { %s }
//                                                  }
//                                                } else { %x }
#include "base/error.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

enum {
    CHEAP_COST = 256,      // of a step that may run in vain
    TEST_SIZE_LIMIT = 300, // of nodes, in the test and the exits that are copied
};

typedef struct Hoister {
    Map inside; // the variables that the loop binds
    Bindings moved;
} Hoister;

static void mark_inside(Hoister *self, const Expr *binder) {
    Variables variables = {0};
    expr_bound_variables(binder, &variables);
    EACH(i, variables)
        map_set_address(&self->inside, variables.items[i], binder);
}

static bool is_invariant(const Hoister *self, const Expr *step) {
    if (!is_repeatable(step))
        return false;
    EACH(i, step->operands) {
        const Expr *atom = step->operands.items[i];
        if (atom->kind == EXPR_VARIABLE && map_get_address(&self->inside, atom->variable))
            return false;
    }
    return true;
}

static bool is_cheap(const Expr *step) {
    return step->kind != EXPR_OPERATOR || operator_cost(step) <= CHEAP_COST;
}

// Moves the invariant bindings out of a body. If the first iteration is certain to reach the body,
// that is all of them, except that no fault overtakes another fault or an effect.
static void move_bindings(Hoister *self, Expr **body, bool is_reached) {
    if ((*body)->kind != EXPR_BLOCK)
        return;
    mark_inside(self, *body);
    Bindings bindings = (*body)->block.bindings, kept = {0};
    bool is_blocked = !is_reached;
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        const Expr *step = binding.value;
        if (is_invariant(self, step) && (is_reached || is_cheap(step)) &&
            !(is_blocked && may_fault(step))) {
            PUSH(self->moved, binding);
            map_set_address(&self->inside, binding.variable, NULL);
        } else {
            PUSH(kept, binding);
            is_blocked = is_blocked || may_fault(step) || must_run(step);
        }
    }
    *body = expr_block(kept, (*body)->block.result);
}

static void move_from_arms(Hoister *self, Expr *step) {
    guard_stack(step->location);
    if (step->kind == EXPR_MATCH)
        mark_inside(self, step);
    Slots arms = arms_of(step);
    EACH(i, arms) {
        move_bindings(self, arms.items[i], false);
        Bindings bindings = body_bindings(*arms.items[i]);
        EACH(j, bindings)
            move_from_arms(self, bindings.items[j].value);
        move_from_arms(self, body_result(*arms.items[i]));
    }
}

// The one arm of the loop's test that may continue, or NULL if the test cannot be copied.
static Expr **arm_behind_test(Expr *loop) {
    Bindings header = body_bindings(loop->loop.body);
    EACH(i, header)
        if (!is_repeatable(header.items[i].value))
            return NULL;
    return working_arm(body_result(loop->loop.body));
}

// The loop's body on the first values, with `entered` in the place of the working arm.
static Expr *copy_test(Expr *loop, Expr **working, Expr *entered) {
    Copier copier = {0};
    EACH(i, loop->operands)
        map_set_address(&copier.atoms, loop->loop.variables.items[i], loop->operands.items[i]);
    Expr *arm = *working;
    *working = expr_new(EXPR_CONTINUE, loop->location, loop->type);
    Expr *test = copy_expr(&copier, loop->loop.body);
    *working = arm;
    Slots arms = arms_of(body_result(test));
    EACH(i, arms)
        if ((*arms.items[i])->kind == EXPR_CONTINUE)
            *arms.items[i] = entered;
    return test;
}

static Expr *hoist_behind_test(Hoister *self, Expr *loop) {
    Expr **working = arm_behind_test(loop);
    if (!working || expr_size(loop->loop.body) - expr_size(*working) > TEST_SIZE_LIMIT)
        return loop;
    move_bindings(self, working, true);
    return self->moved.count ? copy_test(loop, working, expr_block(self->moved, loop)) : loop;
}

static Expr *hoist_from(Expr *loop) {
    Hoister self = {0};
    mark_inside(&self, loop);
    move_bindings(&self, &loop->loop.body, true);
    move_from_arms(&self, body_result(loop->loop.body));
    Bindings before = self.moved;
    self.moved = (Bindings){0};
    return expr_block(before, hoist_behind_test(&self, loop));
}

// Puts the bindings of `expr`, if it is a block, into `out`, where an enclosing loop finds them.
static Expr *spill(Expr *expr, Bindings *out) {
    for (; expr->kind == EXPR_BLOCK; expr = expr->block.result)
        PUSH_ALL(*out, expr->block.bindings);
    return expr;
}

static void visit(Expr **slot, void *has_changed) {
    Expr *expr = *slot;
    expr_each_child(expr, visit, has_changed);
    if (expr->kind == EXPR_LOOP) {
        *slot = hoist_from(expr);
        *(bool *)has_changed |= *slot != expr;
    } else if (expr->kind == EXPR_BLOCK && *(bool *)has_changed) {
        Bindings flat = {0};
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            PUSH(flat, (Binding){binding.variable, spill(binding.value, &flat)});
        }
        Expr *result = spill(expr->block.result, &flat);
        *slot = expr_block(flat, result);
    }
}

bool hoist_invariants(Module *module) {
    bool has_changed = false;
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &has_changed);
    return has_changed;
}
