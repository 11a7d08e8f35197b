#include "native/jit.h"

#include "base/clock.h"
#include "base/error.h"
#include "native/cache.h"
#include "runtime/cores.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Larger scratch space is left to the collector after its one use.
enum { KEPT_SCRATCH_BYTES = 16 << 20 };

// Handing out a part and fetching its results from another core's cache take microseconds.
enum { NANOSECONDS_WORTH_A_THREAD = 6000 };

Jit *jit_for_target(JitMode mode, Target target) {
    return NEW_WITH(Jit, .mode = mode, .graph.target = target,
                    .crew = {1, NANOSECONDS_WORTH_A_THREAD},
                    .blas = target.uses_blas ? blas_load() : NULL);
}

Jit *jit_new(JitMode mode, const char *target, int threads) {
    Jit *jit = jit_for_target(mode, target_parse(target));
    jit->ledger = NEW(Ledger);
    int cores = threads == 1 ? 1 : usable_cores();
    threads = threads > 0 && threads < cores ? threads : cores;
    jit->crew.threads = threads < POOL_THREAD_LIMIT ? threads : POOL_THREAD_LIMIT;
    return jit;
}

JitMode jit_mode(const Jit *jit) { return jit->mode; }
size_t jit_compilations(const Jit *jit) { return jit->kernels.count; }
double jit_seconds(const Jit *jit) { return jit->seconds; }

void *jit_larger_scratch(Jit *jit, int64_t bytes) {
    bool is_kept = bytes <= KEPT_SCRATCH_BYTES;
    bytes += is_kept ? bytes / 2 : 0;
    char *scratch = allocate_aligned((size_t)bytes);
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
    char *description = jit->session ? jit->backend->describe(jit->session) : NULL;
    if (!description)
        fail_backend(error);
    // The plug-in's size and date stand for its version, so a rebuilt one trusts no older code.
    struct stat file = {0};
    stat(backend_path(), &file);
    jit->maker = string_format("%s %lld %lld.%ld", adopt(description), (long long)file.st_size,
                               (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    jit->cache_folder = cache_folder();
}

static const char *kernel_name(size_t index) { return string_format("kernel_%zu", index); }

static Object object_of(Jit *jit, const Kernel *kernel, uint64_t key, const char *name) {
    Object object = jit->cache_folder ? cache_read(jit->cache_folder, key) : (Object){0};
    if (object.bytes)
        return object;
    char *error = NULL;
    Object made = jit->backend->compile(jit->session, kernel, name, &error);
    if (!made.bytes)
        fail_backend(error);
    object = (Object){(char *)string_copy(made.bytes, made.size), made.size};
    free(made.bytes);
    if (jit->cache_folder)
        cache_write(jit->cache_folder, key, object);
    return object;
}

KernelEntry jit_compile(Jit *jit, Kernel kernel) {
    double start = clock_seconds();
    if (!jit->maker)
        open_session(jit);
    PUSH(jit->kernels, kernel);
    uint64_t key = cache_key(&kernel, jit->maker);
    const char *name = string_format("kernel_%016llx", (unsigned long long)key);
    KernelEntry *entry = map_get(&jit->entries, name);
    if (!entry) {
        char *error = NULL;
        entry = NEW(KernelEntry);
        *entry = jit->backend->link(jit->session, object_of(jit, &kernel, key, name), name, &error);
        if (!*entry)
            fail_backend(error);
        map_set(&jit->entries, name, entry);
    }
    jit->seconds += clock_seconds() - start;
    return *entry;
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
