// The table of operators, and how checker and executors use a row.
//
// An operator has one shape rule. The checker runs it on what it knows, and every application runs
// it again on the real operands, so a mismatch has the same message whenever it is found. Rules and
// kernels fail at NOWHERE, with the operator's name in front of the message.
#pragma once

#include "kernel/scalar.h"
#include "ops/attributes.h"

typedef enum OperandStyle {
    OPERANDS_TENSORS, // each argument is a tensor
    OPERANDS_TUPLE,   // the one argument is a tuple of tensors, which are the operands
    OPERANDS_LIST,    // the one argument is a List of tensors; see `Inference.is_open`
    OPERANDS_VALUES,  // any values, as `signature` has them; no shape rule
} OperandStyle;

// One use of an operator, as its functions see it; ops/family.h.
typedef struct Call Call;

typedef struct Operator {
    const char *name;
    const char *help; // one line: the call with its operands' names, then what it gives
    OperandStyle style;
    int least_arguments, most_arguments;
    const char *signature; // OPERANDS_VALUES: a function type in Relay text
    // OPERANDS_VALUES, where no signature says it all: the type that a checked use has up to
    // shapes, or NULL if its operands do not fit. What the types cannot show, `evaluate` checks.
    const Type *(*result_of)(const Expr *use);
    // For an operator that applies one scalar operation to broadcast operands; else SCALAR_NONE.
    ScalarOp scalar;
    bool has_effect;   // it must run even if nothing uses its result, and never at compile time
    bool is_private;   // its signature promises more than it checks, so only the prelude may use it
    bool is_selection; // its result may be a small part of its first operand
    uint8_t form_weight; // how much longer than an addition's its form takes to compile

    const AttributeSpec *attributes;
    size_t attribute_count, settings_size;
    // Optional: checks and completes the decoded settings. Returns what is wrong, or NULL.
    const char *(*prepare)(void *settings);

    // The shape rule: rejects the operands, or describes each result with `give`.
    void (*rule)(Call *call);
    // The reference kernel: sets every element of one result, which is not empty.
    void (*compute)(const Call *call, Tensor *result);
    // Optional, and tried first: the result that `wanted` describes, made on the first operand's
    // memory, or NULL. Neither of the two is a scalar, and the result is not empty. With
    // OPERANDS_TUPLE, only by `tensor_append`: so it never shares what a kernel has made.
    const Tensor *(*share)(const Call *call, const Tensor *wanted);
    // OPERANDS_VALUES: takes the place of those three. OPERANDS_LIST: optional, and tried first;
    // it gives () to leave the work to them.
    Value (*evaluate)(const void *settings, const Value *arguments);

    // Optional: the form in the loop IR. It describes the elements of one result, in any shape that
    // has them in their order. It runs after the rule has accepted the operands' real shapes.
    struct Node *(*lower)(const Call *call);
    // Optional: whether the form serves this checked EXPR_OPERATOR, if it does not serve all.
    bool (*can_lower)(const Expr *use);
} Operator;

size_t operator_count(void);
const Operator *operator_at(size_t index);
const Operator *operator_find(const char *name);

// Also finds the internal operators, which are not in the table. Only a pass may apply them, and
// no program can name them.
const Operator *operator_find_any(const char *name);

// The help line, then the attributes with their defaults, if it has any, on an indented second
// line. No newline ends it.
void operator_describe(Text *out, const Operator *row);

// Checks the attributes as written and decodes them, with defaults. Fails at the faulty attribute,
// or at `call` for a missing one.
const void *operator_bind(const Operator *row, Attributes attributes, Location call);

// One run of a shape rule. Operands and results are described as tensors whose rank may be
// RANK_UNKNOWN, whose sizes may be negative, and whose `data` is NULL unless it is known. Each
// negative size other than SIZE_UNKNOWN stands for one particular unknown size; a rule that passes
// a size on copies it, so the checker can follow named dimensions and origins.
typedef struct Inference {
    const Tensor *const *operands;
    size_t operand_count;
    bool is_open;      // OPERANDS_LIST: the one operand stands for any number of elements like it
    bool is_unlimited; // a result past the limit on bytes is no error, and no `count` is set

    // Set by the rule. Their number and element types never depend on the operands' shapes.
    Tensor *results;
    size_t result_count;
    bool gives_tuple;
} Inference;

void operator_infer(const Operator *row, const void *settings, Inference *inference);

// The reference evaluation. The arguments have types that the checker accepted.
Value operator_apply(const Operator *row, const void *settings, const Value *arguments,
                     size_t count);
