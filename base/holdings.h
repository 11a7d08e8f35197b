// What the collector can neither weigh nor free: machine code, plug-ins, and a host's tensors. Each
// belongs to a counted set, and is released with that set's last user.
#pragma once

#include "base/error.h"

typedef struct Holdings Holdings;

// It must not use the collected heap.
typedef void (*Release)(void *thing);

// With one user, the caller. Holdings are no roots, and may be used outside the heap.
Holdings *holdings_new(void);
Holdings *holdings_retain(Holdings *holdings);

// A set whose one user is `owner`.
Holdings *holdings_within(Holdings *owner);

// With one user and one thing; NULL if memory has run out. It needs no heap.
Holdings *holdings_of(Release release, void *thing);

// Releases the newest things first. NULL is no set.
void holdings_release(Holdings *holdings);

// Releases what it holds, and goes on empty. No other thread may be adding to it.
void holdings_clear(Holdings *holdings);

// If this fails, it has released the thing.
void holdings_add(Holdings *holdings, Release release, void *thing);

// Keeps another set, which may be NULL, for as long as this one lives.
void holdings_keep(Holdings *holdings, Holdings *other);

// `protect`, during which `hold` adds to these holdings.
Error *protect_holding(Holdings *holdings, void (*body)(void *context), void *context);

// For code that does not know whom it serves. Outside `protect_holding`, the thing is never freed.
void hold(Release release, void *thing);
