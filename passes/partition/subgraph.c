// Numbers the tensors of claimed operators, writes them as JSON, and reads partitions back.
#include "passes/partition/subgraph.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/json.h"
#include "passes/tree/normalise.h"

#include <float.h>
#include <math.h>

// ---- Numbering

static void number_ports(Subgraph *subgraph, Ports ports) {
    EACH(i, ports) {
        map_set_address(&subgraph->numbers, ports.items[i],
                        duplicate(&subgraph->tensors.count, sizeof(size_t)));
        PUSH(subgraph->tensors, ports.items[i]);
    }
}

const Subgraph *subgraph_new(Claims nodes, Ports results) {
    Ports inputs = {0}, constants = {0}, made = {0};
    Map met = {0}, given = {0};
    EACH(node, nodes) {
        EACH(member, nodes.items[node]->ops) {
            const Op *op = nodes.items[node]->ops.items[member];
            EACH(i, op->inputs) {
                Ports *kind = op->inputs.items[i]->constant ? &constants : &inputs;
                if (map_add_address(&met, op->inputs.items[i]))
                    PUSH(*kind, op->inputs.items[i]);
            }
            EACH(i, op->outputs)
                if (map_add_address(&met, op->outputs.items[i]))
                    PUSH(made, op->outputs.items[i]);
        }
    }
    Subgraph *subgraph =
        NEW_WITH(Subgraph, nodes, .input_count = inputs.count, .constant_count = constants.count);
    number_ports(subgraph, inputs);
    number_ports(subgraph, constants);
    number_ports(subgraph, made);
    EACH(i, results)
        if (map_add_address(&given, results.items[i]))
            PUSH(subgraph->outputs, results.items[i]);
    return subgraph;
}

size_t subgraph_number(const Subgraph *subgraph, const Port *port) {
    return *(const size_t *)map_get_address(&subgraph->numbers, port);
}

// ---- JSON

static json_t *integers_json(const int64_t *integers, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(integers[i]));
    return list;
}

static json_t *pairs_json(const Pairs *pairs) {
    json_t *list = json_array();
    EACH(i, *pairs)
        json_array_append_new(list, integers_json(pairs->items[i], 2));
    return list;
}

// JSON has no numbers for these, so they are strings that strtod reads.
static json_t *real_json(double real) {
    if (isfinite(real))
        return json_real(real);
    return json_string(isnan(real) ? "nan" : real > 0 ? "inf" : "-inf");
}

// NULL for an attribute that is ignored, or that is absent and has no default.
static json_t *setting_json(const AttributeSpec *spec, const void *field) {
    const OptionalInteger *integer = field;
    const OptionalDType *dtype = field;
    const Integers *list = field;
    const char *const *string = field;
    switch (spec->kind) {
    case SETTING_IGNORED: return NULL;
    case SETTING_FLAG: return json_boolean(*(const bool *)field);
    case SETTING_INTEGER: return json_integer(*(const int64_t *)field);
    case SETTING_OPTIONAL_INTEGER: return integer->is_given ? json_integer(integer->value) : NULL;
    case SETTING_REAL: return real_json(*(const double *)field);
    case SETTING_STRING: return *string ? json_text(*string) : NULL;
    case SETTING_CHOICE: return json_string(spec->choices[*(const unsigned *)field]);
    case SETTING_DTYPE: return json_string(dtype_name(*(const DType *)field));
    case SETTING_OPTIONAL_DTYPE:
        return dtype->is_given ? json_string(dtype_name(dtype->value)) : NULL;
    case SETTING_INTEGERS:
        return !list->is_given ? NULL
               : list->is_list ? integers_json(list->items, list->count)
                               : json_integer(list->items[0]);
    case SETTING_PAIRS: return pairs_json(field);
    }
    UNREACHABLE();
}

static json_t *attributes_json(const Expr *step) {
    json_t *attributes = json_object();
    for (size_t i = 0; i < step->op.row->attribute_count; i++) {
        const AttributeSpec *spec = &step->op.row->attributes[i];
        json_t *value = setting_json(spec, (const char *)step->op.settings + spec->offset);
        if (value)
            json_object_set_new(attributes, spec->name, value);
    }
    return attributes;
}

static json_t *numbers_json(const Subgraph *subgraph, Port *const *ports, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer((json_int_t)subgraph_number(subgraph, ports[i])));
    return list;
}

static json_t *heading_json(const Subgraph *subgraph, const char *name, Ports inputs,
                            Ports outputs) {
    return json_pack("{ss so so}", "op", name, "inputs",
                     numbers_json(subgraph, inputs.items, inputs.count), "outputs",
                     numbers_json(subgraph, outputs.items, outputs.count));
}

static json_t *op_json(const Subgraph *subgraph, const Op *op) {
    json_t *node = heading_json(subgraph, op->step->op.row->name, op->inputs, op->outputs);
    json_object_set_new(node, "attributes", attributes_json(op->step));
    return node;
}

// The leaves of the pattern under `op`, from left to right.
static void add_leaves(Ports *leaves, const Claim *claim, const Op *op) {
    EACH(i, op->inputs) {
        const Op *maker = NULL;
        EACH(member, claim->ops)
            if (claim->ops.items[member]->outputs.items[0] == op->inputs.items[i])
                maker = claim->ops.items[member];
        if (maker)
            add_leaves(leaves, claim, maker);
        else
            PUSH(*leaves, op->inputs.items[i]);
    }
}

static json_t *node_json(const Subgraph *subgraph, const Claim *claim) {
    const Op *root = LAST(claim->ops);
    if (!claim->composite)
        return op_json(subgraph, root);
    Ports leaves = {0};
    add_leaves(&leaves, claim, root);
    json_t *node = heading_json(subgraph, claim->composite, leaves, root->outputs);
    json_t *body = json_array();
    EACH(i, claim->ops)
        json_array_append_new(body, op_json(subgraph, claim->ops.items[i]));
    json_object_set_new(node, "body", body);
    return node;
}

static json_t *tensor_json(const Port *port) {
    json_t *shape = json_array();
    for (int axis = 0; axis < port->type->tensor.rank; axis++)
        json_array_append_new(
            shape, json_integer(larger(port->type->tensor.dims[axis].size, SIZE_UNKNOWN)));
    json_t *tensor =
        json_pack("{ss so}", "dtype", dtype_name(port->type->tensor.dtype), "shape", shape);
    if (port->name)
        json_object_set_new(tensor, "name", json_text(port->name));
    return tensor;
}

const char *subgraph_json(const Subgraph *subgraph) {
    json_t *tensors = json_array(), *nodes = json_array();
    EACH(i, subgraph->tensors)
        json_array_append_new(tensors, tensor_json(subgraph->tensors.items[i]));
    EACH(i, subgraph->nodes)
        json_array_append_new(nodes, node_json(subgraph, subgraph->nodes.items[i]));
    Port *const *inputs = subgraph->tensors.items, *const *constants =
                                                       inputs + subgraph->input_count;
    Text text = {0};
    text_add_json_digits(
        &text,
        json_pack("{so so so so so}", "tensors", tensors, "inputs",
                  numbers_json(subgraph, inputs, subgraph->input_count), "constants",
                  numbers_json(subgraph, constants, subgraph->constant_count), "outputs",
                  numbers_json(subgraph, subgraph->outputs.items, subgraph->outputs.count), "nodes",
                  nodes),
        DBL_DECIMAL_DIG);
    return text_string(&text);
}

// ---- Reading a partition back

typedef struct Reading {
    Wiring wiring;
    Ops ops;
    bool is_faulty; // it holds something that the pass does not put there
} Reading;

static Ports read_step(Reading *self, const Expr *step);

static Ports read_body(Reading *self, Expr *body) {
    guard_stack(body->location);
    Bindings bindings = body_bindings(body);
    EACH(i, bindings)
        wiring_bind(&self->wiring, bindings.items[i].variable,
                    read_step(self, bindings.items[i].value));
    return read_step(self, body_result(body));
}

static Ports read_fused_call(Reading *self, const Expr *call) {
    const Function *function = &call->operands.items[0]->function;
    EACH(i, function->parameters)
        wiring_bind(&self->wiring, function->parameters.items[i],
                    wiring_ports(&self->wiring, call->operands.items[i + 1]));
    return read_body(self, function->body);
}

static Ports read_step(Reading *self, const Expr *step) {
    Op *op = wiring_op(&self->wiring, step);
    Ports ports = {0};
    if (op) {
        PUSH(self->ops, op);
        ports = op->outputs;
    } else if (is_fused_call(step)) {
        ports = read_fused_call(self, step);
    } else if (step->kind == EXPR_TUPLE) {
        ports = wiring_tuple(&self->wiring, step);
    } else if (step->kind == EXPR_FIELD) {
        Ports fields = wiring_ports(&self->wiring, step->operands.items[0]);
        if (step->field < fields.count)
            PUSH(ports, fields.items[step->field]);
    } else {
        ports = wiring_ports(&self->wiring, step);
    }
    self->is_faulty |= !ports.count;
    return ports;
}

const Partition *partition_read(const Function *function, const Accelerator *accelerator) {
    Reading reading = {0};
    Partition *partition = NEW(Partition);
    EACH(i, function->parameters) {
        Variable *parameter = function->parameters.items[i];
        Ports ports = wiring_ports(&reading.wiring, expr_variable(parameter, parameter->location));
        if (parameter->type->kind != TYPE_TENSOR || !ports.count)
            return NULL;
        PUSH(partition->parameters, ports.items[0]);
    }
    partition->results = read_body(&reading, function->body);
    EACH(i, partition->results) {
        partition->results.items[i]->uses++;
        reading.is_faulty |= !partition->results.items[i]->maker;
    }
    if (reading.is_faulty || partition->results.count != function->body->type->parts.count)
        return NULL;
    claim_ops(reading.ops, (Accelerators){&accelerator, 1});
    Claims nodes = {0};
    EACH(i, reading.ops) {
        const Op *op = reading.ops.items[i];
        if (!op->claim)
            return NULL;
        if (LAST(op->claim->ops)->step == op->step)
            PUSH(nodes, op->claim);
    }
    partition->subgraph = subgraph_new(nodes, partition->results);
    return partition;
}
