// From the command line's files and flags to a definition and its arguments.
#pragma once

#include "api/program.h"
#include "cli/options.h"

// Prints errors or warnings to standard error.
void print_errors(const Options *options, const Error *errors);

// Also prints the program's warnings.
const Program *load_program(const Options *options);

// The entry with `--params` bound.
const Definition *load_entry(const Options *options, const Program *program);

// One value for each of the entry's parameters, from `--inputs` and `--input`.
const Value *load_arguments(const Options *options, const Program *program,
                            const Definition *entry);

// Starts the clock of `--timeout` and sets `--max-memory`.
void start_limits(const Options *options);

// What the timeout sets.
Stop *job_stop(void);

// Once there is a result, it is written whole.
void cancel_timeout(void);
