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

void text_add_json_line(Text *out, json_t *value) {
    char *line = json_dumps(value, JSON_REAL_PRECISION(12));
    json_decref(value);
    if (!line)
        fail_out_of_memory();
    text_format(out, "%s\n", line);
    free(line);
}
