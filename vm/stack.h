// The machine's stack: frames, each with its registers behind it, in a chain of segments on the
// collected heap. It grows without moving a frame. The collector scans whole segments, so no
// register beyond the newest frame's is left holding a pointer.
#pragma once

#include "vm/bytecode.h"

#define STACK_BYTE_LIMIT ((size_t)512 << 20)

// Following `caller` from the newest frame gives the calls in progress.
typedef struct Frame {
    struct Frame *caller; // NULL for the entry's
    const Routine *routine;
    const struct GuardSet *on_result; // the checks that its result has yet to pass
    Word call;                        // the offset of the caller's instruction that waits for it
    Word site;                        // the last call that the user wrote, as a call site
    Value registers[];
} Frame;

typedef struct Segment {
    struct Segment *previous;
    struct Segment *next; // an empty one that is kept for the next call, or NULL
    char *end;
    size_t total_bytes; // of this one and those before it
    Value slots[];
} Segment;

// The segment behind `segment`, which may be NULL, with room for a frame of `routine`. Fails past
// STACK_BYTE_LIMIT.
Segment *segment_after(Segment *segment, const Routine *routine);

// Empties every segment of a stack that will not be used again. Otherwise a stray word that points
// into one keeps them all alive, and all that their registers hold.
void stack_discard(Segment *segment);

static inline size_t frame_bytes(const Routine *routine) {
    return sizeof(Frame) + routine->extent * sizeof(Value);
}

static inline bool segment_has_room(const Segment *segment, const void *place,
                                    const Routine *routine) {
    return frame_bytes(routine) <= (size_t)(segment->end - (const char *)place);
}

static inline bool segment_holds(const Segment *segment, const Frame *frame) {
    return (uintptr_t)frame >= (uintptr_t)segment && (uintptr_t)frame < (uintptr_t)segment->end;
}

// The room behind the newest frame's registers: for the next frame, or for gathering values.
static inline Value *frame_end(Frame *frame) {
    return frame->registers + frame->routine->register_count;
}

static inline void forget_values(Value *first, const Value *end) {
    for (; first < end; first++)
        first->ref = NULL;
}
