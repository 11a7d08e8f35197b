#include "native/jit/jit.h"

#include "base/clock.h"
#include "base/safepoint.h"
#include "native/jit/cache.h"
#include "native/shared_object/recorder.h"
#include "runtime/files/origin.h"
#include "runtime/threads/cores.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Larger scratch space is left to the collector after its one use.
enum { KEPT_SCRATCH_BYTES = 16 << 20 };

// Handing out a part and fetching its results from another core's cache take microseconds.
enum { NANOSECONDS_WORTH_A_THREAD = 6000 };

Jit *jit_for_target(JitMode mode, Target target) {
    return NEW_WITH(Jit, .mode = mode, .graph.target = target,
                    .threading = {1, NANOSECONDS_WORTH_A_THREAD, .round_nanoseconds = 0.5e9},
                    .call_nanoseconds = 50, .blas = target.uses_blas ? blas_load() : NULL,
                    .codegen = NEW_WITH(Codegen, .is_required = mode == JIT_ALWAYS));
}

int threads_to_use(int threads) {
    int cores = threads == 1 ? 1 : usable_cores();
    threads = threads > 0 && threads < cores ? threads : cores;
    return threads < POOL_THREAD_LIMIT ? threads : POOL_THREAD_LIMIT;
}

static Jit *threaded_jit(JitMode mode, Target target, int threads) {
    Jit *jit = jit_for_target(mode, target);
    jit->backoff = NEW(Backoff);
    jit->threading.threads = threads_to_use(threads);
    return jit;
}

Jit *jit_new(JitMode mode, const char *target, int threads) {
    return threaded_jit(mode, target_parse(target), threads);
}

Jit *jit_for_entry(const Definition *entry, JitMode mode, const char *target, int threads) {
    if (!entry->catalogue)
        return jit_new(mode, target, threads);
    Target own = catalogue_target(entry->catalogue), asked = target_parse(target);
    if ((asked.cpu && !string_equal(asked.cpu, own.cpu)) || (asked.uses_blas && !own.uses_blas))
        fail(NOWHERE, "this .so was compiled for 'llvm -mcpu=%s%s'; compile it again for '%s'",
             own.cpu, own.uses_blas ? " -libs=cblas" : "", target);
    Jit *jit = threaded_jit(mode, own, threads);
    jit->catalogue = entry->catalogue;
    jit->codegen->is_required = false; // a .so runs without a code generator in every mode
    return jit;
}

Jit *jit_sibling(const Jit *jit, JitMode mode, bool is_alone) {
    Jit *sibling =
        NEW_WITH(Jit, .mode = mode, .graph.target = jit->graph.target, .threading = jit->threading,
                 .call_nanoseconds = jit->call_nanoseconds, .backoff = NEW(Backoff),
                 .blas = jit->blas, .codegen = jit->codegen, .catalogue = jit->catalogue);
    if (is_alone) {
        sibling->threading.threads = 1;
        sibling->graph.target.uses_blas = false;
        sibling->blas = NULL;
    } else {
        sibling->accelerators = jit->accelerators;
    }
    return sibling;
}

void jit_offload(Jit *jit, Accelerators accelerators) { jit->accelerators = accelerators; }

void jit_freeze(Jit *jit) { jit->is_frozen = true; }

JitMode jit_mode(const Jit *jit) { return jit->mode; }
const char *jit_obstacle(const Jit *jit) { return jit->codegen->obstacle; }
size_t jit_compilations(const Jit *jit) { return jit->compilations; }
double jit_seconds(const Jit *jit) { return jit->seconds; }

void *jit_larger_scratch(Jit *jit, int64_t bytes) {
    bool is_kept = bytes <= KEPT_SCRATCH_BYTES && !jit->is_frozen;
    bytes += is_kept ? bytes / 2 : 0;
    char *scratch = allocate_aligned((size_t)bytes);
    if (is_kept) {
        jit->scratch = scratch;
        jit->scratch_bytes = bytes;
    }
    return scratch;
}

typedef struct Planning {
    Jit *jit;
    Lowering *lowering;
    const Value *arguments;
    size_t count;
    Node *const *results;
} Planning;

static void plan_call(void *context) {
    Planning *planning = context;
    Tensor scalars[planning->count + 1];
    const Tensor *tensors[planning->count + 1];
    for (size_t i = 0; i < planning->count; i++)
        tensors[i] = value_peek_tensor(&planning->arguments[i], &scalars[i]);
    planning->results =
        lower_function(planning->lowering, tensors, &planning->jit->graph, &planning->jit->plan);
}

Node *const *jit_plan(Jit *jit, Lowering *lowering, const Value *arguments, size_t count) {
    Planning planning = {jit, lowering, arguments, count, NULL};
    speculate(plan_call, &planning);
    return planning.results;
}

static const char *backend_path(void) {
    const char *chosen = getenv("BATON_CODEGEN");
    if (chosen && *chosen)
        return chosen;
    if (!own_folder())
        fail(NOWHERE, "cannot tell where this program is; set BATON_CODEGEN to " BACKEND_FILE);
    // An installed library keeps it in a folder of its own.
    const char *installed = string_format("%s/baton/" BACKEND_FILE, own_folder());
    return access(installed, F_OK) == 0 ? installed
                                        : string_format("%s/" BACKEND_FILE, own_folder());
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
const Backend *backend_load(const char *advice) {
    void *library = dlopen(backend_path(), RTLD_LAZY | RTLD_LOCAL);
    const Backend *backend = library ? dlsym(library, BACKEND_SYMBOL) : NULL;
    if (!backend)
        fail(NOWHERE, "cannot load the code generator (%s): %s", advice, dlerror());
    return backend;
}

static void open_session(void *context) {
    const Jit *jit = context;
    Codegen *codegen = jit->codegen;
    const Target *target = &jit->graph.target;
    codegen->backend = backend_load(codegen->is_required ? "--jit auto runs without it"
                                                         : "so nothing is compiled");
    char *error = NULL;
    codegen->session = codegen->backend->open(target, &error);
    if (codegen->session && codegen->resources)
        resources_add(codegen->resources, codegen->backend->close, codegen->session);
    char *description = codegen->session ? codegen->backend->describe(codegen->session) : NULL;
    if (!description)
        fail_backend(error);
    codegen->cache_folder = cache_folder();
    // The plug-in's size and date stand for its version, so a rebuilt one trusts no older code.
    struct stat file = {0};
    stat(backend_path(), &file);
    codegen->maker = string_format("%s %lld %lld.%ld", adopt(description), (long long)file.st_size,
                                   (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

// One kernel on its way through the plug-in.
typedef struct Request {
    Jit *jit;
    const Kernel *kernel;
    const char *name;
    Listing listing;
    Object object;
    KernelEntry entry;
    char *text, *error;
} Request;

static void make_object(void *context) {
    Request *request = context;
    const Codegen *codegen = request->jit->codegen;
    request->object = codegen->backend->compile(codegen->session, request->kernel, request->name,
                                                &request->error);
}

static Object object_of(Request *request, uint64_t key) {
    const char *folder = request->jit->codegen->cache_folder;
    Object object = folder ? cache_read(folder, key) : (Object){0};
    if (object.bytes)
        return object;
    memory_aside(make_object, request);
    Object made = request->object;
    if (!made.bytes)
        fail_backend(request->error);
    object = (Object){(char *)string_copy(made.bytes, made.size), made.size};
    free(made.bytes);
    if (folder)
        cache_write(folder, key, object);
    return object;
}

static void find_entry(void *context) {
    Request *request = context;
    Codegen *codegen = request->jit->codegen;
    Error *error =
        codegen->maker || codegen->obstacle ? NULL : speculate(open_session, request->jit);
    if (error && codegen->is_required)
        raise_error(error);
    if (error)
        codegen->obstacle = error->message;
    if (codegen->obstacle)
        return;
    uint64_t key = cache_key(request->kernel, codegen->maker);
    request->name = string_format("kernel_%016llx", (unsigned long long)key);
    KernelEntry *entry = map_get(&codegen->entries, request->name);
    if (!entry) {
        // It is noted first, since a name that has been linked cannot be linked again.
        entry = NEW(KernelEntry);
        map_set(&codegen->entries, request->name, entry);
    }
    if (!*entry)
        *entry = codegen->backend->link(codegen->session, object_of(request, key), request->name,
                                        &request->error);
    if (!*entry)
        fail_backend(request->error);
    request->entry = *entry;
}

KernelEntry jit_compile(Jit *jit, Kernel kernel) {
    if (jit->recorder) {
        record_kernel(jit->recorder, kernel);
        return NULL;
    }
    double start = clock_seconds();
    Request request = {.jit = jit, .kernel = &kernel};
    with_global_lock(find_entry, &request);
    if (!request.entry)
        return NULL;
    jit->compilations++;
    if (jit->keeps_kernels)
        PUSH(jit->kernels, kernel);
    jit->seconds += clock_seconds() - start;
    return request.entry;
}

static void make_listing(void *context) {
    Request *request = context;
    const Codegen *codegen = request->jit->codegen;
    request->text = codegen->backend->list(codegen->session, request->kernel, request->name,
                                           request->listing, &request->error);
}

void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly) {
    Request request = {.jit = jit,
                       .kernel = &jit->kernels.items[number],
                       .name = string_format("kernel_%zu", number),
                       .listing = wants_assembly ? LISTING_ASSEMBLY : LISTING_IR};
    with_global_lock(make_listing, &request);
    if (!request.text)
        fail_backend(request.error);
    text_add(out, adopt(request.text));
}

void jit_entrust(Jit *jit, Resources *resources) { jit->codegen->resources = resources; }
