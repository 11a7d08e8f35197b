// The printed text parses to a tree of the same form as the original, apart from how its blocks
// nest. So listing the places of both trees in the same order pairs them up.
#include "lang/text/source_map.h"

#include "base/error.h"
#include "base/map.h"

typedef struct Places {
    VECTOR(Location *) of_nodes, of_blocks;
    Variables variables;
} Places;

static void add_place(Places *places, const Location *place) {
    PUSH(places->of_nodes, (Location *)place);
}

static void add_parameters(Places *places, TypeParameters parameters) {
    EACH(i, parameters)
        add_place(places, &parameters.items[i]->location);
}

static void add_type(Places *places, const Type *type) {
    if (!type)
        return;
    guard_stack(type->location);
    add_place(places, &type->location);
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++)
        add_place(places, &type->tensor.dims[axis].origin);
    if (type->kind == TYPE_FUNCTION)
        add_parameters(places, type->generics);
    EACH(i, type->parts)
        add_type(places, type->parts.items[i]);
}

static void add_pattern(Places *places, const Pattern *pattern) {
    guard_stack(pattern->location);
    add_place(places, &pattern->location);
    EACH(i, pattern->fields)
        add_pattern(places, pattern->fields.items[i]);
}

static void add_variable(Places *places, Variable *variable) {
    PUSH(places->variables, variable);
    add_place(places, &variable->location);
    add_type(places, variable->type);
}

static void add_expr(Expr **slot, void *context) {
    Places *places = context;
    Expr *expr = *slot;
    if (expr->kind == EXPR_BLOCK) {
        guard_stack(expr->location);
        PUSH(places->of_blocks, &expr->location);
        EACH(i, expr->block.bindings) {
            add_expr(&expr->block.bindings.items[i].value, places);
            add_variable(places, expr->block.bindings.items[i].variable);
        }
        add_expr(&expr->block.result, places);
        return;
    }
    add_place(places, &expr->location);
    if (expr->kind == EXPR_FUNCTION) {
        add_parameters(places, expr->function.generics);
        add_type(places, expr->function.result);
    }
    for (size_t i = 0; expr->kind == EXPR_MATCH && i < expr->match.arms.count; i++)
        add_pattern(places, expr->match.arms.items[i].pattern);
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        add_variable(places, bound.items[i]);
    expr_each_child(expr, add_expr, places);
}

static Places places_of(const Module *module) {
    Places places = {0};
    EACH(i, module->types) {
        const DataType *type = module->types.items[i];
        add_place(&places, &type->location);
        add_parameters(&places, type->parameters);
        add_type(&places, type->alias);
        EACH(j, type->constructors) {
            add_place(&places, &type->constructors.items[j]->location);
            EACH(k, type->constructors.items[j]->fields)
                add_type(&places, type->constructors.items[j]->fields.items[k]);
        }
    }
    EACH(i, module->definitions) {
        add_place(&places, &module->definitions.items[i]->location);
        add_expr(&module->definitions.items[i]->function, &places);
    }
    return places;
}

// A run of the printed text as the key of a map by addresses. It is never NULL.
static const void *key_of(uint32_t offset, uint32_t length) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (const void *)(((uintptr_t)length << 32 | offset) << 1 | 1);
}

// ---- Making one

typedef struct UsedSource {
    uint32_t index;
    size_t end; // of the last place in it
} UsedSource;

// No message shows what follows the last line with a place, such as a section of weights.
static Source *up_to_line_end(const Source *source, size_t end) {
    end += strcspn(source->text + end, "\r\n");
    end += end < source->length;
    return NEW_WITH(Source, source->name, string_copy(source->text, end), end,
                    .lines_before = source->lines_before);
}

static void map_places(SourceMap *map, const Places *originals, const Places *copies) {
    Map used_sources = {0}, mapped = {0};
    EACH(i, originals->of_nodes) {
        Location original = *originals->of_nodes.items[i], copy = *copies->of_nodes.items[i];
        // Where nodes share their text, as a call and the operator in `a + b` do, the first counts.
        const void *key = key_of(copy.offset, copy.length);
        if (!location_is_users(original) || !map_add_address(&mapped, key))
            continue;
        UsedSource *used = map_get_address(&used_sources, original.source);
        if (!used) {
            used = NEW_WITH(UsedSource, .index = (uint32_t)map->sources.count);
            map_set_address(&used_sources, original.source, used);
            PUSH(map->sources, (Source *)original.source);
        }
        if (used->end < (size_t)original.offset + original.length)
            used->end = (size_t)original.offset + original.length;
        PUSH(map->mappings,
             (Mapping){copy.offset, copy.length, used->index, original.offset, original.length});
    }
    EACH(i, map->sources) {
        const UsedSource *used = map_get_address(&used_sources, map->sources.items[i]);
        map->sources.items[i] = up_to_line_end(map->sources.items[i], used->end);
    }
}

SourceMap source_map_of(const Module *parsed, Transcript printed) {
    Places originals = places_of(parsed),
           copies = places_of(transcript_parse(printed, "<printed program>"));
    if (originals.of_nodes.count != copies.of_nodes.count ||
        originals.variables.count != copies.variables.count)
        UNREACHABLE();
    SourceMap map = {0};
    map_places(&map, &originals, &copies);
    EACH(i, originals.variables) {
        const Variable *original = originals.variables.items[i], *copy = copies.variables.items[i];
        if (copy->name && !(original->name && string_equal(original->name, copy->name)))
            PUSH(map.renamings, (Renaming){copy->location.offset, original->name});
    }
    return map;
}

// ---- Applying one

static void restore_names(const SourceMap *map, Variables variables) {
    Map renamings = {0};
    EACH(i, map->renamings)
        map_set_address(&renamings, key_of(map->renamings.items[i].offset, 0),
                        &map->renamings.items[i]);
    EACH(i, variables) {
        const Renaming *renaming =
            map_get_address(&renamings, key_of(variables.items[i]->location.offset, 0));
        if (renaming)
            variables.items[i]->name = renaming->name;
    }
}

// A caller names the parameters of a definition, so those must have names.
static void require_named_parameters(const Module *module) {
    EACH(i, module->definitions) {
        Variables parameters = module->definitions.items[i]->function->function.parameters;
        EACH(k, parameters)
            if (!parameters.items[k]->name)
                fail(NOWHERE, "it is damaged: a parameter has no name");
    }
}

static void restore_place(const SourceMap *map, const Map *mappings, Location *place) {
    const Mapping *mapping = map_get_address(mappings, key_of(place->offset, place->length));
    if (!mapping)
        return;
    if (mapping->source >= map->sources.count ||
        (size_t)mapping->source_offset + mapping->source_length >
            map->sources.items[mapping->source]->length)
        fail(NOWHERE, "it is damaged: a place lies outside its sources");
    *place = (Location){map->sources.items[mapping->source], mapping->source_offset,
                        mapping->source_length, NULL};
}

Module *source_map_parse(const SourceMap *map, Transcript printed, const char *name) {
    Module *module = transcript_parse(printed, name);
    Places places = places_of(module);
    restore_names(map, places.variables);
    require_named_parameters(module);
    Map mappings = {0};
    EACH(i, map->mappings) {
        const Mapping *mapping = &map->mappings.items[i];
        map_set_address(&mappings, key_of(mapping->offset, mapping->length), mapping);
    }
    EACH(i, places.of_nodes)
        restore_place(map, &mappings, places.of_nodes.items[i]);
    EACH(i, places.of_blocks) // a block has the place of its result
        restore_place(map, &mappings, places.of_blocks.items[i]);
    return module;
}
