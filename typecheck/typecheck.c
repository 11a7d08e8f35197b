#include "typecheck/typecheck.h"

#include "base/report.h"
#include "typecheck/checker.h"
#include "typecheck/coverage.h"

enum { BASE_BUDGET = 1000000 };

static Error *check_matches(Checker *checker) {
    Errors warnings = {0};
    EACH(i, checker->matches) {
        const Expr *match = checker->matches.items[i];
        Coverage coverage = match_coverage(match);
        if (coverage.undecided)
            PUSH(checker->solver.errors, coverage.undecided);
        if (coverage.missing && !match->match.is_partial)
            PUSH(checker->solver.errors,
                 error_new(match->location,
                           "this match has no arm for %s; add one, or write match?",
                           coverage.missing));
        EACH(arm, match->match.arms) {
            if (coverage.is_reachable[arm])
                continue;
            PUSH(warnings, error_new(match->match.arms.items[arm].pattern->location,
                                     "no value reaches this arm"));
            LAST(warnings)->is_warning = true;
        }
    }
    return chain_errors(warnings);
}

// An empty list has no item to take a shape from, so the operator is told what its type says.
static void describe_empty_result(Expr *call) {
    AttributeValue shape = {.kind = ATTRIBUTE_LIST};
    for (int axis = 0; axis == 0 || axis < call->type->tensor.rank; axis++) {
        int64_t size = axis ? call->type->tensor.dims[axis].size : 0;
        PUSH(shape.list,
             (AttributeValue){.kind = ATTRIBUTE_INTEGER, .integer = size < 0 ? 0 : size});
    }
    AttributeValue dtype = {.kind = ATTRIBUTE_STRING,
                            .string = dtype_name(call->type->tensor.dtype)};
    Attributes attributes = {0};
    PUSH(attributes, (Attribute){"empty_shape", call->location, shape});
    PUSH(attributes, (Attribute){"dtype", call->location, dtype});
    call->op.attributes = attributes;
    call->op.settings = operator_bind(call->op.row, attributes, call->location);
}

static Checker *checker_new(Scope *scope, Errors earlier) {
    return NEW_WITH(Checker, .solver = {.budget = BASE_BUDGET, .errors = earlier}, .scope = scope,
                    .module = NEW(Module));
}

typedef struct Start {
    Checker *checker;
    Definitions roots;
} Start;

static void infer_roots(void *context) {
    const Start *start = context;
    infer_definitions(start->checker, start->roots);
}

static void report(void *context) {
    Checker *checker = context;
    check_matches(checker);
    solver_report(&checker->solver);
}

// A type that passes a limit ends the checking of its definition. Others that meet the limit most
// likely do so with the same type, so only the first is reported.
static Checker *start_checking(Checker *checker, Definitions roots) {
    Error *fatal = speculate(infer_roots, &(Start){checker, roots});
    if (!fatal)
        return checker;
    if (!fatal->location.source)
        raise_error(fatal);
    PUSH(checker->solver.errors, fatal);
    for (int tries = 0; fatal && tries < REPORT_LIMIT; tries++) {
        checker->solver.queue.count = 0;
        checker->unit = NULL;
        fatal = speculate(infer_roots, &(Start){checker, roots});
    }
    speculate(report, checker);
    raise_error(chain_errors(checker->solver.errors));
}

static void write_types(void *context) {
    Checker *checker = context;
    EACH(i, checker->pending_types) {
        PendingType pending = checker->pending_types.items[i];
        *pending.slot = term_to_type(&checker->solver, pending.term, pending.location);
    }
}

static Module *finish_checking(Checker *checker, Error **warnings) {
    Solver *solver = &checker->solver;
    solver_settle(solver);
    solver_report(solver);
    Error *unreachable = check_matches(checker);
    if (solver->errors.count)
        raise_error(chain_errors(solver->errors));
    if (warnings)
        *warnings = unreachable;

    solver->is_solved = true;
    write_types(checker);
    EACH(i, checker->list_operators)
        describe_empty_result(checker->list_operators.items[i]);
    insert_checks(checker);
    return checker->module;
}

Module *check_definitions(Scope *scope, Definitions roots, Error **warnings) {
    return check_despite((Errors){0}, scope, roots, warnings);
}

Module *check_despite(Errors earlier, Scope *scope, Definitions roots, Error **warnings) {
    return finish_checking(start_checking(checker_new(scope, earlier), roots), warnings);
}

typedef struct Finish {
    Checker *checker;
    Error **warnings;
} Finish;

static void try_finishing(void *context) {
    const Finish *finish = context;
    finish_checking(finish->checker, finish->warnings);
}

Module *check_leniently(Errors earlier, Scope *scope, Definitions roots, Error **problems) {
    Checker *checker = start_checking(checker_new(scope, earlier), roots);
    Error *errors = speculate(try_finishing, &(Finish){checker, problems});
    if (errors) {
        *problems = errors;
        speculate(write_types, checker);
    }
    return checker->module;
}

Verdict check_alone(Scope *scope, const Definition *root, bool should_keep) {
    Verdict verdict = {.checked = scope_kept(scope, root)};
    if (verdict.checked) {
        verdict.type = verdict.checked->function->type;
        return verdict;
    }
    Definitions roots = {(Definition **)&root, 1, 1};
    Checker *checker = checker_new(scope, (Errors){0});
    checker->is_shallow = !has_annotated_parameters(&root->function->function);
    start_checking(checker, roots);
    if (checker->has_skipped && !unfinished_signature(checker, root))
        checker = start_checking(checker_new(scope, (Errors){0}), roots);
    Solver *solver = &checker->solver;
    Term *unfinished = unfinished_signature(checker, root);
    if (unfinished) {
        solver_run(solver);
        solver_report(solver);
        if (solver->errors.count)
            raise_error(chain_errors(solver->errors));
        verdict.type = term_to_type(solver, unfinished, root->location);
        return verdict;
    }
    verdict.checked = finish_checking(checker, &verdict.warnings)->definitions.items[0];
    verdict.type = verdict.checked->function->type;
    if (should_keep)
        keep_finished(checker, root);
    return verdict;
}

Module *check_module(const Module *parsed, Error **warnings) {
    Scope *scope = scope_new();
    const Module *own = scope_declare(scope, parsed);
    Module *checked = check_definitions(scope, own->definitions, warnings);
    checked->types = own->types;
    return checked;
}
