// Constants and attribute values as text.
#include "lang/print/constant.h"

#include "lang/print/printer.h"
#include "lang/text/literal.h"
#include "runtime/list.h"

// The most elements of a tensor literal.
enum { LITERAL_ELEMENT_LIMIT = 64 };

// A folded constant may share its parts or be a long list, so only this many parts are shown.
enum { SHOWN_PART_LIMIT = 256 };

static bool has_literal(const Tensor *tensor) {
    if (tensor->count == 0 || tensor->count > LITERAL_ELEMENT_LIMIT || !tensor->data)
        return false;
    for (int64_t i = 0; i < tensor->count; i++)
        if (!literal_is_exact(tensor->dtype, tensor_element(tensor, i)))
            return false;
    return true;
}

static void print_rows(Text *out, const Tensor *tensor, int axis, int64_t *next) {
    if (axis == tensor->rank) {
        print_literal(out, tensor->dtype, tensor_element(tensor, (*next)++));
        return;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        text_add(out, i ? ", " : "[");
        print_rows(out, tensor, axis + 1, next);
    }
    text_add(out, "]");
}

static size_t table_index(ConstantTable *table, Value value) {
    if (value.kind == VALUE_TENSOR) {
        const size_t *known = map_get_address(&table->indices, value.tensor);
        if (known)
            return *known;
        map_set_address(&table->indices, value.tensor,
                        duplicate(&table->constants.count, sizeof(size_t)));
    }
    PUSH(table->constants, value);
    return table->constants.count - 1;
}

static void print_tensor(Text *out, ConstantTable *table, Value value) {
    Tensor storage;
    const Tensor *tensor = value_peek_tensor(&value, &storage);
    if (has_literal(tensor)) {
        print_rows(out, tensor, 0, &(int64_t){0});
        return;
    }
    text_format(out, "meta[relay.Constant][%zu]", table_index(table, value));
    if (table->shows_type)
        text_format(out, " /* %s */", type_string(type_of_value(value)));
}

static void print_part(Text *out, ConstantTable *table, Value value, int *parts_left);

static void print_fields(Text *out, ConstantTable *table, const Value *fields, size_t count,
                         int *parts_left) {
    for (size_t i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        print_part(out, table, fields[i], parts_left);
    }
}

static void print_part(Text *out, ConstantTable *table, Value value, int *parts_left) {
    if (--*parts_left < 0) {
        text_add(out, "...");
        return;
    }
    guard_stack(NOWHERE);
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: print_tensor(out, table, value); break;
    case VALUE_TUPLE:
        text_add(out, "(");
        print_fields(out, table, value.tuple->fields, value.tuple->count, parts_left);
        text_add(out, value.tuple->count == 1 ? ",)" : ")");
        break;
    case VALUE_DATA: {
        size_t count = value.data->tag->field_count;
        text_format(out, "%s%s", value.data->tag->name, count ? "(" : "");
        print_fields(out, table, value.data->fields, count, parts_left);
        text_add(out, count ? ")" : "");
        break;
    }
    case VALUE_LIST:
        text_add(out, value.list ? "Cons(" : "Nil");
        if (value.list) {
            Value fields[] = {list_head(value.list), value_list(list_tail(value.list))};
            print_fields(out, table, fields, COUNT_OF(fields), parts_left);
            text_add(out, ")");
        }
        break;
    case VALUE_CLOSURE: text_add(out, "<function>"); break;
    case VALUE_REF: text_add(out, "<reference>"); break;
    }
}

void print_constant(Text *out, ConstantTable *table, Value value) {
    print_part(out, table, value, &(int){SHOWN_PART_LIMIT});
}

static void print_attribute_value(Text *out, const AttributeValue *value) {
    guard_stack(NOWHERE);
    switch (value->kind) {
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_OPAQUE: text_add(out, "None"); break;
    case ATTRIBUTE_BOOL: text_add(out, value->integer ? "True" : "False"); break;
    case ATTRIBUTE_INTEGER: text_format(out, "%lld", (long long)value->integer); break;
    case ATTRIBUTE_REAL:
        element_print(out, DTYPE_FLOAT64, (Element){.float64 = value->real});
        text_add(out, "f");
        break;
    case ATTRIBUTE_SIZE: text_add(out, value->size->name); break;
    case ATTRIBUTE_STRING: print_quoted(out, value->string); break;
    case ATTRIBUTE_LIST:
        text_add(out, "[");
        EACH(i, value->list) {
            text_add(out, i ? ", " : "");
            print_attribute_value(out, &value->list.items[i]);
        }
        text_add(out, "]");
        break;
    }
}

void print_attribute(Text *out, const Attribute *attribute) {
    text_format(out, "%s=", attribute->name);
    print_attribute_value(out, &attribute->value);
}
