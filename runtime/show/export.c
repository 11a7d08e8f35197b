// Whole values as JSON and CSV.
#include "runtime/show/show.h"

#include "base/error.h"
#include "runtime/list.h"
#include "runtime/show/extent.h"

#include <math.h>

// The text is built in memory, at some ten bytes an element.
enum { EXPORTED_ELEMENT_LIMIT = 100000000 };

static void require_exportable(Value value, const char *format) {
    int64_t elements = value_require_writable(value, format);
    if (elements > EXPORTED_ELEMENT_LIMIT)
        fail(NOWHERE,
             "cannot write the value as %s: its %lld elements are past the limit of %d; "
             "write an .npz file",
             format, (long long)elements, EXPORTED_ELEMENT_LIMIT);
}

// JSON

static void json_element(Text *out, DType dtype, Element element) {
    double real = element_to_double(dtype, element);
    if (dtype == DTYPE_BOOL)
        text_add(out, element.integer ? "true" : "false");
    else if (isfinite(real))
        show_element(out, dtype, element);
    else
        text_add(out, isnan(real) ? "\"NaN\"" : real < 0 ? "\"-Infinity\"" : "\"Infinity\"");
}

// `block` counts the sub-tensors that span the axes from `axis` on.
static void json_block(Text *out, const Tensor *tensor, int axis, int64_t block) {
    if (axis == tensor->rank) {
        json_element(out, tensor->dtype, tensor_element(tensor, block));
        return;
    }
    text_add(out, "[");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        text_add(out, i ? ", " : "");
        json_block(out, tensor, axis + 1, block * tensor->shape[axis] + i);
    }
    text_add(out, "]");
}

static void json_value(Text *out, Value value);

static void json_array(Text *out, const Value *items, size_t count) {
    text_add(out, "[");
    for (size_t i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        json_value(out, items[i]);
    }
    text_add(out, "]");
}

static void json_value(Text *out, Value value) {
    guard_stack(NOWHERE);
    switch (value.kind) {
    case VALUE_SCALAR: json_element(out, value.dtype, value.scalar); break;
    case VALUE_TENSOR: json_block(out, value.tensor, 0, 0); break;
    case VALUE_TUPLE: json_array(out, value.tuple->fields, value.tuple->count); break;
    case VALUE_LIST: json_array(out, list_to_array(value.list), list_length(value.list)); break;
    case VALUE_DATA:
        // A constructor's name is an identifier, so it needs no escapes.
        text_format(out, "{\"%s\": ", value.data->tag->name);
        json_array(out, value.data->fields, value.data->tag->field_count);
        text_add(out, "}");
        break;
    case VALUE_CLOSURE:
    case VALUE_REF: UNREACHABLE();
    }
}

void show_json(Text *out, Value value) {
    require_exportable(value, "JSON");
    json_value(out, value);
}

// CSV

// Rows of equal width, each ending in a line break, and the cells of the row being added.
typedef struct Table {
    Text *text;
    int64_t rows, columns, cells;
} Table;

_Noreturn static void fail_csv(const char *reason) {
    fail(NOWHERE, "cannot write the value as CSV: %s; JSON and .npz files hold any structure",
         reason);
}

static void end_row(Table *table) {
    if (table->rows && table->cells != table->columns)
        fail_csv(string_format("row %lld has %lld column%s but row 1 has %lld",
                               (long long)table->rows + 1, (long long)table->cells,
                               plural(table->cells), (long long)table->columns));
    text_add(table->text, table->cells ? "\n" : "");
    table->rows++;
    table->columns = table->cells;
    table->cells = 0;
}

static void add_elements(Table *table, const Tensor *tensor, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; i++) {
        text_add(table->text, table->cells++ ? "," : "");
        show_element(table->text, tensor->dtype, tensor_element(tensor, i));
    }
}

// Adds all the numbers of a value to the current row.
static void add_cells(Table *table, Value value) {
    guard_stack(NOWHERE);
    Tensor storage;
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: {
        const Tensor *tensor = value_peek_tensor(&value, &storage);
        add_elements(table, tensor, 0, tensor->count);
        break;
    }
    case VALUE_TUPLE:
        for (size_t i = 0; i < value.tuple->count; i++)
            add_cells(table, value.tuple->fields[i]);
        break;
    case VALUE_LIST:
        for (const List *rest = value.list; rest; rest = list_tail(rest))
            add_cells(table, list_head(rest));
        break;
    case VALUE_DATA: fail_csv(string_format("it holds the constructor %s", value.data->tag->name));
    case VALUE_CLOSURE:
    case VALUE_REF: UNREACHABLE();
    }
}

static void add_tensor_rows(Table *table, const Tensor *tensor) {
    int64_t rows = tensor->shape[0], columns = rows ? tensor->count / rows : 0;
    for (int64_t row = 0; row < rows; row++) {
        add_elements(table, tensor, row * columns, columns);
        end_row(table);
    }
}

static void add_rows(Table *table, Value value);

// Puts the tables of a tuple's fields side by side.
static void add_tuple_rows(Table *table, const Tuple *tuple) {
    Table *fields = NEW_ARRAY(Table, tuple->count);
    const char **next_lines = NEW_ARRAY(const char *, tuple->count);
    for (size_t i = 0; i < tuple->count; i++) {
        fields[i].text = NEW(Text);
        add_rows(&fields[i], tuple->fields[i]);
        if (fields[i].rows != fields[0].rows)
            fail_csv(string_format("field %zu of a tuple has %lld row%s but field 0 has %lld", i,
                                   (long long)fields[i].rows, plural(fields[i].rows),
                                   (long long)fields[0].rows));
        next_lines[i] = text_string(fields[i].text);
    }
    for (int64_t row = 0; tuple->count && row < fields[0].rows; row++) {
        for (size_t i = 0; i < tuple->count; i++) {
            if (fields[i].columns == 0)
                continue;
            size_t length = strcspn(next_lines[i], "\n");
            text_add(table->text, table->cells ? "," : "");
            text_add_bytes(table->text, next_lines[i], length);
            table->cells += fields[i].columns;
            next_lines[i] += length + 1;
        }
        end_row(table);
    }
}

// One row for each item of a list, or each index along a tensor's first axis.
static void add_rows(Table *table, Value value) {
    guard_stack(NOWHERE);
    if (value.kind == VALUE_TENSOR) {
        add_tensor_rows(table, value.tensor);
    } else if (value.kind == VALUE_TUPLE) {
        add_tuple_rows(table, value.tuple);
    } else if (value.kind == VALUE_LIST) {
        for (const List *rest = value.list; rest; rest = list_tail(rest)) {
            add_cells(table, list_head(rest));
            end_row(table);
        }
    } else {
        add_cells(table, value);
        end_row(table);
    }
}

void show_csv(Text *out, Value value) {
    require_exportable(value, "CSV");
    add_rows(&(Table){.text = out}, value);
}
