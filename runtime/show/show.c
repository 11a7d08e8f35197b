// Values for people. Each part is printed as if it began a line, and indented when its container
// takes it in. The limits bound the work, however deep or shared the value is.
#include "runtime/show/show.h"

#include "base/error.h"
#include "runtime/list.h"
#include "runtime/show/show_tensor.h"

enum { SHOWN_DEPTH_LIMIT = 100, SHOWN_ITEM_LIMIT = 20000, NARROWEST_LINE = 40 };

// Where a part stands. The chain leads out to the whole value.
typedef struct Place {
    const struct Place *outer;
    const Value *ref; // the reference whose content this is, or NULL
    size_t depth, indent;
    int64_t *items_left;
} Place;

static const char *show_part(Value value, const Place *place);

void show_element(Text *out, DType dtype, Element element) {
    size_t start = out->length;
    element_print(out, dtype, element);
    const char *digits = text_string(out) + start;
    if (dtype_is_float(dtype) && !digits[strspn(digits, "-0123456789")])
        text_add(out, ".0");
}

static size_t line_width(const Place *place) {
    return place->indent + NARROWEST_LINE < LINE_WIDTH ? LINE_WIDTH - place->indent
                                                       : NARROWEST_LINE;
}

static Place place_behind(const Place *place, const char *opening) {
    return (Place){.outer = place,
                   .depth = place->depth + 1,
                   .indent = place->indent + strlen(opening),
                   .items_left = place->items_left};
}

// Returns false, having added `...` for all the rest, when no more may be shown.
static bool add_part(Strings *parts, Value value, const Place *place) {
    bool has_room = *place->items_left > 0 && place->depth <= SHOWN_DEPTH_LIMIT;
    PUSH(*parts, has_room ? show_part(value, place) : "...");
    return has_room;
}

static void add_indented(Text *out, const char *lines, size_t indent) {
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        text_add_bytes(out, lines, end + 1 - lines);
        if (end[1] != '\n')
            text_repeat(out, ' ', indent);
    }
    text_add(out, lines);
}

// If one part has several lines, each starts a line. Otherwise they fill lines of `width` columns.
static const char *enclose(const char *opening, Strings parts, const char *closing, size_t width) {
    bool is_tall = false;
    EACH(i, parts)
        is_tall |= strchr(parts.items[i], '\n') != NULL;
    Text out = {0};
    text_add(&out, opening);
    size_t indent = out.length, line_start = 0;
    EACH(i, parts) {
        if (i > 0 && (is_tall || out.length - line_start + strlen(parts.items[i]) + 3 > width)) {
            text_add(&out, ",\n");
            line_start = out.length;
            text_repeat(&out, ' ', indent);
        } else if (i > 0) {
            text_add(&out, ", ");
        }
        add_indented(&out, parts.items[i], indent);
    }
    text_add(&out, closing);
    return text_string(&out);
}

static const char *show_fields(const char *opening, const Value *fields, size_t count,
                               const char *closing, const Place *inner) {
    Strings parts = {0};
    for (size_t i = 0; i < count && add_part(&parts, fields[i], inner); i++)
        continue;
    return enclose(opening, parts, closing, SIZE_MAX);
}

static const char *show_tuple(const Tuple *tuple, const Place *place) {
    Place inner = place_behind(place, "(");
    return show_fields("(", tuple->fields, tuple->count, tuple->count == 1 ? ",)" : ")", &inner);
}

static const char *show_data(const Data *data, const Place *place) {
    if (data->tag->field_count == 0)
        return data->tag->name;
    const char *opening = string_format("%s(", data->tag->name);
    Place inner = place_behind(place, opening);
    return show_fields(opening, data->fields, data->tag->field_count, ")", &inner);
}

static const char *show_ref(const Value *ref, const Place *place) {
    for (const Place *outer = place; outer; outer = outer->outer)
        if (outer->ref == ref)
            return "ref(...)";
    Place inner = place_behind(place, "ref(");
    inner.ref = ref;
    return show_fields("ref(", ref, 1, ")", &inner);
}

static const char *show_list(const List *list, const Place *place) {
    Place inner = place_behind(place, "[");
    Strings parts = {0};
    int64_t length = list_length(list);
    for (int64_t i = 0; i < length && add_part(&parts, list_get(list, i), &inner); i++) {
        if (length > ABRIDGE_ABOVE && i == EDGE_ITEMS - 1) {
            PUSH(parts, "...");
            i = length - EDGE_ITEMS - 1;
        }
    }
    return enclose("[", parts, "]", line_width(place));
}

static const char *show_part(Value value, const Place *place) {
    guard_stack(NOWHERE);
    --*place->items_left;
    Text text = {0};
    switch (value.kind) {
    case VALUE_SCALAR: show_element(&text, value.dtype, value.scalar); break;
    case VALUE_TENSOR:
        *place->items_left -= show_tensor(&text, value.tensor, line_width(place));
        break;
    case VALUE_TUPLE: return show_tuple(value.tuple, place);
    case VALUE_DATA: return show_data(value.data, place);
    case VALUE_LIST: return show_list(value.list, place);
    case VALUE_CLOSURE: return "<fn>";
    case VALUE_REF: return show_ref(value.ref, place);
    }
    return text_string(&text);
}

void show_value(Text *out, Value value) {
    int64_t items_left = SHOWN_ITEM_LIMIT;
    text_add(out, show_part(value, &(Place){.items_left = &items_left}));
}
