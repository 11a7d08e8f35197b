// What the checked tree knows of a place: hovers, definitions and inlay hints.
#include "lsp/document.h"

#include "inspect/unknowns.h"
#include "lang/parse/lexer.h"
#include "lang/print/printer.h"
#include "ops/operator.h"
#include "prelude/prelude.h"

static bool covers(const Document *document, Location location, size_t offset) {
    return location.source == document->source && location.offset <= offset &&
           offset < location.offset + location.length;
}

static const char *text_at(Location location) {
    return string_copy(location.source->text + location.offset, location.length);
}

static bool is_sigil(char c) { return c == '%' || c == '@'; }

size_t word_start(const Document *document, size_t offset) {
    const char *text = document->source->text;
    while (offset && (is_word_character(text[offset - 1]) || text[offset - 1] == '.'))
        offset--;
    return offset - (offset && is_sigil(text[offset - 1]));
}

// The name that the cursor is in or just behind, with its sigil; else empty. A variable's ends at a
// dot, behind which comes a field.
static Location word_at(const Document *document, size_t offset) {
    const char *text = document->source->text;
    size_t start = word_start(document, offset + is_sigil(text[offset]));
    size_t end = start + is_sigil(text[start]);
    while (is_word_character(text[end]) || (text[end] == '.' && text[start] != '%'))
        end++;
    return (Location){document->source, (uint32_t)start, end < offset ? 0 : (uint32_t)(end - start),
                      NULL};
}

// The smallest thing around an offset. `variable` is set if it is one's binding or use.
typedef struct Found {
    Location location;
    const Type *type;
    const Variable *variable;
} Found;

static void consider(const Document *document, size_t offset, Found *best, Found other) {
    if (covers(document, other.location, offset) &&
        (!best->location.source || other.location.length < best->location.length ||
         (other.location.length == best->location.length && other.variable && !best->variable)))
        *best = other;
}

static Found find(const Document *document, size_t offset) {
    Found best = {0};
    Exprs nodes = definition_nodes(document->survey->checked.definitions);
    EACH(i, nodes) {
        const Expr *expr = nodes.items[i];
        const Variable *used = expr->kind == EXPR_VARIABLE ? expr->variable : NULL;
        if (expr->kind != EXPR_BLOCK && expr->kind != EXPR_FUNCTION && (!used || used->name))
            consider(document, offset, &best, (Found){expr->location, expr->type, used});
        Variables bound = {0};
        expr_bound_variables(expr, &bound);
        EACH(k, bound)
            if (bound.items[k]->name)
                consider(document, offset, &best,
                         (Found){bound.items[k]->location, bound.items[k]->type, bound.items[k]});
    }
    return best;
}

static const Definition *parsed_definition(const Document *document, const char *word) {
    const Joined *joined = document->survey->joined;
    return joined && *word == '@' ? module_find(&joined->module, word + 1) : NULL;
}

// Up to the brace that opens a definition's body.
static const char *heading_of(const char *text, size_t length) {
    const char *line = text;
    while (string_after(line, "//") && strchr(line, '\n'))
        line = strchr(line, '\n') + 1;
    size_t end = (size_t)(line - text) + strcspn(line, "{");
    return string_copy(text, end < length ? end - (end && text[end - 1] == ' ') : length);
}

const char *help_on(const Document *document, const char *name) {
    const Definition *own = parsed_definition(document, name);
    const Location *text = own ? map_get_address(&document->survey->joined->texts, own) : NULL;
    if (own)
        return text ? heading_of(text->source->text + text->offset, text->length) : NULL;
    const Source *source = *name == '@' ? prelude_find(PRELUDE_FUNCTION, name + 1) : NULL;
    if (source)
        return heading_of(source->text, source->length);
    if (!operator_find(name))
        return NULL;
    Text help = {0};
    operator_describe(&help, operator_find(name));
    return text_string(&help);
}

// Users' text goes only between fences, and these are longer than any in it.
static void add_block(Text *out, const char *language, const char *text) {
    size_t longest = 2;
    for (const char *c = text; *c; c++)
        if (*c == '`' && (c == text || c[-1] != '`') && strspn(c, "`") > longest)
            longest = strspn(c, "`");
    text_repeat(out, '`', longest + 1);
    text_format(out, "%s\n%s\n", language, text);
    text_repeat(out, '`', longest + 1);
    text_add(out, "\n");
}

json_t *hover_at(Document *document, size_t offset) {
    Location word = word_at(document, offset);
    const char *name = text_at(word), *help = help_on(document, name);
    Found found = find(document, word.length ? word.offset : offset);
    const Definition *own = *name == '@' ? module_find(&document->survey->checked, name + 1) : NULL;
    if (own)
        found = (Found){word, own->function->type, NULL};
    Text out = {0}, origins = {0};
    if (found.type && found.type->kind != TYPE_HOLE) {
        const char *label = found.variable ? name_string('%', found.variable->name)
                            : own          ? name
                                           : NULL;
        add_block(&out, "relay",
                  string_format("%s%s%s", label ? label : "", label ? ": " : "",
                                type_string(found.type)));
        Map makers = unknown_makers(&document->survey->checked);
        list_unknowns_of(&origins, found.type, label ? label : "it", &makers);
    }
    if (origins.length)
        add_block(&out, "text", string_copy(origins.bytes, origins.length - 1));
    if (help)
        add_block(&out, *name == '@' ? "relay" : "text", help);
    if (!out.length)
        return NULL;
    return json_pack("{s{ss so} so}", "contents", "kind", "markdown", "value",
                     json_text(text_string(&out)), "range",
                     range_json(document, help || !found.location.source ? word : found.location));
}

static Location declaration_of(const Document *document, const char *name) {
    const Definition *definition = parsed_definition(document, name);
    const Joined *joined = document->survey->joined;
    for (size_t i = 0; joined && i < joined->module.types.count; i++) {
        const DataType *type = joined->module.types.items[i];
        EACH(k, type->constructors)
            if (string_equal(type->constructors.items[k]->tag.name, name))
                return type->constructors.items[k]->location;
        if (string_equal(type->name, name))
            return type->location;
    }
    return definition ? definition->location : NOWHERE;
}

// The start of the file that an import there names.
static Location imported_at(const Document *document, size_t offset) {
    const Map *imports = document->survey->joined ? &document->survey->joined->imports : &(Map){0};
    for (size_t i = 0; i < imports->capacity; i++) {
        const Import *import = imports->entries[i].value;
        if (import && covers(document, import->location, offset))
            return (Location){.source = imports->entries[i].key};
    }
    return NOWHERE;
}

json_t *definition_at(Document *document, size_t offset) {
    Location word = word_at(document, offset), place = imported_at(document, offset);
    const Variable *variable = find(document, word.length ? word.offset : offset).variable;
    if (!place.source)
        place = variable ? variable->location : declaration_of(document, text_at(word));
    return location_is_users(place) ? location_json(document, place) : NULL;
}

static bool holds_tensors(const Type *type) {
    bool holds = type->kind == TYPE_TENSOR && type->tensor.rank != 0;
    for (size_t i = 0; type->kind != TYPE_FUNCTION && !holds && i < type->parts.count; i++)
        holds = holds_tensors(type->parts.items[i]);
    return holds;
}

// A hint stands where an annotation would, for a variable that has none and whose type has a shape.
json_t *hints_within(Document *document, size_t start, size_t end) {
    enum { KIND_TYPE = 1, LONGEST_LABEL = 72 };
    const Source *source = document->source;
    Exprs nodes = definition_nodes(document->survey->checked.definitions);
    Variables bound = {0};
    EACH(i, nodes)
        expr_bound_variables(nodes.items[i], &bound);
    json_t *hints = json_array();
    Map done = {0};
    EACH(i, bound) {
        const Variable *variable = bound.items[i];
        Location at = variable->location;
        if (at.source != source || at.offset < start || at.offset > end || !variable->name ||
            !variable->type || !holds_tensors(variable->type))
            continue;
        const char *behind =
            string_after(source->text + at.offset, name_string('%', variable->name));
        if (!behind || behind[strspn(behind, " \t\r\n")] == ':' || !map_add_address(&done, behind))
            continue;
        const char *type = type_string(variable->type);
        json_array_append_new(
            hints,
            json_pack("{so so si}", "position",
                      position_json(document, source, (size_t)(behind - source->text)), "label",
                      json_text(string_format(": %.*s%s", LONGEST_LABEL, type,
                                              strlen(type) > LONGEST_LABEL ? "..." : "")),
                      "kind", KIND_TYPE));
    }
    return hints;
}
