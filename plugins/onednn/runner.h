// Runs one layer, with a primitive for each of the last few shapes that it has met.
#pragma once

#include "layer.h"

typedef struct Runner Runner;

// A weight that is constant is reordered once. NULL if there is no memory.
Runner *runner_new(const Layer *layer, bool has_constant_weight, dnnl_engine_t engine,
                   dnnl_stream_t stream);
void runner_free(Runner *runner);

// `elements` and `shapes` are by the numbers of the JSON's tensors. `threads` is the most that it
// uses.
dnnl_status_t runner_run(Runner *runner, float *const *elements, const int64_t *const *shapes,
                         int threads);
