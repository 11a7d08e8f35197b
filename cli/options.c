#include "cli/options.h"

#include "api/baton.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "repl/terminal.h"
#include "runtime/files/array_file.h"
#include "runtime/files/file_kind.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const Command commands[] = {
    {"repl", "Starts the REPL, having loaded FILE. So does `baton` alone.",
     FLAGS_EXECUTOR | FLAGS_REPL, true, command_repl},
    {"run", "Runs @main and prints its result.",
     FLAGS_PROGRAM | FLAGS_CALL | FLAGS_EXECUTOR | FLAGS_RESULT, false, command_run},
    {"check", "Checks the program and prints the type of each definition.", FLAGS_CHECK, false,
     command_check},
    {"print", "Prints the program as Relay text that reads back the same, or a later stage of it.",
     FLAGS_PROGRAM | FLAGS_PRINT, false, command_print},
    {"bench", "Compiles, warms up, and times whole calls of @main.",
     FLAGS_PROGRAM | FLAGS_CALL | FLAGS_EXECUTOR | FLAGS_BENCH, false, command_bench},
    {"profile", "Warms up, and shows the kernels of one call of @main with their times.",
     FLAGS_PROGRAM | FLAGS_CALL | FLAGS_EXECUTOR | FLAGS_PROFILE, false, command_profile},
    {"compile", "Saves the program, with its weights, as a file that every command takes.",
     FLAGS_COMPILE, false, command_compile},
    {"ops", "Counts the operators that a program uses, or describes them all.", FLAGS_OPERATORS,
     true, command_ops},
    {"lsp", "Serves an editor, by the Language Server Protocol on standard input and output.",
     FLAGS_SERVER, true, command_lsp},
};

PRINTF_LIKE(2) _Noreturn static void wrong_usage(const Options *options, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    print_errors(options, error_new(NOWHERE, "%s", text_string(&message)));
    if (options->errors != REPORT_JSON)
        fprintf(stderr, "Try 'baton %s%s--help'.\n", options->command ? options->command->name : "",
                options->command ? " " : "");
    exit(EXIT_USAGE);
}

// A flag as it was given.
typedef struct Given {
    const struct Flag *flag;
    const char *value;
} Given;

typedef struct Flag {
    const char *name;
    const char *value; // as help shows it, with `|` between choices; NULL for a switch
    unsigned groups;   // 0 for a flag of every command
    void (*apply)(Options *options, Given given);
    const char *help;
} Flag;

static int choice(Given given) {
    return option_choice(given.flag->name, given.flag->value, given.value);
}

static void set_load_option(Options *options, Given given) {
    load_option(&options->load, string_format("%s=%s", given.flag->name, given.value));
}

// A positive number, which one of the letters of `units` may follow to multiply it by 1024,
// 1024^2...
static double amount(const Options *options, Given given, const char *units) {
    char *end;
    double number = strtod(given.value, &end);
    const char *unit = *end ? strchr(units, *end) : NULL;
    if (unit)
        number = ldexp(number, 10 * (int)(unit - units + 1));
    if (end[unit != NULL] || !(number > 0 && number < 1e18))
        wrong_usage(options, "--%s takes a positive number, not '%s'", given.flag->name,
                    given.value);
    return number;
}

static void set_entry(Options *options, Given given) { options->entry = given.value; }
static void add_entry(Options *options, Given given) { PUSH(options->entries, given.value); }
static void add_inputs(Options *options, Given given) { PUSH(options->input_files, given.value); }
static void set_plot(Options *options, Given given) {
    if (*given.value && !path_has_ending(given.value, ".svg"))
        wrong_usage(options, "--plot writes only .svg files, not '%s'", given.value);
    options->plot = given.value;
}
static void set_format(Options *options, Given given) { options->format = (Format)choice(given); }
static void set_timeout(Options *options, Given given) {
    options->timeout = amount(options, given, "");
}
static void set_seconds(Options *options, Given given) {
    options->seconds = amount(options, given, "");
}
static void set_memory(Options *options, Given given) {
    options->max_memory = (size_t)ceil(amount(options, given, "KMG"));
}
static void set_rate(Options *options, Given given) { options->data.rate = rate_of(given.value); }
static void set_decimal(Options *options, Given given) {
    options->data.decimal = (DecimalMark)choice(given);
}
static void set_header(Options *options, Given given) {
    options->data.header = (HeaderChoice)choice(given);
}
static void set_json(Options *options, Given given) { options->wants_json = given.flag; }
static void set_unknowns(Options *options, Given given) { options->wants_unknowns = given.flag; }
static void set_check_nan(Options *options, Given given) { options->checks_nan = given.flag; }
static void set_trace_calls(Options *options, Given given) { options->traces_calls = given.flag; }
static void set_cells(Options *options, Given given) { options->serves_cells = given.flag; }
static void set_strip(Options *options, Given given) { options->strips = given.flag; }
static void set_trace(Options *options, Given given) { options->trace = given.value; }

// Only checks the value, since `error_style` has applied the flag already.
static void check_error_format(Options *options, Given given) {
    (void)options;
    choice(given);
}

static void accept_flag(Options *options, Given given) { (void)options, (void)given; }

static void set_view(Options *options, Given given) {
    static const char *const names[] = {
        [VIEW_TEXT] = "",     [VIEW_TYPES] = "types",  [VIEW_BYTECODE] = "bytecode",
        [VIEW_LLVM] = "llvm", [VIEW_ASSEMBLY] = "asm", [VIEW_DOT] = "dot"};
    if (options->view != VIEW_TEXT && !string_equal(names[options->view], given.flag->name))
        wrong_usage(options, "--%s and --%s show different things, so give only one",
                    names[options->view], given.flag->name);
    for (size_t view = 0; view < COUNT_OF(names); view++)
        if (string_equal(names[view], given.flag->name))
            options->view = (View)view;
}

static void add_input(Options *options, Given given) {
    if (!strchr(given.value, '='))
        wrong_usage(options, "--input takes NAME=VALUE, not '%s'", given.value);
    PUSH(options->inputs, given.value);
}

static void set_output(Options *options, Given given) {
    if (!names_data_output(given.value))
        wrong_usage(options, "--output takes a name that ends in " OUTPUT_ENDINGS);
    options->output = given.value;
}

static void set_text_file(Options *options, Given given) {
    if (file_kind(given.value) != FILE_RELAY)
        wrong_usage(options, "-o takes a name that ends in .relay, not '%s'", given.value);
    options->output = given.value;
}

static void set_compiled_file(Options *options, Given given) {
    if (file_kind(given.value) != FILE_BVM && file_kind(given.value) != FILE_SHARED_OBJECT)
        wrong_usage(options, "-o takes a name that ends in .bvm or .so, not '%s'", given.value);
    options->compiled_file = given.value;
}

static void set_weights_file(Options *options, Given given) {
    if (!path_has_ending(given.value, ".safetensors") && !path_has_ending(given.value, ".npz"))
        wrong_usage(options, "--save-params takes a file that ends in .safetensors or .npz");
    options->weights_file = given.value;
}

static void set_pass(Options *options, Given given) {
    options->after = pass_find(given.value);
    if (options->after)
        return;
    Text names = {0};
    passes_describe(&names);
    wrong_usage(options, "there is no pass '%s'; they are, in order:%s", given.value,
                text_string(&names));
}

static const Flag flags[] = {
    {"entry", "NAME", FLAGS_PROGRAM, set_entry, "the definition to use in place of @main"},
    {"output", "FILE", FLAGS_COMPILE, set_compiled_file,
     "or -o: a portable .bvm, or a .so with native kernels"},
    {"entry", "NAME", FLAGS_COMPILE, add_entry,
     "one to save (default: @main and those that no other calls)"},
    {"params", "FILE", FLAGS_PROGRAM | FLAGS_COMPILE, set_load_option,
     "weights, bound as constants: .npz, .safetensors or an index of shards"},
    {"inputs", "FILE", FLAGS_CALL | FLAGS_PRINT, add_inputs,
     "arguments by name: .npz or .safetensors"},
    {"input", "NAME=VALUE", FLAGS_CALL | FLAGS_PRINT, add_input,
     "one argument: an expression, or a .npy, table, JSON or sound file; - is standard input"},
    {"inputs", "FILE", FLAGS_COMPILE, add_inputs,
     "an example call: a .so gets its kernels, and --weights its report"},
    {"input", "NAME=VALUE", FLAGS_COMPILE, add_input, "one argument of that call"},
    {"target", "'llvm -mcpu=NAME'", FLAGS_COMPILE, set_load_option,
     "the CPU of a .so; -mtriple=aarch64-linux-gnu cross-compiles"},
    {"strip", NULL, FLAGS_COMPILE, set_strip,
     "keep only the definitions and weights that a run needs"},
    {"output", "FILE", FLAGS_RESULT, set_output, "write the result to " OUTPUT_ENDINGS},
    {"rate", "HZ", FLAGS_DATA, set_rate, "the model's sample rate, for sound in and out"},
    {"decimal", DECIMAL_CHOICES, FLAGS_DATA, set_decimal, "the decimal mark in tables"},
    {"header", HEADER_CHOICES, FLAGS_DATA, set_header,
     "whether a table's first row is names, if it is all numbers"},
    {"format", "text|json|csv", FLAGS_RESULT, set_format, "json and csv print the whole result"},
    {"plot", "[FILE.svg]", FLAGS_RESULT, set_plot, "draw the result: a line chart or a heat map"},
    {"seconds", "S", FLAGS_BENCH, set_seconds, "how long to time calls for (default 1)"},
    {"json", NULL, FLAGS_BENCH | FLAGS_PROFILE, set_json, "print the figures as JSON"},
    {"trace", "FILE", FLAGS_PROFILE, set_trace, "also write a timeline, for Perfetto"},
    {"unknowns", NULL, FLAGS_CHECK, set_unknowns, "show where each ? in the types came from"},
    {"check-nan", NULL, FLAGS_RESULT, set_check_nan, "stop at the first operator that makes a NaN"},
    {"trace-calls", NULL, FLAGS_RESULT, set_trace_calls,
     "show calls and returns on standard error"},
    {"after", "PASS", FLAGS_PRINT, set_pass, "show the program after an optimiser pass"},
    {"bytecode", NULL, FLAGS_PRINT, set_view, "show the VM's code"},
    {"llvm", NULL, FLAGS_PRINT, set_view, "show the kernels as LLVM IR; for --input, if given"},
    {"asm", NULL, FLAGS_PRINT, set_view, "show the kernels as assembly, likewise"},
    {"types", NULL, FLAGS_PRINT, set_view, "annotate every binding with its type"},
    {"dot", NULL, FLAGS_PRINT, set_view, "draw the optimised program, for Graphviz"},
    {"save-params", "FILE", FLAGS_PRINT, set_weights_file,
     "move the weights to a file for --params"},
    {"output", "FILE", FLAGS_PRINT, set_text_file, "or -o: write the text to a .relay file"},
    {"executor", EXECUTOR_CHOICES, FLAGS_EXECUTOR, set_load_option,
     "the VM (default) or the reference interpreter"},
    {"jit", JIT_CHOICES, FLAGS_EXECUTOR, set_load_option,
     "what LLVM compiles (default auto: hot code)"},
    {"target", "'llvm -mcpu=NAME'", FLAGS_EXECUTOR | FLAGS_PRINT, set_load_option,
     "the CPU to compile for (default: this one); -libs=cblas adds OpenBLAS"},
    {"backend", "PLUGIN.so", FLAGS_EXECUTOR | FLAGS_PRINT | FLAGS_COMPILE, set_load_option,
     "hand a plug-in the operators that it takes; may be repeated"},
    {"threads", "N", FLAGS_EXECUTOR | FLAGS_COMPILE, set_load_option,
     "the most threads to use (default: all cores)"},
    {"seed", "N", FLAGS_EXECUTOR, set_load_option, "make a model's random operators repeatable"},
    {"weights", CODES_CHOICES, 0, set_load_option, "store the weights of products in fewer bits"},
    {"keep", "NAME", 0, set_load_option, "a weight that --weights leaves out; * is any text"},
    {"cells", NULL, FLAGS_REPL, set_cells,
     "serve a notebook's %%relay cells; `%load_ext baton` gives this"},
    {"stdio", NULL, FLAGS_SERVER, accept_flag, "changes nothing; some editors give it"},
    {"timeout", "SECONDS", FLAGS_LIMITS, set_timeout, "stop the program after this long"},
    {"max-memory", "BYTES", FLAGS_LIMITS, set_memory,
     "stop it at this heap size; K, M or G may follow"},
    {"error-format", "text|json", 0, check_error_format, "json gives one object to a line"},
};

static bool takes_flag(const Command *command, const Flag *flag) {
    return !flag->groups || (flag->groups & command->flags);
}

_Noreturn static void finish_printing(void) {
    print_output("", 0);
    exit(0);
}

_Noreturn static void show_help(const Command *command) {
    if (!command) {
        printf("usage: baton [COMMAND FILE [FLAGS]]\n\n"
               "Baton checks and runs Relay programs. FILE is Relay text, - for standard "
               "input,\nan .onnx model, or a compiled .bvm or .so file.\n\n");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-8s %s\n", commands[i].name, commands[i].help);
        printf("\n'baton COMMAND --help' lists a command's flags.\n");
        finish_printing();
    }
    printf("usage: baton %s%s [FLAGS]\n\n%s\n\n", command->name,
           command->flags & FLAGS_SERVER ? ""
           : command->is_file_optional   ? " [FILE]"
                                         : " FILE",
           command->help);
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (takes_flag(command, flag))
            printf("  --%-26s %s\n",
                   string_format("%s %s", flag->name, flag->value ? flag->value : ""), flag->help);
    finish_printing();
}

static bool asks_for_help(const char *word) {
    return string_equal(word, "--help") || string_equal(word, "-h");
}

static const Command *find_command(const Options *options, const char *word) {
    if (asks_for_help(word) || string_equal(word, "help"))
        show_help(NULL);
    if (string_equal(word, "--version")) {
        puts("baton " BATON_VERSION);
        finish_printing();
    }
    Suggestion suggestion = {.written = word};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (string_equal(word, commands[i].name))
            return &commands[i];
        suggestion_offer(&suggestion, commands[i].name);
    }
    if (path_has_ending(word, ".relay") || path_has_ending(word, ".onnx"))
        suggestion.best = string_format("'baton run %s'", word);
    wrong_usage(options, "unknown command '%s'%s", word, suggestion_text(&suggestion, ""));
}

// Abbreviations are not taken, since a later flag could make one ambiguous.
static const Flag *find_flag(const Options *options, const char *word) {
    const char *name = word + strspn(word, "-");
    Suggestion suggestion = {.written = string_copy(name, strcspn(name, "="))};
    if (options->command->flags & (FLAGS_COMPILE | FLAGS_PRINT) && string_equal(word, "-o"))
        suggestion.written = "output";
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!takes_flag(options->command, flag))
            continue;
        if (string_equal(suggestion.written, flag->name))
            return flag;
        suggestion_offer(&suggestion, flag->name);
    }
    wrong_usage(options, "baton %s has no flag '%s'%s", options->command->name, word,
                suggestion_text(&suggestion, "--"));
}

typedef struct Application {
    Options *options;
    Given given;
} Application;

static void apply_given(void *context) {
    Application *application = context;
    application->given.flag->apply(application->options, application->given);
}

// Returns whether the flag took `next`, the word behind it, for its value. It takes an optional
// value, such as "[FILE.svg]", only if the word has that ending.
static bool apply_flag(Options *options, const char *word, const char *next) {
    const Flag *flag = find_flag(options, word);
    const char *equals = strchr(word, '=');
    if (!flag->value && equals)
        wrong_usage(options, "--%s takes no value", flag->name);
    bool takes_next = flag->value && !equals;
    if (takes_next && *flag->value == '[')
        takes_next = next && path_has_ending(string_format("%s]", next), strchr(flag->value, '.'));
    if (takes_next && !next)
        wrong_usage(options, "--%s needs %s", flag->name, flag->value);
    Application application = {options, {flag, equals ? equals + 1 : takes_next ? next : ""}};
    const Error *error = speculate(apply_given, &application);
    if (error)
        wrong_usage(options, "--%s", error->message);
    return takes_next;
}

// It is found before the other flags, since it also serves the errors in them.
static ReportStyle error_style(int count, char **words) {
    ReportStyle text = terminal_has_colour(STDERR_FILENO) ? REPORT_COLOUR : REPORT_TEXT;
    ReportStyle style = text;
    for (int i = 1; i < count && !string_equal(words[i], "--"); i++) {
        const char *value = string_equal(words[i - 1], "--error-format")
                                ? words[i]
                                : string_after(words[i], "--error-format=");
        if (value)
            style = string_equal(value, "json") ? REPORT_JSON : text;
    }
    return style;
}

static void check_view(const Options *options) {
    bool shows_kernels = options->view == VIEW_LLVM || options->view == VIEW_ASSEMBLY;
    if (options->weights_file &&
        (options->view != VIEW_TEXT || options->after || options->load.backend_files.count))
        wrong_usage(options, "--save-params goes only with the plain text of the program");
    if (options->output && options->view != VIEW_TEXT && options->view != VIEW_TYPES)
        wrong_usage(options, "-o writes only Relay text");
    if (shows_kernels && options->after)
        wrong_usage(options, "kernels come after all the passes, so leave out --after");
    if (!shows_kernels &&
        (options->inputs.count || options->input_files.count || options->load.run.target))
        wrong_usage(options, "arguments and --target change only what --llvm and --asm show");
}

// Takes NAME=VALUE, where the name may hold `=` too.
static bool names_standard_input(const char *input) {
    while ((input = strchr(input, '=')))
        if (string_equal(data_name(++input).path, "-"))
            return true;
    return false;
}

Options parse_options(int count, char **words) {
    Options options = {.entry = "main", .seconds = 1, .errors = error_style(count, words)};
    options.command = find_command(&options, count < 2 ? "repl" : words[1]);
    bool takes_flags = true;
    for (int i = 2; i < count; i++) {
        const char *word = words[i];
        if (!takes_flags || word[0] != '-' || !word[1]) {
            if (options.file)
                wrong_usage(&options, "one FILE is expected, but '%s' follows '%s'", word,
                            options.file);
            options.file = word;
        } else if (string_equal(word, "--")) {
            takes_flags = false;
        } else if (asks_for_help(word)) {
            show_help(options.command);
        } else {
            i += apply_flag(&options, word, i + 1 < count ? words[i + 1] : NULL);
        }
    }
    if (options.file && options.command->flags & FLAGS_SERVER)
        wrong_usage(&options, "the editor sends the files, so leave out '%s'", options.file);
    size_t piped = options.file && string_equal(options.file, "-");
    EACH(i, options.inputs)
        piped += names_standard_input(options.inputs.items[i]);
    if (piped > 1)
        wrong_usage(&options, "standard input can be read only once");
    options.reads_standard_input = piped;
    if (!options.file && !options.command->is_file_optional)
        wrong_usage(&options, "FILE is missing");
    if (options.command->flags & FLAGS_COMPILE && !options.compiled_file)
        wrong_usage(&options, "say where to write with -o FILE.bvm or -o FILE.so");
    if (options.output && options.format != FORMAT_TEXT)
        wrong_usage(&options, "--output writes a file and --format prints, so give only one");
    if (options.plot && !*options.plot && options.format != FORMAT_TEXT)
        wrong_usage(&options, "--plot and --format both print, so give only one");
    if (options.command->flags & FLAGS_PRINT)
        check_view(&options);
    return options;
}
