// Gives products and picks the codes of their encoded weights. Any other use gets a decoded copy.
//
//     nn.dense(%x, meta[relay.Constant][0])       // whose codes are int8
//  =>
//     dense.int8(%x, codes, scales, zeros, count=512, depth=128, ...)
//
// No earlier pass folds an operator on an encoded tensor. So a product may read one through steps
// such as a transpose or a slice. Those are worked out here, and the result is encoded again.
#include "passes/weights/encode.h"

#include "base/error.h"
#include "lang/rewrite.h"
#include "ops/encoded.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/uses.h"
#include "runtime/list.h"

typedef VECTOR(const Tensor *) Tensors;

// A step on constants alone, some of which are encoded: its *sources*.
typedef struct Derivation {
    const Expr *step;
    Tensors sources;
    int depth;
} Derivation;

typedef struct Encoder {
    bool is_survey, takes_tables;
    Map derivations; // by Variable
    Map encoded;     // by `weight_key`
} Encoder;

static const Tensor *encoded_constant(const Expr *atom) {
    bool is_tensor = atom->kind == EXPR_CONSTANT && atom->constant.kind == VALUE_TENSOR;
    return is_tensor && tensor_encoded(atom->constant.tensor) ? atom->constant.tensor : NULL;
}

static const Derivation *derivation_of(const Encoder *self, const Expr *atom) {
    return entry_for(&self->derivations, atom);
}

static Tensors sources_of(const Encoder *self, const Expr *atom) {
    Tensors sources = {0};
    if (encoded_constant(atom))
        PUSH(sources, encoded_constant(atom));
    return derivation_of(self, atom) ? derivation_of(self, atom)->sources : sources;
}

// NULL unless the step is one, and its work is in proportion to its sources.
static Derivation *derive(const Encoder *self, const Expr *step) {
    enum { DEPTH_LIMIT = 32, SOURCE_LIMIT = 64, WORK_PER_ELEMENT = 8 };
    bool is_operator = step->kind == EXPR_OPERATOR;
    if (is_operator ? has_trait(step, TRAIT_EFFECT | TRAIT_PRODUCT) || !step->op.row->rule
                    : step->kind != EXPR_TUPLE && step->kind != EXPR_FIELD)
        return NULL;
    Derivation derivation = {.step = step};
    EACH(i, step->operands) {
        const Expr *atom = step->operands.items[i];
        const Derivation *inner = derivation_of(self, atom);
        if (!inner && (atom->kind != EXPR_CONSTANT || !value_is_tensor(atom->constant)))
            return NULL;
        Tensors sources = sources_of(self, atom);
        PUSH_ALL(derivation.sources, sources);
        if (inner && inner->depth >= derivation.depth)
            derivation.depth = inner->depth + 1;
    }
    double count = 0;
    EACH(i, derivation.sources)
        count += (double)derivation.sources.items[i]->count;
    bool fits = count > 0 && derivation.sources.count <= SOURCE_LIMIT &&
                derivation.depth <= DEPTH_LIMIT &&
                (!is_operator || operator_cost(step) <= WORK_PER_ELEMENT * count);
    return fits ? duplicate(&derivation, sizeof derivation) : NULL;
}

// ---- Working a weight out

typedef struct Evaluation {
    const Encoder *encoder;
    const Expr *atom;
    const Tensor *(*read)(const Tensor *source);
    const Tensor *result;
} Evaluation;

static Value evaluate(const Evaluation *self, const Expr *atom) {
    if (atom->kind == EXPR_CONSTANT)
        return encoded_constant(atom) ? value_tensor(self->read(atom->constant.tensor))
                                      : atom->constant;
    const Expr *step = derivation_of(self->encoder, atom)->step;
    Tuple *values = tuple_new(step->operands.count, NULL);
    EACH(i, step->operands)
        values->fields[i] = evaluate(self, step->operands.items[i]);
    if (step->kind == EXPR_OPERATOR)
        return operator_apply(step->op.row, step->op.settings, values->fields, values->count);
    return step->kind == EXPR_TUPLE ? value_tuple(values)
                                    : values->fields[0].tuple->fields[step->field];
}

static void evaluate_weight(void *context) {
    Evaluation *self = context;
    self->result = evaluate(self, self->atom).tensor;
}

// NULL if that faults, which is then left to the run.
static const Tensor *worked_out(const Encoder *self, const Expr *atom,
                                const Tensor *(*read)(const Tensor *source)) {
    Evaluation evaluation = {self, atom, read, NULL};
    return speculate(evaluate_weight, &evaluation) ? NULL : evaluation.result;
}

// The source, if the atom has just its elements in their order.
static const Tensor *reshaped_source(const Encoder *self, const Expr *atom) {
    while (derivation_of(self, atom) && has_trait(derivation_of(self, atom)->step, TRAIT_RESHAPE))
        atom = derivation_of(self, atom)->step->operands.items[0];
    return encoded_constant(atom);
}

static bool has_same_lines(const Encoded *encoded, const Tensor *tensor, Lines lines) {
    if (encoded->lines.count != lines.count || encoded->lines.depth != lines.depth)
        return false;
    size_t bytes = (size_t)lines.depth * sizeof(float);
    float *own = allocate_data(bytes), *other = allocate_data(bytes);
    for (int64_t line = 0; line < lines.count; line++) {
        decode_line(encoded, line, own);
        read_line(tensor, lines, line, other);
        if (memcmp(own, other, bytes) != 0)
            return false;
    }
    return true;
}

// Weights are rounded a second time only where products round their data too. Otherwise the new
// codes must be exact.
static const Encoded *encoded_weight(const Encoder *self, const Expr *atom, Lines lines) {
    const Tensor *source = reshaped_source(self, atom);
    if (source && lines_equal(tensor_encoded(source)->lines, lines))
        return tensor_encoded(source);
    Tensors sources = sources_of(self, atom);
    const Tensor *plain = worked_out(self, atom, tensor_decode);
    if (!plain || !sources.count)
        return NULL;
    EACH(i, sources)
        if (has_same_lines(tensor_encoded(sources.items[i]), plain, lines))
            return tensor_encoded(sources.items[i]);
    const Encoded *old = tensor_encoded(sources.items[0]);
    Encoding encoding = usual_encoding(old->encoding.codes);
    if ((encoding.levels && !old->encoding.levels) || !is_worth_encoding(encoding, lines))
        return NULL;
    const Tensor *again = tensor_encode(plain, encoding, lines, &(float){0});
    bool will_do =
        again && (encoding.levels || has_same_lines(tensor_encoded(again), plain, lines));
    return will_do ? tensor_encoded(again) : NULL;
}

// ---- The survey

const Tensor *stand_in_weight(const Tensor *weight) {
    return tensor_from_encoded(NEW(Encoded), weight);
}

// Each element is its own index.
static const Tensor *numbered(const Tensor *source) {
    Tensor *tensor = tensor_new(source->dtype, source->rank, source->shape);
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(tensor->dtype, tensor->data, i,
                      element_from_double(tensor->dtype, (double)i));
    return tensor;
}

// The source's lines whose neighbours are `stride` apart, as a product of `depth` reads them.
static Lines lines_of_source(const Tensor *source, double stride, int64_t depth) {
    for (int axis = 0; axis < source->rank; axis++) {
        if (stride == 1 && lines_from(source, axis).depth == depth)
            return lines_from(source, axis);
        if (source->shape[axis] > 1 && (double)lines_along(source, axis).stride == stride)
            return lines_along(source, axis);
    }
    return lines_along(source, source->rank - 1);
}

static void survey(const Encoder *self, const Expr *atom, Lines lines) {
    bool is_direct = reshaped_source(self, atom) != NULL;
    const Tensor *indices = is_direct || lines.depth < 2 ? NULL : worked_out(self, atom, numbered);
    double stride = !indices
                        ? 1
                        : element_to_double(indices->dtype, tensor_element(indices, lines.stride)) -
                              element_to_double(indices->dtype, tensor_element(indices, 0));
    Tensors sources = sources_of(self, atom);
    EACH(i, sources) {
        Encoded *stand_in = (Encoded *)tensor_encoded(sources.items[i]);
        if (!stand_in->codes && (!stand_in->lines.count || is_direct))
            stand_in->lines =
                is_direct ? lines : lines_of_source(sources.items[i], stride, lines.depth);
    }
}

// ---- Steps

// NULL in a survey, and where the weight has no codes for these lines or they are not `wanted`.
static const Encoded *weight_for(Encoder *self, const Expr *atom, Lines lines, bool is_wanted) {
    if (self->is_survey)
        survey(self, atom, lines);
    if (self->is_survey || !is_wanted)
        return NULL;
    const void *name = referent(atom) ? referent(atom) : atom->constant.tensor;
    const char *key =
        string_format("%p %lld %lld", name, (long long)lines.depth, (long long)lines.stride);
    if (!map_get(&self->encoded, key))
        map_set(&self->encoded, key, encoded_weight(self, atom, lines));
    return map_get(&self->encoded, key);
}

// The shape of an operand that comes from encoded tensors, or else NULL.
static const Tensor *weight_shape(const Encoder *self, const Expr *atom) {
    const Type *type = atom->type;
    if (!sources_of(self, atom).count || !type_is_static(type) || type->tensor.rank < 2 ||
        !type_known_count(type) || type_known_count(type) > TENSOR_BYTE_LIMIT / 4 ||
        (type->tensor.dtype != DTYPE_FLOAT32 && type->tensor.dtype != DTYPE_FLOAT16))
        return NULL;
    return tensor_over(OWNER_HEAP, NULL, type->tensor.dtype, type->tensor.rank, type_shape(type));
}

typedef struct Multiplier {
    AsDense dense; // first, so that it leads back here
    Encoder *encoder;
} Multiplier;

static Expr *multiply(AsDense *dense, Expr *data, Lines lines) {
    const Encoded *weight = weight_for(((Multiplier *)dense)->encoder,
                                       dense->use->operands.items[dense->side], lines, data);
    if (!weight)
        return NULL;
    Expr *product =
        make_encoded_dense(dense->maker, make_cast(dense->maker, data, DTYPE_FLOAT32), weight);
    return make_cast(dense->maker, product, dense->use->type->tensor.dtype);
}

static Expr *encode_product(Encoder *self, const Expr *step, Maker maker) {
    DType dtype = step->type->tensor.dtype;
    for (size_t side = 2; side-- > 0;) {
        const Tensor *weight = weight_shape(self, step->operands.items[side]);
        const Type *data = step->operands.items[1 - side]->type;
        if (weight && weight->dtype == dtype && data->tensor.dtype == dtype &&
            data->tensor.rank > 0 && operator_result_type(step))
            return step->op.row->as_dense(
                &(&(Multiplier){{maker, step, side, weight, multiply}, self})->dense);
    }
    return NULL;
}

// The same pick from the numbers of the rows deals with indices that are out of range.
static Expr *encode_pick(Encoder *self, const Expr *step, Maker maker) {
    const Tensor *table = weight_shape(self, step->operands.items[0]);
    const Encoded *weight =
        table && table->rank == 2 && table->shape[0] <= INT32_MAX && operator_result_type(step)
            ? weight_for(self, step->operands.items[0], lines_from(table, 1), true)
            : NULL;
    if (!weight)
        return NULL;
    Tensor *numbers = tensor_new(DTYPE_INT32, 1, table->shape);
    for (int32_t i = 0; i < numbers->count; i++)
        ((int32_t *)numbers->data)[i] = i;
    Exprs operands = operands_copy(step);
    operands.items[0] = expr_constant(value_tensor(tensor_as_constant(numbers)), maker.location);
    Expr *rows = make_encoded_rows(maker, make_like(maker, step, operands, NO_ATTRIBUTES), weight);
    return make_cast(maker, rows, table->dtype);
}

static void encode_step(Encoder *self, Expr **slot) {
    const Expr *step = *slot;
    Bindings steps = {0};
    Maker maker = {&steps, step->location};
    Pick pick;
    Expr *atom = step->op.row->as_dense ? encode_product(self, step, maker)
                 : self->takes_tables && picks_along_axis(step, &pick) && pick.axis == 0
                     ? encode_pick(self, step, maker)
                     : NULL;
    if (atom) {
        atom->type = atom->variable->type = step->type;
        *slot = expr_block(steps, atom);
    }
}

static void visit(Expr **slot, void *context) {
    Encoder *self = context;
    Expr *expr = *slot;
    if (expr->kind == EXPR_OPERATOR) {
        encode_step(self, slot);
    } else if (expr->kind != EXPR_BLOCK) {
        expr_each_child(expr, visit, self);
    } else {
        EACH(i, expr->block.bindings) {
            Binding *binding = &expr->block.bindings.items[i];
            Derivation *derivation = derive(self, binding->value);
            if (derivation)
                map_set_address(&self->derivations, binding->variable, derivation);
            else
                visit(&binding->value, self);
        }
        visit(&expr->block.result, self);
    }
}

static void visit_module(Module *module, Encoder self) {
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &self);
}

void survey_weights(Module *module, bool takes_tables) {
    visit_module(module, (Encoder){true, .takes_tables = takes_tables});
}

// ---- What is left

static Value find_encoded(Rewriter *rewriter, Value part, const Type *type) {
    (void)type;
    *(bool *)rewriter->context |= part.kind == VALUE_TENSOR && tensor_encoded(part.tensor);
    return part;
}

bool holds_encoded(Value value) {
    if (!value_part_count(value))
        return value.kind == VALUE_TENSOR && tensor_encoded(value.tensor);
    bool is_found = false;
    value_rewrite(&(Rewriter){find_encoded, &is_found, NULL}, value, NULL);
    return is_found;
}

static Value decode_part(Rewriter *rewriter, Value part, const Type *type) {
    (void)type;
    Map *decoded = rewriter->context; // by the encoded tensor
    if (part.kind != VALUE_TENSOR || !tensor_encoded(part.tensor))
        return part;
    if (!map_get_address(decoded, part.tensor))
        map_set_address(decoded, part.tensor, tensor_as_constant(tensor_decode(part.tensor)));
    return value_tensor(map_get_address(decoded, part.tensor));
}

static bool is_encoded_constant(const Expr *expr) {
    return expr->kind == EXPR_CONSTANT && holds_encoded(expr->constant);
}

bool module_has_encoded(const Module *module) { return module_has(module, is_encoded_constant); }

// A list may be a constant, or be built in the program.
static bool wraps_encoded(const Expr *node) {
    bool wraps = node->kind == EXPR_CONSTRUCT || node->kind == EXPR_TUPLE;
    for (size_t i = 0; wraps && i < node->operands.count; i++)
        if (is_encoded_constant(node->operands.items[i]))
            return true;
    return is_encoded_constant(node) && !value_is_tensor(node->constant);
}

bool module_has_layers(const Module *module) { return module_has(module, wraps_encoded); }

Value value_decoded(Value value) {
    return value_rewrite(&(Rewriter){decode_part, NEW(Map), NULL}, value, NULL);
}

bool encode_weights(Module *module) {
    if (!module_has_encoded(module))
        return false;
    visit_module(module, (Encoder){.takes_tables = true});
    remove_unused(module);
    Rewriter decoder = {decode_part, NEW(Map), NULL};
    Exprs nodes = definition_nodes(module->definitions);
    EACH(i, nodes)
        if (is_encoded_constant(nodes.items[i]))
            nodes.items[i]->constant = value_rewrite(&decoder, nodes.items[i]->constant, NULL);
    return true;
}
