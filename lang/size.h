// Sizes that are not known before the run, but whose relations are.
//
// A symbol stands for one size of one tensor, so it is between 0 and TENSOR_BYTE_LIMIT. A Size is a
// plain integer, or `factor * symbol + constant` packed into one far below any that is used. So two
// Sizes that are `==` are the same number, a shape is an array of int64_t whether it is known or
// not, and code that only asks `size < 0` sees a symbolic size as a `?`.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t Size;

// These two say nothing, and do not equal themselves. The first is the `?` of a shape. Arithmetic,
// in which -1 is a number, gives the second where a result has two symbols or is too large to pack.
enum { SIZE_UNKNOWN = -1 };
#define SIZE_OPAQUE INT64_MIN

// Symbols are numbered from 1. A plain integer has neither a factor nor a symbol.
typedef struct SizeTerms {
    int64_t factor, symbol, constant;
} SizeTerms;

static inline bool size_is_plain(Size size) { return size >= INT64_MIN / 2; }
static inline bool size_is_symbolic(Size size) {
    return !size_is_plain(size) && size != SIZE_OPAQUE;
}

// SIZE_UNKNOWN once the numbers have run out.
Size size_symbol(int64_t symbol);

// SIZE_OPAQUE has no symbol, and its other terms mean nothing.
SizeTerms size_terms(Size size);

// `a + times * b`, `a * b`, and `a / b` where that leaves no remainder.
Size size_sum(Size a, int64_t times, Size b);
Size size_times(Size a, Size b);
Size size_quotient(Size a, Size b);

// The least that it can be, or INT64_MIN.
int64_t size_least(Size size);

// Shapes hold only Sizes that are evidently not negative.
static inline Size size_in_shape(Size size) { return size_least(size) >= 0 ? size : SIZE_UNKNOWN; }
