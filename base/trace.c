#include "base/trace.h"

#include "base/map.h"

struct Tracer {
    Location fault;
    Trace trace;
    Map rows;      // from an address in a source's text to the index of its row
    Location last; // where the newer frame was
    Location site; // the last call that the user wrote on the way into that frame
    void (*describe)(Tracer *tracer, const void *frames);
    const void *frames;
};

static bool same_place(Location a, Location b) {
    return a.source == b.source && a.offset == b.offset;
}

static bool same_function(Location a, Location b) {
    return a.context && b.context && a.context->function == b.context->function;
}

static void add_row(Tracer *tracer, Location place) {
    const char *key = place.source->text + place.offset;
    const size_t *index = map_get_address(&tracer->rows, key);
    if (index) {
        tracer->trace.items[*index].count++;
        return;
    }
    map_set_address(&tracer->rows, key, duplicate(&tracer->trace.count, sizeof(size_t)));
    PUSH(tracer->trace, (TraceRow){place, 1});
}

// The place, and the calls that were inlined on the way to it.
static void add_place(Tracer *tracer, Location place) {
    for (; location_is_users(place) && place.context; place = place.context->inlined_at)
        add_row(tracer, place);
}

// A tail call leaves no frame of its own, but each frame remembers the last one that led into it.
// A function's tail call to itself is left out: the optimiser may have turned it into a loop.
static void add_tail_call(Tracer *tracer, Location waiting_call) {
    if (!same_place(tracer->site, waiting_call) && !same_function(tracer->site, tracer->last))
        add_place(tracer, tracer->site);
}

void trace_frame(Tracer *tracer, Location place, Location site) {
    add_tail_call(tracer, location_is_users(place) ? place : site);
    // A shape check has a place of its own, which may lie in a caller that has left its frame.
    if (!tracer->trace.count && location_is_users(tracer->fault)) {
        bool is_inside =
            tracer->fault.context ? same_function(tracer->fault, place) : location_is_users(place);
        const Context *context = is_inside ? place.context : NULL;
        place = tracer->fault;
        if (context)
            place.context = context;
    }
    add_place(tracer, place);
    tracer->last = place;
    tracer->site = site;
}

static void build(void *context) {
    Tracer *tracer = context;
    tracer->describe(tracer, tracer->frames);
    add_tail_call(tracer, NOWHERE);
}

void trace_fault(Error *error, Location blame, void (*describe)(Tracer *tracer, const void *frames),
                 const void *frames) {
    Tracer tracer = {.fault = error->location, .describe = describe, .frames = frames};
    bool has_calls = !protect(build, &tracer) && tracer.trace.count &&
                     (tracer.trace.count > 1 || tracer.trace.items[0].count > 1);
    if (has_calls)
        error->trace = tracer.trace;
    error->location = location_is_users(tracer.fault) || !blame.source ? tracer.fault : blame;
}
