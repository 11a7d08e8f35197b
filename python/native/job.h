// Runs a call without the GIL, so that Ctrl-C ends it.
#pragma once

#include "python/native/bridge.h"

// It may be run twice, and on another thread. It touches no Python object.
typedef struct Job {
    void *(*run)(const struct Job *job, baton_control *control, baton_error **error);
    void (*discard)(void *result);
    double seconds; // 0 is no limit
    size_t bytes;
} Job;

// Returns what `run` does.
void *run_job(const Job *job);
