// Values as a host builds them, takes them apart and passes them.
#include "api/handles.h"
#include "lang/print/printer.h"
#include "runtime/dlpack.h"
#include "runtime/list.h"
#include "runtime/show/show.h"

#include <stdlib.h>

baton_value *value_handle(Value value) {
    baton_value *handle = allocate_root(sizeof *handle);
    handle->value = value;
    if (value_is_tensor(value)) {
        Tensor storage;
        handle->tensor = dlpack_describe(value_peek_tensor(&handle->value, &storage));
        if (!handle->tensor.ndim) // some readers want a pointer even so
            handle->tensor.shape = (int64_t *)&handle->tensor.byte_offset;
    }
    return handle;
}

void baton_value_free(baton_value *value) {
    if (value)
        free_handle(value, value->resources);
}

// ---- Building

static void *borrow_tensor(const void *request) {
    if (!request)
        fail(NOWHERE, "the tensor is NULL");
    const Tensor *tensor = dlpack_read(request);
    baton_value *handle = value_handle((Value){.kind = VALUE_TENSOR, .tensor = tensor});
    handle->borrows = tensor_is_borrowed(tensor);
    return handle;
}

baton_value *baton_tensor(const DLTensor *tensor, baton_error **error) {
    return serve(borrow_tensor, tensor, NULL, error);
}

static void delete_tensor(void *thing) {
    DLManagedTensor *tensor = thing;
    if (tensor && tensor->deleter)
        tensor->deleter(tensor);
}

static void *fail_for_memory(const void *request) {
    (void)request;
    fail_out_of_memory();
}

baton_value *baton_from_dlpack(DLManagedTensor *tensor, baton_error **error) {
    baton_value *value = baton_tensor(tensor ? &tensor->dl_tensor : NULL, error);
    if (value && value->borrows)
        value->resources = resources_of(delete_tensor, tensor);
    if (value && value->resources)
        return value;
    delete_tensor(tensor);
    if (!value || !value->borrows)
        return value;
    baton_value_free(value);
    return serve(fail_for_memory, NULL, NULL, error);
}

typedef struct Compound {
    ValueKind kind;
    const char *constructor;
    baton_value *const *parts;
    size_t count;
    baton_value *handle;
} Compound;

static void share_resources(void *context) {
    const Compound *compound = context;
    baton_value *handle = compound->handle;
    for (size_t i = 0; i < compound->count; i++) {
        const baton_value *part = compound->parts[i];
        handle->borrows |= part->borrows;
        if (part->resources && !handle->resources)
            handle->resources = resources_new();
        resources_keep(handle->resources, part->resources);
    }
}

static Value compound_value(const Compound *compound, const Value *parts) {
    if (compound->kind == VALUE_TUPLE)
        return value_tuple(tuple_new(compound->count, parts));
    if (compound->kind == VALUE_LIST)
        return value_list(list_from_array(parts, (int64_t)compound->count));
    if (!compound->constructor)
        fail(NOWHERE, "the constructor's name is NULL");
    const char *name = string_copy(compound->constructor, strlen(compound->constructor));
    return value_data(data_new(NEW_WITH(DataTag, name, 0, compound->count), parts));
}

static void *build_compound(const void *request) {
    Compound compound = *(const Compound *)request;
    Value *parts = NEW_ARRAY(Value, compound.count);
    for (size_t i = 0; i < compound.count; i++) {
        if (!compound.parts || !compound.parts[i])
            fail(NOWHERE, "part %zu of the value is NULL", i);
        parts[i] = compound.parts[i]->value;
    }
    compound.handle = value_handle(compound_value(&compound, parts));
    Error *error = protect(share_resources, &compound);
    if (!error)
        return compound.handle;
    baton_value_free(compound.handle);
    raise_error(error);
}

baton_value *baton_tuple(baton_value *const *fields, size_t count, baton_error **error) {
    return serve(build_compound, &(Compound){VALUE_TUPLE, NULL, fields, count, NULL}, NULL, error);
}

baton_value *baton_list(baton_value *const *items, size_t count, baton_error **error) {
    return serve(build_compound, &(Compound){VALUE_LIST, NULL, items, count, NULL}, NULL, error);
}

baton_value *baton_data(const char *constructor, baton_value *const *fields, size_t count,
                        baton_error **error) {
    return serve(build_compound, &(Compound){VALUE_DATA, constructor, fields, count, NULL}, NULL,
                 error);
}

// ---- Taking apart

baton_kind baton_value_kind(const baton_value *value) {
    switch (value->value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: return BATON_TENSOR;
    case VALUE_TUPLE: return BATON_TUPLE;
    case VALUE_LIST: return BATON_LIST;
    case VALUE_DATA: return BATON_DATA;
    case VALUE_CLOSURE:
    case VALUE_REF: break;
    }
    return BATON_OPAQUE;
}

const DLTensor *baton_value_tensor(const baton_value *value) {
    return value_is_tensor(value->value) ? &value->tensor : NULL;
}

int baton_value_is_writable(const baton_value *value) {
    const Tensor *tensor = value->value.kind == VALUE_TENSOR ? value->value.tensor : NULL;
    return tensor && tensor->buffer && tensor->buffer->owner == OWNER_CALL;
}

const char *baton_value_constructor(const baton_value *value) {
    return value->value.kind == VALUE_DATA ? value->value.data->tag->name : NULL;
}

size_t baton_value_count(const baton_value *value) { return value_part_count(value->value); }

// A handle of something that `owner` holds.
static baton_value *handle_within(const baton_value *owner, Value value) {
    baton_value *handle = value_handle(value);
    handle->resources = resources_retain(owner->resources);
    handle->borrows = owner->borrows;
    return handle;
}

typedef struct Choice {
    const baton_value *whole;
    size_t index;
} Choice;

static void *take_part(const void *request) {
    const Choice *choice = request;
    Value whole = choice->whole->value;
    size_t count = baton_value_count(choice->whole);
    if (choice->index >= count)
        fail(NOWHERE, "the value has %zu part%s, so none at index %zu", count, plural(count),
             choice->index);
    return handle_within(choice->whole, whole.kind == VALUE_LIST
                                            ? list_get(whole.list, (int64_t)choice->index)
                                            : value_fields(whole)[choice->index]);
}

baton_value *baton_value_part(const baton_value *value, size_t index, baton_error **error) {
    return serve(take_part, &(Choice){value, index}, NULL, error);
}

static void delete_export(DLManagedTensor *exported) {
    baton_value_free(exported->manager_ctx);
    free(exported);
}

static void *export_tensor(const void *request) {
    const baton_value *value = request;
    if (!value_is_tensor(value->value))
        fail(NOWHERE, "the value is no tensor");
    baton_value *keeper = handle_within(value, value->value);
    DLManagedTensor *exported = malloc(sizeof *exported);
    if (!exported) {
        baton_value_free(keeper);
        fail_out_of_memory();
    }
    *exported = (DLManagedTensor){keeper->tensor, keeper, delete_export};
    return exported;
}

DLManagedTensor *baton_to_dlpack(const baton_value *value, baton_error **error) {
    return serve(export_tensor, value, NULL, error);
}

static void *show(const void *request) {
    Text text = {0};
    show_value(&text, value_detach(((const baton_value *)request)->value));
    return copy_for_host(text_string(&text), text.length);
}

char *baton_value_text(const baton_value *value, baton_error **error) {
    return serve(show, value, NULL, error);
}

// ---- Passing

typedef struct Conformed {
    const Type *type;
    Value value;
} Conformed;

// A tree or list that is passed again and again is checked once, unless it may have changed.
static Value take_argument(baton_value *argument, const Variable *parameter, NamedSizes *sizes) {
    const Conformed *known = argument->conformed;
    if (known && known->type == parameter->type)
        return known->value;
    size_t uses = sizes->uses;
    Value value = value_conform(argument->value, parameter, sizes);
    if (!value_is_tensor(value) && !argument->borrows && sizes->uses == uses)
        argument->conformed = NEW_WITH(Conformed, parameter->type, value);
    return value;
}

bool take_arguments(const baton_function *function, baton_value *const *arguments, size_t count,
                    Value *values) {
    Variables parameters = parameters_of(function);
    require_sound(function);
    if (count > parameters.count)
        fail(function->entry->location, "%s takes %zu argument%s, but is given %zu",
             name_string('@', function->entry->name), parameters.count, plural(parameters.count),
             count);
    NamedSizes sizes = {0};
    bool borrows = false;
    EACH(i, parameters) {
        const Variable *parameter = parameters.items[i];
        if (i >= count || !arguments || !arguments[i])
            raise_error(missing_argument(parameter));
        values[i] = take_argument(arguments[i], parameter, &sizes);
        borrows |= arguments[i]->borrows;
    }
    return borrows;
}
