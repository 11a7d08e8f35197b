#include "native/jit/codegen.h"

#include "base/safepoint.h"
#include "native/jit/cache.h"
#include "runtime/files/origin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void abandon(void *flag) { *(atomic_bool *)flag = true; }

void codegen_entrust(Codegen *codegen, Resources *owner) {
    Resources *resources = resources_within(owner);
    atomic_bool *flag = calloc(1, sizeof *flag);
    if (!flag)
        fail_out_of_memory();
    resources_add(resources, free, flag);
    resources_add(owner, abandon, flag);
    codegen->resources = resources;
    codegen->is_abandoned = flag;
}

// ---- Loading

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

typedef struct Loading {
    const char *path;
    const Backend *backend;
    const Target *target;
    Session *session;
    char *error;
} Loading;

// The plug-in is never unloaded, as LLVM does not survive that.
static void open_library(void *context) {
    Loading *loading = context;
    void *library = dlopen(loading->path, RTLD_LAZY | RTLD_LOCAL);
    loading->backend = library ? dlsym(library, BACKEND_SYMBOL) : NULL;
}

const Backend *backend_load(const char *advice) {
    Loading loading = {.path = backend_path()};
    memory_aside(open_library, &loading);
    if (!loading.backend)
        fail(NOWHERE, "cannot load the code generator (%s): %s", advice, dlerror());
    return loading.backend;
}

static void start_session(void *context) {
    Loading *loading = context;
    loading->session = loading->backend->open(loading->target, &loading->error);
}

static void open_session(void *context) {
    Codegen *codegen = context;
    codegen->backend = backend_load(codegen->is_required ? "--jit auto runs without it"
                                                         : "so nothing is compiled");
    Loading loading = {.backend = codegen->backend, .target = &codegen->target};
    memory_aside(start_session, &loading);
    codegen->session = loading.session;
    if (codegen->session && codegen->resources)
        resources_add(codegen->resources, codegen->backend->close, codegen->session);
    char *description = codegen->session ? codegen->backend->describe(codegen->session) : NULL;
    if (!description)
        fail_backend(loading.error);
    codegen->cache_folder = cache_folder();
    // The plug-in's size and date stand for its version, so a rebuilt one trusts no older code.
    struct stat file = {0};
    stat(backend_path(), &file);
    codegen->maker = string_format("%s %lld %lld.%ld", adopt(description), (long long)file.st_size,
                                   (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

// ---- Compiling

// One kernel on its way through the plug-in.
typedef struct Request {
    Codegen *codegen;
    KernelSource source;
    uint64_t key;
    const char *name;
    Listing listing;
    Object object;
    KernelEntry entry;
    char *text, *error;
} Request;

static void find_key(void *context) {
    Request *request = context;
    KernelSource *source = &request->source;
    if (source->generate)
        source->kernel = source->generate(source->context);
    request->key = cache_key(&source->kernel, request->codegen->maker);
}

static void make_object(void *context) {
    Request *request = context;
    const Codegen *codegen = request->codegen;
    request->object = codegen->backend->compile(codegen->session, &request->source.kernel,
                                                &request->name, 1, &request->error);
}

static Object object_of(Request *request) {
    const char *folder = request->codegen->cache_folder;
    Object object = folder ? cache_read(folder, request->key) : (Object){0};
    if (object.bytes)
        return object;
    memory_aside(make_object, request);
    Object made = request->object;
    if (!made.bytes)
        fail_backend(request->error);
    object = (Object){(char *)string_copy(made.bytes, made.size), made.size};
    free(made.bytes);
    if (folder)
        cache_write(folder, request->key, object);
    return object;
}

static void link_kernel(void *context) {
    Request *request = context;
    const Codegen *codegen = request->codegen;
    request->entry = codegen->backend->link(codegen->session, object_of(request), request->name,
                                            &request->error);
    if (!request->entry)
        fail_backend(request->error);
}

typedef struct ArenaWork {
    Arena *arena;
    void (*body)(void *context);
    void *context;
    const Error *error;
} ArenaWork;

static void protect_in_arena(void *context) {
    ArenaWork *work = context;
    memory_use_arena(work->arena);
    work->error = protect(work->body, work->context);
    memory_use_arena(NULL);
}

static void work_in(Arena *arena, void (*body)(void *context), void *context) {
    ArenaWork work = {arena, body, context, NULL};
    if (arena)
        memory_aside(protect_in_arena, &work);
    else
        body(context);
    if (work.error)
        fail(NOWHERE, "%s", work.error->message);
}

KernelEntry codegen_compile(Codegen *codegen, KernelSource source, Arena *arena) {
    Error *error = codegen->maker || codegen->obstacle ? NULL : speculate(open_session, codegen);
    if (error && codegen->is_required)
        raise_error(error);
    if (error)
        codegen->obstacle = error->message;
    if (codegen->obstacle)
        return NULL;
    Request request = {codegen, .source = source};
    work_in(arena, find_key, &request);
    request.name = string_format("kernel_%016llx", (unsigned long long)request.key);
    KernelEntry *entry = map_get(&codegen->entries, request.name);
    if (!entry) {
        // It is noted first, since a name that has been linked cannot be linked again.
        entry = NEW(KernelEntry);
        map_set(&codegen->entries, request.name, entry);
    }
    if (!*entry) {
        work_in(arena, link_kernel, &request);
        *entry = request.entry;
    }
    return *entry;
}

static void make_listing(void *context) {
    Request *request = context;
    const Codegen *codegen = request->codegen;
    request->text = codegen->backend->list(codegen->session, &request->source.kernel, request->name,
                                           request->listing, &request->error);
}

const char *codegen_listing(Codegen *codegen, const Kernel *kernel, const char *name,
                            Listing listing) {
    Request request = {codegen, {.kernel = *kernel}, .name = name, .listing = listing};
    with_lock(LOCK_COMPILER, make_listing, &request);
    if (!request.text)
        fail_backend(request.error);
    return adopt(request.text);
}
