#include "runtime/draws.h"

#include "base/error.h"

#include <sys/random.h>

// The counts of successive runs start this many bits apart.
enum { RUN_SHIFT = 40 };

// An odd number, which sets the keys of neighbouring seeds far apart.
#define SPREAD 0xd1342543de82ef95U

static _Thread_local Generator *next_generator;
static _Thread_local Draws *running;

void draws_use(Generator *generator) { next_generator = generator; }

Draws *draws_begin(Draws *own) {
    Draws *outer = running;
    *own = (Draws){.generator = next_generator};
    next_generator = NULL;
    if (own->generator || !outer)
        running = own;
    return outer;
}

void draws_end(Draws *outer) { running = outer; }

static void start(Draws *draws) {
    Generator *generator = draws->generator;
    uint64_t count = generator ? generator->runs++ << RUN_SHIFT : 0;
    draws->count = value_scalar(DTYPE_INT64, (Element){.integer = (int64_t)count});
    draws->key = generator ? generator->seed * SPREAD : 0;
    if (generator && !generator->has_seed && getentropy(&draws->key, sizeof draws->key) != 0)
        fail(NOWHERE, "the system gives no random numbers; set a seed");
    draws->has_started = true;
}

Value draws_state(void) {
    if (!running->has_started)
        start(running);
    Value fields[] = {{.kind = VALUE_REF, .ref = &running->count},
                      value_scalar(DTYPE_INT64, (Element){.integer = (int64_t)running->key})};
    return value_tuple(tuple_new(COUNT_OF(fields), fields));
}
