// Sorting for code that runs in a stream's push, where `qsort` would call malloc.
#pragma once

#include <stddef.h>

// Like `qsort`, and equal items keep their order.
void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
