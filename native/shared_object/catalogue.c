#include "native/shared_object/catalogue.h"

#include "kernel/generate.h"
#include "native/jit/cache.h"
#include "native/shared_object/stamp.h"

#include <dlfcn.h>

typedef VECTOR(const PlanPattern *) Patterns;

struct Catalogue {
    Target target;
    void *library;
    Map patterns; // from `structure_name` to Patterns
};

static const char *structure_name(uint64_t key) {
    return string_format("%016llx", (unsigned long long)key);
}

uint64_t plan_structure_key(const Plan *plan) {
    uint64_t parts[] = {hash_bytes(plan->stages.items, plan->stages.count * sizeof(Stage)),
                        hash_bytes(plan->steps.items, plan->steps.count * sizeof(Step))};
    return hash_bytes(parts, sizeof parts);
}

Kernel pattern_kernel(const PlanPattern *pattern, const Plan *plan, bool is_staged,
                      const Target *target) {
    bool *is_dynamic = NEW_ARRAY(bool, plan->numbers.count);
    EACH(slot, plan->numbers)
        is_dynamic[slot] = pattern->numbers[slot] == DYNAMIC_NUMBER;
    return (is_staged ? generate_staged_kernel : generate_kernel)(plan, is_dynamic, target);
}

// The stamp changes with whatever could make the same instructions mean other machine code; see
// make/kernel_stamp.mk.
const char *kernel_symbol(const Kernel *kernel) {
    return string_format("kernel_%016llx", (unsigned long long)cache_key(kernel, KERNEL_STAMP));
}

const Catalogue *catalogue_new(Target target, void *library, const char *patterns, size_t bytes) {
    Catalogue *catalogue = NEW_WITH(Catalogue, .target = target, .library = library);
    while (bytes) {
        const PlanPattern *pattern = (const PlanPattern *)patterns;
        if (bytes < sizeof *pattern || pattern->count > (bytes - sizeof *pattern) / sizeof(int64_t))
            return NULL;
        const char *name = structure_name(pattern->structure);
        if (!map_get(&catalogue->patterns, name))
            map_set(&catalogue->patterns, name, NEW(Patterns));
        Patterns *alike = map_get(&catalogue->patterns, name);
        PUSH(*alike, pattern);
        patterns += pattern_bytes(pattern);
        bytes -= pattern_bytes(pattern);
    }
    return catalogue;
}

Target catalogue_target(const Catalogue *catalogue) { return catalogue->target; }

KernelEntry catalogue_entry(const Catalogue *catalogue, const Kernel *kernel) {
    return (KernelEntry)dlsym(catalogue->library, kernel_symbol(kernel));
}

static bool matches(const PlanPattern *pattern, const Plan *plan) {
    if (pattern->count != plan->numbers.count)
        return false;
    EACH(i, plan->numbers)
        if (pattern->numbers[i] != DYNAMIC_NUMBER && pattern->numbers[i] != plan->numbers.items[i])
            return false;
    return true;
}

// What a Jit has looked up for one pattern. The arrays are by whether the kernel is staged.
typedef struct Finding {
    const Plan *plan; // the first that matched
    bool is_known[2];
    KernelEntry entries[2];
} Finding;

static KernelEntry pattern_entry(Jit *jit, const PlanPattern *pattern, bool is_staged) {
    Finding *finding = map_get_address(&jit->findings, pattern);
    if (!finding) {
        finding = NEW_WITH(Finding, .plan = plan_copy(&jit->plan));
        map_set_address(&jit->findings, pattern, finding);
    }
    if (!plan_same_structure(finding->plan, &jit->plan))
        return NULL;
    if (!finding->is_known[is_staged]) {
        Kernel kernel = pattern_kernel(pattern, &jit->plan, is_staged, &jit->graph.target);
        finding->entries[is_staged] = catalogue_entry(jit->catalogue, &kernel);
        finding->is_known[is_staged] = true;
    }
    return finding->entries[is_staged];
}

// A staged kernel also runs on one thread, and a plain one is still better than none.
static Dispatch dispatch_to(Jit *jit, const PlanPattern *pattern) {
    const Schedule *schedule = schedule_new(jit, &jit->plan);
    KernelEntry entry = pattern_entry(jit, pattern, schedule);
    if (entry || (schedule && schedule_uses_blas(schedule)))
        return (Dispatch){entry, schedule};
    entry = pattern_entry(jit, pattern, !schedule);
    return (Dispatch){entry, schedule ? NULL : schedule_of_stages(jit, &jit->plan)};
}

Dispatch catalogue_dispatch(Jit *jit) {
    const Patterns *patterns =
        map_get(&jit->catalogue->patterns, structure_name(plan_structure_key(&jit->plan)));
    for (size_t i = 0; patterns && i < patterns->count; i++) {
        if (!matches(patterns->items[i], &jit->plan))
            continue;
        Dispatch dispatch = dispatch_to(jit, patterns->items[i]);
        if (dispatch.entry)
            return dispatch;
    }
    return (Dispatch){0};
}
