#include "typecheck/repeats.h"

#include "base/error.h"
#include "base/map.h"
#include "lang/parse/parser.h"
#include "prelude/prelude.h"

// Whether the type mentions one of `own`, the names that the file gives a meaning of its own.
static bool mentions(const Type *type, const Map *own) {
    guard_stack(type->location);
    if (type->kind == TYPE_DATA && map_get(own, type->data.name))
        return true;
    EACH(i, type->parts)
        if (mentions(type->parts.items[i], own))
            return true;
    return false;
}

static Type *generic_type(TypeParameters generics, Types parts) {
    return NEW_WITH(Type, .kind = TYPE_FUNCTION, .parts = parts, .generics = generics);
}

bool is_declared_alike(const DataType *type, const DataType *original, const Map *own) {
    if (type->alias || original->alias || type->constructors.count != original->constructors.count)
        return false;
    EACH(i, type->constructors) {
        const Constructor *a = type->constructors.items[i], *b = original->constructors.items[i];
        const Type *fields = generic_type(type->parameters, a->fields);
        if (!string_equal(a->tag.name, b->tag.name) || mentions(fields, own) ||
            !type_equal(fields, generic_type(original->parameters, b->fields)))
            return false;
    }
    return true;
}

static bool repeats_type(const DataType *type, const Map *own) {
    const Source *source = prelude_find(PRELUDE_TYPE, type->name);
    return source && is_declared_alike(type, parse_module(source)->types.items[0], own);
}

// The type that the annotations spell, or NULL if one is missing.
static const Type *written_signature(const Definition *definition) {
    const Function *function = &definition->function->function;
    Types parts = {0};
    EACH(i, function->parameters)
        PUSH(parts, function->parameters.items[i]->type);
    PUSH(parts, function->result);
    EACH(i, parts)
        if (!parts.items[i])
            return NULL;
    return generic_type(function->generics, parts);
}

static bool repeats_definition(const Definition *definition, const Map *own) {
    const Source *source = prelude_find(PRELUDE_FUNCTION, definition->name);
    if (!source)
        return false;
    const Type *written = written_signature(definition);
    const Type *original = written_signature(parse_module(source)->definitions.items[0]);
    return written && original && !mentions(written, own) && type_equal(written, original);
}

Module *without_prelude_repeats(const Module *parsed) {
    // A type that mentions one of the file's own is the file's own too, so go on until none is
    // added.
    Map own = {0};
    size_t known;
    do {
        known = own.count;
        EACH(i, parsed->types) {
            const DataType *type = parsed->types.items[i];
            if (!map_get(&own, type->name) && !repeats_type(type, &own))
                map_set(&own, type->name, type);
        }
    } while (own.count > known);

    Module *rest = NEW(Module);
    bool is_dump = false;
    EACH(i, parsed->types) {
        DataType *type = parsed->types.items[i];
        if (map_get(&own, type->name))
            PUSH(rest->types, type);
        else
            is_dump |= prelude_variant_of(type->name) != NULL;
    }
    EACH(i, parsed->definitions)
        if (!is_dump || !repeats_definition(parsed->definitions.items[i], &own))
            PUSH(rest->definitions, parsed->definitions.items[i]);
    return rest;
}
