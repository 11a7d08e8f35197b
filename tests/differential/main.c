// Compares all routes on a range of seeds. Child processes do the work, so that a crash or a hang
// is reported with its seed like any other difference, and the run goes on.
#include "tests/support/differential.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static const char USAGE[] = "usage: differential FIRST COUNT   compares that range of seeds\n"
                            "       differential SEED          prints that seed's program\n";

enum { SEEDS_PER_CHILD = 1000 };

// Past this, a seed counts as a hang. A large product in a loop can take the interpreter a minute.
enum { CPU_SECONDS_PER_SEED = 300 };

// Shared with the children.
typedef struct Progress {
    uint64_t seed, end;
    size_t failures;
    Tally tally;
} Progress;

static void report_failure(Progress *progress, const char *report) {
    RandomProgram program = random_program(progress->seed);
    printf("%s%s\n", program_listing(&program), report);
    fflush(stdout);
    progress->failures++;
}

static void compare_some(void *context) {
    Progress *progress = context;
    do {
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_PER_SEED}, NULL);
        RandomProgram program = random_program(progress->seed);
        const char *report = compare_routes(&program, NULL, &progress->tally);
        if (report)
            report_failure(progress, report);
    } while (++progress->seed < progress->end && progress->seed % SEEDS_PER_CHILD);
}

static void run_child(Progress *progress) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        const Error *error = protect(compare_some, progress);
        if (error)
            printf("%s\n", error->message);
        fflush(stdout);
        _exit(error != NULL);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail(NOWHERE, "cannot run a child process");
    if (status == 0)
        return;
    const char *end = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process failed";
    report_failure(progress,
                   string_format("seed %llu: %s\n", (unsigned long long)progress->seed, end));
    progress->seed++;
}

static void compare_all(void *context) {
    Progress *progress = context;
    while (progress->seed < progress->end) {
        run_child(progress);
        printf("up to seed %llu: %zu failed\n", (unsigned long long)progress->seed - 1,
               progress->failures);
    }
    Text text = {0};
    struct rusage usage;
    tally_print(&text, &progress->tally);
    getrusage(RUSAGE_CHILDREN, &usage);
    printf("%s%ld s of CPU time\n", text_string(&text),
           usage.ru_utime.tv_sec + usage.ru_stime.tv_sec);
}

static void print_program(void *seed) {
    RandomProgram program = random_program(*(uint64_t *)seed);
    fputs(program_listing(&program), stdout);
}

static bool read_number(const char *text, uint64_t *number) {
    *number = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")];
}

int main(int count, char **arguments) {
    uint64_t first, seeds = 0;
    if (count < 2 || count > 3 || !read_number(arguments[1], &first) ||
        (count == 3 && !read_number(arguments[2], &seeds))) {
        fputs(USAGE, stderr);
        return 2;
    }
    memory_start();
    Progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED) {
        perror("differential");
        return 1;
    }
    *progress = (Progress){.seed = first, .end = first + seeds};
    const Error *error =
        count == 2 ? protect(print_program, &first) : protect(compare_all, progress);
    if (error)
        fprintf(stderr, "differential: %s\n", error->message);
    return error || progress->failures;
}
