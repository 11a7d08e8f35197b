// When a region is worth compiling, and which of its kernels serves the values at hand.
#include "native/loops/whole.h"

#include "native/jit/cache.h"
#include "native/loops/launch.h"
#include "native/loops/staged.h"
#include "native/shared_object/catalogue.h"
#include "passes/tree/recursion.h"

// In nanoseconds, like `step_cost`.
enum {
    COST_OF_ENTRY = 300, // into native code
    COST_OF_TRANSLATING = 500000,
};

enum {
    VARIANT_LIMIT = 6,
    STEP_LIMIT = 2000,
    TRIAL_ENTRIES = 256,       // how many it takes to see that entering does not pay
    ITERATIONS_PER_EXIT = 4,   // at least, since the VM repeats what led up to a side exit
    REST_ITERATIONS = 1 << 16, // how long the VM then goes on alone
};

typedef struct Variant {
    const Blueprint *blueprint;
    KernelEntry entry; // NULL if the catalogue lacks it and it has not been compiled
    Order *order;      // while that is under way
    size_t number;     // among the program's kernels
    char *space;       // as in a Launch
} Variant;

typedef struct Specialiser {
    Jit *jit;
    Region region;
    size_t variable_count, step_count;
    int64_t iteration_cost;
    VECTOR(Variant) variants;
    int attempts, lookups;       // translations for the code generator, and for the catalogue
    int64_t unserved_iterations; // since the last attempt
    int64_t last_lookup;         // what `unserved_iterations` was at the last lookup
    Forecast forecast;
    int64_t trial_entries, trial_iterations;
    const Error *side_exit; // as in the latest Blueprint
    Error note; // the room for an obstacle that is found while running, which must not allocate
} Specialiser;

static void weigh(Expr **slot, void *context) {
    Specialiser *self = context;
    const Expr *step = *slot;
    if (step->kind == EXPR_VARIABLE || step->kind == EXPR_CONSTANT || step->kind == EXPR_FUNCTION ||
        self->step_count > STEP_LIMIT)
        return;
    self->step_count++;
    self->iteration_cost += step_cost(step);
    expr_each_child(*slot, weigh, self);
}

static void wait_for(WholeSite *site, int64_t iterations) {
    site->report.vm_iterations += site->period - site->countdown;
    site->period = site->countdown = iterations;
}

// A catalogue's kernel costs only its translation, so the first shapes are looked up at once. Those
// that it was compiled for may still come after many others, so the search slows but never ends.
static int64_t iterations_between_lookups(const Specialiser *self) {
    enum { MOST_DOUBLINGS = 6 };
    int doublings = self->lookups - VARIANT_LIMIT;
    if (doublings <= 0)
        return 0;
    return ((int64_t)4 * COST_OF_TRANSLATING / self->iteration_cost)
           << (doublings < MOST_DOUBLINGS ? doublings : MOST_DOUBLINGS);
}

static bool is_exhausted(const Specialiser *self) { return self->attempts > VARIANT_LIMIT; }

// `iterations` are those that the VM has taken since this was last asked.
static bool pays_to_compile(const Specialiser *self, int64_t iterations) {
    if (self->jit->mode == JIT_ALWAYS)
        return true;
    return jit_note_saving(self->jit, (double)iterations * (double)self->iteration_cost) &&
           self->unserved_iterations > COST_OF_TRANSLATING / self->iteration_cost;
}

static WholeSite *site_new(Jit *jit, Region region, Expr *body, size_t variable_count) {
    Specialiser *self =
        NEW_WITH(Specialiser, jit, region, variable_count, .iteration_cost = COST_OF_SCALAR_STEP);
    weigh(&body, self);
    WholeSite *site = NEW_WITH(WholeSite, .report.expr = region.expr, .specialiser = self);
    wait_for(site, jit->mode == JIT_NEVER ? INT64_MAX : 0);
    return site;
}

WholeSite *whole_loop_new(Jit *jit, const Expr *loop, Variables free) {
    return site_new(jit, (Region){loop, NULL, free}, loop->loop.body, loop->loop.variables.count);
}

bool whole_takes_function(const Expr *function, const void *self) {
    if (!self || function->type->kind != TYPE_FUNCTION ||
        !layout_is_plain(layout_of_type(function->function.result)))
        return false;
    Variables parameters = function->function.parameters;
    EACH(i, parameters)
        if (!layout_is_plain(layout_of_type(parameters.items[i]->type)))
            return false;
    return recursion_of(&function->function, self).calls.count;
}

WholeSite *whole_function_new(Jit *jit, const Expr *function, const void *self, Variables free) {
    return site_new(jit, (Region){function, self, free}, function->function.body,
                    function->function.parameters.count);
}

typedef struct Translation {
    Specialiser *specialiser;
    const Value *variables, *free;
    bool is_lookup;
    Blueprint *blueprint;
} Translation;

static void run_translation(void *context) {
    Translation *translation = context;
    const Specialiser *self = translation->specialiser;
    if (self->step_count > STEP_LIMIT)
        fail(self->region.expr->location, "one iteration is too much code to compile at once");
    if (is_exhausted(self) && !translation->is_lookup)
        fail(self->region.expr->location, "it meets too many different shapes");
    translation->blueprint =
        translate_region(self->jit, &self->region, translation->variables, translation->free);
}

static void note_obstacle(WholeSite *site, const char *reason) {
    site->specialiser->note = (Error){.location = site->report.expr->location, .message = reason};
    site->report.obstacle = site->specialiser->side_exit ? site->specialiser->side_exit
                            : reason                     ? &site->specialiser->note
                                                         : NULL;
}

static Variant *known_variant(const Specialiser *self, const Value *variables, const Value *free) {
    EACH(i, self->variants)
        if (blueprint_fits(self->variants.items[i].blueprint, variables, self->variable_count,
                           free))
            return &self->variants.items[i];
    return NULL;
}

// A search for the kernel that serves some values.
typedef struct Attempt {
    WholeSite *site;
    const Value *variables, *free;
    bool is_lookup;   // in the catalogue; otherwise it is compiled
    Variant *variant; // the one that fits the values, if there is one
} Attempt;

static const char STILL_ORDERED[] = "the call ended before it was compiled";

static void set_entry(WholeSite *site, Variant *variant, KernelEntry entry) {
    Specialiser *self = site->specialiser;
    if (entry && variant->blueprint->makes_values)
        variant->space = allocate_aligned((size_t)blueprint_space(variant->blueprint));
    variant->entry = entry;
    self->side_exit = entry ? variant->blueprint->side_exit : NULL;
    note_obstacle(site, entry                  ? NULL
                        : variant->order       ? STILL_ORDERED
                        : self->jit->catalogue ? "the .so has no kernel for these shapes"
                                               : NULL);
}

static void collect_variant(void *context) {
    const Attempt *attempt = context;
    Order *order = attempt->variant->order;
    attempt->variant->order = NULL;
    set_entry(attempt->site, attempt->variant, jit_collect(attempt->site->specialiser->jit, order));
}

static void attempt_variant(void *context) {
    Attempt *attempt = context;
    WholeSite *site = attempt->site;
    Specialiser *self = site->specialiser;
    int *count = attempt->is_lookup ? &self->lookups : &self->attempts;
    ++*count;
    Translation translation = {self, attempt->variables, attempt->free, attempt->is_lookup, NULL};
    const Error *obstacle = speculate(run_translation, &translation);
    Blueprint *blueprint = translation.blueprint;
    if (!obstacle && !blueprint) {
        --*count;
        return;
    }
    if (!attempt->is_lookup)
        self->unserved_iterations = 0;
    self->last_lookup = self->unserved_iterations;
    if (obstacle) {
        site->report.obstacle = site->report.obstacle ? site->report.obstacle : obstacle;
        return;
    }
    Variant made = {blueprint, .number = jit_compilations(self->jit)};
    Kernel kernel = blueprint->kernel;
    blueprint->kernel = (Kernel){0};
    if (!attempt->is_lookup && self->jit->mode == JIT_AUTO)
        made.order = order_kernel(self->jit->codegen, cache_key(&kernel, "loop"),
                                  (KernelSource){.kernel = kernel});
    set_entry(site, &made,
              attempt->is_lookup ? catalogue_entry(self->jit->catalogue, &kernel)
              : made.order       ? NULL
                                 : jit_compile(self->jit, kernel));
    if (attempt->variant) {
        *attempt->variant = made;
    } else if (made.entry || made.order || *count <= VARIANT_LIMIT) {
        PUSH(self->variants, made);
        attempt->variant = &LAST(self->variants);
    }
}

// Looking costs about as much as a short iteration, so it is done for one in several. A recorder
// must miss no shapes, but a long example is unlikely to bring new ones.
static int64_t iterations_until_next_look(const WholeSite *site) {
    enum { ITERATIONS_WATCHED = 1 << 16 };
    const Specialiser *self = site->specialiser;
    if (!self->jit->catalogue &&
        (jit_obstacle(self->jit) || (is_exhausted(self) && !self->variants.count)))
        return INT64_MAX;
    if (self->jit->recorder)
        return site->report.vm_iterations / ITERATIONS_WATCHED;
    return self->jit->mode == JIT_ALWAYS ? 0 : 4 * COST_OF_ENTRY / self->iteration_cost;
}

static bool is_served(const Attempt *attempt) {
    return attempt->variant && attempt->variant->entry;
}

static bool is_ordered(const Attempt *attempt) {
    return attempt->variant && attempt->variant->order;
}

// The catalogue is asked first. What it lacks is compiled once that pays, as in any other program.
static void seek_variant(Attempt *attempt, int64_t iterations) {
    Specialiser *self = attempt->site->specialiser;
    const Jit *jit = self->jit;
    attempt->is_lookup =
        jit->catalogue && !attempt->variant &&
        self->unserved_iterations - self->last_lookup > iterations_between_lookups(self);
    if (attempt->is_lookup)
        memory_uncounted(attempt_variant, attempt);
    attempt->is_lookup = false;
    bool is_recorded = attempt->variant && jit->recorder;
    if (!is_served(attempt) && !is_recorded && !is_ordered(attempt) && !is_exhausted(self) &&
        !jit_obstacle(jit) && pays_to_compile(self, iterations))
        memory_uncounted(attempt_variant, attempt);
    // The loop's kernel includes those of its groups, so it should come before them.
    enum { URGENCY = 16 };
    if (is_ordered(attempt) &&
        order_poll(attempt->variant->order,
                   URGENCY * (double)iterations * (double)self->iteration_cost))
        memory_uncounted(collect_variant, attempt);
}

// NULL, with the countdown set again, if there is none and none is to be made now.
static const Variant *find_variant(WholeSite *site, const Value *variables, const Value *free) {
    Specialiser *self = site->specialiser;
    Attempt attempt = {site, variables, free, .variant = known_variant(self, variables, free)};
    if (!is_served(&attempt)) {
        self->unserved_iterations += site->period + 1;
        if (!self->jit->is_frozen)
            seek_variant(&attempt, site->period + 1);
    }
    if (is_served(&attempt))
        return attempt.variant;
    wait_for(site, iterations_until_next_look(site));
    return NULL;
}

static void count_entry(WholeSite *site, const Blueprint *blueprint, int64_t iterations) {
    Specialiser *self = site->specialiser;
    site->report.entries++;
    site->report.native_iterations += iterations;
    self->trial_iterations += iterations;
    bool is_wasted = false;
    if (++self->trial_entries == TRIAL_ENTRIES) {
        is_wasted = self->trial_iterations < TRIAL_ENTRIES * COST_OF_ENTRY / self->iteration_cost ||
                    ((self->side_exit || blueprint->makes_values) &&
                     self->trial_iterations < (int64_t)TRIAL_ENTRIES * ITERATIONS_PER_EXIT);
        note_obstacle(site, is_wasted ? "it ends after too few iterations to gain" : NULL);
        self->trial_entries = self->trial_iterations = 0;
    }
    wait_for(site, is_wasted ? REST_ITERATIONS : 0);
}

void whole_run_loop(WholeSite *site, Value *variables, const Value *free, Callbacks *vm) {
    enum { NESTED_ITERATIONS = 64 };
    const Variant *variant = find_variant(site, variables, free);
    if (!variant)
        return;
    if (vm->is_nested && variant->blueprint->has_effects) {
        wait_for(site, NESTED_ITERATIONS);
        return;
    }
    Specialiser *self = site->specialiser;
    Launch launch = {self->jit, variant->blueprint, variant->entry, free, vm, variant->space};
    count_entry(site, launch.blueprint, launch_loop(&launch, variables, &self->forecast));
}

bool whole_call(WholeSite *site, const Value *arguments, const Value *free, Stop *stop,
                Value *result) {
    const Variant *variant = find_variant(site, arguments, free);
    if (!variant)
        return false;
    int64_t calls = launch_call(&(Launch){site->specialiser->jit, variant->blueprint,
                                          variant->entry, free, &(Callbacks){.stop = stop}, NULL},
                                arguments, result);
    count_entry(site, variant->blueprint, calls);
    site->report.vm_iterations -= calls != 0; // the countdown has counted this call as the VM's
    if (calls)
        return true;
    // Each of the calls that the VM now makes would fail in the same way, after the same work.
    note_obstacle(site, "it faulted, or went deeper than the thread's stack allows");
    wait_for(site, (int64_t)CALL_DEPTH_LIMIT * 4);
    return false;
}

const Region *whole_unmet_region(const WholeSite *site) {
    const Specialiser *self = site->specialiser;
    return self->attempts || self->step_count > STEP_LIMIT ? NULL : &self->region;
}

WholeReport whole_report(const WholeSite *site) {
    WholeReport report = site->report;
    report.vm_iterations += site->period - site->countdown;
    // Without a code generator every order fails, whether or not the site comes back to collect it.
    if (report.obstacle && report.obstacle->message == STILL_ORDERED &&
        jit_obstacle(site->specialiser->jit))
        report.obstacle = NULL;
    return report;
}

void whole_listing(Text *out, const WholeSite *site, bool wants_assembly) {
    const Specialiser *self = site->specialiser;
    EACH(i, self->variants)
        jit_list_kernel(out, self->jit, self->variants.items[i].number, wants_assembly);
}
