// What a code generator's plug-in exports. It links none of the library: its memory comes from
// malloc, and its errors are strings.
#pragma once

#include "kernel/kernel.h"
#include "kernel/target.h"

#define BACKEND_FILE "baton-llvm.so"
#define BACKEND baton_backend_6
#define BACKEND_SYMBOL "baton_backend_6"

// Machine code for one target, which lives until the session is closed.
typedef struct Session Session;

typedef enum Listing { LISTING_IR, LISTING_ASSEMBLY } Listing;

// A relocatable object file of kernels.
typedef struct Object {
    char *bytes;
    size_t size;
} Object;

// On failure these return NULL and set `*error`. The caller frees every string and object.
typedef struct Backend {
    Session *(*open)(const Target *target, char **error);
    // A session for ahead-of-time objects, for any architecture. It does not support `link`.
    Session *(*open_portable)(const Target *target, char **error);
    void (*close)(void *session); // it serves as a Release of base/resources.h
    // The compiler's version, the CPU and its features.
    char *(*describe)(Session *session);
    Object (*compile)(Session *session, const Kernel *kernels, const char *const *names,
                      size_t count, char **error);
    // Each kernel of a session needs a name of its own.
    KernelEntry (*link)(Session *session, Object object, const char *name, char **error);
    char *(*list)(Session *session, const Kernel *kernel, const char *name, Listing listing,
                  char **error);
} Backend;
