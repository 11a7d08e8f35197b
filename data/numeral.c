// Numbers as people write them: with either decimal mark, and with their digits in groups.
#include "data/readers.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

static const char DIGITS[] = "0123456789";
#define WIDE_DIGIT "\xef\xbc" // how those of East Asian text start
#define MINUS_SIGN "\xe2\x88\x92"

// The list ends in NULL.
static bool is_among(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words;
}

// The length of what parts groups of three digits there, or 0.
static size_t group_gap(const char *text, char mark) {
    // The last two are spaces that do not break.
    const char *const gaps[] = {mark == ',' ? "." : ",", " ",        "'",
                                "\xe2\x80\x99",          "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; *text && i < COUNT_OF(gaps); i++)
        if (string_after(text, gaps[i]) && strspn(text + strlen(gaps[i]), DIGITS) == 3)
            return strlen(gaps[i]);
    return 0;
}

static size_t take_digits(const char **from, char **to) {
    size_t count = 0;
    for (; isdigit((unsigned char)**from); count++)
        *(*to)++ = *(*from)++;
    return count;
}

bool plain_numeral(const char *cell, char mark, char plain[NUMERAL_BYTES]) {
    if (strlen(cell) >= NUMERAL_BYTES)
        return false;
    if (*cell == '-' || string_after(cell, MINUS_SIGN))
        *plain++ = '-';
    cell += *cell == '-' || *cell == '+' ? 1 : string_after(cell, MINUS_SIGN) ? 3 : 0;
    if (isalpha((unsigned char)*cell)) {
        memcpy(plain, cell, strlen(cell) + 1);
        return is_among(cell, (const char *[]){"nan", "inf", "infinity", "true", "false", NULL});
    }
    bool starts_with_zero = *cell == '0';
    size_t digits = take_digits(&cell, &plain);
    for (size_t gap; digits && digits <= 3 && !starts_with_zero && (gap = group_gap(cell, mark));) {
        cell += gap;
        take_digits(&cell, &plain);
    }
    if (*cell == mark) {
        *plain++ = '.';
        cell++;
        digits += take_digits(&cell, &plain);
    }
    if (*cell == 'e' || *cell == 'E') {
        *plain++ = *cell++;
        if (*cell == '-' || *cell == '+')
            *plain++ = *cell++;
        digits *= take_digits(&cell, &plain) > 0;
    }
    *plain = 0;
    return digits && !*cell;
}

static const char *integer_element(const char *plain, DType dtype, Element *element) {
    bool is_negative = *plain == '-';
    char *end;
    errno = 0;
    uint64_t size = strtoull(plain + is_negative, &end, 10);
    if (end[strspn(end, ".0")]) {
        double real = fabs(strtod(plain, NULL));
        if (real != floor(real) || isinf(real))
            return "is no whole number";
        if (real > 0x1p53)
            return "has lost its last digits";
        size = (uint64_t)real;
    } else if (errno) {
        return "is out of range";
    }
    bool is_signed = dtype_class(dtype) == CLASS_SIGNED;
    uint64_t most =
        dtype == DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(dtype) + is_signed);
    if (size > (!is_negative ? most : is_signed ? most + 1 : 0))
        return "is out of range";
    element->integer = (int64_t)(is_negative ? 0 - size : size);
    return NULL;
}

const char *numeral_element(const char *plain, DType dtype, Element *element) {
    const char *word = plain + (*plain == '-');
    if (isalpha((unsigned char)*word) && is_among(word, (const char *[]){"true", "false", NULL})) {
        element->integer = tolower((unsigned char)*word) == 't';
        return dtype == DTYPE_BOOL && word == plain ? NULL : "is no number";
    }
    if (!dtype_is_float(dtype))
        return integer_element(plain, dtype, element);
    // Through a double, a float32 could round twice.
    *element = element_from_double(dtype, dtype == DTYPE_FLOAT32 ? strtof(plain, NULL)
                                                                 : strtod(plain, NULL));
    return isinf(element_to_double(dtype, *element)) && !isalpha((unsigned char)*word)
               ? "is out of range"
               : NULL;
}

bool looks_numeric(const char *cell) {
    bool has_letter = false;
    for (const char *c = cell; *c; c++)
        has_letter |= isalpha((unsigned char)*c) && tolower((unsigned char)*c) != 'e';
    if (!has_letter && strpbrk(cell, DIGITS))
        return tolower((unsigned char)*cell) != 'e';
    return plain_numeral(cell, '.', (char[NUMERAL_BYTES]){0}) ||
           (*cell == '#' && isupper((unsigned char)cell[1]) &&
            strchr("!?", cell[strlen(cell) - 1])) ||
           is_among(cell, (const char *[]){"NA", "N/A", "#N/A", "null", "None", "-", "?", NULL});
}

bool mentions_number(const char *cell) {
    for (const char *word = cell; *word; word += strspn(word, " ")) {
        const char *digits = word + strspn(word, "-+~<>=$");
        size_t count = strspn(digits, DIGITS);
        if (count && word == cell && digits[count] == ' ')
            return true;
        if (count && digits[count] && strchr(".,", digits[count]) &&
            isdigit((unsigned char)digits[count + 1]))
            return true;
        word += strcspn(word, " ");
    }
    return string_after(cell, WIDE_DIGIT) && (cell[2] & 0xf0) == 0x90;
}
