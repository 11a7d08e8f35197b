#include "native/form.h"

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
    const Value *fields = form->tag ? value.data->fields : value.tuple->fields;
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

bool form_is_plain(const Form *form) {
    EACH(i, form->fields)
        if (!form_is_plain(form->fields.items[i]))
            return false;
    return form->kind == FORM_TENSOR || form->kind == FORM_COMPOUND;
}

static bool tensor_fits(const Form *form, Value value) {
    const Tensor *wanted = &form->tensor;
    if (wanted->rank == 0)
        return value.kind == VALUE_SCALAR && value.dtype == wanted->dtype;
    if (value.kind != VALUE_TENSOR || value.tensor->rank != wanted->rank ||
        value.tensor->dtype != wanted->dtype)
        return false;
    for (int axis = form->has_any_rows; axis < wanted->rank; axis++)
        if (value.tensor->shape[axis] != wanted->shape[axis])
            return false;
    return !wanted->derived || value.tensor->derived;
}

static const Value *fields_of(const Value *value) {
    return value->kind == VALUE_DATA ? value->data->fields : value->tuple->fields;
}

bool form_fits(const Form *form, Value value) {
    switch (form->kind) {
    case FORM_TENSOR: return tensor_fits(form, value);
    case FORM_EMPTY_LIST: return value.kind == VALUE_LIST && !value.list;
    case FORM_ANY: return true;
    case FORM_COMPOUND: break;
    }
    if (form->tag ? value.kind != VALUE_DATA || value.data->tag != form->tag
                  : value.kind != VALUE_TUPLE || value.tuple->count != form->fields.count)
        return false;
    EACH(i, form->fields)
        if (!form_fits(form->fields.items[i], fields_of(&value)[i]))
            return false;
    return true;
}

void form_leaves(Form *form, Forms *leaves) {
    if (form->kind == FORM_TENSOR)
        PUSH(*leaves, form);
    EACH(i, form->fields)
        form_leaves(form->fields.items[i], leaves);
}

const Value **value_leaves(const Form *form, const Value *value, const Value **leaves) {
    if (form->kind == FORM_TENSOR)
        *leaves++ = value;
    EACH(i, form->fields)
        leaves = value_leaves(form->fields.items[i], &fields_of(value)[i], leaves);
    return leaves;
}

void table_store(const Form *form, void *const *columns, int64_t row, Value value) {
    const Value *leaves[FORM_PART_LIMIT], **end = value_leaves(form, &value, leaves);
    for (const Value **leaf = leaves; leaf < end; leaf++, columns++) {
        if ((*leaf)->kind == VALUE_SCALAR) {
            element_store((*leaf)->dtype, *columns, row, (*leaf)->scalar);
        } else {
            size_t bytes = tensor_bytes((*leaf)->tensor);
            memcpy((char *)*columns + row * bytes, (*leaf)->tensor->data, bytes);
        }
    }
}

// The objects of one column share one allocation. `place` is where the first row's value goes, and
// the others follow `stride` bytes apart. Returns the next column.
static void *const *load_column(const Form *form, void *const *columns, int64_t count, char *place,
                                size_t stride) {
    const Tensor *model = &form->tensor;
    if (form->kind == FORM_TENSOR) {
        Tensor *headers = model->rank ? NEW_ARRAY(Tensor, count) : NULL;
        size_t bytes = tensor_bytes(model);
        for (int64_t row = 0; row < count; row++, place += stride) {
            if (headers)
                headers[row] = (Tensor){model->dtype, model->rank, model->count, model->shape,
                                        .data = (char *)*columns + row * bytes};
            *(Value *)place =
                headers ? value_tensor(&headers[row])
                        : value_scalar(model->dtype, element_load(model->dtype, *columns, row));
        }
        return columns + 1;
    }
    size_t header = form->tag ? offsetof(Data, fields) : offsetof(Tuple, fields);
    size_t bytes = header + form->fields.count * sizeof(Value);
    char *objects = allocate_array(count, bytes);
    for (int64_t row = 0; row < count; row++, place += stride) {
        void *object = objects + row * bytes;
        if (form->tag)
            ((Data *)object)->tag = form->tag;
        else
            ((Tuple *)object)->count = form->fields.count;
        *(Value *)place = form->tag ? value_data(object) : value_tuple(object);
    }
    EACH(i, form->fields)
        columns = load_column(form->fields.items[i], columns, count,
                              objects + header + i * sizeof(Value), bytes);
    return columns;
}

void table_load(const Form *form, void *const *columns, int64_t count, Value *values) {
    load_column(form, columns, count, (char *)values, sizeof(Value));
}
