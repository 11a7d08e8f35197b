// Strings. A `const char *` is immutable and ends in a zero; a Text is one being built.
#pragma once

#include "base/memory.h"

#include <stdarg.h>
#include <string.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// All zeros is the empty text.
typedef struct Text {
    char *bytes;
    size_t length, capacity;
} Text;

void text_add(Text *text, const char *string);
void text_add_bytes(Text *text, const void *bytes, size_t length);
void text_repeat(Text *text, char character, size_t count);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_format_list(Text *text, const char *format, va_list arguments);

// The text so far; valid until the next addition.
const char *text_string(const Text *text) __attribute__((returns_nonnull));

const char *string_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
const char *string_copy(const char *bytes, size_t length) __attribute__((returns_nonnull));

static inline bool string_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }

// What follows `prefix` in `string`, or NULL if it does not start so.
const char *string_after(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

// The same in either case, for the ending of a file's name.
bool path_has_ending(const char *path, const char *ending);

typedef VECTOR(const char *) Strings;

// "a, b, c", or with `most` of 2, "a, b and 1 more".
const char *strings_listed(Strings strings, size_t most);

// "s" unless `count` is one.
static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

// Finds what a misspelt name meant: set `written`, offer every candidate, then read `best`, which
// stays NULL when none is close.
typedef struct Suggestion {
    const char *written, *best;
    size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

// "; did you mean <sigil><best>?", or the empty string.
const char *suggestion_text(const Suggestion *suggestion, const char *sigil);
