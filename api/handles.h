// What is behind the pointers of baton.h. Only the files of api/ include this.
#pragma once

#include "api/baton.h"
#include "driver/marshal.h"
#include "driver/model.h"

// ---- api/baton_error.c

// Each function of baton.h enters the library through this. It lets the thread use the collected
// heap, runs `body(request)` and returns its result; or it stores the error and returns NULL. The
// request may point into the heap only through handles. `resources` may be NULL.
void *serve(void *(*body)(const void *request), const void *request, Resources *resources,
            baton_error **error);

// Frees a handle that came from `allocate_root`, and then its resources.
void free_handle(void *handle, Resources *resources);

// A copy for `baton_free`, with a zero behind it.
void *copy_for_host(const void *bytes, size_t length);

#define CANCELLED "the call was cancelled"
#define TIMED_OUT "the call ran past its limit of time"

// ---- api/baton_model.c

struct baton_model {
    atomic_size_t users; // the host, and streams
    Resources *resources;
    Model loaded;
    bool borrows; // a weight points into memory of the host's
    const char *warnings;

    // Made on first need, under `with_global_lock`.
    _Atomic(baton_function *) *functions; // one for each definition of `program->parsed`
    Map types;                            // Type -> baton_type
};

// The state that a call changes, such as its stack and its counters. One call has it at a time.
typedef struct ExecutionContext {
    atomic_bool is_taken;
    Callable *callable;
    Resources *resources; // what was set up for this context alone
    struct ExecutionContext *next;
} ExecutionContext;

struct baton_function {
    baton_model *model;
    const Definition *entry; // with its weights bound
    WeightList weights;
    const Error *defect; // why its weights do not fit it, or NULL
    _Atomic(const Callable *) prototype;
    _Atomic(ExecutionContext *) contexts;
    _Atomic(const baton_type *) type;
};

static inline Variables parameters_of(const baton_function *function) {
    return function->entry->function->function.parameters;
}

// Fails on a function with a defect.
void require_sound(const baton_function *function);

// ---- api/baton_value.c

struct baton_value {
    Value value; // a borrowed scalar is a tensor here, and a constructor may be only a name
    DLTensor tensor;
    Resources *resources;                        // or NULL
    bool borrows;                                // it points into memory of the host's
    _Atomic(const struct Conformed *) conformed; // to the last type that it was passed as
};

baton_value *value_handle(Value value);

// Checks the arguments against the parameters, and stores them as the executors take them. Returns
// whether any of them borrows.
bool take_arguments(const baton_function *function, baton_value *const *arguments, size_t count,
                    Value *values);

// ---- api/baton_call.c

// The function, optimised and compiled to bytecode. It is never called: threads call its siblings.
const Callable *prototype_of(const baton_function *function);

// ---- api/baton_stream.c

// What a host gives for a stream, or for a group of them.
typedef struct StreamRequest {
    const baton_function *function;
    baton_value *const *arguments;
    size_t count;
    const baton_feed *feeds;
    size_t feed_count, reserve;
    int64_t capacity; // of a stream
    size_t rows;      // of a group
} StreamRequest;

// Checks it, and stores the arguments. Returns the feeds as driver/state.h has them.
const int64_t *read_stream_request(const StreamRequest *request, Value *arguments);

// A stream without a state, whose pushes may have fewer rows than those arguments.
baton_stream *stream_of_rows(const baton_function *function, const Value *arguments,
                             size_t reserve);
