// What the writer and the reader of .bvm files agree on. A file names things by words, so the enums
// behind them may change; a word that has been released may not.
#pragma once

#include "base/source.h"

#define FORMAT_MAGIC "\211BVM\r\n\032\n"
enum { FORMAT_VERSION = 1 };

// In the host's order, which runtime/dtype.h requires to be little-endian.
typedef struct Header {
    char magic[8];
    uint32_t version;
    uint32_t checksum; // of all that follows it
    uint64_t size;     // of the file
    uint64_t data;     // where the tensors' elements start
} Header;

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
    TABLE_TRANSCRIPTS,
    TABLE_ENTRIES,
} TableName;

enum { TABLE_COUNT = TABLE_ENTRIES + 1 };

// The words for the members of an enum. One that no file may hold has NULL.
typedef struct Vocabulary {
    const char *subject;
    const char *const *words;
    size_t count;
} Vocabulary;

extern const Vocabulary TYPE_WORDS, VALUE_WORDS, ATTRIBUTE_WORDS, PATTERN_WORDS, EXPR_WORDS;

// Of a type as it is spelt out. Records share their parts, so a few bytes could describe one that
// no walk ever gets through.
typedef struct TypeSize {
    size_t parts, levels;
} TypeSize;

// Counts a part into the type that holds it, which starts as zeros. Fails past the limits.
void type_size_add(TypeSize *whole, TypeSize part, Location place);

uint32_t checksum_add(uint32_t checksum, const void *bytes, size_t size);
