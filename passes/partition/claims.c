// Matches the backends' patterns against operators, and asks the backends about each match.
#include "passes/partition/claims.h"

#include "ops/traits.h"
#include "passes/partition/subgraph.h"

// ---- The graph

static bool is_ranked_tensor(const Type *type) {
    return type->kind == TYPE_TENSOR && type->tensor.rank != RANK_UNKNOWN;
}

static Ports new_ports(const Type *type) {
    Ports ports = {0};
    if (is_ranked_tensor(type))
        PUSH(ports, NEW_WITH(Port, .type = type));
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->parts.count; i++) {
        if (!is_ranked_tensor(type->parts.items[i]))
            return (Ports){0};
        PUSH(ports, NEW_WITH(Port, .type = type->parts.items[i]));
    }
    return ports;
}

static Ports constant_ports(Wiring *wiring, Value constant) {
    if (!value_is_tensor(constant))
        return (Ports){0};
    const Tensor *tensor = value_to_tensor(constant);
    Ports *ports = map_get_address(&wiring->ports, tensor);
    if (!ports) {
        map_set_address(&wiring->ports, tensor, ports = NEW(Ports));
        PUSH(*ports, NEW_WITH(Port, type_of_value(constant), .constant = tensor));
    }
    return *ports;
}

void wiring_bind(Wiring *wiring, const Variable *variable, Ports ports) {
    map_set_address(&wiring->ports, variable, duplicate(&ports, sizeof ports));
    if (ports.count == 1 && !ports.items[0]->name)
        ports.items[0]->name = variable->name;
}

Ports wiring_ports(Wiring *wiring, const Expr *atom) {
    if (atom->kind == EXPR_CONSTANT)
        return constant_ports(wiring, atom->constant);
    if (atom->kind != EXPR_VARIABLE)
        return (Ports){0};
    const Ports *known = map_get_address(&wiring->ports, atom->variable);
    if (known)
        return *known;
    Ports ports = new_ports(atom->type);
    wiring_bind(wiring, atom->variable, ports);
    return ports;
}

Ports wiring_tuple(Wiring *wiring, const Expr *tuple) {
    Ports ports = {0};
    EACH(i, tuple->operands) {
        const Expr *atom = tuple->operands.items[i];
        Ports field = atom->type->kind == TYPE_TENSOR ? wiring_ports(wiring, atom) : (Ports){0};
        if (field.count != 1)
            return (Ports){0};
        PUSH(ports, field.items[0]);
    }
    return ports;
}

Op *wiring_op(Wiring *wiring, const Expr *step) {
    if (step->kind != EXPR_OPERATOR || step->op.row->traits & TRAIT_EFFECT)
        return NULL;
    Op *op = NEW_WITH(Op, step, .outputs = new_ports(step->type));
    if (step->op.row->style == OPERANDS_TUPLE)
        op->inputs = wiring_ports(wiring, step->operands.items[0]);
    else if (step->op.row->style == OPERANDS_TENSORS)
        op->inputs = wiring_tuple(wiring, step);
    if (!op->outputs.count || (step->operands.count && !op->inputs.count))
        return NULL;
    EACH(i, op->inputs)
        op->inputs.items[i]->uses++;
    EACH(i, op->outputs)
        op->outputs.items[i]->maker = op;
    return op;
}

// ---- Matching

// The ops of a match so far, operands first. Each `match_` function adds nothing if it fails.
typedef struct Match {
    const void *block;
    Ops ops;
} Match;

static bool match_op(Match *match, const OpPattern *pattern, const Op *op);

// A tensor that something else reads too cannot vanish inside a composite.
static const Op *private_maker(const Match *match, const Port *port) {
    const Op *maker = port->maker;
    bool is_private = maker && port->uses == 1 && maker->step->type->kind == TYPE_TENSOR &&
                      maker->block == match->block && !maker->claim;
    return is_private ? maker : NULL;
}

static bool match_port(Match *match, const OpPattern *pattern, const Port *port, bool may_enter) {
    switch (pattern->kind) {
    case OP_PATTERN_ANY: return true;
    case OP_PATTERN_CONSTANT: return port->constant;
    case OP_PATTERN_OPERATOR: break;
    }
    const Op *maker = may_enter ? private_maker(match, port) : NULL;
    return (maker && match_op(match, pattern, maker)) ||
           (pattern->is_optional && match_port(match, pattern->operands.items[0], port, may_enter));
}

static bool match_inputs(Match *match, const OpPattern *pattern, const Op *op, Ports inputs) {
    size_t count = match->ops.count;
    bool may_enter = op->step->op.row->style == OPERANDS_TENSORS;
    EACH(i, pattern->operands) {
        if (!match_port(match, pattern->operands.items[i], inputs.items[i], may_enter)) {
            match->ops.count = count;
            return false;
        }
    }
    PUSH(match->ops, duplicate(op, sizeof *op));
    LAST(match->ops)->inputs = inputs;
    return true;
}

static bool match_op(Match *match, const OpPattern *pattern, const Op *op) {
    bool is_listed = false;
    EACH(i, pattern->rows)
        is_listed |= pattern->rows.items[i] == op->step->op.row;
    if (!is_listed || (pattern->operands.count && pattern->operands.count != op->inputs.count))
        return false;
    if (match_inputs(match, pattern, op, op->inputs))
        return true;
    if (scalar_op_of(op->step) != SCALAR_ADD && scalar_op_of(op->step) != SCALAR_MULTIPLY)
        return false;
    Ports swapped = {0};
    PUSH(swapped, op->inputs.items[1]);
    PUSH(swapped, op->inputs.items[0]);
    return match_inputs(match, pattern, op, swapped);
}

static bool match_root(Match *match, const OpPattern *pattern, const Op *root) {
    return match_op(match, pattern, root) ||
           (pattern->is_optional && match_root(match, pattern->operands.items[0], root));
}

// ---- Claiming

// The ops all run where the last one stands, so none may pass another step that may fault.
static bool keeps_order(Ops ops) {
    const Op *root = LAST(ops);
    size_t end = root->ordered_before + root->is_ordered, first = end, count = 0;
    EACH(i, ops) {
        const Op *op = ops.items[i];
        count += op->is_ordered;
        if (op->is_ordered && op->ordered_before < first)
            first = op->ordered_before;
    }
    return end - first == count;
}

static bool has_only_scalars(Ports ports) {
    EACH(i, ports)
        if (!type_is_scalar(ports.items[i]->type))
            return false;
    return true;
}

// Counters and conditions stay in the VM's registers. Baton makes room for a backend's results, so
// it must know their sizes beforehand.
static bool is_for_backends(Ops ops) {
    bool has_tensors = false;
    EACH(i, ops) {
        const Op *op = ops.items[i];
        if (operator_sizes_need_elements(op->step))
            return false;
        has_tensors |= !has_only_scalars(op->inputs) || !has_only_scalars(op->outputs);
    }
    return has_tensors;
}

typedef struct Question {
    const baton_backend *backend;
    const char *json;
    bool is_accepted;
} Question;

static void ask(void *context) {
    Question *question = context;
    question->is_accepted = question->backend->accepts(question->backend->context, question->json);
}

static bool is_accepted(const Claim *claim) {
    Question question = {.backend = &claim->accelerator->backend};
    if (!question.backend->accepts)
        return true;
    Claims claims = {&claim, 1, 1};
    question.json = subgraph_json(subgraph_new(claims, LAST(claim->ops)->outputs));
    memory_aside(ask, &question);
    return question.is_accepted;
}

static const Claim *find_claim(const Op *root, const Accelerator *accelerator) {
    EACH(i, accelerator->offers) {
        Offer offer = accelerator->offers.items[i];
        Match match = {.block = root->block};
        if (!match_root(&match, offer.pattern, root) || !keeps_order(match.ops) ||
            !is_for_backends(match.ops))
            continue;
        const Claim *claim = NEW_WITH(Claim, accelerator, offer.composite, match.ops);
        if (is_accepted(claim))
            return claim;
    }
    return NULL;
}

// From the last op back, so that a composite gets its operands before they are taken singly.
void claim_ops(Ops ops, Accelerators accelerators) {
    EACH(chooser, accelerators) {
        for (size_t i = ops.count; i-- > 0;) {
            const Claim *claim =
                ops.items[i]->claim ? NULL : find_claim(ops.items[i], accelerators.items[chooser]);
            for (size_t member = 0; claim && member < claim->ops.count; member++)
                claim->ops.items[member]->outputs.items[0]->maker->claim = claim;
        }
    }
}
