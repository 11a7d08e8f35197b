// Moves a write behind the steps that still read its operand, so that it can be made in place.
//
//     let %b = %a with [%i] = %a[%j];        let %x = %a[%i];
//     let %x = %a[%i];                 =>    let %b = %a with [%i] = %a[%j];
//     %b with [%j] = %x                      %b with [%j] = %x
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/uses.h"

// How many steps a write may pass, which keeps the pass linear.
enum { DISTANCE_LIMIT = 32 };

static bool mentions(const Expr *step, const void *variable) {
    Map uses = {0};
    tally_uses(&uses, step);
    return use_count(&uses, variable);
}

// It passes no step that needs its result or has an effect. So a fault of the write can at most
// give way to one that stops the program before that result is used.
static bool sink(Bindings bindings, size_t from) {
    Binding write = bindings.items[from];
    const void *old = referent(write.value->operands.items[0]);
    size_t to = from;
    for (size_t i = from + 1; old && i < bindings.count && i <= from + DISTANCE_LIMIT; i++) {
        const Expr *step = bindings.items[i].value;
        if (must_run(step) || mentions(step, write.variable))
            break;
        to = mentions(step, old) && !is_write(step) ? i : to;
    }
    memmove(&bindings.items[from], &bindings.items[from + 1], (to - from) * sizeof write);
    bindings.items[to] = write;
    return to != from;
}

static void visit(Expr **slot, void *has_changed) {
    expr_each_child(*slot, visit, has_changed);
    Bindings bindings = body_bindings(*slot);
    for (size_t i = bindings.count; i-- > 0;)
        if (is_write(bindings.items[i].value))
            *(bool *)has_changed |= sink(bindings, i);
}

bool sink_writes(Module *module) {
    bool has_changed = false;
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &has_changed);
    return has_changed;
}
