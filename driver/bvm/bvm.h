// The bytes of a .bvm file, to and from what they hold. docs/internals/formats.md and bvm.proto
// specify them.
#pragma once

#include "driver/exports.h"
#include "lang/text/source_map.h"
#include "prelude/prelude.h"

#define BVM_MAGIC "\211BVM\r\n\032\n"
enum { BVM_VERSION = 2 };

// In the host's order, which runtime/dtype.h requires to be little-endian.
typedef struct BvmHeader {
    char magic[8];
    uint32_t version;
    uint32_t checksum; // of all that follows it
    uint64_t size;     // of the file
    uint64_t boundary; // between the tensors' elements and the index; in version 1, the reverse
} BvmHeader;

typedef struct ByteRange {
    const void *bytes;
    size_t size;
} ByteRange;

typedef struct SavedEntry {
    const char *name;
    WeightList weights; // as read, their constructors are only names; see `value_conform`
} SavedEntry;

typedef struct Saved {
    Transcript text;
    SourceMap source_map;
    ByteRange version_1; // a whole file of that version in place of those two, or all zeros
    VECTOR(SavedEntry) entries;
    Names backends;
} Saved;

// A file in pieces, of which the large ones are the tensors' own memory.
typedef struct BvmFile {
    VECTOR(ByteRange) pieces;
    size_t size;
} BvmFile;

BvmFile bvm_encode(const Saved *saved);

// Whatever the bytes are, this fails or gives well-formed values and a text that has not been
// looked at. A file of version 1 gives just itself as `version_1`. Tensors point into the bytes,
// which must be aligned to TENSOR_ALIGNMENT.
Saved bvm_decode(ByteRange file);

// The CRC-32 of what came before, which starts as 0, and these bytes.
uint32_t bvm_checksum(uint32_t checksum, ByteRange span);
