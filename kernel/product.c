// Matrix products: chooses how the right side is read, and the sizes of tiles and cache blocks.
#include "kernel/graph.h"

#include "base/arithmetic.h"
#include "runtime/threads/blas.h"

// Copying the right side costs about as much as this many rows of dot products.
enum { ROWS_WORTH_A_COPY = 20 };

enum { FIRST_CACHE_BYTES = 32 << 10 };

// From this depth on, each of the 16 streams of kernel/tiles.c gets about a page of a panel.
enum { STREAMED_DEPTH = 256 };

// A product's operands, as views by batch, row or column, and depth.
typedef struct Operands {
    Node *left, *right;
    bool has_batch_axis;
    int64_t batches, rows, columns, depth; // or their bounds
    bool is_symbolic;
    int64_t taps;         // of each step of the depth
    int64_t lanes, width; // of a vector and of a panel, in elements
    int dot;              // as in Tiling
} Operands;

static Node *as_matrices(Node *node, bool has_batch_axis) {
    unsigned row_axes = (1U << (node->rank - 1)) - 1 - has_batch_axis;
    int64_t shape[] = {has_batch_axis ? node->shape[0] : 1, node_size_of(node, row_axes),
                       node->shape[node->rank - 1]};
    return node_reshape(graph_in_memory(node), 3, shape);
}

// Each element as a sum along the depth, which reads both sides where they lie.
static Node *dot_products(const Operands *o) {
    const int64_t *left = o->left->shape, *right = o->right->shape;
    Node *rows = node_reshape(o->left, 4, (int64_t[]){left[0], left[1], 1, left[2]});
    Node *columns = node_reshape(o->right, 4, (int64_t[]){right[0], 1, right[1], right[2]});
    return node_reduce(SCALAR_ADD, node_apply(SCALAR_MULTIPLY, rows, columns), 1U << 3);
}

static bool prefers_dot_products(const Operands *o) {
    if (o->right->place.strides[2] != 1)
        return false;
    if (4 * o->columns <= o->lanes && o->depth >= 4 * o->lanes) // a tile would be mostly padding
        return true;
    return !node_is_constant(o->right) && o->rows < ROWS_WORTH_A_COPY;
}

// One row times matrices that an element-wise stage computes, as a reduction that joins that stage.
// Each element is then used while it is in a register. NULL for any other product.
static Node *product_in_stage(const Operands *o) {
    const Graph *graph = o->left->graph;
    const int64_t *strides = o->right->place.strides;
    Node *matrices = graph->storages.items[o->right->place.storage].writer;
    if (o->rows != 1 || o->is_symbolic || !matrices || matrices->rank < 2 ||
        o->right->place.offset != 0 || node_count(matrices) != node_count(o->right) ||
        graph->nests.items[matrices->stage].first->kind == NODE_PRODUCT ||
        (o->batches > 1 && strides[0] != o->columns * o->depth))
        return NULL;
    bool is_depth_last = strides[1] == o->depth && strides[2] == 1;
    int rank = matrices->rank, depth_axis = rank - 2 + is_depth_last;
    int column_axis = rank - 1 - is_depth_last;
    if (!(is_depth_last || (strides[1] == 1 && strides[2] == o->columns)) ||
        matrices->shape[depth_axis] != o->depth || matrices->shape[column_axis] != o->columns)
        return NULL;
    int64_t shape[NODE_RANK_LIMIT];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis == column_axis ? 1 : matrices->shape[axis];
    Node *terms = node_apply(SCALAR_MULTIPLY, node_reshape(o->left, rank, shape), matrices);
    return node_reduce(SCALAR_ADD, terms, 1U << depth_axis);
}

static Strided packed_panels(const Operands *o) {
    const Strided *from = &o->right->place;
    int64_t batches = from->strides[0] ? o->batches : 1, panel = o->depth * o->width;
    PanelLayout layout = {from->offset,
                          o->width,
                          3,
                          {batches, o->columns, o->right->shape[2]},
                          {from->strides[0], from->strides[1], from->strides[2]},
                          .is_in_words = o->dot != 0};
    int64_t batch_stride = batches > 1 ? divide_up(o->columns, o->width) * panel : 0;
    return (Strided){graph_packing(o->right, layout), 0, {batch_stride, panel, o->width}};
}

static Strided copied_panels(const Operands *o) {
    int64_t shape[] = {o->batches, o->columns / o->width, o->width, o->depth};
    Node *panels = node_transpose(node_reshape(o->right, 4, shape), (int[]){0, 1, 3, 2});
    return graph_copy(panels)->place;
}

static Strided panels_in_rows(const Operands *o, const Strided *place, int depth_axis) {
    return (Strided){
        place->storage, place->offset, {place->strides[0], o->width, place->strides[depth_axis]}};
}

// Panels of a right side that is no constant. Rows of adjacent columns serve as they are, but a
// panel that is read again and again is better kept in one piece. A short one stays in the cache
// as it is, unless its rows are whole pages apart, and so share the cache's sets.
static Strided varying_panels(const Operands *o) {
    bool is_adjacent = o->right->place.strides[1] == 1;
    enum { SHORT_DEPTH = 256, PAGE_BYTES = 4096 };
    bool stays = o->depth <= SHORT_DEPTH &&
                 o->right->place.strides[2] * (int64_t)dtype_size(o->right->dtype) % PAGE_BYTES;
    bool is_reread = o->rows > (stays ? 16 : 8) * TILE_ROWS && o->columns > o->width;
    if (o->columns % o->width == 0 && !o->is_symbolic && (!is_adjacent || is_reread))
        return copied_panels(o);
    Node *rows = node_transpose(o->right, (int[]){0, 2, 1});
    return panels_in_rows(o, &(is_adjacent ? rows : graph_copy(rows))->place, 1);
}

int tallest_tile(const Target *target, Tiling tiling) {
    int rows = tiling.dot || codes_are_integers(tiling.codes) ? DECODING_TILE_ROWS : TILE_ROWS;
    bool is_too_wide = tiling.panel_vectors * REGISTERS_PER_PANEL_VECTOR > target->vector_registers;
    return is_too_wide ? rows / 2 : rows;
}

// A block of rows takes half of the cache, and a panel at most a quarter, while each is read many
// times. Where the rows need several blocks, the whole right side is read again for each, so the
// depth is cut shorter to make those blocks tall.
static void choose_blocks(Product *product, const Operands *o) {
    enum { TERMS_OF_TALL_BLOCKS = 512, TERMS_OF_STRIDED_BLOCKS = 128, FAR_STRIDE = 64 };
    int64_t budget = o->left->graph->target.cache_bytes / 4 / (int64_t)dtype_size(o->left->dtype);
    int64_t terms = o->depth * o->taps;
    int64_t blocks = o->rows > TILE_ROWS ? divide_up(terms * o->width, budget) : 1;
    if (o->taps == 1 && o->rows > TILE_ROWS && o->rows * terms > 2 * budget)
        blocks = larger(blocks, divide_up(terms, TERMS_OF_TALL_BLOCKS));
    // A transposed left side has a cache line for each term of a tile, and those may share few
    // sets.
    if (o->taps == 1 && o->rows > TILE_ROWS && product->left.strides[2] >= FAR_STRIDE &&
        o->left->rank == 3)
        blocks = larger(blocks, divide_up(terms, TERMS_OF_STRIDED_BLOCKS));
    if (product->tiling.codes) // its panels are small
        blocks = 1;
    product->tiling.is_blocked = blocks > 1;
    // If weights are read once per call and outgrow L1, start with those that were read last.
    product->tiling.alternates =
        o->rows <= TILE_ROWS &&
        o->depth * o->columns * (int64_t)dtype_size(o->left->dtype) > FIRST_CACHE_BYTES;
    product->tiling.streams = o->left->graph->target.likes_streams && product->tiling.alternates &&
                              o->depth >= STREAMED_DEPTH && o->depth * o->columns > 4 * budget;
    product->depth_block = divide_up(o->depth, blocks);
    int64_t rows = tallest_tile(&o->left->graph->target, product->tiling);
    product->row_block = rows * divide_up(2 * budget, product->depth_block * o->taps * rows);
}

// Splits a long sum into runs (kernel/tiles.c) on the outermost loop whose iteration fits in one.
static void choose_runs(Product *product) {
    enum { RUN_TERMS = 256 };
    int axis = NODE_TAP_AXES;
    product->run_length = RUN_TERMS;
    for (; axis > 0 && product->taps[axis - 1].count <= product->run_length; axis--)
        product->run_length /= larger(product->taps[axis - 1].count, 1);
    product->tiling.run_axis = axis;
}

static Node *product_stage(const Operands *o, Product product, int rank, const int64_t *shape) {
    Graph *graph = o->left->graph;
    Node *node = graph_node(graph, NODE_PRODUCT,
                            product.tiling.codes ? DTYPE_FLOAT32 : o->left->dtype, rank, shape);
    product.first_row_axis = o->has_batch_axis;
    if (!scaling_count(product.tiling))
        choose_runs(&product);
    graph_new_nest(node)->product = product;
    graph->storages.items[product.left.storage].read = node->stage;
    graph->storages.items[product.right.storage].read = node->stage;
    for (int i = 0; i < scaling_count(product.tiling); i++)
        graph->storages.items[product.scalings[i].storage].read = node->stage;
    if (product.tiling.is_blocked && product.depth < 0) // only a block stores a result
        PUSH(graph->conditions, (Condition){product.depth, SCALAR_GREATER, 0});
    if (product.tiling.is_blocked || product.tiling.uses_blas)
        graph_store(node);
    return node;
}

static Product tiled(const Operands *o, Strided panels, Codes codes) {
    Product product = {
        .left = o->left->place,
        .right = panels,
        .depth = o->right && !o->dot && !codes ? o->right->shape[2] : o->depth,
        .tiling = {.panel_vectors = (int)(o->width / o->lanes), .dot = o->dot, .codes = codes},
    };
    product.tiling.rows =
        (int)smaller(o->rows, tallest_tile(&o->left->graph->target, product.tiling));
    choose_blocks(&product, o);
    return product;
}

static Node *tiled_product(const Operands *o, int rank, const int64_t *shape) {
    bool is_constant = node_is_constant(o->right);
    Product product = tiled(o, is_constant ? packed_panels(o) : varying_panels(o), CODES_NONE);
    product.tiling.is_padded = is_constant;
    return product_stage(o, product, rank, shape);
}

Node *graph_encoded_product(const EncodedProduct *encoded, int rank, const int64_t *shape) {
    Operands o = {graph_in_memory(encoded->left),
                  .batches = 1,
                  .rows = node_bound(encoded->left, 1),
                  .columns = shape[rank - 1],
                  .depth = encoded->words,
                  .taps = 1,
                  .lanes = encoded->left->graph->target.vector_bytes / (int64_t)sizeof(float),
                  .width = PANEL_LINES,
                  .dot = encoded->dot};
    Product product = tiled(&o, encoded->right->place, encoded->codes);
    product.tiling.is_padded = true;
    for (int i = 0; i < scaling_count(product.tiling); i++)
        product.scalings[i] = encoded->scalings[i]->place;
    if (scaling_count(product.tiling)) {
        product.run_length = encoded->block_words;
        product.depth_block = encoded->data_block_words;
    }
    return product_stage(&o, product, rank, shape);
}

static Strided readable_by_blas(Node *view) {
    const int64_t *strides = view->place.strides;
    bool is_readable = blas_can_read(view->shape[1], view->shape[2], strides[1], strides[2]);
    return (is_readable ? view : graph_copy(view))->place;
}

static Node *blas_product(const Operands *o, int rank, const int64_t *shape) {
    Product product = {.left = readable_by_blas(o->left), .depth = o->depth, .tiling.uses_blas = 1};
    product.right = readable_by_blas(o->right);
    return product_stage(o, product, rank, shape);
}

// With `dot`, the left side has words. The right has words too, or else constant bytes.
static Operands measure(Node *left, Node *right, bool has_batch_axis, int dot) {
    const Target *target = &left->graph->target;
    Operands o = {left,
                  right,
                  has_batch_axis,
                  .batches = node_bound(left, 0),
                  .rows = node_bound(left, 1),
                  .columns = node_bound(right, 1),
                  .depth = node_bound(dot ? left : right, 2),
                  .dot = dot,
                  .is_symbolic = node_is_symbolic(left) || node_is_symbolic(right)};
    o.taps = node_size_of(left, -(1U << 3));
    graph_equate(left->graph, left->shape[0], right->shape[0]);
    if (!dot)
        graph_equate(left->graph, left->shape[2], right->shape[2]);
    o.lanes = target->vector_bytes / (int64_t)dtype_size(left->dtype);
    o.width = o.lanes * (target->vector_registers / REGISTERS_PER_PANEL_VECTOR);
    if (o.columns < o.width)
        o.width = o.lanes * divide_up(o.columns, o.lanes);
    return o;
}

Node *node_sliding_product(Node *left, Node *right, int dot) {
    left = graph_in_memory(left);
    Operands o = measure(left, graph_view(right), true, dot);
    const Strided *from = &o.right->place;
    Product product = tiled(&o, panels_in_rows(&o, from, 2), CODES_NONE);
    for (int i = 0, axis = 3; i < NODE_TAP_AXES; i++, axis++)
        if (left->shape[axis] > 1)
            product.taps[i] =
                (Taps){left->shape[axis], left->place.strides[axis], from->strides[axis]};
    return product_stage(&o, product, 3, (int64_t[]){o.batches, o.rows, o.columns});
}

Node *node_product_of(Node *left, Node *right, int dot) {
    const Target *target = &left->graph->target;
    Node *rows = as_matrices(left, right->rank == 3);
    Operands o = measure(rows, as_matrices(right, right->rank == 3), right->rank == 3, dot);
    int64_t shape[NODE_RANK_LIMIT];
    for (int axis = 0; axis < left->rank; axis++)
        shape[axis] = axis < left->rank - 1 ? left->shape[axis] : o.right->shape[1];
    if (target->uses_blas && !o.is_symbolic &&
        blas_can_multiply(left->dtype, o.rows, o.columns, o.depth))
        return blas_product(&o, left->rank, shape);
    Node *sums = dot ? NULL : product_in_stage(&o);
    if (sums)
        return node_reshape(sums, left->rank, shape);
    if (!dot && prefers_dot_products(&o))
        return node_reshape(dot_products(&o), left->rank, shape);
    // Tiles read each row of the left side again and again, best in the order of its depth.
    if (o.left->place.strides[2] != 1 && o.depth > 1 && o.columns > o.width && !o.is_symbolic &&
        (node_is_constant(o.left) || left->graph->is_for_stock))
        o.left = graph_rearrange(o.left);
    return tiled_product(&o, left->rank, shape);
}

Node *node_product(Node *left, Node *right) { return node_product_of(left, right, 0); }

Node *node_byte_product(Node *left, Node *right) {
    if (node_is_symbolic(left) || node_is_symbolic(right)) {
        left = node_cast(left, DTYPE_INT32);
        return node_product(left, node_cast(right, DTYPE_INT32));
    }
    int dot = node_dot_of(left, right);
    left = left->rank > 1 ? node_weight_words(left) : node_words(left, 0);
    return node_product_of(
        left, node_is_constant(right) ? right : node_words(right, right->rank - 1), dot);
}
