// Version 1 stored optimised trees, so its files apply operators that only a pass may apply. When
// one of those is renamed, replaced or given another meaning, change its line in REWRITES.
// tests/compiled/version-1.bvm uses them.
#include "migration/operators.h"

#include "base/error.h"
#include "ops/operator.h"
#include "passes/tree/normalise.h"

typedef struct Rewrite {
    const char *name;
    size_t operand_count;
    // Gives the step that takes the place of `use`, and may first add steps with `bind_value`.
    // Each needs a place and a type, and an operator only `op.name` and `op.attributes`. Nothing
    // but the number of operands has been checked: the verifier judges the outcome.
    Expr *(*apply)(Expr *use, Bindings *before);
} Rewrite;

static Expr *unchanged(Expr *use, Bindings *before) {
    (void)before;
    return use;
}

static Expr *unbound(const char *name, const Type *type, const Expr *use, size_t count,
                     Expr *const *operands) {
    Expr *step = expr_with(EXPR_OPERATOR, use->location, type, count, operands);
    step->op.name = name;
    return step;
}

// `tree.field(tree.batch(walk).0, path=[field])`, or `tree.result(tree.batch(walk).0, field,
// part=)`.
static Expr *read_from_batch(Expr *use, Bindings *before) {
    Types pair = {0};
    PUSH(pair, use->operands.items[0]->type);
    PUSH(pair, type_tensor(DTYPE_INT32, 0, NULL));
    Expr *batch =
        bind_value(before, unbound("tree.batch", type_tuple(pair), use, 1, use->operands.items));
    batch = bind_value(before, field_step(batch, 0));
    int64_t field = 0;
    bool has_part = false;
    Attributes kept = {0};
    EACH(i, use->op.attributes) {
        Attribute attribute = use->op.attributes.items[i];
        has_part |= string_equal(attribute.name, "part");
        if (string_equal(attribute.name, "field") && attribute.value.kind == ATTRIBUTE_INTEGER)
            field = attribute.value.integer;
        else
            PUSH(kept, attribute);
    }
    if (!has_part)
        PUSH(kept, attribute_integers("path", 1, &field));
    Expr *operands[] = {batch, integer_constant(DTYPE_INT64, field, use->location)};
    Expr *step =
        unbound(has_part ? "tree.result" : "tree.field", use->type, use, 1 + has_part, operands);
    step->op.attributes = kept;
    return step;
}

// The comments say what each operator meant in version 1.
static const Rewrite REWRITES[] = {
    // (list, first, most, path=, step=, dtype=): how many of the items first, first + step, ...
    // in a row have the constructors along `path`, and the shape at its end, that the first has.
    {"block.alike", 3, unchanged},
    // (list, first, count, path=, step=, dtype=): the tensors at `path` in those items, stacked.
    {"block.rows", 3, unchanged},
    // (value): (), and keeps the computation of the value, and so its fault, from being dropped.
    {"block.keep", 1, unchanged},
    // (root, children=, window=): a Ref[()] that walks the tree in batches of nodes of one
    // constructor and height. `children` has, for each constructor, a bit for each child field.
    {"tree.walk", 1, unchanged},
    // (walk): goes to the next batch, and gives its constructor's index, or -1 after the last.
    {"tree.next", 1, unchanged},
    // (walk, field=0, part=None, dtype=): that field of the batch's nodes, stacked. With `part`,
    // the field is a child, and it is that part of the children's results that is stacked.
    {"tree.read", 1, read_from_batch},
    // (walk, parts): sets the batch's results, a row for each node. A part of one row serves all.
    {"tree.write", 2, unchanged},
    // (walk, part=, dtype=): that part of the root's result, after the last batch.
    {"tree.root", 1, unchanged},
};

static Expr *rewrite_step(Expr *step, Bindings *before) {
    for (size_t i = 0; step->kind == EXPR_OPERATOR && i < COUNT_OF(REWRITES); i++) {
        if (!string_equal(step->op.name, REWRITES[i].name))
            continue;
        if (step->operands.count != REWRITES[i].operand_count)
            fail(step->location, "it is damaged: the operands do not fit %s", step->op.name);
        return REWRITES[i].apply(step, before);
    }
    return step;
}

// Takes any expression as a body. Outside a block, an operator can only be a body by itself.
static void rewrite_body(Expr **body, void *context) {
    Bindings old = body_bindings(*body), steps = {0};
    EACH(i, old) {
        expr_each_child(old.items[i].value, rewrite_body, context);
        Expr *value = rewrite_step(old.items[i].value, &steps);
        PUSH(steps, (Binding){old.items[i].variable, value});
    }
    expr_each_child(body_result(*body), rewrite_body, context);
    Expr *result = rewrite_step(body_result(*body), &steps);
    if ((*body)->kind == EXPR_BLOCK) {
        (*body)->block.bindings = steps;
        (*body)->block.result = result;
    } else {
        *body = expr_block(steps, result);
    }
}

static void bind_operators(Expr **slot, void *context) {
    Expr *use = *slot;
    expr_each_child(use, bind_operators, context);
    if (use->kind != EXPR_OPERATOR)
        return;
    use->op.row = operator_find_any(use->op.name);
    if (!use->op.row)
        fail(NOWHERE, "it uses the operator %.80s, which this release does not have", use->op.name);
    use->op.settings = operator_bind(use->op.row, use->op.attributes, use->location);
}

void migrate_operators(Module *module) {
    EACH(i, module->definitions) {
        rewrite_body(&module->definitions.items[i]->function, NULL);
        bind_operators(&module->definitions.items[i]->function, NULL);
    }
}
