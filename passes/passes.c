// The list of passes, and the private copy of a program that they work on.
#include "passes/passes.h"

#include "passes/copy.h"
#include "passes/transforms.h"

static const Pass PASSES[] = {
    {"normalise", "names every intermediate value and flattens blocks", normalise_module},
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

Module *optimise(const Definition *entry, const Pass *last) {
    Extraction extraction = {.module = NEW(Module)};
    Module *module = extraction.module;
    include(&extraction, entry);
    EACH(i, module->definitions)
        include_globals(&module->definitions.items[i]->function, &extraction);
    for (size_t i = 0; i < pass_count(); i++) {
        PASSES[i].run(module);
        if (&PASSES[i] == last)
            break;
    }
    return module;
}
