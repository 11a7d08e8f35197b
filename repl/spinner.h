// A line of progress on standard error, if that is a terminal, for work that takes over a second.
// Whatever else is written to `stderr` erases it first.
#pragma once

// It shows the stage of base/progress.h.
void spinner_start(void);
void spinner_stop(void);

// For a signal handler that ends the process.
void spinner_erase(void);
