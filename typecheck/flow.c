// The queue of tasks, and flows between terms.
#include "typecheck/solver.h"

void solver_start(Solver *solver, Task *task) {
    if (task->is_queued)
        return;
    task->is_queued = true;
    PUSH(solver->queue, task);
}

void solver_enqueue(Solver *solver, Tasks tasks) {
    for (size_t i = tasks.count; i-- > 0;)
        solver_start(solver, tasks.items[i]);
}

// Last in, first out: a type that contains itself then reaches the limit on depth at once, before
// it has grown wide.
void solver_run(Solver *solver) {
    while (solver->queue.count) {
        Task *task = POP(solver->queue);
        task->is_queued = false;
        task->run(solver, task);
    }
}

void solver_spend(Solver *solver, Location location) {
    guard_stack(location);
    if (--solver->budget < 0)
        fail(location, "the types here have grown past the checker's limit");
}

void term_become_like(Solver *solver, Term *unknown, const Term *model) {
    unknown->head = model->head;
    unknown->parts = unknown_terms(model->parts.count);
    EACH(i, unknown->parts) {
        unknown->parts.items[i]->depth = unknown->depth + 1;
        unknown->parts.items[i]->is_lenient = unknown->is_lenient;
    }
    if (model->head.kind == TYPE_TENSOR) {
        unknown->shape = shape_new(solver);
        unknown->shape->is_lenient = unknown->is_lenient;
    }
    solver_enqueue(solver, unknown->waiting);
    unknown->waiting = (Tasks){0};
}

static bool same_head(const Term *a, const Term *b) {
    if (a->head.kind != b->head.kind || a->parts.count != b->parts.count)
        return false;
    switch (a->head.kind) {
    case TYPE_TENSOR: return a->head.tensor.dtype == b->head.tensor.dtype;
    case TYPE_DATA: return a->head.data.declaration == b->head.data.declaration;
    case TYPE_PARAMETER: return a->head.parameter == b->head.parameter;
    case TYPE_TUPLE:
    case TYPE_FUNCTION:
    case TYPE_REF:
    case TYPE_HOLE: break;
    }
    return true;
}

static unsigned part_variance(const Term *term, size_t part) {
    Type type = term->head;
    type.parts.count = term->parts.count;
    return type_part_variance(&type, part);
}

typedef struct Flow {
    Task task;
    Term *from, *to;
    Site *site;
    bool is_exact, is_done;
} Flow;

static void run_flow(Solver *solver, Task *task);

static void start_flow(Solver *solver, Term *from, Term *to, Site *site, bool is_exact) {
    if (from == to)
        return;
    solver_spend(solver, site->location);
    solver_start(solver, &NEW_WITH(Flow, {run_flow, false}, from, to, site, is_exact, false)->task);
}

static void run_flow(Solver *solver, Task *task) {
    Flow *flow = (Flow *)task;
    Term *from = flow->from, *to = flow->to;
    if (flow->is_done)
        return;
    if (term_is_unknown(from) && term_is_unknown(to)) {
        PUSH(from->waiting, task);
        PUSH(to->waiting, task);
        return;
    }
    flow->is_done = true;
    if (from->depth > TYPE_DEPTH_LIMIT || to->depth > TYPE_DEPTH_LIMIT)
        raise_error(site_error(
            flow->site, "the type of %s would contain itself, or nest past the limit of %d levels",
            flow->site->subject, TYPE_DEPTH_LIMIT));
    if (term_is_unknown(from)) {
        from->reason = to->reason && !to->reason->inside ? to->reason : flow->site;
        term_become_like(solver, from, to);
    } else if (term_is_unknown(to)) {
        to->reason = flow->site;
        term_become_like(solver, to, from);
    }
    if (!same_head(from, to)) {
        PUSH(solver->mismatches, flow->site);
        return;
    }
    if (from->shape)
        shape_connect(solver, from->shape, to->shape, flow->site, flow->is_exact);
    for (size_t i = to->parts.count; i-- > 0;) {
        unsigned variance = part_variance(to, i);
        Term *source = (variance == VARIANCE_IN ? to : from)->parts.items[i];
        Term *target = (variance == VARIANCE_IN ? from : to)->parts.items[i];
        start_flow(solver, source, target, flow->site, flow->is_exact || variance == VARIANCE_BOTH);
    }
}

void solver_flow(Solver *solver, Site *site) {
    start_flow(solver, site->from, site->to, site, false);
}
