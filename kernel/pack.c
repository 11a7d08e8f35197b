#include "kernel/pack.h"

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

// Fills one panel and returns its end.
static char *pack_panel(char *to, const char *from, const PanelLayout *layout, int64_t columns,
                        size_t size) {
    for (int64_t k = 0; k < layout->depth; k++) {
        const char *row = from + k * layout->depth_stride * (int64_t)size;
        if (size == sizeof(float)) // a constant size makes each copy one move
            copy_strided(to, row, columns, layout->column_stride, sizeof(float));
        else
            copy_strided(to, row, columns, layout->column_stride, size);
        to += layout->width * (int64_t)size;
    }
    return to;
}

static void *pack(const Tensor *constant, const PanelLayout *layout) {
    size_t size = dtype_size(constant->dtype);
    int64_t width = layout->width, panels = (layout->columns + width - 1) / width;
    size_t bytes = (size_t)(layout->batches * panels * layout->depth * width) * size;
    char *data = allocate_aligned(bytes);
    char *to = memset(data, 0, bytes);
    for (int64_t batch = 0; batch < layout->batches; batch++) {
        for (int64_t column = 0; column < layout->columns; column += width) {
            int64_t left = layout->columns - column;
            int64_t start =
                layout->offset + batch * layout->batch_stride + column * layout->column_stride;
            to = pack_panel(to, (const char *)constant->data + start * (int64_t)size, layout,
                            left < width ? left : width, size);
        }
    }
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
