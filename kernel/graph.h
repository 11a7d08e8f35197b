// The dataflow graph of one kernel, with the stage (loop nest) and storage of each node.
#pragma once

#include "kernel/kernel.h"
#include "kernel/node.h"
#include "kernel/pack.h"
#include "kernel/target.h"

typedef enum StorageKind {
    STORAGE_ARGUMENT,
    STORAGE_RESULT,
    STORAGE_SCRATCH,
    STORAGE_PACKED
} StorageKind;

enum { NO_STAGE = -1 };

typedef struct Storage {
    StorageKind kind;
    int index;           // among the arguments, the results or the packings
    Constancy constancy; // of an argument
    int64_t bytes;
    int written, read; // the last stage that writes it, and the last that touches it
    int first;         // the first stage that writes it
    int64_t start;     // in the scratch space, in bytes
    Node *writer;      // the computed node that it holds, in row-major order; or NULL
} Storage;

// Six rows by a panel fill three quarters of the vector registers with accumulators.
enum { TILE_ROWS = 6, REGISTERS_PER_PANEL_VECTOR = 8 };

// Tiles that decode, or that multiply bytes, need more of the registers for themselves.
enum { DECODING_TILE_ROWS = 4 };

// How a matrix product is tiled. Its *depth* is the summed axis, GEMM's k. A *tile* is the block of
// the result that is kept in registers, and a *panel* a strip of the right operand's columns.
typedef struct Tiling {
    int rows;          // of a tile
    int panel_vectors; // a panel's width
    int is_padded;     // whether the last panel may be read in full
    int is_blocked;    // whether the depth is walked in several blocks
    int alternates;    // whether odd-numbered calls walk the panels backwards
    int streams;       // whether several parts of the depth are read side by side
    int run_axis;  // the loop of a sum that is cut into runs: 0 for the depth, 1 + n for taps[n]
    int uses_blas; // if so, no tiles: the right side is (batch, column, depth)
    int dot;       // if not 0, the elements of both sides are words of bytes: bits of Dot
    Codes codes;   // of an encoded right side, whose depth counts words
} Tiling;

// How many rows its tiles have at most.
int tallest_tile(const Target *target, Tiling tiling);

// What scales the sums of a block of integer codes. All are float32, by batch, row or panel, and
// block. The data has a scale only if it is rounded, and a zero point only beside int8 codes.
typedef enum Scaling {
    WEIGHT_SCALES,
    WEIGHT_ZEROS,
    DATA_NEGATED_SUMS, // these three are by the blocks of the weights, the others by the data's
    DATA_SCALES,
    DATA_NEGATED_ZEROS,
    WEIGHT_SUMS,
    SCALINGS
} Scaling;

static inline int scaling_count(Tiling tiling) {
    return !codes_are_integers(tiling.codes) ? 0
           : !tiling.dot                     ? DATA_NEGATED_SUMS
           : tiling.codes == CODES_INT8      ? SCALINGS
                                             : DATA_NEGATED_ZEROS;
}

// That of the right side's elements, in a product of `dtype`.
static inline DType right_dtype(Tiling tiling, DType dtype) {
    return !tiling.codes ? dtype : word_dtype(tiling.codes);
}

typedef enum ProductAxis { AXIS_BATCH, AXIS_ROW, AXIS_COLUMN } ProductAxis;

// A further summed axis, such as a convolution's filter width. In a plain product `count` is 0.
typedef struct Taps {
    int64_t count, left_stride, right_stride;
} Taps;

typedef struct Product {
    Strided left;       // by batch, row and depth
    Strided right;      // by batch, panel and depth
    int first_row_axis; // of its node, whose axes from there to the last but one count as one
    Size depth;
    // With integer codes, `run_length` is the words of a block, and `depth_block` of the data's.
    int64_t depth_block, row_block, run_length;
    Strided scalings[SCALINGS];
    Taps taps[NODE_TAP_AXES];
    Tiling tiling;
} Product;

// The nodes that one nest of loops computes. All have the shape of the first.
typedef struct Nest {
    Node *first, *last;
    int count;
    unsigned reduced; // the axes that its reductions fold
    bool scatters;    // it has a NODE_SCATTER, and so no reductions
    Product product;  // if the first node is a NODE_PRODUCT
} Nest;

// What must hold of the symbols at run time, or else the kernel faults: `a op b`.
typedef struct Condition {
    Size a;
    ScalarOp op;
    Size b;
} Condition;

typedef VECTOR(Condition) Conditions;

// Set `target` and leave the rest zero. Its memory serves one kernel after another.
struct Graph {
    Target target;
    // Stock kernels will run the plan. So a product has a stage to itself, and no step locates.
    bool is_for_stock;
    bool has_stock;       // there are stock kernels, which also run the stages of attention
    VECTOR(Node *) nodes; // those from `node_count` on are spare
    size_t node_count;
    VECTOR(Storage) storages;
    VECTOR(Nest) nests; // in the order that they run
    Packings packings;
    int argument_count, result_count;
    const int64_t *bounds; // by symbol, each above 1; whoever gives a symbolic argument sets them
    Conditions conditions;
};

void graph_clear(Graph *graph);

// The most that the size can be.
int64_t graph_bound(const Graph *graph, Size size);

// Makes the kernel fault unless the two are equal.
void graph_equate(Graph *graph, Size a, Size b);

// Declare the arguments in order, describe the work, then name the results in order.
Node *graph_argument(Graph *graph, DType dtype, int rank, const int64_t *shape,
                     Constancy constancy);
void graph_result(Node *node);

// The rest is for the files that define nodes.

Node *graph_node(Graph *graph, NodeKind kind, DType dtype, int rank, const int64_t *shape);

// The storage of a packed copy of the constant that `view` shows.
int graph_packing(const Node *view, PanelLayout layout);

// Gives `node` scratch space of its own, in row-major order.
void graph_store(Node *node);

// A new view, literal or position with the elements of `node`, for the caller to reshape.
Node *graph_view(Node *node);

// As `graph_view`, but always a NODE_VIEW: a literal or position is stored. Copies are row-major.
Node *graph_in_memory(Node *node);
Node *graph_copy(Node *node);

// As `graph_copy`, but a constant whose elements only change places is copied once and for all.
Node *graph_rearrange(Node *node);

// Fuses a computed node into the latest stage that can take it, or else starts a stage. `reduced`
// has a bit for each axis that the node reduces.
Node *graph_schedule(Node *node, unsigned reduced);

// Whether the stage of `updates` can also scatter them into a copy of `node` made before it.
bool graph_may_scatter(const Node *node, const Node *updates);

// Puts a NODE_SCATTER in the stage of its updates, or else in a new one.
void graph_schedule_scatter(Node *node, bool fuses);

// Puts the two in a new, last stage, which no other node joins.
void graph_schedule_apart(Node *first, Node *second);

// Puts it in a new, last stage.
Nest *graph_new_nest(Node *node);

// Puts it in a new stage just before `stage`. Its operands must be ready by then.
Node *graph_schedule_before(Node *node, int stage);

// The views that the stage of a product with an encoded weight reads.
typedef struct EncodedProduct {
    Node *left, *right, *scalings[SCALINGS];
    Codes codes;
    int dot;
    int64_t words, block_words, data_block_words;
} EncodedProduct;

Node *graph_encoded_product(const EncodedProduct *encoded, int rank, const int64_t *shape);

bool node_is_row_major(const Node *view);
bool node_has_shape(const Node *node, int rank, const int64_t *shape);

static inline bool node_is_computed(const Node *node) { return node->kind > NODE_VIEW; }
