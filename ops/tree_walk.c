// Internal operators that go through a tree in batches of nodes that do not depend on each other.
// passes/trees.c shows how they are used.
//
// The nodes are put in post-order, a shared one once, and that order is cut into windows. A batch
// is the nodes of one window that have the same constructor and the same height within it. A result
// is dropped once its last parent has been done, so only the window and the way to it are held.
#include "base/map.h"
#include "ops/family.h"

#include <stdlib.h>

typedef struct TreeNode {
    const Data *data;
    const Tuple *results; // of its batch
    int64_t row;          // in those
    size_t position;      // in post-order
    size_t height;
    size_t uses; // by parents that are still to be done
    size_t next_field;
    struct TreeNode *children[]; // by field; NULL for one that is no child
} TreeNode;

typedef VECTOR(TreeNode *) TreeNodes;

typedef struct TreeWalk {
    Value cell; // first, since programs hold a walk as a reference to ()
    TreeNodes nodes;
    size_t window, window_end;
    size_t begin, end; // of the batch
} TreeWalk;

static TreeWalk *walk_of(const Value *arguments) { return (TreeWalk *)arguments[0].ref; }

// ---- tree.walk

typedef struct Start {
    Integers children; // for each constructor, a bit for each field that is a child
    int64_t window;
} Start;

static const AttributeSpec start_specs[] = {SPEC_REQUIRED(Start, children),
                                            SPEC_REQUIRED(Start, window)};

// A node that is met for the first time goes on `path`.
static TreeNode *meet(Map *met, TreeNodes *path, const Data *data) {
    TreeNode *node = map_get_address(met, data);
    if (!node) {
        node = allocate(sizeof(TreeNode) + data->tag->field_count * sizeof(TreeNode *));
        node->data = data;
        map_set_address(met, data, node);
        PUSH(*path, node);
    }
    node->uses++;
    return node;
}

static Value evaluate_walk(const void *settings, const Value *arguments) {
    const Start *start = settings;
    TreeWalk *walk = NEW_WITH(TreeWalk, value_unit(), .window = (size_t)start->window);
    Map met = {0};
    TreeNodes path = {0};
    meet(&met, &path, arguments[0].data);
    while (path.count) {
        TreeNode *node = LAST(path);
        uint64_t children = (uint64_t)start->children.items[node->data->tag->index];
        size_t field = node->next_field++;
        if (!(children >> field)) {
            node->position = walk->nodes.count;
            PUSH(walk->nodes, POP(path));
        } else if (children >> field & 1) {
            node->children[field] = meet(&met, &path, node->data->fields[field].data);
        }
    }
    return (Value){.kind = VALUE_REF, .ref = &walk->cell};
}

// ---- tree.next

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int compare_batches(const TreeNode *a, const TreeNode *b) {
    int order = compare(a->height, b->height);
    return order ? order : compare(a->data->tag->index, b->data->tag->index);
}

static int compare_nodes(const void *left, const void *right) {
    const TreeNode *a = *(TreeNode *const *)left, *b = *(TreeNode *const *)right;
    int order = compare_batches(a, b);
    return order ? order : compare(a->position, b->position);
}

static void open_window(TreeWalk *walk) {
    size_t left = walk->nodes.count - walk->begin,
           count = left < walk->window ? left : walk->window;
    TreeNode **nodes = walk->nodes.items + walk->begin;
    for (size_t i = 0; i < count; i++) {
        for (size_t field = 0; field < nodes[i]->data->tag->field_count; field++) {
            const TreeNode *child = nodes[i]->children[field];
            if (child && child->position >= walk->begin && child->height >= nodes[i]->height)
                nodes[i]->height = child->height + 1;
        }
    }
    qsort((void *)nodes, count, sizeof(TreeNode *), compare_nodes);
    walk->window_end = walk->begin + count;
}

static Value evaluate_next(const void *settings, const Value *arguments) {
    (void)settings;
    TreeWalk *walk = walk_of(arguments);
    walk->begin = walk->end;
    if (walk->begin == walk->nodes.count)
        return value_int32(-1);
    if (walk->begin == walk->window_end)
        open_window(walk);
    const TreeNode *first = walk->nodes.items[walk->begin];
    while (walk->end < walk->window_end && !compare_batches(first, walk->nodes.items[walk->end]))
        walk->end++;
    return value_int32((int32_t)first->data->tag->index);
}

// ---- tree.read, tree.write, tree.root

typedef struct Read {
    int64_t field;
    OptionalInteger part; // of a child's result
} Read;

static const AttributeSpec read_specs[] = {SPEC_INTEGER(Read, field, 0), SPEC_OPTIONAL(Read, part)};

// Describes, without allocating, one tensor of a node's result.
static Tensor result_of(const TreeNode *node, int64_t part) {
    const Tensor *rows = node->results->fields[part].tensor;
    Tensor row = {rows->dtype, rows->rank - 1, rows->count / rows->shape[0], rows->shape + 1,
                  .data = rows->data};
    if (rows->shape[0] > 1)
        row.data = (char *)rows->data + (size_t)node->row * tensor_bytes(&row);
    return row;
}

static Tensor read_row(const TreeNode *node, const Read *read) {
    if (read->part.is_given)
        return result_of(node->children[read->field], read->part.value);
    Tensor scalar;
    return *value_peek_tensor(&node->data->fields[read->field], &scalar);
}

static Value evaluate_read(const void *settings, const Value *arguments) {
    const TreeWalk *walk = walk_of(arguments);
    Tensor row = read_row(walk->nodes.items[walk->begin], settings);
    Tensor *rows = tensor_for_rows(&row, (int64_t)(walk->end - walk->begin));
    for (size_t i = walk->begin; i < walk->end; i++) {
        row = read_row(walk->nodes.items[i], settings);
        tensor_set_row(rows, (int64_t)(i - walk->begin), &row);
    }
    return value_tensor(rows);
}

static Value evaluate_write(const void *settings, const Value *arguments) {
    (void)settings;
    const TreeWalk *walk = walk_of(arguments);
    for (size_t i = walk->begin; i < walk->end; i++) {
        TreeNode *node = walk->nodes.items[i];
        node->results = arguments[1].tuple;
        node->row = (int64_t)(i - walk->begin);
        for (size_t field = 0; field < node->data->tag->field_count; field++)
            if (node->children[field] && !--node->children[field]->uses)
                node->children[field]->results = NULL;
    }
    return value_unit();
}

// The root is the highest node of the last window, and so stays last.
static Value evaluate_root(const void *settings, const Value *arguments) {
    Tensor row = result_of(LAST(walk_of(arguments)->nodes), ((const Read *)settings)->part.value);
    return value_tensor(tensor_view(&row, 0, row.rank, row.shape));
}

#define STEP_OF_A_WALK(count) .style = OPERANDS_VALUES, ARGUMENTS(count), .has_effect = true

static const Operator rows[] = {
    {
        .name = "tree.walk",
        .help = "tree.walk(root): a walk that is before its first batch",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Start, start_specs),
        .evaluate = evaluate_walk,
    },
    {
        .name = "tree.next",
        .help = "tree.next(walk): goes to the next batch; its constructor's index, or -1 for none",
        STEP_OF_A_WALK(1),
        .evaluate = evaluate_next,
    },
    {
        .name = "tree.read",
        .help = "tree.read(walk): a field of the batch's nodes, or a part of its result, stacked",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Read, read_specs),
        .evaluate = evaluate_read,
    },
    {
        .name = "tree.write",
        .help = "tree.write(walk, parts): sets the batch's results; a part of one row serves all",
        STEP_OF_A_WALK(2),
        .evaluate = evaluate_write,
    },
    {
        .name = "tree.root",
        .help = "tree.root(walk): a part of the root's result, after the last batch",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Read, read_specs),
        .evaluate = evaluate_root,
    },
};

const Family tree_walk_family = {rows, COUNT_OF(rows)};
