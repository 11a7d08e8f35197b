// Operators that find positions by the values of elements. NaN sorts above every number.
#include "ops/ranking.h"

#include <math.h>

static inline void put_position(const Call *call, Tensor *result, int64_t index, int64_t position) {
    if (result->dtype == DTYPE_INT32 && position <= INT32_MAX)
        ((int32_t *)result->data)[index] = (int32_t)position;
    else
        set_position(call, result, index, position);
}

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

// Either result may be NULL.
static void rank_lanes(const Call *call, Tensor *values, Tensor *positions) {
    const TopK *top = call->settings;
    const Tensor *data = call->operands[0];
    int axis = resolve_axis(call, top->axis, data->rank);
    Lanes from = lanes_along(data, axis), to = lanes_along(values ? values : positions, axis);
    Ranking ranking = {data, 0, from.inner, from.size, to.size, top->is_ascend};
    Room room;
    Ranked *work = room_for(&room, ranking_bytes(&ranking));
    bool is_word = has_words(data);
    for (int64_t lane = 0; lane < lane_count(from); lane++) {
        ranking.start = lane_start(from, lane);
        const Ranked *ranked = rank_lane(&ranking, work);
        for (int64_t i = 0, at = lane_start(to, lane); i < to.size; i++, at += to.inner) {
            int64_t source = ranking.start + ranked[i].position * from.inner;
            if (positions)
                put_position(call, positions, at, ranked[i].position);
            if (values && is_word)
                copy_word(values, at, data, source);
            else if (values)
                copy_run(values, at, data, source, 1);
        }
    }
}

static void compute_topk(const Call *call, Tensor *result) {
    if (((const TopK *)call->settings)->ret_type == TOP_INDICES)
        rank_lanes(call, NULL, result);
    else
        rank_lanes(call, result, NULL);
}

static void compute_both(const Call *call, Tensor *results) {
    rank_lanes(call, &results[0], &results[1]);
}

// ---- argwhere

static inline bool holds_at(const Tensor *condition, int64_t index) {
    return condition->dtype == DTYPE_BOOL ? ((const uint8_t *)condition->data)[index]
                                          : is_true_at(condition, index);
}

static void rule_argwhere(Call *call) {
    const Tensor *condition = call->operands[0];
    int64_t count = condition->data ? 0 : SIZE_UNKNOWN;
    for (int64_t i = 0; condition->data && i < condition->count; i++)
        count += holds_at(condition, i);
    int64_t rank = condition->rank == RANK_UNKNOWN ? SIZE_UNKNOWN : condition->rank;
    give(call, DTYPE_INT32, (Shape){2, {count, rank}});
}

static void compute_argwhere(const Call *call, Tensor *result) {
    const Tensor *condition = call->operands[0];
    int64_t place[RANK_LIMIT] = {0};
    for (int64_t i = 0, done = 0; done < result->count; i++) {
        if (holds_at(condition, i))
            for (int axis = 0; axis < condition->rank; axis++)
                put_position(call, result, done++, place[axis]);
        for (int axis = condition->rank; axis-- > 0 && ++place[axis] == condition->shape[axis];)
            place[axis] = 0;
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

// The place of a value among the `size` sorted ones from `start` on. Each step halves the number of
// places that are left, and passes the lower ones if their last element goes before the value.
static int64_t search_by_keys(const Call *call, int64_t start, int64_t size, int64_t value) {
    bool right = ((const SearchSorted *)call->settings)->right;
    uint64_t wanted = order_key(call->operands[1], value);
    int64_t place = 0;
    for (int64_t left = size + 1, step; (step = left / 2); left -= step) {
        uint64_t key = order_key(call->operands[0], start + place + step - 1);
        place += key < wanted || (right && key == wanted) ? step : 0;
    }
    return place;
}

// Each step waits for the one before, so this many searches take their steps side by side.
enum { SEARCHES = 8 };

// The same for so many float32 values from `first` on. False, with nothing done, if one is NaN.
static bool search_floats(const Call *call, int64_t start, int64_t size, int64_t first,
                          Tensor *result) {
    bool right = ((const SearchSorted *)call->settings)->right;
    const float *sorted = (const float *)call->operands[0]->data + start, *places[SEARCHES];
    float values[SEARCHES];
    for (int i = 0; i < SEARCHES; i++) {
        float value = ((const float *)call->operands[1]->data)[first + i];
        if (isnan(value))
            return false;
        values[i] = value;
        places[i] = sorted;
    }
    for (int64_t left = size + 1, step; (step = left / 2); left -= step) {
#pragma GCC unroll 8
        for (int i = 0; i < SEARCHES; i++) {
            float last = places[i][step - 1];
            places[i] += step * (right ? last <= values[i] : last < values[i]);
        }
    }
    for (int i = 0; i < SEARCHES; i++)
        put_position(call, result, first + i, places[i] - sorted);
    return true;
}

static void compute_searchsorted(const Call *call, Tensor *result) {
    const Tensor *sorted = call->operands[0];
    Lanes lanes = lanes_along(sorted, sorted->rank - 1);
    for (int64_t lane = 0, at = 0; lane < lanes.outer; lane++) {
        int64_t start = lane * lanes.size, end = (lane + 1) * (result->count / lanes.outer);
        while (at < end) {
            if (sorted->dtype == DTYPE_FLOAT32 && at + SEARCHES <= end && lanes.size &&
                search_floats(call, start, lanes.size, at, result)) {
                at += SEARCHES;
            } else {
                put_position(call, result, at, search_by_keys(call, start, lanes.size, at));
                at++;
            }
        }
    }
}

// A position may not fit in a narrow type.
static Faults faults_ranking(const Expr *use) {
    DType dtype = ((const TopK *)use->op.settings)->dtype;
    return dtype == DTYPE_INT32 || dtype == DTYPE_INT64 ? FAULTS_BY_RULE : FAULTS_ON_VALUES;
}

static Expr *derive_ranked(Derivation *self) {
    const TopK *top = self->use->op.settings;
    if (self->operand || top->ret_type == TOP_INDICES)
        return NULL;
    if (operator_attribute(self->use->op.row, "ret_type"))
        derivation_name(
            self, "at",
            make_like(self->maker, self->use, self->operands,
                      WITH(attribute_string("ret_type", "indices"), attribute_dtype(DTYPE_INT64))));
    else
        derive(self, "let %%at = argsort(%%a, axis=%lld, is_ascend=%s, dtype=\"int64\");",
               (long long)top->axis, top->is_ascend ? "True" : "False");
    return derive(self, "scatter_elements(%%sum, %%at, %%d%s, axis=%lld, reduction=\"add\")",
                  top->ret_type == TOP_BOTH ? ".0" : "", (long long)top->axis);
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
        .compute_all = compute_both,
        .batch = batch_data_along_axis,
        .faults = faults_ranking,
        .derive = derive_ranked,
    },
    {
        .name = "dyn.topk",
        .help = "dyn.topk(data, k): the same with k known at run time",
        ARGUMENTS(2),
        ATTRIBUTES(TopK, dyn_topk_specs),
        .rule = rule_dyn_topk,
        .compute = compute_topk,
        .compute_all = compute_both,
        .derive = derive_ranked,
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
        .derivative = NO_DERIVATIVE,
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
        .derive = derive_ranked,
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
        .derivative = NO_DERIVATIVE,
    },
};

const Family search_family = {rows, COUNT_OF(rows)};
