#include "native/shared_object/objects.h"

#include "base/progress.h"

#include <stdatomic.h>
#include <stdlib.h>

// Each thread has a session of its own, and takes the next kernel that none has begun.
typedef struct Batch {
    const Backend *backend;
    const Inventory *inventory;
    const Target *target;
    int threads;
    Object *objects; // their bytes are from malloc until they are adopted
    char **errors;   // one for each thread
    atomic_size_t next;
} Batch;

static void compile_share(void *context, int part) {
    Batch *batch = context;
    size_t count = batch->inventory->kernels.count;
    char **error = &batch->errors[part];
    Session *session = batch->backend->open_portable(batch->target, error);
    if (!session)
        return;
    for (size_t i; !*error && (i = batch->next++) < count;) {
        const NamedKernel *next = &batch->inventory->kernels.items[i];
        batch->objects[i] =
            batch->backend->compile(session, &next->kernel, &next->symbol, 1, error);
        progress_advance();
    }
    batch->backend->close(session);
}

static void compile_all(void *context) {
    Batch *batch = context;
    pool_run(compile_share, batch, batch->threads, 1);
}

typedef struct Adoption {
    const Batch *batch;
    Object *objects;
} Adoption;

static void adopt_objects(void *context) {
    const Adoption *adoption = context;
    const Batch *batch = adoption->batch;
    for (int part = 0; part < batch->threads; part++)
        if (batch->errors[part])
            fail(NOWHERE, "the code generator failed: %s", batch->errors[part]);
    EACH(i, batch->inventory->kernels) {
        Object made = batch->objects[i];
        if (!made.bytes)
            fail_out_of_memory();
        adoption->objects[i] = (Object){(char *)string_copy(made.bytes, made.size), made.size};
    }
}

const Object *compile_objects(const Inventory *inventory, const Target *target, int threads) {
    size_t count = inventory->kernels.count;
    if (!count)
        return NULL;
    threads = threads_to_use(threads);
    threads = (size_t)threads < count ? threads : (int)count;
    Batch batch = {backend_load("a .so cannot be written without it"),
                   inventory,
                   target,
                   threads,
                   NEW_ARRAY(Object, count),
                   NEW_ARRAY(char *, threads),
                   0};
    Adoption adoption = {&batch, NEW_ARRAY(Object, count)};
    progress_begin("compiling kernels", count);
    memory_aside(compile_all, &batch);
    Error *error = protect(adopt_objects, &adoption);
    for (size_t i = 0; i < count; i++)
        free(batch.objects[i].bytes);
    for (int part = 0; part < threads; part++)
        free(batch.errors[part]);
    if (error)
        raise_error(error);
    return adoption.objects;
}
