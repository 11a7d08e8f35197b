// Errors as people read them: place and facts, then the source line with a caret, the notes and the
// call trace. Or as editors read them: one JSON object to a line.
#pragma once

#include "base/error.h"

typedef enum ReportStyle { REPORT_TEXT, REPORT_JSON, REPORT_COLOUR } ReportStyle;

// Of a longer chain, the rest are only counted.
enum { REPORT_LIMIT = 100 };

// Renders `error` and those chained behind it.
void report_errors_as(Text *out, const Error *error, ReportStyle style);

// A fact that belongs to no error.
void report_note(Text *out, const char *message, ReportStyle style);
