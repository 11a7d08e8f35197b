// What stops a run that would not stop by itself. Both executors obey it.
#pragma once

#include "base/safepoint.h"

// How many calls that are not tail calls may be in progress.
enum { CALL_DEPTH_LIMIT = 2000000 };

_Noreturn static inline void fail_call_depth(void) {
    fail(NOWHERE, "recursion is deeper than the limit of %d calls", CALL_DEPTH_LIMIT);
}

// Another thread or a signal handler stores a reason here, such as "interrupted". The executor
// looks at every call and every iteration of a loop, and fails with that message.
typedef struct Stop {
    _Atomic(const char *) reason;
} Stop;

// `protect`, for an executor's run. Inside it, `stop_poll_running` looks at `stop`.
Error *protect_run(Stop *stop, void (*body)(void *context), void *context);

// For an operator whose work can be far more than the size of its operands.
void stop_poll_running(void);

// Whether that would fail, for code that must not.
bool stop_is_asked(void);

static inline void stop_poll(Stop *stop) {
    const char *reason = atomic_load_explicit(&stop->reason, memory_order_relaxed);
    if (reason)
        fail(NOWHERE, "%s", reason);
    safepoint_poll();
}
