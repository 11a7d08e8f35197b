#include "lang/size.h"

// From the lowest bit up: the constant, the factor and the symbol. Then come a 0 and the sign.
enum { CONSTANT_BITS = 20, FACTOR_BITS = 18, SYMBOL_BITS = 24 };

// A signed field is stored with this added.
static int64_t bias(int bits) { return (int64_t)1 << (bits - 1); }
static bool fits(__int128 number, int bits) { return number > -bias(bits) && number < bias(bits); }

static Size pack(__int128 factor, int64_t symbol, __int128 constant) {
    if (!factor)
        return constant >= INT64_MIN / 2 && constant <= INT64_MAX ? (Size)constant : SIZE_OPAQUE;
    if (!fits(factor, FACTOR_BITS) || !fits(constant, CONSTANT_BITS))
        return SIZE_OPAQUE;
    int64_t upper = (symbol << FACTOR_BITS) + (int64_t)factor + bias(FACTOR_BITS);
    return INT64_MIN + (upper << CONSTANT_BITS) + (int64_t)constant + bias(CONSTANT_BITS);
}

SizeTerms size_terms(Size size) {
    if (size_is_plain(size))
        return (SizeTerms){.constant = size};
    int64_t bits = size & INT64_MAX, upper = bits >> CONSTANT_BITS;
    return (SizeTerms){upper % (1 << FACTOR_BITS) - bias(FACTOR_BITS), upper >> FACTOR_BITS,
                       bits % (1 << CONSTANT_BITS) - bias(CONSTANT_BITS)};
}

Size size_symbol(int64_t symbol) {
    return symbol >> SYMBOL_BITS ? SIZE_UNKNOWN : pack(1, symbol, 0);
}

Size size_sum(Size a, int64_t times, Size b) {
    SizeTerms left = size_terms(a), right = size_terms(b);
    if (a == SIZE_OPAQUE || b == SIZE_OPAQUE ||
        (left.symbol && right.symbol && left.symbol != right.symbol))
        return SIZE_OPAQUE;
    return pack(left.factor + (__int128)times * right.factor, left.symbol | right.symbol,
                left.constant + (__int128)times * right.constant);
}

Size size_times(Size a, Size b) {
    return size_is_plain(a)   ? size_sum(0, a, b)
           : size_is_plain(b) ? size_sum(0, b, a)
                              : SIZE_OPAQUE;
}

Size size_quotient(Size a, Size b) {
    SizeTerms terms = size_terms(a);
    if (a == SIZE_OPAQUE || b <= 0 || terms.factor % b || terms.constant % b)
        return SIZE_OPAQUE;
    return pack(terms.factor / b, terms.symbol, terms.constant / b);
}

int64_t size_least(Size size) {
    SizeTerms terms = size_terms(size);
    return size == SIZE_OPAQUE || terms.factor < 0 ? INT64_MIN : terms.constant;
}
