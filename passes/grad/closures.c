// Each stub becomes a constructor of one data type, whose fields are what it captured. The call of
// an unknown function becomes a match over those that it could be.
//
//     let %f = fn (%x) { @scale(%k, %x) };         let %f = scale(%k);
//     ...                                    =>    ...
//     %g(1f)                                       match? (%g) { scale(%k) => @scale(%k, 1f), ... }
//
// Types still call these values functions, so that no type and no declaration need change.
#include "passes/grad/closures.h"

#include "base/error.h"
#include "lang/free.h"
#include "lang/rewrite.h"
#include "passes/grad/marks.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "typecheck/guard.h"

typedef struct Stub {
    const Expr *literal;
    Variables captured;
    const Constructor *constructor;
} Stub;

typedef struct Replacer {
    const Type *type;
    DataType *declaration;
    VECTOR(Stub) stubs;
} Replacer;

Expr *closure_cast(Expr *value, const Type *type) {
    Expr *cast =
        operator_step("closure.cast", type, value->location, OPERANDS(value), NO_ATTRIBUTES);
    cast->operands.items[0] = value;
    return cast;
}

static bool is_unknown_call(const Expr *expr) {
    return expr->kind == EXPR_CALL && expr->operands.items[0]->kind != EXPR_GLOBAL;
}

static void replace_stubs(Expr **slot, void *context) {
    Replacer *self = context;
    Expr *expr = *slot;
    if (expr->kind != EXPR_FUNCTION) {
        Expr **marked = marked_function(expr), *kept = marked ? *marked : NULL;
        if (marked)
            *marked = expr_new(EXPR_TUPLE, expr->location, NULL);
        expr_each_child(expr, replace_stubs, self);
        if (marked)
            *marked = kept;
        return;
    }
    Variables captured = free_variables(expr);
    DataTag tag = {string_format("closure%zu", self->stubs.count), self->stubs.count,
                   captured.count};
    Constructor *constructor =
        NEW_WITH(Constructor, tag, expr->location, .owner = self->declaration);
    Expr *data = expr_new(EXPR_CONSTRUCT, expr->location, self->type);
    data->constructor = constructor;
    EACH(i, captured) {
        PUSH(constructor->fields, captured.items[i]->type);
        PUSH(data->operands, expr_variable(captured.items[i], expr->location));
    }
    PUSH(self->declaration->constructors, constructor);
    PUSH(self->stubs, (Stub){expr, captured, constructor});
    *slot = closure_cast(data, expr->type);
}

// Whether one value could have both types.
static bool may_agree(const Type *a, const Type *b) {
    guard_stack(a->location);
    if (a == b)
        return true;
    if (a->kind != b->kind || a->parts.count != b->parts.count ||
        (a->kind == TYPE_DATA && a->data.declaration != b->data.declaration))
        return false;
    EACH(i, a->parts)
        if (!may_agree(a->parts.items[i], b->parts.items[i]))
            return false;
    if (a->kind != TYPE_TENSOR)
        return true;
    bool has_ranks = a->tensor.rank != RANK_UNKNOWN && b->tensor.rank != RANK_UNKNOWN;
    bool agrees =
        a->tensor.dtype == b->tensor.dtype && (!has_ranks || a->tensor.rank == b->tensor.rank);
    for (int axis = 0; agrees && has_ranks && axis < a->tensor.rank; axis++) {
        Size left = a->tensor.dims[axis].size, right = b->tensor.dims[axis].size;
        agrees = left < 0 || right < 0 || left == right;
    }
    return agrees;
}

// Data carries no checks, as a closure does, so each call makes its own.
static Expr *checked(Expr *value, const Type *type, Location call, const char *subject) {
    const Guard *guard = guard_new(value->type, type, call, subject);
    if (!guard)
        return value;
    Expr *check = expr_with(EXPR_CHECK, call, type, 1, &value);
    check->guard = guard;
    return check;
}

static Arm arm_for(Stub stub, const Expr *call) {
    Copier copier = {0};
    Bindings arguments = {0};
    Pattern *pattern =
        NEW_WITH(Pattern, PATTERN_CONSTRUCTOR, call->location, .name = stub.constructor->tag.name,
                 .constructor = stub.constructor);
    EACH(i, stub.captured)
        PUSH(pattern->fields, NEW_WITH(Pattern, PATTERN_VARIABLE, call->location,
                                       .variable = copy_variable(&copier, stub.captured.items[i])));
    EACH(i, stub.literal->function.parameters) {
        Expr *argument = copy_expr(&copier, call->operands.items[1 + i]);
        Variable *parameter = copy_variable(&copier, stub.literal->function.parameters.items[i]);
        PUSH(arguments, (Binding){parameter, checked(argument, parameter->type, call->location,
                                                     string_format("argument %zu", i + 1))});
    }
    Expr *known = copy_expr(&copier, stub.literal->function.body);
    known->location = call->location;
    return (Arm){pattern,
                 expr_block(arguments, checked(known, call->type, call->location, "the result"))};
}

static void replace_calls(Expr **slot, void *context) {
    const Replacer *self = context;
    Expr *call = *slot;
    expr_each_child(call, replace_calls, context);
    if (!is_unknown_call(call))
        return;
    Expr *callee = call->operands.items[0];
    Expr *match = expr_with(EXPR_MATCH, call->location, call->type, 1,
                            (Expr *[]){closure_cast(callee, self->type)});
    match->match.is_partial = true;
    Bindings named = {0}; // so that the arms do not repeat the arguments' work
    for (size_t i = 1; i < call->operands.count; i++)
        call->operands.items[i] = bind_value(&named, call->operands.items[i]);
    EACH(i, self->stubs)
        if (may_agree(self->stubs.items[i].literal->type, callee->type))
            PUSH(match->match.arms, arm_for(self->stubs.items[i], call));
    *slot = expr_block(named, match->match.arms.count ? match : call);
}

static Value find_closure(Rewriter *rewriter, Value part, const Type *type) {
    (void)type;
    *(bool *)rewriter->context |= part.kind == VALUE_CLOSURE;
    return part;
}

static bool mentions_function(const Type *type) {
    guard_stack(type->location);
    bool mentions = type->kind == TYPE_FUNCTION ||
                    (type->kind == TYPE_DATA && type->data.declaration->holds_functions);
    for (size_t i = 0; i < type->parts.count && !mentions; i++)
        mentions = mentions_function(type->parts.items[i]);
    return mentions;
}

// Whether real closures come in or must go out, as in the REPL, or one is generic.
static bool is_open(const Module *module, Exprs nodes) {
    const Type *entry = module->definitions.items[0]->function->type;
    bool is_found = mentions_function(type_tuple(entry->parts));
    for (size_t i = 1; i < nodes.count; i++) {
        const Expr *node = nodes.items[i];
        is_found |= node->kind == EXPR_FUNCTION && node->function.generics.count;
        if (node->kind == EXPR_CONSTANT && mentions_function(node->type))
            value_rewrite(&(Rewriter){find_closure, &is_found, NULL}, node->constant, NULL);
    }
    return is_found;
}

void replace_closures(Module *module) {
    Exprs nodes = definition_nodes(module->definitions);
    bool is_needed = false;
    EACH(i, nodes)
        is_needed = is_needed || (mark_of(nodes.items[i]) == MARK_VJP &&
                                  find_reached(nodes.items[i], is_unknown_call));
    if (!is_needed || is_open(module, nodes))
        return;
    Replacer self = {.declaration = NEW_WITH(DataType, .name = "Closure")};
    module->closure = self.type = NEW_WITH(Type, TYPE_DATA, .data = {"Closure", self.declaration});
    EACH(i, module->definitions)
        replace_stubs(&module->definitions.items[i]->function->function.body, &self);
    EACH(i, module->definitions)
        replace_calls(&module->definitions.items[i]->function->function.body, &self);
}
