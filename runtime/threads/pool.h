// The process's one pool of worker threads.
//
// Workers start on first need, spin briefly after a job and then sleep. They take no signals and
// are unknown to the collector, so a task must neither allocate nor fail. A forked child starts
// workers of its own.
#pragma once

#include <stdbool.h>

// Starts a detached thread that takes no signals, and says whether that worked.
bool start_thread(const char *name, void *(*run)(void *argument), void *argument);

enum { POOL_THREAD_LIMIT = 256, POOL_PARTS_EACH_LIMIT = 64 };

typedef void (*PoolTask)(void *context, int part);

// `start` and `end` are readings of `clock_seconds`.
typedef struct PoolTimes {
    double start, end;
    double alone; // the seconds that the caller would have taken for all parts, at its own pace
} PoolTimes;

// Runs `task` once for each of `threads * parts_each` parts, on at most `threads` threads, and
// returns when all have ended. The caller is one of those threads, and the others take on its
// floating-point mode.
//
// The nth thread starts on the nth run of `parts_each` parts, so it meets the same data in job
// after job. Then it takes parts that others have not begun. So nobody waits for a worker that is
// late or could not be started, and a caller that finds the pool busy does all parts itself.
PoolTimes pool_run(PoolTask task, void *context, int threads, int parts_each);

// Where other programs keep the cores busy, a worker that is descheduled in the middle of a part
// costs more than it saves. A Backoff sums the time that parallel jobs have saved. After a net loss
// its owner should run on one thread until `resumes_at`. All zeros is a new one.
typedef struct Backoff {
    double saved;      // in seconds
    double resumes_at; // by `clock_seconds`
} Backoff;

void backoff_update(Backoff *backoff, PoolTimes times);
