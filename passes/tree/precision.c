#include "passes/tree/precision.h"

// How many compound types one question may open.
enum { PART_LIMIT = 128 };

static bool same_outline(const Type *a, const Type *b) {
    return a->kind == b->kind && a->parts.count == b->parts.count;
}

static const Type *narrow_tensor(const Type *declared, const Type *a, const Type *b) {
    int rank = a->tensor.rank;
    bool is_unranked = declared->tensor.rank == RANK_UNKNOWN;
    if (rank == RANK_UNKNOWN || rank != b->tensor.rank ||
        (!is_unranked && rank != declared->tensor.rank))
        return declared;
    int64_t shape[RANK_LIMIT];
    bool is_narrower = is_unranked;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = a->tensor.dims[axis].size;
        shape[axis] = is_unranked ? SIZE_UNKNOWN : declared->tensor.dims[axis].size;
        if (shape[axis] < 0 && size >= 0 && size == b->tensor.dims[axis].size) {
            shape[axis] = size;
            is_narrower = true;
        }
    }
    return is_narrower ? type_tensor(declared->tensor.dtype, rank, shape) : declared;
}

static const Type *narrow(const Type *declared, const Type *a, const Type *b, int *fuel) {
    if (declared == a || declared == b || !same_outline(declared, a) || !same_outline(declared, b))
        return declared;
    if (declared->kind == TYPE_TENSOR)
        return narrow_tensor(declared, a, b);
    if (declared->kind != TYPE_TUPLE || --*fuel < 0)
        return declared;
    Types parts = {0};
    bool is_narrower = false;
    EACH(i, declared->parts) {
        PUSH(parts, narrow(declared->parts.items[i], a->parts.items[i], b->parts.items[i], fuel));
        is_narrower |= LAST(parts) != declared->parts.items[i];
    }
    return is_narrower ? type_tuple(parts) : declared;
}

const Type *type_narrow_to_both(const Type *declared, const Type *a, const Type *b) {
    return a && b ? narrow(declared, a, b, &(int){PART_LIMIT}) : declared;
}

const Type *type_narrow(const Type *declared, const Type *found) {
    return type_narrow_to_both(declared, found, found);
}

bool type_knows_more(const Type *type, const Type *other) {
    return type_narrow(other, type) != other;
}

// A named dimension in `to` compares sizes at run time, which no type makes needless.
static bool tensor_satisfies(const Type *from, const Type *to) {
    if (to->tensor.rank == RANK_UNKNOWN)
        return true;
    if (from->tensor.rank != to->tensor.rank)
        return false;
    for (int axis = 0; axis < to->tensor.rank; axis++) {
        Dim wanted = to->tensor.dims[axis];
        if (wanted.name || (wanted.size >= 0 && wanted.size != from->tensor.dims[axis].size))
            return false;
    }
    return true;
}

static bool satisfies(const Type *from, const Type *to, int *fuel) {
    if (!same_outline(from, to))
        return false;
    if (to->kind == TYPE_TENSOR)
        return tensor_satisfies(from, to);
    if (--*fuel < 0)
        return false;
    EACH(i, to->parts) {
        unsigned variance = type_part_variance(to, i);
        const Type *have = from->parts.items[i], *wanted = to->parts.items[i];
        if ((variance & VARIANCE_OUT) && !satisfies(have, wanted, fuel))
            return false;
        if ((variance & VARIANCE_IN) && !satisfies(wanted, have, fuel))
            return false;
    }
    return true;
}

bool type_satisfies(const Type *from, const Type *to) {
    return satisfies(from, to, &(int){PART_LIMIT});
}
