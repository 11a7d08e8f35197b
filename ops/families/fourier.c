// The discrete Fourier transform, in float64 and in time n log n for every length.
#include "ops/elements.h"
#include "runtime/limits.h"

#include <math.h>
#include <stdatomic.h>

enum { KEPT_TRANSFORMS = 4, KEPT_LENGTH_LIMIT = 1 << 16 };

typedef struct Fourier {
    bool inverse;
    // Memos, for the first lengths met.
    _Atomic(const struct Transform *) transforms[KEPT_TRANSFORMS];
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

// Complex numbers, with each part in an array of its own, as suits vectors.
typedef struct Points {
    double *real, *imaginary;
} Points;

// A length that is no power of two is transformed as a convolution with a chirp, which is padded to
// one (Bluestein's algorithm).
typedef struct Transform {
    int64_t length, padded;
    int64_t *mirrored;    // each index below `padded`, with its bits reversed
    Points roots;         // of unity: from index h on, the h that join two transforms of length h
    Points chirp, filter; // NULL for a power of two
} Transform;

static Points points_in(double *memory, int64_t count) { return (Points){memory, memory + count}; }

static Points new_points(int64_t count) {
    return points_in(allocate_data(2 * count * sizeof(double)), count);
}

static void set_root(Points points, int64_t index, int64_t part, int64_t whole) {
    double angle = -2 * M_PI * (double)part / (double)whole;
    points.real[index] = cos(angle);
    points.imaginary[index] = sin(angle);
}

// Multiplies the first `count` points by `factors`, and their imaginary parts then by `sign`.
static void multiply(Points points, Points factors, int64_t count, double sign) {
    for (int64_t i = 0; i < count; i++) {
        double real = points.real[i], imaginary = points.imaginary[i];
        points.real[i] = real * factors.real[i] - imaginary * factors.imaginary[i];
        points.imaginary[i] = sign * (real * factors.imaginary[i] + imaginary * factors.real[i]);
    }
}

// Puts the points in bit-reversed order, and makes the transforms of length 2.
static void start_transform(const Transform *transform, double *part) {
    for (int64_t i = 0; i < transform->padded; i++) {
        int64_t other = transform->mirrored[i];
        if (i < other) {
            double point = part[i];
            part[i] = part[other];
            part[other] = point;
        }
    }
    for (int64_t i = 1; i < transform->padded; i += 2) {
        double high = part[i];
        part[i] = part[i - 1] - high;
        part[i - 1] += high;
    }
}

typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

static void transform_padded(const Transform *transform, Points points) {
    start_transform(transform, points.real);
    start_transform(transform, points.imaginary);
    Pair *real = (Pair *)points.real, *imaginary = (Pair *)points.imaginary;
    const Pair *cosines = (Pair *)transform->roots.real,
               *sines = (Pair *)transform->roots.imaginary;
    int64_t pairs = transform->padded / 2;
    for (int64_t half = 1; half < pairs; half *= 2) {
        for (int64_t start = 0; start < pairs; start += 2 * half) {
            for (int64_t root = half, low = start; root < 2 * half; root++, low++) {
                Pair x = real[low + half], y = imaginary[low + half];
                Pair turned_x = x * cosines[root] - y * sines[root];
                Pair turned_y = x * sines[root] + y * cosines[root];
                x = real[low];
                y = imaginary[low];
                real[low] = x + turned_x;
                imaginary[low] = y + turned_y;
                real[low + half] = x - turned_x;
                imaginary[low + half] = y - turned_y;
            }
        }
    }
}

static void plan_chirp(Transform *transform) {
    int64_t length = transform->length, padded = transform->padded;
    Points chirp = transform->chirp = new_points(length);
    Points filter = transform->filter = new_points(padded);
    memset(filter.real, 0, 2 * padded * sizeof(double));
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
        set_root(chirp, i, square, 2 * length);
        int64_t opposite = i ? padded - i : 0;
        filter.real[i] = filter.real[opposite] = chirp.real[i];
        filter.imaginary[i] = filter.imaginary[opposite] = -chirp.imaginary[i];
    }
    transform_padded(transform, filter);
}

static const Transform *plan_transform(int64_t length) {
    bool is_power_of_two = (length & (length - 1)) == 0;
    int64_t padded = 1;
    while (padded < (is_power_of_two ? length : 2 * length))
        padded *= 2;
    Transform *transform = NEW_WITH(Transform, length, padded, .roots = new_points(padded));
    int64_t *mirrored = transform->mirrored = allocate_data(padded * sizeof *mirrored);
    mirrored[0] = 0;
    for (int64_t i = 1; i < padded; i++)
        mirrored[i] = mirrored[i / 2] / 2 + i % 2 * (padded / 2);
    Points roots = transform->roots;
    for (int64_t i = 0; i < padded / 2; i++)
        set_root(roots, padded / 2 + i, i, padded);
    for (int64_t i = padded / 2 - 1; i > 0; i--) {
        roots.real[i] = roots.real[2 * i];
        roots.imaginary[i] = roots.imaginary[2 * i];
    }
    if (!is_power_of_two)
        plan_chirp(transform);
    return transform;
}

// A transform that is kept is never replaced, so a stream needs no more memory than when it warmed
// up. The tables of a very long one are not kept: they take several times its data's memory.
static const Transform *transform_for(const Fourier *fourier, int64_t length) {
    for (int i = 0; i < KEPT_TRANSFORMS && length <= KEPT_LENGTH_LIMIT; i++) {
        const Transform *transform = atomic_load(&fourier->transforms[i]);
        if (!transform)
            transform = memo_fill(&fourier->transforms[i], plan_transform(length));
        if (transform->length == length)
            return transform;
    }
    return plan_transform(length);
}

// For a length that is no power of two, the result is `padded` times too large.
static void transform_points(const Transform *transform, Points points) {
    int64_t length = transform->length, padded = transform->padded;
    if (length == padded) {
        transform_padded(transform, points);
        return;
    }
    multiply(points, transform->chirp, length, 1);
    for (int64_t i = length; i < padded; i++)
        points.real[i] = points.imaginary[i] = 0;
    transform_padded(transform, points);
    multiply(points, transform->filter, padded, -1);
    transform_padded(transform, points);
    for (int64_t i = 0; i < length; i++)
        points.imaginary[i] = -points.imaginary[i];
    multiply(points, transform->chirp, length, 1);
}

// Adding 0 turns the -0 that the chirp makes of silence into 0, whose phase is 0 and not pi.
static void store_part(Tensor *result, int64_t start, const double *part, int64_t count,
                       double divisor) {
    for (int64_t i = 0; i < count; i++)
        set_real(result, start + i, divisor == 1 ? part[i] : part[i] / divisor + 0.0);
}

// The inverse is the same transform with real and imaginary parts swapped, before and after.
static void compute_dft(const Call *call, Tensor *results) {
    const Fourier *fourier = call->settings;
    const Tensor *data = call->operands[0];
    int64_t length = data->shape[data->rank - 1];
    const Transform *transform = transform_for(fourier, length);
    int64_t padded = transform->padded;
    Room room;
    Points points = points_in(room_for(&room, 2 * padded * sizeof(double)), padded);
    double divisor =
        (double)(padded == length ? 1 : padded) * (double)(fourier->inverse ? length : 1);
    for (int64_t start = 0; start < data->count; start += length) {
        stop_poll_running();
        bool is_real = true;
        for (int64_t i = 0; i < length; i++) {
            points.real[i] = real_at(data, start + i);
            points.imaginary[i] = real_at(call->operands[1], start + i);
            is_real &= points.imaginary[i] == 0;
        }
        transform_points(transform,
                         fourier->inverse ? (Points){points.imaginary, points.real} : points);
        // A real signal's first and middle points are real. The sign of a rounding error there
        // would choose between the phases pi and -pi.
        if (is_real)
            points.imaginary[0] = points.imaginary[length % 2 ? 0 : length / 2] = 0;
        store_part(&results[0], start, points.real, length, divisor);
        store_part(&results[1], start, points.imaginary, length, divisor);
    }
}

// The two parts have one shape, and the last axis is transformed.
static Expr *batch_dft(Batching *batching) {
    stack_operand(batching, 0, 0);
    stack_operand(batching, 1, 0);
    return batch_apply(batching, NO_ATTRIBUTES);
}

// The transpose of a transform is the opposite one, but for the factor that the inverse has.
static Expr *derive_dft(Derivation *self) {
    bool is_inverse = ((const Fourier *)self->use->op.settings)->inverse;
    return derive(self, "dft(%%d.0, %%d.1, inverse=%s).%zu %c cast_like(shape_of(%%x)[-1], %%x)",
                  is_inverse ? "False" : "True", self->operand, is_inverse ? '/' : '*');
}

static const Operator rows[] = {
    {
        .name = "dft",
        .help = "dft(real, imaginary): both parts of the Fourier transform along the last axis",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(Fourier, dft_specs),
        .rule = rule_dft,
        .compute_all = compute_dft,
        .batch = batch_dft,
        .derive = derive_dft,
    },
};

const Family fourier_family = {rows, COUNT_OF(rows)};
