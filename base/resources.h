// Reference-counted resources, for what the garbage collector cannot free: machine code, plug-ins,
// and a host's tensors. Each belongs to a set, and is released when the set's count drops to zero.
#pragma once

#include "base/error.h"

typedef struct Resources Resources;

// It must not use the collected heap.
typedef void (*Release)(void *thing);

// An empty set with a count of one. Sets are in malloc's memory: they keep nothing on the collected
// heap alive, and a thread may use them without entering it.
Resources *resources_new(void);
Resources *resources_retain(Resources *resources);

// A new set whose only reference is held by `owner`.
Resources *resources_within(Resources *owner);

// A new set of one resource, with a count of one. It returns NULL if memory has run out.
Resources *resources_of(Release release, void *thing);

// Drops a reference. The last one releases the resources, newest first. NULL is ignored.
void resources_release(Resources *resources);

// Releases what it holds, and goes on empty. No other thread may be adding to it.
void resources_clear(Resources *resources);

// If this fails, it has released the thing.
void resources_add(Resources *resources, Release release, void *thing);

// Keeps another set, which may be NULL, for as long as this one lives.
void resources_keep(Resources *resources, Resources *other);

// `protect`, during which `add_resource` adds to this set.
Error *protect_with_resources(Resources *resources, void (*body)(void *context), void *context);

// The same with a new set, which the caller releases. That is NULL if it could not be made.
Error *protect_with_new_resources(Resources **resources, void (*body)(void *context),
                                  void *context);

// For code that is not told which set to use. Outside `protect_with_resources`, the thing is never
// freed.
void add_resource(Release release, void *thing);
bool has_current_resources(void);
