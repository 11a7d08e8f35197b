// What long work is doing now, for a program that wants to show it. One process has one such note.
#pragma once

#include <stddef.h>

typedef struct Progress {
    const char *stage; // a string literal, or NULL
    size_t done, total;
} Progress;

// Any thread may call these, also outside the heap.
void progress_begin(const char *stage, size_t total);
void progress_advance(void);
Progress progress_now(void);
