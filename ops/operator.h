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
    OPERANDS_LIST,    // the one argument is a List of tensors; see `Inference.is_variadic`
    OPERANDS_VALUES,  // any values, as `signature` has them; no shape rule
} OperandStyle;

// What holds for every use of an operator. Passes ask for these, and never for a name.
typedef enum Trait {
    // It faults only where its shape rule rejects the operands' shapes, whatever their elements.
    TRAIT_TOTAL = 1 << 0,
    // Each element comes from the operands' elements at the same place, after broadcasting.
    TRAIT_ELEMENTWISE = 1 << 1,
    TRAIT_CAST = 1 << 2,          // it converts its one operand to the result's element type
    TRAIT_RESHAPE = 1 << 3,       // it gives its first operand's elements, in their order
    TRAIT_SELECTION = 1 << 4,     // its result may be a small part of its first operand
    TRAIT_CONCATENATION = 1 << 5, // it puts its operands end to end, along the setting `axis`
    // It sums products of two operands, and so is faster for many items that share one of them.
    TRAIT_PRODUCT = 1 << 6,
    TRAIT_SHAPE_ONLY = 1 << 7, // it reads none of its operand's elements
    TRAIT_MEASURE = 1 << 8,    // its result holds its operand's sizes, or their product
    // It must run even if nothing uses its result, and never at compile time.
    TRAIT_EFFECT = 1 << 9,
    // Its signature promises more than it checks, so only the prelude may use it.
    TRAIT_PRELUDE_ONLY = 1 << 10,
    // It overwrites its first operand. Only the rows that `operator_in_place` makes have it.
    TRAIT_IN_PLACE = 1 << 11,
    // Its lowering also takes symbolic sizes (kernel/node.h). TRAIT_ELEMENTWISE implies this.
    TRAIT_SYMBOLIC = 1 << 12,
    TRAIT_OUTPUT = 1 << 13,   // its effect is seen outside the program, and cannot be undone
    TRAIT_STATEFUL = 1 << 14, // it changes a state that its operand holds, and cannot be undone
    // Its one result gathers many terms. Its lowering is given float32 in place of float16, and
    // that result is rounded once.
    TRAIT_ACCUMULATES = 1 << 15,
    // Like a reshape, a selection or a concatenation, it only copies the elements of its first
    // operand.
    TRAIT_REARRANGEMENT = 1 << 16,
} Trait;

// The operators that steer the passes `grad` and `vmap`: ops/families/transforms.c.
typedef enum Mark { MARK_NONE, MARK_VJP, MARK_CHECKPOINT, MARK_CUSTOM, MARK_STOP, MARK_ROW } Mark;

// What decides whether one use faults.
typedef enum Faults {
    FAULTS_ON_VALUES,
    FAULTS_ON_SHAPES, // the operands' shapes, in a way that the shape rule does not check
    FAULTS_BY_RULE,   // only the shape rule, on the operands' shapes
} Faults;

// What becomes of an index that is out of range.
typedef enum PickRange {
    PICK_CLIPPED,
    PICK_WRAPPED,
    PICK_EXACT,    // it is a fault
    PICK_FROM_END, // the same, but a negative index counts from the end
} PickRange;

// How a use picks along one axis of its first operand, at the indices in its second.
typedef struct Pick {
    int axis;
    PickRange range;
} Pick;

// What picks from one axis. The members are numbers of operands, and 0 where there is none.
typedef struct Subscript {
    int index;     // without one, it is a slice
    int64_t first; // the element of that operand which has the first point's index
    int bounds[3]; // the slice's begin, end and step
} Subscript;

// The part of its first operand that a use reads, or writes its last operand to.
typedef struct Subscripts {
    int count; // of the leading axes that have one
    Subscript axes[RANK_LIMIT];
    PickRange range;
    // Whether some indices are tensors, with an element for each of several *points*. The points'
    // axes then come first in the values that are written.
    bool has_points;
    int64_t points;
    ScalarOp merge; // of the old element and the new; SCALAR_NONE replaces it
} Subscripts;

struct Maker;                         // ops/make.h
struct AsDense;                       // ops/encoded.h
typedef struct Call Call;             // one use, as its rule and kernels see it: ops/family.h
typedef struct Batching Batching;     // as its batching rule does: ops/batching.h
typedef struct Derivation Derivation; // and as its derivative does: ops/derivative.h

typedef struct Operator {
    const char *name;
    const char *help;      // one line: the call with its operands' names, then what it gives
    const char *signature; // OPERANDS_VALUES: a function type in Relay text
    // In its place, for an operator that makes one function of another: that function's body, in
    // Relay text. %xs is the tuple of its arguments, and %f the operand as a function of such a
    // tuple.
    const char *definition;
    Mark mark;
    OperandStyle style;
    int least_arguments, most_arguments;
    // For an operator that applies one scalar operation to broadcast operands; else SCALAR_NONE.
    ScalarOp scalar;
    ScalarOp fold;        // for a reduction that only combines elements by one such operation
    unsigned traits;      // bits of Trait
    uint8_t compile_cost; // how much longer than an addition's its lowering takes to compile
    bool takes_cotangent; // its `definition` does, as one more argument, %d

    const AttributeSpec *attributes;
    size_t attribute_count, settings_size;
    // Optional: checks and completes the decoded settings. Returns what is wrong, or NULL.
    const char *(*prepare)(void *settings);

    // The shape rule: rejects the operands, or describes each result with `give`.
    void (*rule)(Call *call);
    // The reference kernel: sets every element of one result, which is not empty.
    void (*compute)(const Call *call, Tensor *result);
    // Optional, for a tuple of results that come from the same work: sets them all, in place of a
    // `compute` for each. There are up to 4, of one shape that is neither a scalar's nor empty.
    void (*compute_all)(const Call *call, Tensor *results);
    // Optional, and tried first: the result that `wanted` describes, made on the first operand's
    // memory, or NULL. Neither of the two is a scalar, and the result is not empty. With
    // OPERANDS_TUPLE, only by `tensor_append`: so it never shares what a kernel has made.
    const Tensor *(*share)(const Call *call, const Tensor *wanted);
    // For a write, whose result is its first operand with some elements changed: changes those in
    // `target`, which may be that operand. Its `compute` is then `compute_updated`.
    void (*update)(const Call *call, Tensor *target);
    // OPERANDS_VALUES: takes the place of those three. OPERANDS_LIST: optional, and tried first;
    // it gives () to leave the work to them.
    Value (*evaluate)(const void *settings, const Value *arguments);

    // Optional: the lowering to loop IR. It describes the elements of one result, in any shape that
    // has them in their order. It runs after the rule has accepted the operands' real shapes.
    struct Node *(*lower)(const Call *call);
    // Optional: whether the lowering serves this checked EXPR_OPERATOR, if it does not serve all.
    bool (*can_lower)(const Expr *use);

    // The rest is optional, and is asked about a checked use through ops/traits.h.
    // Makes steps of other operators that replace this use, or returns NULL. `atoms` are its
    // operands, or the fields of its tuple, and the shape rule accepts their types.
    Expr *(*expand)(const struct Maker *maker, const Expr *use, Exprs atoms);
    // The batching rule. TRAIT_ELEMENTWISE and TRAIT_RESHAPE each imply one.
    Expr *(*batch)(Batching *batching);
    // The derivative, in one of three forms: as text; as a function that gives the cotangent of one
    // operand; or as steps of other operators that give the same result, and are differentiated in
    // its place. TRAIT_RESHAPE and TRAIT_SHAPE_ONLY each imply one.
    const char *derivative;
    Expr *(*derive)(Derivation *derivation);
    Expr *(*compose)(Derivation *derivation);
    // In place of TRAIT_TOTAL, where the answer depends on the use.
    Faults (*faults)(const Expr *use);
    // The cost: how many terms make one element of the result, if more than one. Sizes are known.
    double (*terms)(const Expr *use);
    // TRAIT_SELECTION: whether this use picks along one axis.
    bool (*picks)(const Expr *use, Pick *pick);
    // TRAIT_PRODUCT: the operand's axis that is summed over, or -1. With it, passes see one kind
    // of product however it was spelt. Ranks are known.
    int (*summed_axis)(const Expr *use, size_t operand);
    // TRAIT_PRODUCT: the same use as rows of data times a matrix, which may then be encoded.
    Expr *(*as_dense)(struct AsDense *dense);
    // For a selection or a write: whether subscripts describe it, for operands that the shape rule
    // has accepted. A compiled loop then reads or writes just those elements.
    bool (*subscripts)(const void *settings, const Tensor *const *operands, Subscripts *subscripts);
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

// The attribute of that name, or NULL.
const AttributeSpec *operator_attribute(const Operator *row, const char *name);

// Checks the attributes as written and decodes them, with defaults. Fails at the faulty attribute,
// or at `call` for a missing one.
const void *operator_bind(const Operator *row, Attributes attributes, Location call);

// One run of a shape rule. Operands and results are described as tensors whose rank may be
// RANK_UNKNOWN, whose sizes may be SIZE_UNKNOWN or symbolic (lang/size.h), and whose `data` is NULL
// unless it is known.
typedef struct Inference {
    const Tensor *const *operands;
    const Tensor *const *contents; // NULL, or those of each operand: ops/contents.h
    size_t operand_count;
    bool is_variadic;  // OPERANDS_LIST: the one operand stands for any number of elements like it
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

// The same into `results`, which the shape rule must give just so.
void operator_compute(const Operator *row, const void *settings, const Tensor *const *operands,
                      size_t operand_count, Tensor *results);

// The row of a write, changed so that it overwrites its first operand and gives that.
const Operator *operator_in_place(const Operator *row);
