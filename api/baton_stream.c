// Streams. A push does not enter the heap (base/safepoint.h), and allocates from the stream's
// arena. It runs on a JIT of its own that was warmed up and then frozen, and that the stream keeps
// reachable.
#include "api/handles.h"
#include "lang/print/printer.h"
#include "runtime/dlpack.h"

#include <stdlib.h>

// Where one parameter's elements are.
typedef struct Slot {
    const Tensor *first; // a copy of the argument that the stream was made with
    const Tensor
        *buffers[2]; // state alternates between them: a result may be a view of the old one
    bool is_fed;
    size_t output; // the field of the result that feeds it
} Slot;

struct baton_stream {
    const baton_function *function;
    Resources *resources; // what was set up for this stream alone
    Callable *callable;
    size_t asked_bytes;
    Arena arena;
    size_t parameter_count, output_count;
    Slot *slots;
    int buffer; // which of each slot's two has the state; -1 while that is still `first`
    Value *arguments, *results;
    DLTensor *outputs;
};

// ---- Pushes

static const Tensor *state_of(const baton_stream *stream, const Slot *slot) {
    return stream->buffer < 0 ? slot->first : slot->buffers[stream->buffer];
}

static void copy_elements(const Tensor *to, const void *elements) {
    memcpy(to->data, elements, tensor_bytes(to));
}

static void take_inputs(baton_stream *stream, const void *const *inputs) {
    for (size_t i = 0; i < stream->parameter_count; i++) {
        const Slot *slot = &stream->slots[i];
        const void *elements = inputs && !slot->is_fed ? *inputs++ : NULL;
        if (elements)
            copy_elements(slot->buffers[0], elements);
        stream->arguments[i] = value_tensor(slot->is_fed ? state_of(stream, slot)
                                            : elements   ? slot->buffers[0]
                                                         : slot->first);
    }
}

static void give_outputs(baton_stream *stream, Value result) {
    for (size_t i = 0; i < stream->output_count; i++) {
        stream->results[i] = result.kind == VALUE_TUPLE ? result.tuple->fields[i] : result;
        Tensor storage;
        stream->outputs[i] = dlpack_describe(value_peek_tensor(&stream->results[i], &storage));
    }
}

static void advance_state(baton_stream *stream) {
    int buffer = stream->buffer == 0;
    for (size_t i = 0; i < stream->parameter_count; i++) {
        const Slot *slot = &stream->slots[i];
        if (!slot->is_fed)
            continue;
        Tensor storage;
        const Tensor *next = value_peek_tensor(&stream->results[slot->output], &storage);
        const Variable *parameter = parameters_of(stream->function).items[i];
        if (!tensor_alike(next, slot->first))
            fail(parameter->location,
                 "output %zu is %s of shape %s, so it cannot feed %s, which is %s of shape %s",
                 slot->output, dtype_name(next->dtype), shape_string(next->rank, next->shape),
                 name_string('%', parameter->name), dtype_name(slot->first->dtype),
                 shape_string(slot->first->rank, slot->first->shape));
        copy_elements(slot->buffers[buffer], next->data);
    }
    stream->buffer = buffer;
}

typedef struct Push {
    baton_stream *stream;
    const void *const *inputs;
} Push;

static void run_frame(void *context) {
    const Push *push = context;
    take_inputs(push->stream, push->inputs);
    give_outputs(push->stream,
                 callable_call(push->stream->callable, push->stream->arguments, &(Stop){NULL}));
    advance_state(push->stream);
}

static Error *push_frame(baton_stream *stream, const void *const *inputs) {
    stream->arena.next = stream->arena.start;
    if (stream->callable->instance) // its stack was in the arena too
        vm_drop_stack(stream->callable->instance);
    memory_use_arena(&stream->arena);
    Error *error = protect(run_frame, &(Push){stream, inputs});
    memory_use_arena(NULL);
    return error;
}

static void *raise_again(const void *error) { raise_error((Error *)error); }

const DLTensor *baton_stream_push(baton_stream *stream, const void *const *inputs,
                                  baton_error **error) {
    Error *fault = push_frame(stream, inputs);
    if (fault && error)
        serve(raise_again, fault, NULL, error);
    return fault ? NULL : stream->outputs;
}

void baton_stream_reset(baton_stream *stream) {
    stream->buffer = -1;
    stream->callable->generator->runs = 0;
}

// ---- Making one

static size_t count_outputs(const baton_function *function) {
    const Type *result = function_type_result(function->entry->function->type);
    size_t count = result->kind == TYPE_TUPLE ? result->parts.count : 1;
    for (size_t i = 0; i < count; i++)
        if ((result->kind == TYPE_TUPLE ? result->parts.items[i] : result)->kind != TYPE_TENSOR)
            fail(function->entry->location,
                 "a stream needs a tensor or a tuple of tensors as its result, but %s gives %s",
                 name_string('@', function->entry->name), type_string(result));
    return count;
}

static const Tensor *copy_of(const Tensor *tensor) {
    const Tensor *copy = tensor_new(tensor->dtype, tensor->rank, tensor->shape);
    copy_elements(copy, tensor->data);
    return copy;
}

// Memory for pushes to overwrite. It is freed with the stream.
static char *allocate_off_heap(baton_stream *stream, size_t bytes) {
    bytes = (bytes / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT;
    char *start = aligned_alloc(TENSOR_ALIGNMENT, bytes);
    if (!start)
        fail_out_of_memory();
    resources_add(stream->resources, free, start);
    explicit_bzero(start, bytes); // so that no push has to fault a page in
    return start;
}

static void allocate_buffers(baton_stream *stream) {
    for (Slot *slot = stream->slots; slot < stream->slots + stream->parameter_count; slot++)
        for (int i = 0; i <= slot->is_fed; i++)
            slot->buffers[i] =
                tensor_over(OWNER_STREAM, allocate_off_heap(stream, tensor_bytes(slot->first)),
                            slot->first->dtype, slot->first->rank, slot->first->shape);
}

static void set_arena_aside(baton_stream *stream, size_t bytes) {
    enum { FEWEST_BYTES = 4096 };
    bytes = (bytes < FEWEST_BYTES ? FEWEST_BYTES : bytes) & -(size_t)TENSOR_ALIGNMENT;
    char *start = allocate_off_heap(stream, bytes);
    stream->arena = (Arena){start, start, start + bytes};
}

enum { LATER_FRAMES = 2, ARENA_MARGIN = 8, LEAST_DEFAULT_ARENA = 1 << 20 };

// Returns how many bytes a frame needs once it is warm. Later frames take the paths that only a
// state other than the first leads to, but the example need not suit such a state.
static size_t run_example(baton_stream *stream) {
    Push push = {stream, NULL};
    size_t needed = 0;
    run_frame(&push);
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

static void warm_up(void *context) {
    baton_stream *stream = context;
    const baton_function *function = stream->function;
    JitMode mode = function->model->loaded.options.jit == JIT_NEVER ? JIT_NEVER : JIT_ALWAYS;
    stream->callable = callable_sibling(function->prototype, mode, true);
    const Generator *shared = stream->callable->generator;
    stream->callable->generator = NEW_WITH(Generator, shared->has_seed, shared->seed, 0);
    allocate_buffers(stream);
    size_t needed = run_example(stream);
    if (stream->callable->instance) {
        vm_precompile(stream->callable->instance);
        jit_freeze(stream->callable->jit);
    }
    set_arena_aside(stream, stream->asked_bytes ? stream->asked_bytes
                                                : LEAST_DEFAULT_ARENA + ARENA_MARGIN * needed);
    baton_stream_reset(stream);
    Error *error = push_frame(stream, NULL);
    if (error)
        fail(error->location, "%s", error->message);
    baton_stream_reset(stream);
}

// Takes the slots' first values and feeds from `plan`.
static baton_stream *stream_new(baton_stream plan) {
    size_t count = plan.parameter_count;
    plan.slots = duplicate(plan.slots, count * sizeof(Slot));
    plan.buffer = -1;
    plan.arguments = NEW_ARRAY(Value, count);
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

typedef struct Request {
    const baton_function *function;
    baton_value *const *arguments;
    size_t count;
    const baton_feed *feeds;
    size_t feed_count, reserve;
} Request;

static void add_feed(baton_stream *plan, baton_feed feed) {
    const Definition *entry = plan->function->entry;
    Variables parameters = parameters_of(plan->function);
    Suggestion suggestion = {.written = feed.input ? feed.input : ""};
    if (feed.output >= plan->output_count)
        fail(entry->location, "%s has %zu output%s, so none at index %zu",
             name_string('@', entry->name), plan->output_count, plural(plan->output_count),
             feed.output);
    EACH(i, parameters) {
        const char *name = parameter_name(parameters.items[i]);
        suggestion_offer(&suggestion, name);
        if (!string_equal(name, suggestion.written))
            continue;
        if (plan->slots[i].is_fed)
            fail(parameters.items[i]->location, "%s is fed twice", name_string('%', name));
        plan->slots[i].is_fed = true;
        plan->slots[i].output = feed.output;
        return;
    }
    fail(entry->location, "%s has no parameter %s to feed%s", name_string('@', entry->name),
         name_string('%', suggestion.written), suggestion_text(&suggestion, "%"));
}

static void *open_stream(const void *context) {
    const Request *request = context;
    Variables parameters = parameters_of(request->function);
    Value *arguments = NEW_ARRAY(Value, parameters.count);
    take_arguments(request->function, request->arguments, request->count, arguments);
    baton_stream plan = {request->function, .asked_bytes = request->reserve,
                         .parameter_count = parameters.count,
                         .output_count = count_outputs(request->function),
                         .slots = NEW_ARRAY(Slot, parameters.count)};
    EACH(i, parameters) {
        if (!value_is_tensor(arguments[i]))
            fail(parameters.items[i]->location, "a stream takes only tensors, but %s is %s",
                 name_string('%', parameters.items[i]->name),
                 type_string(parameters.items[i]->type));
        plan.slots[i].first = copy_of(value_to_tensor(arguments[i]));
    }
    for (size_t i = 0; i < request->feed_count; i++)
        add_feed(&plan, request->feeds[i]);
    return stream_new(plan);
}

baton_stream *baton_stream_new(const baton_function *function, baton_value *const *arguments,
                               size_t count, const baton_feed *feeds, size_t feed_count,
                               size_t reserve, baton_error **error) {
    return serve(open_stream, &(Request){function, arguments, count, feeds, feed_count, reserve},
                 function->model->resources, error);
}

static void *clone_stream(const void *request) {
    const baton_stream *original = request;
    baton_stream *clone = stream_new(*original);
    for (size_t i = 0; i < clone->parameter_count; i++)
        if (clone->slots[i].is_fed)
            copy_elements(clone->slots[i].buffers[0],
                          state_of(original, &original->slots[i])->data);
    clone->buffer = 0;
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
