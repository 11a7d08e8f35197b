// The call sites of fused functions. Each has an inline cache from argument shapes to a kernel, and
// decides when it is hot enough to compile one.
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

// A site compiles once the reference kernels have spent about this many nanoseconds in its place.
// Sites that are called again and again also pool their time: a model of many small ones is hot
// long before each of them is.
#define HOT_WORK 5e6

enum {
    REGULAR_CALLS = 8,       // after which a site adds to the pooled time
    VARIANT_LIMIT = 24,      // kernels of one site
    SPECIALISED_LIMIT = 3,   // kernels of one structure with constant numbers
    REMEMBERED_SHAPES = 1021 // a prime
};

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
    size_t variants_seen;     // how many the site had when that was found
    double work;              // 0 if it has no lowering
    int64_t scratch_bytes;
    size_t packing_count;
    const int64_t *key;
    const int64_t *numbers;
    const int64_t *results; // for each: the element type, the rank and the sizes
    const Packing *packings;
} CachedCall;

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
    bool may_compile;
    double work;        // since the last compilation
    int64_t cold_calls; // likewise
    int64_t call_number;
    const Tensor **reused; // for each result, what it was last; or NULL
};

FusedSite *fused_site_new(Jit *jit, const Function *function) {
    const Accelerator *accelerator = accelerator_find(jit->accelerators, function->backend);
    return NEW_WITH(FusedSite, .jit = jit, .function = function,
                    .offload = accelerator
                                   ? offload_site_new(accelerator, function, jit->threading.threads)
                                   : NULL,
                    .argument_count = function->parameters.count,
                    .result_count = function->body->type->parts.count, .may_compile = true,
                    .reused = function->reused_results
                                  ? NEW_ARRAY(const Tensor *, function->body->type->parts.count)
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

FusedSite *blas_site_new(Jit *jit, const Expr *use) {
    if (!jit->blas || !has_trait(use, TRAIT_PRODUCT) || !operator_has_lowering(use))
        return NULL;
    Function *function = NEW_WITH(Function, .is_fused = true);
    Exprs operands = {0};
    EACH(i, use->operands) {
        PUSH(function->parameters, variable_new(NULL, use->location, use->operands.items[i]->type));
        PUSH(operands, expr_variable(LAST(function->parameters), use->location));
    }
    function->body = lone_body(use, operands);
    FusedSite *site = fused_site_new(jit, function);
    site->may_compile = false;
    return site;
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

// Earlier kernels are the more specialised.
static Variant *find_variant(const FusedSite *site, const Plan *plan) {
    EACH(i, site->variants)
        if (serves(&site->variants.items[i], plan))
            return &site->variants.items[i];
    return NULL;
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

static bool wants_kernel(const FusedSite *site, double work) {
    return site->may_compile && site->variants.count < VARIANT_LIMIT && !jit_obstacle(site->jit) &&
           (site->jit->mode == JIT_ALWAYS || site->work + work >= HOT_WORK ||
            (site->cold_calls >= REGULAR_CALLS && site->jit->pooled_work >= HOT_WORK));
}

typedef struct Compilation {
    FusedSite *site;
    const Plan *plan;
    Variant *variant; // NULL if it is yet to be made
    bool is_staged;
} Compilation;

static KernelEntry *entry_of(Variant *variant, bool is_staged) {
    return is_staged ? &variant->staged : &variant->plain;
}

static void compile_variant(void *context) {
    Compilation *self = context;
    FusedSite *site = self->site;
    if (!self->variant) {
        PUSH(site->variants, (Variant){plan_copy(self->plan),
                                       choose_dynamic_numbers(site, self->plan), NULL, NULL});
        self->variant = &LAST(site->variants);
        site->work = site->jit->pooled_work = 0;
        site->cold_calls = 0;
    }
    KernelEntry entry = jit_compile(
        site->jit, (self->is_staged ? generate_staged_kernel : generate_kernel)(
                       self->plan, self->variant->is_dynamic, &site->jit->graph.target));
    *entry_of(self->variant, self->is_staged) = entry;
    if (entry)
        PUSH(site->kernels, jit_compilations(site->jit) - 1);
}

// NULL if none serves the plan, and none is worth compiling or can be compiled.
static KernelEntry kernel_for(FusedSite *site, const Plan *plan, bool is_staged) {
    Compilation compilation = {site, plan, find_variant(site, plan), is_staged};
    if (compilation.variant ? !*entry_of(compilation.variant, is_staged) && !jit_obstacle(site->jit)
                            : wants_kernel(site, plan->work))
        memory_uncounted(compile_variant, &compilation);
    return compilation.variant ? *entry_of(compilation.variant, is_staged) : NULL;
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
                           .variants_seen = site->variants.count,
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
    Dispatch dispatch = is_from_catalogue
                            ? catalogue_dispatch(jit)
                            : (Dispatch){kernel_for(site, &jit->plan, schedule), schedule};
    return dispatch.entry ? dispatch : (Dispatch){0};
}

static const CachedCall *plan_and_dispatch(FusedSite *site, const Value *arguments,
                                           bool is_from_catalogue) {
    Jit *jit = site->jit;
    Node *const *results = jit_plan(jit, site->lowering, arguments, site->argument_count);
    if (!results)
        return cached_new(site, &(Plan){0}, NULL, NULL);
    Dispatch dispatch = dispatch_plan(site, is_from_catalogue);
    CachedCall *cached = cached_new(site, &jit->plan, results, dispatch.schedule);
    cached->entry = dispatch.entry;
    cached->is_served = dispatch.entry || dispatch.schedule;
    return cached;
}

static const CachedCall *plan_call(FusedSite *site, const Value *arguments) {
    set_key(site, arguments);
    if (!site->lowering)
        site->lowering = lowering_new(site->function);
    if (site->jit->recorder) {
        if (site->may_compile)
            record_call(site->jit->recorder, site->function, arguments);
        return cached_new(site, &(Plan){0}, NULL, NULL);
    }
    if (site->jit->catalogue) {
        const CachedCall *cached = plan_and_dispatch(site, arguments, true);
        // Weights that are bound after compiling were plain arguments when the kernels were made.
        if (!cached->is_served && cached->packing_count)
            cached = plan_and_dispatch(site, stand_ins_for(arguments, site->argument_count, false),
                                       true);
        if (cached->is_served)
            return cached;
    }
    return plan_and_dispatch(site, arguments, false);
}

typedef struct FirstCall {
    FusedSite *site;
    const Value *arguments;
} FirstCall;

static void plan_first_call(void *context) {
    const FirstCall *call = context;
    call->site->last = plan_call(call->site, call->arguments);
}

// Whether planning again would give the same.
static bool is_current(const FusedSite *site, const CachedCall *cached) {
    return cached->is_served || cached->work == 0 ||
           (cached->variants_seen == site->variants.count && !wants_kernel(site, cached->work));
}

static const CachedCall *look_up_cached(const FusedSite *site, const Value *arguments) {
    static const CachedCall unserved;
    const CachedCall *known = site->cache ? site->cache[shapes_hash(site, arguments)] : NULL;
    return known && cached_fits(site, known, arguments) ? known : &unserved;
}

static const CachedCall *find_cached(FusedSite *site, const Value *arguments) {
    bool is_last = site->last && cached_fits(site, site->last, arguments);
    if (is_last && is_current(site, site->last))
        return site->last;
    if (site->jit->is_frozen)
        return look_up_cached(site, arguments);
    if (!site->last) {
        memory_uncounted(plan_first_call, &(FirstCall){site, arguments});
        return site->last;
    }
    if (!is_last && !site->cache)
        site->cache = NEW_ARRAY(const CachedCall *, REMEMBERED_SHAPES);
    const CachedCall **known =
        site->cache ? &site->cache[shapes_hash(site, arguments)] : &site->last;
    if (!*known || !cached_fits(site, *known, arguments) || !is_current(site, *known))
        *known = plan_call(site, arguments);
    return site->last = *known;
}

// ---- Calls

// All sites of a program together keep at most this much.
enum { REUSED_BYTE_LIMIT = 32 << 20 };

// `header` has the element type, the rank and the sizes.
static const Tensor *result_tensor(FusedSite *site, size_t index, const int64_t *header) {
    DType dtype = (DType)header[0];
    int rank = (int)header[1];
    if (index >= REUSED_RESULT_LIMIT || !(site->function->reused_results >> index & 1))
        return tensor_new(dtype, rank, header + 2);
    const Tensor *kept = site->reused[index];
    if (kept && kept->rank == rank && memcmp(kept->shape, header + 2, rank * sizeof *header) == 0)
        return kept;
    const void *buffer = site->function->result_buffers[index];
    const Tensor *largest = map_get_address(&site->jit->result_buffers, buffer);
    bool fits = largest && shape_count(dtype, rank, header + 2) <= largest->count;
    const Tensor *result =
        fits ? tensor_view(largest, 0, rank, header + 2) : tensor_new(dtype, rank, header + 2);
    size_t growth = fits ? 0 : tensor_bytes(result) - (largest ? tensor_bytes(largest) : 0);
    if (site->jit->is_frozen || site->jit->reused_bytes + growth > REUSED_BYTE_LIMIT)
        return result;
    site->jit->reused_bytes += growth;
    if (!fits)
        map_set_address(&site->jit->result_buffers, buffer, result);
    return site->reused[index] = result;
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
    site->jit->calls++;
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
    if (site->may_compile ? site->jit->mode == JIT_NEVER : !site->jit->blas)
        return false;
    const CachedCall *cached = find_cached(site, arguments);
    if (cached->is_served)
        return run_cached(site, cached, arguments, results);
    site->work += cached->work;
    if (++site->cold_calls > REGULAR_CALLS)
        site->jit->pooled_work += cached->work;
    return false;
}

void fused_site_precompile(FusedSite *site, const Value *const *constants) {
    if (site->last || site->jit->mode == JIT_NEVER || site->function->backend)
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
