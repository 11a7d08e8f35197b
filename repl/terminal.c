#include "repl/terminal.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80 };

bool terminal_takes_escapes(int descriptor) {
    const char *kind = getenv("TERM");
    return isatty(descriptor) && kind && !string_equal(kind, "dumb");
}

bool terminal_has_colour(int descriptor) {
    const char *refusal = getenv("NO_COLOR");
    return terminal_takes_escapes(descriptor) && !(refusal && *refusal);
}

static bool is_closed;

void terminal_print(const char *bytes, size_t length) {
    if (fwrite(bytes, 1, length, stdout) == length && !fflush(stdout) && !ferror(stdout))
        return;
    is_closed |= errno == EPIPE;
    fail(NOWHERE, "cannot write to standard output: %s", strerror(errno));
}

bool terminal_is_closed(void) { return is_closed; }

int terminal_columns(int descriptor) {
    struct winsize size;
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}
