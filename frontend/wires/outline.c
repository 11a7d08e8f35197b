// What is known of a value, to and from the types of Relay and of ONNX.
#include "frontend/importer.h"

Wire outline_of(const Wire *wire) {
    Wire outline = *wire;
    outline.hole = NULL;
    outline.variable = NULL;
    outline.constant = outline.sizes = NULL;
    outline.quantised = NULL;
    return outline;
}

Wire outline_of_tensor(const Tensor *tensor) {
    return (Wire){.dtype = tensor->dtype,
                  .rank = tensor->rank,
                  .shape = tensor->shape,
                  .constant = tensor->data ? tensor : NULL};
}

Wire outline_of_tuple(Wires fields) {
    return (Wire){.is_tuple = true, .field_count = fields.count, .fields = fields.items};
}

Wire outline_of_type(const Type *type) {
    if (type->kind == TYPE_TUPLE) {
        Wires fields = {0};
        EACH(i, type->parts) {
            Wire field = outline_of_type(type->parts.items[i]);
            PUSH(fields, duplicate(&field, sizeof field));
        }
        return outline_of_tuple(fields);
    }
    if (type->kind == TYPE_DATA) {
        Wire outline = outline_of_type(type->parts.items[0]);
        *(type->data.declaration->is_list ? &outline.is_sequence : &outline.is_optional) = true;
        return outline;
    }
    if (type->kind != TYPE_TENSOR)
        UNREACHABLE();
    return (Wire){
        .dtype = type->tensor.dtype, .rank = type->tensor.rank, .shape = type_shape(type)};
}

Wire outline_of_proto(const Onnx__Type *type) {
    Wire outline = {.rank = RANK_UNKNOWN};
    if (type && type->optional_type) {
        outline.is_optional = true;
        type = type->optional_type->elem_type;
    }
    if (type && type->sequence_type) {
        outline.is_sequence = true;
        type = type->sequence_type->elem_type;
    }
    if (!type || !type->tensor_type)
        fail(NOWHERE, "the type must be a tensor, a sequence of tensors, or an optional of either");
    outline.dtype = decode_dtype(type->tensor_type->elem_type);
    const Onnx__Shape *shape = type->tensor_type->shape;
    if (!shape)
        return outline;
    if (shape->n_dim > RANK_LIMIT)
        fail(NOWHERE, "rank %zu is past the limit of %d", shape->n_dim, RANK_LIMIT);
    int64_t *sizes = NEW_ARRAY(int64_t, RANK_LIMIT), known[RANK_LIMIT];
    for (outline.rank = 0; outline.rank < (int)shape->n_dim; outline.rank++) {
        const Onnx__Dimension *dim = shape->dim[outline.rank];
        bool is_known = dim->has_dim_value && dim->dim_value >= 0;
        sizes[outline.rank] = is_known ? dim->dim_value : SIZE_UNKNOWN;
        known[outline.rank] = is_known ? dim->dim_value : 1;
    }
    shape_count(outline.dtype, outline.rank, known);
    outline.shape = sizes;
    return outline;
}

static const Type *container_type(const char *name, const Type *content, Location location) {
    Type *type = NEW_WITH(Type, .kind = TYPE_DATA, .location = location, .data.name = name);
    PUSH(type->parts, content);
    return type;
}

const Type *outline_type(const Wire *outline, Location location) {
    if (outline->is_tuple) {
        Type *tuple = NEW_WITH(Type, .kind = TYPE_TUPLE, .location = location);
        for (size_t i = 0; i < outline->field_count; i++)
            PUSH(tuple->parts, outline_type(outline->fields[i], location));
        return tuple;
    }
    Dim *dims = NEW_ARRAY(Dim, outline->rank > 0 ? outline->rank : 1);
    for (int axis = 0; axis < outline->rank; axis++)
        dims[axis] =
            (Dim){outline->shape[axis] < 0 ? SIZE_UNKNOWN : outline->shape[axis], NULL, location};
    const Type *type = NEW_WITH(Type, .kind = TYPE_TENSOR, .location = location,
                                .tensor = {outline->dtype, outline->rank, dims});
    if (outline->is_sequence)
        type = container_type("List", type, location);
    return outline->is_optional ? container_type("Option", type, location) : type;
}
