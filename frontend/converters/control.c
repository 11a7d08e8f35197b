// If, Loop and Scan.
#include "frontend/converters/flow.h"

// ---- If

typedef struct Branch {
    Conversion *node;
    const Onnx__Graph *graph;
    Wires outputs;
    Bindings bindings;
    Error *misfit; // its shapes are such that it can only fault
} Branch;

static void convert_branch(void *context) {
    Branch *branch = context;
    branch->outputs = convert_subgraph(branch->node, branch->graph, (Wires){0});
}

// Exporters leave in branches that are meant for other shapes, so a misfit is no error yet.
static Branch try_branch(Conversion *node, const char *name) {
    Importer *importer = node->importer;
    Branch branch = {.node = node, .graph = graph_attribute(node, name)};
    Frame *frame = importer->frame;
    Location place = importer->place;
    Bindings outer = open_block(importer);
    branch.misfit = speculate(convert_branch, &branch);
    if (branch.misfit && !importer->is_fitting_shapes)
        raise_error(branch.misfit);
    importer->is_fitting_shapes = false;
    branch.bindings = importer->bindings;
    importer->bindings = outer;
    importer->frame = frame;
    importer->place = place;
    return branch;
}

static void give_all(Conversion *node, Wires wires) {
    EACH(i, wires)
        give_wire(node, wires.items[i]);
}

static void give_only_branch(Conversion *node, const char *test, const Branch *branch,
                             const Error *misfit) {
    Expr *check = expand(node, "assert(%s, message=\"\")", test);
    check->attributes.items[0].value.string = misfit->message;
    bind_wire(node->importer, outline_of_tuple((Wires){0}), check, false);
    PUSH_ALL(node->importer->bindings, branch->bindings);
    give_all(node, branch->outputs);
}

static Expr *arm_of(Conversion *node, const Branch *branch, Wires outlines) {
    Bindings outer = open_block(node->importer);
    node->importer->bindings = branch->bindings;
    Wires results = {0};
    EACH(i, outlines)
        PUSH(results, widen(node, branch->outputs.items[i], outlines.items[i]));
    const char *text = results.count == 1 ? results.items[0]->hole : tuple_text(results);
    return close_block(node->importer, outer, expand(node, "%s", text));
}

static void give_either(Conversion *node, const Wire *test, const Branch *yes, const Branch *no) {
    if (yes->outputs.count != no->outputs.count)
        refuse(node, "one branch has %zu output%s and the other %zu", yes->outputs.count,
               plural(yes->outputs.count), no->outputs.count);
    Wires outlines = {0};
    EACH(i, yes->outputs) {
        Wire joined = join_outlines(node, yes->outputs.items[i], no->outputs.items[i]);
        PUSH(outlines, duplicate(&joined, sizeof joined));
    }
    Expr *parts[] = {wire_expr(node->importer, test), arm_of(node, yes, outlines),
                     arm_of(node, no, outlines)};
    Expr *choice = expr_with(EXPR_IF, node->importer->place, NULL, COUNT_OF(parts), parts);
    Wire outline = outlines.count == 1 ? *outlines.items[0] : outline_of_tuple(outlines);
    give_wire(node, bind_wire(node->importer, outline, choice, true));
}

static void convert_if(Conversion *node) {
    const Wire *test = sole_element(node, input(node, 0), DTYPE_BOOL);
    if (test->constant) {
        const char *name =
            tensor_element(test->constant, 0).integer ? "then_branch" : "else_branch";
        give_all(node, convert_subgraph(node, graph_attribute(node, name), (Wires){0}));
        return;
    }
    Branch yes = try_branch(node, "then_branch"), no = try_branch(node, "else_branch");
    if (yes.misfit && no.misfit) {
        node->importer->is_fitting_shapes = true;
        raise_error(no.misfit);
    }
    if (yes.misfit)
        give_only_branch(node, string_format("!%s", test->hole), &no, yes.misfit);
    else if (no.misfit)
        give_only_branch(node, test->hole, &yes, no.misfit);
    else
        give_either(node, test, &yes, &no);
}

// ---- Loop

static Wires inputs_between(const Conversion *node, size_t first, size_t end) {
    Wires wires = {0};
    for (size_t i = first; i < end; i++)
        PUSH(wires, input(node, i));
    return wires;
}

// From `first` on, a body's results are the next states and then the outputs.
static void take_results(const Conversion *node, Iteration *iteration, Wires results,
                         size_t first) {
    if (results.count < first + iteration->states.count)
        refuse(node, "the body has %zu output%s, but needs at least %zu", results.count,
               plural(results.count), first + iteration->states.count);
    for (size_t i = first; i < results.count; i++)
        if (i - first < iteration->states.count)
            iteration->states.items[i - first] = results.items[i];
        else
            PUSH(iteration->outputs, results.items[i]);
}

static const Onnx__Type *declared_type(const Onnx__Graph *body, size_t index) {
    return index < body->n_input ? body->input[index]->type : NULL;
}

// A body may take its counter and its condition as vectors of one element.
static const Wire *as_declared(Conversion *node, const Wire *scalar, const Onnx__Type *type) {
    const Onnx__Shape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
    return shape && shape->n_dim == 1 ? emit(node, "expand_dims(%s, axis=0)", scalar->hole)
                                      : scalar;
}

static void write_loop_iteration(Conversion *node, Iteration *iteration, const void *context) {
    const Onnx__Graph *body = context;
    Wires arguments = {0};
    PUSH(arguments, as_declared(node, iteration->index, declared_type(body, 0)));
    PUSH(arguments, as_declared(node, iteration->condition, declared_type(body, 1)));
    PUSH_ALL(arguments, iteration->states);
    Wires results = convert_subgraph(node, body, arguments);
    take_results(node, iteration, results, 1);
    if (results.items[0] != arguments.items[1])
        iteration->condition = sole_element(node, results.items[0], DTYPE_BOOL);
}

static void convert_loop(Conversion *node) {
    const Wire *count = optional_input(node, 0), *condition = optional_input(node, 1);
    Loop loop = {.count = count ? sole_element(node, count, DTYPE_INT64) : NULL,
                 .condition =
                     condition ? sole_element(node, condition, DTYPE_BOOL) : emit(node, "True"),
                 .states = inputs_between(node, 2, node->inputs.count),
                 .write_iteration = write_loop_iteration,
                 .context = graph_attribute(node, "body"),
                 .stacks = true,
                 .body = graph_attribute(node, "body")};
    give_all(node, write_loop(node, loop));
}

// ---- Scan

static int64_t item_or_zero(const Conversion *node, const char *attribute, size_t index) {
    Ints values = ints_attribute(node, attribute);
    if (values.count && index >= values.count)
        refuse(node, "attribute %s is too short", attribute);
    return values.count ? values.items[index] : 0;
}

static const Wire *common_length(Conversion *node, Wires tensors) {
    if (!tensors.count)
        refuse(node, "there is no input to scan");
    const Wire *length = emit(node, "%s", size_hole(node, tensors.items[0], 0));
    for (size_t i = 1; i < tensors.count; i++)
        emit(node, "assert(%s == %s, message=\"the inputs of Scan differ in length\")",
             size_hole(node, tensors.items[i], 0), length->hole);
    return length;
}

static void write_scan_iteration(Conversion *node, Iteration *iteration, const void *context) {
    const Wires *scanned = context;
    Wires arguments = {0};
    PUSH_ALL(arguments, iteration->states);
    EACH(i, *scanned)
        PUSH(arguments, emit(node, "%s[%s]", scanned->items[i]->hole, iteration->index->hole));
    take_results(node, iteration, convert_subgraph(node, graph_attribute(node, "body"), arguments),
                 0);
}

// The operands are the first states and then the tensors to scan.
static Wires write_scan(Conversion *node, Wires operands) {
    int64_t scanned_count = required_int_attribute(node, "num_scan_inputs");
    if (scanned_count < 1 || scanned_count > (int64_t)operands.count)
        refuse(node, "num_scan_inputs is %lld, but there are %zu inputs", (long long)scanned_count,
               operands.count);
    Wires states = operands, scanned = {0};
    states.count -= scanned_count;
    const char *directions = node->opset < 9 ? "directions" : "scan_input_directions";
    for (int64_t i = 0; i < scanned_count; i++) {
        const Wire *rows = move_axis(node, operands.items[states.count + i],
                                     item_or_zero(node, "scan_input_axes", i), 0);
        bool is_reversed = item_or_zero(node, directions, i);
        PUSH(scanned, is_reversed ? emit(node, "reverse(%s, axis=0)", rows->hole) : rows);
    }
    Wires results =
        write_loop(node, (Loop){.count = common_length(node, scanned),
                                .states = states,
                                .write_iteration = write_scan_iteration,
                                .context = &scanned,
                                .stacks = true,
                                .is_reversed = ints_attribute(node, "scan_output_directions"),
                                .body = graph_attribute(node, "body")});
    for (size_t i = 0; states.count + i < results.count; i++) {
        const Wire **result = &results.items[states.count + i];
        item_or_zero(node, "scan_output_directions", i); // which refuses a list that is too short
        *result = move_axis(node, *result, 0, item_or_zero(node, "scan_output_axes", i));
    }
    return results;
}

static void write_batch_iteration(Conversion *node, Iteration *iteration, const void *context) {
    const Wires *batches = context;
    Wires operands = {0};
    EACH(i, *batches)
        PUSH(operands, emit(node, "%s[%s]", batches->items[i]->hole, iteration->index->hole));
    iteration->outputs = write_scan(node, operands);
}

// In opset 8 every input has a batch axis in front.
static void convert_batched_scan(Conversion *node) {
    if (optional_input(node, 0))
        refuse(node, "sequence_lens is not supported");
    Wires batches = inputs_between(node, 1, node->inputs.count);
    give_all(node, write_loop(node, (Loop){.count = common_length(node, batches),
                                           .write_iteration = write_batch_iteration,
                                           .context = &batches,
                                           .stacks = true}));
}

static void convert_scan(Conversion *node) {
    if (node->opset < 9)
        convert_batched_scan(node);
    else
        give_all(node, write_scan(node, inputs_between(node, 0, node->inputs.count)));
}

static const Converter rows[] = {
    {"If", 1, .convert = convert_if, .inert = "then_branch else_branch"},
    {"Loop", 0, .convert = convert_loop, .takes_any = true},
    {"Scan", 0, .convert = convert_scan, .inert = "scan_output_axes"},
};

CONVERTER_FAMILY(control, rows);
