// The list of passes, and the private copy of a program that they work on.
#include "passes/passes.h"

#include "passes/grad/marks.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/uses.h"
#include "passes/weights/encode.h"

// A pass is not repeated once the module has twice its starting size plus this many nodes.
enum { FREE_GROWTH = 8000, NEEDED_GROWTH = 200000 };

#define THEN_TIDY .then = {"normalise", "simplify"}
#define THEN_PREPARE                                                                               \
    .then = {"normalise", "simplify", "inline", "carried", "vmap", "ranges", "hoist"}

static const Pass PASSES[] = {
    {"normalise", "names every intermediate value and flattens blocks",
     .transform = normalise_module},
    {"simplify", "folds constants and shapes, and removes repeated and dead code",
     .transform = simplify_module},
    {"reach", "specialises recursive functions for a list of encoded weights",
     .transform = specialise_calls, THEN_TIDY, .is_needed = module_has_layers},
    {"unroll", "unrolls the recursions that walk such a list", .transform = inline_calls,
     .then = {"normalise", "simplify", "reach"}, .extra_rounds = 255,
     .is_needed = module_has_layers},
    {"loops", "turns tail recursion into loops", .transform = make_loops},
    {"inline", "inlines small functions and those that are used once", .transform = inline_calls,
     THEN_TIDY, .extra_rounds = 2},
    {"specialise", "copies recursive functions for their known arguments",
     .transform = specialise_calls, THEN_TIDY},
    {"loops-again", "turns the tail recursion that inlining revealed into loops",
     .transform = make_loops},
    {"inline-again", "inlines those loops, and the functions that became known",
     .transform = inline_calls, THEN_TIDY, .extra_rounds = 2},
    {"carried", "splits the tuples that loops carry, and drops what never changes",
     .transform = trim_carried, THEN_TIDY, .extra_rounds = 4},
    {"promote", "turns references that stay in one function into values",
     .transform = promote_references, .then = {"normalise", "simplify", "carried"}},
    {"lift", "makes every function that a gradient may call a known one",
     .transform = lift_functions, THEN_PREPARE, .is_needed = module_has_gradients},
    {"short-loops", "unrolls the short inner loops under a gradient",
     .transform = unroll_short_loops, THEN_PREPARE, .is_needed = module_has_gradients},
    {"grad", "replaces a gradient by its forward and backward steps", .transform = expand_gradients,
     THEN_PREPARE, .extra_rounds = 15, .is_needed = module_has_gradients},
    {"unmark", "removes what only steered the gradients", .transform = remove_marks,
     .then = {"normalise", "simplify", "inline", "carried"}, .is_needed = module_has_marks},
    {"lanes", "takes apart the small tensors in the loops of a vmap", .transform = split_lanes,
     .then = {"normalise", "simplify", "carried"}, .is_needed = module_has_maps},
    {"vmap", "runs the rows of a vmap side by side", .transform = vectorise_maps,
     .then = {"normalise", "simplify", "carried"}, .extra_rounds = 7, .is_needed = module_has_maps},
    {"weights", "folds operators on large constants", .transform = fold_weights},
    {"ranges", "lets a loop walk a range or a reversed tensor without making it",
     .transform = compute_ranges, THEN_TIDY},
    {"trees", "runs recursions over trees in batches of equal height", .transform = batch_trees,
     THEN_TIDY},
    {"hoist", "moves invariant work out of loops", .transform = hoist_invariants, THEN_TIDY},
    {"batch", "turns a product per iteration into one product over many rows",
     .transform = batch_products, .then = {"normalise", "simplify", "carried", "weights"}},
    {"encode", "gives products and picks the codes of their encoded weights",
     .transform = encode_weights, .then = {"normalise", "weights"}},
    {"grow", "carries a tensor that grows with its growing axis first", .transform = grow_in_place,
     THEN_TIDY},
    {"forward", "hands an element that an iteration writes to the next, which reads it",
     .transform = forward_writes},
    {"regroup", "takes last the operand of a minimum or maximum that waits for the last iteration",
     .transform = regroup_extremes, THEN_TIDY},
    {"sink", "moves a write behind the steps that still read its operand",
     .transform = sink_writes},
    {"partition", "wraps what an outside backend takes in functions of its own",
     .transform = partition_module},
    {"own", "lets writes reuse the memory of a tensor that nothing reads afterwards",
     .transform = write_in_place, .then = {"normalise"}},
    {"fuse", "wraps runs of operators in functions that compile to one kernel",
     .transform = fuse_operators},
    {"reuse", "marks the kernels' results whose memory the next call may use again",
     .transform = mark_reused_results},
};

size_t pass_count(void) { return COUNT_OF(PASSES); }
const Pass *pass_at(size_t index) { return &PASSES[index]; }

const Pass *pass_find(const char *name) {
    for (size_t i = 0; i < pass_count(); i++)
        if (string_equal(PASSES[i].name, name))
            return &PASSES[i];
    return NULL;
}

void pass_run(const Pass *pass, Module *module) {
    size_t growth = pass->is_needed ? NEEDED_GROWTH : FREE_GROWTH;
    size_t size_limit = pass->extra_rounds ? growth + 2 * module_size(module) : 0;
    for (int round = 0; (!pass->is_needed || pass->is_needed(module)) && pass->transform(module);
         round++) {
        for (size_t i = 0; i < COUNT_OF(pass->then) && pass->then[i]; i++)
            pass_run(pass_find(pass->then[i]), module);
        if (round == pass->extra_rounds || module_size(module) > size_limit)
            break;
    }
}

void passes_describe(Text *out) {
    for (const Pass *pass = PASSES; pass < PASSES + pass_count(); pass++) {
        text_format(out, "\n  %-12s %s", pass->name, pass->help);
        for (size_t i = 0; i < COUNT_OF(pass->then) && pass->then[i]; i++)
            text_format(out, i ? ", %s" : "; then %s", pass->then[i]);
        if (pass->extra_rounds)
            text_format(out, "; up to %d times", 1 + pass->extra_rounds);
    }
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
    if (expr->kind == EXPR_GLOBAL) {
        Module *module = ((Extraction *)self)->module;
        expr->global.definition = include(self, expr->global.definition);
        module->is_recursive |= expr->global.definition == module->definitions.items[0];
    }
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
        pass_run(&PASSES[i], module);
        if (&PASSES[i] == last)
            break;
    }
    return module;
}
