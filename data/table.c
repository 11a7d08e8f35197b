// Reads a table of numbers: chooses its separator, finds where the numbers start, and gives them
// the shape and the element type that are wanted. What could mean two things is an error.
#include "data/readers.h"

#include "lang/parse/lexer.h"
#include "lang/print/printer.h"
#include "runtime/files/file_kind.h"

#include <stdlib.h>

enum { SAMPLE_ROWS = 1000, MOST_NAMES_SHOWN = 6 };

typedef struct Sheet {
    const char *name;
    Cells cells;
    const Row *rows; // those that are not blank
    size_t count, width;
    size_t first;      // the row where the numbers start
    const Row *header; // or NULL
    size_t numeric_count;
    bool *is_numeric;       // of each column
    VECTOR(size_t) columns; // that are read
} Sheet;

static const char *cell(const Sheet *self, size_t row, size_t column) {
    return cell_at(&self->cells, self->rows[row], column);
}

static size_t filled_count(const Cells *cells, Row row) {
    size_t count = 0;
    for (size_t i = 0; i < row.count; i++)
        count += *cell_at(cells, row, i) != 0;
    return count;
}

// Without the empty cells at its end.
static size_t used_width(const Cells *cells, Row row) {
    while (row.count && !*cell_at(cells, row, row.count - 1))
        row.count--;
    return row.count;
}

// ---- The separator

// Whether it parts at least half of the rows that hold a number.
static bool separates(Content content, char separator) {
    Cells sample = split_cells(content, separator, SAMPLE_ROWS);
    size_t parted = 0, whole = 0;
    EACH(i, sample.rows) {
        Row row = sample.rows.items[i];
        bool has_number = false;
        for (size_t k = 0; k < row.count; k++)
            has_number |= looks_numeric(cell_at(&sample, row, k));
        parted += has_number && row.count > 1;
        whole += has_number && row.count == 1;
    }
    return parted && parted >= whole;
}

// Whether the lines are single numbers if commas are decimal marks. `*has_name` is set if one word
// stands above them.
static bool may_be_one_column(Content content, bool *has_name) {
    Cells sample = split_cells(content, 0, SAMPLE_ROWS);
    size_t numbers = 0;
    EACH(i, sample.rows) {
        const char *text = cell_at(&sample, sample.rows.items[i], 0);
        if (plain_numeral(text, ',', (char[NUMERAL_BYTES]){0}) && !strchr(text, '.'))
            numbers++;
        else if (numbers)
            return false;
        else
            *has_name = !strchr(text, ',');
    }
    return numbers;
}

// "1 200" is one number in a file that says that its separator is no space.
static bool has_spaced_thousands(Content content) {
    return file_kind(content.name) == FILE_TABLE && may_be_one_column(content, &(bool){0});
}

// The axes of the wanted type that are not of size 1. Their count, or -1 if the type does not say.
static int long_axes(const Type *wanted, int axes[RANK_LIMIT]) {
    if (!wanted || wanted->kind != TYPE_TENSOR || wanted->tensor.rank == RANK_UNKNOWN)
        return -1;
    int count = 0;
    for (int axis = 0; axis < wanted->tensor.rank; axis++)
        if (wanted->tensor.dims[axis].size != 1)
            axes[count++] = axis;
    return count;
}

static char choose_separator(Content content, const Type *wanted, DecimalMark decimal) {
    for (const char *other = "\t;|"; *other; other++)
        if (separates(content, *other))
            return *other;
    if (!separates(content, ','))
        return separates(content, ' ') && !has_spaced_thousands(content) ? ' ' : 0;
    bool has_name = false;
    if (decimal == DECIMAL_POINT || !may_be_one_column(content, &has_name))
        return ',';
    int axes[RANK_LIMIT], count = long_axes(wanted, axes);
    bool wants_one = count == 0 || count == 1;
    if (decimal == DECIMAL_COMMA || (has_name && wants_one))
        return 0;
    if (has_name && (count != 2 || wanted->tensor.dims[axes[1]].size != 2))
        fail(NOWHERE,
             "%s has one name above its rows, so their commas may be decimal marks or separators; "
             "say which with --decimal comma or --decimal point",
             content.name);
    return ',';
}

// ---- The layout

// A row of several empty cells is a spreadsheet's blank line. A single one is a missing value.
static void drop_blank_rows(Sheet *self) {
    Cells *cells = &self->cells;
    EACH(i, cells->rows) {
        Row row = cells->rows.items[i];
        if (filled_count(cells, row) || (row.count == 1 && !cells->separator))
            cells->rows.items[self->count++] = row;
        if (used_width(cells, row) > self->width)
            self->width = used_width(cells, row);
    }
    self->rows = cells->rows.items;
}

// A column holds numbers if the rows at the end mostly have one there, which no title can sway.
static void find_numeric_columns(Sheet *self) {
    size_t *votes = NEW_ARRAY(size_t, self->width + 1), most = 0;
    for (size_t row = self->count; row-- > 0 && self->count - row <= SAMPLE_ROWS;)
        for (size_t column = 0; column < self->rows[row].count && column < self->width; column++) {
            const char *text = cell(self, row, column);
            votes[column] += plain_numeral(text, '.', (char[NUMERAL_BYTES]){0}) ||
                             plain_numeral(text, ',', (char[NUMERAL_BYTES]){0});
            most = votes[column] > most ? votes[column] : most;
        }
    if (!most)
        fail(NOWHERE, "%s holds no numbers", self->name);
    self->is_numeric = NEW_ARRAY(bool, self->width);
    for (size_t column = 0; column < self->width; column++)
        self->numeric_count += self->is_numeric[column] = 2 * votes[column] > most;
}

typedef enum RowKind { ROW_TEXT, ROW_MIXED, ROW_NUMBERS } RowKind;

// A row that may be damaged data counts as mixed, so that it is never dropped for a header.
static RowKind row_kind(const Sheet *self, size_t row) {
    const char *first = cell(self, row, 0);
    if (*first == '#' && !looks_numeric(first))
        return ROW_TEXT;
    size_t numbers = 0, others = 0;
    bool is_doubtful = false;
    for (size_t column = 0; column < self->width && column < self->rows[row].count; column++) {
        const char *text = cell(self, row, column);
        if (self->is_numeric[column] && *text)
            ++*(looks_numeric(text) ? &numbers : &others);
        is_doubtful |= self->is_numeric[column] ? mentions_number(text) : looks_numeric(text);
    }
    if (numbers)
        return numbers == self->numeric_count ? ROW_NUMBERS : ROW_MIXED;
    bool follows_header = row && filled_count(&self->cells, self->rows[row - 1]) == self->width;
    return is_doubtful || (!others && (follows_header || !self->cells.separator)) ? ROW_MIXED
                                                                                  : ROW_TEXT;
}

// pandas names columns 0, 1, 2 and so on, behind an empty cell if it writes its index too.
static bool counts_columns(const Sheet *self, size_t row, size_t from) {
    for (size_t column = from; column < self->width; column++)
        if (!string_equal(cell(self, row, column), string_format("%zu", column - from)))
            return false;
    return self->width > 1 && (!from || !*cell(self, row, 0));
}

// The numbers start behind the last row of text above them. A row that has only some of them is
// thus a title above a header, and data with a gap below one.
static void find_start(Sheet *self) {
    for (size_t row = 0; row < self->count; row++) {
        RowKind kind = counts_columns(self, row, 1) && row == self->first && self->is_numeric[0]
                           ? ROW_TEXT
                           : row_kind(self, row);
        if (kind == ROW_NUMBERS)
            break;
        if (kind == ROW_TEXT)
            self->first = row + 1;
    }
    if (self->first == self->count)
        fail(NOWHERE, "%s has no row of numbers", self->name);
    size_t width = 0;
    for (size_t row = self->first; row < self->count; row++)
        if (used_width(&self->cells, self->rows[row]) > width)
            width = used_width(&self->cells, self->rows[row]);
    for (size_t row = 0; row < self->first; row++)
        if (!self->header || filled_count(&self->cells, self->rows[row]) >=
                                 filled_count(&self->cells, *self->header))
            self->header = &self->rows[row];
    if (self->header && filled_count(&self->cells, *self->header) == 1 &&
        (width > 2 || (width == 2 && *cell_at(&self->cells, *self->header, 0))))
        self->header = NULL; // a title
    self->width = width;
}

static bool is_whole(const char *text) { return *text && !text[strspn(text, "-0123456789")]; }

// Whether the first row may hold names such as pandas' 0, 1, 2, or years: whole numbers that rise,
// above rows that are written otherwise.
static bool may_name_columns(const Sheet *self) {
    size_t wholes = 0, fractions = 0, below = self->count - self->first - 1;
    long long last = -1;
    for (size_t column = 0; column < self->width; column++) {
        const char *name = cell(self, self->first, column);
        if (!self->is_numeric[column])
            continue;
        if (!is_whole(name) || strtoll(name, NULL, 10) <= last)
            return false;
        last = strtoll(name, NULL, 10);
        for (size_t row = 1; row <= below && row <= SAMPLE_ROWS; row++)
            ++*(is_whole(cell(self, self->first + row, column)) ? &wholes : &fractions);
    }
    if (counts_columns(self, self->first, 0))
        return fractions && (!wholes || self->width > 2);
    return !wholes && below > 1 && (self->numeric_count > 1 || last == 0);
}

static void find_numeric_header(Sheet *self, HeaderChoice choice) {
    if (choice == HEADER_AUTO && may_name_columns(self))
        fail(NOWHERE,
             "%s:%zu: this row may name the columns or be data; say which with --header yes or "
             "--header no",
             self->name, self->rows[self->first].line);
    if (choice != HEADER_YES)
        return;
    self->header = &self->rows[self->first++];
    if (self->first == self->count)
        fail(NOWHERE, "%s has no row below its header", self->name);
}

static const char *heading(const Sheet *self, Row row, size_t column) {
    const char *text = cell_at(&self->cells, row, column);
    return column ? text : text + strspn(text, "# "); // as numpy.savetxt writes it
}

static const char *column_name(const Sheet *self, size_t column) {
    const char *name = self->header ? heading(self, *self->header, column) : "";
    return *name ? string_format("`%s`", name) : string_format("%zu", column + 1);
}

// A header and its rows must be equally wide, or its names could belong to other columns.
static void check_widths(Sheet *self) {
    Row *header = (Row *)self->header;
    if (header && self->cells.separator == ' ' &&
        string_equal(cell_at(&self->cells, *header, 0), "#"))
        *header = (Row){header->first + 1, header->count - 1, header->line};
    if (header && self->cells.separator == ' ' && header->count != self->width)
        self->header = header = NULL; // a title, of several words
    size_t width = header ? used_width(&self->cells, *header) : self->width;
    for (size_t row = self->first; row < self->count; row++)
        if (used_width(&self->cells, self->rows[row]) > width)
            fail(NOWHERE, "%s:%zu: this row has %zu cells, but the header in line %zu has %zu%s",
                 self->name, self->rows[row].line, used_width(&self->cells, self->rows[row]),
                 header ? header->line : 0, width,
                 self->cells.separator == ',' ? "; a number with a comma needs quotes" : "");
    self->width = width;
}

// ---- Columns

static bool is_utf8(const char *text) {
    while (*text && utf8_character_length(text))
        text += utf8_character_length(text);
    return !*text;
}

// By a name in any row above the numbers, such as one above a row of units; or by its number.
// Its case counts only if that tells columns apart.
static size_t find_column(const Sheet *self, const char *name) {
    Strings names = {0};
    for (size_t round = 2 * self->first; round-- > 0;) {
        bool is_exact = round >= self->first;
        size_t row = is_exact ? round - self->first : round;
        size_t found = 0, count = 0;
        for (size_t column = 0; column < self->width; column++) {
            const char *text = heading(self, self->rows[row], column);
            if ((is_exact ? strcmp : strcasecmp)(text, name) == 0 && !count++)
                found = column;
            if (is_exact && *text && &self->rows[row] == self->header)
                PUSH(names, text);
        }
        if (count > 1)
            fail(NOWHERE, "%s:%zu: %zu columns are called `%s`; pick one by its number", self->name,
                 self->rows[row].line, count, name);
        if (count)
            return found;
    }
    char *end;
    size_t number = strtoul(name, &end, 10);
    if (!*end && number >= 1 && number <= self->width)
        return number - 1;
    EACH(i, names)
        if (!is_utf8(names.items[i]))
            fail(NOWHERE,
                 "%s:%zu: this header is not UTF-8, so `%s` cannot be found in it; "
                 "save the file as UTF-8, or pick the column by its number",
                 self->name, self->header->line, name);
    fail(NOWHERE, "%s has no column `%s`; it has %s", self->name, name,
         names.count ? strings_listed(names, MOST_NAMES_SHOWN)
                     : string_format("no header, and the columns 1 to %zu", self->width));
}

static bool is_blank_column(const Sheet *self, size_t column) {
    for (size_t row = self->first; row < self->count; row++)
        if (*cell(self, row, column))
            return false;
    return !self->header || !*heading(self, *self->header, column);
}

// Without a list, all but the empty ones, and a first one that has no name: pandas' index.
static void choose_columns(Sheet *self, const char *list) {
    Strings names = list ? split_names(list) : (Strings){0};
    EACH(i, names)
        PUSH(self->columns, find_column(self, names.items[i]));
    for (size_t column = 0; !list && column < self->width; column++) {
        if (is_blank_column(self, column) ||
            (!column && self->width > 1 && self->header && !*heading(self, *self->header, 0)))
            continue;
        if (!self->is_numeric[column] && *cell(self, self->first, column) &&
            !plain_numeral(cell(self, self->first, column), '.', (char[NUMERAL_BYTES]){0}))
            fail(NOWHERE,
                 "%s:%zu: column %s holds `%.40s`, which is no number; pick columns, as in %s:%s",
                 self->name, self->rows[self->first].line, column_name(self, column),
                 cell(self, self->first, column), self->name, self->header ? "NAME,NAME" : "2,3");
        PUSH(self->columns, column);
    }
    for (size_t column = 0; column < self->width; column++)
        if (!strncasecmp(cell(self, self->count - 1, column), "total", strlen("total")) &&
            strncasecmp(cell(self, self->first, column), "total", strlen("total")) != 0)
            fail(NOWHERE, "%s:%zu: this row seems to be a total; remove it", self->name,
                 self->rows[self->count - 1].line);
}

// ---- Numbers

// One cell that can be read in only one way decides for all.
static char find_mark(const Sheet *self) {
    const char *doubtful = NULL;
    size_t line = 0;
    for (size_t row = self->first; row < self->count; row++)
        EACH(i, self->columns) {
            const char *text = cell(self, row, self->columns.items[i]);
            if (!strpbrk(text, ".,"))
                continue;
            bool has_point = plain_numeral(text, '.', (char[NUMERAL_BYTES]){0});
            if (has_point != plain_numeral(text, ',', (char[NUMERAL_BYTES]){0}))
                return has_point ? '.' : ',';
            if (has_point && !doubtful && (strchr(text, ',') || self->cells.separator == ';')) {
                doubtful = text;
                line = self->rows[row].line;
            }
        }
    if (doubtful)
        fail(NOWHERE,
             "%s:%zu: `%s` may have decimals or thousands; say which mark is the decimal one with "
             "--decimal point or --decimal comma",
             self->name, line, doubtful);
    return '.';
}

static Element read_cell(const Sheet *self, size_t row, size_t column, char mark, DType dtype) {
    const char *text = cell(self, row, column);
    char plain[NUMERAL_BYTES];
    Element element = {0};
    size_t line = self->rows[row].line;
    if (!*text)
        fail(NOWHERE, "%s:%zu: column %s has no value; write nan if it is missing", self->name,
             line, column_name(self, column));
    if (!plain_numeral(text, mark, plain))
        fail(NOWHERE, "%s:%zu: column %s holds `%.40s`, which is no number%s", self->name, line,
             column_name(self, column), text,
             plain_numeral(text, mark == '.' ? ',' : '.', plain)
                 ? string_format(" where the decimal mark is `%c`", mark)
                 : "");
    const char *problem = numeral_element(plain, dtype, &element);
    if (problem)
        fail(NOWHERE, "%s:%zu: column %s must be %s, but `%s` %s", self->name, line,
             column_name(self, column), dtype_name(dtype), text, problem);
    return element;
}

// Rows go along the first long axis, and columns along the others. A vector may be a single row.
static Tensor *tensor_for(const Sheet *self, const Type *wanted) {
    int64_t rows = (int64_t)(self->count - self->first), columns = (int64_t)self->columns.count;
    int64_t shape[RANK_LIMIT] = {rows, columns}, known = 1;
    int axes[RANK_LIMIT], count = long_axes(wanted, axes), open = -1;
    if (count < 0)
        return tensor_new(wanted_dtype(wanted), columns == 1 ? 1 : 2, shape);
    for (int axis = 0; axis < wanted->tensor.rank; axis++)
        shape[axis] = wanted->tensor.dims[axis].size;
    bool is_row = count == 1 && rows == 1 && !self->header;
    int64_t length = is_row ? columns : rows, width = is_row ? 1 : columns;
    bool fits = count ? shape[axes[0]] < 0 || shape[axes[0]] == length : length == 1;
    for (int i = 1; i < count; i++) {
        fits &=
            shape[axes[i]] >= 0 ? !__builtin_mul_overflow(known, shape[axes[i]], &known) : open < 0;
        open = shape[axes[i]] < 0 ? axes[i] : open;
    }
    if (!fits || !known || (open < 0 ? width != known : width % known))
        fail(NOWHERE, "%s has %lld row%s of %lld number%s, which do not make a %s%s", self->name,
             (long long)rows, plural(rows), (long long)columns, plural(columns),
             type_string(wanted),
             columns == 2 && known == 1 && self->cells.separator == ','
                 ? "; pick a column, as in FILE:NAME, or give --decimal comma if that is meant"
             : width > known ? "; pick columns, as in FILE:NAME,NAME"
                             : "");
    if (count)
        shape[axes[0]] = length;
    if (open >= 0)
        shape[open] = width / known;
    return tensor_new(wanted->tensor.dtype, wanted->tensor.rank, shape);
}

const Tensor *table_read(Content content, const char *detail, const Type *wanted,
                         DataOptions options) {
    if (wanted && wanted->kind != TYPE_TENSOR && wanted->kind != TYPE_PARAMETER)
        fail(NOWHERE, "%s is a table, which gives one tensor and not a %s", content.name,
             type_string(wanted));
    DecimalMark decimal = options.decimal;
    Sheet self = {.name = content.name};
    self.cells = split_cells(content, choose_separator(content, wanted, decimal), SIZE_MAX);
    drop_blank_rows(&self);
    find_numeric_columns(&self);
    find_start(&self);
    if (!self.header)
        find_numeric_header(&self, options.header);
    check_widths(&self);
    choose_columns(&self, detail);
    char mark = (char)(decimal == DECIMAL_AUTO ? find_mark(&self) : ".,"[decimal == DECIMAL_COMMA]);
    // The cells come first, since a fault in one says more than the shape that it leads to.
    VECTOR(Element) elements = {0};
    for (size_t row = self.first; row < self.count; row++)
        EACH(i, self.columns)
            PUSH(elements,
                 read_cell(&self, row, self.columns.items[i], mark, wanted_dtype(wanted)));
    Tensor *tensor = tensor_for(&self, wanted);
    EACH(i, elements)
        element_store(tensor->dtype, tensor->data, (int64_t)i, elements.items[i]);
    return tensor;
}
