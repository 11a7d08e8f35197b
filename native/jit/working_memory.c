#include "native/jit/working_memory.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

enum { ADVISED_BYTES = 256 << 10, HUGE_PAGE_BYTES = 2 << 20, BYTES_ALWAYS_KEPT = 32 << 20 };

// For the whole pages inside the space.
static void advise(const Space *space, int64_t page_bytes, int advice) {
    int64_t skipped = (int64_t)(-(uintptr_t)space->start % (uintptr_t)page_bytes);
    int64_t bytes = (space->bytes - skipped) / page_bytes * page_bytes;
    if (bytes >= ADVISED_BYTES)
        madvise(space->start + skipped, (size_t)bytes, advice);
}

// The collector frees the block some time later, but the system gets its pages at once.
static void empty(WorkingMemory *memory, Space *space) {
    advise(space, sysconf(_SC_PAGESIZE), MADV_DONTNEED);
    memory->bytes -= space->bytes;
    *space = (Space){0};
}

Space *result_space(WorkingMemory *memory, const void *id) {
    Space *space = map_get_address(&memory->by_id, id);
    if (!space) {
        PUSH(memory->results, space = NEW(Space));
        map_set_address(&memory->by_id, id, space);
    }
    return space;
}

// A space that has grown before is likely to grow again.
void space_grow(WorkingMemory *memory, Space *space, int64_t bytes) {
    bytes = larger(bytes, smaller(space->bytes + space->bytes / 2, bytes + BYTES_ALWAYS_KEPT));
    empty(memory, space);
    *space = (Space){allocate_aligned((size_t)bytes), bytes};
    memory->bytes += bytes;
    advise(space, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

// Taking the pages again costs a fault for each. So they go only after a large call that had none
// shortly before it, or once the calls have become small.
void working_memory_end_call(WorkingMemory *memory) {
    enum { MANY_CALLS = 100, SHORT_SECONDS = 1, LONG_SECONDS = 30 };
    int64_t needed = memory->largest_of_call;
    memory->largest_of_call = 0;
    memory->largest = larger(memory->largest, needed);
    if (memory->bytes <= BYTES_ALWAYS_KEPT)
        return;
    double now = clock_seconds(), pause = now - memory->last_large_call;
    bool is_large = needed >= memory->largest / 8;
    bool is_needed = is_large ? memory->last_large_call > 0 && pause < LONG_SECONDS
                              : memory->small_calls < MANY_CALLS || pause < SHORT_SECONDS;
    memory->small_calls = is_large ? 0 : memory->small_calls + 1;
    memory->last_large_call = is_large ? now : memory->last_large_call;
    if (is_needed)
        return;
    empty(memory, &memory->scratch);
    EACH(i, memory->results)
        empty(memory, memory->results.items[i]);
    memory->largest = 0;
}
