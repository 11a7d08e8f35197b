// The call sites of fused functions. Each runs stock kernels until it has a specialised one.
#include "native/jit/fused.h"

#include "interp/meter.h"
#include "native/jit/site.h"
#include "native/jit/stand_in.h"
#include "ops/traits.h"
#include "runtime/limits.h"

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
    if (last && reused->space && last->rank == rank &&
        memcmp(last->shape, header + 2, rank * sizeof *header) == 0 &&
        last->data == reused->space->start &&
        space_suffices(&jit->memory, reused->space, (int64_t)tensor_bytes(last)))
        return last;
    if (!reused->space && jit->is_frozen)
        return tensor_new(dtype, rank, header + 2);
    if (!reused->space)
        reused->space = result_space(&jit->memory, site->function->result_buffers[index]);
    int64_t bytes = shape_count(dtype, rank, header + 2) * (int64_t)dtype_size(dtype);
    if (!space_suffices(&jit->memory, reused->space, bytes)) {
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
    // Scratch space that comes from a stream's arena serves the next site again.
    char *mark = site->jit->is_frozen ? memory_arena_mark() : NULL;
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
    if (mark)
        memory_arena_rewind(mark);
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
        site_warm(site, arguments, (CachedCall *)cached);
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
