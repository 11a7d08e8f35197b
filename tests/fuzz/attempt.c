// The list of targets, and the limits under which one input is tried.
#include "base/report.h"
#include "base/resources.h"
#include "runtime/files/file.h"
#include "runtime/limits.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

// At its limit on the size of types, the checker alone takes 400 MiB.
static const FuzzTarget TARGETS[] = {
    {"relay", 1 << 30, attempt_relay, mutate_relay},
    {"metadata", 16 << 20, attempt_metadata, NULL},
    {"npy", 16 << 20, attempt_arrays, NULL},
    {"safetensors", 16 << 20, attempt_safetensors, NULL},
    {"onnx", 256 << 20, attempt_onnx, mutate_onnx},
    {"bvm", 256 << 20, attempt_bvm, mutate_bvm},
};

size_t fuzz_target_count(void) { return COUNT_OF(TARGETS); }
const FuzzTarget *fuzz_target_at(size_t index) { return &TARGETS[index]; }

// ---- Files

const char *fuzz_make_folder(void) {
    const char *parent = getenv("TMPDIR");
    char *folder;
    if (asprintf(&folder, "%s/baton-fuzz-XXXXXX", parent ? parent : "/tmp") < 0 || !mkdtemp(folder))
        abort();
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void fuzz_leave_folder(const char *folder) { nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS); }

// Overwriting in place costs a fraction of `file_write`, which a file system may flush.
const char *scratch_file(Input input, const char *name, const void *bytes, size_t size) {
    const char *path = string_format("%s/%s", input.folder, name);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    if (file < 0 || write(file, bytes, size) != (ssize_t)size ||
        ftruncate(file, (off_t)size) != 0 || close(file) != 0)
        fail_to_write(path);
    return path;
}

// ---- Time. It is the processor's, so that a busy machine makes no findings.

enum { TICK_MICROSECONDS = 10000, HANG_TICKS = 1000 };

static Stop stop;
static atomic_int ticks;

Stop *brief_stop(void) { return &stop; }

static void on_tick(int signal_number) {
    static const char message[] = "finding: one input has taken too long\n";
    (void)signal_number;
    stop.reason = "its time is up";
    if (++ticks == HANG_TICKS) {
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        abort();
    }
}

static void set_ticking(long microseconds) {
    struct timeval period = {.tv_usec = microseconds};
    setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL);
}

// ---- Judging errors

enum { RUNNING_BYTES = 2 << 20 };

// A message may quote the input, and libFuzzer puts there whatever words it sees compared.
static bool is_internal(const Error *error) {
    const char *words = strstr(error->message, "internal error at ");
    return words && !fnmatch("internal error at [a-z]*/[a-z]*.[ch]:[1-9]*", words, 0);
}

static void require_sound(Error *error) {
    Text report = {0};
    report_errors_as(&report, error, REPORT_TEXT);
    report_errors_as(&report, error, REPORT_JSON);
    for (Error *each = error; each; each = each->next)
        if (is_internal(each))
            raise_error(each);
}

bool is_accepted(void (*read)(void *context), void *context) {
    own_allocator->exhausted.message = NULL;
    Error *error = protect(read, context);
    if (own_allocator->exhausted.message) // which a reader may have reworded, or overcome
        fail_out_of_memory();
    if (error)
        require_sound(error);
    return !error;
}

const Error *run_briefly(void (*body)(void *context), void *context) {
    set_ticking(TICK_MICROSECONDS);
    stop.reason = NULL;
    own_allocator->exhausted.message = NULL;
    size_t outer_limit = own_allocator->limit.bytes;
    memory_limit(RUNNING_BYTES);
    Error *error = protect(body, context);
    memory_limit(outer_limit);
    if (error)
        require_sound(error);
    return stop.reason || own_allocator->exhausted.message ? NULL : error;
}

typedef struct Attempt {
    const FuzzTarget *target;
    const void *bytes;
    Input input;
} Attempt;

static void run_attempt(void *context) {
    Attempt *attempt = context;
    Input *input = &attempt->input;
    input->bytes = memcpy(allocate_aligned(input->size), attempt->bytes, input->size);
    attempt->target->attempt(*input);
}

const Error *fuzz_attempt(const FuzzTarget *target, const char *folder, const void *bytes,
                          size_t size) {
    Resources *resources = resources_new();
    ticks = 0;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    set_ticking(TICK_MICROSECONDS);
    memory_limit(target->memory_bytes);
    const Error *finding = protect_with_resources(resources, run_attempt,
                                                  &(Attempt){target, bytes, {NULL, size, folder}});
    memory_limit(0);
    set_ticking(0);
    resources_release(resources);
    return finding;
}
