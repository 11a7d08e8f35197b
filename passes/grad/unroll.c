// Unrolls the short inner loops of a function whose gradient is taken. Each would put a tape of its
// own on the outer loop's, and a list of lists keeps that loop out of native code.
//
//     loop (%i = 0, %s = %x) {                                   let %s1 = %s * %w[0];
//       if (%i < 2) { continue(%i + 1, %s * %w[%i]) } else { %s }    =>    %s1 * %w[1]
//     }
#include "passes/batch/counted.h"
#include "passes/grad/marks.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/uses.h"

enum { ITERATION_LIMIT = 16, SIZE_LIMIT = 2500 }; // the second in nodes

typedef struct Unroller {
    const Map *steps;
    Map differentiated; // the function literals of gradients
    int depth;          // of loops within such a one; -1 outside
    bool has_changed;
} Unroller;

// -1 unless it is known, and small.
static int64_t trip_count(const CountedLoop *counted) {
    int64_t first, bound;
    if (counted->may_leave || !counted->is_met ||
        body_result(*counted->work)->kind != EXPR_CONTINUE ||
        !is_integer_constant(counted->loop->operands.items[counted->counter], &first) ||
        !is_integer_constant(counted->bound, &bound) ||
        __builtin_sub_overflow(bound, first, &bound) || bound < -ITERATION_LIMIT ||
        bound > ITERATION_LIMIT)
        return -1;
    int64_t count = bound * counted->direction + counted->is_inclusive;
    return count * (int64_t)expr_size(counted->loop) <= SIZE_LIMIT ? count : -1;
}

static Expr *unrolled(const CountedLoop *counted, int64_t count) {
    const Expr *loop = counted->loop, *branch = body_result(loop->loop.body);
    const Expr *exit = branch->operands.items[counted->work == &branch->operands.items[1] ? 2 : 1];
    Bindings out = {0};
    for (Exprs values = loop->operands;; count--) {
        Copier copier = {0};
        EACH(i, values)
            PUSH(out,
                 (Binding){copy_variable(&copier, loop->loop.variables.items[i]), values.items[i]});
        Expr *body =
            expr_block(body_bindings(loop->loop.body), (Expr *)(count ? *counted->work : exit));
        for (body = copy_expr(&copier, body); body->kind == EXPR_BLOCK; body = body->block.result)
            PUSH_ALL(out, body->block.bindings);
        if (!count)
            return expr_block(out, body);
        values = body->operands;
    }
}

static void visit(Expr **slot, void *context) {
    Unroller *self = context;
    Expr *expr = *slot;
    int outer = self->depth;
    if (map_get_address(&self->differentiated, expr))
        self->depth = 0;
    self->depth += self->depth >= 0 && expr->kind == EXPR_LOOP;
    expr_each_child(expr, visit, self);
    self->depth = outer;
    CountedLoop counted;
    int64_t count =
        outer > 0 && expr->kind == EXPR_LOOP && recognise_counted(self->steps, expr, &counted)
            ? trip_count(&counted)
            : -1;
    if (count >= 0)
        *slot = unrolled(&counted, count);
    self->has_changed |= count >= 0;
}

bool unroll_short_loops(Module *module) {
    Unroller self = {.depth = -1};
    EACH(i, module->definitions) {
        Expr **function = &module->definitions.items[i]->function;
        Exprs nodes = expr_nodes(*function);
        self.steps = steps_within(*function);
        EACH(j, nodes)
            if (is_gradient(nodes.items[j]) || mark_of(nodes.items[j]) == MARK_CHECKPOINT)
                map_add_address(&self.differentiated,
                                step_of(self.steps, nodes.items[j]->operands.items[0]));
        visit(function, &self);
    }
    return self.has_changed;
}
