// The read-eval-print loop on standard input and output; docs/repl.md describes it.
#pragma once

#include "base/report.h"
#include "driver/callable.h"

// Loads `file` first, unless that is NULL. Returns false if standard input is no terminal and an
// entry failed.
bool repl_run(const char *file, RunOptions options, ReportStyle error_style);
