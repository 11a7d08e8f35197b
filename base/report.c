#include "base/report.h"

// How much of a very long line is shown on each side of the place.
enum { CONTEXT_BYTES = 100 };

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static void quote_line(Text *out, Location location, Position position) {
    const char *text = location.source->text;
    size_t start = position.line_start, end = position.line_end, place = location.offset;
    if (place > end)
        place = end;
    if (place - start > CONTEXT_BYTES)
        start = place - CONTEXT_BYTES / 2;
    if (end - place > CONTEXT_BYTES)
        end = place + CONTEXT_BYTES;
    while (start < place && continues_character(text[start]))
        start++;
    while (end > place && continues_character(text[end]))
        end--;

    const char *number = string_format("%5zu", position.line);
    const char *cut = start > position.line_start ? "..." : "";
    text_format(out, "%s | %s", number, cut);
    size_t before = strlen(cut), under = 0;
    for (size_t i = start; i < end; i++) {
        bool is_control = (unsigned char)text[i] < ' ' || text[i] == 0x7f;
        size_t width = text[i] == '\t' ? 4 : !continues_character(text[i]);
        if (is_control)
            text_repeat(out, ' ', width);
        else
            text_add_bytes(out, &text[i], 1);
        if (i < place)
            before += width;
        else if (i < place + location.length)
            under += width;
    }
    text_format(out, "%s\n%*s | ", end < position.line_end ? "..." : "", (int)strlen(number), "");
    text_repeat(out, ' ', before);
    text_add(out, "^");
    text_repeat(out, '~', under ? under - 1 : 0);
    text_add(out, "\n");
}

static void report(Text *out, Location location, const char *severity, const char *message) {
    if (!location.source) {
        text_format(out, "%s: %s\n", severity, message);
        return;
    }
    Position position = location_position(location);
    text_format(out, "%s:%zu:%zu: %s: %s\n", location.source->name, position.line, position.column,
                severity, message);
    quote_line(out, location, position);
}

void report_errors(Text *out, const Error *error) {
    for (; error; error = error->next) {
        report(out, error->location, error->is_warning ? "warning" : "error", error->message);
        EACH(i, error->notes)
            report(out, error->notes.items[i].location, "note", error->notes.items[i].message);
    }
}
