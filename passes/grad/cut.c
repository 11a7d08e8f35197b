// Chooses what a loop's tape holds. The backward code needs some forward values, and may compute
// again any that a cheap step made. So the tape is a set of variables that every path passes, from
// a needed variable through cheap steps to a variable that is not cheap: a minimum cut, by bytes.
// Of equal cuts it is the one nearest to the needed values, which leaves least to compute again.
#include "ops/lower.h"
#include "passes/grad/reverser.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"

enum {
    VARIABLE_LIMIT = 4000, // beyond it, no step counts as cheap
    ASSUMED_SIZE = 64,     // of a `?`
    BOX_BYTES = 1 << 30,   // of a list or of data, which a native loop cannot put in a table
};

static const double UNLIMITED = 1e300;

static double bytes_of(const Type *type) {
    double bytes = type->kind == TYPE_TUPLE ? 0 : BOX_BYTES;
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->parts.count; i++)
        bytes += bytes_of(type->parts.items[i]);
    if (type->kind != TYPE_TENSOR)
        return bytes + 1;
    bytes = (double)type_known_count(type) * (double)dtype_size(type->tensor.dtype);
    for (int axis = 0; axis < type->tensor.rank; axis++)
        bytes *= type->tensor.dims[axis].size < 0 ? ASSUMED_SIZE : 1;
    return bytes * (type->tensor.rank == RANK_UNKNOWN ? ASSUMED_SIZE * ASSUMED_SIZE : 1);
}

// A write would have to copy, and so would a join that grew its operand in place.
static bool is_cheap(const Expr *step) {
    if (!step || step->kind != EXPR_OPERATOR)
        return step && (is_atom(step) || is_repeatable(step));
    const Operator *row = step->op.row;
    return is_repeatable(step) && !row->terms && !row->update &&
           (operator_has_lowering(step) ||
            has_trait(step, TRAIT_SELECTION | TRAIT_RESHAPE | TRAIT_MEASURE) ||
            is_operator(step, "list.nth"));
}

// Each variable is two vertices, with an edge of its bytes between them.
typedef struct Vertex {
    VECTOR(struct Edge *) edges;
    struct Edge *reached_by;
} Vertex;

typedef struct Edge {
    Vertex *to;
    double room;
    struct Edge *opposite;
} Edge;

typedef struct Network {
    Variables variables;
    Map vertices; // from a Variable to its two
    VECTOR(Vertex *) reached;
    Vertex source, sink;
} Network;

static void connect(Vertex *from, Vertex *to, double room) {
    Edge *edge = NEW_WITH(Edge, to, room, NEW_WITH(Edge, .to = from));
    edge->opposite->opposite = edge;
    PUSH(from->edges, edge);
    PUSH(to->edges, edge->opposite);
}

static Vertex *vertices_of(Network *network, Variable *variable) {
    Vertex *pair = map_get_address(&network->vertices, variable);
    if (!pair) {
        map_set_address(&network->vertices, variable, pair = NEW_ARRAY(Vertex, 2));
        PUSH(network->variables, variable);
        connect(&pair[0], &pair[1], bytes_of(variable->type));
    }
    return pair;
}

// Searches breadth first for a path with room, and fills it. Returns false if there is none.
static bool augment(Network *network) {
    while (network->reached.count)
        POP(network->reached)->reached_by = NULL;
    PUSH(network->reached, &network->source);
    for (size_t i = 0; i < network->reached.count && !network->sink.reached_by; i++) {
        EACH(j, network->reached.items[i]->edges) {
            Edge *edge = network->reached.items[i]->edges.items[j];
            if (edge->room > 0 && !edge->to->reached_by && edge->to != &network->source) {
                edge->to->reached_by = edge;
                PUSH(network->reached, edge->to);
            }
        }
    }
    double flow = UNLIMITED;
    for (const Edge *edge = network->sink.reached_by; edge; edge = edge->opposite->to->reached_by)
        flow = edge->room < flow ? edge->room : flow;
    for (Edge *edge = network->sink.reached_by; edge; edge = edge->opposite->to->reached_by) {
        edge->room -= flow;
        edge->opposite->room += flow;
    }
    return network->sink.reached_by;
}

Variables cheapest_cut(const Reverser *self, const Map *frame, const Map *known, Variables needed) {
    Network network = {0};
    EACH(i, needed)
        connect(&network.source, vertices_of(&network, needed.items[i]), UNLIMITED);
    EACH(i, network.variables) {
        if (map_get_address(known, network.variables.items[i]))
            continue;
        Vertex *out = vertices_of(&network, network.variables.items[i]) + 1;
        Expr *step = map_get_address(&self->steps, network.variables.items[i]);
        if (i >= VARIABLE_LIMIT || !is_cheap(step)) {
            connect(out, &network.sink, UNLIMITED);
            continue;
        }
        Exprs operands = is_atom(step) ? (Exprs){&step, 1, 1} : step->operands;
        EACH(j, operands)
            if (entry_for(frame, operands.items[j]))
                connect(out, vertices_of(&network, operands.items[j]->variable), UNLIMITED);
    }
    while (augment(&network))
        continue;
    Variables cut = {0};
    EACH(i, network.variables) {
        const Vertex *pair = vertices_of(&network, network.variables.items[i]);
        if (pair[0].reached_by && !pair[1].reached_by)
            PUSH(cut, network.variables.items[i]);
    }
    return cut;
}
