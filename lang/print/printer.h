// Trees and types to Relay text.
#pragma once

#include "lang/ir.h"

// An unchecked module prints as self-contained text that reads back to the same program, floats bit
// for bit, and printing that again gives the same text. Checked and optimised modules print for
// people to read.
void print_module(Text *out, const Module *module);

// The same without the version line and the metadata section. Returns the values that the text
// calls meta[relay.Constant][i].
Values print_declarations(Text *out, const Module *module);

// A checked or optimised module, with the type of every binding.
void print_module_with_types(Text *out, const Module *checked);

// A parsed module, annotated with the types of its checked copy. The text reads back.
void print_annotated(Text *out, const Module *parsed, const Module *checked);

void print_type(Text *out, const Type *type);

// The same, with `...` for what lies past 64 KiB.
const char *type_string(const Type *type);

// "[A, n]", or nothing.
void print_type_parameters(Text *out, TypeParameters parameters);

// A variable's or global's name behind its sigil, quoted if it would not read back plain.
const char *name_string(char sigil, const char *name);
