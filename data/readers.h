// What the files of this folder share.
#pragma once

#include "data/data.h"

// All the bytes of a file or a pipe, with a zero behind them.
typedef struct Content {
    const char *name; // for messages
    char *bytes;
    size_t size;
} Content;

// The element type for a `wanted` of `data_read`.
static inline DType wanted_dtype(const Type *wanted) {
    return wanted && wanted->kind == TYPE_TENSOR ? wanted->tensor.dtype : DTYPE_FLOAT32;
}

// ---- sound.c

// Gives float32, of shape (samples) for one channel and else (samples, channels). A `rate` of 0
// keeps the file's.
DataFile sound_read(Content content, int rate);
const char *sound_write(const char *path, Value value, int rate);

// ---- json.c

DataFile json_read(Content content, const char *detail, const Type *wanted);

// ---- cells.c: a table's text, split and unquoted

typedef struct Row {
    size_t first, count; // its cells
    size_t line;
} Row;

typedef struct Cells {
    char separator; // 0 if each line is one cell
    Text text;
    VECTOR(size_t) starts;
    VECTOR(Row) rows;
} Cells;

// Stops after `most_rows`. Only a whole file is checked for stray quotes.
Cells split_cells(Content content, char separator, size_t most_rows);

// Empty past the row's end.
static inline const char *cell_at(const Cells *cells, Row row, size_t column) {
    return column < row.count ? cells->text.bytes + cells->starts.items[row.first + column] : "";
}

// The names of a list such as `a,"b, c"`.
Strings split_names(const char *list);

// ---- numeral.c: numbers as people write them

enum { NUMERAL_BYTES = 128 };

// Spells the cell as C does, given that decimal mark. False if it is no number then.
bool plain_numeral(const char *cell, char mark, char plain[NUMERAL_BYTES]);

// Takes such a spelling. Returns NULL, or why the type has no such element.
const char *numeral_element(const char *plain, DType dtype, Element *element);

// Whether the cell is a number, or stands where one was meant: "12%", "1.2.3", "NA", "#REF!".
bool looks_numeric(const char *cell);

// Whether a number stands in it apart from the words, as in "about 2.5" or "3 kg" but not "sensor
// 1".
bool mentions_number(const char *cell);

// ---- table.c

const Tensor *table_read(Content content, const char *detail, const Type *wanted,
                         DataOptions options);
