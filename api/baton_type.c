// Types as a host inspects them. Each is described when it is first asked for.
#include "api/handles.h"
#include "base/arithmetic.h"
#include "lang/print/printer.h"
#include "runtime/dlpack.h"

typedef struct Described {
    baton_type outside;
    const Type *type;
    baton_model *model;
    _Atomic(const baton_constructor *) constructors; // NULL until they are asked for
} Described;

static baton_kind kind_of(const Type *type) {
    switch (type->kind) {
    case TYPE_TENSOR: return BATON_TENSOR;
    case TYPE_TUPLE: return BATON_TUPLE;
    case TYPE_DATA: return type->data.declaration->is_list ? BATON_LIST : BATON_DATA;
    case TYPE_PARAMETER:
    case TYPE_HOLE: return BATON_ANY;
    case TYPE_FUNCTION:
    case TYPE_REF: break;
    }
    return BATON_OPAQUE;
}

static void describe_tensor(baton_type *outside, const Type *type) {
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
    for (int axis = 0; axis < type->tensor.rank; axis++)
        shape[axis] = larger(type->tensor.dims[axis].size, SIZE_UNKNOWN);
    outside->dtype = dlpack_dtype(type->tensor.dtype);
    outside->rank = type->tensor.rank;
    outside->shape = shape;
}

static const baton_type *describe(baton_model *model, const Type *type);

static const baton_type *const *describe_all(baton_model *model, Types types) {
    const baton_type **described = NEW_ARRAY(const baton_type *, types.count);
    EACH(i, types)
        described[i] = describe(model, types.items[i]);
    return described;
}

static const baton_type *describe(baton_model *model, const Type *type) {
    Described *described = map_get_address(&model->types, type);
    if (described)
        return &described->outside;
    guard_stack(type->location);
    described = NEW_WITH(Described,
                         {kind_of(type), type_string(type), .count = type->parts.count,
                          .parts = describe_all(model, type->parts)},
                         .type = type, .model = model);
    if (type->kind == TYPE_TENSOR)
        describe_tensor(&described->outside, type);
    map_set_address(&model->types, type, described);
    return &described->outside;
}

static void describe_function(void *context) {
    baton_function *function = context;
    function->type = describe(function->model, function->entry->function->type);
}

static void *function_type(const void *function) {
    with_lock(LOCK_SHARED, describe_function, (void *)function);
    return (void *)((const baton_function *)function)->type;
}

static const baton_type *part_of(const baton_function *function, size_t index) {
    const baton_type *type = function->type;
    if (!type)
        type = serve(function_type, function, NULL, NULL);
    return type ? type->parts[index] : NULL;
}

const baton_type *baton_parameter_type(const baton_function *function, size_t index) {
    return index < baton_parameter_count(function) ? part_of(function, index) : NULL;
}

const baton_type *baton_result_type(const baton_function *function) {
    return part_of(function, baton_parameter_count(function));
}

// A type that recurs is described once, so that walking a deep value makes no more descriptions.
static const Type *field_type(const Type *instance, const Constructor *constructor, size_t field) {
    const Type *type = type_of_field(instance, constructor, field);
    return type_equal(type, instance) ? instance : type;
}

static void describe_constructors(void *context) {
    Described *described = context;
    if (described->constructors)
        return;
    const DataType *declaration = described->type->data.declaration;
    baton_constructor *all = NEW_ARRAY(baton_constructor, declaration->constructors.count + 1);
    EACH(i, declaration->constructors) {
        const Constructor *constructor = declaration->constructors.items[i];
        Types fields = {0};
        EACH(k, constructor->fields)
            PUSH(fields, field_type(described->type, constructor, k));
        all[i] = (baton_constructor){constructor->tag.name, fields.count,
                                     describe_all(described->model, fields)};
    }
    described->constructors = all;
}

static void *list_constructors(const void *request) {
    Described *described = (Described *)request;
    if (described->outside.kind != BATON_DATA)
        fail(NOWHERE, "%s is no data type", described->outside.text);
    if (!described->constructors)
        with_lock(LOCK_SHARED, describe_constructors, described);
    return (void *)described->constructors;
}

const baton_constructor *baton_constructors(const baton_type *type, baton_error **error) {
    return serve(list_constructors, type, NULL, error);
}
