// Pictures of values: a line chart of a vector, or a heat map of a matrix.
//
// Axes of size 1 are dropped, a list of tensors of one shape is stacked, and each field of a tuple
// gets a panel of its own. These fail if nothing in the value can be drawn.
#pragma once

#include "runtime/value.h"

// For standard output: as wide as its terminal, and in colour if that allows it.
void plot_text(Text *out, Value value, const char *title);

// As SVG; and that in a file, which appears whole or not at all.
void plot_drawn(Text *out, Value value, const char *title);
void plot_svg(const char *path, Value value, const char *title);
