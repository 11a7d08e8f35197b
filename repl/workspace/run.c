// Compiles and calls an expression of the workspace.
//
// Only the executor that made a closure can call it, and the VM's closures belong to one compiled
// program. So an evaluation that takes a closure from the workspace, or may leave one in it, runs
// on the interpreter, whose closures stand alone.
#include "base/clock.h"
#include "passes/passes.h"
#include "repl/workspace/parts.h"

// What a program takes from the workspace, or gives to it.
typedef struct StateUse {
    bool takes_closures, takes_references, makes_references, gives_closures;
} StateUse;

static StateUse state_use_of(const Module *program) {
    const Type *result = function_type_result(program->definitions.items[0]->function->type);
    StateUse use = {.gives_closures = type_holds_functions(result)};
    Exprs nodes = definition_nodes(program->definitions);
    EACH(i, nodes) {
        const Expr *expr = nodes.items[i];
        use.makes_references |= expr->kind == EXPR_REF_NEW;
        if (expr->kind == EXPR_CONSTANT && !value_is_tensor(expr->constant)) {
            use.takes_closures |= type_holds_functions(expr->type);
            use.takes_references |= type_holds_references(expr->type);
        }
    }
    return use;
}

// Turns the tensors that a thunk binds at its top into parameters, and returns them. As constants
// the optimiser would do the expression's work itself, on the reference kernels and unseen by a
// profile. They are still marked as weights, which is what has kernels pack them.
static const Value *lift_tensors(Expr *thunk) {
    Expr *body = thunk->function.body;
    Value *arguments = NEW_ARRAY(Value, body->block.bindings.count);
    Types types = {0};
    EACH(i, body->block.bindings) {
        Binding *binding = &body->block.bindings.items[i];
        const Expr *value = binding->value;
        if (value->kind != EXPR_CONSTANT || value->constant.kind != VALUE_TENSOR)
            continue;
        arguments[types.count] = value->constant;
        PUSH(types, value->type);
        Variable *parameter = variable_new(binding->variable->name, value->location, value->type);
        PUSH(thunk->function.parameters, parameter);
        binding->value = expr_variable(parameter, value->location);
    }
    Type *type = duplicate(type_function(types, thunk->function.result), sizeof *type);
    type->generics = thunk->function.generics;
    thunk->type = type;
    return arguments;
}

typedef struct Running {
    const Definition *entry;
    RunOptions options;
    Evaluation evaluation;
    const Reply *reply;
    Resources *resources; // machine code and backends' states, which go with the evaluation
    double start;
    Value result;
} Running;

static void call(void *context) {
    Running *running = context;
    Evaluation *evaluation = &running->evaluation;
    const Reply *reply = running->reply;
    Callable *callable = evaluation->callable = callable_new(running->entry, running->options);
    if (callable->jit)
        jit_entrust(callable->jit, running->resources);
    evaluation->compile_seconds = clock_seconds() - running->start;
    running->result = reply->call
                          ? reply->call(evaluation, reply->context)
                          : callable_call(callable, evaluation->arguments, evaluation->stop);
    stop_poll(evaluation->stop);
}

Value run_thunk(Workspace *workspace, const Definition *thunk, Bound *bound, Reply *reply) {
    double start = clock_seconds();
    Module *program = extract_program(thunk);
    const Definition *entry = program->definitions.items[0];
    StateUse use = state_use_of(program);
    bound->has_used_state = use.takes_closures || use.takes_references;
    bound->hides_references =
        use.gives_closures && (use.makes_references || use.takes_references ||
                               (use.takes_closures && workspace->hides_references));
    workspace->hides_references |= bound->hides_references;
    Probes probes = place_probes(workspace, program);
    RunOptions options = workspace->options;
    if (use.takes_closures || use.gives_closures)
        options.executor = EXECUTOR_INTERP;

    Evaluation evaluation = {.arguments = lift_tensors(entry->function),
                             .stop = workspace->stop,
                             .is_repeatable = !bound->has_used_state && !probes.count};
    Running running = {entry, options, evaluation, reply, resources_new(), .start = start};
    Error *error = protect_with_resources(running.resources, call, &running);
    resources_release(running.resources);
    if (error)
        raise_error(error);
    read_probes(workspace, probes, reply);
    return running.result;
}

Code code_of_thunk(const Definition *thunk) {
    Module *program = extract_program(thunk);
    if (state_use_of(program).takes_closures)
        fail(thunk->location, "this uses a variable that holds a closure, so the interpreter runs "
                              "it, and it has no compiled code");
    const Definition *entry = program->definitions.items[0];
    return (Code){entry, lift_tensors(entry->function)};
}
