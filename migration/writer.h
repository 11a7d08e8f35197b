// The parts of the writer of .bvm files. Each `put_` appends to a record, and first adds whatever
// it refers to to the tables.
#pragma once

#include "migration/format.h"
#include "migration/image.h"

typedef struct Records {
    Text bytes;
    size_t count;
    Map by_address; // from what a record describes to its index
    Map by_content;
} Records;

// A source, and how much of it the places cover.
typedef struct UsedSource {
    const Source *source;
    size_t extent;
} UsedSource;

typedef struct Writer {
    Records tables[TABLE_COUNT];
    VECTOR(UsedSource) sources;
    VECTOR(const DataType *) data_types;
    VECTOR(TypeSize) type_sizes; // one for each record
    Location place;              // of the definition that is being written
    Pieces data;
    size_t data_size;
    Map data_by_content;
} Writer;

// Numbers things as they come. `index_of` is false for one that has no number yet.
bool index_of(const Map *indices, const void *thing, size_t *index);
size_t set_index(Map *indices, const void *thing, size_t index);

// Returns its index. `thing` may be NULL.
size_t add_record(Records *table, const void *thing, Text record);

void put_number(Text *out, uint64_t number);
void put_signed(Text *out, int64_t number);
void put_bytes(Text *out, const void *bytes, size_t size);
void put_string(Writer *self, Text *out, const char *string);
void put_optional_string(Writer *self, Text *out, const char *string);
void put_word(Writer *self, Text *out, const Vocabulary *vocabulary, size_t member);
void put_function_name(Writer *self, Text *out, const char *name);
void put_location(Writer *self, Text *out, Location location);
void put_type_parameters(Writer *self, Text *out, TypeParameters parameters);
void put_type(Writer *self, Text *out, const Type *type);
void put_constructor(Writer *self, Text *out, const Constructor *constructor);
void put_guard(Writer *self, Text *out, const struct Guard *guard);
void put_value(Writer *self, Text *out, Value value);

// Adds the records that have to wait until all entries are known.
void finish_tables(Writer *self);

// Zeros that fill `size` up to a multiple of TENSOR_ALIGNMENT.
Piece padding_after(size_t size);
