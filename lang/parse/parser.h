// Relay text to an unchecked tree (lang/ir.h).
//
// The parser resolves variables and type parameters, places each graph node in the lowest scope
// that covers its uses, and reads `#[metadata]` constants. Globals, constructors, operators and
// data types stay names. Infix operators, negation and indexing become calls of EXPR_NAMEs.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "lang/ir.h"
#include "lang/parse/import.h"

#define RELAY_VERSION "0.0.5"
#define VERSION_LINE "#[version = \"" RELAY_VERSION "\"]\n"

// How deeply expressions, patterns and types may nest.
enum { NESTING_LIMIT = 2000 };

// A file of definitions, or of one bare expression or `fn`, which becomes @main. Fails with
// each unknown variable, and the first syntax error of each declaration. It may not import.
Module *parse_module(const Source *source);

// The same, where meta[relay.Constant][i] is `constants->items[i]`, whatever the text says.
Module *parse_module_with(const Source *source, const Values *constants);

typedef struct ParsedFile {
    Module *module;
    Imports imports;
    Map texts; // Definition or DataType -> the Location of all its text, from the comment above it
} ParsedFile;

// Adds those errors to `errors` instead, and gives what it could read, so that the checker may find
// the others. It still fails if the text is not UTF-8 or the constants cannot be read.
ParsedFile parse_file(const Source *source, Errors *errors);

// A type on its own, such as "fn [A](List[A]) -> int32".
const Type *parse_type(const Source *source);
