// Making steps on tuples, data and lists, for the backward code.
#include "base/arithmetic.h"
#include "passes/grad/reverser.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

enum { CONS, NIL };

static Expr *step_on(const Reverser *self, ExprKind kind, const Type *type, Exprs operands) {
    Expr *step = expr_new(kind, self->maker.location, type);
    EACH(i, operands)
        PUSH(step->operands, duplicate(operands.items[i], sizeof(Expr)));
    return step;
}

Expr *emit_step(Reverser *self, ExprKind kind, const Type *type, Exprs operands) {
    return bind_value(self->maker.out, step_on(self, kind, type, operands));
}

Expr *emit_tuple(Reverser *self, Exprs atoms) {
    return bind_value(self->maker.out, tuple_step(atoms, self->maker.location));
}

Expr *emit_field(Reverser *self, const Expr *tuple, size_t index) {
    return bind_value(self->maker.out, field_step(tuple, index));
}

Exprs emit_fields(Reverser *self, const Expr *tuple) {
    Exprs fields = {0};
    EACH(i, tuple->type->parts)
        PUSH(fields, emit_field(self, tuple, i));
    return fields;
}

Expr *emit_on_values(Reverser *self, const char *name, const Type *type, Exprs operands) {
    return bind_value(self->maker.out,
                      operator_step(name, type, self->maker.location, operands, NO_ATTRIBUTES));
}

Expr *emit_construct(Reverser *self, const Type *type, const Constructor *constructor,
                     Exprs fields) {
    Expr *step = step_on(self, EXPR_CONSTRUCT, type, fields);
    step->constructor = constructor;
    return bind_value(self->maker.out, step);
}

Exprs emit_destructure(Reverser *self, const Expr *data, const Constructor *constructor) {
    Expr *match = step_on(self, EXPR_MATCH, NULL, OPERANDS((Expr *)data));
    Expr *fields = tuple_step(add_arm(match, constructor), match->location);
    LAST(match->match.arms).body = fields;
    match->match.is_partial = constructor->owner->constructors.count > 1;
    match->type = fields->type;
    return emit_fields(self, bind_value(self->maker.out, match));
}

const Type *pair_type(const Type *first, const Type *second) {
    Types fields = {0};
    PUSH(fields, first);
    PUSH(fields, second);
    return type_tuple(fields);
}

// ---- Lists

static const Type *list_of(const DataType *declaration, const Type *item) {
    Type *type = NEW_WITH(Type, TYPE_DATA, .data = {declaration->name, declaration});
    PUSH(type->parts, item);
    return type;
}

// The program need not mention the prelude's List, so the pass declares one like it.
const Type *list_type(Reverser *self, const Type *item) {
    if (!self->list) {
        DataType *list = NEW_WITH(DataType, "List", .is_list = true,
                                  .variances = NEW_WITH(unsigned, VARIANCE_OUT));
        PUSH(list->parameters, NEW_WITH(TypeParameter, .name = "A"));
        const Type *any = NEW_WITH(Type, TYPE_PARAMETER, .parameter = LAST(list->parameters));
        PUSH(list->constructors, NEW_WITH(Constructor, {"Cons", CONS, 2}, .owner = list));
        PUSH(LAST(list->constructors)->fields, any);
        PUSH(LAST(list->constructors)->fields, list_of(list, any));
        PUSH(list->constructors, NEW_WITH(Constructor, {"Nil", NIL, 0}, .owner = list));
        self->list = list;
    }
    return list_of(self->list, item);
}

static const Constructor *list_constructor(const Type *list, size_t index) {
    return list->data.declaration->constructors.items[index];
}

Expr *emit_nil(Reverser *self, const Type *list) {
    return emit_construct(self, list, list_constructor(list, NIL), (Exprs){0});
}

Expr *emit_cons(Reverser *self, Expr *head, Expr *tail) {
    return emit_construct(self, tail->type, list_constructor(tail->type, CONS),
                          OPERANDS(head, tail));
}

Exprs emit_uncons(Reverser *self, const Expr *list) {
    return emit_destructure(self, list, list_constructor(list->type, CONS));
}

Expr *emit_joined(Reverser *self, Expr *list, bool stacks) {
    const Type *item = list->type->parts.items[0];
    int rank = item->tensor.rank == RANK_UNKNOWN ? 1 : item->tensor.rank + stacks;
    int64_t shape[RANK_LIMIT + 1] = {SIZE_UNKNOWN}, empty[RANK_LIMIT + 1] = {0};
    for (int axis = 1; axis < rank; axis++) {
        shape[axis] = larger(item->tensor.dims[axis - stacks].size, SIZE_UNKNOWN);
        empty[axis] = larger(shape[axis], 0);
    }
    const Type *type = type_tensor(item->tensor.dtype,
                                   item->tensor.rank == RANK_UNKNOWN ? RANK_UNKNOWN : rank, shape);
    return bind_value(self->maker.out,
                      operator_step(stacks ? "list.stack" : "list.concatenate", type,
                                    self->maker.location, OPERANDS(list),
                                    WITH(attribute_integers("empty_shape", rank, empty),
                                         attribute_dtype(item->tensor.dtype))));
}

static Expr *add_variable(Expr *loop, Expr *first, Variable *variable) {
    PUSH(loop->operands, duplicate(first, sizeof *first));
    PUSH(loop->loop.variables,
         variable ? variable : variable_new(NULL, loop->location, first->type));
    return expr_variable(LAST(loop->loop.variables), loop->location);
}

ListWalk *walk_begin(Reverser *self, Expr *list) {
    ListWalk *walk = NEW_WITH(ListWalk, .loop = expr_new(EXPR_LOOP, self->maker.location, NULL));
    Expr *match = step_on(self, EXPR_MATCH, NULL, OPERANDS(add_variable(walk->loop, list, NULL)));
    Exprs parts = add_arm(match, list_constructor(list->type, CONS));
    if (parts.count != 2)
        UNREACHABLE();
    walk->item = parts.items[0];
    walk->rest = parts.items[1];
    walk->loop->loop.body = match;
    walk->outer = redirect(self, &walk->body);
    return walk;
}

Expr *walk_carry(ListWalk *walk, Expr *first, Variable *variable) {
    PUSH(walk->carried, add_variable(walk->loop, first, variable));
    return LAST(walk->carried);
}

Exprs walk_end(Reverser *self, ListWalk *walk, Exprs next) {
    Expr *match = walk->loop->loop.body, *last = tuple_step(walk->carried, match->location);
    Exprs operands = {0};
    PUSH(operands, walk->rest);
    PUSH_ALL(operands, next);
    LAST(match->match.arms).body =
        expr_block(walk->body, step_on(self, EXPR_CONTINUE, last->type, operands));
    add_arm(match, list_constructor(walk->rest->type, NIL));
    LAST(match->match.arms).body = last;
    set_result_type(walk->loop, last->type);
    redirect(self, walk->outer);
    return emit_fields(self, bind_value(self->maker.out, walk->loop));
}

// ---- Bodies

Expr *emit_inlined(Reverser *self, const Expr *literal, Exprs arguments) {
    Copier copier = {0};
    EACH(i, arguments)
        map_set_address(&copier.atoms, literal->function.parameters.items[i], arguments.items[i]);
    Expr *body = copy_expr(&copier, literal->function.body);
    Bindings bindings = body_bindings(body);
    PUSH_ALL(*self->maker.out, bindings);
    return is_atom(body_result(body)) ? body_result(body)
                                      : bind_value(self->maker.out, body_result(body));
}

static bool is_destructuring(const Expr *step) {
    return step->kind == EXPR_MATCH && step->match.arms.count == 1 &&
           step->match.arms.items[0].body->kind == EXPR_TUPLE;
}

static void prune_bindings(Bindings *bindings, Map *used);

static void prune_within(Expr **slot, void *used) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_VARIABLE)
        map_add_address(used, expr->variable);
    if (expr->kind != EXPR_BLOCK) {
        expr_each_child(expr, prune_within, used);
        return;
    }
    prune_within(&expr->block.result, used);
    prune_bindings(&expr->block.bindings, used);
}

static void prune_bindings(Bindings *bindings, Map *used) {
    Bindings kept = {0};
    for (size_t i = bindings->count; i-- > 0;) {
        Binding binding = bindings->items[i];
        if (!map_get_address(used, binding.variable) &&
            (!must_run(binding.value) || is_destructuring(binding.value)))
            continue;
        prune_within(&binding.value, used);
        PUSH(kept, binding);
    }
    *bindings = (Bindings){0};
    while (kept.count)
        PUSH(*bindings, POP(kept));
}

void prune(Bindings *bindings, Exprs roots) {
    Map used = {0};
    EACH(i, roots)
        prune_within(&roots.items[i], &used);
    prune_bindings(bindings, &used);
}
