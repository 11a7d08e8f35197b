#include "vm/blame.h"

#include "base/trace.h"

typedef struct Fault {
    const Executable *executable;
    const Frame *frame;
    Word offset;
} Fault;

Location blamed_location(const Executable *executable, const Frame *frame, Word offset) {
    Location location = instruction_location(executable, offset);
    if (location_is_users(location))
        return location;
    return frame->site != SITE_INHERITED ? executable->call_sites.items[frame->site]
                                         : executable->routines.items[executable->entry].location;
}

static void describe_frames(Tracer *tracer, const void *context) {
    const Fault *fault = context;
    Word offset = fault->offset;
    for (const Frame *frame = fault->frame; frame; offset = frame->call, frame = frame->caller)
        trace_frame(tracer, instruction_location(fault->executable, offset),
                    fault->executable->call_sites.items[frame->site]);
}

void blame_fault(Error *error, const Executable *executable, const Frame *frame, Word offset) {
    trace_fault(error, blamed_location(executable, frame, offset), describe_frames,
                &(Fault){executable, frame, offset});
}
