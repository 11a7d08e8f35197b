// Blocks that will never change again, such as the nodes of a large model's trees. Searching them
// would be most of every collection's pause. So they are searched once, and each collection then
// only marks them, and starts from the few pointers that lead out of them.
#pragma once

#include "base/map.h"

// All zeros has none.
typedef struct Settling {
    Map seen;               // from a stretch of addresses to a bit for each of its granules
    uintptr_t last_stretch; // and that which was asked for last
    uint64_t *last_bits;
    VECTOR(const void *) blocks;
} Settling;

// Returns whether the pointer is new. One that is not the start of a block is passed over.
bool settling_add(Settling *settling, const void *block);

// The blocks stay alive, and must not be written, until the current resources (base/resources.h)
// are released. Without any, this does nothing. Builds with sanitizers then abort if one has
// changed.
void settle(Settling *settling);

// For base/safepoint.c, during a collection.
void mark_settled(void);
