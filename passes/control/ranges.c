// Lets a loop walk a range, or the reverse of a tensor, without that being made.
//
//     let %r = arange(0, %n, 1);                 loop (%t = 0, ...) {
//     loop (%t = 0, ...) {                 =>      if (%t < %n) { ... %x[%t] ... }
//       if (%t < %n) { ... %x[%r[%t]] ... }      }
//     }
#include "passes/batch/counted.h"
#include "passes/simplify/rules.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"

typedef struct Ranges {
    Map steps; // as for `step_of`
    bool has_changed;
} Ranges;

// An atom for the row at an index that is in range, which does not need `tensor`; or NULL.
static Expr *source_row(const Ranges *self, const Expr *tensor, Expr *index, Bindings *out) {
    Expr *rows = unreversed(&self->steps, tensor);
    if (!rows)
        return element_of(&self->steps, tensor, index, out);
    Maker maker = {out, index->location};
    // An index that is known to be below a bare symbol has a type that can count the rows.
    SizeTerms size = size_terms(tensor->type->tensor.dims[0].size);
    if (size.symbol ? size.factor != 1 || size.constant : size.constant > INT32_MAX)
        index = make_cast(maker, index, DTYPE_INT64);
    Expr *count = make_cast(maker, make_size(maker, rows, 0), index->type->tensor.dtype);
    Expr *last = make_with_integer(maker, SCALAR_SUBTRACT, count, 1);
    return make_rows_at(maker, rows, make_scalar(maker, SCALAR_SUBTRACT, last, index));
}

static void compute_picks(Ranges *self, Expr *loop) {
    CountedLoop counted;
    if (!recognise_counted(&self->steps, loop, &counted))
        return;
    Bindings bindings = body_bindings(*counted.work);
    EACH(i, bindings) {
        Expr *step = bindings.items[i].value;
        if (!picks_row(step, &(Pick){0}) || step->operands.items[0]->type->tensor.rank < 1)
            continue;
        Expr *tensor = step->operands.items[0], *index = step->operands.items[1];
        Bindings out = {0};
        Expr *row = walks_rows(&counted, index, tensor, &(Linear){0})
                        ? source_row(self, tensor, index, &out)
                        : NULL;
        if (row)
            bindings.items[i].value = expr_block(out, atom_at(row, step));
        self->has_changed |= row != NULL;
    }
}

static void visit(Expr **slot, void *context) {
    Ranges *self = context;
    note_bindings(&self->steps, body_bindings(*slot));
    expr_each_child(*slot, visit, self);
    if ((*slot)->kind == EXPR_LOOP)
        compute_picks(self, *slot);
    Expr **measured = has_trait(*slot, TRAIT_MEASURE) ? (*slot)->operands.items : NULL;
    if (measured && unreversed(&self->steps, *measured)) {
        *measured = atom_at(unreversed(&self->steps, *measured), *measured);
        self->has_changed = true;
    }
}

bool compute_ranges(Module *module) {
    Ranges ranges = {0};
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &ranges);
    return ranges.has_changed;
}
