// Where unknown sizes come from. A loop of no iterations has no item to take the shape of its
// stacked output from, so it traces the sizes of its body's output back to values before the loop.
#include "frontend/importer.h"

typedef struct SizeOrigin {
    const Wire *wire; // the first that has the size, on `axis`
    int axis;
    Ints sources; // the sizes that were broadcast to give it
} SizeOrigin;

// NULL unless the size is a symbol by itself.
static SizeOrigin *origin_of(const Importer *importer, Size size) {
    int64_t symbol = size_terms(size).symbol;
    return symbol && size == size_symbol(symbol) ? importer->origins.items[symbol - 1] : NULL;
}

Size new_size(Importer *importer) {
    PUSH(importer->origins, NEW(SizeOrigin));
    return size_symbol(latest_symbol(importer));
}

int64_t latest_symbol(const Importer *importer) { return (int64_t)importer->origins.count; }

void note_sizes(Importer *importer, const Wire *wire) {
    for (int axis = 0; axis < wire->rank; axis++) {
        SizeOrigin *origin = origin_of(importer, wire->shape[axis]);
        if (origin && !origin->wire)
            origin->wire = wire, origin->axis = axis;
    }
}

void add_size_source(Importer *importer, int64_t size, int64_t source) {
    SizeOrigin *origin = origin_of(importer, size);
    if (origin && source != SIZE_UNKNOWN && source != size)
        PUSH(origin->sources, source);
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

static const char *traced_multiple(Conversion *node, SizeTerms terms, int64_t latest_in_scope) {
    const char *symbol = traced_size(node, size_symbol(terms.symbol), latest_in_scope);
    return symbol ? emit(node, "%s * %lldi64 + %lldi64", symbol, (long long)terms.factor,
                         (long long)terms.constant)
                        ->hole
                  : NULL;
}

const char *traced_size(Conversion *node, int64_t size, int64_t latest_in_scope) {
    const char *traced = NULL;
    Map seen = {0};
    Ints pending = {0};
    PUSH(pending, size);
    while (pending.count) {
        size = POP(pending);
        SizeTerms terms = size_terms(size);
        const SizeOrigin *origin = origin_of(node->importer, size);
        if (size == SIZE_UNKNOWN || (origin && !map_add_address(&seen, origin)))
            continue;
        bool is_in_scope = terms.symbol <= latest_in_scope;
        if (origin && (!is_in_scope || !origin->wire)) {
            PUSH_ALL(pending, origin->sources);
            continue;
        }
        const char *next = origin        ? size_hole(node, origin->wire, origin->axis)
                           : size >= 0   ? int_hole(node, DTYPE_INT64, size)
                           : is_in_scope ? traced_multiple(node, terms, latest_in_scope)
                                         : NULL;
        if (!next)
            continue;
        traced =
            traced ? emit(node, "where(%s == 1i64, %s, %s)", traced, next, traced)->hole : next;
    }
    return traced;
}
