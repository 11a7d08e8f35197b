// Calls: an execution context for each thread that is calling, and the limits that a control sets.
#include "api/handles.h"
#include "base/clock.h"
#include "inspect/profile.h"
#include "runtime/show/print.h"
#include "runtime/threads/deadline.h"

#include <stdlib.h>

// ---- Execution contexts

static void make_prototype(void *context) {
    baton_function *function = context;
    if (function->prototype)
        return;
    Callable *prototype = callable_new(function->entry, function->model->loaded.options);
    if (prototype->jit)
        jit_entrust(prototype->jit, function->model->resources);
    function->prototype = prototype;
}

const Callable *prototype_of(const baton_function *function) {
    if (!function->prototype)
        with_lock(LOCK_SHARED, make_prototype, (void *)function);
    return function->prototype;
}

// Contexts are only ever added, so there are as many as there have been calls at once.
static ExecutionContext *acquire_context(baton_function *function) {
    for (ExecutionContext *execution = function->contexts; execution; execution = execution->next)
        if (!atomic_load_explicit(&execution->is_taken, memory_order_relaxed) &&
            !atomic_exchange(&execution->is_taken, true))
            return execution;
    ExecutionContext *execution =
        NEW_WITH(ExecutionContext, .is_taken = true, .next = function->contexts);
    execution->resources = resources_within(function->model->resources);
    while (!atomic_compare_exchange_weak(&function->contexts, &execution->next, execution))
        continue;
    return execution;
}

static void instantiate(ExecutionContext *execution, const baton_function *function) {
    if (!execution->callable)
        execution->callable =
            callable_sibling(prototype_of(function), function->model->loaded.options.jit, false);
}

static void discard_callable(void *context) {
    ExecutionContext *execution = context;
    execution->callable = NULL;
    resources_clear(execution->resources);
}

// ---- Controls

struct baton_control {
    Stop stop;
    double seconds;
    size_t bytes;
};

static void *new_control(const void *request) {
    const baton_control *wanted = request;
    if (!(wanted->seconds >= 0))
        fail(NOWHERE, "a limit of time cannot be %g seconds", wanted->seconds);
    return copy_for_host(wanted, sizeof *wanted);
}

baton_control *baton_control_new(double seconds, size_t bytes, baton_error **error) {
    return serve(new_control, &(baton_control){.seconds = seconds, .bytes = bytes}, NULL, error);
}

void baton_control_free(baton_control *control) { free(control); }

static const char cancelled[] = CANCELLED;

void baton_cancel(baton_control *control) { control->stop.reason = cancelled; }

// ---- Calls

void baton_on_print(void (*handler)(void *context, const char *line), void *context) {
    set_print_handler(handler, context);
}

struct Call;

typedef struct Request {
    const baton_function *function;
    baton_value *const *arguments;
    size_t count;
    baton_control *control;
    void *(*work)(const struct Call *call);
    baton_format format;
} Request;

typedef struct Call {
    const Request *request;
    ExecutionContext *execution;
    const Value *arguments;
    bool borrows;
    Stop *stop;
    void *result;
} Call;

static void instantiate_for_call(void *context) {
    const Call *call = context;
    instantiate(call->execution, call->request->function);
}

static void do_work(void *context) {
    Call *call = context;
    stop_poll(call->stop);
    if (!call->execution->callable)
        memory_uncounted(instantiate_for_call, call);
    call->result = call->request->work(call);
}

static void do_work_within_limits(void *context) {
    Call *call = context;
    baton_control *control = call->request->control;
    Deadline deadline = {&control->stop, TIMED_OUT, 0, NULL};
    if (control->seconds > 0) {
        deadline.time = clock_seconds() + control->seconds;
        deadline_set(&deadline);
    }
    if (control->bytes)
        memory_limit(control->bytes);
    Error *error = protect(do_work, call);
    if (control->bytes)
        memory_limit(0);
    if (control->seconds > 0)
        deadline_clear(&deadline);
    // A cancellation that came too late for this call is left for the next.
    const char *reason = control->stop.reason;
    if (reason == deadline.reason ||
        (reason == cancelled && error && string_equal(error->message, reason)))
        atomic_compare_exchange_strong(&control->stop.reason, &reason, NULL);
    if (error)
        raise_error(error);
}

static void *make_call(const void *context) {
    enum { FEW_ARGUMENTS = 16 };
    const Request *request = context;
    baton_function *function = (baton_function *)request->function;
    size_t count = parameters_of(function).count;
    Value few[FEW_ARGUMENTS], *arguments = count <= FEW_ARGUMENTS ? few : NEW_ARRAY(Value, count);
    Call call = {request, .arguments = arguments,
                 .stop = request->control ? &request->control->stop : &(Stop){NULL}};
    call.borrows = take_arguments(function, request->arguments, request->count, arguments);
    prototype_of(function);
    call.execution = acquire_context(function);
    memory_set_in_call(true);
    Error *error = protect_with_resources(
        call.execution->resources, request->control ? do_work_within_limits : do_work, &call);
    memory_set_in_call(false);
    // Memory may have run out anywhere, even in the middle of planning a kernel.
    if (error && is_out_of_memory(error))
        memory_aside(discard_callable, call.execution);
    atomic_store_explicit(&call.execution->is_taken, false, memory_order_release);
    if (error)
        raise_error(error);
    return call.result;
}

static void *call_once(const Call *call) {
    const baton_model *model = call->request->function->model;
    Value result = callable_call(call->execution->callable, call->arguments, call->stop);
    return value_handle(call->borrows || model->borrows ? value_detach(result) : result);
}

baton_value *baton_call(const baton_function *function, baton_value *const *arguments, size_t count,
                        baton_control *control, baton_error **error) {
    return serve(make_call, &(Request){function, arguments, count, control, call_once, 0},
                 function->model->resources, error);
}

static void *profile_call(const Call *call) {
    const Profile *profile =
        profile_callable(call->execution->callable, call->arguments, call->stop, true);
    baton_format format = call->request->format;
    Text text = {0};
    (format == BATON_TRACE  ? profile_trace
     : format == BATON_JSON ? profile_json
                            : profile_table)(&text, profile);
    return copy_for_host(text_string(&text), text.length);
}

char *baton_profile(const baton_function *function, baton_value *const *arguments, size_t count,
                    baton_control *control, baton_format format, baton_error **error) {
    return serve(make_call, &(Request){function, arguments, count, control, profile_call, format},
                 function->model->resources, error);
}
