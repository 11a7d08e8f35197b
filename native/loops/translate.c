// Translates a region's control flow, by running it on staged values.
#include "native/loops/staged.h"

#include "passes/tree/tails.h"

// The loop, or the function, whose next iteration a tail may start.
typedef struct Cycle {
    Variables variables;
    Stageds homes;
    Wire head;
    Wire iterations; // of the region's own loop, which also saves its state; else NULL
} Cycle;

// Where the value of an expression goes.
typedef struct Destination {
    const Staged **home; // made by the first arm that has a value; NULL to return to the VM instead
    Wire exit;
    const Cycle *loop, *function;
} Destination;

static const Staged *translate(Translator *self, const Expr *expr);
static void translate_to(Translator *self, const Expr *expr, Destination destination);

static void bind(Translator *self, const Variable *variable, const Staged *value) {
    map_set_address(&self->staged, variable, value);
}

static Stageds translate_operands(Translator *self, const Expr *expr, size_t first) {
    Stageds operands = {NEW_ARRAY(const Staged *, expr->operands.count), 0, expr->operands.count};
    for (size_t i = first; i < expr->operands.count; i++)
        PUSH(operands, translate(self, expr->operands.items[i]));
    self->location = expr->location;
    return operands;
}

static void translate_bindings(Translator *self, const Expr *block) {
    EACH(i, block->block.bindings) {
        Binding binding = block->block.bindings.items[i];
        bind(self, binding.variable, translate(self, binding.value));
    }
}

static void poll_stop(Translator *self) {
    build(self->builder, (Instruction){CODE_POLL, DTYPE_INT64, 1, .immediate = BUFFER_STOP});
}

static void begin_iteration(Translator *self, Cycle *cycle) {
    cycle->head = build_label(self->builder);
    build_jump(self->builder, cycle->head);
    build_place(self->builder, cycle->head);
    poll_stop(self);
    EACH(i, cycle->homes)
        bind(self, cycle->variables.items[i], read_home(self, cycle->homes.items[i]));
}

// Nothing can fault from here on, so the caller sees all of this iteration or none of it.
static void save_iteration(Translator *self, const Cycle *loop, Stageds values) {
    EACH(i, values) {
        const Carried *carried = &self->blueprint->carried.items[i];
        if (carried->role == ROLE_STATE)
            save_scalars(self, &carried->table, values.items[i]);
        if (carried->cursor_buffer)
            store_integer(self, carried->cursor_buffer, offsetof(Cursor, rows_used),
                          values.items[i]->wire);
    }
    Wire iterations = build_offset(self->builder, build_read(self->builder, loop->iterations), 1);
    build_write(self->builder, loop->iterations, iterations);
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations), iterations);
}

static void next_iteration(Translator *self, const Cycle *cycle, Stageds values) {
    assign_homes(self, cycle->homes, values, (const Variable *const *)cycle->variables.items);
    if (cycle->iterations)
        save_iteration(self, cycle, values);
    build_jump(self->builder, cycle->head);
}

static void translate_inner_loop(Translator *self, const Expr *expr, Destination destination) {
    Stageds first = translate_operands(self, expr, 0);
    Cycle loop = {.variables = expr->loop.variables};
    EACH(i, first)
        PUSH(loop.homes, new_home(self, first.items[i], false));
    assign_homes(self, loop.homes, first, NULL);
    self->nesting++;
    begin_iteration(self, &loop);
    destination.loop = &loop;
    translate_to(self, expr->loop.body, destination);
    self->nesting--;
}

// The structure of the value is known, so a pattern is decided here. A list that the loop walks is
// taken to have an item, since the kernel pauses if it has none.
static bool match_pattern(Translator *self, const Pattern *pattern, const Staged *value) {
    if (pattern->kind == PATTERN_VARIABLE)
        bind(self, pattern->variable, value);
    if (pattern->kind == PATTERN_VARIABLE || pattern->kind == PATTERN_WILDCARD)
        return true;
    Stageds fields = {value->fields.items, value->fields.count, value->fields.count};
    if (pattern->kind == PATTERN_CONSTRUCTOR && pattern->constructor->owner->is_list) {
        fields = take_item(self, value);
        if (!pattern->fields.count)
            return false;
    } else if (value->kind != STAGED_COMPOUND) {
        give_up(self, "the constructor of this value is not known before the iteration");
    } else if (pattern->kind == PATTERN_CONSTRUCTOR && value->tag != &pattern->constructor->tag) {
        return false;
    }
    EACH(i, pattern->fields)
        if (!match_pattern(self, pattern->fields.items[i], fields.items[i]))
            return false;
    return true;
}

static const Expr *choose_arm(Translator *self, const Expr *match) {
    const Staged *subject = translate_operands(self, match, 0).items[0];
    EACH(i, match->match.arms)
        if (match_pattern(self, match->match.arms.items[i].pattern, subject))
            return match->match.arms.items[i].body;
    give_up(self, "no arm matches");
}

static void translate_if(Translator *self, const Expr *expr, Destination destination) {
    Wire condition = scalar_wire(self, translate(self, expr->operands.items[0])),
         otherwise = build_label(self->builder);
    size_t bytes = self->homes.count * sizeof *self->editions;
    const int *editions = duplicate(self->editions, bytes);
    build_jump_unless(self->builder, condition, otherwise);
    translate_to(self, expr->operands.items[1], destination);
    memcpy(self->editions, editions, bytes);
    build_place(self->builder, otherwise);
    translate_to(self, expr->operands.items[2], destination);
    memcpy(self->editions, editions, bytes);
}

static bool calls_itself(const Translator *self, const Expr *expr) {
    const Expr *callee = expr->kind == EXPR_CALL ? expr->operands.items[0] : NULL;
    return callee &&
           ((callee->kind == EXPR_VARIABLE && callee->variable == self->region->self) ||
            (callee->kind == EXPR_GLOBAL && callee->global.definition == self->region->self));
}

// Every way through it ends in a jump.
static void translate_to(Translator *self, const Expr *expr, Destination destination) {
    guard_stack(expr->location);
    self->location = expr->location;
    if (!destination.home && !continues_of((Expr *)expr).count) {
        build_jump(self->builder, destination.exit);
    } else if (expr->kind == EXPR_BLOCK) {
        translate_bindings(self, expr);
        translate_to(self, expr->block.result, destination);
    } else if (expr->kind == EXPR_IF) {
        translate_if(self, expr, destination);
    } else if (expr->kind == EXPR_MATCH) {
        translate_to(self, choose_arm(self, expr), destination);
    } else if (expr->kind == EXPR_LOOP) {
        translate_inner_loop(self, expr, destination);
    } else if (expr->kind == EXPR_CONTINUE && destination.loop) {
        next_iteration(self, destination.loop, translate_operands(self, expr, 0));
    } else if (destination.function && calls_itself(self, expr)) {
        next_iteration(self, destination.function, translate_operands(self, expr, 1));
    } else if (destination.home) {
        const Staged *value = translate(self, expr);
        if (!*destination.home)
            *destination.home = new_home(self, value, false);
        assign_homes(self, (Stageds){destination.home, 1, 1}, (Stageds){&value, 1, 1}, NULL);
        build_jump(self->builder, destination.exit);
    }
}

static const Staged *translate_joined(Translator *self, const Expr *expr, const Cycle *function) {
    const Staged *home = NULL;
    Destination destination = {&home, build_label(self->builder), NULL, function};
    translate_to(self, expr, destination);
    if (!home)
        give_up(self, "this never has a value");
    build_place(self->builder, destination.exit);
    return read_home(self, home);
}

// Arguments and result pass through one-row tables, which are read before another call can write
// them.
static const Staged *translate_recursive_call(Translator *self, Stageds arguments) {
    Builder *builder = self->builder;
    Wire zero = build_index(builder, 0);
    EACH(i, arguments)
        write_row(self, &self->blueprint->carried.items[i].table, zero, arguments.items[i]);
    Wire depth_left = load_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left));
    build_require(builder, build_primitive(builder, SCALAR_GREATER, depth_left, zero));
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left),
                  build_offset(builder, depth_left, -1));
    build(builder, (Instruction){CODE_RECURSE, DTYPE_INT64, 1, .immediate = 0});
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left), depth_left);
    return read_row(self, &LAST(self->blueprint->carried).table, zero);
}

// Without its backend, a partition is just its body.
static const Staged *translate_partition(Translator *self, const Function *function,
                                         Stageds arguments) {
    if (accelerator_find(self->jit->accelerators, function->backend))
        give_up(self, "the VM hands this to the backend %s", function->backend);
    EACH(i, function->parameters)
        map_set_address(&self->staged, function->parameters.items[i], arguments.items[i]);
    return translate(self, function->body);
}

static const Staged *translate_call(Translator *self, const Expr *call) {
    const Expr *callee = call->operands.items[0];
    Stageds arguments = translate_operands(self, call, 1);
    if (calls_itself(self, call))
        return translate_recursive_call(self, arguments);
    if (!is_fused_call(call))
        give_up(self, "it calls a function that was not inlined");
    return (callee->function.backend ? translate_partition
                                     : translate_fused)(self, &callee->function, arguments);
}

static const Staged *translate_compound(Translator *self, const Expr *expr) {
    Stageds fields = translate_operands(self, expr, 0);
    const Constructor *constructor = expr->kind == EXPR_CONSTRUCT ? expr->constructor : NULL;
    if (constructor && constructor->owner->is_list)
        return fields.count ? translate_cons(self, fields.items[0], fields.items[1])
                            : NEW_WITH(Staged, .kind = STAGED_ITEMS);
    return NEW_WITH(Staged, .kind = STAGED_COMPOUND, .tag = constructor ? &constructor->tag : NULL,
                    .fields = {fields.items, fields.count, fields.count});
}

static const Staged *translate(Translator *self, const Expr *expr) {
    const Staged *value = NULL;
    self->location = expr->location;
    switch (expr->kind) {
    case EXPR_CONSTANT: return staged_constant(self, expr->constant);
    case EXPR_VARIABLE:
        value = map_get_address(&self->staged, expr->variable);
        return value ? value : NEW_WITH(Staged, .kind = STAGED_OPAQUE);
    case EXPR_GLOBAL: return NEW_WITH(Staged, .kind = STAGED_OPAQUE);
    case EXPR_CALL: return translate_call(self, expr);
    case EXPR_OPERATOR: return translate_operator(self, expr, translate_operands(self, expr, 0));
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE: return translate_compound(self, expr);
    case EXPR_FIELD:
        value = translate_operands(self, expr, 0).items[0];
        if (value->kind != STAGED_COMPOUND)
            give_up(self, "this tuple holds more than tensors");
        return value->fields.items[expr->field];
    case EXPR_CHECK:
        value = translate_operands(self, expr, 0).items[0];
        translate_check(self, expr, value);
        return value;
    case EXPR_BLOCK: translate_bindings(self, expr); return translate(self, expr->block.result);
    case EXPR_MATCH: return translate(self, choose_arm(self, expr));
    case EXPR_IF:
    case EXPR_LOOP: return translate_joined(self, expr, NULL);
    case EXPR_FUNCTION: give_up(self, "it makes a closure");
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: give_up(self, "it uses a reference");
    case EXPR_NAME:
    case EXPR_CONTINUE: break;
    }
    UNREACHABLE();
}

// Adds one of the region's variables, and returns its first value.
static const Staged *carry(Translator *self, ValueLayout *layout, bool is_sequence) {
    size_t variable = self->blueprint->carried.count;
    bool is_state = !is_sequence && layout_is_plain(layout);
    layout->has_any_rows = is_sequence;
    PUSH(self->blueprint->carried,
         (Carried){.role = is_state ? ROLE_STATE : ROLE_KEPT,
                   .layout = is_state || layout->kind == LAYOUT_TENSOR
                                 ? layout
                                 : NEW_WITH(ValueLayout, .kind = LAYOUT_ANY)});
    if (!is_state)
        return is_sequence ? new_sequence(self, variable) : NEW_WITH(Staged, .kind = STAGED_OPAQUE);
    LAST(self->blueprint->carried).table = new_table(self, layout);
    return read_row(self, &LAST(self->blueprint->carried).table, build_index(self->builder, 0));
}

static void translate_loop(Translator *self) {
    const Expr *expr = self->region->expr;
    Builder *builder = self->builder;
    EACH(i, expr->loop.variables) {
        bool is_sequence = self->values[i].kind == VALUE_LIST || self->is_growing[i];
        PUSH(self->homes,
             new_home(self, carry(self, layout_of_value(self->values[i], false), is_sequence),
                      true));
    }
    Cycle loop = {expr->loop.variables, self->homes,
                  .iterations = build_accumulator(builder, build_index(builder, 0), 1)};
    Destination destination = {.exit = build_label(builder), .loop = &loop};
    self->iterations = loop.iterations;
    self->pause = build_label(builder);
    begin_iteration(self, &loop);
    translate_to(self, expr->loop.body, destination);
    build_place(builder, self->pause);
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, is_paused), build_index(builder, true));
    build_jump(builder, destination.exit);
    build_place(builder, destination.exit);
}

static void translate_function(Translator *self) {
    const Function *function = &self->region->expr->function;
    EACH(i, function->parameters)
        PUSH(self->homes,
             new_home(self, carry(self, layout_of_type(function->parameters.items[i]->type), false),
                      true));
    carry(self, layout_of_type(function->result), false);
    Wire calls = load_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations));
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations),
                  build_offset(self->builder, calls, 1));
    Cycle cycle = {function->parameters, self->homes, .iterations = NULL};
    begin_iteration(self, &cycle);
    const Staged *result = translate_joined(self, function->body, &cycle);
    write_row(self, &LAST(self->blueprint->carried).table, build_index(self->builder, 0), result);
    self->location = self->region->expr->location;
    if (self->blueprint->work_bytes)
        give_up(self, "each call would need tensors of its own");
}

typedef struct Attempt {
    Translator translator;
    const Value *free;
} Attempt;

static void attempt_translation(void *context) {
    Attempt *attempt = context;
    Translator *self = &attempt->translator;
    EACH(i, self->region->free) {
        PUSH(self->blueprint->free, new_table(self, layout_of_value(attempt->free[i], true)));
        bind(self, self->region->free.items[i], read_outer(self, &LAST(self->blueprint->free)));
    }
    if (self->region->self)
        translate_function(self);
    else
        translate_loop(self);
    self->blueprint->kernel = self->builder->kernel;
    self->blueprint->instruction_count = self->builder->kernel.instructions.count;
}

Blueprint *translate_region(Jit *jit, const Region *region, const Value *variables,
                            const Value *free) {
    size_t count =
        region->self ? region->expr->function.parameters.count : region->expr->loop.variables.count;
    bool *is_growing = NEW_ARRAY(bool, count);
    for (;;) {
        Attempt attempt = {{.jit = jit,
                            .region = region,
                            .values = variables,
                            .blueprint = NEW_WITH(Blueprint, .buffer_count = FIXED_BUFFERS),
                            .builder = NEW(Builder),
                            .location = region->expr->location,
                            .is_growing = is_growing,
                            .editions = NEW_ARRAY(int, count)},
                           free};
        Error *error = protect(attempt_translation, &attempt);
        if (!error)
            return attempt.translator.blueprint;
        if (attempt.translator.needs_other_values)
            return NULL;
        if (attempt.translator.needs_restart)
            continue;
        if (!error->location.source)
            error->location = attempt.translator.location;
        raise_error(error);
    }
}
