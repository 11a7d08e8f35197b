#include "cli/job.h"

#include "base/progress.h"
#include "cli/backends.h"
#include "driver/marshal.h"
#include "lang/print/printer.h"
#include "repl/spinner.h"
#include "repl/terminal.h"
#include "runtime/files/file_kind.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

void print_output(const char *bytes, size_t length) {
    spinner_stop();
    terminal_print(bytes, length);
}

void print_errors(const Options *options, const Error *errors) {
    Text report = {0};
    report_errors_as(&report, errors, options->errors);
    fputs(text_string(&report), stderr);
}

void print_warning(const Options *options, const char *message) {
    Error *warning = error_new(NOWHERE, "%s", message);
    warning->is_warning = true;
    print_errors(options, warning);
}

FilesRead *job_inputs(void) {
    static FilesRead files;
    return &files;
}

void require_output(const char *path, FileKind kind) {
    if (path)
        require_replaceable((OutputFile){path, kind, .inputs = job_inputs()});
}

void warn_of_no_weights(const Options *options) {
    print_warning(options,
                  string_format("--weights changes nothing: no product reads a constant of %d "
                                "or more elements that it could make smaller",
                                LEAST_ENCODED_COUNT));
}

const Model *load_model(const Options *options) {
    progress_begin("loading", 0);
    Model model = model_load(options->file, NULL, 0, &options->load);
    progress_begin(NULL, 0);
    print_errors(options, model.program->warnings);
    warn_of_backends(options, &model);
    if (model.options.weights.codes && !model.small_weight_count)
        warn_of_no_weights(options);
    return duplicate(&model, sizeof model);
}

void check_params(const Options *options, const Model *model, Exports exports) {
    Definitions unbound = {0};
    EACH(i, exports)
        PUSH(unbound, (Definition *)program_entry(model->program, exports.items[i].entry->name));
    const char *owner =
        exports.count == 1 ? name_string('@', unbound.items[0]->name) : "any entry that is saved";
    print_errors(options, array_pool_check_use(model->parameter_arrays, unbound, owner));
}

const Definition *load_entry(const Options *options, const Model *model) {
    Export export = model_export(model, program_entry(model->program, options->entry));
    check_params(options, model, (Exports){&export, 1, 1});
    return export.entry;
}

// The parameter that `NAME=VALUE` names. A name may hold `=` itself, so the longest one wins.
static const Variable *named_parameter(const char *input, const Definition *entry) {
    input += *input == '%';
    const Variable *best = NULL;
    Suggestion suggestion = {.written = string_copy(input, strcspn(input, "="))};
    Variables parameters = entry->function->function.parameters;
    EACH(i, parameters) {
        const char *name = parameters.items[i]->name, *rest = string_after(input, name);
        if (rest && *rest == '=' && (!best || strlen(name) > strlen(best->name)))
            best = parameters.items[i];
        suggestion_offer(&suggestion, name);
    }
    if (!best)
        fail(entry->location,
             "--input names %s, which is no parameter of %s that is still to be given%s",
             suggestion.written, name_string('@', entry->name), suggestion_text(&suggestion, ""));
    return best;
}

// Of the sounds that were read: 0 for none, and -1 if they differ.
static int inputs_rate;

int job_rate(const Options *options) {
    return options->data.rate ? options->data.rate : inputs_rate < 0 ? 0 : inputs_rate;
}

static NamedArrays read_input(const Options *options, const Variable *parameter, DataName name) {
    DataFile file = data_read(name, parameter->type, options->data);
    if (file.rate)
        inputs_rate = !inputs_rate || inputs_rate == file.rate ? file.rate : -1;
    if (file.note) {
        Text note = {0};
        report_note(&note, file.note, options->errors);
        fputs(text_string(&note), stderr);
    }
    NamedArrays arrays = file.content.arrays;
    if (file.content.refused.count)
        fail(NOWHERE, "%s", file.content.refused.items[0].reason);
    if (!file.is_one_value && arrays.count != 1)
        fail(NOWHERE, "%s holds %zu arrays, not one; pass it with --inputs", input_name(name.path),
             arrays.count);
    EACH(i, arrays)
        arrays.items[i].name =
            string_format("%s%s", parameter->name, file.is_one_value ? arrays.items[i].name : "");
    return arrays;
}

// Puts the files of `--input` in the pool, and returns its expressions by parameter.
static Map sort_inputs(const Options *options, const Definition *entry, ArrayPool *pool) {
    Map expressions = {0};
    EACH(i, options->inputs) {
        const char *input = options->inputs.items[i];
        const Variable *parameter = named_parameter(input, entry);
        const char *value = input + (*input == '%') + strlen(parameter->name) + 1;
        if (names_data_file(value)) {
            DataName name = data_name(value);
            array_pool_add(pool, read_input(options, parameter, name), input_name(name.path));
        } else if (map_get_address(&expressions, parameter)) {
            fail(parameter->location, "%s is given twice", name_string('%', parameter->name));
        } else {
            map_set_address(
                &expressions, parameter,
                source_new(string_format("--input %s", parameter->name), value, strlen(value)));
        }
    }
    return expressions;
}

const Value *load_arguments(const Options *options, const Model *model, const Definition *entry) {
    ArrayPool *pool = array_pool_read(options->input_files, false);
    Map expressions = sort_inputs(options, entry, pool);
    Variables parameters = entry->function->function.parameters;
    array_pool_reserve(pool, parameters);
    Value *arguments = NEW_ARRAY(Value, parameters.count);
    enum { MOST_SHOWN = 4 };
    Error *missing = NULL, **last = &missing;
    size_t missing_count = 0;
    EACH(i, parameters) {
        const Variable *parameter = parameters.items[i];
        const Source *expression = map_get_address(&expressions, parameter);
        bool is_in_file = array_pool_take(pool, parameter, &arguments[i]);
        if (expression && is_in_file)
            fail(parameter->location, "%s is given twice", name_string('%', parameter->name));
        if (expression) {
            arguments[i] = program_argument(model->program, parameter, expression);
        } else if (!is_in_file && missing_count++ < MOST_SHOWN) {
            *last = missing_argument(parameter);
            last = &(*last)->next;
        }
    }
    const char *unused = array_pool_unused(pool);
    if (missing) {
        if (missing_count > MOST_SHOWN)
            error_note(missing, NOWHERE, "%zu parameters have no value; the first %d are shown",
                       missing_count, MOST_SHOWN);
        error_note(missing, NOWHERE,
                   "give arguments with --input NAME=VALUE, --inputs FILE or --params FILE");
        if (unused)
            error_note(missing, NOWHERE, "these arrays fit no parameter: %s", unused);
        raise_error(missing);
    }
    if (unused)
        print_warning(options, string_format("%s has no parameter for these arrays of --inputs: %s",
                                             name_string('@', entry->name), unused));
    NamedSizes sizes = {0};
    EACH(i, parameters)
        arguments[i] = value_conform(arguments[i], parameters.items[i], &sizes);
    return arguments;
}

Stop *job_stop(void) {
    static Stop stop;
    return &stop;
}

#define TIMEOUT_MESSAGE "the program ran past the limit of --timeout"

// The executor stops at its next call or iteration of a loop, and can then name the line. If one
// long operator keeps it from that, the second alarm ends the process with a prepared report.
static Text *timeout_report(void) {
    static Text report;
    return &report;
}

static void on_alarm(int signal_number) {
    (void)signal_number;
    if (!atomic_exchange(&job_stop()->reason, TIMEOUT_MESSAGE))
        return;
    spinner_erase();
    (void)!write(STDERR_FILENO, timeout_report()->bytes, timeout_report()->length);
    _exit(EXIT_FAULT);
}

void start_limits(const Options *options) {
    enum { GRACE_MICROSECONDS = 500000 };
    if (options->max_memory)
        memory_limit(options->max_memory);
    if (!options->timeout)
        return;
    report_errors_as(timeout_report(), error_new(NOWHERE, TIMEOUT_MESSAGE), options->errors);
    long long microseconds = (long long)ceil(fmin(options->timeout, 1e9) * 1e6);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000},
                              .it_interval = {0, GRACE_MICROSECONDS}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

void cancel_timeout(void) { setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); }

void end_program(int status) {
    fflush(NULL);
    _exit(terminal_is_closed() ? EXIT_CLOSED_PIPE : status);
}
