#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

uint64_t seed_count(uint64_t usual) {
#ifdef BATON_USE_MALLOC
    usual = (usual + 2) / 3; // nothing is freed, and each seed takes megabytes
#endif
    const char *setting = getenv("BATON_SEEDS");
    return setting ? strtoull(setting, NULL, 10) : usual;
}

// SplitMix64, so that neighbouring seeds have nothing in common.
int64_t random_below(uint64_t *state, int64_t bound) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)bound);
}

static Element usual_element(uint64_t *state, DType dtype) {
    int64_t number = random_between(state, -1000, 1000);
    return dtype_is_float(dtype)
               ? element_from_double(dtype, (double)number / 1000)
               : element_from_integer(dtype, number % (dtype == DTYPE_BOOL ? 2 : 10));
}

static Element edge_element(uint64_t *state, DType dtype) {
    static const double REALS[] = {NAN, INFINITY, -INFINITY, 0,     -0.0,  1,    -1,
                                   0.5, -2.5,     100,       -88.5, 1e-40, -3e9, 1e19};
    if (dtype_is_float(dtype))
        return element_from_double(dtype, RANDOM_ITEM(state, REALS));
    uint64_t sign_bit = UINT64_C(1) << (8 * dtype_size(dtype) - 1);
    const uint64_t integers[] = {sign_bit, sign_bit - 1, sign_bit + 1, UINT64_MAX, 0};
    return element_from_integer(dtype, (int64_t)RANDOM_ITEM(state, integers));
}

static Value filled(uint64_t *state, Tensor *tensor, bool has_edges) {
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(tensor->dtype, tensor->data, i,
                      has_edges && random_one_in(state, 4) ? edge_element(state, tensor->dtype)
                                                           : usual_element(state, tensor->dtype));
    return value_tensor(tensor);
}

Value random_tensor(uint64_t *state, DType dtype, int rank, const int64_t *shape) {
    return filled(state, tensor_new(dtype, rank, shape), false);
}

Value random_edgy_tensor(uint64_t *state, DType dtype, int rank, const int64_t *shape) {
    return filled(state, tensor_new(dtype, rank, shape), true);
}

Value random_integers(uint64_t *state, const Tensor *like, int64_t low, int64_t high) {
    Tensor *tensor = tensor_new(like->dtype, like->rank, like->shape);
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(tensor->dtype, tensor->data, i,
                      element_from_integer(tensor->dtype, random_between(state, low, high)));
    return value_tensor(tensor);
}

DType random_dtype(uint64_t *state) {
    return random_one_in(state, 4) ? DTYPE_FLOAT32 : (DType)random_below(state, DTYPE_COUNT);
}
