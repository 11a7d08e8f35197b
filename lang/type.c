#include "lang/type.h"

#include "base/error.h"

const Type *type_tensor(DType dtype, int rank, const int64_t *shape) {
    Dim *dims = rank > 0 ? NEW_ARRAY(Dim, rank) : NULL;
    for (int axis = 0; axis < rank; axis++)
        dims[axis].size = size_in_shape(shape[axis]);
    return NEW_WITH(Type, .kind = TYPE_TENSOR, .tensor = {dtype, rank, dims});
}

const Type *type_tuple(Types fields) { return NEW_WITH(Type, .kind = TYPE_TUPLE, .parts = fields); }

const Type *type_function(Types parameters, const Type *result) {
    Type *type = NEW(Type);
    type->kind = TYPE_FUNCTION;
    PUSH_ALL(type->parts, parameters);
    PUSH(type->parts, result);
    return type;
}

const Type *type_of_value(Value value) {
    if (value_is_tensor(value)) {
        Tensor storage;
        const Tensor *tensor = value_peek_tensor(&value, &storage);
        return type_tensor(tensor->dtype, tensor->rank, tensor->shape);
    }
    if (value.kind != VALUE_TUPLE)
        return NULL;
    guard_stack(NOWHERE);
    Types fields = {0};
    for (size_t i = 0; i < value.tuple->count; i++) {
        PUSH(fields, type_of_value(value.tuple->fields[i]));
        if (!LAST(fields))
            return NULL;
    }
    return type_tuple(fields);
}

// The generics of the function types that a comparison has entered, innermost first.
typedef struct Renaming {
    TypeParameters left, right;
    const struct Renaming *outer;
} Renaming;

static bool same_parameter(const TypeParameter *a, const TypeParameter *b,
                           const Renaming *renaming) {
    for (; renaming; renaming = renaming->outer)
        EACH(i, renaming->left)
            if (renaming->left.items[i] == a || renaming->right.items[i] == b)
                return renaming->left.items[i] == a && renaming->right.items[i] == b;
    return a == b;
}

static bool same_name_or_sum(const TypeParameter *a, const TypeParameter *b,
                             const Renaming *renaming) {
    if (!a || !b || !a->sum.terms.count)
        return same_parameter(a, b, renaming);
    size_t matches = 0;
    EACH(i, a->sum.terms)
        EACH(j, b->sum.terms)
            matches +=
                a->sum.terms.items[i].factor == b->sum.terms.items[j].factor &&
                same_parameter(a->sum.terms.items[i].name, b->sum.terms.items[j].name, renaming);
    return matches == a->sum.terms.count && matches == b->sum.terms.count &&
           a->sum.constant == b->sum.constant;
}

static bool same_tensor(const Type *a, const Type *b, const Renaming *renaming) {
    if (a->tensor.dtype != b->tensor.dtype || a->tensor.rank != b->tensor.rank)
        return false;
    for (int axis = 0; axis < a->tensor.rank; axis++) {
        Dim left = a->tensor.dims[axis], right = b->tensor.dims[axis];
        if ((left.size != right.size && (left.size >= 0 || right.size >= 0)) ||
            !same_name_or_sum(left.name, right.name, renaming))
            return false;
    }
    return true;
}

static bool equal(const Type *a, const Type *b, const Renaming *renaming) {
    if (a == b)
        return true;
    if (a->kind != b->kind || a->parts.count != b->parts.count)
        return false;
    guard_stack(a->location);
    Renaming inner;
    switch (a->kind) {
    case TYPE_TENSOR: return same_tensor(a, b, renaming);
    case TYPE_PARAMETER: return same_parameter(a->parameter, b->parameter, renaming);
    case TYPE_DATA:
        if (a->data.declaration && b->data.declaration ? a->data.declaration != b->data.declaration
                                                       : !string_equal(a->data.name, b->data.name))
            return false;
        break;
    case TYPE_FUNCTION:
        if (a->generics.count != b->generics.count)
            return false;
        inner = (Renaming){a->generics, b->generics, renaming};
        renaming = &inner;
        break;
    case TYPE_TUPLE:
    case TYPE_REF:
    case TYPE_HOLE: break;
    }
    EACH(i, a->parts)
        if (!equal(a->parts.items[i], b->parts.items[i], renaming))
            return false;
    return true;
}

bool type_equal(const Type *a, const Type *b) { return equal(a, b, NULL); }

const Type *type_substitute(const Type *type, TypeParameters parameters, Types arguments) {
    if (type->kind == TYPE_PARAMETER)
        EACH(i, parameters)
            if (parameters.items[i] == type->parameter)
                return arguments.items[i];
    guard_stack(type->location);
    Type *copy = NULL;
    EACH(i, type->parts) {
        const Type *part = type_substitute(type->parts.items[i], parameters, arguments);
        if (part != type->parts.items[i] && !copy) {
            copy = duplicate(type, sizeof *type);
            copy->parts.items = duplicate(type->parts.items, type->parts.count * sizeof part);
            copy->parts.capacity = type->parts.count;
        }
        if (copy)
            copy->parts.items[i] = part;
    }
    return copy ? copy : type;
}

const Type *type_of_field(const Type *instance, const Constructor *constructor, size_t field) {
    return type_substitute(constructor->fields.items[field], constructor->owner->parameters,
                           instance->parts);
}

unsigned type_part_variance(const Type *type, size_t part) {
    if (type->kind == TYPE_DATA)
        return type->data.declaration->variances[part];
    if (type->kind == TYPE_FUNCTION && part < function_type_arity(type))
        return VARIANCE_IN;
    return type->kind == TYPE_REF ? VARIANCE_BOTH : VARIANCE_OUT;
}

bool type_is_static(const Type *type) {
    if (type->kind != TYPE_TENSOR || type->tensor.rank == RANK_UNKNOWN)
        return false;
    for (int axis = 0; axis < type->tensor.rank; axis++)
        if (type->tensor.dims[axis].size < 0)
            return false;
    return true;
}

bool type_admits_shape(const Type *type, const Tensor *tensor) {
    if (type->tensor.rank != RANK_UNKNOWN && type->tensor.rank != tensor->rank)
        return false;
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        int64_t size = type->tensor.dims[axis].size;
        if (size >= 0 && size != tensor->shape[axis])
            return false;
    }
    return true;
}

int64_t *type_shape(const Type *type) {
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
    for (int axis = 0; axis < type->tensor.rank; axis++)
        shape[axis] = type->tensor.dims[axis].size;
    return shape;
}

int64_t type_known_count(const Type *type) {
    int64_t count = 1;
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        int64_t size = type->tensor.dims[axis].size;
        if (size >= 0 && (__builtin_mul_overflow(count, size, &count) || count > TENSOR_BYTE_LIMIT))
            count = TENSOR_BYTE_LIMIT;
    }
    return count;
}
