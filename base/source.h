// Program texts and places in them.
#pragma once

#include "base/memory.h"

#define SOURCE_BYTE_LIMIT ((size_t)1 << 31)

typedef struct Source {
    const char *name;
    const char *text; // without a byte-order mark, and with a zero after its `length` bytes
    size_t length;
    bool is_prelude;
    size_t lines_before;                         // when the text is a part of a longer input
    _Atomic(const struct Position *) milestones; // made by the first search for a position
    _Atomic(const struct Marks *) marks;         // made by the first search for a place
} Source;

// A run of bytes in a source.
typedef struct Location {
    const Source *source; // NULL for no place at all
    uint32_t offset, length;
    const struct Context *context; // NULL outside a checked function's body
} Location;

// The function that a place is in, for call traces.
typedef struct Context {
    const char *function; // "@f", "%step" or "fn"; its address is the function's identity
    Location inlined_at;  // the call that this copy of the function has replaced, or NOWHERE
} Context;

#define NOWHERE ((Location){0})

// Keeps `text`, which must be followed by a zero.
Source *source_new(const char *name, const char *text, size_t length);

// Whether a message may point here: a place that the user wrote.
static inline bool location_is_users(Location location) {
    return location.source && !location.source->is_prelude;
}

// From the start of `first` to the end of `last`, if that comes later in the same source.
Location location_span(Location first, Location last);

typedef struct Position {
    size_t line, column;         // from 1; a column counts characters, not bytes
    size_t line_start, line_end; // byte offsets, without the line ending
} Position;

// In the source's own text. The first call for a source reads all of its text, and later ones
// little more than the line.
Position location_position(Location location);
size_t location_line(Location location);

// Where a user is told that a location is. Behind a comment line `// line 12 "model.py"`, that is
// the line from which a frontend made the text.
typedef struct UserPlace {
    const char *file;
    size_t line, column; // from 1; the column is 0 in the line that such a comment names
    const char *code;    // that line, if the comment quotes it; else NULL
} UserPlace;

UserPlace location_place(Location location);

// Of that place: "model.relay:16:15" or "model.py:12".
const char *location_string(Location location);
