// Finds marked operators, and removes those of `grad` once it is done.
//
//     let %y = stop_gradient(%x);           let %y = %x;
//     checkpoint.at(%f, %y)           =>    %f(%y)
#include "passes/grad/marks.h"

#include "base/error.h"
#include "base/map.h"
#include "passes/transforms.h"

Expr **marked_function(Expr *expr) {
    switch (mark_of(expr)) {
    case MARK_VJP:
    case MARK_CHECKPOINT: return &expr->operands.items[0];
    case MARK_CUSTOM: return &expr->operands.items[2];
    case MARK_NONE:
    case MARK_STOP:
    case MARK_ROW: break;
    }
    return NULL;
}

const Expr *find_reached(const Expr *expr, bool (*test)(const Expr *expr)) {
    return find_newly_reached(expr, test, &(Map){0});
}

const Expr *find_newly_reached(const Expr *expr, bool (*test)(const Expr *expr), Map *seen) {
    Exprs nodes = expr_nodes(expr);
    EACH(i, nodes) {
        const Expr *node = nodes.items[i];
        if (test(node))
            return node;
        if (node->kind == EXPR_GLOBAL && map_add_address(seen, node->global.definition)) {
            Exprs more = expr_nodes(node->global.definition->function);
            PUSH_ALL(nodes, more);
        }
    }
    return NULL;
}

bool is_gradient(const Expr *expr) { return mark_of(expr) == MARK_VJP; }

static void add_marks(Expr **slot, void *marks) {
    *(unsigned *)marks |= 1U << mark_of(*slot);
    expr_each_child(*slot, add_marks, marks);
}

static unsigned marks_in(const Module *module) {
    unsigned marks = 0;
    EACH(i, module->definitions)
        add_marks(&module->definitions.items[i]->function, &marks);
    return marks & ~(1U << MARK_NONE);
}

bool module_has_gradients(const Module *module) { return marks_in(module) >> MARK_VJP & 1; }
bool module_has_maps(const Module *module) { return marks_in(module) >> MARK_ROW & 1; }
bool module_has_marks(const Module *module) { return marks_in(module) & ~(1U << MARK_ROW); }

bool module_needs_unmarking(const Module *module) {
    return marks_in(module) & (1U << MARK_VJP | 1U << MARK_CHECKPOINT);
}

static void unmark(Expr **slot, void *context) {
    Expr *expr = *slot;
    expr_each_child(expr, unmark, context);
    switch (mark_of(expr)) {
    case MARK_NONE:
    case MARK_ROW: break;
    case MARK_STOP:
    case MARK_CUSTOM: *slot = expr->operands.items[0]; break;
    case MARK_CHECKPOINT:
        *slot = expr_with(EXPR_CALL, expr->location, expr->type, 2, expr->operands.items);
        break;
    case MARK_VJP:
        fail(expr->location, "this gradient is of a function that takes it again, or is nested in "
                             "too many others");
    }
}

bool remove_marks(Module *module) {
    EACH(i, module->definitions)
        unmark(&module->definitions.items[i]->function, NULL);
    return true;
}
