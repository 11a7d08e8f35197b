// The types of the private operators that a migrated file applies. Passes give their own uses the
// right types, so only the verifier needs these. What types cannot show, the operators check as
// they run.
#include "migration/private_types.h"

#include "ops/operator.h"

static const void *setting(const Expr *use, const char *name) {
    const AttributeSpec *spec = use->op.row->attributes;
    while (!string_equal(spec->name, name))
        spec++;
    return (const char *)use->op.settings + spec->offset;
}

static const Type *any_tensor(const Expr *use) {
    return type_tensor(*(const DType *)setting(use, "dtype"), RANK_UNKNOWN, NULL);
}

static bool are_children(const Constructor *constructor, uint64_t fields) {
    for (; fields; fields &= fields - 1) {
        size_t index = (size_t)__builtin_ctzll(fields);
        const Type *field =
            index < constructor->fields.count ? constructor->fields.items[index] : NULL;
        if (field && type_is_list(field))
            field = field->parts.items[0];
        if (!field || field->kind != TYPE_DATA || field->data.declaration != constructor->owner)
            return false;
    }
    return true;
}

static const Type *result_of_walk(const Expr *use) {
    Integers children = *(const Integers *)setting(use, "children");
    const Type *root = use->operands.items[0]->type;
    if (root->kind != TYPE_DATA || type_is_list(root) ||
        root->data.declaration->constructors.count != children.count)
        return NULL;
    EACH(i, children)
        if (!are_children(root->data.declaration->constructors.items[i], children.items[i]))
            return NULL;
    Type *handle = NEW_WITH(Type, .kind = TYPE_REF);
    PUSH(handle->parts, type_tuple((Types){0}));
    return handle;
}

static bool takes_walk(const Expr *use) {
    const Type *handle = use->operands.items[0]->type;
    return handle->kind == TYPE_REF && handle->parts.items[0]->kind == TYPE_TUPLE;
}

static const Type *result_of_next(const Expr *use) {
    return takes_walk(use) ? type_tensor(DTYPE_INT32, 0, NULL) : NULL;
}

static const Type *result_of_batch(const Expr *use) {
    Types pair = {0};
    PUSH(pair, use->operands.items[0]->type);
    PUSH(pair, type_tensor(DTYPE_INT32, 0, NULL));
    return takes_walk(use) ? type_tuple(pair) : NULL;
}

static const Type *result_of_read(const Expr *use) {
    return takes_walk(use) ? any_tensor(use) : NULL;
}

static const Type *result_of_write(const Expr *use) {
    bool fits = takes_walk(use) && use->operands.items[1]->type->kind == TYPE_TUPLE;
    return fits ? type_tuple((Types){0}) : NULL;
}

static bool takes_items(const Expr *use) {
    for (size_t i = 1; i < use->operands.count; i++) {
        const Type *number = use->operands.items[i]->type;
        if (number->kind != TYPE_TENSOR || !dtype_is_integer(number->tensor.dtype))
            return false;
    }
    return type_is_list(use->operands.items[0]->type);
}

static const Type *result_of_alike(const Expr *use) {
    return takes_items(use) ? use->operands.items[2]->type : NULL;
}

static const Type *result_of_rows(const Expr *use) {
    return takes_items(use) ? any_tensor(use) : NULL;
}

// Every slot that holds something holds a tensor of one element type.
static const Type *result_of_unwrap(const Expr *use) {
    const Type *list = use->operands.items[0]->type, *held = NULL;
    const Type *slot = type_is_list(list) ? list->parts.items[0] : NULL;
    if (!slot || slot->kind != TYPE_DATA)
        return NULL;
    EACH(i, slot->data.declaration->constructors) {
        Types fields = slot->data.declaration->constructors.items[i]->fields;
        if (!fields.count)
            continue;
        if (fields.items[0]->kind != TYPE_TENSOR ||
            (held && held->tensor.dtype != fields.items[0]->tensor.dtype))
            return NULL;
        held = fields.items[0];
    }
    Type *result = duplicate(list, sizeof *list);
    result->parts = (Types){0};
    PUSH(result->parts, held);
    return held ? result : NULL;
}

ResultRule private_result_rule(const char *name) {
    static const struct {
        const char *name;
        ResultRule rule;
    } RULES[] = {
        {"tree.walk", result_of_walk},   {"tree.next", result_of_next},
        {"tree.batch", result_of_batch}, {"tree.field", result_of_read},
        {"tree.result", result_of_read}, {"tree.root", result_of_read},
        {"tree.write", result_of_write}, {"block.alike", result_of_alike},
        {"block.rows", result_of_rows},  {"list.unwrap", result_of_unwrap},
    };
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (string_equal(RULES[i].name, name))
            return RULES[i].rule;
    return NULL;
}
