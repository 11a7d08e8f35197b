#include "passes/tree/uses.h"

#include "base/error.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"

static void count_in(Expr **slot, void *uses) {
    const void *key = referent(*slot);
    if (key) {
        size_t *count = map_get_address(uses, key);
        if (!count)
            map_set_address(uses, key, count = NEW(size_t));
        ++*count;
    }
    expr_each_child(*slot, count_in, uses);
}

void tally_uses(Map *uses, const Expr *expr) { count_in((Expr **)&expr, uses); }

size_t use_count(const Map *uses, const void *referent) {
    const size_t *count = map_get_address(uses, referent);
    return count ? *count : 0;
}

static void add_size(Expr **slot, void *size) {
    ++*(size_t *)size;
    expr_each_child(*slot, add_size, size);
}

size_t expr_size(const Expr *expr) {
    size_t size = 0;
    add_size((Expr **)&expr, &size);
    return size;
}

size_t module_size(const Module *module) {
    size_t size = 0;
    EACH(i, module->definitions)
        size += expr_size(module->definitions.items[i]->function);
    return size;
}

typedef struct Finder {
    bool (*test)(const Expr *node);
    bool is_found;
} Finder;

static void find_node(Expr **slot, void *context) {
    Finder *finder = context;
    finder->is_found = finder->is_found || finder->test(*slot);
    if (!finder->is_found)
        expr_each_child(*slot, find_node, finder);
}

bool expr_has(const Expr *expr, bool (*test)(const Expr *node)) {
    Finder finder = {.test = test};
    find_node((Expr **)&expr, &finder);
    return finder.is_found;
}

bool module_has(const Module *module, bool (*test)(const Expr *node)) {
    EACH(i, module->definitions)
        if (expr_has(module->definitions.items[i]->function, test))
            return true;
    return false;
}

typedef struct Sweep {
    Map used;
    Definitions reached;
} Sweep;

static void sweep(Expr **slot, void *context);

static bool is_use_of(const Expr *expr, const Variable *variable) {
    return expr->kind == EXPR_VARIABLE && expr->variable == variable;
}

// Goes backwards, so that all of a binding's uses are seen before the binding is.
static Expr *sweep_block(Sweep *self, Expr *block) {
    guard_stack(block->location);
    Bindings bindings = block->block.bindings;
    Expr *result = block->block.result;
    sweep(&result, self);
    size_t first_kept = bindings.count;
    for (size_t i = bindings.count; i-- > 0;) {
        Binding binding = bindings.items[i];
        if (map_get_address(&self->used, binding.variable) || must_run(binding.value)) {
            sweep(&binding.value, self);
            bindings.items[--first_kept] = binding;
        }
    }
    Bindings kept = {0};
    for (size_t i = first_kept; i < bindings.count; i++)
        PUSH(kept, bindings.items[i]);
    // `let %x = step; %x` is just the step. A function may mention its own variable.
    if (kept.count && is_use_of(result, LAST(kept).variable) &&
        LAST(kept).value->kind != EXPR_FUNCTION)
        result = POP(kept).value;
    return expr_block(kept, result);
}

static void sweep(Expr **slot, void *context) {
    Sweep *self = context;
    Expr *expr = *slot;
    const void *key = referent(expr);
    if (key && map_add_address(&self->used, key) && expr->kind == EXPR_GLOBAL)
        PUSH(self->reached, expr->global.definition);
    if (expr->kind == EXPR_BLOCK)
        *slot = sweep_block(self, expr);
    else
        expr_each_child(expr, sweep, self);
}

void remove_unused(Module *module) {
    Sweep self = {0};
    Definition *entry = module->definitions.items[0];
    map_set_address(&self.used, entry, entry);
    PUSH(self.reached, entry);
    EACH(i, self.reached)
        sweep(&self.reached.items[i]->function, &self);
    module->definitions = self.reached;
}
