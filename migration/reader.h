// The parts of the reader of .bvm files. Each `take_` moves on through the bytes, and fails unless
// what it finds is complete and refers only to records that have been read.
#pragma once

#include "migration/format.h"
#include "migration/image.h"

typedef struct Reader {
    const char *start, *next, *end; // of the file; in the tables; of what may be read
    Piece data;
    VECTOR(void *) tables[TABLE_COUNT];
    Scope *scope;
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
