// Tokens, and the values of literals.
#include "lang/text/literal.h"
#include "tests/support/syntax.h"

#include <math.h>

// The tokens' own text, with `|` between them.
static const char *tokens(const char *text) {
    const Source *source = source_of(text);
    Text out = {0};
    for (Token token = lex_token(source, 0); token.kind != TOKEN_END;
         token = lex_token(source, token.location.offset + token.location.length))
        text_format(&out, "%s%s", out.length ? "|" : "", token.text);
    return text_string(&out);
}

static void symbols_are_as_long_as_they_can_be(void) {
    assert_string_equal(tokens("a<=b->c=>d==-e!=!f"), "a|<=|b|->|c|=>|d|==|-|e|!=|!|f");
}

static void names_hold_what_frontends_put_there(void) {
    assert_string_equal(tokens("%a.b/c:0 %aten::add.1 nn.dense"), "a.b/c:0|aten::add.1|nn.dense");
    assert_string_equal(tokens("%x:int32 %x/%y %x-1 %x::]"), "x|:|int32|x|/|y|x|-|1|x|:|:|]");
    assert_string_equal(tokens("%x//y\n%x/*y*/ Nil.0"), "x|x|Nil|0");
    assert_string_equal(tokens("%\"a \\\"b\\\"\\x41\\n\""), "a \"b\"A\n");
}

static void fields_are_not_fractions(void) { assert_string_equal(tokens(").0.1"), ")|0|1"); }

static void comments_nest_and_any_line_ending_ends_one(void) {
    assert_string_equal(tokens("#!baton\na /* b /* c */ d */\te // f\r\ng // h\ri"), "a|e|g|i");
    assert_true(assert_rejected("1 /* a /* b */", "never closed", "/* a")->is_incomplete);
}

static void parse_with_zero_byte(void *unused) {
    (void)unused;
    lex_validate(source_new("test", "1\0 2", 4));
}

static void faulty_characters_are_named(void) {
    assert_rejected("1 $ 2", "'$'", "$");
    assert_rejected("1 \xe2\x88\x92 2", "U+2212", "\xe2");
    assert_rejected("1 // \xe9t\xe9", "UTF-8", "\xe9");
    assert_rejected("1 // \xed\xa0\x80", "UTF-8", "\xed");
    assert_rejected("1 // \xf0\x9f", "UTF-8", "\xf0");
    assert_rejected("7 % 2", "mod(a, b)", "%");
    assert_rejected("f(a=\"b\n\")", "not closed", "\"");
    assert_rejected("f(a=\"\\q\")", "escape", "\\");
    assert_rejected("f(a=\"\\x00\")", "zero byte", "\\");
    expect_failure(parse_with_zero_byte, NULL, "zero byte");
}

static Value scalar(const char *text) {
    bool is_negative = *text == '-';
    return literal_scalar(lex_token(source_of(text), is_negative), is_negative);
}

static void assert_scalar(const char *text, DType dtype, double expected) {
    Value value = scalar(text);
    assert_int_equal(value.dtype, dtype);
    assert_true(element_to_double(dtype, value.scalar) == expected);
}

static void suffixes_choose_the_type(void) {
    assert_scalar("7", DTYPE_INT32, 7);
    assert_scalar("-2147483648", DTYPE_INT32, INT32_MIN);
    assert_scalar("2147483648", DTYPE_INT64, 0x1p31);
    assert_scalar("-128i8", DTYPE_INT8, -128);
    assert_scalar("18446744073709551615u64", DTYPE_UINT64, 0x1p64);
    assert_scalar("1f", DTYPE_FLOAT32, 1);
    assert_scalar("1.5", DTYPE_FLOAT32, 1.5);
    assert_scalar("1e3", DTYPE_FLOAT32, 1000);
    assert_scalar("1e-05f", DTYPE_FLOAT32, 1e-5F);
    assert_scalar("0.1f64", DTYPE_FLOAT64, 0.1);
    assert_scalar("2049f16", DTYPE_FLOAT16, 2048);
    assert_scalar("-inff", DTYPE_FLOAT32, -INFINITY);
    assert_scalar("inff64", DTYPE_FLOAT64, INFINITY);
    assert_true(isnan(scalar("nanf").scalar.float32));
}

static void numbers_must_fit(void) {
    assert_rejected("128i8", "128 is out of range for int8", "128");
    assert_rejected("-1u64", "-1 is out of range for uint64", "1");
    assert_rejected("9223372036854775808", "out of range for int64", "9");
    assert_rejected("1e39f", "out of range for float32", "1");
    assert_rejected("70000f16", "out of range for float16", "7");
    assert_rejected("1.5i32", "not a whole number", "1");
    assert_rejected("0x10", "unknown suffix 'x10'", "0");
    assert_rejected("1e", "unknown suffix 'e'", "1");
}

RUN_TESTS(TEST(symbols_are_as_long_as_they_can_be), TEST(names_hold_what_frontends_put_there),
          TEST(fields_are_not_fractions), TEST(comments_nest_and_any_line_ending_ends_one),
          TEST(faulty_characters_are_named), TEST(suffixes_choose_the_type), TEST(numbers_must_fit))
