// Operators on values other than tensors: the primitives under the prelude's lists, `assert` and
// `print`.
//
// Users meet these through prelude functions, so their messages name no operator.
#include "lang/pattern.h"
#include "ops/family.h"
#include "runtime/list.h"
#include "runtime/show/print.h"

static int64_t item_index(const Value *arguments) {
    int64_t length = list_length(arguments[0].list), index = arguments[1].scalar.integer;
    if (index < 0 || index >= length)
        fail(NOWHERE, "index %lld is out of range for a list of %lld item%s", (long long)index,
             (long long)length, plural(length));
    return index;
}

static Value evaluate_length(const void *settings, const Value *arguments) {
    (void)settings;
    return value_int32((int32_t)list_length(arguments[0].list));
}

static Value evaluate_nth(const void *settings, const Value *arguments) {
    (void)settings;
    return list_get(arguments[0].list, item_index(arguments));
}

static Value evaluate_update(const void *settings, const Value *arguments) {
    (void)settings;
    return value_list(list_set(arguments[0].list, item_index(arguments), arguments[2]));
}

static Value evaluate_concat(const void *settings, const Value *arguments) {
    (void)settings;
    return value_list(list_concat(arguments[0].list, arguments[1].list));
}

// As in Python, a negative bound counts from the end, and one that is out of range is clamped.
static int64_t slice_bound(Value bound, int64_t length) {
    int64_t place = bound.scalar.integer + (bound.scalar.integer < 0 ? length : 0);
    return place < 0 ? 0 : place > length ? length : place;
}

static Value evaluate_slice(const void *settings, const Value *arguments) {
    (void)settings;
    const List *list = arguments[0].list;
    int64_t length = list_length(list), begin = slice_bound(arguments[1], length),
            end = slice_bound(arguments[2], length);
    if (begin >= end)
        return value_list(NULL);
    return value_list(list_drop(end == length ? list : list_take(list, end), begin));
}

static Value evaluate_rev(const void *settings, const Value *arguments) {
    (void)settings;
    return value_list(list_reverse(arguments[0].list));
}

static Value evaluate_repeat(const void *settings, const Value *arguments) {
    (void)settings;
    int64_t count = arguments[1].scalar.integer;
    if (count < 0)
        fail(NOWHERE, "a list cannot have the negative length %lld", (long long)count);
    return value_list(list_repeat(arguments[0], count));
}

static Value only_field(Value slot) {
    if (!slot.data->tag->field_count)
        fail_no_match(slot);
    return slot.data->fields[0];
}

static Value evaluate_unwrap(const void *settings, const Value *arguments) {
    (void)settings;
    ListChunks chunks = list_chunks(arguments[0].list, list_length(arguments[0].list));
    EACH(i, chunks) {
        ListChunk *chunk = &chunks.items[i];
        if (chunk->items) {
            Value *fields = NEW_ARRAY(Value, chunk->rows.count);
            for (int64_t k = 0; k < chunk->rows.count; k++)
                fields[k] = only_field(chunk->items[k]);
            chunk->items = fields;
        } else if (chunk->rows.layout->fields.count) {
            chunk->rows.layout = chunk->rows.layout->fields.items[0];
        } else {
            fail_no_match(value_data(data_new(chunk->rows.layout->tag, NULL)));
        }
    }
    return value_list(list_from_chunks(chunks));
}

typedef struct Assert {
    const char *message;
} Assert;

static const AttributeSpec assert_specs[] = {SPEC_STRING(Assert, message, "an assertion failed")};

static Value evaluate_assert(const void *settings, const Value *arguments) {
    if (!arguments[0].scalar.integer)
        fail(NOWHERE, "%s", ((const Assert *)settings)->message);
    return value_unit();
}

typedef struct Print {
    const char *label;
} Print;

static const AttributeSpec print_specs[] = {SPEC_OPTIONAL(Print, label)};

static Value evaluate_print(const void *settings, const Value *arguments) {
    print_to_host(((const Print *)settings)->label, arguments[0]);
    return value_unit();
}

// The lists have one length in all items, so the operator applies to the stacked lists as it is.
static Expr *batch_list(Batching *batching) {
    EACH(i, batching->operands)
        if (batching->is_stacked[i] != type_is_list(use_operand_type(batching->use, i)))
            return NULL;
    const Expr *use = batching->use;
    const Type *type = use->op.row->evaluate == evaluate_length ? use->type : batching->type;
    return bind_value(batching->maker.out, operator_step(use->op.name, type, use->location,
                                                         batching->operands, NO_ATTRIBUTES));
}

static Expr *batch_repeat(Batching *batching) {
    return batching->is_stacked[1]
               ? NULL
               : bind_value(batching->maker.out,
                            operator_step("list.repeat", batching->type, batching->maker.location,
                                          batching->operands, NO_ATTRIBUTES));
}

static Expr *batch_assert(Batching *batching) {
    Expr *assertion = duplicate(batching->use, sizeof *assertion);
    assertion->operands = (Exprs){0};
    PUSH(assertion->operands,
         make_operator(batching->maker, "all", batching->operands, NO_ATTRIBUTES));
    return bind_value(batching->maker.out, assertion);
}

static const Operator rows[] = {
    {
        .name = "list.length",
        .help = "list.length(xs): the number of items",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        .signature = "fn [A](List[A]) -> int32",
        .evaluate = evaluate_length,
        .batch = batch_list,
    },
    {
        .name = "list.nth",
        .help = "list.nth(xs, n): item n, counting from 0",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .signature = "fn [A](List[A], int32) -> A",
        .evaluate = evaluate_nth,
        .batch = batch_list,
    },
    {
        .name = "list.update",
        .help = "list.update(xs, n, item): the list with item n replaced",
        .style = OPERANDS_VALUES,
        ARGUMENTS(3),
        .signature = "fn [A](List[A], int32, A) -> List[A]",
        .evaluate = evaluate_update,
    },
    {
        .name = "list.concat",
        .help = "list.concat(xs, ys): the items of xs, then those of ys",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .signature = "fn [A](List[A], List[A]) -> List[A]",
        .evaluate = evaluate_concat,
        .batch = batch_list,
    },
    {
        .name = "list.slice",
        .help = "list.slice(xs, begin, end): the items that Python's xs[begin:end] has",
        .style = OPERANDS_VALUES,
        ARGUMENTS(3),
        .traits = TRAIT_TOTAL,
        .signature = "fn [A](List[A], int64, int64) -> List[A]",
        .evaluate = evaluate_slice,
        .batch = batch_list,
    },
    {
        .name = "list.rev",
        .help = "list.rev(xs): the items in reverse order",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        .signature = "fn [A](List[A]) -> List[A]",
        .evaluate = evaluate_rev,
        .batch = batch_list,
    },
    {
        .name = "list.repeat",
        .help = "list.repeat(item, n): a list of n times the item",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .signature = "fn [A](A, int32) -> List[A]",
        .evaluate = evaluate_repeat,
        .batch = batch_repeat,
    },
    {
        .name = "list.unwrap",
        .help = "list.unwrap(slots): what a tensor array's slots hold; for the prelude alone",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .signature = "fn [A, B](List[A]) -> List[B]",
        .traits = TRAIT_PRELUDE_ONLY,
        .evaluate = evaluate_unwrap,
    },
    {
        .name = "assert",
        .help = "assert(condition): stops the program with the message unless the condition holds",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .signature = "fn (bool) -> ()",
        .traits = TRAIT_EFFECT,
        ATTRIBUTES(Assert, assert_specs),
        .evaluate = evaluate_assert,
        .batch = batch_assert,
    },
    {
        .name = "print",
        .help = "print(value): shows any value, for debugging, and gives ()",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .signature = "fn [A](A) -> ()",
        .traits = TRAIT_EFFECT | TRAIT_OUTPUT,
        ATTRIBUTES(Print, print_specs),
        .evaluate = evaluate_print,
    },
};

const Family values_family = {rows, COUNT_OF(rows)};
