// Whole files. Errors name the file and give the system's reason.
#pragma once

#include "base/error.h"
#include "base/map.h"

#include <stdio.h>

static inline const char *input_name(const char *path) {
    return string_equal(path, "-") ? "<stdin>" : path;
}

// Reads a program; "-" is standard input.
const Source *source_read(const char *path);

// All of a regular file, aligned as a tensor's data is, with a zero behind it. Files are never
// mapped: writing into a mapped file would change a loaded model, or end the process.
char *file_read(const char *path, size_t *size);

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

// The same, but "-" is standard input.
void input_read_with(const char *path, void (*read)(File file, void *context), void *context);

// The files that some work has read, so that no output overwrites one. All zeros is none.
typedef struct FilesRead {
    Map paths; // with links followed
} FilesRead;

// Runs `body`, and adds to `files` each file that this thread reads meanwhile. These calls nest.
void with_reads_noted(FilesRead *files, void (*body)(void *context), void *context);

// Also if it was read by another path, such as a link.
bool file_was_read(const FilesRead *files, const char *path);

// Of a regular file; any other kind is refused.
uint64_t file_size(File file);

void file_seek(File file, uint64_t offset);

// Fills `bytes` from the file's position on, or fails.
void file_get(File file, void *bytes, size_t length);

// Has `write` fill a temporary file beside `path`, and moves that into place only if all went well.
// A symbolic link is followed, a read-only file is refused, and a replaced file keeps its
// permissions. For a user's path, first ask `require_replaceable` (runtime/files/file_kind.h).
void file_write_with(const char *path, void (*write)(File file, void *context), void *context);
void file_put(File file, const void *bytes, size_t length);

// These give the reason in errno.
_Noreturn void fail_to_read(const char *path);
_Noreturn void fail_to_write(const char *path);
