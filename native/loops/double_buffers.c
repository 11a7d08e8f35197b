// Double buffering of a loop's large variables. The fused group that makes the next value writes it
// to the spare half of the variable's memory, and the halves then swap roles, which saves a copy.
#include "native/loops/staged.h"

#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// Up to this size, the copy costs no more than the addresses that vary.
enum { COPIED_BYTE_LIMIT = 1 << 10 };

// The step that reads the variable's next value from the results of a fused call, or NULL.
static const Expr *next_value(const Expr *loop, size_t variable, const Function **maker) {
    const Map *steps = steps_within(loop);
    Exprs continues = continues_of(loop->loop.body);
    EACH(i, continues) {
        const Expr *field = step_of(steps, continues.items[i]->operands.items[variable]);
        const Expr *call =
            field && field->kind == EXPR_FIELD ? step_of(steps, field->operands.items[0]) : NULL;
        if (call && is_fused_call(call)) {
            *maker = &call->operands.items[0]->function;
            return field;
        }
    }
    return NULL;
}

DoubleBuffer *double_buffer(Translator *self, const Expr *loop, size_t variable,
                            const Tensor *header) {
    const Function *maker = NULL;
    bool is_large =
        tensor_bytes(header) > COPIED_BYTE_LIMIT && !loop->loop.variables.items[variable]->is_owned;
    const Expr *field = is_large ? next_value(loop, variable, &maker) : NULL;
    if (!field)
        return NULL;
    return NEW_WITH(DoubleBuffer, .maker = maker, .result = field->field,
                    .offset = build_accumulator(self->builder, build_index(self->builder, 0), 1));
}

static const Staged *half_at(Translator *self, const Staged *first_half, Wire offset) {
    Staged *half = duplicate(first_half, sizeof *half);
    half->wire = build_add(self->builder, first_half->wire, offset);
    return half;
}

const Staged *begin_double_buffer(Translator *self, DoubleBuffer *buffer,
                                  const Staged *first_half) {
    Builder *builder = self->builder;
    Wire offset = build_read(builder, buffer->offset);
    buffer->spare_offset =
        build_subtract(builder, build_index(builder, first_half->tensor.count), offset);
    buffer->spare = half_at(self, first_half, buffer->spare_offset);
    PUSH(self->double_buffers, buffer);
    return half_at(self, first_half, offset);
}

const Staged *spare_half(const Translator *self, const Function *maker, size_t result) {
    EACH(i, self->double_buffers) {
        const DoubleBuffer *buffer = self->double_buffers.items[i];
        if (buffer->maker == maker && buffer->result == result)
            return buffer->spare;
    }
    return NULL;
}
