// Internal operators that go through a tree in batches of nodes that do not depend on each other.
// passes/trees.c shows how they are used.
//
// The nodes are put in post-order, a shared inner one once, and that order is cut into windows. A
// batch is the nodes of one window that have the same constructor and the same height within it. A
// result is dropped once its last parent has been done, so only the window and the way to it are
// held.
//
// A compiled file may apply them in ways that no pass does, so they check what they are given.
#include "base/map.h"
#include "base/sort.h"
#include "ops/family.h"

enum { CHILD_FIELD_LIMIT = 64 }; // the bits of a number

typedef struct TreeNode {
    const Data *data;
    const Tuple *results; // of its batch
    size_t children;      // where the walk lists them
    uint32_t row;         // in `results`
    uint32_t uses;        // by parents that are still to be done
} TreeNode;

// A node's place in its window's order.
typedef struct Turn {
    uint32_t height, constructor;
    TreeNode *node;
} Turn;

typedef VECTOR(size_t) Positions; // in post-order

typedef struct TreeWalk {
    Value cell; // first, since programs hold a walk as a reference to ()
    const int64_t *child_fields;
    VECTOR(TreeNode) nodes;
    Positions children;    // each node's, in the order of its fields
    size_t window, opened; // the most nodes in a window, and the nodes in all so far
    VECTOR(Turn) turns;    // of the last window
    size_t begin, end;     // the turns of the batch
} TreeWalk;

static void require_fit(bool fits) {
    if (!fits)
        fail(NOWHERE, "the compiled code asks a walk over a tree for what it does not have");
}

// The () in a walk's cell lies at this distance from it. That of no other reference does, since
// blocks are aligned to 16 bytes.
enum { UNIT_OFFSET = sizeof(TreeWalk) | 8 };

static TreeWalk *walk_of(const Value *arguments) {
    require_fit((uintptr_t)arguments[0].ref->tuple == (uintptr_t)arguments[0].ref + UNIT_OFFSET);
    return (TreeWalk *)arguments[0].ref;
}

static uint64_t child_fields(const TreeWalk *walk, const Data *data) {
    return (uint64_t)walk->child_fields[data->tag->index];
}

static size_t child_count(const TreeWalk *walk, const Data *data) {
    return (size_t)__builtin_popcountll(child_fields(walk, data));
}

static TreeNode *child_of(const TreeWalk *walk, const TreeNode *node, size_t index) {
    return &walk->nodes.items[walk->children.items[node->children + index]];
}

// ---- tree.walk

typedef struct Start {
    Integers children; // for each constructor, a bit for each field that is a child
    int64_t window;
} Start;

static const AttributeSpec start_specs[] = {SPEC_REQUIRED(Start, children),
                                            SPEC_REQUIRED(Start, window)};

typedef struct Visit {
    const Data *data;
    uint64_t fields; // the children that it has yet to enter
} Visit;

typedef struct Search {
    TreeWalk *walk;
    VECTOR(Visit) path;
    Positions found; // the children so far of the nodes on the path
    Map listed;      // from an inner node's Data to its position plus one
} Search;

static void enter(Search *self, const Data *data) {
    uint64_t fields = child_fields(self->walk, data);
    uintptr_t known = fields ? (uintptr_t)map_get_address(&self->listed, data) : 0;
    if (known)
        PUSH(self->found, known - 1);
    else
        PUSH(self->path, (Visit){data, fields});
}

static void leave(Search *self, const Data *data) {
    TreeWalk *walk = self->walk;
    size_t count = child_count(walk, data);
    PUSH(walk->nodes, (TreeNode){data, .children = walk->children.count});
    self->found.count -= count;
    for (size_t i = 0; i < count; i++) {
        PUSH(walk->children, self->found.items[self->found.count + i]);
        walk->nodes.items[LAST(walk->children)].uses++;
    }
    if (walk->children.count >= UINT32_MAX)
        fail_out_of_memory();
    PUSH(self->found, walk->nodes.count - 1);
    if (count) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        map_set_address(&self->listed, data, (void *)walk->nodes.count);
}

static Value evaluate_walk(const void *settings, const Value *arguments) {
    const Start *start = settings;
    Search search = {.walk = allocate(UNIT_OFFSET + sizeof(Tuple))};
    *search.walk = (TreeWalk){value_tuple((Tuple *)((char *)search.walk + UNIT_OFFSET)),
                              start->children.items, .window = (size_t)start->window};
    enter(&search, arguments[0].data);
    while (search.path.count) {
        Visit *visit = &LAST(search.path);
        if (visit->fields) {
            int field = __builtin_ctzll(visit->fields);
            visit->fields &= visit->fields - 1;
            enter(&search, visit->data->fields[field].data);
        } else {
            leave(&search, POP(search.path).data);
        }
    }
    return (Value){.kind = VALUE_REF, .ref = &search.walk->cell};
}

// ---- tree.next

static uint64_t batch_of(const Turn *turn) {
    return (uint64_t)turn->height << 32 | turn->constructor;
}

static int compare_turns(const void *left, const void *right) {
    const Turn *a = left, *b = right;
    if (batch_of(a) != batch_of(b))
        return batch_of(a) < batch_of(b) ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static void open_window(TreeWalk *walk) {
    TreeNode *first = walk->nodes.items + walk->opened;
    walk->turns.count = walk->end = 0;
    while (walk->turns.count < walk->window && walk->opened < walk->nodes.count) {
        TreeNode *node = &walk->nodes.items[walk->opened++];
        Turn turn = {0, (uint32_t)node->data->tag->index, node};
        for (size_t i = 0; i < child_count(walk, node->data); i++) {
            const TreeNode *child = child_of(walk, node, i);
            if (child >= first && walk->turns.items[child - first].height >= turn.height)
                turn.height = walk->turns.items[child - first].height + 1;
        }
        PUSH(walk->turns, turn);
    }
    if (walk->turns.count)
        sort_items(walk->turns.items, walk->turns.count, sizeof(Turn), compare_turns);
}

static Value evaluate_next(const void *settings, const Value *arguments) {
    (void)settings;
    TreeWalk *walk = walk_of(arguments);
    if (walk->end == walk->turns.count)
        open_window(walk);
    if (!walk->turns.count)
        return value_int32(-1);
    const Turn *turns = walk->turns.items;
    walk->begin = walk->end;
    while (walk->end < walk->turns.count &&
           batch_of(&turns[walk->end]) == batch_of(&turns[walk->begin]))
        walk->end++;
    return value_int32((int32_t)turns[walk->begin].constructor);
}

// ---- tree.read, tree.write, tree.root

typedef struct Read {
    int64_t field;
    OptionalInteger part; // of a child's result
    DType dtype;
} Read;

static const AttributeSpec read_specs[] = {SPEC_INTEGER(Read, field, 0), SPEC_OPTIONAL(Read, part),
                                           SPEC_REQUIRED(Read, dtype)};

static const Tensor *part_of(const TreeNode *node, const Read *read) {
    require_fit(node->results && (uint64_t)read->part.value < node->results->count);
    Value part = node->results->fields[read->part.value];
    require_fit(part.kind == VALUE_TENSOR && part.tensor->dtype == read->dtype &&
                (part.tensor->shape[0] == 1 || part.tensor->shape[0] > node->row));
    return part.tensor;
}

static const Tensor *payload_of(const TreeNode *node, const Read *read, Tensor *scalar) {
    const Value *payload = &node->data->fields[read->field];
    require_fit(value_is_tensor(*payload) &&
                value_peek_tensor(payload, scalar)->dtype == read->dtype);
    return value_peek_tensor(payload, scalar);
}

static Value read_payloads(const Turn *turns, int64_t count, const Read *read) {
    Tensor scalar;
    Tensor *rows = tensor_for_rows(payload_of(turns->node, read, &scalar), count);
    for (int64_t i = 0; i < count; i++)
        tensor_set_row(rows, i, payload_of(turns[i].node, read, &scalar));
    return value_tensor(rows);
}

static Value evaluate_read(const void *settings, const Value *arguments) {
    const Read *read = settings;
    const TreeWalk *walk = walk_of(arguments);
    require_fit(walk->begin < walk->end);
    const Turn *turns = walk->turns.items + walk->begin;
    require_fit((uint64_t)read->field < turns->node->data->tag->field_count);
    int64_t count = (int64_t)(walk->end - walk->begin);
    if (!read->part.is_given)
        return read_payloads(turns, count, read);
    require_fit(read->field < CHILD_FIELD_LIMIT &&
                child_fields(walk, turns->node->data) >> read->field & 1);
    uint64_t earlier = child_fields(walk, turns->node->data) & (((uint64_t)1 << read->field) - 1);
    size_t index = (size_t)__builtin_popcountll(earlier);
    const Tensor *model = part_of(child_of(walk, turns->node, index), read);
    if (count == 1 && model->shape[0] == 1)
        return value_tensor(model);
    Tensor row = {model->dtype, model->rank - 1, model->count / model->shape[0],
                  .shape = model->shape + 1};
    Tensor *rows = tensor_for_rows(&row, count);
    for (int64_t i = 0; i < count; i++) {
        const TreeNode *child = child_of(walk, turns[i].node, index);
        const Tensor *part = part_of(child, read);
        require_fit(part->count / part->shape[0] == row.count);
        row.data = (char *)part->data + (part->shape[0] > 1 ? child->row * tensor_bytes(&row) : 0);
        tensor_set_row(rows, i, &row);
    }
    return value_tensor(rows);
}

static Value evaluate_write(const void *settings, const Value *arguments) {
    (void)settings;
    const TreeWalk *walk = walk_of(arguments);
    for (size_t i = walk->begin; i < walk->end; i++) {
        TreeNode *node = walk->turns.items[i].node;
        node->results = arguments[1].tuple;
        node->row = (uint32_t)(i - walk->begin);
        for (size_t j = 0; j < child_count(walk, node->data); j++)
            if (!--child_of(walk, node, j)->uses)
                child_of(walk, node, j)->results = NULL;
    }
    return value_unit();
}

// The root is higher than the other nodes of its window, and so is a batch by itself.
static Value evaluate_root(const void *settings, const Value *arguments) {
    const Tensor *part = part_of(&LAST(walk_of(arguments)->nodes), settings);
    return value_tensor(tensor_view(part, 0, part->rank - 1, part->shape + 1));
}

// ---- Types

static bool are_children(const Constructor *constructor, uint64_t fields) {
    for (; fields; fields &= fields - 1) {
        size_t index = (size_t)__builtin_ctzll(fields);
        const Type *field =
            index < constructor->fields.count ? constructor->fields.items[index] : NULL;
        if (!field || field->kind != TYPE_DATA || field->data.declaration != constructor->owner)
            return false;
    }
    return true;
}

static const Type *result_of_walk(const Expr *use) {
    Integers children = ((const Start *)use->op.settings)->children;
    const Type *root = use->operands.items[0]->type;
    if (root->kind != TYPE_DATA || type_is_list(root) ||
        root->data.declaration->constructors.count != children.count)
        return NULL;
    EACH(i, children)
        if (!are_children(root->data.declaration->constructors.items[i], children.items[i]))
            return NULL;
    Type *handle = NEW_WITH(Type, .kind = TYPE_REF);
    PUSH(handle->parts, type_tuple((Types){0}));
    return handle;
}

static bool takes_walk(const Expr *use) {
    const Type *handle = use->operands.items[0]->type;
    return handle->kind == TYPE_REF && handle->parts.items[0]->kind == TYPE_TUPLE;
}

static const Type *result_of_next(const Expr *use) {
    return takes_walk(use) ? type_tensor(DTYPE_INT32, 0, NULL) : NULL;
}

static const Type *result_of_read(const Expr *use) {
    const Read *read = use->op.settings;
    return takes_walk(use) ? type_tensor(read->dtype, RANK_UNKNOWN, NULL) : NULL;
}

static const Type *result_of_write(const Expr *use) {
    bool fits = takes_walk(use) && use->operands.items[1]->type->kind == TYPE_TUPLE;
    return fits ? type_tuple((Types){0}) : NULL;
}

#define STEP_OF_A_WALK(count) .style = OPERANDS_VALUES, ARGUMENTS(count), .has_effect = true

static const Operator rows[] = {
    {
        .name = "tree.walk",
        .help = "tree.walk(root): a walk that is before its first batch",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Start, start_specs),
        .result_of = result_of_walk,
        .evaluate = evaluate_walk,
    },
    {
        .name = "tree.next",
        .help = "tree.next(walk): goes to the next batch; its constructor's index, or -1 for none",
        STEP_OF_A_WALK(1),
        .result_of = result_of_next,
        .evaluate = evaluate_next,
    },
    {
        .name = "tree.read",
        .help = "tree.read(walk): a field of the batch's nodes, or a part of its result, stacked",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Read, read_specs),
        .result_of = result_of_read,
        .evaluate = evaluate_read,
    },
    {
        .name = "tree.write",
        .help = "tree.write(walk, parts): sets the batch's results; a part of one row serves all",
        STEP_OF_A_WALK(2),
        .result_of = result_of_write,
        .evaluate = evaluate_write,
    },
    {
        .name = "tree.root",
        .help = "tree.root(walk): a part of the root's result, after the last batch",
        STEP_OF_A_WALK(1),
        ATTRIBUTES(Read, read_specs),
        .result_of = result_of_read,
        .evaluate = evaluate_root,
    },
};

const Family tree_walk_family = {rows, COUNT_OF(rows)};
