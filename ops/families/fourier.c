// The discrete Fourier transform, in float64 and in time n log n for every length.
#include "ops/elements.h"
#include "runtime/limits.h"

#include <complex.h>
#include <math.h>

typedef double complex Complex;

typedef struct Fourier {
    bool inverse;
} Fourier;

static const AttributeSpec dft_specs[] = {SPEC_FLAG(Fourier, inverse, false)};

static void rule_dft(Call *call) {
    require_class(call, 0, ON_FLOATS, "the operands");
    require_same_dtype(call, 0, 1);
    Shape shape = operand_shape(call, 0);
    if (shape.rank == 0)
        reject(call, "the operands are scalars, but need an axis to transform");
    if (has_rank(shape)) {
        Shape imaginary = operand_of_rank(call, 1, shape.rank, "the imaginary parts");
        if (shapes_differ(shape, imaginary))
            reject(call, "the real parts have shape %s but the imaginary ones %s",
                   shape_text(shape), shape_text(imaginary));
    }
    call->gives_tuple = true;
    rule_same_type(call);
    rule_same_type(call);
}

// A length that is no power of two is transformed as a convolution with a chirp, which is padded to
// one (Bluestein's algorithm).
typedef struct Transform {
    int64_t length, padded;
    Complex *roots;          // of unity, the first half of `padded`
    Complex *chirp, *filter; // NULL for a power of two
} Transform;

static Complex *new_complex(int64_t count) { return allocate_data(count * sizeof(Complex)); }

static Complex turned_back(int64_t part, int64_t whole) {
    double angle = -2 * acos(-1) * (double)part / (double)whole;
    return cos(angle) + sin(angle) * I;
}

static void transform_padded(const Transform *transform, Complex *points) {
    int64_t count = transform->padded;
    for (int64_t i = 1, mirrored = 0; i < count; i++) {
        int64_t bit = count / 2;
        for (; mirrored & bit; bit /= 2)
            mirrored ^= bit;
        mirrored |= bit;
        if (i < mirrored) {
            Complex other = points[mirrored];
            points[mirrored] = points[i];
            points[i] = other;
        }
    }
    for (int64_t half = 1, spacing = count / 2; half < count; half *= 2, spacing /= 2) {
        for (Complex *low = points; low < points + count; low += 2 * half) {
            for (int64_t i = 0; i < half; i++) {
                Complex turned = low[half + i] * transform->roots[i * spacing];
                low[half + i] = low[i] - turned;
                low[i] += turned;
            }
        }
    }
}

static Transform plan_transform(int64_t length) {
    Transform transform = {.length = length, .padded = 1};
    bool is_power_of_two = (length & (length - 1)) == 0;
    while (transform.padded < (is_power_of_two ? length : 2 * length))
        transform.padded *= 2;
    transform.roots = new_complex(transform.padded / 2 + 1);
    for (int64_t i = 0; i < transform.padded / 2; i++)
        transform.roots[i] = turned_back(i, transform.padded);
    if (is_power_of_two)
        return transform;
    transform.chirp = new_complex(length);
    transform.filter = memset(new_complex(transform.padded), 0, transform.padded * sizeof(Complex));
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
        transform.chirp[i] = turned_back(square, 2 * length);
        transform.filter[i] = conj(transform.chirp[i]);
        transform.filter[i ? transform.padded - i : 0] = transform.filter[i];
    }
    transform_padded(&transform, transform.filter);
    return transform;
}

static void transform_points(const Transform *transform, Complex *points) {
    if (!transform->chirp) {
        transform_padded(transform, points);
        return;
    }
    for (int64_t i = 0; i < transform->padded; i++)
        points[i] = i < transform->length ? points[i] * transform->chirp[i] : 0;
    transform_padded(transform, points);
    for (int64_t i = 0; i < transform->padded; i++)
        points[i] = conj(points[i] * transform->filter[i]);
    transform_padded(transform, points);
    for (int64_t i = 0; i < transform->length; i++)
        points[i] = conj(points[i]) * transform->chirp[i] / (double)transform->padded;
}

// The inverse is the same transform with real and imaginary parts swapped, before and after.
static void compute_dft(const Call *call, Tensor *result) {
    bool inverse = ((const Fourier *)call->settings)->inverse;
    const Tensor *real = call->operands[inverse], *imaginary = call->operands[!inverse];
    int64_t length = result->shape[result->rank - 1];
    Transform transform = plan_transform(length);
    Complex *points = new_complex(transform.padded);
    for (int64_t start = 0; start < result->count; start += length) {
        stop_poll_running();
        for (int64_t i = 0; i < length; i++)
            points[i] = real_at(real, start + i) + real_at(imaginary, start + i) * I;
        transform_points(&transform, points);
        for (int64_t i = 0; i < length; i++) {
            double part = call->field == inverse ? creal(points[i]) : cimag(points[i]);
            set_real(result, start + i, inverse ? part / (double)length : part);
        }
    }
}

// The two parts have one shape, and the last axis is transformed.
static Expr *batch_dft(Batching *batching) {
    for (size_t i = 0; i < 2; i++)
        if (!batching->is_stacked[i])
            batching->operands.items[i] =
                make_stacked(batching->maker, batching->operands.items[i], batching->count);
    return batch_apply(batching, NO_ATTRIBUTES);
}

static const Operator rows[] = {
    {
        .name = "dft",
        .help = "dft(real, imaginary): both parts of the Fourier transform along the last axis",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Fourier, dft_specs),
        .rule = rule_dft,
        .compute = compute_dft,
        .batch = batch_dft,
    },
};

const Family fourier_family = {rows, COUNT_OF(rows)};
