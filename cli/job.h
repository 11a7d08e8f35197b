// What the commands share: loading a model, its entry and its arguments, and the time limit.
#pragma once

#include "cli/options.h"
#include "driver/model.h"
#include "runtime/files/file_kind.h"

// Ends the line of progress first.
void print_output(const char *bytes, size_t length);
void print_errors(const Options *options, const Error *errors);
void print_warning(const Options *options, const char *message);
void warn_of_no_weights(const Options *options);

// The files that the command has read so far, and a check that an output spares them.
FilesRead *job_inputs(void);
void require_output(const char *path, FileKind kind);

// Loads FILE, and prints its warnings.
const Model *load_model(const Options *options);

// Fails if a file of `--params` binds no parameter of these, and warns of arrays left over.
void check_params(const Options *options, const Model *model, Exports exports);

// The definition that `--entry` names, with the weights of `--params` bound.
const Definition *load_entry(const Options *options, const Model *model);

// One checked value for each of the entry's parameters, from `--inputs` and `--input`.
const Value *load_arguments(const Options *options, const Model *model, const Definition *entry);

// That of `--rate`, or else of the sounds among those arguments; 0 if there is no one rate.
int job_rate(const Options *options);

// Applies `--max-memory`, and starts the clock of `--timeout`. Both cover a whole command.
void start_limits(const Options *options);
Stop *job_stop(void);

// From here on nothing interrupts the command, so a slow reader of its output does not count.
void cancel_timeout(void);

// Exits without waiting for the background compiler.
_Noreturn void end_program(int status);
