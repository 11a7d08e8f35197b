#include "tests/support/values.h"

#include "runtime/show/show.h"

Value list_value(size_t count, const Value *items) {
    return value_list(list_from_array(items, (int64_t)count));
}

Value vector_value(DType dtype, size_t count, const double *elements) {
    Tensor *tensor = tensor_new(dtype, 1, (int64_t[]){(int64_t)count});
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(dtype, tensor->data, i, element_from_double(dtype, elements[i]));
    return value_tensor(tensor);
}

Value scalar_value(DType dtype, double real) {
    return value_scalar(dtype, element_from_double(dtype, real));
}

Value counting_value(DType dtype, int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(dtype, rank, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(dtype, tensor->data, i, element_from_integer(dtype, i));
    return value_tensor(tensor);
}

const char *value_text(Value value) {
    Text text = {0};
    show_value(&text, value);
    return text_string(&text);
}

Tensor *tensor_zeros(DType dtype, int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(dtype, rank, shape);
    memset(tensor->data, 0, tensor_bytes(tensor));
    return tensor;
}
