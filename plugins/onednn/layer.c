// Reads layers from the JSON that docs/internals/backends.md specifies.
#include "layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int integer_at(const json_t *list, size_t index) {
    return (int)json_integer_value(json_array_get(list, index));
}

static const json_t *attribute(const json_t *node, const char *name) {
    return json_object_get(json_object_get(node, "attributes"), name);
}

static bool has_string(const json_t *value, const char *string) {
    return strcmp(json_string_value(value), string) == 0;
}

static bool is_operator(const json_t *node, const char *name) {
    return node && has_string(json_object_get(node, "op"), name);
}

static const json_t *shape_of(const json_t *tensors, int tensor) {
    return json_object_get(json_array_get(tensors, (size_t)tensor), "shape");
}

// `side` is "inputs" or "outputs".
static Operand operand_of(const json_t *tensors, const json_t *node, const char *side,
                          size_t index) {
    int tensor = integer_at(json_object_get(node, side), index);
    return (Operand){tensor, (int)json_array_size(shape_of(tensors, tensor)), {0}};
}

// `leading` has the letters of the two axes that are not spatial.
static void read_layout(Operand *operand, const char *layout, const char *leading) {
    const char *spatial = &"DHW"[RANK_LIMIT - operand->rank];
    for (int axis = 0; axis < operand->rank; axis++)
        operand->axes[axis] =
            (int)(strchr(layout, axis < 2 ? leading[axis] : spatial[axis - 2]) - layout);
}

// One entry serves all axes.
static dnnl_dim_t entry(const json_t *entries, size_t axis, dnnl_dim_t otherwise) {
    if (json_is_integer(entries))
        return json_integer_value(entries);
    size_t count = json_array_size(entries);
    return count ? json_integer_value(json_array_get(entries, count == 1 ? 0 : axis)) : otherwise;
}

static void read_convolution(Layer *layer, const json_t *node) {
    size_t rank = (size_t)(layer->spatial_rank = layer->data.rank - 2);
    const char *data = json_string_value(attribute(node, "data_layout"));
    const char *result = json_string_value(attribute(node, "out_layout"));
    read_layout(&layer->data, data, "NC");
    read_layout(&layer->weight, json_string_value(attribute(node, "kernel_layout")), "OI");
    read_layout(&layer->result, *result ? result : data, "NC");
    layer->groups = json_integer_value(attribute(node, "groups"));
    const json_t *padding = attribute(node, "padding"), *automatic = attribute(node, "auto_pad");
    for (size_t axis = 0; axis < rank; axis++) {
        layer->strides[axis] = entry(attribute(node, "strides"), axis, 1);
        layer->gaps[axis] = entry(attribute(node, "dilation"), axis, 1) - 1;
        layer->before[axis] = entry(padding, axis, 0);
        layer->after[axis] =
            entry(padding, json_array_size(padding) == 2 * rank ? rank + axis : axis, 0);
    }
    layer->padding = has_string(automatic, "same_upper")   ? PADDING_SAME_UPPER
                     : has_string(automatic, "same_lower") ? PADDING_SAME_LOWER
                                                           : PADDING_GIVEN;
}

// oneDNN's bias has one element for each channel, and does not widen the result.
static bool read_bias(Layer *layer, const json_t *tensors, const json_t *node) {
    layer->bias = operand_of(tensors, node, "inputs", 1);
    int rank = layer->result.rank;
    int channel = layer->spatial_rank ? layer->result.axes[1] : rank - 1;
    if (is_operator(node, "nn.bias_add"))
        return (json_integer_value(attribute(node, "axis")) + rank) % rank == channel;
    const json_t *shape = shape_of(tensors, layer->bias.tensor);
    int channels = integer_at(shape_of(tensors, layer->result.tensor), (size_t)channel);
    int missing = rank - layer->bias.rank;
    if (missing < 0 || channels < 0)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        int size = axis < missing ? 1 : integer_at(shape, (size_t)(axis - missing));
        if (size != (axis == channel ? channels : 1))
            return false;
    }
    return true;
}

static float real_attribute(const json_t *node, const char *name) {
    const json_t *value = attribute(node, name);
    return (float)(json_is_string(value) ? strtod(json_string_value(value), NULL)
                                         : json_number_value(value));
}

static bool read_activation(Layer *layer, const json_t *node) {
    if (is_operator(node, "nn.leaky_relu")) {
        layer->activation = dnnl_eltwise_relu;
        layer->slope = real_attribute(node, "alpha");
        return layer->slope != 0;
    }
    if (is_operator(node, "tanh") || is_operator(node, "sigmoid")) {
        layer->activation = is_operator(node, "tanh") ? dnnl_eltwise_tanh : dnnl_eltwise_logistic;
        return true;
    }
    bool is_clip = is_operator(node, "clip");
    layer->is_clamped = true;
    layer->low = is_clip ? real_attribute(node, "a_min") : 0;
    layer->high = is_clip ? real_attribute(node, "a_max") : INFINITY;
    return layer->low <= layer->high;
}

static bool has_only_float32(const json_t *tensors, const Layer *layer) {
    const Operand *operands[] = {&layer->data, &layer->weight, &layer->result};
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++) {
        const json_t *tensor = json_array_get(tensors, (size_t)operands[i]->tensor);
        if (!has_string(json_object_get(tensor, "dtype"), "float32"))
            return false;
    }
    return true;
}

bool layer_read(Layer *layer, const json_t *subgraph, size_t node) {
    const json_t *tensors = json_object_get(subgraph, "tensors");
    const json_t *composite = json_array_get(json_object_get(subgraph, "nodes"), node);
    const json_t *body = json_object_get(composite, "body"), *product = json_array_get(body, 0);
    *layer = (Layer){.data = operand_of(tensors, product, "inputs", 0),
                     .weight = operand_of(tensors, product, "inputs", 1),
                     .bias.tensor = NO_TENSOR,
                     .result = operand_of(tensors, product, "outputs", 0),
                     .groups = 1,
                     .activation = dnnl_alg_kind_undef};
    if (!is_operator(product, "nn.dense"))
        read_convolution(layer, product);
    else if (layer->weight.rank != 2)
        return false;
    for (size_t i = 1; i < json_array_size(body); i++) {
        const json_t *step = json_array_get(body, i);
        bool is_bias = is_operator(step, "add") || is_operator(step, "nn.bias_add");
        if (!(is_bias ? read_bias(layer, tensors, step) : read_activation(layer, step)))
            return false;
    }
    layer->result.tensor = operand_of(tensors, composite, "outputs", 0).tensor;
    return has_only_float32(tensors, layer);
}
