// The evaluator walks the tree with two stacks on the heap: the expressions that are under way, and
// the values of their finished operands. So a program's recursion takes none of the C stack.
#include "interp/interp.h"

#include "base/map.h"
#include "base/trace.h"
#include "lang/free.h"
#include "lang/pattern.h"
#include "ops/operator.h"
#include "runtime/list.h"
#include "typecheck/guard.h"

// How many variables the calls in progress may have between them.
enum { LIVE_SLOT_LIMIT = 1 << 25 };

// Where a function keeps its variables. A closure's `code` is one of these.
typedef struct FrameLayout {
    const Function *function;
    Variables captured;
    Map slots; // Variable -> its index in a size_t
} FrameLayout;

// A call in progress.
typedef struct Activation {
    const FrameLayout *layout;
    struct Activation *caller;
    size_t base;          // how many steps belong to its callers
    const Location *call; // that the caller waits at
    const Location *site; // the last call that the user wrote
    const GuardSet *on_result;
    Value slots[];
} Activation;

// An expression under way. `next` counts its finished operands, or a block's finished bindings.
typedef struct Pending {
    const Expr *expr;
    size_t next;
} Pending;

typedef struct Machine {
    VECTOR(Pending) steps;
    Values values;
    Activation *activation;
    size_t depth, live_slots;
    Map layouts;              // EXPR_FUNCTION -> FrameLayout
    const Location *location; // of what is being done
    Stop *stop;
    Observer *observer;
} Machine;

static void add_slots(FrameLayout *layout, Variables variables) {
    EACH(i, variables) {
        size_t index = layout->slots.count;
        map_set_address(&layout->slots, variables.items[i], duplicate(&index, sizeof index));
    }
}

static void add_local_slots(Expr **child, void *layout) {
    if ((*child)->kind == EXPR_FUNCTION)
        return;
    Variables bound = {0};
    expr_bound_variables(*child, &bound);
    add_slots(layout, bound);
    expr_each_child(*child, add_local_slots, layout);
}

static const FrameLayout *layout_of(Machine *machine, const Expr *function) {
    FrameLayout *layout = map_get_address(&machine->layouts, function);
    if (layout)
        return layout;
    layout = NEW_WITH(FrameLayout, .function = &function->function,
                      .captured = free_variables(function));
    add_slots(layout, function->function.parameters);
    add_slots(layout, layout->captured);
    expr_each_child((Expr *)function, add_local_slots, layout);
    map_set_address(&machine->layouts, function, layout);
    return layout;
}

static Value *slot_of(Machine *machine, const Variable *variable) {
    const size_t *index = map_get_address(&machine->activation->layout->slots, variable);
    if (!index)
        UNREACHABLE();
    return &machine->activation->slots[*index];
}

static void begin(Machine *machine, const Expr *expr) { PUSH(machine->steps, (Pending){expr, 0}); }

// The last `count` values; valid until the next one is pushed.
static Value *take_values(Machine *machine, size_t count) {
    machine->values.count -= count;
    return count ? machine->values.items + machine->values.count : NULL;
}

// `self` is the variable that a `let` gives the function, or NULL.
static Value make_closure(Machine *machine, const Expr *function, const Variable *self) {
    const FrameLayout *layout = layout_of(machine, function);
    Closure *closure = closure_new(layout, layout->captured.count, NULL);
    EACH(i, layout->captured) {
        const Variable *variable = layout->captured.items[i];
        closure->captured[i] =
            variable == self ? value_closure(closure) : *slot_of(machine, variable);
    }
    return value_closure(closure);
}

static void leave_activation(Machine *machine) {
    machine->depth--;
    machine->live_slots -= machine->activation->layout->slots.count;
    machine->activation = machine->activation->caller;
}

// Whether a call here is a tail call: only shape checks and the return are left to do. If so, the
// pending expressions are dropped and their checks gathered in `on_result`.
static bool take_over_tail(Machine *machine, const GuardSet **on_result) {
    if (!machine->activation)
        return false;
    size_t base = machine->activation->base;
    for (size_t i = machine->steps.count; i > base; i--) {
        Pending step = machine->steps.items[i - 1];
        bool is_in_loop_body =
            step.expr->kind == EXPR_LOOP && step.next > step.expr->operands.count;
        if (step.expr->kind != EXPR_CHECK && !is_in_loop_body)
            return false;
    }
    *on_result = machine->activation->on_result;
    for (size_t i = base; i < machine->steps.count; i++)
        if (machine->steps.items[i].expr->kind == EXPR_CHECK)
            *on_result = guard_set_add(*on_result, machine->steps.items[i].expr->guard);
    machine->steps.count = base;
    return true;
}

// The source location to report: the current one, or in prelude code the user's last call.
static const Location *blame(const Machine *machine) {
    return location_is_users(*machine->location) || !machine->activation
               ? machine->location
               : machine->activation->site;
}

static void call(Machine *machine, const Closure *closure, Value *arguments) {
    stop_poll(machine->stop);
    const FrameLayout *layout = closure->code;
    const Location *site = blame(machine);
    const GuardSet *on_result = NULL;
    bool is_tail = take_over_tail(machine, &on_result);
    if (closure->guards)
        on_result = guard_call(closure->guards, arguments, on_result);
    const Location *waiting = is_tail ? machine->activation->call : machine->location;
    if (is_tail)
        leave_activation(machine);
    if (++machine->depth > CALL_DEPTH_LIMIT)
        fail_call_depth();
    machine->live_slots += layout->slots.count;
    if (machine->live_slots > LIVE_SLOT_LIMIT)
        fail(NOWHERE, "recursion reached the limit of %d variables in progress", LIVE_SLOT_LIMIT);

    Activation *activation = allocate(sizeof(Activation) + layout->slots.count * sizeof(Value));
    *activation =
        (Activation){layout, machine->activation, machine->steps.count, waiting, site, on_result};
    size_t arity = layout->function->parameters.count;
    for (size_t i = 0; i < arity; i++)
        activation->slots[i] = arguments[i];
    for (size_t i = 0; i < closure->count; i++)
        activation->slots[arity + i] = closure->captured[i];
    machine->activation = activation;
    begin(machine, layout->function->body);
    if (machine->observer->enter)
        machine->observer->enter(machine->observer, layout->function, activation->slots, is_tail);
}

static bool match_pattern(Machine *machine, const Pattern *pattern, Value value) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        *slot_of(machine, pattern->variable) = value;
    if (pattern->kind == PATTERN_CONSTRUCTOR &&
        constructor_index_of(value) != pattern->constructor->tag.index)
        return false;
    EACH(i, pattern->fields)
        if (!match_pattern(machine, pattern->fields.items[i], field_of(value, i)))
            return false;
    return true;
}

static const Expr *choose_arm(Machine *machine, const Expr *match, Value subject) {
    EACH(i, match->match.arms)
        if (match_pattern(machine, match->match.arms.items[i].pattern, subject))
            return match->match.arms.items[i].body;
    fail_no_match(subject);
}

static Value construct(const Constructor *constructor, const Value *fields) {
    if (!constructor->owner->is_list)
        return value_data(data_new(&constructor->tag, fields));
    return value_list(fields ? list_cons(fields[0], fields[1].list) : NULL);
}

static void continue_block(Machine *machine, Pending step) {
    const Bindings *bindings = &step.expr->block.bindings;
    if (step.next)
        *slot_of(machine, bindings->items[step.next - 1].variable) = POP(machine->values);
    if (step.next == bindings->count) {
        begin(machine, step.expr->block.result);
        return;
    }
    Binding binding = bindings->items[step.next];
    PUSH(machine->steps, (Pending){step.expr, step.next + 1});
    if (binding.value->kind == EXPR_FUNCTION)
        PUSH(machine->values, make_closure(machine, binding.value, binding.variable));
    else
        begin(machine, binding.value);
}

// While the body runs, the loop stays among the steps with `next` past its operands.
static void begin_iteration(Machine *machine, const Expr *loop, const Value *values) {
    stop_poll(machine->stop);
    EACH(i, loop->loop.variables)
        *slot_of(machine, loop->loop.variables.items[i]) = values[i];
    PUSH(machine->steps, (Pending){loop, loop->operands.count + 1});
    begin(machine, loop->loop.body);
}

// Does what is left of an expression once its operands have values: it pushes a result, or begins
// another expression in its place.
// NOLINTBEGIN(clang-analyzer-core.NullDereference): each kind has the operands that it reads
static void finish(Machine *machine, Pending step, size_t count) {
    const Expr *expr = step.expr;
    Value *operands = take_values(machine, count), result = value_unit();
    switch (expr->kind) {
    case EXPR_CONSTANT: result = expr->constant; break;
    case EXPR_VARIABLE: result = *slot_of(machine, expr->variable); break;
    case EXPR_GLOBAL:
        result = make_closure(machine, expr->global.definition->function, NULL);
        break;
    case EXPR_FUNCTION: result = make_closure(machine, expr, NULL); break;
    case EXPR_OPERATOR:
        result = machine->observer->apply
                     ? machine->observer->apply(machine->observer, expr, *blame(machine), operands)
                     : operator_apply(expr->op.row, expr->op.settings, operands, count);
        break;
    case EXPR_CONSTRUCT: result = construct(expr->constructor, operands); break;
    case EXPR_TUPLE: result = value_tuple(tuple_new(count, operands)); break;
    case EXPR_FIELD: result = operands[0].tuple->fields[expr->field]; break;
    case EXPR_REF_NEW: result = value_new_ref(operands[0]); break;
    case EXPR_REF_READ: result = *operands[0].ref; break;
    case EXPR_REF_WRITE: *operands[0].ref = operands[1]; break;
    case EXPR_CHECK: result = guard_apply(expr->guard, operands[0]); break;
    case EXPR_CALL: call(machine, operands[0].closure, operands + 1); return;
    case EXPR_BLOCK: continue_block(machine, step); return;
    case EXPR_IF: begin(machine, expr->operands.items[operands[0].scalar.integer ? 1 : 2]); return;
    case EXPR_MATCH: begin(machine, choose_arm(machine, expr, operands[0])); return;
    case EXPR_LOOP: begin_iteration(machine, expr, operands); return;
    case EXPR_CONTINUE: begin_iteration(machine, POP(machine->steps).expr, operands); return;
    case EXPR_NAME: UNREACHABLE();
    }
    PUSH(machine->values, result);
}
// NOLINTEND(clang-analyzer-core.NullDereference)

static void advance(Machine *machine) {
    Pending *top = &LAST(machine->steps);
    size_t count = top->expr->kind == EXPR_IF ? 1 : top->expr->operands.count;
    if (top->next < count) {
        begin(machine, top->expr->operands.items[top->next++]);
        return;
    }
    Pending step = POP(machine->steps);
    machine->location = &step.expr->location;
    bool has_left_loop = step.expr->kind == EXPR_LOOP && step.next > count;
    if (!has_left_loop)
        finish(machine, step, count);
}

typedef struct Run {
    Machine machine;
    const Definition *entry;
    const Value *arguments;
} Run;

static void run_to_end(void *context) {
    Run *run = context;
    Machine *machine = &run->machine;
    call(machine, make_closure(machine, run->entry->function, NULL).closure,
         (Value *)run->arguments);
    while (machine->activation) {
        if (machine->steps.count > machine->activation->base) {
            advance(machine);
        } else {
            LAST(machine->values) =
                guard_set_apply(machine->activation->on_result, LAST(machine->values));
            if (machine->observer->leave)
                machine->observer->leave(machine->observer, LAST(machine->values));
            leave_activation(machine);
        }
    }
}

static void describe_frames(Tracer *tracer, const void *context) {
    const Machine *machine = context;
    const Location *place = machine->location;
    for (const Activation *frame = machine->activation; frame; frame = frame->caller) {
        trace_frame(tracer, *place, *frame->site);
        place = frame->call;
    }
}

Value interpret_observed(const Definition *entry, const Value *arguments, Stop *stop,
                         Observer *observer) {
    Run run = {
        {.location = &entry->location, .stop = stop, .observer = observer}, entry, arguments};
    Error *error = protect_run(stop, run_to_end, &run);
    if (!error)
        return LAST(run.machine.values);
    trace_fault(error, *blame(&run.machine), describe_frames, &run.machine);
    raise_error(error);
}

Value interpret(const Definition *entry, const Value *arguments, Stop *stop) {
    return interpret_observed(entry, arguments, stop, &(Observer){0});
}
