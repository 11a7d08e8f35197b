// The list of passes, and the private copy of a program that they work on.
#include "passes/passes.h"

#include "passes/copy.h"
#include "passes/transforms.h"

static const Pass PASSES[] = {
    {"normalise", "names every intermediate value and flattens blocks", normalise_module},
    {"simplify", "folds constants and shapes, and removes repeated and dead code", simplify_module},
    {"loops", "turns tail recursion into loops", make_loops},
    {"inline", "inlines small functions and those that are used once", inline_calls},
    {"specialise", "copies recursive functions for their known arguments", specialise_calls},
    {"loops-again", "turns the tail recursion that inlining revealed into loops", make_loops},
    {"inline-again", "inlines those loops, and the functions that became known", inline_calls},
    {"carried", "splits the tuples that loops carry, and drops what never changes", trim_carried},
    {"weights", "folds operators on large constants", fold_weights},
    {"trees", "runs recursions over trees in batches of equal height", batch_trees},
    {"hoist", "moves invariant work out of loops", hoist_invariants},
    {"batch", "turns a product per turn into one product over many rows", batch_products},
    {"partition", "wraps what an outside backend takes in functions of its own", partition_module},
    {"fuse", "wraps runs of operators in functions that compile to one kernel", fuse_operators},
    {"reuse", "marks the kernels' results whose memory the next call may use again",
     mark_reused_results},
};

size_t pass_count(void) { return COUNT_OF(PASSES); }
const Pass *pass_at(size_t index) { return &PASSES[index]; }

const Pass *pass_find(const char *name) {
    for (size_t i = 0; i < pass_count(); i++)
        if (string_equal(PASSES[i].name, name))
            return &PASSES[i];
    return NULL;
}

typedef struct Extraction {
    Module *module;
    Map copies; // from a Definition to its copy
} Extraction;

static Definition *include(Extraction *self, const Definition *original) {
    Definition *copy = map_get_address(&self->copies, original);
    if (!copy) {
        copy = duplicate(original, sizeof *original);
        copy->function = copy_expr(&(Copier){0}, original->function);
        map_set_address(&self->copies, original, copy);
        PUSH(self->module->definitions, copy);
    }
    return copy;
}

static void include_globals(Expr **slot, void *self) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_GLOBAL)
        expr->global.definition = include(self, expr->global.definition);
    expr_each_child(expr, include_globals, self);
}

Module *extract_program(const Definition *entry) {
    Extraction extraction = {.module = NEW(Module)};
    Module *module = extraction.module;
    include(&extraction, entry);
    EACH(i, module->definitions)
        include_globals(&module->definitions.items[i]->function, &extraction);
    return module;
}

Module *optimise(const Definition *entry, const Pass *last) {
    return optimise_for((Accelerators){0}, entry, last);
}

Module *optimise_for(Accelerators accelerators, const Definition *entry, const Pass *last) {
    Module *module = extract_program(entry);
    module->accelerators = duplicate(&accelerators, sizeof accelerators);
    for (size_t i = 0; i < pass_count() && !entry->is_optimised; i++) {
        PASSES[i].run(module);
        if (&PASSES[i] == last)
            break;
    }
    return module;
}
