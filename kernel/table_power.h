// float64 powers with a constant exponent, from tables that are made for that exponent. They take
// a third of the time of the C library's, which must find a logarithm first.
#pragma once

#include "kernel/builder.h"

#define LARGEST_TABLED_EXPONENT 4.0

// `exponent` is a constant whose size is at most that.
Wire build_tabled_power(Builder *builder, Wire x, Wire exponent);
