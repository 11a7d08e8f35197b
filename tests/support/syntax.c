#include "tests/support/syntax.h"

#include "lang/parse/parser.h"
#include "lang/print/printer.h"

const Source *source_of(const char *text) { return source_new("test", text, strlen(text)); }

Module *parsed(const char *text) { return parse_module(source_of(text)); }

const char *printed(const char *text) {
    Text first = {0}, second = {0};
    print_module(&first, parsed(text));
    print_module(&second, parsed(text_string(&first)));
    assert_string_equal(text_string(&first), text_string(&second));
    return text_string(&first);
}

static const char *on_one_line(const char *text) {
    Text line = {0};
    while (*(text += strspn(text, " \n"))) {
        size_t length = strcspn(text, " \n");
        text_add(&line, line.length ? " " : "");
        text_add_bytes(&line, text, length);
        text += length;
    }
    return text_string(&line);
}

void assert_prints(const char *text, const char *expected) {
    const char *behind_version = strchr(printed(text), '\n');
    assert_string_equal(on_one_line(behind_version), expected);
}

void assert_body_prints(const char *body, const char *expected) {
    assert_prints(string_format("def @main(%%c, %%x, %%y) { %s }", body),
                  string_format("def @main(%%c, %%x, %%y) { %s }", expected));
}

static void parse_text(void *text) { parsed(text); }

const Error *assert_rejected(const char *text, const char *words, const char *blamed) {
    const Error *error = expect_failure(parse_text, (void *)text, words);
    const char *place = *blamed ? strstr(text, blamed) : text + strlen(text);
    assert_non_null(place);
    assert_int_equal(error->location.offset, place - text);
    return error;
}

const char *repeated(const char *text, size_t count) {
    Text result = {0};
    for (size_t i = 0; i < count; i++)
        text_add(&result, text);
    return text_string(&result);
}
