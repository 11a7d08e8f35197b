// What text plots and SVG plots share: the panels of a value, their samples and their colours.
#pragma once

#include "runtime/value.h"

typedef struct Panel {
    const char *title; // with the shape, and what is not finite
    const Tensor *tensor;
    int64_t rows, columns; // a line chart has one row
    double low, high;      // of the finite elements
} Panel;

typedef VECTOR(Panel) Panels;

Panels panels_of(Value value, const char *title);

// The elements in one part of a panel. The numbers are of the finite ones, and are fractions of the
// way from the panel's `low` to its `high`.
typedef struct Sample {
    bool is_whole; // every element is finite
    bool is_empty; // none is
    double first, last, least, most, mean;
} Sample;

// Part `index` of `count` equal parts of an axis. With more parts than elements, those repeat.
typedef struct Part {
    int64_t index, count;
} Part;

Sample panel_sample(const Panel *panel, Part row, Part column);

// The number that lies this fraction of the way from `low` to `high`, in a few digits.
const char *panel_label(const Panel *panel, double fraction);

typedef struct Colour {
    int red, green, blue;
} Colour;

// From dark blue at 0 to yellow at 1.
Colour heat_colour(double fraction);

// Red if an element is not finite.
Colour sample_colour(Sample sample);
