// Activations that an attribute names, as the text of a function of $x.
#pragma once

#include "frontend/converter.h"

#define TAKE_FIRST(list, fallback) ((list).count ? ((list).count--, *(list).items++) : (fallback))

// Each parameter that it has is taken from the front of its list, or else has its default. The two
// lists may be the same.
const char *activation_text(const Conversion *node, const char *name, Reals *alphas, Reals *betas);

const char *gelu_text(bool is_approximate);
