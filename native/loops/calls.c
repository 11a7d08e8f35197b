// The steps that a kernel has no code for stay in the loop: it calls the runtime for each, which is
// native/loops/serve.c.
//
// An operator on tensors of known shapes works right on the loop's memory. Any other step works on
// values as the VM has them. What it gives is copied back if it is small and its type tells its
// shape, and else stays in a *box*, which the kernel knows only by its number.
#include "native/loops/staged.h"

#include "kernel/node.h"
#include "ops/traits.h"

enum {
    // More than this is not copied where the VM would not: for a write, or out of a box.
    COPIED_BYTE_LIMIT = 4 << 10,
    BYTES_PER_NANOSECOND = 16,
};

const Tensor **operand_headers(Translator *self, Stageds operands) {
    const Tensor **headers = NEW_ARRAY(const Tensor *, operands.count);
    EACH(i, operands) {
        const Staged *operand = operands.items[i];
        if (operand->lengths) {
            Tensor *header = duplicate(&operand->tensor, sizeof *header);
            int64_t *shape = duplicate(header->shape, header->rank * sizeof *shape);
            for (int axis = 0; axis < header->rank; axis++)
                shape[axis] = operand->lengths[axis] ? SIZE_UNKNOWN : shape[axis];
            header->shape = shape;
            headers[i] = header;
            continue;
        }
        require_leaf(self, operand);
        bool is_known = operand->kind == STAGED_SCALAR && operand->wire->code == CODE_CONSTANT;
        headers[i] =
            operand->constant ? operand->constant
            : is_known
                ? value_to_tensor(value_scalar(operand->wire->dtype, operand->wire->constant))
                : &operand->tensor;
    }
    return headers;
}

// ---- Operands and results

const Staged *new_box(Translator *self) {
    return NEW_WITH(Staged, .kind = STAGED_BOXED, .box = self->blueprint->box_count++);
}

bool holds_box(Stageds values) {
    EACH(i, values) {
        const Staged *value = values.items[i];
        if (value->kind == STAGED_BOXED ||
            (value->kind == STAGED_COMPOUND &&
             holds_box((Stageds){value->fields.items, value->fields.count, 0})))
            return true;
    }
    return false;
}

// The runtime cannot reach a local buffer.
static const Staged *reachable(Translator *self, const Staged *leaf) {
    if (leaf->kind != STAGED_SCALAR && leaf->buffer >= 0)
        return leaf;
    if (leaf->lengths)
        give_up(self, "this slice is of a tensor in registers");
    const Staged *copy =
        new_work_tensor(self, leaf->tensor.dtype, leaf->tensor.rank, leaf->tensor.shape);
    copy_tensor(self, copy, leaf);
    return copy;
}

// Whether the buffer is a tensor's own memory, which no later step changes.
static bool is_lasting(const Translator *self, int buffer) {
    const Blueprint *blueprint = self->blueprint;
    bool lasts = buffer >= FIXED_BUFFERS && buffer < self->first_own_buffer;
    EACH(i, blueprint->constants)
        lasts |= blueprint->constants.items[i].buffer == buffer;
    EACH(i, blueprint->carried)
        lasts |= blueprint->carried.items[i].role == ROLE_GROWN &&
                 blueprint->carried.items[i].table.first_buffer == buffer;
    return lasts;
}

static Passed *passed_tensor(Translator *self, const Staged *leaf, bool is_lent) {
    Builder *builder = self->builder;
    leaf = reachable(self, leaf);
    Passed *passed = NEW_WITH(Passed, .kind = PASSED_TENSOR, .header = leaf->tensor,
                              .buffer = leaf->buffer, .cells = NO_CELLS);
    Wire words[1 + RANK_LIMIT] = {leaf->wire};
    int64_t count = 1;
    for (int axis = 0; axis < leaf->tensor.rank; axis++) {
        words[count] = size_wire(self, leaf, axis);
        if (words[count]->code == CODE_CONSTANT && !varying_size(leaf, axis))
            continue;
        passed->varying_axes |= 1U << axis;
        passed->is_padded |= leaf->lengths && axis > 0;
        count++;
    }
    if (count > 1 || !wire_is_known(leaf->wire, &passed->offset)) {
        const Staged *cells = new_work_tensor(self, DTYPE_INT64, 1, &count);
        passed->cells = cells->wire->constant.integer;
        for (int64_t i = 0; i < count; i++)
            build_store(builder, words[i], 1, BUFFER_WORK, build_offset(builder, cells->wire, i),
                        build_index(builder, 1));
    }
    passed->sharing = is_lasting(self, leaf->buffer) ? SHARING_VIEW
                      : is_lent                      ? SHARING_LOAN
                                                     : SHARING_COPY;
    int64_t bytes = leaf->lengths ? COPIED_BYTE_LIMIT : (int64_t)tensor_bytes(&leaf->tensor);
    if (passed->sharing == SHARING_COPY && self->jit->call_nanoseconds)
        self->saving -= bytes / BYTES_PER_NANOSECOND;
    return passed;
}

// `is_lent` if the step keeps no part of the value.
static const Passed *passed_value(Translator *self, const Staged *value, bool is_lent) {
    value = readable(self, value);
    Passed *passed = NEW_WITH(Passed, .box = value->box, .tag = value->tag);
    switch (value->kind) {
    case STAGED_SCALAR:
    case STAGED_TENSOR:
    case STAGED_BOUNDED: return passed_tensor(self, value, is_lent);
    case STAGED_BOXED: passed->kind = PASSED_BOX; break;
    case STAGED_COMPOUND: passed->kind = PASSED_COMPOUND; break;
    case STAGED_VARIANT: passed->kind = PASSED_VARIANT; break;
    case STAGED_ITEMS: passed->kind = PASSED_LIST; break;
    case STAGED_SEQUENCE:
    case STAGED_COLLECTED:
    case STAGED_REFERENCE:
        self->culprit = origin_of(self, value);
        give_up(self, "the runtime needs this as a value");
    }
    EACH(i, value->fields)
        PUSH(passed->fields, passed_value(self, value->fields.items[i], is_lent));
    return passed;
}

// Where the runtime is to put a result of that type, which may be NULL.
static const Staged *receiver(Translator *self, const Type *type, int *parts) {
    if (!type || ++*parts > LAYOUT_PART_LIMIT)
        return new_box(self);
    if (type->kind == TYPE_TUPLE) {
        Staged *tuple = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
        EACH(i, type->parts)
            PUSH(tuple->fields, receiver(self, type->parts.items[i], parts));
        return tuple;
    }
    const ValueLayout *layout = type->kind == TYPE_TENSOR ? layout_of_items(type) : NULL;
    if (!layout || layout->tensor.count > COPIED_BYTE_LIMIT ||
        tensor_bytes(&layout->tensor) > COPIED_BYTE_LIMIT)
        return new_box(self);
    return new_work_tensor(self, layout->tensor.dtype, layout->tensor.rank, layout->tensor.shape);
}

// Loads its scalars.
static const Staged *received(Translator *self, const Staged *value) {
    for (size_t i = 0; value->kind == STAGED_COMPOUND && i < value->fields.count; i++)
        value->fields.items[i] = received(self, value->fields.items[i]);
    return value->kind == STAGED_TENSOR ? read_tensor(self, value) : value;
}

static void call_runtime(Translator *self, RuntimeCall call, Stageds operands, bool are_lent,
                         const Staged *result) {
    Builder *builder = self->builder;
    if (call.kind != CALL_COMPUTE) {
        self->saving -= self->jit->call_nanoseconds;
        self->blueprint->makes_values = true;
        store_integer(self, BUFFER_PROGRESS, offsetof(Progress, iterations),
                      build_read(builder, self->iterations));
    }
    EACH(i, operands)
        PUSH(call.operands, passed_value(self, operands.items[i], are_lent));
    call.result = passed_value(self, result, true);
    build(builder, (Instruction){CODE_CALL, DTYPE_INT64, 1,
                                 .a = build_index(builder, (int64_t)self->blueprint->calls.count),
                                 .immediate = BUFFER_RUNTIME});
    PUSH(self->blueprint->calls, call);
}

// ---- Steps on values

static void require_boxes(const Translator *self, const char *reason) {
    if (!self->decisions->may_box || self->is_splitting)
        give_up(self, "%s", reason);
}

const Staged *translate_boxed(Translator *self, const Expr *step, Stageds operands,
                              const char *reason) {
    require_boxes(self, reason);
    self->culprit = NULL;
    // The VM must be able to take the iteration again.
    if (has_trait(step, TRAIT_OUTPUT))
        give_up(self, "only the VM prints");
    if (has_trait(step, TRAIT_STATEFUL))
        give_up(self, "only the VM takes a step that cannot be undone");
    if (has_trait(step, TRAIT_IN_PLACE))
        give_up(self, "the VM makes this write in place, where the kernel would copy");
    bool has_effects = (step->kind == EXPR_CALL && !is_fused_call(step)) ||
                       step->kind == EXPR_REF_READ || step->kind == EXPR_REF_WRITE;
    if (has_effects && self->blueprint->references.count) {
        self->culprit = self->region;
        give_up(self, "this may use a reference whose content the kernel holds");
    }
    self->blueprint->has_effects |= has_effects;
    const Operator *row = step->kind == EXPR_OPERATOR ? step->op.row : NULL;
    bool are_lent =
        is_fused_call(step) ||
        (row && !row->share && (row->style == OPERANDS_TENSORS || row->style == OPERANDS_TUPLE));
    const Staged *result = receiver(self, step->type, &(int){0});
    if (self->jit->call_nanoseconds)
        self->saving -= step_cost(step);
    call_runtime(self, (RuntimeCall){CALL_EVALUATE, .step = step}, operands, are_lent, result);
    return received(self, result);
}

void move_to_boxes(Translator *self, Stageds boxes, Stageds values) {
    require_boxes(self, "it carries a value that holds more than tensors");
    call_runtime(self, (RuntimeCall){.kind = CALL_MOVE}, values, false,
                 NEW_WITH(Staged, STAGED_COMPOUND, .fields = {boxes.items, boxes.count, 0}));
}

Stageds open_box(Translator *self, const Staged *box, const Pattern *pattern) {
    require_boxes(self, "this value holds more than tensors");
    Staged *parts = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    PUSH(parts->fields, new_work_tensor(self, DTYPE_BOOL, 0, NULL));
    EACH(i, pattern->fields) {
        const Variable *variable = pattern->fields.items[i]->variable;
        PUSH(parts->fields, receiver(self, variable ? variable->type : NULL, &(int){0}));
    }
    call_runtime(self, (RuntimeCall){CALL_MATCH, .pattern = pattern}, (Stageds){&box, 1, 1}, false,
                 parts);
    received(self, parts);
    return (Stageds){parts->fields.items, parts->fields.count, 0};
}

// ---- Operators without a lowering

static bool has_known_sizes(const Inference *inference) {
    for (size_t i = 0; i < inference->result_count; i++) {
        const Tensor *result = &inference->results[i];
        bool is_known = result->rank != RANK_UNKNOWN;
        for (int axis = 0; axis < result->rank; axis++)
            is_known &= result->shape[axis] >= 0;
        if (!is_known)
            return false;
    }
    return true;
}

static const Staged *compute(Translator *self, const Expr *step, Stageds operands,
                             const Inference *inference) {
    Staged *results = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    for (const Tensor *result = inference->results;
         result < inference->results + inference->result_count; result++)
        PUSH(results->fields, new_work_tensor(self, result->dtype, result->rank, result->shape));
    call_runtime(self, (RuntimeCall){CALL_COMPUTE, .step = step}, operands, true, results);
    received(self, results);
    return inference->gives_tuple ? results : results->fields.items[0];
}

const Staged *translate_by_runtime(Translator *self, const Expr *step, Stageds operands) {
    const Operator *row = step->op.row;
    if (row->style == OPERANDS_TUPLE && operands.items[0]->kind == STAGED_COMPOUND)
        operands = (Stageds){operands.items[0]->fields.items, operands.items[0]->fields.count, 0};
    else if (row->style != OPERANDS_TENSORS)
        give_up(self, "%s has no lowering", step->op.name);
    EACH(i, operands) {
        require_leaf(self, operands.items[i]);
        fix_sizes(operands.items[i], 0);
    }
    Inference inference = {.operands = operand_headers(self, operands),
                           .operand_count = operands.count};
    operator_infer(row, step->op.settings, &inference);
    if (has_trait(step, TRAIT_IN_PLACE) && tensor_bytes(inference.results) > COPIED_BYTE_LIMIT)
        give_up(self, "the VM makes this write in place, where the kernel would copy");
    if (has_known_sizes(&inference))
        return compute(self, step, operands, &inference);
    const char *what = string_format("the shape of the result of %s", step->op.name);
    EACH(i, operands)
        if (operands.items[i]->kind == STAGED_SCALAR &&
            dtype_is_integer(operands.items[i]->tensor.dtype))
            known_integer(self, operands.items[i]->wire, what);
    give_up(self, "%s is not known before the iteration", what);
}
