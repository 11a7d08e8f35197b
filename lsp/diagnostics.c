// The checker's errors and warnings, as the protocol has them.
#include "lsp/document.h"

#include "base/report.h"

enum { SEVERITY_ERROR = 1, SEVERITY_WARNING = 2 };

// An error in another file is shown at what leads there: a use, or the import.
static Location place_within(const Document *document, const Error *error) {
    if (error->location.source == document->source)
        return error->location;
    EACH(i, error->notes)
        if (error->notes.items[i].location.source == document->source)
            return error->notes.items[i].location;
    return (Location){.source = document->source};
}

static void relate(Document *document, json_t *related, Location location, const char *message) {
    json_array_append_new(related,
                          json_pack("{so so}", "location", location_json(document, location),
                                    "message", json_text(message)));
}

static json_t *diagnostic_of(Document *document, const Error *error) {
    json_t *related = json_array();
    Text message = {0};
    if (location_is_users(error->location) && error->location.source != document->source) {
        text_format(&message, "%s: ", location_string(error->location));
        relate(document, related, error->location, error->message);
    }
    text_add(&message, error->message);
    EACH(i, error->notes) {
        Note note = error->notes.items[i];
        if (location_is_users(note.location))
            relate(document, related, note.location, note.message);
        else
            text_format(&message, "\n%s", note.message);
    }
    return json_pack("{so si ss so so}", "range",
                     range_json(document, place_within(document, error)), "severity",
                     error->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR, "source", "baton",
                     "message", json_text(text_string(&message)), "relatedInformation", related);
}

json_t *diagnostics_of(Document *document) {
    json_t *all = json_array();
    for (const Error *error = document->survey->problems;
         error && json_array_size(all) < REPORT_LIMIT; error = error->next)
        json_array_append_new(all, diagnostic_of(document, error));
    return all;
}
