#include "repl/spinner.h"

#include "base/clock.h"
#include "base/progress.h"
#include "repl/terminal.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
enum { TICK_MICROSECONDS = 125000 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t started;
    bool has_thread, is_on, is_mid_line;
    atomic_bool is_shown;
    double since;
} spinner = {PTHREAD_MUTEX_INITIALIZER, .started = PTHREAD_COND_INITIALIZER};

void spinner_erase(void) {
    if (atomic_exchange(&spinner.is_shown, false))
        (void)!write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1);
}

static void draw(unsigned tick) {
    double seconds = clock_seconds() - spinner.since;
    // A job in the background leaves the terminal to others.
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (seconds < 1 || spinner.is_mid_line || (foreground > 0 && foreground != getpgrp()))
        return;
    Progress progress = progress_now();
    char count[48] = "";
    if (progress.total)
        snprintf(count, sizeof count, ", %zu of %zu", progress.done, progress.total);
    spinner.is_shown = true;
    dprintf(STDERR_FILENO, ERASE_LINE "%c %s%s (%.0f s)", "|/-\\"[tick % 4],
            progress.stage ? progress.stage : "working", count, seconds);
}

static void *spin(void *unused) {
    (void)unused;
    for (unsigned tick = 0;; tick++) {
        pthread_mutex_lock(&spinner.lock);
        while (!spinner.is_on)
            pthread_cond_wait(&spinner.started, &spinner.lock);
        draw(tick);
        pthread_mutex_unlock(&spinner.lock);
        usleep(TICK_MICROSECONDS);
    }
    return NULL;
}

static ssize_t write_clean(void *unused, const char *bytes, size_t length) {
    (void)unused;
    pthread_mutex_lock(&spinner.lock);
    spinner_erase();
    size_t done = 0;
    for (ssize_t more;
         done < length && (more = write(STDERR_FILENO, bytes + done, length - done)) > 0;)
        done += (size_t)more;
    spinner.is_mid_line = done ? bytes[done - 1] != '\n' : spinner.is_mid_line;
    pthread_mutex_unlock(&spinner.lock);
    return (ssize_t)done;
}

// Without the thread or the stream there is just no progress to see.
static void start_thread(void) {
    FILE *clean = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_clean});
    if (!clean)
        return;
    setvbuf(clean, NULL, _IONBF, 0);
    stderr = clean;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&(pthread_t){0}, NULL, spin, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void turn(bool is_on) {
    pthread_mutex_lock(&spinner.lock);
    spinner_erase();
    spinner.is_on = is_on;
    spinner.since = clock_seconds();
    pthread_cond_signal(&spinner.started);
    pthread_mutex_unlock(&spinner.lock);
}

void spinner_start(void) {
    if (!terminal_takes_escapes(STDERR_FILENO))
        return;
    if (!spinner.has_thread)
        start_thread();
    spinner.has_thread = true;
    progress_begin(NULL, 0);
    turn(true);
}

void spinner_stop(void) { turn(false); }
