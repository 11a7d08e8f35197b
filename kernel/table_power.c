// With x = 2^e m (1 + r), where m is x's mantissa cut to a few bits, x^c = (2^e)^c m^c (1 + r)^c.
// The first two factors are looked up, and the third is a short binomial series.
#include "kernel/table_power.h"

#include "kernel/formulas.h"

enum {
    FRACTION_BITS = 52,
    EXPONENT_BIAS = 1023,
    KEPT_BITS = 8,
    MANTISSAS = 1 << KEPT_BITS,
    SCALES = 256, // the exponents e, around 0; the C library takes any other x
    TERMS = 8,
};

static Lookup *lookup_new(int count) {
    return NEW_WITH(Lookup, .count = count, .items = allocate_data(count * sizeof(double)));
}

static Wire looked_up(Builder *builder, const Lookup *table, Wire index) {
    index = bitwise(builder, SCALAR_AND, index, table->count - 1);
    return build(builder, (Instruction){CODE_LOOKUP, DTYPE_FLOAT64, index->lanes, .a = index,
                                        .table = table});
}

// ((1 + r)^c - 1) / r. Estrin's scheme joins terms in pairs, so few steps wait for one another.
static Wire binomial_series(Builder *builder, Wire r, double c) {
    Wire sums[TERMS];
    double term = 1;
    for (int i = 0; i < TERMS; i++) {
        term *= (c - i) / (i + 1);
        sums[i] = build_like(builder, r, term);
    }
    for (size_t count = TERMS / 2; count; count /= 2, r = build_multiply(builder, r, r))
        for (size_t i = 0; i < count; i++)
            sums[i] = build_multiply_add(builder, sums[2 * i + 1], r, sums[2 * i]);
    return sums[0];
}

static Wire ordinary_power(Builder *builder, Wire bits, Wire scale_index, double c) {
    Lookup *scales = lookup_new(SCALES), *powers = lookup_new(MANTISSAS);
    Lookup *inverses = lookup_new(MANTISSAS);
    for (int i = 0; i < SCALES; i++)
        scales->items[i] = (double)powl(ldexpl(1, i - SCALES / 2), c);
    for (int i = 0; i < MANTISSAS; i++) {
        double mantissa = 1 + (double)i / MANTISSAS;
        powers->items[i] = (double)powl(mantissa, c);
        inverses->items[i] = 1 / mantissa;
    }
    // The bits that were cut off, as the fraction of a number just above 1.
    Wire rest = bitwise(builder, SCALAR_AND, bits, ((int64_t)1 << (FRACTION_BITS - KEPT_BITS)) - 1);
    rest = bitwise(builder, SCALAR_OR, rest, (int64_t)EXPONENT_BIAS << FRACTION_BITS);
    rest = plus(builder, build_bits(builder, rest, DTYPE_FLOAT64), -1);
    Wire index = bitwise(builder, SCALAR_SHIFT_RIGHT, bits, FRACTION_BITS - KEPT_BITS);
    Wire r = build_multiply(builder, rest, looked_up(builder, inverses, index));
    Wire scale = looked_up(builder, scales, scale_index);
    Wire leading = build_multiply(builder, scale, looked_up(builder, powers, index));
    Wire series = binomial_series(builder, r, c);
    return build_multiply_add(builder, build_multiply(builder, leading, r), series, leading);
}

Wire build_tabled_power(Builder *builder, Wire x, Wire exponent) {
    Wire bits = build_bits(builder, x, DTYPE_INT64);
    Wire scale_index =
        build_offset(builder, bitwise(builder, SCALAR_SHIFT_RIGHT, bits, FRACTION_BITS),
                     SCALES / 2 - EXPONENT_BIAS);
    Wire ordinary = ordinary_power(builder, bits, scale_index, exponent->constant.float64);
    Wire result = build_accumulator(builder, ordinary, ordinary->lanes);
    Wire is_rare =
        compare(builder, SCALAR_NOT_EQUAL, bitwise(builder, SCALAR_AND, scale_index, -SCALES), 0);
    Wire rare_case = build_rare_case(builder, is_rare);
    Wire exact = library(builder, "pow", x, exponent);
    build_write(builder, result, build_select(builder, is_rare, exact, ordinary));
    build_end_case(builder, rare_case);
    return build_read(builder, result);
}
