// Starts the heap for an executable. It is apart from base/memory.c, since only an executable has
// these bounds, and the library leaves it out.
#include "base/collector.h"
#include "base/safepoint.h"

// From the linker and the C library.
extern char data_start[], end[];
extern void *__libc_stack_end; // NOLINT(bugprone-reserved-identifier)

const char *memory_start(void) {
    const char *obstacle = heap_enter(__libc_stack_end);
    if (!obstacle)
        collector_add_roots(data_start, end);
    return obstacle;
}
