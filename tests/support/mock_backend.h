// An outside backend that can take any operator. It knows a subgraph only by its JSON, and computes
// it with the reference operators; so a right answer shows that the JSON said all there is to say.
#pragma once

#include "passes/partition/accelerator.h"

typedef struct Mock {
    baton_backend backend;
    uint64_t whim; // if it is not 0, it decides which nodes are turned down
    baton_status set_up_status, run_status;
    // What has happened:
    size_t set_ups, runs, releases, constants_given;
    char last_json[4096]; // of the last set-up, or the start of that
    const char *breach;   // a promise of baton_backend.h that Baton has broken, or NULL
} Mock;

// `operators` is as in baton_backend, except that NULL is all of them.
Mock *mock_new(const char *name, const char *const *operators, const baton_composite *composites);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define COMPOSITES(...) ((const baton_composite[]){__VA_ARGS__, {0}})
