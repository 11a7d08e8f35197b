#include "ops/lower.h"

#include "base/map.h"
#include "ops/family.h"

static bool is_native_tensor(const Type *type) {
    if (type->kind != TYPE_TENSOR || type->tensor.rank > NODE_RANK_LIMIT)
        return false;
    for (int axis = 0; axis < type->tensor.rank; axis++)
        if (type->tensor.dims[axis].size == 0) // it would keep its whole group from a kernel
            return false;
    return true;
}

static bool is_native(const Type *type) {
    if (type->kind != TYPE_TUPLE)
        return is_native_tensor(type);
    EACH(i, type->parts)
        if (!is_native_tensor(type->parts.items[i]))
            return false;
    return type->parts.count <= LOWERING_TENSOR_LIMIT;
}

bool operator_has_lowering(const Expr *use) {
    const Operator *row = use->op.row;
    if (!row->lower || use->operands.count > LOWERING_TENSOR_LIMIT || !is_native(use->type))
        return false;
    EACH(i, use->operands)
        if (!is_native(use_operand_type(use, i)))
            return false;
    return !row->can_lower || row->can_lower(use);
}

// Tensors are numbered: the parameters, then constants and operators' results as they come. A
// variable stands for one number, or for several if it is a tuple.
typedef VECTOR(size_t) Numbers;

// A scalar constant or an operator. Lowering it makes the nodes of the next tensors in that order.
typedef struct Action {
    const Expr *expr;
    Numbers operands;
} Action;

struct Lowering {
    size_t parameter_count, tensor_count;
    VECTOR(Action) actions;
    Numbers results;
    Map variables; // to their Numbers
    Node **nodes, **result_nodes;
};

static Numbers new_numbers(Lowering *lowering, const Type *type) {
    Numbers numbers = {0};
    while (numbers.count < (type->kind == TYPE_TUPLE ? type->parts.count : 1))
        PUSH(numbers, lowering->tensor_count++);
    return numbers;
}

static void name_numbers(Lowering *lowering, const Variable *variable, Numbers numbers) {
    map_set_address(&lowering->variables, variable, duplicate(&numbers, sizeof numbers));
}

static Numbers number_expr(Lowering *lowering, const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE)
        return *(const Numbers *)map_get_address(&lowering->variables, expr->variable);
    if (expr->kind == EXPR_BLOCK) {
        EACH(i, expr->block.bindings) {
            Binding binding = expr->block.bindings.items[i];
            name_numbers(lowering, binding.variable, number_expr(lowering, binding.value));
        }
        return number_expr(lowering, expr->block.result);
    }

    Numbers operands = {0};
    EACH(i, expr->operands) {
        Numbers operand = number_expr(lowering, expr->operands.items[i]);
        PUSH_ALL(operands, operand);
    }
    if (expr->kind == EXPR_TUPLE)
        return operands;
    if (expr->kind == EXPR_FIELD) {
        if (expr->field >= operands.count)
            UNREACHABLE();
        return (Numbers){&operands.items[expr->field], 1, 1};
    }
    PUSH(lowering->actions, (Action){expr, operands});
    return new_numbers(lowering, expr->type);
}

Lowering *lowering_new(const Function *function) {
    Lowering *lowering = NEW_WITH(Lowering, .parameter_count = function->parameters.count);
    EACH(i, function->parameters) {
        const Variable *parameter = function->parameters.items[i];
        name_numbers(lowering, parameter, new_numbers(lowering, parameter->type));
    }
    lowering->results = number_expr(lowering, function->body);
    lowering->nodes = NEW_ARRAY(Node *, lowering->tensor_count);
    lowering->result_nodes = NEW_ARRAY(Node *, lowering->results.count);
    return lowering;
}

// What a shape rule may know of a node.
static Tensor describe(Node *node) {
    bool is_constant = node->kind == NODE_LITERAL && node->rank == 0;
    return (Tensor){.dtype = node->dtype,
                    .rank = node->rank,
                    .count = node_count(node),
                    .shape = node->shape,
                    .data = is_constant ? &node->literal : NULL};
}

// The node in the shape that the rule gave. Its symbolic sizes, in their order, stand for those
// that the rule does not know.
static Node *in_shape(Node *node, Shape shape) {
    int64_t bounds[RANK_LIMIT];
    if (!has_rank(shape))
        fail(NOWHERE, "the rank of this result changes between iterations");
    for (int axis = 0, own = 0; axis < shape.rank; axis++) {
        while (!is_known(shape.sizes[axis]) && own < node->rank && is_known(node->shape[own]))
            own++;
        if (!is_known(shape.sizes[axis]) && own < node->rank)
            shape.sizes[axis] = node->shape[own++];
        bounds[axis] = graph_bound(node->graph, shape.sizes[axis]);
    }
    shape_count(node->dtype, shape.rank, bounds); // for its limit
    return node_reshape(node, shape.rank, shape.sizes);
}

// Stores the operator's results from `results` on, and returns their end.
static Node **lower_operator(const Lowering *lowering, const Action *action, Graph *graph,
                             Node **results) {
    Node *nodes[LOWERING_TENSOR_LIMIT];
    Tensor tensors[LOWERING_TENSOR_LIMIT];
    const Tensor *operands[LOWERING_TENSOR_LIMIT];
    Outcome outcomes[LOWERING_TENSOR_LIMIT];
    bool is_symbolic = false;
    EACH(i, action->operands) {
        nodes[i] = lowering->nodes[action->operands.items[i]];
        if (nodes[i]->dtype == DTYPE_FLOAT16 && action->expr->op.row->traits & TRAIT_ACCUMULATES)
            nodes[i] = node_cast(nodes[i], DTYPE_FLOAT32);
        is_symbolic |= node_is_symbolic(nodes[i]);
        if (!(action->expr->op.row->traits & (TRAIT_SYMBOLIC | TRAIT_ELEMENTWISE)))
            node_require_plain(nodes[i]);
        tensors[i] = describe(nodes[i]);
        operands[i] = &tensors[i];
    }
    Call call = {.row = action->expr->op.row,
                 .settings = action->expr->op.settings,
                 .operands = operands,
                 .operand_count = action->operands.count,
                 .outcomes = {outcomes, 0, LOWERING_TENSOR_LIMIT},
                 .graph = graph,
                 .nodes = nodes};
    call.row->rule(&call);
    for (; call.field < call.outcomes.count; call.field++) {
        const Outcome *outcome = &call.outcomes.items[call.field];
        if (!is_symbolic)
            shape_count(outcome->dtype, outcome->shape.rank, outcome->shape.sizes); // for its limit
        Node *result = call.row->lower(&call);
        if (call.row->traits & TRAIT_ACCUMULATES)
            result = node_cast(result, action->expr->type->tensor.dtype);
        *results++ = in_shape(result, outcome->shape);
    }
    return results;
}

Node *lower_on_scalars(const Expr *use, const DType *dtypes, Graph *graph) {
    Node *nodes[LOWERING_TENSOR_LIMIT], *result = NULL;
    Action action = {.expr = use};
    graph_clear(graph);
    EACH(i, use->operands) {
        nodes[i] = graph_argument(graph, dtypes[i], 0, NULL, CONSTANT_NOT);
        PUSH(action.operands, i);
    }
    lower_operator(&(Lowering){.nodes = nodes}, &action, graph, &result);
    return result;
}

Node *const *lower_function(Lowering *lowering, const Tensor *const *arguments, Graph *graph,
                            Plan *plan) {
    graph_clear(graph);
    Node **next = lowering->nodes;
    for (size_t i = 0; i < lowering->parameter_count; i++)
        *next++ = graph_argument(graph, arguments[i]->dtype, arguments[i]->rank,
                                 arguments[i]->shape, tensor_constancy(arguments[i]));
    EACH(i, lowering->actions) {
        const Action *action = &lowering->actions.items[i];
        if (action->expr->kind == EXPR_CONSTANT)
            *next++ =
                node_literal(graph, action->expr->constant.dtype, action->expr->constant.scalar);
        else
            next = lower_operator(lowering, action, graph, next);
    }
    EACH(i, lowering->results) {
        lowering->result_nodes[i] = lowering->nodes[lowering->results.items[i]];
        graph_result(lowering->result_nodes[i]);
    }
    plan_graph(plan, graph);
    return lowering->result_nodes;
}
