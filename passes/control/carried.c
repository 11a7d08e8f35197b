// Makes a loop carry only what it must: a tuple as its fields, and no variable that never changes
// or that nothing reads.
//
//     loop (%s = (0, %n)) {                          loop (%i = 0) {
//       if (%s.0 < %s.1) {                     =>      if (%i < %n) { continue(%i + 1) }
//         continue((%s.0 + 1, %s.1))                   else { (%i, %n) }
//       } else { %s }                                }
//     }
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

// No tuple is split that would give a loop more variables than this. A round splits one level.
enum { VARIABLE_LIMIT = 64 };

typedef enum Fate { FATE_KEEP, FATE_SPLIT, FATE_DROP } Fate;

typedef struct Round {
    Map uses;
    Map split; // from a Variable to the tuple of those that took its place
    bool has_changed;
} Round;

static bool same_scalar(const Expr *a, const Expr *b) {
    return a->kind == EXPR_CONSTANT && b->kind == EXPR_CONSTANT &&
           a->constant.kind == VALUE_SCALAR && b->constant.kind == VALUE_SCALAR &&
           a->constant.scalar.integer == b->constant.scalar.integer;
}

static bool never_changes(const Expr *loop, Exprs continues, size_t index) {
    const Expr *first = loop->operands.items[index];
    EACH(i, continues) {
        const Expr *next = continues.items[i]->operands.items[index];
        bool is_first =
            referent(next) ? referent(next) == referent(first) : same_scalar(next, first);
        if (referent(next) != loop->loop.variables.items[index] && !is_first)
            return false;
    }
    return true;
}

// NULL if every variable is kept.
static const Fate *decide_fates(const Round *round, const Expr *loop, Exprs continues) {
    size_t count = loop->loop.variables.count;
    Fate *fates = NEW_ARRAY(Fate, count);
    bool changes = false;
    EACH(i, loop->loop.variables) {
        const Variable *variable = loop->loop.variables.items[i];
        if (!use_count(&round->uses, variable) || never_changes(loop, continues, i)) {
            fates[i] = FATE_DROP;
        } else if (variable->type->kind == TYPE_TUPLE &&
                   count + variable->type->parts.count <= VARIABLE_LIMIT) {
            fates[i] = FATE_SPLIT;
            count += variable->type->parts.count;
        }
        changes |= fates[i] != FATE_KEEP;
    }
    return changes ? fates : NULL;
}

// Rewrites the operands of the loop or of one of its EXPR_CONTINUEs.
static void pass_values(Expr *step, const Fate *fates) {
    Exprs values = {0};
    EACH(i, step->operands) {
        Expr *value = step->operands.items[i];
        if (fates[i] == FATE_KEEP)
            PUSH(values, value);
        for (size_t field = 0; fates[i] == FATE_SPLIT && field < value->type->parts.count; field++)
            PUSH(values, field_step(value, field));
    }
    step->operands = values;
}

// Appends a variable for each field, and returns the tuple of those.
static Expr *split_variable(const Variable *whole, Variables *variables) {
    Expr *tuple = expr_new(EXPR_TUPLE, whole->location, whole->type);
    EACH(i, whole->type->parts) {
        PUSH(*variables, variable_new(whole->name, whole->location, whole->type->parts.items[i]));
        PUSH(tuple->operands, expr_variable(LAST(*variables), whole->location));
    }
    return tuple;
}

// A dropped variable is bound to its initial value at the top of the body. A split tuple is rebuilt
// at each use, so that only the paths that need it whole pay for that.
static void rewrite_loop(Round *round, Expr *loop, Exprs continues, const Fate *fates) {
    Variables variables = {0};
    Bindings dropped = {0};
    EACH(i, loop->loop.variables) {
        Variable *variable = loop->loop.variables.items[i];
        switch (fates[i]) {
        case FATE_KEEP: PUSH(variables, variable); break;
        case FATE_SPLIT:
            map_set_address(&round->split, variable, split_variable(variable, &variables));
            break;
        case FATE_DROP: PUSH(dropped, (Binding){variable, loop->operands.items[i]}); break;
        }
    }
    loop->loop.variables = variables;
    loop->loop.body = expr_block(dropped, loop->loop.body);
    pass_values(loop, fates);
    EACH(i, continues)
        pass_values(continues.items[i], fates);
    round->has_changed = true;
}

static void visit(Expr **slot, void *context) {
    Round *round = context;
    Expr *expr = *slot;
    if (expr->kind == EXPR_LOOP) {
        Exprs continues = continues_of(expr->loop.body);
        const Fate *fates = decide_fates(round, expr, continues);
        if (fates)
            rewrite_loop(round, expr, continues, fates);
    } else if (expr->kind == EXPR_VARIABLE && map_get_address(&round->split, expr->variable)) {
        *slot = copy_expr(&(Copier){0}, map_get_address(&round->split, expr->variable));
    }
    expr_each_child(expr, visit, round);
}

bool trim_carried(Module *module) {
    Round round = {0};
    EACH(i, module->definitions) {
        tally_uses(&round.uses, module->definitions.items[i]->function);
        visit(&module->definitions.items[i]->function, &round);
    }
    return round.has_changed;
}
