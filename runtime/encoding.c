#include "runtime/encoding.h"

#include "base/arithmetic.h"

#include <math.h>

const char *codes_name(Codes codes) {
    return (const char *[]){"float32", "int4", "int8", "float16", "bfloat16"}[codes];
}

// AVX2 adds the products of two pairs of bytes in 16 bits, so 8-bit codes leave the data 7.
Encoding usual_encoding(Codes codes) {
    return codes == CODES_INT4   ? (Encoding){codes, .block = 32, .levels = 127}
           : codes == CODES_INT8 ? (Encoding){codes, .levels = 64}
                                 : (Encoding){.codes = codes};
}

bool encoding_is_valid(Encoding encoding) {
    enum { BLOCK_LIMIT = 1 << 16 };
    if (!codes_are_integers(encoding.codes))
        return !encoding.block && !encoding.levels;
    return encoding.levels >= 0 && encoding.levels <= INT8_MAX && encoding.block >= 0 &&
           encoding.block <= BLOCK_LIMIT && encoding.block % (encoding.levels ? 32 : 16) == 0;
}

// An outlier in the data spoils only its own block, but each block costs time. The sums of 32 codes
// of 4 bits fit in 16 bits. Otherwise it is the longest block that needs little filling up.
int64_t data_block(Encoding encoding, int64_t depth) {
    enum { LONGEST = 128, UNIT = 16 };
    if (encoding.codes == CODES_INT4 && encoding.levels)
        return 32;
    if (!encoding.block) {
        int64_t count = divide_up(depth, LONGEST), longer = divide_up(depth, UNIT * count);
        int64_t shorter = divide_up(depth, UNIT * (count + 1));
        return UNIT * ((count + 1) * shorter < count * longer ? shorter : longer);
    }
    int64_t block = LONGEST;
    while (encoding.block % block)
        block /= 2;
    return block;
}

Lines lines_from(const Tensor *tensor, int axis) {
    Lines lines = {1, 1, 1};
    for (int i = 0; i < tensor->rank; i++)
        *(i < axis ? &lines.count : &lines.depth) *= tensor->shape[i];
    return lines;
}

Lines lines_along(const Tensor *tensor, int axis) {
    int64_t stride = lines_from(tensor, axis + 1).depth;
    return (Lines){lines_from(tensor, axis).count * stride, tensor->shape[axis], stride};
}

int64_t line_start(Lines lines, int64_t line) {
    return line / lines.stride * lines.depth * lines.stride + line % lines.stride;
}

// ---- The layout

static void encoded_shapes(Encoding encoding, Lines lines, int64_t codes[3], int64_t scales[3]) {
    int64_t unit = !codes_are_integers(encoding.codes) ? codes_per_word(encoding.codes)
                   : encoding.block                    ? encoding.block
                                                       : data_block(encoding, lines.depth);
    int64_t units = divide_up(lines.depth, unit);
    codes[0] = scales[0] = divide_up(lines.count, PANEL_LINES);
    codes[1] = units * unit / codes_per_word(encoding.codes);
    scales[1] = encoding.block ? units : 1;
    codes[2] = scales[2] = PANEL_LINES;
}

static bool has_type(const Tensor *part, DType dtype, const int64_t *shape) {
    return part && part->dtype == dtype && part->rank == 3 &&
           memcmp(part->shape, shape, 3 * sizeof *shape) == 0;
}

bool encoded_is_valid(const Encoded *encoded) {
    Lines lines = encoded->lines;
    if (!encoding_is_valid(encoded->encoding) || lines.count < 1 || lines.depth < 1 ||
        lines.depth > TENSOR_BYTE_LIMIT / lines.count || lines.stride < 1 ||
        lines.count % lines.stride)
        return false;
    int64_t codes[3], scales[3];
    encoded_shapes(encoded->encoding, lines, codes, scales);
    if (!codes_are_integers(encoded->encoding.codes))
        return has_type(encoded->codes, word_dtype(encoded->encoding.codes), codes);
    return has_type(encoded->codes, DTYPE_INT32, codes) &&
           has_type(encoded->scales, DTYPE_FLOAT32, scales) &&
           (has_type(encoded->zeros, DTYPE_FLOAT32, scales) ||
            has_type(encoded->zeros, DTYPE_FLOAT32, (int64_t[]){1, 1, PANEL_LINES}));
}

size_t encoded_bytes(Encoding encoding, Lines lines) {
    int64_t codes[3], scales[3];
    encoded_shapes(encoding, lines, codes, scales);
    int64_t line = codes[1] * (int64_t)dtype_size(word_dtype(encoding.codes)) +
                   (codes_are_integers(encoding.codes) ? 4 * scales[1] : 0);
    return (size_t)(codes[0] * PANEL_LINES * line);
}

bool is_worth_encoding(Encoding encoding, Lines lines) {
    int64_t count = lines.count * lines.depth;
    return count >= LEAST_ENCODED_COUNT &&
           3 * encoded_bytes(encoding, lines) <= 2 * sizeof(float) * (size_t)count;
}

static const Tensor *new_part(DType dtype, const int64_t *shape) {
    Tensor *part = tensor_new(dtype, 3, shape);
    memset(part->data, 0, tensor_bytes(part));
    return tensor_as_constant(part);
}

Encoded *encoded_new(Encoding encoding, Lines lines, float zero) {
    int64_t codes[3], scales[3];
    encoded_shapes(encoding, lines, codes, scales);
    if (!codes_are_integers(encoding.codes))
        return NEW_WITH(Encoded, encoding, lines,
                        .codes = new_part(word_dtype(encoding.codes), codes));
    const Tensor *zeros =
        new_part(DTYPE_FLOAT32, isnan(zero) ? scales : (int64_t[]){1, 1, PANEL_LINES});
    for (int line = 0; !isnan(zero) && line < PANEL_LINES; line++)
        ((float *)zeros->data)[line] = zero;
    return NEW_WITH(Encoded, encoding, lines, new_part(DTYPE_INT32, codes),
                    new_part(DTYPE_FLOAT32, scales), .zeros = zeros);
}

static int64_t block_index(const Tensor *part, int64_t line, int64_t block) {
    int64_t panel = part->shape[0] > 1 ? line / PANEL_LINES : 0;
    return (panel * part->shape[1] + (part->shape[1] > 1 ? block : 0)) * PANEL_LINES +
           line % PANEL_LINES;
}

void encoded_set_block(Encoded *encoded, int64_t line, int64_t block, float scale, float zero) {
    ((float *)encoded->scales->data)[block_index(encoded->scales, line, block)] = scale;
    ((float *)encoded->zeros->data)[block_index(encoded->zeros, line, block)] = zero;
}

static uint8_t *first_word(const Encoded *encoded, int64_t line) {
    const Tensor *codes = encoded->codes;
    return (uint8_t *)codes->data + block_index(codes, line, 0) * (int64_t)dtype_size(codes->dtype);
}

// The byte of integer code `k` of a line, from its first word.
static inline uint64_t byte_of(uint64_t k, uint64_t per_word) {
    return k / per_word * 4 * PANEL_LINES + k % 4;
}

// The same for a float code, as a uint16.
static inline uint64_t half_of(uint64_t k, Codes codes) {
    return codes == CODES_FLOAT16 ? k * PANEL_LINES : k / 2 * 2 * PANEL_LINES + k % 2;
}

void encoded_set_line(Encoded *encoded, int64_t line, const uint16_t *codes) {
    uint8_t *bytes = first_word(encoded, line);
    uint64_t depth = (uint64_t)encoded->lines.depth;
    if (encoded->encoding.codes == CODES_INT4)
        for (uint64_t k = 0; k < depth; k++)
            bytes[byte_of(k, 8)] |= (uint8_t)(codes[k] << (k & 4));
    else if (encoded->encoding.codes == CODES_INT8)
        for (uint64_t k = 0; k < depth; k++)
            bytes[byte_of(k, 4)] = (uint8_t)codes[k];
    else
        for (uint64_t k = 0; k < depth; k++)
            ((uint16_t *)bytes)[half_of(k, encoded->encoding.codes)] = codes[k];
}

const Tensor *encoded_sums(const Encoded *encoded) {
    if (encoded->sums)
        return encoded->sums;
    const int64_t *shape = encoded->codes->shape;
    int64_t words = data_block(encoded->encoding, encoded->lines.depth) / 4;
    const Tensor *sums =
        new_part(DTYPE_FLOAT32, (int64_t[]){shape[0], shape[1] / words, PANEL_LINES});
    const uint32_t *next = encoded->codes->data;
    for (int64_t block = 0; block < sums->count; block += PANEL_LINES) {
        uint32_t halves[PANEL_LINES] = {0}; // two sums of 16 bits in each
        for (int64_t word = 0; word < words; word++, next += PANEL_LINES)
            for (int line = 0; line < PANEL_LINES; line++)
                halves[line] += (next[line] & 0xff00ff) + (next[line] >> 8 & 0xff00ff);
        for (int line = 0; line < PANEL_LINES; line++)
            ((float *)sums->data)[block + line] =
                (float)((halves[line] & 0xffff) + (halves[line] >> 16));
    }
    return memo_fill(&encoded->sums, (void *)sums);
}

// ---- Decoding

// A bfloat16 is the upper half of a float32.
static inline float bfloat16_to_float(uint16_t bits) {
    return (Element){.integer = (int64_t)bits << 16}.float32;
}

void decode_line(const Encoded *encoded, int64_t line, float *reals) {
    const uint8_t *bytes = first_word(encoded, line);
    Codes codes = encoded->encoding.codes;
    int64_t depth = encoded->lines.depth;
    if (!codes_are_integers(codes)) {
        for (int64_t k = 0; k < depth; k++) {
            uint16_t bits = ((const uint16_t *)bytes)[half_of((uint64_t)k, codes)];
            reals[k] = codes == CODES_FLOAT16 ? float16_to_float(bits) : bfloat16_to_float(bits);
        }
        return;
    }
    int64_t length = encoded->encoding.block ? encoded->encoding.block : depth;
    for (int64_t block = 0, k = 0; k < depth; block++) {
        float scale = ((float *)encoded->scales->data)[block_index(encoded->scales, line, block)];
        float zero = ((float *)encoded->zeros->data)[block_index(encoded->zeros, line, block)];
        for (int64_t end = smaller(k + length, depth); k < end; k++) {
            int code = codes == CODES_INT4 ? bytes[byte_of((uint64_t)k, 8)] >> (k & 4) & 15
                                           : bytes[byte_of((uint64_t)k, 4)];
            reals[k] = ((float)code - zero) * scale;
        }
    }
}

const Tensor *tensor_decode(const Tensor *tensor) {
    const Encoded *encoded = tensor_encoded(tensor);
    if (!encoded)
        return tensor;
    Lines lines = encoded->lines;
    Tensor *plain = tensor_new(tensor->dtype, tensor->rank, tensor->shape);
    float *reals = allocate_data((size_t)lines.depth * sizeof *reals);
    for (int64_t line = 0; line < lines.count; line++) {
        decode_line(encoded, line, reals);
        for (int64_t k = 0, at = line_start(lines, line); k < lines.depth; k++, at += lines.stride)
            if (plain->dtype == DTYPE_FLOAT32)
                ((float *)plain->data)[at] = reals[k];
            else
                ((uint16_t *)plain->data)[at] = float16_from_double(reals[k]);
    }
    return plain;
}

// ---- Encoding

const Tensor *tensor_from_encoded(const Encoded *encoded, const Tensor *like) {
    Tensor *tensor = tensor_over(OWNER_HEAP, NULL, like->dtype, like->rank, like->shape);
    tensor->derived = NEW_WITH(Derived, .encoded = encoded);
    return tensor;
}

void read_line(const Tensor *tensor, Lines lines, int64_t line, float *reals) {
    int64_t at = line_start(lines, line);
    if (!tensor->data)
        decode_line(tensor_encoded(tensor), line, reals);
    else if (tensor->dtype == DTYPE_FLOAT32)
        for (int64_t k = 0; k < lines.depth; k++)
            reals[k] = ((const float *)tensor->data)[at + k * lines.stride];
    else
        for (int64_t k = 0; k < lines.depth; k++)
            reals[k] = float16_to_float(((const uint16_t *)tensor->data)[at + k * lines.stride]);
}

// The nearest, and of two the even one.
static inline uint16_t bfloat16_from_float(float real) {
    uint32_t bits = (uint32_t)(Element){.float32 = real}.integer;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// The element that is largest in size gets the lowest code with 4 bits, so none is wasted. With 8,
// the codes lie evenly around the zero point. Returns the scale.
static float round_block(Codes kind, const float *reals, int64_t count, uint16_t *codes) {
    float least = 0, most = 0;
    for (int64_t k = 0; k < count; k++) {
        least = reals[k] < least ? reals[k] : least;
        most = reals[k] > most ? reals[k] : most;
    }
    float extreme = most > -least ? most : least;
    float scale = kind == CODES_INT4 ? extreme / -8 : fabsf(extreme) / 127;
    bool is_tiny = !isnormal(scale);
    float factor = is_tiny ? 0 : 1 / scale, zero = kind == CODES_INT4 ? 8 : 128;
    for (int64_t k = 0; k < count; k++)
        codes[k] = (uint16_t)smaller((int)(reals[k] * factor + (zero + 0.5f)), 2 * (int)zero - 1);
    return is_tiny ? 0 : scale;
}

// From these sizes on, a float rounds to infinity.
static float size_limit(Codes codes) {
    return codes == CODES_FLOAT16 ? 65520 : codes == CODES_BFLOAT16 ? 0x1.ffp127f : INFINITY;
}

const Tensor *tensor_encode(const Tensor *tensor, Encoding encoding, Lines lines, float *misfit) {
    const Encoded *old = tensor_encoded(tensor);
    const Tensor *source = old && lines_equal(old->lines, lines) ? tensor : tensor_decode(tensor);
    Codes kind = encoding.codes;
    float zero = kind == CODES_INT4 ? 8 : 128, limit = size_limit(kind);
    Encoded *encoded = encoded_new(encoding, lines, zero);
    float *reals = allocate_data((size_t)lines.depth * sizeof *reals);
    uint16_t *codes = allocate_data((size_t)lines.depth * sizeof *codes);
    int64_t length = encoding.block ? encoding.block : lines.depth;
    for (int64_t line = 0; line < lines.count; line++) {
        read_line(source, lines, line, reals);
        for (int64_t k = 0; k < lines.depth; k++) {
            if (!(fabsf(reals[k]) < limit)) {
                *misfit = reals[k];
                return NULL;
            }
        }
        for (int64_t k = 0; codes_are_integers(kind) && k < lines.depth; k += length) {
            float scale = round_block(kind, reals + k, smaller(length, lines.depth - k), codes + k);
            encoded_set_block(encoded, line, k / length, scale, zero);
        }
        for (int64_t k = 0; !codes_are_integers(kind) && k < lines.depth; k++)
            codes[k] = kind == CODES_FLOAT16 ? float16_from_double(reals[k])
                                             : bfloat16_from_float(reals[k]);
        encoded_set_line(encoded, line, codes);
    }
    return tensor_from_encoded(encoded, tensor);
}

const Tensor *tensor_from_bfloat16(const Tensor *bits) {
    const uint16_t *elements = bits->data;
    const int64_t *shape = bits->shape;
    int rank = bits->rank;
    const Tensor *like = tensor_over(OWNER_HEAP, NULL, DTYPE_FLOAT32, rank, shape);
    Encoding encoding = usual_encoding(CODES_BFLOAT16);
    Lines lines = lines_from(like, rank > 1);
    if (rank < 2 || !is_worth_encoding(encoding, lines)) {
        Tensor *plain = tensor_new(DTYPE_FLOAT32, rank, shape);
        for (int64_t i = 0; i < plain->count; i++)
            ((float *)plain->data)[i] = bfloat16_to_float(elements[i]);
        return plain;
    }
    Encoded *encoded = encoded_new(encoding, lines, 0);
    for (int64_t line = 0; line < lines.count; line++)
        encoded_set_line(encoded, line, elements + line * lines.depth);
    return tensor_from_encoded(encoded, like);
}
