// The table of ONNX converters, and the page of the docs that is made from it.
#include "frontend/converter.h"
#include "runtime/files/file.h"
#include "tests/support/converters.h"
#include "tests/support/testing.h"

#include <stdlib.h>

#define PAGE "docs/internals/onnx-operators.md"
#define HEADER "| operator | required inputs | in Relay |\n"

static int compare_names(const void *left, const void *right) {
    return strcmp(((const Converter *)left)->name, ((const Converter *)right)->name);
}

static void add_table(Text *out) {
    Converter *rows = NEW_ARRAY(Converter, converter_count());
    for (size_t i = 0; i < converter_count(); i++)
        rows[i] = *converter_at(i);
    qsort(rows, converter_count(), sizeof *rows, compare_names);
    text_add(out, HEADER "|---|---|---|\n");
    for (const Converter *row = rows; row < rows + converter_count(); row++)
        text_format(out, "| %s | %zu |%s |\n", row->name, row->required_inputs,
                    row->convert ? "" : string_format(" `%s`", row->template));
}

static void no_operator_has_two_converters(void) {
    for (size_t i = 0; i < converter_count(); i++)
        assert_ptr_equal(converter_find(converter_at(i)->name), converter_at(i));
}

static void the_page_is_current(void) {
    const char *page = source_read(PAGE)->text, *table = strstr(page, HEADER);
    Text wanted = {0};
    text_add_bytes(&wanted, page, table ? (size_t)(table - page) : strlen(page));
    add_table(&wanted);
    if (getenv("UPDATE_DOCS"))
        file_write(PAGE, wanted.bytes, wanted.length);
    else if (!string_equal(page, text_string(&wanted)))
        fail(NOWHERE, PAGE " is out of date; run `UPDATE_DOCS=1 make unit-test`");
}

RUN_TESTS(TEST(no_operator_has_two_converters), TEST(the_page_is_current))
