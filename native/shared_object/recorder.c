#include "native/shared_object/recorder.h"

#include "native/jit/stand_in.h"
#include "native/loops/launch.h"

#include <stdlib.h>

enum {
    STRUCTURE_LIMIT = 24, // of one fused function's examples
    EXACT_LIMIT = 3,      // plans of one structure that each get a kernel of their own
    STAND_IN_SIZE = 101,  // for a `?`
};

// The plans of one structure that a fused function has had.
typedef struct Kindred {
    VECTOR(const Plan *) plans; // the first few that differ
    PlanPattern *common;        // to all of them
    bool may_be_shared;         // between threads, any of them
} Kindred;

// What is known of one fused function.
typedef struct Group {
    const Function *function;
    Lowering *lowering;
    VECTOR(Kindred) kindreds;
} Group;

struct KernelRecorder {
    Jit *jit;
    Jit *crowded; // with as many threads as there can be
    Map groups;   // by function
    Map symbols, known_patterns;
    VECTOR(const PlanPattern *) patterns;
    Inventory inventory;
    // Of the entry at hand:
    Map bindings; // from a variable to its value
    Map visited;  // definitions, and the entry's parameters
    VECTOR(const Definition *) definitions;
    VECTOR(const Expr *) calls; // of fused functions
};

KernelRecorder *recorder_new(Target target) {
    KernelRecorder *recorder = NEW_WITH(KernelRecorder, .jit = jit_for_target(JIT_ALWAYS, target),
                                        .crowded = jit_for_target(JIT_NEVER, target));
    recorder->jit->recorder = recorder;
    recorder->crowded->threading.threads = POOL_THREAD_LIMIT;
    return recorder;
}

void recorder_without_blas(KernelRecorder *recorder) {
    recorder->jit->graph.target.uses_blas = false;
}

Jit *recorder_jit(const KernelRecorder *recorder) { return recorder->jit; }

// ---- Kernels

void record_kernel(KernelRecorder *recorder, Kernel kernel) {
    const char *symbol = kernel_symbol(&kernel);
    if (map_add(&recorder->symbols, symbol))
        PUSH(recorder->inventory.kernels, (NamedKernel){symbol, kernel});
}

static PlanPattern *exact_pattern(const Plan *plan) {
    size_t bytes = plan->numbers.count * sizeof(int64_t);
    PlanPattern *pattern = allocate_data(sizeof *pattern + bytes);
    pattern->structure = plan_structure_key(plan);
    pattern->count = plan->numbers.count;
    memcpy(pattern->numbers, plan->numbers.items, bytes);
    return pattern;
}

static void want(KernelRecorder *recorder, const PlanPattern *pattern, const Plan *plan,
                 bool is_staged) {
    const Schedule *schedule = schedule_new(recorder->jit, plan);
    if (schedule && (!is_staged || !schedule_needs_kernel(schedule)))
        return;
    unsigned long long hash = hash_bytes(pattern, pattern_bytes(pattern));
    if (!map_add(&recorder->known_patterns, string_format("%llx %d", hash, is_staged)))
        return;
    if (!map_get(&recorder->known_patterns, string_format("%llx %d", hash, !is_staged)))
        PUSH(recorder->patterns, pattern);
    record_kernel(recorder, pattern_kernel(pattern, plan, is_staged, &recorder->jit->graph.target));
}

static void want_for_any_threads(KernelRecorder *recorder, const PlanPattern *pattern,
                                 const Plan *plan, bool may_be_shared) {
    want(recorder, pattern, plan, false);
    if (may_be_shared)
        want(recorder, pattern, plan, true);
}

static void want_exactly(KernelRecorder *recorder, const Plan *plan) {
    want_for_any_threads(recorder, exact_pattern(plan), plan,
                         schedule_new(recorder->crowded, plan));
}

// ---- Fused functions

static Group *group_of(KernelRecorder *recorder, const Function *function) {
    Group *group = map_get_address(&recorder->groups, function);
    if (!group) {
        group = NEW_WITH(Group, .function = function, .lowering = lowering_new(function));
        map_set_address(&recorder->groups, function, group);
    }
    return group;
}

static Plan *plan_of(KernelRecorder *recorder, const Group *group, const Value *arguments) {
    bool has_plan = jit_plan(recorder->jit, group->lowering, arguments,
                             group->function->parameters.count, false) != NULL;
    return has_plan ? &recorder->jit->plan : NULL;
}

static void add_to_kindred(KernelRecorder *recorder, Kindred *kindred, const Plan *plan) {
    kindred->may_be_shared |= schedule_new(recorder->crowded, plan) != NULL;
    EACH(slot, plan->numbers)
        if (kindred->common->numbers[slot] != plan->numbers.items[slot])
            kindred->common->numbers[slot] = DYNAMIC_NUMBER;
    EACH(i, kindred->plans)
        if (memcmp(kindred->plans.items[i]->numbers.items, plan->numbers.items,
                   plan->numbers.count * sizeof(int64_t)) == 0)
            return;
    if (kindred->plans.count <= EXACT_LIMIT)
        PUSH(kindred->plans, plan_copy(plan));
}

void record_call(KernelRecorder *recorder, const Function *function, const Value *arguments) {
    Group *group = group_of(recorder, function);
    const Plan *plan = plan_of(recorder, group, arguments);
    if (!plan)
        return;
    size_t i = 0;
    while (i < group->kindreds.count &&
           !plan_same_structure(group->kindreds.items[i].plans.items[0], plan))
        i++;
    if (i == STRUCTURE_LIMIT)
        return;
    if (i == group->kindreds.count)
        PUSH(group->kindreds, (Kindred){.common = exact_pattern(plan)});
    add_to_kindred(recorder, &group->kindreds.items[i], plan);
}

// Sizes that differ between many examples become arguments of the kernel, as they would in the JIT.
static void want_kindred(KernelRecorder *recorder, const Kindred *kindred) {
    if (kindred->plans.count > EXACT_LIMIT) {
        want_for_any_threads(recorder, kindred->common, kindred->plans.items[0],
                             kindred->may_be_shared);
        return;
    }
    EACH(i, kindred->plans)
        want_exactly(recorder, kindred->plans.items[i]);
}

// ---- What types show

// Whether a value is certain to be made during the call. Any other may be a constant, which kernels
// treat differently.
static bool is_computed(const KernelRecorder *recorder, const Expr *expr) {
    while (expr &&
           (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_FIELD || expr->kind == EXPR_CHECK)) {
        if (expr->kind == EXPR_VARIABLE && map_get_address(&recorder->visited, expr->variable))
            return true;
        expr = expr->kind == EXPR_VARIABLE ? map_get_address(&recorder->bindings, expr->variable)
                                           : expr->operands.items[0];
    }
    return expr && (expr->kind == EXPR_OPERATOR || is_fused_call(expr));
}

// How to fill in what types leave open.
typedef struct Assumption {
    int64_t size;
    bool has_constants;
} Assumption;

static Value assume(const KernelRecorder *recorder, const Expr *expr, Assumption assumption) {
    const Expr *value =
        expr->kind == EXPR_VARIABLE ? map_get_address(&recorder->bindings, expr->variable) : expr;
    if (value && value->kind == EXPR_CONSTANT)
        return value->constant;
    return stand_in(expr->type, assumption.size,
                    assumption.has_constants && !is_computed(recorder, expr));
}

// A fused call or a region that no example has met.
typedef struct Unmet {
    KernelRecorder *recorder;
    const Expr *call;
    const Region *region;
    bool has_constants;
} Unmet;

// This and `record_region_from_types` fail if a stand-in would be too large, or if there is no
// lowering.
static void record_call_from_types(void *context) {
    const Unmet *unmet = context;
    KernelRecorder *recorder = unmet->recorder;
    Exprs operands = unmet->call->operands;
    Value *arguments = NEW_ARRAY(Value, operands.count);
    for (size_t i = 1; i < operands.count; i++) {
        if (!type_is_static(operands.items[i]->type))
            return;
        arguments[i - 1] =
            assume(recorder, operands.items[i], (Assumption){STAND_IN_SIZE, unmet->has_constants});
    }
    if (plan_of(recorder, group_of(recorder, &operands.items[0]->function), arguments))
        want_exactly(recorder, &recorder->jit->plan);
}

static Values assume_all(const KernelRecorder *recorder, Variables variables,
                         Assumption assumption) {
    Values values = {0};
    EACH(i, variables)
        PUSH(values, assume(recorder, expr_variable(variables.items[i], NOWHERE), assumption));
    return values;
}

static void record_region_from_types(void *context) {
    const Unmet *unmet = context;
    KernelRecorder *recorder = unmet->recorder;
    const Region *region = unmet->region;
    Variables own = region->self ? region->expr->function.parameters : region->expr->loop.variables;
    Values variables[2], free[2];
    for (int i = 0; i < 2; i++) {
        variables[i] = assume_all(recorder, own, (Assumption){STAND_IN_SIZE + i, false});
        free[i] = assume_all(recorder, region->free,
                             (Assumption){STAND_IN_SIZE + i, unmet->has_constants});
    }
    const Blueprint *blueprint =
        translate_region(recorder->jit, region, variables[0].items, free[0].items);
    // A kernel that has a stand-in's size built in would never be used.
    if (blueprint && blueprint_fits(blueprint, variables[1].items, own.count, free[1].items))
        record_kernel(recorder, blueprint->kernel);
}

static void try_with_and_without_constants(void (*body)(void *context), Unmet unmet) {
    speculate(body, &unmet);
    unmet.has_constants = true;
    speculate(body, &unmet);
}

static void visit_definition(KernelRecorder *recorder, const Definition *definition) {
    if (map_add_address(&recorder->visited, definition))
        PUSH(recorder->definitions, definition);
}

static void visit(Expr **slot, void *context) {
    KernelRecorder *recorder = context;
    Expr *expr = *slot;
    guard_stack(expr->location);
    if (expr->kind == EXPR_GLOBAL)
        visit_definition(recorder, expr->global.definition);
    for (size_t i = 0; expr->kind == EXPR_BLOCK && i < expr->block.bindings.count; i++)
        map_set_address(&recorder->bindings, expr->block.bindings.items[i].variable,
                        expr->block.bindings.items[i].value);
    if (is_fused_call(expr) && !expr->operands.items[0]->function.backend)
        PUSH(recorder->calls, expr);
    else
        expr_each_child(expr, visit, recorder);
}

static void recorder_fused_call(KernelRecorder *recorder, const Expr *call) {
    const Group *group = group_of(recorder, &call->operands.items[0]->function);
    EACH(i, group->kindreds)
        want_kindred(recorder, &group->kindreds.items[i]);
    if (!group->kindreds.count)
        try_with_and_without_constants(record_call_from_types, (Unmet){recorder, .call = call});
}

void record_entry(KernelRecorder *recorder, const Definition *entry) {
    recorder->bindings = recorder->visited = (Map){0};
    recorder->definitions.count = recorder->calls.count = 0;
    EACH(i, entry->function->function.parameters)
        map_set_address(&recorder->visited, entry->function->function.parameters.items[i], entry);
    visit_definition(recorder, entry);
    EACH(i, recorder->definitions)
        visit((Expr **)&recorder->definitions.items[i]->function, recorder);
    EACH(i, recorder->calls)
        recorder_fused_call(recorder, recorder->calls.items[i]);
}

void record_site(KernelRecorder *recorder, const WholeSite *site) {
    const Region *region = whole_unmet_region(site);
    if (region)
        try_with_and_without_constants(record_region_from_types,
                                       (Unmet){recorder, .region = region});
}

// ---- The end

static size_t dynamic_count(const PlanPattern *pattern) {
    size_t count = 0;
    for (size_t i = 0; i < pattern->count; i++)
        count += pattern->numbers[i] == DYNAMIC_NUMBER;
    return count;
}

static int compare_patterns(const void *left, const void *right) {
    size_t a = dynamic_count(*(const PlanPattern *const *)left),
           b = dynamic_count(*(const PlanPattern *const *)right);
    return (a > b) - (a < b);
}

Inventory recorder_finish(KernelRecorder *recorder) {
    if (recorder->patterns.count)
        qsort(recorder->patterns.items, recorder->patterns.count, sizeof(void *), compare_patterns);
    EACH(i, recorder->patterns)
        text_add_bytes(&recorder->inventory.patterns, recorder->patterns.items[i],
                       pattern_bytes(recorder->patterns.items[i]));
    return recorder->inventory;
}
