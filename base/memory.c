#include "base/memory.h"

#include "base/clock.h"
#include "base/collector.h"
#include "base/pace.h"
#include "base/safepoint.h"

// ---- Arenas

static _Thread_local Arena *own_arena;

Arena *memory_use_arena(Arena *arena) {
    Arena *before = own_arena;
    own_arena = arena;
    return before;
}

static _Thread_local bool is_in_call;

Owner memory_owner(void) { return own_arena ? OWNER_STREAM : is_in_call ? OWNER_CALL : OWNER_HEAP; }
void memory_set_in_call(bool is_inside) { is_in_call = is_inside; }

static bool outlives_arena(const void *memo) {
    return own_arena && (uintptr_t)memo - (uintptr_t)own_arena->start >=
                            (size_t)(own_arena->end - own_arena->start);
}

void memo_store(const void *memo, const void *value) {
    if (!outlives_arena(memo))
        atomic_store_explicit((_Atomic(const void *) *)memo, value, memory_order_release);
}

const void *memo_fill(const void *memo, const void *value) {
    const void *known = NULL;
    if (!outlives_arena(memo))
        atomic_compare_exchange_strong((_Atomic(const void *) *)memo, &known, value);
    return known ? known : value;
}

// Reporting it cannot allocate, so each thread has an Error ready, and an arena keeps room for one
// at its end.
void fail_out_of_memory(void) {
    Error *error = own_arena ? (Error *)own_arena->end - 1 : &own_allocator->exhausted;
    *error =
        (Error){.message = own_arena ? OUT_OF_MEMORY
                               ": the push needs a larger arena; raise its stream's reserve"
                                     : OUT_OF_MEMORY ": the program reached the limit of its heap"};
    raise_error(error);
}

static void *arena_block(Arena *arena, size_t bytes, BlockKind kind) {
    size_t room = (size_t)(arena->end - arena->next);
    if (bytes >= room || room - bytes < GRANULE_BYTES + sizeof(Error))
        fail_out_of_memory();
    char *block = arena->next;
    arena->next += (bytes / GRANULE_BYTES + 1) * GRANULE_BYTES;
    return kind == BLOCK_DATA ? block : memset(block, 0, bytes);
}

// ---- When to collect

// A collection has a fixed cost, so even a small heap grows by some megabytes before the next one.
// The interval doubles, but stays short enough that the memory which is reused is still in a cache.
enum { FEWEST_BYTES_BETWEEN_COLLECTIONS = 2 << 20, MOST_BYTES_BETWEEN_COLLECTIONS = 4 << 20 };

// A collection may start early if the last one took under 1% of the time since. Once the interval's
// bytes have been allocated, it is put off only while that share is above 20%.
#define SLIGHT_SHARE 0.01
#define USUAL_SHARE 0.2

static struct {
    atomic_size_t interval, patience;
    atomic_size_t allocated, survived; // since the last collection, and what that left
    atomic_size_t room;                // that it left free in the heap
    _Atomic double start, seconds;     // of that collection
    _Atomic double busy;               // when the heap was last seen to need what it holds
} pace = {.interval = FEWEST_BYTES_BETWEEN_COLLECTIONS};

// What it costs to fill a byte that is in no cache.
#define SECONDS_PER_FRESH_BYTE 1e-10

// A collection that costs more than it saves is put off until the heap has grown by half, or
// has used half of the room that it holds anyway. However long collecting takes, the heap does not
// grow much past double.
static bool is_due(size_t allocated) {
    enum { FEWEST_BYTES_PUT_OFF = 12 << 20, MOST_BYTES_PUT_OFF = 20 << 20 };
    bool pays = pace.seconds <= SECONDS_PER_FRESH_BYTE * (double)allocated;
    bool has_waited = allocated >= MOST_BYTES_PUT_OFF ||
                      (allocated >= FEWEST_BYTES_PUT_OFF && allocated >= pace.survived / 2 &&
                       allocated >= pace.room / 2);
    bool is_over = allocated >= pace.interval && (pays || has_waited);
    return (is_over && allocated >= pace.survived) ||
           pace.seconds <= (is_over ? USUAL_SHARE : SLIGHT_SHARE) * (clock_seconds() - pace.start);
}

// Taking pages back costs a fault for each. So a small heap keeps them, and a large one does until
// it has used under a quarter for a while.
enum { BYTES_ALWAYS_KEPT = 64 << 20 };
#define SECONDS_KEPT 1.0

static bool has_shrunk(double now) {
    size_t held = collector_bytes_held();
    if (held <= BYTES_ALWAYS_KEPT || collector_bytes_in_use() >= held / 4)
        pace.busy = now;
    return now - pace.busy > SECONDS_KEPT;
}

static void measure_heap(void) {
    size_t used = collector_bytes_in_use(), held = collector_bytes_held();
    pace.survived = used;
    pace.room = held > used ? held - used : 0;
}

void memory_trim(void) {
    if (collector_bytes_held() <= BYTES_ALWAYS_KEPT)
        return;
    collect_and_release();
    measure_heap();
}

void memory_be_patient(size_t bytes) { pace.patience = bytes; }

static void collect_and_measure(void) {
    pace.start = clock_seconds();
    (has_shrunk(pace.start) ? collect_and_release : collect_garbage)();
    pace.seconds = clock_seconds() - pace.start;
    measure_heap();
}

void memory_collect_now(void) {
    if (pace.allocated < MOST_BYTES_BETWEEN_COLLECTIONS)
        return;
    pace.allocated = 0;
    collect_and_measure();
}

static void collect_if_due(size_t bytes) {
    size_t total = atomic_fetch_add(&pace.allocated, bytes) + bytes;
    bool takes_step = total / FEWEST_BYTES_BETWEEN_COLLECTIONS >
                      (total - bytes) / FEWEST_BYTES_BETWEEN_COLLECTIONS;
    if (!takes_step || total < pace.patience || !is_due(total) ||
        atomic_exchange(&pace.allocated, 0) < total) {
        safepoint_poll();
        return;
    }
    if (total >= pace.interval && pace.interval < MOST_BYTES_BETWEEN_COLLECTIONS)
        pace.interval = 2 * pace.interval;
    collect_and_measure();
}

char *memory_arena_mark(void) { return own_arena ? own_arena->next : NULL; }
void memory_arena_rewind(char *mark) { own_arena->next = mark; }

size_t memory_allocated(void) { return own_allocator->allocated; }

void memory_limit(size_t bytes) {
    Allocator *allocator = own_allocator;
    allocator->limit.bytes = bytes;
    allocator->limit.heap_before = bytes ? collector_bytes_in_use() : 0;
    allocator->limit.allocated_before = allocator->allocated;
    allocator->limit.next_check = bytes;
}

void memory_uncounted(void (*body)(void *context), void *context) {
    Allocator *allocator = own_arena ? NULL : own_allocator;
    if (!allocator) {
        body(context);
        return;
    }
    size_t limit = allocator->limit.bytes, before = allocator->allocated;
    bool was_in_call = is_in_call;
    allocator->limit.bytes = 0;
    is_in_call = false;
    Error *error = protect(body, context);
    is_in_call = was_in_call;
    allocator->limit.bytes = limit;
    if (limit) {
        allocator->limit.allocated_before += allocator->allocated - before;
        allocator->limit.heap_before += allocator->allocated - before;
    }
    if (error)
        raise_error(error);
}

// Only a collection tells how much is alive, so one is run when this thread has allocated enough to
// be past its limit. Other threads grow the heap too, so it is charged no more than it allocated.
static void enforce_limit(Allocator *allocator, size_t bytes) {
    enum {
        CHECKS_NEAR_THE_LIMIT = 16
    }; // at least 1/16 of the limit is allocated between two checks
    enum { ROOM_TO_EXPLAIN = 256 << 10 }; // for the place and the call trace of the error
    size_t limit = allocator->limit.bytes,
           own = allocator->allocated - allocator->limit.allocated_before;
    if (bytes > limit)
        fail_out_of_memory();
    if (own + bytes <= allocator->limit.next_check)
        return;
    collect_garbage();
    size_t heap = collector_bytes_in_use(), before = allocator->limit.heap_before;
    size_t growth = heap < before ? 0 : heap - before < own ? heap - before : own;
    if (growth + bytes > limit) {
        allocator->limit.next_check = own + ROOM_TO_EXPLAIN;
        fail_out_of_memory();
    }
    allocator->limit.heap_before = heap < before ? heap : before;
    allocator->limit.next_check = own + (limit - growth) + limit / CHECKS_NEAR_THE_LIMIT;
}

// ---- Blocks

// The collector hands out small blocks by the page.
enum { PAGE_BYTES = 4096 };

static void count_bytes(size_t bytes) {
    Allocator *allocator = own_allocator;
    if (allocator->limit.bytes)
        enforce_limit(allocator, bytes);
    collect_if_due(bytes);
    allocator->allocated += bytes;
}

static void *single_block(size_t bytes, BlockKind kind) {
    count_bytes(bytes);
    void *block = collector_block(bytes, kind);
    if (block)
        return block;
    collect_garbage();
    block = collector_block(bytes, kind);
    if (!block)
        fail_out_of_memory();
    return block;
}

static inline void *take_first(void **list) {
    void **block = *list;
    *list = *block;
    *block = NULL;
    return block;
}

// One byte more than was asked for lets a pointer to a block's end keep it alive.
static inline size_t granules_for(size_t bytes) { return bytes / GRANULE_BYTES + 1; }

__attribute__((noinline)) static void *refill_and_take(size_t bytes, BlockKind kind) {
    if (granules_for(bytes) >= SMALL_SIZES || !collector_has_lists())
        return single_block(bytes, kind);
    count_bytes(PAGE_BYTES);
    void **list = &own_allocator->lists[kind][granules_for(bytes)];
    *list = collector_blocks(granules_for(bytes) * GRANULE_BYTES, kind);
    return *list ? take_first(list) : single_block(bytes, kind);
}

static inline void *new_block(size_t bytes, BlockKind kind) {
    if (own_arena)
        return arena_block(own_arena, bytes, kind);
    size_t granules = granules_for(bytes);
    if (granules < SMALL_SIZES && own_allocator->lists[kind][granules])
        return take_first(&own_allocator->lists[kind][granules]);
    return refill_and_take(bytes, kind);
}

void *allocate(size_t bytes) { return new_block(bytes, BLOCK_SCANNED); }
void *allocate_data(size_t bytes) { return new_block(bytes, BLOCK_DATA); }

void *allocate_root(size_t bytes) {
    void *block = collector_block(bytes, BLOCK_ROOT);
    return block ? block : single_block(bytes, BLOCK_ROOT);
}

void free_root(void *memory) { collector_free_root(memory); }

void *allocate_array(size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        fail_out_of_memory();
    return allocate(bytes);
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
