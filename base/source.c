#include "base/source.h"

#include "base/error.h"

Source *source_new(const char *name, const char *text, size_t length) {
    if (length > SOURCE_BYTE_LIMIT)
        fail(NOWHERE, "%s is larger than the limit of %zu bytes for a program", name,
             SOURCE_BYTE_LIMIT);
    if (string_after(text, "\xff\xfe") || string_after(text, "\xfe\xff"))
        fail(NOWHERE, "%s is UTF-16 text; save it as UTF-8", name);
    size_t mark = string_after(text, "\xef\xbb\xbf") ? 3 : 0;
    return NEW_WITH(Source, .name = name, .text = text + mark, .length = length - mark);
}

Location location_span(Location first, Location last) {
    if (first.source == last.source && last.offset + last.length > first.offset + first.length)
        first.length = last.offset + last.length - first.offset;
    return first;
}

Position location_position(Location location) {
    const char *text = location.source->text;
    Position position = {.line = 1 + location.source->lines_before, .column = 1};
    for (size_t i = 0; i < location.offset; i++) {
        if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n'))
            position = (Position){.line = position.line + 1, .column = 1, .line_start = i + 1};
        else if ((text[i] & 0xc0) != 0x80)
            position.column++;
    }
    position.line_end = position.line_start + strcspn(text + position.line_start, "\r\n");
    return position;
}
