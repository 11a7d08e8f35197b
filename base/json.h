// Writing JSON, through Jansson.
#pragma once

#include "base/text.h"

#include <jansson.h>

// A JSON string. If `string` is not UTF-8, as a file's name may not be, `?` replaces all but ASCII.
json_t *json_text(const char *string);

// Appends the value as one line, and releases it.
void text_add_json_line(Text *out, json_t *value);
