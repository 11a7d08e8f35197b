#include "runtime/show/print.h"

#include "runtime/show/show.h"

static struct {
    PrintHandler *handler;
    void *context;
} host;

void set_print_handler(PrintHandler *handler, void *context) {
    host.handler = handler;
    host.context = context;
}

static void hand_over(void *line) { host.handler(host.context, line); }

void print_to_host(const char *label, Value value) {
    if (!host.handler)
        return;
    Text shown = {0};
    show_value(&shown, value);
    // The rows of a matrix line up only if the first has a line of its own.
    const char *text = text_string(&shown), *gap = strchr(text, '\n') ? ":\n" : ": ";
    memory_aside(hand_over,
                 (void *)string_format("%s%s%s\n", label ? label : "", label ? gap : "", text));
}
