// What reference kernels are written with: reading elements of any type, and walking several
// strided arrays in step. Strides and offsets count elements.
#pragma once

#include "ops/family.h"

// A uint64 too large for the result becomes INT64_MAX, which is out of range for everything.
static inline int64_t integer_at(const Tensor *tensor, int64_t index) {
    if (tensor->dtype == DTYPE_INT32)
        return ((const int32_t *)tensor->data)[index];
    int64_t integer = tensor_element(tensor, index).integer;
    return tensor->dtype == DTYPE_UINT64 && integer < 0 ? INT64_MAX : integer;
}

static inline double real_at(const Tensor *tensor, int64_t index) {
    if (tensor->dtype == DTYPE_FLOAT32)
        return ((const float *)tensor->data)[index];
    return element_to_double(tensor->dtype, tensor_element(tensor, index));
}

static inline Element converted_at(const Tensor *tensor, int64_t index, DType dtype) {
    return element_convert(tensor_element(tensor, index), tensor->dtype, dtype);
}

static inline bool is_true_at(const Tensor *tensor, int64_t index) {
    return converted_at(tensor, index, DTYPE_BOOL).integer;
}

static inline void set_element(Tensor *tensor, int64_t index, Element element) {
    element_store(tensor->dtype, tensor->data, index, element);
}

static inline void set_real(Tensor *tensor, int64_t index, double real) {
    if (tensor->dtype == DTYPE_FLOAT32)
        ((float *)tensor->data)[index] = (float)real;
    else
        set_element(tensor, index, element_from_double(tensor->dtype, real));
}

// Stores a position or a size, and rejects one that an integer type cannot hold.
void set_position(const Call *call, Tensor *tensor, int64_t index, int64_t position);

// An index into an axis of `size`, where a negative one counts from the end.
int64_t resolve_index(const Call *call, int64_t index, int axis, int64_t size);
_Noreturn void reject_index(const Call *call, int64_t index, int axis, int64_t size);

// A key that orders elements as their values do, with NaN above all others.
#define NAN_KEY UINT64_MAX
uint64_t order_key(const Tensor *tensor, int64_t index);

// A kernel's working memory, which is a local variable so that small work allocates nothing.
typedef struct Room {
    _Alignas(16) char bytes[16 << 10];
} Room;

// That many bytes, which may hold no pointers: the room's if they fit, or else new ones.
static inline void *room_for(Room *room, size_t bytes) {
    return bytes <= sizeof room->bytes ? room->bytes : allocate_data(bytes);
}

// The widest type of the same class, in which long sums and products are kept.
DType accumulator_dtype(DType dtype);

// A scalar that reads `*element`.
static inline Tensor scalar_tensor(DType dtype, const Element *element) {
    return (Tensor){.dtype = dtype, .count = 1, .data = (void *)element};
}

// A tensor seen as (outer, size, inner) around one axis. A *lane* is one vector along that axis.
typedef struct Lanes {
    int64_t outer, size, inner;
} Lanes;

Lanes lanes_along(const Tensor *tensor, int axis);
static inline int64_t lane_count(Lanes lanes) { return lanes.outer * lanes.inner; }
static inline int64_t lane_start(Lanes lanes, int64_t lane) {
    return lane / lanes.inner * lanes.size * lanes.inner + lane % lanes.inner;
}

// Where the elements of some shape lie in an array.
typedef struct Layout {
    int64_t offset;
    int64_t strides[RANK_LIMIT];
} Layout;

// A tensor's elements when it is broadcast to `rank` axes. An axis of size 1 has stride 0.
Layout layout_of(const Tensor *tensor, int rank);

enum { WALK_ARRAYS = 4 };

typedef struct WalkAxis {
    int64_t size, position;
    int64_t strides[WALK_ARRAYS];
} WalkAxis;

// Visits the points of a shape in row-major order, a run at a time, with an offset into each of up
// to WALK_ARRAYS arrays. Axes that all arrays cross evenly are merged, so runs are as long as they
// can be. An empty shape has one run of size 0.
//
//     do
//         for (int64_t i = 0; i < walk.run.size; i++)
//             use(walk_offset(&walk, 0, i));
//     while (walk_next(&walk));
typedef struct Walk {
    WalkAxis run;
    int64_t offsets[WALK_ARRAYS];
    int outer_count;
    WalkAxis outer[2 * RANK_LIMIT];
} Walk;

// Starts a walk of one point. Axes are then added from the outermost.
void walk_start(Walk *walk);
void walk_add(Walk *walk, WalkAxis axis);

// Starts a walk over `sizes`, through one array for each layout.
void walk_over(Walk *walk, int rank, const int64_t *sizes, size_t arrays, const Layout *layouts);

// Moves to the next run. After the last it returns false, and is back at the first.
bool walk_next(Walk *walk);

static inline int64_t walk_offset(const Walk *walk, int array, int64_t step) {
    return walk->offsets[array] + step * walk->run.strides[array];
}

// Copies along a walk through two arrays: `to` is number 0, and `from` number 1.
void copy_along(Walk *walk, Tensor *to, const Tensor *from);

// Fills all of `to` from the elements that `layout` picks in `from`.
void copy_layout(Tensor *to, const Tensor *from, Layout layout);

// The same as a view, if those elements lie side by side; else NULL.
const Tensor *share_layout(const Tensor *wanted, const Tensor *from, Layout layout);

void copy_run(Tensor *to, int64_t to_offset, const Tensor *from, int64_t offset, int64_t count);
void fill_elements(Tensor *tensor, Element element);

// `copy_run` of one element, without a call, for a tensor whose elements are *words* of 4 bytes.
static inline bool has_words(const Tensor *tensor) { return dtype_size(tensor->dtype) == 4; }
static inline void copy_word(Tensor *to, int64_t to_offset, const Tensor *from, int64_t offset) {
    memcpy((char *)to->data + 4 * to_offset, (const char *)from->data + 4 * offset, 4);
}

// Applies `op` to `a` and `b`, broadcast to the shape of `result`, which may be one of them.
void apply_broadcast(ScalarOp op, const Tensor *a, const Tensor *b, Tensor *result);

// `compute` and `share` of an operator that gives its first operand's elements in their order.
void compute_same_elements(const Call *call, Tensor *result);
const Tensor *share_same_elements(const Call *call, const Tensor *wanted);

// `compute` of a write: a copy of the first operand, and the row's `update` on that.
void compute_updated(const Call *call, Tensor *result);

// Puts a run of elements of `from` into `to`, each joined with the old one by `merge` unless that
// is SCALAR_NONE. `run` has their number and both strides, as a walk's does.
void merge_run(ScalarOp merge, Tensor *to, int64_t to_offset, const Tensor *from, int64_t offset,
               const WalkAxis *run);
