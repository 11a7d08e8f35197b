#include "tests/support/operators.h"

#include "base/error.h"
#include "lang/parse/parser.h"
#include "runtime/list.h"

#include <ctype.h>
#include <stdlib.h>

// Reads up to and including the closing bracket.
static int read_numbers(const char **cursor, int64_t *numbers) {
    int count = 0;
    for (++*cursor; **cursor != ')' && **cursor != ']'; *cursor += **cursor == ',') {
        char first = **cursor, *end = (char *)*cursor + 1;
        numbers[count++] = first == '?'     ? SIZE_UNKNOWN
                           : isalpha(first) ? size_symbol(first - 'a' + 1)
                                            : strtoll(*cursor, &end, 10);
        *cursor = end;
    }
    ++*cursor;
    return count;
}

static const Tensor *read_constant(const char **cursor) {
    int64_t numbers[RANK_LIMIT], count = 1;
    bool is_vector = *++*cursor == '[';
    if (is_vector)
        count = read_numbers(cursor, numbers);
    else
        numbers[0] = strtoll(*cursor, (char **)cursor, 10);
    Tensor *constant = tensor_new(DTYPE_INT64, is_vector, &count);
    memcpy(constant->data, numbers, tensor_bytes(constant));
    return constant;
}

static const Tensor *read_operand(const char **cursor) {
    if (**cursor == '=')
        return read_constant(cursor);
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT + 1);
    Tensor *operand = NEW_WITH(Tensor, .dtype = DTYPE_FLOAT32, .shape = shape);
    size_t length = strcspn(*cursor, "(*");
    dtype_find(string_copy(*cursor, length), &operand->dtype);
    *cursor += length;
    if (**cursor == '*') {
        operand->rank = RANK_UNKNOWN;
        ++*cursor;
    } else {
        operand->rank = read_numbers(cursor, shape);
    }
    return operand;
}

OperatorCall operator_call(const char *name, const char *operands, const char *attributes) {
    OperatorCall call = {.row = operator_find(name)};
    if (!call.row)
        fail(NOWHERE, "there is no operator %s", name);
    const char *text = string_format("%s(%s)", name, attributes);
    const Module *module = parse_module(source_new("call", text, strlen(text)));
    const Expr *written = module->definitions.items[0]->function->function.body;
    call.settings = operator_bind(call.row, written->attributes, written->location);
    for (const char *cursor = operands; *cursor; cursor += *cursor == ' ')
        PUSH(call.operands, read_operand(&cursor));
    return call;
}

Inference call_infer(const OperatorCall *call) {
    Inference inference = {.operands = call->operands.items, .operand_count = call->operands.count};
    operator_infer(call->row, call->settings, &inference);
    return inference;
}

// As in `2n+1`. The symbol 1 is `a`.
static void add_unknown(Text *out, Size size) {
    SizeTerms terms = size_terms(size);
    if (terms.factor > 1)
        text_format(out, "%lld", (long long)terms.factor);
    text_format(out, "%c", terms.symbol ? (int)('a' + terms.symbol - 1) : '?');
    if (terms.symbol && terms.constant)
        text_format(out, "+%lld", (long long)terms.constant);
}

static void add_shape(Text *out, const Tensor *tensor) {
    text_add(out, "(");
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = tensor->shape[axis];
        text_add(out, axis ? "," : "");
        if (size >= 0)
            text_format(out, "%lld", (long long)size);
        else
            add_unknown(out, size);
    }
    text_add(out, ")");
}

const char *inference_text(const Inference *inference) {
    Text text = {0};
    for (size_t i = 0; i < inference->result_count; i++) {
        const Tensor *result = &inference->results[i];
        text_add(&text, i ? " " : "");
        text_add(&text, result->dtype == DTYPE_FLOAT32 ? "" : dtype_name(result->dtype));
        if (result->rank == RANK_UNKNOWN)
            text_add(&text, "*");
        else
            add_shape(&text, result);
    }
    return text_string(&text);
}

void call_fill(OperatorCall *call) {
    EACH(i, call->operands) {
        const Tensor *operand = call->operands.items[i];
        if (operand->data)
            continue;
        Tensor *filled = tensor_new(operand->dtype, operand->rank, operand->shape);
        for (int64_t at = 0; at < filled->count; at++) {
            int64_t number = dtype_is_float(filled->dtype) ? at : at % 2;
            element_store(filled->dtype, filled->data, at,
                          element_from_integer(filled->dtype, number));
        }
        call->operands.items[i] = filled;
    }
}

Value call_apply(const OperatorCall *call) {
    size_t count = call->operands.count;
    Tuple *operands = tuple_new(count, NULL);
    EACH(i, call->operands)
        operands->fields[i] = value_tensor(call->operands.items[i]);
    if (call->row->style == OPERANDS_TENSORS)
        return operator_apply(call->row, call->settings, operands->fields, count);
    Value whole = call->row->style == OPERANDS_TUPLE
                      ? value_tuple(operands)
                      : value_list(list_from_array(operands->fields, (int64_t)count));
    return operator_apply(call->row, call->settings, &whole, 1);
}
