#include "kernel/pack.h"

#include "base/arithmetic.h"

#include <math.h>

// One of the layouts in which a constant has been asked for.
typedef struct Packed {
    PanelLayout layout;
    void *data;
    _Atomic(void *) next;
} Packed;

static inline void copy_strided(char *to, const char *from, int64_t count, int64_t stride,
                                size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * (int64_t)size, from + i * stride * (int64_t)size, size);
}

// Fills one panel of `columns`, and returns its end.
static char *pack_panel(char *to, const char *from, const PanelLayout *layout, int64_t columns,
                        size_t size) {
    int64_t last = layout->rank - 1, stride = layout->strides[last - 1];
    for (int64_t k = 0; k < layout->shape[last]; k++) {
        const char *row = from + k * layout->strides[last] * (int64_t)size;
        if (size == sizeof(float)) // a constant size makes each copy one move
            copy_strided(to, row, columns, stride, sizeof(float));
        else
            copy_strided(to, row, columns, stride, size);
        if (columns < layout->width)
            memset(to + columns * (int64_t)size, 0, (size_t)(layout->width - columns) * size);
        to += layout->width * (int64_t)size;
    }
    return to;
}

static char *pack_words(char *to, const char *from, const PanelLayout *layout, int64_t columns) {
    int64_t last = layout->rank - 1, depth = layout->shape[last], width = layout->width;
    int64_t stride = layout->strides[last - 1], bytes = divide_up(depth, 4) * 4 * width;
    memset(to, 0, (size_t)bytes);
    for (int64_t k = 0; k < depth; k++) {
        const char *row = from + k * layout->strides[last];
        char *word = to + k / 4 * 4 * width + k % 4;
        for (int64_t column = 0; column < columns; column++)
            word[4 * column] = row[column * stride];
    }
    return to + bytes;
}

static char *pack_from(char *to, const char *from, const PanelLayout *layout, int axis,
                       size_t size) {
    bool is_columns = axis == layout->rank - 2;
    for (int64_t i = 0; i < layout->shape[axis]; i += is_columns ? layout->width : 1) {
        const char *start = from + i * layout->strides[axis] * (int64_t)size;
        int64_t columns = smaller(layout->shape[axis] - i, layout->width);
        to = !is_columns           ? pack_from(to, start, layout, axis + 1, size)
             : layout->is_in_words ? pack_words(to, start, layout, columns)
                                   : pack_panel(to, start, layout, columns, size);
    }
    return to;
}

// Whether the words lie in the constant just as they are wanted.
static bool has_the_words(const Tensor *constant, const PanelLayout *layout) {
    bool is_so = layout->is_in_words && layout->width == 1 && !layout->offset &&
                 layout->shape[layout->rank - 1] % 4 == 0 && (uintptr_t)constant->data % 4 == 0;
    int64_t stride = 1;
    for (int64_t axis = layout->rank; axis-- > 0; stride *= layout->shape[axis])
        is_so &= layout->shape[axis] == 1 || layout->strides[axis] == stride;
    return is_so;
}

static void *pack(const Tensor *constant, const PanelLayout *layout) {
    if (has_the_words(constant, layout))
        return constant->data;
    size_t size = dtype_size(constant->dtype), bytes = size;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t step = axis == layout->rank - 2 ? layout->width : 1;
        step = axis == layout->rank - 1 && layout->is_in_words ? 4 : step;
        bytes *= (size_t)(divide_up(layout->shape[axis], step) * step);
    }
    char *data = allocate_aligned(bytes);
    pack_from(data, (const char *)constant->data + layout->offset * (int64_t)size, layout, 0, size);
    return data;
}

static void *test_finiteness(const Tensor *constant) {
    bool is_finite = true;
    for (int64_t i = 0; i < constant->count; i++)
        is_finite &= constant->dtype == DTYPE_FLOAT32
                         ? isfinite(((const float *)constant->data)[i]) != 0
                         : isfinite(((const double *)constant->data)[i]) != 0;
    return duplicate(&is_finite, sizeof is_finite);
}

typedef struct Request {
    const Tensor *constant;
    const PanelLayout *layout;
    Packed *packed;
} Request;

static void make_packed(void *context) {
    Request *request = context;
    void *data = request->layout->width ? pack(request->constant, request->layout)
                                        : test_finiteness(request->constant);
    request->packed = NEW_WITH(Packed, *request->layout, data, NULL);
}

bool is_packed(const Tensor *constant, const PanelLayout *layout) {
    for (const Packed *packed = constant->derived->packed; packed; packed = packed->next)
        if (memcmp(&packed->layout, layout, sizeof *layout) == 0)
            return true;
    return false;
}

void *packed_weights(const Tensor *constant, const PanelLayout *layout) {
    Request request = {constant, layout, NULL};
    for (const _Atomic(void *) *link = &constant->derived->packed;;) {
        const Packed *packed = *link;
        if (!packed && !request.packed)
            memory_uncounted(make_packed, &request);
        if (!packed) // another thread may fill the link first
            packed = memo_fill(link, request.packed);
        if (memcmp(&packed->layout, layout, sizeof *layout) == 0)
            return packed->data;
        link = &packed->next;
    }
}
