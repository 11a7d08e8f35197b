// Tensors: dense, row-major, and never changed once their maker has handed them on.
#pragma once

#include "base/memory.h"
#include "runtime/dtype.h"

enum { RANK_LIMIT = 16, TENSOR_ALIGNMENT = 64 };
#define TENSOR_BYTE_LIMIT ((int64_t)1 << 34)

// The storage behind a tensor's data, which its views share. Most tensors point to their owner's
// `plain_buffer`. Only storage with a state of its own has its own record: so far, that which
// `tensor_append` has left room in. Every tensor that shows the storage keeps that record alive.
typedef struct Buffer {
    Owner owner;
    _Atomic(char *) claimed; // the room from here to `end` is free; both are NULL if there is none
    char *end;
} Buffer;

Buffer *plain_buffer(Owner owner);

typedef struct Tensor {
    DType dtype;
    int rank;
    int64_t count; // of elements
    const int64_t *shape;
    void *data;     // aligned to the element only, since it may lie inside another tensor's
    Buffer *buffer; // NULL in a header that only describes, or that shows a local variable
    struct Derived *derived; // NULL unless the tensor is a constant of the program
} Tensor;

// What is computed once for a constant, such as weights packed for a kernel (kernel/pack.h).
typedef struct Derived {
    _Atomic(void *) packed;
    const struct Encoded *encoded; // NULL unless it is encoded: runtime/encoding.h
    bool is_narrow;                // its bytes are int8s from -64 to 64, or uint8s up to 128
} Derived;

// What a kernel that is planned for a tensor may rely on.
typedef enum Constancy { CONSTANT_NOT, CONSTANT_ANY, CONSTANT_NARROW } Constancy;

static inline Constancy tensor_constancy(const Tensor *tensor) {
    return !tensor->derived ? CONSTANT_NOT : (Constancy)(CONSTANT_ANY + tensor->derived->is_narrow);
}

// For a header that stands for such a tensor.
Derived *derived_for(Constancy constancy);

// Whether the data may change or vanish once the current call or push is over.
static inline bool tensor_is_borrowed(const Tensor *tensor) {
    return !tensor->buffer || tensor->buffer->owner == OWNER_HOST ||
           tensor->buffer->owner == OWNER_STREAM;
}

// The number of elements. Fails on a negative size, or past the limits on rank and bytes.
int64_t shape_count(DType dtype, int rank, const int64_t *shape);

// "(2, ?, 3)": a negative size prints as `?`.
const char *shape_string(int rank, const int64_t *shape);

// The elements are not set. Data of a kilobyte or more is aligned to TENSOR_ALIGNMENT.
Tensor *tensor_new(DType dtype, int rank, const int64_t *shape);

Tensor *tensor_copy(const Tensor *tensor);

// Shows elements that are in memory already.
Tensor *tensor_over(Owner owner, const void *data, DType dtype, int rank, const int64_t *shape);

// Shares the elements of `base` that start at `offset`.
Tensor *tensor_view(const Tensor *base, int64_t offset, int rank, const int64_t *shape);

// The same tensor, marked as a constant.
const Tensor *tensor_as_constant(const Tensor *tensor);

// A tensor of a larger `shape` whose first elements are those of `head`; the rest are not set.
// Appending again and again to the latest result takes time in proportion to what is appended: it
// claims room behind `head`'s data, which no older tensor can see.
Tensor *tensor_append(const Tensor *head, int rank, const int64_t *shape);

// The first `rows` of what `tensor_append` has just given, whose other rows become room again.
const Tensor *tensor_shorten(const Tensor *tensor, int64_t rows);

// A tensor for `count` rows like `row`, along a new first axis. The elements are not set.
Tensor *tensor_for_rows(const Tensor *row, int64_t count);
void tensor_set_row(Tensor *rows, int64_t index, const Tensor *row);

// Whether the two have one element type and one shape.
bool tensor_alike(const Tensor *a, const Tensor *b);

// Memory like that of `allocate_data`, aligned to TENSOR_ALIGNMENT.
void *allocate_aligned(size_t bytes);

static inline size_t tensor_bytes(const Tensor *tensor) {
    return (size_t)tensor->count * dtype_size(tensor->dtype);
}

static inline Element tensor_element(const Tensor *tensor, int64_t index) {
    return element_load(tensor->dtype, tensor->data, index);
}
