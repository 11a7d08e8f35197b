#include "runtime/threads/deadline.h"

#include "base/clock.h"
#include "runtime/threads/pool.h"

#include <math.h>
#include <pthread.h>

static struct Watch {
    pthread_mutex_t lock;
    pthread_cond_t bell;
    Deadline *deadlines;
    double wakes_at;
    bool has_started;
} watch = {PTHREAD_MUTEX_INITIALIZER, .bell = PTHREAD_COND_INITIALIZER};

// Returns the next time to look.
static double enforce_deadlines(void) {
    enum { LONGEST_SLEEP = 3600 };
    double now = clock_seconds(), next = now + LONGEST_SLEEP;
    for (const Deadline *deadline = watch.deadlines; deadline; deadline = deadline->next)
        if (deadline->time <= now)
            atomic_compare_exchange_strong(&deadline->stop->reason, &(const char *){NULL},
                                           deadline->reason);
        else
            next = fmin(next, deadline->time);
    return next;
}

static void *keep_watch(void *unused) {
    pthread_mutex_lock(&watch.lock);
    for (;;) {
        double seconds, fraction = modf(watch.wakes_at = enforce_deadlines(), &seconds);
        pthread_cond_clockwait(&watch.bell, &watch.lock, CLOCK_MONOTONIC,
                               &(struct timespec){(time_t)seconds, (long)(fraction * 1e9)});
    }
    return unused;
}

// Only the thread that forked lives on in a child.
static void forget_watch(void) {
    watch = (struct Watch){PTHREAD_MUTEX_INITIALIZER, .bell = PTHREAD_COND_INITIALIZER};
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_watch); }

void deadline_set(Deadline *deadline) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&watch.lock);
    bool has_started = watch.has_started =
        watch.has_started || start_thread("baton-timer", keep_watch, NULL);
    if (has_started) {
        deadline->next = watch.deadlines;
        watch.deadlines = deadline;
    }
    if (deadline->time < watch.wakes_at)
        pthread_cond_signal(&watch.bell);
    pthread_mutex_unlock(&watch.lock);
    if (!has_started)
        fail(NOWHERE, "cannot start the thread that limits a call's time");
}

void deadline_clear(Deadline *deadline) {
    pthread_mutex_lock(&watch.lock);
    Deadline **link = &watch.deadlines;
    while (*link && *link != deadline)
        link = &(*link)->next;
    if (*link)
        *link = deadline->next;
    pthread_mutex_unlock(&watch.lock);
}
