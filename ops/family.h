// What a file of operators is written with: its rows, the call that their functions see, and the
// arithmetic of shapes that may be partly unknown.
//
// A rule sees what `Inference` describes, so it reads neither `count` nor `data` of an operand
// unless `data` is there. A kernel runs after the rule has accepted the real operands.
#pragma once

#include "base/error.h"
#include "kernel/node.h"
#include "ops/batching.h"
#include "ops/contents.h"
#include "ops/derivative.h"

typedef struct Family {
    const Operator *rows;
    size_t count;
} Family;

// One line for each file of operators.
// clang-format off
#define FAMILIES(X)                                                                                \
    X(elementwise)                                                                                 \
    X(create)                                                                                      \
    X(reshape)                                                                                     \
    X(arrange)                                                                                     \
    X(pad)                                                                                         \
    X(join)                                                                                        \
    X(slice)                                                                                       \
    X(index)                                                                                       \
    X(gather)                                                                                      \
    X(scatter)                                                                                     \
    X(distinct)                                                                                    \
    X(fourier)                                                                                     \
    X(reduce)                                                                                      \
    X(running)                                                                                     \
    X(search)                                                                                      \
    X(sequence)                                                                                    \
    X(nn)                                                                                          \
    X(attention)                                                                                   \
    X(product)                                                                                     \
    X(einsum)                                                                                      \
    X(linear)                                                                                      \
    X(convolve)                                                                                    \
    X(pool)                                                                                        \
    X(sample)                                                                                      \
    X(suppress)                                                                                    \
    X(random)                                                                                      \
    X(closeness)                                                                                   \
    X(transforms)                                                                                  \
    X(values)

// And for each file of internal operators.
#define INTERNAL_FAMILIES(X)                                                                       \
    X(block)                                                                                       \
    X(gradient)                                                                                    \
    X(encoded)                                                                                     \
    X(windows)                                                                                     \
    X(einsum_operand)                                                                              \
    X(tree_walk)
// clang-format on

#define DECLARE_FAMILY(name) extern const Family name##_family;
FAMILIES(DECLARE_FAMILY)
INTERNAL_FAMILIES(DECLARE_FAMILY)
#undef DECLARE_FAMILY

// Parts of a row.
#define ARGUMENTS(count) .least_arguments = (count), .most_arguments = (count)
#define ATTRIBUTES(Settings, specs)                                                                \
    .attributes = (specs), .attribute_count = COUNT_OF(specs), .settings_size = sizeof(Settings)

typedef struct Shape {
    int rank; // or RANK_UNKNOWN
    int64_t sizes[RANK_LIMIT];
} Shape;

#define UNKNOWN_SHAPE ((Shape){.rank = RANK_UNKNOWN})

typedef struct Outcome {
    DType dtype;
    Shape shape;
} Outcome;

struct Call {
    const Operator *row;
    const void *settings;
    const Tensor *const *operands;
    const Tensor *const *contents; // as in `Inference`
    size_t operand_count;
    bool is_variadic;

    VECTOR(Outcome) outcomes;
    bool gives_tuple;
    size_t field; // which result `compute`, `share` or `lower` is asked for

    // For `lower`. Of the operands, only scalar constants then have `data`.
    Graph *graph;
    Node *const *nodes;
};

// Fails with the operator's name in front.
_Noreturn void reject(const Call *call, const char *format, ...) PRINTF_LIKE(2);

// Describes the next result.
void give(Call *call, DType dtype, Shape shape);

// The rule of an operator whose result has its first operand's type.
void rule_same_type(Call *call);

// The same, where that operand must hold numbers.
void rule_same_numbers(Call *call);

// The lowering of an operator that gives its first operand's elements in their order.
Node *lower_same_elements(const Call *call);

// The index that `resolve_index` gives for each of `indices`, as an int64; else a fault.
Node *lower_index_into(Node *indices, int64_t size);

// Adds one more axis, of that size, to the row-major number of a row. `rows` is NULL at first.
Node *lower_row_numbers(Node *rows, Node *indices, int64_t size);

// A fault unless each of the int64 `indices` is at least 0 and below `size`.
Node *lower_in_range(Node *indices, int64_t size);

// The lowering of a write of `updates` to rows. `coordinates` has indices for each of the first
// `axes`, in the shape of the updates without that of a row.
Node *lower_rows_written(Node *data, int axes, Node *const *coordinates, Node *updates,
                         ScalarOp merge);

// For `can_lower`: the type of an operand, and two common answers.
static inline const Type *use_operand_type(const Expr *use, size_t index) {
    return use->operands.items[index]->type;
}
bool gives_floats(const Expr *use);
bool is_native_index(const Type *indices);

// ---- Operands. A `role` names one in a message: "the weight".

static inline DType operand_dtype(const Call *call, size_t index) {
    return call->operands[index]->dtype;
}
Shape operand_shape(const Call *call, size_t index);

// Requires that rank, and supplies it where the operand's is unknown.
Shape operand_of_rank(const Call *call, size_t index, int rank, const char *role);

// The first operand's shape, which has one axis for each of an attribute's `count` entries.
Shape data_with_axes(const Call *call, size_t count, const char *attribute);

// `classes` is one of kernel/scalar.h's ON_ sets.
void require_class(const Call *call, size_t index, unsigned classes, const char *role);
void require_same_dtype(const Call *call, size_t first, size_t second);

// Requires a scalar, or any other tensor of one element.
void require_single(const Call *call, size_t index, const char *role);

// Reads a vector of at most RANK_LIMIT integers into `numbers`, whose rank is then its length.
// Returns whether the elements are known; if not, they are SIZE_UNKNOWN.
bool operand_integers(const Call *call, size_t index, const char *role, Shape *numbers);
// The same, but floats are truncated.
bool operand_counts(const Call *call, size_t index, const char *role, Shape *numbers);

// An element of an operand without `data`, if its contents tell; else SIZE_OPAQUE.
Size operand_element(const Call *call, size_t index, int64_t at);

// The shape that a vector of integers spells, as far as it is known. Rejects a negative size.
Shape operand_as_shape(const Call *call, size_t index);

// ---- Sizes and shapes

static inline bool is_known(int64_t size) { return size >= 0; }
static inline bool has_rank(Shape shape) { return shape.rank != RANK_UNKNOWN; }
static inline bool sizes_differ(int64_t a, int64_t b) {
    return is_known(a) && is_known(b) && a != b;
}

// Of two sizes that must be equal, the better known: a number, then a named size, then `?`.
static inline int64_t size_merge(int64_t a, int64_t b) {
    return is_known(b) || a == SIZE_UNKNOWN ? b : a;
}

static inline DType dtype_or(OptionalDType given, DType fallback) {
    return given.is_given ? given.value : fallback;
}

// These reject an overflow, and keep a symbol where the result has only one.
int64_t size_add(const Call *call, int64_t a, int64_t b);
int64_t size_multiply(const Call *call, int64_t a, int64_t b);
// Of the axes from `first` up to `end`.
int64_t size_product(const Call *call, const Shape *shape, int first, int end);
int64_t element_count(const Call *call, Shape shape);

// These reject a rank past the limit.
void shape_push(const Call *call, Shape *shape, int64_t size);
void shape_extend(const Call *call, Shape *shape, const Shape *from, int first, int end);
void shape_insert(const Call *call, Shape *shape, int axis, int64_t size);

static inline Shape shape_vector(int64_t size) { return (Shape){1, {size}}; }

// A shape of which only the rank is known, if that.
Shape unknown_sizes(int rank);

// Rejects a negative size.
Shape shape_from(const Call *call, size_t count, const int64_t *sizes);
Shape shape_broadcast(const Call *call, Shape a, Shape b);
// Whether the two cannot be the same shape.
bool shapes_differ(Shape a, Shape b);

// Rejects `from` unless it broadcasts to `to` and leaves that as it is.
void require_broadcast_to(const Call *call, Shape from, Shape to);
const char *shape_text(Shape shape);

// Rejects indices that, on an axis other than the `indexed` one, reach past the data.
void require_within_data(const Call *call, Shape data, Shape indices, int64_t indexed);

// An axis below `rank`, where a negative one counts from the end.
int resolve_axis(const Call *call, int64_t axis, int rank);

// The same for several, as one bit each. Rejects a repeat.
unsigned resolve_axes(const Call *call, Integers axes, int rank);
