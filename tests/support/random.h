// Seeded random numbers and tensors. A state is any number, and each draw advances it.
#pragma once

#include "runtime/value.h"

// How many seeds a test tries: BATON_SEEDS, if that is set. The sanitizers get a third.
uint64_t seed_count(uint64_t usual);

int64_t random_below(uint64_t *state, int64_t bound);

static inline int64_t random_between(uint64_t *state, int64_t low, int64_t high) {
    return low + random_below(state, high - low + 1);
}

static inline bool random_one_in(uint64_t *state, int64_t count) {
    return random_below(state, count) == 0;
}

#define RANDOM_ITEM(state, array) ((array)[random_below(state, COUNT_OF(array))])

// Floats between -1 and 1, or integers between -9 and 9.
Value random_tensor(uint64_t *state, DType dtype, int rank, const int64_t *shape);

// The same, with some elements at the edges of their type: NaN, infinities, -0, the lowest integer.
Value random_edgy_tensor(uint64_t *state, DType dtype, int rank, const int64_t *shape);

// Integers from `low` to `high`.
Value random_integers(uint64_t *state, const Tensor *like, int64_t low, int64_t high);

// Any element type; float32 most often.
DType random_dtype(uint64_t *state);
