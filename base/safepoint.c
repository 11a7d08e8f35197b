#include "base/safepoint.h"

#include "base/collector.h"
#include "base/settled.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

typedef struct Thread {
    Allocator allocator;   // first, so that `own_allocator` leads here
    atomic_bool is_active; // it has entered the heap, and is not at a safepoint
    int entries, lock_depths[LOCK_COUNT];
    char *stack_base, *stack_top; // the part of its stack to search; NULL outside the heap
    struct Thread *next;
    bool is_aside; // it is not active because of `memory_aside`
} Thread;

// The collecting thread holds `collection_lock` throughout, so paused threads wait on that lock.
static struct {
    pthread_mutex_t collection_lock, pause_lock; // taken in this order, after any Lock
    pthread_cond_t has_paused;                   // signalled by a thread that becomes inactive
    Thread *threads;                             // under `collection_lock`
    pthread_key_t key;
    const char *obstacle;
} registry = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
              .has_paused = PTHREAD_COND_INITIALIZER};

atomic_bool safepoint_is_requested;
_Thread_local Allocator *own_allocator;

static Thread *own_thread(void) { return (Thread *)own_allocator; }

// ---- Pausing

// A thread writes `is_active` and then reads `safepoint_is_requested`, and the collecting thread
// does the reverse. So at least one of them sees what the other wrote, and neither is missed.
static void deactivate(Thread *self) {
    self->is_active = false;
    if (!safepoint_is_requested)
        return;
    pthread_mutex_lock(&registry.pause_lock);
    pthread_cond_signal(&registry.has_paused);
    pthread_mutex_unlock(&registry.pause_lock);
}

static void activate(Thread *self) {
    self->is_active = true;
    if (!safepoint_is_requested)
        return;
    deactivate(self);
    pthread_mutex_lock(&registry.collection_lock);
    self->is_active = true;
    pthread_mutex_unlock(&registry.collection_lock);
}

__attribute__((noinline)) static void run_paused(Thread *self, void (*body)(void *),
                                                 void *context) {
    self->stack_top = __builtin_frame_address(0);
    self->is_aside = true;
    deactivate(self);
    body(context);
    activate(self);
    self->is_aside = false;
}

__attribute__((noinline)) void memory_aside(void (*body)(void *context), void *context) {
    Thread *self = own_thread();
    if (!self || !self->is_active) {
        body(context);
        return;
    }
    __builtin_unwind_init(); // puts the registers on the stack
    run_paused(self, body, context);
    __asm__ volatile("" : : "r"(context)); // and this keeps them there, where a tail call would not
}

void memory_reenter(void (*body)(void *context), void *context) {
    Thread *self = own_thread();
    if (!self || !self->is_aside) {
        body(context);
        return;
    }
    void *stack_top = self->stack_top;
    activate(self);
    body(context);
    self->stack_top = stack_top;
    self->is_aside = true;
    deactivate(self);
}

static void do_nothing(void *context) { (void)context; }

void safepoint_pause(void) { memory_aside(do_nothing, NULL); }

// ---- Stopping

// The caller holds the collection_lock.
static void stop_others(void) {
    safepoint_is_requested = true;
    pthread_mutex_lock(&registry.pause_lock);
    for (const Thread *thread = registry.threads; thread; thread = thread->next)
        while (thread != own_thread() && thread->is_active)
            pthread_cond_wait(&registry.has_paused, &registry.pause_lock);
    pthread_mutex_unlock(&registry.pause_lock);
}

static void resume_others(void) {
    safepoint_is_requested = false;
    pthread_mutex_unlock(&registry.collection_lock);
}

static void mark_roots(void) {
    mark_settled();
    for (Thread *thread = registry.threads; thread; thread = thread->next) {
        memset(thread->allocator.lists, 0, sizeof thread->allocator.lists);
        collector_mark(&thread->allocator.exhausted, &thread->allocator.exhausted + 1);
        if (thread->stack_top)
            collector_mark(thread->stack_top, thread->stack_base);
    }
}

static void collect(void *releases) {
    pthread_mutex_lock(&registry.collection_lock);
    stop_others();
    (*(bool *)releases ? collector_run_and_release : collector_run)();
    resume_others();
}

void collect_garbage(void) { memory_aside(collect, &(bool){false}); }
void collect_and_release(void) { memory_aside(collect, &(bool){true}); }

// ---- Locks

typedef struct LockState {
    pthread_mutex_t mutex;
    atomic_int waiters;
} LockState;

static LockState locks[LOCK_COUNT] = {{.mutex = PTHREAD_MUTEX_INITIALIZER},
                                      {.mutex = PTHREAD_MUTEX_INITIALIZER},
                                      {.mutex = PTHREAD_MUTEX_INITIALIZER}};

static bool holds(Lock lock) { return own_thread() && own_thread()->lock_depths[lock]; }

static void take_lock(void *context) {
    LockState *lock = context;
    lock->waiters++;
    pthread_mutex_lock(&lock->mutex);
    lock->waiters--;
}

void with_lock(Lock lock, void (*body)(void *context), void *context) {
    int *depth = &own_thread()->lock_depths[lock];
    if (!(*depth)++)
        memory_aside(take_lock, &locks[lock]);
    Error *error = protect(body, context);
    if (!--*depth)
        pthread_mutex_unlock(&locks[lock].mutex);
    if (error)
        raise_error(error);
}

static void let_waiters_pass(void *context) {
    while (((LockState *)context)->waiters)
        sched_yield();
}

void yield_lock(Lock lock) { memory_aside(let_waiters_pass, &locks[lock]); }

void await_lock(Lock lock) {
    if (holds(lock))
        return;
    memory_aside(take_lock, &locks[lock]);
    pthread_mutex_unlock(&locks[lock].mutex);
}

// ---- Forks. All threads are paused first, so the child inherits a consistent heap.

static void before_fork(void) {
    for (Lock lock = 0; lock < LOCK_COUNT; lock++)
        if (!holds(lock))
            memory_aside(take_lock, &locks[lock]);
    // An active thread must not wait for the collection_lock, whose holder may be waiting for it.
    for (; pthread_mutex_trylock(&registry.collection_lock) != 0; sched_yield())
        safepoint_poll();
    stop_others();
    pthread_mutex_lock(&registry.pause_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&registry.pause_lock);
    resume_others();
    for (Lock lock = 0; lock < LOCK_COUNT; lock++)
        if (!holds(lock))
            pthread_mutex_unlock(&locks[lock].mutex);
}

static void after_fork_in_child(void) {
    registry.threads = own_thread();
    if (registry.threads)
        registry.threads->next = NULL;
    for (Lock lock = 0; lock < LOCK_COUNT; lock++)
        locks[lock].waiters = 0;
    after_fork();
}

// ---- Registering threads

static void forget_thread(void *thread) {
    pthread_mutex_lock(&registry.collection_lock);
    Thread **link = &registry.threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = (*link)->next;
    pthread_mutex_unlock(&registry.collection_lock);
    free(thread);
    own_allocator = NULL;
}

static void initialise(void) {
    registry.obstacle = collector_start(mark_roots);
    if (!registry.obstacle && (pthread_key_create(&registry.key, forget_thread) ||
                               pthread_atfork(before_fork, after_fork, after_fork_in_child)))
        registry.obstacle = OUT_OF_MEMORY;
}

static const char *add_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    if (registry.obstacle)
        return registry.obstacle;
    Thread *self = calloc(1, sizeof *self);
    if (!self || pthread_setspecific(registry.key, self)) {
        free(self);
        return OUT_OF_MEMORY;
    }
    pthread_mutex_lock(&registry.collection_lock);
    self->next = registry.threads;
    registry.threads = self;
    pthread_mutex_unlock(&registry.collection_lock);
    own_allocator = &self->allocator;
    stack_measure();
    return NULL;
}

const char *heap_enter(void *stack_base) {
    const char *obstacle = own_allocator ? NULL : add_thread();
    if (obstacle)
        return obstacle;
    Thread *self = own_thread();
    if (self->entries && !self->is_active)
        return "Baton cannot be called from inside one of its own calls";
    if (self->entries++)
        return NULL;
    activate(self);
    self->stack_base = stack_base;
    return NULL;
}

void heap_leave(void) {
    Thread *self = own_thread();
    if (--self->entries)
        return;
    self->stack_top = NULL;
    deactivate(self);
}
