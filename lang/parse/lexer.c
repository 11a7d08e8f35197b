// Characters to tokens: names, numbers, strings and symbols, with comments skipped.
#include "lang/parse/lexer.h"

#include "lang/parse/hints.h"

#include <ctype.h>
#include <stdlib.h>

#define DIGITS "0123456789"

// A symbol comes before the shorter ones that it starts with.
static const char *const PUNCTUATION[] = {"(",  ")",  ",",  ";",  "[",  "]",  "{",  "}",  ":", "->",
                                          "=>", "==", "!=", "<=", ">=", "&&", "||", "=",  "<", ">",
                                          "+",  "-",  "*",  "/",  "!",  "?",  "#",  "..."};

static const char *const RESERVED_WORDS[] = {
    "def",  "else", "extern",   "fn",        "free_var", "if",   "import", "let", "match",
    "meta", "ref",  "ref_read", "ref_write", "type",     "True", "False",  "_"};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static Location place(const Source *source, const char *start, size_t length) {
    return (Location){source, (uint32_t)(start - source->text), (uint32_t)length, NULL};
}

size_t utf8_character_length(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
    int least = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    int most = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < least || bytes[1] > most)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void lex_validate(const Source *source) {
    for (const char *at = source->text; at < source->text + source->length;) {
        size_t length = utf8_character_length(at);
        if (!*at)
            fail(place(source, at, 1), "this is not Relay text: it holds a zero byte");
        if (!length)
            fail(place(source, at, 1), "the byte 0x%02x is not valid UTF-8; save the file as UTF-8",
                 (uint8_t)*at);
        at += length;
    }
}

static const char *skip_block_comment(const Source *source, const char *start) {
    size_t depth = 0;
    for (const char *at = start; *at; at++) {
        if (at[0] == '/' && at[1] == '*') {
            depth++;
            at++;
        } else if (at[0] == '*' && at[1] == '/') {
            if (--depth == 0)
                return at + 2;
            at++;
        }
    }
    Error *error = error_new(place(source, start, 2), "this comment is never closed");
    error->is_incomplete = true;
    raise_error(error);
}

static const char *skip_space(const Source *source, const char *at) {
    for (;;) {
        if (*at == ' ' || (*at >= '\t' && *at <= '\r'))
            at++;
        else if ((at[0] == '/' && at[1] == '/') || (at == source->text && string_after(at, "#!")))
            at += strcspn(at, "\r\n");
        else if (at[0] == '/' && at[1] == '*')
            at = skip_block_comment(source, at);
        else
            return at;
    }
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (is_word_character(text[length]))
        length++;
    return length;
}

// The length of what may join two words of a variable's name, or 0.
static size_t joint_length(const char *text) {
    if (text[0] == ':')
        return text[1] == ':' ? 2 : is_digit(text[1]);
    size_t length = 0;
    while (text[length] == '.' || (text[length] == '/' && text[length + 1] != '/'))
        length++;
    return length;
}

size_t plain_name_length(const char *text) {
    size_t length = word_length(text);
    while (length) {
        size_t joint = joint_length(text + length), word = word_length(text + length + joint);
        if (!word)
            break;
        length += joint + word;
    }
    return length;
}

// Appends what the escape at `at` stands for, and returns its end.
static const char *decode_escape(const Source *source, const char *at, Text *out) {
    static const char letters[] = "nrt\\\"'", meanings[] = "\n\r\t\\\"'";
    const char *letter = at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        text_add_bytes(out, &meanings[letter - letters], 1);
        return at + 2;
    }
    if (at[1] != 'x' || !isxdigit((uint8_t)at[2]) || !isxdigit((uint8_t)at[3]))
        fail(place(source, at, 1),
             "unknown escape in a string; there are \\n, \\r, \\t, \\\\, \\\" and \\xNN");
    char byte = (char)strtol((char[]){at[2], at[3], 0}, NULL, 16);
    if (!byte)
        fail(place(source, at, 4), "a string cannot hold a zero byte");
    text_add_bytes(out, &byte, 1);
    return at + 4;
}

// The token starts at `start`, and its opening quote is at `quote`.
static Token lex_quoted(const Source *source, TokenKind kind, const char *start,
                        const char *quote) {
    Text text = {0};
    const char *at = quote + 1;
    while (*at != *quote) {
        if (!*at || *at == '\n' || *at == '\r')
            fail(place(source, quote, at - quote), "this string is not closed on its line");
        if (*at == '\\')
            at = decode_escape(source, at, &text);
        else
            text_add_bytes(&text, at++, 1);
    }
    return (Token){.kind = kind,
                   .location = place(source, start, at + 1 - start),
                   .text = text_string(&text),
                   .is_quoted = true};
}

// A token of `length` bytes whose text leaves out the first `sigil` of them.
static Token cut(const Source *source, TokenKind kind, const char *start, size_t sigil,
                 size_t length) {
    return (Token){.kind = kind,
                   .location = place(source, start, length),
                   .text = string_copy(start + sigil, length - sigil)};
}

static Token lex_variable(const Source *source, const char *start) {
    TokenKind kind = *start == '%' ? TOKEN_LOCAL : TOKEN_GLOBAL;
    if (start[1] == '"')
        return lex_quoted(source, kind, start, start + 1);
    size_t length = plain_name_length(start + 1);
    if (!length)
        fail(place(source, start, 1), "expected a name right after '%c'%s", *start,
             character_hint(*start));
    Token token = cut(source, kind, start, 1, 1 + length);
    const char *end = string_after(start + 1 + length, "-malformed-ir");
    if (end) {
        token.is_rebinding = true;
        token.location = place(source, start, end - start);
    }
    return token;
}

// Takes the whole suffix, sound or not, so that a faulty one is reported with its number.
static Token lex_number(const Source *source, const char *start) {
    const char *at = start + strspn(start, DIGITS);
    if (*at == '.')
        at += 1 + strspn(at + 1, DIGITS);
    if ((*at == 'e' || *at == 'E') && (at[1] == '+' || at[1] == '-') && is_digit(at[2]))
        at += 2;
    return cut(source, TOKEN_NUMBER, start, 0, at + word_length(at) - start);
}

static bool is_special_float(const char *word) {
    const char *width = string_after(word, "inff");
    width = width ? width : string_after(word, "nanf");
    return width && !width[strspn(width, DIGITS)];
}

static Token lex_word(const Source *source, const char *start) {
    size_t length = word_length(start);
    while (start[length] == '.' && is_word_character(start[length + 1]) &&
           !is_digit(start[length + 1]))
        length += 1 + word_length(start + length + 1);
    Token token = cut(source, TOKEN_NAME, start, 0, length);
    if (is_special_float(token.text))
        token.kind = TOKEN_NUMBER;
    for (size_t i = 0; i < COUNT_OF(RESERVED_WORDS); i++)
        if (*start == *RESERVED_WORDS[i] && string_equal(token.text, RESERVED_WORDS[i]))
            token.kind = TOKEN_SYMBOL;
    return token;
}

_Noreturn static void fail_character(const Source *source, const char *at) {
    size_t length = utf8_character_length(at);
    unsigned code = (uint8_t)*at & (length == 1 ? 0x7f : 0x7f >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (at[i] & 0x3f);
    Location location = place(source, at, length);
    if (code > ' ' && code < 0x7f)
        fail(location, "unexpected character '%c'%s", *at, character_hint(*at));
    fail(location, "unexpected character U+%04X; outside comments and quotes, Relay text is ASCII",
         code);
}

static Token lex_punctuation(const Source *source, const char *start) {
    for (size_t i = 0; i < COUNT_OF(PUNCTUATION); i++) {
        const char *symbol = PUNCTUATION[i];
        if (symbol[0] == start[0] && string_after(start, symbol))
            return (Token){.kind = TOKEN_SYMBOL,
                           .location = place(source, start, strlen(symbol)),
                           .text = symbol};
    }
    fail_character(source, start);
}

Token lex_token(const Source *source, size_t offset) {
    const char *start = skip_space(source, source->text + offset);
    // The end stands right behind the last token, where a message about it is of most use.
    if (!*start)
        return cut(source, TOKEN_END, source->text + offset, 0, 0);
    if (*start == '%' || *start == '@')
        return lex_variable(source, start);
    if (*start == '"' || *start == '\'')
        return lex_quoted(source, TOKEN_STRING, start, start);
    if (is_digit(*start))
        return lex_number(source, start);
    if (is_word_character(*start))
        return lex_word(source, start);
    if (*start == '.' && is_digit(start[1]))
        return cut(source, TOKEN_FIELD, start, 1, 1 + strspn(start + 1, DIGITS));
    if (*start == '#' && string_after(start, "#[metadata]"))
        return cut(source, TOKEN_METADATA, start, 0, strlen("#[metadata]"));
    return lex_punctuation(source, start);
}
