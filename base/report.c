#include "base/report.h"

#include "base/json.h"

// How much of a very long line is shown on each side of the place.
enum { CONTEXT_BYTES = 100 };

// How many rows are shown at each end of a long trace.
enum { TRACE_END_ROWS = 10 };

// A terminal's escape sequences, or empty strings.
typedef struct Palette {
    const char *error, *warning, *note, *margin, *strong, *plain;
} Palette;

static const Palette COLOURS = {"\033[1;31m", "\033[1;33m", "\033[1;36m",
                                "\033[34m",   "\033[1m",    "\033[0m"};
static const Palette NO_COLOURS = {"", "", "", "", "", ""};

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static bool is_control(char byte) { return (unsigned char)byte < ' ' || byte == 0x7f; }

static void quote_line(Text *out, Location location, const Palette *palette, const char *colour) {
    Position position = location_position(location);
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
    text_format(out, "%s%s |%s %s", palette->margin, number, palette->plain, cut);
    size_t before = strlen(cut), under = 0;
    for (size_t i = start; i < end; i++) {
        size_t width = text[i] == '\t' ? 4 : !continues_character(text[i]);
        if (is_control(text[i]))
            text_repeat(out, ' ', width);
        else
            text_add_bytes(out, &text[i], 1);
        if (i < place)
            before += width;
        else if (i < place + location.length)
            under += width;
    }
    text_format(out, "%s\n%s%*s |%s ", end < position.line_end ? "..." : "", palette->margin,
                (int)strlen(number), "", palette->plain);
    text_repeat(out, ' ', before);
    text_format(out, "%s^", colour);
    text_repeat(out, '~', under ? under - 1 : 0);
    text_format(out, "%s\n", palette->plain);
}

// The line that a frontend read, and then what it made of it.
static void quote_place(Text *out, Location location, const Palette *palette, const char *colour) {
    UserPlace place = location_place(location);
    if (place.code) {
        text_format(out, "%s%5zu |%s ", palette->margin, place.line, palette->plain);
        const char *code = place.code;
        for (; *code && (code - place.code < 2L * CONTEXT_BYTES || continues_character(*code));
             code++)
            text_add_bytes(out, is_control(*code) ? " " : code, 1);
        text_add(out, *code ? "...\n" : "\n");
    }
    if (!place.column)
        text_format(out, "  as Relay text, in %s:\n", location.source->name);
    quote_line(out, location, palette, colour);
}

static const char *severity_of(const Error *error) {
    return error->is_warning ? "warning" : "error";
}

static void write_note(Text *out, Note note, const char *severity, const Palette *palette,
                       const char *colour) {
    if (note.location.source)
        text_format(out, "%s%s:%s ", palette->strong, location_string(note.location),
                    palette->plain);
    text_format(out, "%s%s:%s %s\n", colour, severity, palette->plain, note.message);
    if (note.location.source)
        quote_place(out, note.location, palette, colour);
}

static void write_trace(Text *out, Trace trace, const Palette *palette) {
    EACH(i, trace) {
        if (i == TRACE_END_ROWS && trace.count - i > TRACE_END_ROWS + 1) {
            text_format(out, "  ... %zu more places\n", trace.count - i - TRACE_END_ROWS);
            i = trace.count - TRACE_END_ROWS;
        }
        TraceRow row = trace.items[i];
        text_format(out, "  %s %s%s%s at %s", i ? "called from" : "in", palette->strong,
                    row.location.context->function, palette->plain, location_string(row.location));
        if (row.count > 1)
            text_format(out, " (%zu times)", row.count);
        text_add(out, "\n");
    }
}

static void write_text(Text *out, const Error *error, const Palette *palette) {
    write_note(out, (Note){error->location, error->message}, severity_of(error), palette,
               error->is_warning ? palette->warning : palette->error);
    EACH(i, error->notes)
        write_note(out, error->notes.items[i], "note", palette, palette->note);
    write_trace(out, error->trace, palette);
}

// Takes `object`, and gives it the fields of a place. They are null if there is none.
static json_t *with_place(json_t *object, Location location) {
    static const char *const keys[] = {"line", "column", "end_line", "end_column"};
    UserPlace start = location.source ? location_place(location) : (UserPlace){0}, end = start;
    if (start.column) {
        location.offset += location.length;
        Position position = location_position(location);
        end = (UserPlace){.line = position.line, .column = position.column};
    }
    size_t numbers[COUNT_OF(keys)] = {start.line, start.column, end.line, end.column};
    json_object_set_new(object, "file", start.file ? json_text(start.file) : json_null());
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set_new(object, keys[i],
                            numbers[i] ? json_integer((json_int_t)numbers[i]) : json_null());
    return object;
}

static void write_json(Text *out, const Error *error, const char *severity) {
    json_t *notes = json_array(), *trace = json_array();
    EACH(i, error->notes) {
        Note note = error->notes.items[i];
        json_array_append_new(
            notes,
            with_place(json_pack("{so}", "message", json_text(note.message)), note.location));
    }
    EACH(i, error->trace) {
        TraceRow row = error->trace.items[i];
        json_t *call = json_pack("{so sI}", "function", json_text(row.location.context->function),
                                 "count", (json_int_t)row.count);
        json_array_append_new(trace, with_place(call, row.location));
    }
    json_t *object =
        with_place(json_pack("{ss so}", "severity", severity, "message", json_text(error->message)),
                   error->location);
    json_object_set_new(object, "notes", notes);
    json_object_set_new(object, "trace", trace);
    text_add_json_line(out, object);
}

static void write_error(Text *out, const Error *error, ReportStyle style) {
    switch (style) {
    case REPORT_TEXT: write_text(out, error, &NO_COLOURS); break;
    case REPORT_COLOUR: write_text(out, error, &COLOURS); break;
    case REPORT_JSON: write_json(out, error, severity_of(error)); break;
    }
}

void report_note(Text *out, const char *message, ReportStyle style) {
    const Palette *palette = style == REPORT_COLOUR ? &COLOURS : &NO_COLOURS;
    if (style == REPORT_JSON)
        write_json(out, &(Error){.message = message}, "note");
    else
        write_note(out, (Note){NOWHERE, message}, "note", palette, palette->note);
}

void report_errors_as(Text *out, const Error *error, ReportStyle style) {
    for (size_t shown = 0; error && shown < REPORT_LIMIT; shown++, error = error->next)
        write_error(out, error, style);
    if (!error)
        return;
    size_t count = 0;
    for (const Error *rest = error; rest; rest = rest->next)
        count++;
    Error *summary = error_new(NOWHERE, "%zu more %s%s not shown", count, severity_of(error),
                               count == 1 ? " is" : "s are");
    summary->is_warning = error->is_warning;
    write_error(out, summary, style);
}
