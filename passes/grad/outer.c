// Takes the outer products that a backward branch adds to a sum out of the branch, so that the loop
// around it can defer them. The arm gives their operands, and the other arm zeros.
//
//     if (%c) { (%dw + outer(%dz, %h)) }        let %both = if (%c) { (%dz, %h) } else { (0, 0) };
//     else { (%dw) }                       =>   (%dw + outer(%both.0, %both.1))
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"

bool is_outer_product(const Expr *step) {
    if (!has_trait(step, TRAIT_PRODUCT))
        return false;
    int64_t kept = 0;
    EACH(i, step->operands) {
        const Type *operand = step->operands.items[i]->type;
        if (operand->tensor.rank != 2 || step->op.row->summed_axis(step, i) != 0)
            return false;
        kept += type_known_count(operand);
    }
    return type_is_static(step->type) && kept <= type_known_count(step->type);
}

typedef struct Side {
    Bindings steps;
    Map own;       // from a Variable to its step
    Exprs results; // of the old arm
    Exprs given;   // of the new one
} Side;

static Side open_arm(Reverser *self, Expr *arm) {
    Side side = {0};
    Bindings old = body_bindings(arm), *outer = redirect(self, &side.steps);
    PUSH_ALL(side.steps, old);
    Expr *last = body_result(arm);
    side.results = last->kind == EXPR_TUPLE ? last->operands
                                            : emit_fields(self, bind_value(&side.steps, last));
    redirect(self, outer);
    side.steps = lift_outer_products(self, side.steps, side.results);
    EACH(i, side.steps)
        map_set_address(&side.own, side.steps.items[i].variable, side.steps.items[i].value);
    return side;
}

// What the arm adds outer products to, to give `atom`. It appends those.
static Expr *sum_before(const Side *side, Expr *atom, Exprs *products) {
    for (Expr *step; (step = (Expr *)step_of(&side->own, atom));) {
        if (is_atom(step)) {
            atom = step;
            continue;
        }
        const Expr *term =
            scalar_op_of(step) == SCALAR_ADD ? step_of(&side->own, LAST(step->operands)) : NULL;
        if (!term || !is_outer_product(term) || !type_is_static(term->operands.items[0]->type) ||
            !type_is_static(term->operands.items[1]->type))
            break;
        PUSH(*products, (Expr *)term);
        atom = step->operands.items[0];
    }
    return atom;
}

// The number of a field in which one arm gives the atom, and the other zeros.
static size_t field_for(Reverser *self, Side sides[2], size_t giver, Expr *atom) {
    EACH(i, sides[giver].given)
        if (referent(atom) && referent(sides[giver].given.items[i]) == referent(atom))
            return i;
    Bindings *outer = redirect(self, &sides[!giver].steps);
    PUSH(sides[giver].given, atom);
    PUSH(sides[!giver].given, make_zeros(self->maker, atom->type));
    redirect(self, outer);
    return sides[giver].given.count - 1;
}

typedef struct Lifted {
    size_t result, fields[2];
    const Expr *product;
} Lifted;

// Makes the new branch, and gives an atom for each result of the old one.
static Exprs lift_from_branch(Reverser *self, const Expr *old) {
    Side sides[] = {open_arm(self, old->operands.items[1]), open_arm(self, old->operands.items[2])};
    size_t count = sides[0].results.count, kept = 0;
    Exprs results = {NEW_ARRAY(Expr *, count + 1), count, 0};
    Exprs(*products)[2] = (Exprs(*)[2])NEW_ARRAY(Exprs, 2 * count + 1);
    for (size_t i = 0; i < count; i++) {
        Expr *first = sum_before(&sides[0], sides[0].results.items[i], &products[i][0]);
        Expr *second = sum_before(&sides[1], sides[1].results.items[i], &products[i][1]);
        if (referent(first) && referent(first) == referent(second))
            results.items[i] = first;
        for (size_t s = 0; s < 2 && !results.items[i]; s++)
            PUSH(sides[s].given, sides[s].results.items[i]);
    }
    Types types = {0};
    for (size_t i = 0; i < count; i++)
        if (!results.items[i])
            PUSH(types, old->type->parts.items[i]);
    VECTOR(Lifted) lifted = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t s = 0; s < 2 && results.items[i]; s++)
            EACH(j, products[i][s]) {
                const Expr *product = products[i][s].items[j];
                size_t left = field_for(self, sides, s, product->operands.items[0]);
                size_t right = field_for(self, sides, s, product->operands.items[1]);
                PUSH(lifted, (Lifted){i, {left, right}, product});
            }
    while (types.count < sides[0].given.count)
        PUSH(types, sides[0].given.items[types.count]->type);

    Expr *parts[3] = {old->operands.items[0]};
    for (size_t s = 0; s < 2; s++) {
        prune(&sides[s].steps, sides[s].given);
        parts[s + 1] = expr_block(sides[s].steps, tuple_step(sides[s].given, old->location));
    }
    Exprs fields =
        emit_fields(self, bind_value(self->maker.out, expr_with(EXPR_IF, old->location,
                                                                type_tuple(types), 3, parts)));
    for (size_t i = 0; i < count; i++)
        results.items[i] = results.items[i] ? results.items[i] : fields.items[kept++];
    EACH(i, lifted) {
        const Lifted *term = &lifted.items[i];
        Expr *product = make_like(
            self->maker, term->product,
            OPERANDS(fields.items[term->fields[0]], fields.items[term->fields[1]]), NO_ATTRIBUTES);
        results.items[term->result] =
            make_scalar(self->maker, SCALAR_ADD, results.items[term->result], product);
    }
    return results;
}

Bindings lift_outer_products(Reverser *self, Bindings steps, Exprs roots) {
    guard_stack(self->maker.location);
    Bindings out = {0}, *outer = redirect(self, &out);
    Map results = {0}; // from a branch's Variable to its Exprs
    EACH(i, steps) {
        Binding binding = steps.items[i];
        const Expr *step = binding.value;
        const Exprs *known = step->kind == EXPR_FIELD && referent(step->operands.items[0])
                                 ? map_get_address(&results, referent(step->operands.items[0]))
                                 : NULL;
        if (known) {
            binding.value = atom_at(known->items[step->field], step);
        } else if (step->kind == EXPR_IF && step->type->kind == TYPE_TUPLE) {
            Exprs fields = lift_from_branch(self, step);
            map_set_address(&results, binding.variable, duplicate(&fields, sizeof fields));
            binding.value = tuple_step(fields, step->location);
        }
        PUSH(out, binding);
    }
    redirect(self, outer);
    prune(&out, roots);
    return out;
}
