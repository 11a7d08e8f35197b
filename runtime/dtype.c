#include "runtime/dtype.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

bool dtype_find(const char *name, DType *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (string_equal(name, dtype_name((DType)i))) {
            *dtype = (DType)i;
            return true;
        }
    }
    return false;
}

// Keeps the low bits that the type has, and extends them.
static int64_t wrap(DType dtype, uint64_t bits) {
    int spare = 64 - 8 * (int)dtype_size(dtype);
    bits <<= spare;
    return dtype_class(dtype) == CLASS_SIGNED ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

Element element_load(DType dtype, const void *data, int64_t index) {
    Element element = {0};
    switch (dtype) {
#define LOAD(constant, name, type, class)                                                          \
    case constant:                                                                                 \
        if (class == CLASS_FLOAT)                                                                  \
            memcpy(&element, (const type *)data + index, sizeof(type));                            \
        else                                                                                       \
            element.integer = (int64_t)((const type *)data)[index];                                \
        break;
        DTYPES(LOAD) // NOLINT(bugprone-signed-char-misuse, misc-redundant-expression)
#undef LOAD
    }
    return element;
}

void element_store(DType dtype, void *data, int64_t index, Element element) {
    switch (dtype) {
#define STORE(constant, name, type, class)                                                         \
    case constant: memcpy((type *)data + index, &element, sizeof(type)); break;
        DTYPES(STORE)
#undef STORE
    }
}

float float16_to_float(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? (float)(1024 + fraction) * (float)(1 << exponent) * 0x1p-25F
                                     : (float)fraction * 0x1p-24F;
    return bits >> 15 ? -magnitude : magnitude;
}

uint16_t float16_from_double(double real) {
    uint16_t sign = signbit(real) ? 0x8000 : 0;
    double magnitude = fabs(real);
    if (isnan(real))
        return sign | 0x7e00;
    if (magnitude >= 65520)
        return sign | 0x7c00;
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    // The leading one of a normal number, or a carry out of the fraction, adds to the exponent.
    int significand = (int)nearbyint(ldexp(magnitude, 10 - exponent));
    return sign | (uint16_t)(((exponent + 14) << 10) + significand);
}

double element_to_double(DType dtype, Element element) {
    if (dtype == DTYPE_FLOAT16)
        return float16_to_float(element.float16);
    if (dtype == DTYPE_FLOAT32)
        return element.float32;
    if (dtype == DTYPE_FLOAT64)
        return element.float64;
    return dtype == DTYPE_UINT64 ? (double)(uint64_t)element.integer : (double)element.integer;
}

static int64_t saturate(DType dtype, double real) {
    if (isnan(real))
        return 0;
    bool is_signed = dtype_class(dtype) == CLASS_SIGNED;
    int value_bits = 8 * (int)dtype_size(dtype) - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - value_bits);
    double bound = ldexp(1, value_bits);
    if (real >= bound)
        return (int64_t)highest;
    if (!is_signed)
        return real <= 0 ? 0 : (int64_t)(uint64_t)real;
    return real <= -bound ? (int64_t)~highest : (int64_t)real;
}

Element element_from_double(DType dtype, double real) {
    Element element = {0};
    if (dtype == DTYPE_FLOAT16)
        element.float16 = float16_from_double(real);
    else if (dtype == DTYPE_FLOAT32)
        element.float32 = (float)real;
    else if (dtype == DTYPE_FLOAT64)
        element.float64 = real;
    else
        element.integer = dtype == DTYPE_BOOL ? real != 0 : saturate(dtype, real);
    return element;
}

Element element_convert(Element element, DType from, DType to) {
    if (from == to)
        return element;
    if (!dtype_is_float(from) && !dtype_is_float(to))
        return (Element){.integer =
                             to == DTYPE_BOOL ? element.integer != 0 : wrap(to, element.integer)};
    if (!dtype_is_float(from) && to == DTYPE_FLOAT32) { // through double it would round twice
        Element result = {0};
        result.float32 =
            from == DTYPE_UINT64 ? (float)(uint64_t)element.integer : (float)element.integer;
        return result;
    }
    return element_from_double(to, element_to_double(from, element));
}

Element element_from_integer(DType dtype, int64_t integer) {
    return element_convert((Element){.integer = integer}, DTYPE_INT64, dtype);
}

int64_t element_to_integer(DType dtype, Element element) {
    return element_convert(element, dtype, DTYPE_INT64).integer;
}

static bool reads_back(const char *digits, DType dtype, double real) {
    if (dtype == DTYPE_FLOAT32)
        return strtof(digits, NULL) == real;
    return element_to_double(dtype, element_from_double(dtype, strtod(digits, NULL))) == real;
}

// Digits after the point with which any shorter decimal survives the trip through a normal number.
static int safe_precision(DType dtype, double real) {
    if (dtype == DTYPE_FLOAT32 && fabs(real) >= FLT_MIN)
        return FLT_DIG - 1;
    return dtype == DTYPE_FLOAT64 && fabs(real) >= DBL_MIN ? DBL_DIG - 1 : 0;
}

static void print_float(Text *out, DType dtype, double real) {
    char written[40];
    int precision = safe_precision(dtype, real);
    do
        snprintf(written, sizeof written, "%.*e", precision, real);
    while (!reads_back(written, dtype, real) && ++precision < DBL_DECIMAL_DIG);

    const char *exponent_text = strchr(written, 'e');
    char digits[sizeof written] = {0};
    int count = 0, exponent = (int)strtol(exponent_text + 1, NULL, 10);
    for (const char *c = written; c < exponent_text; c++)
        if (isdigit((unsigned char)*c))
            digits[count++] = *c;
    while (count > 1 && digits[count - 1] == '0')
        count--;

    bool is_scientific = exponent < -4 || exponent >= 16;
    int before_point = is_scientific ? 1 : exponent + 1;
    text_add(out, signbit(real) ? "-" : "");
    for (int i = before_point > 0 ? 0 : before_point - 1; i < count || i < before_point; i++) {
        text_add(out, i == before_point ? "." : "");
        text_repeat(out, i >= 0 && i < count ? digits[i] : '0', 1);
    }
    text_add(out, is_scientific ? exponent_text : "");
}

void element_print(Text *out, DType dtype, Element element) {
    double real = element_to_double(dtype, element);
    switch (dtype_class(dtype)) {
    case CLASS_BOOL: text_add(out, element.integer ? "True" : "False"); break;
    case CLASS_SIGNED: text_format(out, "%lld", (long long)element.integer); break;
    case CLASS_UNSIGNED: text_format(out, "%llu", (unsigned long long)element.integer); break;
    case CLASS_FLOAT:
        if (isfinite(real))
            print_float(out, dtype, real);
        else
            text_add(out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        break;
    }
}
