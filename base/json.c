#include "base/json.h"

#include "base/error.h"

#include <stdlib.h>

json_t *json_text(const char *string) {
    json_t *value = json_string(string);
    if (value)
        return value;
    Text ascii = {0};
    for (; *string; string++)
        text_add_bytes(&ascii, *string & 0x80 ? "?" : string, 1);
    return json_string(text_string(&ascii));
}

const char *json_read_string(const char *bytes, size_t length, size_t *used) {
    // The copy is allocated first, since a failure would skip the release.
    char *string = allocate_data(length + 1);
    json_error_t outcome;
    json_t *value = json_loadb(bytes, length, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &outcome);
    bool is_string = json_is_string(value);
    if (is_string)
        memcpy(string, json_string_value(value), json_string_length(value) + 1);
    json_decref(value);
    *used = (size_t)outcome.position;
    return is_string ? string : NULL;
}

void text_add_json_line(Text *out, json_t *value) { text_add_json_digits(out, value, 12); }

void text_add_json_digits(Text *out, json_t *value, int digits) {
    char *line = json_dumps(value, JSON_REAL_PRECISION(digits));
    json_decref(value);
    if (!line)
        fail_out_of_memory();
    text_format(out, "%s\n", line);
    free(line);
}
