#include "base/memory.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#ifdef BATON_USE_MALLOC

// AddressSanitizer sees nothing inside the collected heap, so its build never frees.
const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__asan_default_options(void) { // NOLINT
    return "detect_leaks=0:allocator_may_return_null=1";
}

void memory_start(void) {}
void memory_limit(size_t bytes) { (void)bytes; }
static void *scanned_block(size_t bytes) { return calloc(1, bytes ? bytes : 1); }
static void *data_block(size_t bytes) { return malloc(bytes ? bytes : 1); }

#else

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>
#include <gc/gc_mark.h>

// A collection has a fixed cost, so even a small heap grows by some megabytes before the next one.
enum { FEWEST_BYTES_BETWEEN_COLLECTIONS = 2 << 20, MOST_BYTES_BETWEEN_COLLECTIONS = 16 << 20 };

// A short run stays small, and one that keeps allocating is collected less often.
static void widen_interval(void) {
    if (GC_get_min_bytes_allocd() < MOST_BYTES_BETWEEN_COLLECTIONS)
        GC_set_min_bytes_allocd(2 * GC_get_min_bytes_allocd());
}

// The bounds of the program's own variables, from the linker.
extern char data_start[], end[];

void memory_start(void) {
    GC_set_markers_count(1);
    GC_set_handle_fork(1);
    GC_set_all_interior_pointers(1);
    GC_set_warn_proc(GC_ignore_warn_proc);
    // Shared libraries hold none of our pointers, and LLVM's data would take longest to search.
    GC_set_no_dls(1);
    GC_INIT();
    GC_add_roots(data_start, end);
    GC_set_min_bytes_allocd(FEWEST_BYTES_BETWEEN_COLLECTIONS);
    GC_set_start_callback(widen_interval);
    GC_expand_hp(FEWEST_BYTES_BETWEEN_COLLECTIONS);
}

void memory_limit(size_t bytes) {
    GC_set_max_heap_size(bytes);
    GC_set_max_retries(1);
}

static void *scanned_block(size_t bytes) { return GC_malloc(bytes); }
static void *data_block(size_t bytes) { return GC_malloc_atomic(bytes); }

#endif

void *allocate(size_t bytes) {
    void *memory = scanned_block(bytes);
    if (!memory)
        fail_out_of_memory();
    return memory;
}

void *allocate_array(size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        fail_out_of_memory();
    return allocate(bytes);
}

void *allocate_data(size_t bytes) {
    void *memory = data_block(bytes);
    if (!memory)
        fail_out_of_memory();
    return memory;
}

void *duplicate(const void *memory, size_t bytes) {
    void *copy = allocate(bytes);
    return bytes ? memcpy(copy, memory, bytes) : copy;
}

void *vector_grow(void *items, size_t *capacity, size_t item_bytes) {
    size_t larger = *capacity ? 2 * *capacity : 2;
    void *grown = allocate_array(larger, item_bytes);
    if (items)
        memcpy(grown, items, *capacity * item_bytes);
    *capacity = larger;
    return grown;
}
