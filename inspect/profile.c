#include "inspect/profile.h"

#include "base/json.h"
#include "inspect/kernels.h"
#include "interp/interp.h"
#include "lang/print/printer.h"
#include "ops/operator.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TABLE_ROWS = 30, MOST_LOOPS_EXPLAINED = 10, MOST_SHAPES_SHOWN = 4, NAME_WIDTH = 36 };

// ---- Measuring

typedef struct MeteredRun {
    Observer observer;
    Meter *meter;
} MeteredRun;

static Value apply_metered(Observer *self, const Expr *call, Location blame,
                           const Value *operands) {
    Meter *meter = ((MeteredRun *)self)->meter;
    Gauge *gauge = meter_gauge(meter, call, RUNNER_REFERENCE);
    gauge->name = call->op.name;
    gauge->location = blame;
    double start = clock_seconds();
    Value result = operator_apply(call->op.row, call->op.settings, operands, call->operands.count);
    meter_add(meter, gauge, start, clock_seconds(), operands, call->operands.count);
    return result;
}

// A loop's counters add up over all calls. To get those of one call, they are subtracted before it
// (`sign` is -1) and added after it (1).
static void count_iterations(Profile *profile, int sign) {
    const Instance *instance = profile->callable->instance;
    for (size_t i = 0; instance && i < vm_whole_site_count(instance); i++) {
        WholeReport now = whole_report(vm_whole_site(instance, i));
        if (i == profile->loops.count)
            PUSH(profile->loops, (WholeReport){.expr = now.expr});
        WholeReport *loop = &profile->loops.items[i];
        loop->vm_iterations += sign * now.vm_iterations;
        loop->native_iterations += sign * now.native_iterations;
        loop->obstacle = now.obstacle;
    }
}

static void measure(Profile *profile, const Value *arguments, Stop *stop) {
    const Callable *callable = profile->callable;
    MeteredRun run = {{.apply = apply_metered}, &profile->meter};
    meter_reset(&profile->meter);
    profile->loops.count = 0;
    count_iterations(profile, -1);
    profile->start = clock_seconds();
    profile->result = callable->executable
                          ? vm_run_metered(callable->instance, arguments, stop, &profile->meter)
                          : interpret_observed(callable->entry, arguments, stop, &run.observer);
    profile->seconds = clock_seconds() - profile->start;
    count_iterations(profile, 1);
}

// How long a profile looks for the quickest call.
static const double PROFILE_SECONDS = 0.1;

const Profile *profile_callable(Callable *callable, const Value *arguments, Stop *stop,
                                bool is_repeatable) {
    if (is_repeatable)
        callable_warm_up(callable, arguments, stop);
    double end = clock_seconds() + PROFILE_SECONDS;
    Profile *best = NEW_WITH(Profile, .callable = callable),
            *spare = NEW_WITH(Profile, .callable = callable);
    measure(best, arguments, stop);
    while (is_repeatable && clock_seconds() < end) {
        measure(spare, arguments, stop);
        if (spare->seconds < best->seconds) {
            Profile *beaten = best;
            best = spare;
            spare = beaten;
        }
    }
    return best;
}

// ---- Describing

typedef struct Ranking {
    VECTOR(const Gauge *) gauges; // those that ran
    double rest_seconds;          // outside all of them
} Ranking;

static int compare_costs(const void *left, const void *right) {
    const Gauge *a = *(const Gauge *const *)left, *b = *(const Gauge *const *)right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static Ranking rank(const Profile *profile) {
    Ranking ranking = {.rest_seconds = profile->seconds};
    EACH(i, profile->meter.gauges) {
        const Gauge *gauge = profile->meter.gauges.items[i];
        if (gauge->calls)
            PUSH(ranking.gauges, gauge);
        ranking.rest_seconds -= gauge->seconds;
    }
    if (ranking.gauges.count)
        qsort(ranking.gauges.items, ranking.gauges.count, sizeof(Gauge *), compare_costs);
    return ranking;
}

static KernelSummary summary_of(const Gauge *gauge) {
    KernelSummary summary = summarise_kernel(gauge->code, gauge->location);
    if (!gauge->code)
        PUSH(summary.operators, gauge->name);
    return summary;
}

static const char *title(const Gauge *gauge, const KernelSummary *summary, size_t width) {
    const char *operators = summary_operators(summary, width);
    return gauge->code ? string_format("%s: %s", gauge->name, operators) : operators;
}

// "(1..40, 8)" for a size that has varied.
static const char *range_string(ShapeRange range) {
    if (range.rank == RANK_UNKNOWN)
        return "?";
    Text text = {0};
    for (int axis = 0; axis < range.rank; axis++) {
        text_format(&text, "%s%lld", axis ? ", " : "", (long long)range.least[axis]);
        if (range.most[axis] != range.least[axis])
            text_format(&text, "..%lld", (long long)range.most[axis]);
    }
    return string_format("(%s)", text_string(&text));
}

// Scalars say nothing about the cost, so they are left out.
static const char *shapes_string(const Gauge *gauge) {
    Text text = {0};
    size_t count = 0;
    EACH(i, gauge->shapes) {
        ShapeRange range = gauge->shapes.items[i];
        if (range.is_tensor && range.rank && count++ < MOST_SHAPES_SHOWN)
            text_format(&text, "%s%s", text.length ? " " : "", range_string(range));
    }
    if (count > MOST_SHAPES_SHOWN)
        text_add(&text, " ...");
    return text_string(&text);
}

static const char *executor_name(const Profile *profile) {
    return profile->callable->executable ? "VM" : "interpreter";
}

static const char *loop_kind(const WholeReport *loop) {
    return loop->expr->kind == EXPR_LOOP ? "loop" : "recursion";
}

// Why nothing could be compiled, or NULL.
static const char *jit_failure(const Profile *profile) {
    return profile->callable->jit ? jit_obstacle(profile->callable->jit) : NULL;
}

// Why the VM ran it, or NULL if native code did.
static const char *loop_reason(const Profile *profile, const WholeReport *loop) {
    if (loop->obstacle && loop->vm_iterations)
        return loop->obstacle->message;
    if (loop->native_iterations)
        return NULL;
    if (jit_failure(profile))
        return "there is no code generator";
    return jit_mode(profile->callable->jit) == JIT_NEVER
               ? "the JIT is off"
               : "it has too few iterations to repay compiling";
}

// The writes in hot loops that copy a tensor which may be large.
static Exprs copying_writes(const Profile *profile) {
    enum { HOT_ITERATIONS = 8, LARGE_COUNT = 256 };
    Exprs writes = {0};
    Map seen = {0};
    EACH(i, profile->loops) {
        const WholeReport *loop = &profile->loops.items[i];
        if (loop->vm_iterations + loop->native_iterations < HOT_ITERATIONS)
            continue;
        Exprs nodes = expr_nodes(loop->expr);
        EACH(k, nodes) {
            Expr *step = nodes.items[k];
            if (step->kind == EXPR_OPERATOR && step->op.reader &&
                (!type_is_static(step->type) || type_known_count(step->type) >= LARGE_COUNT) &&
                map_add_address(&seen, step))
                PUSH(writes, step);
        }
    }
    return writes;
}

// ---- The table

enum { COLUMN_COUNT = 7, NUMBER_COLUMNS = 3 };

typedef struct Row {
    const char *cells[COLUMN_COUNT];
} Row;

typedef VECTOR(Row) Rows;

static Row timed_row(const Profile *profile, double seconds, size_t calls, const char *runner,
                     const char *name) {
    return (Row){{string_format("%.1f", seconds * 1e6),
                  string_format("%.1f%%", profile->seconds ? 100 * seconds / profile->seconds : 0),
                  calls ? string_format("%zu", calls) : "", runner, name, "", ""}};
}

static Row gauge_row(const Profile *profile, const Gauge *gauge) {
    KernelSummary summary = summary_of(gauge);
    Row row = timed_row(profile, gauge->seconds, gauge->calls, gauge->runner,
                        title(gauge, &summary, NAME_WIDTH));
    row.cells[COLUMN_COUNT - 2] = summary_lines(&summary);
    row.cells[COLUMN_COUNT - 1] = shapes_string(gauge);
    return row;
}

static void print_rows(Text *out, Rows rows) {
    int widths[COLUMN_COUNT] = {0};
    EACH(i, rows)
        for (int column = 0; column < COLUMN_COUNT; column++)
            if ((int)strlen(rows.items[i].cells[column]) > widths[column])
                widths[column] = (int)strlen(rows.items[i].cells[column]);
    EACH(i, rows) {
        int count = COLUMN_COUNT;
        while (!*rows.items[i].cells[count - 1])
            count--;
        for (int column = 0; column < count; column++) {
            int width = column < NUMBER_COLUMNS ? widths[column] : -widths[column];
            text_format(out, "%s%*s", column ? "  " : "", column + 1 < count ? width : 0,
                        rows.items[i].cells[column]);
        }
        text_add(out, "\n");
    }
}

static int compare_iterations(const void *left, const void *right) {
    const WholeReport *a = left, *b = right;
    int64_t first = a->vm_iterations + a->native_iterations,
            second = b->vm_iterations + b->native_iterations;
    return (first < second) - (first > second);
}

static void explain_loops(Text *out, const Profile *profile) {
    size_t count = profile->loops.count;
    WholeReport *loops = duplicate(profile->loops.items, count * sizeof *loops);
    qsort(loops, count, sizeof *loops, compare_iterations);
    for (size_t i = 0; i < count && i < MOST_LOOPS_EXPLAINED; i++) {
        const WholeReport *loop = &loops[i];
        if (!loop->vm_iterations && !loop->native_iterations)
            break;
        KernelSummary summary = summarise_kernel(NULL, loop->expr->location);
        text_format(out, "%s%s: %s: %lld of %lld %s ran in whole native code\n", i ? "" : "\n",
                    summary_lines(&summary), loop_kind(loop), (long long)loop->native_iterations,
                    (long long)loop->native_iterations + loop->vm_iterations,
                    loop->expr->kind == EXPR_LOOP ? "iterations" : "calls");
        const char *reason = loop_reason(profile, loop);
        if (reason && loop->obstacle && location_is_users(loop->obstacle->location))
            text_format(out, "  %s: %s\n", location_string(loop->obstacle->location), reason);
        else if (reason)
            text_format(out, "  %s\n", reason);
    }
    Exprs copies = copying_writes(profile);
    EACH(i, copies) {
        const Expr *write = copies.items[i];
        text_format(out, "%s: this write copies its whole tensor each time\n",
                    location_string(write->location));
        if (location_is_users(*write->op.reader))
            text_format(out, "  %s: the old value is still read or kept here\n",
                        location_string(*write->op.reader));
        else
            text_add(out, "  the tensor comes from outside the loop, a list or a call, which may "
                          "still need it\n");
    }
}

void profile_table(Text *out, const Profile *profile) {
    Ranking ranking = rank(profile);
    Rows rows = {0};
    PUSH(rows, (Row){{"us", "share", "calls", "ran by", "kernel", "lines", "shapes"}});
    Gauge others = {0};
    EACH(i, ranking.gauges) {
        const Gauge *gauge = ranking.gauges.items[i];
        if (i < MOST_TABLE_ROWS) {
            PUSH(rows, gauge_row(profile, gauge));
        } else {
            others.calls += gauge->calls;
            others.seconds += gauge->seconds;
        }
    }
    if (others.calls)
        PUSH(rows, timed_row(profile, others.seconds, others.calls, "",
                             string_format("%zu more", ranking.gauges.count - MOST_TABLE_ROWS)));
    PUSH(rows, timed_row(profile, ranking.rest_seconds, 0, executor_name(profile),
                         "the rest, and measuring"));
    PUSH(rows, timed_row(profile, profile->seconds, 0, "", "the whole call"));
    print_rows(out, rows);
    explain_loops(out, profile);
    if (jit_failure(profile))
        text_format(out, "\n%s\n", jit_failure(profile));
}

// ---- JSON

static double microseconds(double seconds) { return round(seconds * 1e9) / 1e3; }

static json_t *shapes_json(const Gauge *gauge) {
    json_t *shapes = json_array();
    EACH(i, gauge->shapes)
        if (gauge->shapes.items[i].is_tensor)
            json_array_append_new(shapes, json_string(range_string(gauge->shapes.items[i])));
    return shapes;
}

static json_t *gauge_json(const Gauge *gauge) {
    KernelSummary summary = summary_of(gauge);
    json_t *operators = json_array(), *lines = json_array();
    EACH(i, summary.operators)
        json_array_append_new(operators, json_string(summary.operators.items[i]));
    EACH(i, summary.lines)
        json_array_append_new(lines, json_integer((json_int_t)summary.lines.items[i]));
    return json_pack("{ss ss sI sf so so so so}", "name", title(gauge, &summary, SIZE_MAX),
                     "ran_by", gauge->runner, "calls", (json_int_t)gauge->calls, "time_us",
                     microseconds(gauge->seconds), "operators", operators, "shapes",
                     shapes_json(gauge), "file",
                     summary.file ? json_text(summary.file) : json_null(), "lines", lines);
}

static json_t *line_json(Location location) {
    return location_is_users(location) ? json_integer((json_int_t)location_place(location).line)
                                       : json_null();
}

static json_t *loops_json(const Profile *profile) {
    json_t *loops = json_array();
    EACH(i, profile->loops) {
        const WholeReport *loop = &profile->loops.items[i];
        if (!loop->vm_iterations && !loop->native_iterations)
            continue;
        const char *reason = loop_reason(profile, loop);
        json_array_append_new(
            loops, json_pack("{ss so sI sI so so}", "kind", loop_kind(loop), "line",
                             line_json(loop->expr->location), "native_turns",
                             (json_int_t)loop->native_iterations, "vm_turns",
                             (json_int_t)loop->vm_iterations, "reason",
                             reason ? json_text(reason) : json_null(), "reason_line",
                             line_json(loop->obstacle ? loop->obstacle->location : NOWHERE)));
    }
    return loops;
}

static json_t *copies_json(const Profile *profile) {
    json_t *copies = json_array();
    Exprs writes = copying_writes(profile);
    EACH(i, writes)
        json_array_append_new(copies,
                              json_pack("{so so}", "line", line_json(writes.items[i]->location),
                                        "reader_line", line_json(*writes.items[i]->op.reader)));
    return copies;
}

void profile_json(Text *out, const Profile *profile) {
    Ranking ranking = rank(profile);
    json_t *kernels = json_array();
    EACH(i, ranking.gauges)
        json_array_append_new(kernels, gauge_json(ranking.gauges.items[i]));
    json_t *failure = jit_failure(profile) ? json_text(jit_failure(profile)) : json_null();
    text_add_json_line(out,
                       json_pack("{sf sf so so so so}", "total_us", microseconds(profile->seconds),
                                 "rest_us", microseconds(ranking.rest_seconds), "kernels", kernels,
                                 "loops", loops_json(profile), "copies", copies_json(profile),
                                 "jit_failure", failure));
}

// Takes `label`, which has the name and whatever else the event says.
static json_t *span_event(json_t *label, double start, double seconds) {
    json_t *event = json_pack("{ss sf sf si si}", "ph", "X", "ts", microseconds(start), "dur",
                              microseconds(seconds), "pid", 1, "tid", 1);
    json_object_update_new(event, label);
    return event;
}

static json_t *gauge_label(const Gauge *gauge) {
    KernelSummary summary = summary_of(gauge);
    return json_pack("{ss ss s{so ss}}", "name", title(gauge, &summary, NAME_WIDTH), "cat",
                     gauge->runner, "args", "lines", json_text(summary_lines(&summary)), "shapes",
                     shapes_string(gauge));
}

void profile_trace(Text *out, const Profile *profile) {
    const Meter *meter = &profile->meter;
    json_t *whole = json_pack("{so ss s{sI}}", "name",
                              json_text(name_string('@', profile->callable->entry->name)), "cat",
                              executor_name(profile), "args", "events_left_out",
                              (json_int_t)(meter->span_count - meter->spans.count));
    text_add(out, TRACE_START " [\n");
    text_add_json_line(out, span_event(whole, 0, profile->seconds));
    Map labels = {0};
    EACH(i, meter->spans) {
        TimeSpan span = meter->spans.items[i];
        if (!map_get_address(&labels, span.gauge))
            map_set_address(&labels, span.gauge, gauge_label(span.gauge));
        text_add(out, ",");
        text_add_json_line(out, span_event(json_incref(map_get_address(&labels, span.gauge)),
                                           span.start - profile->start, span.seconds));
    }
    text_add(out, "]}\n");
    EACH(i, meter->gauges)
        json_decref(map_get_address(&labels, meter->gauges.items[i]));
}
