// What the importer's own files share. Converters include frontend/converter.h, and other modules
// frontend/onnx.h.
//
// An outline is a Wire that holds only a type (element type, shape, sequence or not) and has no
// variable. It says, for example, what both branches of an If give.
#pragma once

#include "base/map.h"
#include "frontend/converter.h"
#include "frontend/file/decode.h"
#include "lang/ir.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };

typedef VECTOR(const Onnx__Node *) GraphNodes;
typedef VECTOR(const Onnx__ValueInfo *) GraphInputs;

// The names of one graph, or of one call of a model's function.
typedef struct Frame {
    Map wires; // name -> Wire
    const struct Frame *outer;
    int opset; // 0 if none is imported
    int depth;
    const Onnx__Function *function; // in a call, these two give the attributes that nodes refer to
    const Conversion *call;
} Frame;

typedef struct Importer {
    ModelFile *file;
    Map functions;   // `function_key` -> Onnx__Function
    Source *listing; // a line of text for each node, for messages to point at
    Text lines;
    Map places;     // a node, input or initializer -> its Location in the listing
    Location place; // of the one being converted
    Expr *function; // that the model becomes
    Frame *frame;
    Bindings bindings;                   // of the open block
    Map holes;                           // the name in a wire's hole -> the Wire
    Map named;                           // the variables that have one of the model's names
    Map tensors;                         // Onnx__Tensor -> Tensor
    Map orders;                          // the nodes of a graph or function -> GraphNodes, sorted
    VECTOR(struct SizeOrigin *) origins; // of the symbols 1, 2, ...
    size_t work, work_limit;             // in nodes converted
    Error *explained;                    // the latest error that names its node
    bool is_fitting_shapes; // an error now means that shapes do not fit, not that the file is bad
    struct Scope *scope;
} Importer;

// frontend/wires/wire.c

// A wire for a variable that the caller binds, with the outline's type as its annotation.
Wire *parameter_wire(Importer *importer, Wire outline, const char *name);

// Binds a value in the open block. With `is_annotated` the outline's type is written out.
const Wire *bind_wire(Importer *importer, Wire outline, Expr *value, bool is_annotated);
const Wire *bind_constant(Importer *importer, const Tensor *tensor);

// A wire stays nameless if its name is longer than this, so that the printed program, in which a
// number may follow the name, is within the parser's limit.
enum { WIRE_NAME_LIMIT = 1000 };
void name_wire(Importer *importer, const Wire *wire, const char *name);
Expr *wire_expr(const Importer *importer, const Wire *wire);

// Wires that are bound between these two calls become the bindings of a block that gives `result`.
Bindings open_block(Importer *importer);
Expr *close_block(Importer *importer, Bindings outer, Expr *result);

// Drops the bindings that nothing needs.
void drop_unused(Expr *function);

// frontend/wires/origins.c

// Symbols are numbered in the order that they are made.
Size new_size(Importer *importer);
int64_t latest_symbol(const Importer *importer);

// Records the tensor as the place to read those of its sizes that no earlier wire has.
void note_sizes(Importer *importer, const Wire *wire);

// Records that, in the first iteration of any loop around it, `size` is `source` broadcast with its
// other sources.
void add_size_source(Importer *importer, int64_t size, int64_t source);

// The shape of an elementwise result, with the operands' sizes as the sources of those it adds.
const int64_t *broadcast_sizes(Importer *importer, const Wire *result, Wires operands);

// An int64 scalar for the size, made from symbols no later than `latest_in_scope`. NULL if it does
// not follow from those.
const char *traced_size(Conversion *node, int64_t size, int64_t latest_in_scope);

// frontend/wires/outline.c

Wire outline_of(const Wire *wire);
Wire outline_of_tensor(const Tensor *tensor); // which may be as a shape rule describes it
Wire outline_of_tuple(Wires fields);
Wire outline_of_type(const Type *type);
Wire outline_of_proto(const Onnx__Type *type);
const Type *outline_type(const Wire *outline, Location location);

// frontend/wires/template.c

// The template as it stands, with no types worked out and nothing bound.
Expr *expand(Conversion *node, const char *format, ...) PRINTF_LIKE(2);

// frontend/graph/graph.c

// Adds a line to the listing, once for each `thing`, and makes it the current place.
void visit_place(Importer *importer, const void *thing, const char *line);
const Tensor *import_tensor(Importer *importer, const Onnx__Tensor *proto);
void define_wire(Importer *importer, const char *name, const Wire *wire);
const Wire *visible_wire(const Frame *frame, const char *name); // or NULL

// The inputs that have no initializer. Up to IR version 3, every initializer is listed as an input.
GraphInputs required_graph_inputs(const Onnx__Graph *graph);

// Converts the initializers and nodes in the current frame, and gives the outputs.
Wires convert_graph(Importer *importer, const Onnx__Graph *graph);

// The same in a frame of its own, inside that of the node.
Wires convert_subgraph(Conversion *node, const Onnx__Graph *graph, Wires arguments);

// frontend/graph/order.c

// For the nodes of the current frame. Those that are in order stay so, and a cycle is left for the
// conversion to report.
GraphNodes nodes_in_order(Importer *importer, Onnx__Node *const *nodes, size_t count);

// frontend/graph/support.c

const char *function_key(const char *domain, const char *name, const char *overload);
const Onnx__Function *called_function(const Importer *importer, const Onnx__Node *node);
// The highest version of the standard operators that is imported, or 0.
int opset_among(Onnx__Opset *const *opsets, size_t count);
const char *node_label(const Onnx__Node *node);

// As a Converter has it.
const char *operator_name(const Onnx__Node *node);

// Fails with all the operators that have no converter. Returns the number of nodes.
size_t require_supported(const Importer *importer);

// frontend/graph/node.c

const Onnx__Graph *graph_attribute(const Conversion *node, const char *name);
const Onnx__Type *type_attribute(const Conversion *node, const char *name); // or NULL

// Lets the node have an attribute that its converter does not read.
void accept_attribute(const Conversion *node, const char *name);

// Refuses the node if it has an attribute or an input that was neither read nor accepted.
void require_all_read(const Conversion *node);

// After `compute_in_float32`, gives the outputs their own element types.
void round_outputs(Conversion *node);
