// The vectoriser's branches and loops.
//
// Where control flow is uniform, the `if`, match or loop stays, and holds stacked values. Where
// items diverge at an `if`, a mask says which item takes which arm.
#include "passes/batch/vectorise_parts.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// ---- Divergent control flow

// Whether running the arm for all items is harmless, and faster than picking out its own.
static bool is_cheap(const Expr *arm) {
    Bindings bindings = body_bindings(arm);
    for (size_t i = 0; i <= bindings.count; i++) {
        const Expr *step = i < bindings.count ? bindings.items[i].value : body_result((Expr *)arm);
        if (step->kind == EXPR_IF
                ? !is_cheap(step->operands.items[1]) || !is_cheap(step->operands.items[2])
                : may_fault(step) || (step->kind == EXPR_OPERATOR && step->op.row->terms))
            return false;
    }
    return true;
}

typedef struct Fork {
    Expr *mask;
    const Batch *batches[2]; // that ran the two arms
    Expr *order;             // where each item is among the arms' results, or NULL if both ran all
} Fork;

static Expr *arm_rows(Vectoriser *self, const Fork *fork, size_t arm, const Batched *tensor) {
    if (!fork->order && is_uniform(tensor))
        return tensor->atom;
    const Batch *whole = self->batch;
    self->batch = fork->batches[arm];
    Expr *rows = stacked_atom(self, tensor);
    self->batch = whole;
    return rows;
}

// The arms' results must have one shape, which only their types can promise.
static const Batched *join_arms(Vectoriser *self, const Fork *fork, const Type *type,
                                const Batched *yes, const Batched *no) {
    Batched *joined = NULL;
    if (!fork->order && yes->atom && no->atom && referent(yes->atom) &&
        referent(yes->atom) == referent(no->atom))
        return yes;
    if (type->kind == TYPE_TUPLE && stacked_type(self, type)) {
        joined = NEW_WITH(Batched, BATCHED_TUPLE, .type = type);
        EACH(i, type->parts) {
            const Batched *first = batched_field(self, yes, i),
                          *second = batched_field(self, no, i);
            PUSH(joined->fields, join_arms(self, fork, type->parts.items[i], first, second));
            if (!LAST(joined->fields))
                return NULL;
        }
    } else if (type_is_static(type) && stacked_type(self, type)) {
        Maker maker = self->maker;
        Expr *first = arm_rows(self, fork, 0, yes), *second = arm_rows(self, fork, 1, no);
        joined = batched_stacked(
            self, type,
            fork->order ? make_rows_at(maker, make_appended(maker, first, second), fork->order)
                        : make_where(maker, make_new_axes(maker, fork->mask, 1, type->tensor.rank),
                                     first, second));
    }
    if (joined)
        joined->follows_product = yes->follows_product || no->follows_product;
    return joined;
}

static Expr *no_rows(Maker maker, const Type *stacked) {
    Exprs fields = {0};
    for (size_t i = 0; stacked->kind == TYPE_TUPLE && i < stacked->parts.count; i++) {
        PUSH(fields, no_rows(maker, stacked->parts.items[i]));
        if (!LAST(fields))
            return NULL;
    }
    return stacked->kind == TYPE_TUPLE ? bind_value(maker.out, tuple_step(fields, maker.location))
           : stacked->kind == TYPE_TENSOR ? make_zeros(maker, stacked)
                                          : NULL;
}

// Passes over an arm that no item takes, where even a uniform step might fault.
static const Batched *vectorise_if_taken(Vectoriser *self, const Expr *arm, const Type *type) {
    Bindings taken = {0}, passed = {0}, *outer = self->maker.out;
    self->maker.out = &taken;
    const Batched *result = vectorise_body(self, arm);
    Expr *rows = result ? batched_atom(self, result, true) : NULL;
    self->maker.out = outer;
    const Type *stacked = stacked_type(self, type);
    Expr *none = rows && stacked ? no_rows((Maker){&passed, arm->location}, stacked) : NULL;
    if (!none)
        return NULL;
    Expr *parts[] = {make_with_integer(self->maker, SCALAR_GREATER, self->batch->count, 0),
                     expr_block(taken, rows), expr_block(passed, none)};
    Batched *guarded = batched_stacked(
        self, type, bind_value(outer, expr_with(EXPR_IF, arm->location, stacked, 3, parts)));
    guarded->follows_product = result->follows_product;
    return guarded;
}

static const Batched *vectorise_fork(Vectoriser *self, const Expr *step, const Batched *condition) {
    Maker maker = self->maker;
    const Batch *whole = self->batch;
    Expr *const *arms = step->operands.items + 1;
    Fork fork = {stacked_atom(self, condition), .batches = {whole, whole}};
    if (!fork.mask || !type_is_scalar(condition->type))
        return NULL;
    if (!is_cheap(arms[0]) || !is_cheap(arms[1])) {
        Expr *others = make_scalar(maker, SCALAR_NOT, fork.mask, NULL);
        fork.batches[0] = batch_under_mask(self, fork.mask);
        fork.batches[1] = batch_under_mask(self, others);
        Expr *behind = make_scalar(maker, SCALAR_ADD, make_member_places(maker, others),
                                   fork.batches[0]->count);
        self->repeats_work = true;
        fork.order = make_where(maker, fork.mask, make_member_places(maker, fork.mask), behind);
    }
    const Batched *results[2];
    for (size_t arm = 0; arm < 2; arm++) {
        self->batch = fork.batches[arm];
        results[arm] = self->is_independent && !is_cheap(arms[arm])
                           ? vectorise_if_taken(self, arms[arm], step->type)
                           : vectorise_body(self, arms[arm]);
        self->batch = whole;
        if (!results[arm])
            return NULL;
    }
    return join_arms(self, &fork, step->type, results[0], results[1]);
}

// ---- Uniform control flow

// An exit from a body: a result, or a `continue`. Its last step is emitted once all exits are
// known, since a value that is stacked at one exit must be stacked at all.
typedef struct Exit {
    Expr *block;
    const Expr *step;
    const Batched *result; // NULL for an EXPR_CONTINUE
} Exit;

typedef VECTOR(Exit) Exits;

static Expr *vectorise_arm(Vectoriser *self, const Expr *body, Exits *exits);

static Variable *vectorise_variable(Vectoriser *self, const Variable *old, bool is_stacked) {
    const Type *type = is_stacked ? stacked_type(self, old->type) : old->type;
    if (!type)
        return NULL;
    Expr *atom = expr_variable(variable_new(old->name, old->location, type), old->location);
    map_set_address(&self->values, old,
                    is_stacked ? batched_stacked(self, old->type, atom) : batched_uniform(atom));
    return atom->variable;
}

// Of a stacked value's constructors, only those of lists are the same in all items.
static Pattern *vectorise_pattern(Vectoriser *self, const Pattern *old, bool is_stacked) {
    if (is_stacked && old->kind == PATTERN_CONSTRUCTOR && !old->constructor->owner->is_list)
        return NULL;
    Pattern *pattern = duplicate(old, sizeof *old);
    pattern->fields = (__typeof__(pattern->fields)){0};
    EACH(i, old->fields) {
        PUSH(pattern->fields, vectorise_pattern(self, old->fields.items[i], is_stacked));
        if (!LAST(pattern->fields))
            return NULL;
    }
    if (old->kind == PATTERN_VARIABLE)
        pattern->variable = vectorise_variable(self, old->variable, is_stacked);
    return old->kind != PATTERN_VARIABLE || pattern->variable ? pattern : NULL;
}

// Whether it is an `if` or a match at which all items take the same arm.
static bool is_common_branch(const Vectoriser *self, const Expr *step) {
    if (step->kind != EXPR_IF && step->kind != EXPR_MATCH)
        return false;
    const Batched *subject = batched_of(self, step->operands.items[0]);
    return step->kind == EXPR_IF ? is_uniform(subject) : subject->kind != BATCHED_OPAQUE;
}

static Expr *vectorise_branch(Vectoriser *self, const Expr *old, Exits *exits) {
    const Batched *subject = batched_of(self, old->operands.items[0]);
    Expr *atom = batched_atom(self, subject, !is_uniform(subject));
    if (!atom || (old->kind == EXPR_MATCH && old->match.is_partial && !self->is_independent))
        return NULL;
    Expr *step = expr_with(old->kind, old->location, NULL, 1, &atom);
    if (old->kind == EXPR_MATCH)
        step->match.is_partial = old->match.is_partial;
    Slots arms = arms_of((Expr *)old);
    EACH(i, arms) {
        Pattern *pattern =
            old->kind == EXPR_MATCH
                ? vectorise_pattern(self, old->match.arms.items[i].pattern, !is_uniform(subject))
                : NULL;
        Expr *body =
            pattern || old->kind == EXPR_IF ? vectorise_arm(self, *arms.items[i], exits) : NULL;
        if (!body)
            return NULL;
        if (pattern)
            PUSH(step->match.arms, (Arm){pattern, body});
        else
            PUSH(step->operands, body);
    }
    return step;
}

static Expr *vectorise_arm(Vectoriser *self, const Expr *body, Exits *exits) {
    Expr *block = expr_new(EXPR_BLOCK, body->location, NULL);
    const Expr *last = body_result((Expr *)body);
    Bindings *outer = self->maker.out;
    self->maker.out = &block->block.bindings;
    bool is_done = vectorise_bindings(self, body);
    if (is_done && is_common_branch(self, last)) {
        block->block.result = vectorise_branch(self, last, exits);
        is_done = block->block.result;
    } else if (is_done) {
        const Batched *result = last->kind == EXPR_CONTINUE ? NULL : vectorise_body(self, last);
        PUSH(*exits, (Exit){block, last, result});
        is_done = result || last->kind == EXPR_CONTINUE;
    }
    self->maker.out = outer;
    return is_done ? block : NULL;
}

// The values that a loop starts or continues with.
static bool pass_values(Vectoriser *self, const Expr *old, const bool *is_stacked, Expr *step) {
    EACH(i, old->operands) {
        PUSH(step->operands,
             batched_atom(self, batched_of(self, old->operands.items[i]), is_stacked[i]));
        if (!LAST(step->operands))
            return false;
    }
    return true;
}

// Notes the variables for which `step` has a value that is not uniform. Returns whether any is new.
static bool note_stacked(const Vectoriser *self, const Expr *step, bool *is_stacked) {
    bool has_changed = false;
    EACH(i, step->operands) {
        bool differs = !is_uniform(batched_of(self, step->operands.items[i]));
        has_changed |= differs && !is_stacked[i];
        is_stacked[i] |= differs;
    }
    return has_changed;
}

// A variable is taken to be uniform until an iteration gives it a value that is not.
static Expr *vectorise_loop(Vectoriser *self, const Expr *old, bool *is_stacked, Exits *exits) {
    Expr *loop = expr_new(EXPR_LOOP, old->location, NULL);
    note_stacked(self, old, is_stacked);
    for (bool has_changed = true; has_changed;) {
        exits->count = loop->loop.variables.count = 0;
        EACH(i, old->loop.variables) {
            PUSH(loop->loop.variables,
                 vectorise_variable(self, old->loop.variables.items[i], is_stacked[i]));
            if (!LAST(loop->loop.variables))
                return NULL;
        }
        loop->loop.body = vectorise_arm(self, old->loop.body, exits);
        if (!loop->loop.body)
            return NULL;
        has_changed = false;
        EACH(i, *exits)
            has_changed |=
                !exits->items[i].result && note_stacked(self, exits->items[i].step, is_stacked);
    }
    return pass_values(self, old, is_stacked, loop) ? loop : NULL;
}

static bool finish_exit(Vectoriser *self, Exit exit, const bool *is_stacked, bool stacks_result) {
    Bindings *outer = self->maker.out;
    self->maker.out = &exit.block->block.bindings;
    Expr *last = exit.result ? batched_atom(self, exit.result, stacks_result)
                             : expr_new(EXPR_CONTINUE, exit.step->location, NULL);
    bool is_done = last && (exit.result || pass_values(self, exit.step, is_stacked, last));
    exit.block->block.result = last;
    self->maker.out = outer;
    return is_done;
}

static const Batched *vectorise_uniform_control(Vectoriser *self, const Expr *old) {
    Exits exits = {0};
    bool *is_stacked = NEW_ARRAY(bool, old->operands.count), stacks_result = false,
         follows_product = false;
    Expr *step = old->kind == EXPR_LOOP ? vectorise_loop(self, old, is_stacked, &exits)
                                        : vectorise_branch(self, old, &exits);
    EACH(i, exits) {
        const Batched *result = exits.items[i].result;
        if (!result && old->kind != EXPR_LOOP) // it continues a loop whose items have diverged
            return NULL;
        stacks_result |= result && !is_uniform(result);
        follows_product |= result && result->follows_product;
    }
    const Type *type = stacks_result ? stacked_type(self, old->type) : old->type;
    if (!step || !type)
        return NULL;
    EACH(i, exits)
        if (!finish_exit(self, exits.items[i], is_stacked, stacks_result))
            return NULL;
    set_result_type(step, type);
    Expr *atom = bind_value(self->maker.out, step);
    if (!stacks_result)
        return batched_uniform(atom);
    Batched *result = batched_stacked(self, old->type, atom);
    result->follows_product = follows_product;
    return result;
}

const Batched *vectorise_control(Vectoriser *self, const Expr *old) {
    if (old->kind != EXPR_LOOP && !is_common_branch(self, old))
        return old->kind == EXPR_IF
                   ? vectorise_fork(self, old, batched_of(self, old->operands.items[0]))
                   : NULL;
    bool repeated_work = self->repeats_work;
    const Batched *result = vectorise_uniform_control(self, old);
    if (result || old->kind != EXPR_LOOP || !self->is_independent)
        return result;
    self->repeats_work = repeated_work;
    return vectorise_diverging(self, old);
}
