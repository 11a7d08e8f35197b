// The commands that call a program: repl, run, bench and profile.
#include "api/named.h"
#include "api/profile.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "interp/debug.h"
#include "repl/plot.h"
#include "repl/repl.h"
#include "runtime/file.h"
#include "runtime/show.h"

#include <stdlib.h>

void command_repl(const Options *options, Text *out) {
    (void)out;
    if (!repl_run(options->file, options->run, options->errors))
        exit(EXIT_FAULT);
}

static void print_call(const char *line) { fputs(line, stderr); }

void command_run(const Options *options, Text *out) {
    start_limits(options);
    const Program *program = load_program(options);
    const Definition *entry = load_entry(options, program);
    const Value *arguments = load_arguments(options, program, entry);
    Debugging debugging = {options->checks_nan, options->traces_calls ? print_call : NULL};
    Value result = debugging.checks_nan || debugging.show_line
                       ? interpret_debugging(entry, arguments, job_stop(), debugging)
                       : model_call(model_new(entry, options->run), arguments, job_stop());
    cancel_timeout();
    if (options->plot && *options->plot)
        plot_svg(options->plot, result, "out");
    else if (options->plot)
        plot_text(out, result, "out");
    if (options->output)
        array_file_write(options->output, value_to_arrays(result, "out"));
    if (options->output || (options->plot && options->format == FORMAT_TEXT))
        return;
    switch (options->format) {
    case FORMAT_TEXT: show_value(out, result); break;
    case FORMAT_JSON: show_json(out, result); break;
    case FORMAT_CSV: show_csv(out, result); return;
    }
    text_add(out, "\n");
}

// Quick calls are so many that only a sample of their times is kept: every `stride`th.
typedef struct Timings {
    double *seconds;
    size_t count, stride, calls;
    double least;
} Timings;

enum { MOST_TIMINGS = 1 << 16 };

static void add_timing(Timings *timings, double seconds) {
    if (!timings->calls || seconds < timings->least)
        timings->least = seconds;
    if (timings->calls++ % timings->stride)
        return;
    timings->seconds[timings->count++] = seconds;
    if (timings->count < MOST_TIMINGS)
        return;
    timings->count /= 2;
    timings->stride *= 2;
    for (size_t i = 0; i < timings->count; i++)
        timings->seconds[i] = timings->seconds[2 * i];
}

static int compare_seconds(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void command_bench(const Options *options, Text *out) {
    start_limits(options);
    const Program *program = load_program(options);
    const Definition *entry = load_entry(options, program);
    const Value *arguments = load_arguments(options, program, entry);
    double start = clock_seconds();
    Model *model = model_new(entry, options->run);
    double compile_seconds = clock_seconds() - start;
    model_warm_up(model, arguments, job_stop());

    Timings timings = {.seconds = allocate_data(MOST_TIMINGS * sizeof(double)), .stride = 1};
    double now = clock_seconds(), end = now + options->seconds;
    do {
        start = now;
        model_call(model, arguments, job_stop());
        now = clock_seconds();
        add_timing(&timings, now - start);
    } while (now < end);
    cancel_timeout();

    qsort(timings.seconds, timings.count, sizeof(double), compare_seconds);
    double median =
        (timings.seconds[(timings.count - 1) / 2] + timings.seconds[timings.count / 2]) / 2;
    if (model->jit)
        compile_seconds += jit_seconds(model->jit);
    text_format(
        out,
        options->wants_json
            ? "{\"median_us\": %.3f, \"min_us\": %.3f, \"calls\": %zu, \"compile_ms\": %.3f}\n"
            : "median %.1f us, least %.1f us, over %zu calls; compiled in %.1f ms\n",
        median * 1e6, timings.least * 1e6, timings.calls, compile_seconds * 1e3);
}

// A profile describes the quickest of the calls that fit into this.
static const double PROFILE_SECONDS = 0.1;

void command_profile(const Options *options, Text *out) {
    start_limits(options);
    const Program *program = load_program(options);
    const Definition *entry = load_entry(options, program);
    const Value *arguments = load_arguments(options, program, entry);
    Model *model = model_new(entry, options->run);
    model_warm_up(model, arguments, job_stop());
    const Profile *profile = profile_model(model, arguments, job_stop(), PROFILE_SECONDS);
    cancel_timeout();
    if (options->trace) {
        Text trace = {0};
        profile_trace(&trace, profile);
        file_write(options->trace, trace.bytes, trace.length);
    }
    (options->wants_json ? profile_json : profile_table)(out, profile);
}
