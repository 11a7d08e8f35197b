#include "interp/debug.h"

#include "lang/print/printer.h"
#include "ops/operator.h"
#include "runtime/list.h"
#include "runtime/show/show.h"

#include <math.h>

enum {
    INDENT_LIMIT = 30,   // deeper calls show their depth as a number
    OUTLINE_DEPTH = 3,   // of tuples and constructors
    OUTLINE_FIELDS = 8,  // of each of those; also the operands and arguments that get a note
    CONTENT_BYTES = 160, // of a value in a note
};

// The newest call of a user's function, as one of the interpreter's frames sees it.
typedef struct TracedCall {
    const Function *function;
    const Value *arguments;
    size_t depth; // from 1
    bool is_own;  // the call was made in this frame, and not in one of its callers
} TracedCall;

typedef struct Debugger {
    Observer observer;
    Debugging wishes;
    VECTOR(TracedCall) frames;
} Debugger;

// ---- Values on one line

static void outline(Text *out, Value value, int depth);

static void outline_fields(Text *out, const Value *fields, size_t count, int depth) {
    text_add(out, "(");
    for (size_t i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (i == OUTLINE_FIELDS || depth == OUTLINE_DEPTH) {
            text_add(out, "...");
            break;
        }
        outline(out, fields[i], depth + 1);
    }
    text_add(out, ")");
}

// Scalars by their values, tensors by their types, and lists by their lengths.
static void outline(Text *out, Value value, int depth) {
    switch (value.kind) {
    case VALUE_SCALAR: show_value(out, value); break;
    case VALUE_TENSOR: print_type(out, type_of_value(value)); break;
    case VALUE_TUPLE: outline_fields(out, value.tuple->fields, value.tuple->count, depth); break;
    case VALUE_DATA:
        text_add(out, value.data->tag->name);
        if (value.data->tag->field_count)
            outline_fields(out, value.data->fields, value.data->tag->field_count, depth);
        break;
    case VALUE_LIST: text_format(out, "<list of %lld>", (long long)list_length(value.list)); break;
    case VALUE_CLOSURE: text_add(out, "<function>"); break;
    case VALUE_REF: text_add(out, "<reference>"); break;
    }
}

// The start of its printed form, behind a tensor's type.
static const char *contents(Value value) {
    Text whole = {0}, line = {0};
    if (value.kind == VALUE_TENSOR)
        text_format(&whole, "%s ", type_string(type_of_value(value)));
    show_value(&whole, value);
    const char *next = text_string(&whole);
    for (; *next && line.length < CONTENT_BYTES; next++)
        if (!strchr(" \n", *next) || !line.length || !strchr(" [", line.bytes[line.length - 1]))
            text_add_bytes(&line, *next == '\n' ? " " : next, 1);
    return string_format("%s%s", text_string(&line), *next ? "..." : "");
}

static const char *parameter_name(const Function *function, size_t index) {
    const char *name = function->parameters.items[index]->name;
    return name ? name_string('%', name) : "_";
}

// ---- Calls

static Text start_line(TracedCall frame, const char *arrow) {
    Text line = {0};
    text_repeat(&line, ' ', 2 * (frame.depth > INDENT_LIMIT ? INDENT_LIMIT : frame.depth - 1));
    if (frame.depth > INDENT_LIMIT)
        text_format(&line, "[%zu] ", frame.depth);
    text_format(&line, "%s %s", arrow, frame.function->name);
    return line;
}

static void show_call(const Debugger *debugger, TracedCall frame, bool is_tail) {
    Text line = start_line(frame, is_tail ? "=>" : "->");
    text_add(&line, "(");
    EACH(i, frame.function->parameters) {
        text_format(&line, "%s%s = ", i ? ", " : "", parameter_name(frame.function, i));
        outline(&line, frame.arguments[i], 0);
    }
    text_add(&line, ")\n");
    debugger->wishes.show_line(text_string(&line));
}

static void enter(Observer *self, const Function *function, const Value *arguments, bool is_tail) {
    Debugger *debugger = (Debugger *)self;
    if (!is_tail) {
        PUSH(debugger->frames, debugger->frames.count ? LAST(debugger->frames) : (TracedCall){0});
        LAST(debugger->frames).is_own = false;
    }
    if (!function->name)
        return;
    TracedCall *frame = &LAST(debugger->frames);
    bool replaces_call = frame->is_own;
    *frame = (TracedCall){function, arguments, frame->depth + !replaces_call, true};
    if (debugger->wishes.show_line)
        show_call(debugger, *frame, replaces_call);
}

static void leave(Observer *self, Value result) {
    Debugger *debugger = (Debugger *)self;
    TracedCall frame = POP(debugger->frames);
    if (!frame.is_own || !debugger->wishes.show_line)
        return;
    Text line = start_line(frame, "<-");
    text_add(&line, " = ");
    outline(&line, result, 0);
    text_add(&line, "\n");
    debugger->wishes.show_line(text_string(&line));
}

// ---- NaNs

// The place of the first one, or -1.
static int64_t find_nan(const Tensor *tensor) {
    for (int64_t i = 0; dtype_is_float(tensor->dtype) && i < tensor->count; i++)
        if (isnan(element_to_double(tensor->dtype, tensor_element(tensor, i))))
            return i;
    return -1;
}

// Of what operators take and give: tensors, and tuples and lists of them.
static bool holds_nan(const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Value *value = &values[i];
        Tensor scalar;
        if (value_is_tensor(*value) ? find_nan(value_peek_tensor(value, &scalar)) >= 0
                                    : holds_nan(value_parts(*value), value_part_count(*value)))
            return true;
    }
    return false;
}

// The element that broadcasting puts at `indices` of a result of that rank.
static Element element_at(const Tensor *operand, const int64_t *indices, int rank) {
    int64_t place = 0;
    for (int axis = 0; axis < operand->rank; axis++)
        place = place * operand->shape[axis] +
                (operand->shape[axis] == 1 ? 0 : indices[rank - operand->rank + axis]);
    return tensor_element(operand, place);
}

// " at [0, 2], from -1.0"
static const char *describe_element(const Expr *call, const Value *operands, Value result) {
    if (!value_is_tensor(result))
        return "";
    Text text = {0};
    Tensor scalar;
    const Tensor *tensor = value_peek_tensor(&result, &scalar);
    int rank = tensor->rank;
    int64_t indices[RANK_LIMIT] = {0}, place = find_nan(tensor);
    for (int axis = rank; axis-- > 0; place /= tensor->shape[axis])
        indices[axis] = place % tensor->shape[axis];
    for (int axis = 0; axis < rank; axis++)
        text_format(&text, "%s%lld%s", axis ? ", " : " at [", (long long)indices[axis],
                    axis == rank - 1 ? "]" : "");
    for (size_t i = 0; call->op.row->scalar != SCALAR_NONE && i < call->operands.count; i++) {
        const Tensor *operand = value_peek_tensor(&operands[i], &scalar);
        text_add(&text, i ? " and " : " from ");
        show_element(&text, operand->dtype, element_at(operand, indices, rank));
    }
    return text_string(&text);
}

static Value apply_checking_nan(Observer *self, const Expr *call, Location blame,
                                const Value *operands) {
    size_t count = call->operands.count;
    Value result = operator_apply(call->op.row, call->op.settings, operands, count);
    if (call->op.row->style == OPERANDS_VALUES || !holds_nan(&result, 1) ||
        holds_nan(operands, count))
        return result;
    Error *error = error_new(blame, "%s makes a NaN%s", call->op.name,
                             describe_element(call, operands, result));
    for (size_t i = 0; i < count && i < OUTLINE_FIELDS; i++)
        error_note(error, NOWHERE, "operand %zu is %s", i + 1, contents(operands[i]));
    TracedCall frame = LAST(((Debugger *)self)->frames);
    for (size_t i = 0; frame.function && i < frame.function->parameters.count; i++)
        error_note(error, NOWHERE, "%s was called with %s = %s", frame.function->name,
                   parameter_name(frame.function, i), contents(frame.arguments[i]));
    raise_error(error);
}

Value interpret_debugging(const Definition *entry, const Value *arguments, Stop *stop,
                          Debugging debugging) {
    Debugger debugger = {{enter, leave, debugging.checks_nan ? apply_checking_nan : NULL},
                         .wishes = debugging};
    return interpret_observed(entry, arguments, stop, &debugger.observer);
}
