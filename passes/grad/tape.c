// Brings forward values to the backward code that needs them.
//
// What a frame saves is one flat tuple, its *record*. A variable that is bound inside a branch
// comes out as a further result of that branch, for which the other arms give a placeholder. So a
// loop's records all have one layout, and native code keeps them as the rows of a table.
// Variables of different arms share a field, so a record grows with the longest path through the
// frame, and not with the number of its branches.
#include "lang/free.h"
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// ---- Frames

// Those that the step binds itself, without those of the steps inside it.
static void add_own(const Reverser *self, Expr *step, Variables *variables) {
    expr_bound_variables(step, variables);
    if (map_get_address(&self->choices, step))
        PUSH(*variables, map_get_address(&self->choices, step));
    Bindings bindings = body_bindings(step);
    EACH(i, bindings) {
        const Taped *taped = map_get_address(&self->taped, bindings.items[i].variable);
        if (taped)
            PUSH(*variables, taped->tape);
    }
}

static bool is_frame(const Expr *step) {
    return step->kind == EXPR_LOOP || step->kind == EXPR_FUNCTION;
}

static void add_bound(const Reverser *self, Expr *step, Variables *variables) {
    guard_stack(step->location);
    if (is_frame(step))
        return;
    add_own(self, step, variables);
    Bindings bindings = body_bindings(step);
    EACH(i, bindings)
        add_bound(self, bindings.items[i].value, variables);
    Slots arms = arms_of(step);
    if (step->kind == EXPR_BLOCK)
        PUSH(arms, &step->block.result);
    EACH(i, arms)
        add_bound(self, *arms.items[i], variables);
}

static Map set_of(Variables variables) {
    Map set = {0};
    EACH(i, variables)
        map_add_address(&set, variables.items[i]);
    return set;
}

static Variables those_in(const Map *set, Variables variables) {
    Variables found = {0};
    EACH(i, variables)
        if (map_get_address(set, variables.items[i]))
            PUSH(found, variables.items[i]);
    return found;
}

Map frame_variables(const Reverser *self, Expr *body, Variables own) {
    Variables variables = {0};
    PUSH_ALL(variables, own);
    add_bound(self, body, &variables);
    return set_of(variables);
}

Variables needed_variables(const Map *frame, const Expr *backward) {
    return those_in(frame, free_variables(backward));
}

// ---- Fields. Each is known by the first variable that it holds.

// The fields on one path through a frame.
typedef struct Path {
    Variables taken;
    Variables spare; // made for other paths
} Path;

static void take_field(Reverser *self, Variable *variable, Path *path) {
    Variable *field = variable;
    for (size_t i = 0; field == variable && i < path->spare.count; i++) {
        const Type *type = path->spare.items[i]->type;
        if (type == variable->type || (type_is_static(type) && type_equal(type, variable->type))) {
            field = path->spare.items[i];
            path->spare.items[i] = LAST(path->spare);
            path->spare.count--;
        }
    }
    map_set_address(&self->fields, variable, field);
    PUSH(path->taken, field);
}

static void share_within(Reverser *self, Expr *step, const Map *saved, Path *path);

// Each arm may use the fields of those before it. Behind the branch, all of them are taken.
static void share_between_arms(Reverser *self, Slots arms, const Map *saved, Path *path) {
    Variables offered = {0}, left = {0};
    PUSH_ALL(offered, path->spare);
    Map is_offered = set_of(offered), is_taken = {0};
    EACH(i, arms) {
        Path arm = {0};
        PUSH_ALL(arm.spare, offered);
        share_within(self, *arms.items[i], saved, &arm);
        EACH(k, arm.taken) {
            if (map_add_address(&is_taken, arm.taken.items[k]))
                PUSH(path->taken, arm.taken.items[k]);
            if (map_add_address(&is_offered, arm.taken.items[k]))
                PUSH(offered, arm.taken.items[k]);
        }
    }
    EACH(i, path->spare)
        if (!map_get_address(&is_taken, path->spare.items[i]))
            PUSH(left, path->spare.items[i]);
    path->spare = left;
}

static void share_within(Reverser *self, Expr *step, const Map *saved, Path *path) {
    guard_stack(step->location);
    if (is_frame(step))
        return;
    Variables own = {0};
    add_own(self, step, &own);
    own = those_in(saved, own);
    EACH(i, own)
        take_field(self, own.items[i], path);
    Bindings bindings = body_bindings(step);
    EACH(i, bindings)
        share_within(self, bindings.items[i].value, saved, path);
    if (step->kind == EXPR_BLOCK)
        share_within(self, step->block.result, saved, path);
    else if (arms_of(step).count)
        share_between_arms(self, arms_of(step), saved, path);
}

void share_fields(Reverser *self, Expr *body, Variables saved) {
    Map set = set_of(saved);
    share_within(self, body, &set, &(Path){0});
}

static Variable *field_of(const Reverser *self, Variable *variable) {
    Variable *field = map_get_address(&self->fields, variable);
    return field ? field : variable;
}

// Those of the record that holds the variables.
static Variables fields_of(const Reverser *self, Variables variables) {
    Variables fields = {0};
    Map seen = {0};
    EACH(i, variables)
        if (map_add_address(&seen, field_of(self, variables.items[i])))
            PUSH(fields, field_of(self, variables.items[i]));
    return fields;
}

// ---- Records

static bool has_placeholder(const Type *type) {
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->parts.count; i++)
        if (!has_placeholder(type->parts.items[i]))
            return false;
    return type->kind == TYPE_TUPLE || type->kind == TYPE_TENSOR || type_is_list(type);
}

// A value without a placeholder is stored as a list of one item.
static const Type *stored_type(Reverser *self, const Variable *variable) {
    return has_placeholder(variable->type) ? variable->type : list_type(self, variable->type);
}

static Expr *emit_placeholder(Reverser *self, const Type *type) {
    if (type->kind == TYPE_TENSOR)
        return make_zeros(self->maker,
                          type->tensor.rank < 0 ? type_tensor(type->tensor.dtype, 0, NULL) : type);
    if (type->kind != TYPE_TUPLE)
        return emit_nil(self, type);
    Exprs fields = {0};
    EACH(i, type->parts)
        PUSH(fields, emit_placeholder(self, type->parts.items[i]));
    return emit_tuple(self, fields);
}

const Type *record_type(Reverser *self, Variables variables) {
    Types types = {0};
    Variables fields = fields_of(self, variables);
    EACH(i, fields)
        PUSH(types, stored_type(self, fields.items[i]));
    return type_tuple(types);
}

// Atoms for variables, on the path at hand.
typedef struct Scoped {
    Map atoms;
    Variables trail;
} Scoped;

static void scoped_set(Scoped *scoped, Variable *variable, Expr *atom) {
    map_set_address(&scoped->atoms, variable, atom);
    PUSH(scoped->trail, variable);
}

static void scoped_leave(Scoped *scoped, size_t mark) {
    while (scoped->trail.count > mark)
        map_set_address(&scoped->atoms, POP(scoped->trail), NULL);
}

struct Recorder {
    Reverser *reverser;
    Map saved;
    Scoped stored; // by field
};

static void store(Recorder *recorder, Variable *variable, Expr *atom) {
    Reverser *self = recorder->reverser;
    if (!map_get_address(&recorder->saved, variable))
        return;
    atom = atom ? atom : expr_variable(variable, self->maker.location);
    if (!has_placeholder(variable->type))
        atom = emit_cons(self, atom, emit_nil(self, stored_type(self, variable)));
    scoped_set(&recorder->stored, field_of(self, variable), atom);
}

Expr *emit_record(Recorder *recorder, Variables variables) {
    Reverser *self = recorder->reverser;
    Exprs atoms = {0};
    Variables fields = fields_of(self, variables);
    EACH(i, fields) {
        Expr *atom = map_get_address(&recorder->stored.atoms, fields.items[i]);
        PUSH(atoms, atom ? atom : emit_placeholder(self, stored_type(self, fields.items[i])));
    }
    return emit_tuple(self, atoms);
}

typedef struct Ending {
    const Type *type;
    Finish *finish;
    void *context;
} Ending;

static Expr *record_path(Recorder *recorder, Expr *body, Variables own, Variable *choice,
                         size_t arm, Ending ending);

static Expr *record_branch(Recorder *recorder, const Expr *old, Ending ending) {
    Expr *branch = duplicate(old, sizeof *old);
    branch->type = ending.type;
    branch->operands = operands_copy(old);
    if (old->kind == EXPR_MATCH)
        branch->match.arms.items =
            duplicate(old->match.arms.items, old->match.arms.count * sizeof(Arm));
    Slots arms = arms_of(branch);
    EACH(i, arms) {
        Variables own = {0};
        if (old->kind == EXPR_MATCH)
            pattern_variables(old->match.arms.items[i].pattern, &own);
        *arms.items[i] = record_path(recorder, *arms.items[i], own,
                                     map_get_address(&recorder->reverser->choices, old), i, ending);
    }
    return branch;
}

static Expr *finish_arm(Recorder *recorder, Reverser *self, Expr *tail, void *inner) {
    (void)self;
    Variables variables = *(Variables *)inner;
    return variables.count
               ? tuple_step(OPERANDS(tail, emit_record(recorder, variables)), tail->location)
               : tail;
}

static void record_binding(Recorder *recorder, Binding binding) {
    Reverser *self = recorder->reverser;
    const Taped *taped = map_get_address(&self->taped, binding.variable);
    Expr *step = taped ? body_result(taped->step) : binding.value;
    Bindings before = body_bindings(taped ? taped->step : step);
    PUSH_ALL(*self->maker.out, before);
    Variables inner = {0};
    if (arms_of(step).count) {
        add_bound(self, step, &inner);
        inner = fields_of(self, those_in(&recorder->saved, inner));
        const Type *both = pair_type(step->type, record_type(self, inner));
        step = record_branch(recorder, step,
                             (Ending){inner.count ? both : step->type, finish_arm, &inner});
    }
    Expr *both = taped || inner.count ? bind_value(self->maker.out, step) : NULL;
    PUSH(*self->maker.out, (Binding){binding.variable, both ? field_step(both, 0) : step});
    store(recorder, binding.variable, NULL);
    if (taped) {
        PUSH(*self->maker.out, (Binding){taped->tape, field_step(both, 1)});
        store(recorder, taped->tape, NULL);
    }
    Exprs stored = inner.count ? emit_fields(self, emit_field(self, both, 1)) : (Exprs){0};
    EACH(i, stored)
        scoped_set(&recorder->stored, inner.items[i], stored.items[i]);
}

static Expr *record_path(Recorder *recorder, Expr *body, Variables own, Variable *choice,
                         size_t arm, Ending ending) {
    Reverser *self = recorder->reverser;
    guard_stack(body->location);
    size_t mark = recorder->stored.trail.count;
    Bindings steps = {0}, *outer = redirect(self, &steps), bindings = body_bindings(body);
    if (choice)
        store(recorder, choice, integer_constant(DTYPE_INT32, (int64_t)arm, body->location));
    EACH(i, own)
        store(recorder, own.items[i], NULL);
    EACH(i, bindings)
        record_binding(recorder, bindings.items[i]);
    Expr *last = body_result(body);
    last = arms_of(last).count ? record_branch(recorder, last, ending)
                               : ending.finish(recorder, self, last, ending.context);
    if (last->kind == EXPR_TUPLE)
        last->type = ending.type;
    redirect(self, outer);
    scoped_leave(&recorder->stored, mark);
    return expr_block(steps, last);
}

Expr *record_body(Reverser *self, Expr *body, Variables own, Variables saved, const Type *type,
                  Finish *finish, void *context) {
    return record_path(&(Recorder){self, .saved = set_of(saved)}, body, own, NULL, 0,
                       (Ending){type, finish, context});
}

// ---- Restoring

typedef struct Restorer {
    Reverser *reverser;
    const Map *frame;
    Map stored;
    Scoped restored;
} Restorer;

// A step is done again only in the backward code of a path that did it, so it cannot fault.
static Expr *restore(Restorer *restorer, Expr *atom) {
    Reverser *self = restorer->reverser;
    if (!entry_for(restorer->frame, atom))
        return atom;
    guard_stack(atom->location);
    Variable *variable = atom->variable;
    Expr *known = map_get_address(&restorer->restored.atoms, variable);
    if (known)
        return atom_at(known, atom);
    known = map_get_address(&restorer->stored, variable);
    if (known && !has_placeholder(variable->type)) {
        known = emit_uncons(self, known).items[0];
    } else if (!known) {
        Expr *step = duplicate(step_of(&self->steps, atom), sizeof(Expr));
        step->operands = operands_copy(step);
        EACH(i, step->operands)
            step->operands.items[i] = restore(restorer, step->operands.items[i]);
        known = is_atom(step) ? restore(restorer, step) : bind_value(self->maker.out, step);
    }
    scoped_set(&restorer->restored, variable, known);
    return atom_at(known, atom);
}

static void restore_atoms(Expr **slot, void *restorer) {
    *slot = restore(restorer, *slot);
    expr_each_child(*slot, restore_atoms, restorer);
}

static Expr *restore_body(Restorer *restorer, Expr *body);

// What a loop needs is restored before it.
static Expr *restore_step(Restorer *restorer, Expr *step) {
    Slots arms = arms_of(step);
    restore_atoms(arms.count ? &step->operands.items[0] : &step, restorer);
    EACH(i, arms) {
        size_t mark = restorer->restored.trail.count;
        Bindings steps = {0}, *outer = redirect(restorer->reverser, &steps);
        Expr *result = restore_body(restorer, *arms.items[i]);
        *arms.items[i] = expr_block(steps, result);
        redirect(restorer->reverser, outer);
        scoped_leave(&restorer->restored, mark);
    }
    return step;
}

static Expr *restore_body(Restorer *restorer, Expr *body) {
    guard_stack(body->location);
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Expr *step = restore_step(restorer, bindings.items[i].value);
        PUSH(*restorer->reverser->maker.out, (Binding){bindings.items[i].variable, step});
    }
    return restore_step(restorer, body_result(body));
}

Exprs emit_restored(Reverser *self, const Map *frame, Map known, Variables saved, Expr *record,
                    Expr *backward) {
    Restorer restorer = {self, frame, .stored = known};
    Variables fields = fields_of(self, saved);
    Map atoms = {0};
    EACH(i, fields)
        map_set_address(&atoms, fields.items[i], emit_field(self, record, i));
    EACH(i, saved)
        map_set_address(&restorer.stored, saved.items[i],
                        map_get_address(&atoms, field_of(self, saved.items[i])));
    return restore_body(&restorer, backward)->operands;
}
