// Graphs and the bodies of functions: their names, and the conversion of each node.
#include "frontend/importer.h"
#include "lang/parse/lexer.h"

enum { DEPTH_LIMIT = 100 };

// Making this many wires counts as much work as one more node.
enum { WIRES_PER_NODE = 8 };

void visit_place(Importer *importer, const void *thing, const char *line) {
    const Location *known = map_get_address(&importer->places, thing);
    if (known) {
        importer->place = *known;
        return;
    }
    Text *lines = &importer->lines;
    size_t start = lines->length;
    bool is_text = true;
    for (size_t length; *line; line += length ? length : 1) {
        length = utf8_character_length(line);
        is_text &= length > 0;
        bool is_shown = length && (unsigned char)*line >= ' ';
        text_add_bytes(lines, is_shown ? line : "?", is_shown ? length : 1);
    }
    importer->place = (Location){importer->listing, start, lines->length - start, NULL};
    text_add(lines, "\n");
    importer->listing->text = text_string(lines);
    importer->listing->length = lines->length;
    map_set_address(&importer->places, thing, duplicate(&importer->place, sizeof(Location)));
    if (!is_text)
        fail(NOWHERE, "a name is not valid UTF-8");
}

static const Tensor *import_as(Importer *importer, const Onnx__Tensor *proto,
                               const Tensor *(*decode)(ModelFile *, const Onnx__Tensor *)) {
    const Tensor *tensor = map_get_address(&importer->tensors, proto);
    if (!tensor)
        map_set_address(&importer->tensors, proto, tensor = decode(importer->file, proto));
    return tensor;
}

const Tensor *import_tensor(Importer *importer, const Onnx__Tensor *proto) {
    return import_as(importer, proto, decode_tensor);
}

void define_wire(Importer *importer, const char *name, const Wire *wire) {
    if (map_get(&importer->frame->wires, name))
        fail(NOWHERE, "'%s' is defined twice", name);
    map_set(&importer->frame->wires, name, wire);
    name_wire(importer, wire, name);
}

// What a function's input stands for when the call leaves it out.
static const Wire LEFT_OUT;

const Wire *visible_wire(const Frame *frame, const char *name) {
    for (; frame; frame = frame->outer) {
        const Wire *wire = map_get(&frame->wires, name);
        if (wire)
            return wire;
    }
    return NULL;
}

static const Wire *find_wire(const Importer *importer, const char *name) {
    const Wire *wire = visible_wire(importer->frame, name);
    if (!wire)
        fail(NOWHERE,
             "'%s' is used before anything defines it: it is missing, or the nodes form a cycle",
             name);
    return wire == &LEFT_OUT ? NULL : wire;
}

static Frame *enter_frame(Importer *importer, Frame frame) {
    Frame *outer = importer->frame;
    frame.depth = outer->depth + 1;
    if (frame.depth > DEPTH_LIMIT)
        fail(NOWHERE, "graphs and functions are nested past the limit of %d", DEPTH_LIMIT);
    guard_stack(NOWHERE);
    importer->frame = duplicate(&frame, sizeof frame);
    return outer;
}

static void convert_nodes(Importer *importer, Onnx__Node *const *nodes, size_t count);

static void call_function(Conversion *node, const Onnx__Function *function) {
    Importer *importer = node->importer;
    for (const Frame *frame = node->frame; frame->call; frame = frame->call->frame)
        if (frame->function == function)
            refuse(node, "the function calls itself");
    if (node->inputs.count > function->n_input)
        refuse(node, "the function has %zu input%s but is given %zu", function->n_input,
               plural(function->n_input), node->inputs.count);
    for (size_t i = 0; i < function->n_attribute; i++)
        accept_attribute(node, function->attribute[i]);
    for (size_t i = 0; i < function->n_attribute_proto; i++)
        accept_attribute(node, function->attribute_proto[i]->name);
    int opset = opset_among(function->opset_import, function->n_opset_import);
    Frame *outer = enter_frame(
        importer,
        (Frame){.opset = opset ? opset : node->opset, .function = function, .call = node});
    for (size_t i = 0; i < function->n_input; i++) {
        const Wire *wire = optional_input(node, i);
        map_set(&importer->frame->wires, function->input[i], wire ? wire : &LEFT_OUT);
    }
    convert_nodes(importer, function->node, function->n_node);
    for (size_t i = 0; i < function->n_output; i++) {
        const Wire *wire = find_wire(importer, function->output[i]);
        give_wire(node, wire);
    }
    importer->frame = outer;
}

static void apply_converter(Conversion *node, const char *name) {
    const Converter *row = node->row = converter_find(name);
    if (!node->opset && string_after(name, ORT)) // a file may need no standard operator
        node->opset = NEWEST_OPSET;
    if (!node->opset)
        refuse(node, "the model imports no opset; it may be truncated");
    // Not has had one version only, so files that need no other operator declare opset 1.
    if (node->opset < OLDEST_OPSET && !string_equal(row->name, "Not"))
        refuse(node, "opset %d is not supported, only %d to %d", node->opset, OLDEST_OPSET,
               NEWEST_OPSET);
    for (size_t i = 0; i < row->required_inputs; i++)
        input(node, i);
    EACH(i, node->inputs) {
        const Wire *wire = node->inputs.items[i];
        if (wire && !row->takes_any && (wire->is_sequence || wire->is_optional))
            refuse(node, "input %zu must be a tensor", i + 1);
        if (wire && wire->has_4_bits && !row->takes_4_bits)
            refuse(node, "input %zu has elements of 4 bits, which are not supported here", i + 1);
    }
    if (row->rounds)
        compute_in_float32(node, row->rounds);
    if (row->convert)
        row->convert(node);
    else
        give(node, "%s", row->template);
    round_outputs(node);
}

Wires inputs_from(const Conversion *node, size_t first, size_t count) {
    Wires inputs = {0};
    while (inputs.count < count)
        PUSH(inputs, optional_input(node, first + inputs.count));
    return inputs;
}

Wires convert_as(Conversion *node, const char *name, Wires inputs) {
    while (inputs.count && !LAST(inputs))
        inputs.count--;
    Conversion part = {.opset = node->opset,
                       .inputs = inputs,
                       .output_count = node->output_count,
                       .is_input_read = NEW_ARRAY(bool, inputs.count + 1),
                       .is_attribute_read = node->is_attribute_read,
                       .importer = node->importer,
                       .frame = node->frame,
                       .proto = node->proto};
    apply_converter(&part, name);
    return part.outputs;
}

static void convert_node(void *context) {
    Conversion *node = context;
    Importer *importer = node->importer;
    const Onnx__Node *proto = node->proto;
    if (++importer->work + importer->holes.count / WIRES_PER_NODE > importer->work_limit)
        fail(importer->place,
             "the model's functions and nested loops expand to too many nodes, past the limit of "
             "%zu for its size",
             importer->work_limit);
    for (size_t i = 0; i < proto->n_input; i++)
        PUSH(node->inputs, *proto->input[i] ? find_wire(importer, proto->input[i]) : NULL);
    while (node->inputs.count && !LAST(node->inputs))
        node->inputs.count--;
    node->is_input_read = NEW_ARRAY(bool, proto->n_input + 1);
    node->is_attribute_read = NEW_ARRAY(bool, proto->n_attribute + 1);
    const Onnx__Function *function = called_function(importer, proto);
    if (function)
        call_function(node, function);
    else
        apply_converter(node, operator_name(proto));
    require_all_read(node);
    for (size_t i = 0; i < proto->n_output; i++) {
        if (!wants_output(node, i))
            continue;
        if (i >= node->outputs.count || !node->outputs.items[i])
            refuse(node, "output %zu is not supported", i + 1);
        define_wire(importer, proto->output[i], node->outputs.items[i]);
    }
}

static const char *listed(char **names, size_t count) {
    return strings_listed((Strings){(const char **)names, count, count}, SIZE_MAX);
}

static const char *node_line(const Onnx__Node *node) {
    return string_format(
        "%s%s = %s(%s)", *node->name ? string_format("%s: ", node_label(node)) : "",
        listed(node->output, node->n_output), node->op_type, listed(node->input, node->n_input));
}

static void convert_nodes(Importer *importer, Onnx__Node *const *nodes, size_t count) {
    GraphNodes sorted = nodes_in_order(importer, nodes, count);
    EACH(i, sorted) {
        const Onnx__Node *proto = sorted.items[i];
        visit_place(importer, proto, node_line(proto));
        Location place = importer->place;
        Conversion node = {.opset = importer->frame->opset,
                           .output_count = proto->n_output,
                           .importer = importer,
                           .frame = importer->frame,
                           .proto = proto};
        Error *error = speculate(convert_node, &node);
        if (error && error == importer->explained)
            raise_error(error);
        if (error)
            raise_error(importer->explained = error_new(place, "%s in %s: %s", proto->op_type,
                                                        node_label(proto), error->message));
    }
}

GraphInputs required_graph_inputs(const Onnx__Graph *graph) {
    Map initialized = {0};
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_set(&initialized, graph->initializer[i]->name, graph);
    GraphInputs inputs = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        if (!map_get(&initialized, graph->input[i]->name))
            PUSH(inputs, graph->input[i]);
    return inputs;
}

// An argument takes the place of an initializer of its name, and so does a later initializer.
static void define_initializers(Importer *importer, const Onnx__Graph *graph) {
    if (graph->n_sparse_initializer)
        fail(NOWHERE, "sparse initializers are not supported");
    Map last = {0};
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_set(&last, graph->initializer[i]->name, graph->initializer[i]);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__Tensor *proto = graph->initializer[i];
        if (map_get(&last, proto->name) != proto || map_get(&importer->frame->wires, proto->name))
            continue;
        visit_place(importer, proto, string_format("initializer %s", proto->name));
        Wire *wire =
            (Wire *)bind_constant(importer, import_as(importer, proto, decode_initializer));
        wire->has_4_bits = has_4_bits(proto);
        define_wire(importer, proto->name, wire);
    }
}

Wires convert_graph(Importer *importer, const Onnx__Graph *graph) {
    Location place = importer->place;
    define_initializers(importer, graph);
    convert_nodes(importer, graph->node, graph->n_node);
    importer->place = place;
    Wires outputs = {0};
    for (size_t i = 0; i < graph->n_output; i++) {
        const Wire *wire = find_wire(importer, graph->output[i]->name);
        if (!wire)
            fail(NOWHERE, "output '%s' is an input that is left out", graph->output[i]->name);
        PUSH(outputs, wire);
    }
    return outputs;
}

Wires convert_subgraph(Conversion *node, const Onnx__Graph *graph, Wires arguments) {
    Importer *importer = node->importer;
    GraphInputs required = required_graph_inputs(graph);
    bool gives_all = graph->n_input == arguments.count;
    if (!gives_all && required.count != arguments.count)
        refuse(node, "its graph has %zu input%s but is given %zu", graph->n_input,
               plural(graph->n_input), arguments.count);
    Frame frame = *node->frame;
    frame.wires = (Map){0};
    frame.outer = node->frame;
    Frame *outer = enter_frame(importer, frame);
    EACH(i, arguments)
        define_wire(importer, (gives_all ? graph->input[i] : required.items[i])->name,
                    arguments.items[i]);
    Wires outputs = convert_graph(importer, graph);
    importer->frame = outer;
    return outputs;
}
