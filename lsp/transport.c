#include "lsp/transport.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LENGTH_FIELD "Content-Length:"
enum { HEADER_BYTE_LIMIT = 1 << 12 };

static size_t waiting(const Inbox *inbox) { return inbox->arrived.length - inbox->taken; }
static const char *next(const Inbox *inbox) { return text_string(&inbox->arrived) + inbox->taken; }

static bool read_more(Inbox *inbox) {
    if (inbox->taken > waiting(inbox)) {
        Inbox rest = {0};
        text_add_bytes(&rest.arrived, next(inbox), waiting(inbox));
        *inbox = rest;
    }
    char bytes[1 << 16];
    ssize_t count;
    do
        count = read(STDIN_FILENO, bytes, sizeof bytes);
    while (count < 0 && errno == EINTR);
    if (count > 0)
        text_add_bytes(&inbox->arrived, bytes, (size_t)count);
    return count > 0;
}

bool has_mail(const Inbox *inbox, int milliseconds) {
    return waiting(inbox) || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, milliseconds) > 0;
}

// Without its ending; NULL at the end of the input. Of a very long line, only the end is kept.
static const char *read_line(Inbox *inbox) {
    const char *end;
    while (!(end = memchr(next(inbox), '\n', waiting(inbox)))) {
        if (waiting(inbox) > HEADER_BYTE_LIMIT)
            inbox->taken += waiting(inbox) - HEADER_BYTE_LIMIT;
        if (!read_more(inbox))
            return NULL;
    }
    size_t length = (size_t)(end - next(inbox));
    char *line = (char *)string_copy(next(inbox), length - (length && end[-1] == '\r'));
    for (size_t i = 0; i + 1 < length; i++)
        line[i] = (char)(line[i] ? line[i] : ' ');
    inbox->taken += length + 1;
    return line;
}

// The field is looked for anywhere in a line, since the body of a message without one comes first.
bool receive_message(Inbox *inbox, json_t **message, const char **problem) {
    *message = NULL;
    long long length = -1;
    for (size_t lines = 0;;) {
        const char *line = ferror(stdout) ? NULL : read_line(inbox);
        if (!line)
            return false;
        if (!*line && lines)
            break;
        lines += *line != 0;
        const char *field = strcasestr(line, LENGTH_FIELD);
        char *end;
        if (field && ((length = strtoll(field + strlen(LENGTH_FIELD), &end, 10)) <= 0 ||
                      end[strspn(end, " \t")]))
            length = -1;
    }
    if (length < 0 || length > MESSAGE_BYTE_LIMIT) {
        *problem =
            string_format("the header needs a " LENGTH_FIELD " from 1 to %d", MESSAGE_BYTE_LIMIT);
        return true;
    }
    while (waiting(inbox) < (size_t)length)
        if (!read_more(inbox))
            return false;
    json_error_t error;
    *message = json_loadb(next(inbox), (size_t)length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    *problem = *message ? NULL : string_format("this is not JSON: %s", error.text);
    inbox->taken += (size_t)length;
    return true;
}

void send_message(json_t *message) {
    json_object_set_new(message, "jsonrpc", json_string("2.0"));
    char *body = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (body)
        printf(LENGTH_FIELD " %zu\r\n\r\n%s", strlen(body), body);
    fflush(stdout);
    free(body);
}
