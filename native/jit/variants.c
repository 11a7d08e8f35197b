// A site's specialised kernels: which one serves a plan, and when another is worth compiling.
#include "kernel/generate.h"
#include "native/jit/site.h"
#include "native/shared_object/catalogue.h"

// In nanoseconds that compiled code would have saved. In a hot program, a site orders a kernel once
// it has lost the first amount, or has been called again and again. The second spaces the orders
// out, as each takes the caller a moment.
#define WORTH_AN_ORDER 2e5
#define BETWEEN_ORDERS 5e4

enum {
    REGULAR_CALLS = 8,  // that is "again and again"
    VARIANT_LIMIT = 24, // kernels of one site
    EXACT_LIMIT = 12, // kernels of one site, past which no shape gets one that another could serve
    SPECIALISED_LIMIT = 3, // kernels of one structure with constant numbers
};

static bool serves(const Variant *variant, const Plan *plan) {
    if (!plan_same_structure(variant->plan, plan))
        return false;
    EACH(i, plan->numbers)
        if (!variant->is_dynamic[i] && variant->plan->numbers.items[i] != plan->numbers.items[i])
            return false;
    return true;
}

static bool is_exact(const Variant *variant) {
    return !memchr(variant->is_dynamic, true, variant->plan->numbers.count);
}

// One without dynamic numbers, or else the earliest, which is the most specialised.
static Variant *find_variant(const FusedSite *site, const Plan *plan) {
    Variant *found = NULL;
    EACH(i, site->variants) {
        Variant *variant = &site->variants.items[i];
        bool is_better = !found || (is_exact(variant) && (variant->plain || variant->staged));
        if (is_better && serves(variant, plan))
            found = variant;
    }
    return found;
}

// Which numbers a new kernel takes as arguments: those that differ from an earlier kernel's, such
// as a batch size that was 4 and is now 7. After SPECIALISED_LIMIT kernels, all of them.
static bool *choose_dynamic_numbers(const FusedSite *site, const Plan *plan) {
    bool *is_dynamic = NEW_ARRAY(bool, plan->numbers.count);
    int earlier = 0;
    EACH(i, site->variants) {
        const Plan *other = site->variants.items[i].plan;
        if (!plan_same_structure(other, plan))
            continue;
        earlier++;
        EACH(slot, plan->numbers)
            is_dynamic[slot] |= earlier == SPECIALISED_LIMIT ||
                                other->numbers.items[slot] != plan->numbers.items[slot];
    }
    return is_dynamic;
}

static KernelEntry *entry_of(Variant *variant, bool is_staged) {
    return is_staged ? &variant->staged : &variant->plain;
}

// NULL if none serves the plan, and the site has all that it may have.
static Variant *variant_for(FusedSite *site, const Plan *plan, bool wants_exact) {
    Variant *variant = wants_exact ? NULL : find_variant(site, plan);
    if (variant || site->variants.count == VARIANT_LIMIT)
        return variant;
    bool *is_dynamic =
        wants_exact ? NEW_ARRAY(bool, plan->numbers.count) : choose_dynamic_numbers(site, plan);
    PUSH(site->variants, (Variant){plan_copy(plan), is_dynamic, NULL, NULL});
    return &LAST(site->variants);
}

// All that a kernel is generated from.
typedef struct Recipe {
    Variant variant;
    bool is_staged;
    Target target;
} Recipe;

static Kernel generate_from(const void *context) {
    const Recipe *recipe = context;
    return (recipe->is_staged ? generate_staged_kernel : generate_kernel)(
        recipe->variant.plan, recipe->variant.is_dynamic, &recipe->target);
}

static uint64_t recipe_key(const Recipe *recipe) {
    const Plan *plan = recipe->variant.plan;
    uint64_t key = plan_structure_key(plan) + recipe->is_staged;
    EACH(slot, plan->numbers) {
        int64_t number =
            recipe->variant.is_dynamic[slot] ? DYNAMIC_NUMBER : plan->numbers.items[slot];
        key = hash_bytes((uint64_t[]){key, (uint64_t)number}, 2 * sizeof key);
    }
    return key;
}

static void add_kernel(FusedSite *site, Variant *variant, bool is_staged, KernelEntry entry) {
    *entry_of(variant, is_staged) = entry;
    if (entry)
        PUSH(site->kernels, jit_compilations(site->jit) - 1);
    else if (!site->jit->recorder)
        site->may_compile = false;
}

typedef struct Compilation {
    FusedSite *site;
    bool is_staged;
} Compilation;

static void compile_plan(void *context) {
    const Compilation *self = context;
    Jit *jit = self->site->jit;
    Variant *variant = variant_for(self->site, &jit->plan, false);
    if (!variant || *entry_of(variant, self->is_staged))
        return;
    Kernel kernel = generate_from(&(Recipe){*variant, self->is_staged, jit->graph.target});
    add_kernel(self->site, variant, self->is_staged, jit_compile(jit, kernel));
}

bool could_be_exact(const FusedSite *site) {
    const Variant *variant = find_variant(site, &site->jit->plan);
    return variant && !is_exact(variant) && site->variants.count < EXACT_LIMIT;
}

KernelEntry kernel_for(FusedSite *site, bool is_staged) {
    if (site->may_compile && site->jit->mode == JIT_ALWAYS && !jit_obstacle(site->jit))
        memory_uncounted(compile_plan, &(Compilation){site, is_staged});
    Variant *variant = find_variant(site, &site->jit->plan);
    return variant ? *entry_of(variant, is_staged) : NULL;
}

static void order_for_call(void *context) {
    const SiteCall *call = context;
    FusedSite *site = call->site;
    Jit *jit = site->jit;
    Variant *variant = jit_plan(jit, site->lowering, call->arguments, site->argument_count, false)
                           ? variant_for(site, &jit->plan, call->wants_exact)
                           : NULL;
    site->may_compile = variant;
    if (!variant)
        return;
    site->ordered_variant = (size_t)(variant - site->variants.items);
    site->is_order_staged = schedule_new(jit, &jit->plan);
    const Recipe *recipe = NEW_WITH(Recipe, *variant, site->is_order_staged, jit->graph.target);
    site->order = order_kernel(jit->codegen, recipe_key(recipe),
                               (KernelSource){.generate = generate_from, .context = recipe});
    order_poll(site->order, site->saving);
    site->saving = jit->recent_saving = 0;
    site->stock_calls = 0;
}

static void collect_order(void *context) {
    FusedSite *site = context;
    add_kernel(site, &site->variants.items[site->ordered_variant], site->is_order_staged,
               jit_collect(site->jit, site->order));
    site->order = NULL;
}

void site_warm(FusedSite *site, const Value *arguments, CachedCall *cached) {
    Jit *jit = site->jit;
    double saving = cached->saving;
    if (site->order) {
        if (order_poll(site->order, saving))
            memory_uncounted(collect_order, site);
        return;
    }
    if (cached->entry &&
        (++cached->calls < REGULAR_CALLS || (double)cached->calls * saving < WORTH_AN_ORDER ||
         site->variants.count >= EXACT_LIMIT))
        return;
    site->saving += saving;
    jit->recent_saving += saving;
    bool is_worth_it =
        cached->entry || ++site->stock_calls >= REGULAR_CALLS || site->saving >= WORTH_AN_ORDER;
    if (jit_note_saving(jit, saving) && is_worth_it && jit->recent_saving >= BETWEEN_ORDERS &&
        !jit_obstacle(jit))
        memory_uncounted(order_for_call, &(SiteCall){site, arguments, cached->entry});
}
