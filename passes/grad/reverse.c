// The backward steps of operators, data and branches. They name the forward variables as if those
// were in scope, and passes/grad/tape.c sees to it that they are.
#include "passes/grad/marks.h"
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// ---- Preparing

static void name_results(Reverser *self, Expr **body) {
    guard_stack((*body)->location);
    Bindings bindings = {0}, old = body_bindings(*body);
    PUSH_ALL(bindings, old);
    Expr *last = body_result(*body);
    if (!is_atom(last) && last->kind != EXPR_CONTINUE && !arms_of(last).count)
        last = bind_value(&bindings, last);
    for (size_t i = 0; i <= bindings.count; i++) {
        Expr *step = i < bindings.count ? bindings.items[i].value : last;
        if (i < bindings.count)
            map_set_address(&self->steps, bindings.items[i].variable, step);
        Slots inner = arms_of(step);
        if (step->kind == EXPR_LOOP)
            PUSH(inner, &step->loop.body);
        EACH(j, inner)
            name_results(self, inner.items[j]);
    }
    *body = expr_block(bindings, last);
}

Expr *prepared(Reverser *self, const Expr *literal, Copier *copier) {
    Expr *copy = copy_expr(copier, literal);
    Bindings whole = {0};
    Expr *result = bind_value(&whole, copy->function.body);
    copy->function.body = expr_block(whole, result);
    normalise_function(copy);
    name_results(self, &copy->function.body);
    return copy;
}

// ---- Nested bodies

static Expr *finish_in_scope(Recorder *recorder, Reverser *self, Expr *tail, void *saved) {
    (void)self, (void)tail;
    return emit_record(recorder, *(Variables *)saved);
}

static void add_atoms(const Leaves *cotangent, Exprs *atoms) {
    if (cotangent && cotangent->atom)
        PUSH(*atoms, cotangent->atom);
    for (size_t i = 0; cotangent && i < cotangent->fields.count; i++)
        add_atoms(cotangent->fields.items[i], atoms);
}

// The body's own bindings stay in scope, so only what its branches bind goes through a record.
void pull_back(Reverser *self, Expr *body, const Leaves *seed) {
    find_activity(&self->activity, body, seed);
    size_t mark = self->trail.count;
    Bindings backward = {0}, *outer = redirect(self, &backward);
    reverse_body(self, body, (Seeds){.result = seed});
    redirect(self, outer);

    Map frame = frame_variables(self, body, (Variables){0});
    Exprs roots = {0};
    size_t kept = mark; // a branch around this must not take the body's variables for outer ones
    for (size_t i = mark; i < self->trail.count; i++) {
        Change change = self->trail.items[i];
        if (map_get_address(&frame, change.variable))
            continue;
        self->trail.items[kept++] = change;
        add_atoms(map_get_address(&self->cotangents, change.variable), &roots);
    }
    self->trail.count = kept;
    prune(&backward, roots);
    Bindings own = body_bindings(body);
    EACH(i, own) {
        const Taped *taped = map_get_address(&self->taped, own.items[i].variable);
        map_set_address(&frame, own.items[i].variable, NULL);
        if (taped)
            map_set_address(&frame, taped->tape, NULL);
    }
    Expr *steps = expr_block(backward, tuple_step((Exprs){0}, body->location));
    Variables saved = needed_variables(&frame, steps);
    share_fields(self, body, saved);
    Expr *forward = record_body(self, body, (Variables){0}, saved, record_type(self, saved),
                                finish_in_scope, &saved);
    own = body_bindings(forward);
    PUSH_ALL(*self->maker.out, own);
    emit_restored(self, &frame, (Map){0}, saved, body_result(forward), steps);
}

// ---- Operators

static void reverse_tensor_operator(Reverser *self, Expr *step, Expr *result,
                                    const Leaves *cotangent) {
    const Operator *row = step->op.row;
    const Expr *holder =
        row->style == OPERANDS_TUPLE ? step_of(&self->steps, step->operands.items[0]) : step;
    Derivation shared = {self->maker, step, holder->operands, .result = result};
    if (row->compose) {
        Bindings steps = {0};
        shared.maker.out = &steps;
        Expr *composed = compose_operator(&shared), *body = expr_block(steps, composed);
        name_results(self, &body);
        pull_back(self, body, cotangent);
        return;
    }
    shared.cotangent = cotangent_atom(self, cotangent, result);
    EACH(i, holder->operands) {
        const Expr *operand = holder->operands.items[i];
        if (operand->kind != EXPR_VARIABLE || !active_leaves(&self->activity, operand->variable) ||
            !derivative_reaches(row, i))
            continue;
        Derivation derivation = shared;
        derivation.operand = i;
        derivation.sum = cotangent_of(self, operand) ? cotangent_of(self, operand)->atom : NULL;
        set_cotangent(self, operand->variable, cotangent_from(self, derive_operator(&derivation)));
    }
}

static bool uses_reference(const Expr *expr) {
    return expr->kind == EXPR_REF_READ || expr->kind == EXPR_REF_WRITE;
}

static void reverse_checkpoint(Reverser *self, const Expr *step, const Leaves *cotangent) {
    const Expr *literal = step_of(&self->steps, step->operands.items[0]);
    if (find_reached(literal, uses_reference))
        fail(step->location,
             "checkpoint cannot run a function again that uses a reference or draws "
             "seeds; give it the values as arguments");
    Function *function = &prepared(self, literal, &(Copier){0})->function;
    Bindings bindings = {0}, own = body_bindings(function->body);
    PUSH(bindings,
         (Binding){function->parameters.items[0], atom_at(step->operands.items[1], step)});
    PUSH_ALL(bindings, own);
    pull_back(self, expr_block(bindings, body_result(function->body)), cotangent);
}

static void reverse_operator(Reverser *self, Expr *step, Expr *result, const Leaves *cotangent) {
    if (mark_of(step) == MARK_CHECKPOINT) {
        reverse_checkpoint(self, step, cotangent);
    } else if (mark_of(step) == MARK_CUSTOM) {
        Expr *literal =
            prepared(self, step_of(&self->steps, step->operands.items[2]), &(Copier){0});
        Expr *given =
            emit_inlined(self, literal, OPERANDS(cotangent_atom(self, cotangent, result)));
        accumulate(self, step->operands.items[1],
                   checked_cotangent(self, given, step->operands.items[1]));
    } else if (!reverse_list_operator(self, step, result, cotangent)) {
        reverse_tensor_operator(self, step, result, cotangent);
    }
}

// ---- Patterns

// The cotangent of what a pattern matched: `sum`, with those of its variables added. A field that
// the arm has not used keeps its part of `sum`, so the backward code for taking a list's head
// does not walk the list.
static const Leaves *reverse_pattern(Reverser *self, const Pattern *pattern, Expr *primal,
                                     const Leaves *sum) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        return cotangent_sum(self, sum, map_get_address(&self->cotangents, pattern->variable));
    Variables variables = {0};
    pattern_variables(pattern, &variables);
    bool is_used = false;
    EACH(i, variables)
        is_used |= map_get_address(&self->cotangents, variables.items[i]) != NULL;
    if (!is_used)
        return sum;
    bool is_tuple = pattern->kind == PATTERN_TUPLE;
    Exprs primals =
        is_tuple ? emit_fields(self, primal) : emit_destructure(self, primal, pattern->constructor);
    Exprs sums =
        !is_tuple && sum ? emit_destructure(self, sum->atom, pattern->constructor) : (Exprs){0};
    Leaves *tuple = NEW(Leaves);
    Exprs fields = {0};
    EACH(i, pattern->fields) {
        const Pattern *field = pattern->fields.items[i];
        if (field->kind == PATTERN_VARIABLE)
            primals.items[i] = expr_variable(field->variable, field->location);
        PUSH(tuple->fields, reverse_pattern(self, field, primals.items[i],
                                            is_tuple ? leaves_field(sum, i)
                                            : sum    ? cotangent_from(self, sums.items[i])
                                                     : NULL));
        if (!is_tuple)
            PUSH(fields,
                 cotangent_atom(self, LAST(tuple->fields), sum ? sums.items[i] : primals.items[i]));
    }
    return is_tuple ? tuple
                    : cotangent_from(
                          self, emit_construct(self, primal->type, pattern->constructor, fields));
}

// ---- Branches

static bool is_live(Expr **body, Seeds seeds) {
    Slots tails = tails_of(body);
    EACH(i, tails)
        if (((*tails.items[i])->kind == EXPR_CONTINUE) == (seeds.next != NULL))
            return true;
    return false;
}

static void reverse_arm(Reverser *self, Expr *branch, size_t arm, Seeds seeds) {
    reverse_body(self, *arms_of(branch).items[arm], seeds);
    Expr *subject = branch->operands.items[0];
    self->maker.location = branch->location;
    if (branch->kind != EXPR_MATCH || subject->kind != EXPR_VARIABLE)
        return;
    const Leaves *before = cotangent_of(self, subject);
    const Leaves *after =
        reverse_pattern(self, branch->match.arms.items[arm].pattern, subject, before);
    if (after != before)
        set_cotangent(self, subject->variable, after);
}

// The leaves in which a cotangent differs from what it was.
static const Leaves *changed_leaves(const Leaves *now, const Leaves *before) {
    if (!now || !before || !now->fields.count)
        return now && before && now->atom == before->atom ? NULL : now;
    Leaves *tuple = NEW(Leaves);
    EACH(i, now->fields)
        PUSH(tuple->fields, changed_leaves(now->fields.items[i], before->fields.items[i]));
    return leaves_or_none(tuple);
}

typedef struct BackwardArm {
    size_t index;
    Bindings steps;
    Map cotangents; // that it has changed
} BackwardArm;

// The variables from outside a branch whose cotangents some arm changes, and in which leaves.
typedef struct Changed {
    Variables variables;
    Map leaves;
} Changed;

// Leaves the cotangents as they were.
static BackwardArm reverse_apart(Reverser *self, Expr *branch, size_t index, Seeds seeds,
                                 const Map *inner, Changed *changed) {
    BackwardArm arm = {.index = index};
    size_t mark = self->trail.count;
    Bindings *outer = redirect(self, &arm.steps);
    reverse_arm(self, branch, index, seeds);
    redirect(self, outer);
    Variables touched = {0};
    while (self->trail.count > mark) {
        Change change = POP(self->trail);
        if (!map_get_address(inner, change.variable) &&
            !map_get_address(&arm.cotangents, change.variable)) {
            map_set_address(&arm.cotangents, change.variable,
                            map_get_address(&self->cotangents, change.variable));
            PUSH(touched, (Variable *)change.variable);
        }
        map_set_address(&self->cotangents, change.variable, change.before);
    }
    EACH(i, touched) {
        Variable *variable = touched.items[i];
        const Leaves *known = map_get_address(&changed->leaves, variable);
        const Leaves *more = changed_leaves(map_get_address(&arm.cotangents, variable),
                                            map_get_address(&self->cotangents, variable));
        if (more && !known)
            PUSH(changed->variables, variable);
        map_set_address(&changed->leaves, variable, leaves_union(known, more));
    }
    return arm;
}

static Expr *finish_arm(Reverser *self, BackwardArm *arm, const Changed *changed) {
    Bindings *outer = redirect(self, &arm->steps);
    Exprs atoms = {0};
    EACH(i, changed->variables) {
        Variable *variable = changed->variables.items[i];
        const Leaves *own = map_get_address(&arm->cotangents, variable);
        flatten(self, own ? own : map_get_address(&self->cotangents, variable),
                map_get_address(&changed->leaves, variable),
                expr_variable(variable, self->maker.location), &atoms);
    }
    redirect(self, outer);
    return expr_block(arm->steps, tuple_step(atoms, self->maker.location));
}

// Whether the branch took that arm.
static Expr *emit_test(Reverser *self, const Expr *branch, size_t arm) {
    if (branch->kind == EXPR_IF)
        return atom_at(branch->operands.items[0], branch);
    Variable *choice = map_get_address(&self->choices, branch);
    if (!choice) {
        choice = variable_new("arm", branch->location, type_tensor(DTYPE_INT32, 0, NULL));
        map_set_address(&self->choices, branch, choice);
    }
    return make_with_integer(self->maker, SCALAR_EQUAL, expr_variable(choice, branch->location),
                             (int64_t)arm);
}

// The backward code takes the same arm, and gives the cotangents that it has changed.
static void reverse_branch(Reverser *self, Expr *branch, Seeds seeds) {
    Slots slots = arms_of(branch);
    VECTOR(size_t) live = {0};
    EACH(i, slots)
        if (is_live(slots.items[i], seeds))
            PUSH(live, i);
    if (live.count == 1)
        reverse_arm(self, branch, live.items[0], seeds);
    if (live.count <= 1)
        return;
    Map inner = frame_variables(self, branch, (Variables){0});
    Changed changed = {0};
    BackwardArm *arms = NEW_ARRAY(BackwardArm, live.count);
    EACH(i, live)
        arms[i] = reverse_apart(self, branch, live.items[i], seeds, &inner, &changed);
    Exprs results = {0};
    EACH(i, changed.variables)
        add_leaf_variables(map_get_address(&changed.leaves, changed.variables.items[i]),
                           changed.variables.items[i]->type, branch->location, &results);
    if (!results.count)
        return;
    const Type *type = tuple_step(results, branch->location)->type;
    Expr *step = finish_arm(self, &arms[live.count - 1], &changed);
    for (size_t i = live.count - 1; i-- > 0;) {
        Expr *parts[] = {emit_test(self, branch, arms[i].index),
                         finish_arm(self, &arms[i], &changed), step};
        step = expr_with(EXPR_IF, branch->location, type, 3, parts);
    }
    Expr **cursor = emit_fields(self, bind_value(self->maker.out, step)).items;
    EACH(i, changed.variables) {
        Variable *variable = changed.variables.items[i];
        set_cotangent(self, variable,
                      leaves_union(unflatten(map_get_address(&changed.leaves, variable), &cursor),
                                   map_get_address(&self->cotangents, variable)));
    }
}

// ---- Bodies

static void reverse_binding(Reverser *self, Binding binding, const Leaves *cotangent) {
    Expr *step = binding.value, *const *operands = step->operands.items;
    Exprs fields = {0};
    switch (step->kind) {
    case EXPR_VARIABLE: accumulate(self, step, cotangent); break;
    case EXPR_CHECK: accumulate(self, operands[0], cotangent); break;
    case EXPR_FIELD:
        accumulate(self, operands[0],
                   leaves_in_field(operands[0]->type->parts.count, step->field, cotangent));
        break;
    case EXPR_TUPLE:
        EACH(i, step->operands)
            accumulate(self, operands[i], leaves_field(cotangent, i));
        break;
    case EXPR_CONSTRUCT:
        fields = emit_destructure(self, cotangent->atom, step->constructor);
        EACH(i, fields)
            accumulate(self, operands[i], cotangent_from(self, fields.items[i]));
        break;
    case EXPR_OPERATOR:
        reverse_operator(self, step, expr_variable(binding.variable, step->location), cotangent);
        break;
    case EXPR_IF:
    case EXPR_MATCH: reverse_branch(self, step, (Seeds){.result = cotangent}); break;
    case EXPR_LOOP: reverse_loop(self, binding, cotangent); break;
    case EXPR_CALL: reverse_call(self, binding, cotangent); break;
    case EXPR_FUNCTION: break; // only a call could use it, and that has been refused
    case EXPR_CONSTANT:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_BLOCK:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE:
    case EXPR_CONTINUE: UNREACHABLE();
    }
}

void reverse_body(Reverser *self, Expr *body, Seeds seeds) {
    guard_stack(body->location);
    Location outer = self->maker.location;
    Expr *last = body_result(body);
    self->maker.location = last->location;
    if (is_atom(last))
        accumulate(self, last, seeds.result);
    else if (last->kind != EXPR_CONTINUE)
        reverse_branch(self, last, seeds);
    for (size_t i = 0; last->kind == EXPR_CONTINUE && seeds.next && i < last->operands.count; i++)
        accumulate(self, last->operands.items[i], seeds.next[i]);
    Bindings bindings = body_bindings(body);
    for (size_t i = bindings.count; i-- > 0;) {
        const Leaves *cotangent = map_get_address(&self->cotangents, bindings.items[i].variable);
        self->maker.location = bindings.items[i].value->location;
        if (cotangent)
            reverse_binding(self, bindings.items[i], cotangent);
    }
    self->maker.location = outer;
}
