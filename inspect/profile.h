// Where the time of one call goes: for each kernel and operator its calls, time, shapes and source
// lines, and who ran it.
#pragma once

#include "driver/callable.h"
#include "interp/meter.h"
#include "native/loops/whole.h"

typedef struct Profile {
    const Callable *callable;
    Value result;
    double start, seconds; // of the whole call
    Meter meter;
    VECTOR(WholeReport) loops; // and recursions on scalars, with the iterations of this call
} Profile;

// If `is_repeatable`, it warms up and describes the quickest of several calls; else it makes one.
const Profile *profile_callable(Callable *callable, const Value *arguments, Stop *stop,
                                bool is_repeatable);

// Costliest first. The table only adds up what lies past its first rows.
void profile_table(Text *out, const Profile *profile);
void profile_json(Text *out, const Profile *profile);

// In the trace event format that Perfetto reads; the first SPAN_LIMIT calls of kernels.
void profile_trace(Text *out, const Profile *profile);

// How each trace begins.
#define TRACE_START "{\"traceEvents\":"
