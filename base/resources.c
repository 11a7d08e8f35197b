#include "base/resources.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct Resource {
    Release release;
    void *thing;
    struct Resource *older;
} Resource;

struct Resources {
    atomic_size_t references;
    _Atomic(Resource *) newest;
};

static _Thread_local Resources *current;

Resources *resources_new(void) {
    Resources *resources = malloc(sizeof *resources);
    if (!resources)
        fail_out_of_memory();
    *resources = (Resources){.references = 1};
    return resources;
}

Resources *resources_retain(Resources *resources) {
    if (resources)
        atomic_fetch_add_explicit(&resources->references, 1, memory_order_relaxed);
    return resources;
}

Resources *resources_of(Release release, void *thing) {
    Resources *resources = malloc(sizeof *resources);
    Resource *resource = resources ? malloc(sizeof *resource) : NULL;
    if (!resource) {
        free(resources);
        return NULL;
    }
    *resource = (Resource){release, thing, NULL};
    *resources = (Resources){.references = 1, .newest = resource};
    return resources;
}

static void release_kept(void *other) { resources_release(other); }

// Returns the list of what is to be released: `rest`, after the set's own if its count is now zero.
static Resource *drop_reference(Resources *resources, Resource *rest) {
    if (!resources || atomic_fetch_sub(&resources->references, 1) > 1)
        return rest;
    Resource *newest = resources->newest, **end = &newest;
    while (*end)
        end = &(*end)->older;
    *end = rest;
    free(resources);
    return newest;
}

// Sets may be nested a million deep, so this loops where it could recurse.
static void release_all(Resource *resource) {
    for (Resource *rest; resource; resource = rest) {
        rest = resource->older;
        if (resource->release == release_kept)
            rest = drop_reference(resource->thing, rest);
        else
            resource->release(resource->thing);
        free(resource);
    }
}

void resources_release(Resources *resources) { release_all(drop_reference(resources, NULL)); }
void resources_clear(Resources *resources) {
    release_all(atomic_exchange(&resources->newest, NULL));
}

void resources_add(Resources *resources, Release release, void *thing) {
    Resource *resource = malloc(sizeof *resource);
    if (!resource) {
        release(thing);
        fail_out_of_memory();
    }
    *resource = (Resource){release, thing, NULL};
    while (!atomic_compare_exchange_weak(&resources->newest, &resource->older, resource))
        continue;
}

Resources *resources_within(Resources *owner) {
    Resources *resources = resources_new();
    resources_add(owner, release_kept, resources);
    return resources;
}

void resources_keep(Resources *resources, Resources *other) {
    if (other)
        resources_add(resources, release_kept, resources_retain(other));
}

Error *protect_with_resources(Resources *resources, void (*body)(void *context), void *context) {
    Resources *outer = current;
    current = resources;
    Error *error = protect(body, context);
    current = outer;
    return error;
}

static void make_set(void *resources) { *(Resources **)resources = resources_new(); }

Error *protect_with_new_resources(Resources **resources, void (*body)(void *context),
                                  void *context) {
    *resources = NULL;
    Error *error = protect(make_set, resources);
    return error ? error : protect_with_resources(*resources, body, context);
}

void add_resource(Release release, void *thing) {
    if (current)
        resources_add(current, release, thing);
}

bool has_current_resources(void) { return current; }
