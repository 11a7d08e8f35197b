// A node's inputs, attributes and outputs, and the pieces that templates are made of.
#include "base/format.h"
#include "frontend/importer.h"
#include "lang/text/literal.h"

typedef enum AttributeType {
    A_FLOAT = 1,
    A_INT,
    A_STRING,
    A_TENSOR,
    A_GRAPH,
    A_FLOATS,
    A_INTS,
    A_STRINGS,
    A_TYPE = 13
} AttributeType;

// `convert_nodes` puts the node and its place in front.
void refuse_node(const Conversion *node, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    (void)node;
    fail(NOWHERE, "%s", text_string(&message));
}

void ignore_input(const Conversion *node, size_t index) {
    if (index < node->inputs.count)
        node->is_input_read[index] = true;
}

const Wire *optional_input(const Conversion *node, size_t index) {
    ignore_input(node, index);
    return index < node->inputs.count ? node->inputs.items[index] : NULL;
}

const Wire *input(const Conversion *node, size_t index) {
    const Wire *wire = optional_input(node, index);
    if (!wire)
        refuse(node, "input %zu is missing", index + 1);
    return wire;
}

void compute_in_float32(Conversion *node, const char *rounds) {
    node->rounds = rounds;
    EACH(i, node->inputs) {
        const Wire *wire = node->inputs.items[i];
        PUSH(node->narrow_inputs, wire);
        if (wire && wire->dtype == DTYPE_FLOAT16)
            node->inputs.items[i] = emit(node, "cast(%s, dtype=\"float32\")", wire->hole);
    }
}

void round_outputs(Conversion *node) {
    const char *digit = node->rounds;
    for (size_t i = 0; digit && i < node->outputs.count; i++, digit += digit[1] != 0) {
        const Wire **output = &node->outputs.items[i];
        if (*output && *digit != '-' &&
            node->narrow_inputs.items[*digit - '0']->dtype == DTYPE_FLOAT16)
            *output = emit(node, "cast(%s, dtype=\"float16\")", (*output)->hole);
    }
}

int known_rank(const Conversion *node, const Wire *wire) {
    if (wire->rank < 0)
        refuse(node, "the rank of an input must be known before the model runs");
    return wire->rank;
}

const Wire *with_shape(Conversion *node, const Wire *wire, int rank, const int64_t *shape) {
    int64_t *sizes = NEW_ARRAY(int64_t, RANK_LIMIT);
    bool fits = rank <= RANK_LIMIT && (wire->rank < 0 || wire->rank == rank);
    bool is_news = wire->rank < 0;
    for (int axis = 0; fits && axis < rank; axis++) {
        int64_t known = wire->rank < 0 ? SIZE_UNKNOWN : wire->shape[axis];
        fits = known < 0 || shape[axis] < 0 || known == shape[axis];
        is_news |= known < 0 && shape[axis] >= 0;
        sizes[axis] = shape[axis] < 0 ? known : shape[axis];
    }
    if (!fits) {
        node->importer->is_fitting_shapes = true;
        refuse(node, "an input has shape %s, but %s is expected",
               shape_string(wire->rank, wire->shape), shape_string(rank, shape));
    }
    if (!is_news)
        return wire;
    Wire outline = {.dtype = wire->dtype, .rank = rank, .shape = sizes};
    return bind_wire(node->importer, outline, wire_expr(node->importer, wire), true);
}

const Wire *with_rank(Conversion *node, const Wire *wire, int rank) {
    int64_t *shape = NEW_ARRAY(int64_t, rank + 1);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = SIZE_UNKNOWN;
    return with_shape(node, wire, rank, shape);
}

const Wire *assume_shape(Conversion *node, const Wire *result, const int64_t *shape) {
    Wire *wire = (Wire *)result;
    int64_t *sizes = NEW_ARRAY(int64_t, RANK_LIMIT);
    bool is_news = false;
    for (int axis = 0; axis < wire->rank; axis++) {
        is_news |= wire->shape[axis] < 0 && shape[axis] >= 0;
        sizes[axis] = wire->shape[axis] < 0 ? shape[axis] : wire->shape[axis];
    }
    wire->shape = sizes;
    if (is_news)
        wire->variable->type = outline_type(wire, node->importer->place);
    return wire;
}

int axis_among(const Conversion *node, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        node->importer->is_fitting_shapes = true;
        refuse(node, "axis %lld is out of range for rank %d", (long long)axis, rank);
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

int known_axis(const Conversion *node, const Wire *wire, int64_t axis) {
    return axis_among(node, axis, known_rank(node, wire));
}

bool constant_ints(const Wire *wire, Ints *values) {
    if (!wire || !wire->constant)
        return false;
    *values = (Ints){0};
    for (int64_t i = 0; i < wire->constant->count; i++)
        PUSH(*values, element_to_integer(wire->dtype, tensor_element(wire->constant, i)));
    return true;
}

bool constant_reals(const Wire *wire, Reals *values) {
    if (!wire || !wire->constant)
        return false;
    *values = (Reals){0};
    for (int64_t i = 0; i < wire->constant->count; i++)
        PUSH(*values, element_to_double(wire->dtype, tensor_element(wire->constant, i)));
    return true;
}

static const Onnx__Attribute *find_among(Onnx__Attribute *const *attributes, size_t count,
                                         const char *name) {
    for (size_t i = 0; i < count; i++)
        if (string_equal(attributes[i]->name, name))
            return attributes[i];
    return NULL;
}

// In a function's body, an attribute may stand for one of the call's, or else for its default.
static const Onnx__Attribute *find_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found =
        find_among(node->proto->attribute, node->proto->n_attribute, name);
    if (!found || !*found->ref_attr_name)
        return found;
    const Onnx__Function *function = node->frame->function;
    if (!function)
        refuse(node, "attribute %s refers to a function's, but is in no function", name);
    const Onnx__Attribute *given = find_attribute(node->frame->call, found->ref_attr_name);
    return given ? given
                 : find_among(function->attribute_proto, function->n_attribute_proto,
                              found->ref_attr_name);
}

void accept_attribute(const Conversion *node, const char *name) {
    for (size_t i = 0; i < node->proto->n_attribute; i++)
        if (string_equal(node->proto->attribute[i]->name, name)) {
            node->is_attribute_read[i] = true;
            return;
        }
}

// ONNX leaves names that start with two underscores to the notes of tools.
static bool is_inert(const Conversion *node, const char *name) {
    const char *inert = node->row ? node->row->inert : NULL;
    return string_after(name, "__") ||
           (inert && !strchr(name, ' ') &&
            strstr(string_format(" %s ", inert), string_format(" %s ", name)));
}

void require_all_read(const Conversion *node) {
    Onnx__Attribute *const *attributes = node->proto->attribute;
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        const char *name = attributes[i]->name;
        if (node->is_attribute_read[i] || is_inert(node, name) || !has_attribute(node, name))
            continue;
        refuse(node, "attribute %s is %s", name,
               find_among(attributes, i, name) ? "given twice" : "not supported");
    }
    EACH(i, node->inputs)
        if (node->inputs.items[i] && !node->is_input_read[i])
            refuse(node, "input %zu, '%s', is not supported", i + 1, node->proto->input[i]);
}

static const Onnx__Attribute *typed_attribute(const Conversion *node, const char *name,
                                              AttributeType type, const char *description) {
    accept_attribute(node, name);
    const Onnx__Attribute *found = find_attribute(node, name);
    if (found && found->type != (int32_t)type)
        refuse(node, "attribute %s must be %s", name, description);
    return found;
}

bool has_attribute(const Conversion *node, const char *name) {
    return find_attribute(node, name) != NULL;
}

int64_t int_attribute(const Conversion *node, const char *name, int64_t fallback) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_INT, "an integer");
    return found ? found->i : fallback;
}

int64_t required_int_attribute(const Conversion *node, const char *name) {
    if (!has_attribute(node, name))
        refuse(node, "attribute %s is missing", name);
    return int_attribute(node, name, 0);
}

double real_attribute(const Conversion *node, const char *name, double fallback) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_FLOAT, "a float");
    return found ? found->f : fallback;
}

const char *string_attribute(const Conversion *node, const char *name, const char *fallback) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_STRING, "a string");
    return found ? found->s : fallback;
}

Ints ints_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_INTS, "a list of integers");
    Ints values = {0};
    for (size_t i = 0; found && i < found->n_ints; i++)
        PUSH(values, found->ints[i]);
    return values;
}

Reals reals_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_FLOATS, "a list of floats");
    Reals values = {0};
    for (size_t i = 0; found && i < found->n_floats; i++)
        PUSH(values, found->floats[i]);
    return values;
}

Strings strings_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_STRINGS, "a list of strings");
    Strings values = {0};
    for (size_t i = 0; found && i < found->n_strings; i++)
        PUSH(values, found->strings[i]);
    return values;
}

const Tensor *tensor_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_TENSOR, "a tensor");
    return found && found->t ? import_tensor(node->importer, found->t) : NULL;
}

const Onnx__Graph *graph_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_GRAPH, "a graph");
    if (!found || !found->g)
        refuse(node, "attribute %s is missing", name);
    // Such a graph would see the caller's names, and not those around this node.
    if (found != find_among(node->proto->attribute, node->proto->n_attribute, name))
        refuse(node, "a graph as the attribute of a function is not supported");
    return found->g;
}

const Onnx__Type *type_attribute(const Conversion *node, const char *name) {
    const Onnx__Attribute *found = typed_attribute(node, name, A_TYPE, "a type");
    return found ? found->tp : NULL;
}

DType dtype_from_onnx(const Conversion *node, int64_t code) {
    (void)node;
    return decode_dtype(code);
}

void give_wire(Conversion *node, const Wire *wire) {
    if (!wire || !wire->is_tuple)
        PUSH(node->outputs, wire);
    for (size_t i = 0; wire && i < wire->field_count; i++)
        PUSH(node->outputs, wire->fields[i]);
}

bool wants_output(const Conversion *node, size_t index) {
    return index < node->output_count && *node->proto->output[index];
}

const Wire *constant_wire(Conversion *node, const Tensor *tensor) {
    return bind_constant(node->importer, tensor);
}

const Wire *named_like(Conversion *node, const Wire *wire, const Wire *other) {
    if (other->variable && other->variable->name)
        name_wire(node->importer, wire, other->variable->name);
    return wire;
}

static const char *scalar_hole(Conversion *node, DType dtype, Element element) {
    return constant_wire(node, value_to_tensor(value_scalar(dtype, element)))->hole;
}

const char *real_hole(Conversion *node, DType dtype, double value) {
    return scalar_hole(node, dtype, element_from_double(dtype, value));
}

const char *int_hole(Conversion *node, DType dtype, int64_t value) {
    return scalar_hole(node, dtype, element_from_integer(dtype, value));
}

const char *ints_hole(Conversion *node, Ints values) {
    Tensor *vector = tensor_new(DTYPE_INT64, 1, &(int64_t){(int64_t)values.count});
    EACH(i, values)
        ((int64_t *)vector->data)[i] = values.items[i];
    return constant_wire(node, vector)->hole;
}

const char *size_hole(Conversion *node, const Wire *wire, int axis) {
    return emit(node, "shape_of(%s, dtype=\"int64\")[%d]", wire->hole, axis)->hole;
}

const char *tuple_text(Wires wires) {
    Text text = {0};
    EACH(i, wires) {
        if (!wires.items[i])
            fail(NOWHERE, "input %zu is missing", i + 1);
        text_format(&text, "%s,", wires.items[i]->hole);
    }
    return string_format("(%s)", text_string(&text));
}

const char *ints_text(Ints values) {
    Text text = {0};
    EACH(i, values)
        text_format(&text, "%s%lld", i ? ", " : "", (long long)values.items[i]);
    return string_format("[%s]", text_string(&text));
}

const char *real_text(double value) {
    Text text = {0};
    print_literal(&text, DTYPE_FLOAT64, (Element){.float64 = value});
    return text_string(&text);
}

const char *dtype_text(DType dtype) { return string_format("\"%s\"", dtype_name(dtype)); }
