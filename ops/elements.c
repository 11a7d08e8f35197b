#include "ops/elements.h"

#include "base/arithmetic.h"

#include <math.h>

void set_position(const Call *call, Tensor *tensor, int64_t index, int64_t position) {
    Element element = element_from_integer(tensor->dtype, position);
    if (!dtype_is_float(tensor->dtype) && element.integer != position)
        reject(call, "%lld does not fit in %s", (long long)position, dtype_name(tensor->dtype));
    set_element(tensor, index, element);
}

void reject_index(const Call *call, int64_t index, int axis, int64_t size) {
    reject(call, "index %lld is out of range for axis %d, which has size %lld", (long long)index,
           axis, (long long)size);
}

int64_t resolve_index(const Call *call, int64_t index, int axis, int64_t size) {
    if (index < -size || index >= size)
        reject_index(call, index, axis, size);
    return index < 0 ? index + size : index;
}

uint64_t order_key(const Tensor *tensor, int64_t index) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (!dtype_is_float(tensor->dtype)) {
        uint64_t bits = tensor_element(tensor, index).integer;
        return dtype_class(tensor->dtype) == CLASS_SIGNED ? bits ^ sign : bits;
    }
    Element real = {.float64 = real_at(tensor, index) + 0.0}; // adding zero turns -0 into 0
    uint64_t bits = real.integer;
    return isnan(real.float64) ? NAN_KEY : bits & sign ? ~bits : bits | sign;
}

DType accumulator_dtype(DType dtype) {
    switch (dtype_class(dtype)) {
    case CLASS_BOOL: return DTYPE_BOOL;
    case CLASS_SIGNED: return DTYPE_INT64;
    case CLASS_UNSIGNED: return DTYPE_UINT64;
    case CLASS_FLOAT: return DTYPE_FLOAT64;
    }
    UNREACHABLE();
}

Lanes lanes_along(const Tensor *tensor, int axis) {
    Lanes lanes = {1, tensor->shape[axis], 1};
    for (int other = 0; other < axis; other++)
        lanes.outer *= tensor->shape[other];
    for (int other = axis + 1; other < tensor->rank; other++)
        lanes.inner *= tensor->shape[other];
    return lanes;
}

Layout layout_of(const Tensor *tensor, int rank) {
    Layout layout = {0};
    int64_t stride = 1;
    for (int back = 1; back <= tensor->rank; back++) {
        int64_t size = tensor->shape[tensor->rank - back];
        layout.strides[rank - back] = size == 1 ? 0 : stride;
        stride *= size;
    }
    return layout;
}

void walk_start(Walk *walk) {
    walk->run = (WalkAxis){.size = 1};
    memset(walk->offsets, 0, sizeof walk->offsets);
    walk->outer_count = 0;
}

static bool continues(const WalkAxis *outer, const WalkAxis *inner) {
    for (int array = 0; array < WALK_ARRAYS; array++)
        if (outer->strides[array] != inner->strides[array] * inner->size)
            return false;
    return true;
}

void walk_add(Walk *walk, WalkAxis axis) {
    if (axis.size == 1 || walk->run.size == 0)
        return;
    if (axis.size == 0)
        walk->outer_count = 0;
    else if (walk->run.size == 1 || continues(&walk->run, &axis))
        axis.size *= walk->run.size;
    else
        walk->outer[walk->outer_count++] = walk->run;
    walk->run = axis;
}

void walk_over(Walk *walk, int rank, const int64_t *sizes, size_t arrays, const Layout *layouts) {
    walk_start(walk);
    for (size_t array = 0; array < arrays; array++)
        walk->offsets[array] = layouts[array].offset;
    for (int axis = 0; axis < rank; axis++) {
        WalkAxis next = {.size = sizes[axis]};
        for (size_t array = 0; array < arrays; array++)
            next.strides[array] = layouts[array].strides[axis];
        walk_add(walk, next);
    }
}

bool walk_next(Walk *walk) {
    for (int i = walk->outer_count - 1; i >= 0; i--) {
        WalkAxis *axis = &walk->outer[i];
        int64_t move = axis->position + 1 < axis->size ? 1 : -axis->position;
        axis->position += move;
        for (int array = 0; array < WALK_ARRAYS; array++)
            walk->offsets[array] += move * axis->strides[array];
        if (axis->position)
            return true;
    }
    return false;
}

// Inlined for each constant `size`, which turns the memcpy into a move.
static inline void copy_spaced(const Walk *walk, char *to, const char *from, int64_t size) {
    WalkAxis run = walk->run;
    to += walk->offsets[0] * size;
    from += walk->offsets[1] * size;
    if (run.strides[0] == 1 && run.strides[1] == 1)
        memcpy(to, from, run.size * size);
    else
        for (int64_t i = 0; i < run.size; i++)
            memcpy(to + i * run.strides[0] * size, from + i * run.strides[1] * size, size);
}

void copy_along(Walk *walk, Tensor *to, const Tensor *from) {
    if (walk->run.size == 0)
        return;
    size_t size = dtype_size(to->dtype);
    do {
        if (size == 4)
            copy_spaced(walk, to->data, from->data, 4);
        else if (size == 8)
            copy_spaced(walk, to->data, from->data, 8);
        else if (size == 2)
            copy_spaced(walk, to->data, from->data, 2);
        else
            copy_spaced(walk, to->data, from->data, 1);
    } while (walk_next(walk));
}

void copy_layout(Tensor *to, const Tensor *from, Layout layout) {
    Walk walk;
    walk_over(&walk, to->rank, to->shape, 2, (Layout[]){layout_of(to, to->rank), layout});
    copy_along(&walk, to, from);
}

const Tensor *share_layout(const Tensor *wanted, const Tensor *from, Layout layout) {
    int64_t stride = 1;
    for (int axis = wanted->rank - 1; axis >= 0; stride *= wanted->shape[axis--])
        if (wanted->shape[axis] != 1 && layout.strides[axis] != stride)
            return NULL;
    return tensor_view(from, layout.offset, wanted->rank, wanted->shape);
}

void copy_run(Tensor *to, int64_t to_offset, const Tensor *from, int64_t offset, int64_t count) {
    size_t size = dtype_size(to->dtype);
    memcpy((char *)to->data + to_offset * size, (const char *)from->data + offset * size,
           count * size);
}

// It copies from the first elements, but from no more than stay in the nearest cache.
void fill_elements(Tensor *tensor, Element element) {
    enum { SOURCE_BYTES = 2 << 10 };
    int64_t most = SOURCE_BYTES / (int64_t)dtype_size(tensor->dtype);
    set_element(tensor, 0, element);
    for (int64_t done = 1, count; done < tensor->count; done += count) {
        count = smaller(smaller(done, most), tensor->count - done);
        copy_run(tensor, done, tensor, 0, count);
    }
}

static void apply_float32_run(ScalarOp op, const Walk *walk, float *out, const float *a,
                              const float *b) {
    int64_t count = walk->run.size, a_step = walk->run.strides[1], b_step = walk->run.strides[2];
    out += walk->offsets[0];
    a += walk->offsets[1];
    b += walk->offsets[2];
    if (op == SCALAR_ADD)
        for (int64_t i = 0; i < count; i++)
            out[i] = a[i * a_step] + b[i * b_step];
    else if (op == SCALAR_SUBTRACT)
        for (int64_t i = 0; i < count; i++)
            out[i] = a[i * a_step] - b[i * b_step];
    else if (op == SCALAR_MULTIPLY)
        for (int64_t i = 0; i < count; i++)
            out[i] = a[i * a_step] * b[i * b_step];
    else
        for (int64_t i = 0; i < count; i++)
            out[i] = scalar_apply_float32(op, a[i * a_step], b[i * b_step]);
}

static void apply_run(ScalarOp op, const Walk *walk, Tensor *result, const Tensor *a,
                      const Tensor *b) {
    for (int64_t i = 0; i < walk->run.size; i++)
        set_element(result, walk_offset(walk, 0, i),
                    scalar_apply(op, a->dtype, tensor_element(a, walk_offset(walk, 1, i)),
                                 tensor_element(b, walk_offset(walk, 2, i))));
}

void apply_broadcast(ScalarOp op, const Tensor *a, const Tensor *b, Tensor *result) {
    int rank = result->rank;
    Walk walk;
    walk_over(&walk, rank, result->shape, 3,
              (Layout[]){layout_of(result, rank), layout_of(a, rank), layout_of(b, rank)});
    do {
        if (result->dtype == DTYPE_FLOAT32)
            apply_float32_run(op, &walk, result->data, a->data, b->data);
        else
            apply_run(op, &walk, result, a, b);
    } while (walk_next(&walk));
}

void compute_same_elements(const Call *call, Tensor *result) {
    copy_run(result, 0, call->operands[0], 0, result->count);
}

const Tensor *share_same_elements(const Call *call, const Tensor *wanted) {
    return tensor_view(call->operands[0], 0, wanted->rank, wanted->shape);
}

void compute_updated(const Call *call, Tensor *result) {
    compute_same_elements(call, result);
    call->row->update(call, result);
}

// In blocks of a known length, which the compiler turns into vector instructions.
static void add_floats(float *restrict to, const float *restrict from, int64_t count) {
    enum { BLOCK = 8 };
    int64_t done = 0;
    for (; done + BLOCK <= count; done += BLOCK)
        for (int i = 0; i < BLOCK; i++)
            to[done + i] += from[done + i];
    for (; done < count; done++)
        to[done] += from[done];
}

void merge_run(ScalarOp merge, Tensor *to, int64_t to_offset, const Tensor *from, int64_t offset,
               const WalkAxis *run) {
    bool is_adjacent = run->strides[0] == 1 && run->strides[1] == 1;
    if (is_adjacent && merge == SCALAR_NONE) {
        copy_run(to, to_offset, from, offset, run->size);
    } else if (is_adjacent && merge == SCALAR_ADD && to->dtype == DTYPE_FLOAT32) {
        add_floats((float *)to->data + to_offset, (const float *)from->data + offset, run->size);
    } else {
        for (int64_t i = 0; i < run->size; i++, to_offset += run->strides[0]) {
            Element element = tensor_element(from, offset + i * run->strides[1]);
            set_element(to, to_offset,
                        merge
                            ? scalar_apply(merge, to->dtype, tensor_element(to, to_offset), element)
                            : element);
        }
    }
}
