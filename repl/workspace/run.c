// Compiles and calls an expression of the workspace.
//
// Only the executor that made a closure can call it. So an evaluation that takes a closure from the
// workspace, or may leave one in it, runs on the VM whatever the options say, and its bytecode
// continues that of the evaluations which have left some.
#include "base/clock.h"
#include "driver/small_weights.h"
#include "passes/passes.h"
#include "passes/tree/normalise.h"
#include "repl/workspace/parts.h"

#include <math.h>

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

// Turns a constant of the thunk into a parameter.
static void lift(Expr *thunk, Expr **slot, const char *name, Values *arguments) {
    const Expr *value = *slot;
    PUSH(*arguments, value->constant);
    PUSH(thunk->function.parameters, variable_new(name, value->location, value->type));
    *slot = expr_variable(LAST(thunk->function.parameters), value->location);
    Types types = {0};
    EACH(i, thunk->function.parameters)
        PUSH(types, thunk->function.parameters.items[i]->type);
    Type *type = duplicate(type_function(types, thunk->function.result), sizeof *type);
    type->generics = thunk->function.generics;
    thunk->type = type;
}

// Lifts the tensors that a thunk binds at its top, and returns them. As constants the optimiser
// would do the expression's work itself, on the reference kernels and unseen by a profile. They are
// still marked as weights, which is what has kernels pack them.
static Values lift_tensors(Expr *thunk) {
    Bindings bindings = body_bindings(thunk->function.body);
    Values arguments = {NEW_ARRAY(Value, 1), 0, 1};
    EACH(i, bindings) {
        Binding *binding = &bindings.items[i];
        if (binding->value->kind == EXPR_CONSTANT &&
            binding->value->constant.kind == VALUE_TENSOR &&
            !tensor_encoded(binding->value->constant.tensor))
            lift(thunk, &binding->value, binding->variable->name, &arguments);
    }
    return arguments;
}

// A number such as a rate, which the next entry may well change. Whole numbers and halves may be
// exponents or bounds, on which the code depends.
static bool is_setting(const Expr *expr) {
    if (expr->kind != EXPR_CONSTANT || expr->constant.kind != VALUE_SCALAR ||
        !dtype_is_float(expr->constant.dtype))
        return false;
    double twice = 2 * element_to_double(expr->constant.dtype, expr->constant.scalar);
    return twice != floor(twice);
}

// Lifts the settings that a thunk binds at its top or passes to functions, so that entries which
// differ only in those have the same kernels.
static void lift_settings(Expr *thunk, Values *arguments) {
    enum { MOST_ARGUMENTS = 64 };
    Bindings bindings = body_bindings(thunk->function.body);
    EACH(i, bindings)
        if (is_setting(bindings.items[i].value) && arguments->count < MOST_ARGUMENTS)
            lift(thunk, &bindings.items[i].value, bindings.items[i].variable->name, arguments);
    Exprs nodes = expr_nodes(thunk->function.body);
    EACH(i, nodes) {
        Exprs operands = nodes.items[i]->operands;
        for (size_t j = 0; nodes.items[i]->kind == EXPR_CALL && j < operands.count; j++)
            if (is_setting(operands.items[j]) && arguments->count < MOST_ARGUMENTS)
                lift(thunk, &operands.items[j], NULL, arguments);
    }
}

typedef struct Running {
    Workspace *workspace;
    const Definition *entry;
    bool leaves_closures;
    RunOptions options;
    Evaluation evaluation;
    const Reply *reply;
    Resources *resources; // backends' states, which go with the evaluation
    double start;
    Value result;
} Running;

// Later evaluations use these kernels, and the workspace lets go of any others.
static void keep_kernels(Workspace *workspace, Jit *jit) {
    if (jit_codegen(jit) == workspace->kernels)
        return;
    resources_clear(workspace->kernel_resources);
    workspace->kernels = NULL;
    jit_entrust(jit, workspace->kernel_resources);
    workspace->kernels = jit_codegen(jit);
}

static void call(void *context) {
    Running *running = context;
    Evaluation *evaluation = &running->evaluation;
    const Reply *reply = running->reply;
    Callable *callable = evaluation->callable = callable_new(running->entry, running->options);
    if (callable->jit)
        keep_kernels(running->workspace, callable->jit);
    if (running->leaves_closures)
        running->workspace->closure_code = callable->executable;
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
    options.earlier_kernels = workspace->kernels;
    if (use.takes_closures || use.gives_closures) {
        options.executor = EXECUTOR_VM;
        options.earlier_code = workspace->closure_code;
    }
    bool leaves_closures =
        use.gives_closures ||
        (use.takes_closures && (use.takes_references || workspace->hides_references));

    if (options.weights.codes)
        shrink_products(program, options.weights);
    Values arguments = lift_tensors(entry->function);
    lift_settings(entry->function, &arguments);
    Evaluation evaluation = {.arguments = arguments.items,
                             .stop = workspace->stop,
                             .is_repeatable = !bound->has_used_state && !probes.count};
    Running running = {workspace,  entry, leaves_closures, options,
                       evaluation, reply, resources_new(), .start = start};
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
        fail(thunk->location, "this uses a variable that holds a closure, whose code an earlier "
                              "entry compiled, so it has no listing of its own");
    const Definition *entry = program->definitions.items[0];
    return (Code){entry, lift_tensors(entry->function).items};
}
