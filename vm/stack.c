// The stack's slow paths: moving to another segment, and discarding all segments.
#include "vm/stack.h"

// A little under a whole number of pages, since the collector adds a byte.
enum { SEGMENT_BYTES = (32 << 10) - 16 };

// A segment for wide frames holds several, so that little of it is left over.
enum { FRAMES_IN_A_SEGMENT = 4 };

Segment *segment_after(Segment *segment, const Routine *routine) {
    if (segment && segment->next && segment_has_room(segment->next, segment->next->slots, routine))
        return segment->next;
    size_t bytes = sizeof(Segment) + FRAMES_IN_A_SEGMENT * frame_bytes(routine);
    if (bytes < SEGMENT_BYTES)
        bytes = SEGMENT_BYTES;
    size_t total_bytes = bytes + (segment ? segment->total_bytes : 0);
    if (total_bytes > STACK_BYTE_LIMIT)
        fail(NOWHERE, "recursion needs more stack than the limit of %zu MiB",
             STACK_BYTE_LIMIT >> 20);
    Segment *next = allocate(bytes);
    *next = (Segment){.previous = segment, .end = (char *)next + bytes, .total_bytes = total_bytes};
    if (segment)
        segment->next = next;
    return next;
}

void stack_discard(Segment *segment) {
    while (segment && segment->next)
        segment = segment->next;
    for (Segment *previous; segment; segment = previous) {
        previous = segment->previous;
        memset(segment, 0, (size_t)(segment->end - (char *)segment));
    }
}
