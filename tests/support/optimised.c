#include "tests/support/optimised.h"

#include "ops/make.h"
#include "passes/passes.h"
#include "tests/support/testing.h"
#include "tests/support/verify.h"

#include <math.h>

Module *optimised(const Definition *entry, const char *pass) {
    assert_non_null(pass_find(pass));
    Module *module = optimise(entry, pass_find(pass));
    verify_module(module);
    return module;
}

Module *module_after(const char *pass, const char *text) {
    return optimised(checked_main(text), pass);
}

Expr *main_body(const Module *module) {
    return module->definitions.items[0]->function->function.body;
}

typedef struct Census {
    ExprKind kind;
    const char *name; // of an operator, or NULL for any
    Exprs found;      // inner ones first
} Census;

static void take_census(Expr **slot, void *context) {
    Census *census = context;
    expr_each_child(*slot, take_census, census);
    if ((*slot)->kind == census->kind && (!census->name || is_operator(*slot, census->name)))
        PUSH(census->found, *slot);
}

Exprs find_all(Expr *expr, ExprKind kind, const char *name) {
    Census census = {kind, .name = name};
    take_census(&expr, &census);
    return census.found;
}

size_t count_kind(Expr *expr, ExprKind kind) { return find_all(expr, kind, NULL).count; }

size_t count_operator(Expr *expr, const char *name) {
    return find_all(expr, EXPR_OPERATOR, name).count;
}

Expr *first_of(Expr *expr, ExprKind kind, const char *name) {
    Exprs found = find_all(expr, kind, name);
    if (!found.count)
        fail(NOWHERE, "the expression is not there");
    return found.items[0];
}

Expr *inner_loop(const Module *module) { return first_of(main_body(module), EXPR_LOOP, NULL); }

Value floats(int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(DTYPE_FLOAT32, rank, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        ((float *)tensor->data)[i] = sinf((float)(i + rank)) / 2;
    return value_tensor(tensor);
}

Outcome assert_unchanged(const char *text, const Value *arguments) {
    const Definition *entry = checked_main(text);
    Outcome expected = interpreted(entry, arguments);
    Outcome found = executed(optimised(entry, "batch"), arguments);
    require_same_outcome(text, expected, found);
    return found;
}

Module *with_weight(const char *text, Value weight) {
    const Definition *entry = checked_main(text);
    Function *function = &entry->function->function;
    Bindings bindings = {0};
    PUSH(bindings,
         (Binding){function->parameters.items[0], expr_constant(weight, entry->location)});
    function->parameters.items++;
    function->parameters.count--;
    function->body = expr_block(bindings, function->body);
    return optimised(entry, "batch");
}
