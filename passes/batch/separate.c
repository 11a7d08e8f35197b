#include "passes/batch/separate.h"

#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"

enum { PART_LIMIT = 4 };

Exprs joined_parts(const Map *steps, const Expr *step, size_t side) {
    // Partial sums in a narrow float would each be rounded.
    if (!has_trait(step, TRAIT_PRODUCT) || step->type->tensor.dtype == DTYPE_FLOAT16 ||
        !type_is_static(step->operands.items[0]->type) ||
        !type_is_static(step->operands.items[1]->type) || may_fault(step))
        return (Exprs){0};
    const Expr *join = step_of(steps, step->operands.items[side]);
    if (!has_trait(join, TRAIT_CONCATENATION) || may_fault(join))
        return (Exprs){0};
    int64_t axis = operator_axis(join).value, rank = join->type->tensor.rank;
    Exprs parts = step_of(steps, join->operands.items[0])->operands;
    bool fits = (axis + rank) % rank == step->op.row->summed_axis(step, side) && parts.count > 1 &&
                parts.count <= PART_LIMIT;
    return fits ? parts : (Exprs){0};
}

Expr *separate_product(const Expr *step, size_t side, Exprs parts, Expr *weight, Bindings *slices,
                       Bindings *out) {
    Maker maker = {out, step->location};
    int part_axis = step->op.row->summed_axis(step, side),
        weight_axis = step->op.row->summed_axis(step, 1 - side);
    Expr *sum = NULL, *operands[2];
    int64_t begin = 0;
    EACH(i, parts) {
        int64_t end = begin + parts.items[i]->type->tensor.dims[part_axis].size;
        operands[side] = parts.items[i];
        operands[1 - side] =
            make_slice((Maker){slices, step->location}, weight, weight_axis, begin, end);
        Expr *product = make_like(maker, step, (Exprs){operands, 2, 0}, NO_ATTRIBUTES);
        sum = sum ? make_scalar(maker, SCALAR_ADD, sum, product) : product;
        begin = end;
    }
    return sum;
}
