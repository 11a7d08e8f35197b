// What the terminal behind a file descriptor can show.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether it is a terminal that is not dumb.
bool terminal_takes_escapes(int descriptor);

// Likewise, and never under NO_COLOR.
bool terminal_has_colour(int descriptor);

// Writes to standard output, and fails if that cannot take these or earlier bytes. If its reader
// has closed the pipe, as `head` does, `terminal_is_closed` says so: there is nothing to report
// then.
void terminal_print(const char *bytes, size_t length);
bool terminal_is_closed(void);

// 80 for what is no terminal.
int terminal_columns(int descriptor);
