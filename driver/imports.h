// Follows `import`s, and joins the files that they reach into one module.
//
// All the files share one namespace, so the module prints as a program that needs none of them. An
// imported file's @main comes along only under the name that `as` gives it.
#pragma once

#include "lang/parse/parser.h"
#include "typecheck/scope.h"

typedef struct Joined {
    Module module; // each file comes behind those that it imports
    Map texts;     // as in a ParsedFile
    Map imports;   // Source -> the Import that first reached it
} Joined;

// `importer` may be NULL. Adds to `errors` those that the checker can go on after. Fails with all
// of them if a file cannot be read, if files import each other, or if names clash.
// `unsaved` is NULL, or maps real paths to the Sources that an editor has in place of those files.
Joined *join_imports(const Source *importer, const ParsedFile *file, const Map *unsaved,
                     Errors *errors);

// Adds notes on how the files that a chain of errors points into were imported.
void explain_imports(const Joined *joined, Error *errors);

// Declares it all in the scope, and gives the module to check. Only its callers can give a type to
// a definition without annotations, so an imported one that nothing uses is left out of that.
Module *declare_joined(Scope *scope, const Joined *joined, Errors *errors);
