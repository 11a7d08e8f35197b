// Puts a graph's nodes in an order in which each comes after those whose outputs it uses. ONNX asks
// for such an order, but tools that edit graphs often append their nodes at the end.
#include "frontend/importer.h"

static void add_used_names(Strings *names, const Onnx__Node *node);

// The names that a nested graph takes from the graphs around it.
static void add_captured_names(Strings *names, const Onnx__Graph *graph) {
    guard_stack(NOWHERE);
    Map own = {0};
    Strings used = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        map_set(&own, graph->input[i]->name, graph);
    for (size_t i = 0; i < graph->n_initializer; i++)
        map_set(&own, graph->initializer[i]->name, graph);
    for (size_t i = 0; i < graph->n_node; i++) {
        add_used_names(&used, graph->node[i]);
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            map_set(&own, graph->node[i]->output[j], graph);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(used, graph->output[i]->name);
    EACH(i, used)
        if (map_add(&own, used.items[i]))
            PUSH(*names, used.items[i]);
}

static void add_used_names(Strings *names, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            PUSH(*names, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            add_captured_names(names, node->attribute[i]->g);
}

// A node that waits for the nodes that give the names it has left.
typedef struct Waiting {
    const Onnx__Node *node;
    Strings names;
} Waiting;

typedef struct Sorting {
    Map entered; // the nodes that are waiting or placed
    VECTOR(Waiting) stack;
} Sorting;

static void enter_node(Sorting *sorting, const Onnx__Node *node) {
    if (!node || !map_add_address(&sorting->entered, node))
        return;
    Waiting waiting = {.node = node};
    add_used_names(&waiting.names, node);
    PUSH(sorting->stack, waiting);
}

// A depth-first search, with a stack of its own since a graph may be a very long chain.
static GraphNodes sort_nodes(const Frame *frame, Onnx__Node *const *nodes, size_t count) {
    Map producers = {0};
    for (size_t i = count; i-- > 0;)
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            if (!visible_wire(frame, nodes[i]->output[j]))
                map_set(&producers, nodes[i]->output[j], nodes[i]);
    Sorting sorting = {0};
    GraphNodes sorted = {0};
    for (size_t i = 0; i < count; i++) {
        enter_node(&sorting, nodes[i]);
        while (sorting.stack.count) {
            Waiting *top = &LAST(sorting.stack);
            if (top->names.count) {
                enter_node(&sorting, map_get(&producers, POP(top->names)));
            } else {
                PUSH(sorted, top->node);
                sorting.stack.count--;
            }
        }
    }
    return sorted;
}

GraphNodes nodes_in_order(Importer *importer, Onnx__Node *const *nodes, size_t count) {
    if (!count)
        return (GraphNodes){0};
    const GraphNodes *known = map_get_address(&importer->orders, nodes);
    if (known)
        return *known;
    GraphNodes sorted = sort_nodes(importer->frame, nodes, count);
    map_set_address(&importer->orders, nodes, duplicate(&sorted, sizeof sorted));
    return sorted;
}
