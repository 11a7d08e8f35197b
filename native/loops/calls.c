// An operator that has no lowering stays in the loop: the kernel calls the runtime, which runs the
// operator's own kernel on the loop's memory. The only effect of an operator on tensors is a fault,
// so the VM may apply it again.
#include "native/loops/staged.h"

#include "kernel/node.h"
#include "ops/traits.h"

// A write that the kernel cannot make in place is made on a copy, which the VM would avoid.
enum { COPIED_BYTE_LIMIT = 4 << 10 };

const Tensor **operand_headers(Translator *self, Stageds operands) {
    const Tensor **headers = NEW_ARRAY(const Tensor *, operands.count);
    EACH(i, operands) {
        const Staged *operand = operands.items[i];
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

// The runtime cannot reach a local buffer.
static const Staged *reachable(Translator *self, const Staged *operand) {
    if (operand->kind == STAGED_TENSOR && operand->buffer >= 0)
        return operand;
    const Staged *copy =
        new_work_tensor(self, operand->tensor.dtype, operand->tensor.rank, operand->tensor.shape);
    copy_tensor(self, copy, operand);
    return copy;
}

static const Staged *call_runtime(Translator *self, const Expr *step, Stageds operands,
                                  const Inference *inference) {
    Builder *builder = self->builder;
    Staged *results = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    int64_t count = (int64_t)(operands.count + inference->result_count);
    const Staged *offsets = new_work_tensor(self, DTYPE_INT64, 1, &count);
    RuntimeCall call = {step, .operand_count = operands.count,
                        .offsets = offsets->wire->constant.integer};
    for (size_t i = 0; i < (size_t)count; i++) {
        const Tensor *result = i < operands.count ? NULL : &inference->results[i - operands.count];
        const Staged *tensor =
            result ? new_work_tensor(self, result->dtype, result->rank, result->shape)
                   : reachable(self, operands.items[i]);
        build_store(builder, tensor->wire, 1, BUFFER_WORK,
                    build_offset(builder, offsets->wire, (int64_t)i), build_index(builder, 1));
        PUSH(call.tensors, (CalledTensor){tensor->tensor, tensor->buffer});
        if (result)
            PUSH(results->fields, tensor);
    }
    build(builder, (Instruction){CODE_CALL, DTYPE_INT64, 1,
                                 .a = build_index(builder, (int64_t)self->blueprint->calls.count),
                                 .immediate = BUFFER_RUNTIME});
    PUSH(self->blueprint->calls, call);
    EACH(i, results->fields)
        results->fields.items[i] = read_tensor(self, results->fields.items[i]);
    return inference->gives_tuple ? results : results->fields.items[0];
}

const Staged *translate_by_runtime(Translator *self, const Expr *step, Stageds operands) {
    const Operator *row = step->op.row;
    if (row->style == OPERANDS_TUPLE && operands.items[0]->kind == STAGED_COMPOUND)
        operands = (Stageds){operands.items[0]->fields.items, operands.items[0]->fields.count, 0};
    else if (row->style != OPERANDS_TENSORS)
        give_up(self, "%s has no lowering", step->op.name);
    Inference inference = {.operands = operand_headers(self, operands),
                           .operand_count = operands.count};
    EACH(i, operands)
        fix_sizes(operands.items[i], 0);
    operator_infer(row, step->op.settings, &inference);
    if (has_trait(step, TRAIT_IN_PLACE) && tensor_bytes(inference.results) > COPIED_BYTE_LIMIT)
        give_up(self, "the VM makes this write in place, where the kernel would copy");
    for (size_t i = 0; i < inference.result_count; i++)
        if (!node_has_type(inference.results[i].dtype))
            give_up(self, "kernels have no %s", dtype_name(inference.results[i].dtype));
    if (has_known_sizes(&inference))
        return call_runtime(self, step, operands, &inference);
    const char *what = string_format("the shape of the result of %s", step->op.name);
    EACH(i, operands)
        if (operands.items[i]->kind == STAGED_SCALAR &&
            dtype_is_integer(operands.items[i]->tensor.dtype))
            known_integer(self, operands.items[i]->wire, what);
    give_up(self, "%s is not known before the iteration", what);
}
