// Fusion: decides which stage computes each node, and which nodes reach memory.
#include "kernel/graph.h"

#include "base/error.h"

// A product's epilogue (a bias, a ReLU) is emitted once per accumulator, so it is kept short.
enum { EPILOGUE_LIMIT = 4 };

void graph_clear(Graph *graph) {
    graph->node_count = graph->storages.count = graph->nests.count = graph->packings.count = 0;
    graph->argument_count = graph->result_count = 0;
    graph->conditions.count = 0;
}

int64_t graph_bound(const Graph *graph, Size size) {
    if (size_is_plain(size))
        return size;
    SizeTerms terms = size_terms(size);
    return terms.factor * graph->bounds[terms.symbol] + terms.constant;
}

void graph_equate(Graph *graph, Size a, Size b) {
    if (a != b)
        PUSH(graph->conditions, (Condition){a, SCALAR_EQUAL, b});
}

Node *graph_node(Graph *graph, NodeKind kind, DType dtype, int rank, const int64_t *shape) {
    if (rank > NODE_RANK_LIMIT)
        fail(NOWHERE, "kernels have no tensors of rank %d", rank);
    if (dtype == DTYPE_FLOAT16 && (kind == NODE_REDUCE || kind == NODE_PRODUCT))
        fail(NOWHERE, "kernels do not accumulate in float16");
    if (graph->node_count == graph->nodes.count)
        PUSH(graph->nodes, NEW(Node));
    Node *node = graph->nodes.items[graph->node_count++];
    static const Node blank = {
        .place.storage = NO_STORAGE, .stage = NO_STAGE, .step_stage = NO_STAGE};
    *node = blank;
    node->graph = graph;
    node->kind = kind;
    node->dtype = dtype;
    node->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] <= 0 && !size_is_symbolic(shape[axis]))
            fail(NOWHERE, "kernels have no empty tensors");
        node->shape[axis] = shape[axis];
    }
    return node;
}

int64_t node_bound(const Node *node, int axis) {
    return graph_bound(node->graph, node->shape[axis]);
}

int64_t node_count(const Node *node) {
    int64_t count = 1;
    for (int axis = 0; axis < node->rank; axis++)
        count *= node_bound(node, axis);
    return count;
}

Size node_size_of(const Node *node, unsigned axes) {
    Size size = 1;
    for (int axis = 0; axis < node->rank; axis++)
        size = axes >> axis & 1 ? size_times(size, node->shape[axis]) : size;
    if (size == SIZE_OPAQUE)
        node_require_plain(node);
    return size;
}

bool node_is_symbolic(const Node *node) {
    for (int axis = 0; axis < node->rank; axis++)
        if (node->shape[axis] < 0)
            return true;
    return false;
}

void node_require_plain(const Node *node) {
    if (node_is_symbolic(node))
        fail(NOWHERE, "this has no lowering for a size that changes between iterations");
}

static int64_t node_bytes(const Node *node) {
    return node_count(node) * (int64_t)dtype_size(node->dtype);
}

bool node_has_shape(const Node *node, int rank, const int64_t *shape) {
    if (node->rank != rank)
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (node->shape[axis] != shape[axis])
            return false;
    return true;
}

bool node_is_row_major(const Node *view) {
    int64_t stride = 1;
    for (int axis = view->rank; axis-- > 0; stride *= node_bound(view, axis))
        if (view->shape[axis] != 1 && view->place.strides[axis] != stride)
            return false;
    return true;
}

static int graph_storage(Graph *graph, Storage storage) {
    PUSH(graph->storages, storage);
    return (int)graph->storages.count - 1;
}

int graph_packing(const Node *view, PanelLayout layout) {
    Graph *graph = view->graph;
    PUSH(graph->packings, (Packing){graph->storages.items[view->place.storage].index, layout});
    return graph_storage(graph, (Storage){STORAGE_PACKED, .index = (int)graph->packings.count - 1,
                                          .written = NO_STAGE});
}

void graph_store(Node *node) {
    int64_t stride = 1;
    for (int axis = node->rank; axis-- > 0; stride *= node_bound(node, axis))
        node->place.strides[axis] = stride;
    node->place.storage = graph_storage(
        node->graph, (Storage){STORAGE_SCRATCH, .bytes = node_bytes(node), .first = node->stage,
                               .written = node->stage, .read = node->stage,
                               .writer = node_is_computed(node) ? node : NULL});
}

Node *graph_argument(Graph *graph, DType dtype, int rank, const int64_t *shape,
                     Constancy constancy) {
    Node *node = graph_node(graph, NODE_VIEW, dtype, rank, shape);
    graph_store(node);
    Storage *storage = &LAST(graph->storages);
    storage->kind = STORAGE_ARGUMENT;
    storage->index = graph->argument_count++;
    storage->constancy = constancy;
    return node;
}

Node *graph_view(Node *node) {
    NodeKind kind = node_is_computed(node) ? NODE_VIEW : node->kind;
    if (kind == NODE_VIEW && node->place.storage == NO_STORAGE)
        graph_store(node);
    Node *view = graph_node(node->graph, kind, node->dtype, node->rank, node->shape);
    view->literal = node->literal;
    view->place = node->place;
    return view;
}

Node *graph_copy(Node *node) {
    Node *copy = graph_node(node->graph, NODE_CAST, node->dtype, node->rank, node->shape);
    copy->operands[0] = node;
    return graph_view(graph_schedule(copy, 0));
}

Node *graph_rearrange(Node *node) {
    bool is_permutation =
        node_is_constant(node) && node->rank > 1 && !node_is_symbolic(node) &&
        node_bytes(node) == node->graph->storages.items[node->place.storage].bytes;
    PanelLayout layout = {node->place.offset, 1, .rank = node->rank};
    for (int axis = 0; is_permutation && axis < node->rank; axis++) {
        layout.shape[axis] = node->shape[axis];
        layout.strides[axis] = node->shape[axis] > 1 ? node->place.strides[axis] : 0;
        is_permutation = layout.strides[axis] != 0 || node->shape[axis] == 1;
    }
    if (!is_permutation)
        return graph_copy(node);
    Node *copy = graph_node(node->graph, NODE_VIEW, node->dtype, node->rank, node->shape);
    copy->place.storage = graph_packing(node, layout);
    int64_t stride = 1;
    for (int axis = node->rank; axis-- > 0; stride *= node->shape[axis])
        copy->place.strides[axis] = stride;
    return copy;
}

Node *graph_in_memory(Node *node) {
    return node->kind == NODE_LITERAL || node->kind == NODE_POSITION ? graph_copy(node)
                                                                     : graph_view(node);
}

void graph_result(Node *node) {
    Graph *graph = node->graph;
    Node *view = graph_in_memory(node);
    const Storage *storage = &graph->storages.items[view->place.storage];
    if (storage->kind != STORAGE_SCRATCH || storage->bytes != node_bytes(view) ||
        !node_is_row_major(view))
        view = graph_copy(view);
    graph->storages.items[view->place.storage].kind = STORAGE_RESULT;
    graph->storages.items[view->place.storage].index = graph->result_count++;
}

// The first stage in which `operand` can be used.
static int ready_stage(const Node *operand) {
    if (node_is_computed(operand))
        return operand->stage;
    if (operand->kind == NODE_VIEW)
        return operand->graph->storages.items[operand->place.storage].written + 1;
    return 0;
}

// Whether one stride walks the axes that a product counts as its rows.
static bool rows_are_one_run(const Node *node, const Product *product) {
    const int64_t *strides = node->place.strides;
    for (int outer = node->rank - 2, inner = -1; outer >= product->first_row_axis; outer--) {
        if (node->shape[outer] == 1)
            continue;
        if (inner >= 0 && strides[outer] != strides[inner] * node_bound(node, inner))
            return false;
        inner = outer;
    }
    return true;
}

static bool suits_epilogue(const Node *node, int stage) {
    const Nest *nest = &node->graph->nests.items[stage];
    Tiling tiling = nest->product.tiling;
    if (node->kind != NODE_APPLY || nest->count > EPILOGUE_LIMIT || tiling.is_blocked ||
        tiling.uses_blas || node->graph->is_for_stock)
        return false;
    bool is_cheap = node->op == SCALAR_ADD || node->op == SCALAR_SUBTRACT ||
                    node->op == SCALAR_MULTIPLY || node->op == SCALAR_MAXIMUM;
    const Node *a = node->operands[0], *b = node->operands[1];
    return is_cheap && (a->stage == stage || b->stage == stage) &&
           rows_are_one_run(a, &nest->product) && rows_are_one_run(b, &nest->product);
}

static bool may_join(const Node *node, unsigned reduced, int stage) {
    const Nest *nest = &node->graph->nests.items[stage];
    if (!node_has_shape(nest->first, node->rank, node->shape) ||
        nest->first->kind == NODE_ATTENTION)
        return false;
    if (nest->first->kind == NODE_PRODUCT)
        return suits_epilogue(node, stage);
    return !nest->scatters && (!reduced || !nest->reduced || reduced == nest->reduced);
}

Nest *graph_new_nest(Node *node) {
    Graph *graph = node->graph;
    node->stage = (int)graph->nests.count;
    PUSH(graph->nests, (Nest){.first = node, .last = node, .count = 1});
    return &LAST(graph->nests);
}

static void join_nest(Node *node, int stage) {
    Nest *nest = &node->graph->nests.items[stage];
    node->stage = stage;
    nest->last = nest->last->next = node;
    nest->count++;
}

// Whether a later stage should compute `node` again, and spare the memory traffic of storing it:
// it is one step of arithmetic on the way to a reduction, and reads no more than its own size.
static bool is_worth_repeating(const Node *node) {
    if (node->kind != NODE_APPLY || !node->graph->nests.items[node->stage].reduced ||
        (node->op != SCALAR_ADD && node->op != SCALAR_SUBTRACT && node->op != SCALAR_MULTIPLY))
        return false;
    int full_operands = 0;
    for (int i = 0; i < 2; i++) {
        const Node *operand = node->operands[i];
        int64_t last_stride = operand->place.strides[node->rank - 1];
        if (node_is_computed(operand) || (last_stride != 0 && last_stride != 1))
            return false;
        bool is_full = true;
        for (int axis = 0; axis < node->rank; axis++)
            is_full &= operand->place.strides[axis] != 0 || node->shape[axis] == 1;
        full_operands += is_full;
    }
    return full_operands < 2;
}

// Keeps in memory, until the stage of `node`, the operands that it does not compute.
static void keep_operands(const Node *node) {
    for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++) {
        Node *operand = node->operands[i];
        if (operand->stage == node->stage ||
            (!node_is_computed(operand) && operand->kind != NODE_VIEW))
            continue;
        if (operand->place.storage == NO_STORAGE)
            graph_store(operand);
        Storage *storage = &node->graph->storages.items[operand->place.storage];
        if (storage->read < node->stage)
            storage->read = node->stage;
    }
}

// `stage` may be the next one, which it then starts.
static void put_in_stage(Node *node, int stage) {
    if (stage == (int)node->graph->nests.count)
        graph_new_nest(node);
    else
        join_nest(node, stage);
    keep_operands(node);
}

void graph_schedule_apart(Node *first, Node *second) {
    put_in_stage(first, (int)first->graph->nests.count);
    put_in_stage(second, first->stage);
}

static Node *repeated_in(const Node *node, int stage) {
    Node *again = graph_node(node->graph, node->kind, node->dtype, node->rank, node->shape);
    again->op = node->op;
    memcpy(again->operands, node->operands, sizeof node->operands);
    put_in_stage(again, stage);
    return again;
}

Node *graph_schedule_before(Node *node, int stage) {
    Graph *graph = node->graph;
    for (size_t i = 0; i < graph->node_count; i++)
        graph->nodes.items[i]->stage += graph->nodes.items[i]->stage >= stage;
    EACH(i, graph->storages) {
        Storage *storage = &graph->storages.items[i];
        storage->first += storage->first >= stage;
        storage->written += storage->written >= stage;
        storage->read += storage->read >= stage;
    }
    Nest nest = *graph_new_nest(node), *place = &graph->nests.items[node->stage = stage];
    memmove(place + 1, place, (graph->nests.count - 1 - (size_t)stage) * sizeof nest);
    *place = nest;
    keep_operands(node);
    return node;
}

bool graph_may_scatter(const Node *node, const Node *updates) {
    if (!node_is_computed(updates) || ready_stage(node) + node_is_computed(node) > updates->stage)
        return false;
    const Nest *nest = &node->graph->nests.items[updates->stage];
    for (int later = updates->stage + 1; later < (int)node->graph->nests.count; later++)
        if (node_has_shape(node->graph->nests.items[later].first, updates->rank, updates->shape))
            return false;
    return nest->first->kind != NODE_PRODUCT && !nest->reduced && !nest->scatters;
}

void graph_schedule_scatter(Node *node, bool fuses) {
    Graph *graph = node->graph;
    Storage *target = &graph->storages.items[node->place.storage];
    int stage = fuses ? node->operands[0]->stage : (int)graph->nests.count;
    target->written = target->read = stage;
    target->writer = NULL;
    put_in_stage(node, stage);
    graph->nests.items[stage].scatters = true;
}

Node *graph_schedule(Node *node, unsigned reduced) {
    Graph *graph = node->graph;
    int earliest = 0, stage = (int)graph->nests.count - 1;
    for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++)
        if (ready_stage(node->operands[i]) > earliest)
            earliest = ready_stage(node->operands[i]);
    while (stage >= earliest && !may_join(node, reduced, stage))
        stage--;
    bool is_epilogue = stage >= earliest && graph->nests.items[stage].first->kind == NODE_PRODUCT;
    if (stage < earliest)
        stage = (int)graph->nests.count;
    for (int i = 0; !is_epilogue && i < NODE_OPERAND_LIMIT && node->operands[i]; i++)
        if (node->operands[i]->stage != stage && is_worth_repeating(node->operands[i]))
            node->operands[i] = repeated_in(node->operands[i], stage);
    put_in_stage(node, stage);
    graph->nests.items[stage].reduced |= reduced;
    return node;
}
