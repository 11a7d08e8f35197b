// Helpers that converters of several families share. Where they take or give a count or a size as a
// `const char *`, that is template text whose value is an int64 scalar.
#pragma once

#include "frontend/converter.h"

// INTS(1, 2) is an `Ints` on the stack.
#define INTS(...) ((Ints){(int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})), 0})

// Later opsets made inputs of many attributes. This is whichever the node has, or NULL.
const Wire *ints_operand(Conversion *node, size_t index, const char *attribute);

// The position of a string attribute among `choices`, which end in NULL. The first is the default,
// which an empty string stands for too.
int choice_attribute(const Conversion *node, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

// The element type in an attribute, or `fallback` if that is left out or 0.
DType dtype_attribute(const Conversion *node, const char *name, DType fallback);

// The wire in the type that `stash_type` asks to compute in, where that is wider than its own.
const Wire *stashed(Conversion *node, const Wire *wire);

// The axes `first`, ..., `rank` - 1.
Ints axes_from(int first, int rank);

// The attribute `axes`, counted from the start; without it, all the wire's.
Ints axes_attribute(const Conversion *node, const Wire *wire);

// The same without the axes that are named a second time.
Ints distinct_axes(const Conversion *node, const Wire *wire, Ints axes);

// The length of a vector with an entry for each of some axes. Refuses the node if it is unknown.
int known_length(const Conversion *node, const Wire *vector);

// `known_axis`, but one that counts from the start needs no rank.
int leading_axis(const Conversion *node, const Wire *wire, int64_t axis);

// Whether all the sizes are known.
bool is_static(const Wire *wire);

// Exporters write a vector of no elements for an input that is left out.
bool is_empty_vector(const Wire *wire);

// These give the wire itself where there is nothing to do.
const Wire *cast_to(Conversion *node, const Wire *wire, DType dtype);
const Wire *as_scalar(Conversion *node, const Wire *wire);
const Wire *permute(Conversion *node, const Wire *wire, Ints order);
const Wire *move_axis(Conversion *node, const Wire *wire, int64_t from, int64_t to);

// The wire as float64, for a norm: the square of a float32 may be out of range though the norm is
// not.
const Wire *for_powers(Conversion *node, const Wire *wire);

// A tensor of one element, as a number.
const char *number_of(Conversion *node, const Wire *wire);
const char *number(Conversion *node, int64_t value);

// The sizes, as an int64 vector.
const char *shape_hole(Conversion *node, const Wire *wire);

// The product of the sizes from axis `first` up to `end`.
const char *count_hole(Conversion *node, const Wire *wire, int first, int end);

// A matrix whose rows stand for the axes before `axis`.
const Wire *flatten_at(Conversion *node, const Wire *wire, int axis);

// The int64 vector 0, 1, ... below `count`.
const char *positions_below(Conversion *node, const char *count);

// Gives a vector trailing 1s, so that it broadcasts along `axis` of a tensor of `rank`.
const char *along_axis(Conversion *node, const char *vector, int axis, int rank);

// An int64 vector of `rank` elements: 1 for each of `axes`, which are known only at run time, and
// else 0.
const char *axis_marks(Conversion *node, const Wire *axes, int rank);

// `wire[:, :, subscript]`, with the subscript on `axis`.
const Wire *subscript_axis(Conversion *node, const Wire *wire, int axis, const char *subscript);
const Wire *slice_axis(Conversion *node, const Wire *wire, int axis, int64_t begin, int64_t end);

// Widens an axis at its end by a number of places that hold the scalar `value`.
const Wire *pad_end(Conversion *node, const Wire *wire, int axis, const char *width,
                    const char *value);

// The same elements under `sizes`, which are numbers.
const Wire *reshape_to(Conversion *node, const Wire *wire, Strings sizes);
#define SIZES(...)                                                                                 \
    ((Strings){(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})), 0})

// To the nearest whole number. Halves go to the even neighbour, where `round` takes them outward.
const Wire *round_to_even(Conversion *node, const Wire *wire);

// What numpy's `matmul` gives. With one matrix on the right it is an `nn.dense`, which the passes
// on loops know, unless that would copy the weights of a large model.
const Wire *matrix_product(Conversion *node, const Wire *left, const Wire *right);
const Wire *times_matrix(Conversion *node, const Wire *left, const Wire *matrix);
