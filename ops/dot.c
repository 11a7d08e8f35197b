#include "ops/dot.h"

#include "runtime/limits.h"

DType product_dtype(const Call *call, OptionalDType stated) {
    if (!stated.is_given)
        require_same_dtype(call, 0, 1);
    require_class(call, 0, ON_NUMBERS, "the operands");
    require_class(call, 1, ON_NUMBERS, "the operands");
    return dtype_or(stated, operand_dtype(call, 0));
}

bool multiplies_bytes(const Call *call) {
    for (size_t i = 0; i < 2; i++)
        if (call->nodes[i]->dtype != DTYPE_INT8 && call->nodes[i]->dtype != DTYPE_UINT8)
            return false;
    return call->outcomes.items[0].dtype == DTYPE_INT32;
}

bool gives_numbers(const Expr *use) { return use->type->tensor.dtype != DTYPE_BOOL; }

// Several partial sums, so that each addition need not wait for the one before.
static double dot_float32(const float *a, const float *b, int64_t depth) {
    enum { PARTS = 8 };
    double parts[PARTS] = {0}, total = 0;
    int64_t k = 0;
    for (; k + PARTS <= depth; k += PARTS)
#pragma GCC unroll 8
        for (int part = 0; part < PARTS; part++)
            parts[part] += (double)a[k + part] * b[k + part];
    for (; k < depth; k++)
        total += (double)a[k] * b[k];
    for (int part = 0; part < PARTS; part++)
        total += parts[part];
    return total;
}

Element dot_wide(Line a, Line b, int64_t depth, DType dtype) {
    stop_poll_running();
    if (dtype == DTYPE_FLOAT32 && a.tensor->dtype == dtype && b.tensor->dtype == dtype) {
        const float *left = a.tensor->data, *right = b.tensor->data;
        if (a.step == 1 && b.step == 1)
            return (Element){.float64 = dot_float32(left + a.start, right + b.start, depth)};
        double total = 0;
        for (int64_t k = 0; k < depth; k++)
            total += (double)left[a.start + k * a.step] * right[b.start + k * b.step];
        return (Element){.float64 = total};
    }
    // No type is wider than float64, so a long sum is split in halves to keep its error small.
    enum { SHORT_SUM = 128 };
    if (dtype == DTYPE_FLOAT64 && depth > SHORT_SUM) {
        double first = dot_wide(a, b, depth / 2, dtype).float64;
        a.start += depth / 2 * a.step;
        b.start += depth / 2 * b.step;
        return (Element){.float64 = first + dot_wide(a, b, depth - depth / 2, dtype).float64};
    }
    DType wide = accumulator_dtype(dtype);
    Element total = {0};
    for (int64_t k = 0; k < depth; k++) {
        Element left = converted_at(a.tensor, a.start + k * a.step, dtype);
        Element right = converted_at(b.tensor, b.start + k * b.step, dtype);
        Element term = scalar_apply(SCALAR_MULTIPLY, wide, element_convert(left, dtype, wide),
                                    element_convert(right, dtype, wide));
        total = scalar_apply(SCALAR_ADD, wide, total, term);
    }
    return total;
}
