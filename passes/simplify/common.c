// Finding a step that has been evaluated before, by a string that spells all that decides its
// value.
#include "passes/simplify/common.h"

#include "ops/contents.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"

typedef struct Sighting {
    const Scope *scope;
    Variable *variable;
} Sighting;

// Seven bits a byte, none of them zero, and then a comma.
static void add_number(Text *key, uint64_t number) {
    char bytes[11];
    size_t length = 0;
    for (; number; number >>= 7)
        bytes[length++] = (char)(number | 0x80);
    bytes[length++] = ',';
    text_add_bytes(key, bytes, length);
}

static void add_atom(Text *key, const Expr *atom) {
    bool is_constant = atom->kind == EXPR_CONSTANT;
    bool is_scalar = is_constant && atom->constant.kind == VALUE_SCALAR;
    add_number(key, is_scalar ? atom->constant.dtype : DTYPE_COUNT);
    add_number(key, is_constant ? (uint64_t)atom->constant.scalar.integer // or the value's address
                                : (uintptr_t)referent(atom));
}

static void add_numbers(Text *key, size_t count, const int64_t *numbers) {
    add_number(key, count);
    for (size_t i = 0; i < count; i++)
        add_number(key, (uint64_t)numbers[i]);
}

// Settings are decoded, so a default that is written out is the same as one that is not.
static void add_setting(Text *key, SettingKind kind, const void *setting) {
    const Integers *integers = setting;
    const OptionalInteger *integer = setting;
    const OptionalDType *dtype = setting;
    const char *const *string = setting;
    int64_t bits;
    switch (kind) {
    case SETTING_IGNORED: break;
    case SETTING_FLAG: add_number(key, *(const bool *)setting); break;
    case SETTING_INTEGER:
    case SETTING_REAL: add_numbers(key, 1, memcpy(&bits, setting, sizeof bits)); break;
    case SETTING_OPTIONAL_INTEGER: add_numbers(key, integer->is_given, &integer->value); break;
    case SETTING_STRING:
        text_format(key, "%zu,%s", *string ? strlen(*string) : 0, *string ? *string : "");
        break;
    case SETTING_CHOICE: add_number(key, *(const unsigned *)setting); break;
    case SETTING_DTYPE: add_number(key, *(const DType *)setting); break;
    case SETTING_OPTIONAL_DTYPE:
        add_number(key, dtype->is_given ? dtype->value : DTYPE_COUNT);
        break;
    case SETTING_INTEGERS:
        add_number(key, integers->is_given + integers->is_list);
        add_numbers(key, integers->count, integers->items);
        break;
    case SETTING_PAIRS:
        add_numbers(key, 2 * ((const Pairs *)setting)->count,
                    (const int64_t *)((const Pairs *)setting)->items);
        break;
    }
}

// NULL for a step that is not worth sharing. Tuples stay beside the operators that take them.
static const char *key_of(const Map *steps, const Expr *step) {
    Text key = {0};
    Exprs operands = step->operands;
    if (step->kind == EXPR_FIELD) {
        add_number(&key, step->field);
    } else if (step->kind == EXPR_OPERATOR && is_repeatable(step)) {
        OperandStyle style = step->op.row->style;
        const Expr *tuple = style == OPERANDS_TUPLE ? step_of(steps, operands.items[0]) : NULL;
        if (tuple && tuple->kind == EXPR_TUPLE)
            operands = tuple->operands;
        else if (style != OPERANDS_TENSORS)
            return NULL;
        const Operator *row = step->op.row;
        add_number(&key, (uintptr_t)row);
        for (size_t i = 0; i < row->attribute_count; i++)
            add_setting(&key, row->attributes[i].kind,
                        (const char *)step->op.settings + row->attributes[i].offset);
    } else {
        return NULL;
    }
    text_add(&key, "(");
    EACH(i, operands)
        add_atom(&key, operands.items[i]);
    return text_string(&key);
}

// Integers that are the same Sizes are equal, however they were computed: `n + 1 - 1` is `n`.
static const char *key_of_contents(const Variable *variable) {
    const Tensor *contents = variable->contents;
    for (int64_t i = 0; i < contents->count; i++)
        if (contents_at(contents, i) == SIZE_OPAQUE)
            return NULL;
    Text key = {0};
    add_numbers(&key, 2, (int64_t[]){variable->type->tensor.dtype, contents->rank});
    add_numbers(&key, (size_t)contents->count, contents->data);
    return text_string(&key);
}

static Variable *seen_as(const Map *seen, const char *key) {
    const Sighting *earlier = key ? map_get(seen, key) : NULL;
    return earlier && !earlier->scope->is_closed ? earlier->variable : NULL;
}

// In a loop, the size of the state must not stand for that of an input. What follows from the input
// could then no longer be hoisted or batched.
Variable *find_common(Map *seen, const Map *steps, const Scope *scope, const Expr *step,
                      Variable *variable) {
    const char *contents = variable->contents ? key_of_contents(variable) : NULL;
    const char *key = key_of(steps, step);
    Variable *earlier = seen_as(seen, contents);
    earlier = earlier ? earlier : seen_as(seen, key);
    if (earlier)
        return earlier;
    if (key)
        map_set(seen, key, NEW_WITH(Sighting, scope, variable));
    if (contents && !scope->may_repeat)
        map_set(seen, contents, NEW_WITH(Sighting, scope, variable));
    return variable;
}
