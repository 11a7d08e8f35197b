// Regions of random graphs, against their definition: no cycle, and no merge left that makes none.
#include "passes/partition/regions.h"
#include "tests/support/native.h"
#include "tests/support/testing.h"

enum { SIZE = 24 };

static const char OWNERS[2];

typedef struct Sample {
    const void *owners[SIZE];
    bool links[SIZE][SIZE]; // between regions
    size_t count;
} Sample;

static Sample random_regions(uint64_t state) {
    Vertices vertices = {0};
    const void *owners[SIZE];
    bool links[SIZE][SIZE] = {0};
    int64_t kinds = 2 + random_below(&state, 2), reach = 2 + random_below(&state, SIZE);
    for (int64_t to = 0; to < SIZE; to++) {
        int64_t kind = random_below(&state, kinds + 1) % kinds;
        owners[to] = kind == kinds - 1 ? NULL : &OWNERS[kind];
        PUSH(vertices, vertex_new(owners[to]));
        for (int64_t left = random_below(&state, 3); left > 0; left--) {
            int64_t from = to - 1 - random_below(&state, reach);
            if (from >= 0) {
                links[from][to] = true;
                vertex_link(vertices.items[from], vertices.items[to]);
            }
        }
    }
    Sample sample = {.count = find_regions(vertices)};
    bool is_met[SIZE] = {0};
    for (size_t to = 0; to < SIZE; to++) {
        size_t region = vertex_region(vertices.items[to]);
        assert_true(!is_met[region] || (owners[to] && sample.owners[region] == owners[to]));
        is_met[region] = true;
        sample.owners[region] = owners[to];
        for (size_t from = 0; from < to; from++)
            sample.links[vertex_region(vertices.items[from])][region] |= links[from][to];
    }
    return sample;
}

static bool has_detour(const Sample *sample, size_t from, size_t to) {
    bool is_reached[SIZE] = {0};
    for (size_t middle = from + 1; middle < to; middle++) {
        for (size_t earlier = from; earlier < middle; earlier++)
            is_reached[middle] |=
                (earlier == from || is_reached[earlier]) && sample->links[earlier][middle];
        if (is_reached[middle] && sample->links[middle][to])
            return true;
    }
    return false;
}

static void regions_are_ordered_and_maximal(void) {
    size_t kept_apart = 0;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        Sample sample = random_regions(seed);
        for (size_t from = 0; from < sample.count; from++) {
            for (size_t to = 0; to < sample.count; to++) {
                if (from == to || !sample.links[from][to])
                    continue;
                assert_true(from < to);
                bool are_kin = sample.owners[from] && sample.owners[from] == sample.owners[to];
                assert_true(!are_kin || has_detour(&sample, from, to));
                kept_apart += are_kin;
            }
        }
    }
    assert_true(kept_apart > 100);
}

// Each rung is kept from its partner by a detour as long as the ladder, which no search may walk
// for each of them.
static void long_detours_end_the_search(void) {
    enum { RUNGS = 50000 };
    Vertices vertices = {0};
    for (size_t i = 0; i < (size_t)4 * RUNGS; i++) {
        PUSH(vertices, vertex_new(i % 2 ? NULL : OWNERS));
        if (i)
            vertex_link(vertices.items[i - 1], vertices.items[i]);
        if (i % 2 == 0 && i >= (size_t)2 * RUNGS)
            vertex_link(vertices.items[i - (size_t)2 * RUNGS], vertices.items[i]);
    }
    assert_int_equal(find_regions(vertices), 4 * RUNGS);
}

RUN_TESTS(TEST(regions_are_ordered_and_maximal), TEST(long_detours_end_the_search))
