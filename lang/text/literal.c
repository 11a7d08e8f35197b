// Gives number tokens their values, and spells scalars and strings so that they read back.
#include "lang/text/literal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

// A number token, taken apart.
typedef struct Number {
    Location location;
    const char *digits; // with the sign, without the suffix
    const char *suffix;
    bool is_whole; // neither a point nor an exponent
    DType dtype;
} Number;

// "i8", "u64", "f32".
static const char *full_suffix(DType dtype) {
    return string_format("%c%zu", *dtype_name(dtype), 8 * dtype_size(dtype));
}

static DType suffix_dtype(const Number *number) {
    if (!*number->suffix)
        return number->is_whole ? DTYPE_INT32 : DTYPE_FLOAT32;
    if (string_equal(number->suffix, "f"))
        return DTYPE_FLOAT32;
    for (DType dtype = DTYPE_INT8; dtype <= DTYPE_FLOAT64; dtype++)
        if (string_equal(number->suffix, full_suffix(dtype)))
            return dtype;
    fail(number->location,
         "unknown suffix '%s' on a number; there are f, f16, f64, i8 to i64 and u8 to u64",
         number->suffix);
}

static Number split_number(Token token, bool is_negative) {
    const char *text = token.text;
    size_t whole = strspn(text, "0123456789"), length = whole ? whole : strlen("inf");
    if (whole && text[whole] && strchr(".eE", text[whole])) {
        char *end;
        (void)strtod(text, &end);
        length = end - text;
    }
    Number number = {.location = token.location,
                     .digits = string_copy(text, length),
                     .suffix = text + length,
                     .is_whole = length == whole};
    if (is_negative)
        number.digits = string_format("-%s", number.digits);
    number.dtype = suffix_dtype(&number);
    if (!number.is_whole && !dtype_is_float(number.dtype))
        fail(token.location, "%s is not a whole number, so it cannot be an %s", number.digits,
             dtype_name(number.dtype));
    return number;
}

_Noreturn static void fail_range(const Number *number, DType dtype) {
    fail(number->location, "%s is out of range for %s", number->digits, dtype_name(dtype));
}

static Element integer_element(const Number *number, DType dtype) {
    bool is_signed = dtype_class(dtype) == CLASS_SIGNED;
    errno = 0;
    int64_t integer =
        is_signed ? strtoll(number->digits, NULL, 10) : (int64_t)strtoull(number->digits, NULL, 10);
    if (errno || element_from_integer(dtype, integer).integer != integer ||
        (!is_signed && integer && *number->digits == '-'))
        fail_range(number, dtype);
    return (Element){.integer = integer};
}

static Element float_element(const Number *number, DType dtype) {
    // Through a double, a float32 would be rounded twice.
    double real =
        dtype == DTYPE_FLOAT32 ? strtof(number->digits, NULL) : strtod(number->digits, NULL);
    Element element = element_from_double(dtype, real);
    if (isinf(element_to_double(dtype, element)) && !string_ends_with(number->digits, "inf"))
        fail_range(number, dtype);
    return element;
}

Value literal_scalar(Token token, bool is_negative) {
    Number number = split_number(token, is_negative);
    if (dtype_is_float(number.dtype))
        return value_scalar(number.dtype, float_element(&number, number.dtype));
    if (*number.suffix)
        return value_scalar(number.dtype, integer_element(&number, number.dtype));
    Element element = integer_element(&number, DTYPE_INT64);
    bool is_small = element.integer >= INT32_MIN && element.integer <= INT32_MAX;
    return value_scalar(is_small ? DTYPE_INT32 : DTYPE_INT64, element);
}

AttributeValue literal_attribute(Token token, bool is_negative) {
    Number number = split_number(token, is_negative);
    if (dtype_is_float(number.dtype))
        return (AttributeValue){.kind = ATTRIBUTE_REAL,
                                .real = float_element(&number, DTYPE_FLOAT64).float64};
    return (AttributeValue){.kind = ATTRIBUTE_INTEGER,
                            .integer = integer_element(&number, DTYPE_INT64).integer};
}

bool literal_is_exact(DType dtype, Element element) {
    return !isnan(element_to_double(dtype, element)) ||
           element.integer == element_from_double(dtype, NAN).integer;
}

void print_literal(Text *out, DType dtype, Element element) {
    element_print(out, dtype, element);
    if (dtype == DTYPE_FLOAT32)
        text_add(out, "f");
    else if (dtype != DTYPE_BOOL && dtype != DTYPE_INT32)
        text_add(out, full_suffix(dtype));
}

void print_quoted(Text *out, const char *string) {
    text_add(out, "\"");
    for (const char *at = string; *at;) {
        size_t length = utf8_character_length(at);
        if (*at == '"' || *at == '\\')
            text_format(out, "\\%c", *at);
        else if (!length || (uint8_t)*at < ' ' || *at == 0x7f)
            text_format(out, "\\x%02x", (uint8_t)*at);
        else
            text_add_bytes(out, at, length);
        at += length ? length : 1;
    }
    text_add(out, "\"");
}

void print_comment(Text *out, const char *text) {
    while (*text) {
        size_t length = strcspn(text, "\r\n");
        text_add(out, length ? "// " : "//");
        text_add_bytes(out, text, length);
        text_add(out, "\n");
        text += length + (text[length] != 0);
    }
}
