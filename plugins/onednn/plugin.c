// A backend on oneDNN: float32 dense layers and convolutions, each with its bias and activation.
#include "runner.h"

#include <baton_backend.h>
#include <dnnl_debug.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Stage {
    Runner *runner;
    Operand result;
    int output;    // its place among the subgraph's outputs, or NO_TENSOR
    float *buffer; // for a result that is no output
    size_t capacity;
} Stage;

typedef struct State {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int threads;
    float **elements; // of each tensor
    Stage *stages;
    size_t stage_count;
} State;

static baton_status conclude(dnnl_status_t status, char *message) {
    if (status == dnnl_success)
        return BATON_DONE;
    if (status == dnnl_unimplemented || status == dnnl_invalid_arguments)
        return BATON_REFUSED;
    snprintf(message, BATON_MESSAGE_SIZE, "oneDNN reports %s", dnnl_status2str(status));
    return BATON_FAILED;
}

static bool accepts(void *context, const char *json) {
    (void)context;
    json_t *subgraph = json_loads(json, 0, NULL);
    bool is_read = subgraph && layer_read(&(Layer){0}, subgraph, 0);
    json_decref(subgraph);
    return is_read;
}

static void release(void *memory) {
    State *state = memory;
    for (size_t i = 0; i < state->stage_count; i++) {
        runner_free(state->stages[i].runner);
        free(state->stages[i].buffer);
    }
    dnnl_stream_destroy(state->stream);
    dnnl_engine_destroy(state->engine);
    free(state->stages);
    free(state->elements);
    free(state);
}

static int place_in(const json_t *list, int tensor) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_integer_value(json_array_get(list, i)) == tensor)
            return (int)i;
    return NO_TENSOR;
}

static dnnl_status_t add_stage(State *state, const json_t *json) {
    Layer layer;
    if (!layer_read(&layer, json, state->stage_count))
        return dnnl_unimplemented;
    // Only the constants have their elements yet.
    Runner *runner =
        runner_new(&layer, state->elements[layer.weight.tensor], state->engine, state->stream);
    state->stages[state->stage_count++] =
        (Stage){.runner = runner,
                .result = layer.result,
                .output = place_in(json_object_get(json, "outputs"), layer.result.tensor)};
    return runner ? dnnl_success : dnnl_out_of_memory;
}

static dnnl_status_t fill_state(State *state, const json_t *json, const baton_subgraph *subgraph) {
    size_t node_count = json_array_size(json_object_get(json, "nodes"));
    size_t input_count = json_array_size(json_object_get(json, "inputs"));
    state->threads = subgraph->threads;
    state->stages = calloc(node_count, sizeof(Stage));
    state->elements = calloc(json_array_size(json_object_get(json, "tensors")), sizeof(float *));
    if (!state->stages || !state->elements)
        return dnnl_out_of_memory;
    for (size_t i = 0; i < subgraph->constant_count; i++)
        state->elements[input_count + i] = subgraph->constants[i].data;
    dnnl_status_t status = dnnl_engine_create(&state->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&state->stream, state->engine, dnnl_stream_default_flags);
    while (status == dnnl_success && state->stage_count < node_count)
        status = add_stage(state, json);
    return status;
}

static baton_status set_up(void *context, const baton_subgraph *subgraph, void **result,
                           char *message) {
    (void)context;
    json_t *json = json_loads(subgraph->json, 0, NULL);
    State *state = *result = calloc(1, sizeof *state);
    dnnl_status_t status = json && state ? fill_state(state, json, subgraph) : dnnl_out_of_memory;
    json_decref(json);
    if (state && status != dnnl_success)
        release(state);
    return conclude(status, message);
}

// NULL if there is no memory.
static float *room_for_result(Stage *stage, const baton_operands *operands) {
    if (stage->output != NO_TENSOR)
        return operands->outputs[stage->output].data;
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < stage->result.rank; axis++)
        bytes *= (size_t)operands->shapes[stage->result.tensor][axis];
    if (bytes > stage->capacity) {
        free(stage->buffer);
        stage->buffer = malloc(bytes);
        stage->capacity = stage->buffer ? bytes : 0;
    }
    return stage->buffer;
}

// The child of a fork has none of OpenMP's threads, but would wait for them.
static bool has_forked;

static void note_fork(void) { has_forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static baton_status run(void *memory, const baton_operands *operands, char *message) {
    State *state = memory;
    for (size_t i = 0; i < operands->input_count; i++)
        state->elements[i] = operands->inputs[i].data;
    int threads = has_forked ? 1 : state->threads;
    dnnl_status_t status = dnnl_success;
    for (size_t i = 0; status == dnnl_success && i < state->stage_count; i++) {
        Stage *stage = &state->stages[i];
        float *room = state->elements[stage->result.tensor] = room_for_result(stage, operands);
        status = room ? runner_run(stage->runner, state->elements, operands->shapes, threads)
                      : dnnl_out_of_memory;
    }
    return conclude(status, message);
}

#define LAYER(product)                                                                             \
    "nn.relu|nn.leaky_relu|clip|tanh|sigmoid?(nn.bias_add|add?(" product "(_, _), _))"

static const baton_composite composites[] = {
    {"dense", LAYER("nn.dense")},
    {"convolution", LAYER("nn.conv1d|nn.conv2d|nn.conv3d")},
    {0},
};

const baton_backend baton_plugin = {.version = BATON_BACKEND_VERSION,
                                    .name = "onednn",
                                    .composites = composites,
                                    .accepts = accepts,
                                    .set_up = set_up,
                                    .run = run,
                                    .release = release};
