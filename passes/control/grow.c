// Makes a loop carry a tensor that grows with its growing axis first. `concatenate` then appends to
// it in place, and whatever reads it sees a transposed view, which a kernel need not copy.
//
//     loop (%keys = %first) {                       loop (%rows = transpose(%first)) {
//       let %k = concatenate((%keys, %x), axis=1);    let %r = concatenate((%rows, transpose(%x)));
//       ...                                     =>    let %k = transpose(%r);
//       continue(%k)                                  ...
//     }                                               continue(%r)
//                                                   }
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

typedef struct Growth {
    Map steps; // as for `step_of`
    bool has_changed;
} Growth;

// The axis along which the step appends to the variable, where that copies it; else 0.
static int copying_axis(const Growth *self, const Expr *step, const Variable *variable) {
    const Type *type = variable->type;
    if (!has_trait(step, TRAIT_CONCATENATION) || type->tensor.rank < 2 || may_fault(step) ||
        referent(step_of(&self->steps, step->operands.items[0])->operands.items[0]) != variable)
        return 0;
    int axis = (int)(operator_axis(step).value + type->tensor.rank) % type->tensor.rank;
    bool copies = false;
    for (int outer = 0; outer < axis; outer++)
        copies |= type->tensor.dims[outer].size != 1;
    return copies && type->tensor.dims[axis].size < 0 ? axis : 0;
}

// A block that gives the tensor with one axis moved.
static Expr *moved(Expr *atom, int from, int to) {
    Bindings bindings = {0};
    Expr *result = make_moved_axis((Maker){&bindings, atom->location}, atom, from, to);
    return expr_block(bindings, result);
}

static void append_in_place(const Growth *self, Expr *step, int axis) {
    Bindings bindings = {0};
    Maker maker = {&bindings, step->location};
    Exprs parts = step_of(&self->steps, step->operands.items[0])->operands, rows = {0};
    EACH(i, parts)
        PUSH(rows, make_moved_axis(maker, parts.items[i], axis, 0));
    Expr *result = make_moved_axis(
        maker, make_like(maker, step, rows, WITH(attribute_integer("axis", 0))), 0, axis);
    *step = *expr_block(bindings, result);
}

// The transposes that this leaves between the variable and its `concatenate` cancel.
static void carry_transposed(Growth *self, Expr *loop, size_t index) {
    Variable *old = loop->loop.variables.items[index];
    Exprs continues = continues_of(loop->loop.body);
    int axis = 0;
    for (size_t i = 0; i < continues.count && !axis; i++)
        axis = copying_axis(self, step_of(&self->steps, continues.items[i]->operands.items[index]),
                            old);
    if (!axis || loop->operands.items[index]->type->tensor.rank != old->type->tensor.rank)
        return;
    EACH(i, continues)
        if (continues.items[i]->operands.items[index]->type->tensor.rank != old->type->tensor.rank)
            return;
    EACH(i, continues) {
        Expr **next = &continues.items[i]->operands.items[index];
        Expr *step = (Expr *)step_of(&self->steps, *next);
        if (copying_axis(self, step, old) == axis)
            append_in_place(self, step, axis);
        *next = moved(*next, axis, 0);
    }
    loop->operands.items[index] = moved(loop->operands.items[index], axis, 0);
    Variable *rows = variable_new(old->name, old->location,
                                  moved(expr_variable(old, old->location), axis, 0)->type);
    Bindings view = {0};
    PUSH(view, (Binding){old, moved(expr_variable(rows, old->location), 0, axis)});
    loop->loop.variables.items[index] = rows;
    loop->loop.body = expr_block(view, loop->loop.body);
    self->has_changed = true;
}

static void visit(Expr **slot, void *context) {
    Growth *self = context;
    note_bindings(&self->steps, body_bindings(*slot));
    expr_each_child(*slot, visit, self);
    for (size_t i = 0; (*slot)->kind == EXPR_LOOP && i < (*slot)->operands.count; i++)
        if ((*slot)->loop.variables.items[i]->type->kind == TYPE_TENSOR)
            carry_transposed(self, *slot, i);
}

bool grow_in_place(Module *module) {
    Growth growth = {0};
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &growth);
    return growth.has_changed;
}
