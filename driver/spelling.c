#include "driver/spelling.h"

#include "base/error.h"
#include "runtime/list.h"

// A list is cut into bindings of this many items, well below the parser's limit.
enum { ITEMS_PER_BINDING = 32 };

static Expr *named_call(const Speller *speller, const char *name, Exprs arguments) {
    Expr *callee = expr_new(EXPR_NAME, speller->place, NULL);
    callee->name = name;
    if (!arguments.count)
        return callee;
    Expr *call = expr_with(EXPR_CALL, speller->place, NULL, 1, &callee);
    PUSH_ALL(call->operands, arguments);
    return call;
}

static Expr *named_part(Speller *speller, const void *address, Expr *value) {
    Variable *variable = variable_new(NULL, speller->place, NULL);
    PUSH(speller->bindings, (Binding){variable, value});
    map_set_address(&speller->made, address, variable);
    return expr_variable(variable, speller->place);
}

static Expr *spell(Speller *speller, Value value);

static Exprs value_exprs(Speller *speller, const Value *values, size_t count) {
    Exprs exprs = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(exprs, spell(speller, values[i]));
    return exprs;
}

static Expr *list_expr(Speller *speller, const List *list) {
    Exprs items = value_exprs(speller, list_to_array(list), list_length(list));
    Expr *rest = named_call(speller, "Nil", (Exprs){0});
    for (size_t i = items.count; i-- > 0;) {
        rest = named_call(speller, "Cons", (Exprs){(Expr *[]){items.items[i], rest}, 2, 2});
        if (i && i % ITEMS_PER_BINDING == 0)
            rest = named_part(speller, rest, rest);
    }
    return rest;
}

// A data value with fields gets a name, so one that shares its parts is written once.
static Expr *spell(Speller *speller, Value value) {
    guard_stack(NOWHERE);
    Variable *made = value_is_tensor(value) ? NULL : map_get_address(&speller->made, value.ref);
    if (made)
        return expr_variable(made, speller->place);
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: return expr_constant(value, speller->place);
    case VALUE_TUPLE: {
        Exprs fields = value_exprs(speller, value.tuple->fields, value.tuple->count);
        return expr_with(EXPR_TUPLE, speller->place, NULL, fields.count, fields.items);
    }
    case VALUE_DATA: {
        const DataTag *tag = value.data->tag;
        Expr *call = named_call(speller, tag->name,
                                value_exprs(speller, value.data->fields, tag->field_count));
        return tag->field_count ? named_part(speller, value.data, call) : call;
    }
    case VALUE_LIST:
        return value.list ? named_part(speller, value.list, list_expr(speller, value.list))
                          : list_expr(speller, NULL);
    case VALUE_REF: {
        Expr *content = spell(speller, *value.ref);
        return named_part(speller, value.ref,
                          expr_with(EXPR_REF_NEW, speller->place, NULL, 1, &content));
    }
    case VALUE_CLOSURE: break;
    }
    UNREACHABLE();
}

typedef struct Visit {
    Value value;
    bool has_named_parts;
} Visit;

// Data may be a million deep, so its innermost parts get their names first.
Expr *spell_value(Speller *speller, Value value) {
    VECTOR(Visit) visits = {0};
    PUSH(visits, (Visit){value, false});
    while (visits.count) {
        Visit visit = POP(visits);
        size_t count = value_part_count(visit.value);
        if (!count || map_get_address(&speller->made, visit.value.ref))
            continue;
        if (visit.has_named_parts) {
            spell(speller, visit.value);
            continue;
        }
        if (visit.value.kind != VALUE_TUPLE) // which gets no name
            PUSH(visits, (Visit){visit.value, true});
        const Value *parts = value_parts(visit.value);
        while (count)
            PUSH(visits, (Visit){parts[--count], false});
    }
    return spell(speller, value);
}
