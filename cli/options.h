// The command line: its commands, its flags, and their help.
#pragma once

#include "base/report.h"
#include "data/data.h"
#include "driver/options.h"
#include "passes/passes.h"

// The last is what a shell reports of any program whose reader has left.
enum { EXIT_FAULT = 1, EXIT_USAGE = 2, EXIT_CLOSED_PIPE = 141 };

typedef enum Format { FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV } Format;

// What `baton print` shows.
typedef enum View { VIEW_TEXT, VIEW_TYPES, VIEW_BYTECODE, VIEW_LLVM, VIEW_ASSEMBLY, VIEW_DOT } View;

typedef VECTOR(const char *) Words;

typedef struct Options {
    const struct Command *command;
    const char *file, *entry;
    Paths input_files;
    Words inputs;
    LoadOptions load;
    DataOptions data;
    const char *output;
    Words entries;             // of `baton compile`
    const char *compiled_file; // likewise
    Format format;
    const char *plot;  // NULL for none, and empty for one on standard output
    double timeout;    // 0 for none
    size_t max_memory; // 0 for none
    double seconds;
    bool wants_json, wants_unknowns, checks_nan, traces_calls, strips, serves_cells;
    bool reads_standard_input;
    const char *trace; // the file for a profile's trace, or NULL
    ReportStyle errors;
    View view;
    const Pass *after;
    const char *weights_file; // where `baton print` puts the weights, or NULL
} Options;

// Flags come in groups, and a command takes some of the groups.
enum {
    FLAGS_PROGRAM = 1 << 0,
    FLAGS_CALL = 1 << 1,
    FLAGS_RESULT = 1 << 2,
    FLAGS_BENCH = 1 << 3,
    FLAGS_PRINT = 1 << 4,
    FLAGS_EXECUTOR = 1 << 5,
    FLAGS_PROFILE = 1 << 6,
    FLAGS_CHECK = 1 << 7,
    FLAGS_COMPILE = 1 << 8,
    FLAGS_OPERATORS = 1 << 9,
    FLAGS_REPL = 1 << 10,
    FLAGS_SERVER = 1 << 11,
    FLAGS_DATA = FLAGS_CALL | FLAGS_PRINT | FLAGS_COMPILE | FLAGS_REPL,
    FLAGS_LIMITS = FLAGS_PROGRAM | FLAGS_CHECK | FLAGS_COMPILE | FLAGS_OPERATORS, // any of them
};

typedef struct Command {
    const char *name;
    const char *help;
    unsigned flags;
    bool is_file_optional;
    // Adds what goes to standard output.
    void (*run)(const Options *options, Text *out);
} Command;

// Exits after `--help` or `--version`, and on wrong usage.
Options parse_options(int count, char **words);
