// Replaces calls of small functions, and of those that are used once, by their bodies, at the types
// of the call. Steps from the prelude take the place of the user's call, which their faults blame.
//
//     def @twice[A](%f: fn (A) -> A, %x: A) { %f(%f(%x)) }
//     def @main(%x: int32) { @twice(fn (%y) { %y * 3 }, %x) }
//  =>
//     def @main(%x: int32) { let %0 = multiply(%x, 3); multiply(%0, 3) }
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/recursion.h"
#include "passes/tree/uses.h"
#include "passes/weights/encode.h"

// Sizes count nodes.
enum {
    SMALL_SIZE = 48,
    PROFITABLE_SIZE = 600,  // in a loop or recursion, or with a known function or a weight
    FREE_GROWTH = 8000,     // a round may copy this, and twice the module
    WEIGHT_GROWTH = 100000, // and this, to bring encoded weights to their products
    DEPTH_LIMIT = 200,      // of the tree, at a call that is inlined
};

// A function that a Variable or Definition is known to name.
typedef struct Callee {
    const void *name;
    Expr *function;
    size_t size; // 0 until it is measured
    bool is_used_once, is_recursive;
    bool is_active; // its body, or a copy of it, is being gone through
    bool is_needed; // a mention of it stays in the program
} Callee;

typedef struct Inliner {
    Map uses, callees;
    VECTOR(Callee *) needed;
    Map holders; // the variables that hold an encoded weight, or one worked out from constants
    size_t budget, weight_budget;
    int depth;
    bool is_in_loop, has_changed;
} Inliner;

static void add_callee(Inliner *self, const void *name, Expr *function) {
    map_set_address(&self->callees, name,
                    NEW_WITH(Callee, .name = name, .function = function,
                             .is_used_once = use_count(&self->uses, name) == 1));
}

static Callee *callee_of(const Inliner *self, const Expr *atom) {
    return referent(atom) ? map_get_address(&self->callees, referent(atom)) : NULL;
}

static void need(Inliner *self, Callee *callee) {
    if (callee && !callee->is_needed) {
        callee->is_needed = true;
        PUSH(self->needed, callee);
    }
}

static bool has_known_argument(const Inliner *self, const Expr *call) {
    for (size_t i = 1; i < call->operands.count; i++) {
        const Expr *argument = call->operands.items[i];
        if (callee_of(self, argument) ||
            (argument->kind == EXPR_CONSTANT && argument->constant.kind == VALUE_TENSOR))
            return true;
    }
    return false;
}

static bool holds_weight(const Inliner *self, const Expr *atom) {
    return atom->kind == EXPR_CONSTANT ? holds_encoded(atom->constant)
                                       : entry_for(&self->holders, atom) != NULL;
}

static void note_holder(Inliner *self, Binding binding) {
    const Expr *step = binding.value;
    bool holds = false, is_known = step->kind == EXPR_OPERATOR;
    bool wraps =
        step->kind == EXPR_TUPLE || step->kind == EXPR_CONSTRUCT || step->kind == EXPR_FIELD;
    for (size_t i = 0; (is_known || wraps) && i < step->operands.count; i++) {
        bool is_holder = holds_weight(self, step->operands.items[i]);
        holds |= is_holder;
        is_known &= is_holder || step->operands.items[i]->kind == EXPR_CONSTANT;
    }
    if (holds && (is_known || wraps))
        map_add_address(&self->holders, binding.variable);
}

// A product can only take the codes of a weight that it knows. So a function that is given one is
// inlined, and a recursion that walks a list of them is unrolled, by one item in each round.
static bool brings_weight(const Inliner *self, const Callee *callee, const Expr *call) {
    const Function *function = &callee->function->function;
    for (size_t i = 1; callee->size <= self->weight_budget && i < call->operands.count; i++) {
        const Expr *argument = call->operands.items[i];
        if (!holds_weight(self, argument))
            continue;
        if (!callee->is_recursive)
            return true;
        Recursion recursion = recursion_of(function, callee->name);
        if (argument->type->kind == TYPE_DATA && recursion.is_regular &&
            !passes_on(function, recursion.calls, i - 1))
            return true;
    }
    return false;
}

static bool should_inline(Inliner *self, Callee *callee, const Expr *call) {
    if (callee->is_active || self->depth > DEPTH_LIMIT || !is_instantiated(call))
        return false;
    if (!callee->size) {
        Recursion recursion = recursion_of(&callee->function->function, callee->name);
        callee->is_recursive = recursion.calls.count || !recursion.is_regular;
        callee->size = expr_size(callee->function);
    }
    if (brings_weight(self, callee, call)) {
        self->weight_budget -= callee->size;
        self->budget += callee->size;
        return true;
    }
    if (callee->is_recursive || callee->size > self->budget)
        return false;
    bool is_profitable = self->is_in_loop || has_known_argument(self, call);
    return callee->is_used_once || callee->size <= (is_profitable ? PROFITABLE_SIZE : SMALL_SIZE);
}

static void visit(Expr **slot, void *context);

static void inline_call(Inliner *self, Callee *callee, Expr **slot) {
    const Expr *call = *slot;
    const Function *function = &callee->function->function;
    Copier copier = {.blame = call->location};
    copier_instantiate(&copier, function, call);
    EACH(i, function->parameters)
        map_set_address(&copier.atoms, function->parameters.items[i], call->operands.items[1 + i]);
    *slot = copy_expr(&copier, function->body);
    tally_uses(&self->uses, *slot);
    self->budget -= callee->size;
    self->has_changed = true;
    callee->is_active = true;
    visit(slot, self);
    callee->is_active = false;
}

// A closure's body is visited only once a reference to it is known to survive inlining.
static void visit_block(Inliner *self, Expr *block) {
    EACH(i, block->block.bindings) {
        Binding *binding = &block->block.bindings.items[i];
        if (binding->value->kind == EXPR_FUNCTION)
            add_callee(self, binding->variable, binding->value);
        else
            visit(&binding->value, self);
        if (self->weight_budget)
            note_holder(self, *binding);
    }
    visit(&block->block.result, self);
}

static void visit(Expr **slot, void *context) {
    Inliner *self = context;
    Expr *expr = *slot;
    Callee *callee = expr->kind == EXPR_CALL ? callee_of(self, expr->operands.items[0]) : NULL;
    bool was_in_loop = self->is_in_loop;
    self->is_in_loop |= expr->kind == EXPR_LOOP;
    self->depth++;
    if (callee && should_inline(self, callee, expr))
        inline_call(self, callee, slot);
    else if (is_atom(expr))
        need(self, callee_of(self, expr));
    else if (expr->kind == EXPR_BLOCK)
        visit_block(self, expr);
    else
        expr_each_child(expr, visit, self);
    self->depth--;
    self->is_in_loop = was_in_loop;
}

bool inline_calls(Module *module) {
    Inliner self = {.budget = FREE_GROWTH + 2 * module_size(module),
                    .weight_budget = module_has_encoded(module) ? WEIGHT_GROWTH : 0};
    EACH(i, module->definitions)
        tally_uses(&self.uses, module->definitions.items[i]->function);
    EACH(i, module->definitions)
        add_callee(&self, module->definitions.items[i], module->definitions.items[i]->function);
    need(&self, map_get_address(&self.callees, module->definitions.items[0]));
    EACH(i, self.needed) {
        Callee *callee = self.needed.items[i];
        callee->is_active = true;
        self.is_in_loop = recursion_of(&callee->function->function, callee->name).calls.count;
        visit(&callee->function->function.body, &self);
        callee->is_active = false;
        callee->size = 0;
    }
    return self.has_changed;
}
