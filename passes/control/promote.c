// Turns a reference that is only read and written, in the function that makes it, into ordinary
// values: a loop carries its content, and a branch gives it as a further result.
//
//     let %r = ref(0);                              let %t = loop (%i = 0, %sum = 0) {
//     loop (%i = 0) {                         =>      ...
//       ref_write(%r, ref_read(%r) + %i); ...         continue(%i + 1, %sum + %i)
//     }                                             }
#include "base/error.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

typedef struct Cell {
    const Type *type;     // of its content
    const Expr *function; // that makes it
    bool escapes;
    Expr *content; // an atom, on the path at hand; NULL until that has made the reference
} Cell;

typedef VECTOR(Cell *) Cells;

typedef struct Write {
    Cell *cell;
    Expr *old_content;
} Write;

typedef struct Promoter {
    Map cells; // by Variable
    const Expr *function;
    VECTOR(Write) trail; // of the path at hand
} Promoter;

static Cell *cell_of(const Promoter *self, const Expr *atom) {
    Cell *cell = entry_for(&self->cells, atom);
    return cell && !cell->escapes ? cell : NULL;
}

static Cell *accessed_cell(const Promoter *self, const Expr *step) {
    bool is_access = step->kind == EXPR_REF_READ || step->kind == EXPR_REF_WRITE;
    return is_access ? cell_of(self, step->operands.items[0]) : NULL;
}

static void find_cells(Expr **slot, void *context) {
    Promoter *self = context;
    Expr *expr = *slot;
    const Expr *outer = self->function;
    Bindings bindings = body_bindings(expr);
    EACH(i, bindings)
        if (bindings.items[i].value->kind == EXPR_REF_NEW)
            map_set_address(&self->cells, bindings.items[i].variable,
                            NEW_WITH(Cell, bindings.items[i].variable->type->parts.items[0],
                                     .function = outer));
    if (cell_of(self, expr))
        cell_of(self, expr)->escapes = true;
    Cell *cell = accessed_cell(self, expr);
    self->function = expr->kind == EXPR_FUNCTION ? expr : outer;
    if (!cell || cell->function != outer)
        expr_each_child(expr, find_cells, self);
    else if (expr->kind == EXPR_REF_WRITE)
        find_cells(&expr->operands.items[1], self);
    self->function = outer;
}

// Of those that are made outside the step.
static Cells written_by(const Promoter *self, const Expr *step) {
    Cells written = {0};
    Map seen = {0};
    Exprs nodes = expr_nodes(step);
    EACH(i, nodes) {
        Cell *cell =
            nodes.items[i]->kind == EXPR_REF_WRITE ? accessed_cell(self, nodes.items[i]) : NULL;
        if (cell && cell->content && map_add_address(&seen, cell))
            PUSH(written, cell);
    }
    return written;
}

static void set_content(Promoter *self, Cell *cell, Expr *atom) {
    PUSH(self->trail, (Write){cell, cell->content});
    cell->content = atom;
}

static void add_contents(Expr *step, Cells cells) {
    step->operands = operands_copy(step);
    EACH(i, cells)
        PUSH(step->operands, atom_at(cells.items[i]->content, step));
}

static const Type *with_contents(const Type *type, Cells cells) {
    Types fields = {0};
    PUSH(fields, type);
    EACH(i, cells)
        PUSH(fields, cells.items[i]->type);
    return cells.count ? type_tuple(fields) : type;
}

static Expr *rewrite(Promoter *self, Expr *body, Cells results, Cells carried);

static Expr *rewrite_loop(Promoter *self, Expr *loop, Cells results) {
    Cells carried = written_by(self, loop);
    add_contents(loop, carried);
    EACH(i, carried) {
        PUSH(loop->loop.variables, variable_new(NULL, loop->location, carried.items[i]->type));
        set_content(self, carried.items[i],
                    expr_variable(LAST(loop->loop.variables), loop->location));
    }
    loop->loop.body = rewrite(self, loop->loop.body, results, carried);
    return loop;
}

// Gives the step's value followed by the contents of `results`, if there are any. A `continue`
// passes on those of `carried`.
static Expr *rewrite_step(Promoter *self, Expr *step, Cells results, Cells carried) {
    Slots arms = arms_of(step);
    EACH(i, arms)
        *arms.items[i] = rewrite(self, *arms.items[i], results, carried);
    if (step->kind == EXPR_CONTINUE)
        add_contents(step, carried);
    if (step->kind == EXPR_LOOP)
        return rewrite_loop(self, step, results);
    if (arms.count || step->kind == EXPR_CONTINUE)
        return step;
    if (step->kind == EXPR_FUNCTION)
        step->function.body = rewrite(self, step->function.body, (Cells){0}, (Cells){0});
    Cell *cell = accessed_cell(self, step);
    if (cell && step->kind == EXPR_REF_WRITE)
        set_content(self, cell, step->operands.items[1]);
    if (cell)
        step = step->kind == EXPR_REF_READ ? atom_at(cell->content, step)
                                           : expr_new(EXPR_TUPLE, step->location, step->type);
    if (!results.count)
        return step;
    Expr *tuple =
        expr_with(EXPR_TUPLE, step->location, with_contents(step->type, results), 1, &step);
    add_contents(tuple, results);
    return tuple;
}

static void rewrite_binding(Promoter *self, Binding binding, Bindings *out) {
    Expr *step = binding.value;
    Cell *made = cell_of(self, expr_variable(binding.variable, step->location));
    if (made) {
        set_content(self, made, step->operands.items[0]);
        return;
    }
    Cells written =
        step->kind == EXPR_LOOP || arms_of(step).count ? written_by(self, step) : (Cells){0};
    step = rewrite_step(self, step, written, (Cells){0});
    if (!written.count) {
        PUSH(*out, (Binding){binding.variable, step});
        return;
    }
    set_result_type(step, with_contents(binding.variable->type, written));
    const Expr *all = bind_value(out, step);
    PUSH(*out, (Binding){binding.variable, field_step(all, 0)});
    EACH(i, written)
        set_content(self, written.items[i], bind_value(out, field_step(all, 1 + i)));
}

// Leaves the contents as they were.
static Expr *rewrite(Promoter *self, Expr *body, Cells results, Cells carried) {
    guard_stack(body->location);
    size_t mark = self->trail.count;
    Bindings old = body_bindings(body), bindings = {0};
    EACH(i, old)
        rewrite_binding(self, old.items[i], &bindings);
    Expr *result = rewrite_step(self, body_result(body), results, carried);
    for (; self->trail.count > mark; self->trail.count--)
        LAST(self->trail).cell->content = LAST(self->trail).old_content;
    return expr_block(bindings, result);
}

bool promote_references(Module *module) {
    bool has_changed = false;
    EACH(i, module->definitions) {
        Promoter promoter = {0};
        Expr **function = &module->definitions.items[i]->function;
        find_cells(function, &promoter);
        if (promoter.cells.count)
            *function = rewrite(&promoter, *function, (Cells){0}, (Cells){0});
        has_changed |= promoter.cells.count > 0;
    }
    return has_changed;
}
