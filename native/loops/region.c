// A region's variables, and the attempts at translating it. An attempt that fails has found
// something out, such as that a list is a stack, and the next one starts from there.
#include "native/loops/staged.h"

// Each of these costs another translation.
enum { SIDE_EXIT_LIMIT = 12, FALLBACK_LIMIT = 24 };

// ---- Variables

// Small tensors move to local buffers. The others stay in the table.
static const Staged *state_home(Translator *self, const Staged *value) {
    if (is_leaf(value))
        return new_home(self, value,
                        (value->outer && value->outer->free_axes) ||
                            tensor_bytes(&value->tensor) > LOCAL_TENSOR_BYTES);
    Staged *home = NEW_WITH(Staged, .kind = value->kind, .tag = value->tag);
    EACH(i, value->fields)
        PUSH(home->fields, state_home(self, value->fields.items[i]));
    return home;
}

// Adds one of the region's variables, or a recursion's result, and returns its home.
static const Staged *carry(Translator *self, const Variable *variable, ValueLayout *layout,
                           bool is_sequence) {
    size_t index = self->blueprint->carried.count;
    bool is_boxed = variable && fallback_of(self, variable) == FALLBACK_BOX;
    is_sequence &= !is_boxed;
    bool is_state = !is_boxed && !is_sequence && layout_is_plain(layout);
    bool is_owned = is_state && variable && variable->is_owned && layout->tensor.rank;
    layout->free_axes = is_sequence;
    PUSH(self->editions, 0);
    PUSH(self->blueprint->carried,
         (Carried){.role = is_state      ? ROLE_STATE
                           : is_sequence ? ROLE_KEPT
                                         : ROLE_BOXED,
                   .is_owned = is_owned,
                   .layout = is_state || (is_sequence && layout->kind == LAYOUT_TENSOR)
                                 ? layout
                                 : NEW_WITH(ValueLayout, .kind = LAYOUT_ANY),
                   .box = self->blueprint->box_count});
    if (!is_state && !is_sequence)
        return new_box(self);
    Table *table = &LAST(self->blueprint->carried).table;
    if (is_state)
        *table = new_table(self, layout);
    const Staged *first = is_sequence ? new_sequence(self, index)
                          : is_owned  ? read_outer(self, table, variable->type)
                                      : read_row(self, table, build_index(self->builder, 0));
    const Staged *home = is_sequence ? new_home(self, first, true) : state_home(self, first);
    assign_home(self, home, first);
    return home;
}

static void carry_loop_variables(Translator *self) {
    Variables variables = self->region->expr->loop.variables;
    EACH(i, variables) {
        bool is_sequence = self->values[i].kind == VALUE_LIST || self->decisions->is_growing[i];
        ValueLayout *layout = layout_widened(layout_of_value(self->values[i], DETAIL_SHAPES),
                                             variables.items[i]->type);
        PUSH(self->homes, carry(self, variables.items[i], layout, is_sequence));
    }
}

static void carry_parameters(Translator *self) {
    const Function *function = &self->region->expr->function;
    EACH(i, function->parameters)
        PUSH(self->homes,
             carry(self, NULL, layout_of_type(function->parameters.items[i]->type), false));
    carry(self, NULL, layout_of_type(function->result), false);
}

static void bind_free_variables(Translator *self, const Value *free) {
    EACH(i, self->region->free) {
        const Variable *variable = self->region->free.items[i];
        Table table = new_table(self, layout_of_value(free[i], self->decisions->detail));
        const Value *leaves[LAYOUT_PART_LIMIT];
        value_leaves(table.layout, &free[i], leaves);
        EACH(k, table.leaves) {
            table.leaves.items[k]->has_value =
                self->decisions->is_specialised[self->outer_leaves.count];
            table.leaves.items[k]->value =
                table.leaves.items[k]->has_value ? leaves[k]->scalar : (Element){0};
            PUSH(self->outer_leaves, table.leaves.items[k]);
        }
        PUSH(self->blueprint->free, table);
        map_set_address(&self->staged, variable, read_outer(self, &table, variable->type));
    }
    self->first_own_buffer = self->blueprint->buffer_count;
}

static bool are_references_distinct(const Translator *self, const Value *free) {
    Map cells = {0};
    EACH(i, self->region->free)
        if (free[i].kind == VALUE_REF && !map_add_address(&cells, free[i].ref))
            return false;
    return true;
}

// The kernel holds the content of a reference from outside, if that is small.
static void hold_references(Translator *self, const Value *free) {
    EACH(i, self->region->free) {
        const Variable *variable = self->region->free.items[i];
        if (free[i].kind != VALUE_REF || variable->type->kind != TYPE_REF)
            continue;
        Table table = new_table(self, layout_widened(layout_of_value(*free[i].ref, DETAIL_SHAPES),
                                                     variable->type->parts.items[0]));
        if (!layout_is_plain(table.layout) || table_row_bytes(&table) > LOCAL_TENSOR_BYTES)
            continue;
        Staged *reference = NEW_WITH(Staged, .kind = STAGED_REFERENCE,
                                     .variable = self->blueprint->references.count);
        map_set_address(&self->staged, variable, reference);
        PUSH(self->blueprint->references, (HeldReference){i, table});
        self->blueprint->has_effects = true;
    }
}

const void *origin_of(const Translator *self, const Staged *value) {
    if (value->kind == STAGED_SEQUENCE)
        return self->region->expr->loop.variables.items[value->variable];
    return value->kind == STAGED_REFERENCE ? self->region : NULL;
}

// ---- Attempts

Fallback fallback_of(const Translator *self, const void *culprit) {
    const Fallback *fallback = map_get_address(&self->decisions->fallbacks, culprit);
    return fallback ? *fallback : FALLBACK_NONE;
}

typedef struct Attempt {
    Translator translator;
    const Value *free;
} Attempt;

static void attempt_translation(void *context) {
    Attempt *attempt = context;
    Translator *self = &attempt->translator;
    bind_free_variables(self, attempt->free);
    self->abandon = build_label(self->builder);
    if (self->region->self) {
        carry_parameters(self);
        translate_function(self);
    } else {
        if (!fallback_of(self, self->region) && are_references_distinct(self, attempt->free))
            hold_references(self, attempt->free);
        carry_loop_variables(self);
        translate_loop(self);
        drop_needless_log_entries(self);
    }
    self->blueprint->side_exit = self->decisions->obstacle;
    self->blueprint->kernel = self->builder->kernel;
    self->blueprint->instruction_count = self->builder->kernel.instructions.count;
}

// The VM may write to an owned variable in place, and a box does not show who else has its tensor.
static bool is_owned_variable(const Region *region, const void *culprit) {
    for (size_t i = 0; !region->self && i < region->expr->loop.variables.count; i++)
        if (region->expr->loop.variables.items[i] == culprit)
            return region->expr->loop.variables.items[i]->is_owned;
    return false;
}

// Returns whether what has failed has a slower way left to try.
static bool fall_back(const Translator *self) {
    Decisions *decisions = self->decisions;
    if (!self->culprit || decisions->fallbacks.count == FALLBACK_LIMIT ||
        is_owned_variable(self->region, self->culprit))
        return false;
    Fallback tried = fallback_of(self, self->culprit);
    Fallback next = self->may_split && tried == FALLBACK_NONE ? FALLBACK_SPLIT : FALLBACK_BOX;
    if (tried == FALLBACK_BOX || (next == FALLBACK_BOX && !decisions->may_box))
        return false;
    map_set_address(&decisions->fallbacks, self->culprit, duplicate(&next, sizeof next));
    return true;
}

typedef struct Draft {
    Blueprint *blueprint; // NULL if it failed, or needs other values
    Error *error;
    int64_t saving;
} Draft;

static Draft attempt_until_done(Attempt start, Detail detail, bool may_box) {
    const Region *region = start.translator.region;
    size_t count =
        region->self ? region->expr->function.parameters.count : region->expr->loop.variables.count;
    Decisions decisions = {
        NEW_ARRAY(bool, count), NEW_ARRAY(bool, count),
        NEW_ARRAY(bool, count), NEW_ARRAY(bool, region->free.count *LAYOUT_PART_LIMIT),
        .detail = detail,       .may_box = may_box};
    for (;;) {
        Attempt attempt = start;
        Translator *self = &attempt.translator;
        self->blueprint = NEW_WITH(Blueprint, .buffer_count = FIXED_BUFFERS);
        self->builder = NEW(Builder);
        self->decisions = &decisions;
        Error *error = speculate(attempt_translation, &attempt);
        if (!error || self->needs_other_values)
            return (Draft){error ? NULL : self->blueprint, NULL, self->saving};
        if (self->needs_restart || fall_back(self))
            continue;
        if (!error->location.source)
            error->location = self->location;
        if (region->self || !self->arm || decisions.side_exits.count == SIDE_EXIT_LIMIT)
            return (Draft){.error = error};
        map_set_address(&decisions.side_exits, self->arm, error);
        decisions.obstacle = error;
    }
}

static size_t boxed_variables(const Blueprint *blueprint) {
    size_t count = 0;
    EACH(i, blueprint->carried)
        count += blueprint->carried.items[i].role == ROLE_BOXED;
    return count;
}

static bool has_short_list(const ValueLayout *layout) {
    bool has = layout->kind == LAYOUT_LIST && layout->fields.count;
    EACH(i, layout->fields)
        has |= has_short_list(layout->fields.items[i]);
    return has;
}

// Each way is tried only if those before it fail or have a side exit. The second builds in the
// lengths of short lists from outside, such as a model's layers. The last two use boxes. They must
// save more than they cost, and a side exit is better than a box for a variable, which every
// iteration pays for.
Blueprint *translate_region(Jit *jit, const Region *region, const Value *variables,
                            const Value *free) {
    Attempt start = {
        {.jit = jit, .region = region, .values = variables, .location = region->expr->location},
        free};
    Draft best = attempt_until_done(start, DETAIL_CONSTANTS, false);
    bool has_lists = false;
    EACH(i, region->free)
        has_lists |= has_short_list(layout_of_value(free[i], DETAIL_LISTS));
    for (int way = 1; way < 4 && (best.error || (best.blueprint && best.blueprint->side_exit));
         way++) {
        bool spreads = way & 1, may_box = way & 2;
        if ((spreads && !has_lists) || (may_box && region->self))
            continue;
        Draft next = attempt_until_done(start, spreads ? DETAIL_LISTS : DETAIL_CONSTANTS, may_box);
        if (next.blueprint && next.saving >= 0 &&
            (best.error || (!next.blueprint->side_exit &&
                            boxed_variables(next.blueprint) == boxed_variables(best.blueprint))))
            best = next;
    }
    if (best.error)
        raise_error(best.error);
    return best.blueprint;
}
