// A program as a drawing, in Graphviz's language.
#pragma once

#include "base/text.h"
#include "lang/ir.h"

// Draws a checked module: a node for each step and an arrow for each use of a value. Definitions,
// closures, loops, the arms of branches and fused kernels are clusters.
void draw_module(Text *out, const Module *module);
