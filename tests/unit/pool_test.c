// The pool of worker threads. A test that needs a worker waits for one, so none depends on timing.
#include "runtime/threads/pool.h"
#include "tests/support/testing.h"

#include <dirent.h>
#include <float.h>
#include <fpu_control.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_THREADS = 4, MOST_PARTS = MOST_THREADS * POOL_PARTS_EACH_LIMIT };

// Plain memory, so that ThreadSanitizer checks the order that the pool promises.
typedef struct Tally {
    int runs[MOST_PARTS];
    pthread_t threads[MOST_PARTS];
} Tally;

static void count_part(void *context, int part) {
    Tally *tally = context;
    tally->runs[part]++;
    tally->threads[part] = pthread_self();
}

static int distinct_threads(const Tally *tally, int parts) {
    int count = 0;
    for (int part = 0; part < parts; part++) {
        int first = 0;
        while (!pthread_equal(tally->threads[first], tally->threads[part]))
            first++;
        count += first == part;
    }
    return count;
}

// Jobs of changing width follow each other closely, and now and then after the workers fell asleep.
static bool jobs_are_sound(void) {
    for (int job = 0; job < 20000; job++) {
        int threads = MOST_THREADS - job % MOST_THREADS,
            each = 1 + job % 7 * (job % 5 == 0 ? 9 : 1);
        Tally tally = {0};
        pool_run(count_part, &tally, threads, each);
        for (int part = 0; part < MOST_PARTS; part++)
            if (tally.runs[part] != (part < threads * each))
                return false;
        if (distinct_threads(&tally, threads * each) > threads)
            return false;
        if (job % 1000 == 0)
            usleep(1000);
    }
    return true;
}

static void every_part_runs_once(void) { assert_true(jobs_are_sound()); }

static void *call_pool(void *is_sound) {
    *(bool *)is_sound = jobs_are_sound();
    return NULL;
}

static void callers_may_compete(void) {
    pthread_t other;
    bool is_sound = false;
    assert_int_equal(pthread_create(&other, NULL, call_pool, &is_sound), 0);
    bool is_own_sound = jobs_are_sound();
    pthread_join(other, NULL);
    assert_true(is_sound && is_own_sound);
}

// Each part waits for all the others to begin, so each has a thread of its own.
typedef struct Meeting {
    int size;
    atomic_int arrivals;
    sigset_t masks[MOST_THREADS];
    bool flushes[MOST_THREADS];
} Meeting;

static void meet(void *context, int part) {
    Meeting *meeting = context;
    pthread_sigmask(SIG_SETMASK, NULL, &meeting->masks[part]);
    volatile float tiny = FLT_MIN;
    tiny /= 2;
    meeting->flushes[part] = tiny == 0;
    for (meeting->arrivals++; meeting->arrivals < meeting->size;)
        sched_yield();
}

static void workers_take_no_signals(void) {
    Meeting meeting = {.size = 3};
    pool_run(meet, &meeting, 3, 1);
    int listeners = 0;
    for (int part = 0; part < 3; part++)
        listeners += !sigismember(&meeting.masks[part], SIGINT);
    assert_int_equal(listeners, 1);
}

static void toggle_flush_to_zero(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() ^ 1U << 15);
#else
    fpu_control_t control;
    _FPU_GETCW(control);
    _FPU_SETCW(control ^ 1U << 24);
#endif
}

static void workers_flush_to_zero_when_the_caller_does(void) {
    for (int job = 0; job < 4; job++, toggle_flush_to_zero()) {
        Meeting meeting = {.size = 3};
        pool_run(meet, &meeting, 3, 1);
        for (int part = 0; part < 3; part++)
            assert_int_equal(meeting.flushes[part], job % 2);
    }
}

static void run_inner_job(void *tallies, int part) {
    pool_run(count_part, (Tally *)tallies + part, 3, 2);
}

static void a_busy_pool_leaves_the_caller_alone(void) {
    Tally tallies[2] = {0};
    pool_run(run_inner_job, tallies, 2, 1);
    for (int i = 0; i < 2; i++) {
        assert_memory_equal(tallies[i].runs, ((int[]){1, 1, 1, 1, 1, 1, 0}), 7 * sizeof(int));
        assert_int_equal(distinct_threads(&tallies[i], 6), 1);
    }
}

enum { STALL_PARTS = 8 };

typedef struct Stall {
    int part;
    atomic_int finished;
} Stall;

static void stall(void *context, int part) {
    Stall *self = context;
    while (part == self->part && self->finished < STALL_PARTS - 1)
        usleep(1000);
    self->finished++;
}

static void others_take_over_from_a_stalled_thread(void) {
    for (int part = 0; part < STALL_PARTS; part++) {
        Stall self = {.part = part};
        pool_run(stall, &self, 2, STALL_PARTS / 2);
        assert_int_equal(self.finished, STALL_PARTS);
    }
}

// `state` is a letter of /proc's: S for asleep, R for running.
static int workers_in_state(char state) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        FILE *file = fopen(string_format("/proc/self/task/%s/stat", task->d_name), "r");
        char found = 0;
        count += file && fscanf(file, "%*d (baton-worker) %c", &found) == 1 && found == state;
        if (file)
            fclose(file);
    }
    closedir(tasks);
    return count;
}

static void idle_workers_sleep_and_wake(void) {
    for (int round = 0; round < 3; round++) {
        Meeting meeting = {.size = MOST_THREADS};
        pool_run(meet, &meeting, MOST_THREADS, 1);
        for (int look = 0; look < 60000 && workers_in_state('S') < MOST_THREADS - 1; look++)
            usleep(1000);
        assert_int_equal(workers_in_state('S'), MOST_THREADS - 1);
    }
}

static int status_of_meeting_child(void) {
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        pool_run(meet, &(Meeting){.size = 3}, 3, 1);
        _exit(0);
    }
    waitpid(child, &status, 0);
    return status;
}

typedef struct BusyFork {
    Meeting meeting;
    int status;
} BusyFork;

// The meeting leaves part 0 to the caller: a worker that forked would wait for the caller to pause.
static void fork_during_job(void *context, int part) {
    BusyFork *busy = context;
    meet(&busy->meeting, part);
    if (part == 0)
        busy->status = status_of_meeting_child();
}

static void a_forked_child_has_workers(void) {
    pool_run(meet, &(Meeting){.size = 3}, 3, 1);
    assert_int_equal(status_of_meeting_child(), 0);
    BusyFork busy = {.meeting.size = 2, .status = -1};
    pool_run(fork_during_job, &busy, 2, 1);
    assert_int_equal(busy.status, 0);
}

// A job that one thread would do in a millisecond.
static void add_job(Backoff *backoff, double *now, double seconds) {
    backoff_update(backoff, (PoolTimes){*now, *now + seconds, .alone = 1e-3});
    *now += seconds;
}

static void losses_start_a_rest_and_one_stall_does_not(void) {
    Backoff backoff = {0};
    double now = 1;
    for (int job = 0; job < 10000; job++)
        add_job(&backoff, &now, job % 100 == 99 ? 5e-3 : 0.5e-3);
    assert_true(backoff.resumes_at == 0);
    for (int job = 0; job < 10 && backoff.resumes_at == 0; job++)
        add_job(&backoff, &now, 5e-3);
    assert_true(backoff.resumes_at > now);
    add_job(&backoff, &now, 100);
    assert_true(backoff.resumes_at > now && backoff.resumes_at < now + 1);
}

RUN_TESTS(TEST(every_part_runs_once), TEST(callers_may_compete), TEST(workers_take_no_signals),
          TEST(workers_flush_to_zero_when_the_caller_does),
          TEST(a_busy_pool_leaves_the_caller_alone), TEST(others_take_over_from_a_stalled_thread),
          TEST(idle_workers_sleep_and_wake), TEST(a_forked_child_has_workers),
          TEST(losses_start_a_rest_and_one_stall_does_not))
