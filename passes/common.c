// Finding a step that has been evaluated before, by a string that spells all that decides its
// value.
#include "passes/common.h"

#include "passes/copy.h"
#include "passes/effects.h"
#include "passes/normalise.h"
#include "passes/operators.h"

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

static void add_attribute_value(Text *key, const AttributeValue *value) {
    add_number(key, value->kind);
    switch (value->kind) {
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_OPAQUE: break;
    case ATTRIBUTE_BOOL:
    case ATTRIBUTE_INTEGER:
    case ATTRIBUTE_REAL: add_number(key, value->integer); break;
    case ATTRIBUTE_STRING:
        add_number(key, strlen(value->string));
        text_add(key, value->string);
        break;
    case ATTRIBUTE_LIST:
        add_number(key, value->list.count);
        EACH(i, value->list)
            add_attribute_value(key, &value->list.items[i]);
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
        text_add(&key, step->op.row->name);
        EACH(i, step->op.attributes) {
            text_add(&key, " ");
            text_add(&key, step->op.attributes.items[i].name);
            add_attribute_value(&key, &step->op.attributes.items[i].value);
        }
    } else {
        return NULL;
    }
    text_add(&key, "(");
    EACH(i, operands)
        add_atom(&key, operands.items[i]);
    return text_string(&key);
}

Variable *find_common(Map *seen, const Map *steps, const Scope *scope, const Expr *step,
                      Variable *variable) {
    const char *key = key_of(steps, step);
    if (!key)
        return variable;
    const Sighting *earlier = map_get(seen, key);
    if (earlier && !earlier->scope->is_closed)
        return earlier->variable;
    map_set(seen, key, NEW_WITH(Sighting, scope, variable));
    return variable;
}
