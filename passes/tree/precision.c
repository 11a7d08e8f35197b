#include "passes/tree/precision.h"

#include "lang/dimension.h"

// How many compound types one question may open.
enum { PART_LIMIT = 128 };

static bool same_outline(const Type *a, const Type *b) {
    return a->kind == b->kind && a->parts.count == b->parts.count;
}

static const Type *with_symbols(const Type *type, Symbols *symbols, int *fuel) {
    Type *copy = NULL;
    Dim *dims = NULL;
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        Size size = type->tensor.dims[axis].size;
        if (size >= 0 || size_terms(size).symbol > symbols->stale)
            continue;
        if (!dims) {
            copy = duplicate(type, sizeof *type);
            copy->tensor.dims = dims =
                duplicate(type->tensor.dims, type->tensor.rank * sizeof *dims);
        }
        dims[axis].size = size_symbol(++symbols->count);
    }
    if (type->kind != TYPE_TUPLE || --*fuel < 0)
        return copy ? copy : type;
    Types parts = {0};
    int64_t before = symbols->count;
    EACH(i, type->parts)
        PUSH(parts, with_symbols(type->parts.items[i], symbols, fuel));
    return symbols->count > before ? type_tuple(parts) : type;
}

const Type *type_with_symbols(const Type *type, Symbols *symbols) {
    return with_symbols(type, symbols, &(int){PART_LIMIT});
}

static const Type *narrow_tensor(const Type *declared, const Type *a, const Type *b) {
    int rank = a->tensor.rank;
    bool is_unranked = declared->tensor.rank == RANK_UNKNOWN;
    if (rank == RANK_UNKNOWN || rank != b->tensor.rank ||
        (!is_unranked && rank != declared->tensor.rank))
        return declared;
    int64_t shape[RANK_LIMIT];
    bool is_narrower = is_unranked, is_like_a = true;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = a->tensor.dims[axis].size;
        shape[axis] = is_unranked ? SIZE_UNKNOWN : declared->tensor.dims[axis].size;
        if (shape[axis] < 0 && size != SIZE_UNKNOWN && size == b->tensor.dims[axis].size) {
            is_narrower |= shape[axis] != size;
            shape[axis] = size;
        }
        is_like_a &= shape[axis] == size;
    }
    return !is_narrower ? declared
           : is_like_a  ? a
                        : type_tensor(declared->tensor.dtype, rank, shape);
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

// `names` is NULL inside functions and data, where a check meets any number of tensors.
static bool tensor_satisfies(const Type *from, const Type *to, NamedSizes *names) {
    if (to->tensor.rank == RANK_UNKNOWN)
        return true;
    if (from->tensor.rank != to->tensor.rank)
        return false;
    Size shape[RANK_LIMIT];
    for (int axis = 0; axis < to->tensor.rank; axis++) {
        if (to->tensor.dims[axis].name && !names)
            return false;
        shape[axis] = from->tensor.dims[axis].size;
    }
    return misfit_axis(names, to, shape) < 0;
}

static bool satisfies(const Type *from, const Type *to, NamedSizes *names, int *fuel) {
    if (!same_outline(from, to))
        return false;
    if (to->kind == TYPE_TENSOR)
        return tensor_satisfies(from, to, names);
    if (--*fuel < 0)
        return false;
    names = to->kind == TYPE_TUPLE ? names : NULL;
    EACH(i, to->parts) {
        unsigned variance = type_part_variance(to, i);
        const Type *have = from->parts.items[i], *wanted = to->parts.items[i];
        if ((variance & VARIANCE_OUT) && !satisfies(have, wanted, names, fuel))
            return false;
        if ((variance & VARIANCE_IN) && !satisfies(wanted, have, names, fuel))
            return false;
    }
    return true;
}

bool type_satisfies(const Type *from, const Type *to) {
    return satisfies(from, to, &(NamedSizes){0}, &(int){PART_LIMIT});
}
