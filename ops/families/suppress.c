// Non-maximum suppression: the greedy choice of the best boxes that do not overlap.
#include "ops/ranking.h"
#include "runtime/limits.h"

enum { BOXES, SCORES, LIMIT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };

typedef struct Suppression {
    bool centred;
} Suppression;

static const AttributeSpec suppression_specs[] = {SPEC_FLAG(Suppression, centred, false)};

static void rule_suppression(Call *call) {
    require_class(call, BOXES, ON_FLOATS, "the boxes");
    require_same_dtype(call, BOXES, SCORES);
    require_single(call, LIMIT, "the limit");
    require_class(call, LIMIT, ON_INTEGERS, "the limit");
    for (size_t i = OVERLAP_THRESHOLD; i <= SCORE_THRESHOLD; i++) {
        require_single(call, i, "a threshold");
        require_same_dtype(call, BOXES, i);
    }
    Shape boxes = operand_of_rank(call, BOXES, 3, "the boxes");
    Shape scores = operand_of_rank(call, SCORES, 3, "the scores");
    if (sizes_differ(boxes.sizes[0], scores.sizes[0]) ||
        sizes_differ(boxes.sizes[1], scores.sizes[2]) || sizes_differ(boxes.sizes[2], 4))
        reject(call, "boxes of shape %s and scores of shape %s are not (n, k, 4) and (n, c, k)",
               shape_text(boxes), shape_text(scores));
    int64_t count = size_merge(boxes.sizes[1], scores.sizes[2]), slots = SIZE_UNKNOWN;
    if (call->operands[LIMIT]->data && is_known(count)) {
        int64_t limit = integer_at(call->operands[LIMIT], 0);
        slots = limit < 0 ? 0 : limit < count ? limit : count;
    }
    give(call, DTYPE_INT64,
         (Shape){3, {size_merge(boxes.sizes[0], scores.sizes[0]), scores.sizes[1], slots}});
}

// Overlaps are computed in float32, so one that equals the threshold there does so here.
typedef struct Box {
    float low[2], high[2], area;
} Box;

static Box box_at(const Call *call, int64_t index) {
    const Suppression *suppression = call->settings;
    Box box = {.area = 1};
    for (int axis = 0; axis < 2; axis++) {
        float a = (float)real_at(call->operands[BOXES], 4 * index + axis);
        float b = (float)real_at(call->operands[BOXES], 4 * index + 2 + axis);
        box.low[axis] = suppression->centred ? a - b / 2 : a < b ? a : b;
        box.high[axis] = suppression->centred ? a + b / 2 : a < b ? b : a;
        box.area *= box.high[axis] - box.low[axis];
    }
    return box;
}

// Whether the intersection over the union passes the threshold.
static bool overlaps(const Box *a, const Box *b, float threshold) {
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        if (high <= low)
            return false;
        shared *= high - low;
    }
    return shared / (a->area + b->area - shared) > threshold;
}

// How many of a lane's best must be ranked to have all that pass. NaN ranks first, and never
// passes.
static int64_t candidate_count(const Ranking *ranking, double threshold) {
    int64_t count = 0;
    for (int64_t i = 0; i < ranking->size; i++)
        count += !(real_at(ranking->data, ranking->start + i) <= threshold);
    return count;
}

static void compute_suppression(const Call *call, Tensor *result) {
    const Tensor *scores = call->operands[SCORES];
    int64_t count = scores->shape[2], slots = result->shape[2];
    float overlap = (float)real_at(call->operands[OVERLAP_THRESHOLD], 0);
    double threshold = real_at(call->operands[SCORE_THRESHOLD], 0);
    Ranking ranking = {scores, .stride = 1, .size = count, .wanted = count};
    Room for_ranks, for_boxes;
    Ranked *room = room_for(&for_ranks, ranking_bytes(&ranking));
    Box *kept = room_for(&for_boxes, (size_t)slots * sizeof *kept);
    fill_elements(result, (Element){.integer = -1});
    for (int64_t lane = 0; lane < result->count / slots; lane++) {
        ranking.start = lane * count;
        ranking.wanted = candidate_count(&ranking, threshold);
        const Ranked *ranked = ranking.wanted ? rank_lane(&ranking, room) : NULL;
        for (int64_t i = 0, taken = 0; i < ranking.wanted && taken < slots; i++) {
            int64_t position = ranked[i].position;
            Box box = box_at(call, lane / scores->shape[1] * count + position);
            bool is_kept = real_at(scores, ranking.start + position) > threshold;
            for (int64_t k = 0; is_kept && k < taken; k++)
                is_kept = !overlaps(&box, &kept[k], overlap);
            if (is_kept) {
                ((int64_t *)result->data)[lane * slots + taken] = position;
                kept[taken++] = box;
            }
        }
        stop_poll_running();
    }
}

static const Operator rows[] = {
    {
        .name = "nn.suppress_boxes",
        .help = "nn.suppress_boxes(boxes, scores, limit, overlap_threshold, score_threshold): for "
                "each class, the best boxes that do not overlap, then -1s",
        ARGUMENTS(5),
        ATTRIBUTES(Suppression, suppression_specs),
        .rule = rule_suppression,
        .compute = compute_suppression,
    },
};

const Family suppress_family = {rows, COUNT_OF(rows)};
