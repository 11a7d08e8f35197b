#include "base/progress.h"

#include <stdatomic.h>

static _Atomic(const char *) current_stage;
static atomic_size_t done_count, total_count;

void progress_begin(const char *stage, size_t total) {
    done_count = 0;
    total_count = total;
    current_stage = stage;
}

void progress_advance(void) { done_count++; }
Progress progress_now(void) { return (Progress){current_stage, done_count, total_count}; }
