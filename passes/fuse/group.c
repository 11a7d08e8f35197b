#include "passes/fuse/group.h"

#include "ops/operator.h"

bool step_holds_tuple(const Expr *step) {
    return step->kind == EXPR_OPERATOR && step->op.row->style == OPERANDS_TUPLE &&
           step->operands.items[0]->kind == EXPR_TUPLE;
}

Exprs step_atoms(const Expr *step) {
    return step_holds_tuple(step) ? step->operands.items[0]->operands : step->operands;
}

void append_step(Bindings *bindings, Binding binding) {
    if (step_holds_tuple(binding.value))
        binding.value->operands.items[0] = bind_value(bindings, binding.value->operands.items[0]);
    PUSH(*bindings, binding);
}

struct Group {
    Function function;
    Exprs arguments;
    Bindings body;
    Map inner; // from an outer Variable or a constant Tensor to the Variable that stands for it
    Exprs results;
    Bindings unpacking; // gives the outer variables their values, from `tuple`
    Variable *tuple;
};

Group *group_new(const char *backend) {
    return NEW_WITH(Group, .function = {.is_fused = true, .backend = backend},
                    .tuple = variable_new(NULL, NOWHERE, NULL));
}

// Tensors come in as arguments. Scalar constants stay in place, and so do all of a partition's.
static Expr *inner_atom(Group *group, Expr *atom) {
    if (atom->kind == EXPR_CONSTANT &&
        (atom->constant.kind == VALUE_SCALAR || group->function.backend))
        return atom;
    bool is_variable = atom->kind == EXPR_VARIABLE;
    const void *key = is_variable ? (const void *)atom->variable : atom->constant.tensor;
    Variable *inner = map_get_address(&group->inner, key);
    if (!inner) {
        inner = variable_new(is_variable ? atom->variable->name : NULL, atom->location, atom->type);
        map_set_address(&group->inner, key, inner);
        PUSH(group->function.parameters, inner);
        PUSH(group->arguments, atom);
    }
    return expr_variable(inner, atom->location);
}

// Makes an inner tensor a result, and returns the step that reads it outside.
static Expr *export_tensor(Group *group, Expr *atom) {
    Expr *field = expr_new(EXPR_FIELD, atom->location, atom->type);
    field->field = group->results.count;
    PUSH(field->operands, expr_variable(group->tuple, atom->location));
    PUSH(group->results, atom);
    return field;
}

static Expr *export_value(Group *group, Expr *atom) {
    if (atom->type->kind != TYPE_TUPLE)
        return export_tensor(group, atom);
    Expr *tuple = expr_new(EXPR_TUPLE, atom->location, atom->type);
    EACH(i, atom->type->parts) {
        Expr *field = export_tensor(group, bind_value(&group->body, field_step(atom, i)));
        PUSH(tuple->operands, bind_value(&group->unpacking, field));
    }
    return tuple;
}

void group_add(Group *group, Binding binding, bool is_exported) {
    Exprs atoms = step_atoms(binding.value);
    EACH(i, atoms)
        atoms.items[i] = inner_atom(group, atoms.items[i]);
    Variable *inner = duplicate(binding.variable, sizeof(Variable));
    map_set_address(&group->inner, binding.variable, inner);
    append_step(&group->body, (Binding){inner, binding.value});
    if (is_exported) {
        Expr *value = export_value(group, expr_variable(inner, binding.value->location));
        PUSH(group->unpacking, (Binding){binding.variable, value});
    }
}

static Types types_of(Exprs exprs) {
    Types types = {0};
    EACH(i, exprs)
        PUSH(types, exprs.items[i]->type);
    return types;
}

void group_append_call(Group *group, Bindings *output) {
    if (!group->body.count)
        return;
    Location location = group->body.items[0].value->location;
    const Type *type = group->tuple->type = type_tuple(types_of(group->results));
    Expr *callee =
        expr_new(EXPR_FUNCTION, location, type_function(types_of(group->arguments), type));
    callee->function = group->function;
    callee->function.result = type;
    callee->function.body =
        expr_block(group->body, expr_with(EXPR_TUPLE, location, type, group->results.count,
                                          group->results.items));
    Expr *call = expr_with(EXPR_CALL, location, type, 1, &callee);
    PUSH_ALL(call->operands, group->arguments);
    PUSH(*output, (Binding){group->tuple, call});
    EACH(i, group->unpacking) {
        Binding binding = group->unpacking.items[i];
        if (binding.value->kind == EXPR_FIELD)
            binding.value->operands.items[0]->type = type;
        PUSH(*output, binding);
    }
}
