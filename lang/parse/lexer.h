// Cuts Relay text into tokens. The lexer has no state: the parser asks for the token at an offset,
// and so can look ahead, or go on from the middle of a name that it took only a part of.
#pragma once

#include "base/error.h"

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_METADATA, // `#[metadata]`; the rest of the file is JSON
    TOKEN_SYMBOL,   // punctuation, or a reserved word
    TOKEN_NAME,     // Cons, nn.dense, float32
    TOKEN_LOCAL,    // %x
    TOKEN_GLOBAL,   // @f
    TOKEN_NUMBER,   // 1, 2.5e-3f64, inff; lang/text/literal.h gives it a value
    TOKEN_FIELD,    // .0
    TOKEN_STRING,
} TokenKind;

typedef struct Token {
    TokenKind kind;
    Location location;
    const char *text;  // without sigil, dot or quotes, and with escapes decoded
    bool is_quoted;    // %"any text"
    bool is_rebinding; // %x-malformed-ir, TVM's mark on a variable that it has bound before
} Token;

// Fails unless the source is UTF-8 without zero bytes. `lex_token` relies on that.
void lex_validate(const Source *source);

// The first token at or after `offset`.
Token lex_token(const Source *source, size_t offset);

// The bytes of the UTF-8 character that starts `text`, or 0 if there is none.
size_t utf8_character_length(const char *text);

// Letters, digits and `_`. Any other character of a plain name is a place where a use may cut it.
static inline bool is_word_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// How much of `text` reads as a name behind a sigil, without quotes.
size_t plain_name_length(const char *text);
