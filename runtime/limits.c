#include "runtime/limits.h"

static _Thread_local Stop *running;

Error *protect_run(Stop *stop, void (*body)(void *context), void *context) {
    Stop *outer = running;
    running = stop;
    Error *error = protect(body, context);
    running = outer;
    return error;
}

void stop_poll_running(void) {
    if (running)
        stop_poll(running);
}

bool stop_is_asked(void) { return running && running->reason; }
