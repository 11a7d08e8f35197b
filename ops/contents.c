#include "ops/contents.h"

#include "base/error.h"

// An int32 has a symbol only from a `shape_of` in int32, which faults unless the symbol fits.
Size size_if_exact(Size size, DType dtype) {
    SizeTerms terms = size_terms(size);
    bool fits =
        size_is_plain(size) ? size == (int32_t)size : terms.factor == 1 && terms.constant <= 0;
    return fits || dtype == DTYPE_INT64 ? size : SIZE_OPAQUE;
}

static bool can_have_contents(const Tensor *tensor) {
    return (tensor->dtype == DTYPE_INT64 || tensor->dtype == DTYPE_INT32) &&
           (tensor->rank == 0 ||
            (tensor->rank == 1 && tensor->shape[0] >= 0 && tensor->shape[0] <= RANK_LIMIT));
}

static const Tensor *operand_contents(const Inference *inference, size_t index) {
    const Tensor *operand = inference->operands[index];
    if (inference->contents[index] || !can_have_contents(operand))
        return inference->contents[index];
    Tensor *contents = tensor_new(DTYPE_INT64, operand->rank, operand->shape);
    for (int64_t i = 0; i < contents->count; i++) {
        int64_t element = operand->data ? tensor_element(operand, i).integer : SIZE_OPAQUE;
        ((Size *)contents->data)[i] = size_is_plain(element) ? element : SIZE_OPAQUE;
    }
    return contents;
}

typedef struct Move {
    const Operator *row;
    const void *settings;
    const Inference *inference;
    const Tensor *contents;
} Move;

// An operator that only moves elements about can run on the contents themselves.
static void move_contents(void *context) {
    Move *move = context;
    bool is_join = move->row->style == OPERANDS_TUPLE;
    Tuple *values = tuple_new(move->inference->operand_count, NULL);
    for (size_t i = 0; i < values->count; i++) {
        const Tensor *operand =
            i == 0 || is_join ? operand_contents(move->inference, i) : move->inference->operands[i];
        if (!operand || !operand->data)
            return;
        values->fields[i] = value_tensor(operand);
    }
    Value tuple = value_tuple(values);
    move->contents = value_to_tensor(operator_apply(
        move->row, move->settings, is_join ? &tuple : values->fields, is_join ? 1 : values->count));
}

// One element of a `shape_of`, or the one of an `ndarray_size`.
static Size measured(const Tensor *data, const Tensor *result, int64_t index) {
    Size product = data->rank == RANK_UNKNOWN ? SIZE_OPAQUE : 1;
    for (int axis = 0; axis < data->rank; axis++)
        if (result->rank == 0 || axis == index)
            product = size_times(product, data->shape[axis] == SIZE_UNKNOWN ? SIZE_OPAQUE
                                                                            : data->shape[axis]);
    return product;
}

// One element of a cast or of an arithmetic operator.
static Size computed(const Operator *row, const Inference *inference, DType dtype, int64_t index) {
    Size of[2] = {SIZE_OPAQUE, SIZE_OPAQUE};
    for (size_t i = 0; i < inference->operand_count && i < COUNT_OF(of); i++) {
        const Tensor *contents = operand_contents(inference, i);
        if (contents && (contents->count == 1 || index < contents->count))
            of[i] = contents_at(contents, contents->count == 1 ? 0 : index);
    }
    Size exact = size_if_exact(of[0], inference->operands[0]->dtype);
    if (row->traits & TRAIT_CAST)
        return dtype == DTYPE_INT64 || size_is_plain(exact) ? exact : SIZE_OPAQUE;
    if (row->scalar == SCALAR_ADD || row->scalar == SCALAR_SUBTRACT)
        return size_sum(of[0], row->scalar == SCALAR_ADD ? 1 : -1, of[1]);
    if (row->scalar == SCALAR_DIVIDE || row->scalar == SCALAR_FLOOR_DIVIDE)
        return size_quotient(exact, of[1]);
    return row->scalar == SCALAR_MULTIPLY ? size_times(of[0], of[1]) : SIZE_OPAQUE;
}

const Tensor *infer_contents(const Operator *row, const void *settings, const Inference *inference,
                             const Tensor *result) {
    bool is_join = row->traits & TRAIT_CONCATENATION || string_equal(row->name, "stack");
    bool follows = is_join || row->traits & TRAIT_MEASURE;
    for (size_t i = 0; i < inference->operand_count; i++)
        follows |= inference->contents[i] != NULL;
    if (!follows || !can_have_contents(result))
        return NULL;
    if (is_join ||
        (row->traits & (TRAIT_SELECTION | TRAIT_RESHAPE) && row->style == OPERANDS_TENSORS) ||
        string_equal(row->name, "gather") || string_equal(row->name, "copy")) {
        Move move = {row, settings, inference, NULL};
        speculate(move_contents, &move);
        return move.contents;
    }
    if (row->scalar == SCALAR_NONE && !(row->traits & (TRAIT_MEASURE | TRAIT_CAST)))
        return NULL;
    Tensor *contents = tensor_new(DTYPE_INT64, result->rank, result->shape);
    for (int64_t i = 0; i < contents->count; i++) {
        Size size = row->traits & TRAIT_MEASURE ? measured(inference->operands[0], result, i)
                                                : computed(row, inference, result->dtype, i);
        size = size_is_plain(size) ? size_if_exact(size, result->dtype) : size;
        ((Size *)contents->data)[i] = size;
    }
    return contents;
}

const Tensor *contents_as_constant(const Tensor *contents, DType dtype) {
    for (int64_t i = 0; i < contents->count; i++)
        if (!size_is_plain(contents_at(contents, i)))
            return NULL;
    Tensor *constant = tensor_new(dtype, contents->rank, contents->shape);
    for (int64_t i = 0; i < contents->count; i++)
        element_store(dtype, constant->data, i, (Element){.integer = contents_at(contents, i)});
    return tensor_as_constant(constant);
}
