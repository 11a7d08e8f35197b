// Hands an element that one iteration writes to the next iteration, if that reads it. Otherwise a
// recurrence in a table waits for a store and a load at every step.
//
//     loop (%j = 1, %a = %x) {
//       let %new = %a[%j - 1] + 1;
//       continue(%j + 1, %a with [%j] = %new)
//     }
//  =>
//     loop (%j = 1, %a = %x, %is_kept = False, %kept = 0) {
//       let %new = (if (%is_kept) { %kept } else { %a[%j - 1] }) + 1;
//       continue(%j + 1, %a with [%j] = %new, True, %new)
//     }
#include "passes/batch/counted.h"
#include "passes/simplify/rules.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// These keep the pass linear.
enum { TERM_LIMIT = 4, DEPTH_LIMIT = 5, CONTINUE_LIMIT = 8, FORWARDED_LIMIT = 4 };

typedef struct Forwarder {
    Map steps; // as for `step_of`
    Map loops; // from a Variable to the innermost loop or function that binds it
    Expr *scope;
    Exprs reads; // of single elements, directly in that scope
    bool has_changed;
} Forwarder;

// An integer as a constant plus multiples of variables. It wraps as its type does.
typedef struct Sum {
    uint64_t constant;
    int count;
    const void *variables[TERM_LIMIT];
    uint64_t factors[TERM_LIMIT];
} Sum;

// Adds `factor * atom`. With `next`, that is the atom's value in the iteration which this
// EXPR_CONTINUE starts. Returns false if it is no such sum.
static bool add_atom(const Forwarder *self, Sum *sum, uint64_t factor, const Expr *atom,
                     const Expr *next, int depth) {
    int64_t constant;
    size_t variable;
    if (is_integer_constant(atom, &constant)) {
        sum->constant += factor * (uint64_t)constant;
        return true;
    }
    if (next && find_loop_variable(self->scope, atom, &variable))
        return add_atom(self, sum, factor, next->operands.items[variable], NULL, 0);
    const Expr *step = step_of(&self->steps, atom);
    bool subtracts = scalar_op_of(step) == SCALAR_SUBTRACT;
    if (depth < DEPTH_LIMIT && (subtracts || scalar_op_of(step) == SCALAR_ADD))
        return add_atom(self, sum, factor, step->operands.items[0], next, depth + 1) &&
               add_atom(self, sum, subtracts ? -factor : factor, step->operands.items[1], next,
                        depth + 1);
    int term = 0;
    while (term < sum->count && sum->variables[term] != referent(atom))
        term++;
    if (atom->kind != EXPR_VARIABLE || term == TERM_LIMIT ||
        (next && map_get_address(&self->loops, atom->variable) == self->scope))
        return false;
    sum->count += term == sum->count;
    sum->variables[term] = atom->variable;
    sum->factors[term] += factor;
    return true;
}

// The atoms that index the one element which the step reads or replaces; else none.
static Exprs element_indices(const Forwarder *self, const Expr *step) {
    Subscripts subscripts;
    Exprs indices = {0};
    if (!operator_subscripts(step, &subscripts) || subscripts.range != PICK_FROM_END ||
        subscripts.merge || subscripts.points != 1 ||
        subscripts.count != step->operands.items[0]->type->tensor.rank)
        return indices;
    for (const Subscript *axis = subscripts.axes; axis < subscripts.axes + subscripts.count;
         axis++) {
        Expr *index = axis->index ? step->operands.items[axis->index] : NULL;
        Bindings more = {0};
        if (index && !type_is_scalar(index->type))
            index = element_of(&self->steps, index,
                               integer_constant(DTYPE_INT64, axis->first, step->location), &more);
        if (!index || more.count)
            return (Exprs){0};
        PUSH(indices, index);
    }
    return indices;
}

// The atom that `read` gives in the iteration which `next` starts, or NULL.
static Expr *written_before(const Forwarder *self, const Expr *read, size_t table,
                            const Expr *next) {
    const Expr *write = step_of(&self->steps, next->operands.items[table]);
    if (!is_write(write) || !type_is_scalar(LAST(write->operands)->type))
        return NULL;
    Exprs wanted = element_indices(self, read), written = element_indices(self, write);
    bool is_same = wanted.count && wanted.count == written.count;
    for (size_t axis = 0; is_same && axis < wanted.count; axis++) {
        Sum difference = {0};
        is_same =
            wanted.items[axis]->type->tensor.dtype == written.items[axis]->type->tensor.dtype &&
            add_atom(self, &difference, 1, wanted.items[axis], next, 0) &&
            add_atom(self, &difference, UINT64_MAX, written.items[axis], NULL, 0) &&
            !difference.constant;
        for (int term = 0; term < difference.count; term++)
            is_same &= !difference.factors[term];
    }
    return is_same ? LAST(write->operands) : NULL;
}

static Expr *add_variable(Expr *loop, const char *name, Value first) {
    PUSH(loop->operands, expr_constant(first, loop->location));
    PUSH(loop->loop.variables, variable_new(name, loop->location, LAST(loop->operands)->type));
    return expr_variable(LAST(loop->loop.variables), loop->location);
}

static bool forward(const Forwarder *self, Expr *read, Exprs continues) {
    size_t table;
    Expr *written[CONTINUE_LIMIT];
    bool is_written = false;
    if (!find_loop_variable(self->scope, read->operands.items[0], &table))
        return false;
    EACH(i, continues) {
        written[i] = written_before(self, read, table, continues.items[i]);
        is_written |= written[i] != NULL;
    }
    if (!is_written)
        return false;
    Value zero = value_scalar(read->type->tensor.dtype, (Element){0});
    EACH(i, continues) {
        Expr *next = continues.items[i];
        next->operands = operands_copy(next);
        PUSH(next->operands, expr_constant(value_bool(written[i]), next->location));
        PUSH(next->operands, written[i] ? duplicate(written[i], sizeof(Expr))
                                        : expr_constant(zero, next->location));
    }
    Expr *is_kept = add_variable(self->scope, "is_kept", value_bool(false));
    Expr *kept = add_variable(self->scope, "kept", zero);
    *read = *expr_with(EXPR_IF, read->location, read->type, 3,
                       (Expr *[]){is_kept, kept, duplicate(read, sizeof *read)});
    return true;
}

static void forward_reads(Forwarder *self) {
    Exprs continues = continues_of(self->scope->loop.body);
    int count = 0;
    for (size_t i = 0;
         i < self->reads.count && count < FORWARDED_LIMIT && continues.count <= CONTINUE_LIMIT; i++)
        count += forward(self, self->reads.items[i], continues);
    self->has_changed |= count > 0;
}

static void visit(Expr **slot, void *context) {
    Forwarder *self = context;
    Expr *expr = *slot, *outer = self->scope;
    if (has_trait(expr, TRAIT_SELECTION) && type_is_scalar(expr->type))
        PUSH(self->reads, expr);
    Exprs outer_reads = self->reads;
    bool is_scope = expr->kind == EXPR_LOOP || expr->kind == EXPR_FUNCTION;
    if (is_scope) {
        self->scope = expr;
        self->reads = (Exprs){0};
    }
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        map_set_address(&self->loops, bound.items[i], self->scope);
    note_bindings(&self->steps, body_bindings(expr));
    expr_each_child(expr, visit, self);
    if (expr->kind == EXPR_LOOP && self->reads.count)
        forward_reads(self);
    if (is_scope) {
        self->scope = outer;
        self->reads = outer_reads;
    }
}

bool forward_writes(Module *module) {
    Forwarder forwarder = {0};
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &forwarder);
    return forwarder.has_changed;
}
