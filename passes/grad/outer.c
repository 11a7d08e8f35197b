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
    note_bindings(&side.own, side.steps);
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

// An outer product that one arm adds to a result of the branch.
typedef struct Addend {
    size_t result, side;
    const Expr *product;
    size_t fields[2]; // of the new branch, which give its operands
} Addend;

typedef struct Lifting {
    Side sides[2];
    Exprs results; // for each of the old branch, the sum that both arms start from, or NULL
    Types kept;    // of the others, which are the first fields of the new branch
    VECTOR(Addend) addends;
} Lifting;

// The branch keeps the result unless both arms only add outer products to the same sum.
static void sort_result(Lifting *lifting, size_t result, const Type *type) {
    Side *sides = lifting->sides;
    Exprs products[2] = {0};
    Expr *first = sum_before(&sides[0], sides[0].results.items[result], &products[0]);
    Expr *second = sum_before(&sides[1], sides[1].results.items[result], &products[1]);
    if (referent(first) && referent(first) == referent(second)) {
        PUSH(lifting->results, first);
        for (size_t side = 0; side < 2; side++)
            EACH(i, products[side])
                PUSH(lifting->addends, (Addend){result, side, .product = products[side].items[i]});
    } else {
        PUSH(lifting->results, NULL);
        PUSH(lifting->kept, type);
        for (size_t side = 0; side < 2; side++)
            PUSH(sides[side].given, sides[side].results.items[result]);
    }
}

// The number of a field in which one arm gives the atom, and the other zeros. A result that is kept
// will not do, since the other arm's value there may be infinite.
static size_t field_for(Reverser *self, Lifting *lifting, size_t side, Expr *atom) {
    Side *giver = &lifting->sides[side], *other = &lifting->sides[1 - side];
    for (size_t i = lifting->kept.count; i < giver->given.count; i++)
        if (referent(atom) && referent(giver->given.items[i]) == referent(atom))
            return i;
    Bindings *outer = redirect(self, &other->steps);
    PUSH(giver->given, atom);
    PUSH(other->given, make_zeros(self->maker, atom->type));
    redirect(self, outer);
    return giver->given.count - 1;
}

// Makes the new branch, and gives its fields.
static Exprs emit_branch(Reverser *self, Lifting *lifting, const Expr *old) {
    EACH(i, lifting->addends) {
        Addend *addend = &lifting->addends.items[i];
        EACH(j, addend->product->operands)
            addend->fields[j] =
                field_for(self, lifting, addend->side, addend->product->operands.items[j]);
    }
    Side *sides = lifting->sides;
    Types types = {0};
    EACH(i, sides[0].given)
        PUSH(types,
             i < lifting->kept.count ? lifting->kept.items[i] : sides[0].given.items[i]->type);
    Expr *parts[3] = {old->operands.items[0]};
    for (size_t side = 0; side < 2; side++) {
        prune(&sides[side].steps, sides[side].given);
        parts[1 + side] =
            expr_block(sides[side].steps, tuple_step(sides[side].given, old->location));
    }
    Expr *branch = expr_with(EXPR_IF, old->location, type_tuple(types), 3, parts);
    return emit_fields(self, bind_value(self->maker.out, branch));
}

// Makes the steps that replace the branch, and gives an atom for each of its results. It makes and
// gives none if there is nothing to lift.
static Exprs lift_from_branch(Reverser *self, const Expr *old) {
    Lifting lifting = {
        .sides = {open_arm(self, old->operands.items[1]), open_arm(self, old->operands.items[2])}};
    EACH(i, old->type->parts)
        sort_result(&lifting, i, old->type->parts.items[i]);
    if (!lifting.addends.count)
        return (Exprs){0};
    Exprs fields = emit_branch(self, &lifting, old), results = lifting.results;
    size_t kept = 0;
    EACH(i, results)
        if (!results.items[i])
            results.items[i] = fields.items[kept++];
    EACH(i, lifting.addends) {
        Addend addend = lifting.addends.items[i];
        Expr *left = fields.items[addend.fields[0]], *right = fields.items[addend.fields[1]];
        Expr *product =
            make_like(self->maker, addend.product, OPERANDS(left, right), NO_ATTRIBUTES);
        results.items[addend.result] =
            make_scalar(self->maker, SCALAR_ADD, results.items[addend.result], product);
    }
    return results;
}

Bindings lift_outer_products(Reverser *self, Bindings steps, Exprs roots) {
    guard_stack(self->maker.location);
    Bindings out = {0}, *outer = redirect(self, &out);
    Map results = {0}; // from the Variable of a branch that was replaced to its Exprs
    EACH(i, steps) {
        Binding binding = steps.items[i];
        const Expr *step = binding.value;
        const Exprs *known =
            step->kind == EXPR_FIELD ? entry_for(&results, step->operands.items[0]) : NULL;
        if (known)
            binding.value = atom_at(known->items[step->field], step);
        bool may_lift = step->kind == EXPR_IF && step->type->kind == TYPE_TUPLE;
        Exprs fields = may_lift ? lift_from_branch(self, step) : (Exprs){0};
        if (fields.count) {
            map_set_address(&results, binding.variable, duplicate(&fields, sizeof fields));
            binding.value = tuple_step(fields, step->location);
        }
        PUSH(out, binding);
    }
    redirect(self, outer);
    prune(&out, roots);
    return out;
}
