// Operators that make one function of another, such as `grad`, and the marks that steer them. The
// work is done by passes: passes/grad/ and passes/batch/vmap.c.
#include "ops/elements.h"
#include "runtime/list.h"

static Value evaluate_first(const void *settings, const Value *arguments) {
    (void)settings;
    return arguments[0];
}

static Value evaluate_nothing(const void *settings, const Value *arguments) {
    (void)settings, (void)arguments;
    return value_unit();
}

static Value evaluate_never(const void *settings, const Value *arguments) {
    (void)settings, (void)arguments;
    UNREACHABLE();
}

static void rule_seed(Call *call) {
    const Tensor *result = call->operands[0];
    if (!dtype_is_float(result->dtype) || result->rank > 0)
        fail(NOWHERE, "the function must give a float scalar, not %s%s; %s",
             dtype_name(result->dtype),
             result->rank > 0 ? string_format(" of shape %s", shape_text(operand_shape(call, 0)))
                              : "",
             result->rank > 0 ? "sum it, or use vjp" : "cast it");
    give(call, result->dtype, (Shape){0});
}

static void compute_seed(const Call *call, Tensor *result) {
    (void)call;
    set_real(result, 0, 1);
}

static void rule_cotangent(Call *call) {
    Shape result = operand_shape(call, 0), given = operand_shape(call, 1);
    if (has_rank(result) && has_rank(given) && shapes_differ(result, given))
        fail(NOWHERE, "a cotangent has shape %s, but its value has shape %s", shape_text(given),
             shape_text(result));
    give(call, operand_dtype(call, 1), has_rank(result) ? result : given);
}

// clang-format off
#define TRANSFORM_ROW(name_, gives, ...)                                                           \
    {.name = name_, .help = name_ "(f): " gives, .style = OPERANDS_VALUES, ARGUMENTS(1), __VA_ARGS__}
// clang-format on

static const Operator rows[] = {
    TRANSFORM_ROW("grad",
                  "the function that gives (f's result, (its gradient for each parameter, ...))",
                  .definition = "vjp.at(fn (%x) { let %y = %f(%x); (%y, grad.seed(%y)) }, %xs)"),
    TRANSFORM_ROW("vjp", "grad for any result, whose cotangent is one more argument",
                  .definition = "vjp.at(fn (%x) { (%f(%x), %d) }, %xs)", .takes_cotangent = true),
    TRANSFORM_ROW("checkpoint", "f, which a gradient runs again in place of storing its steps",
                  .definition = "checkpoint.at(fn (%x) { %f(%x) }, %xs)"),
    TRANSFORM_ROW(
        "vmap", "the function that applies f to the rows of its arguments, and stacks the results",
        .definition =
            "let %first = tuple.reduce(fn (%a, %b) { %a }, %xs, sequences=\"each argument\");"
            "tuple.map(fn (%ys) { reshape_like(%ys, %first, lhs_end=1, rhs_end=1) },"
            " @scan(fn (%none, %row) { vmap.row(); ((), %f(%row)) }, (), %xs).1)"),
    {
        .name = "stop_gradient",
        .help = "stop_gradient(value): the value, which a gradient takes for a constant",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .signature = "fn [A](A) -> A",
        .traits = TRAIT_TOTAL,
        .mark = MARK_STOP,
        .evaluate = evaluate_first,
    },
    {
        .name = "custom_gradient",
        .help =
            "custom_gradient(value, inputs, back): the value; back(its cotangent) gives that of "
            "the inputs",
        .style = OPERANDS_VALUES,
        ARGUMENTS(3),
        .signature = "fn [A, B](A, B, fn (A) -> B) -> A",
        .traits = TRAIT_TOTAL,
        .mark = MARK_CUSTOM,
        .evaluate = evaluate_first,
    },
};

const Family transforms_family = {rows, COUNT_OF(rows)};

// ---- What those are made of, and what the passes make of them

static Value evaluate_unstack(const void *settings, const Value *arguments) {
    (void)settings;
    const Tensor *whole = value_to_tensor(arguments[0]);
    if (!whole->shape[0])
        return value_list(NULL);
    // A table's memory must last, and its rows are shown to others as the run's own.
    if (tensor_is_borrowed(whole) || whole->buffer->owner != memory_owner() || whole->derived)
        whole = tensor_copy(whole);
    ValueLayout *layout =
        NEW_WITH(ValueLayout, LAYOUT_TENSOR,
                 .tensor = {whole->dtype, whole->rank - 1, whole->count / whole->shape[0],
                            .shape = whole->shape + 1});
    void **columns = NEW_WITH(void *, whole->data);
    return value_list(list_from_rows((Rows){layout, columns, 0, whole->shape[0], 1}));
}

static Expr *batch_unstack(Batching *batching) {
    Maker maker = batching->maker;
    Expr *steps = make_moved_axis(maker, batching->operands.items[0], 1, 0);
    return bind_value(maker.out, operator_step("list.unstack", batching->type, maker.location,
                                               OPERANDS(steps), NO_ATTRIBUTES));
}

static Value evaluate_split_like(const void *settings, const Value *arguments) {
    (void)settings;
    const Tensor *whole = value_to_tensor(arguments[0]);
    int64_t count = list_length(arguments[1].list), done = 0;
    Value *pieces = list_to_array(arguments[1].list);
    for (int64_t i = 0; i < count; i++) {
        const Tensor *like = value_to_tensor(pieces[i]);
        pieces[i] = value_tensor(tensor_view(whole, done, like->rank, like->shape));
        done += like->count;
    }
    return value_list(list_from_array(pieces, count));
}

static const Tensor *share_as_weight(const Call *call, const Tensor *wanted) {
    (void)wanted;
    return tensor_as_constant(call->operands[0]);
}

static void compute_cotangent(const Call *call, Tensor *result) {
    copy_run(result, 0, call->operands[1], 0, result->count);
}

static Node *lower_cotangent(const Call *call) { return call->nodes[1]; }

static const Operator internal_rows[] = {
    {
        .name = "vjp.at",
        .help = "vjp.at(f, x): for f(x) = (y, its cotangent), (y, that of x)",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .signature = "fn [A, B](fn (A) -> (B, B), A) -> (B, A)",
        .traits = TRAIT_EFFECT,
        .mark = MARK_VJP,
        .evaluate = evaluate_never,
    },
    {
        .name = "checkpoint.at",
        .help = "checkpoint.at(f, x): f(x)",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .signature = "fn [A, B](fn (A) -> B, A) -> B",
        .traits = TRAIT_EFFECT,
        .mark = MARK_CHECKPOINT,
        .evaluate = evaluate_never,
    },
    {
        .name = "vmap.row",
        .help = "vmap.row(): lets a loop's iterations run side by side",
        .style = OPERANDS_VALUES,
        .signature = "fn () -> ()",
        .traits = TRAIT_EFFECT,
        .mark = MARK_ROW,
        .evaluate = evaluate_nothing,
    },
    {
        .name = "grad.seed",
        .help = "grad.seed(y): 1, for a float scalar",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_SHAPE_ONLY,
        .rule = rule_seed,
        .compute = compute_seed,
    },
    {
        .name = "list.unstack",
        .help = "list.unstack(data): the rows, as a list",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        .evaluate = evaluate_unstack,
        .batch = batch_unstack,
    },
    {
        .name = "list.split_like",
        .help = "list.split_like(data, pieces): undoes list.concatenate(pieces)",
        .style = OPERANDS_VALUES,
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        .evaluate = evaluate_split_like,
    },
    {
        .name = "as_weight",
        .help =
            "as_weight(data): the same tensor, which products may pack once as they do a constant",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_same_type,
        .compute = compute_same_elements,
        .share = share_as_weight,
        .derivative = "%d",
    },
    {
        .name = "closure.cast",
        .help = "closure.cast(value): the data that stands for a function, as either of the two",
        .style = OPERANDS_VALUES,
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        .evaluate = evaluate_first,
    },
    {
        .name = "cotangent",
        .help =
            "cotangent(value, given): what a program has given, which must have the value's shape",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL,
        .rule = rule_cotangent,
        .compute = compute_cotangent,
        .lower = lower_cotangent,
        .derivative = "((), %d)",
    },
};

const Family gradient_family = {internal_rows, COUNT_OF(internal_rows)};
