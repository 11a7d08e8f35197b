// Shapes, their joins, and the edges that carry them.
//
// Sizes and ranks form a lattice. A join only moves up it: from a number or a name, through a
// clash of two numbers, to `?`.
#include "typecheck/solver.h"

#include "base/map.h"

Shape *shape_new(Solver *solver) {
    PUSH(solver->shapes, NEW(Shape));
    return LAST(solver->shapes);
}

static void set_shape(Solver *solver, Shape *shape, int rank, const Dim *dims) {
    shape->is_reached = true;
    shape->rank = rank;
    shape->dims = rank > 0 ? duplicate(dims, rank * sizeof(Dim)) : NULL;
    solver_enqueue(solver, shape->readers);
}

Shape *shape_fixed(Solver *solver, int rank, const Dim *dims) {
    Shape *shape = NEW_WITH(Shape, .is_fixed = true);
    set_shape(solver, shape, rank, dims);
    return shape;
}

bool shape_has_clash(const Shape *shape) {
    for (int axis = 0; shape->is_reached && axis < shape->rank; axis++)
        if (shape->dims[axis].size == SIZE_CLASH)
            return true;
    return shape->rank == RANK_CLASH;
}

static bool same_dim(Dim a, Dim b) { return a.size == b.size && same_dimension(a.name, b.name); }
static bool is_plain_unknown(Dim dim) { return dim.size == SIZE_UNKNOWN && !dim.name; }

static Dim join_dims(Dim old, Dim new, bool is_lenient, Location location) {
    if (same_dim(old, new) || is_plain_unknown(old))
        return old;
    if (is_plain_unknown(new))
        return new;
    if (old.name || new.name || (is_lenient && old.size >= 0 && new.size >= 0))
        return (Dim){SIZE_UNKNOWN, NULL, location};
    return (Dim){SIZE_CLASH, NULL, location};
}

static int join_ranks(int old, int new, bool is_lenient) {
    if (old == new)
        return old;
    if (old == RANK_UNKNOWN || new == RANK_UNKNOWN || (is_lenient && old >= 0 && new >= 0))
        return RANK_UNKNOWN;
    return RANK_CLASH;
}

void shape_join(Solver *solver, Shape *shape, int rank, const Dim *dims, Location location) {
    if (!shape->is_reached || shape->rank >= 0)
        shape->rank_origin = location;
    if (!shape->is_reached) {
        set_shape(solver, shape, rank, dims);
        return;
    }
    int joined_rank = join_ranks(shape->rank, rank, shape->is_lenient);
    bool is_changed = joined_rank != shape->rank;
    Dim joined[RANK_LIMIT];
    for (int axis = 0; axis < joined_rank; axis++) {
        joined[axis] = join_dims(shape->dims[axis], dims[axis], shape->is_lenient, location);
        is_changed |= !same_dim(joined[axis], shape->dims[axis]);
    }
    if (is_changed)
        set_shape(solver, shape, joined_rank, joined);
}

// A number is more precise than a name, and that than `?`. A named dimension takes the most precise
// size that flows in, and a run-time check makes the others agree with it.
static int precision(Dim dim) { return dim.size >= 0 ? 2 : dim.name != NULL; }

// NULL for a name that belongs to a function further out.
static const DimVariable *variable_named(const Shape *shape, const TypeParameter *name) {
    EACH(i, shape->variables)
        if (shape->variables.items[i]->name == name)
            return shape->variables.items[i];
    return NULL;
}

static Dim fill_dim(const Shape *shape, Dim written) {
    const DimVariable *whole = variable_named(shape, written.name);
    if (whole || !written.name || !written.name->sum.terms.count)
        return whole ? whole->value : written;
    SizeSum sum = {.constant = written.name->sum.constant};
    EACH(i, written.name->sum.terms) {
        Multiple term = written.name->sum.terms.items[i];
        const DimVariable *variable = variable_named(shape, term.name);
        sum = sum_add(sum, term.factor,
                      variable ? sum_of_dim(variable->value) : sum_of_name(term.name));
    }
    return sum_as_dim(sum, written.origin);
}

static void fill_pattern(Solver *solver, Shape *shape) {
    EACH(i, shape->variables)
        if (!shape->variables.items[i]->is_known)
            return;
    Dim dims[RANK_LIMIT];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = fill_dim(shape, shape->pattern[axis]);
    set_shape(solver, shape, shape->rank, dims);
}

static void set_variable(Solver *solver, DimVariable *variable, Dim value) {
    if (variable->is_known && same_dim(variable->value, value))
        return;
    variable->is_known = true;
    variable->value = value;
    EACH(i, variable->shapes)
        fill_pattern(solver, variable->shapes.items[i]);
}

typedef struct Candidate {
    Dim value;
    int merit; // 0 for none
} Candidate;

// Looks at all that flows into `shape` where its pattern has the name. Of two sizes that say as
// much, one that is the name alone is better than one that is a sum.
static void find_best_size(const Shape *shape, const TypeParameter *name, Candidate *best) {
    EACH(i, shape->in) {
        const Shape *source = shape->in.items[i]->from;
        for (int axis = 0; source->is_reached && axis < shape->rank; axis++) {
            const TypeParameter *written = shape->pattern[axis].name;
            if (!dimension_mentions(written, name))
                continue;
            Dim dim = {SIZE_UNKNOWN, NULL,
                       source->rank < 0 ? source->rank_origin : shape->in.items[i]->site->location};
            if (source->rank == shape->rank && source->dims[axis].size != SIZE_CLASH)
                dim = source->dims[axis];
            if (written != name)
                dim = sum_as_dim(sum_solve(written->sum, sum_of_dim(dim)), dim.origin);
            int merit = 1 + 2 * precision(dim) + (written == name);
            if (merit > best->merit)
                *best = (Candidate){dim, merit};
        }
    }
}

static void update_variables(Solver *solver, const Shape *shape) {
    EACH(i, shape->variables) {
        DimVariable *variable = shape->variables.items[i];
        Candidate best = {0};
        EACH(j, variable->shapes)
            find_best_size(variable->shapes.items[j], variable->name, &best);
        if (best.merit)
            set_variable(solver, variable, best.value);
    }
}

Shape *shape_from_pattern(Solver *solver, const Shape *model, DimVariables variables) {
    Shape *shape = shape_new(solver);
    *shape = (Shape){.is_fixed = true, .rank = model->rank, .pattern = model->dims};
    EACH(i, variables) {
        bool is_mentioned = false;
        for (int axis = 0; axis < model->rank; axis++)
            is_mentioned |= dimension_mentions(model->dims[axis].name, variables.items[i]->name);
        if (!is_mentioned)
            continue;
        PUSH(shape->variables, variables.items[i]);
        PUSH(variables.items[i]->shapes, shape);
    }
    return shape;
}

const Shape *edge_changes_rank(const Edge *edge) {
    if (!edge->site->is_carried || edge->may_change_rank || !edge->from->is_reached ||
        edge->from->rank < 0)
        return NULL;
    EACH(i, edge->to->in) {
        const Edge *entry = edge->to->in.items[i];
        if (!entry->site->is_carried && entry->from->is_reached && entry->from->rank > 0 &&
            entry->from->rank != edge->from->rank)
            return entry->from;
    }
    return NULL;
}

static bool flows_to_any_rank(const Shape *shape) {
    Map seen = {0};
    VECTOR(const Shape *) reached = {0};
    PUSH(reached, shape);
    EACH(i, reached) {
        if (reached.items[i]->is_fixed && reached.items[i]->rank == RANK_UNKNOWN)
            return true;
        EACH(j, reached.items[i]->out) {
            Shape *next = reached.items[i]->out.items[j]->to;
            if (map_add_address(&seen, next))
                PUSH(reached, next);
        }
    }
    return false;
}

void release_annotated_states(Solver *solver) {
    EACH(i, solver->edges) {
        Edge *edge = solver->edges.items[i];
        if (!edge_changes_rank(edge) || !flows_to_any_rank(edge->to))
            continue;
        edge->may_change_rank = true;
        solver_start(solver, &edge->task);
        solver_run(solver);
    }
}

static void run_edge(Solver *solver, Task *task) {
    Edge *edge = (Edge *)task;
    Shape *from = edge->from, *to = edge->to;
    if (!from->is_reached || edge_changes_rank(edge))
        return;
    if (to->is_fixed) {
        update_variables(solver, to);
    } else if (edge->is_exact && from->is_fixed) {
        to->is_fixed = true;
        to->rank_origin = from->rank_origin;
        set_shape(solver, to, from->rank, from->dims);
    } else {
        Shape before = *to;
        shape_join(solver, to, from->rank, from->dims,
                   from->rank < 0 ? from->rank_origin : edge->site->location);
        if (shape_has_clash(to) && !shape_has_clash(&before) && !shape_has_clash(from)) {
            to->clashing_edge = edge;
            to->before_clash = duplicate(&before, sizeof before);
        }
    }
}

static void add_edge(Solver *solver, Shape *from, Shape *to, Site *site, bool is_exact) {
    Edge *edge = NEW_WITH(Edge, {run_edge, false}, from, to, site, is_exact, false);
    PUSH(solver->edges, edge);
    PUSH(from->out, edge);
    PUSH(to->in, edge);
    PUSH(from->readers, &edge->task);
    solver_start(solver, &edge->task);
}

void shape_connect(Solver *solver, Shape *from, Shape *to, Site *site, bool is_exact) {
    if (from == to)
        return;
    add_edge(solver, from, to, site, is_exact);
    if (is_exact)
        add_edge(solver, to, from, site, is_exact);
}

static void add_hint(const Shape *target, int *rank, Dim *dims) {
    const Dim *wanted = target->is_reached ? target->dims : target->pattern;
    if (target->rank < 0 || (*rank >= 0 && *rank != target->rank))
        return;
    for (int axis = 0; axis < target->rank; axis++) {
        Dim dim = wanted[axis];
        if (dim.size == SIZE_CLASH || (dim.name && !target->is_reached))
            dim = (Dim){SIZE_UNKNOWN, NULL, dim.origin};
        if (*rank < 0 || precision(dim) > precision(dims[axis]))
            dims[axis] = dim;
    }
    *rank = target->rank;
}

void shape_guess(Solver *solver, Shape *shape) {
    if (shape->is_reached)
        return;
    EACH(i, shape->variables) {
        DimVariable *variable = shape->variables.items[i];
        if (!variable->is_known)
            set_variable(solver, variable, (Dim){SIZE_UNKNOWN, NULL, variable->name->location});
    }
    if (shape->is_reached)
        return;
    // Looks downstream for the sizes that uses ask for. The guess then reaches every shape that was
    // visited, so `is_searched` never needs clearing.
    int rank = RANK_UNKNOWN;
    Dim dims[RANK_LIMIT];
    VECTOR(const Shape *) pending = {0};
    PUSH(pending, shape);
    while (pending.count) {
        const Shape *source = POP(pending);
        EACH(i, source->out) {
            Shape *target = source->out.items[i]->to;
            if (target->is_reached || target->pattern)
                add_hint(target, &rank, dims);
            else if (!target->is_searched)
                PUSH(pending, target);
            target->is_searched = true;
        }
    }
    set_shape(solver, shape, rank, dims);
}
