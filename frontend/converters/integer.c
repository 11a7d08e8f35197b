// Exact products of bytes. Kernels multiply the codes as they are, so the zero points are made up
// for afterwards: the sum of (a - p) * (b - q) is that of a * b, less p * (b - q), less q * a.
#include "frontend/converters/quantise.h"

static bool is_all_zero(const Wire *wire) {
    for (int64_t i = 0; wire->constant && i < wire->constant->count; i++)
        if (tensor_element(wire->constant, i).integer)
            return false;
    return wire->constant;
}

Factor bytes_at(Conversion *node, size_t index, size_t zero_index) {
    const Wire *codes = input(node, index), *zero = optional_input(node, zero_index);
    if (codes->dtype != DTYPE_INT8 && codes->dtype != DTYPE_UINT8)
        refuse(node, "input %zu must be int8 or uint8, not %s", index + 1,
               dtype_name(codes->dtype));
    return (Factor){codes, zero && !is_all_zero(zero) ? cast_to(node, zero, DTYPE_INT32) : NULL};
}

Factor unlike(Conversion *node, Factor bytes, const Wire *other) {
    if (bytes.codes->dtype != other->dtype)
        return bytes;
    bool is_signed = other->dtype == DTYPE_INT8;
    const Wire *codes =
        emit(node, "reinterpret(bitwise_xor(%s, %s), dtype=%s)", bytes.codes->hole,
             int_hole(node, other->dtype, 128), dtype_text(is_signed ? DTYPE_UINT8 : DTYPE_INT8));
    return (Factor){
        codes, emit(node, "%s %c 128", bytes.zero ? bytes.zero->hole : "0", is_signed ? '+' : '-')};
}

// Folding would widen a whole weight first.
static const Tensor *constant_sums(const Tensor *codes, int first, int end) {
    int64_t *shape = duplicate(codes->shape, (size_t)codes->rank * sizeof *shape);
    for (int axis = first; axis < end; axis++)
        shape[axis] = 1;
    Tensor *sums = tensor_new(DTYPE_INT32, codes->rank, shape);
    memset(sums->data, 0, tensor_bytes(sums));
    int64_t inner = lines_from(codes, end).depth, outer = lines_from(codes, first).count;
    int64_t depth = outer && inner ? codes->count / outer / inner : 0;
    uint32_t flip = codes->dtype == DTYPE_INT8 ? 128 : 0, *row = sums->data;
    const uint8_t *next = codes->data;
    for (int64_t i = 0; i < outer; i++, row += inner)
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < inner; j++)
                row[j] += (*next++ ^ flip) - flip;
    return sums;
}

const Wire *code_sums(Conversion *node, const Wire *codes, int first, int end) {
    if (codes->constant)
        return constant_wire(node, constant_sums(codes->constant, first, end));
    return emit(node, "sum(cast(%s, dtype=\"int32\"), axis=%s, keepdims=True)", codes->hole,
                ints_text(axes_from(first, end)));
}

static const Wire *centred(Conversion *node, Factor bytes) {
    const Wire *wide = cast_to(node, bytes.codes, DTYPE_INT32);
    return bytes.zero ? emit(node, "%s - %s", wide->hole, bytes.zero->hole) : wide;
}

static void convert_mat_mul_integer(Conversion *node) {
    Factor a = bytes_at(node, 0, 2), b = bytes_at(node, 1, 3);
    int rank = a.codes->rank, last = b.codes->rank - 1;
    if (a.zero && known_rank(node, a.zero) == 1 && rank != 1) // one for each row
        a.zero = emit(node, "expand_dims(%s, axis=1)", a.zero->hole);
    if (rank < 2 || last < 1) {
        const Wire *left = centred(node, a);
        give_wire(node, matrix_product(node, left, centred(node, b)));
        return;
    }
    a = unlike(node, a, b.codes);
    const Wire *offsets = NULL;
    if (a.zero) {
        const char *sums = code_sums(node, b.codes, last - 1, last)->hole;
        if (b.zero)
            sums = emit(node, "%s - cast(%s, dtype=\"int32\") * %s", sums,
                        size_hole(node, b.codes, last - 1), b.zero->hole)
                       ->hole;
        offsets = emit(node, "%s * %s", a.zero->hole, sums);
    }
    const Wire *sums =
        emit(node, "nn.matmul(%s, %s, out_dtype=\"int32\")", a.codes->hole, b.codes->hole);
    if (offsets)
        sums = emit(node, "%s - %s", sums->hole, offsets->hole);
    if (b.zero)
        sums = emit(node, "%s - %s * %s", sums->hole,
                    code_sums(node, a.codes, rank - 1, rank)->hole, b.zero->hole);
    give_wire(node, sums);
}

static bool has_bytes(const Quantised *quantised) {
    return quantised && !quantised->block && dtype_size(quantised->codes->dtype) == 1;
}

// Past this many terms, a sum might not fit an int32.
static bool has_short_sums(const Wire *weight, int axis) {
    enum { TERM_LIMIT = 1 << 15 };
    double terms = 1;
    for (int i = axis ? weight->rank - 2 : 1; i < weight->rank - (axis > 0); i++)
        terms *= weight->shape[i] < 0 ? TERM_LIMIT + 1 : (double)weight->shape[i];
    return terms <= TERM_LIMIT;
}

const Wire *dequantised_product(Conversion *node, const char *name, const Wire *data,
                                const Wire *weight, int axis, int from_end) {
    const Quantised *a = data->quantised, *b = weight->quantised;
    if (!has_bytes(a) || !has_bytes(b) || a->axis >= 0 || (b->axis >= 0 && b->axis != axis) ||
        data->rank < 2 || weight->rank < 2 || !has_short_sums(weight, axis))
        return NULL;
    const Wire *operands[] = {a->codes, b->codes, a->zeros ? as_scalar(node, a->zeros) : NULL,
                              b->zeros};
    const Wire *sums = convert_as(node, name, (Wires){operands, COUNT_OF(operands)}).items[0];
    const Wire *factors = emit(node, "%s * reshape(%s, newshape=[-1])",
                               as_scalar(node, a->scales)->hole, b->scales->hole);
    return emit(node, "cast(%s, dtype=\"float32\") * %s", sums->hole,
                along_axis(node, factors->hole, 0, from_end));
}

static const Converter rows[] = {
    {"MatMulInteger", 2, .convert = convert_mat_mul_integer},
};

CONVERTER_FAMILY(integer, rows);
