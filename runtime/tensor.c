#include "runtime/tensor.h"

#include "base/error.h"

#include <stdatomic.h>

Buffer *plain_buffer(Owner owner) {
    static Buffer buffers[] = {{.owner = OWNER_HOST},
                               {.owner = OWNER_STREAM},
                               {.owner = OWNER_HEAP},
                               {.owner = OWNER_CALL},
                               {.owner = OWNER_FILE}};
    return &buffers[owner];
}

enum { ALIGNED_FROM_BYTES = 1024 };

const char *shape_string(int rank, const int64_t *shape) {
    Text text = {0};
    text_add(&text, "(");
    for (int axis = 0; axis < rank; axis++) {
        text_add(&text, axis ? ", " : "");
        if (shape[axis] < 0)
            text_add(&text, "?");
        else
            text_format(&text, "%lld", (long long)shape[axis]);
    }
    text_add(&text, ")");
    return text_string(&text);
}

int64_t shape_count(DType dtype, int rank, const int64_t *shape) {
    if (rank > RANK_LIMIT)
        fail(NOWHERE, "a tensor of rank %d is past the limit of %d", rank, RANK_LIMIT);
    // The sizes of an empty tensor are bounded too, so that strides never overflow.
    int64_t count = 1, bytes = (int64_t)dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            fail(NOWHERE, "a tensor cannot have the negative size %lld", (long long)shape[axis]);
        if (shape[axis] &&
            (__builtin_mul_overflow(bytes, shape[axis], &bytes) || bytes > TENSOR_BYTE_LIMIT))
            fail(NOWHERE, "a tensor of shape %s and type %s is past the limit of %lld GiB",
                 shape_string(rank, shape), dtype_name(dtype),
                 (long long)(TENSOR_BYTE_LIMIT >> 30));
        count *= shape[axis];
    }
    return count;
}

static size_t header_bytes(int rank) { return sizeof(Tensor) + (size_t)rank * sizeof(int64_t); }

static Tensor *fill_header(Tensor *tensor, DType dtype, int rank, const int64_t *shape,
                           int64_t count) {
    int64_t *sizes = (int64_t *)(tensor + 1);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = shape[axis];
    *tensor = (Tensor){.dtype = dtype, .rank = rank, .count = count, .shape = sizes};
    return tensor;
}

static char *align_up(char *address, size_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

void *allocate_aligned(size_t bytes) {
    return align_up(allocate_data(bytes + TENSOR_ALIGNMENT), TENSOR_ALIGNMENT);
}

bool tensor_alike(const Tensor *a, const Tensor *b) {
    bool is_alike = a->dtype == b->dtype && a->rank == b->rank;
    for (int axis = 0; is_alike && axis < a->rank; axis++)
        is_alike = a->shape[axis] == b->shape[axis];
    return is_alike;
}

// Header and data share one block, which points to no other, so the collector need not scan it.
Tensor *tensor_new(DType dtype, int rank, const int64_t *shape) {
    int64_t count = shape_count(dtype, rank, shape);
    size_t bytes = (size_t)count * dtype_size(dtype);
    size_t alignment = bytes >= ALIGNED_FROM_BYTES ? TENSOR_ALIGNMENT : sizeof(int64_t);
    char *block = allocate_data(header_bytes(rank) + alignment - sizeof(int64_t) + bytes);
    Tensor *tensor = fill_header((Tensor *)block, dtype, rank, shape, count);
    tensor->data = align_up(block + header_bytes(rank), alignment);
    tensor->buffer = plain_buffer(memory_owner());
    return tensor;
}

Tensor *tensor_copy(const Tensor *tensor) {
    Tensor *copy = tensor_new(tensor->dtype, tensor->rank, tensor->shape);
    memcpy(copy->data, tensor->data, tensor_bytes(tensor));
    return copy;
}

Tensor *tensor_view(const Tensor *base, int64_t offset, int rank, const int64_t *shape) {
    int64_t count = shape_count(base->dtype, rank, shape);
    Tensor *view = fill_header(allocate(header_bytes(rank)), base->dtype, rank, shape, count);
    view->data =
        offset ? (char *)base->data + offset * (int64_t)dtype_size(base->dtype) : base->data;
    view->buffer = base->buffer;
    return view;
}

Tensor *tensor_over(Owner owner, const void *data, DType dtype, int rank, const int64_t *shape) {
    return tensor_view(&(Tensor){dtype, .data = (void *)data, .buffer = plain_buffer(owner)}, 0,
                       rank, shape);
}

Derived *derived_for(Constancy constancy) {
    return constancy ? NEW_WITH(Derived, .is_narrow = constancy == CONSTANT_NARROW) : NULL;
}

static bool is_narrow(const Tensor *tensor) {
    if (tensor->dtype != DTYPE_INT8 && tensor->dtype != DTYPE_UINT8)
        return false;
    int shift = tensor->dtype == DTYPE_INT8 ? 64 : 0;
    for (int64_t i = 0; i < tensor->count; i++)
        if ((uint8_t)(((const uint8_t *)tensor->data)[i] + shift) > 128)
            return false;
    return true;
}

const Tensor *tensor_as_constant(const Tensor *tensor) {
    if (tensor->derived)
        return tensor;
    Tensor *constant = tensor_view(tensor, 0, tensor->rank, tensor->shape);
    constant->derived = NEW_WITH(Derived, .is_narrow = is_narrow(tensor));
    if (tensor->buffer && tensor->buffer->owner == OWNER_CALL)
        constant->buffer = plain_buffer(OWNER_HEAP);
    return constant;
}

static bool claim(Buffer *buffer, char *from, size_t bytes) {
    return bytes <= (size_t)(buffer->end - from) &&
           atomic_compare_exchange_strong(&buffer->claimed, &from, from + bytes);
}

Tensor *tensor_append(const Tensor *head, int rank, const int64_t *shape) {
    Tensor *result = tensor_view(head, 0, rank, shape);
    size_t kept = tensor_bytes(head), bytes = tensor_bytes(result);
    // Only a tensor that was itself appended to in this run is likely to grow again.
    bool is_growing = head->buffer && head->buffer->end && !head->derived;
    if (is_growing && claim(head->buffer, (char *)head->data + kept, bytes - kept))
        return result;
    size_t capacity = is_growing ? bytes + kept : bytes;
    Buffer *buffer = allocate_data(sizeof(Buffer) + TENSOR_ALIGNMENT + capacity);
    char *data = align_up((char *)(buffer + 1), TENSOR_ALIGNMENT);
    *buffer = (Buffer){memory_owner(), data + bytes, data + capacity};
    result->data = memcpy(data, head->data, kept);
    result->buffer = buffer;
    return result;
}

const Tensor *tensor_shorten(const Tensor *tensor, int64_t rows) {
    enum { NEGLIGIBLE_BYTES = 1 << 10 };
    int64_t shape[RANK_LIMIT];
    memcpy(shape, tensor->shape, tensor->rank * sizeof *shape);
    shape[0] = rows;
    Tensor *head = tensor_view(tensor, 0, tensor->rank, shape);
    char *claimed = (char *)tensor->data + tensor_bytes(tensor);
    atomic_compare_exchange_strong(&tensor->buffer->claimed, &claimed,
                                   (char *)head->data + tensor_bytes(head));
    if (tensor_bytes(tensor) <= 4 * tensor_bytes(head) + NEGLIGIBLE_BYTES)
        return head;
    head->buffer = plain_buffer(tensor->buffer->owner); // so that it moves out of all that room
    return tensor_append(head, head->rank, shape);
}

Tensor *tensor_for_rows(const Tensor *row, int64_t count) {
    int64_t shape[RANK_LIMIT + 1] = {count};
    for (int axis = 0; axis < row->rank; axis++)
        shape[1 + axis] = row->shape[axis];
    return tensor_new(row->dtype, 1 + row->rank, shape);
}

void tensor_set_row(Tensor *rows, int64_t index, const Tensor *row) {
    if (row->dtype != rows->dtype || row->count * rows->shape[0] != rows->count)
        UNREACHABLE();
    memcpy((char *)rows->data + (size_t)index * tensor_bytes(row), row->data, tensor_bytes(row));
}
