// What the terminal behind a file descriptor can show.
#pragma once

#include <stdbool.h>

// Only on a terminal that is not dumb, and never under NO_COLOR.
bool terminal_has_colour(int descriptor);

// 80 for what is no terminal.
int terminal_columns(int descriptor);
