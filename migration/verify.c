// One walk over a tree, which checks each step against the types that its operands claim.
#include "migration/verify.h"
#include "lang/free.h"
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "migration/private_types.h"
#include "migration/structure.h"
#include "ops/lower.h"
#include "ops/operator.h"
#include "passes/tree/normalise.h"
#include "typecheck/guard.h"

// A kernel's arguments and results pass through the C stack.
enum { KERNEL_TENSOR_LIMIT = 1 << 13 };

typedef struct Verifier {
    Structures structures;
    Map visible;           // from a Variable in scope to the `fused` that it belongs to, or `self`
    Map signatures;        // from an Operator to its own, as parsed
    const Function *fused; // the innermost one that the walk is in, or NULL
} Verifier;

static void require(bool holds, Location location, const char *what) {
    if (!holds)
        fail(location, "the verifier rejects its code: %s", what);
}

static const Type *structure(Verifier *self, const Type *type) {
    return structure_of(&self->structures, type);
}

static bool ranks_clash(const Type *a, const Type *b) {
    return a->kind == TYPE_TENSOR && b->kind == TYPE_TENSOR && a->tensor.rank != RANK_UNKNOWN &&
           b->tensor.rank != RANK_UNKNOWN && a->tensor.rank != b->tensor.rank;
}

static void require_flow(Verifier *self, Location location, const Type *from, const Type *to) {
    if (ranks_clash(from, to) || !structure_flows(structure(self, from), structure(self, to)))
        require(false, location,
                string_format("%.200s is used as %.200s", type_string(from), type_string(to)));
}

static Types operand_structures(Verifier *self, const Expr *step, size_t first) {
    Types types = {0};
    for (size_t i = first; i < step->operands.count; i++)
        PUSH(types, structure(self, step->operands.items[i]->type));
    return types;
}

static bool are_tensors(Types types) {
    EACH(i, types)
        if (types.items[i]->kind != TYPE_TENSOR)
            return false;
    return true;
}

// ---- Operators

// The element types and the number of a rule's results do not depend on shapes, so it gets none.
// A result that is too large is a fault of the run.
static const Type *result_by_rule(const Expr *use, Types tensors, bool is_variadic) {
    require(are_tensors(tensors), use->location, "an operator's operand is no tensor");
    const Tensor **operands = NEW_ARRAY(const Tensor *, tensors.count);
    EACH(i, tensors)
        operands[i] = NEW_WITH(Tensor, tensors.items[i]->tensor.dtype, RANK_UNKNOWN, .count = -1);
    Inference inference = {operands, .operand_count = tensors.count, .is_variadic = is_variadic,
                           .is_unlimited = true};
    operator_infer(use->op.row, use->op.settings, &inference);
    Types results = {0};
    for (size_t i = 0; i < inference.result_count; i++)
        PUSH(results, type_tensor(inference.results[i].dtype, RANK_UNKNOWN, NULL));
    return inference.gives_tuple || !results.count ? type_tuple(results) : results.items[0];
}

// Signatures name no data type but List, and a use that fits one has a list among its own types.
static const Type *with_list(const Type *written, const DataType *list) {
    Type *type = duplicate(written, sizeof *written);
    if (type->kind == TYPE_DATA)
        type->data.declaration = list;
    type->parts = (Types){0};
    EACH(i, written->parts)
        PUSH(type->parts, with_list(written->parts.items[i], list));
    return type;
}

static bool fits_signature(Verifier *self, const Expr *use) {
    static const DataType no_list = {.name = "List"};
    const Operator *row = use->op.row;
    const Type *written = map_get_address(&self->signatures, row);
    if (!written) {
        written = parse_type(source_new("<prelude>", row->signature, strlen(row->signature)));
        map_set_address(&self->signatures, row, written);
    }
    const DataType *list = type_is_list(use->type) ? use->type->data.declaration : &no_list;
    EACH(i, use->operands)
        if (type_is_list(use->operands.items[i]->type))
            list = use->operands.items[i]->type->data.declaration;
    return structure_accepts(structure(self, with_list(written, list)),
                             operand_structures(self, use, 0), structure(self, use->type));
}

// NULL if the operands do not fit.
static const Type *operator_result(Verifier *self, const Expr *use) {
    const Operator *row = use->op.row;
    const Type *first = use->operands.count ? use->operands.items[0]->type : use->type;
    switch (row->style) {
    case OPERANDS_TENSORS: return result_by_rule(use, operand_structures(self, use, 0), false);
    case OPERANDS_TUPLE:
        return first->kind == TYPE_TUPLE ? result_by_rule(use, first->parts, false) : NULL;
    case OPERANDS_LIST:
        if (!type_is_list(first))
            return NULL;
        require_flow(self, use->location, result_by_rule(use, (Types){0}, false), use->type);
        return result_by_rule(use, first->parts, true);
    case OPERANDS_VALUES:
        if (private_result_rule(row->name))
            return private_result_rule(row->name)(use);
        return row->signature && fits_signature(self, use) ? use->type : NULL;
    }
    UNREACHABLE();
}

static void verify_operator(Verifier *self, const Expr *use) {
    const Operator *row = use->op.row;
    bool has_count = use->operands.count >= (size_t)row->least_arguments &&
                     use->operands.count <= (size_t)row->most_arguments;
    const Type *result = has_count ? operator_result(self, use) : NULL;
    if (!result)
        fail(use->location, "the verifier rejects its code: the operands do not fit %s", row->name);
    require_flow(self, use->location, result, use->type);
}

// ---- Variables and patterns

static const void *region_of(const Verifier *self) {
    return self->fused ? (const void *)self->fused : self;
}

static void show(Verifier *self, const Variable *variable) {
    map_set_address(&self->visible, variable, region_of(self));
}

static void hide(Verifier *self, const Variable *variable) {
    map_set_address(&self->visible, variable, NULL);
}

// The structures of a data value's fields.
static Types fields_of(Verifier *self, Location location, const Type *data,
                       const Constructor *constructor) {
    require(data->kind == TYPE_DATA && data->data.declaration == constructor->owner, location,
            "a constructor is of another type");
    Types fields = {0};
    EACH(i, constructor->fields)
        PUSH(fields, structure_of_field(&self->structures, data, constructor, i));
    return fields;
}

static void verify_pattern(Verifier *self, const Pattern *pattern, const Type *subject) {
    guard_stack(pattern->location);
    Types fields = {0};
    switch (pattern->kind) {
    case PATTERN_WILDCARD: break;
    case PATTERN_VARIABLE:
        require_flow(self, pattern->location, subject, pattern->variable->type);
        break;
    case PATTERN_CONSTRUCTOR:
        fields = fields_of(self, pattern->location, subject, pattern->constructor);
        break;
    case PATTERN_TUPLE:
        require(subject->kind == TYPE_TUPLE, pattern->location, "a pattern needs a tuple");
        fields = subject->parts;
        break;
    }
    require(fields.count == pattern->fields.count, pattern->location,
            "a pattern has the wrong number of fields");
    EACH(i, fields)
        verify_pattern(self, pattern->fields.items[i], fields.items[i]);
}

// ---- Bodies

// `loop` is the one whose tail this is, or NULL.
static void verify_step(Verifier *self, const Expr *step, const Type *wanted, const Expr *loop);

// `bound` are the variables that the step around it binds for it.
static void verify_body(Verifier *self, const Expr *body, Variables bound, const Type *wanted,
                        const Expr *loop) {
    EACH(i, bound)
        show(self, bound.items[i]);
    require(body->kind != EXPR_BLOCK || !body->operands.count, body->location,
            "a block has operands");
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        if (binding.value->kind == EXPR_FUNCTION)
            show(self, binding.variable);
        verify_step(self, binding.value, binding.variable->type, NULL);
        show(self, binding.variable);
    }
    verify_step(self, body_result((Expr *)body), wanted, loop);
    EACH(i, bindings)
        hide(self, bindings.items[i].variable);
    EACH(i, bound)
        hide(self, bound.items[i]);
}

static void verify_arms(Verifier *self, const Expr *match, const Expr *loop) {
    EACH(i, match->match.arms) {
        Arm arm = match->match.arms.items[i];
        verify_pattern(self, arm.pattern, structure(self, match->operands.items[0]->type));
        Variables bound = {0};
        pattern_variables(arm.pattern, &bound);
        verify_body(self, arm.body, bound, match->type, loop);
    }
}

static Types variable_types(Variables variables) {
    Types types = {0};
    EACH(i, variables)
        PUSH(types, variables.items[i]->type);
    return types;
}

static void verify_function(Verifier *self, const Expr *expr) {
    const Function *function = &expr->function;
    Type *type = duplicate(type_function(variable_types(function->parameters), function->result),
                           sizeof *type);
    type->generics = function->generics;
    require_flow(self, expr->location, type, expr->type);
    verify_body(self, function->body, function->parameters, function->result, NULL);
    // Each call chooses the generics anew, but not what the function has captured.
    Variables free = function->generics.count ? free_variables(expr) : (Variables){0};
    EACH(i, free)
        require(!structure_mentions(structure(self, free.items[i]->type), function->generics, true),
                expr->location, "a function captures a value of its own type parameter");
}

// ---- Fused functions

static void verify_fused(Verifier *self, const Expr *expr) {
    const Function *function = &expr->function, *outer = self->fused;
    Types parameters = variable_types(function->parameters), results = function->result->parts;
    require(!expr->operands.count && !function->generics.count && are_tensors(parameters) &&
                function->result->kind == TYPE_TUPLE && are_tensors(results),
            expr->location, "a fused function does not take tensors and give a tuple of them");
    require(function->backend || parameters.count + results.count <= KERNEL_TENSOR_LIMIT,
            expr->location, "a fused function has too many tensors");
    require_flow(self, expr->location, function->body->type, function->result);
    self->fused = function;
    verify_function(self, expr);
    self->fused = outer;
}

static bool may_be_fused(const Expr *step, bool is_in_partition) {
    const Type *type = step->type;
    if (type->kind != TYPE_TENSOR && (type->kind != TYPE_TUPLE || !are_tensors(type->parts)))
        return false;
    if (step->kind == EXPR_CONSTANT)
        return is_in_partition ? value_is_tensor(step->constant)
                               : step->constant.kind == VALUE_SCALAR;
    if (step->kind == EXPR_OPERATOR)
        return is_in_partition || operator_has_lowering(step);
    if (is_fused_call(step))
        return is_in_partition && !step->operands.items[0]->function.backend;
    return step->kind == EXPR_VARIABLE || step->kind == EXPR_TUPLE || step->kind == EXPR_FIELD;
}

// ---- Steps

static bool has_operand_count(const Expr *step) {
    size_t count = step->operands.count;
    switch (step->kind) {
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_FUNCTION: return count == 0;
    case EXPR_FIELD:
    case EXPR_MATCH:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_CHECK: return count == 1;
    case EXPR_REF_WRITE: return count == 2;
    case EXPR_IF: return count == 3;
    case EXPR_CALL: return count >= 1;
    case EXPR_OPERATOR:
    case EXPR_CONSTRUCT:
    case EXPR_TUPLE:
    case EXPR_LOOP:
    case EXPR_CONTINUE: return true;
    case EXPR_NAME:
    case EXPR_BLOCK: break;
    }
    return false;
}

static void verify_operands(Verifier *self, const Expr *step) {
    require(has_operand_count(step), step->location, "a step has the wrong form");
    for (size_t i = 0; i < (step->kind == EXPR_IF ? 1 : step->operands.count); i++) {
        const Expr *operand = step->operands.items[i];
        if (i == 0 && is_fused_call(step)) {
            verify_fused(self, operand);
            continue;
        }
        require(is_atom(operand) || (step->kind == EXPR_CHECK &&
                                     (operand->kind == EXPR_CALL || operand->kind == EXPR_CHECK)),
                step->location, "an operand is no atom");
        verify_step(self, operand, operand->type, NULL);
    }
}

static void require_operands(Verifier *self, const Expr *step, Types wanted) {
    require(step->operands.count == wanted.count, step->location,
            "a step has the wrong number of operands");
    EACH(i, wanted)
        require_flow(self, step->location, step->operands.items[i]->type, wanted.items[i]);
}

static const Type *part_of(const Expr *expr, TypeKind kind, size_t part) {
    require(expr->type->kind == kind && part < expr->type->parts.count, expr->location,
            "a value lacks the part that is used");
    return expr->type->parts.items[part];
}

static void verify_check(Verifier *self, const Expr *check) {
    const Type *type = structure(self, check->type);
    require(structure_flows(structure(self, check->operands.items[0]->type), type) &&
                structure_covers(structure(self, guard_terms(check->guard).to), type),
            check->location, "a check does not fit its value");
}

static void verify_iteration(Verifier *self, const Expr *step, const Expr *loop) {
    if (!loop)
        fail(step->location,
             "the verifier rejects its code: an iteration begins outside a loop's tail");
    require_operands(self, step, variable_types(loop->loop.variables));
}

static void verify_constant(Verifier *self, const Expr *step) {
    if (value_is_tensor(step->constant))
        require_flow(self, step->location, type_of_value(step->constant), step->type);
    else
        require(value_has_structure(&self->structures, step->constant, structure(self, step->type)),
                step->location, "a constant does not have its type");
}

static void verify_by_kind(Verifier *self, const Expr *step, const Expr *loop) {
    Location at = step->location;
    Expr *const *operands = step->operands.items;
    switch (step->kind) {
    case EXPR_CONSTANT: verify_constant(self, step); break;
    case EXPR_VARIABLE:
        require(map_get_address(&self->visible, step->variable) == region_of(self), at,
                "a variable is out of scope");
        require_flow(self, at, step->variable->type, step->type);
        break;
    case EXPR_GLOBAL:
        require_flow(self, at, step->global.definition->function->type, step->type);
        break;
    case EXPR_CALL:
        require(structure_accepts(structure(self, operands[0]->type),
                                  operand_structures(self, step, 1), structure(self, step->type)),
                at, "a call does not fit its function");
        break;
    case EXPR_OPERATOR: verify_operator(self, step); break;
    case EXPR_CONSTRUCT:
        require_operands(self, step,
                         fields_of(self, at, structure(self, step->type), step->constructor));
        break;
    case EXPR_TUPLE:
        require(step->type->kind == TYPE_TUPLE, at, "a tuple has another type");
        require_operands(self, step, step->type->parts);
        break;
    case EXPR_FIELD:
        require_flow(self, at, part_of(operands[0], TYPE_TUPLE, step->field), step->type);
        break;
    case EXPR_FUNCTION:
        require(!step->function.is_fused && !step->function.backend, at,
                "a fused function is not called where it stands");
        verify_function(self, step);
        break;
    case EXPR_IF:
        require_flow(self, at, operands[0]->type, type_tensor(DTYPE_BOOL, 0, NULL));
        verify_body(self, operands[1], (Variables){0}, step->type, loop);
        verify_body(self, operands[2], (Variables){0}, step->type, loop);
        break;
    case EXPR_MATCH: verify_arms(self, step, loop); break;
    case EXPR_REF_NEW: require_flow(self, at, operands[0]->type, part_of(step, TYPE_REF, 0)); break;
    case EXPR_REF_READ:
        require_flow(self, at, part_of(operands[0], TYPE_REF, 0), step->type);
        break;
    case EXPR_REF_WRITE:
        require_flow(self, at, operands[1]->type, part_of(operands[0], TYPE_REF, 0));
        require_flow(self, at, type_tuple((Types){0}), step->type);
        break;
    case EXPR_CHECK: verify_check(self, step); break;
    case EXPR_LOOP:
        verify_iteration(self, step, step);
        verify_body(self, step->loop.body, step->loop.variables, step->type, step);
        break;
    case EXPR_CONTINUE: verify_iteration(self, step, loop); break;
    case EXPR_NAME:
    case EXPR_BLOCK: UNREACHABLE();
    }
}

static void verify_step(Verifier *self, const Expr *step, const Type *wanted, const Expr *loop) {
    guard_stack(step->location);
    verify_operands(self, step);
    verify_by_kind(self, step, loop);
    if (step->kind != EXPR_CONTINUE)
        require_flow(self, step->location, step->type, wanted);
    if (self->fused)
        require(may_be_fused(step, self->fused->backend), step->location,
                "a fused function holds a step that no kernel can");
}

void verify_tree(const Module *module) {
    Verifier self = {0};
    EACH(i, module->definitions) {
        const Expr *function = module->definitions.items[i]->function;
        require(function->kind == EXPR_FUNCTION, function->location, "a definition is no function");
        verify_step(&self, function, function->type, NULL);
    }
    const Definition *entry = module->definitions.items[0];
    require(location_is_users(entry->location), NOWHERE, "an entry has no place");
    Variables parameters = entry->function->function.parameters;
    EACH(i, parameters)
        require(parameters.items[i]->name, entry->location, "an entry's parameter has no name");
}

static bool has_list_constructors(const DataType *list) {
    if (list->parameters.count != 1 || list->constructors.count != 2 ||
        list->constructors.items[0]->fields.count != 2 || list->constructors.items[1]->fields.count)
        return false;
    const Type *const *fields = list->constructors.items[0]->fields.items;
    return fields[0]->kind == TYPE_PARAMETER && fields[1]->kind == TYPE_DATA &&
           fields[1]->data.declaration == list && type_equal(fields[1]->parts.items[0], fields[0]);
}

void verify_data_type(const DataType *type) {
    EACH(i, type->constructors)
        require(!structure_mentions(type_tuple(type->constructors.items[i]->fields),
                                    type->parameters, false),
                type->location, "a constructor uses a type parameter that is not its own");
    require(!type->is_list || has_list_constructors(type), type->location,
            "List has the wrong constructors");
}
