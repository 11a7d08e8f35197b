#include "kernel/plan.h"

#include "kernel/attention.h"

// What the reference kernels take, in nanoseconds: for a node, an element, and a multiply-add.
enum { WORK_PER_NODE = 100, WORK_PER_ELEMENT = 3, WORK_PER_PRODUCT = 1 };

typedef struct Planner {
    Plan *plan;
    Graph *graph;
    int stage;
    // For each of the stage's loops, the nodes' axis whose stride it has; -1 for no stride.
    int axes[NODE_RANK_LIMIT], rank;
} Planner;

static Slot slot_of(Plan *plan, int64_t number) {
    if (number == 0 || number == 1)
        return (Slot)number;
    PUSH(plan->numbers, number);
    return (Slot)plan->numbers.count - 1;
}

static Slot slot_of_size(const Planner *planner, Size size) {
    Plan *plan = planner->plan;
    if (size_is_plain(size))
        return slot_of(plan, size);
    PUSH(plan->symbolic, (SymbolicNumber){(Slot)plan->numbers.count, size});
    PUSH(plan->numbers, graph_bound(planner->graph, size));
    return LAST(plan->symbolic).slot;
}

bool plan_is_symbolic(const Plan *plan, Slot slot) {
    EACH(i, plan->symbolic)
        if (plan->symbolic.items[i].slot == slot)
            return true;
    return false;
}

static bool lifetimes_overlap(const Storage *a, const Storage *b) {
    return a->first <= b->read && b->first <= a->read;
}

static int64_t storage_end(const Storage *storage) {
    return (storage->start + storage->bytes + TENSOR_ALIGNMENT - 1) & -TENSOR_ALIGNMENT;
}

// Whether it is scratch space for a computed node, which in the end no later stage reads.
static bool is_unused(const Storage *storage) {
    return storage->kind == STORAGE_SCRATCH && storage->writer &&
           storage->read == storage->written && storage->writer->kind != NODE_PRODUCT;
}

static void drop_unused_stores(Graph *graph) {
    EACH(i, graph->storages) {
        Storage *storage = &graph->storages.items[i];
        if (is_unused(storage)) {
            storage->writer->place = (Strided){.storage = NO_STORAGE};
            storage->bytes = 0;
        }
    }
}

// Puts each temporary in the first gap that is free for its lifetime.
static void lay_out_scratch(Plan *plan, Graph *graph) {
    plan->scratch_bytes = 0;
    EACH(i, graph->storages) {
        Storage *storage = &graph->storages.items[i];
        if (storage->kind != STORAGE_SCRATCH || !storage->bytes)
            continue;
        for (bool has_moved = true; has_moved;) {
            has_moved = false;
            for (const Storage *other = graph->storages.items; other < storage; other++) {
                if (other->kind != STORAGE_SCRATCH || !lifetimes_overlap(storage, other) ||
                    other->start >= storage_end(storage) || storage_end(other) <= storage->start)
                    continue;
                storage->start = storage_end(other);
                has_moved = true;
            }
        }
        if (storage_end(storage) > plan->scratch_bytes)
            plan->scratch_bytes = storage_end(storage);
    }
}

static int32_t buffer_of(const Graph *graph, const Storage *storage) {
    int scratch = graph->argument_count + graph->result_count;
    switch (storage->kind) {
    case STORAGE_ARGUMENT: return storage->index;
    case STORAGE_RESULT: return graph->argument_count + storage->index;
    case STORAGE_SCRATCH: break;
    case STORAGE_PACKED: return scratch + 1 + storage->index;
    }
    return scratch;
}

// The scratch space starts this many elements in, so that no offset into it is 0 or 1 by chance.
enum { SCRATCH_MARGIN = TENSOR_ALIGNMENT };

static void set_access(Planner *planner, Access *access, const Strided *place, DType dtype,
                       const int *axes) {
    int64_t offset = place->offset;
    if (place->storage != NO_STORAGE) {
        const Storage *storage = &planner->graph->storages.items[place->storage];
        access->buffer = buffer_of(planner->graph, storage);
        if (storage->kind == STORAGE_SCRATCH)
            offset += (SCRATCH_MARGIN + storage->start) >> __builtin_ctzl(dtype_size(dtype));
    }
    access->offset = slot_of_size(planner, offset);
    for (int loop = 0; loop < planner->rank; loop++)
        if (axes[loop] >= 0)
            access->strides[loop] = slot_of(planner->plan, place->strides[axes[loop]]);
}

static bool is_one_run(const Node *node, int outer, int inner) {
    return node->place.strides[outer] == node->place.strides[inner] * node->shape[inner];
}

// Whether one loop can walk both axes.
static bool axes_merge(const Nest *nest, int outer, int inner) {
    if ((nest->reduced >> outer & 1) != (nest->reduced >> inner & 1) ||
        nest->first->shape[inner] < 0)
        return false;
    for (const Node *node = nest->first; node; node = node->next) {
        if (!is_one_run(node, outer, inner))
            return false;
        for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++)
            if (!is_one_run(node->operands[i], outer, inner))
                return false;
    }
    return true;
}

static void choose_loops(Planner *planner, const Nest *nest, Stage *stage) {
    int64_t extents[NODE_RANK_LIMIT] = {1};
    int rank = 0;
    planner->axes[0] = -1;
    for (int axis = 0; axis < nest->first->rank; axis++) {
        if (nest->first->shape[axis] == 1)
            continue;
        if (rank == 0 || !axes_merge(nest, planner->axes[rank - 1], axis) ||
            size_times(extents[rank - 1], nest->first->shape[axis]) == SIZE_OPAQUE)
            extents[rank++] = 1;
        extents[rank - 1] = size_times(extents[rank - 1], nest->first->shape[axis]);
        planner->axes[rank - 1] = axis;
        stage->reduced |= (nest->reduced >> axis & 1) << (rank - 1);
    }
    stage->rank = planner->rank = rank ? rank : 1;
    for (int loop = 0; loop < stage->rank; loop++)
        stage->extents[loop] = slot_of_size(planner, extents[loop]);
}

double plan_terms(const Plan *plan, const Stage *stage) {
    double terms = (double)plan->numbers.items[stage->depth];
    for (int axis = 0; axis < NODE_TAP_AXES; axis++)
        if (stage->taps[axis].count)
            terms *= (double)plan->numbers.items[stage->taps[axis].count];
    return terms;
}

static void choose_product_loops(Planner *planner, const Nest *nest, Stage *stage) {
    Plan *plan = planner->plan;
    const Node *node = nest->first;
    const Product *product = &nest->product;
    stage->rank = planner->rank = 3;
    int64_t extents[] = {1, 1, 1};
    planner->axes[AXIS_BATCH] = planner->axes[AXIS_ROW] = -1;
    for (int axis = 0; axis < node->rank; axis++) {
        ProductAxis loop = axis == node->rank - 1           ? AXIS_COLUMN
                           : axis < product->first_row_axis ? AXIS_BATCH
                                                            : AXIS_ROW;
        extents[loop] = size_times(extents[loop], node->shape[axis]);
        if (loop != AXIS_ROW || node->shape[axis] != 1)
            planner->axes[loop] = axis;
    }
    for (int loop = 0; loop < 3; loop++)
        stage->extents[loop] = slot_of_size(planner, extents[loop]);
    const int axes[] = {stage->extents[0] == 1 ? -1 : 0, 1, 2};
    set_access(planner, &stage->left, &product->left, node->dtype, axes);
    set_access(planner, &stage->right, &product->right, right_dtype(product->tiling, node->dtype),
               axes);
    for (int i = 0; i < scaling_count(product->tiling); i++)
        set_access(planner, &stage->scalings[i], &product->scalings[i], DTYPE_FLOAT32, axes);
    stage->depth = slot_of_size(planner, product->depth);
    stage->depth_block = slot_of(plan, product->depth_block);
    stage->row_block = slot_of(plan, product->row_block);
    stage->run_length = slot_of(plan, product->run_length);
    for (int axis = 0; axis < NODE_TAP_AXES; axis++) {
        stage->taps[axis].count = slot_of(plan, product->taps[axis].count);
        stage->taps[axis].left_stride = slot_of(plan, product->taps[axis].left_stride);
        stage->taps[axis].right_stride = slot_of(plan, product->taps[axis].right_stride);
    }
    stage->tiling = product->tiling;
    plan->work += WORK_PER_PRODUCT * (double)node_count(node) * plan_terms(plan, stage);
}

static void choose_attention_loops(Planner *planner, const Node *node, Stage *stage) {
    Plan *plan = planner->plan;
    stage->attends = true;
    stage->rank = planner->rank = ATTENTION_RANK;
    for (int axis = 0; axis < ATTENTION_RANK; axis++) {
        planner->axes[axis] = axis;
        stage->extents[axis] = slot_of(plan, node->shape[axis]);
    }
    stage->depth = slot_of(plan, node->operands[STEP_VALUE]->shape[POSITION_AXIS]);
    stage->depth_block = slot_of(plan, node->operands[STEP_QUERY]->shape[FEATURE_AXIS]);
    plan->work += 2 * WORK_PER_PRODUCT * (double)node_count(node) * plan_terms(plan, stage);
}

static Step *add_step(Planner *planner, Node *node, NodeKind kind) {
    static const Step blank = {.operands = {NO_STEP, NO_STEP, NO_STEP}};
    Plan *plan = planner->plan;
    node->step_stage = planner->stage;
    node->step = (int)plan->steps.count - LAST(plan->stages).first_step;
    PUSH(plan->steps, blank);
    Step *step = &LAST(plan->steps);
    step->kind = kind;
    step->dtype = node->dtype;
    step->literal = node->literal;
    if (kind == NODE_POSITION || node->place.storage != NO_STORAGE)
        set_access(planner, &step->access, &node->place, node->dtype, planner->axes);
    return step;
}

static void add_computation(Planner *planner, Node *node) {
    for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++) {
        Node *operand = node->operands[i];
        if (operand->step_stage != planner->stage)
            add_step(planner, operand, node_is_computed(operand) ? NODE_VIEW : operand->kind)
                ->is_shifted = node->kind == NODE_LOOKUP && i == 0;
    }
    Step *step = add_step(planner, node, node->kind);
    step->op = node->op;
    step->is_stored = node->place.storage != NO_STORAGE;
    for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++)
        step->operands[i] = node->operands[i]->step;
}

static void add_stage(Planner *planner, const Nest *nest) {
    Plan *plan = planner->plan;
    PUSH(plan->stages, (Stage){.first_step = (int32_t)plan->steps.count});
    Stage *stage = &LAST(plan->stages);
    if (nest->first->kind == NODE_PRODUCT)
        choose_product_loops(planner, nest, stage);
    else if (nest->first->kind == NODE_ATTENTION)
        choose_attention_loops(planner, nest->first, stage);
    else
        choose_loops(planner, nest, stage);
    for (Node *node = nest->first; node; node = node->next)
        add_computation(planner, node);
    stage->step_count = (int32_t)plan->steps.count - stage->first_step;
    plan->work +=
        nest->count * (WORK_PER_NODE + WORK_PER_ELEMENT * (double)node_count(nest->first));
}

void plan_graph(Plan *plan, Graph *graph) {
    plan->stages.count = plan->steps.count = plan->numbers.count = plan->packings.count = 0;
    plan->symbolic.count = plan->conditions.count = 0;
    PUSH_ALL(plan->conditions, graph->conditions);
    plan->work = 0;
    PUSH(plan->numbers, 0);
    PUSH(plan->numbers, 1);
    PUSH_ALL(plan->packings, graph->packings);
    drop_unused_stores(graph);
    lay_out_scratch(plan, graph);
    plan->scratch_bytes += SCRATCH_MARGIN;
    Planner planner = {.plan = plan, .graph = graph};
    for (; planner.stage < (int)graph->nests.count; planner.stage++)
        add_stage(&planner, &graph->nests.items[planner.stage]);
}

static void *copy_of_data(const void *data, size_t bytes) {
    void *copy = allocate_data(bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

#define BYTES_OF(vector) ((vector).count * sizeof *(vector).items)
#define DETACH(vector)                                                                             \
    ((vector).items = copy_of_data((vector).items, BYTES_OF(vector)),                              \
     (vector).capacity = (vector).count)

Plan *plan_copy(const Plan *plan) {
    Plan *copy = duplicate(plan, sizeof *plan);
    DETACH(copy->stages);
    DETACH(copy->steps);
    DETACH(copy->numbers);
    DETACH(copy->packings);
    return copy;
}

bool plan_same_structure(const Plan *a, const Plan *b) {
    return a->stages.count == b->stages.count && a->steps.count == b->steps.count &&
           memcmp(a->stages.items, b->stages.items, BYTES_OF(a->stages)) == 0 &&
           memcmp(a->steps.items, b->steps.items, BYTES_OF(a->steps)) == 0;
}
