#include "native/jit/stand_in.h"

#include "base/error.h"
#include "runtime/list.h"
#include "runtime/table.h"

// A tensor without elements, or a scalar.
static Value stand_in_tensor(DType dtype, int rank, const int64_t *shape, Constancy constancy) {
    if (!rank)
        return value_scalar(dtype, (Element){0});
    int64_t count = shape_count(dtype, rank, shape);
    return value_tensor(NEW_WITH(Tensor, dtype, rank, count, duplicate(shape, rank * sizeof *shape),
                                 .derived = derived_for(constancy)));
}

const Value *stand_ins_for(const Value *values, size_t count, bool keeps_constants) {
    Value *copies = duplicate(values, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        const Tensor *tensor = values[i].kind == VALUE_TENSOR ? values[i].tensor : NULL;
        if (tensor)
            copies[i] = stand_in_tensor(tensor->dtype, tensor->rank, tensor->shape,
                                        keeps_constants ? tensor_constancy(tensor) : CONSTANT_NOT);
    }
    return copies;
}

typedef struct Casting {
    int64_t size;
    bool is_constant;
    int parts; // so far, which bounds a recursive type
} Casting;

static Value cast(Casting *casting, const Type *type);

static Value cast_tensor(const Casting *casting, const Type *type) {
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        Size size = type->tensor.dims[axis].size;
        SizeTerms terms = size_terms(size);
        shape[axis] =
            size == SIZE_UNKNOWN ? casting->size : terms.factor * casting->size + terms.constant;
    }
    return stand_in_tensor(type->tensor.dtype, type->tensor.rank, shape,
                           casting->is_constant ? CONSTANT_ANY : CONSTANT_NOT);
}

static Value cast_data(Casting *casting, const Type *type) {
    if (type->data.declaration->is_list) {
        Value item = cast(casting, type->parts.items[0]);
        return value_list(list_from_array(&item, 1));
    }
    const Constructor *constructor = LAST(type->data.declaration->constructors);
    Data *data = data_new(&constructor->tag, NULL);
    EACH(i, constructor->fields)
        data->fields[i] = cast(casting, type_of_field(type, constructor, i));
    return value_data(data);
}

static Value cast(Casting *casting, const Type *type) {
    if (++casting->parts > LAYOUT_PART_LIMIT)
        return value_closure(NULL);
    if (type->kind == TYPE_TENSOR && type->tensor.rank != RANK_UNKNOWN)
        return cast_tensor(casting, type);
    if (type->kind == TYPE_DATA && type->data.declaration->constructors.count)
        return cast_data(casting, type);
    if (type->kind != TYPE_TUPLE)
        return value_closure(NULL);
    Tuple *tuple = tuple_new(type->parts.count, NULL);
    EACH(i, type->parts)
        tuple->fields[i] = cast(casting, type->parts.items[i]);
    return value_tuple(tuple);
}

Value stand_in(const Type *type, int64_t size, bool is_constant) {
    return cast(&(Casting){size, is_constant, 0}, type);
}
