// Derivatives of operators, in reverse mode.
//
// A value's *cotangent* is the gradient of the final result with respect to that value, and has its
// type. A row says how an operand's cotangent follows from the result's. Most do so in Relay text,
// with an expression for each operand, or `()` where that is zero:
//
//     multiply    .derivative = "(%d * %b, %d * %a)"
//     tanh        .derivative = "%d * (1f - %y * %y)"
//
//     %a, %b, %c   the first operands; %x is the one whose cotangent is wanted
//     %y, %d       the result and its cotangent
//     %sum         what other uses have added to the cotangent of %x so far. A text that mentions
//                  it gives the new sum, so that a pick adds to a few elements and copies no others
//     1f, 0.1f64   any float literal has the element type of %x
//     self(...)    the same operator, whose attributes are kept unless they are given anew
//
// What an element-wise operator's text gives is summed over the axes along which %x was broadcast.
#pragma once

#include "base/map.h"
#include "ops/make.h"

// For `Operator.derivative`: the result is constant, or piecewise so.
#define NO_DERIVATIVE "()"

struct Derivation {
    Maker maker;
    const Expr *use;
    Exprs operands; // the fields, if the operator takes a tuple
    size_t operand; // which of them is %x
    Expr *result, *cotangent;
    Expr *sum; // NULL for zero

    Map names; // what `let` and `derivation_name` have bound
    bool has_added;
};

// False if the operand's cotangent is evidently zero, whatever the result's is.
bool derivative_reaches(const Operator *row, size_t operand);

// Gives the operand's new sum, which is NULL for zero. Fails at the use if it cannot.
Expr *derive_operator(Derivation *self);

// Makes the steps of the row's `compose`, and returns their result.
Expr *compose_operator(Derivation *self);

// ---- For writing a row's `derive` or `compose`

// Makes the steps of such a text, after printf. The names of its `let`s last for later texts.
Expr *derive(Derivation *self, const char *format, ...) PRINTF_LIKE(2);
void derivation_name(Derivation *self, const char *name, Expr *atom);

// The same for a step that only C can spell: gives %sum, and notes that it was mentioned.
Expr *derivation_sum(Derivation *self);

// The use, as its shape rule would see it. Fails unless the ranks of all operands are known.
Call *derivation_call(const Derivation *self);

_Noreturn void refuse_derivative(const Derivation *self, const char *reason);

// The rule of an operator that only copies elements of its float operands to its results. It finds
// where they went by applying the operator to their positions.
Expr *derive_moved(Derivation *self);

// An attribute in such a text: "[1, 2]". And the subscripts that pass over that many axes: ":,:,".
const char *integers_text(int count, const int64_t *integers);
const char *whole_axes_text(int count);

// ---- Steps that need nothing of `like` if its type tells enough

Expr *make_zeros_like(Maker maker, Expr *like);
Expr *make_reshaped_like(Maker maker, Expr *data, Expr *like);
Expr *make_broadcast_like(Maker maker, Expr *data, Expr *like);
Expr *make_collapsed_like(Maker maker, Expr *data, Expr *like);
