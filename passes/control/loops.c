// Turns a function that only calls itself in tail position into a loop, so that it can be inlined.
// Parameters that it passes on unchanged do not become variables of the loop.
//
//     def @sum(%i, %n, %s) {                     def @sum(%i0, %n, %s0) {
//       if (%i < %n) {                             loop (%i = %i0, %s = %s0) {
//         @sum(%i + 1, %n, %s + %i)        =>        if (%i < %n) { continue(%i + 1, %s + %i) }
//       } else { %s }                                else { %s }
//     }                                            }
//                                                }
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/recursion.h"
#include "passes/tree/tails.h"

static size_t count_tail_calls(Function *function, const void *self) {
    Slots tails = tails_of(&function->body);
    size_t count = 0;
    EACH(i, tails) {
        const Expr *tail = *tails.items[i];
        count += tail->kind == EXPR_CALL && referent(tail->operands.items[0]) == self;
    }
    return count;
}

// A fault in prelude code is reported at the function's latest call, which a loop would not record.
static void find_callers_fault(Expr **slot, void *is_found) {
    const Expr *expr = *slot;
    if (expr->kind == EXPR_CHECK && !location_is_users(expr->location))
        *(bool *)is_found = true;
    else if (expr->kind != EXPR_FUNCTION)
        expr_each_child(*slot, find_callers_fault, is_found);
}

static bool blames_its_own_calls(Function *function, Exprs calls) {
    bool is_found = false;
    if (location_is_users(calls.items[0]->location))
        find_callers_fault(&function->body, &is_found);
    return is_found;
}

static void make_loop(Function *function, Exprs calls) {
    Expr *loop = expr_new(EXPR_LOOP, function->body->location, function->result);
    Exprs *next_values = NEW_ARRAY(Exprs, calls.count);
    EACH(i, function->parameters) {
        if (passes_on(function, calls, i))
            continue;
        Variable *variable = function->parameters.items[i];
        Variable *parameter = duplicate(variable, sizeof *variable);
        function->parameters.items[i] = parameter;
        PUSH(loop->loop.variables, variable);
        PUSH(loop->operands, expr_variable(parameter, loop->location));
        EACH(j, calls)
            PUSH(next_values[j], calls.items[j]->operands.items[1 + i]);
    }
    EACH(j, calls) {
        calls.items[j]->kind = EXPR_CONTINUE;
        calls.items[j]->operands = next_values[j];
    }
    loop->loop.body = function->body;
    function->body = loop;
}

static bool convert(Function *function, const void *self) {
    size_t tail_calls = count_tail_calls(function, self);
    if (!tail_calls)
        return false;
    Recursion recursion = recursion_of(function, self);
    if (!recursion.is_regular || recursion.calls.count != tail_calls ||
        blames_its_own_calls(function, recursion.calls))
        return false;
    make_loop(function, recursion.calls);
    return true;
}

bool make_loops(Module *module) { return convert_named_functions(module, convert); }
