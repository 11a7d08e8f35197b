// Takes out of a backward loop the products that only add to a sum. The loop collects their
// operands instead, and one product over all iterations follows it.
//
//     continue(%dw + outer(%dz, %h),                      continue(Cons(%dz, %dzs), Cons(%h, %hs),
//              %dx with [%t] += nn.matmul(%dz, %w))  =>            Cons(%t, %ts))
//
// That takes memory for every iteration, as the tape does already. So it is done here, and not for
// the loops that a program has of its own.
#include "passes/grad/reverser.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/uses.h"

typedef struct Deferred {
    size_t sum;          // which of the loop's variables
    const Expr *product; // a step
    const Expr *write;   // the step that adds it to a row, or NULL
    size_t lists[2];     // the variables that collect its operands, or its rows and their indices
} Deferred;

typedef struct Deferrer {
    Reverser *reverser;
    ListWalk *walk;
    Exprs next;
    Map bindings, uses;
    Map inner;     // the variables that the loop binds
    Map collected; // from a Variable to the number of the list that collects it
    VECTOR(Deferred) deferred;
} Deferrer;

// The binding of a variable that is used once, or NULL.
static Binding *only_use_of(const Deferrer *self, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE && use_count(&self->uses, atom->variable) == 1
               ? map_get_address(&self->bindings, atom->variable)
               : NULL;
}

static bool is_inner(const Deferrer *self, const Expr *atom) {
    return entry_for(&self->inner, atom);
}

static bool adds_to_first(const Expr *step, Subscripts *subscripts) {
    return scalar_op_of(step) == SCALAR_ADD ||
           (is_write(step) && operator_subscripts(step, subscripts) &&
            subscripts->merge == SCALAR_ADD);
}

static size_t collect(Deferrer *self, Expr *atom) {
    Reverser *reverser = self->reverser;
    const size_t *known = map_get_address(&self->collected, atom->variable);
    if (known)
        return *known;
    Bindings *body = redirect(reverser, self->walk->outer);
    Expr *nil = emit_nil(reverser, list_type(reverser, atom->type));
    redirect(reverser, body);
    Expr *list = walk_carry(self->walk, nil, NULL);
    map_set_address(&self->collected, atom->variable, NEW_WITH(size_t, self->next.count));
    PUSH(self->next, emit_cons(reverser, atom, list));
    return self->next.count - 1;
}

static bool is_row_product(const Deferrer *self, const Expr *product, const Expr *write,
                           const Subscripts *subscripts) {
    const Expr *index = write->operands.items[1], *data = product->operands.items[0];
    return subscripts->count == 1 && subscripts->axes[0].index && type_is_scalar(index->type) &&
           is_inner(self, index) && is_inner(self, data) && type_is_static(data->type) &&
           product->type->tensor.rank == write->type->tensor.rank - 1 &&
           product->operands.items[1]->type->tensor.rank == 2 &&
           !is_inner(self, product->operands.items[1]) &&
           product->op.row->summed_axis(product, 0) == data->type->tensor.rank - 1;
}

static void defer_terms(Deferrer *self, size_t sum) {
    const Variable *variable = self->walk->carried.items[sum]->variable;
    Bindings links = {0};
    const Expr *atom = self->next.items[sum];
    for (const Binding *link; (link = only_use_of(self, atom));) {
        if (!is_atom(link->value) && !adds_to_first(link->value, &(Subscripts){0}))
            break;
        if (!is_atom(link->value))
            PUSH(links, *link);
        atom = is_atom(link->value) ? link->value : link->value->operands.items[0];
    }
    if (referent(atom) != variable || use_count(&self->uses, variable) != 1)
        return;
    EACH(i, links) {
        Expr *link = links.items[i].value;
        const Binding *term = only_use_of(self, LAST(link->operands));
        Subscripts subscripts = {0};
        if (!term || !has_trait(term->value, TRAIT_PRODUCT) || !adds_to_first(link, &subscripts))
            continue;
        const Expr *product = term->value,
                   *write = link->op.row->update ? duplicate(link, sizeof *link) : NULL;
        if (write ? !is_row_product(self, product, write, &subscripts)
                  : !is_outer_product(product) || !is_inner(self, product->operands.items[0]) ||
                        !is_inner(self, product->operands.items[1]))
            continue;
        Deferred deferred = {sum, product, write, {collect(self, product->operands.items[0])}};
        deferred.lists[1] = collect(self, (write ? write : product)->operands.items[1]);
        PUSH(self->deferred, deferred);
        *link = *link->operands.items[0];
    }
}

// In the order in which they were collected, which is that of a native loop's table.
static Expr *stacked(Reverser *self, Expr *list) {
    return emit_joined(self, emit_on_values(self, "list.rev", list->type, OPERANDS(list)), true);
}

static Expr *all_rows(Reverser *self, Expr *list) {
    return type_is_static(list->type->parts.items[0])
               ? make_reshaped(self->maker, stacked(self, list), 2,
                               (int64_t[]){CODE_MERGE, CODE_KEEP_REST})
               : emit_joined(self, list, false);
}

static Expr *add_deferred(Reverser *self, Deferred deferred, Exprs last) {
    Expr *first = last.items[deferred.lists[0]], *second = last.items[deferred.lists[1]];
    Expr *sum = last.items[deferred.sum];
    self->maker.location = deferred.product->location;
    if (!deferred.write) {
        Expr *left = all_rows(self, first), *right = all_rows(self, second);
        return make_scalar(
            self->maker, SCALAR_ADD, sum,
            make_like(self->maker, deferred.product, OPERANDS(left, right), NO_ATTRIBUTES));
    }
    Expr *rows = make_like(self->maker, deferred.product,
                           OPERANDS(stacked(self, first), deferred.product->operands.items[1]),
                           NO_ATTRIBUTES);
    return make_like(self->maker, deferred.write, OPERANDS(sum, stacked(self, second), rows),
                     NO_ATTRIBUTES);
}

Exprs walk_end_deferring(Reverser *reverser, ListWalk *walk, Exprs next) {
    Deferrer self = {reverser, .walk = walk};
    PUSH_ALL(self.next, next);
    Exprs used = {0};
    PUSH(used, walk->rest);
    PUSH_ALL(used, next);
    walk->body = lift_outer_products(reverser, walk->body, used);
    tally_uses(&self.uses, walk->rest);
    EACH(i, walk->body) {
        Binding binding = walk->body.items[i];
        map_set_address(&self.bindings, binding.variable, duplicate(&binding, sizeof binding));
        map_add_address(&self.inner, binding.variable);
        tally_uses(&self.uses, binding.value);
    }
    EACH(i, next) {
        map_add_address(&self.inner, walk->carried.items[i]->variable);
        tally_uses(&self.uses, next.items[i]);
    }
    EACH(i, next)
        defer_terms(&self, i);
    Exprs last = walk_end(reverser, walk, self.next);
    EACH(i, self.deferred)
        last.items[self.deferred.items[i].sum] =
            add_deferred(reverser, self.deferred.items[i], last);
    last.count = next.count;
    return last;
}
