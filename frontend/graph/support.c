// A first look at a model: its opsets, its functions, and the operators that have no converter.
#include "frontend/importer.h"

enum { MOST_NODES_LISTED = 3 };

typedef struct Unsupported {
    const char *name;
    Strings nodes;
} Unsupported;

typedef struct SupportCheck {
    const Importer *importer;
    Map functions; // those that are called
    Map by_name;
    VECTOR(Unsupported *) unsupported;
    size_t node_count;
} SupportCheck;

static bool is_standard(const char *domain) { return !*domain || string_equal(domain, "ai.onnx"); }

const char *function_key(const char *domain, const char *name, const char *overload) {
    return string_format("%s\n%s\n%s", is_standard(domain) ? "" : domain, name, overload);
}

const Onnx__Function *called_function(const Importer *importer, const Onnx__Node *node) {
    return map_get(&importer->functions, function_key(node->domain, node->op_type, node->overload));
}

int opset_among(Onnx__Opset *const *opsets, size_t count) {
    int highest = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_standard(opsets[i]->domain))
            continue;
        if (opsets[i]->version < 1 || opsets[i]->version > NEWEST_OPSET)
            fail(NOWHERE, "opset %lld is not supported, only %d to %d",
                 (long long)opsets[i]->version, OLDEST_OPSET, NEWEST_OPSET);
        if (opsets[i]->version > highest)
            highest = (int)opsets[i]->version;
    }
    return highest;
}

const char *node_label(const Onnx__Node *node) {
    if (*node->name || !node->n_output)
        return string_format("node '%s'", node->name);
    return string_format("the node that gives '%s'", node->output[0]);
}

const char *operator_name(const Onnx__Node *node) {
    return is_standard(node->domain) ? node->op_type
                                     : string_format("%s.%s", node->domain, node->op_type);
}

static void note_unsupported(SupportCheck *check, const Onnx__Node *node) {
    const char *name = operator_name(node);
    Unsupported *entry = map_get(&check->by_name, name);
    if (!entry) {
        entry = NEW_WITH(Unsupported, .name = name);
        map_set(&check->by_name, name, entry);
        PUSH(check->unsupported, entry);
    }
    PUSH(entry->nodes, node_label(node));
}

static void check_nodes(SupportCheck *check, Onnx__Node *const *nodes, size_t count) {
    guard_stack(NOWHERE);
    check->node_count += count;
    for (size_t i = 0; i < count; i++) {
        const Onnx__Node *node = nodes[i];
        const Onnx__Function *function = called_function(check->importer, node);
        if (function && map_add_address(&check->functions, function))
            check_nodes(check, function->node, function->n_node);
        if (!function && !converter_find(operator_name(node)))
            note_unsupported(check, node);
        for (size_t j = 0; j < node->n_attribute; j++)
            if (node->attribute[j]->g)
                check_nodes(check, node->attribute[j]->g->node, node->attribute[j]->g->n_node);
    }
}

size_t require_supported(const Importer *importer) {
    SupportCheck check = {.importer = importer};
    const Onnx__Graph *graph = importer->file->model->graph;
    check_nodes(&check, graph->node, graph->n_node);
    Text list = {0};
    EACH(i, check.unsupported) {
        const Unsupported *entry = check.unsupported.items[i];
        text_format(&list, "%s%s (%s)", i ? ", " : "", entry->name,
                    strings_listed(entry->nodes, MOST_NODES_LISTED));
    }
    if (list.length)
        fail(NOWHERE, "unsupported operator%s: %s", plural(check.unsupported.count),
             text_string(&list));
    return check.node_count;
}
