#include "migration/structure.h"

#include "base/error.h"
#include "runtime/list.h"

static bool is_generic(const Type *type) {
    return type->kind == TYPE_FUNCTION && type->generics.count;
}

static void rename_generics(Type *function) {
    TypeParameters old = function->generics;
    Types fresh = {0};
    function->generics = (TypeParameters){0};
    EACH(i, old) {
        TypeParameter *copy = duplicate(old.items[i], sizeof *copy);
        PUSH(fresh, NEW_WITH(Type, .kind = TYPE_PARAMETER, .parameter = copy));
        if (!copy->is_dimension)
            PUSH(function->generics, copy);
    }
    EACH(i, function->parts)
        function->parts.items[i] = type_substitute(function->parts.items[i], old, fresh);
}

const Type *structure_of(Structures *self, const Type *type) {
    Type *structure = map_get_address(&self->of_types, type);
    if (structure)
        return structure;
    guard_stack(type->location);
    structure = duplicate(type, sizeof *type);
    structure->parts = (Types){0};
    EACH(i, type->parts)
        PUSH(structure->parts, structure_of(self, type->parts.items[i]));
    if (type->kind == TYPE_TENSOR)
        structure->tensor.rank = RANK_UNKNOWN;
    if (is_generic(type))
        rename_generics(structure);
    map_set_address(&self->of_types, type, structure);
    return structure;
}

// Guesses what the generics stand for. The callers check the guess.
static void find_arguments(TypeParameters generics, const Type *general, const Type *instance,
                           Types found) {
    guard_stack(general->location);
    EACH(i, generics)
        if (general->kind == TYPE_PARAMETER && general->parameter == generics.items[i] &&
            (!found.items[i] || is_generic(found.items[i])))
            found.items[i] = instance;
    if (general->parts.count == instance->parts.count && !is_generic(instance))
        EACH(i, general->parts)
            find_arguments(generics, general->parts.items[i], instance->parts.items[i], found);
}

// The parts of a function, in the instance that comes closest to having `parts`, which are as many.
static Types instantiate(const Type *function, Types parts) {
    TypeParameters generics = function->generics;
    if (!generics.count)
        return function->parts;
    Types found = {NEW_ARRAY(const Type *, generics.count), generics.count, generics.count};
    EACH(i, parts)
        find_arguments(generics, function->parts.items[i], parts.items[i], found);
    EACH(i, found)
        if (!found.items[i])
            found.items[i] = type_tuple((Types){0});
    Types instance = {0};
    EACH(i, parts)
        PUSH(instance, type_substitute(function->parts.items[i], generics, found));
    return instance;
}

bool structure_flows(const Type *from, const Type *to) {
    if (type_equal(from, to))
        return true;
    if (!is_generic(from) || to->kind != TYPE_FUNCTION || from->parts.count != to->parts.count)
        return false;
    Types parts = instantiate(from, to->parts);
    EACH(i, parts)
        if (!type_equal(parts.items[i], to->parts.items[i]))
            return false;
    return true;
}

bool structure_accepts(const Type *function, Types arguments, const Type *result) {
    if (function->kind != TYPE_FUNCTION || function_type_arity(function) != arguments.count)
        return false;
    Types parts = instantiate(function, type_function(arguments, result)->parts);
    EACH(i, parts)
        if (i < arguments.count ? !structure_flows(arguments.items[i], parts.items[i])
                                : !structure_flows(parts.items[i], result))
            return false;
    return true;
}

bool structure_covers(const Type *outline, const Type *type) {
    if (outline == type || outline->kind == TYPE_PARAMETER)
        return true;
    if (outline->kind != type->kind || outline->parts.count != type->parts.count ||
        (type->kind == TYPE_DATA && outline->data.declaration != type->data.declaration))
        return false;
    guard_stack(type->location);
    EACH(i, type->parts)
        if (!structure_covers(outline->parts.items[i], type->parts.items[i]))
            return false;
    return true;
}

typedef struct Binder {
    TypeParameters parameters;
    const struct Binder *outer;
} Binder;

static bool binds(const Binder *binder, const TypeParameter *parameter) {
    for (; binder; binder = binder->outer)
        EACH(i, binder->parameters)
            if (binder->parameters.items[i] == parameter)
                return true;
    return false;
}

static bool mentions(const Type *type, const Binder *asked, bool is_among, const Binder *inner) {
    if (type->kind == TYPE_PARAMETER)
        return !binds(inner, type->parameter) && binds(asked, type->parameter) == is_among;
    guard_stack(type->location);
    const Binder *innermost = is_generic(type) ? &(Binder){type->generics, inner} : inner;
    EACH(i, type->parts)
        if (mentions(type->parts.items[i], asked, is_among, innermost))
            return true;
    return false;
}

bool structure_mentions(const Type *type, TypeParameters parameters, bool is_among) {
    return mentions(type, &(Binder){parameters, NULL}, is_among, NULL);
}

const Type *structure_of_field(Structures *self, const Type *data, const Constructor *constructor,
                               size_t field) {
    return type_substitute(structure_of(self, constructor->fields.items[field]),
                           constructor->owner->parameters, data->parts);
}

// ---- Constants

typedef struct Claim {
    Value value;
    const Type *type;
} Claim;

typedef VECTOR(Claim) Claims;

// Constants share their parts, so each is looked into once for each structure, of which it has few.
static bool is_new(Structures *self, Claim claim) {
    enum { STRUCTURE_LIMIT = 1000 };
    Types *known = map_get_address(&self->of_values, claim.value.tuple);
    if (!known)
        map_set_address(&self->of_values, claim.value.tuple, known = NEW(Types));
    EACH(i, *known)
        if (type_equal(known->items[i], claim.type))
            return false;
    if (known->count == STRUCTURE_LIMIT)
        fail(NOWHERE, "a constant is used at more than the limit of %d types", STRUCTURE_LIMIT);
    PUSH(*known, claim.type);
    return true;
}

static bool has_outer_structure(Value value, const Type *type) {
    switch (value.kind) {
    case VALUE_SCALAR: return type->kind == TYPE_TENSOR && type->tensor.dtype == value.dtype;
    case VALUE_TENSOR:
        return type->kind == TYPE_TENSOR && type->tensor.dtype == value.tensor->dtype;
    case VALUE_TUPLE: return type->kind == TYPE_TUPLE && type->parts.count == value.tuple->count;
    case VALUE_LIST: return type_is_list(type);
    case VALUE_DATA:
        return type->kind == TYPE_DATA &&
               type->data.declaration == ((const Constructor *)value.data->tag)->owner;
    case VALUE_CLOSURE:
    case VALUE_REF: break;
    }
    return false;
}

static void add_parts(Structures *self, Claim whole, Claims *claims) {
    Value value = whole.value;
    if (value.kind == VALUE_TUPLE) {
        if (value.tuple->count && is_new(self, whole))
            EACH(i, whole.type->parts)
                PUSH(*claims, (Claim){value.tuple->fields[i], whole.type->parts.items[i]});
    } else if (value.kind == VALUE_DATA) {
        const Constructor *constructor = (const Constructor *)value.data->tag;
        if (constructor->fields.count && is_new(self, whole))
            EACH(i, constructor->fields)
                PUSH(*claims, (Claim){value.data->fields[i],
                                      structure_of_field(self, whole.type, constructor, i)});
    } else if (value.kind == VALUE_LIST && value.list && is_new(self, whole)) {
        const Value *items = list_to_array(value.list);
        for (int64_t i = list_length(value.list); i-- > 0;)
            PUSH(*claims, (Claim){items[i], whole.type->parts.items[0]});
    }
}

// Data may be a million deep, so this keeps a stack of its own.
bool value_has_structure(Structures *self, Value value, const Type *type) {
    Claims claims = {0};
    for (Claim claim = {value, type}; has_outer_structure(claim.value, claim.type);
         claim = POP(claims)) {
        add_parts(self, claim, &claims);
        if (!claims.count)
            return true;
    }
    return false;
}
