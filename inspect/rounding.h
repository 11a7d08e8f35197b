// What encoding a model's weights saves, and what it costs in accuracy.
#pragma once

#include "driver/small_weights.h"

void report_saving(Text *out, SmallWeights weights, Codes codes);

// Runs the example with and without the small weights. Reports the error of each output, and the
// weights that cause most of it.
void report_rounding(Text *out, Export example, SmallWeights weights, RunOptions options,
                     Stop *stop);
