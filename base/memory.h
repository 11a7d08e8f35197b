// Allocation. Everything lives on the collected heap and nothing is freed by hand. Memory from
// malloc is no root. A failed allocation raises an error (base/error.h), so no caller tests for
// NULL.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Starts the collector. Call it on the main thread before anything allocates.
void memory_start(void);

// Zeroed memory that may hold pointers, aligned to 16 bytes. A pointer into a block keeps it alive.
void *allocate(size_t bytes) __attribute__((returns_nonnull));
void *allocate_array(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

// Memory that the collector does not search for pointers, and that is not zeroed.
void *allocate_data(size_t bytes) __attribute__((returns_nonnull));

// A copy that may hold pointers.
void *duplicate(const void *memory, size_t bytes) __attribute__((returns_nonnull));

// Makes allocation fail once the heap would pass `bytes`; 0 for no limit.
void memory_limit(size_t bytes);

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
