// Operators and fused groups inside a region. A group becomes the instructions that it would be on
// its own, with its buffers mapped to the region's.
#include "native/loops/staged.h"

#include "kernel/generate.h"
#include "kernel/math.h"
#include "native/jit/schedule.h"
#include "ops/lower.h"
#include "ops/traits.h"
#include "typecheck/guard.h"

// Bounds the time to compile.
enum { INSTRUCTION_LIMIT = 60000 };

enum { LOCAL_SCRATCH_BYTES = 4 * LOCAL_TENSOR_BYTES };

// The symbols of one fused call, each with its bound. They start at 1.
typedef struct Symbols {
    VECTOR(Wire) lengths;
    VECTOR(int64_t) bounds;
} Symbols;

static const Tensor *symbolic_header(Symbols *symbols, const Staged *bounded) {
    Tensor *header = duplicate(&bounded->tensor, sizeof *header);
    int64_t *shape = duplicate(header->shape, header->rank * sizeof *shape);
    for (int axis = 0; axis < header->rank; axis++) {
        size_t symbol = 1;
        if (!bounded->lengths[axis])
            continue;
        while (symbol < symbols->lengths.count &&
               (symbols->lengths.items[symbol] != bounded->lengths[axis] ||
                symbols->bounds.items[symbol] != shape[axis]))
            symbol++;
        if (symbol == symbols->lengths.count) {
            PUSH(symbols->lengths, bounded->lengths[axis]);
            PUSH(symbols->bounds, shape[axis]);
        }
        shape[axis] = size_symbol((int64_t)symbol);
    }
    header->shape = shape;
    return header;
}

static const Staged *new_result(Translator *self, const Symbols *symbols, const Node *node) {
    int64_t bounds[NODE_RANK_LIMIT];
    Wire lengths[NODE_RANK_LIMIT];
    for (int axis = 0; axis < node->rank; axis++) {
        bounds[axis] = node_bound(node, axis);
        lengths[axis] = symbols->lengths.items[size_terms(node->shape[axis]).symbol];
    }
    return with_lengths(new_temporary(self, node->dtype, node->rank, bounds), lengths);
}

// `places` has, for each of the kernel's buffers, the tensor that it stands for.
static void splice(Translator *self, Kernel kernel, Stageds places, const Symbols *symbols) {
    Wire *copies = NEW_ARRAY(Wire, kernel.instructions.count);
    EACH(i, kernel.instructions) {
        Instruction copy = *kernel.instructions.items[i];
        Wire *operands[] = {&copy.a, &copy.b, &copy.c, &copy.active};
        for (size_t k = 0; k < COUNT_OF(operands); k++)
            if (*operands[k])
                *operands[k] = copies[(*operands[k])->position];
        if (copy.code == CODE_LOAD || copy.code == CODE_STORE || copy.code == CODE_PREFETCH) {
            const Staged *place = places.items[copy.immediate];
            copy.immediate = place->buffer;
            copy.a = build_add(self->builder, copy.a, place->wire);
        }
        bool is_call_number =
            copy.code == CODE_PARAMETER && copy.immediate == PARAMETER_CALL_NUMBER;
        copies[i] = is_call_number && self->iterations ? build_read(self->builder, self->iterations)
                    : copy.code == CODE_NUMBER         ? symbols->lengths.items[copy.immediate]
                                                       : build(self->builder, copy);
    }
    if (self->builder->kernel.instructions.count > INSTRUCTION_LIMIT)
        give_up(self, "one iteration is too much code to compile at once");
}

static const Staged *whole_buffer(Translator *self, int buffer) {
    return NEW_WITH(Staged, .kind = STAGED_TENSOR, .wire = build_index(self->builder, 0),
                    .buffer = buffer);
}

const Staged *translate_fused(Translator *self, const Function *function, Stageds arguments) {
    Stageds places = {0};
    const Tensor **tensors = NEW_ARRAY(const Tensor *, arguments.count);
    Symbols symbols = {0};
    PUSH(symbols.lengths, NULL);
    PUSH(symbols.bounds, 0);
    EACH(i, arguments) {
        const Staged *argument = arguments.items[i];
        require_within_bounds(self, argument);
        PUSH(places, argument->lengths ? argument : in_memory(self, argument));
        tensors[i] =
            argument->lengths ? symbolic_header(&symbols, argument) : &LAST(places)->tensor;
    }
    self->jit->graph.bounds = symbols.bounds.items;
    self->jit->graph.is_for_stock = false;
    self->jit->graph.has_stock = self->jit->stock;
    const Plan *plan = &self->jit->plan;
    Node *const *nodes =
        lower_function(lowering_new(function), tensors, &self->jit->graph, &self->jit->plan);
    const Schedule *schedule = schedule_new(self->jit, plan);
    if (schedule)
        give_up(self, schedule_uses_blas(schedule) ? "the VM hands this product to BLAS"
                                                   : "the VM shares this work between threads");
    Staged *results = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    EACH(i, function->body->type->parts) {
        Tensor header = {nodes[i]->dtype, nodes[i]->rank, .shape = nodes[i]->shape};
        const Staged *spare = spare_half(self, function, i);
        PUSH(results->fields, spare && tensor_alike(&spare->tensor, &header)
                                  ? spare
                                  : new_result(self, &symbols, nodes[i]));
        PUSH(places, LAST(results->fields));
    }
    Tensor bytes = {DTYPE_UINT8, .count = plan->scratch_bytes};
    bool is_small =
        plan->scratch_bytes > TENSOR_ALIGNMENT && plan->scratch_bytes <= LOCAL_SCRATCH_BYTES;
    const Staged *local = is_small ? new_local(self, bytes) : NULL;
    PUSH(places, local ? local : whole_buffer(self, BUFFER_SCRATCH));
    if (plan->scratch_bytes > self->blueprint->scratch_bytes)
        self->blueprint->scratch_bytes = plan->scratch_bytes;
    EACH(i, plan->packings) {
        Packing packing = plan->packings.items[i];
        PUSH(places, whole_buffer(self, new_buffer(self)));
        PUSH(self->blueprint->packed,
             (PackedBuffer){LAST(places)->buffer, places.items[packing.argument]->buffer,
                            packing.layout});
    }
    splice(self, generate_inline_kernel(plan, &self->jit->graph.target), places, &symbols);
    EACH(i, results->fields)
        results->fields.items[i] = read_tensor(self, results->fields.items[i]);
    return results;
}

// NULL unless it is a scalar constant.
static Expr *known_scalar(const Staged *value) {
    if (value->kind != STAGED_SCALAR || value->wire->code != CODE_CONSTANT)
        return NULL;
    return expr_constant(value_scalar(value->wire->dtype, value->wire->constant), NOWHERE);
}

// The operand of a step of a group of its own: a parameter for each tensor in `value`.
static Expr *as_parameters(Translator *self, const Staged *value, Function *function,
                           Stageds *arguments) {
    if (value->kind == STAGED_COMPOUND) {
        Expr *tuple = expr_new(EXPR_TUPLE, self->location, NULL);
        EACH(i, value->fields)
            PUSH(tuple->operands, as_parameters(self, value->fields.items[i], function, arguments));
        return tuple;
    }
    if (known_scalar(value))
        return known_scalar(value);
    PUSH(*arguments, value);
    PUSH(function->parameters,
         variable_new(NULL, self->location, type_tensor(value->tensor.dtype, RANK_UNKNOWN, NULL)));
    return expr_variable(LAST(function->parameters), self->location);
}

static const Staged *translate_alone(Translator *self, const Expr *step, Stageds operands) {
    Function function = {.is_fused = true};
    Stageds arguments = {0};
    Exprs atoms = {0};
    EACH(i, operands)
        PUSH(atoms, as_parameters(self, operands.items[i], &function, &arguments));
    function.body = lone_body(step, atoms);
    const Staged *results = translate_fused(self, &function, arguments);
    return step->type->kind == TYPE_TUPLE ? results : results->fields.items[0];
}

// A value with the right shapes and no elements.
static Value outline_of(Translator *self, const Staged *value) {
    if (value->kind == STAGED_SCALAR)
        return value_scalar(value->tensor.dtype, (Element){0});
    if (value->kind == STAGED_TENSOR)
        return value_tensor(&in_memory(self, value)->tensor);
    if (value->kind != STAGED_COMPOUND)
        give_up(self, "the shapes in this value are not known before the iteration");
    Values fields = {0};
    EACH(i, value->fields)
        PUSH(fields, outline_of(self, value->fields.items[i]));
    return value->tag ? value_data(data_new(value->tag, fields.items))
                      : value_tuple(tuple_new(fields.count, fields.items));
}

void translate_check(Translator *self, const Expr *check, const Staged *value) {
    guard_apply(check->guard, outline_of(self, value));
}

static bool are_scalars(Stageds operands) {
    EACH(i, operands)
        if (operands.items[i]->kind != STAGED_SCALAR)
            return false;
    return operands.count;
}

// A maximum or minimum of floats. A NaN gets a branch, which keeps it off a recurrence's critical
// path; the comparison passes on one in `b` as it is.
static Wire real_extreme(Builder *builder, ScalarOp op, Wire a, Wire b) {
    Wire wins = build_primitive(builder, op == SCALAR_MAXIMUM ? SCALAR_GREATER : SCALAR_LESS, a, b);
    Wire result = build_accumulator(builder, build_select(builder, wins, a, b), 1);
    Wire rare_case = build_rare_case(builder, build_operation(builder, SCALAR_IS_NAN, a, NULL));
    build_write(builder, result, build_add(builder, a, a));
    build_end_case(builder, rare_case);
    return build_read(builder, result);
}

// What an element-wise lowering makes of scalars, in registers.
static Wire node_wire(Builder *builder, const Node *node, Stageds arguments) {
    Wire operands[NODE_OPERAND_LIMIT] = {0};
    for (int i = 0; i < NODE_OPERAND_LIMIT && node->operands[i]; i++)
        operands[i] = node_wire(builder, node->operands[i], arguments);
    switch (node->kind) {
    case NODE_LITERAL: return build_constant(builder, node->dtype, node->literal);
    case NODE_VIEW: return arguments.items[node->place.storage]->wire;
    case NODE_APPLY:
        if (dtype_is_float(node->dtype) && node->dtype != DTYPE_FLOAT16 && operands[0] &&
            operands[1] && operands[1]->code != CODE_CONSTANT &&
            (node->op == SCALAR_MAXIMUM || node->op == SCALAR_MINIMUM))
            return real_extreme(builder, node->op, operands[0], operands[1]);
        return build_operation(builder, node->op, operands[0], operands[1]);
    case NODE_CAST: return build_cast(builder, operands[0], node->dtype);
    case NODE_BITS: return build_bits(builder, operands[0], node->dtype);
    case NODE_SELECT: return build_select(builder, operands[0], operands[1], operands[2]);
    case NODE_POSITION:
    case NODE_REQUIRE:
    case NODE_LOOKUP:
    case NODE_REDUCE:
    case NODE_SCATTER:
    case NODE_ATTENTION:
    case NODE_PRODUCT: break;
    }
    UNREACHABLE();
}

static const Staged *translate_scalars(Translator *self, const Expr *step, Stageds operands) {
    DType *dtypes = NEW_ARRAY(DType, operands.count);
    EACH(i, operands)
        dtypes[i] = operands.items[i]->wire->dtype;
    return staged_scalar(
        node_wire(self->builder, lower_on_scalars(step, dtypes, &self->jit->graph), operands));
}

// Some operators have one only for constant operands, which the translation may have found.
static bool has_lowering(const Expr *step, Stageds operands) {
    Expr known = *step;
    known.operands = (Exprs){0};
    EACH(i, operands)
        PUSH(known.operands, known_scalar(operands.items[i]) ? known_scalar(operands.items[i])
                                                             : step->operands.items[i]);
    return operator_has_lowering(&known);
}

// `shape_of` or `ndarray_size` of a bounded tensor.
static const Staged *measure(Translator *self, const Expr *step, const Staged *tensor) {
    Builder *builder = self->builder;
    DType dtype = step->type->tensor.dtype;
    int64_t rank = tensor->tensor.rank;
    if (dtype != DTYPE_INT32 && dtype != DTYPE_INT64)
        require_leaf(self, tensor);
    const Staged *sizes = new_temporary(self, dtype, 1, &rank);
    Wire product = build_index(builder, 1), one = product;
    for (int axis = 0; axis < rank; axis++) {
        Wire size = size_wire(self, tensor, axis);
        product = build_multiply(builder, product, size);
        build_store(builder, build_cast(builder, size, dtype), 1, sizes->buffer,
                    build_offset(builder, sizes->wire, axis), one);
        if (dtype == DTYPE_INT32)
            build_require(builder, build_primitive(builder, SCALAR_LESS_EQUAL,
                                                   step->type->tensor.rank ? size : product,
                                                   build_index(builder, INT32_MAX)));
    }
    return step->type->tensor.rank ? sizes : staged_scalar(build_cast(builder, product, dtype));
}

const Staged *translate_operator(Translator *self, const Expr *step, Stageds operands) {
    if (holds_box(operands))
        return translate_boxed(self, step, operands, "this operand has no lowering");
    const Staged *result = translate_sequence_operator(self, step, operands);
    if (!result)
        result = translate_local_list(self, step, operands);
    if (result)
        return result;
    EACH(i, operands)
        operands.items[i] = readable(self, operands.items[i]);
    if (has_trait(step, TRAIT_MEASURE) && operands.items[0]->lengths)
        return measure(self, step, operands.items[0]);
    if (are_scalars(operands) && has_trait(step, TRAIT_ELEMENTWISE) && operator_has_lowering(step))
        return translate_scalars(self, step, operands);
    if (are_scalars(operands) && is_operator(step, "assert")) {
        build_require(self->builder, operands.items[0]->wire);
        return NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    }
    if (has_trait(step, TRAIT_MEASURE)) {
        Value outline = outline_of(self, operands.items[0]);
        return staged_constant(self, operator_apply(step->op.row, step->op.settings, &outline, 1));
    }
    result = translate_subscripts(self, step, operands);
    if (result)
        return result;
    return has_lowering(step, operands) ? translate_alone(self, step, operands)
                                        : translate_by_runtime(self, step, operands);
}
