#include "base/text.h"

#include "base/arithmetic.h"
#include "base/format.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

// Makes room for `length` more bytes and a zero, and returns where they go.
static char *extend(Text *text, size_t length) {
    size_t needed = text->length + length + 1;
    if (!text->bytes || needed > text->capacity) {
        size_t capacity = needed > 2 * text->capacity ? needed + 15 : 2 * text->capacity;
        char *bytes = allocate_data(capacity);
        if (text->bytes)
            memcpy(bytes, text->bytes, text->length);
        text->bytes = bytes;
        text->capacity = capacity;
    }
    char *end = text->bytes + text->length;
    text->length += length;
    end[length] = 0;
    return end;
}

void text_add(Text *text, const char *string) { text_add_bytes(text, string, strlen(string)); }

void text_add_bytes(Text *text, const void *bytes, size_t length) {
    if (length)
        memcpy(extend(text, length), bytes, length);
}

void text_repeat(Text *text, char character, size_t count) {
    memset(extend(text, count), character, count);
}

// Most results are short, and are then formatted only once.
void text_format_list(Text *text, const char *format, va_list arguments) {
    char start[256];
    va_list again;
    va_copy(again, arguments);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized)
    int length = vsnprintf(start, sizeof start, format, again);
    va_end(again);
    if (length >= (int)sizeof start)
        vsnprintf(extend(text, length), (size_t)length + 1, format, arguments);
    else if (length > 0)
        text_add_bytes(text, start, length);
}

void text_format(Text *text, const char *format, ...) { FORMAT_REST(*text, format); }

const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

const char *string_format(const char *format, ...) {
    Text text = {0};
    FORMAT_REST(text, format);
    return text_string(&text);
}

const char *string_copy(const char *bytes, size_t length) {
    char *copy = allocate_data(length + 1);
    if (length)
        memcpy(copy, bytes, length);
    copy[length] = 0;
    return copy;
}

const char *string_after(const char *string, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

bool string_ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && string_equal(string + length - suffix_length, suffix);
}

bool path_has_ending(const char *path, const char *ending) {
    size_t length = strlen(path), ending_length = strlen(ending);
    return length >= ending_length && strcasecmp(path + length - ending_length, ending) == 0;
}

const char *strings_listed(Strings strings, size_t most) {
    Text text = {0};
    for (size_t i = 0; i < strings.count && i < most; i++)
        text_format(&text, "%s%s", i ? ", " : "", strings.items[i]);
    if (strings.count > most)
        text_format(&text, " and %zu more", strings.count - most);
    return text_string(&text);
}

enum { LONGEST_SUGGESTED_NAME = 64 };

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
static size_t edit_distance(const char *a, size_t rows, const char *b, size_t columns) {
    uint8_t cost[LONGEST_SUGGESTED_NAME + 1][LONGEST_SUGGESTED_NAME + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j) {
                bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
                best = smaller(cost[i - 1][j - 1] + !same,
                               smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->written), candidate_length = strlen(candidate);
    if (length > LONGEST_SUGGESTED_NAME || candidate_length > LONGEST_SUGGESTED_NAME)
        return;
    size_t distance = edit_distance(suggestion->written, length, candidate, candidate_length);
    if ((int64_t)distance > smaller(length / 3, 3) || string_equal(candidate, suggestion->written))
        return;
    // Ties go to the alphabet, so that the answer does not depend on the order of the offers.
    if (!suggestion->best || distance < suggestion->distance ||
        (distance == suggestion->distance && strcmp(candidate, suggestion->best) < 0)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(const Suggestion *suggestion, const char *sigil) {
    return suggestion->best ? string_format("; did you mean %s%s?", sigil, suggestion->best) : "";
}
