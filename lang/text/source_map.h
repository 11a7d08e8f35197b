// What printing a parsed tree loses: where each of its nodes was written, and the names of the
// variables that the printer had to rename. With these, the printed text reads back to a program
// whose messages and call traces are those of the original.
#pragma once

#include "lang/text/transcript.h"

// The nodes that the parser makes of the bytes at `offset` were written at `source_offset`.
typedef struct Mapping {
    uint32_t offset, length;
    uint32_t source, source_offset, source_length; // `source` is an index into `sources`
} Mapping;

// The variable that the printed text binds at `offset` had this name, or none if it is NULL.
typedef struct Renaming {
    uint32_t offset;
    const char *name;
} Renaming;

typedef struct SourceMap {
    VECTOR(Source *) sources; // each up to the end of its last line that is mapped to
    VECTOR(Mapping) mappings;
    VECTOR(Renaming) renamings;
} SourceMap;

// `printed` must be the `transcript_of` the module.
SourceMap source_map_of(const Module *parsed, Transcript printed);

// As `transcript_parse`, with the original places and names. A node that the map does not know
// keeps its place in the printed text. Fails if the map points outside its sources.
Module *source_map_parse(const SourceMap *map, Transcript printed, const char *name);
