// Translates a region's control flow, by running it on staged values.
#include "native/loops/staged.h"

#include "lang/free.h"
#include "passes/batch/counted.h"
#include "passes/tree/normalise.h"
#include "passes/tree/recursion.h"
#include "passes/tree/tails.h"

// An inner loop whose tests are all decided by constants is unrolled, within these limits.
enum { UNROLLED_ITERATIONS = 16, UNROLLED_INSTRUCTIONS = 12000 };

// The loop, or the function, whose next iteration a tail may start.
typedef struct Cycle {
    Variables variables;
    Stageds homes;
    DoubleBuffer **doubles; // for each variable, or NULL
    Wire head;
    Wire iterations; // of the region's own loop, which also saves its state; else NULL
    // Of an inner loop:
    const Expr *expr;
    size_t outer_doubles; // how many double buffers the loops around it have
    bool is_rolled;
    int unrolled; // iterations so far, if it is not
} Cycle;

// A way out of a branch or an inner loop. Its value is assigned once all ways are known.
typedef struct Exit {
    Wire label;
    const Staged *value;
    const int *editions;
    size_t edition_count;
} Exit;

typedef VECTOR(Exit) Exits;

// Where the value of an expression goes.
typedef struct Destination {
    Exits *exits; // NULL to return to the VM instead
    Cycle *loop;
    const Cycle *function;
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

// `name` is the variable by which it may call itself, or NULL.
static const Staged *translate_closure(Translator *self, const Expr *function,
                                       const Variable *name) {
    Variables free = free_variables(function);
    Stageds captured = {0};
    EACH(i, free)
        if (free.items[i] != name)
            PUSH(captured, translate(self, expr_variable(free.items[i], function->location)));
    self->location = function->location;
    return translate_boxed(self, function, captured, "it makes a closure");
}

static void translate_bindings(Translator *self, const Expr *block) {
    EACH(i, block->block.bindings) {
        Binding binding = block->block.bindings.items[i];
        bind(self, binding.variable,
             binding.value->kind == EXPR_FUNCTION
                 ? translate_closure(self, binding.value, binding.variable)
                 : translate(self, binding.value));
    }
}

static void poll_stop(Translator *self) {
    build(self->builder, (Instruction){CODE_POLL, DTYPE_INT64, 1, .immediate = BUFFER_STOP});
}

static void begin_iteration(Translator *self, Cycle *cycle) {
    cycle->head = build_label(self->builder);
    build_jump(self->builder, cycle->head);
    build_place(self->builder, cycle->head);
    self->loop_start = cycle->head->position;
    poll_stop(self);
    EACH(i, cycle->homes) {
        if (cycle->doubles && cycle->doubles[i])
            cycle->homes.items[i] =
                begin_double_buffer(self, cycle->doubles[i], cycle->homes.items[i]);
        bind(self, cycle->variables.items[i], read_home(self, cycle->homes.items[i]));
    }
}

// Puts the variable where the caller finds it, as far as it is not there already.
static void save_state(Translator *self, const Staged *saved, const Staged *value) {
    if (is_leaf(value) && (value->kind == STAGED_SCALAR || value->buffer != saved->buffer))
        copy_tensor(self, saved, value);
    EACH(i, value->fields)
        save_state(self, saved->fields.items[i], value->fields.items[i]);
}

// Nothing can fault from here on, so the caller sees all of this iteration or none of it. The next
// iteration may write to an owned variable, so that is saved now, and all else on the way out.
static void commit_iteration(Translator *self, const Cycle *loop, Stageds values) {
    Builder *builder = self->builder;
    Wire zero = build_index(builder, 0);
    self->is_committing = self->has_iteration = true;
    assign_homes(self, loop->homes, values, (const Variable *const *)loop->variables.items);
    EACH(i, values) {
        const Carried *carried = &self->blueprint->carried.items[i];
        if (carried->is_owned)
            save_state(self, row_home(self, &carried->table, zero), loop->homes.items[i]);
    }
    build_write(builder, loop->iterations,
                build_offset(builder, build_read(builder, loop->iterations), 1));
    build_write(builder, self->log_length, zero);
    self->is_committing = false;
}

// What the caller finds however the kernel returns: the variables at the start of the iteration.
static void save_variables(Translator *self, const Cycle *loop) {
    Builder *builder = self->builder;
    self->is_committing = true;
    EACH(i, loop->homes) {
        const Carried *carried = &self->blueprint->carried.items[i];
        if (carried->offset_buffer)
            store_integer(self, carried->offset_buffer, 0,
                          build_read(builder, loop->doubles[i]->offset));
        else if (carried->role == ROLE_STATE && !carried->is_owned)
            save_state(self, row_home(self, &carried->table, build_index(builder, 0)),
                       read_home(self, loop->homes.items[i]));
        else if (carried->cursor_buffer)
            store_integer(self, carried->cursor_buffer, offsetof(Cursor, rows_used),
                          build_read(builder, loop->homes.items[i]->wire));
    }
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations),
                  build_read(builder, loop->iterations));
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, log_length),
                  build_read(builder, self->log_length));
}

static void assign_variables(Translator *self, const Cycle *cycle, Stageds values) {
    VECTOR(const DoubleBuffer *) swapped = {0};
    EACH(i, values) {
        const DoubleBuffer *buffer = cycle->doubles ? cycle->doubles[i] : NULL;
        if (buffer && values.items[i] == buffer->spare) {
            PUSH(swapped, buffer);
            values.items[i] = cycle->homes.items[i];
        }
        self->culprit = origin_of(self, cycle->homes.items[i]);
        values.items[i] = adapted_to(self, cycle->homes.items[i], values.items[i]);
    }
    self->culprit = NULL;
    if (cycle->iterations)
        commit_iteration(self, cycle, values);
    else
        assign_homes(self, cycle->homes, values, (const Variable *const *)cycle->variables.items);
    EACH(i, swapped)
        build_write(self->builder, swapped.items[i]->offset, swapped.items[i]->spare_offset);
}

static void next_iteration(Translator *self, const Cycle *cycle, Stageds values) {
    assign_variables(self, cycle, values);
    if (self->strip && self->strip->wide_counter)
        continue_strip(self);
    build_jump(self->builder, cycle->head);
}

static bool is_unrolled(const Cycle *loop) { return loop->expr && !loop->is_rolled; }

_Noreturn static void keep_rolled(Translator *self, const Cycle *loop) {
    map_set_address(&self->decisions->rolled, loop->expr, loop);
    self->needs_restart = true;
    give_up(self, "a loop cannot be unrolled");
}

static void unroll_iteration(Translator *self, Stageds values, Destination destination) {
    Cycle *loop = destination.loop;
    if (loop->unrolled++ > UNROLLED_ITERATIONS ||
        self->builder->kernel.instructions.count > UNROLLED_INSTRUCTIONS)
        keep_rolled(self, loop);
    EACH(i, values)
        bind(self, loop->variables.items[i], values.items[i]);
    translate_to(self, loop->expr->loop.body, destination);
}

static const int *saved_editions(const Translator *self) {
    return duplicate(self->editions.items, self->editions.count * sizeof(int));
}

static void restore_editions(Translator *self, const int *editions, size_t count) {
    for (size_t i = 0; i < count; i++)
        self->editions.items[i] = editions[i];
}

// Translates code that only some ways through the iteration pass.
static void translate_apart(Translator *self, const Expr *expr, Destination destination) {
    const int *editions = saved_editions(self);
    size_t count = self->editions.count, checked = self->checked.count;
    translate_to(self, expr, destination);
    self->checked.count = checked;
    restore_editions(self, editions, count);
}

// Makes `self->strip` that of the loop, which is NULL unless it is counted.
static void recognise_strip(Translator *self, const Expr *loop, CountedLoop *counted) {
    self->strip = NULL;
    if (recognise_counted(steps_within(loop), (Expr *)loop, counted))
        self->strip =
            NEW_WITH(Strip, .bound = scalar_wire(self, translate(self, counted->bound)),
                     .direction = counted->direction, .is_inclusive = counted->is_inclusive,
                     .is_committed = loop == self->region->expr);
}

// A loop's body, and then perhaps its copy without bounds checks (native/loops/bounds.c).
static void translate_body(Translator *self, Expr *body, const CountedLoop *counted,
                           Destination destination) {
    Builder *builder = self->builder;
    const Cycle *loop = destination.loop;
    const Variable *counter = self->strip ? loop->variables.items[counted->counter] : NULL;
    Wire choice = build_label(builder), checked = build_label(builder);
    if (counter)
        self->strip->counter = scalar_wire(self, map_get_address(&self->staged, counter));
    build_jump(builder, choice);
    build_place(builder, checked);
    translate_apart(self, body, destination);
    bool has_strips =
        counter && self->double_buffers.count == loop->outer_doubles && strip_pays(self);
    build_place(builder, choice); // it runs first, but only now is it known what it must do
    Wire most = loop->iterations ? reserve_rows(self) : NULL;
    if (!has_strips) {
        build_jump(builder, checked);
        return;
    }
    Wire count = begin_strip(self, most, checked);
    EACH(i, loop->homes)
        bind(self, loop->variables.items[i], read_home(self, loop->homes.items[i]));
    bind(self, counter, staged_scalar(count));
    // A strip ends at the bound, so it needs no test that only looks for that.
    translate_apart(self,
                    counted->may_leave ? body : expr_block(body_bindings(body), *counted->work),
                    destination);
}

// A variable that owns its tensor takes over the memory of its first value.
static void make_homes(Translator *self, Cycle *loop, Stageds firsts, Wire trips) {
    loop->doubles = NEW_ARRAY(DoubleBuffer *, firsts.count);
    EACH(i, firsts) {
        const Staged *first = firsts.items[i];
        const Variable *variable = loop->variables.items[i];
        if (holds_box((Stageds){&first, 1, 1}) || first->lengths) // its own kernel may do without
            give_up(self, "an inner loop carries %s, which has no fixed layout",
                    variable_name(variable));
        if (first->kind == STAGED_ITEMS && !first->fields.count)
            first = new_collection(self, trips);
        if (first->tag && variable->type->kind == TYPE_DATA)
            first =
                staged_model(self, layout_widened(layout_of_staged(self, first), variable->type));
        if (first->kind == STAGED_TENSOR)
            loop->doubles[i] = double_buffer(self, loop->expr, i, &first->tensor);
        PUSH(loop->homes, new_home(self, first, variable->is_owned));
        if (loop->doubles[i]) // the second half lies right behind the first
            self->blueprint->work_bytes += aligned_bytes(&first->tensor);
    }
}

static void translate_inner_loop(Translator *self, const Expr *expr, Destination destination) {
    Builder *builder = self->builder;
    Stageds firsts = translate_operands(self, expr, 0);
    Cycle loop = {.variables = expr->loop.variables,
                  .expr = expr,
                  .outer_doubles = self->double_buffers.count,
                  .is_rolled = map_get_address(&self->decisions->rolled, expr)};
    destination.loop = &loop;
    if (!loop.is_rolled) {
        unroll_iteration(self, firsts, destination);
        return;
    }
    Strip *outer_strip = self->strip;
    size_t outer_start = self->loop_start;
    int64_t outer_saving = self->saving;
    CountedLoop counted;
    Wire trips = NULL;
    recognise_strip(self, expr, &counted);
    if (self->strip) {
        Wire first = scalar_wire(self, firsts.items[counted.counter]);
        trips = build_multiply_add(builder, build_subtract(builder, self->strip->bound, first),
                                   build_like(builder, first, counted.direction),
                                   build_like(builder, first, counted.is_inclusive));
    }
    make_homes(self, &loop, firsts, trips);
    self->saving = 0;
    self->nesting++;
    assign_variables(self, &loop, firsts);
    begin_iteration(self, &loop);
    self->loop_depth++;
    translate_body(self, expr->loop.body, &counted, destination);
    self->loop_depth--;
    if (self->saving < 0)
        give_up(self, "the VM is faster at this inner loop");
    self->saving += outer_saving + COST_OF_INNER_LOOP;
    self->nesting--;
    self->double_buffers.count = loop.outer_doubles;
    self->loop_start = outer_start;
    self->strip = outer_strip;
}

// One of several arms, between which the run decides. If it has no translation, the iterations that
// take it are left to the VM: a *side exit*.
static void translate_arm(Translator *self, const Expr *branch, const Expr *arm,
                          Destination destination) {
    if (destination.loop && is_unrolled(destination.loop) && continues_of((Expr *)branch).count)
        keep_rolled(self, destination.loop);
    if (map_get_address(&self->decisions->side_exits, arm)) {
        build_jump(self->builder, self->abandon);
        return;
    }
    const Expr *outer = self->arm;
    self->arm = arm;
    translate_apart(self, arm, destination);
    self->arm = outer;
}

static void translate_if(Translator *self, const Expr *expr, Destination destination) {
    Wire condition = scalar_wire(self, translate(self, expr->operands.items[0]));
    int64_t holds;
    if (wire_is_known(condition, &holds)) {
        translate_to(self, expr->operands.items[holds ? 1 : 2], destination);
        return;
    }
    Wire otherwise = build_label(self->builder);
    build_jump_unless(self->builder, condition, otherwise);
    translate_arm(self, expr, expr->operands.items[1], destination);
    build_place(self->builder, otherwise);
    translate_arm(self, expr, expr->operands.items[2], destination);
}

static void translate_match(Translator *self, const Expr *match, Destination destination) {
    const Staged *subject = translate_operands(self, match, 0).items[0];
    bool is_decided = true;
    EACH(i, match->match.arms) {
        Arm arm = match->match.arms.items[i];
        Wire otherwise = NULL;
        self->location = match->location;
        bool may_match = match_pattern(self, arm.pattern, subject, &otherwise);
        self->culprit = NULL;
        is_decided &= !otherwise;
        if (may_match && is_decided)
            translate_to(self, arm.body, destination);
        else if (may_match)
            translate_arm(self, match, arm.body, destination);
        else if (otherwise)
            build_jump(self->builder, otherwise);
        if (otherwise)
            build_place(self->builder, otherwise);
        else if (may_match)
            return;
    }
    build_jump(self->builder, self->abandon);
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
    if (!destination.exits && !continues_of((Expr *)expr).count) {
        build_jump(self->builder, self->abandon);
    } else if (expr->kind == EXPR_BLOCK) {
        translate_bindings(self, expr);
        translate_to(self, expr->block.result, destination);
    } else if (expr->kind == EXPR_IF) {
        translate_if(self, expr, destination);
    } else if (expr->kind == EXPR_MATCH) {
        translate_match(self, expr, destination);
    } else if (expr->kind == EXPR_LOOP) {
        translate_inner_loop(self, expr, destination);
    } else if (expr->kind == EXPR_CONTINUE && destination.loop && is_unrolled(destination.loop)) {
        unroll_iteration(self, translate_operands(self, expr, 0), destination);
    } else if (expr->kind == EXPR_CONTINUE && destination.loop) {
        next_iteration(self, destination.loop, translate_operands(self, expr, 0));
    } else if (destination.function && calls_itself(self, expr)) {
        next_iteration(self, destination.function, translate_operands(self, expr, 1));
    } else if (destination.exits) {
        const Staged *value = translate(self, expr);
        PUSH(*destination.exits,
             (Exit){build_label(self->builder), value, saved_editions(self), self->editions.count});
        build_jump(self->builder, LAST(*destination.exits).label);
    }
}

// A home for data that several constructors have made.
static const Staged *variant_home(Translator *self, Stageds values) {
    Staged *model = NEW_WITH(Staged, .kind = STAGED_VARIANT);
    PUSH(model->fields, staged_scalar(build_constant(self->builder, DTYPE_INT32, (Element){0})));
    EACH(i, values) {
        const Staged *value = values.items[i];
        if (value->tag && !alternative_of(model, value->tag))
            PUSH(model->fields, value);
        for (size_t k = 1; value->kind == STAGED_VARIANT && k < value->fields.count; k++)
            if (!alternative_of(model, value->fields.items[k]->tag))
                PUSH(model->fields, value->fields.items[k]);
    }
    return new_home(self, model, false);
}

_Noreturn static void give_up_for_side_exits(const Translator *self) {
    if (self->decisions->obstacle)
        raise_error(self->decisions->obstacle);
    give_up(self, "no iteration gets past this");
}

// What all ways give alike needs no home, so a large tensor is not copied on its way out.
static const Staged *common_home(Translator *self, Stageds values) {
    if (!values.items)
        give_up_for_side_exits(self);
    const Staged *model = values.items[0];
    bool is_same = true, is_compound = true;
    EACH(i, values) {
        const Staged *value = values.items[i];
        is_same &= value == values.items[0];
        is_compound &=
            value->kind == STAGED_COMPOUND && value->fields.count == values.items[0]->fields.count;
        model = value->kind == STAGED_COLLECTED || value->kind == STAGED_SEQUENCE ? value : model;
        if (value->kind == STAGED_VARIANT || value->tag != model->tag)
            return variant_home(self, values);
    }
    if (is_same && (is_leaf(model) || model->kind == STAGED_BOXED))
        return model;
    if (!is_compound && !(is_same && model->kind == STAGED_ITEMS))
        return new_home(self, model, false);
    Staged *home = NEW_WITH(Staged, .kind = model->kind, .tag = model->tag);
    EACH(field, model->fields) {
        Stageds fields = {0};
        EACH(i, values)
            PUSH(fields, values.items[i]->fields.items[field]);
        PUSH(home->fields, common_home(self, fields));
    }
    return home;
}

static const Staged *translate_joined(Translator *self, const Expr *expr, const Cycle *function) {
    Builder *builder = self->builder;
    Exits exits = {0};
    Stageds values = {0};
    Wire start = build_label(builder), homes = build_label(builder), end = build_label(builder);
    build_jump(builder, homes);
    build_place(builder, start);
    size_t checked = self->checked.count;
    translate_to(self, expr, (Destination){&exits, .function = function});
    self->checked.count = checked;
    EACH(i, exits)
        PUSH(values, exits.items[i].value);
    build_place(builder, homes); // it runs first, but only now is it known what they are
    self->culprit = expr;
    const Staged *home = fallback_of(self, expr) ? new_box(self) : common_home(self, values);
    build_jump(builder, start);
    const int *editions = saved_editions(self);
    self->nesting++;
    EACH(i, exits) {
        restore_editions(self, exits.items[i].editions, exits.items[i].edition_count);
        build_place(builder, exits.items[i].label);
        assign_home(self, home, adapted_to(self, home, values.items[i]));
        build_jump(builder, end);
    }
    self->nesting--;
    self->culprit = NULL;
    if (exits.count > 1)
        restore_editions(self, editions, self->editions.count);
    build_place(builder, end);
    return read_home(self, home);
}

// Arguments and result pass through one-row tables, which are read before another call can write
// them.
static const Staged *translate_recursive_call(Translator *self, Stageds arguments) {
    Builder *builder = self->builder;
    Wire zero = build_index(builder, 0);
    EACH(i, arguments)
        assign_home(self, row_home(self, &self->blueprint->carried.items[i].table, zero),
                    arguments.items[i]);
    Wire depth_left = load_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left));
    build_require(builder, build_primitive(builder, SCALAR_GREATER, depth_left, zero));
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left),
                  build_offset(builder, depth_left, -1));
    build(builder, (Instruction){CODE_RECURSE, DTYPE_INT64, 1, .immediate = 0});
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, depth_left), depth_left);
    return read_row(self, &LAST(self->blueprint->carried).table, zero);
}

static bool is_being_inlined(const Translator *self, const Expr *function) {
    EACH(i, self->callees)
        if (self->callees.items[i] == function)
            return true;
    return false;
}

// Translates the function's body in place of the call.
static const Staged *translate_inline(Translator *self, const Expr *callee, Stageds arguments) {
    PUSH(self->callees, (Expr *)callee);
    EACH(i, callee->function.parameters)
        bind(self, callee->function.parameters.items[i], arguments.items[i]);
    const Staged *result = translate(self, callee->function.body);
    self->callees.count--;
    return result;
}

static const Staged *translate_group(Translator *self, const Expr *call, Stageds arguments) {
    const Expr *callee = call->operands.items[0];
    const char *backend = callee->function.backend;
    if (holds_box(arguments))
        return translate_boxed(self, call, arguments, "this operand has no lowering");
    if (backend && accelerator_find(self->jit->accelerators, backend))
        return translate_boxed(self, call, arguments,
                               string_format("the VM hands this to the backend %s", backend));
    EACH(i, arguments) {
        arguments.items[i] = readable(self, arguments.items[i]);
        self->may_split |= !self->is_splitting && arguments.items[i]->lengths;
    }
    if (backend)
        return translate_inline(self, callee, arguments);
    if (fallback_of(self, call) != FALLBACK_SPLIT)
        return translate_fused(self, &callee->function, arguments);
    self->is_splitting = true;
    const Staged *result = translate_inline(self, callee, arguments);
    self->is_splitting = false;
    return result;
}

static const Staged *translate_call(Translator *self, const Expr *call, Stageds operands) {
    const Expr *callee = call->operands.items[0];
    if (is_fused_call(call))
        return translate_group(self, call, operands);
    if (calls_itself(self, call))
        return translate_recursive_call(self, operands);
    if (callee->kind != EXPR_GLOBAL)
        return translate_boxed(self, call, operands, "it calls a function that only the run knows");
    const Expr *function = callee->global.definition->function;
    if (recursion_of(&function->function, callee->global.definition).calls.count ||
        is_being_inlined(self, function))
        return translate_boxed(self, call, operands, "it calls a function that calls itself");
    self->culprit = NULL;
    return translate_inline(self, function, operands);
}

static const Staged *translate_compound(Translator *self, const Expr *expr, Stageds fields) {
    const Constructor *constructor = expr->kind == EXPR_CONSTRUCT ? expr->constructor : NULL;
    if (!constructor || !constructor->owner->is_list)
        return NEW_WITH(Staged, .kind = STAGED_COMPOUND,
                        .tag = constructor ? &constructor->tag : NULL,
                        .fields = {fields.items, fields.count, fields.count});
    if (!fields.count)
        return NEW_WITH(Staged, .kind = STAGED_ITEMS);
    if (fields.items[1]->kind == STAGED_BOXED)
        return translate_boxed(self, expr, fields,
                               "it adds to a list that is not one of the loop's variables");
    return translate_cons(self, fields.items[0], fields.items[1]);
}

static const Staged *translate_reference(Translator *self, const Expr *step, Stageds operands) {
    if (step->kind == EXPR_REF_NEW || operands.items[0]->kind != STAGED_REFERENCE)
        return translate_boxed(self, step, operands, "it uses a reference");
    const Table *table = &self->blueprint->references.items[operands.items[0]->variable].table;
    Wire zero = build_index(self->builder, 0);
    if (step->kind == EXPR_REF_READ)
        return snapshot(self, read_row(self, table, zero));
    assign_home(self, row_home(self, table, zero), operands.items[1]);
    return NEW_WITH(Staged, .kind = STAGED_COMPOUND);
}

static const Staged *translate_step(Translator *self, const Expr *step, Stageds operands) {
    const Staged *first = operands.count ? operands.items[0] : NULL;
    if (fallback_of(self, step) == FALLBACK_BOX)
        return translate_boxed(self, step, operands, "");
    switch (step->kind) {
    case EXPR_CALL: return translate_call(self, step, operands);
    case EXPR_OPERATOR: return translate_operator(self, step, operands);
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE: return translate_compound(self, step, operands);
    case EXPR_FIELD:
        if (first && first->kind == STAGED_COMPOUND)
            return first->fields.items[step->field];
        return translate_boxed(self, step, operands, "this tuple holds more than tensors");
    case EXPR_CHECK:
        if (holds_box(operands))
            return translate_boxed(self, step, operands, "this value holds more than tensors");
        translate_check(self, step, first);
        return first;
    default: return translate_reference(self, step, operands);
    }
}

int64_t step_cost(const Expr *step) {
    bool allocates = step->kind == EXPR_CALL || step->kind == EXPR_CONSTRUCT ||
                     (step->kind == EXPR_OPERATOR && !type_is_scalar(step->type));
    return step->kind == EXPR_LOOP ? COST_OF_INNER_LOOP
           : allocates             ? COST_OF_STEP
                                   : COST_OF_SCALAR_STEP;
}

// A step is the culprit of its own failure, unless it is a part of a fused call.
static const Staged *translate_as_culprit(Translator *self, const Expr *step) {
    const Expr *callee = step->kind == EXPR_CALL ? step->operands.items[0] : NULL;
    bool has_known_callee =
        callee && (callee->kind == EXPR_GLOBAL || is_fused_call(step) || calls_itself(self, step));
    Stageds operands = translate_operands(self, step, has_known_callee);
    if (self->is_splitting)
        return translate_step(self, step, operands);
    self->saving += step->kind == EXPR_FIELD ? 0 : step_cost(step);
    self->culprit = step;
    const Staged *value = translate_step(self, step, operands);
    self->culprit = NULL;
    self->may_split = false;
    return value;
}

static const Staged *translate(Translator *self, const Expr *expr) {
    self->location = expr->location;
    switch (expr->kind) {
    case EXPR_CONSTANT: return staged_constant(self, expr->constant);
    case EXPR_VARIABLE:
        if (!map_get_address(&self->staged, expr->variable))
            give_up(self, "it uses a function as a value");
        return map_get_address(&self->staged, expr->variable);
    case EXPR_GLOBAL: return translate_boxed(self, expr, (Stageds){0}, "it makes a closure");
    case EXPR_FUNCTION: return translate_closure(self, expr, NULL);
    case EXPR_BLOCK: translate_bindings(self, expr); return translate(self, expr->block.result);
    case EXPR_MATCH:
    case EXPR_IF:
    case EXPR_LOOP: return translate_joined(self, expr, NULL);
    case EXPR_CALL:
    case EXPR_OPERATOR:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_FIELD:
    case EXPR_CHECK:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: return translate_as_culprit(self, expr);
    case EXPR_NAME:
    case EXPR_CONTINUE: break;
    }
    UNREACHABLE();
}

static DoubleBuffer **double_buffers_of_state(Translator *self) {
    DoubleBuffer **doubles = NEW_ARRAY(DoubleBuffer *, self->homes.count);
    EACH(i, self->homes) {
        Carried *carried = &self->blueprint->carried.items[i];
        if (carried->role == ROLE_STATE && carried->layout->kind == LAYOUT_TENSOR)
            doubles[i] = double_buffer(self, self->region->expr, i, &carried->layout->tensor);
        if (!doubles[i])
            continue;
        carried->offset_buffer = new_buffer(self);
        build_write(self->builder, doubles[i]->offset,
                    load_integer(self, carried->offset_buffer, 0));
    }
    return doubles;
}

void translate_loop(Translator *self) {
    const Expr *expr = self->region->expr;
    Builder *builder = self->builder;
    Cycle loop = {expr->loop.variables, self->homes, double_buffers_of_state(self),
                  .iterations = build_accumulator(builder, build_index(builder, 0), 1)};
    Destination destination = {.loop = &loop};
    self->iterations = loop.iterations;
    self->log_length = build_accumulator(builder, build_index(builder, 0), 1);
    self->pause = build_label(builder);
    build(builder, (Instruction){CODE_CATCH, DTYPE_BOOL, 1, .a = self->abandon});
    CountedLoop counted;
    recognise_strip(self, expr, &counted);
    begin_iteration(self, &loop);
    translate_body(self, expr->loop.body, &counted, destination);
    if (!self->has_iteration)
        give_up_for_side_exits(self);
    build_place(builder, self->pause);
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, is_paused), build_index(builder, true));
    build_jump(builder, self->abandon);
    build_place(builder, self->abandon);
    save_variables(self, &loop);
}

void translate_function(Translator *self) {
    const Function *function = &self->region->expr->function;
    Wire calls = load_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations));
    store_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations),
                  build_offset(self->builder, calls, 1));
    Cycle cycle = {function->parameters, self->homes, .iterations = NULL};
    begin_iteration(self, &cycle);
    const Staged *result = translate_joined(self, function->body, &cycle);
    assign_home(
        self, row_home(self, &LAST(self->blueprint->carried).table, build_index(self->builder, 0)),
        result);
    self->location = self->region->expr->location;
    if (self->blueprint->work_bytes)
        give_up(self, "each call would need tensors of its own");
    Wire end = build_label(self->builder);
    build_jump(self->builder, end);
    build_place(self->builder, self->abandon);
    build_require(self->builder, build_constant(self->builder, DTYPE_BOOL, (Element){0}));
    build_jump(self->builder, end);
    build_place(self->builder, end);
}
