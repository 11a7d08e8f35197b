// The derivatives of the operators on lists. Those on tensors are in their rows.
#include "passes/grad/closures.h"
#include "passes/grad/reverser.h"
#include "passes/tree/tails.h"

// One use, with its cotangent as an atom.
typedef struct Use {
    Reverser *reverser;
    Expr *const *operands;
    Expr *cotangent;
} Use;

static void give(const Use *use, size_t operand, Expr *cotangent) {
    accumulate(use->reverser, use->operands[operand], cotangent_from(use->reverser, cotangent));
}

static bool is_active(const Use *use, size_t operand) {
    const Expr *atom = use->operands[operand];
    return atom->kind == EXPR_VARIABLE && active_leaves(&use->reverser->activity, atom->variable);
}

static Expr *item_at(Reverser *self, Expr *list, Expr *index) {
    return emit_on_values(self, "list.nth", list->type->parts.items[0], OPERANDS(list, index));
}

static Expr *length_of(Reverser *self, Expr *list) {
    return make_cast(
        self->maker,
        emit_on_values(self, "list.length", type_tensor(DTYPE_INT32, 0, NULL), OPERANDS(list)),
        DTYPE_INT64);
}

// A bound that is NULL is open.
static Expr *between(Reverser *self, Expr *list, Expr *begin, Expr *end) {
    Location location = self->maker.location;
    return emit_on_values(self, "list.slice", list->type,
                          OPERANDS(list, begin ? begin : integer_constant(DTYPE_INT64, 0, location),
                                   end ? end : integer_constant(DTYPE_INT64, INT64_MAX, location)));
}

// Only one item of the sum so far changes.
static void reverse_nth(Reverser *self, const Use *use) {
    Expr *list = use->operands[0], *index = use->operands[1];
    Expr *sum = cotangent_atom(self, cotangent_of(self, list), list),
         *old = item_at(self, sum, index);
    const Leaves *item =
        cotangent_sum(self, cotangent_from(self, old), cotangent_from(self, use->cotangent));
    Expr *updated = emit_on_values(self, "list.update", list->type,
                                   OPERANDS(sum, index, cotangent_atom(self, item, old)));
    set_cotangent(self, list->variable, cotangent_from(self, updated));
}

static void reverse_update(Reverser *self, const Use *use) {
    Expr *list = use->operands[0], *index = use->operands[1];
    give(use, 2, item_at(self, use->cotangent, index));
    if (is_active(use, 0))
        give(use, 0,
             emit_on_values(self, "list.update", list->type,
                            OPERANDS(use->cotangent, index,
                                     cotangent_atom(self, NULL, item_at(self, list, index)))));
}

static void reverse_concat(Reverser *self, const Use *use) {
    Expr *length = length_of(self, use->operands[0]);
    give(use, 0, between(self, use->cotangent, NULL, length));
    give(use, 1, between(self, use->cotangent, length, NULL));
}

static void reverse_slice(Reverser *self, const Use *use) {
    Expr *list = use->operands[0];
    Expr *front = cotangent_atom(self, NULL, between(self, list, NULL, use->operands[1]));
    front = emit_on_values(self, "list.concat", list->type, OPERANDS(front, use->cotangent));
    Expr *back = cotangent_atom(self, NULL, between(self, list, length_of(self, front), NULL));
    give(use, 0, emit_on_values(self, "list.concat", list->type, OPERANDS(front, back)));
}

static void reverse_rev(Reverser *self, const Use *use) {
    give(use, 0,
         emit_on_values(self, "list.rev", use->operands[0]->type, OPERANDS(use->cotangent)));
}

static void reverse_repeat(Reverser *self, const Use *use) {
    Expr *zeros = cotangent_atom(self, NULL, use->operands[0]);
    ListWalk *walk = walk_begin(self, use->cotangent);
    Expr *sum = walk_carry(walk, zeros, NULL);
    const Leaves *more =
        cotangent_sum(self, cotangent_from(self, sum), cotangent_from(self, walk->item));
    give(use, 0, walk_end(self, walk, OPERANDS(cotangent_atom(self, more, sum))).items[0]);
}

// Each cotangent goes into the constructor that its primal came out of.
static void reverse_unwrap(Reverser *self, const Use *use) {
    Expr *slots = use->operands[0], *nil = emit_nil(self, slots->type);
    ListWalk *walk = walk_begin(self, slots);
    Expr *done = walk_carry(walk, nil, NULL);
    Exprs given = emit_uncons(self, walk_carry(walk, use->cotangent, NULL));
    const Type *slot = walk->item->type;
    Expr *match = expr_with(EXPR_MATCH, self->maker.location, slot, 1, &walk->item);
    match->match.is_partial = true;
    EACH(i, slot->data.declaration->constructors) {
        const Constructor *constructor = slot->data.declaration->constructors.items[i];
        if (constructor->fields.count != 1)
            continue;
        Bindings steps = {0}, *outer = redirect(self, &steps);
        add_arm(match, constructor);
        Expr *wrapped = emit_construct(self, slot, constructor, OPERANDS(given.items[0]));
        LAST(match->match.arms).body = expr_block(steps, wrapped);
        redirect(self, outer);
    }
    Expr *more = emit_cons(self, bind_value(self->maker.out, match), done);
    Expr *all = walk_end(self, walk, OPERANDS(more, given.items[1])).items[0];
    give(use, 0, emit_on_values(self, "list.rev", slots->type, OPERANDS(all)));
}

static void reverse_stack(Reverser *self, const Use *use) {
    give(use, 0,
         emit_on_values(self, "list.unstack", use->operands[0]->type, OPERANDS(use->cotangent)));
}

static void reverse_concatenate(Reverser *self, const Use *use) {
    give(use, 0,
         emit_on_values(self, "list.split_like", use->operands[0]->type,
                        OPERANDS(use->cotangent, use->operands[0])));
}

static void reverse_unstack(Reverser *self, const Use *use) {
    give(
        use, 0,
        make_reshaped_like(self->maker, emit_joined(self, use->cotangent, true), use->operands[0]));
}

static void reverse_split_like(Reverser *self, const Use *use) {
    give(use, 0,
         make_reshaped_like(self->maker, emit_joined(self, use->cotangent, false),
                            use->operands[0]));
}

static void reverse_cast(Reverser *self, const Use *use) {
    give(use, 0, bind_value(self->maker.out, closure_cast(use->cotangent, use->operands[0]->type)));
}

static const struct {
    const char *name;
    void (*reverse)(Reverser *self, const Use *use);
} RULES[] = {
    {"list.nth", reverse_nth},         {"list.update", reverse_update},
    {"list.concat", reverse_concat},   {"list.slice", reverse_slice},
    {"list.rev", reverse_rev},         {"list.repeat", reverse_repeat},
    {"list.unwrap", reverse_unwrap},   {"list.stack", reverse_stack},
    {"list.unstack", reverse_unstack}, {"list.concatenate", reverse_concatenate},
    {"closure.cast", reverse_cast},    {"list.split_like", reverse_split_like},
};

bool reverse_list_operator(Reverser *self, const Expr *step, Expr *result,
                           const Leaves *cotangent) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        if (is_operator(step, RULES[i].name)) {
            RULES[i].reverse(
                self, &(Use){self, step->operands.items, cotangent_atom(self, cotangent, result)});
            return true;
        }
    }
    return false;
}
