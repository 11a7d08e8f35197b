// How the operands of each operator relate, for tests/support/random_call.c.
//
// An operator without a recipe gets operands that broadcast. Attributes that a recipe leaves out
// are made from the operator's row.
#pragma once

#include "base/text.h"

// Operands are parted by spaces. Each is a role, then a shape in round brackets:
//
//   role   none  data of the call's element type   ?   data of any element type
//          !     bools                             i   integers
//          <a    indices below the size `a`        k   small integers that the rule may read
//          K     the same, of the call's type      =   the shape itself, as a vector
//          p     a permutation of the axes         "   the first operand again
//
//   shape  a-z   a size, the same for one letter   A-Z twice that size
//          0-9   that size                         #   the rank of the first operand
//          * &   two runs of any sizes             ~   what broadcasts to the run `*`
//          ^ _   spatial axes, and a window over them; the operator's name says how many
//
// In attributes, $a is a size, $(ab) a shape, $P a permutation, $^ the letters of the spatial axes,
// and {x|y} a choice.
typedef struct Recipe {
    const char *names;                 // a pattern for fnmatch
    const char *operands, *attributes; // `operands` is NULL in the recipe of one that has none
} Recipe;

// One of those for the operator.
Recipe random_recipe(uint64_t *state, const char *name);
