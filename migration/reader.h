// The parts of the reader. Each `take_` moves on through the bytes, and fails unless what it finds
// is complete and refers only to records that have been read.
#pragma once

#include "base/map.h"
#include "migration/version1.h"

// In the order of the file. A record refers only to those before it.
typedef enum TableName {
    TABLE_STRINGS,
    TABLE_SOURCES,
    TABLE_FUNCTION_NAMES,
    TABLE_CONTEXTS,
    TABLE_TYPE_PARAMETERS,
    TABLE_DATA_TYPES,
    TABLE_TYPES,
    TABLE_CONSTRUCTORS,
    TABLE_GUARDS,
    TABLE_VALUES,
} TableName;

enum { TABLE_COUNT = TABLE_VALUES + 1 };

// A file names the members of an enum by words. One that no file may hold has NULL.
typedef struct Vocabulary {
    const char *subject;
    const char *const *words;
    size_t count;
} Vocabulary;

extern const Vocabulary TYPE_WORDS, VALUE_WORDS, ATTRIBUTE_WORDS, PATTERN_WORDS, EXPR_WORDS;

typedef struct Piece {
    const void *bytes;
    size_t size;
} Piece;

typedef struct Reader {
    const char *start, *next, *end; // of the file; in the tables; of what may be read
    Piece data;
    VECTOR(void *) tables[TABLE_COUNT];
    Version1 *file;
    Map backends; // that `file` has
    DataTypes data_types;
} Reader;

_Noreturn void fail_damaged(const Reader *self, const char *format, ...) PRINTF_LIKE(2);

uint64_t take_number(Reader *self);
uint64_t take_below(Reader *self, uint64_t limit);
int64_t take_signed(Reader *self);
bool take_flag(Reader *self);

// Of things that take at least a byte each.
size_t take_count(Reader *self);

Piece take_bytes(Reader *self);

// Copies bytes whose number must be `size`.
void take_exactly(Reader *self, void *to, size_t size);

// What was made of the record whose index comes next.
void *take_record(Reader *self, TableName table) __attribute__((returns_nonnull));
void *take_optional_record(Reader *self, TableName table);

const char *take_string(Reader *self);
size_t take_word(Reader *self, const Vocabulary *vocabulary);
Location take_location(Reader *self);
TypeParameters take_type_parameters(Reader *self);
const Constructor *take_constructor(Reader *self);

// All that come before the transcript.
void read_tables(Reader *self);
