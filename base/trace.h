// The call trace of a fault. An executor describes its frames, newest first, and this keeps the
// places that the user wrote. Each place is listed once, with a count, which folds any recursion.
#pragma once

#include "base/error.h"

typedef struct Tracer Tracer;

// A frame is at `place`: the fault, or the call that it waits for. `site` is the last call that the
// user wrote on the way into it.
void trace_frame(Tracer *tracer, Location place, Location site);

// Has `describe` call `trace_frame` for each frame. The trace is left out if memory has run out.
// Then moves the error to `blame`, unless it already has a place that the user wrote.
void trace_fault(Error *error, Location blame, void (*describe)(Tracer *tracer, const void *frames),
                 const void *frames);
