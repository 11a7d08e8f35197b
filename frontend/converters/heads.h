// What the converters of attention share. Inside, a tensor's axes are batch, head, position and
// feature.
#pragma once

#include "frontend/converters/compose.h"

// A wire of rank 3 has its heads side by side on the last axis; `attribute` says how many.
const Wire *split_heads(Conversion *node, const Wire *wire, const char *attribute);

// The reverse, if `like` has rank 3.
const Wire *join_heads(Conversion *node, const Wire *wire, const Wire *like);

// The text of the scale that attention has by default: 1 / sqrt(the number of features).
const char *usual_scale(Conversion *node, const Wire *query);

// Refuses a node that has only one of the past keys, at `index`, and the past values behind them.
void require_whole_past(const Conversion *node, size_t index);

// Turns pairs of the first `width` features, or of all if that is 0. The two parts of a pair are
// neighbours if `is_interleaved`, or else half the width apart. `cosine` and `sine` are by batch,
// position and pair.
const Wire *rotate_features(Conversion *node, const Wire *data, const char *cosine,
                            const char *sine, int64_t width, bool is_interleaved);
