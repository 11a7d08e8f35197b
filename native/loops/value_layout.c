#include "native/loops/value_layout.h"

#include "kernel/node.h"
#include "runtime/list.h"

static ValueLayout *layout_within(Value value, Detail detail, int *parts) {
    if (++*parts > LAYOUT_PART_LIMIT)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    if (value_is_tensor(value)) {
        Tensor storage;
        const Tensor *tensor = value_peek_tensor(&value, &storage);
        // The shape is copied, so that a layout keeps no tensor's data alive.
        Tensor header = {tensor->dtype, tensor->rank, tensor->count,
                         duplicate(tensor->shape, tensor->rank * sizeof(int64_t)),
                         .derived = detail != DETAIL_SHAPES ? derived_for(tensor_constancy(tensor))
                                                            : NULL};
        return NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR, .tensor = header);
    }
    enum { SHORT_LIST = 16 };
    bool is_list = value.kind == VALUE_LIST;
    size_t count = value_part_count(value);
    if (value.kind == VALUE_CLOSURE || value.kind == VALUE_REF ||
        count > (!is_list                 ? LAYOUT_PART_LIMIT
                 : detail == DETAIL_LISTS ? SHORT_LIST
                                          : 0))
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = is_list ? LAYOUT_LIST : LAYOUT_COMPOUND,
                                   .tag = value.kind == VALUE_DATA ? value.data->tag : NULL);
    const Value *fields = count ? value_parts(value) : NULL;
    for (size_t i = 0; i < count; i++)
        PUSH(layout->fields, layout_within(fields[i], detail, parts));
    return layout;
}

ValueLayout *layout_of_value(Value value, Detail detail) {
    return layout_within(value, detail, &(int){0});
}

static ValueLayout *layout_of_type_within(const Type *type, int *parts) {
    bool is_scalar = type_is_scalar(type);
    if (++*parts > LAYOUT_PART_LIMIT || (!is_scalar && type->kind != TYPE_TUPLE))
        return NEW_WITH(ValueLayout, .kind = LAYOUT_ANY);
    if (is_scalar)
        return NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR,
                        .tensor = {.dtype = type->tensor.dtype, .count = 1});
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = LAYOUT_COMPOUND);
    EACH(i, type->parts)
        PUSH(layout->fields, layout_of_type_within(type->parts.items[i], parts));
    return layout;
}

ValueLayout *layout_of_type(const Type *type) { return layout_of_type_within(type, &(int){0}); }

// The data types that are being expanded, the innermost first.
typedef struct Enclosing {
    const DataType *declaration;
    const struct Enclosing *outer;
} Enclosing;

static ValueLayout *widen(ValueLayout *known, const Type *type, const Enclosing *enclosing,
                          int *parts);

static ValueLayout *widen_fields(const ValueLayout *known, const Type *type,
                                 const Constructor *constructor, const Enclosing *enclosing,
                                 int *parts) {
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = LAYOUT_COMPOUND,
                                   .tag = constructor ? &constructor->tag : NULL);
    for (size_t i = 0; i < (constructor ? constructor->fields.count : type->parts.count); i++) {
        PUSH(layout->fields,
             widen(known ? known->fields.items[i] : NULL,
                   constructor ? type_of_field(type, constructor, i) : type->parts.items[i],
                   enclosing, parts));
        if (!LAST(layout->fields))
            return NULL;
    }
    return layout;
}

// `known` is the layout of one value of the type, or NULL.
static ValueLayout *widen(ValueLayout *known, const Type *type, const Enclosing *enclosing,
                          int *parts) {
    if (++*parts > LAYOUT_PART_LIMIT || (known && known->kind != LAYOUT_COMPOUND))
        return known;
    if (type_is_static(type)) {
        Tensor header = {type->tensor.dtype, type->tensor.rank, .count = type_known_count(type)};
        header.shape = type_shape(type);
        return NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR, .tensor = header);
    }
    if (type->kind == TYPE_TUPLE)
        return widen_fields(known, type, NULL, enclosing, parts);
    if (type->kind != TYPE_DATA || type_is_list(type))
        return known;
    const DataType *declaration = type->data.declaration;
    for (const Enclosing *open = enclosing; open; open = open->outer)
        if (open->declaration == declaration)
            return known;
    ValueLayout *variant = NEW_WITH(ValueLayout, .kind = LAYOUT_VARIANT);
    PUSH(variant->fields, layout_of_type(type_tensor(DTYPE_INT32, 0, NULL)));
    EACH(i, declaration->constructors) {
        const Constructor *constructor = declaration->constructors.items[i];
        ValueLayout *fields =
            widen_fields(known && known->tag == &constructor->tag ? known : NULL, type, constructor,
                         &(Enclosing){declaration, enclosing}, parts);
        if (fields)
            PUSH(variant->fields, fields);
    }
    return variant->fields.count > 2    ? variant
           : variant->fields.count == 2 ? LAST(variant->fields)
                                        : NULL;
}

static ValueLayout *within_limit(ValueLayout *known, const Type *type) {
    int parts = 0;
    ValueLayout *layout = type ? widen(known, type, NULL, &parts) : known;
    return parts > LAYOUT_PART_LIMIT / 2 ? known : layout;
}

ValueLayout *layout_of_items(const Type *type) { return within_limit(NULL, type); }

ValueLayout *layout_widened(ValueLayout *layout, const Type *type) {
    return layout_is_plain(layout) ? within_limit(layout, type) : layout;
}
