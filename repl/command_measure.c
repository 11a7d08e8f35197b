// The commands that show what an expression costs, and the code that it becomes.
#include "base/clock.h"
#include "inspect/listing.h"
#include "inspect/profile.h"
#include "repl/commands.h"

// Enters the arguments, with `call` making each call. Its context is the turn.
static void enter_measured(Turn *turn, Value (*call)(const Evaluation *evaluation, void *turn)) {
    if (!*turn_arguments(turn))
        fail_usage(turn);
    turn->reply.call = call;
    turn->reply.context = turn;
    workspace_enter(turn->session->workspace, turn_entry(turn), &turn->reply);
}

static const char *duration(double seconds) {
    if (seconds >= 1)
        return string_format("%.2f s", seconds);
    return seconds >= 1e-3 ? string_format("%.2f ms", seconds * 1e3)
                           : string_format("%.1f us", seconds * 1e6);
}

static Value call_timed(const Evaluation *evaluation, void *context) {
    Turn *turn = context;
    const Model *model = sole_model(evaluation->function);
    double start = clock_seconds();
    Value result = evaluation_call(evaluation);
    double seconds = clock_seconds() - start, generating = model->jit ? jit_seconds(model->jit) : 0;
    PUSH(turn->reply.remarks,
         model->executable
             ? string_format("ran in %s, and compiled in %s", duration(seconds - generating),
                             duration(evaluation->compile_seconds + generating))
             : string_format("ran in %s on the interpreter", duration(seconds)));
    return result;
}

static Value call_profiled(const Evaluation *evaluation, void *context) {
    Turn *turn = context;
    const Profile *profile = profile_model(sole_model(evaluation->function), evaluation->arguments,
                                           &evaluation->control->stop, evaluation->is_repeatable);
    profile_table(&turn->out, profile);
    return profile->result;
}

void measure_time(Turn *turn) { enter_measured(turn, call_timed); }
void measure_profile(Turn *turn) { enter_measured(turn, call_profiled); }

void show_bytecode(Turn *turn) {
    list_bytecode(&turn->out, workspace_code_of(turn->session->workspace, turn_entry(turn)).entry,
                  *workspace_options(turn->session->workspace), NULL);
}

static void show_kernels(Turn *turn, bool wants_assembly) {
    Session *session = turn->session;
    Code code = workspace_code_of(session->workspace, turn_entry(turn));
    list_kernels(&turn->out, code.entry, code.arguments, *workspace_options(session->workspace),
                 &session->control->stop, wants_assembly);
}

void show_llvm(Turn *turn) { show_kernels(turn, false); }
void show_assembly(Turn *turn) { show_kernels(turn, true); }
