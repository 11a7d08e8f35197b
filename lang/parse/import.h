// What a text says of other files. The parser only notes it; driver/imports.h reads them.
#pragma once

#include "base/source.h"

// import "path" as @name;
typedef struct Import {
    const char *path; // as written
    const char *name; // without the `@`; NULL without `as`
    Location location, name_location;
} Import;

typedef VECTOR(Import) Imports;

// From the working folder. A text that is no file counts as lying in that.
const char *import_path(const Import *import);
