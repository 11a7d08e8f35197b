// The baton program. A command's output is printed only once the command has succeeded.
#include "cli/job.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

typedef struct Invocation {
    int count;
    char **words;
} Invocation;

static void run_command(void *context) {
    const Invocation *invocation = context;
    Options options = parse_options(invocation->count, invocation->words);
    Text out = {0};
    options.command->run(&options, &out);
    if (fwrite(text_string(&out), 1, out.length, stdout) != out.length || fflush(stdout))
        fail(NOWHERE, "cannot write to standard output: %s", strerror(errno));
}

static void report(void *error) { print_errors(error); }

int main(int count, char **words) {
    memory_start();
    signal(SIGXFSZ, SIG_IGN); // a write past `ulimit -f` then fails, and is cleaned up
    Error *error = protect(run_command, &(Invocation){count, words});
    if (!error)
        return 0;
    memory_limit(0); // the report needs a little room
    Error copy = *error;
    if (protect(report, &copy))
        fprintf(stderr, "error: %s\n", copy.message);
    return EXIT_FAULT;
}
