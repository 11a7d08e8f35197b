// Tensors that a kernel will compute. An operator's lowering describes its results as nodes, on
// shapes that are known; kernel/plan.h then turns them into loops. Inside a compiled loop a size
// may also be a symbol (lang/size.h) with a *bound*. Memory is then laid out for the bound, and the
// loops run as far as the size goes.
//
// A view moves no data. Element-wise work joins a stage, which is one nest of loops, and reaches
// memory only if a view, another stage or the caller needs it there.
//
// Shapes must fit each other, as the operator's shape rule has checked. Whatever has no lowering
// fails: a tensor without elements, a rank past NODE_RANK_LIMIT.
//
// The order in which nodes are made shapes the plan, and a .so needs the same plan on every
// machine. So at most one argument of a call may make nodes: C leaves the order of arguments open.
#pragma once

#include "kernel/scalar.h"
#include "lang/size.h"
#include "runtime/encoding.h"

enum { NODE_RANK_LIMIT = 8, NODE_OPERAND_LIMIT = 3, NODE_TAP_AXES = 3 };

typedef struct Graph Graph;

typedef enum NodeKind {
    NODE_LITERAL,  // `literal` everywhere
    NODE_POSITION, // the index that `place` gives, itself
    NODE_VIEW,     // what lies at `place`
    // A stage computes the rest, from operands of the same shape.
    NODE_APPLY,   // `op` of the operands
    NODE_CAST,    // the operand in this node's type, which may be its own
    NODE_BITS,    // the operand's bits, as this node's type
    NODE_SELECT,  // the second operand where the first holds, else the third
    NODE_REQUIRE, // the second operand; a fault unless the first holds
    NODE_LOOKUP,  // what lies as many elements past the view as the second operand says
    // Folds the operand by `op` into `place`, which does not move on reduced axes. If `op` is a
    // comparison, it keeps the second operand of the element that wins: see `node_locate`.
    NODE_REDUCE,
    NODE_PRODUCT, // the stage's matrix product
    // Puts the first operand as many elements past `place` as the second says, merged by `op` with
    // what is there. Its stage takes the elements in their order, on one thread.
    NODE_SCATTER,
    NODE_ATTENTION, // two of these hold the operands of a stage of kernel/attention.h
} NodeKind;

enum { NO_STORAGE = -1 };

// The element at (i, j) has the index offset + i * strides[0] + j * strides[1].
typedef struct Strided {
    int storage;
    int64_t offset, strides[NODE_RANK_LIMIT];
} Strided;

// Lowerings read `graph`, `dtype`, `rank` and `shape`. The rest is the planner's.
typedef struct Node {
    Graph *graph;
    DType dtype;
    int rank;
    int64_t shape[NODE_RANK_LIMIT];

    NodeKind kind;
    ScalarOp op;
    Element literal;
    struct Node *operands[NODE_OPERAND_LIMIT];
    Strided place; // a computed node is stored there, if it has a storage
    int stage;
    struct Node *next;    // in its stage
    int step_stage, step; // the stage that last needed it, and its step there
} Node;

// With each symbol at its bound.
int64_t node_count(const Node *node);
int64_t node_bound(const Node *node, int axis);

// The number of elements on the axes whose bits are set. Fails if that has two symbols.
Size node_size_of(const Node *node, unsigned axes);

bool node_is_symbolic(const Node *node);

// Fails if it is.
void node_require_plain(const Node *node);

// A scalar.
Node *node_literal(Graph *graph, DType dtype, Element element);

// These have the type and shape of `like`. A size may differ from call to call of one kernel.
Node *node_real_like(const Node *like, double value);
Node *node_size_like(const Node *like, Size size);

// Each element's row-major index within the axes whose bits are set, in the shape of `like`.
Node *node_positions(const Node *like, DType dtype, unsigned axes);

// Views. A slice takes `count` elements of one axis, from `start` on, `step` apart.
Node *node_broadcast(Node *node, int rank, const int64_t *shape);
Node *node_reshape(Node *node, int rank, const int64_t *shape);
Node *node_transpose(Node *node, const int *axes);
Node *node_slice(Node *node, int axis, int64_t start, int64_t count, int64_t step);

// One axis of a strided view: `count` elements of the source's `axis`, `step` apart. Several may
// run along one source axis, and then add up: {0, 8, 2} and {0, 3, 1} are 8 windows of 3, stride 2.
typedef struct ViewAxis {
    int axis;
    int64_t count, step, start;
} ViewAxis;

Node *node_as_strided(Node *node, int rank, const ViewAxis *dims);

// The same without the axes of size 1, so `count` may exceed NODE_RANK_LIMIT.
Node *node_as_strided_squeezed(Node *node, int count, const ViewAxis *dims);

// Gives a vector trailing 1s, so that it broadcasts along `axis` of a tensor of `rank`.
Node *node_along(Node *vector, int axis, int rank);

// Element-wise work, with broadcasting. `b` is NULL for an operation on one operand.
Node *node_apply(ScalarOp op, Node *a, Node *b);
Node *node_cast(Node *node, DType dtype);
Node *node_reinterpret(Node *node, DType dtype);
Node *node_select(Node *condition, Node *yes, Node *no);
Node *node_require(Node *condition, Node *node);

// `op` of `a` and a number, which takes the type of `a`.
Node *node_apply_real(ScalarOp op, Node *a, double b);

// Whether it is a view of a constant of the program.
bool node_is_constant(const Node *node);

// A fault if an element is infinite or NaN. A constant is tested whole, and only once.
void node_require_finite(Node *node);

// Replaces `axis` by the axes of `indices`, which are int64 and in range.
Node *node_take(Node *node, Node *indices, int axis);

// Picks one place on each axis for which `indices` has a node, of one such element. They stay as
// 1s.
Node *node_take_each(Node *node, Node *const *indices);

Node *node_concatenate(Node *const *pieces, size_t count, int axis);

// For each element of `indices`, the one at its place in `node`, but at that index on `axis`. The
// two have one rank, and broadcast on the other axes. The indices are int64 and in range.
Node *node_gather(Node *node, Node *indices, int axis);

// A copy of `node` in which each row of `updates` is merged by `op`, or put if that is SCALAR_NONE,
// into the row whose number `rows` has there. The first `axes` of `node` together number its rows.
// `rows` is int64, in range, and broadcasts to `updates`, with one number for each of their rows.
Node *node_scatter(Node *node, int axes, Node *rows, Node *updates, ScalarOp op);

// Whether that joins the stage of the updates, if `rows` is computed there too: in their shape.
bool node_scatter_fuses(const Node *node, int axes, const Node *updates);

// Surrounds `node` with the scalar `fill`. Each axis has two widths >= 0: before and after.
Node *node_pad(Node *node, const int64_t *widths, Node *fill);

// The same elements, adjacent in memory and in row-major order. It copies unless they are already.
Node *node_compact(Node *node);

// Folds the axes whose bits are set by ADD, MULTIPLY, MAXIMUM or MINIMUM, and leaves them as 1s.
Node *node_reduce(ScalarOp op, Node *node, unsigned axes);

// The int32 row-major position of an extreme within those axes. An element takes the lead if it
// `beats` the best before it: GREATER finds the first maximum, and LESS_EQUAL the last minimum. A
// NaN beats every number.
Node *node_locate(ScalarOp beats, Node *node, unsigned axes);

// (..., k) by (n, k) gives (..., n), and (b, m, k) by (b, n, k) gives (b, m, n).
Node *node_product(Node *left, Node *right);

// The same of int8s or uint8s on either side, as int32s.
Node *node_byte_product(Node *left, Node *right);

// A *word* is an int32 that holds four bytes. These take the bytes of `axis` four by four, with
// zeros behind the last. The second takes the last of several axes, and a constant only once.
Node *node_words(Node *bytes, int axis);
Node *node_weight_words(Node *bytes);

// The bits of Dot (kernel/kernel.h) for a product of these bytes.
int node_dot_of(const Node *left, const Node *right);

// `node_product`, of words if `dot` is not 0.
Node *node_product_of(Node *left, Node *right, int dot);

// The parts of an Encoded, of `count` lines.
typedef struct EncodedNodes {
    Encoding encoding;
    int64_t count, largest_code;
    Node *codes, *scales, *zeros, *sums;
} EncodedNodes;

// The float32 data (..., k) by such lines gives (..., count).
Node *node_encoded_product(Node *data, EncodedNodes weight);

// A convolution as a product: (b, m, k, ...) by (b, n, k, ...) gives (b, m, n), also summed over
// the last NODE_TAP_AXES axes, the filter's taps. Neither side is copied. The right side's columns
// must be adjacent in memory, and each tap is a small offset along them.
Node *node_sliding_product(Node *left, Node *right, int dot);
