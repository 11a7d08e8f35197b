#include "runtime/threads/pool.h"

#include "base/clock.h"

#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Waking a thread takes tens of microseconds, so one that waits spins for a few times that.
static const double SPIN_SECONDS = 200e-6;

// Some CPUs fetch cache lines in pairs.
enum { APART_BYTES = 128 };

// The parts that nobody has begun, of one thread. `threads` keeps out a worker that is still
// looking for parts of an earlier, wider job.
typedef struct Parts {
    _Alignas(uint64_t) uint16_t next;
    uint16_t end;
    uint32_t threads;
} Parts;

// Each thread of a job has one. The caller has queue 0.
typedef struct WorkQueue {
    _Alignas(APART_BYTES) _Atomic Parts parts;
    atomic_bool is_asleep;
    sem_t bell;
} WorkQueue;

// Whoever has claimed a part may read the job, which cannot end before that part does.
static struct {
    atomic_bool is_busy; // whoever sets it has queue 0, starts workers and posts the job
    int queue_count;
    PoolTask task;
    void *context;
    femode_t float_mode; // the caller's rounding and flushing to zero: MXCSR, or FPCR on AArch64
    atomic_int unfinished;
    WorkQueue queues[POOL_THREAD_LIMIT];
} pool;

// ---- Waiting

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Yields now and then, since the thread that is waited for may need this very core.
static bool spin_until(bool (*is_ready)(const WorkQueue *), const WorkQueue *queue) {
    enum { LOOKS_PER_YIELD = 256 };
    for (double deadline = 0;; sched_yield()) {
        for (int look = 0; look < LOOKS_PER_YIELD; look++, relax())
            if (is_ready(queue))
                return true;
        if (deadline == 0)
            deadline = clock_seconds() + SPIN_SECONDS;
        else if (clock_seconds() > deadline)
            return false;
    }
}

// May return early. Whoever clears another thread's `is_asleep` posts its semaphore once.
static void wait_until(bool (*is_ready)(const WorkQueue *), WorkQueue *queue) {
    if (spin_until(is_ready, queue))
        return;
    queue->is_asleep = true;
    if (is_ready(queue) && atomic_exchange(&queue->is_asleep, false))
        return;
    while (sem_wait(&queue->bell) != 0 && errno == EINTR)
        continue;
}

static void wake(WorkQueue *queue) {
    if (queue->is_asleep && atomic_exchange(&queue->is_asleep, false))
        sem_post(&queue->bell);
}

static bool has_parts(const WorkQueue *queue) {
    Parts parts = queue->parts;
    return parts.next < parts.end;
}

static bool is_finished(const WorkQueue *queue) {
    (void)queue;
    return pool.unfinished == 0;
}

// ---- Working

// The owner takes parts from the front, and others from the back. Returns -1 if none is left.
static int claim(WorkQueue *queue, uint32_t worker) {
    bool is_own = queue == &pool.queues[worker];
    Parts parts = queue->parts;
    while (parts.next < parts.end && worker < parts.threads) {
        Parts rest = parts;
        int part = is_own ? rest.next++ : --rest.end;
        if (atomic_compare_exchange_weak(&queue->parts, &parts, rest))
            return part;
    }
    return -1;
}

// Returns how many parts it ran.
static int work(uint32_t worker) {
    int count = 0;
    Parts own = pool.queues[worker].parts;
    for (uint32_t i = 0; i < own.threads; i++) {
        WorkQueue *queue = &pool.queues[(worker + i) % own.threads];
        for (int part; (part = claim(queue, worker)) >= 0;) {
            if (count++ == 0 && worker > 0)
                fesetmode(&pool.float_mode);
            pool.task(pool.context, part);
            // Once the job is over, what is left to claim is the next one's.
            if (--pool.unfinished == 0) {
                wake(&pool.queues[0]);
                return count;
            }
        }
    }
    return count;
}

static void *run_worker(void *argument) {
    WorkQueue *queue = argument;
    for (;;) {
        wait_until(has_parts, queue);
        work((uint32_t)(queue - pool.queues));
    }
    return NULL;
}

// ---- Starting

// Only the thread that forked lives on in a child.
static void forget_workers(void) { memset(&pool, 0, sizeof pool); }

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

// A thread starts with the signal mask of the one that makes it.
bool start_thread(const char *name, void *(*run)(void *argument), void *argument) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return has_started;
}

static void start_workers(int count) {
    for (; pool.queue_count < count; pool.queue_count++) {
        WorkQueue *queue = &pool.queues[pool.queue_count];
        sem_init(&queue->bell, false, 0);
        if (pool.queue_count > 0 && !start_thread("baton-worker", run_worker, queue))
            return;
    }
}

PoolTimes pool_run(PoolTask task, void *context, int threads, int parts_each) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    double start = clock_seconds();
    if (atomic_exchange(&pool.is_busy, true)) {
        for (int part = 0; part < threads * parts_each; part++)
            task(context, part);
        double end = clock_seconds();
        return (PoolTimes){start, end, end - start};
    }
    start_workers(threads);
    pool.task = task;
    pool.context = context;
    fegetmode(&pool.float_mode);
    pool.unfinished = threads * parts_each;
    for (int i = threads; i-- > 0;)
        pool.queues[i].parts = (Parts){i * parts_each, (i + 1) * parts_each, threads};
    for (int i = 1; i < threads; i++)
        wake(&pool.queues[i]);
    double own_start = clock_seconds();
    int own_parts = work(0);
    double pace = own_parts ? (clock_seconds() - own_start) / own_parts : 0;
    while (!is_finished(&pool.queues[0]))
        wait_until(is_finished, &pool.queues[0]);
    pool.is_busy = false;
    return (PoolTimes){start, clock_seconds(), pace * threads * parts_each};
}

// ---- Backing off

// Work that is cut into parts is slower, so `alone` overstates the time that it takes in one piece.
static const double WHOLE_PER_CUT = 0.9;

// Credit is capped. A few stalls do not use it up, and one late wake-up does not start a pause.
static const double MOST_SAVED = 20e-3, MOST_LOST = 0.5e-3;
static const double PAUSE_PER_LOSS = 30, LONGEST_PAUSE = 0.25;

void backoff_update(Backoff *backoff, PoolTimes times) {
    double saved = backoff->saved + WHOLE_PER_CUT * times.alone - (times.end - times.start);
    backoff->saved = fmin(saved, MOST_SAVED);
    if (saved < -MOST_LOST)
        *backoff =
            (Backoff){.resumes_at = times.end + fmin(-saved * PAUSE_PER_LOSS, LONGEST_PAUSE)};
}
