// Messages on standard input and output, each behind a header with its length.
#pragma once

#include "base/json.h"

enum { MESSAGE_BYTE_LIMIT = 1 << 28 };

typedef struct Inbox {
    Text arrived;
    size_t taken;
} Inbox;

// False at the end of the input. For a message that cannot be read, `*message` is NULL and
// `*problem` says why; the next call goes on behind it.
bool receive_message(Inbox *inbox, json_t **message, const char **problem);

// Whether more input has arrived, or does within the time.
bool has_mail(const Inbox *inbox, int milliseconds);

// Releases the message. If nobody reads it, the next `receive_message` gives false.
void send_message(json_t *message);
