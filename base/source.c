#include "base/source.h"

#include "base/error.h"
#include "base/json.h"

#include <stdlib.h>

Source *source_new(const char *name, const char *text, size_t length) {
    if (length > SOURCE_BYTE_LIMIT)
        fail(NOWHERE, "%s is larger than the limit of %zu bytes for a program", name,
             SOURCE_BYTE_LIMIT);
    if (string_after(text, "\xff\xfe") || string_after(text, "\xfe\xff"))
        fail(NOWHERE, "%s is UTF-16 text; save it as UTF-8", name);
    if (string_after(text, "\211BVM") || string_after(text, "\177ELF"))
        fail(NOWHERE,
             "%s is compiled, and no text: give it to a command such as `baton run`, under a name "
             "that ends in %s",
             name, text[1] == 'B' ? ".bvm" : ".so");
    size_t mark = string_after(text, "\xef\xbb\xbf") ? 3 : 0;
    return NEW_WITH(Source, .name = name, .text = text + mark, .length = length - mark);
}

Location location_span(Location first, Location last) {
    if (first.source == last.source && last.offset + last.length > first.offset + first.length)
        first.length = last.offset + last.length - first.offset;
    return first;
}

// A source remembers the line and column at each multiple of this many bytes, to search from.
enum { MILESTONE_BYTES = 1024 };

static Position advance(Position position, const char *text, size_t from, size_t to) {
    for (size_t i = from; i < to; i++) {
        if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n'))
            position = (Position){.line = position.line + 1, .column = 1, .line_start = i + 1};
        else if ((text[i] & 0xc0) != 0x80)
            position.column++;
    }
    return position;
}

static const Position *milestones_of(const Source *source) {
    if (source->milestones)
        return source->milestones;
    size_t count = source->length / MILESTONE_BYTES + 1;
    Position *milestones = allocate_data(count * sizeof(Position));
    milestones[0] = (Position){.line = 1 + source->lines_before, .column = 1};
    for (size_t i = 1; i < count; i++)
        milestones[i] = advance(milestones[i - 1], source->text, (i - 1) * MILESTONE_BYTES,
                                i * MILESTONE_BYTES);
    ((Source *)source)->milestones = milestones;
    return milestones;
}

// Without the end of the line.
static Position find_position(Location location) {
    size_t milestone = location.offset / MILESTONE_BYTES;
    return advance(milestones_of(location.source)[milestone], location.source->text,
                   milestone * MILESTONE_BYTES, location.offset);
}

Position location_position(Location location) {
    Position position = find_position(location);
    position.line_end =
        position.line_start + strcspn(location.source->text + position.line_start, "\r\n");
    return position;
}

size_t location_line(Location location) { return find_position(location).line; }

typedef struct Mark {
    size_t offset;
    UserPlace place;
} Mark;

typedef struct Marks {
    VECTOR(Mark) all; // in the order of the text
} Marks;

enum { MOST_LINE_DIGITS = 9 };

// Reads `12 "model.py": code`. A comment that says anything else has no file.
static UserPlace read_mark(const char *comment) {
    size_t digits = strspn(comment, "0123456789");
    if (digits > MOST_LINE_DIGITS || *comment == '0' || !string_after(comment + digits, " \""))
        return (UserPlace){0};
    const char *path = comment + digits + 1, *end = path + strcspn(path, "\r\n");
    size_t length;
    const char *file = json_read_string(path, (size_t)(end - path), &length);
    if (!digits || !file)
        return (UserPlace){0};
    const char *rest = path + length + (path[length] == ':');
    rest += strspn(rest, " \t");
    return (UserPlace){.file = file,
                       .line = strtoul(comment, NULL, 10),
                       .code = rest < end ? string_copy(rest, (size_t)(end - rest)) : NULL};
}

static const Marks *marks_of(const Source *source) {
    if (source->marks)
        return source->marks;
    Marks *marks = NEW(Marks);
    for (size_t at = 0; at < source->length; at += strcspn(source->text + at, "\r\n") + 1) {
        at += strspn(source->text + at, " \t");
        const char *comment = string_after(source->text + at, "// line ");
        UserPlace place = comment ? read_mark(comment) : (UserPlace){0};
        if (place.file)
            PUSH(marks->all, (Mark){at, place});
    }
    ((Source *)source)->marks = marks;
    return marks;
}

UserPlace location_place(Location location) {
    const Marks *marks = marks_of(location.source);
    size_t before = 0;
    for (size_t most = marks->all.count; before < most;) {
        size_t middle = (before + most) / 2;
        if (marks->all.items[middle].offset <= location.offset)
            before = middle + 1;
        else
            most = middle;
    }
    if (before)
        return marks->all.items[before - 1].place;
    Position position = find_position(location);
    return (UserPlace){location.source->name, position.line, position.column, NULL};
}

const char *location_string(Location location) {
    UserPlace place = location_place(location);
    return place.column ? string_format("%s:%zu:%zu", place.file, place.line, place.column)
                        : string_format("%s:%zu", place.file, place.line);
}
