// The gradient of a loop. Each iteration that continues puts a record on a list, the *tape*, and
// the one that ends gives a record of its own. The backward code undoes that one, and walks the
// tape.
//
//     loop (%t = 0, %h = %h0, %tape = Nil) {
//       if (%t < %n) { continue(%t + 1, %h * %w, Cons(%h, %tape)) } else { (%h, %tape) }
//     }
//     loop (%rest = %tape, %dh = %d, %dw = 0) {
//       match (%rest) {
//         Cons(%h, %more) => continue(%more, %dh * %w, %dw + %dh * %h),
//         Nil => (%dh, %dw)
//       }
//     }
#include "lang/free.h"
#include "passes/batch/counted.h"
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

enum { LEAST_WEIGHT = 256 }; // the elements of a matrix that is worth packing

// The backward code of one kind of iteration. It gives the tuple of the cotangents of `carried`.
typedef struct View {
    Expr *backward;
    Variables saved;
} View;

typedef struct Taping {
    Expr *loop;
    Variables carried; // the loop's variables and then its invariants, as far as they are active
    size_t own_count;
    View ending, continuing;
    Expr *tape; // the new variable
    const Type *type;
} Taping;

static const Leaves *activity_of(const Reverser *self, const Variable *variable) {
    return active_leaves(&self->activity, variable);
}

static Exprs leaf_variables(const Reverser *self, Variables variables, size_t first) {
    Exprs atoms = {0};
    for (size_t i = first; i < variables.count; i++)
        add_leaf_variables(activity_of(self, variables.items[i]), variables.items[i]->type,
                           self->maker.location, &atoms);
    return atoms;
}

// `sums` are the invariants' cotangents so far.
static View reverse_iteration(Reverser *self, const Taping *taping, Seeds seeds, Expr **sums) {
    Map outer_cotangents = self->cotangents;
    size_t mark = self->trail.count;
    Bindings steps = {0}, *outer = redirect(self, &steps);
    Variables carried = taping->carried;
    self->cotangents = (Map){0};
    for (size_t i = taping->own_count; i < carried.count; i++)
        set_cotangent(self, carried.items[i],
                      unflatten(activity_of(self, carried.items[i]), &sums));
    reverse_body(self, taping->loop->loop.body, seeds);
    Exprs atoms = {0};
    EACH(i, carried)
        flatten(self, map_get_address(&self->cotangents, carried.items[i]),
                activity_of(self, carried.items[i]),
                expr_variable(carried.items[i], self->maker.location), &atoms);
    redirect(self, outer);
    self->cotangents = outer_cotangents;
    self->trail.count = mark;
    prune(&steps, atoms);
    return (View){.backward = expr_block(steps, tuple_step(atoms, self->maker.location))};
}

static Expr *finish_iteration(Recorder *recorder, Reverser *self, Expr *tail, void *context) {
    const Taping *taping = context;
    if (tail->kind != EXPR_CONTINUE) {
        Expr *both =
            emit_tuple(self, OPERANDS(taping->tape, emit_record(recorder, taping->ending.saved)));
        return tuple_step(OPERANDS(tail, both), tail->location);
    }
    Expr *next = expr_with(EXPR_CONTINUE, tail->location, taping->type, tail->operands.count,
                           tail->operands.items);
    PUSH(next->operands,
         emit_cons(self, emit_record(recorder, taping->continuing.saved), taping->tape));
    return next;
}

typedef struct Weighing {
    Maker maker;   // before the loop
    Map invariant; // from a Variable to itself, and later to its atom as a weight
} Weighing;

static void weigh(Expr **slot, void *context) {
    Weighing *self = context;
    Expr *step = *slot;
    for (size_t i = 0; has_trait(step, TRAIT_PRODUCT) && i < step->operands.count; i++) {
        Expr *operand = step->operands.items[i];
        Expr *weight = entry_for(&self->invariant, operand);
        if (!weight || !type_is_static(operand->type) || operand->type->tensor.rank < 2 ||
            type_known_count(operand->type) < LEAST_WEIGHT)
            continue;
        if ((void *)weight == operand->variable)
            weight = make_operator(self->maker, "as_weight", OPERANDS(operand), NO_ATTRIBUTES);
        map_set_address(&self->invariant, operand->variable, weight);
        step->operands.items[i] = atom_at(weight, operand);
    }
    if (step->kind != EXPR_LOOP) // an inner one has its own
        expr_each_child(step, weigh, context);
}

// A weight that is being trained is no constant, so each product would rearrange it anew. This has
// it packed once for the loop. The steps are changed in place, so they must be the loop's own.
static void pack_weights(Bindings *before, Expr *loop) {
    Weighing weighing = {.maker = {before, loop->location}};
    Variables free = free_variables(loop->loop.body);
    EACH(i, free)
        map_add_address(&weighing.invariant, free.items[i]);
    EACH(i, loop->loop.variables)
        map_set_address(&weighing.invariant, loop->loop.variables.items[i], NULL);
    weigh(&loop->loop.body, &weighing);
}

static Expr *forward_loop(Reverser *self, Taping *taping) {
    Expr *old = taping->loop;
    Variables saved = {0};
    PUSH_ALL(saved, taping->ending.saved);
    PUSH_ALL(saved, taping->continuing.saved);
    share_fields(self, old->loop.body, saved);
    const Type *list = list_type(self, record_type(self, taping->continuing.saved));
    const Type *tape = pair_type(list, record_type(self, taping->ending.saved));
    taping->type = pair_type(old->type, tape);
    taping->tape = expr_variable(variable_new("tape", old->location, list), old->location);

    Expr *loop =
        expr_with(EXPR_LOOP, old->location, taping->type, old->operands.count, old->operands.items);
    Bindings before = {0}, *outer = redirect(self, &before);
    PUSH(loop->operands, emit_nil(self, list));
    redirect(self, outer);
    PUSH_ALL(loop->loop.variables, old->loop.variables);
    PUSH(loop->loop.variables, taping->tape->variable);
    loop->loop.body = record_body(self, old->loop.body, old->loop.variables, saved, taping->type,
                                  finish_iteration, taping);
    loop = copy_expr(&(Copier){0}, loop);
    pack_weights(&before, loop);
    return expr_block(before, loop);
}

static void find_carried(const Reverser *self, Taping *taping) {
    Variables own = taping->loop->loop.variables, free = free_variables(taping->loop->loop.body);
    Map seen = {0};
    EACH(i, own)
        if (activity_of(self, own.items[i]) && map_add_address(&seen, own.items[i]))
            PUSH(taping->carried, own.items[i]);
    taping->own_count = taping->carried.count;
    EACH(i, free)
        if (activity_of(self, free.items[i]) && map_add_address(&seen, free.items[i]))
            PUSH(taping->carried, free.items[i]);
    if (self->worklist)
        PUSH(taping->carried, self->worklist->calls);
}

// A counter that the backward loop needs is not on the tape. It counts back from its last value.
static Variables find_counters(const Reverser *self, Expr *loop) {
    Variables counters = {0};
    EACH(i, loop->loop.variables)
        if (step_per_iteration(&self->steps, loop, i))
            PUSH(counters, loop->loop.variables.items[i]);
    return counters;
}

// Makes the counters' values for the iteration at hand, and notes them as `known`.
static Exprs count_back(Reverser *self, ListWalk *walk, const Taping *taping, Variables counters,
                        Exprs last, Map *known) {
    Exprs next = {0};
    EACH(i, counters) {
        size_t index = 0;
        find_loop_variable(taping->loop, expr_variable(counters.items[i], NOWHERE), &index);
        PUSH(next,
             make_with_integer(self->maker, SCALAR_SUBTRACT, walk_carry(walk, last.items[i], NULL),
                               step_per_iteration(&self->steps, taping->loop, index)));
        map_set_address(known, counters.items[i], LAST(next));
    }
    return next;
}

// The backward code is a function of the result's cotangent and the invariants' sums so far.
static Taped *tape_loop(Reverser *self, Binding binding) {
    Taping taping = {.loop = binding.value};
    Location location = taping.loop->location;
    Variables own = taping.loop->loop.variables;
    find_carried(self, &taping);

    Exprs given = {0}, sums = leaf_variables(self, taping.carried, taping.own_count);
    add_leaf_variables(activity_of(self, binding.variable), binding.variable->type, location,
                       &given);
    Seeds last = {.result =
                      unflatten(activity_of(self, binding.variable), &(Expr **){given.items})};
    taping.ending = reverse_iteration(self, &taping, last, sums.items);

    Exprs running = leaf_variables(self, taping.carried, 0);
    Expr **cursor = running.items;
    const Leaves **next = NEW_ARRAY(const Leaves *, own.count + 1);
    EACH(i, own)
        next[i] = unflatten(activity_of(self, own.items[i]), &cursor);
    taping.continuing = reverse_iteration(self, &taping, (Seeds){.next = next}, cursor);

    Map frame = frame_variables(self, taping.loop->loop.body, own), known = {0};
    Variables counters = find_counters(self, taping.loop);
    EACH(i, counters) {
        PUSH(body_result(taping.ending.backward)->operands,
             expr_variable(counters.items[i], location));
        map_add_address(&known, counters.items[i]);
    }
    taping.ending.saved =
        cheapest_cut(self, &frame, &(Map){0}, needed_variables(&frame, taping.ending.backward));
    taping.continuing.saved =
        cheapest_cut(self, &frame, &known, needed_variables(&frame, taping.continuing.backward));
    Taped *taped = NEW_WITH(Taped, .step = forward_loop(self, &taping));
    taped->tape = variable_new("tape", location, taping.type->parts.items[1]);
    for (size_t i = taping.own_count; i < taping.carried.count; i++)
        PUSH(taped->invariants, taping.carried.items[i]);

    Bindings steps = {0}, *outer = redirect(self, &steps);
    Exprs tapes = emit_fields(self, expr_variable(taped->tape, location));
    Exprs first = emit_restored(self, &frame, (Map){0}, taping.ending.saved, tapes.items[1],
                                taping.ending.backward);
    ListWalk *walk = walk_begin(self, tapes.items[0]);
    EACH(i, running)
        walk_carry(walk, first.items[i], running.items[i]->variable);
    Exprs counts = count_back(self, walk, &taping, counters,
                              (Exprs){first.items + running.count, counters.count, 0}, &known);
    Exprs results = emit_restored(self, &frame, known, taping.continuing.saved, walk->item,
                                  taping.continuing.backward);
    PUSH_ALL(results, counts);
    results = walk_end_deferring(self, walk, results);
    results.count = running.count;
    Bindings packed = {0};
    EACH(i, steps) {
        if (steps.items[i].value == walk->loop)
            pack_weights(&packed, walk->loop);
        PUSH(packed, steps.items[i]);
    }
    redirect(self, outer);

    Expr *literal = expr_new(EXPR_FUNCTION, location, NULL);
    PUSH_ALL(given, sums);
    EACH(i, given)
        PUSH(literal->function.parameters, given.items[i]->variable);
    literal->function.body = expr_block(packed, tuple_step(results, location));
    taped->backward = literal;
    return taped;
}

void reverse_loop(Reverser *self, Binding binding, const Leaves *cotangent) {
    const Expr *loop = binding.value;
    Taped *taped = map_get_address(&self->taped, binding.variable);
    if (!taped)
        map_set_address(&self->taped, binding.variable, taped = tape_loop(self, binding));
    Exprs arguments = {0};
    flatten(self, cotangent, activity_of(self, binding.variable),
            expr_variable(binding.variable, loop->location), &arguments);
    EACH(i, taped->invariants) {
        Expr *invariant = expr_variable(taped->invariants.items[i], loop->location);
        flatten(self, cotangent_of(self, invariant), activity_of(self, invariant->variable),
                invariant, &arguments);
    }
    Expr **cursor = emit_fields(self, emit_inlined(self, taped->backward, arguments)).items;
    const Leaves **firsts = NEW_ARRAY(const Leaves *, loop->operands.count + 1);
    EACH(i, loop->operands)
        firsts[i] = unflatten(activity_of(self, loop->loop.variables.items[i]), &cursor);
    EACH(i, taped->invariants)
        set_cotangent(self, taped->invariants.items[i],
                      unflatten(activity_of(self, taped->invariants.items[i]), &cursor));
    EACH(i, loop->operands)
        accumulate(self, loop->operands.items[i], firsts[i]);
}
