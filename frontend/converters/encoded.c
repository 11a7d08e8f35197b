// Quantised weights of float operators, which stay encoded (runtime/encoding.h).
#include "base/arithmetic.h"
#include "frontend/converters/quantise.h"

#include <limits.h>
#include <math.h>

static bool is_bytes(const Wire *wire) {
    return wire->constant && (wire->dtype == DTYPE_INT8 || wire->dtype == DTYPE_UINT8);
}

static inline int code_at(const Tensor *codes, int64_t index) {
    return codes->dtype == DTYPE_INT8 ? ((const int8_t *)codes->data)[index]
                                      : ((const uint8_t *)codes->data)[index];
}

static float real_at(const Wire *wire, int64_t index) {
    return !wire ? 0 : (float)element_to_double(wire->dtype, tensor_element(wire->constant, index));
}

// Which scale and zero point the code at `index` has.
static int64_t scale_index(const Quantised *weight, int64_t index) {
    if (weight->axis < 0)
        return 0;
    Lines along = lines_along(weight->codes->constant, weight->axis);
    int64_t place = index / along.stride % along.depth;
    if (!weight->block)
        return place;
    int64_t block = index / along.stride / along.depth * divide_up(along.depth, weight->block);
    return (block + place / weight->block) * along.stride + index % along.stride;
}

static bool suits_lines(const Quantised *weight, Lines lines) {
    int64_t count = 1;
    if (weight->axis >= 0) {
        Lines along = lines_along(weight->codes->constant, weight->axis);
        bool is_across = along.stride * along.depth <= lines.stride ||
                         along.stride >= lines.stride * lines.depth;
        if (weight->block ? !lines_equal(along, lines) : !is_across)
            return false;
        count = weight->block ? along.count * divide_up(along.depth, weight->block) : along.depth;
    }
    return weight->scales->constant->count == count &&
           (!weight->zeros || weight->zeros->constant->count == count);
}

// NaN unless all are equal.
static float common_zero(const Wire *zeros) {
    for (int64_t i = 1; zeros && i < zeros->constant->count; i++)
        if (real_at(zeros, i) != real_at(zeros, 0))
            return NAN;
    return real_at(zeros, 0);
}

// The codes are moved to start at 0, so those that span only 4 bits take only 4.
const Tensor *encoded_constant(const Quantised *weight, Lines lines, int levels, bool is_matrix) {
    const Tensor *codes = weight->codes->constant;
    if (!is_bytes(weight->codes) || !codes->count || !weight->scales->constant ||
        (weight->zeros && !weight->zeros->constant) || !suits_lines(weight, lines))
        return NULL;
    int least = INT_MAX, most = INT_MIN;
    for (int64_t i = 0; i < codes->count; i++) {
        least = (int)smaller(least, code_at(codes, i));
        most = (int)larger(most, code_at(codes, i));
    }
    Encoding encoding = {most - least < 16 ? CODES_INT4 : CODES_INT8, weight->block, levels};
    if (!encoding_is_valid(encoding))
        encoding.levels = 0;
    if (!encoding_is_valid(encoding))
        return NULL;
    Encoded *encoded = encoded_new(encoding, lines, common_zero(weight->zeros) - (float)least);
    uint16_t *moved = allocate_data((size_t)lines.depth * sizeof *moved);
    int64_t length = weight->block ? weight->block : lines.depth;
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t start = line_start(lines, line);
        for (int64_t k = 0; k < lines.depth; k++)
            moved[k] = (uint16_t)(code_at(codes, start + k * lines.stride) - least);
        encoded_set_line(encoded, line, moved);
        for (int64_t k = 0; k < lines.depth; k += length) {
            int64_t at = scale_index(weight, start + k * lines.stride);
            encoded_set_block(encoded, line, k / length, real_at(weight->scales, at),
                              real_at(weight->zeros, at) - (float)least);
        }
    }
    encoded->lines.stride = is_matrix ? 1 : lines.stride;
    Tensor like = {DTYPE_FLOAT32, is_matrix ? 2 : codes->rank,
                   .shape = is_matrix ? (int64_t[]){lines.count, lines.depth} : codes->shape};
    const Tensor *tensor = tensor_from_encoded(encoded, &like);
    return is_worth_encoding(encoding, lines) ? tensor : tensor_decode(tensor);
}

const Wire *as_encoded(Conversion *node, const Wire *wire, int axis, bool takes_rest) {
    const Quantised *weight = wire->quantised;
    if (!weight || !weight->codes->constant || wire->rank < 2)
        return wire;
    Lines lines = (takes_rest ? lines_from : lines_along)(weight->codes->constant,
                                                          axis < 0 ? axis + wire->rank : axis);
    const Tensor *tensor = encoded_constant(weight, lines, 0, false);
    return tensor ? named_like(node, constant_wire(node, tensor), weight->codes) : wire;
}

// ---- DynamicQuantizeLSTM

static const Wire *constant_input(Conversion *node, size_t index) {
    if (!input(node, index)->constant)
        refuse(node, "input %zu must be a constant", index + 1);
    return input(node, index);
}

// A wire for a constant that only `encoded_constant` reads.
static const Wire *unbound(const Tensor *tensor) {
    return NEW_WITH(Wire, .dtype = tensor->dtype, .rank = tensor->rank, .shape = tensor->shape,
                    .constant = tensor);
}

static const Wire *row_of(const Conversion *node, const Wire *wire, int64_t rows, int64_t row) {
    const Tensor *all = wire->constant;
    if (!all->rank || all->shape[0] != rows)
        refuse(node, "its weights, scales and zero points differ in their directions");
    return unbound(tensor_view(all, all->count / rows * row, all->rank - 1, all->shape + 1));
}

// They come by direction, input and gate; their scales by direction, and perhaps by gate.
static const Wire *recurrent_weights(Conversion *node, size_t index, size_t scale) {
    const Wire *codes = constant_input(node, index);
    if (codes->rank != 3 || !codes->constant->count)
        refuse(node, "input %zu must have three axes, none of them empty", index + 1);
    Wires matrices = {0};
    for (int64_t count = codes->shape[0], direction = 0; direction < count; direction++) {
        Quantised weight = {row_of(node, codes, count, direction),
                            row_of(node, constant_input(node, scale), count, direction),
                            row_of(node, constant_input(node, scale + 1), count, direction)};
        weight.axis = weight.scales->rank ? 1 : -1;
        const Tensor *matrix =
            encoded_constant(&weight, lines_along(weight.codes->constant, 0), INT8_MAX, true);
        if (!matrix)
            refuse(node, "input %zu does not fit its scales and zero points", index + 1);
        PUSH(matrices, named_like(node, constant_wire(node, matrix), codes));
    }
    return emit(node, "stack(%s, axis=0)", tuple_text(matrices));
}

static void convert_dynamic_lstm(Conversion *node) {
    enum { W = 1, R, FLOAT_INPUTS = 8, W_SCALE = FLOAT_INPUTS, R_SCALE = 10 };
    Wires inputs = inputs_from(node, 0, FLOAT_INPUTS);
    inputs.items[W] = recurrent_weights(node, W, W_SCALE);
    inputs.items[R] = recurrent_weights(node, R, R_SCALE);
    Wires outputs = convert_as(node, "LSTM", inputs);
    EACH(i, outputs)
        give_wire(node, outputs.items[i]);
}

// ---- Codes that share bytes

static int64_t size_attribute(const Conversion *node, const char *name, int64_t fallback) {
    int64_t size = int_attribute(node, name, fallback);
    if (size < 1 || size > INT32_MAX)
        refuse(node, "%s is missing or out of range", name);
    return size;
}

static int bits_attribute(const Conversion *node) {
    int64_t bits = int_attribute(node, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        refuse(node, "bits is %lld, but must be 2, 4 or 8", (long long)bits);
    return (int)bits;
}

// The codes of that shape, one to a byte. In `packed`, each row starts a byte, with its low bits.
static const Wire *unpacked(Conversion *node, const Wire *packed, int bits, int rank,
                            const int64_t *shape) {
    int64_t length = shape[rank - 1], per_byte = 8 / bits;
    int64_t rows = length ? shape_count(DTYPE_UINT8, rank, shape) / length : 0;
    int64_t row_bytes = rows ? packed->constant->count / rows : 0;
    if (packed->dtype != DTYPE_UINT8 || !rows || row_bytes * rows != packed->constant->count ||
        row_bytes * per_byte < length)
        refuse(node, "%s of shape %s does not hold %s codes of %d bits", dtype_name(packed->dtype),
               shape_string(packed->rank, packed->shape), shape_string(rank, shape), bits);
    Tensor *codes = tensor_new(DTYPE_UINT8, rank, shape);
    uint8_t *next = codes->data;
    for (const uint8_t *row = packed->constant->data; rows-- > 0; row += row_bytes)
        for (int64_t k = 0; k < length; k++)
            *next++ = row[k * bits >> 3] >> (k * bits & 7) & ((1 << bits) - 1);
    return unbound(codes);
}

// Without zero points, unsigned codes lie around their middle.
static const Wire *zeros_of(Conversion *node, size_t index, int bits, int rank,
                            const int64_t *shape) {
    if (optional_input(node, index)) {
        const Wire *given = constant_input(node, index);
        return given->dtype == DTYPE_UINT8 && !given->has_4_bits
                   ? unpacked(node, given, bits, rank, shape)
                   : given;
    }
    Tensor *zeros = tensor_new(DTYPE_UINT8, rank, shape);
    memset(zeros->data, 1 << (bits - 1), tensor_bytes(zeros));
    return unbound(zeros);
}

static const Wire *weight_wire(Conversion *node, const Quantised *weight, int levels,
                               size_t index) {
    const Tensor *tensor =
        encoded_constant(weight, lines_along(weight->codes->constant, weight->axis), levels, false);
    if (!tensor)
        refuse(node, "its codes, scales, zero points and block_size do not fit each other");
    return named_like(node, constant_wire(node, tensor), input(node, index));
}

static void convert_mat_mul_n_bits(Conversion *node) {
    enum { DATA, CODES, SCALES, ZEROS, BIAS = 5, MAY_ROUND_TO_INT8 = 4 };
    if (int_attribute(node, "weight_prepacked", 0))
        refuse(node, "weights that are packed for a GPU are not supported");
    int bits = bits_attribute(node);
    int64_t shape[] = {size_attribute(node, "N", 0), size_attribute(node, "K", 0)};
    Quantised weight = {unpacked(node, constant_input(node, CODES), bits, 2, shape),
                        constant_input(node, SCALES), .axis = 1,
                        .block = size_attribute(node, "block_size", 0)};
    weight.zeros =
        zeros_of(node, ZEROS, bits, 2, (int64_t[]){shape[0], divide_up(shape[1], weight.block)});
    int levels = int_attribute(node, "accuracy_level", 0) == MAY_ROUND_TO_INT8 ? INT8_MAX : 0;
    const char *data = cast_to(node, input(node, DATA), DTYPE_FLOAT32)->hole;
    const Wire *sums =
        emit(node, "nn.dense(%s, %s)", data, weight_wire(node, &weight, levels, CODES)->hole);
    if (optional_input(node, BIAS))
        sums = emit(node, "%s + cast($5, dtype=\"float32\")", sums->hole);
    give_wire(node, cast_to(node, sums, input(node, DATA)->dtype));
}

static void convert_gather_quantised(Conversion *node) {
    enum { CODES, INDICES, SCALES, ZEROS };
    const Wire *table = constant_input(node, CODES), *scales = constant_input(node, SCALES);
    int bits = bits_attribute(node), rank = table->rank;
    Quantised weight = {table, scales,
                        .axis = known_axis(node, table, int_attribute(node, "quantize_axis", 1)),
                        .block = size_attribute(node, "block_size", 128)};
    if (scales->rank != rank)
        refuse(node, "its scales have rank %d, but its codes %d", scales->rank, rank);
    if (!table->has_4_bits) {
        int64_t *shape = duplicate(table->shape, (size_t)rank * sizeof *shape);
        shape[rank - 1] *= 8 / bits;
        weight.codes = unpacked(node, table, bits, rank, shape);
    }
    if (!table->has_4_bits || optional_input(node, ZEROS))
        weight.zeros = zeros_of(node, ZEROS, bits, rank, scales->shape);
    int axis = known_axis(node, table, int_attribute(node, "gather_axis", 0));
    const Wire *rows = subscript_axis(node, weight_wire(node, &weight, 0, CODES), axis, "$1");
    give_wire(node, cast_to(node, rows, scales->dtype));
}

static const Converter rows[] = {
    {ORT "DynamicQuantizeLSTM", 3, .convert = convert_dynamic_lstm},
    {ORT "MatMulNBits", 3, .convert = convert_mat_mul_n_bits},
    {ORT "GatherBlockQuantized", 3, .convert = convert_gather_quantised, .takes_4_bits = true},
};

CONVERTER_FAMILY(encoded, rows);
