// Runs of operators. The writer knows each tensor's real shape, and tells the checker less.
#include "lang/print/constant.h"
#include "tests/support/random_call.h"
#include "tests/support/random_writer.h"

enum { LITERAL_ELEMENT_LIMIT = 64 };

static bool is_solid(const Tensor *header) { return header->count > 0; }

static bool has_shape(const Tensor *header) {
    for (int axis = 0; axis < header->rank; axis++)
        if (header->shape[axis] < 0)
            return false;
    return header->rank != RANK_UNKNOWN;
}

static bool same_shape(const Tensor *a, const Tensor *b) {
    return has_shape(a) && string_equal(sizes_text(a), sizes_text(b));
}

static bool is_vague(Writer *self) { return random_below(&self->state, 10) < self->vagueness; }

const char *vague_type(Writer *self, const Tensor *header) {
    if (header->rank == RANK_UNKNOWN || (is_vague(self) && random_one_in(&self->state, 8)))
        return string_format("Tensor[?, %s]", dtype_name(header->dtype));
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < header->rank; axis++)
        shape[axis] = is_vague(self) ? SIZE_UNKNOWN : header->shape[axis];
    return string_format("Tensor[%s, %s]", shape_string(header->rank, shape),
                         dtype_name(header->dtype));
}

const char *literal_of(const Tensor *tensor) {
    if (!tensor->count)
        return string_format("zeros(shape=%s, dtype=\"%s\")", sizes_text(tensor),
                             dtype_name(tensor->dtype));
    Text text = {0};
    print_constant(&text, &(ConstantTable){0}, value_tensor(tensor));
    return text_string(&text);
}

static const char *integer_literal(DType dtype, int64_t integer) {
    return literal_of(value_to_tensor(value_scalar(dtype, element_from_integer(dtype, integer))));
}

const char *random_literal(Writer *self, const Tensor *header) {
    Value value = (self->has_edges ? random_edgy_tensor : random_tensor)(
        &self->state, header->dtype, header->rank, header->shape);
    return literal_of(value_to_tensor(value));
}

Named add_parameter(Writer *self, Parameter parameter) {
    parameter.name = parameter.name ? parameter.name : new_name(self);
    parameter.type = parameter.type ? parameter.type : vague_type(self, &parameter.header);
    parameter.has_edges = self->has_edges;
    PUSH(self->parameters, parameter);
    return (Named){parameter.name, parameter.header};
}

Named last_solid(const Pool *pool) {
    size_t index = pool->count - 1;
    while (index && !is_solid(&pool->items[index].header))
        index--;
    return pool->items[index];
}

const char *fitted(Named tensor, const Tensor *header) {
    const char *text = tensor.name, *sizes = sizes_text(header);
    if (tensor.header.dtype != header->dtype)
        text = string_format("cast(%s, dtype=\"%s\")", text, dtype_name(header->dtype));
    if (same_shape(&tensor.header, header))
        return text;
    if (!is_solid(&tensor.header) || !is_solid(header))
        return string_format("full(sum(%s), shape=%s)", text, sizes);
    if (tensor.header.count != header->count)
        text = string_format("take(%s, arange(0, %lld, 1, dtype=\"int32\"), mode=\"wrap\")", text,
                             (long long)header->count);
    return string_format("reshape(%s, newshape=%s)", text, sizes);
}

// ---- Operands

static Named any_named(Writer *self, const Pool *pool) {
    return pool->items[random_below(&self->state, (int64_t)pool->count)];
}

static Named transposed_weight(Writer *self, const Tensor *matrix) {
    Parameter weight = {.header = *matrix, .is_weight = true};
    weight.header.shape =
        duplicate((int64_t[]){matrix->shape[1], matrix->shape[0]}, 2 * sizeof(int64_t));
    return add_parameter(self, weight);
}

// Data that is new to the program: a literal, a weight or an argument.
static const char *new_data(Writer *self, const Pool *pool, const Tensor *header) {
    bool is_small = header->count <= LITERAL_ELEMENT_LIMIT;
    if (is_small && (self->is_sealed || random_one_in(&self->state, 3)))
        return random_literal(self, header);
    if (self->is_sealed)
        return fitted(any_named(self, pool), header);
    if (header->rank == 2 && random_one_in(&self->state, 4))
        return string_format("transpose(%s)", transposed_weight(self, header).name);
    return add_parameter(
               self, (Parameter){.header = *header, .is_weight = random_one_in(&self->state, 3)})
        .name;
}

static const char *other_data(Writer *self, const Pool *pool, const Tensor *header) {
    for (int attempt = 0; attempt < 3; attempt++) {
        Named named = any_named(self, pool);
        if (same_shape(&named.header, header))
            return fitted(named, header);
    }
    return new_data(self, pool, header);
}

// Perhaps hidden from the checker and the passes, which cannot tell that %n / 9 is zero.
static const char *known_data(Writer *self, const Tensor *tensor) {
    if (!is_vague(self))
        return literal_of(tensor);
    return string_format("(%s + cast(%%n / 9, dtype=\"%s\"))", literal_of(tensor),
                         dtype_name(tensor->dtype));
}

static const char *indices(Writer *self, const Pool *pool, const Operand *operand) {
    const Tensor *header = &operand->header;
    int64_t bound = operand->bound < INT8_MAX ? operand->bound : INT8_MAX - 2;
    bool is_risky = takes_risk(self);
    if (!is_risky && header->count <= LITERAL_ELEMENT_LIMIT && random_one_in(&self->state, 3))
        return literal_of(value_to_tensor(random_integers(&self->state, header, 0, bound - 1)));
    const char *below = string_format("floor_mod(%s, %s)", other_data(self, pool, header),
                                      integer_literal(header->dtype, bound + is_risky));
    if (!is_risky || random_one_in(&self->state, 2))
        return below;
    return string_format("(%s - %s)", below, integer_literal(header->dtype, bound));
}

static const char *operand_text(Writer *self, const Pool *pool, const RandomCall *call,
                                size_t index, Named source, size_t place) {
    const Operand *operand = &call->operands.items[index];
    const Tensor *header = &operand->header;
    if (header->data)
        return known_data(self, header);
    if (operand->bound)
        return indices(self, pool, operand);
    bool takes_source =
        index == place && (same_shape(&source.header, header) || !random_one_in(&self->state, 4));
    const char *text = takes_source ? fitted(source, header) : other_data(self, pool, header);
    if (index == 1 && scalar_may_fail(call->row->scalar, header->dtype) && !takes_risk(self))
        return string_format("bitwise_or(%s, %s)", text, integer_literal(header->dtype, 1));
    return text;
}

static const char *call_text(Writer *self, const Pool *pool, const RandomCall *call, Named source) {
    OperandStyle style = call->row->style;
    Text text = {0};
    const char *first = NULL;
    size_t place = call->operands.count > 1 && random_one_in(&self->state, 5); // of the source
    text_add(&text, style == OPERANDS_TUPLE ? "(" : "");
    EACH(i, call->operands) {
        const char *operand = call->operands.items[i].repeats_first
                                  ? first
                                  : operand_text(self, pool, call, i, source, place);
        first = i ? first : operand;
        text_format(&text, "%s%s%s", i ? ", " : "", style == OPERANDS_LIST ? "Cons(" : "", operand);
    }
    text_add(&text, style == OPERANDS_TUPLE ? ",)" : style == OPERANDS_LIST ? ", Nil" : "");
    text_repeat(&text, ')', style == OPERANDS_LIST ? call->operands.count : 0);
    return string_format("%s(%s%s%s)", call->row->name, text_string(&text),
                         text.length && *call->attributes ? ", " : "", call->attributes);
}

// ---- Steps

static void write_call(Writer *self, Pool *pool, const Operator *row, Named source, DType dtype) {
    Tensor wanted = source.header;
    wanted.dtype = dtype;
    RandomCall call = random_call(&self->state, row, &wanted, self->is_large);
    const Inference *inference = &call.inference;
    const char *value = call_text(self, pool, &call, source), *name = new_name(self);
    text_format(&self->out, "  let %s", name);
    if (!inference->gives_tuple && self->vagueness && random_one_in(&self->state, 6))
        text_format(&self->out, ": %s", vague_type(self, inference->results));
    text_format(&self->out, " = %s;\n", value);
    for (size_t i = 0; i < inference->result_count; i++)
        PUSH(*pool, (Named){inference->gives_tuple ? string_format("%s.%zu", name, i) : name,
                            inference->results[i]});
}

void write_step(Writer *self, Pool *pool, const Operator *row) {
    Named source = random_one_in(&self->state, 5) ? any_named(self, pool) : LAST(*pool);
    if (!has_shape(&source.header))
        source = last_solid(pool);
    write_call(self, pool, row, source, source.header.dtype);
}

// Those that kernels, batches and whole loops are mostly made of come more often.
static const Operator *random_operator(uint64_t *state) {
    static const char *const USUAL[] = {
        "add",         "multiply",    "subtract",   "where",         "cast",
        "sum",         "max",         "mean",       "argmax",        "transpose",
        "concatenate", "stack",       "split",      "strided_slice", "index",
        "take",        "reshape",     "nn.softmax", "nn.dense",      "tanh",
        "squeeze",     "expand_dims", "variance",   "nn.layer_norm", "nn.bias_add"};
    if (random_one_in(state, 3))
        return operator_find(RANDOM_ITEM(state, USUAL));
    for (;;) {
        const Operator *row = operator_at(random_below(state, (int64_t)operator_count()));
        if (row->style != OPERANDS_VALUES && (row->lower || random_one_in(state, 2)))
            return row;
    }
}

void write_steps(Writer *self, Pool *pool, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        write_step(self, pool, random_operator(&self->state));
}

// Graphs take the operators in turn, and each time round with the next element type. An operator
// that makes no kernel is cheap, and takes several types at once.
static void write_featured(Writer *self, Pool *pool, uint64_t number) {
    size_t index = number % operator_count();
    const Operator *row = operator_at(index);
    uint64_t count = row->style == OPERANDS_VALUES ? 0 : row->lower && row->least_arguments ? 1 : 4;
    self->is_large |= row->least_arguments == 0; // or else it is folded
    for (uint64_t i = 0; i < count; i++)
        write_call(self, pool, row, last_solid(pool),
                   (number / operator_count() * count + i + index) % DTYPE_COUNT);
}

// Some of the tensors on the way are results too, and some of the others are dead.
const char *write_graph(Writer *self, uint64_t number) {
    Pool pool = {0};
    PUSH(pool,
         add_parameter(self, (Parameter){.header = random_header(&self->state, self->is_large)}));
    write_steps(self, &pool, random_below(&self->state, 2));
    write_featured(self, &pool, number);
    size_t shown = pool.count - 1;
    write_steps(self, &pool, random_between(&self->state, 1, 5));
    text_add(&self->out, "  (");
    for (size_t i = 1; i < pool.count; i++)
        if (i == pool.count - 1 || random_one_in(&self->state, i <= shown ? 2 : 3))
            text_format(&self->out, "%s, ", pool.items[i].name);
    text_add(&self->out, ")");
    return "";
}
