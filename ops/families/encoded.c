// Internal operators on the parts of an encoded weight (runtime/encoding.h), which
// passes/weights/encode.c puts in place of products and picks.
#include "ops/encoded.h"

#include "base/arithmetic.h"
#include "ops/elements.h"

#include <math.h>

enum { DATA, CODES, SCALES, ZEROS, SUMS };

typedef struct Decoding {
    int64_t count, depth, block, levels, largest_code;
} Decoding;

static const AttributeSpec specs[] = {
    SPEC_REQUIRED(Decoding, count),
    SPEC_REQUIRED(Decoding, depth),
    SPEC_INTEGER(Decoding, block, 0),
    SPEC_INTEGER(Decoding, levels, 0),
    SPEC_INTEGER(Decoding, largest_code, UINT8_MAX),
};

// Two rows for each kind of codes, in their order.
static Codes codes_of(const Operator *row) {
    return (Codes)(CODES_INT4 + (row - encoded_family.rows) / 2);
}

static Encoded weight_of(const Call *call) {
    const Decoding *decoding = call->settings;
    Encoding encoding = {codes_of(call->row), decoding->block, (int)decoding->levels};
    bool has_scales = codes_are_integers(encoding.codes);
    return (Encoded){encoding,
                     {decoding->count, decoding->depth, 1},
                     call->operands[CODES],
                     has_scales ? call->operands[SCALES] : NULL,
                     .zeros = has_scales ? call->operands[ZEROS] : NULL};
}

static Lines checked_lines(const Call *call) {
    Encoded weight = weight_of(call);
    if (!encoded_is_valid(&weight))
        reject(call, "the parts of the weight do not fit");
    return weight.lines;
}

// ---- Products

static void rule_dense(Call *call) {
    Lines lines = checked_lines(call);
    Encoded weight = weight_of(call);
    const int64_t *codes = weight.codes->shape;
    Tensor sums = {DTYPE_FLOAT32, 3,
                   .shape = (int64_t[]){codes[0],
                                        4 * codes[1] / data_block(weight.encoding, lines.depth),
                                        PANEL_LINES}};
    if (data_has_zeros(weight.encoding) != (call->operand_count > SUMS) ||
        (call->operand_count > SUMS && !tensor_alike(call->operands[SUMS], &sums)))
        reject(call, "the sums of the weight do not fit");
    Shape shape = operand_shape(call, DATA);
    if (shape.rank == 0 || operand_dtype(call, DATA) != DTYPE_FLOAT32)
        reject(call, "the data must be float32, with an axis of features");
    if (has_rank(shape)) {
        int64_t *features = &shape.sizes[shape.rank - 1];
        if (sizes_differ(*features, lines.depth))
            reject(call, "the data has %lld feature%s but the weight expects %lld",
                   (long long)*features, plural(*features), (long long)lines.depth);
        *features = lines.count;
    }
    give(call, DTYPE_FLOAT32, shape);
}

// Each block gets a scale, by which its range has `data_steps`. A zero point is whole, and so
// changes no value. An element that is not finite makes the whole block NaN.
static void round_row(const float *row, int64_t depth, Encoding encoding, double *rounded) {
    int64_t block = data_block(encoding, depth);
    for (int64_t begin = 0; begin < depth; begin += block) {
        int64_t end = smaller(begin + block, depth);
        float high = LEAST_DATA_RANGE, low = 0, steps = data_steps(encoding);
        bool is_finite = true;
        for (int64_t k = begin; k < end; k++) {
            high = fmaxf(high, row[k]);
            low = fminf(low, row[k]);
            is_finite &= isfinite(row[k]) != 0;
        }
        float range = data_has_zeros(encoding) ? high - low : fmaxf(high, -low);
        range = is_finite && isfinite(range) ? range : NAN;
        for (int64_t k = begin; k < end; k++)
            rounded[k] = (double)rintf(row[k] * (steps / range)) * (range / steps);
    }
}

static void compute_dense(const Call *call, Tensor *result) {
    Encoded weight = weight_of(call);
    int64_t count = weight.lines.count, depth = weight.lines.depth;
    float *line = allocate_data((size_t)depth * sizeof *line);
    double *factors = allocate_data((size_t)depth * sizeof *factors);
    for (int64_t i = 0; i < result->count / count; i++) {
        const float *row = (const float *)call->operands[DATA]->data + i * depth;
        for (int64_t k = 0; k < depth; k++)
            factors[k] = row[k];
        if (weight.encoding.levels)
            round_row(row, depth, weight.encoding, factors);
        for (int64_t column = 0; column < count; column++) {
            decode_line(&weight, column, line);
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += factors[k] * line[k];
            set_element(result, i * count + column, element_from_double(DTYPE_FLOAT32, sum));
        }
    }
}

static Node *lower_dense(const Call *call) {
    Encoded weight = weight_of(call);
    Node *const *nodes = call->nodes;
    return node_encoded_product(nodes[DATA],
                                (EncodedNodes){weight.encoding, weight.lines.count,
                                               ((const Decoding *)call->settings)->largest_code,
                                               nodes[CODES], weight.scales ? nodes[SCALES] : NULL,
                                               weight.scales ? nodes[ZEROS] : NULL,
                                               call->operand_count > SUMS ? nodes[SUMS] : NULL});
}

static double dense_terms(const Expr *use) {
    return (double)((const Decoding *)use->op.settings)->depth;
}

// ---- Picks

static void rule_rows(Call *call) {
    Lines lines = checked_lines(call);
    if (operand_dtype(call, DATA) != DTYPE_INT32)
        reject(call, "the indices must be int32");
    Shape shape = operand_shape(call, DATA);
    if (has_rank(shape))
        shape_push(call, &shape, lines.depth);
    give(call, DTYPE_FLOAT32, shape);
}

static void compute_rows(const Call *call, Tensor *result) {
    Encoded weight = weight_of(call);
    const Tensor *indices = call->operands[DATA];
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t line =
            smaller(larger(tensor_element(indices, i).integer, 0), weight.lines.count - 1);
        decode_line(&weight, line, (float *)result->data + i * weight.lines.depth);
    }
}

// clang-format off
#define ENCODED_ROWS(kind, operands, most, parts)                                                  \
    {.name = "dense." kind, .least_arguments = (operands), .most_arguments = (most),               \
     ATTRIBUTES(Decoding, specs),                                                                  \
     .help = "dense." kind "(data, " parts "): nn.dense with an encoded weight",                   \
     .traits = TRAIT_TOTAL | TRAIT_SYMBOLIC, .compile_cost = 15, .rule = rule_dense,               \
     .compute = compute_dense, .lower = lower_dense, .terms = dense_terms},                        \
    {.name = "rows." kind, ARGUMENTS(operands), ATTRIBUTES(Decoding, specs),                       \
     .help = "rows." kind "(indices, " parts "): lines of an encoded weight, as float32",          \
     .traits = TRAIT_TOTAL, .rule = rule_rows, .compute = compute_rows}
// clang-format on

static const Operator rows[] = {
    ENCODED_ROWS("int4", 4, 4, "codes, scales, zeros"),
    ENCODED_ROWS("int8", 4, 5, "codes, scales, zeros"),
    ENCODED_ROWS("float16", 2, 2, "codes"),
    ENCODED_ROWS("bfloat16", 2, 2, "codes"),
};

const Family encoded_family = {rows, COUNT_OF(rows)};

// ---- Making them

// Only what decides between two kinds of tile.
static int64_t largest_code(const Encoded *weight) {
    enum { SEVEN_BITS = 128 };
    const uint8_t *bytes = weight->codes->data;
    for (size_t i = 0; weight->encoding.codes == CODES_INT8 && i < tensor_bytes(weight->codes); i++)
        if (bytes[i] > SEVEN_BITS)
            return UINT8_MAX;
    return SEVEN_BITS;
}

static Expr *make_encoded(Maker maker, const char *kind, Expr *first, const Encoded *weight,
                          const Tensor *sums) {
    Exprs operands = {0};
    PUSH(operands, first);
    const Tensor *parts[] = {weight->codes, weight->scales, weight->zeros, sums};
    for (size_t i = 0; i < COUNT_OF(parts) && (!i || parts[i]); i++)
        PUSH(operands, expr_constant(value_tensor(parts[i]), maker.location));
    Attributes attributes = WITH(attribute_integer("count", weight->lines.count),
                                 attribute_integer("depth", weight->lines.depth),
                                 attribute_integer("block", weight->encoding.block),
                                 attribute_integer("levels", weight->encoding.levels),
                                 attribute_integer("largest_code", largest_code(weight)));
    attributes.count = weight->scales ? attributes.count : 2;
    return make_operator(maker, string_format("%s.%s", kind, codes_name(weight->encoding.codes)),
                         operands, attributes);
}

Expr *make_encoded_dense(Maker maker, Expr *data, const Encoded *weight) {
    return make_encoded(maker, "dense", data, weight,
                        data_has_zeros(weight->encoding) ? encoded_sums(weight) : NULL);
}

Expr *make_encoded_rows(Maker maker, Expr *indices, const Encoded *weight) {
    return make_encoded(maker, "rows", indices, weight, NULL);
}
