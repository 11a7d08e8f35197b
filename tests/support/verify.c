// Checking what the passes promise about the trees that they make.
#include "tests/support/verify.h"

#include "base/error.h"
#include "base/map.h"
#include "lang/print/printer.h"
#include "ops/operator.h"
#include "passes/tree/normalise.h"

typedef struct Verifier {
    Map met;     // expressions and variables
    Map visible; // variables and definitions
    Map tuples;  // the variables that are bound to an EXPR_TUPLE
} Verifier;

// Where a body stands.
typedef struct Place {
    bool is_tail;     // of a function
    const Expr *loop; // that it may continue
    const Type *type; // that its result flows into
} Place;

static void require(bool holds, const Expr *expr, const char *what) {
    if (!holds)
        fail(expr->location, "broken tree: %s", what);
}

// Whether the two could be types of one value.
static bool agree(const Type *a, const Type *b) {
    if (a == b || (a->kind == TYPE_FUNCTION && a->generics.count) ||
        (b->kind == TYPE_FUNCTION && b->generics.count))
        return true;
    if (a->kind != b->kind || a->parts.count != b->parts.count)
        return false;
    if (a->kind == TYPE_PARAMETER)
        return a->parameter == b->parameter;
    EACH(i, a->parts)
        if (!agree(a->parts.items[i], b->parts.items[i]))
            return false;
    if (a->kind != TYPE_TENSOR)
        return true;
    if (a->tensor.rank != RANK_UNKNOWN && b->tensor.rank != RANK_UNKNOWN) {
        if (a->tensor.rank != b->tensor.rank)
            return false;
        for (int axis = 0; axis < a->tensor.rank; axis++) {
            int64_t left = a->tensor.dims[axis].size, right = b->tensor.dims[axis].size;
            if (left >= 0 && right >= 0 && left != right)
                return false;
        }
    }
    return a->tensor.dtype == b->tensor.dtype;
}

static void require_flow(const Expr *expr, const Type *into) {
    if (!agree(expr->type, into))
        fail(expr->location, "broken tree: %s flows into %s", type_string(expr->type),
             type_string(into));
}

static void meet(Verifier *self, const void *thing, const Expr *expr) {
    require(!map_get_address(&self->met, thing), expr, "a node or variable is in two places");
    map_set_address(&self->met, thing, thing);
}

static void show(Verifier *self, const Variable *variable, const Expr *binder) {
    require(variable->type, binder, "a variable has no type");
    meet(self, variable, binder);
    map_set_address(&self->visible, variable, variable);
}

static void hide(Verifier *self, Variables variables) {
    EACH(i, variables)
        map_set_address(&self->visible, variables.items[i], NULL);
}

static void verify_step(Verifier *self, const Expr *step, Place place);

// `bound` are the variables that the step around it binds for it.
static void verify_body(Verifier *self, const Expr *body, Variables bound, Place place) {
    EACH(i, bound)
        show(self, bound.items[i], body);
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        if (binding.value->kind == EXPR_FUNCTION)
            show(self, binding.variable, body);
        verify_step(self, binding.value, (Place){.type = binding.variable->type});
        if (binding.value->kind != EXPR_FUNCTION)
            show(self, binding.variable, body);
        if (binding.value->kind == EXPR_TUPLE)
            map_set_address(&self->tuples, binding.variable, binding.value);
    }
    verify_step(self, body_result((Expr *)body), place);
    hide(self, bound);
    EACH(i, bindings)
        map_set_address(&self->visible, bindings.items[i].variable, NULL);
}

static void verify_operands(Verifier *self, const Expr *step, Place place) {
    for (size_t i = 0; i < (step->kind == EXPR_IF ? 1 : step->operands.count); i++) {
        const Expr *operand = step->operands.items[i];
        bool is_checked_call = step->kind == EXPR_CHECK && place.is_tail &&
                               (operand->kind == EXPR_CALL || operand->kind == EXPR_CHECK);
        bool is_fused_callee = step->kind == EXPR_CALL && i == 0 &&
                               operand->kind == EXPR_FUNCTION && operand->function.is_fused;
        require(is_atom(operand) || is_checked_call || is_fused_callee, step,
                "an operand is not an atom");
        verify_step(self, operand, (Place){.is_tail = place.is_tail});
    }
    if (step->kind == EXPR_OPERATOR && step->op.row->style == OPERANDS_TUPLE) {
        const Expr *tuple = step->operands.items[0];
        require(tuple->kind == EXPR_VARIABLE && map_get_address(&self->tuples, tuple->variable),
                step, "an operator's tuple is not spelt out");
    }
}

static void verify_iteration(const Expr *step, const Expr *loop) {
    if (!loop || loop->loop.variables.count != step->operands.count)
        fail(step->location, "broken tree: the values fit no loop");
    EACH(i, step->operands)
        require_flow(step->operands.items[i], loop->loop.variables.items[i]->type);
}

static void verify_call(const Expr *call) {
    const Type *callee = call->operands.items[0]->type;
    require(callee->kind == TYPE_FUNCTION && callee->parts.count == call->operands.count, call,
            "the arguments do not fit the callee");
    if (callee->generics.count)
        return;
    for (size_t i = 1; i < call->operands.count; i++)
        require_flow(call->operands.items[i], callee->parts.items[i - 1]);
    require_flow(call, function_type_result(callee));
}

static void verify_arms(Verifier *self, const Expr *match, Place place) {
    EACH(i, match->match.arms) {
        Variables bound = {0};
        pattern_variables(match->match.arms.items[i].pattern, &bound);
        verify_body(self, match->match.arms.items[i].body, bound, place);
    }
}

static void verify_step(Verifier *self, const Expr *step, Place place) {
    meet(self, step, step);
    require(step->type, step, "an expression has no type");
    if (place.type && step->kind != EXPR_CONTINUE)
        require_flow(step, place.type);
    verify_operands(self, step, place);
    place.type = step->type;
    switch (step->kind) {
    case EXPR_VARIABLE:
        require(map_get_address(&self->visible, step->variable), step,
                "a variable is out of scope");
        require_flow(step, step->variable->type);
        break;
    case EXPR_GLOBAL:
        require(map_get_address(&self->visible, step->global.definition), step,
                "a global is not in the module");
        break;
    case EXPR_CONSTANT:
        if (type_of_value(step->constant))
            require_flow(step, type_of_value(step->constant));
        break;
    case EXPR_FUNCTION:
        verify_body(self, step->function.body, step->function.parameters,
                    (Place){.is_tail = true, .type = step->function.result});
        break;
    case EXPR_IF:
        verify_body(self, step->operands.items[1], (Variables){0}, place);
        verify_body(self, step->operands.items[2], (Variables){0}, place);
        break;
    case EXPR_MATCH: verify_arms(self, step, place); break;
    case EXPR_LOOP:
        verify_iteration(step, step);
        place.loop = step;
        verify_body(self, step->loop.body, step->loop.variables, place);
        break;
    case EXPR_CONTINUE: verify_iteration(step, place.loop); break;
    case EXPR_CALL: verify_call(step); break;
    case EXPR_FIELD:
        require_flow(step, step->operands.items[0]->type->parts.items[step->field]);
        break;
    case EXPR_NAME:
    case EXPR_BLOCK: require(false, step, "a name or a block stands for a step"); break;
    case EXPR_OPERATOR:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE:
    case EXPR_CHECK: break;
    }
}

void verify_module(const Module *module) {
    Verifier self = {0};
    EACH(i, module->definitions)
        map_set_address(&self.visible, module->definitions.items[i], module);
    EACH(i, module->definitions)
        verify_step(&self, module->definitions.items[i]->function, (Place){0});
}
