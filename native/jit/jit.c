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
                    .crew = {1, NANOSECONDS_WORTH_A_THREAD, .round_nanoseconds = 0.5e9},
                    .blas = target.uses_blas ? blas_load() : NULL,
                    .workshop = NEW_WITH(Workshop, .is_required = mode == JIT_ALWAYS));
}

int threads_to_use(int threads) {
    int cores = threads == 1 ? 1 : usable_cores();
    threads = threads > 0 && threads < cores ? threads : cores;
    return threads < POOL_THREAD_LIMIT ? threads : POOL_THREAD_LIMIT;
}

static Jit *threaded_jit(JitMode mode, Target target, int threads) {
    Jit *jit = jit_for_target(mode, target);
    jit->ledger = NEW(Ledger);
    jit->crew.threads = threads_to_use(threads);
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
    return jit;
}

Jit *jit_sibling(const Jit *jit, JitMode mode, bool is_alone) {
    Jit *sibling = NEW_WITH(Jit, .mode = mode, .graph.target = jit->graph.target, .crew = jit->crew,
                            .ledger = NEW(Ledger), .blas = jit->blas, .workshop = jit->workshop,
                            .catalogue = jit->catalogue);
    if (is_alone) {
        sibling->crew.threads = 1;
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
const char *jit_obstacle(const Jit *jit) { return jit->workshop->obstacle; }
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
    Workshop *workshop = jit->workshop;
    const Target *target = &jit->graph.target;
    workshop->backend = backend_load(workshop->is_required ? "--jit auto runs without it"
                                                           : "so nothing is compiled");
    char *error = NULL;
    workshop->session = workshop->backend->open(target, &error);
    if (workshop->session && workshop->resources)
        resources_add(workshop->resources, workshop->backend->close, workshop->session);
    char *description = workshop->session ? workshop->backend->describe(workshop->session) : NULL;
    if (!description)
        fail_backend(error);
    workshop->cache_folder = cache_folder();
    // The plug-in's size and date stand for its version, so a rebuilt one trusts no older code.
    struct stat file = {0};
    stat(backend_path(), &file);
    workshop->maker = string_format("%s %lld %lld.%ld", adopt(description), (long long)file.st_size,
                                    (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

// One kernel on its way through the plug-in.
typedef struct Order {
    Jit *jit;
    const Kernel *kernel;
    const char *name;
    Listing listing;
    Object object;
    KernelEntry entry;
    char *text, *error;
} Order;

static void make_object(void *context) {
    Order *order = context;
    const Workshop *workshop = order->jit->workshop;
    order->object =
        workshop->backend->compile(workshop->session, order->kernel, order->name, &order->error);
}

static Object object_of(Order *order, uint64_t key) {
    const char *folder = order->jit->workshop->cache_folder;
    Object object = folder ? cache_read(folder, key) : (Object){0};
    if (object.bytes)
        return object;
    memory_aside(make_object, order);
    Object made = order->object;
    if (!made.bytes)
        fail_backend(order->error);
    object = (Object){(char *)string_copy(made.bytes, made.size), made.size};
    free(made.bytes);
    if (folder)
        cache_write(folder, key, object);
    return object;
}

static void find_entry(void *context) {
    Order *order = context;
    Workshop *workshop = order->jit->workshop;
    Error *error =
        workshop->maker || workshop->obstacle ? NULL : speculate(open_session, order->jit);
    if (error && workshop->is_required)
        raise_error(error);
    if (error)
        workshop->obstacle = error->message;
    if (workshop->obstacle)
        return;
    uint64_t key = cache_key(order->kernel, workshop->maker);
    order->name = string_format("kernel_%016llx", (unsigned long long)key);
    KernelEntry *entry = map_get(&workshop->entries, order->name);
    if (!entry) {
        // It is noted first, since a name that has been linked cannot be linked again.
        entry = NEW(KernelEntry);
        map_set(&workshop->entries, order->name, entry);
    }
    if (!*entry)
        *entry = workshop->backend->link(workshop->session, object_of(order, key), order->name,
                                         &order->error);
    if (!*entry)
        fail_backend(order->error);
    order->entry = *entry;
}

KernelEntry jit_compile(Jit *jit, Kernel kernel) {
    if (jit->catalogue)
        return catalogue_entry(jit->catalogue, &kernel);
    if (jit->recorder) {
        record_kernel(jit->recorder, kernel);
        return NULL;
    }
    double start = clock_seconds();
    Order order = {.jit = jit, .kernel = &kernel};
    with_global_lock(find_entry, &order);
    if (!order.entry)
        return NULL;
    jit->compilations++;
    if (jit->keeps_kernels)
        PUSH(jit->kernels, kernel);
    jit->seconds += clock_seconds() - start;
    return order.entry;
}

static void make_listing(void *context) {
    Order *order = context;
    const Workshop *workshop = order->jit->workshop;
    order->text = workshop->backend->list(workshop->session, order->kernel, order->name,
                                          order->listing, &order->error);
}

void jit_list_kernel(Text *out, Jit *jit, size_t number, bool wants_assembly) {
    Order order = {.jit = jit,
                   .kernel = &jit->kernels.items[number],
                   .name = string_format("kernel_%zu", number),
                   .listing = wants_assembly ? LISTING_ASSEMBLY : LISTING_IR};
    with_global_lock(make_listing, &order);
    if (!order.text)
        fail_backend(order.error);
    text_add(out, adopt(order.text));
}

void jit_entrust(Jit *jit, Resources *resources) { jit->workshop->resources = resources; }
