// Arithmetic on sizes and counts.
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

// The quotient by a positive `b`, rounded up. It cannot overflow.
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b > 0); }
