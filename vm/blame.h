// Finds the user's line and the call trace for a fault, from the frames that it left.
#pragma once

#include "base/error.h"
#include "vm/stack.h"

// The source location to report for an instruction: its own, or in prelude code the user's call.
Location blamed_location(const Executable *executable, const Frame *frame, Word offset);

void blame_fault(Error *error, const Executable *executable, const Frame *frame, Word offset);
