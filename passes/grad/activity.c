#include "passes/grad/activity.h"

#include "base/error.h"
#include "lang/free.h"
#include "ops/derivative.h"
#include "passes/grad/marks.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// ---- Leaves

static const Leaves LEAF = {0};

const Leaves *leaves_or_none(const Leaves *tuple) {
    EACH(i, tuple->fields)
        if (tuple->fields.items[i])
            return tuple;
    return NULL;
}

const Leaves *leaves_in_field(size_t count, size_t index, const Leaves *field) {
    Leaves *tuple = NEW(Leaves);
    for (size_t i = 0; field && i < count; i++)
        PUSH(tuple->fields, i == index ? field : NULL);
    return leaves_or_none(tuple);
}

const Leaves *leaves_within(const Leaves *a, const Leaves *b) {
    if (!a || !b || !a->fields.count)
        return b ? a : NULL;
    Leaves *tuple = NEW(Leaves);
    EACH(i, a->fields)
        PUSH(tuple->fields, leaves_within(a->fields.items[i], b->fields.items[i]));
    return leaves_or_none(tuple);
}

const Leaves *leaves_union(const Leaves *a, const Leaves *b) {
    if (!a || !b)
        return a ? a : b;
    Leaves *tuple = NEW(Leaves);
    bool has_more = false;
    EACH(i, a->fields) {
        PUSH(tuple->fields, leaves_union(a->fields.items[i], b->fields.items[i]));
        has_more |= LAST(tuple->fields) != a->fields.items[i];
    }
    return has_more ? tuple : a;
}

static bool finds_floats(const Type *type, Map *seen) {
    guard_stack(type->location);
    if (type->kind == TYPE_TENSOR)
        return dtype_is_float(type->tensor.dtype);
    if (type->kind == TYPE_FUNCTION || type->kind == TYPE_REF)
        return type->kind == TYPE_FUNCTION;
    EACH(i, type->parts)
        if (finds_floats(type->parts.items[i], seen))
            return true;
    if (type->kind != TYPE_DATA || !map_add_address(seen, type->data.declaration))
        return false;
    EACH(i, type->data.declaration->constructors)
        if (finds_floats(type_tuple(type->data.declaration->constructors.items[i]->fields), seen))
            return true;
    return false;
}

bool holds_floats(const Type *type) { return finds_floats(type, &(Map){0}); }

const Leaves *float_leaves(const Type *type) {
    if (type->kind != TYPE_TUPLE)
        return holds_floats(type) ? &LEAF : NULL;
    guard_stack(type->location);
    Leaves *tuple = NEW(Leaves);
    EACH(i, type->parts)
        PUSH(tuple->fields, float_leaves(type->parts.items[i]));
    return leaves_or_none(tuple);
}

const Leaves *varied_leaves(const Activity *self, const Expr *atom) {
    return entry_for(&self->varied, atom);
}

const Leaves *active_leaves(const Activity *self, const Variable *variable) {
    return map_get_address(&self->active, variable);
}

static void add_leaves(Activity *self, Map *map, const Variable *variable, const Leaves *leaves) {
    const Leaves *old = map_get_address(map, variable), *both = leaves_union(old, leaves);
    if (both != old)
        map_set_address(map, variable, both);
    self->has_changed |= both != old;
}

// Whether the step's result may follow from that operand.
static bool reaches(const Expr *step, size_t operand) {
    if (step->kind != EXPR_OPERATOR)
        return true;
    if (mark_of(step) == MARK_STOP || mark_of(step) == MARK_CUSTOM)
        return mark_of(step) == MARK_CUSTOM && operand == 1;
    return step->op.row->style != OPERANDS_TENSORS || derivative_reaches(step->op.row, operand);
}

// ---- Varied

static bool stores_floats(const Expr *expr) {
    return (expr->kind == EXPR_REF_NEW || expr->kind == EXPR_REF_WRITE) &&
           holds_floats(LAST(expr->operands)->type);
}

static void refuse_store(const Expr *store) {
    if (store)
        fail(store->location,
             "a gradient cannot pass through a reference that other functions see; "
             "pass the value on as an argument or a result");
}

static void vary_pattern(Activity *self, const Pattern *pattern, const Leaves *leaves,
                         bool is_data) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        add_leaves(self, &self->varied, pattern->variable,
                   is_data ? float_leaves(pattern->variable->type) : leaves);
    is_data |= pattern->kind == PATTERN_CONSTRUCTOR && leaves;
    EACH(i, pattern->fields)
        vary_pattern(self, pattern->fields.items[i],
                     is_data || pattern->kind != PATTERN_TUPLE ? NULL : leaves_field(leaves, i),
                     is_data);
}

static const Leaves *vary_body(Activity *self, Expr *body, const Expr *loop);

static const Leaves *vary_operands(Activity *self, const Expr *step) {
    bool is_varied = false;
    EACH(i, step->operands)
        is_varied |= varied_leaves(self, step->operands.items[i]) && reaches(step, i);
    if (is_varied && step->kind != EXPR_OPERATOR)
        refuse_store(find_newly_reached(step, stores_floats, &self->storing_none));
    return is_varied ? float_leaves(step->type) : NULL;
}

static const Leaves *vary_step(Activity *self, Expr *step, const Expr *loop) {
    guard_stack(step->location);
    Expr *const *operands = step->operands.items;
    const Leaves *leaves = NULL;
    if (step->kind == EXPR_LOOP)
        loop = step;
    if (loop && (step->kind == EXPR_LOOP || step->kind == EXPR_CONTINUE)) {
        EACH(i, step->operands)
            add_leaves(self, &self->varied, loop->loop.variables.items[i],
                       varied_leaves(self, operands[i]));
        return step == loop ? vary_body(self, step->loop.body, loop) : NULL;
    }
    Slots arms = arms_of(step);
    EACH(i, arms) {
        if (step->kind == EXPR_MATCH)
            vary_pattern(self, step->match.arms.items[i].pattern, varied_leaves(self, operands[0]),
                         false);
        leaves = leaves_union(leaves, vary_body(self, *arms.items[i], loop));
    }
    if (arms.count || is_atom(step))
        return arms.count ? leaves : varied_leaves(self, step);
    if (step->kind == EXPR_FIELD || step->kind == EXPR_CHECK) {
        leaves = varied_leaves(self, operands[0]);
        return step->kind == EXPR_FIELD ? leaves_field(leaves, step->field) : leaves;
    }
    if (step->kind == EXPR_TUPLE) {
        Leaves *tuple = NEW(Leaves);
        EACH(i, step->operands)
            PUSH(tuple->fields, varied_leaves(self, operands[i]));
        return leaves_or_none(tuple);
    }
    if (step->kind != EXPR_FUNCTION)
        return vary_operands(self, step);
    Variables captured = free_variables(step);
    EACH(i, captured)
        leaves = map_get_address(&self->varied, captured.items[i]) ? &LEAF : leaves;
    return leaves;
}

static const Leaves *vary_body(Activity *self, Expr *body, const Expr *loop) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings)
        add_leaves(self, &self->varied, bindings.items[i].variable,
                   vary_step(self, bindings.items[i].value, loop));
    return vary_step(self, body_result(body), loop);
}

// ---- Active

static void use_variable(Activity *self, const Variable *variable, const Leaves *leaves) {
    add_leaves(self, &self->active, variable,
               leaves_within(map_get_address(&self->varied, variable), leaves));
}

static void use_atom(Activity *self, const Expr *atom, const Leaves *leaves) {
    if (atom->kind == EXPR_VARIABLE)
        use_variable(self, atom->variable, leaves);
}

static const Leaves *pattern_uses(const Activity *self, const Pattern *pattern) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        return active_leaves(self, pattern->variable);
    Leaves *tuple = NEW(Leaves);
    EACH(i, pattern->fields)
        PUSH(tuple->fields, pattern_uses(self, pattern->fields.items[i]));
    return pattern->kind == PATTERN_CONSTRUCTOR && leaves_or_none(tuple) ? &LEAF
                                                                         : leaves_or_none(tuple);
}

static void use_body(Activity *self, Expr *body, const Leaves *leaves, const Expr *loop);

static void use_step(Activity *self, Expr *step, const Leaves *leaves, const Expr *loop) {
    guard_stack(step->location);
    Slots arms = arms_of(step);
    EACH(i, arms) {
        use_body(self, *arms.items[i], leaves, loop);
        if (step->kind == EXPR_MATCH)
            use_atom(self, step->operands.items[0],
                     pattern_uses(self, step->match.arms.items[i].pattern));
    }
    if (step->kind == EXPR_LOOP)
        use_body(self, step->loop.body, leaves, loop = step);
    bool carries = step->kind == EXPR_LOOP || step->kind == EXPR_CONTINUE;
    if (arms.count || (!leaves && !carries))
        return;
    use_atom(self, step, leaves);
    Variables captured = step->kind == EXPR_FUNCTION ? free_variables(step) : (Variables){0};
    EACH(i, captured)
        use_variable(self, captured.items[i], float_leaves(captured.items[i]->type));
    EACH(i, step->operands) {
        const Expr *operand = step->operands.items[i];
        use_atom(self, operand,
                 carries                    ? active_leaves(self, loop->loop.variables.items[i])
                 : step->kind == EXPR_TUPLE ? leaves_field(leaves, i)
                 : step->kind == EXPR_CHECK ? leaves
                 : step->kind == EXPR_FIELD
                     ? leaves_in_field(operand->type->parts.count, step->field, leaves)
                 : varied_leaves(self, operand) && reaches(step, i) ? varied_leaves(self, operand)
                                                                    : NULL);
    }
}

static void use_body(Activity *self, Expr *body, const Leaves *leaves, const Expr *loop) {
    use_step(self, body_result(body), leaves, loop);
    Bindings bindings = body_bindings(body);
    for (size_t i = bindings.count; i-- > 0;)
        use_step(self, bindings.items[i].value, active_leaves(self, bindings.items[i].variable),
                 loop);
}

void find_activity(Activity *self, Expr *body, const Leaves *useful) {
    do {
        self->has_changed = false;
        vary_body(self, body, NULL);
    } while (self->has_changed);
    do {
        self->has_changed = false;
        use_body(self, body, useful, NULL);
    } while (self->has_changed);
}
