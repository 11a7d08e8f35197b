// The table of commands, and those that are about the REPL itself: :help, :set and :quit.
#include "repl/commands.h"

#include "driver/options.h"
#include <stdlib.h>

static void show_help(Request *request);
static void change_setting(Request *request);
static void quit(Request *request) { request->session->is_over = true; }

#define KERNEL_DETAILS                                                                             \
    "A @function's kernels are made for the shapes in its type. Any other EXPR is run, and\n"      \
    "shows the kernels and whole loops of that run."

// A prefix means the first row that it fits, so the most used come first.
static const ReplCommand commands[] = {
    {"help", "[COMMAND]", COMPLETES_COMMANDS, show_help, "this list, or more on one command",
     "A command may be shortened: :t is :type."},
    {"type", "EXPR", COMPLETES_CODE, look_at_type, "the type of an expression, without running it",
     "A ? is a size that is known only when the program runs."},
    {"doc", "[NAME]", COMPLETES_CODE, look_at_doc,
     "what an operator or @function does; alone, all names",
     "Functions and types come with their source. A word that is no name finds the names and\n"
     "descriptions that hold it.\n"
     "  :doc nn.dense\n  :doc @scan\n  :doc List\n  :doc random"},
    {"browse", "", COMPLETES_CODE, look_at_members, "your types, definitions and variables",
     "They come in the order in which they were entered."},
    {"load", "FILE", COMPLETES_FILES, load_file, "enter a program or a model",
     "Nothing of it is entered if any of it fails."},
    {"reload", "", COMPLETES_FILES, reload_files, "read the loaded and imported files again",
     "Variables stay, and so do the types that are declared as before."},
    {"input", "[%NAME] FILE", COMPLETES_FILES, input_arrays,
     "bind a table, JSON, a sound, or a file's arrays",
     "Each array is bound under its own name, and anything else under the file's. Behind\n"
     "a colon come a table's columns, or the rate that a sound is resampled to. A table is "
     "float32,\n"
     "unless the name has a type.\n"
     "  :input weights.npz\n  :input %x talk.wav:16000\n  :input %n: int32 counts.csv:cars,bikes"},
    {"output", "FILE [EXPR]", COMPLETES_BOTH, output_arrays,
     "write a value as arrays, a table or a sound",
     "The arrays are named after the variable, or `out`. Without EXPR it writes %it.\n"
     "  :output states.npy %ys\n  :output states.csv\n  :output echo.wav:16000 %y"},
    {"set", "[NAME VALUE]", COMPLETES_SETTINGS, change_setting,
     "show or choose the executor, jit and threads",
     "  :set executor vm|interp\n  :set jit auto|always|never\n  :set threads N|auto"},
    {"save", "FILE", COMPLETES_FILES, save_script, "write the session as a script for `baton run`",
     "Its @main makes your bindings again and gives the latest. Large tensors that it cannot\n"
     "compute go into a file beside it.\n"
     "  :save model.relay"},
    {"plot", "[EXPR] [FILE.svg]", COMPLETES_BOTH, plot_value,
     "a line chart of a vector, or a heat map of a matrix",
     "A list of tensors is stacked, and each field of a tuple gets a panel. Without EXPR it\n"
     "draws %it.\n"
     "  :plot %ys[:, 0]\n  :plot %ys states.svg"},
    {"watch", "@F %VAR [%NAME]", COMPLETES_CODE, watch_variable,
     "collect a function's variable over the next run",
     "The next evaluation that reaches @F binds them to %NAME, or to %VAR: stacked if they are\n"
     "tensors of one shape, and otherwise as a list.\n"
     "  :watch @cell %gates"},
    {"time", "EXPR", COMPLETES_CODE, measure_time, "evaluate once, and say how long it took",
     "A let may stand in place of EXPR."},
    {"profile", "EXPR", COMPLETES_CODE, measure_profile,
     "each kernel's calls and time, and who ran it",
     "It runs EXPR again and again, until all that is hot is compiled, and shows the quickest\n"
     "run. One that uses a reference or is watched runs once."},
    {"bytecode", "EXPR", COMPLETES_CODE, show_bytecode,
     "the VM's code for an expression or a @function", "It shows the code after optimising."},
    {"dot", "EXPR", COMPLETES_CODE, show_drawing, "a drawing of that code, for Graphviz",
     "A notebook shows the picture."},
    {"llvm", "EXPR", COMPLETES_CODE, show_llvm, "the LLVM IR of its kernels", KERNEL_DETAILS},
    {"asm", "EXPR", COMPLETES_CODE, show_assembly, "their assembly", KERNEL_DETAILS},
    {"quit", "", COMPLETES_CODE, quit, "leave; so does Ctrl-D", "The history is kept."},
    {0},
};

static const char INTRODUCTION[] =
    "Enter Relay: an expression, let, def or type. An unfinished entry goes on over\n"
    "lines. The latest result is %it, and a ; behind an entry hides a long value.\n"
    "Tab completes, and Ctrl-C stops a run or clears the entry. For example:\n"
    "\n"
    "  let %w = random.normal(1, shape=[4, 4]) * 0.5f;\n"
    "  let %xs = random.uniform(2, shape=[30, 1, 4]);\n"
    "  def @step(%h: Tensor[(1, 4), float32], %x: Tensor[(1, 4), float32]) {\n"
    "    let %next = tanh(nn.dense(%h, %w) + %x);\n"
    "    (%next, %next)\n"
    "  }\n"
    "  let (%last, %hs) = @scan(@step, zeros(shape=[1, 4]), %xs);\n"
    "  :plot %hs[:, 0, 2]\n";

const ReplCommand *command_table(void) { return commands; }

const ReplCommand *command_find(const char *name) {
    for (const ReplCommand *command = commands; command->name && *name; command++)
        if (string_after(command->name, name))
            return command;
    return NULL;
}

static const ReplCommand *require_command(const char *name) {
    const ReplCommand *found = command_find(name);
    if (found)
        return found;
    Suggestion suggestion = {.written = name};
    for (const ReplCommand *command = commands; command->name; command++)
        suggestion_offer(&suggestion, command->name);
    fail(NOWHERE, "unknown command :%s%s", name,
         suggestion.best ? suggestion_text(&suggestion, ":") : "; :help lists them");
}

// The word behind the line's colon.
static const char *command_word(const char *line) {
    const char *word = strchr(line, ':') + 1;
    return *word == '?' ? "?" : leading_word(word);
}

static const ReplCommand *command_of(const Request *request) {
    const char *word = command_word(request->source->text);
    return require_command(string_equal(word, "?") ? "help" : word);
}

void command_run_line(Request *request) {
    const char *line = request->source->text;
    const ReplCommand *command = command_of(request);
    request->start = strcspn(line, ":") + 1 + strlen(command_word(line));
    request->start += strspn(line + request->start, " \t");
    if (line[request->start] && !*command->arguments)
        fail_usage(request);
    command->run(request);
}

const char *request_arguments(const Request *request) {
    const char *start = request->source->text + request->start;
    size_t length = strlen(start);
    while (length && strchr(" \t", start[length - 1]))
        length--;
    return string_copy(start, length);
}

Entry request_entry(const Request *request) {
    static const char latest[] = "%" RESULT_NAME;
    const Workspace *workspace = request->session->workspace;
    if (*request_arguments(request))
        return workspace_parse(workspace, request->source, request->start);
    if (!workspace_member(workspace, MEMBER_VARIABLE, RESULT_NAME))
        fail_usage(request);
    return workspace_parse(workspace, source_new(request->source->name, latest, strlen(latest)), 0);
}

static const char *usage(const ReplCommand *command) {
    return string_format(":%s%s%s", command->name, *command->arguments ? " " : "",
                         command->arguments);
}

void fail_usage(const Request *request) { fail(NOWHERE, "usage: %s", usage(command_of(request))); }

static void show_help(Request *request) {
    const char *topic = request_arguments(request);
    if (*topic) {
        const ReplCommand *command = require_command(topic + (*topic == ':'));
        text_format(&request->out, "%s: %s\n%s\n", usage(command), command->summary,
                    command->details);
        return;
    }
    text_format(&request->out, "%s\n", INTRODUCTION);
    for (const ReplCommand *command = commands; command->name; command++)
        text_format(&request->out, "%-24s %s\n", usage(command), command->summary);
}

// ---- :set

// Each list of choices is in the order of its enum, and ends in NULL.
static const char *const SETTINGS[] = {"executor", "jit", "threads", NULL};
static const char *const CHOICES[][4] = {{"vm", "interp"}, {"auto", "always", "never"}, {"auto"}};
enum { SETTING_EXECUTOR, SETTING_JIT, SETTING_THREADS };

static int index_among(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (string_equal(words[i], word))
            return i;
    return -1;
}

Names setting_words(const char *name) {
    int setting = name ? index_among(SETTINGS, name) : 0;
    Names words = {0};
    for (const char *const *word = name ? CHOICES[setting < 0 ? 0 : setting] : SETTINGS;
         setting >= 0 && *word; word++)
        PUSH(words, *word);
    return words;
}

static int require_among(const char *const *words, const char *word, const char *subject) {
    int index = index_among(words, word);
    if (index >= 0)
        return index;
    Text choices = {0};
    for (int i = 0; words[i]; i++)
        text_format(&choices, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    fail(NOWHERE, "%s takes %s, not '%s'", subject, text_string(&choices), word);
}

static int thread_count(const char *word) {
    char *end;
    long count = strtol(word, &end, 10);
    if (!string_equal(word, "auto") && (*end || count < 1 || count > THREAD_LIMIT))
        fail(NOWHERE, "threads takes auto or a whole number up to %d, not '%s'", THREAD_LIMIT,
             word);
    return (int)count;
}

static void change_setting(Request *request) {
    RunOptions *options = workspace_options(request->session->workspace);
    const char *words = request_arguments(request),
               *name = string_copy(words, strcspn(words, " \t="));
    const char *value = words + strlen(name) + strspn(words + strlen(name), " \t=");
    int setting = *words ? require_among(SETTINGS, name, ":set") : -1;
    if (setting == SETTING_EXECUTOR)
        options->executor = (Executor)require_among(CHOICES[setting], value, name);
    else if (setting == SETTING_JIT)
        options->jit = (JitMode)require_among(CHOICES[setting], value, name);
    else if (setting == SETTING_THREADS)
        options->threads = thread_count(value);
    text_format(&request->out, "executor %s, jit %s, threads %s\n",
                CHOICES[SETTING_EXECUTOR][options->executor], CHOICES[SETTING_JIT][options->jit],
                options->threads ? string_format("%d", options->threads) : "auto");
}
