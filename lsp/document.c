#include "lsp/document.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

const char *path_of_uri(const char *uri) {
    const char *rest = string_after(uri, "file://");
    if (!rest)
        return uri;
    Text path = {0};
    for (rest += strcspn(rest, "/"); *rest; rest++) {
        char byte = *rest;
        if (byte == '%' && isxdigit((unsigned char)rest[1]) && isxdigit((unsigned char)rest[2])) {
            byte = (char)strtol(string_copy(rest + 1, 2), NULL, 16);
            rest += 2;
        }
        text_add_bytes(&path, &byte, 1);
    }
    return text_string(&path);
}

static const char *uri_of_path(const char *path) {
    char resolved[PATH_MAX];
    Text uri = {0};
    text_add(&uri, "file://");
    for (const char *c = realpath(path, resolved) ? resolved : path; *c; c++)
        if (isalnum((unsigned char)*c) || strchr("/-._~", *c))
            text_add_bytes(&uri, c, 1);
        else
            text_format(&uri, "%%%02X", (unsigned char)*c);
    return text_string(&uri);
}

// A place and its position. There is one at each line's start, and more along a long line, so that
// no search reads much text.
typedef struct Milestone {
    size_t offset, line, character;
} Milestone;

typedef VECTOR(Milestone) Milestones;

// Goes past one byte. The first of a character counts for all of it.
static Milestone advanced(const Source *source, Milestone at) {
    unsigned char byte = (unsigned char)source->text[at.offset++];
    if (byte == '\n' || (byte == '\r' && source->text[at.offset] != '\n'))
        return (Milestone){at.offset, at.line + 1, 0};
    at.character += byte >= 0xf0 ? 2 : (byte & 0xc0) != 0x80;
    return at;
}

static const Milestones *milestones_of(Document *document, const Source *source) {
    enum { SPACING = 256 };
    Milestones *milestones = map_get_address(&document->lines, source);
    if (milestones)
        return milestones;
    map_set_address(&document->lines, source, milestones = NEW(Milestones));
    for (Milestone at = {0};; at = advanced(source, at)) {
        if (!milestones->count || at.line != LAST(*milestones).line ||
            at.offset - LAST(*milestones).offset == SPACING)
            PUSH(*milestones, at);
        if (at.offset == source->length)
            return milestones;
    }
}

// The last one that is past neither the offset nor the line.
static Milestone milestone_before(const Milestones *all, size_t offset, size_t line) {
    size_t low = 0, high = all->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        const Milestone *at = &all->items[middle];
        *(at->offset <= offset && (at->line < line || (at->line == line && !at->character))
              ? &low
              : &high) = middle;
    }
    return all->items[low];
}

bool offset_of(Document *document, const json_t *position, size_t *offset) {
    json_int_t line, character;
    if (json_unpack((json_t *)position, "{sI sI}", "line", &line, "character", &character) ||
        line < 0 || character < 0)
        return false;
    const Source *source = document->source;
    Milestone at = milestone_before(milestones_of(document, source), SIZE_MAX, (size_t)line);
    while (at.offset < source->length &&
           (at.line < (size_t)line || (source->text[at.offset] & 0xc0) == 0x80 ||
            (at.character < (size_t)character && !strchr("\r\n", source->text[at.offset]))))
        at = advanced(source, at);
    *offset = at.offset;
    return true;
}

json_t *position_json(Document *document, const Source *source, size_t offset) {
    Milestone at = milestone_before(milestones_of(document, source), offset, SIZE_MAX);
    while (at.offset < offset && at.offset < source->length)
        at = advanced(source, at);
    return json_pack("{sI sI}", "line", (json_int_t)at.line, "character", (json_int_t)at.character);
}

json_t *range_json(Document *document, Location location) {
    return json_pack("{so so}", "start", position_json(document, location.source, location.offset),
                     "end",
                     position_json(document, location.source, location.offset + location.length));
}

json_t *location_json(Document *document, Location location) {
    const char *uri =
        location.source == document->source ? document->uri : uri_of_path(location.source->name);
    return json_pack("{so so}", "uri", json_text(uri), "range", range_json(document, location));
}
