// Attention as nodes. A large one is a stage of its own, which stock/attention.c runs with an
// online softmax, so that the scores never reach memory. Any other is two products and a softmax.
#pragma once

#include "kernel/node.h"

// Each has the axes (batch, head, group, position, feature). A group is the heads of the query that
// share one of the keys and values, whose third axis is 1.
typedef struct Attention {
    Node *query, *key, *value;
    Node *scale; // a scalar
    Node *bias;  // it broadcasts to the scores, whose last axes are the query's and key's positions
    Node *reach; // NULL, or an int64 scalar: query i sees no key past i + reach
} Attention;

Node *node_attention(Attention attention);

// The axes of such a stage. Its `depth` is the number of keys, and its `depth_block` the number of
// their features. Its steps are in the second order.
enum { HEAD_AXIS = 1, GROUP_AXIS, POSITION_AXIS, FEATURE_AXIS, ATTENTION_RANK };
enum { STEP_QUERY, STEP_KEY, STEP_VALUE, STEP_RESULT, STEP_BIAS, STEP_SCALE, STEP_REACH };

// Threads take this many queries at a time. Values have at most that many features.
enum { ATTENTION_ROWS = 96, ATTENTION_FEATURE_LIMIT = 256 };
