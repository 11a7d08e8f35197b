#include "ops/make.h"

#include "base/error.h"

Expr *bind_value(Bindings *bindings, Expr *value) {
    Variable *variable = variable_new(NULL, value->location, value->type);
    PUSH(*bindings, (Binding){variable, value});
    return expr_variable(variable, value->location);
}

Expr *field_step(const Expr *tuple, size_t index) {
    Expr *operand = duplicate(tuple, sizeof *tuple);
    Expr *field =
        expr_with(EXPR_FIELD, tuple->location, tuple->type->parts.items[index], 1, &operand);
    field->field = index;
    return field;
}

Expr *tuple_step(Exprs atoms, Location location) {
    Expr *tuple = expr_new(EXPR_TUPLE, location, NULL);
    Types types = {0};
    EACH(i, atoms) {
        PUSH(tuple->operands, duplicate(atoms.items[i], sizeof(Expr)));
        PUSH(types, atoms.items[i]->type);
    }
    tuple->type = type_tuple(types);
    return tuple;
}

bool is_integer_constant(const Expr *atom, int64_t *integer) {
    if (atom->kind != EXPR_CONSTANT || atom->constant.kind != VALUE_SCALAR ||
        !dtype_is_integer(atom->constant.dtype))
        return false;
    *integer = atom->constant.scalar.integer;
    return true;
}

Expr *integer_constant(DType dtype, int64_t integer, Location location) {
    return expr_constant(value_scalar(dtype, element_from_integer(dtype, integer)), location);
}

Attribute attribute_integer(const char *name, int64_t integer) {
    return (Attribute){.name = name, .value = {.kind = ATTRIBUTE_INTEGER, .integer = integer}};
}

Attribute attribute_integers(const char *name, int count, const int64_t *integers) {
    Attribute attribute = {.name = name, .value = {.kind = ATTRIBUTE_LIST, .list = {0}}};
    for (int i = 0; i < count; i++)
        PUSH(attribute.value.list, attribute_integer(name, integers[i]).value);
    return attribute;
}

Attribute attribute_string(const char *name, const char *string) {
    return (Attribute){.name = name, .value = {.kind = ATTRIBUTE_STRING, .string = string}};
}

Attribute attribute_dtype(DType dtype) { return attribute_string("dtype", dtype_name(dtype)); }

Expr *operator_step(const char *name, const Type *type, Location location, Exprs operands,
                    Attributes attributes) {
    Expr *step = expr_new(EXPR_OPERATOR, location, NULL);
    EACH(i, operands)
        PUSH(step->operands, duplicate(operands.items[i], sizeof(Expr)));
    PUSH_ALL(step->op.attributes, attributes);
    step->op.name = name;
    step->op.row = operator_find_any(name);
    if (!step->op.row)
        UNREACHABLE();
    step->op.settings = operator_bind(step->op.row, step->op.attributes, location);
    step->type = type ? type : operator_result_type(step);
    return step;
}

Expr *make_operator(Maker maker, const char *name, Exprs operands, Attributes attributes) {
    EACH(i, operands)
        if (!operands.items[i])
            return NULL;
    Expr *tuple = operator_find_any(name)->style == OPERANDS_TUPLE
                      ? bind_value(maker.out, tuple_step(operands, maker.location))
                      : NULL;
    Expr *step =
        operator_step(name, NULL, maker.location, tuple ? OPERANDS(tuple) : operands, attributes);
    return step->type ? bind_value(maker.out, step) : NULL;
}

Expr *make_like(Maker maker, const Expr *use, Exprs operands, Attributes changes) {
    Attributes attributes = {0};
    PUSH_ALL(attributes, changes);
    EACH(i, use->op.attributes) {
        bool is_kept = true;
        EACH(j, changes)
            is_kept &= !string_equal(use->op.attributes.items[i].name, changes.items[j].name);
        if (is_kept)
            PUSH(attributes, use->op.attributes.items[i]);
    }
    return make_operator(maker, use->op.name, operands, attributes);
}

Expr *make_scalar(Maker maker, ScalarOp op, Expr *a, Expr *b) {
    size_t index = 0;
    while (operator_at(index)->scalar != op)
        index++;
    Exprs operands = OPERANDS(a, b);
    operands.count = (size_t)scalar_traits(op)->arity;
    return make_operator(maker, operator_at(index)->name, operands, NO_ATTRIBUTES);
}

Expr *make_with_integer(Maker maker, ScalarOp op, Expr *a, int64_t b) {
    return make_scalar(maker, op, a, integer_constant(a->type->tensor.dtype, b, maker.location));
}

Expr *make_cast(Maker maker, Expr *data, DType dtype) {
    return make_operator(maker, "cast", OPERANDS(data), WITH(attribute_dtype(dtype)));
}

Expr *make_where(Maker maker, Expr *condition, Expr *yes, Expr *no) {
    return make_operator(maker, "where", OPERANDS(condition, yes, no), NO_ATTRIBUTES);
}

Expr *make_least_element(Maker maker, Expr *data) {
    return make_operator(maker, "min", OPERANDS(data), NO_ATTRIBUTES);
}

Expr *make_any(Maker maker, Expr *flags) {
    return make_operator(maker, "any", OPERANDS(flags), NO_ATTRIBUTES);
}

Expr *make_stack(Maker maker, Exprs rows) {
    return make_operator(maker, "stack", rows, NO_ATTRIBUTES);
}

Expr *make_size(Maker maker, Expr *tensor, int axis) {
    Expr *shape =
        make_operator(maker, "shape_of", OPERANDS(tensor), WITH(attribute_dtype(DTYPE_INT64)));
    return make_rows_at(maker, shape, integer_constant(DTYPE_INT32, axis, maker.location));
}

Expr *make_element_count(Maker maker, Expr *tensor) {
    return make_operator(maker, "ndarray_size", OPERANDS(tensor),
                         WITH(attribute_dtype(DTYPE_INT64)));
}

Expr *make_range(Maker maker, Expr *count) {
    Expr *zero = integer_constant(DTYPE_INT32, 0, maker.location);
    Expr *one = integer_constant(DTYPE_INT32, 1, maker.location);
    return make_operator(maker, "arange", OPERANDS(zero, count, one),
                         WITH(attribute_dtype(DTYPE_INT32)));
}

Expr *make_wrapping_pick(Maker maker, Expr *data, Expr *indices, int axis) {
    return make_operator(maker, "take", OPERANDS(data, indices),
                         WITH(attribute_integer("axis", axis), attribute_string("mode", "wrap")));
}

Expr *make_rows_at(Maker maker, Expr *data, Expr *indices) {
    return make_operator(maker, "take", OPERANDS(data, indices),
                         WITH(attribute_integer("axis", 0)));
}

Expr *make_rows_between(Maker maker, Expr *data, Expr *begin, Expr *end) {
    return make_operator(maker, "index", OPERANDS(data, begin, end),
                         WITH(attribute_string("subscripts", "_:_")));
}

Expr *make_slice(Maker maker, Expr *data, int axis, int64_t begin, int64_t end) {
    return make_operator(maker, "strided_slice", OPERANDS(data),
                         WITH(attribute_integers("begin", 1, &begin),
                              attribute_integers("end", 1, &end),
                              attribute_integers("axes", 1, &(int64_t){axis})));
}

Expr *make_new_axes(Maker maker, Expr *data, int axis, int count) {
    return count <= 0 ? data
                      : make_operator(maker, "expand_dims", OPERANDS(data),
                                      WITH(attribute_integer("axis", axis),
                                           attribute_integer("num_newaxis", count)));
}

Expr *make_without_axis(Maker maker, Expr *data, int axis) {
    return make_operator(maker, "squeeze", OPERANDS(data),
                         WITH(attribute_integers("axis", 1, &(int64_t){axis})));
}

Expr *make_moved_axis(Maker maker, Expr *data, int from, int to) {
    if (!data || from == to)
        return data;
    int64_t axes[RANK_LIMIT];
    for (int axis = 0, other = 0; axis < data->type->tensor.rank; axis++) {
        other += other == from;
        axes[axis] = axis == to ? from : other++;
    }
    return make_operator(maker, "transpose", OPERANDS(data),
                         WITH(attribute_integers("axes", data->type->tensor.rank, axes)));
}

Expr *make_reshaped(Maker maker, Expr *data, int count, const int64_t *sizes) {
    return make_operator(maker, "reshape", OPERANDS(data),
                         WITH(attribute_integers("newshape", count, sizes)));
}

Expr *make_zeros(Maker maker, const Type *type) {
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < type->tensor.rank; axis++)
        shape[axis] = type->tensor.dims[axis].size < 0 ? 0 : type->tensor.dims[axis].size;
    return make_operator(maker, "zeros", (Exprs){0},
                         WITH(attribute_integers("shape", type->tensor.rank, shape),
                              attribute_dtype(type->tensor.dtype)));
}

Expr *make_appended(Maker maker, Expr *first, Expr *second) {
    return make_operator(maker, "concatenate", OPERANDS(first, second), NO_ATTRIBUTES);
}
