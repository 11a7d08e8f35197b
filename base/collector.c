#include "base/collector.h"

#ifdef BATON_USE_MALLOC

#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier): every sanitizer has them
int __sanitizer_get_ownership(const volatile void *block);
size_t __sanitizer_get_allocated_size(const volatile void *block);
// NOLINTEND(bugprone-reserved-identifier)

const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__asan_default_options(void) { // NOLINT
    return "detect_leaks=0:allocator_may_return_null=1";
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
const char *collector_start(void (*mark_roots)(void)) { return NULL; }
void collector_mark(void *low, void *high) {}
void collector_add_roots(void *low, void *high) {}
void collector_keep_unsearched(const void *const *blocks, size_t count) {}
bool collector_may_hold(const void *word) { return false; }
size_t collector_block_bytes(const void *block) {
    return __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;
}
void collector_run(void) {}
void collector_run_and_release(void) {}
size_t collector_bytes_held(void) { return 0; }
bool collector_has_lists(void) { return false; }
void *collector_blocks(size_t bytes, BlockKind kind) { return NULL; }
size_t collector_bytes_in_use(void) { return 0; }
void collector_free_root(void *block) { free(block); }

void *collector_block(size_t bytes, BlockKind kind) {
    return kind == BLOCK_DATA ? malloc(bytes ? bytes : 1) : calloc(1, bytes ? bytes : 1);
}

#else

#include "base/error.h"

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

// GC_INIT installs handlers for the two signals with which libgc stops registered threads. No
// thread stays registered here, so the host's handlers and mask are put back.
static void start_without_signals(void) {
    int numbers[] = {GC_get_suspend_signal(), GC_get_thr_restart_signal()};
    struct sigaction actions[2];
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int i = 0; i < 2; i++)
        sigaction(numbers[i], NULL, &actions[i]);
    GC_INIT();
    GC_allow_register_threads(); // which makes it lock
    GC_unregister_my_thread();
    for (int i = 0; i < 2; i++)
        sigaction(numbers[i], &actions[i], NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

// Once an allocation has failed, libgc's collections crash on a thread that it does not know, until
// it next hands out a page. So one is given back and taken again, which a full heap allows too.
static bool forget_failures(void) {
    enum { ONE_TO_A_PAGE = 3000 };
    static void *page;
    GC_free(page);
    page = GC_malloc_uncollectable(ONE_TO_A_PAGE);
    return page;
}

// To libgc a limit of 0 means no limit, so this is the lowest.
static void forbid_growth(void) { GC_set_max_heap_size(1); }

const char *collector_start(void (*mark_roots)(void)) {
    if (GC_is_init_called())
        return "this process already uses libgc, which Baton cannot share";
    GC_set_markers_count(1);
    GC_set_all_interior_pointers(1);
    GC_set_warn_proc(GC_ignore_warn_proc);
    // Shared libraries hold none of our pointers, and LLVM's data would take longest to search.
    GC_set_no_dls(1);
    start_without_signals();
    GC_set_push_other_roots(mark_roots);
    GC_disable();
    forbid_growth();
    return forget_failures() ? NULL : OUT_OF_MEMORY;
}

void collector_mark(void *low, void *high) { GC_push_all_eager(low, high); }
void collector_add_roots(void *low, void *high) { GC_add_roots(low, high); }

void collector_keep_unsearched(const void *const *blocks, size_t count) {
    for (size_t i = 0; i < count; i++)
        GC_set_mark_bit(blocks[i]);
}

size_t collector_block_bytes(const void *block) {
    return GC_base((void *)block) == block ? GC_size(block) : 0;
}

bool collector_may_hold(const void *word) {
    return (uintptr_t)word > UINT16_MAX && GC_is_heap_ptr(word);
}

static void run(void (*collect)(void)) {
    if (!forget_failures())
        return;
    GC_enable();
    collect();
    GC_disable();
}

void collector_run(void) { run(GC_gcollect); }

// libgc gives a page back only if two collections have passed since it was freed.
void collector_run_and_release(void) {
    for (int i = 0; i < 3; i++)
        run(GC_gcollect_and_unmap);
}

size_t collector_bytes_held(void) { return GC_get_heap_size(); }

static int number_of(BlockKind kind) { return kind == BLOCK_DATA ? GC_I_PTRFREE : GC_I_NORMAL; }

// Not GC_malloc, which needs the thread-local free lists that only a registered thread has.
static void *take_block(size_t bytes, BlockKind kind) {
    return kind == BLOCK_ROOT ? GC_malloc_uncollectable(bytes)
                              : GC_generic_malloc(bytes, number_of(kind));
}

static size_t heap_bytes(void) {
    GC_word mapped, unmapped;
    GC_get_heap_usage_safe(&mapped, NULL, &unmapped, NULL, NULL);
    return mapped + unmapped;
}

static bool system_would_give(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

// libgc corrupts its heap if the system refuses memory for its tables, which take up to a twelfth
// of each page's size. So the heap grows only here, and only while that leaves room for them.
static void *grow_for_block(size_t bytes, BlockKind kind) {
    enum { MOST_SLACK = 16 << 20, LEAST_SLACK = 128 << 10, TABLE_SHARE = 10, MARGIN = 1 << 20 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (bytes > SIZE_MAX / 2)
        return NULL;
    pthread_mutex_lock(&lock);
    void *block = NULL;
    for (size_t slack = MOST_SLACK; !block && slack >= LEAST_SLACK;) {
        size_t before = heap_bytes(), after = before + bytes + slack;
        if (system_would_give(after - before + after / TABLE_SHARE + MARGIN))
            GC_set_max_heap_size(after);
        block = take_block(bytes, kind);
        forbid_growth();
        // It may grow and still fail, since it avoids pages that stray words seem to point to.
        if (heap_bytes() == before)
            slack /= 2;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

void *collector_block(size_t bytes, BlockKind kind) {
    void *block = take_block(bytes, kind);
    return block ? block : grow_for_block(bytes, kind);
}

void collector_free_root(void *block) { GC_free(block); }

bool collector_has_lists(void) { return true; }

void *collector_blocks(size_t bytes, BlockKind kind) {
    void *list;
    GC_generic_malloc_many(bytes, number_of(kind), &list);
    return list;
}

size_t collector_bytes_in_use(void) {
    GC_word heap, free;
    GC_get_heap_usage_safe(&heap, &free, NULL, NULL, NULL);
    return heap - free;
}

#endif
