// The heap, when the system limits the memory of the process.
#include "base/collector.h"
#include "base/resources.h"
#include "base/safepoint.h"
#include "base/settled.h"
#include "runtime/limits.h"
#include "tests/support/testing.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { LIMIT_BYTES = 64 << 20, BLOCK_BYTES = 64 << 10 };

// Blocks that do not point to each other, so that a stray word keeps only one alive.
static void *blocks[LIMIT_BYTES / BLOCK_BYTES];

static void fill_heap(void *context) {
    size_t *count = context;
    for (*count = 0; *count < COUNT_OF(blocks); ++*count)
        blocks[*count] = allocate_data(BLOCK_BYTES);
}

static void a_full_heap_leaves_room_for_its_tables_and_is_used_again(void) {
    if (!collector_has_lists())
        skip(); // the sanitizer needs all of the address space
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_DATA, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_DATA, &(struct rlimit){LIMIT_BYTES, before.rlim_max}), 0);
    for (int round = 0; round < 3; round++) {
        size_t count;
        const Error *error = protect(fill_heap, &count);
        assert_true(error && is_out_of_memory(error));
        assert_in_range(count, COUNT_OF(blocks) / 2, COUNT_OF(blocks) - 1);
        size_t room = count * BLOCK_BYTES / 12;
        void *tables = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_ptr_not_equal(tables, MAP_FAILED);
        assert_int_equal(munmap(tables, room), 0);
        explicit_bzero((void *)blocks, sizeof blocks);
    }
    assert_int_equal(setrlimit(RLIMIT_DATA, &before), 0);
}

static void *collect_once(void *is_done) {
    if (!heap_enter(THIS_FRAME)) {
        collect_garbage();
        heap_leave();
    }
    *(atomic_bool *)is_done = true;
    return NULL;
}

static void do_nothing(void *context) { (void)context; }

// Warming up repeats a call until the background compiler is done, which may have to collect.
static void runs_that_do_nothing_let_another_thread_collect(void) {
    atomic_bool is_done = false;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, collect_once, &is_done), 0);
    while (!is_done)
        assert_null(protect_run(&(Stop){NULL}, do_nothing, NULL));
    assert_int_equal(pthread_join(thread, NULL), 0);
}

enum { SETTLED_COUNT = 1000, LEAF_BYTES = 4000 };

// Each settled block points into a leaf that nothing else keeps. The test hides its pointers.
static void settle_blocks(void *context) {
    uintptr_t *hidden = context;
    Settling settling = {0};
    for (int i = 0; i < SETTLED_COUNT; i++) {
        char **block = NEW(char *);
        *block = (char *)memset(allocate_data(LEAF_BYTES), i, LEAF_BYTES) + 100;
        settling_add(&settling, block);
        settling_add(&settling, *block);
        hidden[i] = ~(uintptr_t)block;
    }
    settle(&settling);
}

static void settled_blocks_keep_what_they_point_to_until_they_are_released(void) {
    static uintptr_t hidden[SETTLED_COUNT];
    Resources *resources;
    assert_null(protect_with_new_resources(&resources, settle_blocks, hidden));
    collect_garbage();
    for (int i = 0; i < 2 * SETTLED_COUNT; i++)
        *NEW(void *) = memset(allocate_data(LEAF_BYTES), 0xff, LEAF_BYTES);
    for (int i = 0; i < SETTLED_COUNT; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        assert_int_equal(**(unsigned char **)~hidden[i], i % 256);
    collect_garbage();
    size_t held = collector_bytes_in_use();
    resources_release(resources);
    collect_garbage();
    if (collector_has_lists())
        assert_true(collector_bytes_in_use() + SETTLED_COUNT * LEAF_BYTES / 2 < held);
}

RUN_TESTS(TEST(runs_that_do_nothing_let_another_thread_collect),
          TEST(settled_blocks_keep_what_they_point_to_until_they_are_released),
          TEST(a_full_heap_leaves_room_for_its_tables_and_is_used_again))
