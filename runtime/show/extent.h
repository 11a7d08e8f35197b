// Whether a value can be written out whole. Parts that it shares count each time they occur, so a
// value that is small in memory may be far too large.
#pragma once

#include "runtime/value.h"

enum { VALUE_DEPTH_LIMIT = 10000, VALUE_PART_LIMIT = 10000000 };

// Fails, saying that the value cannot be written as `format`, if it holds a function or a reference
// or is past a limit. Returns how many elements it has, where a size of 0 counts as 1.
int64_t value_require_writable(Value value, const char *format);
