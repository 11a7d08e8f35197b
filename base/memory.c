#include "base/memory.h"

#include "base/clock.h"
#include "base/collector.h"
#include "base/world.h"

// ---- Reserves

static _Thread_local Reserve *own_reserve;

void memory_use_reserve(Reserve *reserve) { own_reserve = reserve; }
bool memory_is_fleeting(void) { return own_reserve; }

bool memory_may_cache_in(const void *object) {
    return !own_reserve || (uintptr_t)object - (uintptr_t)own_reserve->start <
                               (size_t)(own_reserve->end - own_reserve->start);
}

// A reserve keeps room for this error at its end.
void fail_out_of_memory(void) {
    Error *error = own_reserve ? (Error *)own_reserve->end - 1 : &own_stock->exhausted;
    *error = (Error){.message = own_reserve
                                    ? OUT_OF_MEMORY ": this needs more than was reserved for it"
                                    : OUT_OF_MEMORY ": the program reached the limit of its heap"};
    raise_error(error);
}

static void *reserved_block(Reserve *reserve, size_t bytes, BlockKind kind) {
    size_t room = (size_t)(reserve->end - reserve->next);
    if (bytes >= room || room - bytes < GRANULE_BYTES + sizeof(Error))
        fail_out_of_memory();
    char *block = reserve->next;
    reserve->next += (bytes / GRANULE_BYTES + 1) * GRANULE_BYTES;
    return kind == BLOCK_DATA ? block : memset(block, 0, bytes);
}

// ---- When to collect

// A collection has a fixed cost, so even a small heap grows by some megabytes before the next one.
// The interval doubles: a short run stays small, and a long one is collected less often.
enum { FEWEST_BYTES_BETWEEN_COLLECTIONS = 2 << 20, MOST_BYTES_BETWEEN_COLLECTIONS = 16 << 20 };

// A program that allocates slowly does not wait for the interval, as long as collecting takes no
// more than this share of its time.
#define SLIGHT_SHARE 0.01

static atomic_size_t interval = FEWEST_BYTES_BETWEEN_COLLECTIONS, bytes_in_interval;
static _Atomic double slight_from; // on the clock

static void collect_if_due(size_t bytes) {
    size_t total = atomic_fetch_add(&bytes_in_interval, bytes) + bytes;
    size_t steps = total / FEWEST_BYTES_BETWEEN_COLLECTIONS;
    bool is_slight = steps > (total - bytes) / FEWEST_BYTES_BETWEEN_COLLECTIONS &&
                     clock_seconds() >= slight_from;
    if ((total < interval && !is_slight) || atomic_exchange(&bytes_in_interval, 0) < total) {
        world_poll();
        return;
    }
    if (total >= interval && interval < MOST_BYTES_BETWEEN_COLLECTIONS)
        interval = 2 * interval;
    double start = clock_seconds();
    world_collect(is_slight);
    slight_from = start + (clock_seconds() - start) / SLIGHT_SHARE;
}

size_t memory_allocated(void) { return own_stock->allocated; }

void memory_limit(size_t bytes) {
    Stock *stock = own_stock;
    stock->limit.bytes = bytes;
    stock->limit.heap_before = bytes ? collector_bytes_in_use() : 0;
    stock->limit.allocated_before = stock->allocated;
    stock->limit.next_look = bytes;
}

// Threads share the heap, so this one is charged its growth only as far as it has allocated.
static void enforce_limit(Stock *stock, size_t bytes) {
    enum { LOOKS_NEAR_THE_LIMIT = 16 };
    size_t limit = stock->limit.bytes, own = stock->allocated - stock->limit.allocated_before;
    if (bytes > limit)
        fail_out_of_memory();
    if (own + bytes <= stock->limit.next_look)
        return;
    world_collect(true);
    size_t heap = collector_bytes_in_use(), before = stock->limit.heap_before;
    size_t growth = heap < before ? 0 : heap - before < own ? heap - before : own;
    if (growth + bytes > limit)
        fail_out_of_memory();
    stock->limit.heap_before = heap < before ? heap : before;
    stock->limit.next_look = own + (limit - growth) + limit / LOOKS_NEAR_THE_LIMIT;
}

// ---- Blocks

// The collector hands out small blocks by the page.
enum { PAGE_BYTES = 4096 };

static void count_bytes(size_t bytes) {
    Stock *stock = own_stock;
    if (stock->limit.bytes)
        enforce_limit(stock, bytes);
    collect_if_due(bytes);
    stock->allocated += bytes;
}

static void *single_block(size_t bytes, BlockKind kind) {
    count_bytes(bytes);
    void *block = collector_block(bytes, kind);
    if (block)
        return block;
    world_collect(true);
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

__attribute__((noinline)) static void *unstocked_block(size_t bytes, BlockKind kind) {
    if (granules_for(bytes) >= SMALL_SIZES || !collector_has_lists())
        return single_block(bytes, kind);
    count_bytes(PAGE_BYTES);
    void **list = &own_stock->lists[kind][granules_for(bytes)];
    *list = collector_blocks(granules_for(bytes) * GRANULE_BYTES, kind);
    return *list ? take_first(list) : single_block(bytes, kind);
}

static inline void *new_block(size_t bytes, BlockKind kind) {
    if (own_reserve)
        return reserved_block(own_reserve, bytes, kind);
    size_t granules = granules_for(bytes);
    if (granules < SMALL_SIZES && own_stock->lists[kind][granules])
        return take_first(&own_stock->lists[kind][granules]);
    return unstocked_block(bytes, kind);
}

void *allocate(size_t bytes) { return new_block(bytes, BLOCK_SCANNED); }
void *allocate_data(size_t bytes) { return new_block(bytes, BLOCK_DATA); }

void *allocate_root(size_t bytes) {
    void *block = collector_block(bytes, BLOCK_ROOT);
    return block ? block : single_block(bytes, BLOCK_ROOT);
}

bool memory_is_collected(const void *address) { return collector_has(address); }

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
