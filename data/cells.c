// Splits a table's text into cells, through libcsv.
#include "data/readers.h"

#include <csv.h>

typedef struct Splitter {
    struct csv_parser parser;
    Content content;
    size_t most_rows;
    Cells cells;
    size_t line, first; // of the row at hand; its line is 0 until it has begun
} Splitter;

static void end_cell(void *bytes, size_t length, void *context) {
    Cells *cells = &((Splitter *)context)->cells;
    if (!length && cells->separator == ' ') // a run of spaces is one separator
        return;
    PUSH(cells->starts, cells->text.length);
    text_add_bytes(&cells->text, length ? bytes : "", length);
    text_add_bytes(&cells->text, "", 1);
}

static void end_row(int ending, void *context) {
    (void)ending;
    Splitter *self = context;
    PUSH(self->cells.rows, (Row){self->first, self->cells.starts.count - self->first, self->line});
    self->first = self->cells.starts.count;
    self->line = 0;
}

// A line at a time, since libcsv does not count them.
static void split(void *context) {
    Splitter *self = context;
    const char *rest = self->content.bytes;
    size_t line = 1;
    for (; *rest && self->cells.rows.count < self->most_rows; line++) {
        size_t length = strcspn(rest, "\r\n");
        if (!self->line && strspn(rest, " ") < length)
            self->line = line;
        length += string_after(rest + length, "\r\n") ? 2 : rest[length] != 0;
        if (csv_parse(&self->parser, rest, length, end_cell, end_row, self) != length) {
            if (csv_error(&self->parser) != CSV_EPARSE)
                fail_out_of_memory();
            fail(NOWHERE,
                 "%s:%zu: a quote stands inside a cell; quote the whole cell, and double it",
                 self->content.name, line);
        }
        rest += length;
    }
    if (csv_fini(&self->parser, end_cell, end_row, self))
        fail(NOWHERE, "%s:%zu: a quote is never closed", self->content.name, self->line);
}

Cells split_cells(Content content, char separator, size_t most_rows) {
    enum { BUFFER_STEP = 1 << 20 };
    Splitter self = {.content = content, .most_rows = most_rows, .cells.separator = separator};
    csv_init(&self.parser, most_rows == SIZE_MAX ? CSV_STRICT | CSV_STRICT_FINI : 0);
    csv_set_delim(&self.parser, (unsigned char)separator);
    csv_set_blk_size(&self.parser, BUFFER_STEP);
    Error *error = protect(split, &self);
    csv_free(&self.parser);
    if (error)
        raise_error(error);
    return self.cells;
}

Strings split_names(const char *list) {
    Cells cells = split_cells((Content){"the list of columns", (char *)list, strlen(list)}, ',', 1);
    Strings names = {0};
    EACH(i, cells.starts)
        PUSH(names, cells.text.bytes + cells.starts.items[i]);
    if (!names.count)
        fail(NOWHERE, "a colon behind a file's name must be followed by names");
    return names;
}
