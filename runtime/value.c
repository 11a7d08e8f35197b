#include "runtime/value.h"

Value value_unit(void) {
    static const Tuple empty = {0};
    return value_tuple(&empty);
}

Value value_new_ref(Value content) {
    return (Value){.kind = VALUE_REF, .ref = duplicate(&content, sizeof content)};
}

const Tensor *value_to_tensor(Value value) {
    if (value.kind == VALUE_TENSOR)
        return value.tensor;
    Tensor *boxed = tensor_new(value.dtype, 0, NULL);
    element_store(value.dtype, boxed->data, 0, value.scalar);
    return boxed;
}

// An object of `header` bytes that ends in `count` values.
static void *with_values(size_t header, size_t count, const Value *values) {
    char *object = allocate(header + count * sizeof(Value));
    for (size_t i = 0; values && i < count; i++)
        ((Value *)(object + header))[i] = values[i];
    return object;
}

Tuple *tuple_new(size_t count, const Value *fields) {
    Tuple *tuple = with_values(offsetof(Tuple, fields), count, fields);
    tuple->count = count;
    return tuple;
}

Data *data_new(const DataTag *tag, const Value *fields) {
    Data *data = with_values(offsetof(Data, fields), tag->field_count, fields);
    data->tag = tag;
    return data;
}

Closure *closure_new(const void *code, size_t count, const Value *captured) {
    Closure *closure = with_values(offsetof(Closure, captured), count, captured);
    closure->code = code;
    closure->count = count;
    return closure;
}
