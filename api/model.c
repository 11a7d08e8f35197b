#include "api/model.h"

#include "base/clock.h"
#include "interp/interp.h"
#include "passes/normalise.h"
#include "passes/passes.h"
#include "runtime/list.h"

static Value as_constant(Value value);

static Value *as_constants(const Value *values, size_t count) {
    Value *constants = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        constants[i] = as_constant(values[i]);
    return constants;
}

// Marks the tensors in it, so that kernels may keep packed copies of them.
static Value as_constant(Value value) {
    guard_stack(NOWHERE);
    switch (value.kind) {
    case VALUE_TENSOR: return value_tensor(tensor_as_constant(value.tensor));
    case VALUE_TUPLE:
        return value_tuple(
            tuple_new(value.tuple->count, as_constants(value.tuple->fields, value.tuple->count)));
    case VALUE_DATA:
        return value_data(data_new(value.data->tag,
                                   as_constants(value.data->fields, value.data->tag->field_count)));
    case VALUE_LIST: {
        int64_t length = list_length(value.list);
        return value_list(list_from_array(as_constants(list_to_array(value.list), length), length));
    }
    case VALUE_SCALAR:
    case VALUE_CLOSURE:
    case VALUE_REF: break;
    }
    return value;
}

const Definition *bind_parameters(const Definition *entry, const Value *const *values) {
    Expr *expr = duplicate(entry->function, sizeof *expr);
    Function *function = &expr->function;
    Variables parameters = function->parameters;
    function->parameters = (Variables){0};
    Bindings constants = {0};
    Types types = {0};
    EACH(i, parameters) {
        Variable *parameter = parameters.items[i];
        if (values[i]) {
            Expr *constant = expr_constant(as_constant(*values[i]), parameter->location);
            if (!constant->type)
                constant->type = parameter->type;
            PUSH(constants, (Binding){parameter, constant});
        } else {
            PUSH(function->parameters, parameter);
            PUSH(types, parameter->type);
        }
    }
    if (!constants.count)
        return entry;
    Bindings rest = body_bindings(function->body); // one block, as normal form has it
    EACH(i, rest)
        PUSH(constants, rest.items[i]);
    function->body = expr_block(constants, body_result(function->body));
    Type *type = duplicate(type_function(types, function->result), sizeof *type);
    type->generics = function->generics;
    expr->type = type;
    return NEW_WITH(Definition, entry->name, entry->location, expr,
                    .is_optimised = entry->is_optimised, .catalogue = entry->catalogue);
}

Model *model_new(const Definition *entry, RunOptions options) {
    Model *model = NEW_WITH(Model, .entry = entry);
    if (options.executor == EXECUTOR_VM) {
        model->jit = jit_for_entry(entry, options.jit, options.target, options.threads);
        model->executable =
            entry->executable ? entry->executable : vm_compile(optimise(entry, NULL));
        model->instance = vm_instantiate(model->executable, model->jit);
    }
    return model;
}

Value model_call(Model *model, const Value *arguments, Stop *stop) {
    return model->executable ? vm_run(model->instance, arguments, stop)
                             : interpret(model->entry, arguments, stop);
}

// The JIT has settled once it has compiled nothing for this long.
static const double QUIET_SECONDS = 0.1;

void model_warm_up(Model *model, const Value *arguments, Stop *stop) {
    size_t compilations = 0;
    for (double quiet_since = clock_seconds(); clock_seconds() - quiet_since < QUIET_SECONDS;) {
        model_call(model, arguments, stop);
        if (model->jit && jit_compilations(model->jit) != compilations) {
            compilations = jit_compilations(model->jit);
            quiet_since = clock_seconds();
        }
    }
}
