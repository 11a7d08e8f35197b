// Links a shared object with lld, which needs no compiler and no libraries of the target's.
#pragma once

#include "kernel/backend.h"
#include "runtime/files/file.h"

// Bytes that the file holds but that are no part of its segments.
typedef struct Attachment {
    const char *section;
    const char *bytes;
    size_t size;
    int alignment;
} Attachment;

typedef struct LinkJob {
    const Architecture *architecture;
    const Object *objects; // whose symbols that start with `kernel_` are exported
    size_t object_count;
    const Attachment *attachments;
    size_t attachment_count;
} LinkJob;

// Passes the result to `read`, as a temporary file. What that holds (base/resources.h) is released
// with the file.
void link_shared_object(const LinkJob *job, void (*read)(File file, void *context), void *context);
