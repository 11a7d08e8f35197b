// Where unknown sizes come from. A loop of no iterations has no item to take the shape of its
// stacked output from, so it traces the sizes of its body's output back to values before the loop.
#include "frontend/importer.h"

typedef struct SizeOrigin {
    const Wire *wire; // the first that has the size, on `axis`
    int axis;
    Ints sources; // the sizes that were broadcast to give it
} SizeOrigin;

static SizeOrigin *origin_of(const Importer *importer, int64_t size) {
    return importer->origins.items[SIZE_UNKNOWN - 1 - size];
}

int64_t new_size(Importer *importer) {
    PUSH(importer->origins, NEW(SizeOrigin));
    return latest_size(importer);
}

int64_t latest_size(const Importer *importer) {
    return SIZE_UNKNOWN - (int64_t)importer->origins.count;
}

void note_sizes(Importer *importer, const Wire *wire) {
    for (int axis = 0; axis < wire->rank; axis++) {
        if (wire->shape[axis] >= SIZE_UNKNOWN)
            continue;
        SizeOrigin *origin = origin_of(importer, wire->shape[axis]);
        if (!origin->wire)
            origin->wire = wire, origin->axis = axis;
    }
}

void add_size_source(Importer *importer, int64_t size, int64_t source) {
    if (size < SIZE_UNKNOWN && source != SIZE_UNKNOWN && source != size)
        PUSH(origin_of(importer, size)->sources, source);
}

const int64_t *broadcast_sizes(Importer *importer, const Wire *result, Wires operands) {
    if (result->rank <= 0)
        return result->shape;
    int64_t *shape = duplicate(result->shape, result->rank * sizeof *shape);
    for (int axis = 0; axis < result->rank; axis++) {
        if (shape[axis] != SIZE_UNKNOWN)
            continue;
        shape[axis] = new_size(importer);
        EACH(i, operands) {
            int aligned = axis - result->rank + operands.items[i]->rank;
            if (aligned >= 0)
                add_size_source(importer, shape[axis], operands.items[i]->shape[aligned]);
        }
    }
    return shape;
}

const char *traced_size(Conversion *node, int64_t size, int64_t latest_in_scope) {
    const char *traced = NULL;
    Map seen = {0};
    Ints pending = {0};
    PUSH(pending, size);
    while (pending.count) {
        size = POP(pending);
        const SizeOrigin *origin = size < SIZE_UNKNOWN ? origin_of(node->importer, size) : NULL;
        if (size == SIZE_UNKNOWN || (origin && map_get_address(&seen, origin)))
            continue;
        if (origin)
            map_set_address(&seen, origin, origin);
        if (origin && (size < latest_in_scope || !origin->wire)) {
            EACH(i, origin->sources)
                PUSH(pending, origin->sources.items[i]);
            continue;
        }
        const char *next = origin ? size_hole(node, origin->wire, origin->axis)
                                  : int_hole(node, DTYPE_INT64, size);
        traced =
            traced ? emit(node, "where(%s == 1i64, %s, %s)", traced, next, traced)->hole : next;
    }
    return traced;
}
