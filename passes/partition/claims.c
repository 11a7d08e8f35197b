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

Work *wiring_work(Wiring *wiring, const Expr *step) {
    if (step->kind != EXPR_OPERATOR || step->op.row->traits & TRAIT_EFFECT)
        return NULL;
    Work *work = NEW_WITH(Work, step, .outputs = new_ports(step->type));
    if (step->op.row->style == OPERANDS_TUPLE)
        work->inputs = wiring_ports(wiring, step->operands.items[0]);
    else if (step->op.row->style == OPERANDS_TENSORS)
        work->inputs = wiring_tuple(wiring, step);
    if (!work->outputs.count || (step->operands.count && !work->inputs.count))
        return NULL;
    EACH(i, work->inputs)
        work->inputs.items[i]->uses++;
    EACH(i, work->outputs)
        work->outputs.items[i]->maker = work;
    return work;
}

// ---- Matching

// The works of a match so far, operands first. Each `match_` function adds nothing if it fails.
typedef struct Match {
    const void *block;
    Works works;
} Match;

static bool match_work(Match *match, const Stencil *stencil, const Work *work);

// A tensor that something else reads too cannot vanish inside a composite.
static const Work *private_maker(const Match *match, const Port *port) {
    const Work *maker = port->maker;
    bool is_private = maker && port->uses == 1 && maker->step->type->kind == TYPE_TENSOR &&
                      maker->block == match->block && !maker->claim;
    return is_private ? maker : NULL;
}

static bool match_port(Match *match, const Stencil *stencil, const Port *port, bool may_enter) {
    switch (stencil->kind) {
    case STENCIL_ANY: return true;
    case STENCIL_CONSTANT: return port->constant;
    case STENCIL_OPERATOR: break;
    }
    const Work *maker = may_enter ? private_maker(match, port) : NULL;
    return (maker && match_work(match, stencil, maker)) ||
           (stencil->is_optional && match_port(match, stencil->operands.items[0], port, may_enter));
}

static bool match_inputs(Match *match, const Stencil *stencil, const Work *work, Ports inputs) {
    size_t count = match->works.count;
    bool may_enter = work->step->op.row->style == OPERANDS_TENSORS;
    EACH(i, stencil->operands) {
        if (!match_port(match, stencil->operands.items[i], inputs.items[i], may_enter)) {
            match->works.count = count;
            return false;
        }
    }
    PUSH(match->works, duplicate(work, sizeof *work));
    LAST(match->works)->inputs = inputs;
    return true;
}

static bool match_work(Match *match, const Stencil *stencil, const Work *work) {
    bool is_listed = false;
    EACH(i, stencil->rows)
        is_listed |= stencil->rows.items[i] == work->step->op.row;
    if (!is_listed || (stencil->operands.count && stencil->operands.count != work->inputs.count))
        return false;
    if (match_inputs(match, stencil, work, work->inputs))
        return true;
    if (scalar_op_of(work->step) != SCALAR_ADD && scalar_op_of(work->step) != SCALAR_MULTIPLY)
        return false;
    Ports swapped = {0};
    PUSH(swapped, work->inputs.items[1]);
    PUSH(swapped, work->inputs.items[0]);
    return match_inputs(match, stencil, work, swapped);
}

static bool match_root(Match *match, const Stencil *stencil, const Work *root) {
    return match_work(match, stencil, root) ||
           (stencil->is_optional && match_root(match, stencil->operands.items[0], root));
}

// ---- Claiming

// The works all run where the last one stands, so none may pass another step that may fault.
static bool keeps_order(Works works) {
    const Work *root = LAST(works);
    size_t end = root->ordered_before + root->is_ordered, first = end, count = 0;
    EACH(i, works) {
        const Work *work = works.items[i];
        count += work->is_ordered;
        if (work->is_ordered && work->ordered_before < first)
            first = work->ordered_before;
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
static bool is_for_backends(Works works) {
    bool has_tensors = false;
    EACH(i, works) {
        const Work *work = works.items[i];
        if (operator_sizes_need_elements(work->step))
            return false;
        has_tensors |= !has_only_scalars(work->inputs) || !has_only_scalars(work->outputs);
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
    question.json = subgraph_json(subgraph_new(claims, LAST(claim->works)->outputs));
    memory_aside(ask, &question);
    return question.is_accepted;
}

static const Claim *find_claim(const Work *root, const Accelerator *accelerator) {
    EACH(i, accelerator->offers) {
        Offer offer = accelerator->offers.items[i];
        Match match = {.block = root->block};
        if (!match_root(&match, offer.stencil, root) || !keeps_order(match.works) ||
            !is_for_backends(match.works))
            continue;
        const Claim *claim = NEW_WITH(Claim, accelerator, offer.composite, match.works);
        if (is_accepted(claim))
            return claim;
    }
    return NULL;
}

// From the last work back, so that a composite gets its operands before they are taken singly.
void claim_works(Works works, Accelerators accelerators) {
    EACH(chooser, accelerators) {
        for (size_t i = works.count; i-- > 0;) {
            const Claim *claim = works.items[i]->claim
                                     ? NULL
                                     : find_claim(works.items[i], accelerators.items[chooser]);
            for (size_t member = 0; claim && member < claim->works.count; member++)
                claim->works.items[member]->outputs.items[0]->maker->claim = claim;
        }
    }
}
