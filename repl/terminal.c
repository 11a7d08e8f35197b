#include "repl/terminal.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80 };

bool terminal_has_colour(int descriptor) {
    const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM");
    return isatty(descriptor) && !(refusal && *refusal) && kind && !string_equal(kind, "dumb");
}

int terminal_columns(int descriptor) {
    struct winsize size;
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}
