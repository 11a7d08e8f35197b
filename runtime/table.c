#include "runtime/table.h"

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
        if (!form_fits(form->fields.items[i], value_fields(value)[i]))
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
        leaves = value_leaves(form->fields.items[i], &value_fields(*value)[i], leaves);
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

bool form_equal(const Form *a, const Form *b) {
    bool is_equal = a->kind == b->kind && a->tag == b->tag && a->fields.count == b->fields.count &&
                    tensor_alike(&a->tensor, &b->tensor);
    for (size_t i = 0; is_equal && i < a->fields.count; i++)
        is_equal = form_equal(a->fields.items[i], b->fields.items[i]);
    return is_equal;
}

static void load_leaves(Rows rows, char *place, size_t stride) {
    const Tensor *model = &rows.form->tensor;
    Tensor *headers = model->rank ? NEW_ARRAY(Tensor, rows.count) : NULL;
    char *column = *rows.columns;
    Buffer *buffer = plain_buffer(memory_owner());
    for (int64_t i = 0, row = rows.first; i < rows.count; i++, row += rows.step, place += stride) {
        if (headers)
            headers[i] = (Tensor){model->dtype,
                                  model->rank,
                                  model->count,
                                  model->shape,
                                  .data = column + row * tensor_bytes(model),
                                  .buffer = buffer};
        *(Value *)place = headers
                              ? value_tensor(&headers[i])
                              : value_scalar(model->dtype, element_load(model->dtype, column, row));
    }
}

// The objects of one part of the form share one allocation. `place` is where the first row's value
// goes, and the others follow `stride` bytes apart. Returns the next column.
static void *const *load_part(Rows rows, char *place, size_t stride) {
    const Form *form = rows.form;
    if (form->kind == FORM_TENSOR) {
        load_leaves(rows, place, stride);
        return rows.columns + 1;
    }
    size_t header = form->tag ? offsetof(Data, fields) : offsetof(Tuple, fields);
    size_t bytes = header + form->fields.count * sizeof(Value);
    char *objects = allocate_array(rows.count, bytes);
    for (int64_t i = 0; i < rows.count; i++, place += stride) {
        void *object = objects + i * bytes;
        if (form->tag)
            ((Data *)object)->tag = form->tag;
        else
            ((Tuple *)object)->count = form->fields.count;
        *(Value *)place = form->tag ? value_data(object) : value_tuple(object);
    }
    EACH(i, form->fields) {
        rows.form = form->fields.items[i];
        rows.columns = load_part(rows, objects + header + i * sizeof(Value), bytes);
    }
    return rows.columns;
}

void rows_load(Rows rows, Value *values) { load_part(rows, (char *)values, sizeof(Value)); }

void rows_copy_column(Rows rows, size_t column, size_t bytes, char *to) {
    const char *from = (const char *)rows.columns[column] + rows.first * bytes;
    if (rows.step > 0)
        memcpy(to, from, rows.count * bytes);
    else
        for (int64_t i = 0; i < rows.count; i++)
            memcpy(to + i * bytes, from - i * bytes, bytes);
}
