// Changes Relay text by whole tokens and bracketed runs of them, so that most results still parse.
#include "lang/parse/lexer.h"
#include "ops/operator.h"
#include "prelude/prelude.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/random.h"

typedef VECTOR(Token) Tokens;

int64_t telling_number(uint64_t *state) {
    static const int powers[] = {4, 7, 8, 16, 20, 30, 31, 32, 34, 53, 62, 63};
    if (!random_one_in(state, 3))
        return random_between(state, -3, 8);
    uint64_t number = (UINT64_C(1) << RANDOM_ITEM(state, powers)) + random_between(state, -1, 1);
    return (int64_t)(random_one_in(state, 4) ? -number : number);
}

static Tokens tokens_of(const uint8_t *bytes, size_t size) {
    const Source *source = source_new("", string_copy((const char *)bytes, size), size);
    lex_validate(source);
    Tokens tokens = {0};
    for (Token token = lex_token(source, 0);
         token.kind != TOKEN_END && token.kind != TOKEN_METADATA;
         token = lex_token(source, token.location.offset + token.location.length))
        PUSH(tokens, token);
    if (!tokens.count)
        fail(NOWHERE, "there is no token");
    return tokens;
}

static bool is_symbol_among(Tokens tokens, size_t index, const char *symbols) {
    return index < tokens.count && tokens.items[index].kind == TOKEN_SYMBOL &&
           strchr(symbols, *tokens.items[index].text);
}

static const char *text_at(Location place) {
    return string_copy(place.source->text + place.offset, place.length);
}

// From a token up to the next separator outside brackets: often an expression, a type or a pattern.
static Location phrase_at(Tokens tokens, size_t first) {
    size_t last = first;
    for (int depth = 0; last + 1 < tokens.count; last++) {
        depth += is_symbol_among(tokens, last, "([{") - is_symbol_among(tokens, last, ")]}");
        if (depth <= 0 && is_symbol_among(tokens, last + 1, ",;=)]}"))
            break;
    }
    return location_span(tokens.items[first].location, tokens.items[last].location);
}

static size_t random_phrase_start(Tokens tokens, const char *behind, uint64_t *state) {
    size_t start = random_below(state, (int64_t)tokens.count);
    while (start && !is_symbol_among(tokens, start - 1, behind))
        start--;
    return start;
}

static const char *other_token(Tokens tokens, Token token, uint64_t *state) {
    DType dtype;
    if (token.kind == TOKEN_NUMBER || string_equal(token.text, "?")) {
        static const char *const suffixes[] = {"", "", "", "", "", "i64", "f", "f64", "u8", "e30f"};
        return random_one_in(state, 16) ? "?"
                                        : string_format("%lld%s", (long long)telling_number(state),
                                                        RANDOM_ITEM(state, suffixes));
    }
    if (dtype_find(token.text, &dtype))
        return string_format(token.kind == TOKEN_STRING ? "\"%s\"" : "%s",
                             dtype_name(random_dtype(state)));
    if (token.kind == TOKEN_NAME && operator_find(token.text))
        return operator_at(random_below(state, (int64_t)operator_count()))->name;
    if (token.kind == TOKEN_GLOBAL && random_one_in(state, 2)) {
        Names names = prelude_names(PRELUDE_FUNCTION, random_one_in(state, 4) ? "float32" : NULL);
        return string_format("@%s", names.items[random_below(state, (int64_t)names.count)]);
    }
    size_t index = random_below(state, (int64_t)tokens.count);
    while (index && tokens.items[index].kind != token.kind)
        index--;
    return text_at(tokens.items[index].location);
}

static bool replace(Mutation *mutation, Location place, const char *text) {
    const char *whole = place.source->text;
    const char *result = string_format("%.*s%s%s", (int)place.offset, whole, text,
                                       whole + place.offset + place.length);
    if (strlen(result) > mutation->capacity)
        return false;
    mutation->size = strlen(result);
    memcpy(mutation->bytes, result, mutation->size);
    return true;
}

static bool change_phrase(Mutation *mutation, Tokens tokens, Tokens donor) {
    static const char *const separators[] = {"(,=;{", "(,=;{", "(,", ":", "[", ";{", "}"};
    static const struct {
        const char *before, *between, *after; // the old phrase and the borrowed one
    } frames[] = {{"", ", ", ""},
                  {"", "; ", ""},
                  {"(", ", ", ")"},
                  {"(", ", ", ").0"},
                  {"(", ") + (", ")"},
                  {"if (True) { ", " } else { ", " }"},
                  {"(fn (%z) { ", " })(", ")"},
                  {"Cons(", ", Cons(", ", Nil))"}};
    uint64_t *state = &mutation->state;
    const char *behind = RANDOM_ITEM(state, separators);
    Location place = phrase_at(tokens, random_phrase_start(tokens, behind, state));
    const char *borrowed = text_at(phrase_at(donor, random_phrase_start(donor, behind, state)));
    if (random_one_in(state, 2))
        return replace(mutation, place, random_one_in(state, 4) ? "" : borrowed);
    size_t i = random_below(state, COUNT_OF(frames));
    return replace(mutation, place,
                   string_format("%s%s%s%s%s", frames[i].before, text_at(place), frames[i].between,
                                 borrowed, frames[i].after));
}

bool mutate_relay(Mutation *mutation) {
    uint64_t *state = &mutation->state;
    Tokens tokens = tokens_of(mutation->bytes, mutation->size);
    if (mutation->other)
        return change_phrase(mutation, tokens, tokens_of(mutation->other, mutation->other_size));
    if (random_one_in(state, 4))
        return change_phrase(mutation, tokens, tokens);
    size_t index = random_below(state, (int64_t)tokens.count);
    while (index && is_symbol_among(tokens, index, "()[]{},;:=") && !random_one_in(state, 16))
        index--;
    Token token = tokens.items[index];
    return replace(mutation, token.location, other_token(tokens, token, state));
}
