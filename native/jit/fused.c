// The sites where fused functions are called: which kernel serves which shapes, and when one is
// worth compiling.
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
    REGULAR_CALLS = 8,       // make a site one of those
    VARIANT_LIMIT = 24,      // kernels of one site
    SPECIALISED_LIMIT = 3,   // kernels of one structure that have numbers built in
    REMEMBERED_SHAPES = 1021 // a prime
};

// The plans that one kernel serves. It is compiled plain, for a schedule, or both, as calls need
// it: so the number of threads has no say in which code computes a result.
typedef struct Variant {
    const Plan *plan;
    const bool *is_open;
    KernelEntry plain, staged;
} Variant;

// What a site does for one combination of argument shapes. The arrays lie behind it, in one block.
typedef struct Route {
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
} Route;

struct FusedSite {
    Jit *jit;
    const Function *function;
    size_t argument_count, result_count;
    OffloadSite *offload; // of a partition whose backend is loaded
    const Route *last;
    const Route **routes; // by the hash of the key; NULL until a second shape comes
    Lowering *lowering;
    VECTOR(int64_t) key; // for each argument: its heading, then its sizes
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
    return NEW_WITH(
        FusedSite, .jit = jit, .function = function,
        .offload = accelerator ? offload_site_new(accelerator, function, jit->crew.threads) : NULL,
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
        if (!variant->is_open[i] && variant->plan->numbers.items[i] != plan->numbers.items[i])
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

// Opens the numbers that have been seen to vary, or all of them when that keeps happening.
static bool *choose_open_numbers(const FusedSite *site, const Plan *plan) {
    bool *is_open = NEW_ARRAY(bool, plan->numbers.count);
    int earlier = 0;
    EACH(i, site->variants) {
        const Plan *other = site->variants.items[i].plan;
        if (!plan_same_structure(other, plan))
            continue;
        earlier++;
        EACH(slot, plan->numbers)
            is_open[slot] |= earlier == SPECIALISED_LIMIT ||
                             other->numbers.items[slot] != plan->numbers.items[slot];
    }
    return is_open;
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
        PUSH(site->variants,
             (Variant){plan_copy(self->plan), choose_open_numbers(site, self->plan), NULL, NULL});
        self->variant = &LAST(site->variants);
        site->work = site->jit->pooled_work = 0;
        site->cold_calls = 0;
    }
    KernelEntry entry =
        jit_compile(site->jit, (self->is_staged ? generate_staged_kernel : generate_kernel)(
                                   self->plan, self->variant->is_open, &site->jit->graph.target));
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

// ---- Routes

// An argument's rank, and whether it is a constant.
static int64_t heading(const Value *argument) {
    if (argument->kind == VALUE_SCALAR)
        return 0;
    return 2 * argument->tensor->rank + (argument->tensor->derived != NULL);
}

static bool route_fits(const FusedSite *site, const Route *route, const Value *arguments) {
    const int64_t *key = route->key;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t head = heading(&arguments[i]);
        if (*key++ != head)
            return false;
        for (int axis = 0; axis < head >> 1; axis++)
            if (*key++ != arguments[i].tensor->shape[axis])
                return false;
    }
    return true;
}

static void set_key(FusedSite *site, const Value *arguments) {
    site->key.count = 0;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t head = heading(&arguments[i]);
        PUSH(site->key, head);
        for (int axis = 0; axis < head >> 1; axis++)
            PUSH(site->key, arguments[i].tensor->shape[axis]);
    }
}

// Linear in each size, so the shapes of a tensor that grows do not collide.
static size_t shapes_hash(const FusedSite *site, const Value *arguments) {
    uint64_t hash = 0;
    for (size_t i = 0; i < site->argument_count; i++) {
        int64_t head = heading(&arguments[i]);
        hash = (hash * 31 + (uint64_t)head) % REMEMBERED_SHAPES;
        for (int axis = 0; axis < head >> 1; axis++)
            hash = (hash * 31 + (uint64_t)arguments[i].tensor->shape[axis]) % REMEMBERED_SHAPES;
    }
    return hash;
}

// Copies to `*room`, and moves that on.
static const void *place(char **room, const void *items, size_t bytes) {
    const char *start = *room;
    if (bytes)
        memcpy(*room, items, bytes);
    *room += bytes;
    return start;
}

// `results` is NULL for a call that has no lowering.
static Route *route_new(const FusedSite *site, const Plan *plan, Node *const *results,
                        const Schedule *schedule) {
    size_t result_count = results ? site->result_count : 0;
    size_t words = site->key.count + plan->numbers.count;
    for (size_t i = 0; i < result_count; i++)
        words += 2 + (size_t)results[i]->rank;
    size_t packing_bytes = plan->packings.count * sizeof(Packing);
    size_t bytes = sizeof(Route) + words * sizeof(int64_t) + packing_bytes;
    Route *route = schedule ? allocate(bytes) : allocate_data(bytes);
    *route = (Route){.schedule = schedule,
                     .variants_seen = site->variants.count,
                     .work = plan->work,
                     .scratch_bytes = plan->scratch_bytes,
                     .packing_count = plan->packings.count};
    char *room = (char *)(route + 1);
    route->key = place(&room, site->key.items, site->key.count * sizeof(int64_t));
    route->numbers = place(&room, plan->numbers.items, plan->numbers.count * sizeof(int64_t));
    route->packings = place(&room, plan->packings.items, packing_bytes);
    route->results = (const int64_t *)room;
    for (size_t i = 0; i < result_count; i++) {
        place(&room, (int64_t[]){results[i]->dtype, results[i]->rank}, 2 * sizeof(int64_t));
        place(&room, results[i]->shape, (size_t)results[i]->rank * sizeof(int64_t));
    }
    return route;
}

static Dispatch dispatch_plan(FusedSite *site) {
    Jit *jit = site->jit;
    const Schedule *schedule = schedule_new(jit, &jit->plan);
    if (schedule && !schedule_needs_kernel(schedule))
        return (Dispatch){NULL, schedule};
    Dispatch dispatch = jit->catalogue
                            ? catalogue_dispatch(jit)
                            : (Dispatch){kernel_for(site, &jit->plan, schedule), schedule};
    return dispatch.entry ? dispatch : (Dispatch){0};
}

static const Route *route_for(FusedSite *site, const Value *arguments) {
    Jit *jit = site->jit;
    Node *const *results = jit_plan(jit, site->lowering, arguments, site->argument_count);
    if (!results)
        return route_new(site, &(Plan){0}, NULL, NULL);
    Dispatch dispatch = dispatch_plan(site);
    Route *route = route_new(site, &jit->plan, results, dispatch.schedule);
    route->entry = dispatch.entry;
    route->is_served = dispatch.entry || dispatch.schedule;
    return route;
}

static const Route *plan_route(FusedSite *site, const Value *arguments) {
    set_key(site, arguments);
    if (!site->lowering)
        site->lowering = lowering_new(site->function);
    if (site->jit->recorder) {
        if (site->may_compile)
            record_call(site->jit->recorder, site->function, arguments);
        return route_new(site, &(Plan){0}, NULL, NULL);
    }
    const Route *route = route_for(site, arguments);
    // Weights that are bound after compiling were plain arguments when the kernels were made.
    if (site->jit->catalogue && !route->is_served && route->packing_count)
        return route_for(site, stand_ins_for(arguments, site->argument_count, false));
    return route;
}

typedef struct FirstCall {
    FusedSite *site;
    const Value *arguments;
} FirstCall;

static void plan_first_route(void *context) {
    const FirstCall *call = context;
    call->site->last = plan_route(call->site, call->arguments);
}

// Whether planning again would give the same.
static bool is_current(const FusedSite *site, const Route *route) {
    return route->is_served || route->work == 0 || site->jit->catalogue ||
           (route->variants_seen == site->variants.count && !wants_kernel(site, route->work));
}

static const Route *known_route(const FusedSite *site, const Value *arguments) {
    static const Route unserved;
    const Route *known = site->routes ? site->routes[shapes_hash(site, arguments)] : NULL;
    return known && route_fits(site, known, arguments) ? known : &unserved;
}

static const Route *find_route(FusedSite *site, const Value *arguments) {
    bool is_last = site->last && route_fits(site, site->last, arguments);
    if (is_last && is_current(site, site->last))
        return site->last;
    if (site->jit->is_frozen)
        return known_route(site, arguments);
    if (!site->last) {
        memory_uncounted(plan_first_route, &(FirstCall){site, arguments});
        return site->last;
    }
    if (!is_last && !site->routes)
        site->routes = NEW_ARRAY(const Route *, REMEMBERED_SHAPES);
    const Route **known = site->routes ? &site->routes[shapes_hash(site, arguments)] : &site->last;
    if (!*known || !route_fits(site, *known, arguments) || !is_current(site, *known))
        *known = plan_route(site, arguments);
    return site->last = *known;
}

// ---- Calls

// All sites of a program together keep at most this much.
enum { REUSED_BYTE_LIMIT = 32 << 20 };

// `heading` has the element type, the rank and the sizes.
static const Tensor *result_tensor(FusedSite *site, size_t index, const int64_t *heading) {
    DType dtype = (DType)heading[0];
    int rank = (int)heading[1];
    if (index >= REUSED_RESULT_LIMIT || !(site->function->reused_results >> index & 1))
        return tensor_new(dtype, rank, heading + 2);
    const Tensor *kept = site->reused[index];
    if (kept && kept->rank == rank && memcmp(kept->shape, heading + 2, rank * sizeof *heading) == 0)
        return kept;
    const void *room = site->function->rooms[index];
    const Tensor *largest = map_get_address(&site->jit->rooms, room);
    bool fits = largest && shape_count(dtype, rank, heading + 2) <= largest->count;
    const Tensor *result =
        fits ? tensor_view(largest, 0, rank, heading + 2) : tensor_new(dtype, rank, heading + 2);
    size_t growth = fits ? 0 : tensor_bytes(result) - (largest ? tensor_bytes(largest) : 0);
    if (site->jit->is_frozen || site->jit->reused_bytes + growth > REUSED_BYTE_LIMIT)
        return result;
    site->jit->reused_bytes += growth;
    if (!fits)
        map_set_address(&site->jit->rooms, room, result);
    return site->reused[index] = result;
}

typedef struct KernelCall {
    const Route *route;
    void *const *buffers;
    int64_t call_number;
    KernelStatus status;
} KernelCall;

static void call_kernel(void *context) {
    KernelCall *call = context;
    const Route *route = call->route;
    call->status =
        route->schedule
            ? schedule_run(route->schedule, route->entry, call->buffers, call->call_number)
            : route->entry(call->buffers, route->numbers, call->call_number, 0, 1);
}

// A kernel with less work than this is over before another thread's collection would notice.
#define LONG_WORK 1e5

static bool run_route(FusedSite *site, const Route *route, const Value *arguments, Value *results) {
    void *buffers[site->argument_count + site->result_count + 1 + route->packing_count];
    Value made[site->result_count + 1];
    void **buffer = buffers;
    for (const Value *argument = arguments; argument < arguments + site->argument_count; argument++)
        *buffer++ =
            argument->kind == VALUE_SCALAR ? (void *)&argument->scalar : argument->tensor->data;
    const int64_t *result = route->results;
    for (size_t i = 0; i < site->result_count; i++, result += 2 + result[1]) {
        if (result[1] == 0) {
            made[i] = value_scalar((DType)result[0], (Element){0});
            *buffer++ = &made[i].scalar;
        } else {
            made[i] = value_tensor(result_tensor(site, i, result));
            *buffer++ = made[i].tensor->data;
        }
    }
    *buffer++ = jit_scratch(site->jit, route->scratch_bytes);
    for (size_t i = 0; i < route->packing_count; i++)
        *buffer++ = packed_weights(arguments[route->packings[i].argument].tensor,
                                   &route->packings[i].layout);
    if (!route->schedule && !route->entry)
        UNREACHABLE();
    site->jit->calls++;
    KernelCall call = {route, buffers, site->call_number++, KERNEL_FAULT};
    if (route->work < LONG_WORK)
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
    const Route *route = find_route(site, arguments);
    if (route->is_served)
        return run_route(site, route, arguments, results);
    site->work += route->work;
    if (++site->cold_calls > REGULAR_CALLS)
        site->jit->pooled_work += route->work;
    return false;
}

void fused_site_foresee(FusedSite *site, const Value *const *constants) {
    if (site->last || site->jit->mode == JIT_NEVER || site->function->backend)
        return;
    Value *arguments = NEW_ARRAY(Value, site->argument_count);
    for (size_t i = 0; i < site->argument_count; i++) {
        const Type *type = site->function->parameters.items[i]->type;
        if (!constants[i] && !type_is_static(type))
            return;
        arguments[i] = constants[i] ? *constants[i] : stand_in(type, 0, false);
    }
    const Route *route = find_route(site, arguments);
    for (size_t i = 0; route->is_served && i < route->packing_count; i++)
        packed_weights(arguments[route->packings[i].argument].tensor, &route->packings[i].layout);
    jit_scratch(site->jit, route->scratch_bytes);
}

// ---- Profiles and listings

const Function *fused_site_function(const FusedSite *site) { return site->function; }

const char *fused_site_runner(const FusedSite *site) {
    if (site->function->backend)
        return site->function->backend;
    return site->last->schedule ? schedule_runner(site->last->schedule) : RUNNER_LLVM;
}

bool fused_site_prepare(FusedSite *site, const Value *arguments) {
    return !site->function->backend && find_route(site, arguments)->is_served;
}

size_t fused_site_kernel_count(const FusedSite *site) { return site->kernels.count; }

void fused_site_listing(Text *out, const FusedSite *site, size_t index, bool wants_assembly) {
    jit_list_kernel(out, site->jit, site->kernels.items[index], wants_assembly);
}
