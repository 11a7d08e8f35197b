// Wraps the operators that an outside backend takes in as few functions as there can be without a
// cycle. With a backend that takes nn.dense and add:
//
//     %0 = nn.dense(%x, W);           %1 = tanh(%x);
//     %1 = tanh(%x);           =>     %3 = fn (%a, %b, Primitive=1, Compiler="mine") {
//     add(%0, %1)                       %0 = nn.dense(%a, W);
//                                       %2 = add(%0, %b);
//                                       (%2,)
//                                     }(%x, %1);
//                                     %3.0
//
// Each block is a graph of its own, whose vertices are its steps and composites. Besides the flow
// of values, a chain links the steps that have an effect or may fault, so those keep their order.
#include "passes/fuse/group.h"
#include "passes/partition/claims.h"
#include "passes/partition/regions.h"
#include "passes/transforms.h"
#include "passes/tree/effects.h"
#include "passes/tree/uses.h"

typedef struct Block Block;

// A binding of a block.
typedef struct Entry {
    Binding binding;
    Block *block;
    bool is_ordered;
    const Op *op;                   // or NULL
    const Accelerator *accelerator; // that runs it, or NULL
    Vertex *vertex;
    size_t uses, uses_inside; // of its variable; the latter by its own partition
    size_t drawn_in;          // how many operators have taken a copy of its tuple
} Entry;

typedef VECTOR(Entry *) Entries;

struct Block {
    Entries entries;
    Vertex *current; // of the binding that is being walked; NULL for the result
};

typedef struct Partitioner {
    Accelerators accelerators;
    Map uses;    // as they were before the pass
    Map entries; // by Variable
    Wiring wiring;
} Partitioner;

static Entry *entry_of(const Partitioner *self, const Expr *atom) {
    return entry_for(&self->entries, atom);
}

// ---- What the backends take

static bool must_keep_order(const Expr *step) {
    if (is_atom(step) || step->kind == EXPR_FUNCTION)
        return false;
    return !is_repeatable(step) || may_fault(step);
}

static void enter_bindings(Partitioner *self, Block *block, Bindings bindings) {
    Ops ops = {0};
    size_t ordered = 0;
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        Op *op = wiring_op(&self->wiring, binding.value);
        Entry *entry = NEW_WITH(Entry, binding, block, must_keep_order(binding.value), .op = op);
        map_set_address(&self->entries, binding.variable, entry);
        PUSH(block->entries, entry);
        if (binding.value->kind == EXPR_TUPLE)
            wiring_bind(&self->wiring, binding.variable,
                        wiring_tuple(&self->wiring, binding.value));
        if (op) {
            op->block = block;
            op->is_ordered = entry->is_ordered;
            op->ordered_before = ordered;
            wiring_bind(&self->wiring, binding.variable, op->outputs);
            PUSH(ops, op);
        }
        ordered += entry->is_ordered;
    }
    // Not only this block's operators use them.
    EACH(i, bindings)
        if (block->entries.items[i]->op)
            block->entries.items[i]->op->outputs.items[0]->uses =
                use_count(&self->uses, bindings.items[i].variable);
    claim_ops(ops, self->accelerators);
}

// A composite's ops share a vertex, and so does an operator with the fields of its result.
static void make_vertex(Partitioner *self, Entry *entry, Map *composites) {
    Expr *step = entry->binding.value;
    const Claim *claim = entry->op ? entry->op->claim : NULL;
    const Entry *tuple = step->operands.count ? entry_of(self, step->operands.items[0]) : NULL;
    if (claim) {
        entry->accelerator = claim->accelerator;
        if (!map_get_address(composites, claim))
            map_set_address(composites, claim, vertex_new(claim->accelerator));
        entry->vertex = map_get_address(composites, claim);
    } else if (step->kind == EXPR_FIELD && tuple && tuple->block == entry->block &&
               tuple->accelerator) {
        entry->accelerator = tuple->accelerator;
        entry->vertex = tuple->vertex;
    } else {
        entry->vertex = vertex_new(NULL);
    }
}

// A partition takes tensors, so an operator's tuple of them is made inside it.
static void draw_in_tuple(Partitioner *self, const Entry *entry) {
    Expr *step = entry->binding.value;
    if (!entry->accelerator || !entry->op || step->op.row->style != OPERANDS_TUPLE)
        return;
    Entry *tuple = entry_of(self, step->operands.items[0]);
    step->operands.items[0] = tuple_step(tuple->binding.value->operands, step->location);
    tuple->drawn_in++;
}

static bool is_drawn_in(const Partitioner *self, const Entry *entry) {
    return entry->drawn_in && entry->drawn_in == use_count(&self->uses, entry->binding.variable);
}

// ---- The graph

static Expr *partition_body(Partitioner *self, Expr *body);

// A use in a nested body counts as one by the step that holds it in the variable's own block.
static void walk(Expr **slot, void *self) {
    Entry *used = entry_of(self, *slot);
    if (used) {
        used->uses++;
        if (used->block->current)
            vertex_link(used->vertex, used->block->current);
    } else if ((*slot)->kind == EXPR_BLOCK || (*slot)->kind == EXPR_OPERATOR) {
        *slot = partition_body(self, *slot);
    } else {
        expr_each_child(*slot, walk, self);
    }
}

// A composite stands where its last op does.
static bool has_own_vertex(const Entry *entry) {
    if (!entry->accelerator)
        return true;
    return entry->op && LAST(entry->op->claim->ops)->step == entry->op->step;
}

static Vertices link_entries(Partitioner *self, Block *block) {
    Vertices vertices = {0};
    Vertex *last_ordered = NULL;
    EACH(i, block->entries) {
        const Entry *entry = block->entries.items[i];
        if (has_own_vertex(entry))
            PUSH(vertices, entry->vertex);
        if (is_drawn_in(self, entry))
            continue;
        block->current = entry->vertex;
        if (is_atom(entry->binding.value))
            walk((Expr **)&entry->binding.value, self);
        else
            expr_each_child(entry->binding.value, walk, self);
        if (entry->is_ordered && last_ordered)
            vertex_link(last_ordered, entry->vertex);
        if (entry->is_ordered)
            last_ordered = entry->vertex;
    }
    block->current = NULL;
    return vertices;
}

// ---- The calls

static void append_partition(Partitioner *self, Bindings *output, Entries members) {
    const Entry *first = members.items[0];
    EACH(member, members) {
        Exprs atoms = step_atoms(members.items[member]->binding.value);
        EACH(i, atoms) {
            Entry *used = entry_of(self, atoms.items[i]);
            if (used && used->block == first->block &&
                vertex_region(used->vertex) == vertex_region(first->vertex))
                used->uses_inside++;
        }
    }
    Group *group = group_new(first->accelerator->backend.name);
    EACH(i, members)
        group_add(group, members.items[i]->binding,
                  members.items[i]->uses > members.items[i]->uses_inside);
    group_append_call(group, output);
}

static Bindings arrange(Partitioner *self, const Block *block, size_t region_count) {
    Entries *regions = NEW_ARRAY(Entries, region_count);
    EACH(i, block->entries)
        PUSH(regions[vertex_region(block->entries.items[i]->vertex)], block->entries.items[i]);
    Bindings output = {0};
    for (size_t i = 0; i < region_count; i++) {
        const Entry *first = regions[i].items[0];
        if (first->accelerator)
            append_partition(self, &output, regions[i]);
        else if (!is_drawn_in(self, first))
            PUSH(output, first->binding);
    }
    return output;
}

static Expr *partition_body(Partitioner *self, Expr *body) {
    Bindings bindings = body_bindings(body);
    Expr *result = body_result(body);
    bool is_bound = result->kind == EXPR_OPERATOR;
    if (is_bound)
        result = bind_value(&bindings, result);
    Block *block = NEW(Block);
    enter_bindings(self, block, bindings);
    Map composites = {0};
    EACH(i, block->entries) {
        make_vertex(self, block->entries.items[i], &composites);
        draw_in_tuple(self, block->entries.items[i]);
    }
    Vertices vertices = link_entries(self, block);
    walk(&result, self);
    Bindings output = arrange(self, block, find_regions(vertices));
    if (is_bound && output.count && LAST(output).variable == result->variable)
        result = POP(output).value;
    return expr_block(output, result);
}

bool partition_module(Module *module) {
    if (!module->accelerators || !module->accelerators->count)
        return false;
    EACH(i, module->definitions) {
        Partitioner self = {.accelerators = *module->accelerators};
        tally_uses(&self.uses, module->definitions.items[i]->function);
        walk(&module->definitions.items[i]->function, &self);
    }
    return true;
}
