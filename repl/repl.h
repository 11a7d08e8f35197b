// The read-eval-print loop on standard input and output; docs/repl.md describes it.
#pragma once

#include "base/report.h"
#include "data/data.h"
#include "driver/callable.h"

typedef struct ReplOptions {
    RunOptions run;
    DataOptions data;
    ReportStyle error_style;
} ReplOptions;

// Loads `file` first, unless that is NULL. Returns false if standard input is no terminal and an
// entry failed.
bool repl_run(const char *file, ReplOptions options);

// The same session for a notebook, until standard input ends. repl/cells.c has the messages.
void serve_cells(ReplOptions options);
