// Operators and tuple fields: the constraints that wait for their arguments.
#include "typecheck/solver.h"

// The operand tensors of a call, as far as they are known.
typedef struct Operands {
    Terms tensors;
    Term *unknown;      // the first term that is in the way
    const char *misfit; // what the operator takes, if an argument is something else
} Operands;

static Operands find_operands(const Relation *relation) {
    Operands operands = {.tensors = relation->arguments};
    OperandStyle style = relation->expr->op.row->style;
    const char *wanted = style == OPERANDS_TUPLE  ? "a tuple of tensors"
                         : style == OPERANDS_LIST ? "a list of tensors"
                                                  : "tensors";
    if (style != OPERANDS_TENSORS) {
        Term *whole = relation->arguments.items[0];
        if (term_is_unknown(whole))
            return (Operands){.unknown = whole};
        if (style == OPERANDS_TUPLE ? whole->head.kind != TYPE_TUPLE : !term_is_list(whole))
            return (Operands){.misfit = wanted};
        operands.tensors = whole->parts;
    }
    EACH(i, operands.tensors) {
        Term *term = operands.tensors.items[i];
        if (!term_is_unknown(term) && !term->shape)
            return (Operands){.misfit = wanted};
        if (term_is_unknown(term) && !operands.unknown)
            operands.unknown = term;
    }
    return operands;
}

// One run of a shape rule, which sees the dimension `unknowns[i]` as the symbol `i + 1`. Those
// with one name share a symbol.
typedef struct RuleRun {
    const Expr *call;
    Inference inference;
    VECTOR(Dim) unknowns, knowns;
    Terms operands;
} RuleRun;

static Size symbol_for(RuleRun *run, const TypeParameter *name, Location origin) {
    EACH(i, run->unknowns)
        if (name && same_dimension(run->unknowns.items[i].name, name))
            return size_symbol((int64_t)i + 1);
    PUSH(run->unknowns, (Dim){SIZE_UNKNOWN, name, origin});
    return size_symbol((int64_t)run->unknowns.count);
}

// A sum that is no Size, as `n + m` and `n - 1` are not, has a symbol of its own.
static Size encode_dim(RuleRun *run, Dim dim) {
    if (dim.size >= 0) {
        PUSH(run->knowns, dim);
        return dim.size;
    }
    if (dim.name && dim.name->sum.terms.count == 1) {
        Multiple term = dim.name->sum.terms.items[0];
        Size size = size_sum(size_sum(0, dim.name->sum.constant, 1), term.factor,
                             symbol_for(run, term.name, dim.origin));
        if (size_least(size) >= 0)
            return size;
    }
    return symbol_for(run, dim.name, dim.origin);
}

// The `contents` of an Inference.
static const Tensor **encode_sizes(RuleRun *run, const Relation *relation) {
    const Tensor **contents = NEW_ARRAY(const Tensor *, relation->arguments.count);
    int rank = LAST(relation->arguments)->shape->rank;
    Tensor *sizes = tensor_new(DTYPE_INT64, rank, &(int64_t){(int64_t)relation->sizes.count});
    EACH(i, relation->sizes) {
        SizeSum sum = relation->sizes.items[i];
        ((Size *)sizes->data)[i] = sum.is_unknown ? SIZE_OPAQUE
                                   : !sum.terms.count
                                       ? size_sum(0, sum.constant, 1)
                                       : encode_dim(run, sum_as_dim(sum, relation->site->location));
    }
    contents[relation->arguments.count - 1] = sizes;
    return contents;
}

// Where a `?` that the rule made comes from: an operand of unknown rank, an operand's `?` that
// broadcasting has met, or else the operator itself. `axis` counts from the end; 0 is for the rank.
static Location origin_of_unknown(const RuleRun *run, int axis, Location call) {
    EACH(i, run->operands) {
        const Shape *shape = run->operands.items[i]->shape;
        if (shape->rank < 0)
            return shape->rank_origin;
        if (axis && axis <= shape->rank && run->call->op.row->scalar != SCALAR_NONE) {
            Dim dim = shape->dims[shape->rank - axis];
            if (dim.size < 0 && !dim.name)
                return dim.origin;
        }
    }
    return call;
}

// A multiple of a name is a sum, and a multiple of a `?` is a new `?`.
static Dim decode_dim(const RuleRun *run, Size size, int axis_from_end, Location location) {
    SizeTerms terms = size_terms(size);
    const Dim *unknown = terms.symbol ? &run->unknowns.items[terms.symbol - 1] : NULL;
    if (unknown && size == size_symbol(terms.symbol))
        return *unknown;
    if (unknown && unknown->name)
        return sum_as_dim(
            sum_add((SizeSum){.constant = terms.constant}, terms.factor, sum_of_dim(*unknown)),
            location);
    if (size < 0)
        return (Dim){SIZE_UNKNOWN, NULL, origin_of_unknown(run, axis_from_end, location)};
    EACH(i, run->knowns)
        if (run->knowns.items[i].size == size)
            return run->knowns.items[i];
    return (Dim){size, NULL, location};
}

static const Tensor *describe(RuleRun *run, const Term *term) {
    int rank = term->shape->rank < 0 ? RANK_UNKNOWN : term->shape->rank;
    int64_t *sizes = allocate_data(sizeof(int64_t) * (rank + 1));
    int64_t count = rank < 0 ? -1 : 1;
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = encode_dim(run, term->shape->dims[axis]);
        if (count < 0 || sizes[axis] < 0 || __builtin_mul_overflow(count, sizes[axis], &count))
            count = -1;
    }
    return NEW_WITH(Tensor, .dtype = term->head.tensor.dtype, .rank = rank, .count = count,
                    .shape = sizes);
}

static void apply_rule(void *context) {
    RuleRun *run = context;
    operator_infer(run->call->op.row, run->call->op.settings, &run->inference);
}

// A result that nothing has given a structure yet can simply be the term that was computed.
void relation_deliver(Solver *solver, Relation *relation, Term *computed) {
    relation->has_result = true;
    Term *result = relation->result;
    if (term_is_unknown(result) && !term_is_unknown(computed)) {
        solver_enqueue(solver, result->waiting);
        *result = *computed;
    } else {
        Site *site = duplicate(relation->site, sizeof(Site));
        site->from = computed;
        site->to = result;
        solver_flow(solver, site);
    }
}

static void take_results(Solver *solver, Relation *relation, const RuleRun *run) {
    const Inference *inference = &run->inference;
    for (size_t i = 0; i < inference->result_count; i++) {
        const Tensor *result = &inference->results[i];
        if (!relation->has_result) {
            solver_spend(solver, relation->site->location);
            PUSH(relation->outputs,
                 term_tensor(result->dtype, NEW_WITH(Shape, .is_lenient = true)));
        }
        Dim dims[RANK_LIMIT];
        Location call = relation->site->location;
        for (int axis = 0; axis < result->rank; axis++)
            dims[axis] = decode_dim(run, result->shape[axis], result->rank - axis, call);
        shape_join(solver, relation->outputs.items[i]->shape, result->rank, dims,
                   result->rank < 0 ? origin_of_unknown(run, 0, call) : call);
    }
    if (!relation->has_result)
        relation_deliver(solver, relation,
                         inference->gives_tuple ? term_compound(TYPE_TUPLE, relation->outputs)
                                                : relation->outputs.items[0]);
}

static void run_operator(Solver *solver, Task *task) {
    Relation *relation = (Relation *)task;
    const Operator *row = relation->expr->op.row;
    Operands operands = find_operands(relation);
    if (operands.misfit)
        relation->error = error_new(NOWHERE, "%s takes %s", row->name, operands.misfit);
    if (operands.unknown)
        PUSH(operands.unknown->waiting, task);
    if (operands.misfit || operands.unknown)
        return;
    if (!relation->is_reading)
        EACH(i, operands.tensors)
            PUSH(operands.tensors.items[i]->shape->readers, task);
    relation->is_reading = true;
    EACH(i, operands.tensors)
        if (!operands.tensors.items[i]->shape->is_reached)
            return;

    const Tensor **described = NEW_ARRAY(const Tensor *, operands.tensors.count);
    RuleRun run = {relation->expr,
                   {.operands = described,
                    .operand_count = operands.tensors.count,
                    .is_variadic = row->style == OPERANDS_LIST},
                   .operands = operands.tensors};
    EACH(i, operands.tensors) {
        const Tensor *constant = row->style == OPERANDS_TENSORS ? relation->constants[i] : NULL;
        described[i] = constant ? constant : describe(&run, operands.tensors.items[i]);
    }
    if (relation->sizes.count)
        run.inference.contents = encode_sizes(&run, relation);
    relation->error = speculate(apply_rule, &run);
    if (!relation->error)
        take_results(solver, relation, &run);
}

static void run_field(Solver *solver, Task *task) {
    Relation *relation = (Relation *)task;
    Term *tuple = relation->arguments.items[0];
    size_t field = relation->expr->field;
    if (term_is_unknown(tuple))
        PUSH(tuple->waiting, task);
    else if (tuple->head.kind != TYPE_TUPLE)
        relation->error = error_new(NOWHERE, "field %zu needs a tuple", field);
    else if (field >= tuple->parts.count)
        relation->error = error_new(NOWHERE, "there is no field %zu in a tuple of %zu", field,
                                    tuple->parts.count);
    else
        relation_deliver(solver, relation, tuple->parts.items[field]);
}

Relation *relation_start(Solver *solver, Relation *relation) {
    relation->result = term_unknown();
    PUSH(solver->relations, relation);
    solver_start(solver, &relation->task);
    solver_run(solver);
    return relation;
}

Relation *relate_operator(Solver *solver, Site *site, const Expr *call, Terms arguments,
                          const Tensor **constants, SizeSums sizes) {
    return relation_start(solver, NEW_WITH(Relation, {run_operator, false}, site, call, arguments,
                                           constants, .sizes = sizes));
}

Relation *relate_field(Solver *solver, Site *site, const Expr *field, Term *tuple) {
    Relation *relation = NEW_WITH(Relation, .task.run = run_field, .site = site, .expr = field);
    PUSH(relation->arguments, tuple);
    return relation_start(solver, relation);
}

static bool is_stuck(const Relation *relation) { return !relation->has_result && !relation->error; }

static bool has_failed(const Solver *solver) {
    EACH(i, solver->relations)
        if (solver->relations.items[i]->error)
            return true;
    return solver->errors.count || solver->mismatches.count;
}

// An operand that nothing decides is a tensor like the operand beside it, or else one of float32.
static void guess_operands(Solver *solver, const Relation *relation, bool needs_neighbour) {
    Operands operands = find_operands(relation);
    const Term *model = NULL;
    EACH(i, operands.tensors)
        if (!model && operands.tensors.items[i]->shape)
            model = operands.tensors.items[i];
    if (!model && needs_neighbour)
        return;
    EACH(i, operands.tensors) {
        Term *operand = operands.tensors.items[i];
        if (term_is_unknown(operand))
            term_become_like(solver, operand, model ? model : term_tensor(DTYPE_FLOAT32, NULL));
        solver_run(solver);
        if (operand->shape)
            shape_guess(solver, operand->shape);
        solver_run(solver);
    }
}

// What a walk over leaves is given has the structure of its result, or else is one of float32.
static void guess_leaves(Solver *solver, const Relation *relation, bool needs_result) {
    const Term *result = relation->result;
    bool is_model = result->shape || result->head.kind == TYPE_TUPLE;
    if (!relation->arguments.count || (needs_result && !is_model))
        return;
    term_become_like(solver, relation->arguments.items[0],
                     is_model ? result : term_tensor(DTYPE_FLOAT32, NULL));
    solver_run(solver);
}

static void guess_shapes(Solver *solver, bool parameters_only) {
    EACH(i, solver->shapes) {
        if (parameters_only && !solver->shapes.items[i]->is_lenient)
            continue;
        shape_guess(solver, solver->shapes.items[i]);
        solver_run(solver);
    }
}

// After an error, what is unknown is most likely its consequence, and a guess would only add noise.
void solver_settle(Solver *solver) {
    solver_run(solver);
    release_annotated_states(solver);
    if (has_failed(solver))
        return;
    guess_shapes(solver, true);
    for (int round = 0; round < 3; round++) {
        EACH(i, solver->relations) {
            Relation *relation = solver->relations.items[i];
            if (is_stuck(relation) && relation->expr->kind == EXPR_BLOCK && !relation->is_reading)
                guess_leaves(solver, relation, round < 2);
            if (!is_stuck(relation) || relation->expr->kind != EXPR_OPERATOR)
                continue;
            guess_operands(solver, relation, round == 0);
            if (!relation->error)
                continue;
            error_note(relation->error, NOWHERE,
                       "nothing gives the operands a type, so they were guessed; annotate them");
            return;
        }
    }
    guess_shapes(solver, false);
    if (has_failed(solver))
        return;
    EACH(i, solver->relations) {
        Relation *relation = solver->relations.items[i];
        if (!is_stuck(relation))
            continue;
        relation->error = error_new(
            NOWHERE, "cannot infer the type of %s; annotate it",
            relation->expr->kind == EXPR_FIELD ? "this tuple" : "this operator's argument");
        return;
    }
}
