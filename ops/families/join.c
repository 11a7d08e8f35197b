// Operators that put several tensors together, from a tuple or from a list.
#include "ops/elements.h"
#include "ops/stacking.h"

typedef struct Join {
    int64_t axis;
    // What a list's join gives when the list is empty. The checker fills them in.
    Integers empty_shape;
    OptionalDType dtype;
} Join;

static const AttributeSpec tuple_specs[] = {SPEC_INTEGER(Join, axis, 0)};
static const AttributeSpec list_specs[] = {
    SPEC_OPTIONAL(Join, empty_shape),
    SPEC_OPTIONAL(Join, dtype),
};

static int join_axis(const Call *call, int rank) {
    return resolve_axis(call, ((const Join *)call->settings)->axis, rank);
}

// Users meet list.stack through @stack and @scan, so it goes by its last word.
_Noreturn static void reject_misfit(const Call *call, Shape others, size_t index) {
    const char *word = string_after(call->row->name, "list.");
    fail(NOWHERE, "%s: tensor %zu has shape %s, which does not go with %s",
         word ? word : call->row->name, index, shape_text(operand_shape(call, index)),
         shape_text(others));
}

// What is known of the shape that all operands have. With `is_axis_free`, they may differ along the
// axis of the join, where the result has the size of the first.
static Shape common_shape(const Call *call, bool is_axis_free) {
    Shape shape = UNKNOWN_SHAPE;
    int free_axis = -1;
    for (size_t i = 0; i < call->operand_count; i++) {
        const Tensor *operand = call->operands[i];
        require_same_dtype(call, 0, i);
        if (operand->rank == RANK_UNKNOWN)
            continue;
        if (!has_rank(shape)) {
            shape = operand_shape(call, i);
            free_axis = is_axis_free ? join_axis(call, shape.rank) : -1;
        }
        if (operand->rank != shape.rank)
            reject_misfit(call, shape, i);
        for (int axis = 0; axis < shape.rank; axis++) {
            if (axis == free_axis)
                continue;
            if (sizes_differ(shape.sizes[axis], operand->shape[axis]))
                reject_misfit(call, shape, i);
            shape.sizes[axis] = size_merge(shape.sizes[axis], operand->shape[axis]);
        }
    }
    return shape;
}

static void rule_concatenate(Call *call) {
    Shape shape = common_shape(call, true);
    if (has_rank(shape)) {
        int axis = join_axis(call, shape.rank);
        int64_t total = 0;
        for (size_t i = 0; i < call->operand_count; i++) {
            const Tensor *operand = call->operands[i];
            total = size_add(call, total,
                             operand->rank == RANK_UNKNOWN ? SIZE_UNKNOWN : operand->shape[axis]);
        }
        shape.sizes[axis] = call->is_variadic ? SIZE_UNKNOWN : total;
    }
    give(call, operand_dtype(call, 0), shape);
}

static void rule_stack(Call *call) {
    Shape shape = common_shape(call, false);
    if (has_rank(shape))
        shape_insert(call, &shape, join_axis(call, shape.rank + 1),
                     call->is_variadic ? SIZE_UNKNOWN : (int64_t)call->operand_count);
    give(call, operand_dtype(call, 0), shape);
}

static Outcome empty_outcome(const Call *call) {
    const Join *join = call->settings;
    if (!join->empty_shape.is_given || !join->dtype.is_given)
        reject(call, "the list is empty, and the type of its tensors is not known");
    Shape shape = shape_from(call, join->empty_shape.count, join->empty_shape.items);
    if (shape.rank == 0 || shape.sizes[0] != 0)
        reject(call, "empty_shape must start with 0, but is %s", shape_text(shape));
    return (Outcome){join->dtype.value, shape};
}

// Attributes written by hand must not make an empty list break the type that the rule promised.
static void require_empty_fits(const Call *call, Outcome promised) {
    Outcome empty = empty_outcome(call);
    bool fits = empty.dtype == promised.dtype &&
                (!has_rank(promised.shape) || promised.shape.rank == empty.shape.rank);
    for (int axis = 0; fits && axis < promised.shape.rank; axis++)
        fits = !sizes_differ(promised.shape.sizes[axis], empty.shape.sizes[axis]);
    if (!fits)
        reject(call, "an empty list would give %s of shape %s, but others give %s of shape %s",
               dtype_name(empty.dtype), shape_text(empty.shape), dtype_name(promised.dtype),
               shape_text(promised.shape));
}

static void join_list(Call *call, void (*rule)(Call *call)) {
    const Join *join = call->settings;
    if (call->operand_count == 0) {
        Outcome empty = empty_outcome(call);
        give(call, empty.dtype, empty.shape);
        return;
    }
    rule(call);
    if (call->is_variadic && join->empty_shape.is_given && join->dtype.is_given)
        require_empty_fits(call, call->outcomes.items[0]);
}

static void rule_list_concatenate(Call *call) { join_list(call, rule_concatenate); }
static void rule_list_stack(Call *call) { join_list(call, rule_stack); }

// For each place on the axes before the joined one, every operand adds one run.
static void copy_operands(const Call *call, Tensor *result, size_t first, int64_t done) {
    int64_t outer = lanes_along(result, join_axis(call, result->rank)).outer;
    for (int64_t place = 0; place < outer; place++) {
        for (size_t i = first; i < call->operand_count; i++) {
            int64_t run = call->operands[i]->count / outer;
            copy_run(result, done, call->operands[i], place * run, run);
            done += run;
        }
    }
}

static void compute_join(const Call *call, Tensor *result) { copy_operands(call, result, 0, 0); }

// A loop that keeps appending to its last result does not copy what it already has.
static const Tensor *share_concatenate(const Call *call, const Tensor *wanted) {
    if (lanes_along(wanted, join_axis(call, wanted->rank)).outer != 1)
        return NULL;
    Tensor *result = tensor_append(call->operands[0], wanted->rank, wanted->shape);
    copy_operands(call, result, 1, call->operands[0]->count);
    return result;
}

static bool chunk_fits(const ValueLayout *layout, ListChunk chunk) {
    for (int64_t i = 0; chunk.items && i < chunk.rows.count; i++)
        if (!layout_fits(layout, chunk.items[i]))
            return false;
    return chunk.items || layout_equal(layout, chunk.rows.layout);
}

// Stacks tensors of one shape. If they are rows of one table, that is the result already.
static Value stack_alike(const void *settings, const Value *arguments) {
    (void)settings;
    const List *list = arguments->list;
    if (!list)
        return value_unit();
    ValueLayout layout = {.kind = LAYOUT_TENSOR, .tensor = *value_to_tensor(list_head(list))};
    const Tensor *item = &layout.tensor;
    layout.tensor.derived = NULL;
    ListChunks chunks = list_chunks(list, list_length(list));
    EACH(i, chunks)
        if (item->rank == RANK_LIMIT || !chunk_fits(&layout, chunks.items[i]))
            return value_unit();
    Rows lead = chunks.items[0].rows;
    if (chunks.count > 1 || lead.step <= 0)
        return value_tensor(stack_parts(chunks, (Integers){0}, item->dtype));
    int64_t shape[RANK_LIMIT] = {lead.count};
    memcpy(shape + 1, item->shape, item->rank * sizeof *shape);
    const char *data = (char *)lead.columns[0] + lead.first * tensor_bytes(item);
    return value_tensor(tensor_over(memory_owner(), data, item->dtype, item->rank + 1, shape));
}

static Node *lower_concatenate(const Call *call) {
    return node_concatenate(call->nodes, call->operand_count,
                            join_axis(call, call->nodes[0]->rank));
}

// A kernel would copy the tensor that is appended to, which `share_concatenate` avoids. Only one
// whose length is unknown can be growing.
static bool is_no_append(const Expr *use) {
    const Type *head = use_operand_type(use, 0)->parts.items[0];
    int64_t axis = ((const Join *)use->op.settings)->axis;
    axis += axis < 0 ? head->tensor.rank : 0;
    if (axis < 0 || axis >= head->tensor.rank)
        return false;
    for (int outer = 0; outer < axis; outer++)
        if (head->tensor.dims[outer].size > 1)
            return true;
    return is_known(head->tensor.dims[axis].size);
}

static Node *lower_stack(const Call *call) {
    Shape shape = call->outcomes.items[0].shape;
    int axis = join_axis(call, shape.rank);
    shape.sizes[axis] = 1;
    Node **pieces = NEW_ARRAY(Node *, call->operand_count);
    for (size_t i = 0; i < call->operand_count; i++)
        pieces[i] = node_reshape(call->nodes[i], shape.rank, shape.sizes);
    return node_concatenate(pieces, call->operand_count, axis);
}

static Faults faults_list_join(const Expr *use) {
    const Join *join = use->op.settings;
    bool are_alike = type_is_static(use_operand_type(use, 0)->parts.items[0]);
    return are_alike && join->empty_shape.is_given && join->dtype.is_given ? FAULTS_BY_RULE
                                                                           : FAULTS_ON_VALUES;
}

// Stacking an empty list would lose the batch size. So a zero item is put in front, and sliced off.
static Expr *batch_list_stack(Batching *batching) {
    Maker maker = batching->maker;
    const Type *item = use_operand_type(batching->use, 0)->parts.items[0];
    if (faults_list_join(batching->use) != FAULTS_BY_RULE)
        return NULL;
    Expr *list = batching->operands.items[0];
    Expr *zeros = make_stacked(maker, make_zeros(maker, item), batching->count);
    Expr *longer = expr_with(EXPR_CONSTRUCT, maker.location, list->type, 2,
                             (Expr *[]){zeros, duplicate(list, sizeof *list)});
    longer->constructor = list->type->data.declaration->constructors.items[0];
    Expr *stack = operator_step("list.stack", stacked_tensor_type(zeros->type), maker.location,
                                OPERANDS(bind_value(maker.out, longer)), NO_ATTRIBUTES);
    return make_moved_axis(maker, make_slice(maker, bind_value(maker.out, stack), 0, 1, INT64_MAX),
                           1, 0);
}

static Expr *derive_stack(Derivation *self) {
    return derive(self, "take(%%d, %zu, axis=%lld)", self->operand,
                  (long long)((const Join *)self->use->op.settings)->axis);
}

static Expr *derive_concatenate(Derivation *self) {
    const Call *call = derivation_call(self);
    int axis = join_axis(call, call->operands[0]->rank);
    int64_t known = 0;
    derive(self, "let %%start = 0i64;");
    for (size_t i = 0; i < self->operand; i++) {
        derivation_name(self, "before", self->operands.items[i]);
        if (is_known(call->operands[i]->shape[axis]))
            known += call->operands[i]->shape[axis];
        else
            derive(self, "let %%start = %%start + shape_of(%%before, dtype=\"int64\")[%d];", axis);
    }
    return derive(self,
                  "let %%start = %%start + %lldi64;"
                  "%%d[%s%%start:%%start + shape_of(%%x, dtype=\"int64\")[%d]]",
                  (long long)known, whole_axes_text(axis), axis);
}

static const Operator rows[] = {
    {
        .name = "concatenate",
        .help = "concatenate((a, b, ...)): the tensors end to end along an axis",
        .style = OPERANDS_TUPLE,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_CONCATENATION,
        ATTRIBUTES(Join, tuple_specs),
        .rule = rule_concatenate,
        .compute = compute_join,
        .share = share_concatenate,
        .lower = lower_concatenate,
        .can_lower = is_no_append,
        .batch = batch_along_axis,
        .derive = derive_concatenate,
    },
    {
        .name = "stack",
        .help = "stack((a, b, ...)): the tensors side by side along a new axis",
        .style = OPERANDS_TUPLE,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_REARRANGEMENT,
        ATTRIBUTES(Join, tuple_specs),
        .rule = rule_stack,
        .compute = compute_join,
        .lower = lower_stack,
        .batch = batch_along_axis,
        .derive = derive_stack,
    },
    {
        .name = "list.concatenate",
        .help = "list.concatenate(tensors): a list of tensors end to end along the first axis",
        .style = OPERANDS_LIST,
        ARGUMENTS(1),
        ATTRIBUTES(Join, list_specs),
        .rule = rule_list_concatenate,
        .compute = compute_join,
    },
    {
        .name = "list.stack",
        .help = "list.stack(tensors): a list of tensors along a new first axis",
        .style = OPERANDS_LIST,
        ARGUMENTS(1),
        ATTRIBUTES(Join, list_specs),
        .rule = rule_list_stack,
        .evaluate = stack_alike,
        .compute = compute_join,
        .faults = faults_list_join,
        .batch = batch_list_stack,
    },
};

const Family join_family = {rows, COUNT_OF(rows)};
