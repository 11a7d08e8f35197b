// Whole files. Errors name the file and give the system's reason.
#pragma once

#include "base/source.h"

#include <stdio.h>

// Reads a program; "-" is standard input.
const Source *source_read(const char *path);

// The file appears whole or not at all.
void file_write(const char *path, const void *bytes, size_t length);

// The path of `name` in the folder of `path`.
const char *path_beside(const char *path, const char *name);

// An open file, and the name that messages give it.
typedef struct File {
    FILE *stream;
    const char *path;
} File;

// Opens a file for `read`, and closes it even if that fails.
void file_read_with(const char *path, void (*read)(File file, void *context), void *context);

// Of a regular file; any other kind is refused.
uint64_t file_size(File file);

// All of a regular file, mapped for reading and held as base/holdings.h has it. It is not NULL even
// if the file is empty.
const char *file_map(File file, size_t *size);

// Lets go of the pages that hold these bytes of such a mapping. Reading them brings them back.
void file_give_back(const void *bytes, size_t length);

// Fills `bytes` from the file's position on, or fails.
void file_get(File file, void *bytes, size_t length);

// Has `write` fill a temporary file beside `path`, and moves that into place only if all went well.
// A symbolic link is followed, and a file that is replaced keeps its permissions.
void file_write_with(const char *path, void (*write)(File file, void *context), void *context);
void file_put(File file, const void *bytes, size_t length);

// These give the reason in errno.
_Noreturn void fail_to_read(const char *path);
_Noreturn void fail_to_write(const char *path);
