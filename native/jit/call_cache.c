// A site's inline cache, from the shapes of its arguments to a plan and whoever runs that.
#include "native/jit/site.h"
#include "native/jit/stand_in.h"
#include "native/shared_object/recorder.h"

enum { REMEMBERED_SHAPES = 1021 }; // a prime

// What a program's sites remember of stock stages, besides each one's last.
enum { STOCK_BYTE_LIMIT = 16 << 20 };

// Four times an argument's rank, plus its Constancy.
static int64_t argument_tag(const Value *argument) {
    if (argument->kind == VALUE_SCALAR)
        return 0;
    return 4 * argument->tensor->rank + tensor_constancy(argument->tensor);
}

static bool cached_fits(const FusedSite *site, const CachedCall *cached, const Value *arguments) {
    const int64_t *key = cached->key;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t tag = argument_tag(&arguments[i]);
        if (*key++ != tag)
            return false;
        for (int axis = 0; axis < tag >> 2; axis++)
            if (*key++ != arguments[i].tensor->shape[axis])
                return false;
    }
    return true;
}

static void set_key(FusedSite *site, const Value *arguments) {
    site->key.count = 0;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t tag = argument_tag(&arguments[i]);
        PUSH(site->key, tag);
        for (int axis = 0; axis < tag >> 2; axis++)
            PUSH(site->key, arguments[i].tensor->shape[axis]);
    }
}

// Linear in each size, so the shapes of a tensor that grows do not collide.
static size_t shapes_hash(const FusedSite *site, const Value *arguments) {
    uint64_t hash = 0;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t tag = argument_tag(&arguments[i]);
        hash = (hash * 31 + (uint64_t)tag) % REMEMBERED_SHAPES;
        for (int axis = 0; axis < tag >> 2; axis++)
            hash = (hash * 31 + (uint64_t)arguments[i].tensor->shape[axis]) % REMEMBERED_SHAPES;
    }
    return hash;
}

// Copies to `*cursor`, and moves that on.
static const void *place(char **cursor, const void *items, size_t bytes) {
    const char *start = *cursor;
    if (bytes)
        memcpy(*cursor, items, bytes);
    *cursor += bytes;
    return start;
}

// `results` is NULL for a call that has no lowering.
static CachedCall *cached_new(const FusedSite *site, const Plan *plan, Node *const *results,
                              const Schedule *schedule) {
    size_t result_count = results ? site->result_count : 0;
    size_t words = site->key.count + plan->numbers.count;
    for (size_t i = 0; i < result_count; i++)
        words += 2 + (size_t)results[i]->rank;
    size_t packing_bytes = plan->packings.count * sizeof(Packing);
    size_t bytes = sizeof(CachedCall) + words * sizeof(int64_t) + packing_bytes;
    CachedCall *cached = schedule ? allocate(bytes) : allocate_data(bytes);
    *cached = (CachedCall){.schedule = schedule,
                           .kernels_seen = site->kernels.count,
                           .work = plan->work,
                           .scratch_bytes = plan->scratch_bytes,
                           .packing_count = plan->packings.count};
    char *cursor = (char *)(cached + 1);
    cached->key = place(&cursor, site->key.items, site->key.count * sizeof(int64_t));
    cached->numbers = place(&cursor, plan->numbers.items, plan->numbers.count * sizeof(int64_t));
    cached->packings = place(&cursor, plan->packings.items, packing_bytes);
    cached->results = (const int64_t *)cursor;
    for (size_t i = 0; i < result_count; i++) {
        place(&cursor, (int64_t[]){results[i]->dtype, results[i]->rank}, 2 * sizeof(int64_t));
        place(&cursor, results[i]->shape, (size_t)results[i]->rank * sizeof(int64_t));
    }
    return cached;
}

static Dispatch dispatch_plan(FusedSite *site, bool is_from_catalogue) {
    Jit *jit = site->jit;
    const Schedule *schedule = schedule_new(jit, &jit->plan);
    if (schedule && !schedule_needs_kernel(schedule))
        return (Dispatch){NULL, schedule};
    Dispatch dispatch = is_from_catalogue ? catalogue_dispatch(jit)
                                          : (Dispatch){kernel_for(site, schedule), schedule};
    return dispatch.entry ? dispatch : (Dispatch){0};
}

// Stock kernels take each step by itself, and their products are a little slower.
static double saving_of(const Plan *plan, const Target *target) {
    static const double PER_STEP = 10, OF_LOOPS = 2, OF_PRODUCTS = 0.2;
    double saving = 0;
    EACH(i, plan->stages) {
        const Stage *stage = &plan->stages.items[i];
        bool is_product = stage_is_product(plan, stage);
        if (!stage_is_foreign(stage))
            saving += PER_STEP * stage->step_count +
                      (is_product ? OF_PRODUCTS : OF_LOOPS) * stage_time(plan, stage, target);
    }
    return saving;
}

// NULL if no specialised kernel serves the call.
static const CachedCall *plan_specialised(FusedSite *site, const Value *arguments,
                                          bool is_from_catalogue) {
    Jit *jit = site->jit;
    Node *const *results = jit_plan(jit, site->lowering, arguments, site->argument_count, false);
    Dispatch dispatch = results ? dispatch_plan(site, is_from_catalogue) : (Dispatch){0};
    if (!dispatch.entry && !dispatch.schedule)
        return NULL;
    CachedCall *cached = cached_new(site, &jit->plan, results, dispatch.schedule);
    cached->entry = dispatch.entry;
    cached->is_served = true;
    // Building the numbers in saves a part of that, as tiles then fit the rows.
    if (dispatch.entry && jit->mode == JIT_AUTO && could_be_exact(site))
        cached->saving = saving_of(&jit->plan, &jit->graph.target) / 8;
    return cached;
}

static const CachedCall *plan_from_catalogue(FusedSite *site, const Value *arguments) {
    const CachedCall *cached = plan_specialised(site, arguments, true);
    // Weights that are bound after compiling were plain arguments when the kernels were made.
    if (!cached && site->jit->plan.packings.count)
        return plan_specialised(site, stand_ins_for(arguments, site->argument_count, false), true);
    return cached;
}

typedef struct StockRequest {
    const Jit *jit;
    const Schedule *schedule;
} StockRequest;

static void make_stock_schedule(void *context) {
    StockRequest *request = context;
    request->schedule = schedule_of_stock(request->jit, &request->jit->plan);
}

static const CachedCall *plan_stock(FusedSite *site, const Value *arguments) {
    Jit *jit = site->jit;
    Node *const *results = jit_plan(jit, site->lowering, arguments, site->argument_count, true);
    if (!results)
        return cached_new(site, &(Plan){0}, NULL, NULL);
    StockRequest request = {jit, NULL};
    if (jit->stock)
        speculate(make_stock_schedule, &request);
    CachedCall *cached = cached_new(site, &jit->plan, results, request.schedule);
    cached->is_served = request.schedule;
    cached->saving = request.schedule ? saving_of(&jit->plan, &jit->graph.target) : cached->work;
    return cached;
}

static const CachedCall *plan_call(FusedSite *site, const Value *arguments) {
    Jit *jit = site->jit;
    set_key(site, arguments);
    if (!site->lowering)
        site->lowering = lowering_new(site->function);
    if (jit->recorder) {
        record_call(jit->recorder, site->function, arguments);
        return cached_new(site, &(Plan){0}, NULL, NULL);
    }
    const CachedCall *cached =
        jit->catalogue && jit->mode != JIT_NEVER ? plan_from_catalogue(site, arguments) : NULL;
    if (!cached && (site->kernels.count || jit->mode == JIT_ALWAYS))
        cached = plan_specialised(site, arguments, false);
    return cached ? cached : plan_stock(site, arguments);
}

static void plan_first_call(void *context) {
    const SiteCall *call = context;
    call->site->last = plan_call(call->site, call->arguments);
}

// Whether planning again would give the same.
static bool is_current(const FusedSite *site, const CachedCall *cached) {
    return cached->saving == 0 || cached->kernels_seen == site->kernels.count;
}

static bool lacks_packing(const CachedCall *cached, const Value *arguments) {
    for (const Packing *next = cached->packings; next < cached->packings + cached->packing_count;
         next++)
        if (next->layout.width && !is_packed(arguments[next->argument].tensor, &next->layout))
            return true;
    return false;
}

// Weights that are not packed yet are read where they lie, since a packed copy could not be kept.
static void plan_in_passing(void *context) {
    const SiteCall *call = context;
    FusedSite *site = call->site;
    set_key(site, call->arguments);
    if (!site->lowering)
        site->lowering = lowering_new(site->function);
    const CachedCall *cached = plan_stock(site, call->arguments);
    site->last = lacks_packing(cached, call->arguments)
                     ? plan_stock(site, stand_ins_for(call->arguments, site->argument_count, false))
                     : cached;
}

// A frozen site plans a new call on copies of itself and its Jit, in memory that the next reuses.
static const CachedCall *find_while_frozen(const FusedSite *site, const Value *arguments) {
    static const CachedCall unserved;
    const CachedCall *known = site->cache ? site->cache[shapes_hash(site, arguments)] : NULL;
    if (known && cached_fits(site, known, arguments))
        return known;
    Jit jit = {.graph.target = site->jit->graph.target,
               .threading = site->jit->threading,
               .stock = site->jit->stock};
    FusedSite copy = {&jit,
                      site->function,
                      site->argument_count,
                      site->result_count,
                      .last = &unserved,
                      .lowering = site->lowering};
    Arena arena = site->jit->planning, *outer = memory_use_arena(&arena);
    protect(plan_in_passing, &(SiteCall){&copy, .arguments = arguments});
    memory_use_arena(outer);
    return copy.last;
}

static size_t stock_bytes(const CachedCall *cached) {
    return cached && cached->schedule ? schedule_bytes(cached->schedule) : 0;
}

const CachedCall *find_cached(FusedSite *site, const Value *arguments) {
    bool is_last = site->last && cached_fits(site, site->last, arguments);
    if (is_last && is_current(site, site->last))
        return site->last;
    if (site->jit->is_frozen)
        return find_while_frozen(site, arguments);
    if (!site->last || (is_last && !site->cache)) {
        memory_uncounted(plan_first_call, &(SiteCall){site, .arguments = arguments});
        return site->last;
    }
    if (!site->cache)
        site->cache = NEW_ARRAY(const CachedCall *, REMEMBERED_SHAPES);
    const CachedCall **known = &site->cache[shapes_hash(site, arguments)];
    if (*known && cached_fits(site, *known, arguments) && is_current(site, *known))
        return site->last = *known;
    site->last = plan_call(site, arguments);
    size_t bytes = site->jit->stock_bytes - stock_bytes(*known) + stock_bytes(site->last);
    if (bytes <= STOCK_BYTE_LIMIT) {
        site->jit->stock_bytes = bytes;
        *known = site->last;
    }
    return site->last;
}
