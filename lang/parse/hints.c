#include "lang/parse/hints.h"

#define NO_LOOPS                                                                                   \
    "there are no loop statements: use @for, @while or @scan, or a function that calls itself"
#define IF_SPELLING "a choice is spelt if (a) { b } else if (c) { d } else { e }"
#define POWER "a power is spelt power(a, b)"

// A habit from another language. Its hint applies if the previous and the found token have these
// texts, and the message's "expected" part starts with `expected`. NULL matches anything.
typedef struct Habit {
    const char *previous, *found, *expected;
    const char *hint;
} Habit;

static const Habit HABITS[] = {
    {"return", NULL, NULL, "there is no return: a block's value is its last expression"},
    {"for", NULL, NULL, NO_LOOPS},
    {"lambda", NULL, NULL, "a function is spelt fn (%x) { ... }"},
    {"not", NULL, NULL, "'not' is spelt !"},
    {"import", NULL, NULL, "the operators and the prelude need no import"},
    {"*", "*", NULL, POWER},
    {NULL, "and", NULL, "'and' is spelt &&"},
    {NULL, "or", NULL, "'or' is spelt ||"},
    {NULL, "elif", NULL, "'elif' is spelt else if"},
    {NULL, "#", NULL, "a comment starts with //"},
    {NULL, "def", "an expression", "a function inside another is spelt let %f = fn (%x) { ... };"},
    {NULL, "def", "';' or '}'", "a '{' before this is not closed"},
    {NULL, "type", "';' or '}'", "a '{' before this is not closed"},
    {NULL, "if", "';'", IF_SPELLING},
    {NULL, "=", "';' or", "a binding is spelt let %x = ...; and a comparison =="},
    {NULL, ")", "';'", "'=' binds a variable, and a comparison is spelt =="},
    {"+", "=", NULL, "a variable never changes: bind a new one, as in let %x = %x + 1;"},
    {"-", "=", NULL, "a variable never changes: bind a new one, as in let %x = %x - 1;"},
    {"*", "=", NULL, "a variable never changes: bind a new one, as in let %x = %x * 2;"},
    {";", "}", "an expression", "a block ends with its value, behind the last binding"},
    {NULL, ":", "'{'", "a body goes in braces, and a result's type behind ->"},
    {NULL, ",", "'='", "a tuple is taken apart in brackets, as in let (%a, %b) = ...;"},
    {NULL, NULL, "'else'", "an if gives a value, so it needs both arms"},
    {NULL, "-", "a size", "a size that is not known is spelt ?"},
    {NULL, NULL, "a shape", "a tensor's type is spelt Tensor[(2, 3), float32]"},
    {")", "]", "','", "a tensor's type ends with that of its elements: Tensor[(2, 3), float32]"},
};

static bool has_text(Location location, const char *text) {
    return !text || (location.source && location.length == strlen(text) &&
                     string_after(location.source->text + location.offset, text));
}

// What goes by the kind of the token that was found.
static const char *hint_for_kind(Token found, const char *expected) {
    bool is_number = !found.text[strspn(found.text, "0123456789")];
    if (found.kind == TOKEN_NAME && string_after(expected, "a variable"))
        return string_format("did you mean %%%s?", found.text);
    if (found.kind == TOKEN_NAME && string_after(expected, "a name such as @"))
        return string_format("did you mean @%s?", found.text);
    if (found.kind == TOKEN_LOCAL && string_after(expected, "an attribute's value"))
        return "attributes are constants: for sizes that are computed there are the dyn.* "
               "operators, and slices such as %x[%a:%b]";
    if (found.kind == TOKEN_LOCAL && is_number && string_after(expected, "';' or"))
        return "a remainder is spelt mod(a, b)";
    if (found.kind == TOKEN_FIELD && string_after(expected, "an expression"))
        return string_format("did you mean 0.%s?", found.text);
    if (found.kind == TOKEN_STRING && string_after(expected, "an expression"))
        return strstr(found.text, "->")
                   ? "an equation is an attribute: einsum((%a, %b), equation=\"ij,jk->ik\")"
                   : "a string can only be an operator's attribute, as in print(%x, label=\"x\")";
    if (found.kind == TOKEN_NUMBER && string_after(expected, "a pattern"))
        return "numbers are compared with if";
    return NULL;
}

// Whether `previous` ends what looks like a call of `while`.
static bool follows_while(Location previous) {
    enum { LOOK_BACK_BYTES = 200 };
    if (!has_text(previous, ")"))
        return false;
    const char *text = previous.source->text;
    size_t at = previous.offset;
    for (size_t depth = 1; depth && at && previous.offset - at < LOOK_BACK_BYTES;) {
        at--;
        depth += (size_t)(text[at] == ')') - (size_t)(text[at] == '(');
    }
    while (at && text[at - 1] == ' ')
        at--;
    size_t length = strlen("while");
    return at >= length && string_after(text + at - length, "while") &&
           (at == length || text[at - length - 1] != '@');
}

const char *syntax_hint(Location previous, Token found, const char *expected) {
    const char *hint = has_text(previous, "while") || follows_while(previous) ? NO_LOOPS : NULL;
    for (const Habit *habit = HABITS; !hint && habit < HABITS + COUNT_OF(HABITS); habit++)
        if (has_text(previous, habit->previous) && has_text(found.location, habit->found) &&
            (!habit->expected || string_after(expected, habit->expected)))
            hint = habit->hint;
    if (!hint)
        hint = hint_for_kind(found, expected);
    return hint ? string_format("; %s", hint) : "";
}

const char *character_hint(char character) {
    switch (character) {
    case '.':
        return "; a dot is followed by the number of a field, as in %pair.0, and operators are "
               "called as in sum(%x) or shape_of(%x)";
    case '^': return "; " POWER;
    case '&': return "; there are && and bitwise_and(a, b)";
    case '|': return "; there are || and bitwise_or(a, b)";
    case '~': return "; there are ! and bitwise_not(a)";
    case '%': return "; a remainder is spelt mod(a, b)";
    case '@': return "; a matrix product is nn.matmul(a, b), or nn.dense(a, b) with b's transpose";
    default: return "";
    }
}

void suggest_sized_type(Suggestion *suggestion) {
    static const char *const names[][2] = {
        {"int", "int32"}, {"long", "int64"}, {"float", "float32"}, {"double", "float64"},
        {"i32", "int32"}, {"i64", "int64"},  {"f32", "float32"},   {"f64", "float64"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (string_equal(suggestion->written, names[i][0]))
            suggestion->best = names[i][1];
}
