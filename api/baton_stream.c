// Streams. A push does not enter the heap (base/safepoint.h), and allocates from the stream's
// arena. It runs on a JIT of its own that was warmed up and then frozen, and that the stream keeps
// reachable.
#include "api/handles.h"
#include "base/arithmetic.h"
#include "driver/state.h"
#include "lang/print/printer.h"
#include "runtime/dlpack.h"

struct baton_stream {
    const baton_function *function;
    Resources *resources; // what was set up for this stream alone
    Callable *callable;
    size_t asked_bytes;
    bool may_grow;
    bool has_rows; // a push may have any number of them, up to that of the first frame
    Arena arena;
    size_t output_count;
    State *state;
    Value *arguments, *results;
    DLTensor *outputs;
};

// ---- Pushes

static void call_once(baton_stream *stream) {
    Value result = callable_call(stream->callable, stream->arguments, &(Stop){NULL});
    bool has_fields =
        function_type_result(stream->function->entry->function->type)->kind == TYPE_TUPLE;
    for (size_t i = 0; i < stream->output_count; i++) {
        Value *field = &stream->results[i];
        *field = has_fields ? result.tuple->fields[i] : result;
        Tensor storage;
        stream->outputs[i] = value_is_tensor(*field)
                                 ? dlpack_describe(value_peek_tensor(field, &storage))
                                 : (DLTensor){0};
    }
}

typedef struct Push {
    baton_stream *stream;
    const void *const *inputs;
    const int64_t *const *shapes;
} Push;

static void run_frame(void *context) {
    const Push *push = context;
    baton_stream *stream = push->stream;
    state_arguments(stream->state, push->inputs, push->shapes, stream->arguments);
    call_once(stream);
    state_advance(stream->state, stream->results);
}

static Error *push_frame(Push push) {
    baton_stream *stream = push.stream;
    stream->arena.next = stream->arena.start;
    if (stream->callable->instance) // its stack was in the arena too
        vm_drop_stack(stream->callable->instance);
    memory_use_arena(&stream->arena);
    Error *error = protect(run_frame, &push);
    memory_use_arena(NULL);
    return error;
}

static void *raise_again(const void *error) { raise_error((Error *)error); }

const DLTensor *baton_stream_push_shorter(baton_stream *stream, const void *const *inputs,
                                          const int64_t *const *shapes, baton_error **error) {
    Error *fault = push_frame((Push){stream, inputs, shapes});
    if (fault && error)
        serve(raise_again, fault, NULL, error);
    return fault ? NULL : stream->outputs;
}

const DLTensor *baton_stream_push(baton_stream *stream, const void *const *inputs,
                                  baton_error **error) {
    return baton_stream_push_shorter(stream, inputs, NULL, error);
}

int baton_stream_grows(const baton_stream *stream, size_t output) {
    return state_grows_by(stream->state, output);
}

void baton_stream_reset(baton_stream *stream) {
    state_reset(stream->state);
    stream->callable->generator->runs = 0;
}

// ---- Making one

static Types output_types(const baton_function *function) {
    const Type *result = function_type_result(function->entry->function->type);
    return result->kind == TYPE_TUPLE ? result->parts
                                      : (Types){duplicate(&result, sizeof result), 1, 1};
}

static void require_readable_outputs(const baton_function *function, const int64_t *feeds) {
    Types types = output_types(function);
    EACH(i, types) {
        bool is_fed = false;
        EACH(k, parameters_of(function))
            is_fed |= feeds[k] == (int64_t)i;
        if (!is_fed && types.items[i]->kind != TYPE_TENSOR)
            fail(function->entry->location,
                 "a stream needs a tensor or a tuple of tensors as its result, but %s gives %s",
                 name_string('@', function->entry->name),
                 type_string(function_type_result(function->entry->function->type)));
    }
}

static void set_arena_aside(baton_stream *stream, size_t bytes) {
    enum { FEWEST_BYTES = 4096 };
    bytes = (bytes < FEWEST_BYTES ? FEWEST_BYTES : bytes) & -(size_t)TENSOR_ALIGNMENT;
    char *start = allocate_off_heap(stream->resources, bytes);
    stream->arena = (Arena){start, start, start + bytes};
}

enum { LATER_FRAMES = 2, ARENA_MARGIN = 8, LEAST_DEFAULT_ARENA = 1 << 20 };

// Frames of other lengths bring kernels that take any. A product's tiles depend on its number of
// rows.
static void run_fewer_rows(baton_stream *stream) {
    static const int64_t ROWS[] = {1, 2, 3, 4, 5, 7, 13, 23};
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        run_frame(&(Push){stream, NULL, state_shorter_frame(stream->state, ROWS[i])});
}

// Returns how many bytes a frame needs once it is warm. Later frames take the paths that only a
// state other than the first leads to, but the example need not suit such a state.
static size_t run_example(baton_stream *stream) {
    Push push = {.stream = stream};
    size_t needed = 0;
    run_frame(&push);
    if (stream->may_grow) { // then a frame is likely to be a block of tokens, or just one
        speculate(run_frame, &(Push){stream, NULL, state_shorter_frame(stream->state, 1)});
        if (stream->callable->jit) // no later push will have these lengths again
            jit_set_mode(stream->callable->jit, JIT_NEVER);
    }
    if (stream->has_rows)
        run_fewer_rows(stream);
    for (int frame = 0; frame < LATER_FRAMES; frame++) {
        size_t before = memory_allocated();
        if (speculate(run_frame, &push)) {
            baton_stream_reset(stream);
            run_frame(&push);
        }
        needed = memory_allocated() - before;
    }
    return needed;
}

// Returns how many bytes a frame needs at the capacity. Zeros need not be a state that the function
// accepts, so the copies that it makes of the state are counted in any case.
static size_t run_when_full(baton_stream *stream) {
    size_t copied = state_prepare_copies(stream->state), before = memory_allocated();
    state_fill(stream->state);
    speculate(run_frame, &(Push){.stream = stream});
    return (size_t)larger((int64_t)(memory_allocated() - before), 2 * (int64_t)copied);
}

// Returns how many bytes the first frame needs, which copies a state that has no room yet. The call
// before the one that is measured also compiles.
static size_t find_growth(baton_stream *stream) {
    state_arguments(stream->state, NULL, NULL, stream->arguments);
    call_once(stream);
    size_t before = memory_allocated();
    call_once(stream);
    state_find_growth(stream->state, stream->results);
    return memory_allocated() - before;
}

static void warm_up(void *context) {
    baton_stream *stream = context;
    const baton_function *function = stream->function;
    JitMode mode = function->model->loaded.options.jit == JIT_NEVER ? JIT_NEVER : JIT_ALWAYS;
    stream->callable = callable_sibling(function->prototype, mode, true);
    const Generator *shared = stream->callable->generator;
    stream->callable->generator = NEW_WITH(Generator, shared->has_seed, shared->seed, 0);
    size_t needed = stream->may_grow ? find_growth(stream) : 0;
    state_reserve(stream->state, stream->resources);
    needed += ARENA_MARGIN * run_example(stream);
    needed += stream->may_grow ? 2 * run_when_full(stream) : 0;
    if (stream->callable->instance) {
        jit_set_mode(stream->callable->jit, mode);
        vm_precompile(stream->callable->instance);
        jit_freeze(stream->callable->jit);
    }
    set_arena_aside(stream,
                    stream->asked_bytes ? stream->asked_bytes : LEAST_DEFAULT_ARENA + needed);
    baton_stream_reset(stream);
    Error *error = push_frame((Push){.stream = stream});
    if (error)
        fail(error->location, "%s", error->message);
    baton_stream_reset(stream);
}

static baton_stream *stream_new(baton_stream plan) {
    plan.state = state_like(plan.state);
    plan.arguments = NEW_ARRAY(Value, parameters_of(plan.function).count);
    plan.results = NEW_ARRAY(Value, plan.output_count);
    plan.outputs = NEW_ARRAY(DLTensor, plan.output_count);
    prototype_of(plan.function);

    baton_stream *stream = memcpy(allocate_root(sizeof plan), &plan, sizeof plan);
    plan.function->model->users++;
    Error *error = protect_with_new_resources(&stream->resources, warm_up, stream);
    if (!error)
        return stream;
    baton_stream_free(stream);
    raise_error(error);
}

static void add_feed(const baton_function *function, int64_t *feeds, baton_feed feed) {
    const Definition *entry = function->entry;
    Variables parameters = parameters_of(function);
    size_t output_count = output_types(function).count;
    Suggestion suggestion = {.written = feed.input ? feed.input : ""};
    if (feed.output >= output_count)
        fail(entry->location, "%s has %zu output%s, so none at index %zu",
             name_string('@', entry->name), output_count, plural(output_count), feed.output);
    EACH(i, parameters) {
        const char *name = parameter_name(parameters.items[i]);
        suggestion_offer(&suggestion, name);
        if (!string_equal(name, suggestion.written))
            continue;
        if (feeds[i] != NOT_FED)
            fail(parameters.items[i]->location, "%s is fed twice", name_string('%', name));
        feeds[i] = (int64_t)feed.output;
        return;
    }
    fail(entry->location, "%s has no parameter %s to feed%s", name_string('@', entry->name),
         name_string('%', suggestion.written), suggestion_text(&suggestion, "%"));
}

static int64_t *no_feeds(const baton_function *function) {
    int64_t *feeds = NEW_ARRAY(int64_t, parameters_of(function).count);
    EACH(i, parameters_of(function))
        feeds[i] = NOT_FED;
    return feeds;
}

const int64_t *read_stream_request(const StreamRequest *request, Value *arguments) {
    take_arguments(request->function, request->arguments, request->count, arguments);
    int64_t *feeds = no_feeds(request->function);
    for (size_t i = 0; i < request->feed_count; i++)
        add_feed(request->function, feeds, request->feeds[i]);
    require_readable_outputs(request->function, feeds);
    return feeds;
}

static void *open_stream(const void *context) {
    const StreamRequest *request = context;
    Variables parameters = parameters_of(request->function);
    Value *arguments = NEW_ARRAY(Value, parameters.count);
    const int64_t *feeds = read_stream_request(request, arguments);
    if (request->capacity < 0 || request->capacity > INT32_MAX)
        fail(NOWHERE, "the capacity is %lld, but must be from 0 to 2^31 - 1",
             (long long)request->capacity);
    return stream_new((baton_stream){
        request->function, .asked_bytes = request->reserve, .may_grow = request->capacity > 0,
        .output_count = output_types(request->function).count,
        .state = state_new(parameters, arguments, feeds, request->capacity)});
}

baton_stream *stream_of_rows(const baton_function *function, const Value *arguments,
                             size_t reserve) {
    return stream_new((baton_stream){
        function, .asked_bytes = reserve, .has_rows = true,
        .output_count = output_types(function).count,
        .state = state_new(parameters_of(function), arguments, no_feeds(function), 0)});
}

baton_stream *baton_stream_new_growing(const baton_function *function,
                                       baton_value *const *arguments, size_t count,
                                       const baton_feed *feeds, size_t feed_count, int64_t capacity,
                                       size_t reserve, baton_error **error) {
    StreamRequest request = {function, arguments,           count, feeds, feed_count,
                             reserve,  .capacity = capacity};
    return serve(open_stream, &request, function->model->resources, error);
}

baton_stream *baton_stream_new(const baton_function *function, baton_value *const *arguments,
                               size_t count, const baton_feed *feeds, size_t feed_count,
                               size_t reserve, baton_error **error) {
    return baton_stream_new_growing(function, arguments, count, feeds, feed_count, 0, reserve,
                                    error);
}

static void *clone_stream(const void *request) {
    const baton_stream *original = request;
    baton_stream *clone = stream_new(*original);
    state_copy(clone->state, original->state);
    clone->callable->generator->runs = original->callable->generator->runs;
    return clone;
}

baton_stream *baton_stream_clone(const baton_stream *stream, baton_error **error) {
    return serve(clone_stream, stream, stream->function->model->resources, error);
}

void baton_stream_free(baton_stream *stream) {
    if (!stream)
        return;
    baton_model *model = stream->function->model;
    free_handle(stream, stream->resources);
    baton_model_free(model);
}
