// Weights in fewer bits. An *encoded* tensor is a constant of floats that has no `data`. It holds
// *codes* instead, in the order in which the tiles of a product read them.
//
// It only occurs in a tree, as a constant or as a part of one, and passes/weights/encode.c replaces
// it before anything runs.
#pragma once

#include "runtime/tensor.h"

// An integer code c stands for (c - zero) * scale.
typedef enum Codes {
    CODES_NONE,
    CODES_INT4, // from 0 to 15
    CODES_INT8, // from 0 to 255
    CODES_FLOAT16,
    CODES_BFLOAT16,
} Codes;

// From CODES_INT4 on.
#define CODES_CHOICES "int4|int8|float16|bfloat16"
const char *codes_name(Codes codes);

static inline bool codes_are_integers(Codes codes) {
    return codes == CODES_INT4 || codes == CODES_INT8;
}

// How many of them one element of `Encoded.codes` has.
static inline int codes_per_word(Codes codes) {
    return codes == CODES_INT4 ? 8 : codes == CODES_INT8 ? 4 : codes == CODES_BFLOAT16 ? 2 : 1;
}

// CPUs convert float16s that lie side by side. Other codes are shifted out of their words.
static inline DType word_dtype(Codes codes) {
    return codes == CODES_FLOAT16 ? DTYPE_UINT16 : DTYPE_INT32;
}

typedef struct Encoding {
    Codes codes;
    // The rest is for integer codes.
    int64_t block; // the codes of a line that share a scale and a zero point; 0 for all of them
    // If it is not 0, a product rounds its data to whole numbers from -levels to levels. Each block
    // of the data has a scale, and beside int8 codes also a zero point.
    int levels;
} Encoding;

// What `--weights` means by these codes.
Encoding usual_encoding(Codes codes);

// Whether products take it.
bool encoding_is_valid(Encoding encoding);

static inline bool data_has_zeros(Encoding encoding) {
    return encoding.codes == CODES_INT8 && encoding.levels;
}

// Into how many steps it divides a block's range, which is from 0 to the largest size, or with a
// zero point from the lowest element to the highest. Rounding that point takes the step that is
// left.
static inline float data_steps(Encoding encoding) {
    return (float)(data_has_zeros(encoding) ? 2 * encoding.levels - 1 : encoding.levels);
}

// How many elements of a product's data share a scale. It divides a block.
int64_t data_block(Encoding encoding, int64_t depth);

// Data is rounded as if each block had an element of at least this size.
#define LEAST_DATA_RANGE 0x1p-100f

// A weight as `count` *lines* of `depth` elements, each of which makes one column of a product. Its
// shape is taken as (count / stride, depth, stride).
typedef struct Lines {
    int64_t count, depth, stride;
} Lines;

// Along one axis of a shape, or along all the axes from `axis` on.
Lines lines_along(const Tensor *tensor, int axis);
Lines lines_from(const Tensor *tensor, int axis);

// The index of a line's first element.
int64_t line_start(Lines lines, int64_t line);

static inline bool lines_equal(Lines a, Lines b) {
    return a.count == b.count && a.depth == b.depth && a.stride == b.stride;
}

// A *panel* is this many lines, side by side.
enum { PANEL_LINES = 16 };

typedef struct Encoded {
    Encoding encoding;
    Lines lines;
    // By panel, word and line. A word has its first code in its low bits, but of 8 nibbles the four
    // low ones come first. Lines are filled up to whole words, and integer codes to whole blocks.
    const Tensor *codes;
    // float32, by panel, block and line; NULL for float codes. `zeros` may have one panel and
    // block.
    const Tensor *scales, *zeros;
    _Atomic(void *) sums; // see `encoded_sums`
} Encoded;

static inline const Encoded *tensor_encoded(const Tensor *tensor) {
    return tensor->derived ? tensor->derived->encoded : NULL;
}

// With all codes and scales 0. `zero` serves all blocks, unless it is NaN.
Encoded *encoded_new(Encoding encoding, Lines lines, float zero);

// Whether its encoding is valid, and its parts have the types and shapes for that.
bool encoded_is_valid(const Encoded *encoded);

// These fill a new one. `codes` has a line's `depth`.
void encoded_set_line(Encoded *encoded, int64_t line, const uint16_t *codes);
void encoded_set_block(Encoded *encoded, int64_t line, int64_t block, float scale, float zero);

// The sums of the int8 codes that each block of a product's data meets, as float32 by panel, block
// and line.
const Tensor *encoded_sums(const Encoded *encoded);

void decode_line(const Encoded *encoded, int64_t line, float *reals);

// Of a tensor of float32 or float16. An encoded one must have these very lines.
void read_line(const Tensor *tensor, Lines lines, int64_t line, float *reals);

size_t encoded_bytes(Encoding encoding, Lines lines);

// A constant of the type and shape of `like`.
const Tensor *tensor_from_encoded(const Encoded *encoded, const Tensor *like);

// Rounds a tensor of float32 or float16, which may be encoded. NULL if an element is not finite, or
// is too large for the codes; it is then put in `*misfit`.
const Tensor *tensor_encode(const Tensor *tensor, Encoding encoding, Lines lines, float *misfit);

// With its elements in memory. Any other tensor is returned as it is.
const Tensor *tensor_decode(const Tensor *tensor);

// The float32s for the bfloat16s whose bits a uint16 tensor has. A small one is not encoded.
const Tensor *tensor_from_bfloat16(const Tensor *bits);

// A weight with fewer elements is not worth encoding.
enum { LEAST_ENCODED_COUNT = 1024 };

// Whether the encoding saves at least a third of the tensor's bytes as float32.
bool is_worth_encoding(Encoding encoding, Lines lines);
