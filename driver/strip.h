// What `--strip` does to a program before it is saved.
#pragma once

#include "driver/bvm/bvm.h"

// The same entries, without the definitions that they do not use, and with the results of operators
// on weights in place of those weights. So a model that is loaded from it holds only the results.
// The new text may be refused by the checker, or have other types: the caller must compare.
Saved stripped(const Saved *whole);
