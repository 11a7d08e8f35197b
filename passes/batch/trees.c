// The vectoriser's client for trees. It runs a recursion over a tree in batches: leaves together,
// then nodes of equal height. A product per node thus becomes a product per batch, which reads the
// weights once.
//
//     fn (%tree) {                              fn (%tree) {
//       match (%tree) {                           let %walk = tree.walk(%tree, children=[0, 3]);
//         Leaf(%x) => nn.dense(%x, %w),           loop () {
//         Pair(%a, %b) =>                           let %kind = tree.next(%walk);
//           tanh(%f(%a) + %f(%b)),        =>        let %batch = tree.batch(%walk).0;
//       }                                           if (%kind == 0) {
//     }                                               let %x = tree.field(%batch, path=[0]);
//                                                     tree.write(%walk, (nn.dense(%x, %w),));
//                                                     continue()
//                                                   } else if (%kind == 1) {
//                                                     let %a = tree.result(%batch, 0i64, part=0);
//                                                     ...
//                                                   } else { tree.root(%walk, part=0) }
//                                                 }
//                                               }
//
// The nodes of a batch have one constructor and equally many children. So a child is known by a
// number that is the same for them all, and a loop over a list of children stays a loop.
//
// The nodes are done in another order, so one step at most may fault.
#include "base/arithmetic.h"
#include "base/error.h"
#include "passes/batch/recount.h"
#include "passes/batch/vectorise.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/recursion.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

enum {
    WINDOW_COUNT = 1 << 18, // the elements of the widest value, over all nodes of a window
    LEAST_WINDOW = 32,
    MOST_WINDOW = 1024,
    CONSTRUCTOR_LIMIT = 64, // each has its own copy of the code that it shares with others
    FIELD_LIMIT = 63,       // of a constructor; they are the bits of an attribute
    FUEL_PER_NODE = 8,
};

typedef struct Tree {
    Vectoriser vectoriser; // first, so that it leads back here
    const Function *function;
    const void *self;
    size_t subject; // which parameter is the node
    const Expr *match;
    Expr *walk, *batch;
    const Expr *fault; // the step that may fault
    bool has_fork;

    // Of the batches whose code is being made:
    const Constructor *constructor;
    int64_t children; // a bit for each field that holds a child, or a list of them
    bool has_list;
} Tree;

static Expr *tree_step(const Tree *tree, const char *name, const Type *type, Exprs operands,
                       Attributes attributes) {
    return operator_step(name, type, tree->match->location, operands, attributes);
}

static Expr *make_tree_step(const Tree *tree, const char *name, const Type *type, Exprs operands,
                            Attributes attributes) {
    return bind_value(tree->vectoriser.maker.out,
                      tree_step(tree, name, type, operands, attributes));
}

// Whether the type is a tensor of known shape, or tuples of those.
static bool is_plain(const Tree *tree, const Type *type) {
    if (!stacked_type(&tree->vectoriser, type))
        return false;
    EACH(i, type->parts)
        if (!is_plain(tree, type->parts.items[i]))
            return false;
    return type->kind == TYPE_TUPLE || type_is_static(type);
}

static bool is_node(const Tree *tree, const Type *type) {
    return type->kind == TYPE_DATA && type->data.declaration == tree->vectoriser.indexed_type;
}

// ---- Children

static bool is_recursive_call(const Tree *tree, const Expr *step) {
    return step->kind == EXPR_CALL && referent(step->operands.items[0]) == tree->self;
}

// Whether the body always calls the function on the child in `variable`, or on every child in that
// list. A batch does all children, so one that the recursion skips would be work in vain.
static bool always_visits(const Tree *tree, Expr *body, const Variable *variable) {
    Bindings bindings = body_bindings(body);
    for (size_t i = 0; variable && i <= bindings.count; i++) {
        Expr *step = i < bindings.count ? bindings.items[i].value : body_result(body);
        WalkedList walk;
        if (is_recursive_call(tree, step) &&
            referent(step->operands.items[1 + tree->subject]) == variable)
            return true;
        if (step->kind == EXPR_LOOP && recognise_walk(step, &walk) &&
            referent(step->operands.items[walk.variable]) == variable &&
            continues_of(walk.cons.body).count == tails_of(&walk.cons.body).count &&
            always_visits(tree, walk.cons.body, walk.cons.pattern->fields.items[0]->variable))
            return true;
        if (is_operator(step, "list.rev") && i < bindings.count &&
            referent(step->operands.items[0]) == variable &&
            always_visits(tree, body, bindings.items[i].variable))
            return true;
    }
    return false;
}

// The tensors of a child's result are numbered from left to right.
static const Batched *child_result(Tree *tree, Expr *child, const Type *type, int64_t *part) {
    if (type->kind == TYPE_TENSOR)
        return batched_stacked(&tree->vectoriser, type,
                               make_tree_step(tree, "tree.result", stacked_tensor_type(type),
                                              OPERANDS(tree->batch, child),
                                              WITH(attribute_integer("part", (*part)++),
                                                   attribute_dtype(type->tensor.dtype))));
    Batched *tuple = NEW_WITH(Batched, BATCHED_TUPLE, .type = type);
    EACH(i, type->parts)
        PUSH(tuple->fields, child_result(tree, child, type->parts.items[i], part));
    return tuple;
}

// A child's result is there for all nodes of the batch, also inside a branch.
static const Batched *vectorise_call(Tree *tree, const Expr *call) {
    Vectoriser *vectoriser = &tree->vectoriser;
    const Batched *child = batched_of(vectoriser, call->operands.items[1 + tree->subject]);
    if (child->kind != BATCHED_STACKED)
        return NULL;
    const Batch *current = vectoriser->batch;
    while (vectoriser->batch->parent)
        vectoriser->batch = vectoriser->batch->parent;
    const Batched *result = child_result(tree, child->atom, tree->function->result, &(int64_t){0});
    vectoriser->batch = current;
    return result;
}

// ---- The match on the node

// `path` has the `depth` fields that lead to the value, and room for more.
static const Batched *node_field(Tree *tree, const Type *type, int64_t *path, int depth) {
    if (type->kind == TYPE_TENSOR)
        return batched_stacked(&tree->vectoriser, type,
                               make_tree_step(tree, "tree.field", stacked_tensor_type(type),
                                              OPERANDS(tree->batch),
                                              WITH(attribute_integers("path", depth, path),
                                                   attribute_dtype(type->tensor.dtype))));
    Batched *tuple = NEW_WITH(Batched, BATCHED_TUPLE, .type = type);
    EACH(i, type->parts) {
        path[depth] = (int64_t)i;
        PUSH(tuple->fields, node_field(tree, type->parts.items[i], path, depth + 1));
    }
    return tuple;
}

static const Batched *pattern_field(Tree *tree, Arm arm, size_t field) {
    const Variable *variable = arm.pattern->fields.items[field]->variable;
    const Type *type = variable->type;
    if (is_plain(tree, type))
        return node_field(tree, type, (int64_t[TYPE_PART_LIMIT + 1]){(int64_t)field}, 1);
    bool is_list = type_is_list(type);
    const Type *declared = tree->constructor->fields.items[field];
    if (!is_node(tree, is_list && type_is_list(declared) ? declared->parts.items[0] : declared) ||
        (is_list && tree->has_list) || !always_visits(tree, arm.body, variable))
        return batched_opaque();
    tree->has_fork |= is_list || tree->children;
    tree->has_list |= is_list;
    tree->children |= (int64_t)1 << field;
    Expr *child = integer_constant(DTYPE_INT64, (int64_t)field, variable->location);
    if (is_list)
        child = make_tree_step(tree, "tree.children", stacked_type(&tree->vectoriser, type),
                               OPERANDS(tree->batch, child), NO_ATTRIBUTES);
    return batched_stacked(&tree->vectoriser, type, child);
}

static const Batched *vectorise_match(Tree *tree) {
    EACH(i, tree->match->match.arms) {
        Arm arm = tree->match->match.arms.items[i];
        if (arm.pattern->kind == PATTERN_CONSTRUCTOR &&
            arm.pattern->constructor != tree->constructor)
            continue;
        if (arm.pattern->kind == PATTERN_VARIABLE)
            map_set_address(&tree->vectoriser.values, arm.pattern->variable, batched_opaque());
        EACH(j, arm.pattern->fields) {
            const Pattern *field = arm.pattern->fields.items[j];
            if (field->kind == PATTERN_VARIABLE)
                map_set_address(&tree->vectoriser.values, field->variable,
                                pattern_field(tree, arm, j));
            else if (field->kind != PATTERN_WILDCARD)
                return NULL;
        }
        return vectorise_body(&tree->vectoriser, arm.body);
    }
    return NULL;
}

static bool intercept(Vectoriser *vectoriser, const Expr *step, const Batched **result) {
    Tree *tree = (Tree *)vectoriser;
    if (step != tree->match && !is_recursive_call(tree, step))
        return false;
    *result = step == tree->match ? vectorise_match(tree) : vectorise_call(tree, step);
    return true;
}

// Refuses a shape error, whose message would show the batched shapes, and a uniform step in a
// branch, which would run even if no node took the branch.
static const Expr *admit_fault(Vectoriser *vectoriser, const Expr *step, bool is_uniform) {
    Tree *tree = (Tree *)vectoriser;
    if ((tree->fault && tree->fault != step) ||
        (is_uniform ? vectoriser->batch->parent != NULL : !operator_accepts_any_sizes(step)))
        return NULL;
    return tree->fault = step;
}

// ---- The loop

// A uniform tensor is written as one row, which serves all nodes.
static bool collect_parts(Vectoriser *vectoriser, const Batched *value, Exprs *parts) {
    EACH(i, value->type->parts)
        if (!collect_parts(vectoriser, batched_field(vectoriser, value, i), parts))
            return false;
    if (value->type->kind == TYPE_TENSOR)
        PUSH(*parts, value->kind == BATCHED_UNIFORM
                         ? make_new_axes(vectoriser->maker, value->atom, 0, 1)
                         : stacked_atom(vectoriser, value));
    return !parts->count || LAST(*parts);
}

// The iteration that does a batch of the constructor's nodes, or NULL.
static Expr *batch_iteration(Tree *tree, const Constructor *constructor) {
    Vectoriser *vectoriser = &tree->vectoriser;
    Location location = tree->match->location;
    Bindings work = {0};
    vectoriser->maker = (Maker){&work, location};
    vectoriser->fuel = FUEL_PER_NODE * expr_size(tree->function->body);
    tree->constructor = constructor;
    tree->children = tree->has_list = false;
    const Batched *result = constructor->fields.count <= FIELD_LIMIT
                                ? vectorise_body(vectoriser, tree->function->body)
                                : NULL;
    Exprs parts = {0};
    if (!result || !collect_parts(vectoriser, result, &parts))
        return NULL;
    Expr *results = bind_value(&work, tuple_step(parts, location));
    make_tree_step(tree, "tree.write", type_tuple((Types){0}), OPERANDS(tree->walk, results),
                   NO_ATTRIBUTES);
    return expr_block(work, expr_new(EXPR_CONTINUE, location, tree->function->result));
}

static Expr *root_result(const Tree *tree, const Type *type, int64_t *part) {
    if (type->kind == TYPE_TENSOR)
        return tree_step(
            tree, "tree.root", type, OPERANDS(tree->walk),
            WITH(attribute_integer("part", (*part)++), attribute_dtype(type->tensor.dtype)));
    Expr *tuple = expr_new(EXPR_TUPLE, tree->match->location, type);
    EACH(i, type->parts)
        PUSH(tuple->operands, root_result(tree, type->parts.items[i], part));
    return tuple;
}

static Expr *start_walk(const Tree *tree, const DataType *type, const int64_t *children) {
    int64_t window =
        larger(smaller(WINDOW_COUNT / tree->vectoriser.widest, MOST_WINDOW), LEAST_WINDOW);
    return tree_step(tree, "tree.walk", tree->walk->type, tree->match->operands,
                     WITH(attribute_integers("children", (int)type->constructors.count, children),
                          attribute_integer("window", window)));
}

// The function's new body, or NULL.
static Expr *walk_in_batches(Tree *tree, const DataType *type) {
    Location location = tree->match->location;
    const Type *result = tree->function->result, *index = type_tensor(DTYPE_INT32, 0, NULL);
    Type *handle = NEW_WITH(Type, .kind = TYPE_REF);
    PUSH(handle->parts, type_tuple((Types){0}));
    Types pair = {0};
    PUSH(pair, handle);
    PUSH(pair, index);
    tree->walk = expr_variable(variable_new("walk", location, handle), location);

    Bindings header = {0}, before = {0};
    Expr *kind = bind_value(
        &header, tree_step(tree, "tree.next", index, OPERANDS(tree->walk), NO_ATTRIBUTES));
    Expr *batch = bind_value(&header, tree_step(tree, "tree.batch", type_tuple(pair),
                                                OPERANDS(tree->walk), NO_ATTRIBUTES));
    tree->batch = bind_value(&header, field_step(batch, 0));
    tree->vectoriser.batch = NEW_WITH(Batch, .count = bind_value(&header, field_step(batch, 1)));
    Expr *choice = root_result(tree, result, &(int64_t){0});
    int64_t children[CONSTRUCTOR_LIMIT];
    for (size_t i = type->constructors.count; i-- > 0;) {
        Expr *iteration = batch_iteration(tree, type->constructors.items[i]);
        if (!iteration)
            return NULL;
        children[i] = tree->children;
        Bindings test = {0};
        Expr *is_kind = make_with_integer((Maker){&test, location}, SCALAR_EQUAL, kind, (int64_t)i);
        choice = expr_block(
            test, expr_with(EXPR_IF, location, result, 3, (Expr *[]){is_kind, iteration, choice}));
    }
    if (!tree->vectoriser.shares_a_factor || !tree->has_fork)
        return NULL;
    PUSH(before, (Binding){tree->walk->variable, start_walk(tree, type, children)});
    Expr *loop = expr_new(EXPR_LOOP, location, result);
    loop->loop.body = expr_block(header, choice);
    return expr_block(before, loop);
}

// ---- Finding the recursions

static const Expr *first_match(Expr *body) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings)
        if (bindings.items[i].value->kind == EXPR_MATCH)
            return bindings.items[i].value;
    return body_result(body)->kind == EXPR_MATCH ? body_result(body) : NULL;
}

// Whether the match is on a parameter, and the calls pass all others on.
static bool find_subject(Tree *tree) {
    const Function *function = tree->function;
    const void *subject = referent(tree->match->operands.items[0]);
    while (tree->subject < function->parameters.count &&
           function->parameters.items[tree->subject] != subject)
        tree->subject++;
    if (tree->subject == function->parameters.count)
        return false;
    Recursion recursion = recursion_of(function, tree->self);
    EACH(i, function->parameters)
        if (i != tree->subject && !passes_on(function, recursion.calls, i))
            return false;
    return recursion.is_regular && recursion.calls.count;
}

static bool convert(Function *function, const void *self) {
    Tree tree = {{.admit_fault = admit_fault, .intercept = intercept, .widest = 1},
                 function,
                 self,
                 .match = first_match(function->body)};
    if (!tree.match || !is_plain(&tree, function->result))
        return false;
    const Type *subject = tree.match->operands.items[0]->type;
    const DataType *type = subject->kind == TYPE_DATA ? subject->data.declaration : NULL;
    if (!type || type->is_list || type->constructors.count > CONSTRUCTOR_LIMIT ||
        !find_subject(&tree))
        return false;
    tree.vectoriser.indexed_type = type;
    map_set_address(&tree.vectoriser.values, function->parameters.items[tree.subject],
                    batched_opaque());
    Expr *body = walk_in_batches(&tree, type);
    if (body)
        function->body = body;
    return body != NULL;
}

bool batch_trees(Module *module) { return convert_named_functions(module, convert); }
