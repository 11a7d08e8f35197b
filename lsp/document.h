// A file that the editor has open, and places in it. The protocol counts lines from 0, and columns
// in units of UTF-16; a line ends in LF, CR LF or CR.
#pragma once

#include "base/json.h"
#include "driver/survey.h"

typedef struct Document {
    const char *uri;
    const Source *source; // named by its path, so that its imports are found
    const Survey *survey; // NULL once it, or a file that it may import, has changed
    bool is_published;    // the editor has the survey's problems
    Map lines;            // from a Source to the offsets at which its lines start
} Document;

// A URI that names no file stands for itself.
const char *path_of_uri(const char *uri);

// False if it is no position. One past the end of a line or of the text stands for that end.
bool offset_of(Document *document, const json_t *position, size_t *offset);

// These also take a place in a file that the document imports.
json_t *position_json(Document *document, const Source *source, size_t offset);
json_t *range_json(Document *document, Location location);
json_t *location_json(Document *document, Location location);

// lsp/diagnostics.c

json_t *diagnostics_of(Document *document);

// lsp/look.c and lsp/assist.c. Each gives the result of one request; NULL stands for null.

json_t *hover_at(Document *document, size_t offset);
json_t *definition_at(Document *document, size_t offset);
json_t *hints_within(Document *document, size_t start, size_t end);
json_t *completions_at(Document *document, size_t offset);
json_t *signature_at(Document *document, size_t offset);

// Where the name that ends at the offset starts, with its sigil.
size_t word_start(const Document *document, size_t offset);

// The comment above a @function and its first line, or an operator's help. NULL for any other name.
const char *help_on(const Document *document, const char *name);
