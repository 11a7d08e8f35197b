// What an outside backend is given: its operators with their tensors numbered, also as JSON.
#pragma once

#include "passes/partition/claims.h"

typedef struct Subgraph {
    Claims nodes;
    Ports tensors; // the inputs, the constants, and then what the nodes make
    size_t input_count, constant_count;
    Ports outputs; // each once
    Map numbers;
} Subgraph;

// The nodes are in an order in which they can run, and they make all of `results`.
const Subgraph *subgraph_new(Claims nodes, Ports results);

// The place of a port among the tensors.
size_t subgraph_number(const Subgraph *subgraph, const Port *port);

// As docs/internals/backends.md specifies it.
const char *subgraph_json(const Subgraph *subgraph);

// A partition's subgraph, with the ports of its parameters and of the fields of its result.
typedef struct Partition {
    const Subgraph *subgraph;
    Ports parameters, results;
} Partition;

// Reads a partition back from its body, fused or not. NULL if this backend does not take all of it,
// which can happen to a partition from a compiled file of version 1.
const Partition *partition_read(const Function *function, const Accelerator *accelerator);
