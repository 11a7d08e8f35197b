#include "base/collector.h"

#ifdef BATON_USE_MALLOC

#include <stdlib.h>

const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__asan_default_options(void) { // NOLINT
    return "detect_leaks=0:allocator_may_return_null=1";
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
const char *collector_start(void (*mark_roots)(void)) { return NULL; }
void collector_mark(void *low, void *high) {}
void collector_add_roots(void *low, void *high) {}
void collector_run(void) {}
bool collector_has_lists(void) { return false; }
void *collector_blocks(size_t bytes, BlockKind kind) { return NULL; }
bool collector_has(const void *address) { return false; }
size_t collector_bytes_in_use(void) { return 0; }
void collector_free_root(void *block) { free(block); }

void *collector_block(size_t bytes, BlockKind kind) {
    return kind == BLOCK_DATA ? malloc(bytes ? bytes : 1) : calloc(1, bytes ? bytes : 1);
}

#else

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <signal.h>
#include <stdatomic.h>

// Starting, it takes over two signals with which to stop the threads that it knows.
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
// it next finds a fresh page for small blocks. So some pages are kept in hand for that.
static atomic_bool has_failed;
static void *pages_in_hand;

static void *noting_failure(void *block) {
    if (!block)
        has_failed = true;
    return block;
}

static void keep_pages_in_hand(void) {
    enum { BYTES = 12000 };
    if (!pages_in_hand)
        pages_in_hand = noting_failure(GC_malloc_uncollectable(BYTES));
}

static bool forget_failure(void) {
    enum { TWO_TO_A_PAGE = 2000 };
    GC_free(pages_in_hand);
    pages_in_hand = NULL;
    for (int i = 0; i < 3; i++)
        if (!GC_generic_malloc(TWO_TO_A_PAGE, GC_I_PTRFREE))
            return false;
    has_failed = false;
    return true;
}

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
    keep_pages_in_hand();
    return NULL;
}

void collector_mark(void *low, void *high) { GC_push_all_eager(low, high); }
void collector_add_roots(void *low, void *high) { GC_add_roots(low, high); }

void collector_run(void) {
    if (has_failed && !forget_failure())
        return;
    GC_enable();
    GC_gcollect();
    GC_disable();
    keep_pages_in_hand();
}

static int number_of(BlockKind kind) { return kind == BLOCK_DATA ? GC_I_PTRFREE : GC_I_NORMAL; }

// GC_malloc would use the lists of a registered thread.
void *collector_block(size_t bytes, BlockKind kind) {
    return noting_failure(kind == BLOCK_ROOT ? GC_malloc_uncollectable(bytes)
                                             : GC_generic_malloc(bytes, number_of(kind)));
}

void collector_free_root(void *block) { GC_free(block); }

bool collector_has_lists(void) { return true; }

void *collector_blocks(size_t bytes, BlockKind kind) {
    void *list;
    GC_generic_malloc_many(bytes, number_of(kind), &list);
    return noting_failure(list);
}

bool collector_has(const void *address) { return GC_is_heap_ptr(address); }

size_t collector_bytes_in_use(void) {
    GC_word heap, free;
    GC_get_heap_usage_safe(&heap, &free, NULL, NULL, NULL);
    return heap - free;
}

#endif
