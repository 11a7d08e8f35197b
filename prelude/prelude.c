#include "prelude/prelude.h"

#include "runtime/tensor.h"

#include <ctype.h>

#define EMBED(symbol, path)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ":\n.incbin \"" path "\"\n.byte 0\n.popsection");     \
    extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(core_text, "prelude/core.relay");
EMBED(nn_text, "prelude/nn.relay");
EMBED(training_text, "prelude/training.relay");
EMBED(arrays_text, "prelude/arrays.relay");
EMBED(dynamic_arrays_text, "prelude/dynamic_arrays.relay");
EMBED(static_arrays_text, "prelude/static_arrays.relay");

// What the end of a generated name spells: `float32` is dynamic; `float32_any_4` and
// `float32_scalar` are static.
typedef struct Variant {
    const char *name, *dtype;
    bool is_static;
    int rank;
    const char *sizes[RANK_LIMIT]; // digits, or "any"
} Variant;

enum { SIZE_DIGIT_LIMIT = 18 };

static const char *next_word(const char **cursor) {
    const char *word = string_copy(*cursor, strcspn(*cursor, "_"));
    *cursor += strlen(word);
    return word;
}

static bool is_size(const char *word) {
    size_t digits = strspn(word, "0123456789");
    return string_equal(word, "any") || (digits && !word[digits] && digits <= SIZE_DIGIT_LIMIT &&
                                         (word[0] != '0' || digits == 1));
}

static bool parse_variant(const char *name, Variant *variant) {
    const char *cursor = name;
    *variant = (Variant){.name = name, .dtype = next_word(&cursor)};
    variant->is_static = *cursor;
    if (!dtype_find(variant->dtype, &(DType){0}))
        return false;
    if (string_equal(cursor, "_scalar"))
        return true;
    while (*cursor++) {
        const char *size = next_word(&cursor);
        if (variant->rank == RANK_LIMIT || !is_size(size))
            return false;
        variant->sizes[variant->rank++] = size;
    }
    return true;
}

const char *prelude_variant_of(const char *name) {
    if (string_ends_with(name, "_t"))
        name = string_copy(name, strlen(name) - 2);
    for (const char *rest = strchr(name, '_'); rest; rest = strchr(rest + 1, '_'))
        if (parse_variant(rest + 1, &(Variant){0}))
            return rest + 1;
    return NULL;
}

// The name of the variant that has `prefix` in place of the first `dropped` sizes. NULL if there is
// no such variant.
static const char *related_name(const Variant *variant, const char *prefix, int dropped) {
    if (!variant->is_static)
        return variant->name;
    int rank = variant->rank - dropped + (*prefix != 0);
    if (dropped > variant->rank || rank > RANK_LIMIT)
        return NULL;
    Text name = {0};
    text_format(&name, "%s%s", variant->dtype, rank ? prefix : "_scalar");
    for (int axis = dropped; axis < variant->rank; axis++)
        text_format(&name, "_%s", variant->sizes[axis]);
    return text_string(&name);
}

static const char *tensor_type(const Variant *variant) {
    if (!variant->is_static)
        return string_format("Tensor[?, %s]", variant->dtype);
    Text type = {0};
    for (int axis = 0; axis < variant->rank; axis++)
        text_format(&type, "%s%s", axis ? ", " : "",
                    isdigit(variant->sizes[axis][0]) ? variant->sizes[axis] : "?");
    return string_format("Tensor[(%s), %s]", text_string(&type), variant->dtype);
}

static const char *slot_type(const Variant *variant, const char *name) {
    return name ? string_format("%stensor_%s_t", variant->is_static ? "static_" : "", name) : NULL;
}

static const char *wrapper(const Variant *variant, const char *name) {
    return name ? string_format("%stensor_constructor_%s", variant->is_static ? "" : "@", name)
                : NULL;
}

// Fills in the placeholders. NULL if one has no meaning for this variant, as a scalar has no rows.
static const char *fill_in(const char *pattern, const Variant *variant) {
    const char *rows = related_name(variant, "_any", 1),
               *stacked = related_name(variant, "_any", 0);
    // A key comes before those that it starts with. The examples are for float32_2_4.
    const struct {
        const char *key, *value;
    } placeholders[] = {
        {"$NAME", variant->name},
        {"$DTYPE", variant->dtype},
        {"$TENSOR", tensor_type(variant)},
        {"$SLOT", slot_type(variant, variant->name)},   // static_tensor_float32_2_4_t
        {"$STACKED_SLOT", slot_type(variant, stacked)}, // static_tensor_float32_any_2_4_t
        {"$WRAP_STACKED", wrapper(variant, stacked)},
        {"$ROWS_SLOT", slot_type(variant, rows)}, // static_tensor_float32_any_4_t
        {"$WRAP_ROWS", wrapper(variant, rows)},
        {"$ROWS", rows},                        // float32_any_4
        {"$ROW", related_name(variant, "", 1)}, // float32_4
    };
    Text text = {0};
    for (const char *dollar; (dollar = strchr(pattern, '$'));) {
        size_t i = 0;
        while (i < COUNT_OF(placeholders) && !string_after(dollar, placeholders[i].key))
            i++;
        if (i == COUNT_OF(placeholders) || !placeholders[i].value)
            return NULL;
        text_add_bytes(&text, pattern, dollar - pattern);
        text_add(&text, placeholders[i].value);
        pattern = string_after(dollar, placeholders[i].key);
    }
    text_add(&text, pattern);
    return text_string(&text);
}

// A name that an entry defines, which may hold `$NAME`.
typedef struct Heading {
    const char *name;
    size_t name_length;
    const char *entry;
} Heading;

typedef VECTOR(Heading) Headings;

static void add_headings(Headings *headings, const char *text, PreludeKind kind) {
    const char *entry = text;
    bool is_in_type = false;
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1) {
        if (*line == '\n')
            entry = line + 1;
        if (*line != ' ')
            is_in_type = string_after(line, "type ");
        const char *name = kind == PRELUDE_FUNCTION ? string_after(line, "def @")
                           : kind == PRELUDE_TYPE   ? string_after(line, "type ")
                           : is_in_type             ? string_after(line, "  ")
                                                    : NULL;
        if (name)
            PUSH(*headings, (Heading){name, strcspn(name, "[(, "), entry});
    }
}

static Headings headings_for(PreludeKind kind, const Variant *variant) {
    Headings headings = {0};
    if (variant) {
        add_headings(&headings, arrays_text, kind);
        add_headings(&headings, variant->is_static ? static_arrays_text : dynamic_arrays_text,
                     kind);
    } else {
        add_headings(&headings, core_text, kind);
        add_headings(&headings, nn_text, kind);
        add_headings(&headings, training_text, kind);
    }
    return headings;
}

static const char *heading_name(Heading heading, const Variant *variant) {
    const char *name = string_copy(heading.name, heading.name_length),
               *hole = strstr(name, "$NAME");
    if (!hole || !variant)
        return name;
    return string_format("%.*s%s%s", (int)(hole - name), name, variant->name,
                         string_after(hole, "$NAME"));
}

static const char *entry_text(Heading heading, const Variant *variant) {
    const char *end = strstr(heading.entry, "\n\n");
    const char *text = end ? string_copy(heading.entry, end + 1 - heading.entry) : heading.entry;
    return variant ? fill_in(text, variant) : text;
}

const Source *prelude_find(PreludeKind kind, const char *name) {
    Variant parsed;
    const char *ending = prelude_variant_of(name);
    const Variant *variant = ending && parse_variant(ending, &parsed) ? &parsed : NULL;
    Headings headings = headings_for(kind, variant);
    EACH(i, headings) {
        if (!string_equal(name, heading_name(headings.items[i], variant)))
            continue;
        const char *text = entry_text(headings.items[i], variant);
        return text ? NEW_WITH(Source, "<prelude>", text, strlen(text), .is_prelude = true) : NULL;
    }
    return NULL;
}

Names prelude_names(PreludeKind kind, const char *variant_name) {
    Names names = {0};
    Headings headings = headings_for(kind, NULL);
    EACH(i, headings)
        PUSH(names, heading_name(headings.items[i], NULL));
    Variant variant;
    if (!variant_name || !parse_variant(variant_name, &variant))
        return names;
    headings = headings_for(kind, &variant);
    EACH(i, headings)
        if (entry_text(headings.items[i], &variant))
            PUSH(names, heading_name(headings.items[i], &variant));
    return names;
}
