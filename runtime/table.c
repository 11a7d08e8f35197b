#include "runtime/table.h"

#include "runtime/list.h"

bool layout_is_plain(const ValueLayout *layout) {
    EACH(i, layout->fields)
        if (!layout_is_plain(layout->fields.items[i]))
            return false;
    return layout->kind != LAYOUT_LIST && layout->kind != LAYOUT_ANY;
}

static bool tensor_fits(const ValueLayout *layout, Value value) {
    const Tensor *wanted = &layout->tensor;
    if (wanted->rank == 0)
        return value.kind == VALUE_SCALAR && value.dtype == wanted->dtype &&
               (!layout->has_value || value.scalar.integer == layout->value.integer);
    if (value.kind != VALUE_TENSOR || value.tensor->rank != wanted->rank ||
        value.tensor->dtype != wanted->dtype)
        return false;
    for (int axis = 0; axis < wanted->rank; axis++)
        if (!(layout->free_axes >> axis & 1) && value.tensor->shape[axis] != wanted->shape[axis])
            return false;
    return tensor_constancy(wanted) <= tensor_constancy(value.tensor);
}

bool layout_fits(const ValueLayout *layout, Value value) {
    switch (layout->kind) {
    case LAYOUT_TENSOR: return tensor_fits(layout, value);
    case LAYOUT_ANY: return true;
    case LAYOUT_VARIANT:
        for (size_t i = 1; i < layout->fields.count; i++)
            if (layout_fits(layout->fields.items[i], value))
                return true;
        return false;
    case LAYOUT_LIST:
    case LAYOUT_COMPOUND: break;
    }
    ValueKind kind = layout->kind == LAYOUT_LIST ? VALUE_LIST
                     : layout->tag               ? VALUE_DATA
                                                 : VALUE_TUPLE;
    if (value.kind != kind || (layout->tag ? value.data->tag != layout->tag
                                           : value_part_count(value) != layout->fields.count))
        return false;
    const Value *parts = layout->fields.count ? value_parts(value) : NULL;
    EACH(i, layout->fields)
        if (!layout_fits(layout->fields.items[i], parts[i]))
            return false;
    return true;
}

void layout_leaves(ValueLayout *layout, ValueLayouts *leaves) {
    if (layout->kind == LAYOUT_TENSOR)
        PUSH(*leaves, layout);
    EACH(i, layout->fields)
        layout_leaves(layout->fields.items[i], leaves);
}

const Value **value_leaves(const ValueLayout *layout, const Value *value, const Value **leaves) {
    if (layout->kind == LAYOUT_TENSOR)
        *leaves++ = value;
    const Value *parts = layout->fields.count ? value_parts(*value) : NULL;
    EACH(i, layout->fields)
        leaves = value_leaves(layout->fields.items[i], &parts[i], leaves);
    return leaves;
}

static size_t column_count(const ValueLayout *layout) {
    size_t count = layout->kind == LAYOUT_TENSOR;
    EACH(i, layout->fields)
        count += column_count(layout->fields.items[i]);
    return count;
}

// Of a variant: the compound for a constructor. `*columns` moves on to that one's.
static const ValueLayout *alternative(const ValueLayout *layout, size_t index,
                                      void *const **columns) {
    ValueLayout *const *field = layout->fields.items;
    for (; !(*field)->tag || (*field)->tag->index != index; field++)
        *columns += column_count(*field);
    return *field;
}

void table_store(const ValueLayout *layout, void *const *columns, int64_t row, Value value) {
    if (value.kind == VALUE_SCALAR) {
        element_store(value.dtype, *columns, row, value.scalar);
    } else if (value.kind == VALUE_TENSOR) {
        size_t bytes = tensor_bytes(value.tensor);
        memcpy((char *)*columns + row * bytes, value.tensor->data, bytes);
    } else if (layout->kind == LAYOUT_VARIANT) {
        ((int32_t *)*columns)[row] = (int32_t)value.data->tag->index;
        layout = alternative(layout, value.data->tag->index, &columns);
    }
    EACH(i, layout->fields) {
        table_store(layout->fields.items[i], columns, row, value_fields(value)[i]);
        columns += column_count(layout->fields.items[i]);
    }
}

bool layout_equal(const ValueLayout *a, const ValueLayout *b) {
    bool is_equal = a->kind == b->kind && a->tag == b->tag && a->fields.count == b->fields.count &&
                    tensor_alike(&a->tensor, &b->tensor);
    for (size_t i = 0; is_equal && i < a->fields.count; i++)
        is_equal = layout_equal(a->fields.items[i], b->fields.items[i]);
    return is_equal;
}

static void load_leaves(Rows rows, char *place, size_t stride) {
    const Tensor *model = &rows.layout->tensor;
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

// The objects of one part of the layout share one allocation. `place` is where the first row's
// value goes, and the others follow `stride` bytes apart. Returns the next column.
static void *const *load_part(Rows rows, char *place, size_t stride) {
    const ValueLayout *layout = rows.layout;
    if (layout->kind == LAYOUT_TENSOR) {
        load_leaves(rows, place, stride);
        return rows.columns + 1;
    }
    for (int64_t i = 0; layout->kind == LAYOUT_VARIANT && i < rows.count; i++) {
        Rows row = rows_part(rows, i, 1);
        size_t index = (size_t)((const int32_t *)*row.columns)[row.first];
        row.layout = alternative(layout, index, &row.columns);
        load_part(row, place + i * stride, stride);
    }
    if (layout->kind == LAYOUT_VARIANT)
        return rows.columns + column_count(layout);
    size_t header = layout->tag ? offsetof(Data, fields) : offsetof(Tuple, fields);
    size_t bytes = header + layout->fields.count * sizeof(Value);
    char *objects = allocate_array(rows.count, bytes);
    for (int64_t i = 0; i < rows.count; i++, place += stride) {
        void *object = objects + i * bytes;
        if (layout->tag)
            ((Data *)object)->tag = layout->tag;
        else
            ((Tuple *)object)->count = layout->fields.count;
        *(Value *)place = layout->tag ? value_data(object) : value_tuple(object);
    }
    EACH(i, layout->fields) {
        rows.layout = layout->fields.items[i];
        rows.columns = load_part(rows, objects + header + i * sizeof(Value), bytes);
    }
    return rows.columns;
}

void rows_load(Rows rows, Value *values) { load_part(rows, (char *)values, sizeof(Value)); }

typedef VECTOR(void *) Columns;

// The layout without variants that all the rows have, whose columns it appends; or NULL.
static ValueLayout *shared_layout(Rows rows, Columns *columns) {
    if (rows.layout->kind == LAYOUT_VARIANT) {
        const int32_t *indices = (const int32_t *)*rows.columns + rows.first;
        for (int64_t i = 1; i < rows.count; i++)
            if (indices[i * rows.step] != *indices)
                return NULL;
        rows.layout = alternative(rows.layout, (size_t)*indices, &rows.columns);
    }
    ValueLayout *layout = duplicate(rows.layout, sizeof *layout);
    layout->fields.items = duplicate(layout->fields.items, layout->fields.count * sizeof layout);
    if (layout->kind == LAYOUT_TENSOR)
        PUSH(*columns, *rows.columns);
    EACH(i, layout->fields) {
        rows.layout = layout->fields.items[i];
        layout->fields.items[i] = shared_layout(rows, columns);
        if (!layout->fields.items[i])
            return NULL;
        rows.columns += column_count(rows.layout);
    }
    return layout;
}

static bool has_variant(const ValueLayout *layout) {
    EACH(i, layout->fields)
        if (has_variant(layout->fields.items[i]))
            return true;
    return layout->kind == LAYOUT_VARIANT;
}

bool rows_drop_variants(Rows *rows) {
    if (!rows->count || !has_variant(rows->layout))
        return true;
    Columns columns = {0};
    const ValueLayout *layout = shared_layout(*rows, &columns);
    if (layout)
        *rows = (Rows){layout, columns.items, rows->first, rows->count, rows->step};
    return layout;
}

void rows_copy_column(Rows rows, size_t column, size_t bytes, char *to) {
    const char *from = (const char *)rows.columns[column] + rows.first * bytes;
    if (rows.step > 0)
        memcpy(to, from, rows.count * bytes);
    else
        for (int64_t i = 0; i < rows.count; i++)
            memcpy(to + i * bytes, from - i * bytes, bytes);
}
