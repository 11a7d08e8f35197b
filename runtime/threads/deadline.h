// Stops runs that take too long. One thread keeps watch for the whole process; it starts on first
// need, takes no signals, and sleeps until the earliest deadline.
#pragma once

#include "runtime/limits.h"

typedef struct Deadline {
    Stop *stop;
    const char *reason;
    double time; // by `clock_seconds`
    struct Deadline *next;
} Deadline;

// From that time on, `stop` has the reason, unless it had another. Fails if no thread can start.
void deadline_set(Deadline *deadline);

// Must follow `deadline_set`, whether or not the time has come.
void deadline_clear(Deadline *deadline);
