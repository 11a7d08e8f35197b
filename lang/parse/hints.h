// What a syntax error most likely meant, for people who come from Python, C or Rust.
#pragma once

#include "lang/parse/lexer.h"

// A clause to follow the message, with its "; ", or the empty string. `previous` is the place of
// the token before the one that was `found`, and `expected` is what the message says was expected.
const char *syntax_hint(Location previous, Token found, const char *expected);

// The same for a character that starts no token.
const char *character_hint(char character);

// If what is written is a number type of Python's or C's, makes Baton's name for it the best.
void suggest_sized_type(Suggestion *suggestion);
