// float16 in kernels. It is only loaded, stored, picked and cast: arithmetic happens in float32.
// The casts are integer formulas, so every target has them, and flushing to zero changes none.
#pragma once

#include "kernel/builder.h"

// Gives a float32, exactly.
Wire build_from_half(Builder *builder, Wire half);

// Rounds a value of any other type to the nearest, once.
Wire build_to_half(Builder *builder, Wire value);
