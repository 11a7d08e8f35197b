// The commands that show what an expression costs, and the code that it becomes.
#include "base/clock.h"
#include "inspect/dot.h"
#include "inspect/listing.h"
#include "inspect/profile.h"
#include "passes/passes.h"
#include "repl/commands.h"

// Enters the arguments, with `call` making each call. Its context is the request.
static void enter_measured(Request *request,
                           Value (*call)(const Evaluation *evaluation, void *request)) {
    if (!*request_arguments(request))
        fail_usage(request);
    request->reply.call = call;
    request->reply.context = request;
    workspace_enter(request->session->workspace, request_entry(request), &request->reply);
}

static const char *duration(double seconds) {
    if (seconds >= 1)
        return string_format("%.2f s", seconds);
    return seconds >= 1e-3 ? string_format("%.2f ms", seconds * 1e3)
                           : string_format("%.1f us", seconds * 1e6);
}

static Value call_timed(const Evaluation *evaluation, void *context) {
    Request *request = context;
    Callable *callable = evaluation->callable;
    double start = clock_seconds();
    Value result = callable_call(callable, evaluation->arguments, evaluation->stop);
    double seconds = clock_seconds() - start,
           generating = callable->jit && jit_mode(callable->jit) == JIT_ALWAYS
                            ? jit_seconds(callable->jit)
                            : 0;
    PUSH(request->reply.remarks,
         callable->executable
             ? string_format("ran in %s, and compiled in %s", duration(seconds - generating),
                             duration(evaluation->compile_seconds + generating))
             : string_format("ran in %s on the interpreter", duration(seconds)));
    return result;
}

static Value call_profiled(const Evaluation *evaluation, void *context) {
    Request *request = context;
    const Profile *profile = profile_callable(evaluation->callable, evaluation->arguments,
                                              evaluation->stop, evaluation->is_repeatable);
    profile_table(&request->out, profile);
    return profile->result;
}

void measure_time(Request *request) { enter_measured(request, call_timed); }
void measure_profile(Request *request) { enter_measured(request, call_profiled); }

void show_bytecode(Request *request) {
    list_bytecode(&request->out,
                  workspace_code_of(request->session->workspace, request_entry(request)).entry,
                  *workspace_options(request->session->workspace), NULL);
}

void show_drawing(Request *request) {
    Workspace *workspace = request->session->workspace;
    request->out_kind = OUTPUT_DOT;
    draw_module(&request->out,
                optimise_for(workspace_options(workspace)->accelerators,
                             workspace_code_of(workspace, request_entry(request)).entry, NULL));
}

static void show_kernels(Request *request, bool wants_assembly) {
    Session *session = request->session;
    Code code = workspace_code_of(session->workspace, request_entry(request));
    list_kernels(&request->out, code.entry, code.arguments, *workspace_options(session->workspace),
                 session->stop, wants_assembly);
}

void show_llvm(Request *request) { show_kernels(request, false); }
void show_assembly(Request *request) { show_kernels(request, true); }
