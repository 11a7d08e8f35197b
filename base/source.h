// Program texts and places in them.
#pragma once

#include "base/memory.h"

#define SOURCE_BYTE_LIMIT ((size_t)1 << 31)

typedef struct Source {
    const char *name;
    const char *text; // without a byte-order mark, and with a zero after its `length` bytes
    size_t length;
    bool is_prelude;
    size_t lines_before; // when the text is a part of a longer input
} Source;

// A run of bytes in a source.
typedef struct Location {
    const Source *source; // NULL for no place at all
    uint32_t offset, length;
} Location;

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

// Searches the text, so it is for messages and not for loops.
Position location_position(Location location);
