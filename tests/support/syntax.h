// Parsing and printing Relay text in the front end's tests.
#pragma once

#include "lang/ir.h"
#include "tests/support/testing.h"

const Source *source_of(const char *text);
Module *parsed(const char *text);

// The module of `text`, printed. Fails unless that text reads back and prints the same again.
const char *printed(const char *text);

// `printed(text)` must be `expected`, but for the version line and with each run of space as one.
void assert_prints(const char *text, const char *expected);

// The same for the body of a @main that has the parameters %c, %x and %y.
void assert_body_prints(const char *body, const char *expected);

// Parsing `text` must fail with `words`, at the first place where `blamed` stands; "" is the end.
const Error *assert_rejected(const char *text, const char *words, const char *blamed);

const char *repeated(const char *text, size_t count);
