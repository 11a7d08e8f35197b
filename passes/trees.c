// Runs a recursion over a tree in batches: leaves together, then nodes of equal height. A product
// per node thus becomes a product per batch, which reads the weights once.
//
//     fn (%tree) {                              fn (%tree) {
//       match (%tree) {                           let %walk = tree.walk(%tree, children=[0, 3]);
//         Leaf(%x) => nn.dense(%x, %w),           loop () {
//         Pair(%a, %b) =>                           let %kind = tree.next(%walk);
//           tanh(%f(%a) + %f(%b)),        =>        if (%kind == 0) {
//       }                                             let %x = tree.read(%walk, field=0);
//     }                                               tree.write(%walk, (nn.dense(%x, %w),));
//                                                     continue()
//                                                   } else if (%kind == 1) {
//                                                     let %a = tree.read(%walk, field=0, part=0);
//                                                     ...
//                                                   } else { tree.root(%walk, part=0) }
//                                                 }
//                                               }
//
// The nodes are done in another order, so the function may have no effect, and one step at most
// that may fault.
#include "base/error.h"
#include "passes/copy.h"
#include "passes/effects.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/precision.h"
#include "passes/recursion.h"
#include "passes/rowwise.h"
#include "passes/transforms.h"

enum {
    WINDOW_COUNT = 1 << 18, // the elements of the widest value, over all nodes of a window
    LEAST_WINDOW = 32,
    MOST_WINDOW = 1024,
    PART_LIMIT = 64,        // of tensors and tuples in a result
    CONSTRUCTOR_LIMIT = 64, // each has its own copy of the code that it shares with others
    FIELD_LIMIT = 63,       // of a constructor; they are the bits of an attribute
};

enum { NO_PART = -1 };

typedef enum ShareKind {
    SHARE_FIXED,   // the same for all nodes: `atom`
    SHARE_STACKED, // `atom`, with a row for each node
    SHARE_UNREAD,  // the nodes' `field`, or the `part` of its result
    SHARE_TUPLE,   // `fields`
    SHARE_NODE,    // the nodes themselves, which nothing may use
} ShareKind;

// What a variable holds over a batch.
typedef struct Share {
    ShareKind kind;
    const Type *type; // for one node
    Expr *atom;
    int64_t field, part;
    VECTOR(struct Share *) fields;
} Share;

typedef struct Tree {
    const Function *function;
    const void *self;
    size_t subject; // which parameter is the node
    const Expr *match;
    Expr *walk;
    const Expr *fault; // the step that may fault
    int64_t widest;
    bool has_product, has_fork;
} Tree;

// The code for the batches of one constructor.
typedef struct Batch {
    Tree *tree;
    const Constructor *constructor;
    Map shares; // by Variable; any other is fixed and bound outside the function
    Bindings reads, work;
    int64_t children; // a bit for each field
} Batch;

static Expr *walk_step(const Tree *tree, const char *name, const Type *type,
                       Attributes attributes) {
    return typed_step(name, type, tree->match->location, OPERANDS(tree->walk), attributes);
}

static Share *share_of(const Batch *self, Expr *atom) {
    Share *share =
        atom->kind == EXPR_VARIABLE ? map_get_address(&self->shares, atom->variable) : NULL;
    return share ? share : NEW_WITH(Share, SHARE_FIXED, atom->type, .atom = atom);
}

// Whether the type is a tensor of known shape, or tuples of few of those.
static bool is_result_type(const Type *type, int *budget) {
    if (--*budget < 0)
        return false;
    EACH(i, type->parts)
        if (!is_result_type(type->parts.items[i], budget))
            return false;
    return type->kind == TYPE_TUPLE || (type_is_static(type) && type_of_rows(type));
}

static Share *unread_result(const Type *type, int64_t field, int64_t *part) {
    if (type->kind == TYPE_TENSOR)
        return NEW_WITH(Share, SHARE_UNREAD, type, .field = field, .part = (*part)++);
    Share *tuple = NEW_WITH(Share, SHARE_TUPLE, .type = type);
    EACH(i, type->parts)
        PUSH(tuple->fields, unread_result(type->parts.items[i], field, part));
    return tuple;
}

// Reads come first in a batch's code, so that its operators stay in one run. Returns whether the
// share now has an atom.
static bool read_share(Batch *self, Share *share) {
    if (share->kind == SHARE_UNREAD && type_is_static(share->type) && type_of_rows(share->type)) {
        Attributes where = {0};
        PUSH(where, attribute_integer("field", share->field));
        if (share->part != NO_PART)
            PUSH(where, attribute_integer("part", share->part));
        PUSH(where, attribute_string("dtype", dtype_name(share->type->tensor.dtype)));
        Expr *read = walk_step(self->tree, "tree.read", type_of_rows(share->type), where);
        share->atom = bind_value(&self->reads, read);
        share->kind = SHARE_STACKED;
    }
    if (share->kind == SHARE_STACKED && type_known_count(share->type) > self->tree->widest)
        self->tree->widest = type_known_count(share->type);
    return share->kind == SHARE_FIXED || share->kind == SHARE_STACKED;
}

static Share *bind_share(Batch *self, ShareKind kind, const Type *type, Expr *step) {
    Expr *atom = bind_value(&self->work, step);
    if (kind == SHARE_FIXED || type->kind != TYPE_TUPLE)
        return NEW_WITH(Share, kind, type, .atom = atom);
    Share *tuple = NEW_WITH(Share, SHARE_TUPLE, .type = type);
    EACH(i, type->parts)
        PUSH(tuple->fields, bind_share(self, kind, type->parts.items[i], field_step(atom, i)));
    return tuple;
}

static Share *field_of(Batch *self, const Share *tuple, size_t index) {
    if (tuple->kind == SHARE_TUPLE)
        return tuple->fields.items[index];
    if (tuple->kind != SHARE_FIXED)
        return NULL;
    Expr *field = field_step(tuple->atom, index);
    return bind_share(self, SHARE_FIXED, field->type, field);
}

// ---- Lifting steps. Each function returns NULL for one that cannot be done to a batch.

static Share *lift_call(Batch *self, const Expr *call) {
    const Tree *tree = self->tree;
    if (referent(call->operands.items[0]) != tree->self)
        return NULL;
    const Share *child = share_of(self, call->operands.items[1 + tree->subject]);
    if (child->kind != SHARE_UNREAD)
        return NULL;
    self->children |= (int64_t)1 << child->field;
    return unread_result(tree->function->result, child->field, &(int64_t){0});
}

static Share *lift_tuple(Batch *self, const Expr *step) {
    Share *tuple = NEW_WITH(Share, SHARE_TUPLE, .type = step->type);
    EACH(i, step->operands)
        PUSH(tuple->fields, share_of(self, step->operands.items[i]));
    return tuple;
}

static Expr *copy_on(const Expr *step, RowOperands operands) {
    Expr *copy = duplicate(step, sizeof *step);
    copy->operands = (Exprs){0};
    EACH(i, operands)
        PUSH(copy->operands, duplicate(operands.items[i].atom, sizeof(Expr)));
    if (step->op.row->style == OPERANDS_TUPLE) {
        Expr *tuple = tuple_step(copy->operands, step->location);
        copy->operands = (Exprs){0};
        PUSH(copy->operands, tuple);
    }
    return copy;
}

// A fault that is not one of an index would speak of the stacked shapes.
static bool admits_fault(Tree *tree, const Expr *step, bool is_stacked) {
    if (!may_fault(step))
        return true;
    if ((tree->fault && tree->fault != step) || (is_stacked && !operator_accepts_any_sizes(step)))
        return false;
    tree->fault = step;
    return true;
}

static Share *lift_operator(Batch *self, const Expr *step) {
    bool takes_tuple = step->op.row->style == OPERANDS_TUPLE, is_stacked = false;
    Share *all = takes_tuple ? share_of(self, step->operands.items[0]) : lift_tuple(self, step);
    RowOperands operands = {0};
    for (size_t i = 0; i < (takes_tuple ? all->type->parts.count : step->operands.count); i++) {
        Share *share = field_of(self, all, i);
        if (!share || !read_share(self, share))
            return NULL;
        PUSH(operands, (RowOperand){share->atom, share->kind == SHARE_STACKED});
        is_stacked |= share->kind == SHARE_STACKED;
    }
    if (!is_repeatable(step) || !admits_fault(self->tree, step, is_stacked))
        return NULL;
    if (!is_stacked)
        return bind_share(self, SHARE_FIXED, step->type, copy_on(step, operands));
    if (!is_result_type(step->type, &(int){PART_LIMIT}))
        return NULL;
    Expr *lifted = step_on_all_rows(step, operands, &self->work);
    self->tree->has_product |= is_operator(step, "nn.dense");
    return lifted ? bind_share(self, SHARE_STACKED, step->type, lifted) : NULL;
}

static Share *lift_body(Batch *self, Expr *body);

// Returns false for a pattern that looks inside the share.
static bool bind_pattern(Batch *self, const Pattern *pattern, Share *share) {
    if (pattern->kind == PATTERN_VARIABLE) {
        share->type = pattern->variable->type;
        map_set_address(&self->shares, pattern->variable, share);
    }
    return pattern->kind == PATTERN_VARIABLE || pattern->kind == PATTERN_WILDCARD;
}

static Share *lift_match(Batch *self, const Expr *match) {
    EACH(i, match->match.arms) {
        const Pattern *pattern = match->match.arms.items[i].pattern;
        if (pattern->kind == PATTERN_CONSTRUCTOR && pattern->constructor != self->constructor)
            continue;
        if (pattern->kind != PATTERN_CONSTRUCTOR)
            bind_pattern(self, pattern, NEW_WITH(Share, .kind = SHARE_NODE));
        EACH(j, pattern->fields) {
            Share *field = NEW_WITH(Share, SHARE_UNREAD, .field = (int64_t)j, .part = NO_PART);
            if (!bind_pattern(self, pattern->fields.items[j], field))
                return NULL;
        }
        return lift_body(self, match->match.arms.items[i].body);
    }
    return NULL;
}

static Share *lift_step(Batch *self, Expr *step) {
    if (is_atom(step))
        return share_of(self, step);
    if (step->kind == EXPR_OPERATOR)
        return lift_operator(self, step);
    if (step->kind == EXPR_TUPLE)
        return lift_tuple(self, step);
    if (step->kind == EXPR_FIELD)
        return field_of(self, share_of(self, step->operands.items[0]), step->field);
    if (step->kind == EXPR_CALL)
        return lift_call(self, step);
    return step == self->tree->match ? lift_match(self, step) : NULL;
}

static Share *lift_body(Batch *self, Expr *body) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Share *share = lift_step(self, bindings.items[i].value);
        if (!share)
            return NULL;
        map_set_address(&self->shares, bindings.items[i].variable, share);
    }
    return lift_step(self, body_result(body));
}

// ---- The loop

static bool collect_parts(Batch *self, Share *share, const Type *type, Exprs *parts) {
    if (!share)
        return false;
    EACH(i, type->parts)
        if (!collect_parts(self, field_of(self, share, i), type->parts.items[i], parts))
            return false;
    if (type->kind == TYPE_TUPLE)
        return true;
    if (!read_share(self, share))
        return false;
    Expr *rows = share->atom;
    if (share->kind == SHARE_FIXED)
        rows = bind_value(&self->work, operator_step("expand_dims", rows->location, OPERANDS(rows),
                                                     ATTRIBUTES(attribute_integer("axis", 0))));
    PUSH(*parts, rows);
    return true;
}

// The turn of the loop that does a batch, or NULL.
static Expr *batch_turn(Batch *self) {
    Tree *tree = self->tree;
    const Function *function = tree->function;
    Location location = tree->match->location;
    map_set_address(&self->shares, function->parameters.items[tree->subject],
                    NEW_WITH(Share, .kind = SHARE_NODE));
    Exprs parts = {0};
    if (self->constructor->fields.count > FIELD_LIMIT ||
        !collect_parts(self, lift_body(self, function->body), function->result, &parts))
        return NULL;
    tree->has_fork |= (self->children & (self->children - 1)) != 0;
    Expr *results = bind_value(&self->work, tuple_step(parts, location));
    bind_value(&self->work, typed_step("tree.write", type_tuple((Types){0}), location,
                                       OPERANDS(tree->walk, results), NO_ATTRIBUTES));
    Expr *next = expr_new(EXPR_CONTINUE, location, function->result);
    return expr_block(self->reads, expr_block(self->work, next));
}

static Expr *root_result(const Tree *tree, const Type *type, int64_t *part) {
    if (type->kind == TYPE_TENSOR)
        return walk_step(tree, "tree.root", type,
                         ATTRIBUTES(attribute_integer("part", (*part)++),
                                    attribute_string("dtype", dtype_name(type->tensor.dtype))));
    Expr *tuple = expr_new(EXPR_TUPLE, tree->match->location, type);
    EACH(i, type->parts)
        PUSH(tuple->operands, root_result(tree, type->parts.items[i], part));
    return tuple;
}

static Expr *start_walk(const Tree *tree, const DataType *type, const int64_t *children) {
    int64_t window = WINDOW_COUNT / tree->widest;
    window = window < LEAST_WINDOW ? LEAST_WINDOW : window > MOST_WINDOW ? MOST_WINDOW : window;
    return typed_step(
        "tree.walk", tree->walk->type, tree->match->location, tree->match->operands,
        ATTRIBUTES(attribute_integers("children", (int)type->constructors.count, children),
                   attribute_integer("window", window)));
}

// The function's new body, or NULL.
static Expr *walk_in_batches(Tree *tree, const DataType *type) {
    Location location = tree->match->location;
    const Type *result = tree->function->result;
    Type *handle = NEW_WITH(Type, .kind = TYPE_REF);
    PUSH(handle->parts, type_tuple((Types){0}));
    tree->walk = expr_variable(variable_new("walk", location, handle), location);
    Bindings header = {0}, before = {0};
    const Type *index = type_tensor(DTYPE_INT32, 0, NULL);
    Expr *kind = bind_value(&header, walk_step(tree, "tree.next", index, NO_ATTRIBUTES));
    Expr *choice = root_result(tree, result, &(int64_t){0});
    int64_t children[CONSTRUCTOR_LIMIT];
    for (size_t i = type->constructors.count; i-- > 0;) {
        Batch batch = {tree, .constructor = type->constructors.items[i]};
        Expr *turn = batch_turn(&batch);
        if (!turn)
            return NULL;
        children[i] = batch.children;
        Expr *number = integer_constant(DTYPE_INT32, (int64_t)i, location);
        Expr *test = operator_step("equal", location, OPERANDS(kind, number), NO_ATTRIBUTES);
        choice = expr_with(EXPR_IF, location, result, 3, (Expr *[]){test, turn, choice});
    }
    if (!tree->has_product || !tree->has_fork)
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
    Tree tree = {function, self, .match = first_match(function->body), .widest = 1};
    if (!tree.match || !is_result_type(function->result, &(int){PART_LIMIT}))
        return false;
    const Type *subject = tree.match->operands.items[0]->type;
    const DataType *type = subject->kind == TYPE_DATA ? subject->data.declaration : NULL;
    if (!type || type->is_list || type->constructors.count > CONSTRUCTOR_LIMIT ||
        !find_subject(&tree))
        return false;
    Expr *body = walk_in_batches(&tree, type);
    if (body)
        function->body = body;
    return body != NULL;
}

void batch_trees(Module *module) {
    if (convert_named_functions(module, convert))
        tidy_module(module);
}
