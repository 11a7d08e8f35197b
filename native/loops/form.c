#include "native/loops/form.h"

#include "kernel/node.h"

static Form *form_within(Value value, bool keeps_constants, int *parts) {
    if (++*parts > FORM_PART_LIMIT)
        return NEW_WITH(Form, .kind = FORM_ANY);
    if (value_is_tensor(value)) {
        Tensor storage;
        const Tensor *tensor = value_peek_tensor(&value, &storage);
        if (!node_has_type(tensor->dtype))
            return NEW_WITH(Form, .kind = FORM_ANY);
        // The shape is copied, so that a form keeps no tensor's data alive.
        Tensor header = {tensor->dtype, tensor->rank, tensor->count,
                         duplicate(tensor->shape, tensor->rank * sizeof(int64_t)),
                         .derived = keeps_constants && tensor->derived ? NEW(Derived) : NULL};
        return NEW_WITH(Form, .kind = FORM_TENSOR, .tensor = header);
    }
    if (value.kind == VALUE_LIST && !value.list)
        return NEW_WITH(Form, .kind = FORM_EMPTY_LIST);
    if (value.kind != VALUE_TUPLE && value.kind != VALUE_DATA)
        return NEW_WITH(Form, .kind = FORM_ANY);
    Form *form = NEW_WITH(Form, .kind = FORM_COMPOUND,
                          .tag = value.kind == VALUE_DATA ? value.data->tag : NULL);
    size_t count = form->tag ? form->tag->field_count : value.tuple->count;
    if (count > FORM_PART_LIMIT)
        return NEW_WITH(Form, .kind = FORM_ANY);
    const Value *fields = value_fields(value);
    for (size_t i = 0; i < count; i++)
        PUSH(form->fields, form_within(fields[i], keeps_constants, parts));
    return form;
}

Form *form_of(Value value, bool keeps_constants) {
    return form_within(value, keeps_constants, &(int){0});
}

static Form *form_of_type_within(const Type *type, int *parts) {
    bool is_scalar = type_is_scalar(type) && node_has_type(type->tensor.dtype);
    if (++*parts > FORM_PART_LIMIT || (!is_scalar && type->kind != TYPE_TUPLE))
        return NEW_WITH(Form, .kind = FORM_ANY);
    if (is_scalar)
        return NEW_WITH(Form, .kind = FORM_TENSOR,
                        .tensor = {.dtype = type->tensor.dtype, .count = 1});
    Form *form = NEW_WITH(Form, .kind = FORM_COMPOUND);
    EACH(i, type->parts)
        PUSH(form->fields, form_of_type_within(type->parts.items[i], parts));
    return form;
}

Form *form_of_type(const Type *type) { return form_of_type_within(type, &(int){0}); }
