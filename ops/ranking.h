// Sorting and selecting along one lane of a tensor. NaN ranks above every number, -0 ties with 0,
// and equal elements keep their order in either direction.
#pragma once

#include "ops/elements.h"

typedef struct Ranked {
    uint64_t key;     // the lowest ranks first
    int64_t position; // in the lane
} Ranked;

// `size` elements of `data`, from `start` on and `stride` apart, of which `wanted` are to be
// ranked.
typedef struct Ranking {
    const Tensor *data;
    int64_t start, stride, size, wanted;
    bool is_ascending;
} Ranking;

// How much memory `rank_lane` works in.
size_t ranking_bytes(const Ranking *ranking);

// The first `wanted` in order, somewhere in `room`. To want few takes little more than one scan.
const Ranked *rank_lane(const Ranking *ranking, Ranked *room);
