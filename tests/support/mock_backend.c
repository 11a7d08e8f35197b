#include "tests/support/mock_backend.h"

#include "base/error.h"
#include "base/json.h"
#include "base/map.h"
#include "runtime/dlpack.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 256 << 20 };

typedef struct State {
    Mock *mock;
    json_t *graph;
    const DLTensor *constants;
} State;

static size_t number_at(const json_t *holder, const char *list, size_t index) {
    return (size_t)json_integer_value(json_array_get(json_object_get(holder, list), index));
}

static size_t count_of(const json_t *holder, const char *list) {
    return json_array_size(json_object_get(holder, list));
}

static bool accepts(void *context, const char *json) {
    const Mock *mock = context;
    json_t *graph = json_loads(json, 0, NULL);
    const json_t *node = json_array_get(json_object_get(graph, "nodes"), 0);
    const char *name = json_string_value(json_object_get(node, "op"));
    uint64_t hash = hash_bytes(name, strlen(name)) + count_of(graph, "constants");
    json_decref(graph);
    hash = (hash + mock->whim) * 0x9E3779B97F4A7C15U;
    return !mock->whim || hash >> 62;
}

static baton_status set_up(void *context, const baton_subgraph *subgraph, void **result,
                           char *message) {
    Mock *mock = context;
    mock->set_ups++;
    mock->constants_given += subgraph->constant_count;
    snprintf(mock->last_json, sizeof mock->last_json, "%s", subgraph->json);
    snprintf(message, BATON_MESSAGE_SIZE, "no device\nwas found");
    State *state = *result = mock->set_up_status == BATON_DONE ? malloc(sizeof *state) : NULL;
    if (state)
        *state = (State){mock, json_loads(subgraph->json, 0, NULL), subgraph->constants};
    return mock->set_up_status;
}

static void release(void *memory) {
    State *state = memory;
    state->mock->releases++;
    json_decref(state->graph);
    free(state);
}

// ---- Running

typedef struct Run {
    const State *state;
    const baton_operands *operands;
    Value *values;
} Run;

static void require(const Run *run, bool holds, const char *promise) {
    if (holds)
        return;
    run->state->mock->breach = promise;
    fail(NOWHERE, "%s", promise);
}

static AttributeValue attribute_value(const json_t *json) {
    const char *string = json_string_value(json);
    if (json_is_real(json))
        return (AttributeValue){ATTRIBUTE_REAL, .real = json_real_value(json)};
    if (string && (string_ends_with(string, "inf") || string_equal(string, "nan")))
        return (AttributeValue){ATTRIBUTE_REAL, .real = strtod(string, NULL)};
    if (string)
        return (AttributeValue){ATTRIBUTE_STRING, .string = string};
    if (json_is_boolean(json))
        return (AttributeValue){ATTRIBUTE_BOOL, .integer = json_is_true(json)};
    if (json_is_integer(json))
        return (AttributeValue){ATTRIBUTE_INTEGER, .integer = json_integer_value(json)};
    AttributeValue list = {ATTRIBUTE_LIST, .list = {0}};
    for (size_t i = 0; i < json_array_size(json); i++)
        PUSH(list.list, attribute_value(json_array_get(json, i)));
    return list;
}

static void set_value(const Run *run, size_t number, Value value) {
    const json_t *described = json_array_get(json_object_get(run->state->graph, "tensors"), number);
    const Tensor *tensor = value_to_tensor(value);
    const char *dtype = json_string_value(json_object_get(described, "dtype"));
    require(run, string_equal(dtype, dtype_name(tensor->dtype)), "the JSON has the element type");
    require(run, count_of(described, "shape") == (size_t)tensor->rank, "the JSON has the rank");
    require(run, tensor->count, "no tensor is empty");
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = (int64_t)number_at(described, "shape", (size_t)axis);
        require(run, size == -1 || size == tensor->shape[axis], "the JSON has the known sizes");
        require(run, run->operands->shapes[number][axis] == tensor->shape[axis],
                "a call has the real sizes");
    }
    run->values[number] = value;
}

static const Tensor *read_tensor(const Run *run, const DLTensor *tensor) {
    require(run, tensor->data && !tensor->strides && !tensor->byte_offset, "a tensor is plain");
    return dlpack_read(tensor);
}

static void run_nodes(const Run *run, const json_t *nodes);

static void run_node(const Run *run, const json_t *node) {
    if (json_object_get(node, "body")) {
        run_nodes(run, json_object_get(node, "body"));
        return;
    }
    const Operator *row = operator_find(json_string_value(json_object_get(node, "op")));
    Attributes attributes = {0};
    const char *name;
    json_t *json;
    json_object_foreach(json_object_get(node, "attributes"), name, json) {
        PUSH(attributes, (Attribute){.name = name, .value = attribute_value(json)});
    }
    Tuple *inputs = tuple_new(count_of(node, "inputs"), NULL);
    for (size_t i = 0; i < inputs->count; i++)
        inputs->fields[i] = run->values[number_at(node, "inputs", i)];
    const void *settings = operator_bind(row, attributes, NOWHERE);
    Value result = row->style == OPERANDS_TUPLE
                       ? operator_apply(row, settings, (Value[]){value_tuple(inputs)}, 1)
                       : operator_apply(row, settings, inputs->fields, inputs->count);
    for (size_t i = 0; i < count_of(node, "outputs"); i++)
        set_value(run, number_at(node, "outputs", i),
                  result.kind == VALUE_TUPLE ? result.tuple->fields[i] : result);
}

static void run_nodes(const Run *run, const json_t *nodes) {
    for (size_t i = 0; i < json_array_size(nodes); i++)
        run_node(run, json_array_get(nodes, i));
}

static void run_graph(void *context) {
    Run *run = context;
    const json_t *graph = run->state->graph;
    const baton_operands *operands = run->operands;
    require(run, operands->input_count == count_of(graph, "inputs"), "every input is given");
    require(run, operands->output_count == count_of(graph, "outputs"), "every output is given");
    run->values = NEW_ARRAY(Value, count_of(graph, "tensors"));
    for (size_t i = 0; i < operands->input_count; i++)
        set_value(run, number_at(graph, "inputs", i),
                  value_tensor(read_tensor(run, &operands->inputs[i])));
    for (size_t i = 0; i < count_of(graph, "constants"); i++)
        set_value(run, number_at(graph, "constants", i),
                  value_tensor(read_tensor(run, &run->state->constants[i])));
    run_nodes(run, json_object_get(graph, "nodes"));
    for (size_t i = 0; i < operands->output_count; i++) {
        const Tensor *result = value_to_tensor(run->values[number_at(graph, "outputs", i)]);
        require(run, tensor_alike(result, read_tensor(run, &operands->outputs[i])),
                "an output has the shape of its result");
        memcpy(operands->outputs[i].data, result->data, tensor_bytes(result));
    }
}

// A backend runs outside the collected heap, so this one allocates from an arena. It leaves a
// fault, such as a division by zero, to Baton.
static baton_status run(void *memory, const baton_operands *operands, char *message) {
    const State *state = memory;
    snprintf(message, BATON_MESSAGE_SIZE, "the device is on fire");
    if (state->mock->run_status != BATON_DONE)
        return state->mock->run_status;
    // Not from malloc, where ASan would go over all of it in each call.
    char *room =
        mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return BATON_FAILED;
    memory_use_arena(&(Arena){room, room, room + ARENA_BYTES});
    bool has_run = !protect(run_graph, &(Run){state, operands, NULL});
    memory_use_arena(NULL);
    munmap(room, ARENA_BYTES);
    state->mock->runs += has_run;
    return has_run ? BATON_DONE : BATON_REFUSED;
}

Mock *mock_new(const char *name, const char *const *operators, const baton_composite *composites) {
    const char **all = NEW_ARRAY(const char *, operator_count() + 1);
    for (size_t i = 0; i < operator_count(); i++)
        all[i] = operator_at(i)->name;
    Mock *mock = NEW(Mock);
    mock->backend = (baton_backend){BATON_BACKEND_VERSION,
                                    name,
                                    operators ? operators : all,
                                    composites,
                                    mock,
                                    accepts,
                                    set_up,
                                    run,
                                    release};
    return mock;
}
