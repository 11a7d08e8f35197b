#include "frontend/onnx.h"

#include "frontend/importer.h"
#include "typecheck/scope.h"

// A function's body is converted for each call, and a loop's again when a carried shape changes.
enum { WORK_PER_NODE = 16, WORK_ALLOWANCE = 50000 };

// An input that has an initializer is a constant.
static Variables import_inputs(Importer *importer, const Onnx__Graph *graph) {
    GraphInputs inputs = required_graph_inputs(graph);
    Variables parameters = {0};
    EACH(i, inputs) {
        const Onnx__ValueInfo *info = inputs.items[i];
        visit_place(importer, info, string_format("input %s", info->name));
        const Wire *wire = parameter_wire(importer, outline_of_proto(info->type), NULL);
        define_wire(importer, info->name, wire);
        if (!*info->name || !wire->variable->name)
            fail(NOWHERE, "an input's name is empty or too long: the limit is %d bytes",
                 WIRE_NAME_LIMIT);
        PUSH(parameters, wire->variable);
    }
    return parameters;
}

static Expr *result_of(Importer *importer, const Onnx__Graph *graph, Wires outputs) {
    Expr *tuple = expr_new(EXPR_TUPLE, importer->place, NULL);
    EACH(i, outputs) {
        Expr *output = wire_expr(importer, outputs.items[i]);
        const Onnx__Type *type = graph->output[i]->type;
        if (type && type->optional_type && !outputs.items[i]->is_optional)
            output =
                expand(&(Conversion){.importer = importer}, "Some(%s)", outputs.items[i]->hole);
        PUSH(tuple->operands, output);
    }
    return outputs.count == 1 ? tuple->operands.items[0] : tuple;
}

static void import_model(void *context) {
    Importer *importer = context;
    const Onnx__Model *model = importer->file->model;
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__Function *function = model->functions[i];
        map_set(&importer->functions,
                function_key(function->domain, function->name, function->overload), function);
    }
    importer->work_limit = WORK_PER_NODE * require_supported(importer) + WORK_ALLOWANCE;
    importer->frame =
        NEW_WITH(Frame, .opset = opset_among(model->opset_import, model->n_opset_import));
    importer->function = expr_new(EXPR_FUNCTION, importer->place, NULL);
    Function *function = &importer->function->function;
    function->parameters = import_inputs(importer, model->graph);
    importer->place = importer->function->location;
    Expr *result = result_of(importer, model->graph, convert_graph(importer, model->graph));
    function->body = close_block(importer, (Bindings){0}, result);
    drop_unused(importer->function);
}

static Module *module_of(ModelFile *file) {
    const char *path = file->path;
    Importer *importer =
        NEW_WITH(Importer, .file = file, .listing = source_new(path, "", 0), .scope = scope_new());
    visit_place(importer, importer, "model"); // the first line stands for all of it
    Error *error = speculate(import_model, importer);
    if (error && !error->location.source && importer->place.offset == 0)
        fail(NOWHERE, "%s: %s", path, error->message);
    if (error && !error->location.source)
        error->location = importer->place;
    if (error)
        raise_error(error);
    Module *module = NEW(Module);
    PUSH(module->definitions,
         NEW_WITH(Definition, "main", importer->function->location, importer->function));
    return module;
}

Module *onnx_import_module(const char *path) { return module_of(decode_model(path)); }

Module *onnx_import_bytes(const char *name, const char *bytes, size_t size) {
    return module_of(decode_model_bytes(name, bytes, size));
}
