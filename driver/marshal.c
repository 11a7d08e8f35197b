#include "driver/marshal.h"

#include "base/error.h"
#include "base/map.h"
#include "lang/print/printer.h"
#include "lang/rewrite.h"
#include "runtime/list.h"

// ---- Arguments

Error *missing_argument(const Variable *parameter) {
    return error_new(parameter->location, "no value is given for %s: %s",
                     name_string('%', parameter_name(parameter)), type_string(parameter->type));
}

typedef struct Conforming {
    const Variable *parameter;
    NamedSizes *sizes;
} Conforming;

static const char *describe(Value value) {
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: {
        const Tensor *tensor = value_to_tensor(value);
        return string_format("%s of shape %s", dtype_name(tensor->dtype),
                             shape_string(tensor->rank, tensor->shape));
    }
    case VALUE_TUPLE: return string_format("a tuple of %zu", value.tuple->count);
    case VALUE_DATA:
        return string_format("%s with %zu field%s", value.data->tag->name,
                             value.data->tag->field_count, plural(value.data->tag->field_count));
    case VALUE_LIST: return "a list";
    case VALUE_CLOSURE: return "a function";
    case VALUE_REF: return "a reference";
    }
    UNREACHABLE();
}

_Noreturn static void fail_part(const Rewriter *rewriter, Value part, const Type *type,
                                const char *cure) {
    const Variable *parameter = ((const Conforming *)rewriter->context)->parameter;
    const char *path = rewriter_path(rewriter);
    fail(parameter->location, "%s expects %s%s%s, but is given %s%s",
         name_string('%', parameter_name(parameter)), type ? type_string(type) : "data",
         *path ? " at " : "", path, describe(part), cure);
}

static void check_tensor(const Rewriter *rewriter, Value part, const Type *type) {
    Tensor storage;
    const Tensor *tensor = value_peek_tensor(&part, &storage);
    if (tensor->dtype != type->tensor.dtype)
        fail_part(rewriter, part, type,
                  string_format("; convert it to %s", dtype_name(type->tensor.dtype)));
    if (type->tensor.rank != RANK_UNKNOWN && type->tensor.rank != tensor->rank)
        fail_part(rewriter, part, type, "");
    NamedSizes *sizes = ((Conforming *)rewriter->context)->sizes;
    int axis = misfit_axis(sizes, type, tensor->shape);
    if (axis < 0)
        return;
    const TypeParameter *name = type->tensor.dims[axis].name;
    Size wanted = name ? named_size(sizes, name) : SIZE_OPAQUE;
    fail_part(rewriter, part, type,
              wanted == SIZE_OPAQUE
                  ? ""
                  : string_format(", and %s is %lld", name->name, (long long)wanted));
}

static Value with_own_constructor(const Rewriter *rewriter, Value part, const Type *type) {
    const DataType *declaration = type->data.declaration;
    const DataTag *given = part.data->tag;
    Suggestion suggestion = {.written = given->name};
    EACH(i, declaration->constructors)
        if (given == &declaration->constructors.items[i]->tag)
            return part;
    EACH(i, declaration->constructors) {
        const DataTag *tag = &declaration->constructors.items[i]->tag;
        if (!string_equal(tag->name, given->name))
            continue;
        if (tag->field_count != given->field_count)
            fail_part(rewriter, part, type,
                      string_format("; that constructor has %zu", tag->field_count));
        return value_data(data_new(tag, part.data->fields));
    }
    EACH(i, declaration->constructors)
        suggestion_offer(&suggestion, declaration->constructors.items[i]->tag.name);
    fail_part(rewriter, part, type, suggestion_text(&suggestion, ""));
}

static Value conform_part(Rewriter *rewriter, Value part, const Type *type) {
    if (part.kind == VALUE_CLOSURE || part.kind == VALUE_REF ||
        (type && (type->kind == TYPE_FUNCTION || type->kind == TYPE_REF)))
        fail_part(rewriter, part, type,
                  "; functions and references cannot be passed from outside the program");
    if (part.kind == VALUE_TENSOR)
        part = value_tensor(part.tensor);
    if (!type)
        return part;
    bool is_list = type->kind == TYPE_DATA && type->data.declaration->is_list;
    if (type->kind == TYPE_TENSOR && value_is_tensor(part))
        check_tensor(rewriter, part, type);
    else if (type->kind == TYPE_DATA && !is_list && part.kind == VALUE_DATA)
        part = with_own_constructor(rewriter, part, type);
    else if (is_list ? part.kind != VALUE_LIST
                     : type->kind != TYPE_TUPLE || part.kind != VALUE_TUPLE ||
                           part.tuple->count != type->parts.count)
        fail_part(rewriter, part, type, "");
    return part;
}

Value value_conform(Value value, const Variable *parameter, NamedSizes *sizes) {
    return value_rewrite(&(Rewriter){conform_part, &(Conforming){parameter, sizes}, NULL}, value,
                         parameter->type);
}

// ---- Results

typedef struct References {
    VECTOR(Value *) all;
    Map seen;
} References;

static Value detach_part(Rewriter *rewriter, Value part, const Type *type) {
    (void)type;
    References *references = rewriter->context;
    if (part.kind == VALUE_REF && map_add_address(&references->seen, part.ref))
        PUSH(references->all, part.ref);
    if (part.kind != VALUE_TENSOR)
        return part;
    const Tensor *tensor = part.tensor;
    if (!tensor->rank || !tensor_is_borrowed(tensor))
        return value_tensor(tensor);
    return value_tensor(tensor_copy(tensor));
}

Value value_detach(Value value) {
    References references = {0};
    Rewriter rewriter = {detach_part, &references, NULL};
    value = value_rewrite(&rewriter, value, NULL);
    EACH(i, references.all) {
        Value *reference = references.all.items[i];
        Value content = value_rewrite(&rewriter, *reference, NULL);
        if (content.kind != VALUE_SCALAR && content.ref != reference->ref)
            *reference = content;
    }
    return value;
}

// ---- Weights

static Value mark_part(Rewriter *rewriter, Value part, const Type *type) {
    (void)rewriter, (void)type;
    return part.kind == VALUE_TENSOR ? value_tensor(tensor_as_constant(part.tensor)) : part;
}

Value value_as_constant(Value value) {
    return value_rewrite(&(Rewriter){.visit = mark_part}, value, NULL);
}
