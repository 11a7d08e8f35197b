#include "passes/rows.h"

#include "lang/text/notation.h"
#include "passes/operators.h"

RowChoice row_choice(const Expr *step) {
    bool is_take = is_operator(step, "take");
    if ((!is_take && !is_operator(step, INDEX_OPERATOR)) || step->operands.count != 2)
        return NO_ROW;
    const Type *index = step->operands.items[1]->type;
    if (!type_is_scalar(index) || index->tensor.dtype == DTYPE_UINT64)
        return NO_ROW;
    if (!is_take)
        return string_equal(attribute_of(step, INDEX_ATTRIBUTE)->string, "_") ? ROW_INDEXED
                                                                              : NO_ROW;
    bool is_vector = step->operands.items[0]->type->tensor.rank == 1;
    if (integer_attribute(step, "axis", is_vector ? 0 : -1) != 0 ||
        integer_attribute(step, "batch_dims", 0))
        return NO_ROW;
    const AttributeValue *mode = attribute_of(step, "mode");
    if (!mode || string_equal(mode->string, "clip"))
        return ROW_CLIPPED;
    return string_equal(mode->string, "wrap") ? ROW_WRAPPED : ROW_EXACT;
}
