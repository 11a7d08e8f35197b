// Internal operators with which a loop looks ahead over a block of turns; see passes/lift.c.
//
// Those on lists look at the items `first`, `first + step` and so on, and in each at the tensor
// that `path` leads to through the fields of tuples and constructors.
#include "ops/family.h"
#include "runtime/list.h"

typedef struct Items {
    Integers path;
    int64_t step;
} Items;

static const AttributeSpec items_specs[] = {SPEC_REQUIRED(Items, path), SPEC_REQUIRED(Items, step)};

static const Value *field_of(const Value *whole, int64_t field) {
    return whole->kind == VALUE_TUPLE ? &whole->tuple->fields[field] : &whole->data->fields[field];
}

// Whether the same constructors lead to tensors of the same shape. The path is known to fit `a`.
static bool are_alike(const Value *a, const Value *b, Integers path) {
    EACH(i, path) {
        if (a->kind == VALUE_DATA && a->data->tag->index != b->data->tag->index)
            return false;
        a = field_of(a, path.items[i]);
        b = field_of(b, path.items[i]);
    }
    Tensor scalars[2];
    const Tensor *left = value_peek_tensor(a, &scalars[0]);
    const Tensor *right = value_peek_tensor(b, &scalars[1]);
    return left->rank == right->rank &&
           !memcmp(left->shape, right->shape, (size_t)left->rank * sizeof(int64_t));
}

static Value evaluate_alike(const void *settings, const Value *arguments) {
    const Items *items = settings;
    const List *list = arguments[0].list;
    int64_t index = arguments[1].scalar.integer, count = 1;
    Value first = list_get(list, index);
    for (; count < arguments[2].scalar.integer; count++) {
        index += items->step;
        if (index < 0 || index >= list_length(list))
            break;
        Value item = list_get(list, index);
        if (!are_alike(&first, &item, items->path))
            break;
    }
    return value_scalar(arguments[2].dtype, (Element){.integer = count});
}

// The value at the end of the path in the item of that turn.
static Value part_of(const Items *items, const Value *arguments, int64_t turn) {
    Value part = list_get(arguments[0].list, arguments[1].scalar.integer + turn * items->step);
    EACH(i, items->path)
        part = *field_of(&part, items->path.items[i]);
    return part;
}

static Value evaluate_rows(const void *settings, const Value *arguments) {
    int64_t count = arguments[2].scalar.integer;
    Value part = part_of(settings, arguments, 0);
    Tensor scalar;
    Tensor *rows = tensor_for_rows(value_peek_tensor(&part, &scalar), count);
    for (int64_t i = 0; i < count; i++) {
        part = part_of(settings, arguments, i);
        tensor_set_row(rows, i, value_peek_tensor(&part, &scalar));
    }
    return value_tensor(rows);
}

static Value evaluate_keep(const void *settings, const Value *arguments) {
    (void)settings, (void)arguments;
    return value_unit();
}

static const Operator rows[] = {
    {
        .name = "block.alike",
        .help = "block.alike(xs, first, most): how many items in a row are like the first",
        .style = OPERANDS_VALUES,
        ARGUMENTS(3),
        ATTRIBUTES(Items, items_specs),
        .evaluate = evaluate_alike,
    },
    {
        .name = "block.rows",
        .help = "block.rows(xs, first, count): the tensors of items that are alike, stacked",
        .style = OPERANDS_VALUES,
        ARGUMENTS(3),
        ATTRIBUTES(Items, items_specs),
        .evaluate = evaluate_rows,
    },
    {
        .name = "block.keep",
        .help = "block.keep(value): nothing, but the value is computed and its fault is kept",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .has_effect = true,
        .evaluate = evaluate_keep,
    },
};

const Family block_family = {rows, COUNT_OF(rows)};
