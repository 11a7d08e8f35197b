// Allocation. Everything lives on the collected heap and nothing is freed by hand. Memory from
// malloc is no root. A failed allocation raises an error (base/error.h), so no caller tests for
// NULL.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For a program of our own: its main thread enters the heap for good (base/safepoint.h), and its
// variables become roots. Call it before anything allocates. Returns NULL, or what is wrong.
const char *memory_start(void);

// Zeroed memory that may hold pointers, aligned to 16 bytes. A pointer into a block keeps it alive.
void *allocate(size_t bytes) __attribute__((returns_nonnull));
void *allocate_array(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

// Memory that the collector does not search for pointers, and that is not zeroed.
void *allocate_data(size_t bytes) __attribute__((returns_nonnull));

// A copy that may hold pointers.
void *duplicate(const void *memory, size_t bytes) __attribute__((returns_nonnull));

// Zeroed memory that is a root until it is freed.
void *allocate_root(size_t bytes) __attribute__((returns_nonnull));
void free_root(void *memory);

// Whether the address is on the collected heap. False may be a mistake, and true is not.
bool memory_is_collected(const void *address);

// Makes this thread's allocation fail once it has grown the heap by `bytes`; 0 for no limit.
void memory_limit(size_t bytes);

// Runs `body`, whose allocations do not count towards that limit. It is for work that is done once
// for a model, such as compiling, and that falls into whichever call happens to need it first.
void memory_uncounted(void (*body)(void *context), void *context);

// Lets other threads collect while `body` runs. It must not allocate, fail, or move pointers into
// the heap; what it reads there must stay reachable from its caller.
void memory_aside(void (*body)(void *context), void *context);

// Memory that is set aside for code that must never wait. It is no root. Its ends are aligned to
// 16 bytes, and at least a kilobyte apart.
typedef struct Arena {
    char *start, *next, *end;
} Arena;

// This thread allocates from `arena` until it passes NULL. It need not be inside the heap.
void memory_use_arena(Arena *arena);

// Whether what is allocated now comes from an arena, and so is soon gone. Such memory must not be
// cached in anything that lasts, and nothing is compiled, set up or waited for meanwhile.
bool memory_is_fleeting(void);

// Whether new memory may be cached in the object.
bool memory_may_cache_in(const void *object);

// How many bytes this thread has asked for, to within some kilobytes for each size.
size_t memory_allocated(void);

#define NEW(Type) ((Type *)allocate(sizeof(Type)))
#define NEW_ARRAY(Type, count) ((Type *)allocate_array((count), sizeof(Type)))
// NEW_WITH(Point, .x = 1) is a Point on the heap.
#define NEW_WITH(Type, ...) ((Type *)duplicate(&(Type){__VA_ARGS__}, sizeof(Type)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// A growing array. All zeros is the empty one.
#define VECTOR(Type)                                                                               \
    struct {                                                                                       \
        Type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *vector_grow(void *items, size_t *capacity, size_t item_bytes)
    __attribute__((returns_nonnull));

// Appends an item, which is evaluated first and so may itself push to the vector.
#define PUSH(vector, ...)                                                                          \
    do {                                                                                           \
        __typeof__(*(vector).items) pushed_ = __VA_ARGS__;                                         \
        if ((vector).count == (vector).capacity || !(vector).items)                                \
            (vector).items = vector_grow((vector).items, &(vector).capacity, sizeof pushed_);      \
        (vector).items[(vector).count++] = pushed_;                                                \
    } while (0)

#define POP(vector) ((vector).items[--(vector).count])
#define LAST(vector) ((vector).items[(vector).count - 1])

// Counts `index` over a vector, including items that the loop itself pushes.
#define EACH(index, vector) for (size_t index = 0; index < (vector).count; index++)
