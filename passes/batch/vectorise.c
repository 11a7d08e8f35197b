// The vectoriser's values, and the steps that hold no other steps.
#include "base/error.h"
#include "passes/batch/vectorise_parts.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"

// ---- Values

static bool is_indexed(const Vectoriser *self, const Type *type) {
    return type->kind == TYPE_DATA && type->data.declaration == self->indexed_type;
}

static const Type *stack_type(const Vectoriser *self, const Type *type, int *budget) {
    if (type->kind == TYPE_TENSOR)
        return stacked_tensor_type(type);
    if (is_indexed(self, type))
        return type_tensor(DTYPE_INT64, 0, NULL);
    if (type->kind != TYPE_TUPLE && !type_is_list(type))
        return NULL;
    Type *stacked = duplicate(type, sizeof *type);
    stacked->parts = (Types){0};
    EACH(i, type->parts) {
        PUSH(stacked->parts, --*budget < 0 ? NULL : stack_type(self, type->parts.items[i], budget));
        if (!LAST(stacked->parts))
            return NULL;
    }
    return stacked;
}

const Type *stacked_type(const Vectoriser *self, const Type *type) {
    return stack_type(self, type, &(int){TYPE_PART_LIMIT});
}

const Batched *batched_uniform(Expr *atom) {
    return NEW_WITH(Batched, BATCHED_UNIFORM, atom->type, .atom = atom);
}

const Batched *batched_opaque(void) {
    static const Batched opaque = {.kind = BATCHED_OPAQUE};
    return &opaque;
}

Batched *batched_stacked(Vectoriser *self, const Type *type, Expr *atom) {
    if (type->kind == TYPE_TENSOR) {
        self->has_unknown_size |= !type_is_static(type);
        if (type_known_count(type) > self->widest)
            self->widest = type_known_count(type);
    }
    return atom ? NEW_WITH(Batched, BATCHED_STACKED, type, atom, .batch = self->batch) : NULL;
}

const Batched *batched_of(const Vectoriser *self, const Expr *atom) {
    const Batched *value = entry_for(&self->values, atom);
    return value ? value : batched_uniform(atom_at(atom, atom));
}

// A tuple of uniform fields is itself made uniform.
bool is_uniform(const Batched *value) { return value->kind == BATCHED_UNIFORM; }

const Batched *batched_field(Vectoriser *self, const Batched *tuple, size_t index) {
    if (tuple->kind == BATCHED_TUPLE)
        return tuple->fields.items[index];
    Batched *field = duplicate(tuple, sizeof *tuple);
    field->type = tuple->type->parts.items[index];
    field->atom = bind_value(self->maker.out, field_step(tuple->atom, index));
    return field;
}

// Takes the rows of `batch` from a tensor that has those of a batch around it.
static Expr *narrow_to(Maker maker, const Batch *batch, const Batched *tensor) {
    if (batch == tensor->batch)
        return tensor->atom;
    return make_rows_at(maker, narrow_to(maker, batch->parent, tensor), batch->members);
}

Expr *stacked_atom(Vectoriser *self, const Batched *value) {
    if (value->kind == BATCHED_OPAQUE || !stacked_type(self, value->type))
        return NULL;
    if (value->kind == BATCHED_STACKED &&
        (value->batch == self->batch || is_indexed(self, value->type)))
        return value->atom;
    if (value->type->kind == TYPE_TENSOR)
        return is_uniform(value) ? make_stacked(self->maker, value->atom, self->batch->count)
                                 : narrow_to(self->maker, self->batch, value);
    if (value->type->kind != TYPE_TUPLE)
        return NULL;
    Exprs fields = {0};
    EACH(i, value->type->parts) {
        PUSH(fields, stacked_atom(self, batched_field(self, value, i)));
        if (!LAST(fields))
            return NULL;
    }
    return bind_value(self->maker.out, tuple_step(fields, self->maker.location));
}

Expr *batched_atom(Vectoriser *self, const Batched *value, bool is_stacked) {
    Expr *atom = is_stacked ? stacked_atom(self, value) : value->atom;
    return atom ? atom_at(atom, atom) : NULL;
}

const Batch *batch_under_mask(Vectoriser *self, Expr *mask) {
    Expr *members = make_members(self->maker, mask);
    Expr *count = make_cast(self->maker, make_size(self->maker, members, 0), DTYPE_INT32);
    return NEW_WITH(Batch, count, self->batch, members);
}

// ---- Operators

// An operator that has no batching rule is applied to one item after another:
//
//     loop (%i = 0, %ys = zeros(shape=[0, 4])) {
//       if (%i < %count) { continue(%i + 1, concatenate((%ys, expand_dims(f(%xs[%i]))))) }
//       else { %ys }
//     }
static Expr *apply_to_each(const Batching *batching) {
    const Expr *use = batching->use;
    if (!type_is_static(use->type) || has_trait(use, TRAIT_MEASURE) ||
        (use->op.row->style != OPERANDS_TENSORS && use->op.row->style != OPERANDS_TUPLE))
        return NULL;
    Location location = use->location;
    Bindings header = {0}, work = {0};
    Maker inside = {&work, location};
    Expr *index = expr_variable(variable_new("item", location, batching->count->type), location);
    Expr *results = expr_variable(variable_new("results", location, batching->type), location);
    Exprs operands = {0};
    EACH(i, batching->operands) {
        Expr *operand = batching->operands.items[i];
        PUSH(operands, batching->is_stacked[i] ? make_rows_at(inside, operand, index) : operand);
    }
    Expr *result = make_new_axes(inside, make_like(inside, use, operands, NO_ATTRIBUTES), 0, 1);
    Expr *longer = make_appended(inside, results, result);
    if (!longer)
        return NULL;
    Expr *next[] = {make_with_integer(inside, SCALAR_ADD, index, 1), longer};
    Expr *arms[] = {make_scalar((Maker){&header, location}, SCALAR_LESS, index, batching->count),
                    expr_block(work, expr_with(EXPR_CONTINUE, location, batching->type, 2, next)),
                    results};
    Expr *first[] = {integer_constant(DTYPE_INT32, 0, location),
                     make_zeros(batching->maker, batching->type)};
    Expr *loop = expr_with(EXPR_LOOP, location, batching->type, 2, first);
    PUSH(loop->loop.variables, index->variable);
    PUSH(loop->loop.variables, results->variable);
    loop->loop.body = expr_block(header, expr_with(EXPR_IF, location, batching->type, 3, arms));
    return bind_value(batching->maker.out, loop);
}

static const Batched *vectorise_operator(Vectoriser *self, const Expr *step, const Batched *all) {
    if (step->op.row->style == OPERANDS_TUPLE)
        all = all->fields.items[0];
    size_t count = all->kind == BATCHED_TUPLE ? all->fields.count : all->type->parts.count;
    bool *is_stacked = NEW_ARRAY(bool, count), has_uniform = false;
    Batching batching = {self->maker, step, .is_stacked = is_stacked, .count = self->batch->count,
                         .type = stacked_type(self, step->type)};
    for (size_t i = 0; i < count; i++) {
        const Batched *operand = batched_field(self, all, i);
        is_stacked[i] = !is_uniform(operand);
        has_uniform |= !is_stacked[i];
        PUSH(batching.operands, batched_atom(self, operand, is_stacked[i]));
        if (!LAST(batching.operands) || !batching.type)
            return NULL;
    }
    Batching attempt = batching; // a rule may change its operands
    attempt.operands.items = duplicate(batching.operands.items, count * sizeof(Expr *));
    Expr *atom = batch_operator(&attempt);
    if (atom && type_equal(atom->type, step->type))
        return batched_uniform(atom);
    self->repeats_work |= !atom;
    bool shares_a_factor = atom && has_uniform && has_trait(step, TRAIT_PRODUCT);
    Batched *result = batched_stacked(self, step->type, atom ? atom : apply_to_each(&batching));
    if (result)
        result->follows_product = shares_a_factor || all->follows_product;
    self->shares_a_factor |= shares_a_factor;
    return result;
}

// ---- Steps

// The step's operands, as a tuple; NULL if one of them is opaque.
static Batched *operands_of(const Vectoriser *self, const Expr *step, bool *are_uniform) {
    Batched *all = NEW_WITH(Batched, BATCHED_TUPLE, .type = step->type);
    *are_uniform = true;
    EACH(i, step->operands) {
        const Batched *operand = batched_of(self, step->operands.items[i]);
        if (operand->kind == BATCHED_OPAQUE)
            return NULL;
        PUSH(all->fields, operand);
        *are_uniform &= is_uniform(operand);
        all->follows_product |= operand->follows_product;
    }
    return all;
}

// The same step, on the operands' atoms.
static Expr *rebuild(Vectoriser *self, const Expr *step, const Batched *all, bool is_stacked) {
    Expr *copy = duplicate(step, sizeof *step);
    copy->type = is_stacked ? stacked_type(self, step->type) : step->type;
    copy->operands = (Exprs){0};
    EACH(i, all->fields) {
        PUSH(copy->operands, batched_atom(self, all->fields.items[i], is_stacked));
        if (!LAST(copy->operands))
            return NULL;
    }
    return copy->type ? bind_value(self->maker.out, copy) : NULL;
}

static const Batched *vectorise_flat_step(Vectoriser *self, const Expr *step) {
    bool are_uniform;
    bool is_assertion = self->is_independent && step->kind == EXPR_OPERATOR && step->op.row->batch;
    const Batched *all =
        is_repeatable(step) || is_assertion ? operands_of(self, step, &are_uniform) : NULL;
    if (!all || step->kind == EXPR_CHECK)
        return NULL;
    const Expr *admitted = may_fault(step) ? self->admit_fault(self, step, are_uniform) : step;
    if (!admitted)
        return NULL;
    // Nil is taken to be stacked, so that stacked items can be put on it.
    bool is_list =
        step->kind == EXPR_CONSTRUCT && type_is_list(step->type) && stacked_type(self, step->type);
    if (are_uniform && !(is_list && !step->operands.count))
        return batched_uniform(rebuild(self, admitted, all, false));
    if (step->kind == EXPR_OPERATOR)
        return vectorise_operator(self, admitted, all);
    if (step->kind == EXPR_FIELD)
        return batched_field(self, all->fields.items[0], step->field);
    if (step->kind == EXPR_TUPLE)
        return all;
    return is_list ? batched_stacked(self, step->type, rebuild(self, step, all, true)) : NULL;
}

const Batched *vectorise_step(Vectoriser *self, const Expr *step) {
    guard_stack(step->location);
    if (!self->fuel)
        return NULL;
    self->fuel--;
    if (is_atom(step))
        return batched_of(self, step);
    self->maker.location = step->location;
    const Batched *result;
    if (self->intercept && self->intercept(self, step, &result))
        return result;
    bool is_control = step->kind == EXPR_IF || step->kind == EXPR_MATCH || step->kind == EXPR_LOOP;
    return is_control ? vectorise_control(self, step) : vectorise_flat_step(self, step);
}

bool vectorise_bindings(Vectoriser *self, const Expr *body) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        const Batched *value = vectorise_step(self, bindings.items[i].value);
        if (!value)
            return false;
        map_set_address(&self->values, bindings.items[i].variable, value);
    }
    return true;
}

const Batched *vectorise_body(Vectoriser *self, const Expr *body) {
    const Batched *result =
        vectorise_bindings(self, body) ? vectorise_step(self, body_result((Expr *)body)) : NULL;
    return result && result->kind != BATCHED_OPAQUE ? result : NULL;
}
