// The heap, when the system limits the memory of the process.
#include "base/collector.h"
#include "tests/support/testing.h"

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

RUN_TESTS(TEST(a_full_heap_leaves_room_for_its_tables_and_is_used_again))
