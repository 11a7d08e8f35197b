// The handler of each stopping signal is wrapped in one that calls it and then cancels the call. A
// signal that is ignored, or has its default action, is left so.
//
// `signal.signal` replaces the wrapper at any time, and only a system call would show that. So a
// watcher thread looks, once for each call that turns out long. If the wrapper is gone, a signal
// may have been missed, so the watcher cancels the call itself. It sleeps while no calls are made.
#include "python/native/signals.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { TICK_NANOSECONDS = 10000000, TICKS_BEFORE_SLEEP = 50, WRAPPERS = 4 };
static const int STOPPING[] = {SIGINT, SIGTERM, SIGALRM};

// Signals belong to the process, and so does this.
static struct {
    // One entry for each wrapper, never changed: other code may save a wrapper and restore it.
    struct sigaction wrapped[WRAPPERS];
    size_t wrapped_count;

    _Atomic(baton_control *) armed;
    atomic_int cancellers; // that may be holding `armed`
    atomic_uint signals_seen, calls_begun;

    bool has_watcher;
    atomic_bool is_watching;
    sem_t wake_watcher;
} state;

static _Thread_local enum { ROLE_UNKNOWN, ROLE_MAIN, ROLE_OTHER } role;

static void cancel_armed(void) {
    state.cancellers++;
    baton_control *control = state.armed;
    if (control)
        baton_cancel(control);
    state.cancellers--;
}

// ---- Wrappers

static void handle(const struct sigaction *wrapped, int number, siginfo_t *info, void *context) {
    if (wrapped->sa_flags & SA_SIGINFO)
        wrapped->sa_sigaction(number, info, context);
    else
        wrapped->sa_handler(number);
    state.signals_seen++;
    cancel_armed();
}

#define WRAPPER(index)                                                                             \
    static void wrapper_##index(int number, siginfo_t *info, void *context) {                      \
        handle(&state.wrapped[index], number, info, context);                                      \
    }
WRAPPER(0)
WRAPPER(1)
WRAPPER(2)
WRAPPER(3)

static void (*const WRAPPER_AT[WRAPPERS])(int, siginfo_t *, void *) = {wrapper_0, wrapper_1,
                                                                       wrapper_2, wrapper_3};

static bool has_bare_handler(int number, struct sigaction *action) {
    if (sigaction(number, NULL, action))
        return false;
    for (size_t i = 0; i < WRAPPERS; i++)
        if (action->sa_sigaction == WRAPPER_AT[i])
            return false;
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void wrap(int number, struct sigaction action) {
    size_t index = 0;
    while (index < state.wrapped_count && state.wrapped[index].sa_handler != action.sa_handler)
        index++;
    if (index == WRAPPERS)
        return; // the watcher will cancel every long call, which is slower but right
    if (index == state.wrapped_count)
        state.wrapped[state.wrapped_count++] = action;
    action.sa_sigaction = WRAPPER_AT[index];
    sigaction(number, &action, NULL);
}

void signals_refresh(void) {
    struct sigaction action;
    for (size_t i = 0; i < sizeof STOPPING / sizeof *STOPPING; i++)
        if (has_bare_handler(STOPPING[i], &action))
            wrap(STOPPING[i], action);
}

// ---- The watcher

static void cancel_if_unwrapped(void) {
    struct sigaction action;
    for (size_t i = 0; i < sizeof STOPPING / sizeof *STOPPING; i++)
        if (state.armed && has_bare_handler(STOPPING[i], &action))
            cancel_armed();
}

// Returns how many calls had begun, once none has for a while.
static unsigned watch_calls(void) {
    unsigned begun = state.calls_begun;
    for (int quiet_ticks = 0; quiet_ticks < TICKS_BEFORE_SLEEP;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
        unsigned latest = state.calls_begun;
        quiet_ticks = latest == begun ? quiet_ticks + 1 : 0;
        begun = latest;
        if (quiet_ticks == 1)
            cancel_if_unwrapped();
    }
    return begun;
}

_Noreturn static void *watch(void *Py_UNUSED(context)) {
    for (;;) {
        while (sem_wait(&state.wake_watcher))
            continue;
        unsigned begun;
        do {
            begun = watch_calls();
            state.is_watching = false;
        } while (begun != state.calls_begun && !atomic_exchange(&state.is_watching, true));
    }
}

bool start_thread(pthread_t *thread, void *(*body)(void *), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, body, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return !failure || PyErr_SetFromErrno(PyExc_OSError);
}

static bool wake_watcher(void) {
    if (!state.has_watcher) {
        pthread_t watcher;
        sem_init(&state.wake_watcher, 0, 0);
        if (!(state.has_watcher = start_thread(&watcher, watch, NULL)))
            return false;
        pthread_detach(watcher);
    }
    signals_refresh();
    if (!atomic_exchange(&state.is_watching, true))
        sem_post(&state.wake_watcher);
    return true;
}

// ---- The main thread

bool signals_arm(baton_control *control) {
    if (!state.is_watching && !wake_watcher())
        return false;
    unsigned seen = state.signals_seen;
    if (PyErr_CheckSignals())
        return false;
    state.armed = control;
    state.calls_begun++;
    // A handler may have come in between, or run for so long that the watcher went to sleep.
    if (seen != state.signals_seen || !state.is_watching)
        baton_cancel(control);
    return true;
}

void signals_disarm(void) {
    state.armed = NULL;
    while (state.cancellers)
        sched_yield();
}

// In a child, the thread that forked is the main one, and the only one.
static void after_fork(void) {
    role = ROLE_MAIN;
    state.armed = NULL;
    state.cancellers = 0;
    state.has_watcher = false;
    state.is_watching = false;
}

bool signals_prepare(void) { return !pthread_atfork(NULL, NULL, after_fork) || PyErr_NoMemory(); }

bool is_main_thread(void) {
    if (role == ROLE_UNKNOWN)
        role = gettid() == getpid() ? ROLE_MAIN : ROLE_OTHER;
    return role == ROLE_MAIN;
}
