// Allocation. Everything lives on the collected heap and nothing is freed by hand. The collector
// does not search memory from malloc, so a pointer that is kept only there keeps nothing alive.
// A failed allocation raises an error (base/error.h), so no caller tests for
// NULL.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For an executable, as opposed to the library: its main thread enters the heap and stays there
// (base/safepoint.h), and its global variables become roots. Call it before anything allocates.
// Returns NULL, or what is wrong.
const char *memory_start(void);

// Zeroed memory that may hold pointers, aligned to 16 bytes. A pointer into a block keeps it alive.
void *allocate(size_t bytes) __attribute__((returns_nonnull));
void *allocate_array(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

// Memory that the collector does not search for pointers, and that is not zeroed.
void *allocate_data(size_t bytes) __attribute__((returns_nonnull));

// A copy that may hold pointers.
void *duplicate(const void *memory, size_t bytes) __attribute__((returns_nonnull));

// Zeroed memory that is never collected, and keeps what it points to alive, until it is freed.
void *allocate_root(size_t bytes) __attribute__((returns_nonnull));
void free_root(void *memory);

// Makes this thread's allocation fail once it has grown the heap by `bytes`; 0 for no limit.
void memory_limit(size_t bytes);

// Runs `body`, whose allocations do not count towards that limit. It is for work that is done once
// for a model, such as compiling, and that falls into whichever call happens to need it first.
void memory_uncounted(void (*body)(void *context), void *context);

// Runs `body` as one long safepoint, so other threads may collect meanwhile. It must not allocate,
// fail, or store pointers to the heap; what it reads there must stay reachable from its caller.
void memory_aside(void (*body)(void *context), void *context);

// Inside such a body: runs one that may use the heap again. It must not fail.
void memory_reenter(void (*body)(void *context), void *context);

// Who keeps a piece of memory alive, and so how long it may be used and who else may write it.
typedef enum Owner {
    OWNER_HOST,   // the program that embeds Baton, which lends it for a call and may then change it
    OWNER_STREAM, // a stream, whose next push overwrites it
    OWNER_HEAP,   // the collector: it lives for as long as anything points into it
    OWNER_CALL,   // likewise, and a host's call has made it, so no model holds it
    OWNER_FILE, // the collector too, but it is part of a loaded model file, which all threads read
} Owner;

// A block that a stream's push allocates from by moving a pointer, so that the push never waits for
// a lock or a collection. The collector does not search it. Its ends are aligned to 16 bytes, and
// at least a kilobyte apart.
typedef struct Arena {
    char *start, *next, *end;
} Arena;

// This thread allocates from `arena` until it passes NULL. It need not have entered the heap.
// Returns the arena that it used before.
Arena *memory_use_arena(Arena *arena);

// Where this thread's arena stands, or NULL if it uses none. Rewinding frees all that came since.
char *memory_arena_mark(void);
void memory_arena_rewind(char *mark);

// The owner of what this thread allocates now.
Owner memory_owner(void);

// While this is set, that is OWNER_CALL, except under `memory_uncounted`.
void memory_set_in_call(bool is_inside);

// A memo is an atomic pointer in which an immutable object remembers something that can be computed
// again. These are the two ways to write one. While a thread uses an arena they leave memos outside
// it as they are, since those would outlive what they point to.
void memo_store(const void *memo, const void *value);

// Stores `value` only if the memo is NULL. Returns what was there already, or else `value`.
const void *memo_fill(const void *memo, const void *value);

// How many bytes this thread has allocated so far. Small blocks are counted a page at a time.
size_t memory_allocated(void);

// If the heap is large, collects and gives its free pages back to the system.
void memory_trim(void);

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

// Appends the items of another vector.
#define PUSH_ALL(vector, more)                                                                     \
    EACH(each_, more)                                                                              \
    PUSH(vector, (more).items[each_])

#define POP(vector) ((vector).items[--(vector).count])
#define LAST(vector) ((vector).items[(vector).count - 1])

// Counts `index` over a vector, including items that the loop itself pushes.
#define EACH(index, vector) for (size_t index = 0; index < (vector).count; index++)
