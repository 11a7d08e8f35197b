// Errors as people read them: place and facts, then the source line with a caret, then the notes.
#pragma once

#include "base/error.h"

// Renders `error` and those chained behind it.
void report_errors(Text *out, const Error *error);
