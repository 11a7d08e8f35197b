// Compiled kernels on disk, so that a second run need not compile them again.
//
// The cache is a fixed number of files, and a kernel's key decides which one it replaces, so it
// stays bounded with no bookkeeping. A file appears whole and is checked when read. Whatever goes
// wrong, the kernel is simply compiled: nothing here fails.
#pragma once

#include "kernel/backend.h"

enum { CACHE_SLOTS = 2048, CACHED_OBJECT_BYTE_LIMIT = 128 << 10 };

// $BATON_CACHE, or `baton` in the user's cache folder; it is made if need be. NULL if BATON_CACHE
// is empty, or if others could write there, since what it holds is run.
const char *cache_folder(void);

// `maker` identifies the code generator's build and the CPU. Kernels with one key compute the same,
// though their instructions may be in another order.
uint64_t cache_key(const Kernel *kernel, const char *maker);

// An object without bytes is a miss.
Object cache_read(const char *folder, uint64_t key);
void cache_write(const char *folder, uint64_t key, Object object);
