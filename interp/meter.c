#include "interp/meter.h"

#include "base/text.h"

Gauge *meter_gauge(Meter *meter, const void *place, const char *runner) {
    Gauge *first = map_get_address(&meter->places, place);
    for (Gauge *gauge = first; gauge; gauge = gauge->next)
        if (gauge->runner == runner || string_equal(gauge->runner, runner))
            return gauge;
    PUSH(meter->gauges, NEW_WITH(Gauge, .runner = runner, .next = first));
    map_set_address(&meter->places, place, LAST(meter->gauges));
    return LAST(meter->gauges);
}

static ShapeRange range_of(const Tensor *tensor) {
    size_t bytes = (size_t)tensor->rank * sizeof(int64_t);
    return (ShapeRange){true, tensor->dtype, tensor->rank, duplicate(tensor->shape, bytes),
                        duplicate(tensor->shape, bytes)};
}

static void widen(ShapeRange *range, const Tensor *tensor) {
    if (range->rank != tensor->rank)
        range->rank = RANK_UNKNOWN;
    for (int axis = 0; axis < range->rank; axis++) {
        if (tensor->shape[axis] < range->least[axis])
            range->least[axis] = tensor->shape[axis];
        if (tensor->shape[axis] > range->most[axis])
            range->most[axis] = tensor->shape[axis];
    }
}

// The fields of a tuple count as operands. Returns the index of the next.
static size_t add_shapes(Gauge *gauge, size_t index, const Value *operands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Value *value = &operands[i];
        if (value->kind == VALUE_TUPLE && value->tuple->count &&
            value_is_tensor(value->tuple->fields[0])) {
            index = add_shapes(gauge, index, value->tuple->fields, value->tuple->count);
            continue;
        }
        Tensor scalar;
        const Tensor *tensor = value_is_tensor(*value) ? value_peek_tensor(value, &scalar) : NULL;
        if (index == gauge->shapes.count)
            PUSH(gauge->shapes, tensor ? range_of(tensor) : (ShapeRange){0});
        else if (tensor)
            widen(&gauge->shapes.items[index], tensor);
        index++;
    }
    return index;
}

void meter_add(Meter *meter, Gauge *gauge, double start, double end, const Value *operands,
               size_t count) {
    gauge->calls++;
    gauge->seconds += end - start;
    add_shapes(gauge, 0, operands, count);
    if (meter->span_count++ < SPAN_LIMIT)
        PUSH(meter->spans, (TimeSpan){gauge, start, end - start});
}

void meter_reset(Meter *meter) {
    EACH(i, meter->gauges) {
        meter->gauges.items[i]->calls = 0;
        meter->gauges.items[i]->seconds = 0;
    }
    meter->spans.count = meter->span_count = 0;
}
