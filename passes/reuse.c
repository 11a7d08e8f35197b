// Marks the results of a fused call that are dead before the call can be made again. Its site then
// writes them to the same memory every time, which is still in the cache.
//
//     %0 = fn (%a, Primitive=1) { ... }(%x);           %0 = fn (%a, Primitive=1, reused=[0]) { ...
//     }(%x); %1 = take(%0.0, %t, axis=0);               =>    (the same) continue(sum(%1), %0.1)
//
// A result *escapes* if it, or a view of it, goes anywhere but into an operator. It also does if a
// function is called between its making and a use, as that may come back to this site.
#include "base/map.h"
#include "ops/operator.h"
#include "passes/transforms.h"

// The results of a fused call that a value may share memory with.
typedef struct Alias {
    Function *maker;
    uint64_t results;
    bool is_their_tuple;
    size_t calls_before; // its making
} Alias;

typedef struct Tracker {
    Map aliases; // by Variable
    size_t calls;
} Tracker;

static void escape(const Alias *alias) {
    if (alias)
        alias->maker->reused_results &= ~alias->results;
}

static void find_call(Expr **expr, void *is_found) {
    if ((*expr)->kind == EXPR_CALL && !is_fused_call(*expr))
        *(bool *)is_found = true;
    if (!*(bool *)is_found)
        expr_each_child(*expr, find_call, is_found);
}

static const Alias *track(Tracker *self, Expr *expr);

static void track_escaping(Expr **expr, void *self) { escape(track(self, *expr)); }

// Where the VM runs the group's operators itself, a result may be a view of an argument.
static const Alias *track_fused_call(Tracker *self, const Expr *call) {
    Function *function = &call->operands.items[0]->function;
    EACH(i, function->parameters)
        map_set_address(&self->aliases, function->parameters.items[i],
                        track(self, call->operands.items[i + 1]));
    escape(track(self, function->body));
    size_t count = function->result->parts.count;
    function->reused_results = count < REUSED_RESULT_LIMIT ? ((uint64_t)1 << count) - 1 : 0;
    return NEW_WITH(Alias, function, function->reused_results, true, self->calls);
}

static const Alias *track_field(Tracker *self, const Expr *expr) {
    const Alias *tuple = track(self, expr->operands.items[0]);
    if (!tuple || !tuple->is_their_tuple || !tuple->results)
        return tuple;
    return NEW_WITH(Alias, tuple->maker, (uint64_t)1 << expr->field, false, tuple->calls_before);
}

static const Alias *track_operator(Tracker *self, const Expr *step) {
    const Alias *first = NULL;
    EACH(i, step->operands) {
        const Alias *operand = track(self, step->operands.items[i]);
        if (step->op.row->style != OPERANDS_TENSORS)
            escape(operand);
        else if (i == 0 && step->op.row->share)
            first = operand;
    }
    return first;
}

static const Alias *track_other(Tracker *self, Expr *expr) {
    // A closure may run at any time, and a call in a loop comes before the next turn's uses.
    bool comes_after_call = expr->kind == EXPR_FUNCTION;
    if (expr->kind == EXPR_LOOP)
        find_call(&expr, &comes_after_call);
    self->calls += comes_after_call;
    expr_each_child(expr, track_escaping, self);
    self->calls += expr->kind == EXPR_CALL;
    return NULL;
}

static const Alias *track(Tracker *self, Expr *expr) {
    const Alias *alias = NULL;
    if (expr->kind == EXPR_VARIABLE) {
        alias = map_get_address(&self->aliases, expr->variable);
        if (alias && alias->calls_before != self->calls)
            escape(alias);
    } else if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            const Alias *bound = track(self, binding.value);
            if (bound)
                map_set_address(&self->aliases, binding.variable, bound);
        }
        alias = track(self, expr->block.result);
    } else {
        alias = is_fused_call(expr)           ? track_fused_call(self, expr)
                : expr->kind == EXPR_FIELD    ? track_field(self, expr)
                : expr->kind == EXPR_OPERATOR ? track_operator(self, expr)
                                              : track_other(self, expr);
    }
    return alias && type_is_scalar(expr->type) ? NULL : alias;
}

void mark_reused_results(Module *module) {
    EACH(i, module->definitions)
        track(&(Tracker){0}, module->definitions.items[i]->function);
}
