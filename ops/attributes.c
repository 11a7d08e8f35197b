// Decodes the attributes of a call by its operator's specs, and describes those specs.
#include "base/error.h"
#include "ops/operator.h"

static const char *kind_name(SettingKind kind) {
    switch (kind) {
    case SETTING_IGNORED: return "anything";
    case SETTING_FLAG: return "True or False";
    case SETTING_INTEGER:
    case SETTING_OPTIONAL_INTEGER: return "an integer";
    case SETTING_REAL: return "a number";
    case SETTING_STRING:
    case SETTING_CHOICE: return "a string";
    case SETTING_DTYPE:
    case SETTING_OPTIONAL_DTYPE: return "an element type";
    case SETTING_INTEGERS: return "a list of integers";
    case SETTING_PAIRS: return "a list of pairs of integers";
    }
    UNREACHABLE();
}

static bool is_integer_list(AttributeValue value) {
    if (value.kind != ATTRIBUTE_LIST)
        return false;
    EACH(i, value.list)
        if (value.list.items[i].kind != ATTRIBUTE_INTEGER)
            return false;
    return true;
}

static bool decode_integers(AttributeValue value, Integers *field) {
    bool is_list = is_integer_list(value);
    if (!is_list && value.kind != ATTRIBUTE_INTEGER)
        return false;
    size_t count = is_list ? value.list.count : 1;
    int64_t *items = allocate_data(count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = is_list ? value.list.items[i].integer : value.integer;
    *field = (Integers){.is_given = true, .is_list = is_list, .count = count, .items = items};
    return true;
}

static bool decode_pairs(AttributeValue value, Pairs *field) {
    if (value.kind != ATTRIBUTE_LIST)
        return false;
    int64_t(*items)[2] = allocate_data(value.list.count * sizeof *items);
    EACH(i, value.list) {
        AttributeValue pair = value.list.items[i];
        if (!is_integer_list(pair) || pair.list.count != 2)
            return false;
        EACH(side, pair.list)
            items[i][side] = pair.list.items[side].integer;
    }
    *field = (Pairs){value.list.count, (const int64_t(*)[2])items};
    return true;
}

static bool decode_choice(AttributeValue value, const char *const *choices, unsigned *field) {
    for (*field = 0; value.kind == ATTRIBUTE_STRING && choices[*field]; ++*field)
        if (string_equal(choices[*field], value.string))
            return true;
    return false;
}

static bool decode_dtype(AttributeValue value, DType *field) {
    return value.kind == ATTRIBUTE_STRING && dtype_find(value.string, field);
}

// Returns whether the value is of the spec's kind.
static bool decode(const AttributeSpec *spec, AttributeValue value, void *field) {
    bool is_integer = value.kind == ATTRIBUTE_INTEGER;
    switch (spec->kind) {
    case SETTING_IGNORED: return true;
    case SETTING_FLAG:
        *(bool *)field = value.integer != 0;
        return value.kind == ATTRIBUTE_BOOL || (is_integer && (uint64_t)value.integer <= 1);
    case SETTING_INTEGER: *(int64_t *)field = value.integer; return is_integer;
    case SETTING_OPTIONAL_INTEGER:
        *(OptionalInteger *)field = (OptionalInteger){true, value.integer};
        return is_integer;
    case SETTING_REAL:
        *(double *)field = is_integer ? (double)value.integer : value.real;
        return is_integer || value.kind == ATTRIBUTE_REAL;
    case SETTING_STRING:
        *(const char **)field = value.string;
        return value.kind == ATTRIBUTE_STRING;
    case SETTING_CHOICE: return decode_choice(value, spec->choices, field);
    case SETTING_DTYPE: return decode_dtype(value, field);
    case SETTING_OPTIONAL_DTYPE:
        ((OptionalDType *)field)->is_given = true;
        return decode_dtype(value, &((OptionalDType *)field)->value);
    case SETTING_INTEGERS: return decode_integers(value, field);
    case SETTING_PAIRS: return decode_pairs(value, field);
    }
    UNREACHABLE();
}

// TVM spells the absent element type as the empty string.
static bool is_absent(const AttributeSpec *spec, AttributeValue value) {
    bool is_dtype = spec->kind == SETTING_DTYPE || spec->kind == SETTING_OPTIONAL_DTYPE;
    return value.kind == ATTRIBUTE_NONE || value.kind == ATTRIBUTE_OPAQUE ||
           (is_dtype && value.kind == ATTRIBUTE_STRING && !*value.string);
}

static void add_choices(Text *out, const char *const *choices, const char *separator) {
    for (size_t i = 0; choices[i]; i++)
        text_format(out, "%s\"%s\"", i ? separator : "", choices[i]);
}

bool attribute_names_size(const AttributeValue *value) {
    for (size_t i = 0; value->kind == ATTRIBUTE_LIST && i < value->list.count; i++)
        if (attribute_names_size(&value->list.items[i]))
            return true;
    return value->kind == ATTRIBUTE_SIZE;
}

_Noreturn static void fail_kind(const Operator *row, const AttributeSpec *spec,
                                const Attribute *written) {
    Text wanted = {0};
    if (spec->choices)
        add_choices(&wanted, spec->choices, " or ");
    else
        text_add(&wanted, kind_name(spec->kind));
    if (written->value.kind == ATTRIBUTE_STRING)
        text_format(&wanted, ", not \"%s\"", written->value.string);
    if (attribute_names_size(&written->value))
        text_add(&wanted, "; a named size cannot stand there");
    fail(written->location, "%s: %s must be %s", row->name, spec->name, text_string(&wanted));
}

const AttributeSpec *operator_attribute(const Operator *row, const char *name) {
    for (size_t i = 0; i < row->attribute_count; i++)
        if (string_equal(row->attributes[i].name, name))
            return &row->attributes[i];
    return NULL;
}

static void require_known(const Operator *row, const Attribute *written) {
    if (operator_attribute(row, written->name))
        return;
    Suggestion suggestion = {.written = written->name};
    for (size_t i = 0; i < row->attribute_count; i++)
        suggestion_offer(&suggestion, row->attributes[i].name);
    fail(written->location, "%s: there is no attribute %s%s", row->name, written->name,
         suggestion_text(&suggestion, ""));
}

static const Attribute *find_written(const Operator *row, Attributes attributes, const char *name) {
    const Attribute *found = NULL;
    EACH(i, attributes) {
        if (!string_equal(attributes.items[i].name, name))
            continue;
        if (found)
            fail(attributes.items[i].location, "%s: %s is given twice", row->name, name);
        found = &attributes.items[i];
    }
    return found;
}

const void *operator_bind(const Operator *row, Attributes attributes, Location call) {
    EACH(i, attributes)
        require_known(row, &attributes.items[i]);
    char *settings = allocate(row->settings_size);
    for (size_t i = 0; i < row->attribute_count; i++) {
        const AttributeSpec *spec = &row->attributes[i];
        const Attribute *written = find_written(row, attributes, spec->name);
        if (written && !is_absent(spec, written->value)) {
            if (!decode(spec, written->value, settings + spec->offset))
                fail_kind(row, spec, written);
        } else if (spec->is_required) {
            fail(written ? written->location : call, "%s: it needs the attribute %s, %s", row->name,
                 spec->name, kind_name(spec->kind));
        } else if (spec->fallback.kind != ATTRIBUTE_NONE) {
            decode(spec, spec->fallback, settings + spec->offset);
        }
    }
    const char *complaint = row->prepare ? row->prepare(settings) : NULL;
    if (complaint)
        fail(call, "%s: %s", row->name, complaint);
    return settings;
}

static void add_fallback(Text *out, AttributeValue value) {
    switch (value.kind) {
    case ATTRIBUTE_BOOL: text_add(out, value.integer ? "True" : "False"); break;
    case ATTRIBUTE_INTEGER: text_format(out, "%lld", (long long)value.integer); break;
    case ATTRIBUTE_REAL: element_print(out, DTYPE_FLOAT64, (Element){.float64 = value.real}); break;
    case ATTRIBUTE_STRING: text_format(out, "\"%s\"", value.string); break;
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_LIST:
    case ATTRIBUTE_SIZE:
    case ATTRIBUTE_OPAQUE: text_add(out, "None"); break;
    }
}

// `axis=0`, `mode="clip"|"wrap"` with the default first, or `k=<an integer>` if it is required.
static void attribute_describe(Text *out, const AttributeSpec *spec) {
    text_format(out, "%s=", spec->name);
    if (spec->is_required)
        text_format(out, "<%s>", kind_name(spec->kind));
    else if (spec->kind == SETTING_IGNORED)
        text_add(out, "<ignored>");
    else if (spec->choices)
        add_choices(out, spec->choices, "|");
    else
        add_fallback(out, spec->fallback);
}

void operator_describe(Text *out, const Operator *row) {
    text_add(out, row->help);
    for (size_t i = 0; i < row->attribute_count; i++) {
        text_add(out, i ? ", " : "\n    ");
        attribute_describe(out, &row->attributes[i]);
    }
}
