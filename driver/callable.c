#include "driver/callable.h"

#include "base/clock.h"
#include "driver/marshal.h"
#include "interp/interp.h"
#include "lang/settle.h"
#include "passes/grad/marks.h"
#include "passes/passes.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/weights/encode.h"
#include "runtime/list.h"

static const Type *without_shapes(const Type *type) {
    if (type->kind == TYPE_TENSOR)
        return type_tensor(type->tensor.dtype, RANK_UNKNOWN, NULL);
    Types fields = {0};
    EACH(i, type->parts)
        PUSH(fields, without_shapes(type->parts.items[i]));
    return type_tuple(fields);
}

static bool is_undecided(const Map *generics, const Type *type) {
    EACH(i, type->parts)
        if (is_undecided(generics, type->parts.items[i]))
            return true;
    return type->kind == TYPE_PARAMETER && !map_get_address(generics, type->parameter);
}

// A weight decides the type parameters in its type, and the tree must say so to stay well typed.
static void find_generics(Map *generics, const Type *type, Value weight) {
    guard_stack(NOWHERE);
    if (!is_undecided(generics, type))
        return;
    if (type->kind == TYPE_PARAMETER) {
        const Type *found = type_of_value(weight);
        if (found)
            map_set_address(generics, type->parameter, without_shapes(found));
    } else if (weight.kind == VALUE_LIST && weight.list) {
        find_generics(generics, type->parts.items[0], list_head(weight.list));
    } else {
        for (size_t i = 0; i < value_field_count(weight); i++)
            find_generics(generics,
                          weight.kind == VALUE_TUPLE
                              ? type->parts.items[i]
                              : type_of_field(type, (const Constructor *)weight.data->tag, i),
                          value_fields(weight)[i]);
    }
}

const Definition *bind_parameters(const Definition *entry, const Value *const *values) {
    Expr *expr = duplicate(entry->function, sizeof *expr);
    Function *function = &expr->function;
    Variables parameters = function->parameters;
    function->parameters = (Variables){0};
    Bindings constants = {0};
    Types types = {0};
    Copier copier = {0};
    EACH(i, parameters) {
        Variable *parameter = parameters.items[i];
        if (values[i]) {
            Expr *constant = expr_constant(
                value_as_constant(entry->is_optimised ? value_decoded(*values[i]) : *values[i]),
                parameter->location);
            if (!constant->type)
                constant->type = parameter->type;
            PUSH(constants, (Binding){parameter, constant});
            find_generics(&copier.generics, parameter->type, constant->constant);
        } else {
            PUSH(function->parameters, parameter);
            PUSH(types, parameter->type);
        }
    }
    if (!constants.count)
        return entry;
    Bindings rest = body_bindings(function->body); // one block, as normal form has it
    PUSH_ALL(constants, rest);
    function->body = expr_block(constants, body_result(function->body));
    Type *type = duplicate(type_function(types, function->result), sizeof *type);
    type->generics = function->generics;
    expr->type = type;
    if (copier.generics.count) {
        expr = copy_expr(&copier, expr);
        // Weights that share a type parameter must agree on it.
        for (size_t i = 0; i < constants.count - rest.count; i++)
            value_conform(constants.items[i].value->constant,
                          expr->function.body->block.bindings.items[i].variable, &(NamedSizes){0});
    }
    return NEW_WITH(Definition, entry->name, entry->location, expr,
                    .is_optimised = entry->is_optimised, .catalogue = entry->catalogue);
}

const Definition *optimised_entry(const Definition *entry, Accelerators accelerators) {
    Definition *optimised = optimise_for(accelerators, entry, NULL)->definitions.items[0];
    optimised->is_optimised = true;
    return optimised;
}

const Definition *interpretable(const Definition *entry) {
    const Module *module = extract_program(entry);
    const char *last = module_has_encoded(module)       ? "encode"
                       : module_needs_unmarking(module) ? "unmark"
                                                        : NULL;
    return last ? optimise(entry, pass_find(last))->definitions.items[0] : entry;
}

Callable *callable_new(const Definition *entry, RunOptions options) {
    Callable *callable =
        NEW_WITH(Callable, .entry = options.executor == EXECUTOR_VM ? entry : interpretable(entry),
                 .generator = options.generator ? options.generator : NEW(Generator));
    if (options.executor == EXECUTOR_VM) {
        callable->jit = jit_for_entry(entry, options.jit, options.target, options.threads);
        jit_offload(callable->jit, options.accelerators);
        if (options.earlier_kernels)
            jit_inherit(callable->jit, options.earlier_kernels);
        const Module *module = optimise_for(options.accelerators, entry, NULL);
        callable->executable = vm_compile_after(options.earlier_code, module);
        settle_definitions(module->definitions);
        callable->instance = vm_instantiate(callable->executable, callable->jit);
    }
    return callable;
}

Callable *callable_sibling(const Callable *callable, JitMode mode, bool is_alone) {
    Callable *sibling = duplicate(callable, sizeof *callable);
    if (callable->jit) {
        sibling->jit = jit_sibling(callable->jit, mode, is_alone);
        sibling->instance = vm_instantiate(callable->executable, sibling->jit);
    }
    return sibling;
}

Value callable_call(Callable *callable, const Value *arguments, Stop *stop) {
    draws_use(callable->generator);
    return callable->executable ? vm_run(callable->instance, arguments, stop)
                                : interpret(callable->entry, arguments, stop);
}

size_t callable_compilations(const Callable *callable) {
    return callable->jit ? jit_compilations(callable->jit) : 0;
}

bool callable_is_compiling(const Callable *callable) {
    return callable->jit && jit_is_compiling(callable->jit);
}

// The JIT has settled once it has compiled nothing for this long.
static const double QUIET_SECONDS = 0.1;

void callable_warm_up(Callable *callable, const Value *arguments, Stop *stop) {
    size_t compilations = 0;
    if (callable->jit)
        jit_expect_work(callable->jit);
    for (double quiet_since = clock_seconds(); clock_seconds() - quiet_since < QUIET_SECONDS;) {
        callable_call(callable, arguments, stop);
        if (callable_compilations(callable) != compilations || callable_is_compiling(callable)) {
            compilations = callable_compilations(callable);
            quiet_since = clock_seconds();
        }
    }
}
