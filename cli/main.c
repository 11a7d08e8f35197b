// The baton program. A command's output is printed only once the command has succeeded.
#include "cli/job.h"
#include "repl/spinner.h"
#include "repl/terminal.h"
#include "runtime/show/print.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef struct Invocation {
    int count;
    char **words;
    Options options;
    Error error;
} Invocation;

static void run_command(void *context) {
    Invocation *invocation = context;
    invocation->options = parse_options(invocation->count, invocation->words);
    Text out = {0};
    start_limits(&invocation->options);
    // A program or data that is being typed takes no time of ours, and nor does waiting for
    // entries.
    if (!(invocation->options.command->flags & (FLAGS_REPL | FLAGS_SERVER)) &&
        !(invocation->options.reads_standard_input && isatty(STDIN_FILENO)))
        spinner_start();
    invocation->options.command->run(&invocation->options, &out);
    cancel_timeout();
    print_output(text_string(&out), out.length);
}

static void run_noting_reads(void *invocation) {
    with_reads_noted(job_inputs(), run_command, invocation);
}

static void report(void *context) {
    const Invocation *invocation = context;
    print_errors(&invocation->options, &invocation->error);
}

static void write_line(void *unused, const char *line) {
    (void)unused;
    fputs(line, stderr);
}

int main(int count, char **words) {
    const char *obstacle = memory_start();
    if (obstacle) {
        fprintf(stderr, "error: %s\n", obstacle);
        return EXIT_FAULT;
    }
    // A write past `ulimit -f`, or to a closed pipe, then fails like any other.
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    set_print_handler(write_line, NULL);
    Invocation invocation = {.count = count, .words = words};
    Resources *resources; // outside backends are promised that their states are released
    Error *error = protect_with_new_resources(&resources, run_noting_reads, &invocation);
    spinner_stop();
    if (error && !terminal_is_closed()) {
        cancel_timeout();
        memory_limit(0); // the report needs a little room
        invocation.error = *error;
        if (protect(report, &invocation))
            fprintf(stderr, "error: %s\n", invocation.error.message);
    }
    resources_release(resources);
    end_program(error ? EXIT_FAULT : 0);
}
