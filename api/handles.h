// What is behind the pointers of baton.h, for the files that implement it. The `baton` program also
// looks inside, for what only it shows.
#pragma once

#include "api/baton.h"
#include "driver/exports.h"
#include "driver/options.h"
#include "driver/program.h"
#include "runtime/files/file.h"

// ---- api/baton_error.c

// Runs `body(request)` inside the heap, and returns what it does; or stores its error and returns
// NULL. The request must hold no pointer into the heap but handles. `resources` may be NULL.
void *serve(void *(*body)(const void *request), const void *request, Resources *resources,
            baton_error **error);

// Frees a handle that came from `allocate_root`, and then its resources.
void free_handle(void *handle, Resources *resources);

// A copy for `baton_free`, with a zero behind it.
void *hand_over(const void *bytes, size_t length);

// Raises the whole of an error again, and frees the handle.
_Noreturn void raise_handle(baton_error *error);

#define CANCELLED "the call was cancelled"
#define TIMED_OUT "the call ran past its limit of time"

// ---- api/baton_model.c

struct baton_model {
    atomic_size_t users; // the host, and streams
    Resources *resources;
    bool borrows; // a bound value does
    const Program *program;
    FilesRead files; // all that it was loaded from
    RunOptions options;
    ArrayPool *parameter_arrays;
    Map weights; // name -> Value
    const char *warnings;

    // Made on first need, under `with_global_lock`.
    _Atomic(baton_function *) *functions; // one for each definition of `program->parsed`
    Map types;                            // Type -> baton_type
};

// The state that a call changes, such as its stack and its counters. One call has it at a time.
typedef struct ExecutionContext {
    atomic_bool is_taken;
    Model *model;
    Resources *resources; // what was set up for that model alone
    struct ExecutionContext *next;
} ExecutionContext;

struct baton_function {
    baton_model *model;
    const Definition *entry; // with its weights bound
    WeightList weights;
    const Error *defect; // of weights that do not fit it
    _Atomic(const Model *) prototype;
    _Atomic(ExecutionContext *) contexts;
    _Atomic(const baton_type *) type;
};

static inline Variables parameters_of(const baton_function *function) {
    return function->entry->function->function.parameters;
}

static inline const char *parameter_name(const Variable *parameter) {
    return parameter->name ? parameter->name : "";
}

// A function of a model of its own, which has no program, and which the caller frees.
const baton_function *lone_function(const Definition *entry, RunOptions options);

const baton_function *function_of(const baton_model *model, const Definition *checked);

// Fails on a function with a defect.
void require_sound(const baton_function *function);

// ---- api/baton_value.c

struct baton_value {
    Value value; // a borrowed scalar is a tensor here, and a constructor may be only a name
    DLTensor tensor;
    Resources *resources; // or NULL
    bool borrows;
    _Atomic(const struct Conformed *) conformed; // to the last type that it was passed as
};

baton_value *value_handle(Value value);
baton_value *const *argument_handles(const baton_function *function, const Value *arguments);

// Checks the arguments against the parameters, and stores them as the executors take them. Returns
// whether any of them borrows.
bool take_arguments(const baton_function *function, baton_value *const *arguments, size_t count,
                    Value *values);
Error *missing_argument(const Variable *parameter);

// ---- api/baton_call.c

struct baton_control {
    Stop stop;
    double seconds;
    size_t bytes;
};

// The function, optimised and compiled to bytecode. It is never called: threads call its siblings.
const Model *prototype_of(const baton_function *function);

// What runs its calls, if only one thread makes them.
Model *sole_model(const baton_function *function);

// ---- api/baton_save.c

typedef VECTOR(baton_entry) Entries;

Entries default_entries(const baton_model *model);

// Examples run under `stop`.
void save_entries(const baton_model *model, const char *path, Entries entries, const char *target,
                  unsigned flags, Stop *stop);
