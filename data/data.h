// Users' data in and out: arrays, tables, JSON and sound. docs/data.md describes it. This folder
// and its libraries are linked into the `baton` program alone, never into the library.
//
// A file is written PATH or PATH:DETAIL. The detail picks columns, or gives a sound's rate.
#pragma once

#include "lang/type.h"
#include "runtime/files/array_file.h"
#include "runtime/files/file.h"

#define DECIMAL_CHOICES "auto|point|comma"
typedef enum DecimalMark { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA } DecimalMark;

// Whether a table without a header of words has one of numbers, such as years.
#define HEADER_CHOICES "auto|yes|no"
typedef enum HeaderChoice { HEADER_AUTO, HEADER_YES, HEADER_NO } HeaderChoice;

typedef struct DataOptions {
    int rate; // of the model's sound, in Hz; 0 if it was not given
    DecimalMark decimal;
    HeaderChoice header;
} DataOptions;

typedef struct DataName {
    const char *path;
    const char *detail; // NULL for none
} DataName;

DataName data_name(const char *written);

// Whether a text that could also be an expression is meant as a file.
bool names_data_file(const char *written);

// Fails unless it is a sample rate.
int rate_of(const char *written);

typedef struct DataFile {
    ArrayFile content;
    // If so, the arrays' names go on from the value's own, as "" or "/0" do. Else they are the
    // file's.
    bool is_one_value;
    int rate;         // of a sound, as it is given here; else 0
    const char *note; // for the user, or NULL
} DataFile;

// "-" is standard input. `wanted` is NULL, or the checked type that a table or JSON is read as.
DataFile data_read(DataName name, const Type *wanted, DataOptions options);

#define OUTPUT_ENDINGS ".npy, .npz, .safetensors, .csv, .tsv or .wav"
bool names_data_output(const char *written);

// Fails now if `data_write` would for the name's sake. The output may replace none of `inputs`.
void require_data_output(DataName name, const FilesRead *inputs, int rate);

// Arrays are named from `root`. Returns what it wrote, for a message.
const char *data_write(DataName name, Value value, const char *root, int rate);
