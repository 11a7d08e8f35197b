// The commands that call a program: repl, run, bench and profile.
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "inspect/profile.h"
#include "interp/debug.h"
#include "repl/plot.h"
#include "repl/repl.h"
#include "runtime/files/file_kind.h"
#include "runtime/show/show.h"

#include <stdlib.h>

void command_repl(const Options *options, Text *out) {
    (void)out;
    ReplOptions settings = {load_backends(&options->load), options->data, options->errors};
    if (options->serves_cells)
        serve_cells(settings);
    else if (!repl_run(options->file, settings))
        end_program(EXIT_FAULT);
}

// An entry with its arguments.
typedef struct Job {
    const Definition *entry;
    const Value *arguments;
    RunOptions options;
} Job;

static Job start_job(const Options *options) {
    const Model *model = load_model(options);
    model_settle(model);
    const Definition *entry = load_entry(options, model);
    return (Job){entry, load_arguments(options, model, entry), model->options};
}

static void print_call(const char *line) { fputs(line, stderr); }

void command_run(const Options *options, Text *out) {
    Job job = start_job(options);
    if (options->output)
        require_data_output(data_name(options->output), job_inputs(), job_rate(options));
    require_output(options->plot, FILE_SVG);
    Debugging debugging = {options->checks_nan, options->traces_calls ? print_call : NULL};
    Value result =
        debugging.checks_nan || debugging.show_line
            ? interpret_debugging(interpretable(job.entry), job.arguments, job_stop(), debugging)
            : callable_call(callable_new(job.entry, job.options), job.arguments, job_stop());
    if (options->plot && *options->plot)
        plot_svg(options->plot, result, "out");
    else if (options->plot)
        plot_text(out, result, "out");
    if (options->output)
        data_write(data_name(options->output), result, "out", job_rate(options));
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

// Code that does very little work may become hot only after the warm-up. When anything is compiled,
// timing starts again.
static Timings time_calls(Callable *callable, const Value *arguments, double seconds) {
    const Timings none = {.seconds = allocate_data(MOST_TIMINGS * sizeof(double)), .stride = 1};
    Timings timings = none;
    double now = clock_seconds(), end = now + seconds;
    while (now < end || !timings.calls) {
        size_t before = callable_compilations(callable);
        double start = now;
        callable_call(callable, arguments, job_stop());
        now = clock_seconds();
        add_timing(&timings, now - start);
        if (callable_compilations(callable) != before || callable_is_compiling(callable)) {
            timings = none;
            end = now + seconds;
        }
    }
    return timings;
}

void command_bench(const Options *options, Text *out) {
    Job job = start_job(options);
    double start = clock_seconds();
    Callable *callable = callable_new(job.entry, job.options);
    double compile_seconds = clock_seconds() - start;
    callable_warm_up(callable, job.arguments, job_stop());

    Timings timings = time_calls(callable, job.arguments, options->seconds);
    qsort(timings.seconds, timings.count, sizeof(double), compare_seconds);
    double median =
        (timings.seconds[(timings.count - 1) / 2] + timings.seconds[timings.count / 2]) / 2;
    if (callable->jit)
        compile_seconds += jit_seconds(callable->jit);
    text_format(
        out,
        options->wants_json
            ? "{\"median_us\": %.3f, \"min_us\": %.3f, \"calls\": %zu, \"compile_ms\": %.3f}\n"
            : "median %.1f us, least %.1f us, over %zu calls; compiled in %.1f ms\n",
        median * 1e6, timings.least * 1e6, timings.calls, compile_seconds * 1e3);
}

void command_profile(const Options *options, Text *out) {
    Job job = start_job(options);
    if (options->trace)
        require_replaceable(
            (OutputFile){options->trace, FILE_UNKNOWN, job_inputs(), .signature = TRACE_START});
    const Profile *profile =
        profile_callable(callable_new(job.entry, job.options), job.arguments, job_stop(), true);
    (options->wants_json ? profile_json : profile_table)(out, profile);
    if (!options->trace)
        return;
    Text trace = {0};
    profile_trace(&trace, profile);
    file_write(options->trace, trace.bytes, trace.length);
}
