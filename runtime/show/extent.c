#include "runtime/show/extent.h"

#include "base/error.h"
#include "runtime/list.h"

typedef struct Extent {
    const char *format;
    int64_t parts, elements;
} Extent;

static int64_t padded_count(const Tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis] ? tensor->shape[axis] : 1;
    return count;
}

static void measure(Extent *extent, Value value, int depth) {
    guard_stack(NOWHERE);
    if (depth > VALUE_DEPTH_LIMIT)
        fail(NOWHERE, "cannot write the value as %s: it is nested deeper than the limit of %d",
             extent->format, VALUE_DEPTH_LIMIT);
    if (++extent->parts > VALUE_PART_LIMIT)
        fail(NOWHERE, "cannot write the value as %s: it has more parts than the limit of %d",
             extent->format, VALUE_PART_LIMIT);
    switch (value.kind) {
    case VALUE_SCALAR: extent->elements++; break;
    case VALUE_TENSOR: extent->elements += padded_count(value.tensor); break;
    case VALUE_TUPLE:
    case VALUE_DATA:
        for (size_t i = 0; i < value_field_count(value); i++)
            measure(extent, value_fields(value)[i], depth + 1);
        break;
    case VALUE_LIST:
        for (const List *rest = value.list; rest; rest = list_tail(rest))
            measure(extent, list_head(rest), depth + 1);
        break;
    case VALUE_CLOSURE:
    case VALUE_REF:
        fail(NOWHERE, "cannot write the value as %s: it %s a %s", extent->format,
             depth ? "holds" : "is", value.kind == VALUE_REF ? "reference" : "function");
    }
}

int64_t value_require_writable(Value value, const char *format) {
    Extent extent = {.format = format};
    measure(&extent, value, 0);
    return extent.elements;
}
