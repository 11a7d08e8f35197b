#include "repl/stack.h"

const Tensor *stack_if_alike(const List *list) {
    int64_t length = list_length(list);
    const Value *items = list_to_array(list);
    if (!length || !value_is_tensor(items[0]))
        return NULL;
    const Tensor *first = value_to_tensor(items[0]);
    if (first->rank == RANK_LIMIT)
        return NULL;
    size_t shape_bytes = (size_t)first->rank * sizeof(int64_t), bytes = tensor_bytes(first);
    int64_t shape[RANK_LIMIT] = {length};
    memcpy(shape + 1, first->shape, shape_bytes);
    Tensor *stacked = tensor_new(first->dtype, first->rank + 1, shape), storage;
    for (int64_t i = 0; i < length; i++) {
        const Tensor *item =
            value_is_tensor(items[i]) ? value_peek_tensor(&items[i], &storage) : NULL;
        if (!item || item->dtype != first->dtype || item->rank != first->rank ||
            memcmp(item->shape, first->shape, shape_bytes) != 0)
            return NULL;
        memcpy((char *)stacked->data + i * bytes, item->data, bytes);
    }
    return stacked;
}
