// A backend to start from. It adds, subtracts and multiplies float32 tensors of one shape.
//
//     cc -shared -fPIC tutorial.c $(pkg-config --cflags baton) -ljansson -o tutorial.so
//     baton run model.relay --backend tutorial.so
#include <baton_backend.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What `set_up` keeps of one subgraph.
typedef struct State {
    json_t *graph;
    const DLTensor *constants;
    size_t constant_count;
} State;

// The number of a tensor, from the "inputs" or "outputs" of a node or of the graph.
static size_t number_at(const json_t *holder, const char *list, size_t index) {
    return (size_t)json_integer_value(json_array_get(json_object_get(holder, list), index));
}

// Baton asks this about each add, subtract and multiply. A `?` in a shape is -1.
static bool accepts(void *context, const char *json) {
    (void)context;
    json_t *graph = json_loads(json, 0, NULL), *tensors = json_object_get(graph, "tensors");
    json_t *shape = json_object_get(json_array_get(tensors, 0), "shape"), *tensor;
    bool is_fit = graph;
    size_t i;
    json_array_foreach(tensors, i, tensor) {
        is_fit &= strcmp(json_string_value(json_object_get(tensor, "dtype")), "float32") == 0;
        is_fit &= json_equal(json_object_get(tensor, "shape"), shape);
    }
    json_decref(graph);
    return is_fit;
}

// A real backend would build its kernels and upload the constants here.
static baton_status set_up(void *context, const baton_subgraph *subgraph, void **result,
                           char *message) {
    (void)context;
    json_t *graph = json_loads(subgraph->json, 0, NULL);
    State *state = *result = graph ? malloc(sizeof *state) : NULL;
    if (!state) {
        json_decref(graph);
        snprintf(message, BATON_MESSAGE_SIZE, "there is no memory for a subgraph");
        return BATON_FAILED;
    }
    *state = (State){graph, subgraph->constants, subgraph->constant_count};
    return BATON_DONE;
}

static void compute(const json_t *node, float *const *elements, size_t count) {
    char op = json_string_value(json_object_get(node, "op"))[0];
    const float *a = elements[number_at(node, "inputs", 0)];
    const float *b = elements[number_at(node, "inputs", 1)];
    float *result = elements[number_at(node, "outputs", 0)];
    for (size_t i = 0; i < count; i++)
        result[i] = op == 'a' ? a[i] + b[i] : op == 's' ? a[i] - b[i] : a[i] * b[i];
}

static baton_status run(void *memory, const baton_operands *operands, char *message) {
    const State *state = memory;
    json_t *tensors = json_object_get(state->graph, "tensors"), *node;
    size_t tensor_count = json_array_size(tensors), count = 1, i;
    const DLTensor *first = &operands->outputs[0];
    for (int axis = 0; axis < first->ndim; axis++)
        count *= (size_t)first->shape[axis];
    // A `?` may have turned out to be 1, and Baton is left to broadcast that.
    for (i = 0; i < tensor_count; i++)
        if (json_array_size(json_object_get(json_array_get(tensors, i), "shape")) !=
                (size_t)first->ndim ||
            memcmp(operands->shapes[i], first->shape, first->ndim * sizeof(int64_t)) != 0)
            return BATON_REFUSED;

    // Tensors are numbered: the inputs, the constants, and then what the nodes make.
    float **elements = malloc((tensor_count + 1) * (sizeof(float *) + count * sizeof(float)));
    if (!elements) {
        snprintf(message, BATON_MESSAGE_SIZE, "there is no memory for %zu elements", count);
        return BATON_FAILED;
    }
    for (i = 0; i < tensor_count; i++)
        elements[i] = (float *)(elements + tensor_count) + i * count;
    for (i = 0; i < operands->input_count; i++)
        elements[i] = operands->inputs[i].data;
    for (i = 0; i < state->constant_count; i++)
        elements[operands->input_count + i] = state->constants[i].data;
    for (i = 0; i < operands->output_count; i++)
        elements[number_at(state->graph, "outputs", i)] = operands->outputs[i].data;
    json_array_foreach(json_object_get(state->graph, "nodes"), i, node) {
        compute(node, elements, count);
    }
    free(elements);
    return BATON_DONE;
}

static void release(void *state) {
    json_decref(((State *)state)->graph);
    free(state);
}

const baton_backend baton_plugin = {
    .version = BATON_BACKEND_VERSION,
    .name = "tutorial",
    .operators = (const char *const[]){"add", "subtract", "multiply", NULL},
    .accepts = accepts,
    .set_up = set_up,
    .run = run,
    .release = release,
};
