// Taking a product of joined tensors apart.
//
//     nn.dense(concatenate((%x, %h), axis=1), %w)          // %x has 3 features
//  =>
//     nn.dense(%x, %w[:, :3]) + nn.dense(%h, %w[:, 3:])
#include "passes/separate.h"

#include "passes/effects.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/precision.h"

enum { PART_LIMIT = 4 };

Exprs joined_parts(const Map *steps, const Expr *step) {
    // Partial sums in a narrow float would each be rounded.
    if (!is_operator(step, "nn.dense") || step->type->tensor.dtype == DTYPE_FLOAT16 ||
        !type_is_static(step->operands.items[0]->type) ||
        !type_is_static(step->operands.items[1]->type) || may_fault(step))
        return (Exprs){0};
    const Expr *join = step_of(steps, step->operands.items[0]);
    if (!is_operator(join, "concatenate") || may_fault(join))
        return (Exprs){0};
    int64_t axis = integer_attribute(join, "axis", 0);
    Exprs parts = step_of(steps, join->operands.items[0])->operands;
    bool fits = (axis == -1 || axis == join->type->tensor.rank - 1) && parts.count > 1 &&
                parts.count <= PART_LIMIT && step->operands.items[1]->type->tensor.rank == 2;
    return fits ? parts : (Exprs){0};
}

Expr *separate_product(const Expr *step, Exprs parts, Bindings *slices, Bindings *out) {
    Expr *sum = NULL;
    int64_t begin = 0;
    EACH(i, parts) {
        const Type *type = parts.items[i]->type;
        int64_t end = begin + type->tensor.dims[type->tensor.rank - 1].size;
        Expr *slice = operator_step(
            "strided_slice", step->location, OPERANDS(step->operands.items[1]),
            ATTRIBUTES(attribute_integers("begin", 1, &begin), attribute_integers("end", 1, &end),
                       attribute_integers("axes", 1, &(int64_t){1})));
        Expr *product =
            operator_step("nn.dense", step->location,
                          OPERANDS(parts.items[i], bind_value(slices, slice)), step->op.attributes);
        if (sum) {
            Expr *earlier = bind_value(out, sum);
            product = operator_step("add", step->location,
                                    OPERANDS(earlier, bind_value(out, product)), NO_ATTRIBUTES);
        }
        sum = product;
        begin = end;
    }
    return sum;
}
