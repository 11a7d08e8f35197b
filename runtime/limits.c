#include "runtime/limits.h"

#include "runtime/draws.h"

static _Thread_local Stop *running;

Error *protect_run(Stop *stop, void (*body)(void *context), void *context) {
    safepoint_poll(); // a run may have no other, and be repeated until another thread is done
    Stop *outer = running;
    running = stop;
    Draws own, *outer_draws = draws_begin(&own);
    Error *error = protect(body, context);
    draws_end(outer_draws);
    running = outer;
    return error;
}

void stop_poll_running(void) {
    if (running)
        stop_poll(running);
}

bool stop_is_asked(void) { return running && running->reason; }
