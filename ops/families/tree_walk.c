// Internal operators that go through a tree in batches of nodes that do not depend on each other.
// passes/batch/trees.c shows how they are used.
//
// The nodes are put in post-order, a shared inner one once, and that order is cut into windows. A
// batch is the nodes of one window that have the same constructor, the same height within it and
// equally many children. A result is dropped once its last parent has been done, so only the window
// and the way to it are held.
//
// A compiled file of version 1 may apply them in ways that no pass does, so they check what they
// are given.
#include "base/map.h"
#include "base/sort.h"
#include "ops/family.h"
#include "ops/stacking.h"

// A child's id is its field, plus this times its index if the field is a list. The set of fields
// that hold children is a bit mask.
enum { CHILD_FIELD_LIMIT = 64 };

typedef struct TreeNode {
    const Data *data;
    const Tuple *results; // of its batch
    size_t children;      // where the walk lists them
    uint32_t child_count;
    uint32_t row;  // in `results`
    uint32_t uses; // by parents that are still to be done
} TreeNode;

// A node's place in its window's order.
typedef struct Entry {
    uint32_t height, constructor;
    TreeNode *node;
} Entry;

typedef VECTOR(size_t) Positions; // in post-order

typedef struct TreeWalk {
    Value cell; // first, since programs hold a walk as a reference to ()
    const int64_t *child_fields;
    VECTOR(TreeNode) nodes;
    Positions children;    // each node's, in the order of its fields
    size_t window, opened; // the most nodes in a window, and the nodes in all so far
    VECTOR(Entry) entries; // of the last window
    size_t begin, end;     // the entries of the batch
} TreeWalk;

static void require_fit(bool fits) {
    if (!fits)
        fail(NOWHERE, "the compiled code asks a walk over a tree for what it does not have");
}

// Tells a walk from an ordinary reference to (): a walk's () lies at this offset from its cell. No
// other can, since the offset is an odd multiple of 8 and blocks are aligned to 16 bytes.
enum { UNIT_OFFSET = sizeof(TreeWalk) | 8 };

static TreeWalk *walk_of(const Value *arguments) {
    require_fit((uintptr_t)arguments[0].ref->tuple == (uintptr_t)arguments[0].ref + UNIT_OFFSET);
    return (TreeWalk *)arguments[0].ref;
}

static uint64_t child_fields(const TreeWalk *walk, const Data *data) {
    return (uint64_t)walk->child_fields[data->tag->index];
}

// How many children lie in these fields.
static size_t count_children(const Data *data, uint64_t fields) {
    size_t count = 0;
    for (; fields; fields &= fields - 1) {
        Value field = data->fields[__builtin_ctzll(fields)];
        count += field.kind == VALUE_LIST ? (size_t)list_length(field.list) : 1;
    }
    return count;
}

static TreeNode *child_of(const TreeWalk *walk, const TreeNode *node, size_t index) {
    return &walk->nodes.items[walk->children.items[node->children + index]];
}

// ---- tree.walk

typedef struct Start {
    Integers children; // for each constructor, a bit for each field that holds children
    int64_t window;
} Start;

static const AttributeSpec start_specs[] = {SPEC_REQUIRED(Start, children),
                                            SPEC_REQUIRED(Start, window)};

typedef struct Visit {
    const Data *data;
    uint64_t fields;  // that it has yet to enter
    const List *rest; // of the field that it is in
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
        PUSH(self->path, (Visit){data, fields, NULL});
}

static void leave(Search *self, const Data *data) {
    TreeWalk *walk = self->walk;
    size_t count = count_children(data, child_fields(walk, data));
    PUSH(walk->nodes,
         (TreeNode){data, .children = walk->children.count, .child_count = (uint32_t)count});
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
        if (visit->rest) {
            Value child = list_head(visit->rest);
            visit->rest = list_tail(visit->rest);
            enter(&search, child.data);
        } else if (visit->fields) {
            Value field = visit->data->fields[__builtin_ctzll(visit->fields)];
            visit->fields &= visit->fields - 1;
            if (field.kind == VALUE_LIST)
                visit->rest = field.list;
            else
                enter(&search, field.data);
        } else {
            leave(&search, POP(search.path).data);
        }
    }
    return (Value){.kind = VALUE_REF, .ref = &search.walk->cell};
}

// ---- tree.next

static int compare_batches(const Entry *a, const Entry *b) {
    if (a->height != b->height)
        return a->height < b->height ? -1 : 1;
    if (a->constructor != b->constructor)
        return a->constructor < b->constructor ? -1 : 1;
    return (a->node->child_count > b->node->child_count) -
           (a->node->child_count < b->node->child_count);
}

static int compare_entries(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    int order = compare_batches(a, b);
    return order ? order : (a->node > b->node) - (a->node < b->node);
}

static void open_window(TreeWalk *walk) {
    TreeNode *first = walk->nodes.items + walk->opened;
    walk->entries.count = walk->end = 0;
    while (walk->entries.count < walk->window && walk->opened < walk->nodes.count) {
        TreeNode *node = &walk->nodes.items[walk->opened++];
        Entry entry = {0, (uint32_t)node->data->tag->index, node};
        for (size_t i = 0; i < node->child_count; i++) {
            const TreeNode *child = child_of(walk, node, i);
            if (child >= first && walk->entries.items[child - first].height >= entry.height)
                entry.height = walk->entries.items[child - first].height + 1;
        }
        PUSH(walk->entries, entry);
    }
    if (walk->entries.count)
        sort_items(walk->entries.items, walk->entries.count, sizeof(Entry), compare_entries);
}

static Value evaluate_next(const void *settings, const Value *arguments) {
    (void)settings;
    TreeWalk *walk = walk_of(arguments);
    if (walk->end == walk->entries.count)
        open_window(walk);
    if (!walk->entries.count)
        return value_int32(-1);
    const Entry *entries = walk->entries.items;
    walk->begin = walk->end;
    while (walk->end < walk->entries.count &&
           compare_batches(&entries[walk->end], &entries[walk->begin]) == 0)
        walk->end++;
    return value_int32((int32_t)entries[walk->begin].constructor);
}

// ---- Reading a batch. These take the handle that `tree.batch` gives, and so need no effect to
// keep them behind `tree.next`.

static Value evaluate_batch(const void *settings, const Value *arguments) {
    (void)settings;
    const TreeWalk *walk = walk_of(arguments);
    return value_tuple(
        tuple_new(2, (Value[]){arguments[0], value_int32((int32_t)(walk->end - walk->begin))}));
}

typedef struct Read {
    Integers path; // from a node to a tensor in it
    int64_t part;  // of a result
    DType dtype;
} Read;

static const AttributeSpec field_specs[] = {SPEC_REQUIRED(Read, path), SPEC_REQUIRED(Read, dtype)};
static const AttributeSpec part_specs[] = {SPEC_REQUIRED(Read, part), SPEC_REQUIRED(Read, dtype)};

static const Entry *current_batch(const TreeWalk *walk) {
    require_fit(walk->begin < walk->end);
    return walk->entries.items + walk->begin;
}

static Value evaluate_field(const void *settings, const Value *arguments) {
    const Read *read = settings;
    const TreeWalk *walk = walk_of(arguments);
    const Entry *entries = current_batch(walk);
    int64_t count = (int64_t)(walk->end - walk->begin);
    Value field = item_part(value_data(entries->node->data), read->path, read->dtype);
    Tensor scalar, *rows = tensor_for_rows(value_peek_tensor(&field, &scalar), count);
    for (int64_t i = 0; i < count; i++) {
        field = item_part(value_data(entries[i].node->data), read->path, read->dtype);
        tensor_set_row(rows, i, value_peek_tensor(&field, &scalar));
    }
    return value_tensor(rows);
}

static Value evaluate_children(const void *settings, const Value *arguments) {
    (void)settings;
    const TreeWalk *walk = walk_of(arguments);
    const Data *data = current_batch(walk)->node->data;
    int64_t field = arguments[1].scalar.integer;
    require_fit((uint64_t)field < CHILD_FIELD_LIMIT);
    const List *children = NULL;
    for (int64_t i = (int64_t)count_children(data, child_fields(walk, data) & (uint64_t)1 << field);
         i-- > 0;)
        children = list_cons(
            value_scalar(DTYPE_INT64, (Element){.integer = field + CHILD_FIELD_LIMIT * i}),
            children);
    return value_list(children);
}

static const Tensor *part_of(const TreeNode *node, const Read *read) {
    require_fit(node->results && (uint64_t)read->part < node->results->count);
    Value part = node->results->fields[read->part];
    require_fit(part.kind == VALUE_TENSOR && part.tensor->dtype == read->dtype &&
                (part.tensor->shape[0] == 1 || part.tensor->shape[0] > node->row));
    return part.tensor;
}

static Value evaluate_result(const void *settings, const Value *arguments) {
    const Read *read = settings;
    const TreeWalk *walk = walk_of(arguments);
    const Entry *entries = current_batch(walk);
    int64_t count = (int64_t)(walk->end - walk->begin);
    uint64_t number = (uint64_t)arguments[1].scalar.integer,
             earlier = ((uint64_t)1 << number % CHILD_FIELD_LIMIT) - 1;
    size_t index =
        count_children(entries->node->data, child_fields(walk, entries->node->data) & earlier) +
        number / CHILD_FIELD_LIMIT;
    require_fit(index < entries->node->child_count);
    const Tensor *model = part_of(child_of(walk, entries->node, index), read);
    if (count == 1 && model->shape[0] == 1)
        return value_tensor(model);
    Tensor row = {model->dtype, model->rank - 1, model->count / model->shape[0],
                  .shape = model->shape + 1};
    Tensor *rows = tensor_for_rows(&row, count);
    for (int64_t i = 0; i < count; i++) {
        const TreeNode *child = child_of(walk, entries[i].node, index);
        const Tensor *part = part_of(child, read);
        require_fit(part->count / part->shape[0] == row.count);
        row.data = (char *)part->data + (part->shape[0] > 1 ? child->row * tensor_bytes(&row) : 0);
        tensor_set_row(rows, i, &row);
    }
    return value_tensor(rows);
}

// ---- tree.write, tree.root

static Value evaluate_write(const void *settings, const Value *arguments) {
    (void)settings;
    const TreeWalk *walk = walk_of(arguments);
    for (size_t i = walk->begin; i < walk->end; i++) {
        TreeNode *node = walk->entries.items[i].node;
        node->results = arguments[1].tuple;
        node->row = (uint32_t)(i - walk->begin);
        for (size_t j = 0; j < node->child_count; j++)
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

#define STEP_OF_A_WALK(count)                                                                      \
    .style = OPERANDS_VALUES, ARGUMENTS(count), .traits = TRAIT_EFFECT | TRAIT_STATEFUL
#define READ_OF_A_BATCH(count) .style = OPERANDS_VALUES, ARGUMENTS(count), .traits = TRAIT_TOTAL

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
        .name = "tree.batch",
        .help = "tree.batch(walk): a handle of the current batch, and the number of its nodes",
        STEP_OF_A_WALK(1),
        .evaluate = evaluate_batch,
    },
    {
        .name = "tree.field",
        .help = "tree.field(batch): a tensor that each node holds, stacked",
        READ_OF_A_BATCH(1),
        ATTRIBUTES(Read, field_specs),
        .evaluate = evaluate_field,
    },
    {
        .name = "tree.children",
        .help = "tree.children(batch, field): the numbers of the children in a list",
        READ_OF_A_BATCH(2),
        .evaluate = evaluate_children,
    },
    {
        .name = "tree.result",
        .help = "tree.result(batch, child): a part of the result of each node's child, stacked",
        READ_OF_A_BATCH(2),
        ATTRIBUTES(Read, part_specs),
        .evaluate = evaluate_result,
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
        ATTRIBUTES(Read, part_specs),
        .evaluate = evaluate_root,
    },
};

const Family tree_walk_family = {rows, COUNT_OF(rows)};
