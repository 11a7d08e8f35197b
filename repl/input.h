// Lines of standard input: from a terminal through readline, with its history, or from a pipe.
// There is one Input, as there is one readline.
#pragma once

#include "runtime/limits.h"

typedef struct Input Input;

// From here on Ctrl-C sets `stop`.
Input *input_open(Stop *stop);

// The same for a text that is all there is. Messages call it `title`.
Input *input_of_text(Stop *stop, const char *title, const char *text);

const char *input_title(const Input *input);
bool input_is_terminal(const Input *input);

// The next line, without its ending; a pasted or recalled text comes a line at a time. NULL at the
// end of the input, and if Ctrl-C has set the Stop.
const char *input_line(Input *input, const char *prompt);

// Right after `input_line`, makes it give the same line again.
void input_put_back(Input *input);

// The line that `input_line` will give, if all of it arrives within the time. Otherwise NULL.
const char *input_peek(Input *input, int milliseconds);

// Whether a line that starts with `prefix` has arrived, with no command before it.
bool input_holds_line(Input *input, const char *prefix);

// How many lines have been taken.
size_t input_line_count(const Input *input);

// Drops what has arrived and was not taken.
void input_discard(Input *input);

// Adds an entry to the history, and to its file, if the input is a terminal.
void input_remember(Input *input, const char *entry);
