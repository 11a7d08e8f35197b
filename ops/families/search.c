// Operators that find positions by the values of elements. NaN sorts above every number.
#include "base/sort.h"
#include "ops/elements.h"

// ---- topk, dyn.topk, sort, argsort

typedef struct TopK {
    int64_t k, axis;
    enum { TOP_BOTH, TOP_VALUES, TOP_INDICES } ret_type;
    bool is_ascend;
    DType dtype;
} TopK;

#define TOPK_SPECS                                                                                 \
    SPEC_INTEGER(TopK, axis, -1), SPEC_CHOICE(TopK, ret_type, "both", "values", "indices"),        \
        SPEC_FLAG(TopK, is_ascend, false), SPEC_STRING(TopK, dtype, "int32")

static const AttributeSpec topk_specs[] = {SPEC_INTEGER(TopK, k, 1), TOPK_SPECS};
static const AttributeSpec dyn_topk_specs[] = {SPEC_IGNORED("k"), TOPK_SPECS};

// Sorting is topk of everything.
#define SORT_SPECS SPEC_INTEGER(TopK, axis, -1), SPEC_FLAG(TopK, is_ascend, true)

static const AttributeSpec sort_specs[] = {SORT_SPECS, SPEC_IGNORED("dtype")};
static const AttributeSpec argsort_specs[] = {SORT_SPECS, SPEC_STRING(TopK, dtype, "int32")};

static const char *prepare_sort(void *settings) {
    ((TopK *)settings)->ret_type = TOP_VALUES;
    return NULL;
}

static const char *prepare_argsort(void *settings) {
    ((TopK *)settings)->ret_type = TOP_INDICES;
    return NULL;
}

static int64_t top_count(const Call *call, int axis, int64_t size) {
    int64_t k = ((const TopK *)call->settings)->k;
    if (call->operand_count == 2) {
        if (!call->operands[1]->data)
            return SIZE_UNKNOWN;
        k = integer_at(call->operands[1], 0);
    }
    if (is_known(size) && k > size)
        reject(call, "k is %lld but axis %d has size %lld", (long long)k, axis, (long long)size);
    return k < 1 ? size : k;
}

static void rule_topk(Call *call) {
    const TopK *top = call->settings;
    Shape shape = operand_shape(call, 0);
    if (has_rank(shape)) {
        int axis = resolve_axis(call, top->axis, shape.rank);
        shape.sizes[axis] = top_count(call, axis, shape.sizes[axis]);
    }
    call->gives_tuple = top->ret_type == TOP_BOTH;
    if (top->ret_type != TOP_INDICES)
        give(call, operand_dtype(call, 0), shape);
    if (top->ret_type != TOP_VALUES)
        give(call, top->dtype, shape);
}

static void rule_dyn_topk(Call *call) {
    require_single(call, 1, "k");
    require_class(call, 1, ON_INTEGERS, "k");
    rule_topk(call);
}

typedef struct Ranked {
    uint64_t key;
    int64_t position;
} Ranked;

// Equal elements keep their order.
static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void compute_topk(const Call *call, Tensor *result) {
    const TopK *top = call->settings;
    const Tensor *data = call->operands[0];
    int axis = resolve_axis(call, top->axis, data->rank);
    Lanes from = lanes_along(data, axis), to = lanes_along(result, axis);
    bool wants_indices = top->ret_type == TOP_INDICES || call->field == 1;
    Ranked *ranked = allocate_data(2 * from.size * sizeof *ranked);
    for (int64_t lane = 0; lane < lane_count(from); lane++) {
        int64_t start = lane_start(from, lane), at = lane_start(to, lane);
        for (int64_t i = 0; i < from.size; i++) {
            uint64_t key = order_key(data, start + i * from.inner);
            ranked[i] = (Ranked){top->is_ascend ? key : ~key, i};
        }
        sort_in_room(ranked, ranked + from.size, from.size, sizeof *ranked, compare_ranked);
        for (int64_t i = 0; i < to.size; i++, at += to.inner) {
            if (wants_indices)
                set_position(call, result, at, ranked[i].position);
            else
                copy_run(result, at, data, start + ranked[i].position * from.inner, 1);
        }
    }
}

// ---- argwhere

static void rule_argwhere(Call *call) {
    const Tensor *condition = call->operands[0];
    int64_t count = condition->data ? 0 : SIZE_UNKNOWN;
    for (int64_t i = 0; condition->data && i < condition->count; i++)
        count += is_true_at(condition, i);
    int64_t rank = condition->rank == RANK_UNKNOWN ? SIZE_UNKNOWN : condition->rank;
    give(call, DTYPE_INT32, (Shape){2, {count, rank}});
}

static void compute_argwhere(const Call *call, Tensor *result) {
    const Tensor *condition = call->operands[0];
    for (int64_t i = 0, row = 0; i < condition->count; i++) {
        if (!is_true_at(condition, i))
            continue;
        int64_t rest = i;
        for (int axis = condition->rank - 1; axis >= 0; rest /= condition->shape[axis--])
            set_position(call, result, row + axis, rest % condition->shape[axis]);
        row += condition->rank;
    }
}

// ---- searchsorted

typedef struct SearchSorted {
    bool right;
    DType dtype;
} SearchSorted;

static const AttributeSpec searchsorted_specs[] = {
    SPEC_FLAG(SearchSorted, right, false),
    SPEC_STRING(SearchSorted, dtype, "int32"),
};

static void rule_searchsorted(Call *call) {
    const SearchSorted *search = call->settings;
    require_same_dtype(call, 0, 1);
    Shape sorted = operand_shape(call, 0), shape = operand_shape(call, 1);
    if (sorted.rank == 0)
        reject(call, "the sorted sequence is a scalar");
    if (sorted.rank > 1)
        shape = operand_of_rank(call, 1, sorted.rank, "the values");
    for (int axis = 0; axis < sorted.rank - 1; axis++) {
        if (sizes_differ(sorted.sizes[axis], shape.sizes[axis]))
            reject(call, "the shapes %s and %s may differ only on the last axis",
                   shape_text(sorted), shape_text(shape));
        shape.sizes[axis] = size_merge(shape.sizes[axis], sorted.sizes[axis]);
    }
    give(call, search->dtype, shape);
}

static void compute_searchsorted(const Call *call, Tensor *result) {
    const SearchSorted *search = call->settings;
    const Tensor *sorted = call->operands[0], *values = call->operands[1];
    Lanes lanes = lanes_along(sorted, sorted->rank - 1);
    for (int64_t i = 0; i < values->count; i++) {
        int64_t start = i / (values->count / lanes.outer) * lanes.size;
        uint64_t wanted = order_key(values, i);
        int64_t low = 0, high = lanes.size;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            uint64_t key = order_key(sorted, start + middle);
            if (key < wanted || (search->right && key == wanted))
                low = middle + 1;
            else
                high = middle;
        }
        set_position(call, result, i, low);
    }
}

// A position may not fit in a narrow type.
static Faults faults_ranking(const Expr *use) {
    DType dtype = ((const TopK *)use->op.settings)->dtype;
    return dtype == DTYPE_INT32 || dtype == DTYPE_INT64 ? FAULTS_BY_RULE : FAULTS_ON_VALUES;
}

static const Operator rows[] = {
    {
        .name = "topk",
        .help =
            "topk(data): the k largest along an axis, in order, and their positions; k < 1 is all",
        ARGUMENTS(1),
        ATTRIBUTES(TopK, topk_specs),
        .rule = rule_topk,
        .compute = compute_topk,
        .batch = batch_data_along_axis,
        .faults = faults_ranking,
    },
    {
        .name = "dyn.topk",
        .help = "dyn.topk(data, k): the same with k known at run time",
        ARGUMENTS(2),
        ATTRIBUTES(TopK, dyn_topk_specs),
        .rule = rule_dyn_topk,
        .compute = compute_topk,
    },
    {
        .name = "argwhere",
        .help =
            "argwhere(condition): one row of int32 coordinates for each element that is not zero",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        .rule = rule_argwhere,
        .compute = compute_argwhere,
    },
    {
        .name = "searchsorted",
        .help =
            "searchsorted(sorted, values): where each value would go in the last axis of sorted",
        ARGUMENTS(2),
        ATTRIBUTES(SearchSorted, searchsorted_specs),
        .rule = rule_searchsorted,
        .compute = compute_searchsorted,
    },
    {
        .name = "sort",
        .help = "sort(data): the elements in order along an axis",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL,
        ATTRIBUTES(TopK, sort_specs),
        .rule = rule_topk,
        .compute = compute_topk,
        .prepare = prepare_sort,
        .batch = batch_data_along_axis,
    },
    {
        .name = "argsort",
        .help = "argsort(data): the positions that sort an axis; equal elements keep their order",
        ARGUMENTS(1),
        ATTRIBUTES(TopK, argsort_specs),
        .rule = rule_topk,
        .compute = compute_topk,
        .prepare = prepare_argsort,
        .batch = batch_data_along_axis,
        .faults = faults_ranking,
    },
};

const Family search_family = {rows, COUNT_OF(rows)};
