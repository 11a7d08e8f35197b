// Checked trees to bytecode, one routine at a time.
//
// A variable is only a name for the register or constant that holds its value, so binding one to
// another costs nothing. That is sound because a register is written once on any path through the
// code, except for a loop's variables, which change only at the back edge.
#include "lang/free.h"
#include "vm/match.h"
#include "vm/select.h"

// A function whose routine has an index, and perhaps no code yet.
typedef struct Job {
    const Expr *function;
    const char *name;
    Variables captured;
    const Variable *self;         // by which it calls itself, or NULL
    const Definition *definition; // or NULL
} Job;

typedef struct Compiler {
    Executable *executable;
    VECTOR(Job) jobs; // in the order of the routines
    Map routines;     // from each Definition to the index of its own
    Locals locals;
    Assembler *assembler; // of the routine at hand
} Compiler;

typedef struct Loop {
    Word site;
    Label head;
    Operands variables; // consecutive registers
} Loop;

// What is to happen with the value of an expression: it is returned, or it is put in `result` and
// the code goes on at `exit`.
typedef struct Destination {
    bool is_return;
    Operand result;
    Label exit;
    const Loop *loop; // that an EXPR_CONTINUE here goes back to
} Destination;

static Operand compile_value(Compiler *compiler, const Expr *expr);
static void compile_to(Compiler *compiler, const Expr *expr, Destination target);

static Operands compile_operands(Compiler *compiler, const Expr *expr, size_t first) {
    Operands operands = {NEW_ARRAY(Operand, expr->operands.count), 0, expr->operands.count};
    for (size_t i = first; i < expr->operands.count; i++)
        PUSH(operands, compile_value(compiler, expr->operands.items[i]));
    return operands;
}

static Operand compile_first_operand(Compiler *compiler, const Expr *expr) {
    return compile_value(compiler, expr->operands.items[0]);
}

static void emit_move(Compiler *compiler, Location location, Operand to, Operand from) {
    if (to != from)
        EMIT(compiler->assembler, location, OP_MOVE, to, from);
}

static Operand emit_tuple(Compiler *compiler, Location location, Operands fields, Operand result) {
    if (!fields.count)
        return new_constant(compiler->assembler, value_unit());
    EMIT(compiler->assembler, location, OP_TUPLE, result);
    emit_list(compiler->assembler, fields);
    return result;
}

static Operand variable_value(Compiler *compiler, const Variable *variable) {
    const Local *local = local_of(&compiler->locals, variable);
    if (!local->is_spread)
        return local->operand;
    return emit_tuple(compiler, variable->location, local->fields,
                      new_register(compiler->assembler, NULL));
}

static Operands bind_new_registers(Compiler *compiler, Variables variables) {
    Operands registers = {0};
    EACH(i, variables) {
        PUSH(registers, new_register(compiler->assembler, variables.items[i]->type));
        bind_local(&compiler->locals, variables.items[i], LAST(registers));
    }
    return registers;
}

// Functions and calls.

static Word global_routine(Compiler *compiler, const Definition *definition) {
    Word *index = map_get_address(&compiler->routines, definition);
    if (!index) {
        index = NEW(Word);
        ADD_TO_TABLE(*index, compiler->jobs,
                     (Job){definition->function, .definition = definition,
                           .name = string_format("@%s", definition->name)});
        map_set_address(&compiler->routines, definition, index);
        count_uses(&compiler->locals, definition->function);
    }
    return *index;
}

// `variable` is the one that the function is bound to, or NULL.
static Operand compile_closure(Compiler *compiler, const Expr *function, const Variable *variable,
                               Operand result) {
    Job job = {.function = function, .name = "fn"};
    if (variable && variable->name)
        job.name = string_format("%%%s", variable->name);
    Variables free = free_variables(function);
    Operands values = {0};
    EACH(i, free) {
        if (free.items[i] == variable) {
            job.self = variable;
            continue;
        }
        PUSH(job.captured, free.items[i]);
        PUSH(values, variable_value(compiler, free.items[i]));
    }
    Word routine;
    ADD_TO_TABLE(routine, compiler->jobs, job);
    EMIT(compiler->assembler, function->location, OP_CLOSURE, result, routine);
    emit_list(compiler->assembler, values);
    return result;
}

static Word call_site(Compiler *compiler, const Expr *call) {
    Word site = SITE_INHERITED;
    if (location_is_users(call->location))
        ADD_TO_TABLE(site, compiler->executable->call_sites, call->location);
    return site;
}

static void compile_call(Compiler *compiler, const Expr *call, Destination target) {
    const Expr *function = call->operands.items[0];
    bool is_direct = function->kind == EXPR_GLOBAL;
    Word callee = is_direct ? global_routine(compiler, function->global.definition)
                            : compile_value(compiler, function);
    Operands arguments = compile_operands(compiler, call, 1);
    if (target.is_return)
        EMIT(compiler->assembler, call->location, is_direct ? OP_TAIL_CALL : OP_TAIL_CALL_CLOSURE,
             callee, call_site(compiler, call));
    else
        EMIT(compiler->assembler, call->location, is_direct ? OP_CALL : OP_CALL_CLOSURE,
             target.result, callee, call_site(compiler, call), 0);
    emit_list(compiler->assembler, arguments);
}

// Fused calls.

static void compile_binding(Compiler *compiler, Binding binding);

// Puts the fields of the tuple that `expr` gives in `fields`.
static void compile_spread(Compiler *compiler, const Expr *expr, Operands fields) {
    for (; expr->kind == EXPR_BLOCK; expr = expr->block.result)
        EACH(i, expr->block.bindings)
            compile_binding(compiler, expr->block.bindings.items[i]);
    if (expr->kind == EXPR_TUPLE) {
        EACH(i, fields)
            emit_move(compiler, expr->location, fields.items[i],
                      compile_value(compiler, expr->operands.items[i]));
        return;
    }
    Operand tuple = compile_value(compiler, expr);
    EACH(i, fields)
        EMIT(compiler->assembler, expr->location, OP_TUPLE_FIELD, fields.items[i], tuple, i);
}

// Returns the registers of the result's fields.
static Operands compile_fused_call(Compiler *compiler, const Expr *call) {
    Assembler *assembler = compiler->assembler;
    const Function *function = &call->operands.items[0]->function;
    Operands arguments = compile_operands(compiler, call, 1), results = {0};
    EACH(i, call->type->parts)
        PUSH(results, new_register(assembler, call->type->parts.items[i]));
    Label done = new_label(assembler);
    Word site;
    ADD_TO_TABLE(site, compiler->executable->fused_sites, function);
    map_set_address(&compiler->executable->numbers, function, duplicate(&site, sizeof site));
    EMIT(assembler, call->location, OP_FUSED, site, use_label(assembler, done));
    emit_list(assembler, results);
    emit_list(assembler, arguments);
    EACH(i, arguments)
        bind_local(&compiler->locals, function->parameters.items[i], arguments.items[i]);
    compile_spread(compiler, function->body, results);
    place_label(assembler, done);
    return results;
}

// Expressions that do not branch. Each gives the place of its value: `result`, or wherever the
// value is already.

static Operand compile_field(Compiler *compiler, const Expr *expr, Operand result) {
    const Expr *tuple = expr->operands.items[0];
    if (is_fused_call(tuple))
        return compile_fused_call(compiler, tuple).items[expr->field];
    if (tuple->kind == EXPR_VARIABLE && local_of(&compiler->locals, tuple->variable)->is_spread)
        return local_of(&compiler->locals, tuple->variable)->fields.items[expr->field];
    EMIT(compiler->assembler, expr->location, OP_TUPLE_FIELD, result,
         compile_value(compiler, tuple), expr->field);
    return result;
}

static Operand compile_construct(Compiler *compiler, const Expr *expr, Operand result) {
    Assembler *assembler = compiler->assembler;
    Operands fields = compile_operands(compiler, expr, 0);
    if (expr->constructor->owner->is_list) {
        if (!fields.count)
            return new_constant(assembler, value_list(NULL));
        EMIT(assembler, expr->location, OP_CONS, result, fields.items[0], fields.items[1]);
        return result;
    }
    Word constructor;
    ADD_TO_TABLE(constructor, compiler->executable->constructors, &expr->constructor->tag);
    EMIT(assembler, expr->location, OP_DATA, result, constructor);
    emit_list(assembler, fields);
    return result;
}

static Operand compile_ref_write(Compiler *compiler, const Expr *expr) {
    Operand reference = compile_first_operand(compiler, expr);
    Operand content = compile_value(compiler, expr->operands.items[1]);
    EMIT(compiler->assembler, expr->location, OP_REF_WRITE, reference, content);
    return new_constant(compiler->assembler, value_unit());
}

static Word add_guard(Compiler *compiler, const Expr *check) {
    Word guard;
    ADD_TO_TABLE(guard, compiler->executable->guards, check->guard);
    return guard;
}

static Operand compile_joined(Compiler *compiler, const Expr *expr, Operand result) {
    Destination target = {.result = result, .exit = new_label(compiler->assembler)};
    compile_to(compiler, expr, target);
    place_label(compiler->assembler, target.exit);
    return result;
}

static Operand compile_into(Compiler *compiler, const Expr *expr, Operand result) {
    guard_stack(expr->location);
    Assembler *assembler = compiler->assembler;
    switch (expr->kind) {
    case EXPR_CONSTANT: return new_constant(assembler, expr->constant);
    case EXPR_VARIABLE: return variable_value(compiler, expr->variable);
    case EXPR_GLOBAL:
        EMIT(assembler, expr->location, OP_CLOSURE, result,
             global_routine(compiler, expr->global.definition), 0);
        return result;
    case EXPR_CALL:
        if (is_fused_call(expr))
            return emit_tuple(compiler, expr->location, compile_fused_call(compiler, expr), result);
        compile_call(compiler, expr, (Destination){.result = result});
        return result;
    case EXPR_OPERATOR:
        emit_operator(assembler, expr, compile_operands(compiler, expr, 0), result);
        return result;
    case EXPR_CONSTRUCT: return compile_construct(compiler, expr, result);
    case EXPR_TUPLE:
        return emit_tuple(compiler, expr->location, compile_operands(compiler, expr, 0), result);
    case EXPR_FIELD: return compile_field(compiler, expr, result);
    case EXPR_FUNCTION: return compile_closure(compiler, expr, NULL, result);
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
        EMIT(assembler, expr->location, expr->kind == EXPR_REF_NEW ? OP_REF_NEW : OP_REF_READ,
             result, compile_first_operand(compiler, expr));
        return result;
    case EXPR_REF_WRITE: return compile_ref_write(compiler, expr);
    case EXPR_CHECK: {
        Operand value = compile_first_operand(compiler, expr);
        EMIT(assembler, expr->location, OP_CHECK, result, add_guard(compiler, expr), value);
        return result;
    }
    case EXPR_BLOCK:
    case EXPR_IF:
    case EXPR_MATCH:
    case EXPR_LOOP: return compile_joined(compiler, expr, result);
    case EXPR_NAME:
    case EXPR_CONTINUE: break;
    }
    UNREACHABLE();
}

static Operand compile_value(Compiler *compiler, const Expr *expr) {
    return compile_into(compiler, expr, new_register(compiler->assembler, expr->type));
}

static void compile_binding(Compiler *compiler, Binding binding) {
    Local *local = local_of(&compiler->locals, binding.variable);
    local->is_spread = is_fused_call(binding.value);
    if (local->is_spread)
        local->fields = compile_fused_call(compiler, binding.value);
    else if (binding.value->kind == EXPR_FUNCTION)
        local->operand = compile_closure(compiler, binding.value, binding.variable,
                                         new_register(compiler->assembler, NULL));
    else
        local->operand = compile_value(compiler, binding.value);
}

// Control flow. None of these falls through: each path ends in a return or a jump.

static void compile_if(Compiler *compiler, const Expr *expr, const Expr *condition,
                       Destination target) {
    Assembler *assembler = compiler->assembler;
    Label otherwise = new_label(assembler);
    if (can_branch_on(condition))
        emit_jump_unless(assembler, condition, compile_operands(compiler, condition, 0), otherwise);
    else
        EMIT(assembler, expr->location, OP_JUMP_UNLESS, compile_value(compiler, condition),
             use_label(assembler, otherwise));
    compile_to(compiler, expr->operands.items[1], target);
    place_label(assembler, otherwise);
    compile_to(compiler, expr->operands.items[2], target);
}

// Whether `binding` only names the condition of `next`, as A-normal form has it.
static bool names_condition(Compiler *compiler, Binding binding, const Expr *next) {
    return next->kind == EXPR_IF && next->operands.items[0]->kind == EXPR_VARIABLE &&
           next->operands.items[0]->variable == binding.variable &&
           local_of(&compiler->locals, binding.variable)->use_count == 1;
}

static void compile_block(Compiler *compiler, const Expr *block, Destination target) {
    Bindings bindings = block->block.bindings;
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        bool is_last = i + 1 == bindings.count;
        const Expr *next = is_last ? block->block.result : bindings.items[i + 1].value;
        if (!names_condition(compiler, binding, next)) {
            compile_binding(compiler, binding);
        } else if (is_last) {
            compile_if(compiler, next, binding.value, target);
            return;
        } else {
            Destination joined = {.result = new_register(compiler->assembler, next->type),
                                  .exit = new_label(compiler->assembler)};
            compile_if(compiler, next, binding.value, joined);
            place_label(compiler->assembler, joined.exit);
            bind_local(&compiler->locals, bindings.items[++i].variable, joined.result);
        }
    }
    compile_to(compiler, block->block.result, target);
}

static void compile_match(Compiler *compiler, const Expr *match, Destination target) {
    Assembler *assembler = compiler->assembler;
    Operand subject = compile_first_operand(compiler, match);
    Label *labels = emit_decisions(assembler, &compiler->locals, match, subject);
    // The arm that the decision tree's last jump goes to is emitted first, which saves that jump.
    size_t count = match->match.arms.count, first = 0;
    while (first < count && !ends_in_jump_to(assembler, labels[first]))
        first++;
    for (size_t i = 0; i < count; i++) {
        size_t arm = (first + i) % count;
        if (!label_is_used(assembler, labels[arm]))
            continue;
        place_label(assembler, labels[arm]);
        compile_to(compiler, match->match.arms.items[arm].body, target);
    }
}

static bool is_loop_variable(const Loop *loop, Operand operand) {
    return loop->variables.count && !operand_is_constant(operand) &&
           operand >= loop->variables.items[0] && operand <= LAST(loop->variables);
}

static Operands start_loop_variables(Compiler *compiler, const Expr *loop) {
    Operands first_values = compile_operands(compiler, loop, 0);
    Operands variables = bind_new_registers(compiler, loop->loop.variables);
    EACH(i, variables)
        emit_move(compiler, loop->location, variables.items[i], first_values.items[i]);
    return variables;
}

static void compile_loop(Compiler *compiler, const Expr *expr, Destination target) {
    Loop loop = {.head = new_label(compiler->assembler),
                 .variables = start_loop_variables(compiler, expr)};
    LoopSite site = {.loop = expr, .variables = loop.variables};
    // The site needs one operand per free variable, so a tuple held as registers is built here.
    VECTOR(Local) outside = {0};
    Variables free = free_variables(expr->loop.body);
    EACH(i, free) {
        Operand value = variable_value(compiler, free.items[i]);
        if (is_loop_variable(&loop, value))
            continue;
        PUSH(site.free, free.items[i]);
        PUSH(site.free_values, value);
        PUSH(outside, *local_of(&compiler->locals, free.items[i]));
        bind_local(&compiler->locals, free.items[i], value);
    }
    ADD_TO_TABLE(loop.site, compiler->executable->loop_sites, site);
    // The first iteration is offered to native code as well.
    EMIT(compiler->assembler, expr->location, OP_LOOP, loop.site,
         use_label(compiler->assembler, loop.head));
    emit_list(compiler->assembler, (Operands){0});
    emit_list(compiler->assembler, (Operands){0});
    place_label(compiler->assembler, loop.head);
    target.loop = &loop;
    compile_to(compiler, expr->loop.body, target);
    EACH(i, outside)
        *local_of(&compiler->locals, site.free.items[i]) = outside.items[i];
}

// The back edge assigns in order, so a variable that becomes another's value is copied first.
static void compile_continue(Compiler *compiler, const Expr *expr, const Loop *loop) {
    if (!loop)
        UNREACHABLE();
    Assembler *assembler = compiler->assembler;
    Operands values = compile_operands(compiler, expr, 0), changed = {0}, sources = {0};
    EACH(i, values) {
        Operand value = values.items[i], variable = loop->variables.items[i];
        if (value == variable)
            continue;
        PUSH(changed, variable);
        bool is_overwritten = is_loop_variable(loop, value) && value < variable;
        PUSH(sources, is_overwritten ? new_register(assembler, NULL) : value);
        emit_move(compiler, expr->location, LAST(sources), value);
    }
    EMIT(assembler, expr->location, OP_LOOP, loop->site, use_label(assembler, loop->head));
    emit_list(assembler, changed);
    emit_list(assembler, sources);
}

static bool may_end_in_call(const Expr *expr) {
    return expr->kind == EXPR_CALL || expr->kind == EXPR_CHECK || expr->kind == EXPR_BLOCK ||
           expr->kind == EXPR_IF || expr->kind == EXPR_MATCH || expr->kind == EXPR_LOOP;
}

static void compile_to(Compiler *compiler, const Expr *expr, Destination target) {
    guard_stack(expr->location);
    Assembler *assembler = compiler->assembler;
    if (expr->kind == EXPR_BLOCK) {
        compile_block(compiler, expr, target);
    } else if (expr->kind == EXPR_IF) {
        compile_if(compiler, expr, expr->operands.items[0], target);
    } else if (expr->kind == EXPR_MATCH) {
        compile_match(compiler, expr, target);
    } else if (expr->kind == EXPR_LOOP) {
        compile_loop(compiler, expr, target);
    } else if (expr->kind == EXPR_CONTINUE) {
        compile_continue(compiler, expr, target.loop);
    } else if (!target.is_return) {
        Operand value = compile_into(compiler, expr, target.result);
        emit_move(compiler, expr->location, target.result, value);
        emit_jump(assembler, expr->location, target.exit);
    } else if (expr->kind == EXPR_CALL && !is_fused_call(expr)) {
        compile_call(compiler, expr, target);
    } else if (expr->kind == EXPR_CHECK && may_end_in_call(expr->operands.items[0])) {
        EMIT(assembler, expr->location, OP_CHECK_RESULT, add_guard(compiler, expr));
        compile_to(compiler, expr->operands.items[0], target);
    } else {
        EMIT(assembler, expr->location, OP_RETURN, compile_value(compiler, expr));
    }
}

// Routines.

static void open_closure(Compiler *compiler, Job job) {
    Operand closure = new_register(compiler->assembler, NULL);
    if (job.self)
        bind_local(&compiler->locals, job.self, closure);
    if (!job.captured.count)
        return;
    EMIT(compiler->assembler, job.function->location, OP_CAPTURED);
    emit_list(compiler->assembler, bind_new_registers(compiler, job.captured));
    emit_word(compiler->assembler, closure);
}

// Offers the call to native code, with the arguments and then what the function captures.
static void compile_body(Compiler *compiler, Job job, Operands values) {
    Assembler *assembler = compiler->assembler;
    const void *self = job.self ? (const void *)job.self : job.definition;
    bool is_offered = whole_takes_function(job.function, self);
    Operand result = is_offered ? new_register(assembler, job.function->function.result) : 0;
    Label done = new_label(assembler);
    if (is_offered) {
        Word index;
        ADD_TO_TABLE(index, compiler->executable->recursion_sites,
                     (RecursionSite){job.function, self, job.captured});
        EACH(i, job.captured)
            PUSH(values, variable_value(compiler, job.captured.items[i]));
        EMIT(assembler, job.function->location, OP_RECURSION, result, index,
             use_label(assembler, done));
        emit_list(assembler, values);
    }
    compile_to(compiler, job.function->function.body, (Destination){.is_return = true});
    if (is_offered) {
        place_label(assembler, done);
        EMIT(assembler, job.function->location, OP_RETURN, result);
    }
}

static Routine compile_routine(Compiler *compiler, Job job) {
    const Function *function = &job.function->function;
    Routine routine = {.name = job.name,
                       .location = job.function->location,
                       .arity = function->parameters.count,
                       .takes_closure = job.self || job.captured.count};
    *compiler->assembler = assembler_start(compiler->executable, routine);
    Operands arguments = bind_new_registers(compiler, function->parameters);
    if (routine.takes_closure)
        open_closure(compiler, job);
    compile_body(compiler, job, arguments);
    return assembler_finish(compiler->assembler);
}

#define COPY_TABLE(table) PUSH_ALL(executable->table, earlier->table)

// Every index into the tables of `earlier` means the same in the copy.
static void copy_tables(Executable *executable, const Executable *earlier) {
    COPY_TABLE(code);
    COPY_TABLE(marks);
    COPY_TABLE(routines);
    COPY_TABLE(constants);
    COPY_TABLE(operations);
    COPY_TABLE(constructors);
    COPY_TABLE(guards);
    COPY_TABLE(call_sites);
    COPY_TABLE(fused_sites);
    COPY_TABLE(loop_sites);
    COPY_TABLE(recursion_sites);
    executable->numbers = map_copy(&earlier->numbers);
}

const Executable *vm_compile_after(const Executable *earlier, const Module *module) {
    Executable *executable = NEW(Executable);
    if (earlier)
        copy_tables(executable, earlier);
    else
        PUSH(executable->call_sites, NOWHERE);
    Compiler compiler = {.executable = executable, .assembler = NEW(Assembler)};
    while (compiler.jobs.count < executable->routines.count)
        PUSH(compiler.jobs, (Job){0});
    executable->entry = global_routine(&compiler, module->definitions.items[0]);
    for (Word i = executable->entry; i < compiler.jobs.count; i++) {
        map_set_address(&executable->numbers, compiler.jobs.items[i].function,
                        duplicate(&i, sizeof i));
        PUSH(executable->routines, compile_routine(&compiler, compiler.jobs.items[i]));
    }
    return executable;
}

const Executable *vm_compile(const Module *module) { return vm_compile_after(NULL, module); }
