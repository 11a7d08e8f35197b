// The operator that finds which rows of a tensor are equal. A row is a slice along the first axis.
#include "base/sort.h"
#include "ops/elements.h"

typedef struct Row {
    const Tensor *data;
    int64_t width, position;
} Row;

static int compare_contents(const Row *a, const Row *b) {
    for (int64_t i = 0; i < a->width; i++) {
        uint64_t left = order_key(a->data, a->position * a->width + i);
        uint64_t right = order_key(b->data, b->position * b->width + i);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

// Equal rows keep their order.
static int compare_rows(const void *left, const void *right) {
    const Row *a = left, *b = right;
    int order = compare_contents(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static Row *sorted_rows(const Tensor *data) {
    Row *sorted = NEW_ARRAY(Row, data->shape[0]);
    for (int64_t i = 0; i < data->shape[0]; i++)
        sorted[i] = (Row){data, lanes_along(data, 0).inner, i};
    sort_items(sorted, data->shape[0], sizeof *sorted, compare_rows);
    return sorted;
}

static bool starts_group(const Row *sorted, int64_t i) {
    return i == 0 || compare_contents(&sorted[i - 1], &sorted[i]) != 0;
}

static int64_t group_count(const Tensor *data) {
    const Row *sorted = sorted_rows(data);
    int64_t count = 0;
    for (int64_t i = 0; i < data->shape[0]; i++)
        count += starts_group(sorted, i);
    return count;
}

enum { FIRST_POSITIONS, GROUPS, COUNTS };

static void rule_unique_rows(Call *call) {
    const Tensor *data = call->operands[0];
    if (data->rank == 0)
        reject(call, "a scalar has no rows");
    Shape groups = shape_vector(data->data ? group_count(data) : SIZE_UNKNOWN);
    call->gives_tuple = true;
    give(call, DTYPE_INT64, groups);
    give(call, DTYPE_INT64, shape_vector(data->rank > 0 ? data->shape[0] : SIZE_UNKNOWN));
    give(call, DTYPE_INT64, groups);
}

static void compute_unique_rows(const Call *call, Tensor *result) {
    const Row *sorted = sorted_rows(call->operands[0]);
    int64_t *numbers = result->data, group = -1, start = 0;
    for (int64_t i = 0; i < call->operands[0]->shape[0]; i++) {
        if (starts_group(sorted, i)) {
            group++;
            start = i;
        }
        if (call->field == GROUPS)
            numbers[sorted[i].position] = group;
        else
            numbers[group] = call->field == COUNTS ? i - start + 1 : sorted[start].position;
    }
}

static const Operator rows[] = {
    {
        .name = "unique_rows",
        .help = "unique_rows(data): where each distinct row first stands, in rising order of the "
                "rows; which of them each row is; and how often each occurs",
        ARGUMENTS(1),
        .rule = rule_unique_rows,
        .compute = compute_unique_rows,
    },
};

const Family distinct_family = {rows, COUNT_OF(rows)};
