// After a signal has cancelled a call, Python's handlers run. If none raises, the call starts
// again, which a pure function allows. It does so on a thread of its own while the main thread
// serves signals, so no call starts more than twice.
#include "python/native/job.h"

#include "python/native/signals.h"

#include <time.h>

typedef struct Attempt {
    const Job *job;
    baton_control *control;
    void *result;
    baton_error *error;
} Attempt;

static void *make_attempt(void *context) {
    Attempt *attempt = context;
    attempt->result = attempt->job->run(attempt->job, attempt->control, &attempt->error);
    return NULL;
}

static void attempt_here(Attempt *attempt) {
    PyThreadState *thread = PyEval_SaveThread();
    make_attempt(attempt);
    PyEval_RestoreThread(thread);
}

static void attempt_armed(Attempt *attempt) {
    if (signals_arm(attempt->control)) {
        attempt_here(attempt);
        signals_disarm();
    }
}

static bool has_ended(pthread_t helper) {
    enum { PAUSE_NANOSECONDS = 10000000, SECOND = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PAUSE_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + PAUSE_NANOSECONDS) % SECOND;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_joined = !pthread_timedjoin_np(helper, NULL, &until);
    PyEval_RestoreThread(thread);
    return is_joined;
}

static void attempt_aside(Attempt *attempt) {
    pthread_t helper;
    if (PyErr_CheckSignals() || !start_thread(&helper, make_attempt, attempt))
        return;
    while (!has_ended(helper))
        if (!PyErr_Occurred() && PyErr_CheckSignals())
            baton_cancel(attempt->control);
}

// With a control of its own.
static void attempt_limited(Attempt *attempt, double seconds, void (*how)(Attempt *)) {
    attempt->control = baton_control_new(seconds, attempt->job->bytes, &attempt->error);
    if (attempt->control)
        how(attempt);
    baton_control_free(attempt->control);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void *run_job(const Job *job) {
    Attempt attempt = {.job = job};
    double deadline = job->seconds ? now() + job->seconds : 0;
    if (is_main_thread())
        attempt_limited(&attempt, job->seconds, attempt_armed);
    else if (job->seconds || job->bytes)
        attempt_limited(&attempt, job->seconds, attempt_here);
    else
        attempt_here(&attempt);
    if (attempt.error && attempt.error->cause == BATON_CANCELLED) {
        baton_error_free(attempt.error);
        attempt.error = NULL;
        signals_refresh();
        attempt_limited(&attempt, deadline ? fmax(deadline - now(), 1e-9) : 0, attempt_aside);
    }
    if (!PyErr_Occurred())
        return attempt.result ? attempt.result : raise_error(attempt.error);
    baton_error_free(attempt.error);
    job->discard(attempt.result);
    return NULL;
}
