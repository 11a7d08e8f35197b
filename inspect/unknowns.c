#include "inspect/unknowns.h"

#include "lang/print/printer.h"

enum { MOST_HOLDERS = 8, QUOTE_BYTES = 48 };

// One place that introduced a `?`, and the values whose types have that `?`.
typedef struct Unknown {
    Location origin;
    Text holders;
    size_t holder_count;
    const char *last_holder; // it is always shown, since the result comes last
} Unknown;

typedef struct UnknownIndex {
    VECTOR(Unknown *) unknowns;
    Map by_origin;
} UnknownIndex;

static const char *key_of(Location place) {
    return place.source ? place.source->text + place.offset : "";
}

static void add_holder(UnknownIndex *found, Location origin, const char *holder) {
    const char *key = key_of(origin);
    Unknown *unknown = map_get_address(&found->by_origin, key);
    if (!unknown) {
        unknown = NEW_WITH(Unknown, .origin = origin, .last_holder = "");
        map_set_address(&found->by_origin, key, unknown);
        PUSH(found->unknowns, unknown);
    }
    if (string_equal(unknown->last_holder, holder))
        return;
    unknown->last_holder = holder;
    if (unknown->holder_count++ < MOST_HOLDERS)
        text_format(&unknown->holders, "%s%s", unknown->holders.length ? ", " : "", holder);
}

// `name` is that of the value, with the fields that lead to `type`.
static void index_type(UnknownIndex *found, const Type *type, const char *name) {
    if (type->kind == TYPE_TENSOR && type->tensor.rank == RANK_UNKNOWN)
        add_holder(found, type->location, string_format("the rank of %s", name));
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        Dim dim = type->tensor.dims[axis];
        if (dim.size < 0 && !dim.name)
            add_holder(found, dim.origin, string_format("axis %d of %s", axis, name));
    }
    EACH(i, type->parts)
        index_type(found, type->parts.items[i],
                   type->kind == TYPE_TUPLE ? string_format("%s.%zu", name, i) : name);
}

static bool has_unknown_from(const Type *type, const char *origin) {
    if (type->kind == TYPE_TENSOR && type->tensor.rank == RANK_UNKNOWN)
        return key_of(type->location) == origin;
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++)
        if (type->tensor.dims[axis].size < 0 && key_of(type->tensor.dims[axis].origin) == origin)
            return true;
    EACH(i, type->parts)
        if (has_unknown_from(type->parts.items[i], origin))
            return true;
    return false;
}

static void find_pattern_makers(const Pattern *pattern, Map *makers) {
    if (pattern->kind == PATTERN_CONSTRUCTOR)
        map_set_address(makers, key_of(pattern->location), pattern);
    EACH(i, pattern->fields)
        find_pattern_makers(pattern->fields.items[i], makers);
}

static void index_variable(UnknownIndex *found, const Variable *variable) {
    if (variable->name)
        index_type(found, variable->type, name_string('%', variable->name));
}

static void index_expr(Expr **slot, void *found) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings) {
            Binding *binding = &expr->block.bindings.items[i];
            index_expr(&binding->value, found);
            if (binding->value->kind != EXPR_FUNCTION)
                index_variable(found, binding->variable);
        }
        index_expr(&expr->block.result, found);
        return;
    }
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        index_variable(found, bound.items[i]);
    expr_each_child(expr, index_expr, found);
    if (expr->kind == EXPR_FUNCTION && expr->function.name)
        index_type(found, expr->function.result, string_format("%s's result", expr->function.name));
}

// The start of the text there.
static const char *quote(Location location) {
    const char *text = location.source->text + location.offset;
    size_t length = 0;
    while (length < location.length && !strchr("\r\n", text[length]) &&
           (length < QUOTE_BYTES || (text[length] & 0xc0) == 0x80))
        length++;
    return string_format("%.*s%s", (int)length, text, length < location.length ? "..." : "");
}

static const char *describe_origin(Location origin, const Map *makers) {
    if (!origin.source)
        return "a ? that nothing in the program decides";
    if (!location_is_users(origin))
        return "a ? in a type of the prelude";
    const char *text = quote(origin), *place = location_string(origin);
    if (*text == '?' || string_after(text, "Tensor[") || string_after(text, "meta["))
        return string_format("%s: a ? is written here", place);
    return map_get_address(makers, key_of(origin))
               ? string_format("%s: a ? is made by %s", place, text)
               : string_format("%s: a ? covers the shapes that meet at %s", place, text);
}

static void list_index(Text *out, UnknownIndex found, const Map *makers) {
    EACH(i, found.unknowns) {
        const Unknown *unknown = found.unknowns.items[i];
        text_format(out, "  %s\n    %s", describe_origin(unknown->origin, makers),
                    text_string(&unknown->holders));
        if (unknown->holder_count > MOST_HOLDERS + 1)
            text_format(out, ", %zu more", unknown->holder_count - MOST_HOLDERS - 1);
        if (unknown->holder_count > MOST_HOLDERS)
            text_format(out, ", %s", unknown->last_holder);
        text_add(out, "\n");
    }
}

void list_unknowns(Text *out, const Definition *definition, const Map *makers) {
    UnknownIndex found = {0};
    index_expr((Expr **)&definition->function, &found);
    list_index(out, found, makers);
}

void list_unknowns_of(Text *out, const Type *type, const char *name, const Map *makers) {
    UnknownIndex found = {0};
    index_type(&found, type, name);
    list_index(out, found, makers);
}

Map unknown_makers(const Module *checked) {
    Map makers = {0};
    Exprs nodes = definition_nodes(checked->definitions);
    EACH(i, nodes) {
        const Expr *expr = nodes.items[i];
        for (size_t arm = 0; expr->kind == EXPR_MATCH && arm < expr->match.arms.count; arm++)
            find_pattern_makers(expr->match.arms.items[arm].pattern, &makers);
        if ((expr->kind == EXPR_OPERATOR || expr->kind == EXPR_CALL) && expr->type &&
            has_unknown_from(expr->type, key_of(expr->location)))
            map_add_address(&makers, key_of(expr->location));
    }
    return makers;
}
