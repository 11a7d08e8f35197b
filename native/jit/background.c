#include "native/jit/background.h"

#include "base/clock.h"
#include "base/safepoint.h"
#include "runtime/threads/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// LLVM aborts the process when it runs out of memory. So an order is filled only if this much
// address space is to be had, of which the arena keeps its part meanwhile.
enum { ARENA_BYTES = 256 << 20, HEADROOM_BYTES = 512 << 20 };

static struct {
    Order **queue; // a root, under LOCK_ORDERS
    atomic_bool is_running, is_exiting;
} background;

// ---- Exit and fork

static void finish_kernel_in_hand(void) {
    background.is_exiting = true;
    await_lock(LOCK_COMPILER);
}

static void finish_for_thread(void *nothing) {
    (void)nothing;
    finish_kernel_in_hand();
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): it is the C library's
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *address_in_library);

static void forget_thread(void) { background.is_running = false; }

// `exit` runs its handlers newest first, and LLVM adds its destructors as it goes. But before them
// all come the destructors of the exiting thread, which is mostly the main one.
static void watch_exit_and_fork(void) {
    static bool is_watching, is_watching_main_thread;
    if (!is_watching)
        is_watching = !atexit(finish_kernel_in_hand) && !pthread_atfork(NULL, NULL, forget_thread);
    if (!is_watching_main_thread && gettid() == getpid())
        is_watching_main_thread = !__cxa_thread_atexit_impl(finish_for_thread, NULL, &background);
}

// ---- The thread

static void close_order(Order *order) {
    resources_release(order->codegen->resources);
    order->source = (KernelSource){0};
    order->is_done = true;
    order->codegen->open_orders--;
}

static void take_hottest(void *context) {
    Order **hottest = background.queue;
    for (Order **link = hottest; *link; link = &(*link)->next)
        hottest = (*link)->heat >= (*hottest)->heat ? link : hottest;
    Order *order = *(Order **)context = background.is_exiting ? NULL : *hottest;
    if (!order) {
        background.is_running = background.is_exiting;
        return;
    }
    *hottest = order->next;
    order->next = NULL;
}

typedef struct Filling {
    Order *order;
    Arena arena;
} Filling;

static void compile_order(void *context) {
    Filling *filling = context;
    Order *order = filling->order;
    double start = clock_seconds();
    order->entry = codegen_compile(order->codegen, order->source, &filling->arena);
    order->seconds = clock_seconds() - start;
}

static void fill(Order *order) {
    char *start = mmap(NULL, ARENA_BYTES + HEADROOM_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return;
    munmap(start + ARENA_BYTES, HEADROOM_BYTES);
    protect(compile_order, &(Filling){order, {start, start, start + ARENA_BYTES}});
    munmap(start, ARENA_BYTES);
    // For an exit on another thread than the main one, this comes before most of LLVM's handlers.
    static bool has_compiled;
    has_compiled = has_compiled || !atexit(finish_kernel_in_hand);
}

// It is under LOCK_COMPILER, so a fork finds each order either waiting or done.
static void fill_next(void *context) {
    with_lock(LOCK_ORDERS, take_hottest, context);
    Order *order = *(Order **)context;
    if (!order)
        return;
    if (!order->codegen->is_abandoned || !*order->codegen->is_abandoned)
        fill(order);
    close_order(order);
}

static void fill_all(void *context) {
    (void)context;
    Order *order;
    do {
        yield_lock(LOCK_COMPILER);
        with_lock(LOCK_COMPILER, fill_next, &order);
    } while (order);
}

static void *run_compiler(void *argument) {
    if (heap_enter(THIS_FRAME)) {
        background.is_running = false;
        return NULL;
    }
    protect(fill_all, argument);
    heap_leave();
    return NULL;
}

static void start_compiler(void *context) {
    (void)context;
    if (background.is_running || !*background.queue)
        return;
    watch_exit_and_fork();
    background.is_running = start_thread("baton-compiler", run_compiler, NULL);
    for (Order *order; !background.is_running && (order = *background.queue);) {
        *background.queue = order->next;
        close_order(order);
    }
}

// ---- Orders

typedef struct Placing {
    const char *name;
    Order *order;
} Placing;

static void place_order(void *context) {
    Placing *placing = context;
    Order *order = placing->order;
    Codegen *codegen = order->codegen;
    Order *known = map_get(&codegen->orders, placing->name);
    if (known) {
        placing->order = known;
        return;
    }
    if (!background.queue)
        background.queue = allocate_root(sizeof(Order *));
    map_set(&codegen->orders, placing->name, order);
    resources_retain(codegen->resources);
    codegen->order_count++;
    codegen->open_orders++;
    order->next = *background.queue;
    *background.queue = order;
    start_compiler(NULL);
}

Order *order_kernel(Codegen *codegen, uint64_t key, KernelSource source) {
    Placing placing = {string_format("%016llx", (unsigned long long)key),
                       NEW_WITH(Order, .codegen = codegen, .source = source)};
    with_lock(LOCK_ORDERS, place_order, &placing);
    return placing.order;
}

bool order_poll(Order *order, double nanoseconds) {
    if (order->is_done)
        return true;
    double heat = atomic_load_explicit(&order->heat, memory_order_relaxed);
    atomic_store_explicit(&order->heat, heat + nanoseconds, memory_order_relaxed);
    if (!background.is_running)
        with_lock(LOCK_ORDERS, start_compiler, NULL);
    return false;
}
