// Boehm's collector, used only to find and hand out free memory: base/safepoint.h says when it runs
// and which stacks it searches. It knows of no thread, so it sends no signal.
//
// AddressSanitizer sees nothing inside its heap. So with BATON_USE_MALLOC each block comes from
// malloc, and none is ever freed.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum BlockKind { BLOCK_DATA, BLOCK_SCANNED, BLOCK_ROOT } BlockKind;

// Each collection calls `mark_roots`, which calls `collector_mark`. Returns NULL, or what is wrong.
const char *collector_start(void (*mark_roots)(void));
void collector_mark(void *low, void *high);
void collector_add_roots(void *low, void *high);

// Marks the blocks, and keeps the collection from searching them.
void collector_keep_unsearched(const void *const *blocks, size_t count);

// 0 unless the pointer is the start of a block.
size_t collector_block_bytes(const void *block);

// False if the word is sure to point to no block.
bool collector_may_hold(const void *word);

// No other thread may be using the heap.
void collector_run(void);

// The same, which then gives the pages that are free back to the system.
void collector_run_and_release(void);

// NULL if there is no memory. Only BLOCK_DATA is not zeroed.
void *collector_block(size_t bytes, BlockKind kind);
void collector_free_root(void *block);

// About a page of blocks, each with room for less than `bytes`, linked by their first words.
// NULL if the heap is full: only `collector_block` grows it.
bool collector_has_lists(void);
void *collector_blocks(size_t bytes, BlockKind kind);

// It includes garbage that has not been collected.
size_t collector_bytes_in_use(void);

// That, and the free memory that it has not given back.
size_t collector_bytes_held(void);
