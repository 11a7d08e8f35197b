// Sets a backend up for a partition, infers the real shapes of each call, and passes the tensors.
#include "native/offload/offload.h"

#include "base/resources.h"
#include "passes/partition/subgraph.h"
#include "runtime/dlpack.h"

enum { REMEMBERED_SIZINGS = 8 };

// The subgraph's tensors for one combination of input shapes. Only the constants have elements.
typedef struct Sizing {
    bool is_served;
    const Tensor **tensors;
    const int64_t **shapes;
} Sizing;

typedef enum Setup { SETUP_NEW, SETUP_READY, SETUP_REFUSED } Setup;

struct OffloadSite {
    const Accelerator *accelerator;
    const Function *function;
    int threads;
    Setup setup;
    // Once it is ready:
    const Subgraph *subgraph;
    void *state;
    size_t *argument_of_input, *output_of_result, result_count;
    const DLTensor *constants;
    const Sizing *sizings[REMEMBERED_SIZINGS];
    size_t sizing_count;
    // During a call:
    DLTensor *inputs, *outputs;
    Value *made;
};

OffloadSite *offload_site_new(const Accelerator *accelerator, const Function *partition,
                              int threads) {
    return NEW_WITH(OffloadSite, accelerator, partition, threads, .setup = SETUP_NEW);
}

// ---- Calling the backend

typedef struct Request {
    OffloadSite *site;
    const baton_subgraph *subgraph; // to set up, or NULL to run
    const baton_operands *operands;
    baton_status status;
    char message[BATON_MESSAGE_SIZE];
} Request;

static void serve(void *context) {
    Request *request = context;
    OffloadSite *site = request->site;
    const baton_backend *backend = &site->accelerator->backend;
    request->status =
        request->subgraph
            ? backend->set_up(backend->context, request->subgraph, &site->state, request->message)
            : backend->run(site->state, request->operands, request->message);
}

// Returns false for a refusal.
static bool call_backend(Request *request) {
    memory_aside(serve, request);
    if (request->status == BATON_DONE || request->status == BATON_REFUSED)
        return request->status == BATON_DONE;
    char *message = request->message;
    message[BATON_MESSAGE_SIZE - 1] = 0;
    for (char *next = message; *next; next++)
        *next = (unsigned char)*next < ' ' ? ' ' : *next;
    fail(NOWHERE, "the backend %s failed%s%s%s", request->site->accelerator->backend.name,
         request->subgraph ? " to set up" : "", *message ? ": " : "", message);
}

// ---- Setting up

// For each of `count` ports, its first place in `list`. NULL if one is not there.
static size_t *places_in(Ports list, Port *const *ports, size_t count) {
    Map places = {0};
    for (size_t i = list.count; i-- > 0;)
        map_set_address(&places, list.items[i], &list.items[i]);
    size_t *found = NEW_ARRAY(size_t, count);
    for (size_t i = 0; i < count; i++) {
        Port **place = map_get_address(&places, ports[i]);
        if (!place)
            return NULL;
        found[i] = (size_t)(place - list.items);
    }
    return found;
}

static bool read_partition(OffloadSite *site) {
    const Partition *partition = partition_read(site->function, site->accelerator);
    if (!partition)
        return false;
    const Subgraph *subgraph = site->subgraph = partition->subgraph;
    site->result_count = partition->results.count;
    site->argument_of_input =
        places_in(partition->parameters, subgraph->tensors.items, subgraph->input_count);
    site->output_of_result =
        places_in(subgraph->outputs, partition->results.items, site->result_count);
    site->inputs = NEW_ARRAY(DLTensor, subgraph->input_count);
    site->outputs = NEW_ARRAY(DLTensor, subgraph->outputs.count);
    site->made = NEW_ARRAY(Value, subgraph->outputs.count);
    DLTensor *constants = NEW_ARRAY(DLTensor, subgraph->constant_count);
    for (size_t i = 0; i < subgraph->constant_count; i++) {
        const Tensor *constant = subgraph->tensors.items[subgraph->input_count + i]->constant;
        if (!constant->count)
            return false;
        constants[i] = dlpack_describe(constant);
    }
    site->constants = constants;
    return site->argument_of_input;
}

// A failure leaves the site new, so the next call tries again.
static Setup set_up(OffloadSite *site) {
    if (!read_partition(site))
        return SETUP_REFUSED;
    baton_subgraph subgraph = {subgraph_json(site->subgraph), site->constants,
                               site->subgraph->constant_count, site->threads};
    site->state = NULL;
    if (!call_backend(&(Request){site, .subgraph = &subgraph}))
        return SETUP_REFUSED;
    if (site->accelerator->backend.release)
        add_resource(site->accelerator->backend.release, site->state);
    return SETUP_READY;
}

// ---- Shapes

static const Tensor *input_at(const OffloadSite *site, const Value *arguments, size_t index,
                              Tensor *scalar) {
    return value_peek_tensor(&arguments[site->argument_of_input[index]], scalar);
}

// Whether it has elements, and the real sizes of a tensor that the JSON describes so.
static bool is_servable(const Tensor *tensor, const Type *type) {
    return tensor->count && tensor->dtype == type->tensor.dtype && type_admits_shape(type, tensor);
}

typedef struct Measuring {
    const Subgraph *subgraph;
    Sizing *sizing;
} Measuring;

static bool measure_op(const Measuring *self, const Op *op) {
    const Tensor **operands = NEW_ARRAY(const Tensor *, op->inputs.count);
    EACH(i, op->inputs) {
        operands[i] = self->sizing->tensors[subgraph_number(self->subgraph, op->inputs.items[i])];
        if (!is_servable(operands[i], op->inputs.items[i]->type))
            return false;
    }
    Inference inference = {.operands = operands, .operand_count = op->inputs.count};
    operator_infer(op->step->op.row, op->step->op.settings, &inference);
    EACH(i, op->outputs) {
        const Port *port = op->outputs.items[i];
        if (i >= inference.result_count || !is_servable(&inference.results[i], port->type))
            return false;
        self->sizing->tensors[subgraph_number(self->subgraph, port)] = &inference.results[i];
    }
    return true;
}

static void measure_nodes(void *context) {
    const Measuring *self = context;
    Claims nodes = self->subgraph->nodes;
    EACH(node, nodes)
        EACH(i, nodes.items[node]->ops)
            if (!measure_op(self, nodes.items[node]->ops.items[i]))
                return;
    EACH(i, self->subgraph->tensors)
        self->sizing->shapes[i] = self->sizing->tensors[i]->shape;
    self->sizing->is_served = true;
}

// Where a rule rejects the shapes, the fallback meets the same fault and gives it its line.
static const Sizing *sizing_new(const OffloadSite *site, const Value *arguments) {
    Ports ports = site->subgraph->tensors;
    Sizing *sizing = NEW_WITH(Sizing, .tensors = NEW_ARRAY(const Tensor *, ports.count),
                              .shapes = NEW_ARRAY(const int64_t *, ports.count));
    EACH(i, ports)
        sizing->tensors[i] = ports.items[i]->constant;
    for (size_t i = 0; i < site->subgraph->input_count; i++) {
        Tensor scalar;
        const Tensor *input = input_at(site, arguments, i, &scalar);
        sizing->tensors[i] =
            NEW_WITH(Tensor, input->dtype, input->rank, input->count,
                     .shape = duplicate(input->shape, input->rank * sizeof(int64_t)));
    }
    speculate(measure_nodes, &(Measuring){site->subgraph, sizing});
    return sizing;
}

static bool sizing_fits(const OffloadSite *site, const Sizing *sizing, const Value *arguments) {
    for (size_t i = 0; i < site->subgraph->input_count; i++) {
        Tensor scalar;
        if (!tensor_alike(sizing->tensors[i], input_at(site, arguments, i, &scalar)))
            return false;
    }
    return true;
}

static const Sizing *find_sizing(OffloadSite *site, const Value *arguments) {
    for (size_t i = 0; i < REMEMBERED_SIZINGS && site->sizings[i]; i++)
        if (sizing_fits(site, site->sizings[i], arguments))
            return site->sizings[i];
    const Sizing *sizing = sizing_new(site, arguments);
    return site->sizings[site->sizing_count++ % REMEMBERED_SIZINGS] = sizing;
}

// ---- Calls

// The tensor has the sizing's shape and the value's elements.
static DLTensor pass(const Tensor *sized, const Value *value) {
    DLTensor tensor = dlpack_describe(sized);
    tensor.data = value->kind == VALUE_SCALAR ? (void *)&value->scalar : value->tensor->data;
    return tensor;
}

static void pass_tensors(OffloadSite *site, const Sizing *sizing, const Value *arguments) {
    const Subgraph *subgraph = site->subgraph;
    for (size_t i = 0; i < subgraph->input_count; i++)
        site->inputs[i] = pass(sizing->tensors[i], &arguments[site->argument_of_input[i]]);
    EACH(i, subgraph->outputs) {
        const Tensor *sized =
            sizing->tensors[subgraph_number(subgraph, subgraph->outputs.items[i])];
        site->made[i] = sized->rank
                            ? value_tensor(tensor_new(sized->dtype, sized->rank, sized->shape))
                            : value_scalar(sized->dtype, (Element){0});
        site->outputs[i] = pass(sized, &site->made[i]);
    }
}

bool offload_run(OffloadSite *site, const Value *arguments, Value *results) {
    if (site->setup == SETUP_NEW)
        site->setup = set_up(site);
    const Sizing *sizing = site->setup == SETUP_READY ? find_sizing(site, arguments) : NULL;
    if (!sizing || !sizing->is_served)
        return false;
    pass_tensors(site, sizing, arguments);
    baton_operands operands = {site->inputs, site->outputs, site->subgraph->input_count,
                               site->subgraph->outputs.count, sizing->shapes};
    bool has_run = call_backend(&(Request){site, .operands = &operands});
    for (size_t i = 0; has_run && i < site->result_count; i++) {
        const Value *made = &site->made[site->output_of_result[i]];
        results[i] = *made;
        if (made->kind == VALUE_SCALAR) // a narrow integer is extended
            results[i].scalar = element_load(made->dtype, &made->scalar, 0);
    }
    // The site keeps no tensor alive.
    memset(site->inputs, 0, operands.input_count * sizeof *site->inputs);
    memset(site->outputs, 0, operands.output_count * sizeof *site->outputs);
    memset(site->made, 0, operands.output_count * sizeof *site->made);
    return has_run;
}
