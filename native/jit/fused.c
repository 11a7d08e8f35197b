// The call sites of fused functions. Each has an inline cache from argument shapes to a kernel. It
// runs stock kernels until it has a specialised one, which it orders once that pays.
#include "native/jit/fused.h"

#include "base/error.h"
#include "interp/meter.h"
#include "kernel/generate.h"
#include "native/jit/stand_in.h"
#include "native/offload/offload.h"
#include "native/shared_object/recorder.h"
#include "ops/lower.h"
#include "ops/traits.h"
#include "runtime/limits.h"

// In nanoseconds that compiled code would have saved. In a hot program, a site orders a kernel once
// it has lost the first amount, or has been called again and again. The second spaces the orders
// out, as each takes the caller a moment.
#define WORTH_AN_ORDER 2e5
#define BETWEEN_ORDERS 5e4

enum {
    REGULAR_CALLS = 8,  // that is "again and again"
    VARIANT_LIMIT = 24, // kernels of one site
    EXACT_LIMIT = 12, // kernels of one site, past which no shape gets one that another could serve
    SPECIALISED_LIMIT = 3,   // kernels of one structure with constant numbers
    REMEMBERED_SHAPES = 1021 // a prime
};

// What a program's sites remember of stock stages, besides each one's last.
enum { STOCK_BYTE_LIMIT = 16 << 20 };

// One kernel, which serves the plans that equal `plan` in all but the dynamic numbers. It is
// compiled plain or staged (for threads) as calls need, so the thread count never changes a result.
typedef struct Variant {
    const Plan *plan;
    const bool *is_dynamic;
    KernelEntry plain, staged;
} Variant;

// What a site does for one combination of argument shapes. The arrays lie behind it, in one block.
typedef struct CachedCall {
    bool is_served;
    KernelEntry entry;        // NULL if BLAS does it all
    const Schedule *schedule; // NULL if one call of the kernel does
    size_t kernels_seen;      // how many the site had when that was found
    double work;              // 0 if it has no lowering
    double saving;            // that a specialised kernel would bring, in nanoseconds
    int64_t calls;            // that a kernel with dynamic numbers has served
    int64_t scratch_bytes;
    size_t packing_count;
    const int64_t *key;
    const int64_t *numbers;
    const int64_t *results; // for each: the element type, the rank and the sizes
    const Packing *packings;
} CachedCall;

// A result that goes to working memory, and the tensor that it was last; or NULL.
typedef struct ReusedResult {
    Space *space;
    const Tensor *tensor;
} ReusedResult;

struct FusedSite {
    Jit *jit;
    const Function *function;
    size_t argument_count, result_count;
    OffloadSite *offload; // of a partition whose backend is loaded
    const CachedCall *last;
    const CachedCall **cache; // by the hash of the key; NULL until a second shape comes
    Lowering *lowering;
    VECTOR(int64_t) key; // for each argument: its `argument_tag`, then its sizes
    VECTOR(Variant) variants;
    VECTOR(size_t) kernels; // their numbers among the program's
    bool may_compile, is_lone;
    double saving;       // that a kernel would have brought since the last order
    int64_t stock_calls; // likewise
    Order *order;        // NULL unless one is under way
    size_t ordered_variant;
    bool is_order_staged;
    int64_t call_number;
    ReusedResult *reused; // for each result
};

FusedSite *fused_site_new(Jit *jit, const Function *function) {
    const Accelerator *accelerator = accelerator_find(jit->accelerators, function->backend);
    return NEW_WITH(
        FusedSite, .jit = jit, .function = function,
        .offload =
            accelerator ? offload_site_new(accelerator, function, jit->threading.threads) : NULL,
        .argument_count = function->parameters.count,
        .result_count = function->body->type->parts.count, .may_compile = jit->mode != JIT_NEVER,
        .reused = function->reused_results
                      ? NEW_ARRAY(ReusedResult, function->body->type->parts.count)
                      : NULL);
}

Expr *lone_body(const Expr *use, Exprs operands) {
    Expr *call = duplicate(use, sizeof *use);
    call->operands = operands;
    if (use->type->kind == TYPE_TUPLE)
        return call;
    Types parts = {0};
    PUSH(parts, use->type);
    return expr_with(EXPR_TUPLE, use->location, type_tuple(parts), 1, &call);
}

// Views, picks and writes cost less than planning them would.
static bool gains_from_stock(const Expr *use) {
    const Operator *row = use->op.row;
    bool has_tensors = !type_is_scalar(use->type);
    EACH(i, use->operands)
        has_tensors |= !type_is_scalar(use->operands.items[i]->type);
    return has_tensors && use->type->kind == TYPE_TENSOR && row->style == OPERANDS_TENSORS &&
           !row->share && !row->update && !has_trait(use, TRAIT_SELECTION) &&
           operator_has_lowering(use);
}

static FusedSite *lone_site_new(Jit *jit, const Expr *use) {
    Function *function = NEW_WITH(Function, .is_fused = true);
    Exprs operands = {0};
    EACH(i, use->operands) {
        Expr *operand = use->operands.items[i];
        PUSH(function->parameters, variable_new(NULL, use->location, operand->type));
        bool is_literal = operand->kind == EXPR_CONSTANT && operand->constant.kind == VALUE_SCALAR;
        PUSH(operands,
             is_literal ? operand : expr_variable(LAST(function->parameters), use->location));
    }
    function->body = lone_body(use, operands);
    FusedSite *site = fused_site_new(jit, function);
    site->may_compile = false;
    site->is_lone = true;
    return site;
}

bool lone_run(Jit *jit, LoneSite *lone, const Expr *use, const Value *arguments, Value *result) {
    if (!lone->is_settled && !jit->is_frozen) {
        bool has_site = jit->stock && !jit->recorder && gains_from_stock(use);
        *lone = (LoneSite){has_site ? lone_site_new(jit, use) : NULL, true};
    }
    return lone->site && fused_run(lone->site, arguments, result);
}

// ---- Kernels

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

// For the Jit's plan. NULL if there is none yet.
static KernelEntry kernel_for(FusedSite *site, bool is_staged) {
    if (site->may_compile && site->jit->mode == JIT_ALWAYS && !jit_obstacle(site->jit))
        memory_uncounted(compile_plan, &(Compilation){site, is_staged});
    Variant *variant = find_variant(site, &site->jit->plan);
    return variant ? *entry_of(variant, is_staged) : NULL;
}

typedef struct SiteCall {
    FusedSite *site;
    const Value *arguments;
    bool wants_exact;
} SiteCall;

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

// Counts a call that a better kernel could serve.
static void warm(FusedSite *site, const Value *arguments, CachedCall *cached) {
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

// ---- The cache of calls, by argument shapes

// Twice an argument's rank, plus one if it is a constant.
static int64_t argument_tag(const Value *argument) {
    if (argument->kind == VALUE_SCALAR)
        return 0;
    return 2 * argument->tensor->rank + (argument->tensor->derived != NULL);
}

static bool cached_fits(const FusedSite *site, const CachedCall *cached, const Value *arguments) {
    const int64_t *key = cached->key;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t tag = argument_tag(&arguments[i]);
        if (*key++ != tag)
            return false;
        for (int axis = 0; axis < tag >> 1; axis++)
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
        for (int axis = 0; axis < tag >> 1; axis++)
            PUSH(site->key, arguments[i].tensor->shape[axis]);
    }
}

// Linear in each size, so the shapes of a tensor that grows do not collide.
static size_t shapes_hash(const FusedSite *site, const Value *arguments) {
    uint64_t hash = 0;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t tag = argument_tag(&arguments[i]);
        hash = (hash * 31 + (uint64_t)tag) % REMEMBERED_SHAPES;
        for (int axis = 0; axis < tag >> 1; axis++)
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
        bool is_product = plan->steps.items[stage->first_step].kind == NODE_PRODUCT;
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
    const Variant *variant = dispatch.entry ? find_variant(site, &jit->plan) : NULL;
    if (variant && !is_exact(variant) && jit->mode == JIT_AUTO &&
        site->variants.count < EXACT_LIMIT)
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

static const CachedCall *find_cached(FusedSite *site, const Value *arguments) {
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

// ---- Calls

// `header` has the element type, the rank and the sizes.
static const Tensor *result_tensor(FusedSite *site, size_t index, const int64_t *header) {
    DType dtype = (DType)header[0];
    int rank = (int)header[1];
    if (index >= REUSED_RESULT_LIMIT || !(site->function->reused_results >> index & 1))
        return tensor_new(dtype, rank, header + 2);
    Jit *jit = site->jit;
    ReusedResult *reused = &site->reused[index];
    const Tensor *last = reused->tensor;
    if (last && last->rank == rank && memcmp(last->shape, header + 2, rank * sizeof *header) == 0 &&
        last->data == reused->space->start &&
        space_suffices(&jit->memory, reused->space, (int64_t)tensor_bytes(last)))
        return last;
    if (!reused->space && !jit->is_frozen)
        reused->space = result_space(&jit->memory, site->function->result_buffers[index]);
    int64_t bytes = shape_count(dtype, rank, header + 2) * (int64_t)dtype_size(dtype);
    if (!reused->space || !space_suffices(&jit->memory, reused->space, bytes)) {
        if (jit->is_frozen)
            return tensor_new(dtype, rank, header + 2);
        reused->tensor = NULL;
        space_grow(&jit->memory, reused->space, bytes);
    }
    const Tensor *result = tensor_over(OWNER_HEAP, reused->space->start, dtype, rank, header + 2);
    if (!jit->is_frozen)
        reused->tensor = result;
    return result;
}

typedef struct KernelCall {
    const CachedCall *cached;
    void *const *buffers;
    int64_t call_number;
    KernelStatus status;
} KernelCall;

static void call_kernel(void *context) {
    KernelCall *call = context;
    const CachedCall *cached = call->cached;
    call->status =
        cached->schedule
            ? schedule_run(cached->schedule, cached->entry, call->buffers, call->call_number)
            : cached->entry(call->buffers, cached->numbers, call->call_number, 0, 1);
}

// A kernel that runs for fewer nanoseconds is too short to hold up another thread's collection.
#define LONG_WORK 1e5

static bool run_cached(FusedSite *site, const CachedCall *cached, const Value *arguments,
                       Value *results) {
    void *buffers[site->argument_count + site->result_count + 1 + cached->packing_count];
    Value made[site->result_count + 1];
    void **buffer = buffers;
    for (const Value *argument = arguments; argument < arguments + site->argument_count; argument++)
        *buffer++ =
            argument->kind == VALUE_SCALAR ? (void *)&argument->scalar : argument->tensor->data;
    const int64_t *result = cached->results;
    for (size_t i = 0; i < site->result_count; i++, result += 2 + result[1]) {
        if (result[1] == 0) {
            made[i] = value_scalar((DType)result[0], (Element){0});
            *buffer++ = &made[i].scalar;
        } else {
            made[i] = value_tensor(result_tensor(site, i, result));
            *buffer++ = made[i].tensor->data;
        }
    }
    *buffer++ = jit_scratch(site->jit, cached->scratch_bytes);
    for (size_t i = 0; i < cached->packing_count; i++)
        *buffer++ = packed_weights(arguments[cached->packings[i].argument].tensor,
                                   &cached->packings[i].layout);
    if (!cached->schedule && !cached->entry)
        UNREACHABLE();
    site->jit->calls += !site->is_lone;
    KernelCall call = {cached, buffers, site->call_number++, KERNEL_FAULT};
    if (cached->work < LONG_WORK)
        call_kernel(&call);
    else
        memory_aside(call_kernel, &call);
    if (call.status != KERNEL_DONE) {
        stop_poll_running();
        return false;
    }
    for (size_t i = 0; i < site->result_count; i++) {
        results[i] = made[i];
        if (made[i].kind == VALUE_SCALAR) // a narrow integer is extended
            results[i].scalar = element_load(made[i].dtype, &made[i].scalar, 0);
    }
    return true;
}

bool fused_run(FusedSite *site, const Value *arguments, Value *results) {
    if (site->function->backend)
        return site->offload && offload_run(site->offload, arguments, results);
    const CachedCall *cached = find_cached(site, arguments);
    if (cached->saving > 0 && site->may_compile && site->jit->mode == JIT_AUTO)
        warm(site, arguments, (CachedCall *)cached);
    return cached->is_served && run_cached(site, cached, arguments, results);
}

void fused_site_precompile(FusedSite *site, const Value *const *constants) {
    if (site->last || site->function->backend)
        return;
    Value *arguments = NEW_ARRAY(Value, site->argument_count);
    for (size_t i = 0; i < site->argument_count; i++) {
        const Type *type = site->function->parameters.items[i]->type;
        if (!constants[i] && !type_is_static(type))
            return;
        arguments[i] = constants[i] ? *constants[i] : stand_in(type, 0, false);
    }
    const CachedCall *cached = find_cached(site, arguments);
    for (size_t i = 0; cached->is_served && i < cached->packing_count; i++)
        packed_weights(arguments[cached->packings[i].argument].tensor, &cached->packings[i].layout);
    jit_scratch(site->jit, cached->scratch_bytes);
}

// ---- Profiles and listings

const Function *fused_site_function(const FusedSite *site) { return site->function; }

const char *fused_site_runner(const FusedSite *site) {
    if (site->function->backend)
        return site->function->backend;
    return site->last->schedule ? schedule_runner(site->last->schedule) : RUNNER_LLVM;
}

bool fused_site_prepare(FusedSite *site, const Value *arguments) {
    return !site->function->backend && find_cached(site, arguments)->is_served;
}

size_t fused_site_kernel_count(const FusedSite *site) { return site->kernels.count; }

void fused_site_listing(Text *out, const FusedSite *site, size_t index, bool wants_assembly) {
    jit_list_kernel(out, site->jit, site->kernels.items[index], wants_assembly);
}
