// What a converter sees of one ONNX node, and how it writes the node's meaning in Relay.
//
// A converter is a row in the table of its family, frontend/converters/<family>.c. The simplest is
// a template alone: {"Relu", 1, .template = "nn.relu($0)"}. Any other has a function:
//
//     static void convert_leaky_relu(Conversion *node) {
//         double alpha = real_attribute(node, "alpha", 0.01);
//         give(node, "nn.leaky_relu($0, alpha=%s)", real_text(alpha));
//     }
//
// A template goes through printf, and is then Relay text with these holes:
//
//     $0, $1, ...   the node's inputs
//     %s            given `wire->hole`, any other wire
//     #1, #-0.5     a scalar with the element type of input 0; also #inf and #nan
//     #alpha=0.2    the same, of a float attribute or else that default
//     $T            that element type, in quotes
//     $name         a variable of the template's own: "let $e = exp($0); $e / sum($e)"
//
// Types come from the operators' shape rules, and small results of constants are computed at once.
// Known sizes pass through `shape_of` and the operators that rearrange its result, and a
// `dyn.reshape` becomes a `reshape` where that is the same.
//
// A node is refused if its converter leaves one of its attributes or inputs unread, since that may
// ask for a behaviour that the converter does not have.
#pragma once

#include "base/error.h"
#include "runtime/value.h"

// A value of the graph, and what is known of it before the model runs.
typedef struct Wire {
    const char *hole; // what stands for it in a template
    DType dtype;
    int rank;               // negative if unknown
    const int64_t *shape;   // of Sizes (lang/size.h): a negative one is unknown, or symbolic
    const Tensor *constant; // NULL unless all the elements are known
    const struct Quantised *quantised; // what a DequantizeLinear made it from, or NULL
    bool has_4_bits;                   // an initializer of int4 or uint4, whose elements are bytes
    // For a sequence or optional, the members above describe the tensors inside. Only rows with
    // `takes_any` are given one.
    bool is_sequence, is_optional;
    // Of a tuple, such as `split` and `topk` give.
    bool is_tuple;
    size_t field_count;
    const struct Wire *const *fields;

    // The importer's own.
    struct Variable *variable;
    bool is_empty;       // a sequence or optional that holds nothing, and so fits any shape
    const Tensor *sizes; // its contents (ops/contents.h), where not all are constant
} Wire;

typedef VECTOR(const Wire *) Wires;
typedef VECTOR(int64_t) Ints;
typedef VECTOR(double) Reals;

typedef struct Conversion {
    const struct Converter *row;
    int opset;
    Wires inputs;        // NULL for one that is left out; the last is not NULL
    size_t output_count; // including those that are left out

    // The importer's own.
    Wires outputs;
    bool *is_input_read, *is_attribute_read;
    Wires narrow_inputs; // as they were before `compute_in_float32`
    const char *rounds;  // the argument of `compute_in_float32`
    struct Importer *importer;
    const struct Frame *frame;
    const struct Onnx__Node *proto;
} Conversion;

// The start of the names in ONNX Runtime's own domain.
#define ORT "com.microsoft."

typedef struct Converter {
    const char *name;       // with its domain in front, unless that is the standard one
    size_t required_inputs; // that many are there when `convert` runs
    void (*convert)(Conversion *node);
    const char *template; // of the one output; with `convert`, any text that the function needs
    int variant;          // for the use of a `convert` that serves several rows
    bool takes_any;       // its inputs may be sequences and optionals
    bool takes_4_bits;
    // Attributes that need not be read: they have no effect in the cases that do not read them.
    const char *inert; // with spaces between
    // For `compute_in_float32`. Every row that would round a float more than once has it.
    const char *rounds;
} Converter;

typedef struct ConverterFamily {
    const Converter *rows;
    size_t count;
} ConverterFamily;

// Ends a family's file, whose name goes in the list in frontend/converters/table.c.
#define CONVERTER_FAMILY(name, rows)                                                               \
    const ConverterFamily name##_converters = {rows, COUNT_OF(rows)}

extern const ConverterFamily *const converter_families[]; // ends in NULL
const Converter *converter_find(const char *name);

// Ends the import with a message that names the file, the node and its operator.
_Noreturn void refuse_node(const Conversion *node, const char *format, ...) PRINTF_LIKE(2);
#define refuse refuse_node // the checker has the symbol `refuse`

// Inputs.

// NULL if it is left out.
const Wire *optional_input(const Conversion *node, size_t index);
// Refuses the node if it is left out.
const Wire *input(const Conversion *node, size_t index);
// For an input that has no effect on this node's results.
void ignore_input(const Conversion *node, size_t index);

// Casts the float16 inputs to float32, and has the outputs rounded once, at the end. `rounds` has a
// digit for each output: the input whose element type it has. The last digit stands for any further
// outputs, and `-` for one whose type is its own.
void compute_in_float32(Conversion *node, const char *rounds);

// These refuse the node if the rank is unknown. The axis may count from the end, and must exist.
int known_rank(const Conversion *node, const Wire *wire);
int known_axis(const Conversion *node, const Wire *wire, int64_t axis);
// The same among `rank` axes.
int axis_among(const Conversion *node, int64_t axis, int rank);

// The same tensor, checked at run time to have a rank, or a shape in which a negative size is any.
const Wire *with_rank(Conversion *node, const Wire *wire, int rank);
const Wire *with_shape(Conversion *node, const Wire *wire, int rank, const int64_t *shape);

// For a result of a prelude function, of which the checker knows less than the converter: fills in
// the wire's unknown sizes from `shape`.
const Wire *assume_shape(Conversion *node, const Wire *result, const int64_t *shape);

// Whether the wire is there and constant; if so, its elements are put in `*values`.
bool constant_ints(const Wire *wire, Ints *values);
bool constant_reals(const Wire *wire, Reals *values);

// Attributes. One of another kind is refused, and a list that is left out is empty.
// `has_attribute` does not count as reading one.

bool has_attribute(const Conversion *node, const char *name);
int64_t int_attribute(const Conversion *node, const char *name, int64_t fallback);
int64_t required_int_attribute(const Conversion *node, const char *name);
double real_attribute(const Conversion *node, const char *name, double fallback);
const char *string_attribute(const Conversion *node, const char *name, const char *fallback);
Ints ints_attribute(const Conversion *node, const char *name);
Reals reals_attribute(const Conversion *node, const char *name);
Strings strings_attribute(const Conversion *node, const char *name);
const Tensor *tensor_attribute(const Conversion *node, const char *name); // or NULL

// The element type that a TensorProto.DataType stands for. Refuses those that Baton lacks.
DType dtype_from_onnx(const Conversion *node, int64_t code);

// Writing.

const Wire *emit(Conversion *node, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));

// These set the next output, or with a tuple the next several. NULL skips one. Outputs that the
// node does not have are dropped, and so is whatever only they need.
void give_template(Conversion *node, const char *format, ...) PRINTF_LIKE(2);
#define give give_template // the shape rules have the symbol `give`
void give_wire(Conversion *node, const Wire *wire);
bool wants_output(const Conversion *node, size_t index);

// Runs another row on these inputs, with this node's attributes, and returns its outputs.
Wires convert_as(Conversion *node, const char *name, Wires inputs);

// `count` of the node's inputs, for that. One that is left out is NULL.
Wires inputs_from(const Conversion *node, size_t first, size_t count);

const Wire *constant_wire(Conversion *node, const Tensor *tensor);

// Gives the wire the other's name, and returns it.
const Wire *named_like(Conversion *node, const Wire *wire, const Wire *other);

// Pieces of templates.
const char *real_hole(Conversion *node, DType dtype, double value);  // a scalar
const char *int_hole(Conversion *node, DType dtype, int64_t value);  // a scalar
const char *ints_hole(Conversion *node, Ints values);                // an int64 vector
const char *size_hole(Conversion *node, const Wire *wire, int axis); // an int64 scalar
const char *tuple_text(Wires wires);                                 // "(a, b,)"
const char *ints_text(Ints values);                                  // "[1, 2]", for an attribute
const char *real_text(double value);                                 // for an attribute
const char *dtype_text(DType dtype);                                 // in quotes
static inline const char *flag_text(bool flag) { return flag ? "True" : "False"; }
