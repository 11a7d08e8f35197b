// Where the lines of the `print` operator go. The library writes nothing itself.
#pragma once

#include "runtime/value.h"

// `line` ends with a line break. The handler runs outside the heap, so it may block.
typedef void PrintHandler(void *context, const char *line);

// For the whole process, while no program runs. With NULL, as at first, the lines are dropped.
void set_print_handler(PrintHandler *handler, void *context);

// The line is the value as `show_value` has it, behind "label: " if there is a label.
void print_to_host(const char *label, Value value);
