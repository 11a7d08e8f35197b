#include "native/loops/value_layout.h"

#include "kernel/node.h"

static ValueLayout *layout_within(Value value, bool keeps_constants, int *parts) {
    if (++*parts > LAYOUT_PART_LIMIT)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    if (value_is_tensor(value)) {
        Tensor storage;
        const Tensor *tensor = value_peek_tensor(&value, &storage);
        if (!node_has_type(tensor->dtype))
            return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
        // The shape is copied, so that a layout keeps no tensor's data alive.
        Tensor header = {tensor->dtype, tensor->rank, tensor->count,
                         duplicate(tensor->shape, tensor->rank * sizeof(int64_t)),
                         .derived = keeps_constants && tensor->derived ? NEW(Derived) : NULL};
        return NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR, .tensor = header);
    }
    if (value.kind == VALUE_LIST && !value.list)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_EMPTY_LIST);
    if (value.kind != VALUE_TUPLE && value.kind != VALUE_DATA)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = LAYOUT_COMPOUND,
                                   .tag = value.kind == VALUE_DATA ? value.data->tag : NULL);
    size_t count = layout->tag ? layout->tag->field_count : value.tuple->count;
    if (count > LAYOUT_PART_LIMIT)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    const Value *fields = value_fields(value);
    for (size_t i = 0; i < count; i++)
        PUSH(layout->fields, layout_within(fields[i], keeps_constants, parts));
    return layout;
}

ValueLayout *layout_of_value(Value value, bool keeps_constants) {
    return layout_within(value, keeps_constants, &(int){0});
}

static ValueLayout *layout_of_type_within(const Type *type, int *parts) {
    bool is_scalar = type_is_scalar(type) && node_has_type(type->tensor.dtype);
    if (++*parts > LAYOUT_PART_LIMIT || (!is_scalar && type->kind != TYPE_TUPLE))
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    if (is_scalar)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR,
                        .tensor = {.dtype = type->tensor.dtype, .count = 1});
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = LAYOUT_COMPOUND);
    EACH(i, type->parts)
        PUSH(layout->fields, layout_of_type_within(type->parts.items[i], parts));
    return layout;
}

ValueLayout *layout_of_type(const Type *type) { return layout_of_type_within(type, &(int){0}); }
