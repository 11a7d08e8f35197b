// What the commands share: loading a program, its weights and its arguments through baton.h, and
// the time limit.
#pragma once

#include "api/handles.h"
#include "cli/options.h"
#include "runtime/files/file_kind.h"

// Fails if these, or earlier bytes, cannot be written to standard output.
void print_output(const char *bytes, size_t length);
void print_errors(const Options *options, const Error *errors);

// For the last argument of baton.h's functions. `require` raises what they store there.
baton_error **job_error(void);
void *require(const void *result) __attribute__((returns_nonnull));

// The files that the command has read so far, and a check that an output spares them.
FilesRead *job_inputs(void);
void require_output(const char *path, FileKind kind);

// Prints its warnings.
const baton_model *load_model(const Options *options);

// Fails if a file of `--params` binds no parameter of these, and warns of arrays that are left
// over.
void check_params(const Options *options, const baton_model *model, Entries entries);

// The definition that `--entry` names, with the weights of `--params` bound.
const baton_function *load_function(const Options *options, const baton_model *model);

// One value for each of the function's parameters, from `--inputs` and `--input`.
const Value *load_arguments(const Options *options, const baton_function *function);

// Applies `--max-memory`, and starts the clock of `--timeout`. Both cover a whole command.
void start_limits(const Options *options);
baton_control *job_control(void);

// From here on nothing interrupts the command, so a slow reader of its output does not count.
void cancel_timeout(void);

// Lets outside backends release their states. All else is left to the end of the process.
void finish_job(void);
