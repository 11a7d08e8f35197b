// Whole files. Errors name the file and give the system's reason.
#pragma once

#include "base/source.h"

// Reads a program; "-" is standard input.
const Source *source_read(const char *path);

// The file appears whole or not at all.
void file_write(const char *path, const void *bytes, size_t length);
