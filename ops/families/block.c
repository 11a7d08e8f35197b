// Internal operators that read a block of a loop's iterations at once; see passes/batch/batch.c.
//
// Those on lists look at the items `first`, `first + step` and so on, and in each at the tensor
// that `path` leads to through the fields of tuples and constructors. A file of version 1 may apply
// them in ways that no pass does, so they check what they are given.
#include "ops/elements.h"
#include "ops/stacking.h"

typedef struct Items {
    Integers path;
    int64_t step;
    DType dtype; // of the tensors
} Items;

static const AttributeSpec items_specs[] = {SPEC_REQUIRED(Items, path), SPEC_REQUIRED(Items, step),
                                            SPEC_REQUIRED(Items, dtype)};

// Whether the same constructors lead to tensors of the same shape. The path is known to fit `a`.
static bool are_alike(const Value *a, const Value *b, Integers path) {
    EACH(i, path) {
        if (a->kind == VALUE_DATA && a->data->tag->index != b->data->tag->index)
            return false;
        a = &value_fields(*a)[path.items[i]];
        b = &value_fields(*b)[path.items[i]];
    }
    Tensor scalars[2];
    return tensor_alike(value_peek_tensor(a, &scalars[0]), value_peek_tensor(b, &scalars[1]));
}

// The items of the block's iterations in their order, as far as the list has them.
static ListChunks items_of_iterations(const Items *items, const Value *arguments) {
    const List *list = arguments[0].list;
    int64_t first = arguments[1].scalar.integer, step = items->step,
            count = arguments[2].scalar.integer;
    require_items_fit(arguments[1].kind == VALUE_SCALAR && arguments[2].kind == VALUE_SCALAR &&
                      first >= 0 && first < list_length(list) && step != INT64_MIN &&
                      (step || count <= LIST_LENGTH_LIMIT));
    int64_t more = step > 0   ? (list_length(list) - 1 - first) / step
                   : step < 0 ? first / -step
                              : count;
    count = count < 1 ? 1 : count <= more ? count : more + 1;
    if (step == 1)
        return list_chunks(list_drop(list_take(list, first + count), first), count);
    if (step == -1)
        return list_chunks(list_reverse(list_drop(list_take(list, first + 1), first + 1 - count)),
                           count);
    Value *chosen = NEW_ARRAY(Value, count);
    for (int64_t iteration = 0; iteration < count; iteration++)
        chosen[iteration] = list_get(list, first + iteration * step);
    return list_chunks(list_from_array(chosen, count), count);
}

// The rows of a table are all like its first.
static Value evaluate_alike(const void *settings, const Value *arguments) {
    const Items *items = settings;
    ListChunks chunks = items_of_iterations(items, arguments);
    Value first = chunk_item(chunks.items[0], 0);
    item_part(first, items->path, items->dtype);
    int64_t count = 0;
    EACH(i, chunks) {
        ListChunk chunk = chunks.items[i];
        for (int64_t k = 0; k < (chunk.items ? chunk.rows.count : 1); k++) {
            Value item = chunk_item(chunk, k);
            if (!are_alike(&first, &item, items->path))
                return value_scalar(arguments[2].dtype, (Element){.integer = count + k});
        }
        count += chunk.rows.count;
    }
    return value_scalar(arguments[2].dtype, (Element){.integer = count});
}

static Value evaluate_rows(const void *settings, const Value *arguments) {
    const Items *items = settings;
    const Tensor *stack =
        stack_parts(items_of_iterations(items, arguments), items->path, items->dtype);
    require_items_fit(stack->shape[0] == arguments[2].scalar.integer);
    return value_tensor(stack);
}

static Value evaluate_keep(const void *settings, const Value *arguments) {
    (void)settings, (void)arguments;
    return value_unit();
}

static const Operator rows[] = {
    {
        .name = "own",
        .help = "own(data): a copy that nothing else shows; see passes/control/own.c",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC,
        .rule = rule_same_type,
        .compute = compute_same_elements,
        .lower = lower_same_elements,
    },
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
        .signature = "fn [A](A) -> ()",
        .traits = TRAIT_EFFECT,
        .evaluate = evaluate_keep,
    },
};

const Family block_family = {rows, COUNT_OF(rows)};
