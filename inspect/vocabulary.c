#include "inspect/vocabulary.h"

#include "lang/parse/lexer.h"

static const char *const KEYWORDS[] = {"def",    "type",   "let",   "fn",       "if",
                                       "else",   "import", "match", "True",     "False",
                                       "Tensor", "Ref",    "ref",   "ref_read", "ref_write"};

const char *open_callee(const char *text) {
    size_t end = strlen(text);
    for (long depth = 0; end && depth >= 0; end--)
        depth += (strchr(")]}", text[end - 1]) != NULL) - (strchr("([{", text[end - 1]) != NULL);
    size_t start = end;
    while (start && (is_word_character(text[start - 1]) || strchr(".@%", text[start - 1])))
        start--;
    return text[end] == '(' ? string_copy(text + start, end - start) : "";
}

Names attribute_words(const char *text) {
    size_t last = strlen(text);
    while (last && strchr(" \t\r\n", text[last - 1]))
        last--;
    const Operator *row =
        last && strchr("(,", text[last - 1]) ? operator_find(open_callee(text)) : NULL;
    Names words = {0};
    for (size_t i = 0; row && i < row->attribute_count; i++)
        if (row->attributes[i].kind != SETTING_IGNORED)
            PUSH(words, string_format("%s=", row->attributes[i].name));
    return words;
}

// The prelude generates names for every element type and shape. They cannot all be listed, so the
// commonest variant is offered.
Names built_in_words(const char *word) {
    const char *variant = prelude_variant_of(word);
    Names words = {0};
    for (PreludeKind kind = PRELUDE_FUNCTION; kind <= PRELUDE_CONSTRUCTOR; kind++) {
        Names names = prelude_names(kind, variant ? variant : "float32");
        EACH(i, names)
            PUSH(words, string_format("%s%s", kind == PRELUDE_FUNCTION ? "@" : "", names.items[i]));
    }
    for (size_t i = 0; i < operator_count(); i++)
        if (!(operator_at(i)->traits & TRAIT_PRELUDE_ONLY))
            PUSH(words, operator_at(i)->name);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        PUSH(words, dtype_name((DType)dtype));
    for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
        PUSH(words, KEYWORDS[i]);
    return words;
}

Names written_variables(const char *text) {
    Names words = {0};
    for (; (text = strchr(text, '%')); text++)
        if (plain_name_length(text + 1))
            PUSH(words, string_copy(text, 1 + plain_name_length(text + 1)));
    return words;
}
