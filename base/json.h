// JSON, through Jansson.
#pragma once

#include "base/text.h"

#include <jansson.h>

// A JSON string. If `string` is not UTF-8, as a file's name may not be, `?` replaces all but ASCII.
json_t *json_text(const char *string);

// The JSON string that `bytes` start with, or NULL if they do not. `*used` gets its length in them.
const char *json_read_string(const char *bytes, size_t length, size_t *used);

// Appends the value as one line, and releases it.
void text_add_json_line(Text *out, json_t *value);

// The same, with that many digits in each real.
void text_add_json_digits(Text *out, json_t *value, int digits);
