// What the benchmarks compare Baton with in C: the rates of this core, and a scalar loop. It is
// built for the CPU at hand and called from machine.py.
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

enum {
    LANES = sizeof(Vector) / sizeof(float),
    CHAINS = 12,
    STREAMS = 8,
    PANEL_VECTORS = (32 << 10) / VECTOR_BYTES
};

int64_t multiply_add(int64_t rounds, float *result);
void read_back_and_forth(const Vector *weights, size_t bytes, float *result);
int32_t coprimes(int32_t n);

// Returns how many floating-point operations it did.
int64_t multiply_add(int64_t rounds, float *result) {
    Vector sums[CHAINS], factor = *result - (Vector){0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor + (float)i;
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++)
        *result += sums[i][0];
    return 2 * rounds * CHAINS * LANES;
}

// Reads every byte twice. The second pass takes the panels in reverse, which keeps the most in
// cache.
void read_back_and_forth(const Vector *weights, size_t bytes, float *result) {
    size_t panels = bytes / sizeof(Vector) / PANEL_VECTORS;
    Vector sums[STREAMS] = {0};
    for (size_t step = 0; step < 2 * panels; step++) {
        const Vector *panel =
            weights + (step < panels ? step : 2 * panels - 1 - step) * PANEL_VECTORS;
        for (int i = 0; i < PANEL_VECTORS; i += STREAMS) {
#pragma GCC unroll 8
            for (int k = 0; k < STREAMS; k++)
                sums[k] += panel[i + k];
        }
    }
    for (int k = 0; k < STREAMS; k++)
        *result += sums[k][0];
}

int32_t coprimes(int32_t n) {
    int32_t count = 0;
    for (int32_t pair = 0; pair < n * n; pair++) {
        int32_t a = pair / n + 1, b = pair % n + 1;
        while (b) {
            int32_t rest = a % b;
            a = b;
            b = rest;
        }
        count += a == 1;
    }
    return count;
}
