#include "frontend/converters/flow.h"

Wire join_outlines(const Conversion *node, const Wire *a, const Wire *b) {
    if (a->dtype != b->dtype || a->is_sequence != b->is_sequence)
        refuse(node, "one value is both %s%s and %s%s", a->is_sequence ? "a sequence of " : "",
               dtype_name(a->dtype), b->is_sequence ? "a sequence of " : "", dtype_name(b->dtype));
    Wire joined = outline_of(a->is_empty ? b : a);
    joined.is_optional = a->is_optional || b->is_optional;
    joined.is_empty = a->is_empty && b->is_empty && a->is_optional == b->is_optional;
    if (a->is_empty || b->is_empty)
        return joined;
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
    joined.rank = a->rank == b->rank ? a->rank : RANK_UNKNOWN;
    for (int axis = 0; axis < joined.rank; axis++)
        shape[axis] = a->shape[axis] == b->shape[axis] ? a->shape[axis] : SIZE_UNKNOWN;
    joined.shape = shape;
    return joined;
}

static bool same_outline(const Wire *a, const Wire *b) {
    return a->is_optional == b->is_optional && a->is_empty == b->is_empty && a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

static bool same_type(const Wire *a, const Wire *b) {
    bool is_same = a->is_optional == b->is_optional && a->rank == b->rank;
    for (int axis = 0; is_same && axis < a->rank; axis++)
        is_same = a->shape[axis] == b->shape[axis] || (a->shape[axis] < 0 && b->shape[axis] < 0);
    return is_same;
}

const Wire *widen(Conversion *node, const Wire *wire, const Wire *outline) {
    if (same_type(wire, outline))
        return wire;
    const char *text = !wire->is_empty ? wire->hole : wire->is_optional ? "None" : "Nil";
    if (outline->is_optional && !wire->is_optional)
        text = string_format("Some(%s)", text);
    return bind_wire(node->importer, outline_of(outline), expand(node, "%s", text), true);
}

const Wire *sole_element(Conversion *node, const Wire *wire, DType dtype) {
    if (wire->is_sequence || wire->is_optional || dtype_class(wire->dtype) != dtype_class(dtype))
        refuse(node, "a single %s is expected, not %s", dtype_name(dtype), dtype_name(wire->dtype));
    return cast_to(node, as_scalar(node, wire), dtype);
}

// One attempt at a loop's function. It assumes types for the states, and is made again with wider
// ones if the body gives a value that does not fit them.
typedef struct Draft {
    Conversion *node;
    const Loop *loop;
    Wire *outlines;         // of the states
    bool carries_condition; // else each iteration is taken to leave it as it was
    Iteration before, after;
} Draft;

static bool is_true(const Wire *wire) {
    return wire->constant && tensor_element(wire->constant, 0).integer;
}

static Wires copy_of(Wires wires) {
    Wires copy = {0};
    PUSH_ALL(copy, wires);
    return copy;
}

// Returns whether the iteration keeps what the draft assumes, and otherwise assumes less.
static bool draft_iteration(Draft *draft) {
    Importer *importer = draft->node->importer;
    const Loop *loop = draft->loop;
    draft->before =
        (Iteration){.index = parameter_wire(importer, (Wire){.dtype = DTYPE_INT64}, "iteration"),
                    .condition = loop->condition};
    if (draft->carries_condition)
        draft->before.condition = parameter_wire(importer, (Wire){.dtype = DTYPE_BOOL}, "goes_on");
    EACH(i, loop->states) {
        const Wire *state = parameter_wire(importer, draft->outlines[i], "state");
        for (int axis = 0; axis < state->rank && !loop->states.items[i]->is_empty; axis++)
            add_size_source(importer, state->shape[axis], loop->states.items[i]->shape[axis]);
        PUSH(draft->before.states, state);
    }
    draft->after = draft->before;
    draft->after.states = copy_of(draft->before.states);
    loop->write_iteration(draft->node, &draft->after, loop->context);

    bool holds = draft->carries_condition || draft->after.condition == loop->condition ||
                 is_true(draft->after.condition);
    draft->carries_condition |= !holds;
    EACH(i, loop->states) {
        Wire joined = join_outlines(draft->node, &draft->outlines[i], draft->after.states.items[i]);
        holds &= same_outline(&joined, &draft->outlines[i]);
        draft->outlines[i] = joined;
    }
    return holds;
}

static const Wire *sequence_parameter(Conversion *node, const Wire *item) {
    if (item->is_sequence || item->is_optional)
        refuse(node, "what a loop collects must be a tensor");
    Wire outline = outline_of_type(outline_type(item, NOWHERE));
    outline.is_sequence = true;
    return parameter_wire(node->importer, outline, "outputs");
}

static Expr *call_of(const Draft *draft, const Wire *function, const char *index,
                     const Wire *condition, Wires states, const char *sequences) {
    Text arguments = {0};
    if (draft->carries_condition)
        text_format(&arguments, ", %s", condition->hole);
    EACH(i, states)
        text_format(&arguments, ", %s",
                    widen(draft->node, states.items[i], &draft->outlines[i])->hole);
    return expand(draft->node, "%s(%s%s%s)", function->hole, index, text_string(&arguments),
                  sequences);
}

static Expr *test_of(const Draft *draft) {
    const Wire *count = draft->loop->count, *condition = draft->before.condition;
    const char *index = draft->before.index->hole;
    if (!count)
        return expand(draft->node, "%s", condition ? condition->hole : "True");
    if (!condition || is_true(condition))
        return expand(draft->node, "%s < %s", index, count->hole);
    return expand(draft->node, "%s < %s && %s", index, count->hole, condition->hole);
}

static Expr *function_of(const Draft *draft, Wires results, Expr *work) {
    Location place = draft->node->importer->place;
    Expr *expr = expr_new(EXPR_FUNCTION, place, NULL);
    Function *function = &expr->function;
    PUSH(function->parameters, draft->before.index->variable);
    if (draft->carries_condition)
        PUSH(function->parameters, draft->before.condition->variable);
    EACH(i, results)
        PUSH(function->parameters, results.items[i]->variable);
    Wire tuple = outline_of_tuple(results);
    function->result = outline_type(&tuple, place);
    Expr *arms[] = {test_of(draft), work, expand(draft->node, "%s", tuple_text(results))};
    function->body = expr_with(EXPR_IF, place, NULL, COUNT_OF(arms), arms);
    return expr;
}

// A state that only starts as an optional ends with the type that the iterations give it.
static Wires last_values(const Draft *draft, const Wire *end) {
    Wires values = {0}, states = draft->after.states;
    for (size_t i = 0; i < end->field_count; i++)
        PUSH(values, i < states.count && !states.items[i]->is_optional
                         ? content_of(draft->node, end->fields[i])
                         : end->fields[i]);
    return values;
}

// NULL if the body declares none.
static const Onnx__Shape *declared_shape(const Draft *draft, size_t output) {
    const Onnx__Graph *body = draft->loop->body;
    const Onnx__Type *type =
        body ? body->output[body->n_output - draft->after.outputs.count + output]->type : NULL;
    const Onnx__Shape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
    return shape && shape->n_dim < RANK_LIMIT ? shape : NULL;
}

// 0 if it is not known.
static int64_t declared_size(const Onnx__Shape *shape, int axis) {
    return shape->dim[axis]->dim_value > 0 ? shape->dim[axis]->dim_value : 0;
}

// If the items' rank is unknown, stacking none of them gives shape (0). This adds the axes that the
// body declares, as in (0, 3, 4).
static const Wire *with_declared_axes(Conversion *node, const Wire *stack,
                                      const Onnx__Shape *declared) {
    Ints sizes = {0};
    for (int axis = 0; axis < (int)declared->n_dim; axis++)
        PUSH(sizes, declared_size(declared, axis));
    return emit(node,
                "let $shape = %s; let $added = where($shape[0] == 0i64, %zui64, 0i64);"
                "dyn.reshape(%s, concatenate(($shape, %s[:($added)])), allowzero=True)",
                shape_hole(node, stack), sizes.count, stack->hole, ints_hole(node, sizes));
}

// A stack of no items has 0 for each size that their type does not have. This puts in the sizes
// that `item`, the output of an iteration, would have had, or failing that the declared ones.
static const Wire *with_item_sizes(Conversion *node, const Wire *stack, const Wire *item,
                                   const Onnx__Shape *declared, int64_t latest_in_scope) {
    if (item->rank < 0)
        return declared ? with_declared_axes(node, stack, declared) : stack;
    const char *length = size_hole(node, stack, 0);
    Strings sizes = {0};
    PUSH(sizes, length);
    bool is_changed = false, is_declared = declared && (int)declared->n_dim == item->rank;
    for (int axis = 0; axis < item->rank; axis++) {
        PUSH(sizes, size_hole(node, stack, axis + 1));
        if (item->shape[axis] >= 0)
            continue;
        const char *size = traced_size(node, item->shape[axis], latest_in_scope);
        if (!size && is_declared && declared_size(declared, axis))
            size = number(node, declared_size(declared, axis));
        if (size)
            LAST(sizes) = emit(node, "where(%s == 0i64, %s, %s)", length, size, LAST(sizes))->hole;
        is_changed |= size != NULL;
    }
    return is_changed ? reshape_to(node, stack, sizes) : stack;
}

static const Wire *stack_of(const Draft *draft, const Wire *sequence, size_t output,
                            int64_t latest_in_scope) {
    Conversion *node = draft->node;
    Ints is_reversed = draft->loop->is_reversed, count;
    bool keeps_order = output < is_reversed.count && is_reversed.items[output];
    const Wire *item = draft->after.outputs.items[output];
    const Wire *stack =
        emit(node, keeps_order ? "list.stack(%s)" : "list.stack(list.rev(%s))", sequence->hole);
    bool always_runs = constant_ints(draft->loop->count, &count) && count.items[0] > 0 &&
                       (!draft->loop->condition || is_true(draft->loop->condition));
    if (!always_runs)
        stack = with_item_sizes(node, stack, item, declared_shape(draft, output), latest_in_scope);
    for (int axis = 0; axis < item->rank; axis++)
        add_size_source(node->importer, stack->shape[axis + 1], item->shape[axis]);
    return stack;
}

Wires write_loop(Conversion *node, Loop loop) {
    Importer *importer = node->importer;
    Draft draft = {.node = node, .loop = &loop, .outlines = NEW_ARRAY(Wire, loop.states.count)};
    EACH(i, loop.states)
        draft.outlines[i] = outline_of(loop.states.items[i]);
    int64_t latest_in_scope = latest_symbol(importer);
    Bindings outer = open_block(importer);
    while (!draft_iteration(&draft))
        open_block(importer);

    Wires results = copy_of(draft.before.states), outlines = {0};
    EACH(i, loop.states)
        PUSH(outlines, &draft.outlines[i]);
    Text longer = {0}, empty = {0};
    EACH(i, draft.after.outputs) {
        const Wire *output = draft.after.outputs.items[i];
        PUSH(results, sequence_parameter(node, output));
        Wire outline = outline_of(LAST(results));
        PUSH(outlines, duplicate(&outline, sizeof outline));
        text_format(&longer, ", Cons(%s, %s)", output->hole, LAST(results)->hole);
        text_add(&empty, ", Nil");
    }
    Wire *function = parameter_wire(importer, outline_of_tuple((Wires){0}), "loop");
    function->variable->type = NULL;
    Expr *next = call_of(&draft, function, string_format("%s + 1i64", draft.before.index->hole),
                         draft.after.condition, draft.after.states, text_string(&longer));
    Expr *value = function_of(&draft, results, close_block(importer, outer, next));
    PUSH(importer->bindings, (Binding){function->variable, value});
    Expr *first =
        call_of(&draft, function, "0i64", loop.condition, loop.states, text_string(&empty));
    const Wire *end = bind_wire(importer, outline_of_tuple(outlines), first, false);
    Wires values = last_values(&draft, end);
    for (size_t i = loop.states.count; loop.stacks && i < values.count; i++)
        values.items[i] = stack_of(&draft, values.items[i], i - loop.states.count, latest_in_scope);
    return values;
}

const Wire *content_of(Conversion *node, const Wire *wire) {
    return wire->is_optional ? emit(node, "match? (%s) { Some($content) => $content }", wire->hole)
                             : wire;
}

const Wire *in_order(Conversion *node, const Wire *sequence) {
    return emit(node, "list.rev(%s)", sequence->hole);
}
