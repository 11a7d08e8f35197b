#include "native/jit.h"

#include "base/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Larger scratch space is left to the collector after its one use.
enum { KEPT_SCRATCH_BYTES = 16 << 20 };

Jit *jit_for_target(JitMode mode, Target target) {
    return NEW_WITH(Jit, .mode = mode, .graph.target = target);
}

Jit *jit_new(JitMode mode, const char *target, int threads) {
    (void)threads; // every kernel runs on the caller's thread
    return jit_for_target(mode, target_parse(target));
}

JitMode jit_mode(const Jit *jit) { return jit->mode; }
size_t jit_compilations(const Jit *jit) { return jit->kernels.count; }
double jit_seconds(const Jit *jit) { return jit->seconds; }

void *jit_larger_scratch(Jit *jit, int64_t bytes) {
    bool is_kept = bytes <= KEPT_SCRATCH_BYTES;
    bytes += is_kept ? bytes / 2 : 0;
    char *block = allocate_data((size_t)bytes + TENSOR_ALIGNMENT);
    char *scratch = block + (-(uintptr_t)block & (TENSOR_ALIGNMENT - 1));
    if (is_kept) {
        jit->scratch = scratch;
        jit->scratch_bytes = bytes;
    }
    return scratch;
}

static const char *backend_path(void) {
    const char *chosen = getenv("BATON_CODEGEN");
    if (chosen && *chosen)
        return chosen;
    char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program);
    while (length > 0 && program[length - 1] != '/')
        length--;
    if (length <= 0)
        fail(NOWHERE, "cannot tell where this program is; set BATON_CODEGEN to " BACKEND_FILE);
    return string_format("%.*s" BACKEND_FILE, (int)length, program);
}

// Takes a string of the plug-in's.
static const char *adopt(char *string) {
    const char *copy = string_copy(string, strlen(string));
    free(string);
    return copy;
}

_Noreturn static void fail_backend(char *error) {
    fail(NOWHERE, "the code generator failed: %s", error ? adopt(error) : "out of memory");
}

// The plug-in is never unloaded, as LLVM does not survive that.
static void open_session(Jit *jit) {
    void *library = dlopen(backend_path(), RTLD_LAZY | RTLD_LOCAL);
    jit->backend = library ? dlsym(library, BACKEND_SYMBOL) : NULL;
    if (!jit->backend)
        fail(NOWHERE, "cannot load the code generator (--jit never runs without it): %s",
             dlerror());
    char *error = NULL;
    jit->session = jit->backend->open(&jit->graph.target, &error);
    if (!jit->session)
        fail_backend(error);
}

static const char *kernel_name(size_t index) { return string_format("kernel_%zu", index); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

KernelEntry jit_compile(Jit *jit, Kernel kernel) {
    double start = now();
    if (!jit->session)
        open_session(jit);
    const char *name = kernel_name(jit->kernels.count);
    PUSH(jit->kernels, kernel);
    char *error = NULL;
    KernelEntry entry = jit->backend->compile(jit->session, &kernel, name, &error);
    if (!entry)
        fail_backend(error);
    jit->seconds += now() - start;
    return entry;
}

void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly) {
    char *error = NULL;
    char *text = jit->backend->list(jit->session, &jit->kernels.items[number], kernel_name(number),
                                    wants_assembly ? LISTING_ASSEMBLY : LISTING_IR, &error);
    if (!text)
        fail_backend(error);
    text_add(out, adopt(text));
}

void jit_listing(Text *out, Jit *jit, bool wants_assembly) {
    EACH(i, jit->kernels)
        jit_list_kernel(out, jit, i, wants_assembly);
}

void jit_close(Jit *jit) {
    if (jit->session)
        jit->backend->close(jit->session);
    *jit = (Jit){.mode = JIT_NEVER};
}
