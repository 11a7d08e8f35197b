#include "lang/print/inferred.h"

#include "lang/dimension.h"

// Stands for a place whose copies have different types, as a graph node that is read twice may.
static const Type AMBIGUOUS = {.kind = TYPE_HOLE};

static const void *key_of(Location location) {
    return location_is_users(location) ? location.source->text + location.offset : "";
}

static void add_type(Inferred *inferred, Location location, const Type *type) {
    const Type *other = map_get_address(&inferred->types, key_of(location));
    if (location_is_users(location))
        map_set_address(&inferred->types, key_of(location),
                        !other || type_equal(other, type) ? type : &AMBIGUOUS);
}

static void gather(Inferred *inferred, const Expr *expr) {
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        add_type(inferred, bound.items[i]->location, bound.items[i]->type);
    if (expr->kind == EXPR_FUNCTION && location_is_users(expr->location) &&
        !map_get_address(&inferred->functions, key_of(expr->location)))
        map_set_address(&inferred->functions, key_of(expr->location), &expr->function);
}

Inferred inferred_from(const Module *checked) {
    Inferred inferred = {0};
    Exprs nodes = definition_nodes(checked->definitions);
    EACH(i, nodes)
        gather(&inferred, nodes.items[i]);
    return inferred;
}

// Whether it names only parameters that are declared where it is to be written.
static bool can_write(const Inferred *inferred, const Type *type) {
    if (type->kind == TYPE_PARAMETER)
        return map_get_address(&inferred->visible, type->parameter) != NULL;
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        SizeSum sum = sum_of_dim(type->tensor.dims[axis]);
        EACH(i, sum.terms)
            if (!map_get_address(&inferred->visible, sum.terms.items[i].name))
                return false;
    }
    EACH(i, type->parts)
        if (!can_write(inferred, type->parts.items[i]))
            return false;
    return type != &AMBIGUOUS;
}

const Type *inferred_variable(const Inferred *inferred, const Variable *parsed) {
    const Type *type = map_get_address(&inferred->types, key_of(parsed->location));
    return type && can_write(inferred, type) ? type : parsed->type;
}

Function inferred_function(Inferred *inferred, const Expr *parsed) {
    Function function = parsed->function;
    const Function *checked = map_get_address(&inferred->functions, key_of(parsed->location));
    if (!checked)
        return function;
    function.generics = checked->generics;
    EACH(i, function.generics)
        map_set_address(&inferred->visible, function.generics.items[i], function.generics.items[i]);
    if (can_write(inferred, checked->result))
        function.result = checked->result;
    return function;
}
