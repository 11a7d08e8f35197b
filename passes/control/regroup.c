// Shortens the way from one iteration of a loop to the next. Of several operands of `minimum` or
// `maximum`, the one that waits for the last iteration is taken last.
//
//     loop (%left = ...) {                              loop (%left = ...) {
//       let %a = minimum(%up, %left);            =>       let %a = minimum(%diagonal, %up);
//       continue(minimum(%diagonal, %a))                  continue(minimum(%a, %left))
//     }                                                 }
#include "passes/batch/counted.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"

typedef struct Regrouper {
    Map steps; // as for `step_of`
    Map late;  // from a scalar Variable to the loop for whose last iteration it waits
    const Expr *loop;
    bool has_changed;
} Regrouper;

static bool is_late(const Regrouper *self, const Expr *atom) {
    return self->loop && entry_for(&self->late, atom) == self->loop;
}

// Floats keep their order, which decides between 0 and -0.
static void regroup(Regrouper *self, Expr **slot) {
    const Expr *step = *slot;
    ScalarOp op = scalar_op_of(step);
    if ((op != SCALAR_MINIMUM && op != SCALAR_MAXIMUM) || !type_is_scalar(step->type))
        return;
    for (size_t side = 0; side < 2; side++) {
        const Expr *inner = step_of(&self->steps, step->operands.items[side]);
        if (scalar_op_of(inner) != op || is_late(self, step->operands.items[1 - side]))
            continue;
        size_t late = is_late(self, inner->operands.items[1]);
        if (is_late(self, inner->operands.items[0]) == late ||
            (late != side && dtype_is_float(step->type->tensor.dtype)))
            continue;
        Bindings out = {0};
        Maker maker = {&out, step->location};
        Expr *early[2], *last[2];
        early[side] = inner->operands.items[1 - late];
        early[1 - side] = step->operands.items[1 - side];
        last[side] = inner->operands.items[late];
        last[1 - side] = make_scalar(maker, op, early[0], early[1]);
        Expr *result = make_scalar(maker, op, last[0], last[1]);
        *slot = expr_block(out, result);
        self->has_changed = true;
        return;
    }
}

static void visit(Expr **slot, void *self);

static void visit_loop(Regrouper *self, Expr *loop) {
    const Expr *outer = self->loop;
    const Map *steps = NULL;
    EACH(i, loop->loop.variables) {
        const Variable *variable = loop->loop.variables.items[i];
        if (!type_is_scalar(variable->type))
            continue;
        steps = steps ? steps : steps_within(loop);
        if (!step_per_iteration(steps, loop, i))
            map_set_address(&self->late, variable, loop);
    }
    self->loop = loop;
    visit(&loop->loop.body, self);
    self->loop = outer;
}

static void visit_block(Regrouper *self, Expr *block) {
    EACH(i, block->block.bindings) {
        Binding *binding = &block->block.bindings.items[i];
        const Expr *step = binding->value;
        EACH(k, step->operands)
            if (type_is_scalar(step->type) && is_late(self, step->operands.items[k]))
                map_set_address(&self->late, binding->variable, self->loop);
        visit(&binding->value, self);
        map_set_address(&self->steps, binding->variable, binding->value);
    }
    visit(&block->block.result, self);
}

static void visit(Expr **slot, void *self) {
    if ((*slot)->kind == EXPR_LOOP)
        visit_loop(self, *slot);
    else if ((*slot)->kind == EXPR_BLOCK)
        visit_block(self, *slot);
    else if ((*slot)->kind == EXPR_OPERATOR)
        regroup(self, slot);
    else
        expr_each_child(*slot, visit, self);
}

bool regroup_extremes(Module *module) {
    Regrouper regrouper = {0};
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &regrouper);
    return regrouper.has_changed;
}
