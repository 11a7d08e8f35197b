// The dispatch loop, with one handler for each opcode, and the calls and returns behind it.
#include "lang/pattern.h"
#include "ops/operator.h"
#include "runtime/list.h"
#include "typecheck/guard.h"
#include "vm/blame.h"

// One run. A fault finds `frame` and `pc` at the instruction that raised it.
typedef struct Machine {
    const Executable *executable;
    const Instance *instance;
    Stop *stop;
    Segment *segment; // that holds `frame`
    Frame *frame;
    const Word *pc;
    size_t depth;
    const Value *arguments;
    Value result;
    Meter *meter; // NULL unless the run is profiled
    // Of a run that makes a call for a compiled loop, on top of that loop's frame; else NULL:
    Frame *base;
    const Closure *closure;
    Journal *journal;
} Machine;

// The parts of handlers, whose operands would otherwise pass through memory.
#define INLINE static inline __attribute__((always_inline))

// The addresses of the registers, and of the constants less 1, which cancels their operands' tag.
typedef const char *Bases[2];

INLINE const Value *operand_value(const Bases bases, Operand operand) {
    return (const Value *)(bases[operand_is_constant(operand)] + operand);
}

INLINE Value *register_at(Frame *frame, Operand operand) {
    return (Value *)((char *)frame->registers + operand);
}

// Values are written in two halves, and a processor stalls on reading those back in one piece. The
// empty assembly keeps the compiler from doing so.
INLINE void copy_value(Value *to, const Value *from) {
    uint64_t tag;
    memcpy(&tag, from, sizeof tag);
    __asm__("" : "+r"(tag));
    to->scalar = from->scalar;
    memcpy(to, &tag, sizeof tag);
}

// Copies the values of a list of operands, and returns the end of the copies.
INLINE Value *gather(Value *to, const Bases bases, const Word *list) {
    for (const Word *next = list + 1, *end = next + *list; next < end; next++)
        copy_value(to++, operand_value(bases, *next));
    return to;
}

INLINE void scatter(Frame *frame, const Word *list, const Value *from) {
    for (const Word *next = list + 1, *end = next + *list; next < end; next++)
        copy_value(register_at(frame, *next), from++);
}

// Calls and returns.

// Returns the frame for a call of `routine`, which is at `place` if there is room.
INLINE Frame *place_frame(Machine *machine, void *place, const Routine *routine) {
    if (__builtin_expect(segment_has_room(machine->segment, place, routine), true))
        return place;
    machine->segment = segment_after(machine->segment, routine);
    return (Frame *)machine->segment->slots;
}

// Completes a frame whose arguments are in place for a call of `closure`.
INLINE void pass_closure(Frame *frame, const Closure *closure) {
    const Routine *routine = closure->code;
    if (closure->guards) {
        frame->on_result = guard_call(closure->guards, frame->registers, frame->on_result);
        // Shape checks on a closure apply to this call, but not to its recursive calls.
        if (routine->takes_closure)
            closure = closure_new(routine, closure->count, closure->captured);
    }
    if (routine->takes_closure)
        frame->registers[routine->arity] = value_closure(closure);
}

// Makes the frame for the OP_CALL or OP_CALL_CLOSURE at `pc`.
INLINE Frame *push_frame(Machine *machine, Frame *caller, const Word *pc, const Bases bases,
                         const Routine *routine) {
    stop_poll(machine->stop);
    if (++machine->depth > CALL_DEPTH_LIMIT)
        fail_call_depth();
    Frame *frame = place_frame(machine, frame_end(caller), routine);
    frame->caller = caller;
    frame->routine = routine;
    frame->on_result = NULL;
    frame->call = pc - machine->executable->code.items;
    frame->site = pc[3] == SITE_INHERITED ? caller->site : pc[3];
    gather(frame->registers, bases, pc + 5);
    for (Word dead = pc[4]; dead; dead &= dead - 1)
        caller->registers[__builtin_ctz(dead)].ref = NULL;
    return machine->frame = frame;
}

// Gives the frame over to the OP_TAIL_CALL or OP_TAIL_CALL_CLOSURE at `pc`.
INLINE Frame *replace_frame(Machine *machine, Frame *old, const Word *pc, const Bases bases,
                            const Routine *routine) {
    stop_poll(machine->stop);
    Value *arguments = frame_end(old), *end = gather(arguments, bases, pc + 3);
    Frame *frame = place_frame(machine, old, routine);
    if (frame != old)
        *frame = *old;
    for (Word i = 0; i < pc[3]; i++)
        copy_value(&frame->registers[i], &arguments[i]);
    forget_values(frame == old ? old->registers + pc[3] : old->registers, end);
    frame->routine = routine;
    if (pc[2] != SITE_INHERITED)
        frame->site = pc[2];
    return machine->frame = frame;
}

// Returns the caller's frame, or NULL at the end of the run.
INLINE Frame *pop_frame(Machine *machine, Frame *frame) {
    forget_values(frame->registers, frame_end(frame));
    Frame *caller = frame->caller;
    while (!segment_holds(machine->segment, caller) && machine->segment->previous) {
        machine->segment->next = NULL;
        machine->segment = machine->segment->previous;
    }
    machine->depth--;
    return machine->frame = caller;
}

// Operators.

// Adds the instruction at hand to the profile. `code` is NULL for an operator.
static void measure(const Machine *machine, double start, const char *runner, const char *name,
                    const Expr *code, const Value *operands, size_t count) {
    double end = clock_seconds();
    Gauge *gauge = meter_gauge(machine->meter, machine->pc, runner);
    if (!gauge->name) {
        gauge->name = name;
        gauge->code = code;
        gauge->location = blamed_location(machine->executable, machine->frame,
                                          machine->pc - machine->executable->code.items);
    }
    meter_add(machine->meter, gauge, start, end, operands, count);
}

static Value apply(const Machine *machine, Word index, const Bases bases, const Word *list) {
    const Operation *operation = &machine->executable->operations.items[index];
    if (machine->base && operation->row->traits & TRAIT_OUTPUT)
        fail(NOWHERE, "this call may have to be undone");
    Value *arguments = frame_end(machine->frame), *end = gather(arguments, bases, list);
    double start = machine->meter ? clock_seconds() : 0;
    LoneSite *lone = &machine->instance->lone_sites[index];
    Value result;
    bool has_run = (lone->site || !lone->is_settled) &&
                   lone_run(machine->instance->jit, lone, operation->use, arguments, &result);
    if (!has_run)
        result = operator_apply(operation->row, operation->settings, arguments, *list);
    if (machine->meter)
        measure(machine, start, has_run ? fused_site_runner(lone->site) : RUNNER_REFERENCE,
                operation->row->name, NULL, arguments, *list);
    forget_values(arguments, end);
    return result;
}

// The slow path of the scalar instructions, which also raises all their faults.
static Value apply_to_pair(const Operation *operation, const Value *a, const Value *b) {
    return operator_apply(operation->row, operation->settings, (Value[]){*a, *b}, 2);
}

static Value apply_to_scalars(const Operation *operation, DType dtype, const Value *a,
                              const Value *b) {
    ScalarOp op = operation->row->scalar;
    if (scalar_may_fail(op, dtype) && b->scalar.integer == 0)
        return apply_to_pair(operation, a, b);
    return value_scalar(scalar_traits(op)->gives_bool ? DTYPE_BOOL : dtype,
                        scalar_apply(op, dtype, a->scalar, b->scalar));
}

static bool try_fused(const Machine *machine, FusedSite *site, const Bases bases,
                      const Word *destinations) {
    Frame *frame = machine->frame;
    const Word *sources = destinations + 1 + *destinations;
    Value *arguments = frame_end(frame), *results = gather(arguments, bases, sources);
    double start = machine->meter ? clock_seconds() : 0;
    bool has_run = fused_run(site, arguments, results);
    if (has_run && machine->meter) {
        const Function *function = fused_site_function(site);
        measure(machine, start, fused_site_runner(site), function->backend ? "partition" : "fused",
                function->body, arguments, *sources);
    }
    if (has_run)
        scatter(frame, destinations, results);
    forget_values(arguments, results + *destinations);
    return has_run;
}

// What a compiled loop calls back.

typedef struct Caller {
    Callbacks callbacks;
    const Machine *machine;
    double seconds; // of its calls, which have their own rows in a profile
} Caller;

static void execute(void *context);

static Word number_of(Callbacks *self, const void *function) {
    return *(const Word *)map_get_address(&((Caller *)self)->machine->executable->numbers,
                                          function);
}

static const void *code_of(Callbacks *self, const Expr *function) {
    return &((Caller *)self)->machine->executable->routines.items[number_of(self, function)];
}

static FusedSite *site_of(Callbacks *self, const Function *fused) {
    return ((Caller *)self)->machine->instance->fused_sites[number_of(self, fused)];
}

static Value call_for_loop(Callbacks *self, const Closure *closure, const Value *arguments,
                           Journal *journal) {
    Caller *caller = (Caller *)self;
    Machine machine = *caller->machine;
    machine.base = machine.frame;
    machine.closure = closure;
    machine.arguments = arguments;
    machine.journal = journal;
    if (++machine.depth > CALL_DEPTH_LIMIT)
        fail_call_depth();
    double start = machine.meter ? clock_seconds() : 0;
    execute(&machine);
    caller->seconds += machine.meter ? clock_seconds() - start : 0;
    return machine.result;
}

static void try_whole_loop(const Machine *machine, Word index, const Bases bases) {
    const LoopSite *site = &machine->executable->loop_sites.items[index];
    WholeSite *whole = machine->instance->loop_sites[index];
    Value variables[site->variables.count + 1], free[site->free_values.count + 1];
    EACH(i, site->variables)
        variables[i] = *operand_value(bases, site->variables.items[i]);
    EACH(i, site->free_values)
        free[i] = *operand_value(bases, site->free_values.items[i]);
    int64_t entries = whole->report.entries;
    double start = machine->meter ? clock_seconds() : 0;
    Caller caller = {{machine->stop, machine->base, code_of, site_of, call_for_loop}, machine, 0};
    whole_run_loop(whole, variables, free, &caller.callbacks);
    if (machine->meter && whole->report.entries > entries)
        measure(machine, start + caller.seconds, RUNNER_LLVM, "whole loop", site->loop, free,
                site->free_values.count);
    EACH(i, site->variables)
        *register_at(machine->frame, site->variables.items[i]) = variables[i];
}

static bool try_whole_call(const Machine *machine, const Word *pc, const Bases bases) {
    Frame *frame = machine->frame;
    Value *arguments = frame_end(frame), *end = gather(arguments, bases, pc + 4), result;
    WholeSite *site = machine->instance->recursion_sites[pc[2]];
    double start = machine->meter ? clock_seconds() : 0;
    bool has_run =
        whole_call(site, arguments, arguments + frame->routine->arity, machine->stop, &result);
    if (has_run && machine->meter)
        measure(machine, start, RUNNER_LLVM, "whole recursion", site->report.expr, arguments,
                pc[4]);
    if (has_run)
        *register_at(frame, pc[1]) = result;
    forget_values(arguments, end);
    return has_run;
}

INLINE void store_scalar(Value *to, DType dtype, int64_t bits) {
    uint64_t tag = (uint64_t)dtype << 32 | VALUE_SCALAR;
    _Static_assert(offsetof(Value, dtype) == 4, "the element type is the upper half of the tag");
    memcpy(to, &tag, sizeof tag);
    to->scalar.integer = bits;
}

INLINE uint32_t float32_bits(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

// Operand n of the instruction at hand.
#define VALUE(n) operand_value(bases, pc[n])
#define INTEGER(n) (VALUE(n)->scalar.integer)
#define WRAPPING(n) ((uint64_t)INTEGER(n))
#define FLOAT32(n) (VALUE(n)->scalar.float32)
#define OPERATION(n) (&executable->operations.items[pc[n]])
#define RESULT register_at(frame, pc[1])

// Each handler ends in a jump of its own, which the processor predicts better than a shared one.
#define GO_TO(place)                                                                               \
    do {                                                                                           \
        machine->pc = pc = (place);                                                                \
        goto *handlers[*pc];                                                                       \
    } while (0)
#define JUMP(offset) GO_TO(code + (offset))
#define NEXT(name) GO_TO(pc + LENGTH_##name)
#define NEXT_AFTER_LIST(name) GO_TO(pc + LENGTH_##name + pc[LENGTH_##name - 1])
#define ENTER(place)                                                                               \
    do {                                                                                           \
        bases[0] = (const char *)frame->registers;                                                 \
        GO_TO(place);                                                                              \
    } while (0)

#define SCALAR_HANDLER(name, dtype, bits)                                                          \
    op_##name : store_scalar(RESULT, dtype, bits);                                                 \
    NEXT(name)

#define ARITHMETIC_HANDLERS(name, sign)                                                            \
    SCALAR_HANDLER(name##_INT32, DTYPE_INT32, (int32_t)(WRAPPING(2) sign WRAPPING(3)));            \
    SCALAR_HANDLER(name##_INT64, DTYPE_INT64, WRAPPING(2) sign WRAPPING(3));                       \
    SCALAR_HANDLER(name##_FLOAT32, DTYPE_FLOAT32, float32_bits(FLOAT32(2) sign FLOAT32(3)))

// Only a scalar has an element type to pass on, and a compiled file may put anything here.
#define DIVISION_HANDLER(name, sign)                                                               \
    op_##name : if (INTEGER(3) > 0 && VALUE(2)->kind == VALUE_SCALAR) {                            \
        store_scalar(RESULT, VALUE(2)->dtype, INTEGER(2) sign INTEGER(3));                         \
        NEXT(name);                                                                                \
    }                                                                                              \
    *RESULT = apply_to_pair(OPERATION(4), VALUE(2), VALUE(3));                                     \
    NEXT(name)

#define COMPARISON_HANDLERS(name, TYPE, sign)                                                      \
    SCALAR_HANDLER(name##_##TYPE, DTYPE_BOOL, TYPE(2) sign TYPE(3));                               \
    op_JUMP_UNLESS_##name##_##TYPE : if (TYPE(1) sign TYPE(2)) NEXT(JUMP_UNLESS_##name##_##TYPE);  \
    JUMP(pc[3])

static Frame *first_frame(Machine *machine) {
    Frame *base = machine->base;
    const Executable *executable = machine->executable;
    const Routine *entry =
        base ? machine->closure->code : &executable->routines.items[executable->entry];
    if (!machine->segment)
        machine->segment = segment_after(NULL, entry);
    Frame *frame =
        base ? place_frame(machine, frame_end(base), entry) : (Frame *)machine->segment->slots;
    *frame = (Frame){base, entry, .site = base ? base->site : SITE_INHERITED};
    for (Word i = 0; i < entry->arity; i++)
        frame->registers[i] = machine->arguments[i];
    if (base)
        pass_closure(frame, machine->closure);
    return machine->frame = frame;
}

static void execute(void *context) {
#define HANDLER_ADDRESS(name, format, help) &&op_##name,
    static const void *const handlers[] = {OPCODES(HANDLER_ADDRESS)};
    Machine *machine = context;
    const Executable *executable = machine->executable;
    const Instance *instance = machine->instance;
    const Word *code = executable->code.items, *pc;
    Frame *frame = first_frame(machine);
    Bases bases = {NULL,
                   executable->constants.count ? (char *)executable->constants.items - 1 : ""};
    ENTER(code + frame->routine->start);

op_MOVE:
    copy_value(RESULT, VALUE(2));
    NEXT(MOVE);
op_TUPLE : {
    Tuple *tuple = tuple_new(pc[2], NULL);
    gather(tuple->fields, bases, pc + 2);
    *RESULT = value_tuple(tuple);
    NEXT_AFTER_LIST(TUPLE);
}
op_TUPLE_FIELD:
    copy_value(RESULT, &VALUE(2)->tuple->fields[pc[3]]);
    NEXT(TUPLE_FIELD);
op_DATA : {
    Data *data = data_new(executable->constructors.items[pc[2]], NULL);
    gather(data->fields, bases, pc + 3);
    *RESULT = value_data(data);
    NEXT_AFTER_LIST(DATA);
}
op_DATA_FIELD:
    copy_value(RESULT, &VALUE(2)->data->fields[pc[3]]);
    NEXT(DATA_FIELD);
op_CONS:
    *RESULT = value_list(list_cons(*VALUE(2), VALUE(3)->list));
    NEXT(CONS);
op_HEAD:
    *RESULT = list_head(VALUE(2)->list);
    NEXT(HEAD);
op_TAIL:
    *RESULT = value_list(list_tail(VALUE(2)->list));
    NEXT(TAIL);
op_REF_NEW:
    *RESULT = value_new_ref(*VALUE(2));
    NEXT(REF_NEW);
op_REF_READ:
    copy_value(RESULT, VALUE(2)->ref);
    NEXT(REF_READ);
op_REF_WRITE:
    if (machine->journal)
        save_reference(machine->journal, VALUE(1)->ref);
    copy_value(VALUE(1)->ref, VALUE(2));
    NEXT(REF_WRITE);
op_CLOSURE : {
    Closure *closure = closure_new(&executable->routines.items[pc[2]], pc[3], NULL);
    gather(closure->captured, bases, pc + 3);
    *RESULT = value_closure(closure);
    NEXT_AFTER_LIST(CLOSURE);
}
op_CAPTURED:
    scatter(frame, pc + 1, VALUE(2 + pc[1])->closure->captured);
    GO_TO(pc + LENGTH_CAPTURED + pc[1]);

op_APPLY:
    *RESULT = apply(machine, pc[2], bases, pc + 3);
    NEXT_AFTER_LIST(APPLY);
op_FUSED:
    if (try_fused(machine, instance->fused_sites[pc[1]], bases, pc + 3))
        JUMP(pc[2]);
    GO_TO(pc + LENGTH_FUSED + pc[3] + pc[4 + pc[3]]);
op_RECURSION:
    if (whole_is_due(instance->recursion_sites[pc[2]]) && try_whole_call(machine, pc, bases))
        JUMP(pc[3]);
    NEXT_AFTER_LIST(RECURSION);
op_CHECK:
    *RESULT = guard_apply(executable->guards.items[pc[2]], *VALUE(3));
    NEXT(CHECK);
op_CHECK_RESULT:
    frame->on_result = guard_set_add(frame->on_result, executable->guards.items[pc[1]]);
    NEXT(CHECK_RESULT);

op_CALL:
    frame = push_frame(machine, frame, pc, bases, &executable->routines.items[pc[2]]);
    ENTER(code + frame->routine->start);
op_CALL_CLOSURE : {
    const Closure *closure = VALUE(2)->closure;
    frame = push_frame(machine, frame, pc, bases, closure->code);
    pass_closure(frame, closure);
    ENTER(code + frame->routine->start);
}
op_TAIL_CALL:
    frame = replace_frame(machine, frame, pc, bases, &executable->routines.items[pc[1]]);
    ENTER(code + frame->routine->start);
op_TAIL_CALL_CLOSURE : {
    const Closure *closure = VALUE(1)->closure;
    frame = replace_frame(machine, frame, pc, bases, closure->code);
    pass_closure(frame, closure);
    ENTER(code + frame->routine->start);
}
op_RETURN : {
    Value result;
    copy_value(&result, VALUE(1));
    if (frame->on_result)
        result = guard_set_apply(frame->on_result, result);
    pc = code + frame->call;
    frame = pop_frame(machine, frame);
    if (frame == machine->base) {
        machine->result = result;
        return;
    }
    copy_value(RESULT, &result);
    _Static_assert(LENGTH_CALL == LENGTH_CALL_CLOSURE, "both calls are resumed alike");
    ENTER(pc + LENGTH_CALL + pc[LENGTH_CALL - 1]);
}

op_JUMP:
    JUMP(pc[1]);
op_LOOP:
    stop_poll(machine->stop);
    for (Word i = 0, count = pc[3]; i < count; i++)
        copy_value(register_at(frame, pc[4 + i]), VALUE(5 + count + i));
    if (whole_is_due(instance->loop_sites[pc[1]]))
        try_whole_loop(machine, pc[1], bases);
    JUMP(pc[2]);
op_JUMP_UNLESS:
    if (INTEGER(1))
        NEXT(JUMP_UNLESS);
    JUMP(pc[2]);
op_JUMP_IF_EMPTY:
    if (VALUE(1)->list)
        NEXT(JUMP_IF_EMPTY);
    JUMP(pc[2]);
op_SWITCH:
    JUMP(pc[3 + VALUE(1)->data->tag->index]);
op_NO_MATCH:
    fail_no_match(*VALUE(1));

op_SCALAR:
    *RESULT = apply_to_scalars(OPERATION(4), pc[5], VALUE(2), VALUE(3));
    NEXT(SCALAR);
op_CAST:
    store_scalar(RESULT, pc[3], element_convert(VALUE(2)->scalar, VALUE(2)->dtype, pc[3]).integer);
    NEXT(CAST);

    ARITHMETIC_HANDLERS(ADD, +);
    ARITHMETIC_HANDLERS(SUBTRACT, -);
    ARITHMETIC_HANDLERS(MULTIPLY, *);
    SCALAR_HANDLER(DIVIDE_FLOAT32, DTYPE_FLOAT32, float32_bits(FLOAT32(2) / FLOAT32(3)));
    DIVISION_HANDLER(DIVIDE_SIGNED, /);
    DIVISION_HANDLER(MOD_SIGNED, %);
    COMPARISON_HANDLERS(EQUAL, INTEGER, ==);
    COMPARISON_HANDLERS(EQUAL, FLOAT32, ==);
    COMPARISON_HANDLERS(NOT_EQUAL, INTEGER, !=);
    COMPARISON_HANDLERS(NOT_EQUAL, FLOAT32, !=);
    COMPARISON_HANDLERS(LESS, INTEGER, <);
    COMPARISON_HANDLERS(LESS, FLOAT32, <);
    COMPARISON_HANDLERS(LESS_EQUAL, INTEGER, <=);
    COMPARISON_HANDLERS(LESS_EQUAL, FLOAT32, <=);
}

Value vm_run_metered(Instance *instance, const Value *arguments, Stop *stop, Meter *meter) {
    const Executable *executable = instance->executable;
    Machine machine = {.executable = executable,
                       .instance = instance,
                       .stop = stop,
                       .segment = instance->spare_stack,
                       .arguments = arguments,
                       .meter = meter};
    instance->spare_stack = NULL;
    Error *error = protect_run(stop, execute, &machine);
    jit_end_call(instance->jit);
    if (error) {
        if (machine.frame)
            blame_fault(error, executable, machine.frame, machine.pc - executable->code.items);
        if (is_out_of_memory(error))
            stack_discard(machine.segment);
        raise_error(error);
    }
    instance->spare_stack = machine.segment;
    return machine.result;
}

Value vm_run(Instance *instance, const Value *arguments, Stop *stop) {
    return vm_run_metered(instance, arguments, stop, NULL);
}
