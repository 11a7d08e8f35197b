#include "repl/stack.h"

const Tensor *stack_if_alike(const List *list) {
    int64_t length = list_length(list);
    const Value *items = list_to_array(list);
    if (!length || !value_is_tensor(items[0]))
        return NULL;
    const Tensor *first = value_to_tensor(items[0]);
    if (first->rank == RANK_LIMIT)
        return NULL;
    Tensor *stacked = tensor_for_rows(first, length), storage;
    for (int64_t i = 0; i < length; i++) {
        if (!value_is_tensor(items[i]) ||
            !tensor_alike(value_peek_tensor(&items[i], &storage), first))
            return NULL;
        tensor_set_row(stacked, i, value_peek_tensor(&items[i], &storage));
    }
    return stacked;
}
