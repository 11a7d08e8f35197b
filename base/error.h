// Errors, and the one protected call that catches them.
//
// `fail` unwinds to the innermost `protect` on this thread. Code that holds something other than
// collected memory (a file, a library's handle) releases it first, or runs under its own `protect`.
// Code that does not know the place fails at NOWHERE, and the executor that catches it fills that
// in.
#pragma once

#include "base/source.h"
#include "base/text.h"

typedef struct Note {
    Location location;
    const char *message;
} Note;

// A row of a call trace: a call in the source, and how many frames are waiting at it.
typedef struct TraceRow {
    Location location; // which has a context
    size_t count;
} TraceRow;

typedef VECTOR(TraceRow) Trace;

typedef struct Error {
    Location location;
    const char *message; // one line with the facts: lower case, no full stop
    VECTOR(Note) notes;
    Trace trace; // of a fault inside a call: its own place, then those of the callers
    bool is_warning;
    bool is_incomplete; // the text ended where more was expected, so more text may cure it
    struct Error *next; // further, independent errors
} Error;

typedef VECTOR(Error *) Errors;

// Links them in source order, and keeps only the first at each place, which caused the rest. NULL
// if there are none.
Error *chain_errors(Errors errors);

// Runs `body(context)`. Returns NULL, or the error that ended it.
Error *protect(void (*body)(void *context), void *context);

// The same, for a caller that tries something and goes on another way if it fails, as the JIT does
// when a call has no kernel. Running out of memory says nothing about the attempt, so is not
// caught.
Error *speculate(void (*body)(void *context), void *context);

Error *error_new(Location location, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
void error_note(Error *error, Location location, const char *format, ...) PRINTF_LIKE(3);

_Noreturn void raise_error(Error *error);
_Noreturn void fail(Location location, const char *format, ...) PRINTF_LIKE(2);

// Every message about memory starts with this.
#define OUT_OF_MEMORY "out of memory"
_Noreturn void fail_out_of_memory(void);

static inline bool is_out_of_memory(const Error *error) {
    return string_after(error->message, OUT_OF_MEMORY);
}

// For a broken invariant of Baton's own.
#define UNREACHABLE() fail(NOWHERE, "internal error at %s:%d", __FILE__, __LINE__)

// Finds where this thread's stack ends, for the two functions below. It calls malloc.
void stack_measure(void);

// How many more bytes of this thread's stack may be used.
size_t stack_room(void);

// Fails when this thread's stack is nearly used up. Every recursion whose depth the input decides
// calls it.
void guard_stack(Location location);
