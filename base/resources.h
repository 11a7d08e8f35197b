// What the collector can neither weigh nor free: machine code, plug-ins, and a host's tensors. Each
// belongs to a counted set, and is released with that set's last user.
#pragma once

#include "base/error.h"

typedef struct Resources Resources;

// It must not use the collected heap.
typedef void (*Release)(void *thing);

// With one user, the caller. Resources are no roots, and may be used outside the heap.
Resources *resources_new(void);
Resources *resources_retain(Resources *resources);

// A set whose one user is `owner`.
Resources *resources_within(Resources *owner);

// With one user and one thing; NULL if memory has run out. It needs no heap.
Resources *resources_of(Release release, void *thing);

// Releases the newest things first. NULL is no set.
void resources_release(Resources *resources);

// Releases what it holds, and goes on empty. No other thread may be adding to it.
void resources_clear(Resources *resources);

// If this fails, it has released the thing.
void resources_add(Resources *resources, Release release, void *thing);

// Keeps another set, which may be NULL, for as long as this one lives.
void resources_keep(Resources *resources, Resources *other);

// `protect`, during which `hold` adds to these resources.
Error *protect_with_resources(Resources *resources, void (*body)(void *context), void *context);

// For code that does not know whom it serves. Outside `protect_with_resources`, the thing is never
// freed.
void add_resource(Release release, void *thing);
